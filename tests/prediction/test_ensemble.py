"""What trees, a network, derived features and repeated rows add to kriging."""

import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import nearwise as nw
from nearwise._ensemble.boosting import Boosted


def accounts(n_rows, seed):
    """A step in the ratio of two long-tailed amounts, which no distance on the columns shows."""
    rng = np.random.default_rng(seed)
    size = rng.lognormal(0, 3, n_rows)
    ratio = rng.uniform(0.8, 1.2, n_rows)
    X = pd.DataFrame({"debt": size * ratio, "assets": size, "age": rng.normal(size=n_rows)})
    return X, 2.0 * (ratio > 1.05) + X["age"].to_numpy() + 0.3 * rng.normal(size=n_rows)


@pytest.fixture(scope="module")
def model():
    return nw.MetricRegressor(random_state=0).fit(*accounts(600, 0))


def test_a_ratio_is_found_that_kriging_alone_misses(model):
    alone = nw.MetricRegressor(rule="kriging", random_state=0).fit(*accounts(600, 0))
    X, y = accounts(1000, 1)
    assert 1 - model.score(X, y) < 0.8 * (1 - alone.score(X, y))


@pytest.mark.parametrize("change", ["add", "remove", "reload"])
def test_the_explanation_adds_up_to_the_answer_after_a_change(model, change, tmp_path):
    changed, y, new = copy.deepcopy(model), accounts(600, 0)[1], accounts(20, 2)[0]
    if change == "add":
        more = accounts(50, 3)
        changed, y = changed.add_cases(*more), np.append(y, more[1])
    elif change == "remove":
        changed.remove_cases(list(range(40)))
    else:
        nw.save(changed, tmp_path / "model.nw")
        changed = nw.load(tmp_path / "model.nw")
        np.testing.assert_array_equal(changed.predict(new), model.predict(new))
        pd.testing.assert_frame_equal(changed.cohort(new).cases, model.cohort(new).cases)
    parts = changed.explain(new, n_cases=None)
    by_hand = parts.baseline[:, 0] + y[parts.positions].mean(axis=1)
    np.testing.assert_allclose(by_hand, changed.predict(new), atol=1e-5)
    assert (parts.positions < 40).any() == (change != "remove")
    assert (parts.positions >= 600).any() == (change == "add")


def test_an_outcome_that_hangs_on_two_categories_together_is_learned_without_a_leak():
    rng = np.random.default_rng(0)
    effects, (shop, item) = rng.normal(size=(20, 20)), rng.integers(20, size=(2, 3000))
    X = pd.DataFrame({"shop": [f"s{at}" for at in shop], "item": [f"i{at}" for at in item]})
    y = effects[shop, item] + 0.5 * rng.normal(size=len(X))
    model = nw.MetricRegressor(random_state=0).fit(X[:1500], y[:1500])
    score, held_out = model.score(X[1500:], y[1500:]), model.held_out_answers()["prediction"]
    assert score > 0.6  # the truth itself gives 0.8
    assert r2_score(y[held_out.index], held_out) < score + 0.05


def test_a_row_that_repeats_a_case_gets_its_outcome_and_a_new_row_does_not():
    rng = np.random.default_rng(0)
    X, y, new = rng.normal(size=(100, 3)), rng.normal(size=100), rng.normal(size=(50, 3))
    with pytest.warns(UserWarning, match="copies"):
        model = nw.MetricRegressor(random_state=0).fit(np.vstack([X, X]), np.append(y, y))
    assert r2_score(y, model.predict(X)) > 0.99
    assert model.predict(new).std() < 0.5
    assert r2_score(np.append(y, y), model.held_out_answers()["prediction"]) < 0.1
    assert abs(model.remove_cases([0, 100]).predict(X[:1]) - y[0]) > 1e-2


@pytest.mark.filterwarnings("ignore::nearwise.NearwiseWarning")
def test_many_classes_fit_beside_a_class_of_one_row():
    rng = np.random.default_rng(0)
    centres, y = 3 * rng.normal(size=(151, 8)), np.append(np.repeat(np.arange(150), 2), 150)
    model = nw.MetricClassifier(random_state=0)
    model.fit(centres[y] + 0.3 * rng.normal(size=(len(y), 8)), y)
    assert model.score(centres, np.arange(151)) > 0.97


def test_rows_past_those_that_members_learn_from_are_cases_too(monkeypatch):
    learned = staticmethod(lambda n_columns: 400)
    monkeypatch.setattr("nearwise._ensemble.settings.Settings.n_learned_rows", learned)
    (old, known), (X, y) = accounts(1000, 0), accounts(1000, 1)
    model = nw.MetricRegressor(random_state=0).fit(old, known)
    low, high = model.predict_interval(X).T
    held_out = model.held_out_answers()["prediction"]
    assert len(held_out) == 400 and len(model.case_table()) == 1000
    assert r2_score(known[held_out.index], held_out) == pytest.approx(model.score(X, y), abs=0.05)
    assert 0.85 < np.mean((low <= y) & (y <= high)) < 0.95
    assert r2_score(y, model.cohort(X).summary["observed"]) > 0.8


def test_neighbours_mostly_survive_another_seed(classifier, train, new):
    other = nw.MetricClassifier(random_state=1).fit(train["X"], train["outcome"])
    ours, theirs = (model.kneighbors(new["X"][:200], 5)[1] for model in (classifier, other))
    assert np.mean([len({*a} & {*b}) for a, b in zip(ours, theirs, strict=True)]) > 3.8


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_the_trees_held_out_outputs_are_those_of_the_forest_that_is_kept(n_classes, monkeypatch):
    finish, gaps = Boosted.finish, []

    def compared(run, stage):
        done = finish(run, stage)
        direct = done.link(done.model.predict(run.held.scaled))
        gaps.append(np.abs(done.link(done.outputs) - direct).max())
        return done

    monkeypatch.setattr(Boosted, "finish", compared)
    X, y = accounts(320, 0)
    kind = nw.MetricClassifier if n_classes else nw.MetricRegressor
    kind(random_state=0).fit(X, pd.qcut(y, n_classes, labels=False) if n_classes else y)
    assert max(gaps) < 1e-5
