"""Gaps in columns that training (nearly) always had.

The model has learned nothing of such a gap, and a median in its place would give an answer as sure
as any. So the row is answered many times, with the cells of cases that resemble it in its other
columns (hot-deck multiple imputation), and the answers are pooled.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from scipy import sparse

from nearwise._cases.store import CaseStore
from nearwise._columns.encoder import Encoder
from nearwise._math.linalg import reciprocal
from nearwise._utils.blocks import slices
from nearwise._utils.messages import either, listing, warn
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix

_ENOUGH_GAPS = 10  # or a twentieth of the cases: from so many, a model learns what a gap means
_POOL, _POOL_CELLS = 4000, 2**21
_MOST_CORRELATED = 512
_THINNING = 5


@stored("imputer")
@dataclass(frozen=True)
class Imputer:
    """For each column that the model uses, what the cases showed of it."""

    knows_gaps: Annotated[Array, "knows_gaps: bool[columns]"]
    knows_values: Annotated[Array, "knows_values: bool[columns]"]
    n_draws: Annotated[int, "n_draws"] = 32

    @classmethod
    def fit(cls, cases: CaseStore, encoder: Encoder) -> Self:
        n_gaps = np.zeros(len(encoder.columns))
        if encoder.flagged.any():
            flags = cases.rows[:, encoder.edges[-1] :][cases.positions]
            n_gaps[encoder.flagged] = np.ravel(flags.sum(axis=0))
        if (empty := n_gaps == len(cases)).any():
            warn(
                f"Column {listing(np.array(encoder.columns)[empty])} is empty in every row that "
                "has a target, so nothing is learned of it, and rows that have it count as far. If "
                "a case is spread over several rows, join them first, or name it in "
                f"{either('ignore=', '--ignore')}."
            )
        return cls(n_gaps >= min(_ENOUGH_GAPS, max(1, len(cases) / 20)), ~empty)

    def unknown(self, gaps: dict[int, Array]) -> dict[int, Array]:
        """Those of the gaps that training gave no experience of."""
        return {index: rows for index, rows in gaps.items() if not self.knows_gaps[index]}

    def impute(
        self, encoded: Matrix, gaps: dict[int, Array], cases: CaseStore, encoder: Encoder
    ) -> Iterator[tuple[Array, Array]]:
        """In blocks: the positions of rows that have such a gap, and their completed copies.

        The copies are (n × n_draws, n_encoded), row after row. A warning names the columns.
        """
        if not (gaps := self.unknown(gaps)) or sparse.issparse(cases.rows):
            return
        rows = np.flatnonzero(np.any(list(gaps.values()), axis=0))
        warn(
            f"Column {listing(encoder.columns[index] for index in gaps)} is empty in some rows, as "
            "it was seldom or never in training. Their answers are pooled over likely values, and "
            "are less sure."
        )
        size = min(len(cases), _POOL, max(self.n_draws, _POOL_CELLS // encoded.shape[1]))
        pool = cases.rows[np.random.default_rng(0).choice(cases.positions, size, replace=False)]
        lacking = np.zeros((len(rows), len(encoder.columns)), dtype=bool)
        for index, own in gaps.items():
            lacking[:, index] = own[rows]
        for block in slices(len(rows), min(512, 2**17 // encoded.shape[1])):
            own, masks = encoded[rows[block]], lacking[block][:, encoder.source]
            donors = _donors(pool, own, masks, min(self.n_draws, size))
            completed = np.where(masks[:, None], pool[donors], own[:, None])
            yield rows[block], completed.reshape(-1, own.shape[1]).astype(own.dtype)


def _donors(pool: Array, rows: Array, masks: Array, count: int) -> Array:
    """The pool's nearest rows in the columns that foretell the missing ones: (n_rows, count).

    With nothing to go by, they are the first of the random pool.
    """
    mean, scale = pool.mean(axis=0, dtype=float), reciprocal(pool.std(axis=0, dtype=float))
    Z, missing = (pool - mean) * scale, np.flatnonzero(masks.any(axis=0))[:_MOST_CORRELATED]
    squared = np.square(Z[:, missing].T @ Z / len(Z))
    weight = (masks[:, missing] @ np.where(squared > 12 / len(Z), squared, 0)) * ~masks
    own = np.clip((rows - mean) * scale, -1e3, 1e3)
    distances = weight @ np.square(Z).T - 2 * (weight * own) @ Z.T + 1e-9 * np.arange(len(Z))
    # Evenly spaced among several times as many, a few donors show the spread with little luck.
    fold = min(_THINNING, max(1, len(Z) // (4 * count)))
    near = np.argpartition(distances, fold * count - 1, axis=1)[:, : fold * count]
    order = np.argsort(np.take_along_axis(masks @ Z.T, near, axis=1), kind="stable")
    return np.take_along_axis(near, order[:, fold // 2 :: fold], axis=1)
