"""Stata's .dta files."""

import re
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from nearwise._columns.names import respelled
from nearwise._columns.parsing.text import NO_ANSWER, spell
from nearwise._io.reading import limits
from nearwise._io.reading.block import Block
from nearwise._io.reading.formats import damage_explained
from nearwise._utils.types import Array


def stata_block(path: Path, name: str, types: Mapping[str, str]) -> Block:
    """All rows. ``types`` say whether a labelled column is wanted as numbers or as labels."""
    limits.check_whole(path.stat().st_size, name)
    # pandas checks little, so damage shows as any error at all.
    with damage_explained(name, Exception), warnings.catch_warnings(action="ignore"):
        with pd.read_stata(path, iterator=True, compression=None) as file:
            frame, sets = file.read(convert_categoricals=False), file.value_labels()
            # pandas has no public way to tell which set of labels a column has.
            labels = [sets.get(own) for own in file._lbllist]  # noqa: SLF001
        kinds = respelled(types, list(frame.columns))
        columns = [
            _column(cells.to_numpy(), own, kinds.get(str(column)))
            for (column, cells), own in zip(frame.items(), labels, strict=True)
        ]
    if not columns:
        raise ValueError(f"{name} is empty.")
    return Block(list(frame.columns), columns, lambda position: f"row {position + 1}")


def _column(cells: Array, labels: dict[float, str] | None, kind: str | None) -> pa.Array:
    """Categories if nearly all values are labelled. Else numbers, with gaps for "no answer"."""
    if not labels or cells.dtype.kind not in "iuf":
        return pa.array(cells, from_pandas=True)
    codes, values = pd.factorize(cells, sort=True)
    bare = values[~np.isin(values, list(labels))]
    gaps = [code for code, label in labels.items() if _is_no_value(code, label, bare)]
    n_answers = np.count_nonzero(~np.isin(values, gaps))
    if kind == "number" or (kind is None and len(bare) >= max(1, n_answers / 3)):
        return pa.array(cells, mask=np.isin(cells, gaps) | (codes < 0))
    named = [labels.get(value, spell(value)) for value in values.tolist()]
    places, levels = pd.factorize(np.array(named, object))  # two codes may have one label
    places = np.append(places, 0)[codes]
    return pa.DictionaryArray.from_arrays(places, pa.array(levels, pa.string()), mask=codes < 0)


def _is_no_value(code: float, label: str, bare: Array) -> bool:
    """Whether its label says so, or it lies apart as -9 or 999 do. "99 or more" is a value."""
    if re.search(NO_ANSWER, label):
        return True
    if len(bare) < 3 or re.search(r"\d", label):
        return False
    return bool(
        code < 0 <= bare[0] or (re.fullmatch(r"9+\d", str(code)) and code > 1.1 * bare[-1] + 2)
    )
