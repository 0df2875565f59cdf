"""Boosted trees, grown by LightGBM and kept as arrays."""

from typing import Any, NamedTuple

import numpy as np

from nearwise._math.trees import Forest
from nearwise._metrics.auto.members.training_set import TrainingSet
from nearwise._utils.types import Array

MOST_CLASSES = 12  # each takes a tree in every round
_MOST_TREES = 1200
_UNHURRIED = 8e6  # cells that a round visits. More get fewer, longer steps.


class Boosted(NamedTuple):
    """Trees, and their loss on held-out rows after each round."""

    booster: Any
    losses: Array

    def at(self, stage: int) -> Forest:
        return Forest.from_lightgbm(self.booster, stage + 1)

    def outputs(self, X: Array, stage: int) -> Array:
        raw = self.booster.predict(X, num_iteration=stage + 1, raw_score=True, num_threads=1)
        return np.asarray(raw).reshape(len(X), -1)


def boost(train: TrainingSet, held: TrainingSet, seed: int, haste: float = 1.0) -> Boosted:
    """Grow trees until the held-out loss stops falling. ``haste`` multiplies the learning rate."""
    import lightgbm

    work = train.scaled.size * (train.n_outputs if train.n_outputs > 2 else 1)
    haste = max(haste, min(2.5, (work / _UNHURRIED) ** 0.5))
    settings = _settings(train) | {"seed": seed % 2**31}
    settings["learning_rate"] *= haste
    data = lightgbm.Dataset(train.scaled, _labels(train), weight=train.weight, params=settings)
    booster = lightgbm.Booster(settings, data)
    tested = data.create_valid(held.scaled, _labels(held), weight=held.weight, params=settings)
    booster.add_valid(tested, "held")
    losses: list[float] = []
    best, most = 0, _MOST_TREES / haste**2 / booster.num_model_per_iteration() ** 0.5
    while len(losses) < min(most, 1.25 * best + 2.5 / settings["learning_rate"]):
        booster.update()
        losses.append(float(booster.eval_valid()[0][2]))
        best = len(losses) - 1 if losses[-1] < losses[best] * (1 - 1e-4) else best
    booster.free_dataset()
    return Boosted(booster, np.array(losses) * held.weight.sum())


def _labels(rows: TrainingSet) -> Array:
    return rows.targets[:, 0] if rows.labels is None else rows.labels


def _settings(train: TrainingSet) -> dict[str, Any]:
    """Few rows want small trees with random thresholds, whose sum is smooth."""
    few = len(train) < 3000
    objective: dict[str, Any] = {"objective": "regression" if train.labels is None else "binary"}
    if train.n_outputs > 2:
        objective = {"objective": "multiclass", "num_class": train.n_outputs}
    return objective | {
        "learning_rate": 0.1 if few else 0.06,
        "num_leaves": int(np.clip(len(train) ** 0.5 / 4, 12, 64)),
        "extra_trees": few,
        "min_data_in_leaf": 2 if few else 15,
        "min_data_in_bin": 1 if few else 3,
        "lambda_l2": 2.0 if few else 8.0,
        "feature_fraction": 0.7 if few else 0.5,
        "feature_pre_filter": False,
        "force_col_wise": True,
        "deterministic": True,
        "num_threads": 1,
        "verbosity": -1,
    }
