"""Rules, similar cases and explanations, against scikit-learn and brute force."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from every_learner import table
from scipy.spatial.distance import cdist
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import StandardScaler

import nearwise as nw

X, Y = table(90, gap=1.5)
NEW = table(30, seed=1, gap=1.5)[0]
PLAIN = FrozenEstimator(StandardScaler(with_mean=False, with_std=False).fit(X))


def test_a_vote_is_scikit_learns():
    ours = nw.MetricClassifier(PLAIN, n_neighbors=7).fit(X, Y)
    theirs = KNeighborsClassifier(7).fit(X, Y)
    np.testing.assert_allclose(ours.predict_proba(NEW), theirs.predict_proba(NEW))
    for query in NEW, None:
        for mine, other in zip(ours.kneighbors(query), theirs.kneighbors(query), strict=True):
            np.testing.assert_allclose(mine, other, rtol=1e-5)


def test_the_count_of_neighbors_has_the_least_left_out_error():
    y = X[:, 0] + X[:, 1] ** 2
    chosen = nw.MetricRegressor(PLAIN, rule="vote", random_state=0).fit(X, y).n_neighbors_
    scoring = {"cv": LeaveOneOut(), "scoring": "neg_mean_squared_error"}
    scores = {
        k: cross_val_score(KNeighborsRegressor(k), X, y, **scoring).mean()
        for k in {1, 3, 10, chosen}
    }
    assert scores[chosen] == max(scores.values())


def test_the_lectures_rule_picks_the_class_that_is_nearest_on_average():
    model = nw.MetricClassifier(PLAIN, rule="mean_distance", random_state=0).fit(X, Y)
    means = [cdist(NEW, X[label == Y]).mean(axis=1) for label in range(3)]
    np.testing.assert_array_equal(model.predict(NEW), np.argmin(means, axis=0))


def test_kriging_is_the_closed_form():
    y = np.sin(X[:, 0])
    model = nw.MetricRegressor(PLAIN, random_state=0).fit(X, y)
    (kernel,) = model.ensemble_.members[0].models
    gram, across = (np.exp(-cdist(rows, X) / kernel.length) for rows in (X, NEW))
    solved = np.linalg.solve(gram + kernel.noise * np.eye(len(X)), y - y.mean())
    np.testing.assert_allclose(model.predict(NEW), y.mean() + across @ solved, atol=1e-3)


def assert_adds_up(model, rows, targets):
    whole, brief = model.explain(rows, None), model.explain(rows, 3)
    by_hand = targets[whole.positions].mean(axis=1)
    np.testing.assert_allclose(whole.baseline + by_hand, whole.score, atol=1e-9)
    np.testing.assert_allclose(whole.rest, 0, atol=1e-9)
    np.testing.assert_allclose(whole.weights, 1 / model.cohort_size_)
    total = brief.baseline + brief.contributions.sum(axis=1) + brief.rest
    np.testing.assert_allclose(total, whole.score, atol=1e-9)
    np.testing.assert_array_equal(brief.positions, whole.positions[:, :3])
    return whole


def test_the_defaults_explanations_add_up(classifier, regressor, train, new):
    rows = new["X"][:10]
    assert_adds_up(classifier, rows, train["outcome"][:, None] == classifier.classes_)
    parts = assert_adds_up(regressor, rows, train["level"][:, None])
    np.testing.assert_array_equal(parts.score[:, 0], regressor.predict(rows))


@pytest.mark.parametrize("rule", ["kriging", "vote", "mean_distance"])
def test_every_rules_explanations_add_up_with_weights_and_unlabelled_rows(rule):
    y = np.where(np.arange(90) % 7 == 0, np.nan, Y)
    weight = np.random.default_rng(0).uniform(0.2, 3, 90)
    model = nw.MetricClassifier(PLAIN, rule=rule, random_state=0).fit(X, y, weight)
    parts = assert_adds_up(model, NEW, y[:, None] == np.arange(3))
    assert (parts.positions % 7 != 0).all()


def test_an_explanation_names_the_columns_that_make_a_case_near(regressor, train, new):
    lines = regressor.explain(new["X"][:40], 1).to_frame()
    assert lines["near_in"].str.match("dose|ward").mean() > 0.9
    np.testing.assert_array_equal(lines["outcome"], train["level"][lines["position"]])


def test_added_cases_are_found_and_used_under_the_same_metric(regressor, train, new):
    rows = new["X"][:30].assign(dose=0.123, ward="east")
    grown = copy.deepcopy(regressor).add_cases(rows, np.full(30, 50.0))
    np.testing.assert_array_equal(grown.metric_.transform(rows), regressor.metric_.transform(rows))
    assert (grown.predict(rows) > regressor.predict(rows) + 10).all()
    usual = copy.deepcopy(regressor).add_cases(rows, regressor.predict(rows))
    assert (usual.kneighbors(rows, 1)[1].ravel() == len(train["X"]) + np.arange(30)).all()


def test_a_refused_addition_changes_nothing(classifier, new):
    with pytest.raises(ValueError, match="no class 'cured'"):
        classifier.add_cases(new["X"][:2], ["ill", "cured"])
    assert len(classifier.positions_) == 1000


def test_each_group_is_shown_once_and_never_the_querys_own():
    groups = np.array(list("abcdefghi"))[np.arange(90) % 9]
    model = nw.MetricNeighbors(PLAIN).fit(X, groups=groups)
    found = model.kneighbors(NEW, 4, False, groups=["a"] * 30, distinct_groups=True)
    for row, order in zip(found, cdist(NEW, X).argsort(axis=1), strict=True):
        firsts = {}
        for case in order[groups[order] != "a"]:
            firsts.setdefault(groups[case], case)
        assert list(row) == list(firsts.values())[:4]


def test_with_no_target_neighbors_are_by_standardised_distance():
    scaled = X * [1, 1e3, 1e-3, 5]
    standard = StandardScaler().fit_transform(scaled)
    expected = cdist(standard, standard).argsort(axis=1)[:, 1:6]
    np.testing.assert_array_equal(nw.MetricNeighbors().fit(scaled).kneighbors()[1], expected)


def test_a_fitted_metric_is_fitted_again_with_a_warning():
    with pytest.warns(nw.NearwiseWarning, match="FrozenEstimator"):
        nw.MetricNeighbors(nw.Covariance().fit(X)).fit(X)


def test_a_frozen_default_keeps_its_distances(classifier, train):
    rows = train["X"][:100]
    model = nw.MetricRegressor(FrozenEstimator(classifier.metric_)).fit(rows, train["level"][:100])
    np.testing.assert_array_equal(model.transform(rows), classifier.metric_.transform(rows))
    assert model.score(train["X"][100:], train["level"][100:]) > 0.6


@pytest.mark.parametrize(
    ("model", "y", "cause"),
    [
        (nw.MetricClassifier(), np.zeros(90), "one class"),
        (nw.MetricClassifier(), X[:, 0], "MetricRegressor"),
        (nw.MetricRegressor(), np.ones(90), "constant"),
        (nw.MetricRegressor(), np.r_[np.inf, X[1:, 0]], "inf"),
        (nw.MetricClassifier(n_neighbors=91), Y, "n_neighbors"),
        (nw.MetricClassifier(rule="best"), Y, "rule"),
        (nw.MetricClassifier(class_weight={7: 2}), Y, "class_weight"),
        (nw.MetricClassifier("nca"), Y, "metric must be a learner"),
    ],
)
def test_refusals_name_the_cause(model, y, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X, y)


def test_rows_one_by_one_get_the_answers_of_a_batch(monkeypatch):
    monkeypatch.setattr("nearwise._ensemble.settings.Settings.cell_size", 40)
    rows = np.random.default_rng(0).normal(size=(330, 3))
    model = nw.MetricRegressor(nw.Covariance(), rule="kriging")
    model.fit(rows[:200], np.sin(rows[:200]).sum(axis=1))
    for change in (
        lambda: model.add_cases(rows[200:300], rows[200:300, 0]),
        lambda: model.remove_cases([0, 1]),
    ):
        size, singly = (
            len(pickle.dumps(model.ensemble_)),
            [model.predict(row[None]) for row in rows[300:]],
        )
        np.testing.assert_allclose(np.concatenate(singly), model.predict(rows[300:]), atol=1e-9)
        assert len(pickle.dumps(model.ensemble_)) == size
        change()


def test_one_row_of_a_sparse_frame():
    rows = np.random.default_rng(0).poisson(0.4, size=(60, 5)).astype(float)
    frame = pd.DataFrame(rows).astype(pd.SparseDtype(float, 0))
    model = nw.MetricRegressor(random_state=0).fit(frame, rows[:, 0] + rows[:, 1] ** 2)
    np.testing.assert_allclose(model.predict(frame[:1]), model.predict(frame)[:1], atol=1e-4)


def test_one_row_that_repeats_some_cases_is_answered_as_in_a_batch():
    rng = np.random.default_rng(0)
    rows, own = rng.normal(size=(70, 3)), np.arange(180) % 60
    model = nw.MetricRegressor(random_state=0)
    y = rng.normal(size=60)
    with pytest.warns(nw.NearwiseWarning, match="copies"):
        model.fit(rows[own], y[own], sample_weight=rng.integers(1, 4, 180))
    np.testing.assert_allclose(model.predict(rows[:60]), y, atol=0.05)
    singly = [model.predict(row[None])[0] for row in rows[55:]]
    np.testing.assert_allclose(singly, model.predict(rows[55:]), atol=1e-5)
