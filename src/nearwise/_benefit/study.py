"""Reading a study: each patient's arm, weight, group and probability of each arm."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from nearwise._benefit.labels import as_column, keyed_labels
from nearwise._math.hashing import row_hashes
from nearwise._math.robust import effective_size
from nearwise._supervision.copies import find_copies
from nearwise._supervision.pairs import linked_sets
from nearwise._supervision.supervision import read_groups, read_weights
from nearwise._supervision.targets.statuses import find_label, label_key
from nearwise._utils.messages import counted, either, listing, row_name, warn
from nearwise._utils.types import Array, Matrix, Rng

MIN_ARM = 10  # two patients in each fold
MAX_ARMS = 12
_LEAST_PASTED = 12  # distinct rows, whose counts chance would not make all even


@dataclass(frozen=True)
class Study:
    """The patients who have an outcome. Arm 0 is the control."""

    arms: list[Any]
    rows: Array  # (n,) positions in the caller's table
    arm: Array  # (n,) positions in arms
    weight: Array  # (n,) with mean 1
    groups: Array  # (n,) numbers of the independent patients
    propensity: Array | None  # (n, n_arms) if they are known

    def take(self, order: Array) -> Self:
        """The same patients in this order, with their groups numbered as they now come."""
        propensity = None if self.propensity is None else self.propensity[order]
        weight, groups = self.weight[order], pd.factorize(self.groups[order])[0]
        return type(self)(self.arms, self.rows[order], self.arm[order], weight, groups, propensity)

    @cached_property
    def capped_weight(self) -> Array:
        """The weights for the models, where no single row may rule. Averages use ``weight``."""
        capped = np.minimum(self.weight, 2 * np.quantile(self.weight, 0.99, method="lower"))
        return np.asarray(capped / capped.mean())

    @cached_property
    def members(self) -> Array:
        """Who is in each arm: (n_arms, n)."""
        return np.asarray(self.arm == np.c_[: len(self.arms)])

    @property
    def shares(self) -> Array:
        return np.asarray(self.members @ self.capped_weight / len(self.arm))

    def n_groups(self, rows: Array) -> int:
        """How many independent patients these rows are."""
        return int(np.count_nonzero(np.bincount(self.groups[rows])))

    def clustering(self, rows: Array | slice, errors: Array) -> float:
        """How many times over these rows' groups repeat their errors: 1 if they are independent."""
        together = np.square(np.bincount(self.groups[rows], errors)).sum()
        return max(float(together / (np.square(errors).sum() or 1.0)), 1.0)

    def design_effect(self, rows: Array, values: Array, weight: Array) -> float:
        """How many of these rows tell as much of the values' mean as one independent row."""
        errors = weight * (values - np.average(values, weights=weight))
        return self.clustering(rows, errors) * len(rows) / effective_size(self.capped_weight[rows])

    def check_sizes(self, rows: Array | bool = True, having: str = "an outcome") -> None:
        """Refuse an arm too small for the folds."""
        unit = "patient" if self.groups.max() + 1 == len(self.groups) else "group"
        for name, members in zip(self.arms, self.members, strict=True):
            if (size := self.n_groups(rows & members)) < MIN_ARM:
                raise ValueError(
                    f"The arm {str(name)!r} is too small: it has {counted(size, unit)} with "
                    f"{having}, and needs at least {MIN_ARM}. Add some, or merge or remove the arm."
                )


def read_study(
    known: Array, treatment: Any, propensity: Any, sample_weight: Any, groups: Any, said: Any
) -> Study:
    """Check the arguments of ``fit``, and those that the estimator ``said`` of the arms.

    A row with no ``known`` outcome, or of weight 0, is left out.
    """
    if treatment is None:
        raise ValueError("Say who was treated: fit(X, y, treatment=...), with a value a row.")
    n_rows = len(known)
    given, weight = as_column("treatment", treatment, n_rows), read_weights(sample_weight, n_rows)
    # As given, since their scale would depend on the rows that are left out.
    weight = np.ones(n_rows) if weight is None else np.asarray(sample_weight, dtype=float)
    used, has_arm = known & (weight > 0), given.notna().to_numpy()
    if not used.any():
        raise ValueError("No row has an outcome: every value of the target is missing.")
    if len(lacking := np.flatnonzero(used & ~has_arm)):
        raise ValueError(
            f"The treatment is missing for {counted(len(lacking), 'patient')} with an outcome, the "
            f"first in {row_name(lacking[0])}. Fill it in, or remove those rows."
        )
    if lost := int((~known & (weight > 0) & has_arm).sum()):
        warn(
            f"Left out {counted(lost, 'patient')} with a treatment but no outcome. That biases the "
            "result if the reason has to do with how they fared."
        )
    arms, arm = _read_arms(given.where(used), said["treated"], said["control"])
    rows, codes = np.flatnonzero(arm >= 0), read_groups(groups, n_rows)
    codes = pd.factorize(rows if codes is None else codes[rows])[0]
    propensity = None if propensity is None else _read_propensity(propensity, arms, n_rows, rows)
    study = Study(arms, rows, arm[rows], weight[rows] / weight[rows].mean(), codes, propensity)
    study.check_sizes()
    if said["randomized"] and propensity is None:
        return replace(study, propensity=np.tile(study.shares, (len(rows), 1)))
    return study


def shuffle(
    study: Study, encoded: Matrix, Z: Array, outcomes: Array, rng: Rng
) -> tuple[Study, Array]:
    """The study in a random order that owes nothing to the table's, and that order.

    Z holds the standardised columns, whose order no change of units moves.
    """
    parts = row_hashes(Z.round(4)), study.arm, *outcomes.T
    keys = np.column_stack([pd.factorize(part, sort=True)[0] for part in parts])
    order = rng.permutation(np.lexsort((study.groups, study.weight, *keys.T)))
    return _with_copies(study, encoded, keys).take(order), order


def _with_copies(study: Study, encoded: Matrix, keys: Array) -> Study:
    """With each row's copies in its group, so that they share a fold and count as one patient.

    ``keys`` ranks each row's columns, arm and outcomes: (n, 2 + n_outcomes).
    """
    n_rows, kinds = len(keys), pd.factorize(row_hashes(keys))[0]
    # Where the columns are a few flags, only an outcome of many values gives copies away.
    by_columns, by_all = find_copies(encoded, keys[:, 1:]), find_copies(keys + 0.5)
    found = [
        one.sets for one in (by_columns, by_all if by_all and by_all.n_copies else None) if one
    ]
    # A table pasted k times has every row a multiple of k times, however common the row is.
    if kinds.max() + 1 >= _LEAST_PASTED and (times := np.gcd.reduce(np.bincount(kinds))) > 1:
        found.append(kinds.argsort(kind="stable").argsort() // times)
    groups = study.groups
    for sets in found:
        groups = linked_sets(np.column_stack([groups, n_rows + sets]), 2 * n_rows)[groups]
    joined = replace(study, groups=pd.factorize(groups)[0])
    n_joined = study.groups.max() - joined.groups.max()
    if study.groups.max() + 1 < n_rows and min(map(joined.n_groups, joined.members)) < MIN_ARM:
        return study  # equal rows chain the groups together, and the groups are what is known
    if n_joined and (len(found) > 1 or not by_columns or by_columns.n_copies):
        warn(
            f"{n_joined:,} of the {n_rows:,} rows are copies of another, and count as one with it."
        )
    joined.check_sizes(having="an outcome, once copies are joined")
    return joined


def _read_arms(given: pd.Series, treated: Any, control: Any) -> tuple[list[Any], Array]:
    """The arms, control first, and each row's position among them: -1 if it is left out."""
    labels, keys = keyed_labels(given)
    shown = listing(labels.values())
    if len(labels) < 2:
        raise ValueError(
            f"There is only one arm: all {given.count()} sample(s) with an outcome have the "
            f"treatment {shown}. An effect needs both treated and untreated patients."
        )
    first = None if control is None else find_label(control, labels, "control", "treatments")
    second = None if treated is None else find_label(treated, labels, "treated", "treatments")
    if len(labels) > MAX_ARMS and None in (first, second):
        raise ValueError(
            f"The treatment has {len(labels)} different values, and the limit is {MAX_ARMS}. "
            "If it is a dose, group it into a few arms."
        )
    if first is None and len(labels) > 2:
        raise ValueError(
            f"There are {len(labels)} treatments: {shown}. Name the one to compare the others "
            f"with, by {either('control=', '--control')}."
        )
    if first is None and second is None and list(labels) != [0, 1]:
        raise ValueError(
            f"Which of {shown} means treated? Say so by {either('treated=', '--treated')}."
        )
    if first is not None and first == second:
        raise ValueError(f"treated and control are both {labels[first]!r}. They must differ.")
    first = next(key for key in labels if key != second) if first is None else first
    order = [first, *(key for key in labels if key != first and second in (None, key))]
    arm = pd.Index(order, dtype=object).get_indexer(keys)
    if others := int(given.count() - (arm >= 0).sum()):
        warn(f"Left out {counted(others, 'patient')} with neither the treatment nor the control.")
    return [labels[key] for key in order], arm


def _read_propensity(propensity: Any, arms: list[Any], n_rows: int, rows: Array) -> Array:
    """(n, n_arms) from each treatment's; the control has the rest unless it is given."""
    if not isinstance(propensity, Mapping | pd.DataFrame):
        if len(arms) > 2:
            raise ValueError("With several treatments, give a propensity for each, by its name.")
        propensity = {arms[1]: propensity}
    labels, table = {label_key(name): name for name in arms}, np.zeros((len(arms), len(rows)))
    for name, given in propensity.items():
        values = pd.to_numeric(pd.Series(np.ravel(given)), errors="coerce").to_numpy(dtype=float)
        if len(values) not in (1, n_rows):
            raise ValueError(f"propensity must be one number or {n_rows}, not {len(values)}.")
        values = np.broadcast_to(values, n_rows)[rows]
        if len(bad := np.flatnonzero(~((values > 0) & (values < 1)))):
            raise ValueError(
                f"A propensity must be a number above 0 and below 1, but in "
                f"{row_name(rows[bad[0]])} it is {values[bad[0]]:g}."
            )
        table[list(labels).index(find_label(name, labels, "A propensity's arm", "arms"))] = values
    if absent := [name for name, own in zip(arms[1:], table[1:], strict=True) if not own.any()]:
        raise ValueError(f"No propensity is given for the treatment {listing(absent)}.")
    if not table[0].any():
        table[0] = 1 - table.sum(axis=0)
    if table.min() <= 0 or table.sum(axis=0).max() > 1.02:  # rounded ones may pass 1
        raise ValueError("A patient's propensities, with the control's, add up to more than 1.")
    return np.asarray(table / table.sum(axis=0)).T
