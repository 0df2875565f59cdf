"""Format 2 stored the cases' points less what the metric gives for them, to pack them."""

from typing import Any

from nearwise._utils.parallel import one_blas_thread
from nearwise._utils.types import Array


def add_derived(model: Any, residuals: list[tuple[Array, int]]) -> None:
    """Make points of the residuals, in place. A source is the whole metric, or else a member."""
    if not residuals:
        return
    rows = model.cases_.rows[model.cases_.positions]
    with one_blas_thread():
        sources = [model.map_.embed(rows, 1), *model.map_.parts(rows)]
    for residual, source in residuals:
        if residual.shape != sources[source].shape:
            raise ValueError("the cases' points do not fit the metric")
        residual += sources[source]
