"""The metric of Xing, Ng, Jordan and Russell (2002)."""

from dataclasses import KW_ONLY, dataclass, field
from types import MappingProxyType
from typing import Annotated

import numpy as np

from nearwise._math.standardisation import MAX_CELLS
from nearwise._metrics.base import LinearMetric
from nearwise._metrics.linear.inputs import differences
from nearwise._metrics.linear.solution import Solution
from nearwise._metrics.linear.xing_solver import solve_diagonal, solve_full
from nearwise._supervision.derive import derive_pairs
from nearwise._supervision.supervision import Supervision
from nearwise._utils.checks import check_choice
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng


@stored("Xing")
@dataclass(eq=False, repr=False)
class Xing(LinearMetric):
    """Pushes dissimilar rows apart as far as a fixed spread of the similar ones allows.

    Maximises Σ_D √(uᵀMu) subject to Σ_S uᵀMu ≤ 1, u being the difference of a pair's rows. From a
    target it draws 2,000 pairs of each kind, or 20 for each column if that is more. The optimum
    has a rank of about three, so for neighbours use it as the base of ``RandomMetric``.

    Parameters
    ----------
    diagonal : bool, default=False
        Learn one weight for each column: minimise Σ_S uᵀMu − log Σ_D √(uᵀMu).
    ridge : float, optional
        Added to C = Σ_S uuᵀ of the standardised columns, as a share of its mean eigenvalue. By
        default only a singular C changes: its zero eigenvalues become 1e-6 of the mean.
    n_components : int, optional
        Keep this many of the strongest outputs.
    pca_components : int, optional
        Learn on this many principal components of the standardised columns.
    max_iter : int, default=2000
    tol : float, default=1e-4
        Stop when ``gap_`` is below this.
    target : {"auto", "classes", "numbers"}, default="auto"
    random_state : int, Generator or RandomState, optional

    Attributes
    ----------
    components_ : array of shape (n_outputs, n_columns)
    gap_ : float
        A certificate: no metric's objective is more than 1 + ``gap_`` times this one's. It is
        about the solution before ``n_components`` cuts it.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> import nearwise as nw
    >>> X = [[0.0, 0.0], [0.1, 5.0], [1.0, 0.5], [1.1, 4.0], [0.2, 2.0], [0.9, 3.0]]
    >>> pairs = nw.Pairs([(0, 1), (2, 3), (1, 4)], [(0, 2), (1, 3), (4, 5)], n_rows=6)
    >>> metric = nw.Xing(diagonal=True).fit(X, pairs=pairs)
    >>> weights = metric.get_mahalanobis_matrix().diagonal()
    >>> (weights / weights.sum()).round(2).tolist()
    [1.0, 0.0]
    """

    diagonal: bool = False
    _: KW_ONLY
    ridge: float | None = None
    max_iter: int = 2000
    tol: float = 1e-4

    gap_: Annotated[float, "gap"] = field(init=False)

    __nearwise_sample__ = "pairs"
    __nearwise_member_defaults__ = MappingProxyType({"ridge": 0.1})

    @property
    def _weighs_columns(self) -> bool:
        return bool(self.diagonal)

    def _learn(self, Z: Array, supervision: Supervision, rng: Rng) -> Solution:
        check_choice("diagonal", self.diagonal, (False, True))
        pairs = derive_pairs(supervision, max(2000, 20 * Z.shape[1]), rng, "Xing")
        similar = _scaled_differences(Z, pairs.similar, np.sqrt(pairs.similar_weight), rng)
        dissimilar = _scaled_differences(Z, pairs.dissimilar, pairs.dissimilar_weight, rng)
        solve = solve_diagonal if self.diagonal else solve_full
        solution = solve(
            similar, dissimilar, ridge=self.ridge or 0.0, max_iter=self.max_iter, tol=self.tol
        )
        self.gap_ = solution.gap
        return solution


def _scaled_differences(Z: Array, pairs: Array, scale: Array, rng: Rng) -> Array:
    """Each pair's scaled difference; a sample of them if they would pass ``MAX_CELLS``."""
    if len(pairs) > (most := MAX_CELLS // Z.shape[1]):
        kept = rng.choice(len(pairs), most, replace=False)
        pairs, scale = pairs[kept], scale[kept]
    values = differences(Z, pairs)
    values *= scale[:, None]
    return values
