"""Reading a study: each patient's outcome, arm and chance of being in each arm."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from nearwise._supervision.splits import N_FOLDS, deal_folds
from nearwise._supervision.supervision import read_groups, read_weights
from nearwise._supervision.targets import target_array
from nearwise._utils.messages import either, listing, warn
from nearwise._utils.types import Array, Rng

MIN_ARM = 10  # two patients in each fold
SMALL_ARM = 30
MAX_ARMS = 12
# The only values whose meaning is plain without being told: (no, yes).
_PLAIN_PAIRS = (("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y"))


@dataclass(frozen=True)
class Study:
    """The patients who have an outcome. Arm 0 is the control."""

    rows: Array  # (n,) positions in the caller's table
    y: Array  # (n,)
    arm: Array  # (n,) positions in arms
    weight: Array  # (n,) with mean 1
    groups: Array  # (n,) numbers of the independent patients
    propensity: Array | None  # (n, n_arms) if they are known
    arms: list[Any]
    event: Any  # the outcome that counts as 1, if the outcomes are words

    def take(self, rows: Array) -> Self:
        names = ("rows", "y", "arm", "weight", "groups", "propensity")
        held = {name: getattr(self, name) for name in names}
        return replace(self, **{k: part[rows] for k, part in held.items() if part is not None})

    @property
    def shares(self) -> Array:
        return np.bincount(self.arm, self.weight, len(self.arms)) / self.weight.sum()

    def folds(self, rng: Rng) -> Array:
        """Each row's fold. Groups stay whole, and every arm is dealt out evenly."""
        return deal_folds(self.groups, N_FOLDS, rng, self.arm)


def read_study(
    n_rows: int,
    y: Any,
    treatment: Any,
    *,
    treated: Any,
    control: Any,
    event: Any,
    propensity: Any,
    sample_weight: Any,
    groups: Any,
) -> Study:
    """Check the arguments of ``fit``. A row with no outcome, or of weight 0, is left out."""
    if y is None:
        raise ValueError("BenefitEstimator requires y to be passed, but the target y is None.")
    if treatment is None:
        raise ValueError(
            "Say who was treated: fit(X, y, treatment=...), with a value for each row."
        )
    outcome, given = _column("y", y, n_rows), _column("treatment", treatment, n_rows)
    weight = read_weights(sample_weight, n_rows)
    weight = np.ones(n_rows) if weight is None else weight
    used = outcome.notna().to_numpy() & (weight > 0)
    if not used.any():
        raise ValueError("No row has an outcome: every value of the target is missing.")
    if len(lacking := np.flatnonzero(used & given.isna().to_numpy())):
        raise ValueError(
            f"The treatment is missing for {len(lacking)} patient(s) with an outcome, the first "
            f"in row {lacking[0] + 1} (counting from 1). Fill it in, or remove those rows."
        )
    if lost := int((outcome.isna() & given.notna()).sum()):
        warn(
            f"{lost} patient(s) have a treatment but no outcome, and are left out. That biases "
            "the result if the reason has to do with how they fared."
        )
    arms, arm = _read_arms(given.where(used), treated, control)
    rows = np.flatnonzero(arm >= 0)
    codes = read_groups(groups, n_rows)
    codes = np.arange(len(rows)) if codes is None else pd.factorize(codes[rows])[0]
    _check_sizes(arms, arm[rows], codes)
    values, event = _read_outcome(outcome.iloc[rows], event)
    propensity = None if propensity is None else _read_propensity(propensity, arms, n_rows, rows)
    weight = weight[rows] / weight[rows].mean()
    return Study(rows, values, arm[rows], weight, codes, propensity, arms, event)


def _column(name: str, values: Any, n_rows: int) -> pd.Series:
    array = target_array(values)
    if array.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} must hold a value for each of the {n_rows} rows, but has shape {array.shape}."
        )
    return pd.Series(array.ravel(), dtype=object if array.dtype.kind in "OUS" else None)


def _key(value: Any) -> str:
    """One spelling for 1, 1.0 and "1", and for "Drug" and "drug "."""
    text = str(value).strip().casefold()
    try:
        return f"{float(text):.15g}"
    except ValueError:
        return text


def _levels(column: pd.Series) -> tuple[dict[str, Any], Array]:
    """The distinct values by their keys, sorted, and each row's position among them, or -1."""
    codes, values = pd.factorize(column)
    levels: dict[str, Any] = {}
    for value in values.tolist():
        whole = isinstance(value, float) and value.is_integer()  # a gap makes integers floats
        levels.setdefault(_key(value), int(value) if whole else value)
    levels = dict(sorted(levels.items()))
    positions = pd.Index(list(levels)).get_indexer([_key(value) for value in values.tolist()])
    return levels, np.append(positions, -1)[codes]


def _find(name: str, value: Any, levels: dict[str, Any], among: str) -> str:
    key = _key(value)
    spellings = [
        key,
        *({"1": ["true"], "0": ["false"], "true": ["1"], "false": ["0"]}.get(key, [])),
    ]
    for spelling in spellings:
        if spelling in levels:
            return spelling
    raise ValueError(f"{name} is {value!r}, but the {among} are {listing(levels.values(), 12)}.")


def _read_arms(given: pd.Series, treated: Any, control: Any) -> tuple[list[Any], Array]:
    """The arms, control first, and each row's position among them: -1 if it is left out."""
    levels, codes = _levels(given)
    keys, shown = list(levels), listing(levels.values())
    if len(keys) < 2:
        raise ValueError(
            f"There is only one arm: all {(codes >= 0).sum()} sample(s) with an outcome have the "
            f"treatment {shown}. An effect needs both treated and untreated patients."
        )
    first = None if control is None else _find("control", control, levels, "treatments")
    second = None if treated is None else _find("treated", treated, levels, "treatments")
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
    if first is None and second is None and tuple(keys) not in _PLAIN_PAIRS:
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


def _check_sizes(arms: list[Any], arm: Array, groups: Array) -> None:
    sizes = [len(np.unique(groups[arm == position])) for position in range(len(arms))]
    unit = "patient(s)" if groups.max() + 1 == len(groups) else "group(s)"
    size, name = min(sizes), str(arms[int(np.argmin(sizes))])
    if size < MIN_ARM:
        raise ValueError(
            f"The arm {name!r} is too small: it has {size} {unit} with an outcome, and needs at "
            f"least {MIN_ARM}. Add patients, or merge or remove the arm."
        )
    if size < SMALL_ARM:
        warn(f"The arm {name!r} has only {size} {unit}, so the intervals are rough.")


def _read_outcome(outcome: pd.Series, event: Any) -> tuple[Array, Any]:
    """The outcomes as numbers, and the word that counts as 1 if they are words."""
    numbers = pd.to_numeric(outcome, errors="coerce")
    if outcome.dtype.kind in "cMm":
        raise ValueError("Complex data not supported, nor dates: the outcome must be real numbers.")
    if event is None and numbers.notna().all():
        values = numbers.to_numpy(dtype=float)
        if np.isinf(values).any():
            raise ValueError("The outcome holds an infinity (inf). Correct it or leave it empty.")
    elif event is None and numbers.nunique() > 2:
        row = numbers.index[numbers.isna()][0]
        raise ValueError(
            f"The outcome in row {row + 1} (counting from 1) is {outcome[row]!r}, not a number. "
            "Correct it or leave it empty."
        )
    else:
        levels, codes = _levels(outcome)
        if event is None and len(levels) > 1 and tuple(levels) not in _PLAIN_PAIRS:
            raise ValueError(
                f"The outcomes are {listing(levels.values())}. Name the one to count, by "
                f"{either('event=', '--event')}, and say whether more of it is better."
            )
        key = list(levels)[-1] if event is None else _find("event", event, levels, "outcomes")
        values, event = 1.0 * (codes == list(levels).index(key)), levels[key]
    if not np.ptp(values):
        raise ValueError("Every patient has the same outcome, so there is no effect to estimate.")
    return values, event


def _read_propensity(propensity: Any, arms: list[Any], n_rows: int, rows: Array) -> Array:
    """(n, n_arms) from each treatment's chance; the control has the rest unless it is given."""
    if isinstance(propensity, pd.DataFrame):
        propensity = dict(propensity.items())
    if not isinstance(propensity, Mapping):
        if len(arms) > 2:
            raise ValueError("With several treatments, give a propensity for each, by its name.")
        propensity = {arms[1]: propensity}
    levels = {_key(name): name for name in arms}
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
        table[:, list(levels).index(_find("A propensity's arm", name, levels, "arms"))] = values
    if absent := [name for name, c in zip(arms[1:], table.T[1:], strict=True) if not c.any()]:
        raise ValueError(f"No propensity is given for the treatment {listing(absent)}.")
    if not table[:, 0].any():
        table[:, 0] = 1 - table.sum(axis=1)
    if table.min() <= 0 or table.sum(axis=1).max() > 1.02:  # rounded ones may pass 1
        raise ValueError("A patient's propensities, with the control's, add up to more than 1.")
    return np.asarray(table / table.sum(axis=1, keepdims=True))
