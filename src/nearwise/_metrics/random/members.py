"""An ensemble's members: fitting one, and adding them up into one map."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearwise._math import linalg
from nearwise._math.standardisation import MAX_DIRECT_COLUMNS
from nearwise._metrics.base_learners import FittedBase, apply, fit_base
from nearwise._supervision.supervision import Supervision
from nearwise._utils.types import Array, Matrix, Rng

MAX_RANK = 1024  # of the low-rank part of a very wide metric


class RandomMember(NamedTuple):
    """A base's fit on some columns. Its distances are multiplied by ``factor``."""

    columns: Array
    fitted: FittedBase
    factor: float


def fit_member(
    base: Any, X: Matrix, supervision: Supervision, columns: Array, seed: int, rescale: bool
) -> RandomMember | ValueError:
    """Fit one member on its own rows and columns. A refusal is returned, so that others go on."""
    try:
        fitted = fit_base(base, X, supervision, seed)
    except ValueError as error:
        return error
    # A non-linear map has no trace; its variance is what the trace is for uncorrelated columns.
    if fitted.is_linear:
        trace = np.square(fitted.mapping).sum()
    else:
        trace = apply(fitted.mapping, X[:: X.shape[0] // 1024 + 1]).var(axis=0).sum()
    if not 0 < trace < np.inf:
        return ValueError(f"{type(base).__name__} gave a metric that is zero or not finite.")
    return RandomMember(columns, fitted, float(np.sqrt(len(columns) / trace)) if rescale else 1.0)


def linear_sum(members: list[RandomMember], n_columns: int) -> Matrix:
    """A map for M = I + Σ members: square or, for a very wide table, diagonal plus low rank."""
    if n_columns > MAX_DIRECT_COLUMNS:
        return _diagonal_plus_low_rank(members, n_columns)
    M = np.eye(n_columns)
    for f, fitted, factor in members:
        M[np.ix_(f, f)] += factor**2 * (fitted.mapping.T @ fitted.mapping)
    # Factoring at unit diagonal keeps the digits of columns in very different units.
    size = np.sqrt(M.diagonal())
    return linalg.factor(M / np.outer(size, size)) * size


def _diagonal_plus_low_rank(members: list[RandomMember], n_columns: int) -> Matrix:
    """Each member keeps its strongest directions, and the diagonal of the rest."""
    diagonal, blocks = np.ones(n_columns), []
    identity = sparse.eye_array(n_columns, format="csr")
    for columns, fitted, factor in members:
        strengths, turn = np.linalg.eigh(fitted.mapping @ fitted.mapping.T)
        rows = factor * turn.T[::-1] @ fitted.mapping
        rank = min(MAX_RANK // len(members), (strengths > 1e-8 * strengths[-1]).sum())
        diagonal[columns] += np.square(rows[rank:]).sum(axis=0)
        kept = sparse.csr_array(linalg.fix_signs(rows[:rank]))
        blocks.append(kept @ identity[columns])  # a map of some columns, as a map of all
    return sparse.vstack([sparse.diags_array(np.sqrt(diagonal)), *blocks], format="csr")


def strongest_outputs(mapped: Matrix, count: int, rng: Rng) -> Array:
    """The ``count`` combinations of a map's outputs that keep most of the distance between rows."""
    mean = linalg.column_moments(mapped)[0]
    axes = linalg.principal_axes(mapped, mean, np.ones(len(mean)), count, rng)
    return np.pad(axes, ((0, count - len(axes)), (0, 0)))
