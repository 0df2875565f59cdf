"""The similar cases of a file's rows, under the names that the training file gave its columns."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from nearwise._cases.similar import similar_rows
from nearwise._columns.names import find_column, with_columns
from nearwise._metrics.table_estimator import roles_of
from nearwise._utils.messages import warn
from nearwise._workflows.queries import NewRows


def shown_columns(finder: Any, show: Sequence[str], source: object) -> list[str]:
    """The targets, the group, and the kept columns that ``show`` names."""
    roles = roles_of(finder)
    kept = [*finder.cases_.records.columns, *filter(None, [roles.id])]
    try:
        chosen = [find_column(name, kept, source) for name in show]
    except ValueError as error:
        raise ValueError(
            f"{error} A model keeps no ignored column, and few of a large table, unless fitted "
            "with --show. Or name the training table with --among."
        ) from None
    return list(filter(None, (*roles.targets, roles.group, *chosen)))


def similar_lines(
    finder: Any,
    rows: NewRows,
    count: int,
    shown: list[str],
    chosen: dict[str, Any],
    *,
    is_queried: bool,
    include_own: bool,
    repeat_groups: bool,
) -> pd.DataFrame:
    """As ``similar_cases``, told ``chosen``. ``is_queried``: the rows are the finder's own."""
    cases, roles = finder.cases_, roles_of(finder)
    groups = None if include_own or cases.groups is None else rows.groups
    if groups is None and not include_own and cases.groups is not None:
        warn("The queries have no group column, so a query's own group is not left out.")
    # With roles but no ID among them, the cases go by their positions in a file.
    has_ids = roles.id or not hasattr(finder, "roles_")
    comparable = is_queried or bool(rows.id_column and has_ids)
    own = rows.ids if comparable and not include_own else None
    chosen = {name: value for name, value in chosen.items() if value}
    table = rows.frame if hasattr(finder, "feature_names_in_") else None
    lines, found = similar_rows(
        finder, rows.X, count, rows.ids, own, groups, repeat_groups, table, **chosen
    )
    if roles.targets:  # their cells are shown as they were typed
        lines = lines.loc[:, :"distance"]
    records = cases.records
    cells = {
        n: records.cells(n, found) if n in records.columns else records.names(found) for n in shown
    }
    return with_columns(lines, {}, cells)
