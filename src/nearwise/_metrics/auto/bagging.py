"""Bagging: a bounded sample of the labelled rows, in folds that are each held out once."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse

from nearwise._columns.encoder import Encoded, Encoder
from nearwise._math import linalg
from nearwise._metrics.auto.basis import MOST_COLUMNS, Basis
from nearwise._metrics.auto.members.training_set import TrainingSet
from nearwise._supervision.cross_fitting import SPARED, coded_targets
from nearwise._supervision.splits import bagging_folds
from nearwise._supervision.supervision import Supervision
from nearwise._utils.blocks import map_blocks
from nearwise._utils.checks import draw_seeds, make_rng
from nearwise._utils.types import Array, Matrix, Rng

_MOST_ROWS, _MOST_CELLS = 150_000, 2**24


@dataclass
class Bag:
    """The sample, in random order. A table that is too small to split has no folds."""

    rows: Array  # positions in the table
    X: Matrix
    known: Supervision
    encoder: Encoder
    folds: Array  # each row's, or -1 if it is never held out
    n_folds: int
    seed: int  # so that every form of the sample codes the classes alike
    blocks: Array | None  # each row's fold in the cross-fitting of its columns

    @classmethod
    def of(
        cls,
        table: Encoded,
        supervision: Supervision,
        n_folds: int,
        rng: Rng,
        wanted: Array | None = None,
    ) -> Self:
        """The sample holds the rows ``wanted``, whatever else it draws."""
        encoded = table.training
        stored = encoded.nnz // encoded.shape[0] if sparse.issparse(encoded) else encoded.shape[1]
        cells = max(stored, min(encoded.shape[1], MOST_COLUMNS))
        most = int(np.clip(_MOST_CELLS // cells, 1500 if cells > 4000 else 10_000, _MOST_ROWS))
        labelled = supervision.labelled()
        rows = labelled[supervision.take(labelled).sample_rows(most, rng)]
        rows = rng.permutation(rows if wanted is None else np.union1d(rows, wanted))
        X, known, folds = encoded[rows], supervision.take(rows), np.full(len(rows), -1)
        usable = [fold for fold in bagging_folds(known, n_folds, rng) if _varies(X, fold)]
        for at, fold in enumerate(usable):
            folds[fold] = at
        blocks = None if table.folds is None else table.folds[rows]
        return cls(rows, X, known, table.encoder, folds, len(usable), draw_seeds(rng, 1)[0], blocks)

    def hold_out(self, rows: Array) -> None:
        """Make these rows of the table the first fold, with their groups and copies."""
        units = self.rows if self.known.units is None else self.known.units
        held = np.isin(units, units[np.isin(self.rows, rows)])
        if held.mean() < 0.5:
            self.folds = np.where(held, 0, np.where(self.folds == 0, 1, self.folds))

    def testable(self, fold: Array) -> Array:
        """Of these rows, those whose targets no other row holds, unless they are too few."""
        spared = fold if self.blocks is None else fold[self.blocks[fold] == SPARED]
        return spared if len(spared) >= 10 else fold

    @property
    def is_wide(self) -> bool:
        return bool(self.X.shape[1] > MOST_COLUMNS)

    def bases(self, rng: Rng) -> list[Basis]:
        """One for all folds. A wide table's columns are screened by the target, so one for each."""
        if not (self.is_wide and self.n_folds):
            return [Basis.fit(self.X, coded_targets(self.known, rng), self.encoder, rng)]
        seen = (np.flatnonzero(self.folds != fold) for fold in range(self.n_folds))
        return [
            Basis.fit(self.X[own], coded_targets(self.known.take(own), rng), self.encoder, rng)
            for own in seen
        ]

    def under(self, basis: Basis) -> TrainingSet:
        scale = partial(basis.scaled, dtype=np.float32)
        scaled = map_blocks(self.X, scale, basis.width, dtype=np.float32)
        train = TrainingSet.of(scaled, basis.piecewise, self.known, make_rng(self.seed))
        return replace(train, blocks=self.blocks)


def _varies(X: Matrix, fold: Array) -> bool:
    """Whether the rows outside a fold differ at all. Only a small table is in doubt."""
    seen = np.setdiff1d(np.arange(X.shape[0]), fold)
    return len(seen) > 2000 or bool(linalg.column_moments(X[seen])[1].any())
