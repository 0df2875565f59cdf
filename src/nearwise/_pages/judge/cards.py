"""What the page shows of a pair of rows."""

from typing import Any

import pandas as pd
from rapidfuzz.distance import Prefix

from nearwise._columns.image_files import image_columns, thumbnail
from nearwise._columns.parsing.text import fold, spell
from nearwise._io.tables import read_table
from nearwise._matching.suggestions import shown_columns, unique_ids
from nearwise._pages.judge.differences import Pieces, mark
from nearwise._utils.messages import quietly
from nearwise._utils.types import Array
from nearwise._workflows.dataset import Dataset

MOST_CHARACTERS = 2000  # of a cell
_LEAD = 80  # characters that are kept before the first difference
_STATES = ("differs", "missing", "same")


class Cards:
    """The columns to show, each row's ID, and each row's table if there are several."""

    def __init__(
        self, data: Dataset, show: list[str] | None, source: Array | None, reading: dict[str, Any]
    ) -> None:
        self.ids = unique_ids(data.ids, source, len(data.frame))
        if not (shown := list(shown_columns(data.frame, show, list(data.roles)))):
            raise ValueError(
                f"{data.source} has only raw vectors, which nobody can judge. Add columns to read, "
                "or paths of images, with --labels."
            )
        images = image_columns(frame := data.frame[shown])
        self.images, self.frame = list(images.values()), frame.drop(columns=list(images))
        self.quantities, self.source = set(self.frame.select_dtypes("number")), source
        parsed = list(self.frame.select_dtypes(["number", "datetime", "datetimetz"]))
        if parsed and source is None and data.path.is_file() and data.path.suffix != ".npy":
            with quietly():  # again, to show 1.50, 007 or a date as it was typed
                types = dict.fromkeys(parsed, "text")
                typed = read_table(data.path, types=types, columns=parsed, **reading)
            self.frame[list(typed)] = typed.reindex(self.frame.index)

    def pair(self, a: int, b: int) -> dict[str, Any]:
        """Plain data, the differences first. A picture goes by its column and row, not its file."""
        rows = self.frame.iloc[[a, b]].astype(object).to_numpy().T
        lines: list[dict[str, Any]] = []
        for name, cells in zip(self.frame, rows, strict=True):
            first, second = map(_text, cells)
            if first or second:
                state = "same" if fold(first) == fold(second) else "differs"
                shown = _excerpts(first, second)
                lines.append(
                    {
                        "name": str(name),
                        "state": state if first and second else "missing",
                        "cells": mark(*shown, are_quantities=name in self.quantities),
                        "whole": None if shown == [first, second] else [first, second],
                    }
                )
        lines.sort(key=lambda line: (_STATES.index(line["state"]), _is_long(line["cells"])))
        return {
            "ids": [self.ids[a], self.ids[b]],
            "sources": None if self.source is None else [self.source[a], self.source[b]],
            "pictures": [
                [None if paths[row] is None else f"picture/{at}/{row}" for row in (a, b)]
                for at, paths in enumerate(self.images)
            ],
            "lines": lines,
        }

    def picture(self, column: int, row: int, side: int) -> bytes | None:
        """A fresh JPEG of one of the table's images, never the file's own bytes."""
        if column >= len(self.images) or row >= len(self.ids):
            return None
        return thumbnail(self.images[column][row], side)


def _text(cell: Any) -> str:
    if pd.api.types.is_list_like(cell):
        return f"({len(cell):,} numbers)"
    return "" if pd.isna(cell) else spell(cell)


def _excerpts(*cells: str) -> list[str]:
    """Long cells from just before their first difference, so that it is in sight."""
    start = Prefix.similarity(*map(str.lower, cells)) - _LEAD
    start = start if start > 2 * _LEAD and len(set(map(fold, cells))) > 1 else 0
    end = start + MOST_CHARACTERS
    return ["…" * bool(start) + cell[start:end] + "…" * (len(cell) > end) for cell in cells]


def _is_long(cells: tuple[Pieces, Pieces]) -> bool:
    return sum(len(text) for pieces in cells for text, _ in pieces) > 4 * _LEAD
