"""The closed forms against their definitions, and what each classic learner promises."""

import tracemalloc

import numpy as np
import pytest
from every_learner import assert_same_distances, make, neighbor_error, pairs_of, table
from scipy.linalg import eigh
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_wine

import nearwise as nw
from nearwise._metrics.linear import scatters

REFINED = ("TsangKwok", "LMNN", "ITML", "LSML", "SDML", "SCML")
X, y = table(60, 4, gap=2)
X = X @ np.random.default_rng(1).normal(size=(4, 4)) + 5
WEIGHT = np.random.default_rng(2).uniform(0.5, 2, 60)


@pytest.mark.parametrize("weight", [None, WEIGHT])
def test_covariance_is_the_inverse_covariance(weight):
    M = nw.Covariance().fit(X, sample_weight=weight).get_mahalanobis_matrix()
    np.testing.assert_allclose(M, np.linalg.inv(np.cov(X.T, aweights=weight)))


def test_covariance_refuses_one_row_that_counts():
    with pytest.raises(ValueError, match="two rows"):
        nw.Covariance().fit(X, sample_weight=np.arange(60) == 0)


def test_rca_is_the_inverse_covariance_within_chunklets_or_classes():
    chunklets = [[0, 3, 6], [1, 4], [2, 5, 8, 11], list(range(12, 60, 3))]
    classes = [np.flatnonzero(y == label) for label in range(3)]
    for sets, given in [
        (chunklets, {"pairs": nw.Pairs.from_sets(chunklets, n_rows=60)}),
        (classes, {"y": y}),
    ]:
        centred = np.vstack([X[rows] - X[rows].mean(axis=0) for rows in sets])
        M = nw.RCA(ridge=0).fit(X, **given).get_mahalanobis_matrix()
        np.testing.assert_allclose(M, np.linalg.inv(centred.T @ centred / len(centred)))


def test_rca_counts_a_weak_link_between_chunklets_by_its_weight():
    def scatter(*sets):
        return sum(len(rows) * np.cov(X[rows].T, bias=True) for rows in sets)

    links = [(i, i + 1) for i in range(19)]
    pairs = nw.Pairs(links, n_rows=60, similar_weight=np.where(np.arange(19) == 9, 1, 10))
    M = nw.RCA(ridge=0).fit(X, pairs=pairs).get_mahalanobis_matrix()
    expected = 0.9 * scatter(range(10), range(10, 20)) + 0.1 * scatter(range(20))
    np.testing.assert_allclose(M, np.linalg.inv(expected / 20))


def test_rca_from_fewer_links_than_columns_does_not_blow_up_the_unseen_directions():
    rows, classes = load_wine(return_X_y=True)
    pairs = nw.Pairs([(0, 1), (2, 3), (60, 61), (62, 63), (140, 141), (142, 143)], n_rows=178)
    shrunk, bare = (nw.RCA(ridge=ridge).fit(rows, pairs=pairs) for ridge in (None, 1e-6))
    errors = [neighbor_error(metric.transform(rows), classes) for metric in (shrunk, bare)]
    assert errors[0] < 0.06 < errors[1]


def sugiyama_scatters(Z, weight, groups, k):
    same, allowed = y[:, None] == y, groups[:, None] != groups
    distances = cdist(Z, Z)
    reach = np.sort(np.where(same & allowed, distances, np.inf))[:, k - 1]
    affinity = np.exp(-(distances**2) / np.outer(reach, reach))
    total, size = weight.sum(), np.bincount(y, weight)[y]
    shares = np.where(same, affinity * (1 / total - 1 / size), 1 / total), same * affinity / size
    u, pairs = Z[:, None] - Z, allowed * np.outer(weight, weight) / (2 * total)
    return [np.einsum("ij,ijk,ijl->kl", share * pairs, u, u) for share in shares]


@pytest.mark.parametrize("embedding", ["weighted", "plain"])
@pytest.mark.parametrize(("weight", "groups"), [(np.ones(60), None), (WEIGHT, np.arange(60) % 10)])
def test_lfda_solves_sugiyamas_eigenproblem(embedding, weight, groups):
    Z = X / X.std(axis=0)
    own = np.arange(60) if groups is None else groups
    ratios, axes = eigh(*sugiyama_scatters(Z, weight, own, 7))
    expected = (axes * np.sqrt(ratios) if embedding == "weighted" else axes)[:, -2:]
    learner = nw.LFDA(n_neighbors=7, embedding=embedding, ridge=0, n_components=2)
    learner.fit(X, y, sample_weight=weight, groups=groups)
    assert_same_distances(learner.transform(X), Z @ expected)


def test_lfda_can_give_orthonormal_axes():
    axes = nw.LFDA(embedding="orthonormalized", n_components=2).fit(X, y).components_ * X.std(0)
    np.testing.assert_allclose(axes @ axes.T, np.eye(2), atol=1e-12)


def test_lfda_finds_a_class_that_lies_on_both_sides_of_another():
    rows, place = table(300, 4, gap=6)
    points = nw.LFDA(n_components=1).fit_transform(rows, place == 1)
    assert neighbor_error(points, place == 1) < 0.02


def test_lfda_on_a_sample_of_each_class_is_near_the_whole(monkeypatch):
    rows, classes = table(900, gap=2)
    whole = nw.LFDA(n_neighbors=900).fit_transform(rows, classes)
    monkeypatch.setattr(scatters, "MAX_ALIKE", 200)
    sampled = nw.LFDA(n_neighbors=900, random_state=0).fit_transform(rows, classes)
    assert not np.allclose(whole, sampled)
    assert_same_distances(whole, sampled, 0.1)


@pytest.mark.parametrize("name", [*REFINED, "LFDA", "RCA"])
def test_unscaled_wine_is_learned_from_half_its_rows(name):
    rows, classes = load_wine(return_X_y=True)
    points = make(name).fit(rows[::2], classes[::2]).transform(rows[1::2])
    assert neighbor_error(points, classes[1::2]) < 0.1 < neighbor_error(rows[1::2], classes[1::2])


def test_lfda_does_not_take_a_rare_flag_for_a_discriminant():
    rows, classes = table(150)
    rows = np.column_stack([rows, np.isin(np.arange(150), [40, 41])])
    parts = np.diag(nw.LFDA().fit(rows, classes).get_mahalanobis_matrix()) * rows.var(axis=0)
    assert parts[-1] < 0.1 * parts[0]


def test_the_values_of_a_rare_flag_start_one_apart():
    rows = np.column_stack([X, 7 + 50 * (np.arange(60) == 59)])
    M = make("LSML", regularization=1e9).fit(rows, y).get_mahalanobis_matrix()
    np.testing.assert_allclose(np.diag(M), 1 / np.r_[X.var(axis=0), 50**2], rtol=1e-4)


@pytest.mark.parametrize("name", ["TsangKwok", "ITML", "SDML", "LFDA"])
def test_a_pair_of_weight_two_counts_as_two_pairs(name):
    pairs, weight = pairs_of(y), np.r_[np.full(20, 2), np.ones(40)]
    twice = nw.Pairs([*pairs.similar, *pairs.similar[:20]], pairs.dissimilar, n_rows=60)
    weighted = nw.Pairs(pairs.similar, pairs.dissimilar, n_rows=60, similar_weight=weight)
    learner = make(name, **{} if name == "LFDA" else {"tol": 1e-6})
    twice, weighted, equal = (
        pdist(learner.fit(X, pairs=each).transform(X)) for each in (twice, weighted, pairs)
    )
    assert np.linalg.norm(weighted - twice) < 0.1 * np.linalg.norm(weighted - equal)


@pytest.mark.parametrize("name", [*REFINED, "LFDA", "RCA", "Covariance"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_no_array_is_rows_by_rows(name):
    rows, classes = table(10_000, gap=8)
    learner = make(name, **{"max_iter": 1} if name == "LMNN" else {})
    tracemalloc.start()
    try:
        learner.fit(rows, classes)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(rows) ** 2  # one byte for each two rows


@pytest.mark.parametrize(
    ("name", "argument", "value"),
    [
        ("TsangKwok", "nu", 0),
        ("TsangKwok", "pull", 1),
        ("LMNN", "push", 2),
        ("LMNN", "n_neighbors", 0),
        ("ITML", "quantiles", (0.9, 0.1)),
        ("ITML", "quantiles", 0.5),
        ("LSML", "regularization", 0),
        ("SDML", "balance", 1),
        ("SCML", "n_bases", 0),
        ("LFDA", "embedding", "other"),
        ("RCA", "ridge", -1),
    ],
)
def test_an_argument_out_of_range_is_refused_by_name(name, argument, value):
    with pytest.raises(ValueError, match=argument):
        make(name, **{argument: value}).fit(X, y)


def test_a_sparsity_that_leaves_no_direction_is_refused():
    with pytest.raises(ValueError, match="SCML found no metric"):
        make("SCML", sparsity=1e6).fit(X, y)
