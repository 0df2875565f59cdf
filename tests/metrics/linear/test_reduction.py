"""Dimension reduction before and after learning, and tables too wide for a square matrix."""

import tracemalloc

import numpy as np
import pytest
from every_learner import assert_same_distances, make, neighbor_error, pairs_of, table
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

import nearwise as nw
from nearwise._math import linalg


def texts(n_rows, n_columns, seed=0):
    """Counts of 30 words of any kind, most of them rare, and of 5 from the class's own ten."""
    rng, y = np.random.default_rng(seed), np.arange(n_rows) % 3
    telling = 10 * y[:, None] + rng.integers(10, size=(n_rows, 5))
    words = np.hstack([telling, rng.integers(30, n_columns, (n_rows, 30))])
    cells = np.repeat(np.arange(n_rows), 35), words.ravel()
    return sparse.csr_array((np.ones(words.size), cells), shape=(n_rows, n_columns)), y


@pytest.mark.parametrize("shape", [(80, 10), (20, 60), (300, 1100)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_principal_axes_are_scikit_learns(shape, form):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(shape[0], 3)) * [9, 6, 3] @ rng.normal(size=(3, shape[1]))
    X = 5 + signal + rng.normal(size=shape)
    mean, spread = linalg.column_moments(form(X))
    axes = linalg.principal_axes(form(X), mean, 1 / spread, 3, rng)
    expected = PCA(3, svd_solver="full").fit(scale(X)).components_
    np.testing.assert_allclose(np.abs(axes @ expected.T), np.eye(3), atol=1e-5)


def test_reducing_first_is_learning_on_principal_components():
    X, y = table(90, 6)
    X[:, 1:3] += X[:, [0, 3]]
    pairs, reduced = pairs_of(y), PCA(3).fit_transform(scale(X))
    ours = nw.Xing(pca_components=3).fit_transform(X, pairs=pairs)
    assert_same_distances(ours, nw.Xing().fit_transform(reduced, pairs=pairs), 1e-3)


@pytest.mark.parametrize("name", ["Xing", "RandomMetric", "KernelMetric"])
def test_reducing_afterwards_keeps_the_principal_components_of_the_map(name):
    X, y = table(90, 6, gap=1)
    full, cut = (make(name, n_components=count).fit_transform(X, y) for count in (None, 2))
    assert_same_distances(cut, PCA(2).fit_transform(full))


@pytest.mark.parametrize(
    "learner",
    [
        nw.Xing(random_state=0),
        nw.NCA(pca_components=16, random_state=0),
        nw.RandomMetric(n_members=16, n_components=4, random_state=0),
        nw.KernelMetric(nw.Xing(), n_landmarks=30, random_state=0),
    ],
    ids=lambda learner: type(learner).__name__,
)
def test_a_wide_sparse_table_stays_sparse_and_rare_words_do_not_drown_it(learner):
    X, y = texts(1200, 20_000)
    tracemalloc.start()
    try:
        points = learner.fit(X[:120], y[:120]).transform(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100e6  # the dense table takes 192 MB, and a square matrix 3.2 GB
    assert neighbor_error(points[120:], y[120:]) < 0.2


@pytest.mark.parametrize("kernel", ["rbf", "cosine", "poly"])
def test_a_kernel_maps_wide_sparse_rows_as_it_does_dense_ones(kernel):
    X, y = texts(60, 2000)
    metric = make("KernelMetric", base=nw.Xing(), kernel=kernel).fit(X, y)
    assert_same_distances(metric.transform(X), metric.transform(X.toarray()))


def test_a_very_wide_ensemble_is_a_diagonal_and_a_few_rows(tmp_path):
    X, y = texts(60, 5000)
    metric = nw.RandomMetric(n_members=3, max_features=100, random_state=0).fit(X, y)
    assert metric.components_.nnz < 5000 + 3 * 100 * 100
    points = metric.transform(X)
    assert sparse.issparse(points)
    nw.save(metric, tmp_path / "wide.nw")
    np.testing.assert_allclose(
        nw.load(tmp_path / "wide.nw").transform(X.toarray()), points.toarray()
    )


def test_a_cell_that_is_stored_twice_counts_once():
    X = sparse.csr_array(([1.0, 2, 5, 4], [0, 0, 1, 0], [0, 3, 4, 4]), shape=(3, 2))
    np.testing.assert_allclose(linalg.column_moments(X)[1], X.toarray().std(axis=0))
