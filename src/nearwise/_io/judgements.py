"""Files of an expert's answers: the columns a, b and similar, where a and b are IDs."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nearwise._columns.names import find_column
from nearwise._columns.parsing.column import holds_vectors
from nearwise._columns.parsing.text import PADDING, fold, spell
from nearwise._io.tables import read_table
from nearwise._matching.records.prepared import read_source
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


@dataclass(frozen=True)
class Answers:
    """What the files say about the rows of one table."""

    pairs: Pairs
    asked: Array  # (n_asked, 2) positions of every pair in the files, answered or not
    blank: Array  # (n_blank, 2) those that nobody has looked at yet
    n_skipped: int  # answers that were blank or unsure
    n_dropped: int  # answers that clashed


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
    names = _texts(pd.Series(ids))
    options.pop("sheet", None)  # it is the table's sheet
    shown = [] if table is None else [name for name in table if _is_wordy(table[name])][:_CHECKED]
    lines = pd.concat([_read_file(path, shown, options) for path in paths], ignore_index=True)
    ends = _ends(names, lines, *read_source(source, len(names)), within)
    if table is not None and shown:
        _check_shown(lines, table[shown], ends)
    answer, keys = lines["answer"].to_numpy(copy=True), pair_keys(ends, len(names))
    n_skipped = int((answer == _SKIPPED).sum())
    if (own := lines[(answer == _NO) & (ends[:, 0] == ends[:, 1])]).size:
        raise ValueError(f"{own['place'].iloc[0]}: {own['a'].iloc[0]!r} cannot differ from itself.")
    clash = np.isin(keys, np.intersect1d(keys[answer == _YES], keys[answer == _NO]))
    clash &= answer != _SKIPPED
    for _, told in lines[clash].groupby(keys[clash], sort=False):
        yes, no = (told[told["answer"] == kind].iloc[0] for kind in (_YES, _NO))
        story = (
            f"({yes['a']}, {yes['b']}) is similar in {yes['place']} and dissimilar in {no['place']}"
        )
        if not drop_clashes:
            raise ValueError(
                f"The pair {story}. Correct one, or pass --drop-clashes to list and drop all "
                f"{len(set(keys[clash]))} such pair(s)."
            )
        warn(f"Dropped: the pair {story}.")
    answer[clash] = _SKIPPED
    pairs = unchecked_pairs(ends[answer == _YES], ends[answer == _NO], len(names))
    check_clashes(pairs, names.to_numpy())
    progress(
        f"Read {len(pairs.similar):,} similar and {len(pairs.dissimilar):,} dissimilar pairs"
        + (f"; skipped {n_skipped:,} blank or unsure" if n_skipped else "")
    )
    return Answers(pairs, ends, ends[lines["said"] == ""], n_skipped, int(clash.sum()))


def meaning_of(word: str) -> int | None:
    """1 for a yes, 0 for a no, -1 for a pair that was skipped, and None for any other word."""
    return _WORDS.get(fold(word).rstrip("."))


def _read_file(path: str | Path, shown: list[str], options: dict[str, Any]) -> pd.DataFrame:
    """The columns a, b, answer and place, which names the file and row for messages; and any
    that show the rows' tables and values."""
    more = [*TABLES, *(f"{name} ({side})" for name in shown for side in "ab")]
    types = dict.fromkeys(["a", "b", "similar", *more], "id") | {"similar": "text"}
    try:  # our own sheets are in UTF-8, whatever the table is in
        ours: dict[str, Any] = {**options, "encoding": "utf-8"}
        table = read_table(path, types=types, columns=list(types), **ours)
    except ValueError:
        table = read_table(path, types=types, columns=list(types), **options)
    a, b, said = (_texts(table[find_column(name, table.columns, path)]) for name in list(types)[:3])
    place = [f"{path}, data row {number}" for number in range(1, len(table) + 1)]
    lines = pd.DataFrame({"a": a, "b": b, "said": said, "place": place, "file": str(path)})
    lines = lines.assign(**{name: _texts(table[name]) if name in table else "" for name in more})
    lines = lines[(a != "") | (b != "") | (said != "")]
    lines = lines.assign(answer=lines["said"].map(meaning_of))
    for line in lines[lines["answer"].isna()].itertuples():
        raise ValueError(
            f"{line.place}: {line.said!r} is not an answer. In the column similar write yes, no "
            "or unsure."
        )
    return lines.astype({"answer": int})


def _texts(column: pd.Series) -> pd.Series:
    cells = ("" if pd.isna(cell) else spell(cell).strip(PADDING) for cell in column.tolist())
    return pd.Series(list(cells), dtype=object)


def _as_a_spreadsheet_saves(name: str) -> str:
    return re.sub(r"^0+(?=\d+$)|(?<=\d)[.,]0+$", "", fold(name))


def _is_wordy(column: pd.Series) -> bool:
    """Whether a spreadsheet would leave its cells as they are."""
    return not holds_vectors(column) and bool(
        _texts(column.dropna()[:50]).str.match(r"\D*[^\W\d]{3}").mean() > 0.5
    )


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


def _ends(
    names: pd.Series, lines: pd.DataFrame, source: Array, tables: list[Any], within: bool
) -> Array:
    """Each line's two rows: (n_lines, 2). If tables share IDs, the line must say which it means."""
    if (
        len(tables) < 2
        or pd.Series(source).groupby(names.map(_as_a_spreadsheet_saves)).nunique().max() < 2
    ):
        return _positions(names, lines, "ab", "the table").reshape(-1, 2)
    ends, known = np.empty((len(lines), 2), np.intp), [spell(name) for name in tables]
    for at, column in enumerate(TABLES):
        named = lines[column].replace("", known[at] if len(known) == 2 and not within else "")
        for row in np.flatnonzero(~named.isin(known)):
            raise ValueError(
                f"{lines['place'][row]}: the tables share IDs, so the column {column!r} must say "
                f"which is meant: {listing(known)}. It has {named[row]!r}."
            )
        for side, name in enumerate(known):
            rows, own = np.flatnonzero(source == side), (named == name).to_numpy()
            ends[own, at] = rows[_positions(names[rows], lines[own], "ab"[at], name)]
    return ends


def _positions(names: pd.Series, lines: pd.DataFrame, columns: str, table: str) -> Array:
    """Where the IDs of these columns stand among the names, line after line.

    A spreadsheet may have respelled an ID, 007 as 7, so looser matches follow the exact one.
    """
    wanted = pd.Series(lines[list(columns)].to_numpy().ravel(), dtype=object)
    found = np.full(len(wanted), -1)

    def refuse(cell: int, problem: str) -> ValueError:
        return ValueError(f"{lines['place'].iloc[cell // len(columns)]}: {problem}")

    for cell in np.flatnonzero(wanted == "").tolist():
        raise refuse(cell, f"the ID in the column {columns[cell % len(columns)]} is missing.")
    spellings: tuple[Callable[[str], Any], ...] = (str, fold, _as_a_spreadsheet_saves)
    for spelling in spellings:
        if not len(left := np.flatnonzero(found < 0)):
            break
        known = pd.Index([spelling(name) for name in names], dtype=object)
        sought = pd.Index([spelling(name) for name in wanted.iloc[left]], dtype=object)
        repeated = known.duplicated(keep=False)
        for cell in left[sought.isin(known[repeated])]:
            raise refuse(cell, f"the ID {wanted[cell]!r} fits several rows of {table}.")
        rows = np.append(np.flatnonzero(~repeated), -1)
        found[left] = rows[known[~repeated].get_indexer(sought)]
    for cell in np.flatnonzero(found < 0).tolist():
        raise refuse(cell, f"no row of {table} has the ID {wanted[cell]!r}.")
    return found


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
    several = isinstance(paths, list | tuple)
    return read_answers(
        paths if several else [paths], ids, source=source, drop_clashes=drop_clashes
    ).pairs
