"""How each column was read, and the warnings."""

import re

import numpy as np
import pandas as pd

from nearwise._columns.kinds.base import KINDS
from nearwise._columns.parsing.column import read_column
from nearwise._report import words
from nearwise._report.blocks import Block, Cell, Grid, Section, Text
from nearwise._report.subject import FEWEST, Subject

_SURVEYED_ROWS, _MOST_COLUMNS, _UNFOLDED = 20_000, 300, 20
_MOST_WARNINGS, _LONGEST_WARNING = 100, 600

_ROLES = {
    "target": "the outcome",
    "ID": "names the rows",
    "group": "keeps rows together",
    "weight": "weighs the rows",
    "treatment": "the arm",
    "propensity": "the chance of treatment",
    "ignored": "left out",
}
# A warning gives a cell or an ID in quotes, and a judged pair in brackets.
_QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|(?<=pair )\(.*\)""")


def warned(subject: Subject) -> Section | None:
    """Every warning of the run."""
    if not (texts := list(dict.fromkeys(subject.warnings))):
        return None
    shown = texts[:_MOST_WARNINGS]
    if not subject.rows:
        columns = getattr(subject.model, "column_types_", ())
        names = {repr(name) for name in (*subject.roles, *columns)}
        shown = [_QUOTED.sub(lambda m: m[0] if m[0] in names else "(hidden)", t) for t in shown]
    blocks: list[Block] = [Text(words.short(text, _LONGEST_WARNING), "caution") for text in shown]
    if more := len(texts) - len(shown):
        blocks.append(Text(f"And {more:,} more.", "aside"))
    which = "warning" if len(texts) == 1 else f"{len(texts):,} warnings"
    finding = f"Read the {which} before you rely on the results."
    return Section("warnings", "Warnings", blocks, finding)


def columns_read(subject: Subject) -> Section:
    """Each column's type, gaps and usual values."""
    kinds, rows = subject.encoder.column_types, subject.sample(_SURVEYED_ROWS)
    listed = set(subject.strongest(_MOST_COLUMNS))
    used = [name for name in kinds if name in listed]
    unused = subject.roles | {name: kind for name, kind in kinds.items() if kind == "ignored"}
    lines: list[list[Cell]] = [
        [words.cell(name), _ROLES.get(role, role), "", ""]
        for name, role in sorted(unused.items(), key=lambda item: item[1] == "ignored")
    ][:_MOST_COLUMNS]
    for name, cells in subject.cells(rows, used).items():
        lines.append([words.cell(name), KINDS[kinds[name]].noun, *_describe(subject, name, cells)])
    tally = pd.Series([KINDS[kind].noun for kind in kinds.values() if kind in KINDS]).value_counts()
    each = words.joined(f"{count:,} of {kind}" for kind, count in tally.items())
    folded = f"Show {len(lines):,} columns" * (len(lines) > _UNFOLDED)
    blocks: list[Block] = [
        Text(
            f"The model uses {words.count(int(tally.sum()), 'column')}"
            f"{f': {each}' if len(tally) > 1 else f' of {tally.index[0]}'}. Check that "
            "each was read as you meant it: a code read as a number, or a column that is known "
            "only afterwards, makes the results misleading."
        ),
        Grid(["column", "read as", "empty", "values"], lines, figures=False, folded=folded),
    ]
    if len(listed) < tally.sum():
        blocks.append(Text(f"Only the {len(listed)} that count most are listed.", "aside"))
    if len(rows) < subject.n_rows:
        each = ", one for each person" * (not subject.rows)
        blocks.append(Text(f"Gaps and values are from {len(rows):,} rows{each}.", "aside"))
    return Section("columns", "How the columns were read", blocks)


def typical(subject: Subject, name: str, cells: pd.Series) -> str:
    """The median of some cells of a column, or their commonest category."""
    kind, known, labels = _read(subject, name, cells)
    if kind == "vector" or len(known) < (1 if subject.rows else FEWEST):
        return ""
    if kind == "category":
        return _commonest(subject, known, labels, 1)
    return _value(float(np.median(known)), kind)


def _read(subject: Subject, name: str, cells: pd.Series) -> tuple[str, np.ndarray, list[str]]:
    """The column's kind, the values that are not gaps, and the labels of its categories."""
    kind = KINDS[subject.encoder.column_types[name]].reads_as
    if kind == "number" and isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iuf":
        return kind, cells.dropna().to_numpy(np.float64), []
    column = read_column(cells, name, kind, subject.encoder.conventions.get(name))
    gaps = np.isnan(column.values.reshape(len(cells), -1)).all(axis=1)
    return kind, column.values[~gaps], column.labels


def _describe(subject: Subject, name: str, cells: pd.Series) -> tuple[str, str]:
    kind, known, labels = _read(subject, name, cells)
    empty = words.percent(1 - len(known) / len(cells)) if len(known) < len(cells) else "none"
    if len(known) < (1 if subject.rows else 4 * FEWEST):
        return empty, ""
    if subject.encoder.column_types[name] == "image":
        return empty, words.count(len(labels), "file")
    if kind == "vector":
        return empty, f"{known.shape[1]:,} numbers each"
    if kind == "category":
        return empty, f"{len(labels):,} in all. {_commonest(subject, known, labels, 3)}"
    # The least and the greatest are each some one row's.
    ends = (0, 0.5, 1) if subject.rows else (0.25, 0.5, 0.75)
    low, middle, high = (_value(value, kind) for value in np.quantile(known, ends))
    return empty, f"{'middle half ' * (not subject.rows)}{low} to {high}, median {middle}"


def _commonest(subject: Subject, known: np.ndarray, labels: list[str], most: int) -> str:
    counts = np.bincount(known.astype(np.intp))
    top = np.argsort(-counts, kind="stable")[:most]
    top = top[counts[top] >= (1 if subject.rows else FEWEST)]
    return ", ".join(f"{words.cell(labels[at])} ({counts[at] / len(known):.0%})" for at in top)


def _value(value: float, kind: str) -> str:
    if kind == "time":
        return "{:02}:{:02}".format(*divmod(round(value * 86_400) // 60, 60))
    if kind == "date":
        return str(np.datetime64(int(np.floor(value)), "D"))
    return f"{value:.0f}" if value % 1 == 0 and abs(value) < 1e4 else words.number(value, 4)
