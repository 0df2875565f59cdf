"""The metric for search, from labels, pairs and grades, and the scores that it reports."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from every_learner import assert_same_distances, pairs_of
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.stats import sem
from sklearn.decomposition import PCA
from sklearn.metrics import ndcg_score
from sklearn.metrics.pairwise import cosine_similarity

import nearwise as nw
from nearwise._cli import main
from nearwise._math.ranking_scores import ndcg, recall
from nearwise._metrics.auto import search_trials
from nearwise._metrics.auto.ranking import ranking_loss


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr(search_trials, "_STEPS", (8, 24))


def topics(n_rows=400, seed=0):
    """Ten topics, hidden by four loud directions that no column shows alone."""
    fixed, rng = np.random.default_rng(99), np.random.default_rng(seed)
    y = np.arange(n_rows) % 10
    X = fixed.normal(size=(10, 16))[y] + 0.5 * rng.normal(size=(n_rows, 16))
    X[:, :4] += 6 * rng.normal(size=(n_rows, 4))
    return (X @ np.linalg.qr(fixed.normal(size=(16, 16)))[0]).astype(np.float32), y


def answered(count, seed):
    """Documents, then a query for each that differs from it mostly in four columns."""
    rng = np.random.default_rng(seed)
    documents = rng.normal(size=(count, 16))
    noise = rng.normal(size=(count, 16)) * np.repeat([4, 0.3], [4, 12])
    grades = [(count + row, row, 1) for row in range(count)]
    return np.vstack([documents, documents + noise]), grades


def for_search(**settings):
    return nw.AutoMetric(linear=True, task="search", **{"random_state": 0} | settings)


def top_hit(transform):
    (X, y), (new, truth) = topics(), topics(seed=1)
    return np.mean(y[cdist(transform(new), transform(X)).argmin(axis=1)] == truth)


@pytest.mark.parametrize("told", ["labels", "some labels", "numbers", "pairs", "triplets"])
def test_new_queries_find_their_topic(told):
    X, y = topics()
    rows = np.arange(len(y))
    supervision = {
        "labels": {"y": y},
        "some labels": {"y": np.where(rows < 200, y, np.nan)},
        "numbers": {"y": y + np.random.default_rng(0).uniform(0, 0.1, len(y))},
        "pairs": {"pairs": pairs_of(y, 400)},
        "triplets": {
            "comparisons": nw.Comparisons(np.c_[rows, rows + 10, rows + 1] % 400, n_rows=400)
        },
    }[told]
    metric = for_search(n_components=8).fit(X, **supervision)
    assert metric.components_.shape == (8, 16)
    assert top_hit(metric.transform) > 0.95 > 0.8 > top_hit(np.asarray)


def test_grades_teach_what_holds_for_documents_never_seen():
    (X, grades), new = answered(200, 0), answered(200, 1)[0]
    metric = for_search().fit(X, comparisons=nw.Comparisons.from_grades(grades, n_rows=400))
    raw, learned = (
        np.mean(cdist(points[200:], points[:200]).argmin(axis=1) == np.arange(200))
        for points in (new, metric.transform(new))
    )
    assert learned > 0.95 > 0.7 > raw
    scores = metric.retrieval_scores_
    assert scores["n_queries"] == 200
    assert scores["learned"]["ndcg@10"] > scores["cosine"]["ndcg@10"] + 0.1


def test_every_query_is_scored_once_as_scikit_learn_would():
    X, grades = answered(60, 0)
    X[0] = 0  # an empty document is at a right angle to every query
    grades += [(60 + row, row + 1, 0.5) for row in range(30)]
    judged = nw.Comparisons.from_grades(grades, n_rows=120)
    scores = for_search().fit(X, comparisons=judged).retrieval_scores_
    gains, closeness = np.zeros((60, 60)), cosine_similarity(X[60:], X[:60])
    for query, document, grade in grades:
        gains[query - 60, document] = grade
    first = np.take_along_axis(gains, (-closeness).argsort()[:, :10], axis=1) > 0
    each = {
        "ndcg@10": [ndcg_score([g], [c], k=10) for g, c in zip(gains, closeness, strict=True)],
        "top_hit": first[:, 0],
        "recall@10": first.sum(axis=1) / (gains > 0).sum(axis=1),
    }
    assert scores["n_queries"] == 60
    for name, values in each.items():
        assert scores["cosine"][name] == pytest.approx(np.mean(values))
        assert scores["standard_error"]["cosine"][name] == pytest.approx(sem(values))
        assert scores["gain"][name] == pytest.approx(scores["learned"][name] - np.mean(values))


def test_answers_learned_by_heart_do_not_raise_the_score():
    X = np.random.default_rng(0).normal(size=(120, 60))
    judged = nw.Comparisons.from_grades([(60 + row, row, 1) for row in range(60)], n_rows=120)
    assert for_search().fit(X, comparisons=judged).retrieval_scores_["learned"]["top_hit"] < 0.1


def test_copies_do_not_answer_each_other():
    X, y = np.random.default_rng(0).normal(size=(100, 12)), np.arange(100) % 10
    with pytest.warns(nw.NearwiseWarning, match="100 of the 200 rows are copies"):
        twice = for_search().fit(np.tile(X, (2, 1)), np.tile(y, 2)).retrieval_scores_
    hit, error = twice["cosine"]["top_hit"], twice["standard_error"]["cosine"]["top_hit"]
    assert max(hit, twice["learned"]["top_hit"]) < 0.25
    assert error == pytest.approx(np.sqrt(hit * (1 - hit) / 99))  # of 100 rows, not 200


def test_a_few_pairs_do_not_silence_many_labels():
    X, y = topics()
    metric = for_search().fit(X, y, pairs=nw.Pairs([(0, 10), (1, 11)], n_rows=400))
    assert metric.retrieval_scores_["n_queries"] == 400
    assert top_hit(metric.transform) > 0.95


def test_groups_keep_repeated_rows_from_flattering_the_score():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(150, 12)).repeat(4, axis=0), (np.arange(150) % 10).repeat(4)
    X += 0.01 * rng.normal(size=X.shape)
    assert for_search().fit(X, y).retrieval_scores_["learned"]["top_hit"] > 0.9
    honest = for_search().fit(X, y, groups=np.arange(600) // 4).retrieval_scores_
    assert honest["learned"]["top_hit"] < 0.4


def test_with_no_supervision_the_map_is_the_principal_axes():
    X = topics()[0]
    metric = for_search(n_components=3).fit(X)
    assert metric.retrieval_scores_ is None
    ours, theirs = metric.transform(X), PCA(3).fit_transform(X)
    assert_same_distances(ours * theirs.std(axis=0)[0] / ours.std(axis=0)[0], theirs, 1e-4)


def test_threads_units_and_sparse_input():
    X, y = topics()
    first = for_search(n_jobs=1).fit(X, y)
    np.testing.assert_array_equal(for_search(n_jobs=2).fit(X, y).components_, first.components_)
    units = np.logspace(-3, 3, 16)
    uneven = for_search().fit(X * units, y)
    assert top_hit(lambda rows: uneven.transform(rows * units)) > 0.95
    stored = for_search().fit(sparse.csr_array(X), y)
    assert top_hit(stored.transform) > 0.95
    assert stored.retrieval_scores_["cosine"] == pytest.approx(first.retrieval_scores_["cosine"])


def test_too_few_queries_give_a_map_and_no_score_and_none_are_refused():
    X, y = topics(14)
    y = y.astype(str)
    with pytest.warns(nw.NearwiseWarning, match="judged queries cannot be tested"):
        metric = for_search(n_components=4).fit(X, y)
    assert metric.retrieval_scores_ is None
    assert np.linalg.matrix_rank(metric.components_) == 4
    with pytest.raises(ValueError, match="not within one group"):
        for_search().fit(X, y, groups=y)
    with pytest.raises(ValueError, match="n_components=17"):
        for_search(n_components=17).fit(X, y)


@pytest.mark.parametrize("seed", range(3))
def test_the_gradient_against_finite_differences(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(13, 3))
    known = rng.integers(3, size=(5, 8)) * (np.arange(5) > 0)[:, None], rng.random((5, 8)) < 0.2
    weight = rng.random(5)

    def loss(flat):
        return ranking_loss(*np.split(flat.reshape(-1, 3), [5]), *known, weight)

    numeric = approx_fprime(points.ravel(), lambda flat: loss(flat)[0], 1e-7)
    np.testing.assert_allclose(np.vstack(loss(points)[1:]).ravel(), numeric, atol=1e-5)


def test_graded_scores_against_scikit_learn():
    rng = np.random.default_rng(0)
    gains = np.c_[rng.integers(4, size=(20, 29)) * (rng.random((20, 29)) < 0.2), np.ones(20)]
    found, best = gains[:, :10], -np.sort(-gains)[:, :10]
    in_order = np.tile(-np.arange(30), (20, 1))
    assert ndcg(found, best).mean() == pytest.approx(ndcg_score(gains, in_order, k=10))
    assert recall(np.array([[0, 2, 0]]), np.array([[3, 2, 0]])) == 0.5


def run(line):
    result = CliRunner().invoke(main, line, catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stderr


def test_the_command_from_an_array_to_an_export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = topics()
    np.save("vectors.npy", X.astype(np.float16))
    pd.DataFrame({"intent": [f"topic {label}" for label in y]}).to_csv("intents.csv", index=False)
    said = run("fit vectors.npy --labels intents.csv --task search --components 8 -o model.nw")
    assert "nDCG@10" in said and "raw cosine" in said
    run("transform model.nw vectors.npy -o points.npy")
    run("export model.nw -o metric.npz")
    with np.load("metric.npz") as arrays:
        components = arrays["components"]
    np.testing.assert_allclose(np.load("points.npy"), X @ components.T, atol=0.02)
    assert top_hit(lambda rows: rows @ components.T) > 0.95


def test_the_command_from_vectors_in_parquet_and_a_file_of_grades(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, grades = answered(100, 0)
    ids = [f"{999 - row:04}" for row in range(200)]
    pd.DataFrame({"text": ids, "vector": list(X)}).to_parquet("texts.parquet")
    named = [(ids[query], ids[document], grade) for query, document, grade in grades]
    pd.DataFrame(named, columns=["Query", "Document", "Grade"]).to_csv("grades.csv", index=False)
    assert "100 held-out queries" in run("fit texts.parquet --id text --grades grades.csv -o m.nw")
    run("neighbors m.nw texts.parquet -k 3 -o found.csv")
    found = pd.read_csv("found.csv", dtype=str)
    assert set(found["neighbor_id"]) <= set(ids[:100])
    assert np.mean(found["neighbor_id"][300::3] == ids[:100]) > 0.95
