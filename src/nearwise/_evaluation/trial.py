"""A table's target and folds, on which any number of methods can be scored alike."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier, is_regressor

from nearwise._columns.encoder import Encoder, column_options
from nearwise._evaluation.scorer import N_TIMES, ScoredRows, ask, event_class, names_of
from nearwise._math.survival import aalen_johansen
from nearwise._prediction.decisions import costs
from nearwise._supervision.splits import N_FOLDS, Split, held_out_splits, spans_of
from nearwise._supervision.supervision import Supervision
from nearwise._supervision.targets import Durations, Target, read_target
from nearwise._supervision.targets.base import Predictions
from nearwise._utils.blocks import dense
from nearwise._utils.messages import progress, quietly, steps
from nearwise._utils.types import Array, Matrix, Rng, Table

LEAST_ROWS, LEAST_GROUPS = 10, 3
ENOUGH_ROWS, ENOUGH_GROUPS = 2000, 50  # more folds cost a fit each, and hardly move the score
ENOUGH_EVENTS = 30  # among censored times, or of the rarer of two classes
_SPANS, _LEAST_SPANS = 12, 5


class CannotScore(ValueError):
    """No rows can be held out. The message says why."""


@dataclass(frozen=True)
class Trial:
    """No row or group that is tested reaches training, nor does a pair that names one."""

    X: Table
    supervision: Supervision
    target: Target
    names: Any  # as in ScoredRows
    splits: tuple[Split, ...] = ()

    @classmethod
    def read(cls, model: Any, X: Table, y: Any, **params: Any) -> Self:
        """y as this model reads it, with the other arguments of ``fit``. There are no folds yet."""
        kind = getattr(getattr(model, "metric", None), "target", "auto")
        if is_classifier(model) or is_regressor(model):
            kind = "classes" if is_classifier(model) else "numbers"
        if hasattr(model, "predict_survival"):
            y = Durations.read(y, X.shape[0], model.event, model.censored)
        target = read_target(y, X.shape[0], kind)
        with quietly():
            supervision = Supervision.read(X.shape[0], target, **params)
        if not isinstance(target, Durations):
            return cls(X, supervision, target, names_of(target, y))
        first, last = np.nanquantile(target.time, [0.1, 0.9])
        times = np.append(np.linspace(first, last, N_TIMES), target.horizon)
        return cls(X, supervision, target, times)

    def surveyed(self, encoded: Matrix) -> Self:
        """As a fit takes it: copies known, wild targets drawn in and heavy weights capped.

        Otherwise one row would be the whole score, and its standard error would not show it.
        """
        supervision, target = self.supervision.screened(self.target, encoded)
        return replace(self, supervision=supervision, target=target)

    def split(self, rng: Rng, *, every_fold: bool = False, among: Array | None = None) -> Self:
        """With as many folds as a steady score takes, or all five. They test rows ``among``."""
        labelled, target = self.supervision.labelled(), self.target
        if len(labelled) < LEAST_ROWS:
            raise CannotScore(f"{len(labelled)} rows with a target are too few to hold some out.")
        if (n_groups := len(np.unique(self.groups[labelled]))) < LEAST_GROUPS:
            raise CannotScore(f"{n_groups} group(s) are too few to hold one out.")
        # Of censored times, it is events and not rows that make a score steady.
        every_fold |= isinstance(target, Durations) and target.event.sum() < ENOUGH_ROWS
        splits: list[Split] = []
        for split in self._splits(among, rng):
            splits.append(split)
            rows = np.concatenate([test for _, test in splits])
            enough = len(rows) >= ENOUGH_ROWS and len(np.unique(self.groups[rows])) >= ENOUGH_GROUPS
            if enough and not every_fold and not self.has_few_events(rows):
                break
        if not splits or (len(splits) < 2 and len(rows) < ENOUGH_ROWS and not self.is_forward):
            raise CannotScore("There are too few rows to learn from once some are held out.")
        if isinstance(target, Durations) and not target.event[rows].any():
            raise CannotScore("None of the held-out rows had the event.")
        return replace(self, splits=tuple(splits))

    def has_few_events(self, rows: Array) -> bool:
        """Whether these rows have too few events, or of one of two classes, for a steady score."""
        if isinstance(self.target, Durations):
            return bool(self.target.event[rows].sum() < ENOUGH_EVENTS)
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
        """The tested rows' positions in X, fold after fold."""
        return np.concatenate([test for _, test in self.splits])

    def scored(self, *parts: Predictions) -> ScoredRows:
        """The tested rows beside their answers, whole or fold after fold."""
        shares = [part.probabilities for part in parts if part.probabilities is not None]
        predicted = np.concatenate([part.predicted for part in parts])
        given = Predictions(predicted, np.concatenate(shares) if shares else None)
        target, weight = self.target.take(self.rows), self._weight(self.rows)
        return ScoredRows(target, weight, self.draws, given, self.names, event_class(self.target))

    def score(self, model: Any, without: Collection[str] = (), saying: str = "") -> ScoredRows:
        """The answers for each fold, by a copy of ``model`` that is fitted on the other rows.

        ``without`` names the arguments of ``fit`` that it does not get. ``saying`` is what a
        message of progress calls the tested rows.
        """
        parts, count = [], len(self.splits)
        with steps(self.splits, count) as splits:
            for turn, split in enumerate(splits, 1):
                if saying:
                    progress(f"Scoring on {saying} rows" + f": fit {turn} of {count}" * (count > 1))
                parts.append(self._answer(clone(model), split, without))
        return self.scored(*parts)

    def guess(self) -> ScoredRows:
        """The commonest class, the mean, or everyone's curve, for every tested row."""
        labelled = self.supervision.labelled()
        if not self.is_forward:
            return self.scored(self._guess(labelled, len(self.rows)))
        # The mean of all would know of the drift.
        seen = ((np.intersect1d(train, labelled), len(test)) for train, test in self.splits)
        return self.scored(*(self._guess(rows, count) for rows, count in seen))

    def _answer(self, model: Any, split: Split, without: Collection[str]) -> Predictions:
        (rest, test), names, order = split, self.names, self.supervision.order
        given = self.supervision.take(rest).fit_arguments()
        given = {name: own for name, own in given.items() if name not in without}
        if isinstance(self.target, Durations):
            given["y"] = self.target.take(rest).with_residuals()
        elif order is not None and hasattr(model, "add_cases"):
            given["y"] = pd.Categorical(given["y"], order.argsort(), ordered=True)
        if self.classes is not None:
            # The copy learns the classes' positions, and only those that the fold has.
            names = np.arange(len(names))
            if isinstance(getattr(model, "class_weight", None), dict):
                cost = costs(model.class_weight, self.target, np.ones(len(names)))
                seen = np.intersect1d(names, self.known[rest]).tolist()
                model.set_params(class_weight={at: cost[at] for at in seen})
        try:
            with quietly():
                model.fit(take_rows(self.X, rest), **given)
                return ask(model, take_rows(self.X, test), self.target.take(test), names)
        except ValueError as error:
            raise CannotScore(f"Too little is left once rows are held out. {error}") from error

    def _guess(self, rows: Array, count: int) -> Predictions:
        seen, weight = self.target.take(rows), self._weight(rows)
        if not isinstance(seen, Durations):
            return seen.guess(weight, count)
        risks = aalen_johansen(seen.time, seen.cause, self.names, weight, seen.entry).risk
        return Predictions(
            *(np.tile(own, (count, 1)) for own in ([0, risks[-1], 0], 1 - risks[:-1]))
        )

    def _weight(self, rows: Array) -> Array:
        given = self.supervision.weight
        return np.ones(len(rows)) if given is None else given[rows]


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


def surveyed_trial(model: Any, X: Table, y: Any, **params: Any) -> Trial:
    """Of a model that need not be fitted. It is quiet: a fit says what there is to say."""
    with quietly():
        trial = Trial.read(model, X, y, **params)
        if has_cases(model, X):
            return trial.surveyed(model.cases_.rows)
        return trial.surveyed(Encoder.fit(X, **column_options(model)).training_rows(X))


def take_rows(X: Table, rows: Array) -> Table:
    """These rows of a pandas frame or a matrix."""
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]
