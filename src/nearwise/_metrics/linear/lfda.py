"""Local Fisher discriminant analysis."""

from dataclasses import dataclass

import numpy as np

from nearwise._metrics.linear.inputs import class_rows, pair_differences
from nearwise._metrics.linear.refined import RefinedMetric
from nearwise._metrics.linear.scatters import fisher_directions, local_scatters
from nearwise._metrics.linear.solution import Solution
from nearwise._supervision.supervision import Supervision
from nearwise._utils.checks import check_choice
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng

_PAIRS = 2000


@stored("LFDA")
@dataclass(eq=False, repr=False, kw_only=True)
class LFDA(RefinedMetric):
    """Fisher's discriminant for classes that may each form several clusters (Sugiyama, 2007).

    Only rows of a class that are already near each other are asked to stay so. That local scatter
    is measured on at most 1,500 rows of each class. Given pairs or comparisons, it sets the
    dissimilar pairs' scatter against the similar pairs'.

    Parameters
    ----------
    n_neighbors : int, default=30
        The distance to this neighbour in its class, or to the last, is a row's scale of nearness.
    embedding : str, default="weighted"
        "weighted" scales each direction by the root of its eigenvalue, "plain" does not, and
        "orthonormalized" gives axes that are orthonormal under plain distance.
    ridge : float, default=0.001
        Added to the within-class scatter, as a share of its mean eigenvalue.
    n_components : int, optional
        Keep this many of the strongest outputs.
    pca_components : int, optional
        Learn on this many principal components of the standardised columns.
    target : {"auto", "classes", "numbers"}, default="auto"
    random_state : int, Generator or RandomState, optional

    Attributes
    ----------
    components_ : array of shape (n_outputs, n_columns)

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> import nearwise as nw
    >>> X, y = load_wine(return_X_y=True)
    >>> nw.LFDA(n_components=2).fit_transform(X, y).shape
    (178, 2)
    """

    n_neighbors: int = 30
    embedding: str = "weighted"
    ridge: float = 0.001

    # At unit spread, the rows with a rare flag would have no neighbours. The local scatter along
    # the flag would then vanish, and the flag would pass for a perfect discriminant.
    def _refine(self, Z: Array, supervision: Supervision, rng: Rng) -> Solution:
        check_choice("embedding", self.embedding, ("weighted", "plain", "orthonormalized"))
        if supervision.kinds == ["y"]:
            classes = class_rows(Z, supervision, rng, "LFDA", most=None)
            between, within = local_scatters(*classes, self.n_neighbors, rng)
        else:
            near, far = pair_differences(Z, supervision, _PAIRS, rng, "LFDA")
            between, within = far.scatter(), near.scatter()
        ratios, directions = fisher_directions(between, within, self.ridge)
        if self.embedding == "weighted":
            directions *= np.sqrt(ratios)[:, None]
        if self.embedding == "orthonormalized":
            directions = np.linalg.qr(directions.T)[0].T
        return Solution(directions[: self.n_components])
