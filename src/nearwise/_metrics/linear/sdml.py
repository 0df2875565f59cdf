"""Sparse distance metric learning."""

from dataclasses import dataclass

from nearwise._metrics.linear.inputs import pair_differences
from nearwise._metrics.linear.refined import RefinedMetric
from nearwise._metrics.linear.sdml_solver import sdml_cost, solve_sdml
from nearwise._metrics.linear.solution import Solution
from nearwise._supervision.supervision import Supervision
from nearwise._utils.checks import check_number
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng


@stored("SDML")
@dataclass(eq=False, repr=False, kw_only=True)
class SDML(RefinedMetric):
    """A metric in which few columns interact: most of M off its diagonal is zero.

    Minimises ⟨I + η (S − D), M⟩ − log det M + sparsity × Σ_{i≠j} |M_ij| on standardised columns,
    S and D being the means of uuᵀ over the similar and the dissimilar pairs.

    Parameters
    ----------
    balance : float, default=0.9
        η, as a share of the value past which the problem has no solution. Between 0 and 1.
    sparsity : float, default=0.01
        Larger values make more of M zero.
    n_pairs : int, default=5000
        How many pairs of each kind to draw from a target.
    n_components : int, optional
        Keep this many of the strongest outputs.
    pca_components : int, optional
        Learn on this many principal components of the standardised columns.
    max_iter : int, default=1000
    tol : float, default=1e-5
        Stop when the duality gap for each column is below this.
    target : {"auto", "classes", "numbers"}, default="auto"
    random_state : int, Generator or RandomState, optional

    Attributes
    ----------
    components_ : array of shape (n_outputs, n_columns)
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> import math
    >>> import nearwise as nw
    >>> X = [[0.0, 0.0], [0.1, 5.0], [1.0, 0.5], [1.1, 4.0], [0.2, 2.0], [0.9, 3.0]]
    >>> pairs = nw.Pairs([(0, 1), (2, 3), (1, 4)], [(0, 2), (1, 3), (4, 5)], n_rows=6)
    >>> metric = nw.SDML().fit(X, pairs=pairs)
    >>> points = metric.transform(X)
    >>> math.dist(points[0], points[1]) < math.dist(points[0], points[2])
    True
    """

    balance: float = 0.9
    sparsity: float = 0.01
    n_pairs: int = 5000
    max_iter: int = 1000
    tol: float = 1e-5

    __nearwise_sample__ = "pairs"

    def _refine(self, Z: Array, supervision: Supervision, rng: Rng) -> Solution:
        check_number("balance", self.balance, 0, 1, strict=True)
        near, far = pair_differences(Z, supervision, self.n_pairs, rng, "SDML")
        cost = sdml_cost(near.scatter(), far.scatter(), self.balance)
        return solve_sdml(cost, self.sparsity, self.max_iter, self.tol)
