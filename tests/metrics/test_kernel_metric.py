"""KernelMetric: what no linear metric can separate, and the Nyström map against exact kernels."""

import tracemalloc

import numpy as np
import pytest
from every_learner import assert_same_distances, pairs_of, table
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.base import BaseEstimator
from sklearn.datasets import make_circles
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.preprocessing import PolynomialFeatures, scale

import nearwise as nw


class Unchanged(BaseEstimator):
    def fit(self, X, y):
        self.components_ = np.eye(X.shape[1])
        return self


def rings(seed):
    return make_circles(200, noise=0.07, factor=0.5, random_state=seed)


def xor(seed):
    rng = np.random.default_rng(seed)
    corners = rng.choice([-1, 1], (200, 2))
    return corners + 0.3 * rng.normal(size=(200, 2)), (corners.prod(axis=1) > 0).astype(int)


def class_mean_error(metric, draw, **given):
    """New rows' error by the nearest class mean, which needs each class drawn into one lump."""
    (X, y), (new, classes) = draw(0), draw(1)
    points = metric.set_params(random_state=0).fit_transform(X, **(given or {"y": y}))
    means = [points[y == k].mean(axis=0) for k in (0, 1)]
    return np.mean(cdist(metric.transform(new), means).argmin(axis=1) != classes)


@pytest.mark.parametrize("draw", [rings, xor])
@pytest.mark.parametrize("base", [nw.Xing(), nw.ITML(), None], ids=str)
def test_rings_and_xor_are_separated_where_the_linear_metric_fails(draw, base):
    assert class_mean_error(base or nw.NCA(), draw) > 0.3
    assert class_mean_error(nw.KernelMetric(base, n_landmarks=40), draw) < 0.05


@pytest.mark.parametrize("draw", [rings, xor])
def test_an_ensemble_of_kernel_metrics_separates_them_from_pairs(draw):
    metric = nw.RandomMetric(nw.KernelMetric(nw.Xing(), n_landmarks=30), 10)
    assert class_mean_error(metric, draw, pairs=pairs_of(draw(0)[1], 300)) < 0.05
    assert metric.transform(draw(1)[0]).shape[1] == 256


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "cosine", "linear", "exponential"])
def test_with_every_row_a_landmark_distances_are_the_kernels(kernel):
    X, y = table(30)
    if kernel == "exponential":
        K = np.exp(-0.3 * squareform(pdist(scale(X))))
    else:
        K = pairwise_kernels(scale(X), metric=kernel, filter_params=True, gamma=0.3)
    points = nw.KernelMetric(Unchanged(), kernel, gamma=0.3).fit_transform(X, y)
    expected = K.diagonal()[:, None] + K.diagonal() - 2 * K
    np.testing.assert_allclose(cdist(points, points) ** 2, expected, atol=1e-5 * K.max())


def quadratic(X):
    return np.column_stack([X, X**2, X[:, 0] * X[:, 1]])


@pytest.mark.parametrize("kernel", [quadratic, PolynomialFeatures(2)], ids=["function", "class"])
def test_a_users_feature_map_gives_equation_5(kernel):
    (X, y), new = xor(0), xor(1)[0]
    pairs = pairs_of(y)
    metric = nw.KernelMetric(nw.Xing(ridge=0), kernel).fit(X, pairs=pairs)
    by_hand = nw.Xing().fit(quadratic(X), pairs=pairs)
    assert_same_distances(metric.transform(new), by_hand.transform(quadratic(new)), 1e-4)


def test_a_users_kernel_works_and_is_named_when_saving_refuses_it(tmp_path):
    metric = nw.KernelMetric(nw.Xing(), rbf_kernel, n_landmarks=40)
    assert class_mean_error(metric, rings) < 0.05
    with pytest.raises(ValueError, match="rbf_kernel"):
        nw.save(metric, tmp_path / "own.nw")


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        ("gauss", "kernel must be one of"),
        (lambda A, B: A, "one value for each row"),
        (lambda A, B: -np.ones((len(A), len(B))) - np.eye(len(A), len(B)), "nowhere positive"),
        (lambda X: X * np.nan, "finite"),
    ],
)
def test_a_bad_kernel_is_refused(kernel, cause):
    with pytest.raises(ValueError, match=cause):
        nw.KernelMetric(kernel=kernel).fit(*table())


def test_nothing_is_rows_by_rows():
    X, y = table(20_000, 2)
    tracemalloc.start()
    try:
        nw.KernelMetric(nw.Xing(), n_landmarks=20).fit_transform(X, y)
        assert tracemalloc.get_traced_memory()[1] < 40e6  # rows × rows would be 3.2 GB
    finally:
        tracemalloc.stop()
