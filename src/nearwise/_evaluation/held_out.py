"""A predictor's scores on rows that it did not see, beside two that learn no metric."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.preprocessing import StandardScaler

from nearwise._evaluation.trial import CannotScore as CannotScore
from nearwise._evaluation.trial import Trial, joined
from nearwise._math.measures import Score
from nearwise._prediction.drift import carrying_date
from nearwise._supervision.supervision import read_dates
from nearwise._supervision.targets.base import Predictions
from nearwise._utils.checks import make_rng
from nearwise._utils.messages import progress
from nearwise._utils.types import Array, Rng, Seed, Table

COLUMNS = ["measure", "method", "score", "standard_error"]
LEARNED, PLAIN, GUESS = "learned metric", "plain distance", "always the same guess"
FORWARD = "learned, on later rows"


@dataclass(frozen=True)
class HeldOutScores:
    """What each method, ``LEARNED``, ``PLAIN`` and ``GUESS``, made of the held-out rows."""

    trial: Trial
    predictions: dict[str, Predictions]  # by method
    scores: dict[str, dict[str, Score]]  # by measure, then by method, which may be ``FORWARD`` too
    date_column: str | None = None  # by which ``FORWARD`` was split

    @property
    def rows(self) -> Array:
        """The tested rows' positions in X."""
        return self.trial.rows

    @property
    def folds(self) -> Array:
        return self.trial.folds

    @property
    def truth(self) -> Array:
        """(n_tested,) positions in ``classes``, or (n_tested, n_targets) numbers or 0/1 labels."""
        return np.asarray(self.trial.known[self.rows])

    @property
    def classes(self) -> Array | None:
        return self.trial.classes

    @property
    def n_folds(self) -> int:
        """How many folds were tested."""
        return len(self.trial.splits)

    def to_frame(self) -> pd.DataFrame:
        """One row for each measure and method."""
        lines = [(name, *each) for name, by in self.scores.items() for each in by.items()]
        return pd.DataFrame(
            [(name, method, *score) for name, method, score in lines], columns=COLUMNS
        )


def score_held_out(
    model: Any, X: Table, y: Any, *, random_state: Seed = None, **told: Any
) -> HeldOutScores:
    """Cross-validate copies of a ``MetricClassifier`` or ``MetricRegressor``.

    ``told`` holds the other arguments of ``fit``. No row that is tested reaches training, nor does
    its group, its copy or a pair that names it. Scores are weighted by ``sample_weight``. If a date
    carries the prediction of a fitted model, there is a score on later rows too.
    """
    rng = make_rng(random_state)
    whole = Trial.read(X, y, is_classifier(model), **told).with_copies(model)
    trial = whole.split(rng)
    predictions = {
        LEARNED: _answers(trial, model, "held-out"),
        PLAIN: trial.answers(plain_distance(model), judged=False),
        GUESS: trial.guess(),
    }
    scores = dict[str, dict[str, Score]]()
    for method, answers in predictions.items():
        for name, score in _scores(trial, answers).items():
            scores.setdefault(name, {})[method] = score
    column = None if trial.is_forward or not hasattr(model, "cases_") else carrying_date(model)
    if column:
        with suppress(CannotScore):
            for name, score in _forward_scores(whole, model, column, rng).items():
                if name in scores:
                    scores[name][FORWARD] = score
    return HeldOutScores(trial, predictions, scores, column)


def plain_distance(model: Any) -> Any:
    """A predictor like ``model`` that votes among neighbours on the standardised columns."""
    return clone(model).set_params(metric=StandardScaler(with_mean=False), rule="vote")


def _answers(trial: Trial, model: Any, which: str) -> Predictions:
    parts = []
    for turn, split in enumerate(trial.splits, 1):
        count = f": fit {turn} of {len(trial.splits)}" if len(trial.splits) > 1 else ""
        progress(f"Scoring on {which} rows{count}")
        parts.append(trial.answer(model, split))
    return joined(parts)


def _scores(trial: Trial, answers: Predictions) -> dict[str, Score]:
    groups = trial.groups[trial.rows]
    return {name: measure.score(groups) for name, measure in trial.estimates(answers).items()}


def _forward_scores(whole: Trial, model: Any, column: str, rng: Rng) -> dict[str, Score]:
    encoder = model.encoder_
    days = encoder.transform(whole.X)[:, encoder.edges[encoder.columns.index(column)]]
    dated = replace(whole.supervision, dates=read_dates(days, len(days)))
    trial = replace(whole, supervision=dated).split(rng)
    return _scores(trial, _answers(trial, model, "later"))
