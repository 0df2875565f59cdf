"""What the page shows of a pair of rows."""

from typing import Any

import numpy as np
import pandas as pd

from nearwise._columns.image_files import image_columns, thumbnail
from nearwise._columns.parsing.text import fold, spell
from nearwise._judge.differences import mark
from nearwise._utils.types import Array

MOST_CHARACTERS = 2000  # of a cell
_SIDE = 720


class Cards:
    """The columns to show, each row's ID, and each row's table if there are two."""

    def __init__(self, frame: pd.DataFrame, ids: Array, source: Array | None) -> None:
        self.ids, self.source = ids, source
        images = image_columns(frame)
        self.images, self.frame = list(images.values()), frame.drop(columns=list(images))

    def pair(self, a: int, b: int) -> dict[str, Any]:
        """Plain data. A picture goes by its column and row, so no request names a file."""
        rows = self.frame.iloc[[a, b]].astype(object).to_numpy().T
        lines = []
        for (name, dtype), cells in zip(self.frame.dtypes.items(), rows, strict=True):
            first, second = map(_text, cells)
            if first or second:
                state = "same" if fold(first) == fold(second) else "differs"
                lines.append(
                    {
                        "name": str(name),
                        "state": state if first and second else "missing",
                        "cells": mark(first, second, are_quantities=dtype.kind in "iuf"),
                    }
                )
        return {
            "ids": [self.ids[a], self.ids[b]],
            "sources": None if self.source is None else [self.source[a], self.source[b]],
            "pictures": [
                [None if paths[row] is None else f"picture/{at}/{row}" for row in (a, b)]
                for at, paths in enumerate(self.images)
            ],
            "lines": lines,
        }

    def picture(self, column: int, row: int) -> bytes | None:
        """A fresh JPEG of one of the table's images, never the file's own bytes."""
        if column >= len(self.images) or row >= len(self.ids):
            return None
        return thumbnail(self.images[column][row], _SIDE)


def _text(cell: Any) -> str:
    if pd.api.types.is_list_like(cell):
        return f"({len(cell):,} numbers)"
    if pd.isna(cell):
        return ""
    is_fraction = isinstance(cell, float | np.floating) and abs(float(cell)) < 1e6
    text = f"{cell:.7g}" if is_fraction else spell(cell)
    return text if len(text) <= MOST_CHARACTERS else text[:MOST_CHARACTERS] + "…"
