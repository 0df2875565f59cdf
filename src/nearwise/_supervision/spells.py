"""Spells of follow-up: refusing those that overlap, and late entry that goes unsaid."""

import re
from typing import Any

import numpy as np
import pandas as pd

from nearwise._supervision.targets import Durations
from nearwise._utils.messages import either
from nearwise._utils.types import Array

_ENTRY_NAME = re.compile(r"(?i)start|entr|enter|enrol|begin|baseline|(?<![a-z])age|^t(ime)?_?[01]$")
_NEARLY = 1 - 1e-9
_BEYOND_CHANCE = 10  # an expected count at which none is no accident


def check_spells(target: Durations, groups: Any) -> None:
    """Refuse one subject's spells if they overlap, or if they have no starts.

    A group may also be a family or a hospital, whose rows do overlap. Then events fall on any of
    its rows, while a subject's event ends its last spell, or each spell starts where one stopped.
    """
    if groups is None or np.shape(groups) != target.time.shape:
        return
    codes, names = pd.factorize(np.asarray(groups))
    earlier, later = _successive(target, codes)
    ended, stop, start = target.cause > 0, target.time[earlier], target.entry[later]
    if not target.has_entry:
        is_sooner = stop < target.time[later]
        n_ended = ended[later[is_sooner]].sum()  # by chance, the earlier rows have about as many
        if n_ended >= _BEYOND_CHANCE and not ended[earlier].any():
            raise ValueError(
                "Each group's rows look like spells that follow one another, since only the last "
                f"ever ends in an event. Give the time at which each starts {_as_entry()}."
            )
    elif (overlaps := start < stop * _NEARLY).any() and (
        np.mean(start == stop) >= 0.5 or ended[earlier].sum() <= max(2, 0.05 * ended.sum())
    ):
        first, second = earlier[overlaps.argmax()], later[overlaps.argmax()]
        spans = [f"{target.entry[row]:g} to {target.time[row]:g}" for row in (first, second)]
        raise ValueError(
            f"The spells of {str(names[codes[first]])!r} overlap: {spans[0]}, and {spans[1]}. "
            "A spell must start no sooner than the one before it stops."
        )


def are_spells(target: Durations, groups: Array) -> bool:
    """Whether groups have several rows, which never overlap. ``groups`` holds their numbers."""
    if not target.has_entry:
        return False
    earlier, later = _successive(target, groups)
    return len(later) > 0 and bool((target.entry[later] >= target.time[earlier] * _NEARLY).all())


def check_no_entry_among(columns: dict[str, Array], target: Durations) -> None:
    """Refuse a column of numbers that the time never falls below, though by chance it would.

    Such a column foretells the time, and says nothing of the risk.
    """
    for name, values in {} if target.has_entry else columns.items():
        rows = target.is_labelled & np.isfinite(values)
        values, time = values[rows], target.time[rows]
        n_past = int((values > time).sum())
        if n_past > 0.01 * len(time) or len(np.unique(values)) < 3:
            continue
        expected = np.searchsorted(np.sort(time), values).mean()
        # A stay in hospital is never past a death either, but foretells only the earliest times.
        share = 0.02 if _ENTRY_NAME.search(name) else 0.15
        if expected >= max(_BEYOND_CHANCE + 20 * n_past, share * len(time)):
            raise ValueError(
                f"The time is never less than {name!r}, which would flatter every score. If that "
                f"is when a row came under observation, give it {_as_entry(name)}. If it is known "
                f"only later, leave it out with {either('ignore=', '--ignore')}."
            )


def _successive(target: Durations, groups: Array) -> tuple[Array, Array]:
    """Each row that another of its group ends after, and that other."""
    rows = np.flatnonzero(target.is_labelled & (groups >= 0))
    rows = rows[np.lexsort((target.cause[rows], target.time[rows], groups[rows]))]
    follows = groups[rows[1:]] == groups[rows[:-1]]
    return rows[:-1][follows], rows[1:][follows]


def _as_entry(name: str = "COL") -> str:
    return either("as the column 'entry' of y", f"with --entry {name}")
