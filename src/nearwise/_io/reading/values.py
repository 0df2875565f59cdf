"""An Arrow array as a column of a pandas frame."""

import datetime
import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nearwise._columns.parsing.dates import DAY
from nearwise._columns.parsing.readings import Where
from nearwise._columns.parsing.text import Text, matches, spell
from nearwise._utils.types import Array

VECTOR = r"(?i)^\[(\s*(-?\d*\.?\d+\.?(e[-+]?\d+)?|nan)[\s,]*)+\]$"
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def is_list(kind: pa.DataType) -> bool:
    """Whether cells of this type are vectors."""
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def numbers(values: Array) -> Array:
    """Whole numbers as integers, so that the class 1 is not written back as 1.0."""
    for part in (values[:16], values):
        if not ((part == np.floor(part)) & (np.abs(part) < 2**53)).all():
            return values
    return values.astype(np.int64)


def dates(instants: Array, offsets: Array | None) -> Any:
    """Microseconds since 1970 as dates. They carry their offsets from UTC, if any has one."""
    if offsets is None or not (offsets := np.nan_to_num(offsets)).any():
        return instants.astype("M8[us]")
    in_utc = pd.DatetimeIndex(instants.astype("M8[us]"), tz="UTC")
    cells = np.full(len(offsets), None)
    for offset in (distinct := np.unique(offsets[~np.isnan(instants)])):
        local = in_utc.tz_convert(datetime.timezone(datetime.timedelta(microseconds=offset)))
        if len(distinct) == 1:
            return local.array
        cells[offsets == offset] = local[offsets == offset].astype(object)
    return pd.array(cells, object)


def times(fractions: Array) -> Array:
    """Fractions of a day as ``datetime.time``, which is how pandas holds times of day."""
    clock = pa.array(np.round(fractions * DAY) % DAY, from_pandas=True).cast(pa.int64())
    return clock.cast(pa.time64("us")).to_numpy(zero_copy_only=False)


def parse_vectors(text: Text, subject: str, where: Where) -> Array:
    """Cells such as [0.1, 0.2] as vectors."""
    if (wrong := ~matches(text, VECTOR) & np.asarray(text.is_valid())).any():
        raise ValueError(
            f"{subject} holds vectors such as [0.1, 0.2], but for {where(int(wrong.argmax()))}. "
            "Correct that cell."
        )
    cells = pc.split_pattern_regex(pc.utf8_trim(text, "[], \t\n"), r"[\s,]+")
    return cells.cast(pa.list_(pa.float64())).to_numpy(zero_copy_only=False)


def native(cells: pa.Array) -> Any:
    """Values that the file's format has typed."""
    kind = cells.type
    if is_list(kind) and kind.value_type in (pa.string(), pa.large_string()):  # such as tags
        return strings(pc.binary_join(cells.cast(pa.list_(pa.string())), "; "))
    if getattr(kind, "extension_name", "") == "arrow.uuid":
        return strings(pa.array([cell and str(cell) for cell in cells.to_pylist()], pa.string()))
    if pa.types.is_decimal(kind) or pa.types.is_null(kind):
        cells = cells.cast(pa.float64())
    elif pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        zone = getattr(kind, "tz", None)
        cells = cells.cast(pa.timestamp("us", None if zone == "UTC" else zone), safe=False)
    elif pa.types.is_time(kind):
        cells = cells.cast(pa.time64("us"), safe=False)
    elif pa.types.is_integer(kind) or pa.types.is_floating(kind) or is_list(kind):
        return cells.to_numpy(zero_copy_only=False)
    return cells.to_pandas().array


def of_objects(cells: Sequence[Any]) -> pa.Array:
    """A column of a sheet, or of JSON records, in which each cell has a type of its own."""
    cells = [None if cell == "" else cell for cell in cells]
    kinds = set(map(type, cells)) - {type(None)}
    is_exact = not any(type(cell) is int and abs(cell) > 2**53 for cell in cells)
    if kinds and kinds <= {int, float} and is_exact:
        return pa.array(cells, pa.float64())
    if kinds == {datetime.timedelta}:
        return pa.array(cells)
    if kinds == {list} and {type(item) for cell in cells for item in cell or ()} == {float}:
        return pa.array(cells, pa.list_(pa.float64()))
    return pa.array([c if c is None or type(c) is str else _as_text(c) for c in cells], "string")


def _as_text(cell: Any) -> str:
    """A typed cell among text. The number 1.234 must not read as a thousand and more."""
    if isinstance(cell, list) and not all(isinstance(item, str) for item in cell):
        return json.dumps(cell, ensure_ascii=False)
    text = spell(cell)
    return text + "0" if _LIKE_THOUSANDS.fullmatch(text) else text


def strings(text: Text) -> Any:
    """Text in pandas' own type for it."""
    return text.to_pandas().array
