"""A file of graded search results, with the columns query, document and grade."""

from typing import Any

import pandas as pd

from nearwise._columns.names import find_column
from nearwise._io.atomic import PathLike
from nearwise._io.tables import read_table
from nearwise._supervision.comparisons import Comparisons


def read_grades(path: PathLike, ids: Any, n_rows: int) -> Comparisons:
    """The file's judgements. Rows are named by ``ids`` or, if that is None, by position from 0."""
    table = read_table(path, types={"query": "id", "document": "id", "grade": "number"})
    columns = [find_column(name, list(table), str(path)) for name in ("query", "document", "grade")]
    table = table[columns]
    if (gaps := table.isna().any(axis=1)).any():
        raise ValueError(
            f"{path}: judgement {gaps.argmax() + 1} lacks its query, document or grade. "
            "Fill it in or remove it."
        )
    try:
        if ids is None:
            return Comparisons.from_grades(table, n_rows=n_rows)
        return Comparisons.from_grades(table, ids=pd.Series(ids).astype(str))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
