"""With few judgements the default is no worse than plain distance, and says what it kept."""

import logging

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist, pdist
from scipy.special import log_softmax
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import paired_euclidean_distances
from sklearn.preprocessing import normalize

import nearwise as nw
from nearwise._metrics.auto import shrinkage
from nearwise._metrics.auto.narrowing import neighbor_gradients
from nearwise._metrics.auto.plain import PlainDistance

pytestmark = pytest.mark.filterwarnings("ignore::nearwise.NearwiseWarning")
N = 400  # things, of which rows i and N + i are two records


def words(n_columns=1500):
    """TF-IDF of records that share about half their words, drawn by Zipf's law."""
    rng, chance = np.random.default_rng(0), 1 / np.arange(5, n_columns + 5)
    own, drawn = (rng.choice(n_columns, (k * N, 12), p=chance / chance.sum()) for k in (1, 2))
    used = np.where(rng.random(drawn.shape) < 0.55, np.tile(own, (2, 1)), drawn)
    cells = np.ones(used.size), (np.arange(2 * N).repeat(12), used.ravel())
    return TfidfTransformer().fit_transform(sparse.csr_array(cells, shape=(2 * N, n_columns)))


def embeddings(n_columns=200):
    """Vectors of unit length, whose columns' spreads differ fivefold."""
    rng = np.random.default_rng(0)
    X = np.tile(rng.normal(size=(N, n_columns)), (2, 1)) + 1.8 * rng.normal(size=(2 * N, n_columns))
    return normalize(X * np.geomspace(1, 0.2, n_columns))


def measurements():
    """A wide table in unlike units, whose columns all tell as much."""
    X = embeddings(300)
    return (X / X.std(axis=0) + 9) * np.logspace(-3, 3, 300)


def standardised(X):
    return X / X.std(axis=0)


def auc(points):
    """On the later half of the things, which are never judged; and Hanley and McNeil's error."""
    new = np.arange(N // 2, N)
    near, far = (
        paired_euclidean_distances(points[new], points[N + np.roll(new, by)]) for by in (0, 1)
    )
    area = roc_auc_score(np.repeat([0, 1], len(new)), np.append(near, far))
    spread = area / (2 - area) + 2 * area**2 / (1 + area) - 2 * area**2
    return area, np.sqrt(spread / len(new))


def top_hit(points):
    return np.mean(cdist(points[N + N // 2 :], points[:N]).argmin(axis=1) == np.arange(N // 2, N))


def judgements(kind, count, seed=0):
    rng = np.random.default_rng(seed)
    things = rng.choice(N // 2, min(count, N // 2), replace=False)
    rivals = (things + rng.integers(1, N // 2, len(things))) % (N // 2)
    if kind == "triplets":
        return {"comparisons": nw.Comparisons(np.c_[N + things, things, rivals], n_rows=2 * N)}
    near, far = (np.c_[N + things, other][: count // 2] for other in (things, rivals))
    if kind == "pairs":
        return {"pairs": nw.Pairs(near, far, n_rows=2 * N)}
    grades = np.c_[np.vstack([near, far]), np.repeat([1, 0], len(near))]
    return {"comparisons": nw.Comparisons.from_grades(grades, n_rows=2 * N)}


@pytest.mark.parametrize(
    ("table", "kind", "count", "task"),
    [
        (words, "pairs", 25, "predict"),
        (words, "pairs", 400, "predict"),
        (words, "triplets", 100, "predict"),
        (words, "grades", 50, "search"),
        (embeddings, "pairs", 50, "predict"),
        (embeddings, "grades", 200, "predict"),
        (embeddings, "pairs", 100, "search"),
        (measurements, "pairs", 100, "predict"),
        (measurements, "triplets", 25, "search"),
    ],
)
def test_never_a_standard_error_below_plain_distance(table, kind, count, task):
    X = table()
    plain, error = auc(standardised(X) if table is measurements else X)
    metric = nw.AutoMetric(task=task, random_state=0).fit(X, **judgements(kind, count))
    assert 0.9 < plain < 0.999
    assert auc(metric.transform(X))[0] > plain - error


def test_what_is_kept_is_the_users_own_distance_and_is_said(tmp_path):
    X = words()
    with pytest.warns(nw.NearwiseWarning, match="24 judgements .* plain distance is kept"):
        metric = nw.AutoMetric(random_state=0).fit(X, **judgements("pairs", 24))
    nw.save(metric, tmp_path / "metric.nw")
    unseen = np.flatnonzero(X.getnnz(axis=0) == 0)[:5]  # words that no training row has
    rows = np.vstack([X[:40].toarray(), np.eye(X.shape[1])[unseen]])
    ratios = pdist(nw.load(tmp_path / "metric.nw").transform(rows)) / pdist(rows)
    assert len(unseen) == 5 and ratios == pytest.approx(ratios[0])


def test_a_blend_beats_both_of_its_parts_and_is_said(caplog):
    rng, X = np.random.default_rng(0), embeddings(300)
    X[:, :3] = np.tile(rng.normal(size=(N, 3)), (2, 1)) + 0.9 * rng.normal(size=(2 * N, 3))
    X = np.hstack([X[:, :3] / 6, X[:, 3:], 0.35 * rng.normal(size=(2 * N, 2))])
    with caplog.at_level(logging.INFO, "nearwise"):
        metric = nw.AutoMetric(task="search", random_state=0).fit(X, **judgements("pairs", 400))
    share = metric.retrieval_scores_["plain_share"]
    assert share < 1 and top_hit(metric.transform(X)) > top_hit(X) + 0.05
    assert (f"{share:.0%} plain distance" in caplog.text) == (share > 0.1)


def test_a_few_telling_columns_are_still_found_among_vectors(links):
    X, y = np.random.default_rng(0).normal(size=(500, 150)), np.arange(500) % 2
    X[:, :2] = standardised(X[:, :2] + 3 * y[:, None] - 1.5)
    weights = np.diag(
        nw.AutoMetric(random_state=0).fit(X, pairs=links(y, 100)).get_mahalanobis_matrix()
    )
    assert weights[:2].min() > 10 * weights[2:].max()


def test_few_outputs_keep_more_than_principal_axes_and_their_cost_is_said():
    X = words()
    with pytest.warns(nw.NearwiseWarning, match="Narrowing costs accuracy: in 24 outputs"):
        metric = nw.AutoMetric(task="search", n_components=24, random_state=0)
        points = metric.fit(X, **judgements("grades", 80)).transform(X)
    assert points.shape == (2 * N, 24)
    assert top_hit(points) > top_hit(PCA(24, random_state=0).fit_transform(X)) + 0.05
    assert (
        metric.retrieval_scores_["narrowed"]["ndcg@10"]
        < metric.retrieval_scores_["cosine"]["ndcg@10"]
    )


@pytest.mark.parametrize(
    ("limit", "value", "width"), [("_MOST_OUTPUTS", 600, 600), ("_MOST_CELLS", 4e5, 133)]
)
def test_a_table_too_large_to_keep_whole_keeps_most_of_its_distance(
    monkeypatch, limit, value, width
):
    monkeypatch.setattr(shrinkage, limit, value)
    X = words()
    points = nw.AutoMetric(random_state=0).fit(X, **judgements("pairs", 24)).transform(X)
    assert points.shape[1] == width
    assert auc(points)[0] > auc(X)[0] - 0.03


def test_a_target_joins_the_plain_distance_that_pairs_keep():
    X = words()[:, :1100]
    y = X[:, :3].getnnz(axis=1) > 0
    points = (
        nw.AutoMetric(linear=True, random_state=0)
        .fit(X, y, **judgements("pairs", 100))
        .transform(X)
    )
    assert auc(points[:, :1100])[0] == pytest.approx(auc(X)[0], abs=0.02)
    assert roc_auc_score(y, cdist(points, points[~y].mean(axis=0)[None])[:, 0]) > 0.9


def test_rows_of_unlike_lengths_are_named():
    X = embeddings() * np.random.default_rng(1).uniform(0.2, 2, (2 * N, 1))
    with pytest.warns(nw.NearwiseWarning, match="Cosine ranks better"):
        nw.AutoMetric(task="search", random_state=0).fit(X, **judgements("grades", 100))


def test_a_column_of_vectors_keeps_its_unit_beside_measurements():
    rng = np.random.default_rng(0)
    vectors, age = rng.normal(size=(50, 20)) * np.linspace(0.2, 1, 20), rng.normal(60, 9, 50)
    frame = pd.DataFrame({"age": age, "note": list(vectors)})
    encoder = nw.AutoMetric().fit(frame).encoder_
    scale = PlainDistance.of(encoder.transform(frame), encoder.source).scale
    assert scale[1:] == pytest.approx(scale[1])
    assert 20 * scale[0] ** 2 * age.var() == pytest.approx(
        scale[1] ** 2 * vectors.var(axis=0).sum()
    )


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([5, 40, 130]), st.sampled_from([0.1, 1.0]))
def test_plain_distance_ignores_storage_and_standardises_a_price(seed, width, filled):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, width)) * (rng.random((60, width)) < filled)
    X[:, 0] = rng.normal(5e4, 1e4, 60)
    plain, stored = (PlainDistance.of(own, np.arange(width)) for own in (X, sparse.csr_matrix(X)))
    assert stored.scale == pytest.approx(plain.scale)
    assert plain.shared[1:].any() == (width == 130) and not plain.shared[0]
    points = X @ plain.matrix(width, rng).T
    assert points.var(axis=0).sum() == pytest.approx(1)
    ends = np.column_stack(np.triu_indices(60, 1))
    assert stored.squares(sparse.csr_matrix(X), ends) == pytest.approx(pdist(points) ** 2)


def test_the_narrowing_gradient_against_finite_differences():
    rng = np.random.default_rng(0)
    points, barred = rng.normal(size=(11, 3)), np.eye(4, 7, dtype=bool)
    wanted = normalize(rng.random((4, 7)) * ~barred, "l1")

    def loss(flat):
        squares = cdist(*np.split(flat.reshape(-1, 3), [4]), "sqeuclidean")
        return -np.sum(wanted * log_softmax(np.where(barred, -1e3, -squares), axis=1)) / 2

    found = np.vstack(neighbor_gradients(points[:4], points[4:], wanted, barred)).ravel()
    np.testing.assert_allclose(found, approx_fprime(points.ravel(), loss, 1e-7), atol=1e-5)
