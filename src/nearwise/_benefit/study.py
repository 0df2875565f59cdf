"""Reading a study: each patient's arm, weight, group and chance of being in each arm."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from nearwise._benefit.levels import PLAIN_PAIRS, as_column, find_level, level_key, read_levels
from nearwise._supervision.splits import N_FOLDS, deal_folds
from nearwise._supervision.supervision import read_groups, read_weights
from nearwise._utils.messages import either, listing, warn
from nearwise._utils.types import Array, Rng

MIN_ARM = 10  # two patients in each fold
SMALL_ARM = 30
MAX_ARMS = 12


@dataclass(frozen=True)
class Study:
    """The patients who have an outcome. Arm 0 is the control."""

    rows: Array  # (n,) positions in the caller's table
    arm: Array  # (n,) positions in arms
    weight: Array  # (n,) with mean 1
    groups: Array  # (n,) numbers of the independent patients
    propensity: Array | None  # (n, n_arms) if they are known
    arms: list[Any]

    def reordered(self, order: Array) -> Self:
        """The same patients in this order, with their groups numbered as they now come."""
        propensity = None if self.propensity is None else self.propensity[order]
        weight, groups = self.weight[order], pd.factorize(self.groups[order])[0]
        return type(self)(self.rows[order], self.arm[order], weight, groups, propensity, self.arms)

    @cached_property
    def learning_weight(self) -> Array:
        """The weights for the models, where no single row may rule. Averages use ``weight``."""
        capped = np.minimum(self.weight, 2 * np.quantile(self.weight, 0.99, method="lower"))
        return np.asarray(capped / capped.mean())

    @property
    def shares(self) -> Array:
        return np.bincount(self.arm, self.learning_weight, len(self.arms)) / len(self.arm)

    def folds(self, rng: Rng) -> Array:
        """Each row's fold. Groups stay whole, and every arm is dealt out evenly."""
        return deal_folds(self.groups, N_FOLDS, rng, self.arm)

    def n_units(self, rows: Array) -> int:
        """How many independent patients these rows are."""
        return int(np.count_nonzero(np.bincount(self.groups[rows])))

    def repeats(self, rows: Array | slice, errors: Array) -> float:
        """How many times over these rows' groups repeat their errors: 1 if they are independent."""
        together = np.square(np.bincount(self.groups[rows], errors)).sum()
        return max(float(together / (np.square(errors).sum() or 1.0)), 1.0)

    def design_effect(self, rows: Array, errors: Array) -> float:
        """How many of these rows tell as much as one independent row of even weight."""
        weight = self.learning_weight[rows]
        return self.repeats(rows, errors) * float(np.mean(weight**2) / weight.mean() ** 2)


def read_study(
    known: Array,
    treatment: Any,
    *,
    treated: Any,
    control: Any,
    propensity: Any,
    sample_weight: Any,
    groups: Any,
) -> Study:
    """Check the arguments of ``fit``. A row with no ``known`` outcome, or weight 0, is left out."""
    if treatment is None:
        raise ValueError(
            "Say who was treated: fit(X, y, treatment=...), with a value for each row."
        )
    n_rows = len(known)
    given, weight = as_column("treatment", treatment, n_rows), read_weights(sample_weight, n_rows)
    # As given, since their scale would depend on the rows that are left out.
    weight = np.ones(n_rows) if weight is None else np.asarray(sample_weight, dtype=float)
    used = known & (weight > 0)
    if not used.any():
        raise ValueError("No row has an outcome: every value of the target is missing.")
    if len(lacking := np.flatnonzero(used & given.isna().to_numpy())):
        raise ValueError(
            f"The treatment is missing for {len(lacking)} patient(s) with an outcome, the first "
            f"in row {lacking[0] + 1} (counting from 1). Fill it in, or remove those rows."
        )
    if lost := int((~known & (weight > 0) & given.notna().to_numpy()).sum()):
        warn(
            f"{lost} patient(s) have a treatment but no outcome, and are left out. That biases "
            "the result if the reason has to do with how they fared."
        )
    arms, arm = _read_arms(given.where(used), treated, control)
    rows = np.flatnonzero(arm >= 0)
    codes = read_groups(groups, n_rows)
    codes = np.arange(len(rows)) if codes is None else pd.factorize(codes[rows])[0]
    propensity = None if propensity is None else _read_propensity(propensity, arms, n_rows, rows)
    study = Study(rows, arm[rows], weight[rows] / weight[rows].mean(), codes, propensity, arms)
    check_sizes(study)
    return study


def smallest_arm(study: Study, rows: Array | bool = True) -> tuple[int, str]:
    """The number of independent patients among ``rows`` in the arm with fewest, and its name."""
    sizes = [study.n_units(rows & (study.arm == arm)) for arm in range(len(study.arms))]
    return min(sizes), str(study.arms[int(np.argmin(sizes))])


def check_sizes(study: Study, rows: Array | bool = True, outcome: str = "an outcome") -> None:
    """Refuse an arm too small for the folds."""
    size, name = smallest_arm(study, rows)
    if size < MIN_ARM:
        raise ValueError(
            f"The arm {name!r} is too small: it has {size} {_unit(study)} with {outcome}, and "
            f"needs at least {MIN_ARM}. Add patients, or merge or remove the arm."
        )


def warn_of_sizes(study: Study) -> None:
    """Warn of an arm that is small, or that its weights make so."""
    size, name = smallest_arm(study)
    if size < SMALL_ARM:
        warn(f"The arm {name!r} has only {size} {_unit(study)}, so the intervals are rough.")
    for arm, value in enumerate(study.arms):
        weight = study.weight[study.arm == arm]
        effective = weight.sum() ** 2 / (weight @ weight)
        if effective < min(len(weight) / 2, max(SMALL_ARM, len(weight) / 10)):
            heaviest = study.rows[study.arm == arm][weight.argmax()]
            warn(
                f"The weights are so uneven that the {len(weight):,} patients of the arm "
                f"{str(value)!r} count as about {effective:,.0f}, and the intervals are wide. Row "
                f"{heaviest + 1} (counting from 1) has {weight.max() / weight.sum():.0%} of its "
                "weight."
            )


def _unit(study: Study) -> str:
    return "patient(s)" if study.groups.max() + 1 == len(study.groups) else "group(s)"


def _read_arms(given: pd.Series, treated: Any, control: Any) -> tuple[list[Any], Array]:
    """The arms, control first, and each row's position among them: -1 if it is left out."""
    levels, codes = read_levels(given)
    keys, shown = list(levels), listing(levels.values())
    if len(keys) < 2:
        raise ValueError(
            f"There is only one arm: all {(codes >= 0).sum()} sample(s) with an outcome have the "
            f"treatment {shown}. An effect needs both treated and untreated patients."
        )
    first = None if control is None else find_level("control", control, levels, "treatments")
    second = None if treated is None else find_level("treated", treated, levels, "treatments")
    if len(keys) > MAX_ARMS and None in (first, second):
        raise ValueError(
            f"The treatment has {len(keys)} different values, and the limit is {MAX_ARMS}. "
            "If it is a dose, group it into a few arms."
        )
    if first is None and len(keys) > 2:
        raise ValueError(
            f"There are {len(keys)} treatments: {shown}. Name the one to compare the others "
            f"with, by {either('control=', '--control')}."
        )
    if first is None and second is None and tuple(keys) not in PLAIN_PAIRS:
        raise ValueError(
            f"Which of {shown} means treated? Say so by {either('treated=', '--treated')}."
        )
    if first is None:
        first = next(key for key in keys if key != second)
    if first == second:
        raise ValueError(f"treated and control are both {levels[first]!r}. They must differ.")
    order = [first, second] if second else [first, *(key for key in keys if key != first)]
    arm = np.append(pd.Index(order).get_indexer(keys), -1)[codes]
    if others := int(((arm < 0) & (codes >= 0)).sum()):
        warn(f"{others} patient(s) had neither the treatment nor the control, and are left out.")
    return [levels[key] for key in order], arm


def _read_propensity(propensity: Any, arms: list[Any], n_rows: int, rows: Array) -> Array:
    """(n, n_arms) from each treatment's chance; the control has the rest unless it is given."""
    if isinstance(propensity, pd.DataFrame):
        propensity = dict(propensity.items())
    if not isinstance(propensity, Mapping):
        if len(arms) > 2:
            raise ValueError("With several treatments, give a propensity for each, by its name.")
        propensity = {arms[1]: propensity}
    levels = {level_key(name): name for name in arms}
    table = np.zeros((len(rows), len(arms)))
    for name, given in propensity.items():
        values = pd.to_numeric(pd.Series(np.ravel(given)), errors="coerce").to_numpy(dtype=float)
        if len(values) not in (1, n_rows):
            raise ValueError(f"propensity must be one number or {n_rows}, not {len(values)}.")
        values = np.broadcast_to(values, n_rows)[rows]
        if len(bad := np.flatnonzero(~((values > 0) & (values < 1)))):
            raise ValueError(
                f"A propensity must be a number above 0 and below 1, but in row {rows[bad[0]] + 1} "
                f"(counting from 1) it is {values[bad[0]]:g}."
            )
        table[:, list(levels).index(find_level("A propensity's arm", name, levels, "arms"))] = (
            values
        )
    if absent := [name for name, c in zip(arms[1:], table.T[1:], strict=True) if not c.any()]:
        raise ValueError(f"No propensity is given for the treatment {listing(absent)}.")
    if not table[:, 0].any():
        table[:, 0] = 1 - table.sum(axis=1)
    if table.min() <= 0 or table.sum(axis=1).max() > 1.02:  # rounded ones may pass 1
        raise ValueError("A patient's propensities, with the control's, add up to more than 1.")
    return np.asarray(table / table.sum(axis=1, keepdims=True))
