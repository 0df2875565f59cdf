"""The columns from which an ensemble draws its members' subspaces."""

import numpy as np
from scipy import sparse

from nearwise._math.standardisation import most_rows
from nearwise._utils.blocks import BLOCK_CELLS, slices
from nearwise._utils.types import Array, Matrix


class Space:
    """(X Bᵀ − mean) × scale, made a part at a time, so that a large X is never copied."""

    def __init__(self, X: Matrix, mean: Array, scale: Array, basis: Array | None = None) -> None:
        self.X, self.mean, self.scale, self.basis = X, mean, scale, basis

    def take(self, rows: Array, columns: Array) -> Matrix:
        mean, scale = self.mean[columns], self.scale[columns]
        if self.basis is not None:
            basis = self.basis[columns]
            parts = slices(len(rows), most_rows(self.X))
            block = np.vstack([self.X[rows[part]] @ basis.T for part in parts])
        elif not sparse.issparse(self.X):
            parts = slices(len(rows), BLOCK_CELLS // self.X.shape[1])
            block = np.vstack([self.X[rows[part]].take(columns, axis=1) for part in parts])
        elif mean.any():
            block = self.X[rows][:, columns].toarray()
        else:
            return sparse.csr_array(self.X[rows][:, columns] @ sparse.diags_array(scale))
        return (block - mean) * scale

    def matrix(self) -> Matrix:
        """The map from X's columns to these."""
        return sparse.diags_array(self.scale, format="csr") if self.basis is None else self.basis
