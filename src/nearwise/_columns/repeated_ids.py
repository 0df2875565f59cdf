"""Columns that name a person or a thing on several rows, and which of them is the group.

Where a patient's rows share their outcome, a model that sees the patient's ID looks the answer up,
and a random split scores that as skill.
"""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise._columns.inputs import chosen_columns, from_dicts
from nearwise._columns.parsing.column import holds_vectors
from nearwise._columns.parsing.text import names_an_id, spelled
from nearwise._supervision.targets import kind_of_target, target_array
from nearwise._utils.messages import either, in_command, progress, warn
from nearwise._utils.types import Array, Table
from nearwise._utils.words import name_words

_FEWEST_IDS = 5  # fewer are a category
_FEWEST_REPEATS = 0.02  # as a share of the rows. Fewer are slips, and move no score
# How far the rows of one ID may differ, as a share of how far any two rows do.
_MOST_DISAGREEMENT, _MOST_VARIANCE = 0.25, 0.05

_PERSON = (
    "pat|patient|pt|u?subj|subject|participant|person|individual|respondent|volunteer|donor|child|"
    "mother|cust|customer|client|member|user|student|pupil|employee|borrower|speaker|player|"
    "animal|mouse|rat|paciente|cliente|kunden?|patienten"
)
_THING = (
    "account|policy|contract|claim|loan|card|household|family|case|record|chart|nhs|admission|"
    "encounter|stay|episode|sample|specimen|slide|lesion|tumou?r|batch|lot|serial|device|machine|"
    "engine|unit|vehicle|order|invoice|ticket|product|item|store|company|firm|session|study"
)
_NAME = re.compile(
    rf"(^| )({_PERSON}|{_THING}) ?(id|no|nr|nbr|num|number|nummer|code|key|ref|#)$"
    rf"|^({_PERSON})( name)?$|^(household|family|specimen|[pe]id|ssn)$|\w (no|nr|nbr)$"
    rf"|^(no|nr|num|id) ({_PERSON})$"
)
_PERSON_NAME = re.compile(rf"(^| )({_PERSON})( |id$|$)|^(id|mrn|pid)$")
_SITE_NAME = re.compile(
    r"(^| )(site|cent(er|re)|hospital|clinic|ward|practice|facility|region|country) ?"
    r"(id|no|nr|code)?$"
)
_COUNTER = re.compile(
    r"(^| )(visit|week|day|month|year|wave|cycle|round|trial|seq|sequence|line|page|type|status) "
)


class RepeatedId(NamedTuple):
    """A column that is named like an ID, and whose values repeat."""

    name: Any
    position: int
    codes: Array  # (n_rows,) each row's ID as a number. A gap has one of its own
    n_ids: int
    is_person: bool


def repeated_ids(X: Table) -> list[RepeatedId]:
    """Those of a frame: people's before things', and then the one with the most values first."""
    X = from_dicts(X)
    if not isinstance(X, pd.DataFrame):
        return []
    found = []
    for at, name in enumerate(X.columns):
        if not names_a_person_or_thing(str(name)) or holds_vectors(cells := X.iloc[:, at]):
            continue
        if cells.dtype.kind in "mM" or (cells.dtype.kind == "f" and (cells.dropna() % 1).any()):
            continue
        codes, labels = spelled(cells)
        n_ids = len(np.unique(codes[codes >= 0]))
        if _FEWEST_IDS <= n_ids <= (1 - _FEWEST_REPEATS) * (codes >= 0).sum():
            own = np.where(codes < 0, len(labels) + np.arange(len(codes)), codes)
            is_person = _PERSON_NAME.search(name_words(name)) is not None
            found.append(RepeatedId(name, at, pd.factorize(own)[0], n_ids, is_person))
    return sorted(found, key=lambda one: (not one.is_person, -one.n_ids))


def names_a_person_or_thing(name: str) -> bool:
    """Whether a column's name is like patient_id or CustomerNo, and not like visit_no."""
    words = name_words(name)
    return bool(names_an_id(name) or _NAME.search(words)) and not _COUNTER.search(words)


class Grouping(NamedTuple):
    """What a fit goes on with."""

    column: Any  # the column that was found and is no feature, or None
    groups: Any
    options: dict[str, Any]


def has_repeats(ids: Any) -> bool:
    """Whether IDs were given, and one of them stands on several rows."""
    return ids is not None and bool(pd.Series(ids).dropna().duplicated().any())


def find_group(
    X: Table, y: Any, groups: Any, options: dict[str, Any], arms: Any = None
) -> Grouping:
    """Make a repeated ID the group, and not a feature, if its rows share their outcome.

    With no ``y``, any repeated ID will do. ``groups`` that were given stand. ``options`` are the
    estimator's ``column_options``, and a column that they call categorical stays a feature.
    Given each row's treatment in ``arms``, a site is the group only if its rows share their arm.
    """
    X = from_dicts(X)
    if not (found := repeated_ids(X)):
        return Grouping(None, groups, options)
    names = [str(name) for name in X.columns]
    ignored, *declared = (
        chosen_columns(option, options.get(option), names, X)
        for option in ("ignore", "categorical", "free_text")
    )
    found = [one for one in found if not any(one.position in own for own in declared)]
    if arms is not None:  # a site that gives several arms is a stratum of the trial, not a cluster
        found = [o for o in found if not _SITE_NAME.search(name_words(o.name)) or _tells(o, arms)]
    if y is not None:  # of a patient and their household, it is the household
        found = sorted((one for one in found if _tells(one, y)), key=lambda one: one.n_ids)
    if not found or (groups is not None and found[0].position in ignored):
        return Grouping(None, groups, options)
    name, position, codes, n_ids, _ = found[0]
    say = progress if in_command.get() else warn
    if position in ignored:  # it may be private, so the groups go by other names
        say(f"The ignored column {name!r} repeats {n_ids:,} IDs, whose rows no split parts.")
        return Grouping(None, np.char.add("unnamed ", codes.astype(str)).astype(object), options)
    role = "the group, which no split parts, and not a feature" if groups is None else "left out"
    undo = either(f"categorical=[{name!r}]", f"--categorical {name!r}")
    say(f"Column {name!r} repeats {n_ids:,} IDs, so it is {role}. {undo} undoes that.")
    left_out = [X.columns[at] for at in sorted({*ignored, position})]
    groups = X.iloc[:, position].to_numpy() if groups is None else groups
    return Grouping(name, groups, options | {"ignore": left_out})


def _tells(one: RepeatedId, y: Any) -> bool:
    """Whether an ID tells its rows' outcome, or repeats too seldom to be of use as a feature."""
    values = target_array(y)
    if values.ndim not in (1, 2) or len(values) != len(one.codes):
        return False  # whoever reads the target refuses it
    outcomes = pd.DataFrame(y if isinstance(y, pd.DataFrame) else values).infer_objects()
    # With times of entry, a person's rows are the spells of one life.
    if 2 * one.n_ids > len(values) or (one.is_person and "entry" in outcomes):
        return True
    outcomes = outcomes.drop(columns="entry", errors="ignore")
    if outcomes.iloc[:, 0].nunique() == one.n_ids and kind_of_target(y) == "classes":
        return False  # another name for the classes, which is warned of as such
    return any(_is_shared(own.dropna(), one.codes[own.notna()]) for _, own in outcomes.items())


def _is_shared(outcome: pd.Series, ids: Array) -> bool:
    """It is set against chance: where events are rare, most rows of any ID agree."""
    sizes = np.bincount(ids)[ids]
    if outcome.nunique() < 2 or not (repeats := sizes > 1).any():
        return False
    kinds = pd.factorize(outcome)[0]
    alike = outcome.groupby([ids, kinds]).transform("size").to_numpy()
    within = np.mean((sizes - alike)[repeats] / (sizes[repeats] - 1))
    if within <= _MOST_DISAGREEMENT * np.mean(1 - np.bincount(kinds)[kinds[repeats]] / len(ids)):
        return True
    if outcome.dtype.kind not in "iuf":
        return False
    ranks = outcome.rank()
    return bool(ranks.groupby(ids).transform("var").mean() <= _MOST_VARIANCE * ranks.var())
