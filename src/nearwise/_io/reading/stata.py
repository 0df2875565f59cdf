"""Stata's .dta files."""

import warnings
from pathlib import Path

import pandas as pd
import pyarrow as pa

from nearwise._columns.parsing.text import as_text, spell
from nearwise._io.reading import limits
from nearwise._io.reading.block import Block

_MOST_STEPS = 12  # of a scale on which only some steps have a label


def stata_block(path: Path, name: str) -> Block:
    """All rows. Labelled values become categories, in the order of their codes."""
    limits.check_whole(path.stat().st_size, name)
    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as stream:
            frame = pd.read_stata(stream)
        columns = [_column(cells) for _, cells in frame.items()]
    except Exception as error:  # pandas checks little, so damage shows as any error at all
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ValueError(
            f"{name} cannot be read as a Stata file ({reason}). Export it as CSV."
        ) from None
    if not columns:
        raise ValueError(f"{name} is empty.")
    return Block(list(frame.columns), columns, lambda position: f"row {position + 1}")


def _column(cells: pd.Series) -> pa.Array:
    if not isinstance(cells.dtype, pd.CategoricalDtype):
        return pa.array(cells.to_numpy(), from_pandas=True)
    levels = cells.cat.categories
    if sum(not isinstance(level, str) for level in levels) > _MOST_STEPS:
        return as_text(cells)  # measurements, with a label on a code such as 999
    codes, labels = cells.cat.codes.to_numpy(), pa.array(map(spell, levels), pa.string())
    return pa.DictionaryArray.from_arrays(codes, labels, mask=codes < 0, ordered=True)
