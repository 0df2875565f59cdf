"""A predictor's scores on rows that it did not see, beside two that learn no metric."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.preprocessing import StandardScaler

from nearwise._columns.encoder import column_options
from nearwise._columns.inputs import chosen_columns
from nearwise._columns.repeated_ids import repeated_ids
from nearwise._columns.suspects import copies_of_target
from nearwise._evaluation.own_answers import trusted_answers
from nearwise._evaluation.survival import KAPLAN_MEIER, SurvivalTrial
from nearwise._evaluation.trial import CannotScore as CannotScore
from nearwise._evaluation.trial import Trial, encoded_rows, has_cases, joined
from nearwise._math.forecasts import Forecast
from nearwise._math.measures import Score
from nearwise._prediction.drift import carrying_date
from nearwise._supervision.supervision import read_dates
from nearwise._supervision.targets import Durations
from nearwise._supervision.targets.base import Predictions
from nearwise._utils.blocks import dense
from nearwise._utils.checks import make_rng
from nearwise._utils.messages import progress, quietly, steps
from nearwise._utils.types import Array, Seed, Table

COLUMNS = ["measure", "method", "score", "standard_error"]
LEARNED, PLAIN, GUESS = "learned metric", "plain distance", "always the same guess"
FORWARD = "learned, on later rows"
RARE = 0.2  # where the other classes have less, accuracy mostly measures the common one
_FURTHER_ROWS = 200  # for a score that nobody asked for, since each fold costs a fit


class Forward(NamedTuple):
    """A further test: on rows that are later by a column of dates, or new by a column of IDs."""

    column: str
    trial: Trial
    predictions: Predictions


@dataclass(frozen=True)
class HeldOutScores:
    """What each method, ``LEARNED``, ``PLAIN`` and ``GUESS``, made of the held-out rows."""

    trial: Trial
    predictions: dict[str, Predictions]  # by method
    scores: dict[str, dict[str, Score]]  # by measure, then by method, or by further test
    further: dict[str, Forward]
    is_refitted: bool = True  # or the answers are those of the model's own folds

    @property
    def forward(self) -> Forward | None:
        """The test on later rows, of a model whose prediction a date carries."""
        return self.further.get(FORWARD)

    def forecasts(self) -> dict[str, Forecast]:
        """The model's risks for the tested rows. See ``Scorer.forecasts``."""
        return self.trial.scorer.take(self.rows).forecasts(self.predictions[LEARNED])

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
    own: bool = False,
    random_state: Seed = None,
    **told: Any,
) -> HeldOutScores:
    """Cross-validate copies of a predictor.

    ``told`` holds the other arguments of ``fit``. No row that is tested reaches training, nor does
    its group, its copy or a pair that names it. Scores are weighted by ``sample_weight``. If a date
    carries the prediction of a model that was fitted on X, there is a score on later rows too, and
    if a repeated ID is among its columns, one on new IDs.
    ``own`` says that it was fitted on just these, so that its held-out answers may spare more fits.
    """
    rng = make_rng(random_state)
    with quietly():  # a fit has already said what there is to say of these rows
        whole = read_trial(model, X, y, **told).surveyed(encoded_rows(model, X))
    found = trusted_answers(whole, model, rng) if own else None
    trial = found[0] if found else whole.split(rng)
    predictions = {
        LEARNED: found[1] if found else fold_answers(trial, model, "held-out"),
        PLAIN: trial.answers(plain_distance(model), judged=False),
        (guess := KAPLAN_MEIER if isinstance(trial, SurvivalTrial) else GUESS): trial.guess(),
    }
    further = {}
    for method, column, told, variant in _further_tests(whole, model, X, y):
        with suppress(CannotScore):
            test = replace(whole, supervision=replace(whole.supervision, **told)).split(rng)
            count = np.searchsorted(np.cumsum(list(map(len, test.tests))), _FURTHER_ROWS) + 1
            test = replace(test, splits=test.splits[:count])
            answers = fold_answers(test, variant, "later" if test.is_forward else "new", told)
            further[method] = Forward(column, test, answers)
    scores = {name: dict[str, Score]() for name in trial.estimates(predictions[guess])}
    tests = {method: (trial, answers) for method, answers in predictions.items()}
    for method, (test, answers) in (tests | {m: own[1:] for m, own in further.items()}).items():
        for name, measure in test.estimates(answers).items():
            if name in scores:  # a constant is as sure of its score as of itself
                sure = measure._replace(support=None) if method == guess else measure
                scores[name][method] = sure.score(test.draws)
    for name, measure in trial.scorer.take(trial.rows).calibration(predictions[LEARNED]).items():
        if np.isfinite(measure.value):
            scores[name] = {LEARNED: measure.score(trial.draws)}
    return HeldOutScores(trial, predictions, scores, further, is_refitted=not found)


def read_trial(model: Any, X: Table, y: Any, **told: Any) -> Trial:
    """The target as this predictor reads it."""
    if not hasattr(model, "predict_survival"):
        return Trial.read(X, y, is_classifier(model), **told)
    return SurvivalTrial.read(X, Durations.read(y, X.shape[0], model.event, model.censored), **told)


def plain_distance(model: Any) -> Any:
    """A predictor like ``model`` that votes among neighbours on the standardised columns."""
    plain = clone(model).set_params(metric=StandardScaler(with_mean=False))
    return plain.set_params(rule="vote") if "rule" in plain.get_params() else plain


def fold_answers(
    trial: Trial, model: Any, which: str, without: Collection[str] = ()
) -> Predictions:
    """As ``Trial.answers``, saying how far it has come."""
    parts = []
    with steps(trial.splits, len(trial.splits)) as splits:
        for turn, split in enumerate(splits, 1):
            count = f": fit {turn} of {len(trial.splits)}" if len(trial.splits) > 1 else ""
            progress(f"Scoring on {which} rows{count}")
            parts.append(trial.answer(model, split, without))
    return joined(parts)


def _further_tests(
    whole: Trial, model: Any, X: Table, y: Any
) -> Iterator[tuple[str, str, dict[str, Any], Any]]:
    """Each one's name and column, the arguments of ``fit`` that split its rows, and its model."""
    if not whole.is_forward and has_cases(model, X) and (column := carrying_date(model)):
        at = model.encoder_.edges[model.encoder_.columns.index(column)]
        days = dense(model.cases_.rows[:, at : at + 1])[:, 0]
        yield FORWARD, column, {"dates": read_dates(days, len(days))}, model
    if not isinstance(X, pd.DataFrame):
        return
    names = [str(name) for name in X.columns]
    ignored = chosen_columns("ignore", column_options(model)["ignore"], names, X)
    found = repeated_ids(X) if whole.supervision.groups is None else []
    for one in [one for one in found if one.position not in ignored][:1]:
        yield f"learned, on new {one.name}", str(one.name), {"groups": one.codes}, model
    if copies := [at for at in copies_of_target(X, y) if at not in ignored]:
        blind = clone(model).set_params(ignore=list(X.columns[[*ignored, *copies]]))
        column = ", ".join(names[at] for at in copies[:5])
        yield f"learned, without {column}", column, {}, blind
