"""A table's target and folds, on which any number of methods can be scored alike."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from nearwise._math import measures
from nearwise._math.measures import Estimate
from nearwise._supervision.splits import N_FOLDS, unseen_folds
from nearwise._supervision.supervision import Supervision
from nearwise._supervision.targets.reading import read_target
from nearwise._utils.messages import quietly
from nearwise._utils.types import Array, Rng, Table

LEAST_ROWS, LEAST_GROUPS = 10, 3
ENOUGH_ROWS, ENOUGH_GROUPS = 2000, 50  # more folds cost a fit each, and hardly move the score


class CannotScore(ValueError):
    """No rows can be held out. The message says why."""


@dataclass(frozen=True)
class Predictions:
    """One method's answers for the tested rows."""

    predicted: Array  # like Trial.known
    probabilities: Array | None = None  # (n_tested, n_classes), or (n_tested, n_labels)


@dataclass(frozen=True)
class Trial:
    """No row or group that is tested reaches training, nor does a pair that names one."""

    X: Table
    supervision: Supervision
    classifies: bool
    classes: Array | None  # None for numbers and for several labels
    names: Any  # of the classes, or of the target's columns
    tests: tuple[Array, ...] = ()  # each fold's positions in X

    @classmethod
    def read(cls, X: Table, y: Any, classifies: bool, **told: Any) -> Self:
        """``told`` holds the other arguments of ``fit``. There are no folds yet."""
        target = read_target(y, X.shape[0], "classes" if classifies else "numbers")
        with quietly():
            supervision = Supervision.read(X.shape[0], target, **told)
        names: Any = target.classes
        if target.values is not None:
            names = getattr(y, "columns", range(target.values.shape[1]))
        return cls(X, supervision, classifies, target.classes, names)

    def split(self, rng: Rng, *, every_fold: bool = False) -> Self:
        """With as many folds as a steady score takes, or with all five."""
        labelled = self.supervision.labelled()
        if len(labelled) < LEAST_ROWS:
            raise CannotScore(f"{len(labelled)} rows with a target are too few to hold some out.")
        if (n_groups := len(np.unique(self.groups[labelled]))) < LEAST_GROUPS:
            raise CannotScore(f"{n_groups} group(s) are too few to hold one out.")
        tests: list[Array] = []
        for fold in unseen_folds(self.supervision, N_FOLDS, rng):
            tests.append(fold)
            rows = np.concatenate(tests)
            enough = len(rows) >= ENOUGH_ROWS and len(np.unique(self.groups[rows])) >= ENOUGH_GROUPS
            if enough and not every_fold:
                break
        if len(tests) < 2 and sum(map(len, tests)) < ENOUGH_ROWS:
            raise CannotScore("too few rows are left to learn from once some are held out.")
        return replace(self, tests=tuple(tests))

    def on(self, rows: Array, folds: Array) -> Self:
        """With the ``rows`` and ``folds`` of an earlier trial."""
        return replace(self, tests=tuple(rows[folds == fold] for fold in np.unique(folds)))

    @cached_property
    def groups(self) -> Array:
        """Each row's group number: (n_rows,)."""
        given = self.supervision.groups
        return np.arange(self.supervision.n_rows) if given is None else given

    @cached_property
    def weight(self) -> Array:
        """How much each row counts: (n_rows,)."""
        given = self.supervision.weight
        return np.ones(self.supervision.n_rows) if given is None else given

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

    def answer(self, model: Any, test: Array, *, judged: bool = True) -> Predictions:
        """The answers for one fold, by a copy of ``model`` that is fitted on the other rows."""
        rest = np.flatnonzero(~np.isin(self.groups, self.groups[test]))
        given = self.supervision.take(rest).fit_arguments()
        if not judged:
            given = {name: given[name] for name in given.keys() - {"pairs", "comparisons"}}
        X_rest, X_test = take_rows(self.X, rest), take_rows(self.X, test)
        return _try(model, X_rest, given, X_test, self._n_classes)

    def answers(self, model: Any, *, judged: bool = True) -> Predictions:
        """The answers for every tested row."""
        return joined([self.answer(model, test, judged=judged) for test in self.tests])

    def guess(self) -> Predictions:
        """The commonest class, or the mean, for every tested row."""
        labelled = self.supervision.labelled()
        known, weight = self.known[labelled], self.weight[labelled]
        return _guess(known, weight, len(self.rows), self._n_classes, self.classifies)

    def estimates(self, given: Predictions, among: Any = slice(None)) -> dict[str, Estimate]:
        """Each measure of these answers, over all the tested rows or a mask of them."""
        rows, shares = self.rows[among], given.probabilities
        part = Predictions(given.predicted[among], None if shares is None else shares[among])
        return dict(_measure(self.known[rows], part, self.weight[rows], self.names))

    @property
    def _n_classes(self) -> int | None:
        return None if self.classes is None else len(self.classes)


def _try(
    model: Any, X: Table, arguments: dict[str, Any], X_test: Table, n_classes: int | None
) -> Predictions:
    try:
        with quietly():
            fitted = clone(model).fit(X, **arguments)
            shares = np.asarray(fitted.predict_proba(X_test)) if is_classifier(model) else None
            decides = shares is not None and hasattr(fitted, "_decide")  # spares a second search
            predicted = np.asarray(fitted._decide(shares) if decides else fitted.predict(X_test))
    except ValueError as error:
        raise CannotScore(f"too little is left once rows are held out. {error}") from error
    if n_classes is None:
        return Predictions(predicted.reshape(len(predicted), -1), shares)
    probabilities = np.zeros((len(predicted), n_classes))  # a rare class may be all in the test
    probabilities[:, fitted.classes_.astype(np.intp)] = shares
    return Predictions(predicted.astype(np.intp), probabilities)


def _guess(
    known: Array, weight: Array, count: int, n_classes: int | None, classifies: bool
) -> Predictions:
    """The commonest class, or the mean, for each of ``count`` rows."""
    if n_classes:
        shares = np.bincount(known, weight, n_classes) / weight.sum()
        return Predictions(np.full(count, shares.argmax()), np.tile(shares, (count, 1)))
    means = np.tile(np.average(known, axis=0, weights=weight), (count, 1))
    return Predictions(1.0 * (means > 0.5), means) if classifies else Predictions(means)


def _measure(
    truth: Array, given: Predictions, weight: Array, names: Any
) -> Iterator[tuple[str, Estimate]]:
    """``names`` are those of the classes, or of the target's columns."""
    predicted, shares = given.predicted, given.probabilities
    if truth.ndim == 1 and shares is not None:
        present = np.unique(truth)
        yield "accuracy", measures.mean(predicted == truth, weight)
        if len(present) > 1:
            areas = [measures.auc(truth == at, shares[:, at], weight) for at in present]
            yield "ROC AUC", measures.average(areas)
        for at in present:
            yield f"recall of {names[at]}", measures.mean(predicted == at, weight * (truth == at))
        return
    for at, name in enumerate(names):
        of = f" of {name}" if len(names) > 1 else ""
        actual, answer = truth[:, at], predicted[:, at]
        if shares is None:
            yield f"RMSE{of}", measures.rmse(actual, answer, weight)
            yield f"mean absolute error{of}", measures.mean(np.abs(actual - answer), weight)
            if np.ptp(actual):
                yield f"R2{of}", measures.r_squared(actual, answer, weight)
            continue
        yield f"accuracy{of}", measures.mean(actual == answer, weight)
        if np.ptp(actual):
            yield f"ROC AUC{of}", measures.auc(actual == 1, shares[:, at], weight)
            yield f"recall{of}", measures.mean(answer == 1, weight * (actual == 1))


def joined(parts: list[Predictions]) -> Predictions:
    """The answers of several folds, one after another."""
    shares = [part.probabilities for part in parts if part.probabilities is not None]
    predicted = np.concatenate([part.predicted for part in parts])
    return Predictions(predicted, np.concatenate(shares) if shares else None)


def take_rows(X: Table, rows: Array) -> Table:
    """These rows of a pandas frame or a matrix."""
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]
