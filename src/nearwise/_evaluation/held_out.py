"""A predictor's scores on rows that it did not see, beside two that learn no metric."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler

from nearwise._columns.encoder import column_options
from nearwise._columns.inputs import chosen_columns
from nearwise._columns.repeated_ids import repeated_ids
from nearwise._columns.suspects import copies_of_target
from nearwise._evaluation.own_answers import trusted_answers
from nearwise._evaluation.scorer import GUESS, LEARNED, PLAIN, ScoredRows, Scores
from nearwise._evaluation.trial import CannotScore as CannotScore
from nearwise._evaluation.trial import Trial, has_cases, surveyed_trial
from nearwise._prediction.drift import carrying_date
from nearwise._supervision.supervision import date_ranks
from nearwise._utils.blocks import dense
from nearwise._utils.checks import make_rng
from nearwise._utils.types import Array, Seed, Table

FORWARD = "learned, on later rows"
KAPLAN_MEIER = "Kaplan-Meier"  # or Aalen-Johansen's curve, where causes compete
JUDGEMENTS = "pairs", "comparisons"  # which a method that learns no metric goes without
RARE = 0.2  # where the other classes have less, accuracy mostly measures the common one
_FURTHER_ROWS = 200  # for a score that nobody asked for, since each fold costs a fit


class FurtherTest(NamedTuple):
    """On rows that are later by a date, or new by an ID, or without a copy of the target."""

    column: str
    scored: ScoredRows


@dataclass(frozen=True)
class HeldOutScores:
    """What each method, ``LEARNED``, ``PLAIN`` and ``GUESS``, made of the held-out rows."""

    trial: Trial
    methods: dict[str, ScoredRows]
    further: dict[str, FurtherTest]
    is_refitted: bool  # or the answers are those of the model's own folds

    @property
    def own(self) -> ScoredRows:
        return self.methods[LEARNED]

    @cached_property
    def scores(self) -> Scores:
        """Of each method and further test. Only the model has those of calibration."""
        scores: Scores = {name: {} for name in self.own.measures}
        further = {method: test.scored for method, test in self.further.items()}
        for method, scored in (self.methods | further).items():
            for name in scores.keys() & scored.measures.keys():
                measure = scored.measures[name]
                if method in (
                    GUESS,
                    KAPLAN_MEIER,
                ):  # a constant is as sure of its score as of itself
                    measure = measure._replace(support=None)
                scores[name][method] = measure.score(scored.draws)
        for name, measure in self.own.calibration().items():
            if np.isfinite(measure.value):
                scores[name] = {LEARNED: measure.score(self.own.draws)}
        return scores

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
    def n_folds(self) -> int:
        """How many folds were tested."""
        return len(self.trial.splits)


def score_held_out(
    model: Any, X: Table, y: Any, *, own: bool = False, random_state: Seed = None, **params: Any
) -> HeldOutScores:
    """Cross-validate copies of a predictor.

    ``params`` holds the other arguments of ``fit``. No tested row reaches training, nor does
    its group, its copy or a pair that names it. Scores are weighted by ``sample_weight``. If a date
    carries the prediction of a model that was fitted on X, there is a score on later rows too, and
    if a repeated ID is among its columns, one on new IDs.
    ``own`` says that it was fitted on just these, so that its held-out answers may spare more fits.
    """
    rng, whole = make_rng(random_state), surveyed_trial(model, X, y, **params)
    found = trusted_answers(whole, model, rng) if own else None
    trial = found[0] if found else whole.split(rng)
    methods = {
        LEARNED: found[1] if found else trial.score(model, saying="held-out"),
        PLAIN: trial.score(plain_distance(model), JUDGEMENTS),
        KAPLAN_MEIER if trial.target.kind == "durations" else GUESS: trial.guess(),
    }
    further = {}
    for method, column, changes, variant in _further_tests(whole, model, X, y):
        with suppress(CannotScore):
            test = replace(whole, supervision=replace(whole.supervision, **changes)).split(rng)
            sizes = np.cumsum([len(split.test) for split in test.splits])
            test = replace(test, splits=test.splits[: np.searchsorted(sizes, _FURTHER_ROWS) + 1])
            scored = test.score(variant, changes, "later" if test.is_forward else "new")
            further[method] = FurtherTest(column, scored)
    return HeldOutScores(trial, methods, further, is_refitted=not found)


def plain_distance(model: Any) -> Any:
    """A predictor like ``model`` that votes among neighbours on the standardised columns."""
    plain = clone(model).set_params(metric=StandardScaler(with_mean=False))
    return plain.set_params(rule="vote") if "rule" in plain.get_params() else plain


def _further_tests(
    whole: Trial, model: Any, X: Table, y: Any
) -> Iterator[tuple[str, str, dict[str, Any], Any]]:
    """Each one's name and column, the arguments of ``fit`` that split its rows, and its model."""
    if not whole.is_forward and has_cases(model, X) and (column := carrying_date(model)):
        at = model.encoder_.edges[model.encoder_.columns.index(column)]
        days = dense(model.cases_.rows[:, at : at + 1])[:, 0]
        yield FORWARD, column, {"dates": date_ranks(days, len(days))}, model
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
