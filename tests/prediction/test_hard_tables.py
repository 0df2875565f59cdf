"""Tables that tempt a predictor to be sure, or wrong, in silence."""

import importlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearwise as nw

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::nearwise.NearwiseWarning")


@pytest.fixture
def simulation(monkeypatch):
    """``benchmarks/trust.py``, whose full run takes the default metric and more seeds."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("trust")


def said(text):
    return pytest.warns(nw.NearwiseWarning, match=text)


def table(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=list("abc"))
    return X, (2 * X.a + X.b + rng.normal(0, 0.5, n_rows)).to_numpy()


def regressor():
    return nw.MetricRegressor(nw.LFDA(), random_state=0)


def classifier(**settings):
    return nw.MetricClassifier(nw.LFDA(), random_state=0, **settings)


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@pytest.mark.parametrize(
    "hardship",
    [
        "pasted twice",
        "uneven weights",
        "one heavy row",
        "a skewed target",
        "the main column missing",
    ],
)
def test_intervals_cover(simulation, hardship):
    shares = [simulation.coverage(hardship, seed, metric=nw.LFDA()) for seed in range(3)]
    assert 0.86 <= np.mean(shares) <= 0.94


def test_the_defaults_intervals_cover_on_a_table_pasted_twice(simulation):
    assert 0.83 <= simulation.coverage("pasted twice", 0, n_rows=150) <= 0.97


@pytest.mark.parametrize("arrangement", ["pasted twice", "sorted by class"])
def test_coin_flips_score_as_chance(simulation, arrangement):
    auc, error = simulation.coin_flip_auc(arrangement, 0, flags=["--method", "lfda"])
    assert 0.03 < error < 0.07 and abs(auc - 0.5) < 3 * error


def test_copies_are_counted():
    X, y = table(60)
    with said("60"):
        regressor().fit(pd.concat([X, X]), np.tile(y, 2))


@pytest.mark.parametrize("rule, n_rows", [("vote", 1500), ("kriging", 4500)])
def test_tied_rows_sorted_by_class_get_their_share(rule, n_rows):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"smokes": rng.random(n_rows) < 0.5, "old": rng.random(n_rows) < 0.1})
    y = (rng.random(n_rows) < 0.2 + 0.2 * X.smokes).astype(int)
    order = np.argsort(y, kind="stable")
    model = classifier(rule=rule).fit(X.iloc[order], y.iloc[order])
    found = model.predict_proba(pd.DataFrame({"smokes": [False, True], "old": False}))[:, 1]
    np.testing.assert_allclose(found, y[~X.old].groupby(X.smokes).mean(), atol=0.03)


@pytest.mark.parametrize("metric", [nw.LFDA(), nw.AutoMetric(linear=True)], ids=["lfda", "auto"])
def test_one_wild_cell_is_named_and_changes_little(metric):
    (X, y), (new, truth) = table(120), table(500, 1)
    X.loc[7, "a"] = 9999
    with said("'a' holds '9999' in row 7"):
        model = nw.MetricRegressor(metric, random_state=0).fit(X, y)
    assert rmse(model, new, truth) < 0.85  # the noise is 0.5, and 2.06 without the column


def test_one_wild_cell_leaves_the_clusters(links):
    kinds, noise = np.arange(200) % 4, np.random.default_rng(0).normal(size=(200, 3))
    X = noise + np.column_stack([9 * (kinds % 2), 9 * (kinds // 2), 0 * kinds])
    pairs = links(kinds, 40)
    X[pairs.similar[0, 0], 0] = 9999
    with said("9999"):
        assert nw.MetricClustering(random_state=0).fit(X, pairs=pairs).n_clusters_ == 4


def test_a_wild_cell_among_flags_is_named():
    X, y = table(200)
    X["flag"] = np.where(np.arange(200) < 12, 1, 0)
    X.loc[50, "flag"] = 9999
    with said("'flag' holds '9999' in row 50"):
        regressor().fit(X, y)


def test_one_wild_target_is_named_and_moves_neither_rows_nor_the_score():
    (X, y), (new, truth) = table(120), table(500, 1)
    wild = np.where(np.arange(120) == 3, 9999, y)
    with said("'9999' in row 3"):
        model = regressor().fit(X, wild)
    assert rmse(model, new, truth) < 1.5 * rmse(regressor().fit(X, y), new, truth)
    assert nw.evaluate(model, X, wild).score[0] < 1.5


def test_a_heavy_tailed_target_keeps_its_mean():
    X, y = table(400)[0], np.random.default_rng(1).lognormal(sigma=1.5, size=400)
    assert regressor().fit(X, y).predict(table(500, 2)[0]).mean() == pytest.approx(y.mean(), 0.15)


def test_a_new_gap_costs_what_its_column_was_worth():
    (X, y), new = table(200), table(100, 1)[0]
    numbers, classes = regressor().fit(X, y), classifier().fit(X, y > 0)
    with said("'a' is empty in some rows"):
        asked = [new, new.assign(c=np.nan), new.assign(a=np.nan), new * np.nan]
        widths = [np.ptp(numbers.predict_interval(rows), axis=1).mean() for rows in asked]
    sureness = [classes.predict_proba(rows).max(axis=1).mean() for rows in asked]
    assert widths[1] < 1.25 * widths[0] and 2 * widths[0] < widths[2] < widths[3]
    assert sureness[1] > sureness[0] - 0.03 and sureness[3] < sureness[2] < sureness[0] - 0.15
    assert numbers.is_far(asked[3]).all() and numbers.is_far(asked[1]).mean() < 0.1


def test_a_column_that_no_case_has_is_named_and_its_rows_are_far():
    X, y = table(120)
    is_lab = np.arange(120) % 3 == 0
    X["glucose"] = np.where(is_lab, 6 + X.c, np.nan)
    with said("'glucose' is empty in every row that has a target"):
        model = classifier().fit(X, np.where(is_lab, np.nan, y > 0))
    far = model.is_far(X)
    assert far[is_lab].all() and not far[~is_lab].any()


def test_intervals_of_counts_lean_upward_and_stop_at_zero():
    X, y = table(900)
    counts = np.random.default_rng(1).negative_binomial(1, 1 / (1 + np.exp(y / 4)))
    model = regressor().fit(X[:600], counts[:600])
    (low, high), middle = model.predict_interval(X[600:]).T, model.predict(X[600:])
    assert low.min() >= 0 and np.mean(high - middle) > 1.5 * np.mean(middle - low)
    assert np.mean((low <= counts[600:]) & (counts[600:] <= high)) > 0.86


def test_the_far_flag_has_the_false_alarms_that_were_asked_for():
    (X, y), new = table(600), table(3000, 1)[0]
    model = regressor().fit(X, y)
    for rate in (0.01, 0.05, 0.2):
        assert model.is_far(new, rate).mean() == pytest.approx(rate, abs=3 * np.sqrt(rate / 500))
    assert np.median(model.far_score(new)) == pytest.approx(0.5, abs=0.07)
    assert model.is_far(new.assign(a=new.a + 5)).mean() > 0.8


def test_intervals_from_dates_allow_for_drift_and_survive_a_removal():
    X, y = table(700)
    X["day"] = day = np.arange(700)
    y = y + 2 * np.sin(day / 25)

    def covered(model):
        low, high = model.predict_interval(X[600:]).T
        return np.mean((low <= y[600:]) & (y[600:] <= high))

    model = regressor().fit(X[:600], y[:600], dates=day[:600])
    assert covered(model) >= 0.8 and covered(model.remove_cases(ids=[590, 591])) >= 0.8
