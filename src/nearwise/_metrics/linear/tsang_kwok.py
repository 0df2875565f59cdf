"""A large-margin metric from pairs, after Tsang and Kwok."""

from dataclasses import dataclass

from nearwise._metrics.linear.inputs import pair_differences
from nearwise._metrics.linear.refined import RefinedMetric
from nearwise._metrics.linear.solution import Solution
from nearwise._metrics.linear.tsang_kwok_solver import solve_tsang_kwok
from nearwise._supervision.supervision import Supervision
from nearwise._utils.checks import check_number
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng


@stored("TsangKwok")
@dataclass(eq=False, repr=False, kw_only=True)
class TsangKwok(RefinedMetric):
    """Keeps similar rows close, and all but a share ``nu`` of dissimilar rows beyond a margin.

    Minimises ½‖M‖²_F + c × (the mean of uᵀMu over similar pairs) − (its mean over the nearest share
    ``nu`` of dissimilar pairs), with M ⪰ 0. This is a formulation after Tsang and Kwok (2003).

    Parameters
    ----------
    nu : float, default=0.1
        The most of the dissimilar pairs that may lie inside the margin. Above 0, at most 1.
    pull : float, default=0.5
        c, as a share of a low estimate of the value at which M would vanish. From 0 to 0.99.
    n_pairs : int, default=1000
        How many pairs of each kind to draw from a target.
    n_components : int, optional
        Keep this many of the strongest outputs.
    pca_components : int, optional
        Learn on this many principal components of the standardised columns.
    max_iter : int, default=2000
    tol : float, default=1e-2
        Stop when the relative duality gap is below this.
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
    >>> metric = nw.TsangKwok().fit(X, pairs=pairs)
    >>> points = metric.transform(X)
    >>> math.dist(points[0], points[1]) < math.dist(points[0], points[2])
    True
    """

    nu: float = 0.1
    pull: float = 0.5
    n_pairs: int = 1000
    max_iter: int = 2000
    tol: float = 1e-2

    __nearwise_sample__ = "pairs"

    def _refine(self, Z: Array, supervision: Supervision, rng: Rng) -> Solution:
        check_number("nu", self.nu, 1e-6, 1)
        check_number("pull", self.pull, 0, 0.99)
        near, far = pair_differences(Z, supervision, self.n_pairs, rng, "TsangKwok")
        return solve_tsang_kwok(
            near.scatter(), far.values, far.weight, self.pull, self.nu, self.max_iter, self.tol
        )[0]
