"""JSON records: an object on each line, or one list of objects."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, TextIO

from nearwise._columns.parsing.text import PADDING
from nearwise._io.reading import limits, values
from nearwise._io.reading.block import Block
from nearwise._io.reading.layout import distinct_names

_REMARK = re.compile(r"(?m)^(#|//|```).*")  # no line of JSON starts so


def json_block(stream: TextIO, name: str) -> Block:
    """All records. A key that a record lacks is a gap, and {"a": {"b": 1}} has the column a.b."""
    text, line = _REMARK.sub("", stream.read().lstrip("\ufeff")), 1
    try:
        if text.lstrip().startswith("["):
            found = json.loads(text)
        else:
            found = []
            for piece in text.split("\n"):
                found += [json.loads(piece)] if piece.strip() else []
                line += 1
        records = [dict(_flattened(record)) for record in found if isinstance(record, dict)]
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        raise _not_records(name, f": line {line} cannot be read") from None
    keys = list(dict.fromkeys(chain.from_iterable(records)))
    if not keys or len(records) < len(found) or (len(found) == 1 and _is_wrapper(found[0])):
        raise _not_records(name, "")
    limits.check_columns(len(keys), name)
    if len(keys) * len(records) > max(
        limits.FREE_SHEET_CELLS, limits.MAX_SPREAD * sum(map(len, records))
    ):
        raise _not_records(name, ": few of them share their keys")
    columns = [values.of_objects([record.get(key) for record in records]) for key in keys]
    names = distinct_names([key.strip(PADDING) for key in keys], name)
    return Block(names, columns, lambda position: f"record {position + 1}")


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _is_wrapper(record: dict[str, Any]) -> bool:
    """Whether a lone object holds a table, by columns or under a key, and is not one row of it."""
    nested = [value for value in record.values() if isinstance(value, dict | list)]
    lists = [value for value in nested if isinstance(value, list) and value]
    return len(nested) == len(record) > 1 or any(isinstance(v[0], dict | list) for v in lists)


def _not_records(name: str, detail: str) -> ValueError:
    return ValueError(
        f"{name} holds JSON, but not as records{detail}. Write one object on each line, or "
        "one list of objects."
    )
