"""The default rule: kriging, trees and a network, whose answer is still a weighted sum of cases."""

import copy
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score

import nearwise as nw
from nearwise._metrics.auto.members.features import PiecewiseLinear
from nearwise._metrics.auto.members.losses import output_loss
from nearwise._metrics.auto.members.training_set import TrainingSet
from nearwise._prediction.rules.blend import Blend
from nearwise._prediction.scorers.network import Layers
from nearwise._prediction.scorers.training import best_stage

pytestmark = pytest.mark.usefixtures("full_effort")


def accounts(n_rows, seed):
    """A step in the ratio of two long-tailed amounts, which no distance on the columns shows."""
    rng = np.random.default_rng(seed)
    size = rng.lognormal(0, 3, n_rows)
    ratio = rng.uniform(0.8, 1.2, n_rows)
    X = pd.DataFrame({"debt": size * ratio, "assets": size, "age": rng.normal(size=n_rows)})
    return X, 2.0 * (ratio > 1.05) + X["age"].to_numpy() + 0.3 * rng.normal(size=n_rows)


@pytest.fixture(scope="module")
def blended(full_effort):
    return nw.MetricRegressor(random_state=0).fit(*accounts(600, 0))


def test_the_blend_finds_a_ratio_that_kriging_alone_misses(blended):
    alone = nw.MetricRegressor(rule="kriging", random_state=0).fit(*accounts(600, 0))
    X, y = accounts(1000, 1)
    assert isinstance(blended.rule_, Blend)
    assert not isinstance(alone.rule_, Blend)
    assert 1 - blended.score(X, y) < 0.8 * (1 - alone.score(X, y))


def test_a_scorers_answer_is_ridge_regression_on_the_cases_scores(blended):
    y = accounts(600, 0)[1]
    for view in blended.rule_.views:
        peer = Ridge(alpha=0.1 * view.points.var()).fit(view.points.astype(float), y[view.rows])
        np.testing.assert_allclose(view.scores(np.eye(1))[0], peer.predict(np.eye(1)), rtol=1e-5)


@pytest.mark.parametrize("change", ["none", "add", "remove", "reload"])
def test_the_answer_is_the_sum_of_weights_times_outcomes(blended, change, tmp_path):
    model, y, new = copy.deepcopy(blended), accounts(600, 0)[1], accounts(20, 2)[0]
    if change == "add":
        more = accounts(50, 3)
        model, y = model.add_cases(*more), np.append(y, more[1])
    elif change == "remove":
        model.remove_cases(list(range(40)))
    elif change == "reload":
        nw.save(model, tmp_path / "model.nw")
        model = nw.load(tmp_path / "model.nw")
        np.testing.assert_array_equal(model.predict(new), blended.predict(new))
    parts = model.explain(new, n_cases=None)
    by_hand = parts.baseline[:, 0] + (parts.weights * y[parts.positions]).sum(axis=1)
    np.testing.assert_allclose(by_hand, model.predict(new), atol=1e-5)
    assert {*parts.positions[0]} == {*range(40 * (change == "remove"), len(y))}


def test_an_outcome_that_hangs_on_two_categories_together_is_learned():
    rng = np.random.default_rng(0)
    effects, (shop, item) = rng.normal(size=(20, 20)), rng.integers(20, size=(2, 2000))
    X = pd.DataFrame({"shop": [f"s{at}" for at in shop], "item": [f"i{at}" for at in item]})
    y = effects[shop, item] + 0.5 * rng.normal(size=len(X))
    model = nw.MetricRegressor(random_state=0).fit(X[:1500], y[:1500])
    assert model.score(X[1500:], y[1500:]) > 0.6  # the truth itself gives 0.8


def test_a_row_that_repeats_a_case_gets_its_outcome_and_a_new_row_does_not():
    rng = np.random.default_rng(0)
    X, y, new = rng.normal(size=(100, 3)), rng.normal(size=100), rng.normal(size=(50, 3))
    with pytest.warns(UserWarning, match="copies"):
        model = nw.MetricRegressor(random_state=0).fit(np.vstack([X, X]), np.append(y, y))
    assert r2_score(y, model.predict(X)) > 0.99
    assert model.predict(new).std() < 0.5
    parts = model.explain(X[:1], n_cases=None)
    assert {*parts.positions[0, :2]} == {0, 100}
    np.testing.assert_allclose(parts.baseline + parts.contributions.sum(axis=1), parts.score)
    assert abs(model.remove_cases([0, 100]).predict(X[:1]) - y[0]) > 1e-3


def test_many_classes_fit_beside_a_class_of_one_row(monkeypatch):
    monkeypatch.setattr("nearwise._metrics.auto.labelled._n_folds", lambda _: (3, 3))
    monkeypatch.setattr("nearwise._prediction.scorers.training.N_FOLDS", 3)
    rng = np.random.default_rng(0)
    centres, y = 3 * rng.normal(size=(151, 8)), np.append(np.repeat(np.arange(150), 2), 150)
    with warnings.catch_warnings(action="ignore"):
        model = nw.MetricClassifier(random_state=0)
        model.fit(centres[y] + 0.3 * rng.normal(size=(len(y), 8)), y)
    assert model.score(centres, np.arange(151)) > 0.97


def test_the_networks_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    X, labels, weight = rng.normal(size=(30, 3)), np.arange(30) % 3, rng.uniform(1, 2, 30)
    train = TrainingSet(X, PiecewiseLinear.fit(X), X, labels, weight, None, 3)
    layers, features = Layers(train, rng), train.features(slice(None))
    masks = [1.0 * (rng.random((30, len(bias))) > 0.2) for bias in layers.parameters[4:6]]

    def loss():
        return output_loss(layers.forward(features, masks), labels, weight)

    for part, gradient in zip(layers.parameters, layers.backward(loss()[1]), strict=True):
        step, before = 1e-7 * rng.normal(size=part.shape), loss()[0]
        part += step
        assert loss()[0] - before == pytest.approx((gradient * step).sum(), rel=1e-2, abs=1e-13)
        part -= step


def test_training_stops_where_the_folds_together_do_best():
    assert best_stage([np.array([5, 3, 4.0]), np.array([5, 4, 2, 1, 3.0])]) == 3


def test_a_table_too_large_to_bag_is_calibrated_on_the_rows_that_the_metric_held_out(monkeypatch):
    monkeypatch.setattr("nearwise._metrics.auto.labelled._n_folds", lambda _: (5, 1))
    monkeypatch.setattr("nearwise._prediction.scorers.training._MOST_BAGGED", 0)
    monkeypatch.setattr("nearwise._math.kriging.MOST_TRIED", 150)  # fewer than are held out
    model = nw.MetricRegressor(random_state=0).fit(*accounts(1000, 0))
    X, y = accounts(1000, 1)
    low, high = model.predict_interval(X).T
    assert len(model.rule_.views[0].rows) == 200
    assert 0.85 < np.mean((low <= y) & (y <= high)) < 0.95


def test_trees_that_are_far_behind_kriging_are_not_trained(monkeypatch):
    monkeypatch.setattr("nearwise._prediction.scorers.training.boost", pytest.fail)
    X = np.random.default_rng(0).normal(size=(800, 4))
    y = np.sin(X.sum(axis=1))
    assert nw.MetricRegressor(random_state=0).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.9


def test_neighbours_mostly_survive_another_seed(train, new):
    models = (nw.MetricClassifier(rule="vote", random_state=seed) for seed in range(2))
    ours, theirs = (
        model.fit(train["X"], train["outcome"]).kneighbors(new["X"][:200], 5)[1] for model in models
    )
    assert np.mean([len({*a} & {*b}) for a, b in zip(ours, theirs, strict=True)]) > 3.8
