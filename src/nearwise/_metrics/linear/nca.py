"""Neighbourhood components analysis, for classes, numbers and judgements."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from nearwise._math.linalg import strongest_directions
from nearwise._math.optimize import UntilLevel, descend
from nearwise._metrics.base import LinearMetric
from nearwise._metrics.linear.nca_loss import loss_terms
from nearwise._metrics.linear.solution import Solution
from nearwise._supervision.supervision import Supervision
from nearwise._utils.checks import check_choice
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng

_START_SPREAD = 4.0  # the first map's root mean square length of a row
_RATE, _SCALE_RATE = 0.1, 0.05


@stored("NCA")
@dataclass(eq=False, repr=False)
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

    n_components: int | None = None
    _: KW_ONLY
    task: str = "predict"
    max_iter: int = 1000
    tol: float = 0.02

    def _learn(self, Z: Array, supervision: Supervision, rng: Rng) -> Solution:
        check_choice("task", self.task, ("predict", "search"))
        Z = np.ascontiguousarray(Z, dtype=np.float32)
        terms = loss_terms(Z, supervision, rng, self.task == "search")
        # The map is W · diag(exp s), so that a useless column can be switched off in a few steps.
        W = _first_map(Z[:: len(Z) // 4096 + 1], self.n_components)
        log_scale = np.zeros(Z.shape[1], np.float32)
        schedule = UntilLevel(self.max_iter, self.tol)

        def gradients() -> tuple[Array, Array]:
            scale = np.exp(log_scale)
            losses, parts = zip(*(term(W * scale) for term in terms), strict=True)
            gradient = sum(parts[1:], parts[0]) * scale
            schedule.losses.append(sum(losses))
            return gradient, np.einsum("ij,ij->j", gradient, W)

        # Adam moves every entry alike, so the rate follows the size of a typical entry.
        rates = _RATE * float(np.sqrt(np.square(W).mean())), _SCALE_RATE
        descend(gradients, (W, log_scale), rates, schedule)
        return Solution(W * np.exp(log_scale), len(schedule.losses), schedule.levelled)


def _first_map(Z: Array, n_components: int | None) -> Array:
    """The identity, or the principal axes."""
    start = np.eye(Z.shape[1])
    if n_components is not None and n_components < len(start):
        start = strongest_directions(start, Z, n_components)
    spread = np.sqrt(np.square(Z @ start.T.astype(np.float32)).sum(axis=1).mean()) or 1.0
    return (start * (_START_SPREAD / spread)).astype(np.float32)
