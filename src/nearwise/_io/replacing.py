"""Which files an output may replace, and how private it must be."""

import csv
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from nearwise._utils.messages import quietly

MODEL, TEXT, PARQUET, _BINARY = "a nearwise model", "text", "a Parquet table", "binary data"
_ZIP, _GZIP, _ARRAY, _PAGE = "a workbook or zip archive", "a gzip file", "an array", "a web page"
_HEAD_BYTES = 4096
_NOBODY = -1  # in place of a group
_MARKS = {  # what a file holds, by its first bytes
    MODEL: rb"(?s)PK\x03\x04.{26}model\.json",
    _ZIP: rb"PK\x03\x04",
    _GZIP: rb"\x1f\x8b",
    _ARRAY: rb"\x93NUMPY",
    _PAGE: rb"(?i)\s*<(!doctype html|html)",
    TEXT: rb"(?!%PDF)[^\0]*\Z",
    PARQUET: rb"PAR1",
}
KIND_OF_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), TEXT),
    **dict.fromkeys((".parquet", ".pq"), PARQUET),
    **dict.fromkeys((".html", ".htm"), _PAGE),
    **{".xlsx": _ZIP, ".gz": _GZIP, ".npy": _ARRAY},
}
_SHEET_COLUMNS = ("a", "b", "similar")


def kind_of(file: Path, suffix: str) -> str:
    """What a file holds, in words. ``suffix`` is that of the name which it has or will have."""
    with file.open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
    kind = next((kind for kind, mark in _MARKS.items() if re.match(mark, head)), _BINARY)
    if suffix == ".nw" and (kind == _BINARY or (kind == TEXT and b"\n" not in head.strip())):
        return MODEL  # a damaged one
    if kind == TEXT and suffix.lower() in ("", ".txt"):  # such a name may well be that of notes
        header, *rows = csv.reader(head.decode(errors="replace").splitlines() or [""])
        if any(len(row) != len(header) for row in rows[:-1]) or " " in "".join(header[:1]):
            return "text that is no table"
    return kind


def check_replaceable(path: Path, kind: str | None, *, updates: bool = False) -> None:
    """Refuse to put an output of this kind in the place of anything but an earlier result.

    A writer that ``updates`` the file has read it first, and so loses none of its answers.
    """
    if not path.is_file() or not path.stat().st_size:
        return
    held = kind_of(path, path.suffix)
    if not path.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH):
        raise refusal(path, "is read-only")
    if kind not in (None, held):
        raise refusal(path, f"holds {held}, not {kind}")
    if held == _ZIP and len(_sheets(path)) > 1:
        raise refusal(path, "has several sheets")
    if not updates and answered_pairs(path):
        raise refusal(path, "holds answers")


@quietly()
def check_is_result(path: Path, inputs: Sequence[str], written: Iterable[str]) -> None:
    """Refuse to replace a table that has the columns of an input, and no column of the result.

    It is the training table, say, or the file that was piped in.
    """
    made = [name for name in written if name not in inputs]
    if inputs and set(next(_cells(path, [*inputs, *made]), ())) == set(inputs):
        raise refusal(path, "has the columns of an input table, and is no earlier result")


def refusal(path: Path, reason: str) -> ValueError:
    return ValueError(f"{path} {reason}, so it is not replaced. Use another name, or delete it.")


@quietly()
def answered_pairs(path: Path) -> set[frozenset[str]]:
    """The IDs of each pair that has an answer, if the file is a sheet of pairs."""
    pairs: set[frozenset[str]] = set()
    for chunk in _cells(path, _SHEET_COLUMNS):
        if chunk.shape[1] != len(_SHEET_COLUMNS):
            break
        lines = chunk.rename(columns=str.casefold).dropna(subset="similar")
        pairs |= set(map(frozenset, zip(lines["a"], lines["b"], strict=True)))
    return pairs


def _cells(path: Path, names: Sequence[str]) -> Iterator[Any]:
    """Frames of those of these columns that a file has, or none if it is no table."""
    if not path.is_file() or kind_of(path, path.suffix) not in (TEXT, _ZIP, _GZIP, PARQUET):
        return
    from nearwise._io.tables import read_chunks

    types = dict.fromkeys(names, "id")
    for encoding in (None, "latin_1"):  # which reads any bytes
        with suppress(ValueError):
            yield from read_chunks(path, types=types, columns=names, encoding=encoding)
            return


def _sheets(path: Path) -> list[str]:
    from python_calamine import CalamineError, CalamineWorkbook

    with suppress(CalamineError), path.open("rb") as stream:
        return CalamineWorkbook.from_filelike(stream).sheet_names
    return []


def keep_private(draft: Path, target: Path, inputs: Sequence[Path | int]) -> None:
    """Close an empty draft to all who cannot read the inputs, or the file that it replaces.

    An input is a path, or the descriptor of an open file.
    """
    mode = (target if target.exists() else draft).stat().st_mode & 0o777
    guards = [(os.stat(source), stat.S_IROTH) for source in inputs]  # noqa: PTH116
    for source in inputs:
        if isinstance(source, Path):  # a closed folder hides what is in it
            folders = set(source.resolve().parents) - set(target.parents)
            guards += [(folder.stat(), stat.S_IXOTH) for folder in folders]
    guards += [(target.stat(), stat.S_IROTH)] if target.exists() else []
    teams = set()  # the groups that may read what others may not
    for guard, needed in guards:
        if not guard.st_mode & needed:
            mode &= ~stat.S_IRWXO
            teams.add(guard.st_gid if guard.st_mode & needed << 3 else _NOBODY)
    if len(teams) == 1 and _NOBODY not in teams:
        with suppress(OSError):  # the user is not of that group
            os.chown(draft, -1, *teams)
    if teams - {draft.stat().st_gid}:
        mode &= ~stat.S_IRWXG
    draft.chmod(mode)
