"""What a rule is given, and what it gives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from nearwise._search.index import Index
from nearwise._utils.types import Array, Matrix


@dataclass(frozen=True)
class Cases:
    """The labelled training rows."""

    index: Index
    labels: Array | None  # (n_cases,) class numbers,
    values: Array | None  # or (n_cases, n_targets)
    n_targets: int  # for classes, how many there are
    weight: Array | None
    groups: Array | None

    def targets(self, rows: Array | slice = slice(None)) -> Array:
        """The numbers that scores are sums of: a class is a 1 in its own column."""
        if self.labels is None:
            assert self.values is not None
            return self.values[rows]
        return (self.labels[rows][..., None] == np.arange(self.n_targets)).astype(np.float64)

    def sums(self, weights: Matrix) -> Array:
        """``weights @ targets``, for sparse weights of shape (n_queries, n_cases)."""
        if self.labels is None:
            return np.asarray(weights @ self.values)
        entries = weights.data, self.labels[weights.indices], weights.indptr
        return sparse.csr_array(entries, shape=(weights.shape[0], self.n_targets)).toarray()

    def trust(self, rows: Array) -> Array:
        return np.ones(rows.shape) if self.weight is None else self.weight[rows]


class Queries(NamedTuple):
    """Rows to score. A rule asks for the form that it needs."""

    points: Callable[[], Array]  # under the metric
    views: Callable[[], list[Array]]  # under each of the metric's members


class Rule(Protocol):
    def scores(self, cases: Cases, queries: Queries, n_jobs: int | None) -> Array:
        """(n_queries, n_targets)."""

    def weights(self, cases: Cases, queries: Queries, n_jobs: int | None) -> tuple[Matrix, Array]:
        """Sparse weights (n_queries, n_cases), and the baseline (n_queries, n_targets)."""
