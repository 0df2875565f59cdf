"""The similar cases of a file's rows, under the names that the training file gave its columns."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from nearwise._cases.similar import QueryNames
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
            f"{error} A model keeps no ignored column, and few of a large table. Fit with --show "
            "to keep it, or name the training table with --among."
        ) from None
    return list(
        dict.fromkeys(str(name) for name in (*roles.targets, roles.group, *chosen) if name in kept)
    )


def asked(
    finder: Any, rows: NewRows, filters: dict[str, Any], *, is_queried: bool = False
) -> tuple[Any, dict[str, Any]]:
    """X and the other arguments of ``similar_cases``. ``is_queried``: the rows are its cases."""
    has_groups = finder.cases_.groups is not None
    if has_groups and rows.groups is None and not rows.id_column and "include_own" not in filters:
        warn("The queries have no group column, so a query's own group is not left out.")
    # With roles but no ID among them, the cases go by their positions in a file.
    has_ids = roles_of(finder).id or not hasattr(finder, "roles_")
    ids = rows.ids if is_queried or (rows.id_column and has_ids) else QueryNames(rows.ids)
    X = rows.frame if filters and hasattr(finder, "feature_names_in_") else rows.X
    return X, {"ids": ids, "groups": rows.groups if has_groups else None, **filters}


def as_typed(finder: Any, lines: pd.DataFrame) -> pd.DataFrame:
    """Without the outcome as the model codes it, if its cells are shown as they were typed."""
    if not set(roles_of(finder).targets) & set(finder.cases_.records.columns):
        return lines
    shown = lines.attrs["shown"]
    cells = lines.iloc[:, len(lines.columns) - len(shown) :].set_axis(shown, axis=1)
    return with_columns(lines.loc[:, :"distance"], {}, dict(cells.items()))
