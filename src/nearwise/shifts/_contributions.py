"""Each kind of feature's contribution to a shift in ppm: a ridge regression on its terms.

The paper's features are such contributions, computed by the program SHIFTS. Here they are fitted.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, NamedTuple

import numpy as np

from nearwise._math.ridge import Ridge
from nearwise._supervision.splits import deal_folds
from nearwise._utils.parallel import one_blas_thread, run_threads
from nearwise._utils.schema import stored
from nearwise._utils.types import Array
from nearwise.shifts._terms import TermBlocks

_FOLDS = 5
_ROUNDS = 5
_FIRST_PENALTY, _PENALTIES = 30.0, (0.3, 1e6)
_OUTLIER = 3.0  # standard deviations
_OFFSET_PRIOR = 20  # a protein's offset is shrunk as if it had this many more shifts with none


@stored("shift-contributions")
@dataclass
class Contributions:
    kinds: Annotated[list[str], "kinds"]
    weights: Annotated[Array, "weights: float[terms, _]"]  # zero outside a term's own kind
    centre: Annotated[Array, "centre: float[terms]"]
    # Seen in training: a clash of atoms must not be extrapolated
    bounds: Annotated[Array, "bounds: float[2, terms]"]

    def of(self, terms: TermBlocks) -> Array:
        """(n_rows, n_kinds) in ppm."""
        X = _stacked(terms)
        return (X.clip(*self.bounds, out=X) - self.centre) @ self.weights


class Fit(NamedTuple):
    contributions: Contributions
    in_sample: Array  # (n_rows, n_kinds)
    held_out: Array  # (n_rows, n_kinds), each row's from a fit without its family
    target: Array  # (n_rows,) without the proteins' offsets, and with outliers drawn in
    offsets: Array  # (n_proteins,)
    offset_spread: float  # how far they stray, as a robust standard deviation


@one_blas_thread()
def fit_contributions(
    parts: Iterable[TermBlocks],
    y: Array,
    weight: Array,
    protein: Array,
    family: Array,
    n_jobs: int | None,
) -> Fit:
    """Fit centred shifts y. ``protein`` and ``family`` number each row's.

    ``parts`` gives the terms of one stretch of rows after another, so that none is held twice.

    Each block's penalty maximises the evidence, by MacKay's updates. Between them, referencing
    offsets and wrong assignments are taken out of the target.
    """
    parts = iter(parts)
    terms = next(parts)
    kinds = list(terms)
    widths = [block.shape[1] for blocks in terms.values() for block in blocks]
    every_row = chain.from_iterable(map(_stacked, chain([terms], parts)))
    X = np.fromiter(every_row, (np.float32, sum(widths)), len(y))
    block = np.repeat(np.arange(len(widths)), widths)
    kind = np.repeat(np.arange(len(kinds)), [len(blocks) for blocks in terms.values()])[block]
    own = kind[:, None] == np.arange(len(kinds))
    bounds, centre = np.array([X.min(axis=0), X.max(axis=0)]), X.mean(axis=0, dtype=float)
    X -= centre
    folds = _folds(family)
    ridge = Ridge(X, weight, folds, n_jobs)
    counts = np.bincount(protein)
    proteins = np.split(np.argsort(protein, kind="stable"), np.cumsum(counts)[:-1])

    penalty, target = np.full(len(widths), _FIRST_PENALTY), y
    for _ in range(_ROUNDS):
        slopes, freedom = ridge.solve_with_freedom(target, penalty[block])
        fitted, used = X @ slopes.astype(np.float32), np.bincount(block, freedom)
        variance = weight @ (target - fitted) ** 2 / max(weight.sum() - used.sum(), 1) + 1e-12
        penalty = np.clip(used * variance / (np.bincount(block, slopes**2) + 1e-30), *_PENALTIES)
        limit, errors = _OUTLIER * np.sqrt(variance), y - fitted
        medians = np.array([np.median(errors[rows]) if len(rows) else 0 for rows in proteins])
        offsets = medians * counts / (counts + _OFFSET_PRIOR)
        target = fitted + (errors - offsets[protein]).clip(-limit, limit)

    def weights(without: int | None) -> Array:
        return (ridge.solve(target, penalty[block], without)[:, None] * own).astype(np.float32)

    final, *others = run_threads(weights, [None, *range(len(folds))], n_jobs)
    held_out = np.empty((len(y), len(kinds)))
    for rows, blind in zip(folds, others, strict=True):
        held_out[rows] = X[rows] @ blind
    contributions, known = Contributions(kinds, final, centre, bounds), offsets[counts > 0]
    spread = 1.4826 * float(np.median(abs(known - np.median(known))))
    return Fit(contributions, X @ final, held_out, target, offsets, spread)


def _stacked(terms: TermBlocks) -> Array:
    return np.hstack([block for blocks in terms.values() for block in blocks], dtype=np.float32)


def _folds(family: Array) -> list[Array]:
    """Whole families in each. A single family is cut into stretches of residues instead."""
    if not np.ptp(family):
        family = np.arange(len(family)) * _FOLDS // len(family)
    folds = deal_folds(family, _FOLDS, np.random.default_rng(0))
    return [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
