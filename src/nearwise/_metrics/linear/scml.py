"""Sparse compositional metric learning."""

from dataclasses import dataclass

import numpy as np

from nearwise._metrics.linear.class_neighbors import has_alike, nearest_alike, nearest_unlike
from nearwise._metrics.linear.inputs import (
    ClassRows,
    class_rows,
    comparison_differences,
    comparison_rows,
)
from nearwise._metrics.linear.refined import RefinedMetric
from nearwise._metrics.linear.scml_solver import class_bases, comparison_bases, solve_scml
from nearwise._metrics.linear.solution import Solution
from nearwise._supervision.supervision import Supervision
from nearwise._utils.checks import check_count
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng

_TARGETS, _IMPOSTORS = 3, 10
_ROUGH_TOL = 1e-2
_TRIPLETS_PER_ANCHOR = 6


@stored("SCML")
@dataclass(eq=False, repr=False, kw_only=True)
class SCML(RefinedMetric):
    """A weighted sum of a few rank-one metrics, chosen from many locally discriminative ones.

    The weights minimise a hinge loss on comparisons plus their own sum. From a target, it compares
    a row's three nearest rows of its class with its ten nearest of others, in at most 25,000 rows.
    A third of those are found by plain distance, and the rest by the metric that they give.

    Parameters
    ----------
    n_bases : int, default=100
        The most local directions to choose from, besides the columns themselves.
    sparsity : float, default=1e-4
        Larger values keep fewer directions.
    n_pairs : int, default=6000
        How many comparisons to draw from pairs or a target.
    n_components : int, optional
        Keep this many of the strongest outputs.
    pca_components : int, optional
        Learn on this many principal components of the standardised columns.
    max_iter : int, default=1000
    tol : float, default=1e-3
        Stop when five steps lower the objective by less than this share.
    target : {"auto", "classes", "numbers"}, default="auto"
    random_state : int, Generator or RandomState, optional

    Attributes
    ----------
    components_ : array of shape (n_outputs, n_columns)
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> import nearwise as nw
    >>> X, y = load_iris(return_X_y=True)
    >>> metric = nw.SCML(n_bases=20, n_pairs=500, random_state=0).fit(X, y)
    >>> metric.get_mahalanobis_matrix().shape
    (4, 4)
    """

    n_bases: int = 100
    sparsity: float = 1e-4
    n_pairs: int = 6000
    max_iter: int = 1000
    tol: float = 1e-3

    def _refine(self, Z: Array, supervision: Supervision, rng: Rng) -> Solution:
        check_count("n_bases", self.n_bases)
        if supervision.kinds == ["y"]:
            return self._from_classes(class_rows(Z, supervision, rng, "SCML"), rng)
        rows, weight = comparison_rows(Z, supervision, self.n_pairs, rng, "SCML")
        near, far = comparison_differences(Z, rows, weight)
        bases = comparison_bases(Z[rows[:, 0]], near.values, far.values, self.n_bases, rng)
        return self._compose(Z, bases, rows, weight, self.tol)

    def _from_classes(self, classes: ClassRows, rng: Rng) -> Solution:
        """Neighbours are found twice: by plain distance, then by a rough metric from those."""
        Z, labels, _, groups = classes
        anchors = np.flatnonzero(has_alike(labels, groups))
        bases = class_bases(Z, labels, self.n_bases, rng)
        rows, weight = _triplets(classes, anchors, -(-self.n_pairs // 3), rng)
        if not len(rows):
            raise ValueError("SCML needs rows of different classes that are in different groups.")
        rough = self._compose(Z, bases, rows, weight, max(self.tol, _ROUGH_TOL)).components
        if len(rough) and (left := self.n_pairs - len(rows)):
            more, more_weight = _triplets(classes._replace(Z=Z @ rough.T), anchors, left, rng)
            rows, weight = np.vstack([rows, more]), np.concatenate([weight, more_weight])
        return self._compose(Z, bases, rows, weight, self.tol)

    def _compose(self, Z: Array, bases: Array, rows: Array, weight: Array, tol: float) -> Solution:
        bases = np.vstack([bases, np.eye(Z.shape[1])])
        near, far = comparison_differences(Z, rows, weight)
        single = bases.astype(np.float32).T
        gains = np.square(far.values.astype(np.float32) @ single)
        gains -= np.square(near.values.astype(np.float32) @ single)
        solution = solve_scml(gains, far.weight, self.sparsity, self.max_iter, tol)
        components = (bases * np.sqrt(solution.components.T))[solution.components[0] > 0]
        if len(components) > Z.shape[1]:
            components = np.linalg.qr(components, mode="r")
        return solution._replace(components=components)


def _triplets(classes: ClassRows, anchors: Array, count: int, rng: Rng) -> tuple[Array, Array]:
    """At most ``count`` comparisons of a row's target with its impostor, and their weights."""
    Z, labels, weight, groups = classes
    anchors = rng.permutation(anchors)[: -(-count // _TRIPLETS_PER_ANCHOR)]
    targets = nearest_alike(Z, labels, groups, anchors, _TARGETS)[1]
    impostors = nearest_unlike(Z, labels, groups, anchors, _IMPOSTORS)
    cells = np.argwhere((targets >= 0)[:, :, None] & (impostors >= 0)[:, None])
    i, j, k = cells[rng.choice(len(cells), min(count, len(cells)), replace=False)].T
    rows = np.column_stack([anchors[i], targets[i, j], anchors[i], impostors[i, k]])
    return rows, weight[anchors[i]]
