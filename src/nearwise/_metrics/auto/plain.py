"""Plain distance, as its user would mean it: what a metric must beat, and falls back on.

Measurements are standardised. The columns of an embedding or of TF-IDF vectors already share a
unit, and standardising would make a rare word count as much as the commonest, so they keep it.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from nearwise._math import linalg
from nearwise._math.standardisation import REDUCED_COLUMNS, standardising
from nearwise._utils.blocks import dense, map_blocks, row_blocks, slices
from nearwise._utils.types import Array, Matrix, Rng

_LEAST_VECTOR = 16  # columns; a date and its cycles are fewer
_LEAST_SIGNED, _LEAST_SPARSE = 64, 100  # columns, where only their values show a shared unit
_SIZE_RATIO = 20.0  # between a column and the median one that shares its unit


class PlainDistance(NamedTuple):
    """A factor for each column, under which the columns' variances add up to 1."""

    scale: Array
    mean: Array
    spread: Array
    standard: Array  # the factors that would standardise every column
    shared: Array  # whether each column was left in a unit that it shares with others

    @classmethod
    def of(cls, X: Matrix, source: Array) -> Self:
        """``source`` gives each encoded column's input column."""
        scale, survey = standardising(X)[1], _Survey.of(X)
        standard = scale * survey.tempering(scale)
        scale, shared = standard.copy(), np.zeros(len(scale), dtype=bool)
        for block in _vectors(X, source, survey):
            scale[block], shared[block] = 1 / np.sqrt(np.mean(survey.spread[block] ** 2)), True
        scale /= np.linalg.norm(scale * survey.spread)
        return cls(scale, survey.mean, survey.spread, standard, shared)

    def unscaled(self) -> Self:
        """With every column left in its own unit."""
        varies = self.spread > 0
        return self._replace(scale=varies / np.linalg.norm(self.spread), shared=varies)

    @property
    def is_of_vectors(self) -> bool:
        """Whether most of the distance comes from columns that share a unit."""
        return bool(np.linalg.norm((self.scale * self.spread)[self.shared]) ** 2 > 0.5)

    def squares(self, X: Matrix, ends: Array) -> Array:
        """The squared distance of each of the (n_pairs, 2) ``ends``."""
        squares = np.empty(len(ends))
        for block in slices(len(ends), 4096 if sparse.issparse(X) else 2**20 // X.shape[1]):
            first, second = (X[rows] for rows in ends[block].T)
            gaps = sparse.csr_array(first) if sparse.issparse(X) else first
            gaps = gaps.astype(np.float64) - second
            squares[block] = (gaps * gaps) @ self.scale**2
        return squares

    def points(self, X: Matrix, components: Matrix, dtype: type = np.float32) -> Matrix:
        """The mapped rows, centred, unless they are wide and can stay sparse."""
        if sparse.issparse(X) and sparse.issparse(components) and X.shape[1] > REDUCED_COLUMNS:
            return sparse.csr_array(X @ components.T)
        shift = components @ self.mean
        return map_blocks(X, lambda rows: dense(rows @ components.T) - shift, len(shift), 1, dtype)

    def matrix(self, n_outputs: int, rng: Rng) -> Matrix:
        """A sparse map of at most ``n_outputs`` outputs, which is exact if the columns fit.

        Otherwise several columns are added into one output, with random signs (a count sketch).
        That keeps every word, even one that no training row has, where principal axes would not.
        """
        used = np.flatnonzero(self.scale)
        count, entries, output = min(n_outputs, len(used)), self.scale[used], np.arange(len(used))
        if count < len(used):
            # Dealt back and forth by variance, so that the strongest columns meet the weakest.
            rank = np.argsort(-entries * self.spread[used], kind="stable").argsort()
            turn, place = np.divmod(rank, count)
            output = np.where(turn % 2, count - 1 - place, place)
            entries = entries * rng.choice([-1.0, 1.0], len(used))
        return sparse.csr_array((entries, (output, used)), shape=(count, len(self.scale)))


def principal_map(X: Matrix, scale: Array, count: int, rng: Rng) -> Array:
    """The map to at most ``count`` principal components of these rows, each column scaled."""
    return linalg.principal_axes(X, linalg.column_moments(X)[0], scale, count, rng) * scale


class _Survey(NamedTuple):
    """Each column's figures."""

    mean: Array
    spread: Array
    low: Array
    high: Array
    filled: Array  # the share of its cells that are not 0

    @classmethod
    def of(cls, X: Matrix) -> Self:
        low, high = (np.ravel(dense(end)) for end in (X.min(axis=0), X.max(axis=0)))
        filled = sum(np.ravel((X[block] != 0).sum(axis=0)) for block in row_blocks(X))
        return cls(*linalg.column_moments(X), low, high, filled / X.shape[0])

    @property
    def two_valued(self) -> Array:
        # Only a column of two values has a variance as large as (high − mean)(mean − low).
        most = (self.high - self.mean) * (self.mean - self.low)
        return np.asarray(most <= 1.001 * self.spread**2)

    @property
    def size(self) -> Array:
        """The root mean square of the cells that are not 0."""
        return np.sqrt((self.mean**2 + self.spread**2) * linalg.reciprocal(self.filled))

    def tempering(self, scale: Array) -> Array:
        """A factor for each standardised column that keeps a rare flag from outweighing others."""
        most = 2.5 * linalg.reciprocal((self.high - self.low) * scale)
        return np.where(self.two_valued, np.minimum(1, most), 1.0)


def _vectors(X: Matrix, source: Array, survey: _Survey) -> list[Array]:
    """The sets of columns that share a unit: those of one input column, or many that are alike."""
    widths, varies = np.bincount(source), survey.spread > 0
    is_flag = survey.two_valued & (survey.low == 0) & (survey.high == 1)
    blocks = [np.flatnonzero(source == own) for own in np.flatnonzero(widths >= _LEAST_VECTOR)]
    found = [
        block if _of_one_length(X[:1000][:, block]) else _of_one_size(block, survey)
        for block in blocks
        if 2 * is_flag[block].sum() < varies[block].sum()
    ]
    loose = np.flatnonzero(widths[source] == 1)
    if len(loose) < _LEAST_VECTOR or not varies[loose].any():
        return found
    if _of_one_length(X[:1000][:, loose]):
        return [*found, loose]
    alike = _of_one_size(loose, survey)
    if are_flags := 2 * is_flag[alike].sum() > varies[alike].sum():
        alike = alike[(is_flag | ~varies)[alike]]
    varying = alike[varies[alike]]
    signed = (survey.low[varying] < 0) & (survey.high[varying] > 0)
    is_embedding = len(varying) >= _LEAST_SIGNED and signed.mean() > 0.9
    # Counts of words, or the ink of a drawing. Flags that are often set are a table's.
    most_filled = 0.05 if are_flags else 0.3
    is_counts = len(varying) >= _LEAST_SPARSE and survey.filled[varying].mean() < most_filled
    return [*found, alike] if is_embedding or is_counts else found


def _of_one_size(columns: Array, survey: _Survey) -> Array:
    """Those whose values are of the size that most have. A price beside words is not."""
    size = survey.size[columns]
    usual = np.quantile(size[survey.spread[columns] > 0], 0.5, method="lower")
    return columns[(size == 0) | ((size < _SIZE_RATIO * usual) & (size > usual / _SIZE_RATIO))]


def _of_one_length(rows: Matrix) -> bool:
    """Whether the rows were scaled to length 1, as for cosine. An empty text has none."""
    lengths = row_norms(rows.astype(np.float64))
    return bool(lengths.any() and np.mean(np.abs(lengths[lengths > 0] - 1) < 0.01) > 0.95)
