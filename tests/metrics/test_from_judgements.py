import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.neighbors import KNeighborsClassifier

import nearwise as nw
from nearwise._metrics.auto.pair_members import ranking_gradients
from nearwise._supervision.contrasts import follow_chains


def learn(X, y=None, n_jobs=None, **judgements):
    return nw.AutoMetric(linear=True, random_state=0, n_jobs=n_jobs).fit(X, y, **judgements)


def accuracy(points, y):
    half = len(y) // 2
    return KNeighborsClassifier(3).fit(points[:half], y[:half]).score(points[half:], y[half:])


@pytest.mark.parametrize("n_noise", [40, 1500])
def test_pairs_find_two_columns_among_many(hidden, links, n_noise):
    X, y = hidden(300, n_noise=n_noise)
    pairs = links(y[:150], 120)
    points = learn(X[:150], pairs=pairs).transform(X)
    assert accuracy(points, y) > 0.9 > accuracy(X / X.std(axis=0), y)


def test_comparisons_recover_a_hidden_distance():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 8))
    truth = X @ rng.normal(size=(8, 2))
    rows = np.array([rng.choice(300, 3, replace=False) for _ in range(500)])
    gaps = np.linalg.norm(truth[rows[:, 1:]] - truth[rows[:, :1]], axis=2)
    rows[:, 1:] = np.take_along_axis(rows[:, 1:], gaps.argsort(axis=1), axis=1)
    points = learn(X, comparisons=nw.Comparisons(rows, n_rows=300)).transform(X)
    assert np.corrcoef(pdist(points), pdist(truth))[0, 1] > 0.97


def test_a_target_and_pairs_both_count(links):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 10))
    y, pairs = X[:, 0] > 0, links(X[:, 1] > 0, 200)
    metric = learn(X, y, pairs=pairs)
    weights = np.diag(metric.get_mahalanobis_matrix())
    assert weights[:2].min() > 5 * weights[2:].max()
    assert np.array_equal(metric.components_, learn(X, y, 2, pairs=pairs).components_)


def test_the_heavier_judgements_win(links):
    X = np.random.default_rng(0).normal(size=(2000, 4))
    parts = [links(X[:, column] > 0, 150, column) for column in (0, 1)]
    for column in (0, 1):
        weight = np.repeat([1, 0.02] if column == 0 else [0.02, 1], 150)
        ends = (np.vstack([getattr(p, kind) for p in parts]) for kind in ("similar", "dissimilar"))
        pairs = nw.Pairs(*ends, n_rows=2000, similar_weight=weight, dissimilar_weight=weight)
        weights = np.diag(learn(X, pairs=pairs).get_mahalanobis_matrix())
        assert weights[column] > 3 * weights[1 - column]


def test_units_and_sparsity_change_nothing(hidden, links):
    X, y = hidden(100)
    X[:, -1] = X[:, -1] > 1.5
    pairs = links(y, 40)
    expected = pdist(learn(X, pairs=pairs).transform(X))
    for table in (X * np.logspace(-5, 5, X.shape[1]) + 1e3, sparse.csr_array(X)):
        assert pdist(learn(table, pairs=pairs).transform(table)) == pytest.approx(
            expected, rel=0.02
        )


def test_a_wide_sparse_table_of_words(links):
    rng = np.random.default_rng(0)
    y = np.arange(1200) % 3
    words = np.hstack(
        [rng.integers(30, 50_000, (1200, 20)), 10 * y[:, None] + rng.integers(10, size=(1200, 4))]
    )
    X = sparse.csr_array((np.ones(words.size), (np.arange(1200).repeat(24), words.ravel())))
    assert accuracy(learn(X[:600], pairs=links(y[:600], 200)).transform(X), y) > 0.9


def test_chains_imply_only_true_pairs_and_stop_at_a_contradiction(links):
    y, rng = np.arange(60) % 4, np.random.default_rng(0)
    pairs = follow_chains(links(y, 40), 4, rng)
    assert len(np.unique(pairs.similar, axis=0)) > 80
    assert np.equal(*y[pairs.similar].T).all()
    assert np.not_equal(*y[pairs.dissimilar].T).all()
    with pytest.warns(nw.NearwiseWarning):
        fading = nw.Pairs([(0, 1), (1, 2), (2, 3)], [(0, 3)], n_rows=9)
    assert (np.ptp(follow_chains(fading, 20, rng).similar, axis=1) == 1).all()


def test_the_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    maps, sharpness, gaps = (rng.normal(size=shape) for shape in ((2, 3, 3), (2, 1), (2, 10, 3)))

    def loss(maps, sharpness):
        squares = np.square(gaps @ maps.mT).sum(axis=2) + 0.02
        return np.log1p((squares[:, ::2] / squares[:, 1::2]) ** np.exp(sharpness)).sum()

    step = [1e-7 * rng.normal(size=part.shape) for part in (maps, sharpness)]
    change = sum(
        np.vdot(*both) for both in zip(ranking_gradients(maps, sharpness, gaps), step, strict=True)
    )
    assert loss(maps + step[0], sharpness + step[1]) - loss(maps, sharpness) == pytest.approx(
        change, rel=1e-4
    )
