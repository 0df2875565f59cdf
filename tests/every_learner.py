"""Every public learner, and the small tables that the shared suites give them."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

import nearwise as nw

NAMES = [n for n in nw.__all__ if nw._HOMES.get(n, "").startswith("_metrics")]
UNSUPERVISED = ("Covariance",)
RAW = ("AutoMetric",)  # takes text and gaps, and needs no supervision

_NOT_REPETITION = (
    "A repeated row would be its own nearest neighbour and would change the columns' scales, so a "
    "weight says how much a row counts and is not a number of copies."
)
# scikit-learn's estimator checks that no estimator here is meant to pass, and why.
CANNOT_APPLY = {
    "check_sample_weight_equivalence_on_dense_data": _NOT_REPETITION,
    "check_sample_weight_equivalence_on_sparse_data": _NOT_REPETITION,
}


def over(*, but=(), having=None):
    """Run a test once for each learner, or each whose constructor has the argument ``having``."""
    names = [name for name in NAMES if name not in but]
    return pytest.mark.parametrize("name", [n for n in names if not having or takes(n, having)])


def takes(name, argument):
    return argument in getattr(nw, name)().get_params()


def make(name, **settings):
    """A seeded learner; ensembles and feature maps are small, to keep the suites quick."""
    learner = getattr(nw, name)()
    quick = {"random_state": 0, "n_members": 6, "n_landmarks": 20}
    return learner.set_params(**{k: v for k, v in quick.items() if takes(name, k)} | settings)


def table(n_rows=60, n_columns=4, n_classes=3, seed=0, gap=4.0):
    """Classes that differ in the first column only."""
    X = np.random.default_rng(seed).normal(size=(n_rows, n_columns))
    y = np.arange(n_rows) % n_classes
    X[:, 0] += gap * y
    return X, y


def pairs_of(y, count=60, seed=0, dissimilar=True):
    """``count`` distinct pairs of each kind, from classes."""
    rows = np.random.default_rng(seed).permutation(np.column_stack(np.triu_indices(len(y), 1)))
    same = y[rows[:, 0]] == y[rows[:, 1]]
    return nw.Pairs(rows[same][:count], rows[~same][:count] if dissimilar else None, n_rows=len(y))


def neighbor_error(points, y):
    """The share of rows whose nearest other row is of another class."""
    distances = cdist(points, points)
    np.fill_diagonal(distances, np.inf)
    return np.mean(y[distances.argmin(axis=1)] != y)


def assert_sound(learner, X):
    """The map is real, finite and does not collapse the rows. Returns them."""
    points = np.asarray(learner.transform(X))
    assert points.dtype.kind == "f" and len(points) == X.shape[0]
    assert np.isfinite(points).all()
    assert np.ptp(points, axis=0).max() > 0
    return points


def assert_same_distances(first, second, tolerance=1e-6):
    """Equal to within ``tolerance`` of the largest distance."""
    first, second = pdist(first), pdist(second)
    np.testing.assert_allclose(first, second, rtol=0, atol=tolerance * first.max())
