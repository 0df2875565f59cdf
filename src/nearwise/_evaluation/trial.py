"""A table's target and folds, on which any number of methods can be scored alike."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from nearwise._columns.encoder import Encoder, column_options
from nearwise._evaluation.scorer import Scorer, event_class, part_of
from nearwise._math.measures import Measure
from nearwise._prediction.decisions import costs
from nearwise._supervision.splits import N_FOLDS, Split, held_out_splits, spans_of
from nearwise._supervision.supervision import Supervision
from nearwise._supervision.targets import Numbers, Target, read_target
from nearwise._supervision.targets.base import Predictions
from nearwise._utils.blocks import dense
from nearwise._utils.messages import quietly
from nearwise._utils.types import Array, Matrix, Rng, Table

LEAST_ROWS, LEAST_GROUPS = 10, 3
ENOUGH_ROWS, ENOUGH_GROUPS = 2000, 50  # more folds cost a fit each, and hardly move the score
ENOUGH_EVENTS = 30  # of the rarer of two classes
_SPANS, _LEAST_SPANS = 12, 5


class CannotScore(ValueError):
    """No rows can be held out. The message says why."""


@dataclass(frozen=True)
class Trial:
    """No row or group that is tested reaches training, nor does a pair that names one."""

    X: Table
    supervision: Supervision
    target: Target
    names: Any  # of the classes, or of the target's columns
    splits: tuple[Split, ...] = ()
    horizon: float = np.nan  # of censored times

    @classmethod
    def read(cls, X: Table, y: Any, classifies: bool, **told: Any) -> Self:
        """``told`` holds the other arguments of ``fit``. There are no folds yet."""
        target = read_target(y, X.shape[0], "classes" if classifies else "numbers")
        with quietly():
            supervision = Supervision.read(X.shape[0], target, **told)
        names = getattr(target, "classes", getattr(y, "columns", range(target.n_outputs)))
        return cls(X, supervision, target, names)

    def surveyed(self, encoded: Matrix) -> Self:
        """As a fit takes it: copies known, wild targets drawn in and heavy weights capped.

        Otherwise one row would be the whole score, and its standard error would not show it.
        """
        supervision, target = self.supervision.with_copies(encoded).steadied(), self.target
        if isinstance(target, Numbers):
            target = target.steadied(np.asarray(supervision.values))
        return replace(self, supervision=supervision, target=target)

    def split(self, rng: Rng, *, every_fold: bool = False, among: Array | None = None) -> Self:
        """With as many folds as a steady score takes, or all five. They test rows ``among``."""
        labelled = self.supervision.labelled()
        if len(labelled) < LEAST_ROWS:
            raise CannotScore(f"{len(labelled)} rows with a target are too few to hold some out.")
        if (n_groups := len(np.unique(self.groups[labelled]))) < LEAST_GROUPS:
            raise CannotScore(f"{n_groups} group(s) are too few to hold one out.")
        splits: list[Split] = []
        for split in self._splits(among, rng):
            splits.append(split)
            rows = np.concatenate([test for _, test in splits])
            enough = len(rows) >= ENOUGH_ROWS and len(np.unique(self.groups[rows])) >= ENOUGH_GROUPS
            if enough and not every_fold and not self.has_few_events(rows):
                break
        if not splits or (len(splits) < 2 and len(rows) < ENOUGH_ROWS and not self.is_forward):
            raise CannotScore("too few rows are left to learn from once some are held out.")
        return replace(self, splits=tuple(splits))

    def has_few_events(self, rows: Array) -> bool:
        """Whether too few of these rows are of the rarer of two classes for a steady score."""
        is_binary = self.classes is not None and len(self.classes) == 2
        return is_binary and np.bincount(self.known[rows], minlength=2).min() < ENOUGH_EVENTS

    def _splits(self, among: Array | None, rng: Rng) -> list[Split]:
        if among is None or self.is_forward:
            splits = held_out_splits(self.supervision, N_FOLDS, rng)
            return [one for one in splits if among is None or np.isin(one.test, among).all()]
        tests = (among[at] for _, at in held_out_splits(self.supervision.take(among), N_FOLDS, rng))
        return [Split(np.flatnonzero(~np.isin(self.groups, self.groups[at])), at) for at in tests]

    @property
    def is_forward(self) -> bool:
        """Whether tested rows are later than those learned from."""
        return self.supervision.dates is not None

    @property
    def tests(self) -> list[Array]:
        """Each fold's positions in X."""
        return [test for _, test in self.splits]

    @cached_property
    def groups(self) -> Array:
        """Each row's group, joined with its copies: (n_rows,)."""
        given = self.supervision.units
        return np.arange(self.supervision.n_rows) if given is None else given

    @cached_property
    def draws(self) -> Array:
        """For each tested row, the set that counts as one draw in a standard error.

        Errors drift together, so in a test on later rows that is a span of time.
        """
        groups = self.groups[self.rows]
        if self.supervision.dates is None:
            return np.asarray(groups)
        spans = spans_of(self.supervision.dates[self.rows], _SPANS, groups)
        return spans if len(np.unique(spans)) >= _LEAST_SPANS else groups

    @cached_property
    def weight(self) -> Array:
        """How much each row counts: (n_rows,)."""
        given = self.supervision.weight
        return np.ones(self.supervision.n_rows) if given is None else given

    @property
    def classifies(self) -> bool:
        return self.target.kind not in ("numbers", "durations")

    @property
    def classes(self) -> Array | None:
        """None for numbers and for several labels."""
        return getattr(self.target, "classes", None)

    @property
    def known(self) -> Any:
        """Each row's position in ``classes``, or (n_rows, n_targets) numbers or 0/1 labels."""
        return self.supervision.values if self.classes is None else self.supervision.labels

    @property
    def rows(self) -> Array:
        """The tested rows, fold after fold."""
        return np.concatenate(self.tests)

    @property
    def folds(self) -> Array:
        """The fold of each of ``rows``."""
        return np.repeat(np.arange(len(self.tests)), [len(test) for test in self.tests])

    @cached_property
    def scorer(self) -> Scorer:
        """Of every row of X."""
        return Scorer(self.target, self.weight, self.names, event_class(self.target), self.horizon)

    def answer(self, model: Any, split: Split, without: Collection[str] = ()) -> Predictions:
        """The answers for one fold, by a copy of ``model`` that is fitted on the other rows.

        ``without`` names the arguments of ``fit`` that it does not get.
        """
        (rest, test), codes = split, None if self.classes is None else np.arange(len(self.classes))
        given = self.supervision.take(rest).fit_arguments() | {"y": self._target_of(rest, model)}
        given = {name: own for name, own in given.items() if name not in without}
        model = clone(model)
        if codes is not None and isinstance(getattr(model, "class_weight", None), dict):
            # The copy learns the classes' positions, and only those that the fold has.
            cost = costs(model.class_weight, self.target, np.ones(len(codes)))
            seen = np.intersect1d(codes, self.known[rest]).tolist()
            model.set_params(class_weight={at: cost[at] for at in seen})
        try:
            with quietly():
                model.fit(take_rows(self.X, rest), **given)
                return self.scorer.take(test).ask(model, take_rows(self.X, test), codes)
        except ValueError as error:
            raise CannotScore(f"too little is left once rows are held out. {error}") from error

    def answers(self, model: Any, *, judged: bool = True) -> Predictions:
        """The answers for every tested row."""
        without = () if judged else ("pairs", "comparisons")
        return joined([self.answer(model, split, without) for split in self.splits])

    def guess(self) -> Predictions:
        """The commonest class, the mean, or everyone's curve, for every tested row."""
        labelled = self.supervision.labelled()
        if not self.is_forward:
            return self._guess(labelled, len(self.rows))
        # The mean of all would know of the drift.
        seen = ((np.intersect1d(train, labelled), len(test)) for train, test in self.splits)
        return joined([self._guess(rows, count) for rows, count in seen])

    def estimates(self, given: Predictions, among: Any = slice(None)) -> dict[str, Measure]:
        """Each measure of these answers, over all the tested rows or a mask of them."""
        return self.scorer.take(self.rows[among]).measures(part_of(given, among))

    def _target_of(self, rows: Array, model: Any) -> Any:
        y, order = self.supervision.take(rows).fit_arguments()["y"], self.supervision.order
        if order is None or not hasattr(model, "add_cases"):
            return y
        return pd.Categorical(y, order.argsort(), ordered=True)

    def _guess(self, rows: Array, count: int) -> Predictions:
        return self.target.take(rows).guess(self.weight[rows], count)


def has_cases(model: Any, X: Table) -> bool:
    """Whether X seems to be the table of a fitted model's cases, whose wild cells are drawn in."""
    if not hasattr(model, "cases_") or (kept := model.cases_.rows).shape[0] != X.shape[0]:
        return False
    rows = np.setdiff1d(np.arange(X.shape[0]), model.cases_.records.erased)
    rows = rows[np.linspace(0, len(rows) - 1, 50).astype(np.intp)]
    with quietly():
        encoded = dense(model.encoder_.transform(take_rows(X, rows)))
    same = np.isclose(dense(kept[rows]), encoded)
    if not same.all():
        ends = dense(kept.min(axis=0)), dense(kept.max(axis=0))
        same |= np.isclose(dense(kept[rows]), encoded.clip(*ends))
    return bool(same.all())


def encoded_rows(model: Any, X: Table) -> Matrix:
    """X in the columns that this estimator reads, whether or not it is fitted."""
    if has_cases(model, X):
        return model.cases_.rows
    return Encoder.fit(X, **column_options(model)).training_rows(X)


def joined(parts: list[Predictions]) -> Predictions:
    """The answers of several folds, one after another."""
    shares = [part.probabilities for part in parts if part.probabilities is not None]
    predicted = np.concatenate([part.predicted for part in parts])
    return Predictions(predicted, np.concatenate(shares) if shares else None)


def take_rows(X: Table, rows: Array) -> Table:
    """These rows of a pandas frame or a matrix."""
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]
