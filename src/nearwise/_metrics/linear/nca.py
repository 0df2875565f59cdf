"""Neighbourhood components analysis, for classes, numbers and judgements."""

from nearwise._metrics.base import LinearMetric
from nearwise._metrics.linear.nca_solver import solve_nca
from nearwise._metrics.linear.solution import Solution
from nearwise._supervision.supervision import Supervision
from nearwise._utils.checks import check_choice, check_count, check_number
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng, Seed


@stored("NCA")
class NCA(LinearMetric):
    """Learns the metric under which a row's soft neighbours predict it best.

    Row i picks row j with probability p_ij ∝ exp(−d_ij). For classes the loss is
    −log Σ_{j same} p_ij (NCA), and for one or more numeric targets ‖y_i − Σ_j p_ij y_j‖² (MLKR).
    Rows that similar pairs link count as a class, and a similar pair should be nearer than a
    dissimilar one. Given several kinds of supervision, it adds their losses.

    Parameters
    ----------
    n_components : int, optional
        Learn a map with this many outputs.
    task : {"predict", "search"}, default="predict"
        To predict, some of a row's class must be near it. For search all should be, and the loss
        for classes is the mean of −log p_ij over them.
    pca_components : int, optional
        Learn on this many principal components of the standardised columns.
    max_iter : int, default=1000
        The most minibatch steps.
    tol : float, default=0.02
        The fit has converged when 20 steps lower the mean loss by less than this share of its
        first value. The rate then falls to zero over 40 more.
    target : {"auto", "classes", "numbers"}, default="auto"
    random_state : int, Generator or RandomState, optional

    Attributes
    ----------
    components_ : array of shape (n_outputs, n_columns)
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from sklearn.pipeline import make_pipeline
    >>> import nearwise as nw
    >>> X, y = load_wine(return_X_y=True)
    >>> model = make_pipeline(nw.NCA(n_components=2, random_state=0), KNeighborsClassifier())
    >>> model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        task: str = "predict",
        pca_components: int | None = None,
        max_iter: int = 1000,
        tol: float = 0.02,
        target: str = "auto",
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.task = task
        self.pca_components = pca_components
        self.max_iter = max_iter
        self.tol = tol
        self.target = target
        self.random_state = random_state

    def _learn(self, Z: Array, supervision: Supervision, rng: Rng) -> Solution:
        check_choice("task", self.task, ("predict", "search"))
        check_count("max_iter", self.max_iter)
        check_number("tol", self.tol)
        search = self.task == "search"
        return solve_nca(Z, supervision, rng, self.n_components, search, self.max_iter, self.tol)
