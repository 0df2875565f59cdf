"""Files of an expert's answers: the columns a, b and similar, where a and b are IDs."""

import re
from collections.abc import Iterable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise._columns.names import find_column
from nearwise._columns.parsing.column import holds_vectors
from nearwise._columns.parsing.text import fold, spell, text_of
from nearwise._io.tables import read_table
from nearwise._matching.records.candidates import read_source
from nearwise._matching.suggestions import TABLES
from nearwise._supervision.pairs import Pairs, check_clashes, pair_keys, unchecked_pairs
from nearwise._utils.messages import listing, progress, warn
from nearwise._utils.types import Array

_YES, _NO, _SKIPPED = 1, 0, -1
_CHECKED = 6  # columns of a sheet that are held against the table
_WORDS = {
    **dict.fromkeys(("yes", "y", "1", "true", "t", "similar", "same"), _YES),
    **dict.fromkeys(("no", "n", "0", "-1", "false", "f", "dissimilar", "different"), _NO),
    **dict.fromkeys(("", "unsure", "not sure", "maybe", "unknown", "skip", "?", "-"), _SKIPPED),
}


class Answers(NamedTuple):
    """What the files say about the rows of one table."""

    pairs: Pairs
    asked: Array  # (n_asked, 2) positions of every pair in the files, answered or not
    blank: Array  # (n_blank, 2) those that nobody has looked at yet


def read_answers(
    paths: Iterable[str | Path],
    ids: Any,
    *,
    source: Any = None,
    drop_clashes: bool = False,
    within: bool = False,
    table: pd.DataFrame | None = None,
    **options: Any,
) -> Answers:
    """Read files of answers about the table whose ID column is ``ids``.

    A pair answered both yes and no is refused or, with ``drop_clashes``, listed and left out. So is
    a sheet that shows other values than these rows of ``table`` have.
    """
    names, table = _texts(pd.Series(ids)), pd.DataFrame(table)
    options.pop("sheet", None)  # it is the table's sheet
    shown = [name for name in table if _is_wordy(table[name])][:_CHECKED]
    lines = pd.concat([_read_file(path, shown, options) for path in paths], ignore_index=True)
    ends = _ends(names, lines, source, within)
    _check_shown(lines, table[shown], ends)
    answer, keys = lines["answer"].to_numpy(int, copy=True), pair_keys(ends, len(names))
    _refuse(lines[(answer == _NO) & np.equal(*ends.T)], "{a!r} cannot differ from itself.")
    n_skipped = (answer == _SKIPPED).sum()
    clash = np.isin(keys, np.intersect1d(keys[answer == _YES], keys[answer == _NO]))
    for _, answered in lines[clash].groupby(keys[clash], sort=False):
        yes, no = (answered[answered["answer"] == kind].iloc[0] for kind in (_YES, _NO))
        story = f"({yes.a}, {yes.b}) is similar in {yes.place} and dissimilar in {no.place}"
        if not drop_clashes:
            raise ValueError(
                f"The pair {story}. Correct one, or pass --drop-clashes to list and drop all "
                f"{len(set(keys[clash]))} such pair(s)."
            )
        warn(f"Dropped: the pair {story}.")
    answer[clash] = _SKIPPED
    pairs = unchecked_pairs(ends[answer == _YES], ends[answer == _NO], len(names))
    check_clashes(pairs, names.to_numpy())
    skipped = f"; skipped {n_skipped:,} blank or unsure" if n_skipped else ""
    n_yes, n_no = len(pairs.similar), len(pairs.dissimilar)
    progress(f"Read {n_yes:,} similar and {n_no:,} dissimilar pairs{skipped}")
    return Answers(pairs, ends, ends[lines["said"] == ""])


def meaning_of(word: str) -> int | None:
    """1 for a yes, 0 for a no, -1 for a pair that was skipped, and None for any other word."""
    return _WORDS.get(fold(word).rstrip("."))


def _read_file(path: str | Path, shown: list[str], options: dict[str, Any]) -> pd.DataFrame:
    """The columns a, b, answer and place, which names the file and row for messages; and any
    that show the rows' tables and values."""
    more = [*TABLES, *(f"{name} ({side})" for name in shown for side in "ab")]
    types = dict.fromkeys(["a", "b", "similar", *more], "id") | {"similar": "text"}
    read: Any = partial(read_table, path, types=types, columns=list(types))
    try:  # our own sheets are in UTF-8, whatever the table is in
        table = read(**options | {"encoding": "utf-8"})
    except ValueError:
        table = read(**options)
    a, b, said = (_texts(table[find_column(name, table.columns, path)]) for name in list(types)[:3])
    place = [f"{path}, data row {number}" for number in range(1, len(table) + 1)]
    lines = pd.DataFrame({"a": a, "b": b, "said": said, "place": place, "file": str(path)})
    lines = lines.assign(**{name: _texts(table[name]) if name in table else "" for name in more})
    lines = lines.assign(answer=said.map(meaning_of))[(a != "") | (b != "") | (said != "")]
    advice = "In the column similar write yes, no or unsure."
    _refuse(lines[lines["answer"].isna()], "{said!r} is not an answer. " + advice)
    return lines


def _refuse(lines: pd.DataFrame, problem: str, **more: str) -> None:
    """Name the first of these lines, if there is one. ``problem`` is a template over its cells."""
    for line in lines[:1].to_dict("records"):
        raise ValueError(f"{line['place']}: {problem.format(**line, **more)}")


def _texts(column: pd.Series) -> pd.Series:
    return pd.Series([cell or "" for cell in text_of(column)], dtype=object)


def _as_a_spreadsheet_saves(name: str) -> str:
    return re.sub(r"^0+(?=\d+$)|(?<=\d)[.,]0+$", "", fold(name))


def _is_wordy(column: pd.Series) -> bool:
    """Whether a spreadsheet would leave its cells as they are."""
    cells = column[:0] if holds_vectors(column) else column.dropna()[:50]
    return bool(_texts(cells).str.match(r"\D*[^\W\d]{3}").mean() > 0.5)


def _check_shown(lines: pd.DataFrame, table: pd.DataFrame, ends: Array) -> None:
    agreed, filled = np.zeros((2, len(lines)))
    for name, (side, rows) in product(table, zip("ab", ends.T, strict=True)):
        seen, now = lines[f"{name} ({side})"].map(fold), _texts(table[name].iloc[rows]).map(fold)
        known = ((seen != "") & (now != "")).to_numpy()
        agreed, filled = agreed + (seen == now).to_numpy() * known, filled + known
    counts = pd.DataFrame({"agreed": agreed, "filled": filled}).groupby(lines["file"]).sum()
    for path in counts.query("filled >= 20 and agreed < filled / 3").index:
        raise ValueError(
            f"{path} shows other values than the rows with its IDs have, so it is about another "
            "table, or the IDs have changed. Give the table from which it was made."
        )


def _ends(names: pd.Series, lines: pd.DataFrame, source: Any, within: bool) -> Array:
    """Each line's two rows: (n_lines, 2). If tables share IDs, the line must say which it means.

    A spreadsheet may have respelled an ID, 007 as 7, so looser matches follow the exact one.
    """
    cells = pd.DataFrame({"place": lines["place"].repeat(2).to_numpy(), "row": -1})
    cells["id"], cells["side"] = lines[["a", "b"]].to_numpy().ravel(), ["a", "b"] * len(lines)
    _refuse(cells[cells["id"] == ""], "the ID in the column {side} is missing.")
    codes, sources = read_source(source, len(names))
    tables: Any = "the table"
    cells["table"] = tables
    if sources and pd.Series(codes).groupby(names.map(_as_a_spreadsheet_saves)).nunique().max() > 1:
        given, named = np.array(list(map(spell, sources)), object), lines[list(TABLES)].to_numpy()
        unnamed = given if len(given) == 2 and not within else ""
        tables, cells["table"] = given[codes], np.where(named == "", unnamed, named).ravel()
        problem = "the tables share IDs, so the column 'table ({side})' must say which is meant: "
        problem += "{given}. It has {table!r}."
        _refuse(cells[~cells["table"].isin(given)], problem, given=listing(given))
    for spelling in (str, fold, _as_a_spreadsheet_saves):
        if len(left := cells[cells["row"] < 0]):
            rows = pd.Series(names.index, tables + "\n" + names.map(spelling))
            sought = left["table"] + "\n" + left["id"].map(spelling)
            repeated = rows.index.duplicated(keep=False)
            unclear = left[sought.isin(rows.index[repeated])]
            _refuse(unclear, "the ID {id!r} fits several rows of {table}.")
            cells.loc[left.index, "row"] = rows[~repeated].reindex(sought, fill_value=-1).to_numpy()
    _refuse(cells[cells["row"] < 0], "no row of {table} has the ID {id!r}.")
    return np.asarray(cells["row"].to_numpy().reshape(-1, 2))


def read_pairs(paths: Any, ids: Any, *, source: Any = None, drop_clashes: bool = False) -> Pairs:
    """Read an expert's answers from the files that ``--pairs`` takes.

    Parameters
    ----------
    paths : path or list of paths
        Tables with the columns a, b and similar, such as filled-in sheets of ``suggest_pairs``.
        Blank and unsure answers are passed over.
    ids : array-like of shape (n_rows,)
        The table's ID column, whose values a and b name.
    source : array-like of shape (n_rows,), optional
        Which table each row is from. If tables share IDs, the columns ``table (a)`` and
        ``table (b)`` say which is meant. Without those, a is of the first of two tables.
    drop_clashes : bool, default=False
        List and leave out pairs that were answered both ways, instead of refusing them.

    Returns
    -------
    Pairs

    Examples
    --------
    >>> from pathlib import Path
    >>> import nearwise as nw
    >>> _ = Path("answers.csv").write_text("a,b,similar\\nann,bo,yes\\nann,cy,no\\nbo,cy,unsure\\n")
    >>> nw.read_pairs("answers.csv", ids=["ann", "bo", "cy"])
    Pairs(1 similar, 1 dissimilar, n_rows=3)
    """
    paths = paths if isinstance(paths, list | tuple) else [paths]
    return read_answers(paths, ids, source=source, drop_clashes=drop_clashes).pairs
