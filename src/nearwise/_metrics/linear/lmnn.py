"""Large-margin nearest neighbours."""

from dataclasses import dataclass

import numpy as np

from nearwise._metrics.linear.class_neighbors import nearest_alike
from nearwise._metrics.linear.inputs import (
    ClassRows,
    class_rows,
    comparison_differences,
    comparison_rows,
    prior_strength,
)
from nearwise._metrics.linear.lmnn_loss import given_margin_loss, margin_loss
from nearwise._metrics.linear.logdet import minimise_near_identity
from nearwise._metrics.linear.refined import RefinedMetric
from nearwise._metrics.linear.solution import Solution
from nearwise._supervision.supervision import Supervision
from nearwise._utils.checks import check_number
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng

_COMPARISONS = 2000
_START = 4.0  # the mean squared distance of the targets, or farther pairs, against a margin of 1


@stored("LMNN")
@dataclass(eq=False, repr=False, kw_only=True)
class LMNN(RefinedMetric):
    """Pulls each row's nearest rows of its class in, and pushes other classes out past them.

    A row's targets are fixed at the start, by plain distance. It sees at most 25,000 rows.
    Given pairs or comparisons, it asks for the same margin between a nearer and a farther pair.

    Parameters
    ----------
    n_neighbors : int, default=3
        Targets for each row; fewer in a class that is too small.
    push : float, default=0.5
        The weight μ of broken margins. The targets' distances have the weight 1 − μ.
    regularization : float, default=0.1
        How strongly M is held to plain distance. It is multiplied by columns ÷ rows.
    n_components : int, optional
        Keep this many of the strongest outputs.
    pca_components : int, optional
        Learn on this many principal components of the standardised columns.
    max_iter : int, default=500
    tol : float, default=1e-3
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
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from sklearn.pipeline import make_pipeline
    >>> import nearwise as nw
    >>> X, y = load_wine(return_X_y=True)
    >>> model = make_pipeline(nw.LMNN(random_state=0), KNeighborsClassifier())
    >>> model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    n_neighbors: int = 3
    push: float = 0.5
    regularization: float = 0.1
    max_iter: int = 500
    tol: float = 1e-3

    def _refine(self, Z: Array, supervision: Supervision, rng: Rng) -> Solution:
        check_number("push", self.push, 0, 1)
        check_number("regularization", self.regularization)
        if supervision.kinds == ["y"]:
            return self._from_classes(class_rows(Z, supervision, rng, "LMNN"))
        rows, weight = comparison_rows(Z, supervision, _COMPARISONS, rng, "LMNN")
        near, far = comparison_differences(Z, rows, weight)
        scale = np.sqrt(_START)
        loss = given_margin_loss(near.values * scale, far.values * scale, far.weight, self.push)
        strength = prior_strength(self.regularization, near, far)
        return minimise_near_identity(loss, Z.shape[1], strength, self.max_iter, self.tol)

    def _from_classes(self, classes: ClassRows) -> Solution:
        Z, labels, weight, groups = classes
        k = min(self.n_neighbors, np.bincount(labels).max() - 1)
        distances, targets = nearest_alike(Z, labels, groups, np.arange(len(Z)), k)
        weight = weight[:, None] * (targets >= 0)
        weight /= weight.sum()
        spread = np.vdot(weight, np.where(targets < 0, 0, distances) ** 2)
        # Copies of a row are its targets, which would leave no distance to set the margin by.
        scale = np.sqrt(_START / max(spread, 1e-3 * Z.var(axis=0).sum(), 1e-12))
        loss = margin_loss(Z * scale, labels, targets, weight, groups, self.push)
        strength = self.regularization * Z.shape[1] / len(Z)
        solution = minimise_near_identity(loss, Z.shape[1], strength, self.max_iter, self.tol)
        return solution._replace(components=solution.components * scale)
