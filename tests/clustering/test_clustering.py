import itertools
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.utils.estimator_checks import check_estimator

import nearwise as nw
from nearwise._clustering import count as count_module
from nearwise._clustering.count import silhouette

FACES = Path(__file__).parents[3] / "shared/data/tables/olivetti_faces.npz"


def cluster(X, pairs=None, n_clusters=None, y=None, **settings):
    return nw.MetricClustering(n_clusters, random_state=0, **settings).fit(X, y, pairs=pairs)


def n_broken(model):
    return len(model.broken_links_.similar) + len(model.broken_links_.dissimilar)


@pytest.mark.parametrize("n_groups", [2, 4, 7])
def test_links_reveal_groups_and_their_number(hidden, links, n_groups):
    X, y = hidden(n_groups=n_groups, n_noise=30)
    model = cluster(X, links(y, 50))
    assert model.n_clusters_ == n_groups
    assert adjusted_rand_score(y, model.labels_) > 0.93
    new, truth = hidden(n_groups=n_groups, n_noise=30, seed=1)
    assert adjusted_rand_score(truth, model.predict(new)) > 0.9


def test_the_links_choose_between_two_groupings(links):
    rng = np.random.default_rng(0)
    ways = rng.integers([2, 3], size=(150, 2))
    X = 8 * ways + rng.normal(size=ways.shape)
    for y in ways.T:
        assert adjusted_rand_score(y, cluster(X, links(y, 25)).labels_) > 0.97


def test_one_kind_of_link_or_none_is_enough(hidden, links):
    X, y = hidden(n_noise=0)
    both = links(y, 30)
    for pairs in (
        None,
        nw.Pairs(both.similar, n_rows=180),
        nw.Pairs([], both.dissimilar, n_rows=180),
    ):
        assert adjusted_rand_score(y, cluster(X, pairs).labels_) > 0.95


def test_a_row_in_no_link_is_placed_as_a_new_one(hidden, links):
    X, y = hidden()
    pairs = links(y, 20)
    model = cluster(X, pairs)
    free = np.setdiff1d(np.arange(len(y)), np.vstack([pairs.similar, pairs.dissimilar]))
    assert np.array_equal(model.predict(X)[free], model.labels_[free])
    assert (
        cdist(model.transform(X), model.cluster_centers_).argmin(1) == model.labels_
    ).mean() > 0.95


def test_known_classes_are_links(hidden):
    X, y = hidden()
    model = cluster(X, y=np.where(np.arange(len(y)) < 40, y, np.nan))
    assert np.array_equal(model.labels_[:40], y[:40])
    assert adjusted_rand_score(y, model.labels_) > 0.9


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(2, 14), st.integers(1, 6), st.integers(0, 1000), st.booleans())
def test_links_that_can_hold_do_whatever_the_rows(n_rows, n_groups, seed, known):
    rng = np.random.default_rng(seed)
    y = rng.integers(n_groups, size=n_rows)
    ends = rng.permutation(list(itertools.combinations(range(n_rows), 2)))[: 2 * n_rows]
    same = np.equal(*y[ends].T)
    X = rng.integers(3, size=(n_rows, 2)) + np.eye(n_rows, 2) / 2
    metric = FrozenEstimator(nw.Covariance().fit(X))
    pairs = nw.Pairs(ends[same], ends[~same], n_rows=n_rows)
    model = cluster(X, pairs, len(set(y)) if known else None, metric=metric)
    assert np.array_equal(np.equal(*model.labels_[ends].T), same)
    assert set(model.labels_) == set(range(len(set(y)) if known else model.n_clusters_))


def test_one_chain_may_join_every_row(hidden):
    X = hidden(20)[0]
    chain = np.column_stack([np.arange(19), np.arange(1, 20)])
    assert cluster(X, nw.Pairs(chain, n_rows=20)).n_clusters_ == 1
    with pytest.warns(nw.NearwiseWarning, match="2 link"):
        assert cluster(X, nw.Pairs(chain, n_rows=20), 3).n_clusters_ == 3


def test_one_row_is_one_cluster(hidden):
    X = hidden(20)[0]
    model = cluster(X[:1], metric=FrozenEstimator(nw.Covariance().fit(X)))
    assert model.labels_.tolist() == [0] and model.predict(X[:2]).tolist() == [0, 0]


def test_a_wrong_answer_is_the_link_that_gives_way(hidden, links):
    X, y = hidden(60)
    pairs = links(y, 120)
    with pytest.warns(nw.NearwiseWarning, match="chain"):
        pairs = nw.Pairs([*pairs.similar, (0, 1)], pairs.dissimilar, n_rows=60)
    with pytest.warns(nw.NearwiseWarning, match="1 link"):
        model = cluster(X, pairs)
    assert model.broken_links_.similar.tolist() == [[0, 1]]
    assert adjusted_rand_score(y, model.labels_) == 1


def test_too_few_clusters_break_the_fewest_links(hidden):
    X = hidden(30)[0]
    pairs = nw.Pairs([(0, 4)], [(0, 1), (1, 2), (0, 2)], n_rows=30)
    with pytest.warns(nw.NearwiseWarning, match="2 clusters"):
        assert n_broken(cluster(X, pairs, 2)) == 1


@pytest.mark.parametrize("count", [0, 2.5, 31])
def test_an_impossible_number_is_refused(hidden, count):
    with pytest.raises(ValueError, match="clusters"):
        cluster(hidden(30)[0], None, count)


def test_silhouette_is_scikit_learns(hidden):
    X, y = hidden(41)
    y[0] = 9
    assert silhouette(cdist(X, X), y) == pytest.approx(silhouette_score(X, y))


def test_a_raw_frame_is_saved_and_loaded(hidden, links, tmp_path):
    X, y = hidden(80)
    frame = pd.DataFrame(X).add_prefix("c").assign(ward=np.resize(["east", "west", None], 80))
    model = cluster(frame, links(y, 30))
    nw.save(model, tmp_path / "groups.nw")
    loaded = nw.load(tmp_path / "groups.nw")
    assert np.array_equal(loaded.predict(frame.iloc[:, ::-1]), model.predict(frame))
    assert np.array_equal(cluster(frame, links(y, 30), n_jobs=2).labels_, loaded.labels_)


def test_other_metrics_and_sparse_rows(hidden, links):
    X, y = hidden()
    for table, metric in ((X, nw.RCA()), (sparse.csr_array(X), None)):
        assert adjusted_rand_score(y, cluster(table, links(y, 90), metric=metric).labels_) > 0.9


def test_a_large_table_needs_little_memory(hidden, links):
    X, y = hidden(100_000, n_noise=3)
    pairs = links(y, 1500)
    tracemalloc.start()
    model = cluster(X, pairs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6
    assert (model.n_clusters_, n_broken(model)) == (4, 0)
    assert adjusted_rand_score(y, model.labels_) > 0.99


@pytest.mark.skipif(not FACES.exists(), reason="the faces are not in ../shared")
def test_the_faces(links):
    faces = np.load(FACES)
    model = cluster(faces["images"].reshape(400, -1), links(faces["target"], 300))
    assert 36 <= model.n_clusters_ <= 44
    assert adjusted_rand_score(faces["target"], model.labels_) >= 0.95


def test_scikit_learns_checks():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        check_estimator(nw.MetricClustering(metric=nw.Covariance(), random_state=0))


def test_many_small_entities_do_not_collapse_and_the_matcher_is_named():
    rng = np.random.default_rng(0)
    y = np.arange(180) // 3
    X = rng.normal(size=(60, 20))[y] + rng.normal(0, 0.3, (180, 20))
    X[:3] += 30  # three rows far from the rest make two clusters look well separated
    ends = np.arange(120).reshape(40, 3)
    pairs = nw.Pairs(ends[:, :2], np.column_stack([ends[:-1, 0], ends[1:, 2]]), n_rows=180)
    with pytest.warns(nw.NearwiseWarning, match="few rows to each.*RecordMatcher"):
        model = nw.MetricClustering(random_state=0).fit(X, pairs=pairs)
    assert adjusted_rand_score(y, model.labels_) > 0.8


@pytest.mark.parametrize(
    ("costs", "silhouettes", "expected"),
    [
        ((0, 3), (0.1, 0.35), 40),  # the links can hardly tell, and the many are far better apart
        ((0, 3), (0.1, 0.2), 4),
        ((0, 5), (0.1, 0.9), 4),  # the links can tell
        ((3, 0), (0.9, 0.1), 40),  # fewer clusters get no such room
    ],
)
def test_many_clusters_win_where_the_links_cannot_tell(costs, silhouettes, expected):
    each = zip((4, 40), costs, silhouettes, strict=True)
    trials = {
        n: count_module._Candidate(None, np.zeros(1), cost, apart, 0) for n, cost, apart in each
    }
    assert count_module._best(trials) == expected
