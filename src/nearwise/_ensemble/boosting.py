"""The member that is boosted trees, grown by LightGBM and kept as arrays."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from nearwise._ensemble.losses import Loss
from nearwise._ensemble.training_set import Finished, TrainingSet
from nearwise._math.trees import Forest
from nearwise._utils.types import Array

MOST_OUTPUTS = 12  # each takes a tree in every round
_MOST_ROUNDS = 600
_QUICKENING, _MOST_RATE = 150, 2.5  # rounds that add the first rate again; its largest multiple
_UNHURRIED = 8e6  # cells that a round visits. More get fewer, longer steps.
_REPEATABLE = {"force_col_wise": True, "deterministic": True, "num_threads": 1, "verbosity": -1}


class Boosted(NamedTuple):
    """Trees, and their loss on held-out rows after each round."""

    booster: Any
    losses: Array
    start: Array  # the outputs that the trees add to
    held: TrainingSet
    last: Array  # the held-out rows' outputs after all the rounds

    def finish(self, stage: int) -> Finished:
        forest = Forest.from_lightgbm(self.booster, stage + 1).shifted(self.start)
        outputs = self.last
        if stage + 1 < len(self.losses):  # far fewer trees are taken off than are kept
            later = self.booster.predict(self.held.scaled, stage + 1, raw_score=True, num_threads=1)
            outputs = outputs - later.reshape(outputs.shape)
        return Finished(forest, self.held.loss.link, outputs)


def boost(rows: TrainingSet, is_held: Array, seed: int, haste: float = 1.0) -> Boosted:
    """Grow trees until the held-out loss stops falling. ``haste`` multiplies the learning rate."""
    import lightgbm

    train, held, width = rows.take(~is_held), rows.take(is_held), rows.loss.n_outputs
    haste = max(haste, min(2.5, (train.scaled.size * width / _UNHURRIED) ** 0.5))
    named, start = train.loss.objective, train.loss.start()
    settings: dict[str, Any] = rows.settings.trees | _REPEATABLE
    settings |= named[0] if named else {"objective": "none", "metric": "none", "num_class": width}
    # Under a loss of our own, LightGBM fails if its filter of rare flags leaves no column.
    settings |= {"seed": seed % 2**31, "feature_pre_filter": bool(named)}
    settings["learning_rate"] *= haste

    def dataset(own: TrainingSet, reference: Any = None) -> Any:
        labels = own.loss.objective[1] if own.loss.objective else np.zeros(len(own))
        known: Any = {"weight": own.loss.weight, "init_score": np.repeat(start, len(own))}
        return lightgbm.Dataset(own.scaled, labels, reference=reference, params=settings, **known)

    def derivatives(loss: Loss, outputs: Array) -> tuple[float, Array, Array]:
        return loss.derivatives(outputs.reshape(-1, width))

    booster = lightgbm.Booster(settings, data := dataset(train))
    booster.add_valid(dataset(held, data), "held")
    pull = None if named else lambda outputs, _: derivatives(train.loss, outputs)[1:]
    test = None if named else lambda outputs, _: ("", derivatives(held.loss, outputs)[0], False)
    losses: list[float] = []
    best, most, rate = 0, _MOST_ROUNDS / haste / width**0.5, settings["learning_rate"]
    while len(losses) < min(most, 1.15 * best + 1.5 / rate):
        if len(losses) % 50 == 49:  # a table that needs many rounds has little noise to fear
            rate = min(
                0.3, settings["learning_rate"] * min(_MOST_RATE, 1 + len(losses) / _QUICKENING)
            )
            booster.reset_parameter({"learning_rate": rate})
        booster.update(fobj=pull)
        losses.append(float(booster.eval_valid(test)[0][2]))
        best = len(losses) - 1 if losses[-1] < losses[best] * (1 - 1e-4) else best
    last = _held_outputs(booster, settings["objective"]).reshape(-1, width)
    return Boosted(booster.free_dataset(), np.array(losses), start, held, last)


def _held_outputs(booster: Any, objective: str) -> Array:
    """LightGBM shows them only to a measure, and as probabilities under its losses of classes."""
    shown: list[Array] = []

    def look(scores: Array, _: Any) -> tuple[str, float, bool]:
        shown.append(scores.copy())
        return "", 0.0, False

    booster.eval_valid(look)
    if objective == "binary":
        return np.asarray(logit(shown[0].clip(1e-15, 1 - 1e-15)))
    return np.log(shown[0] + 1e-300) if objective == "multiclass" else shown[0]
