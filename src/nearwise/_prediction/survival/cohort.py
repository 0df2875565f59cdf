"""What became of a cohort whose times are censored."""

import re
from collections.abc import Callable

import numpy as np

from nearwise._cases.cohort import Figures
from nearwise._cases.similar import Found
from nearwise._cases.wording import had
from nearwise._math.survival import aalen_johansen
from nearwise._supervision.targets import Durations
from nearwise._supervision.targets.statuses import names_censoring
from nearwise._utils.types import Array


def observed_risks(
    target: Durations, cases: Array, times: Array, start: Array, coverage: float
) -> Figures:
    """Of each query's ``cases``, which -1 pads, followed from its ``start``."""
    own = target.take(cases)
    counts = (cases >= 0) & (own.time > np.where(start > 0, start, -1)[:, None])
    entry = np.maximum(own.entry, start[:, None])
    *shares, n_at_risk = aalen_johansen(own.time, own.cause, times, counts, entry, coverage)
    observed, lower, upper = np.where(counts.any(axis=1, keepdims=True), shares, np.nan)
    figures = {"observed": observed, "lower": lower, "upper": upper}
    return figures | {"n_at_risk": n_at_risk.astype(int)}


def near_spells(people: Found, find_rows: Callable[[int], Found]) -> Array:
    """Every spell of each cohort's people that is as near as its farthest member.

    So each is followed for as long as they were like the query (Simon and Makuch, 1984). One spell
    apiece would overstate the risk, since those who die early have no other.
    """
    groups, is_case = people.store.case_groups, people.cases >= 0
    radius = (1 + 1e-6) * np.max(people.distances, 1, where=is_case, initial=0, keepdims=True)
    rows = people
    while (rows.distances[:, -1:] <= radius).any() and rows.cases.shape[1] < len(groups):
        rows = find_rows(4 * rows.cases.shape[1])
    shift = (groups.max() + 1) * np.arange(len(radius))[:, None]
    is_member = np.isin(groups[rows.cases] + shift, (groups[people.cases] + shift)[is_case])
    return np.where(is_member & (rows.distances <= radius), rows.cases, -1)


def verb_of(target: Durations, column: str) -> str:
    """Such as "died", from the event's own name or else from that of its column."""
    event, *rivals = target.statuses.causes
    if isinstance(event, str) or rivals:
        return had(event, column)
    is_plain = re.fullmatch(r"(?i)event|status|outcome|delta|.*cens.*", column)
    return "had the event" if is_plain or names_censoring(column) else had(1, column)
