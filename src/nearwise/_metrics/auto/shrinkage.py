"""Shrinking a learned map toward plain distance, by a share of the squared distance."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from nearwise._math import linalg
from nearwise._math.measures import Score
from nearwise._math.standardisation import MAX_DIRECT_COLUMNS, REDUCED_COLUMNS
from nearwise._metrics.auto.narrowing import narrow_plain
from nearwise._metrics.auto.plain import PlainDistance
from nearwise._metrics.base import with_outputs
from nearwise._utils.blocks import dense
from nearwise._utils.messages import either, progress, warn
from nearwise._utils.types import Array, Matrix, Rng

_MOST_OUTPUTS = 4096  # a sketch of this many ranks about as the columns themselves do
_MOST_CELLS = 2**26  # of a sparse table's points, which are dense


class PlainMap(NamedTuple):
    """Plain distance as a map, under which the variances add up to 1."""

    components: Matrix
    n_outputs: int | None  # the number that a result must be cut to
    kept: float  # the share of the variance that so many principal axes keep

    @classmethod
    def of(cls, X: Matrix, plain: PlainDistance, count: int | None, near: Array, rng: Rng) -> Self:
        """In ``count`` outputs, or if that is None in as many as it needs, up to 4,096."""
        if count is None or count >= np.count_nonzero(plain.scale):
            return cls(plain.matrix(count or _MOST_OUTPUTS, rng), count, 1.0)
        components, kept = narrow_plain(X, plain, count, near, rng)
        spread = total_spread(linalg.apply_map(sample_of(X), components))
        return cls(components / spread, count, kept)

    def alone(self) -> Matrix:
        """Plain distance as the metric. It is sparse if it has over 1,024 columns, all kept."""
        if self.n_outputs is not None:
            return with_outputs(dense(self.components), np.empty(0), self.n_outputs)
        is_wide = self.components.shape[1] > MAX_DIRECT_COLUMNS
        return self.components if is_wide else dense(self.components)

    def blend(self, learned: Array, share: float, X: Matrix) -> Matrix:
        """The map whose squared distance is ``share`` plain, and otherwise ``learned``."""
        if share == 1:
            return self.alone()
        X = sample_of(X)
        joined = learned * np.sqrt(1 - share) / total_spread(linalg.apply_map(X, learned))
        if share > 0:
            plain = self.alone() * np.sqrt(share)
            if sparse.issparse(plain):
                return sparse.vstack([sparse.csr_array(joined), plain], format="csr")
            joined = np.vstack([joined, plain])
        if self.n_outputs is None:
            return linalg.factor(joined.T @ joined) if share > 0 else joined
        return with_outputs(joined, X, self.n_outputs)


def outputs_for(encoded: Matrix, n_components: int | None) -> int | None:
    """``n_components``, or else the outputs of a sparse table that is too long for a wide map."""
    n_rows, n_columns = encoded.shape
    if n_components or not sparse.issparse(encoded) or n_columns <= REDUCED_COLUMNS:
        return n_components
    if n_rows * min(n_columns, _MOST_OUTPUTS) <= _MOST_CELLS:
        return None
    return int(np.clip(_MOST_CELLS // 2 // n_columns, 100, REDUCED_COLUMNS))


def say_share(share: float, judged: str, baseline: PlainMap, *, is_tested: bool = True) -> None:
    """Say how much of the metric is plain distance. ``judged`` counts what it learned from."""
    narrowed = ""
    if baseline.kept < 0.9:
        narrowed = (
            f" Its {baseline.n_outputs:,} outputs hold about {baseline.kept:.0%} of the variance, "
            "which may itself cost accuracy."
        )
    if share == 1:
        finding = "did not clearly beat" if is_tested else "cannot be tested against"
        warn(
            f"A metric learned from {judged} {finding} plain distance on held-out ones, so "
            f"plain distance is kept. More judgements may help.{narrowed}"
        )
    elif share > 0.1:
        progress(
            f"Going by held-out judgements, the metric is {share:.0%} plain distance and "
            f"{1 - share:.0%} learned.{narrowed}"
        )


def say_cost(baseline: PlainMap, measure: str, gain: Score) -> None:
    """Warn if a narrow metric's ``gain`` over plain distance at full width is a clear loss."""
    if gain.value < -max(gain.error, 0.005):
        warn(
            f"Narrowing costs accuracy: in {baseline.n_outputs:,} outputs the held-out {measure} "
            f"is {-gain.value:.3f} +/- {gain.error:.3f} below that of plain distance at full "
            f"width. Raise {either('n_components', '--components')}."
        )


def sample_of(X: Matrix) -> Matrix:
    """At most 5,000 rows, evenly spaced."""
    return X[:: X.shape[0] // 5000 + 1]


def total_spread(points: Array) -> float:
    """The root of the summed variances, or 1 if that is 0."""
    return float(np.sqrt(points.var(axis=0, dtype=np.float64).sum())) or 1.0
