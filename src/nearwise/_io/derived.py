"""Leaving out of a model file the cases' points, which the metric quickly gives again.

The file holds each such array less what is derived for it. That is nearly all zeros, so it packs to
nothing. On the machine that wrote it the sum is exact, and on another it differs as rounding does.
"""

from typing import Any

import numpy as np
from scipy import sparse

from nearwise._metrics.auto.ensemble import Ensemble
from nearwise._utils.parallel import one_blas_thread
from nearwise._utils.types import Array

_LEAST_CASES = 200
_MOST_NUMBERS, _MOST_PRODUCTS = 2**24, 2**32  # about half a second's work


def subtract_derived(model: Any, arrays: list[Array]) -> list[tuple[int, int]]:
    """Replace some of the arrays by their residuals. Gives their positions, and their sources'."""
    found = []
    for source, derived in enumerate(_derive(model)):
        for position, array in enumerate(arrays):
            if (array.shape, array.dtype) != (derived.shape, derived.dtype):
                continue
            residual = array - derived
            is_small = np.count_nonzero(residual) < np.count_nonzero(array) / 2
            if is_small and (derived + residual == array).all():
                arrays[position] = residual
                found.append((position, source))
    return found


def add_derived(model: Any, residuals: list[tuple[Array, int]]) -> None:
    """The reverse, in place, for a model that was built from the residuals."""
    sources = _derive(model) if residuals else []
    for residual, source in residuals:
        if residual.shape != sources[source].shape:
            raise ValueError("the cases' points do not fit the metric")
        residual += sources[source]


def _derive(model: Any) -> list[Array]:
    """The cases under the whole metric, then under each member. Nothing if that is slow."""
    ensemble, cases = getattr(model, "map_", None), getattr(model, "cases_", None)
    if not isinstance(ensemble, Ensemble) or cases is None or sparse.issparse(cases.rows):
        return []
    width = sum(member.linear.shape[1] for member in ensemble.members)
    products = sum(own.linear.size + own.inner.size + own.outer.size for own in ensemble.members)
    numbers = width + ensemble.projection.shape[1] + cases.rows.shape[1]
    if not _LEAST_CASES <= len(cases) <= min(_MOST_NUMBERS / numbers, _MOST_PRODUCTS / products):
        return []
    rows = cases.rows if len(cases) == len(cases.rows) else cases.rows[cases.positions]
    with one_blas_thread():
        views = ensemble.views(rows, 1)
        return [ensemble.join(views, rows), *views]
