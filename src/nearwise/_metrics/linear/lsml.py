"""Metric learning from comparisons by least squares."""

from nearwise._metrics.linear.inputs import comparison_differences, comparison_rows, prior_strength
from nearwise._metrics.linear.lsml_solver import solve_lsml
from nearwise._metrics.linear.refined import RefinedMetric
from nearwise._metrics.linear.solution import Solution
from nearwise._supervision.supervision import Supervision
from nearwise._utils.checks import check_count, check_number
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng, Seed


@stored("LSML")
class LSML(RefinedMetric):
    """Learns from comparisons: a is nearer to b than c is to d.

    Minimises the mean of max(0, d(a, b) − d(c, d))² plus the LogDet divergence from plain
    distance. From pairs or a target, it compares similar pairs with dissimilar ones.

    Parameters
    ----------
    regularization : float, default=0.01
        How strongly M is held to plain distance. It is multiplied by columns ÷ rows.
    n_pairs : int, default=2000
        How many comparisons to draw from pairs or a target.
    n_components : int, optional
        Keep this many of the strongest outputs.
    pca_components : int, optional
        Learn on this many principal components of the standardised columns.
    max_iter : int, default=500
    tol : float, default=1e-4
        Stop when two steps lower the objective by less than this share.
    target : {"auto", "classes", "numbers"}, default="auto"
    random_state : int, Generator or RandomState, optional

    Attributes
    ----------
    components_ : array of shape (n_outputs, n_columns)
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> import nearwise as nw
    >>> X = [[0.0, 0.0], [0.1, 5.0], [1.0, 0.5], [1.1, 4.0], [0.2, 2.0], [0.9, 3.0]]
    >>> triplets = nw.Comparisons([(0, 1, 2), (3, 2, 1), (4, 1, 5)], n_rows=6)
    >>> metric = nw.LSML().fit(X, comparisons=triplets)
    >>> first, second = metric.get_mahalanobis_matrix().diagonal()
    >>> bool(first > 10 * second)
    True
    """

    __nearwise_sample__ = "pairs"

    def __init__(
        self,
        *,
        regularization: float = 0.01,
        n_pairs: int = 2000,
        n_components: int | None = None,
        pca_components: int | None = None,
        max_iter: int = 500,
        tol: float = 1e-4,
        target: str = "auto",
        random_state: Seed = None,
    ) -> None:
        self.regularization = regularization
        self.n_pairs = n_pairs
        self.n_components = n_components
        self.pca_components = pca_components
        self.max_iter = max_iter
        self.tol = tol
        self.target = target
        self.random_state = random_state

    def _refine(self, Z: Array, supervision: Supervision, rng: Rng) -> Solution:
        check_number("regularization", self.regularization, strict=True)
        check_count("n_pairs", self.n_pairs)
        rows, weight = comparison_rows(Z, supervision, self.n_pairs, rng, "LSML")
        near, far = comparison_differences(Z, rows, weight)
        strength = prior_strength(self.regularization, near, far)
        return solve_lsml(near.values, far.values, far.weight, strength, self.max_iter, self.tol)
