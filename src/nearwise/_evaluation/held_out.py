"""A predictor's scores on rows that it did not see, beside two that learn no metric."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.preprocessing import StandardScaler

from nearwise._evaluation.trial import CannotScore as CannotScore
from nearwise._evaluation.trial import Trial, joined
from nearwise._math.measures import Score
from nearwise._supervision.targets.base import Predictions
from nearwise._utils.checks import make_rng
from nearwise._utils.messages import progress
from nearwise._utils.types import Array, Seed, Table

COLUMNS = ["measure", "method", "score", "standard_error"]
LEARNED, PLAIN, GUESS = "learned metric", "plain distance", "always the same guess"


@dataclass(frozen=True)
class HeldOutScores:
    """What each method, ``LEARNED``, ``PLAIN`` and ``GUESS``, made of the held-out rows."""

    rows: Array  # (n_tested,), positions in X
    folds: Array  # (n_tested,), from 0
    truth: Array  # (n_tested,) positions in classes, or (n_tested, n_targets) numbers or 0/1 labels
    classes: Array | None  # None for numbers and for several labels
    predictions: dict[str, Predictions]  # by method
    scores: dict[str, dict[str, Score]]  # by measure, then by method

    @property
    def n_folds(self) -> int:
        """How many folds were tested."""
        return int(self.folds.max()) + 1

    def to_frame(self) -> pd.DataFrame:
        """One row for each measure and method."""
        lines = [(name, *each) for name, by in self.scores.items() for each in by.items()]
        return pd.DataFrame(
            [(name, method, *score) for name, method, score in lines],
            columns=COLUMNS,
        )


def score_held_out(
    model: Any, X: Table, y: Any, *, random_state: Seed = None, **told: Any
) -> HeldOutScores:
    """Cross-validate copies of a ``MetricClassifier`` or ``MetricRegressor``.

    ``told`` holds the other arguments of ``fit``. No row or group that is tested reaches training,
    nor does a pair that names one. Scores are weighted by ``sample_weight``.
    """
    trial = Trial.read(X, y, is_classifier(model), **told).split(make_rng(random_state))
    parts = []
    for turn, test in enumerate(trial.tests, 1):
        which = f": fit {turn} of {len(trial.tests)}" if len(trial.tests) > 1 else ""
        progress(f"Scoring on held-out rows{which}")
        parts.append(trial.answer(model, test))
    predictions = {
        LEARNED: joined(parts),
        PLAIN: trial.answers(plain_distance(model), judged=False),
        GUESS: trial.guess(),
    }
    rows, scores = trial.rows, dict[str, dict[str, Score]]()
    for method, answers in predictions.items():
        for name, estimate in trial.estimates(answers).items():
            scores.setdefault(name, {})[method] = estimate.score(trial.groups[rows])
    return HeldOutScores(rows, trial.folds, trial.known[rows], trial.classes, predictions, scores)


def plain_distance(model: Any) -> Any:
    """A predictor like ``model`` that votes among neighbours on the standardised columns."""
    return clone(model).set_params(metric=StandardScaler(with_mean=False), rule="vote")
