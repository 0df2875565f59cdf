"""A predictor's scores on rows that it did not see, beside two that learn no metric."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.preprocessing import StandardScaler

from nearwise._evaluation.own_answers import trusted_answers
from nearwise._evaluation.survival import KAPLAN_MEIER, SurvivalTrial
from nearwise._evaluation.trial import CannotScore as CannotScore
from nearwise._evaluation.trial import Trial, encoded_rows, has_cases, joined
from nearwise._math.measures import Measure, Score
from nearwise._prediction.drift import carrying_date
from nearwise._prediction.out_of_fold import OutOfFold
from nearwise._supervision.supervision import read_dates
from nearwise._supervision.targets.base import Predictions
from nearwise._utils.blocks import dense
from nearwise._utils.checks import make_rng
from nearwise._utils.messages import progress, quietly, steps
from nearwise._utils.types import Array, Rng, Seed, Table

COLUMNS = ["measure", "method", "score", "standard_error"]
LEARNED, PLAIN, GUESS = "learned metric", "plain distance", "always the same guess"
FORWARD = "learned, on later rows"
RARE = 0.2  # where the other classes have less, accuracy mostly measures the common one
_FORWARD_ROWS = 200  # for a score that nobody asked for, since each span of time costs a fit
SHARES = ("accuracy", "recall", "ROC AUC", "average precision")  # how their names start


class Forward(NamedTuple):
    """A second test, on later rows, of a model whose prediction a date carries."""

    column: str
    trial: Trial
    predictions: Predictions


@dataclass(frozen=True)
class HeldOutScores:
    """What each method, ``LEARNED``, ``PLAIN`` and ``GUESS``, made of the held-out rows."""

    trial: Trial
    predictions: dict[str, Predictions]  # by method
    scores: dict[str, dict[str, Score]]  # by measure, then by method, which may be ``FORWARD`` too
    forward: Forward | None = None
    is_refitted: bool = True  # or the answers are those of the model's own folds

    @property
    def leading(self) -> str:
        """The measure to go by: the first, unless that is an accuracy which guessing makes high."""
        first = next(iter(self.scores))
        if not first.startswith("accuracy") or self.scores[first][GUESS].value <= 1 - RARE:
            return first
        of = first.removeprefix("accuracy")
        suited = (f"average precision{of}", f"ROC AUC{of}")
        return next((name for to in suited for name in self.scores if name.startswith(to)), first)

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
    model: Any,
    X: Table,
    y: Any,
    *,
    own: OutOfFold | None = None,
    random_state: Seed = None,
    **told: Any,
) -> HeldOutScores:
    """Cross-validate copies of a predictor.

    ``told`` holds the other arguments of ``fit``. No row that is tested reaches training, nor does
    its group, its copy or a pair that names it. Scores are weighted by ``sample_weight``. If a date
    carries the prediction of a model that was fitted on X, there is a score on later rows too.
    ``own`` holds the answers of that fit itself, which spare more fits if they can be trusted.
    """
    rng = make_rng(random_state)
    with quietly():  # a fit has already said what there is to say of these rows
        whole = read_trial(model, X, y, **told).surveyed(encoded_rows(model, X))
    found = own and trusted_answers(whole, model, own, rng)
    trial = found[0] if found else whole.split(rng)
    predictions = {
        LEARNED: found[1] if found else fold_answers(trial, model, "held-out"),
        PLAIN: trial.answers(plain_distance(model), judged=False),
        (guess := KAPLAN_MEIER if isinstance(trial, SurvivalTrial) else GUESS): trial.guess(),
    }
    scores = dict[str, dict[str, Score]]()
    for method, answers in predictions.items():
        for name, score in _scores(trial, answers, method == guess).items():
            scores.setdefault(name, {})[method] = score
    forward = None
    if not trial.is_forward and has_cases(model, X) and (column := carrying_date(model)):
        with suppress(CannotScore):
            forward = _forward(whole, model, column, rng)
            for name, score in _scores(forward.trial, forward.predictions).items():
                if name in scores:
                    scores[name][FORWARD] = score
    return HeldOutScores(trial, predictions, scores, forward, is_refitted=not found)


def read_trial(model: Any, X: Table, y: Any, **told: Any) -> Trial:
    """The target as this predictor reads it."""
    kind = SurvivalTrial if hasattr(model, "predict_survival") else Trial
    return kind.read(X, y, is_classifier(model), **told)


def share_score(share: Measure, draws: Array, counted: Array) -> Score:
    """A share of the rows in the mask ``counted``. Three out of three is no certainty.

    So where all agree, the error is the width of Wilson's interval of one standard error.
    """
    value, error = share.score(draws)
    return Score(value, error if error > 1e-9 else 1 / (len(np.unique(draws[counted])) + 1))


def plain_distance(model: Any) -> Any:
    """A predictor like ``model`` that votes among neighbours on the standardised columns."""
    plain = clone(model).set_params(metric=StandardScaler(with_mean=False))
    return plain.set_params(rule="vote") if hasattr(model, "rule") else plain


def fold_answers(trial: Trial, model: Any, which: str, *, dated: bool = True) -> Predictions:
    """As ``Trial.answers``, saying how far it has come."""
    parts = []
    with steps(trial.splits, len(trial.splits)) as splits:
        for turn, split in enumerate(splits, 1):
            count = f": fit {turn} of {len(trial.splits)}" if len(trial.splits) > 1 else ""
            progress(f"Scoring on {which} rows{count}")
            parts.append(trial.answer(model, split, dated=dated))
    return joined(parts)


def _scores(trial: Trial, answers: Predictions, is_constant: bool = False) -> dict[str, Score]:
    return {
        name: share_score(measure, trial.draws, trial.behind(name))
        if name.startswith(SHARES) and not is_constant
        else measure.score(trial.draws)
        for name, measure in trial.estimates(answers).items()
    }


def _forward(whole: Trial, model: Any, column: str, rng: Rng) -> Forward:
    encoder = model.encoder_
    at = encoder.edges[encoder.columns.index(column)]
    days = dense(model.cases_.rows[:, at : at + 1])[:, 0]
    dated = replace(whole.supervision, dates=read_dates(days, len(days)))
    trial = replace(whole, supervision=dated).split(rng)
    count = np.searchsorted(np.cumsum([len(test) for test in trial.tests]), _FORWARD_ROWS) + 1
    trial = replace(trial, splits=trial.splits[:count])
    return Forward(
        column, trial, fold_answers(trial, model, "later", dated=False)
    )  # as it was fitted
