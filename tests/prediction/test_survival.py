"""Censored times, against scikit-survival and against simulations whose truth is known."""

import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import nearwise as nw
from nearwise._math.cox import RiskSets, fit_cox
from nearwise._math.survival_measures import concordance, integrated_brier


def cohort(n_rows, seed=0, risk=lambda X: X["age"] + 0.7 * (X["sex"] == "m")):
    """X, y, and the true log hazards. Times are tied, and about a third are censored."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=["age", "dose", "a", "b"])
    X["sex"] = rng.choice(["f", "m"], n_rows)
    logs = np.asarray(risk(X))
    ends, lost = rng.exponential(np.exp(-logs)), rng.exponential(2, n_rows)
    return X, pd.DataFrame({"event": ends < lost, "time": np.minimum(ends, lost).round(2)}), logs


X, Y, _ = cohort(500)
NEW, NEW_Y, NEW_LOGS = cohort(400, 1)
EVENT, TIME = Y["event"].to_numpy(), Y["time"].to_numpy()


@pytest.fixture(scope="module")
def model():
    return nw.MetricSurvival(random_state=0).fit(X, Y, ids=[f"p{at}" for at in range(500)])


def test_cox_is_scikit_survivals_and_a_weight_is_a_count():
    peer = pytest.importorskip("sksurv.linear_model").CoxPHSurvivalAnalysis(alpha=4.0, tol=1e-13)
    Z, counts = X.iloc[:, :4].to_numpy(), 1 + np.arange(500) % 3
    found = fit_cox(Z, RiskSets.of(TIME, EVENT, counts), 0.25, tolerance=1e-10).coefficients
    peer.fit(Z.repeat(counts, axis=0), Y.to_records(index=False).repeat(counts))
    np.testing.assert_allclose(found, peer.coef_, atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_concordance_counts_every_pair_and_its_influences_are_slopes(seed):
    rng = np.random.default_rng(seed)
    time, risk, event = rng.integers(12, size=60), rng.integers(7, size=60), rng.random(60) < 0.6
    weight = rng.uniform(0.5, 2, 60)
    first = event[:, None] & ((time[:, None] < time) | ((time[:, None] == time) & ~event))

    def by_pairs(weight):
        right = (np.sign(risk[:, None] - risk) + 1) / 2
        return np.average(right, weights=first * np.outer(weight, weight))

    found = concordance(time, event, risk, weight)
    assert found.value == pytest.approx(by_pairs(weight))
    moved = [by_pairs(weight * (1 + 1e-6 * step)) - found.value for step in np.eye(60)]
    np.testing.assert_allclose(found.influence, np.array(moved) / 1e-6, atol=1e-6)


def test_scikit_survivals_scorers_work_and_agree(model):
    metrics = pytest.importorskip("sksurv.metrics")
    y = NEW_Y.assign(time=NEW_Y["time"] + np.linspace(0, 1e-4, 400)).to_records(index=False)
    times = np.linspace(0.1, 1.5, 9)
    harrell = metrics.concordance_index_censored(y["event"], y["time"], model.predict(NEW))[0]
    assert model.score(NEW, y) == pytest.approx(harrell)
    scorer = metrics.as_integrated_brier_score_scorer(clone(model), times).fit(NEW, y)
    chances = scorer.estimator_.predict_survival(NEW, times)
    ours = integrated_brier(y["time"], y["event"], chances, times, np.ones(400))
    assert scorer.score(NEW, y) == pytest.approx(-ours.value)
    assert (
        metrics.as_concordance_index_ipcw_scorer(clone(model), 1.5).fit(NEW, y).score(NEW, y) > 0.7
    )


def test_curves_and_medians_are_near_the_truth(model):
    times = np.array([0.2, 1.0, 0.0, 0.5])
    truth = np.exp(-np.exp(NEW_LOGS)[:, None] * (times + 0.005))
    assert np.abs(model.predict_survival(NEW, times) - truth).mean() < 0.04
    medians, curves = model.predict_median(NEW), model.predict_survival_function(NEW)
    for median, curve in zip(medians, curves, strict=True):
        assert (np.diff(curve.y) <= 0).all()
        assert curve(median - 1e-6) > 0.5 and (np.isinf(median) or curve(median) <= 0.5)
    assert np.median(np.abs(np.log(medians / np.log(2)) + NEW_LOGS)) < 0.25
    with pytest.warns(nw.NearwiseWarning, match="No case was followed past"):
        table = model.predict_table(NEW, horizons=[1, 99])
    assert list(table) == ["prediction", "median", "risk_by_1", "risk_by_99"]


def test_columns_that_count_only_together_are_found():
    def risk(X):
        return X["age"] * X["dose"]

    (old, y, _), (new, _, logs) = cohort(800, 0, risk), cohort(400, 1, risk)
    model = nw.MetricSurvival(random_state=0).fit(old, y)
    assert np.corrcoef(model.predict(new), logs)[0, 1] > 0.9
    assert model.feature_importances_[:2].sum() > 0.75


def test_curves_may_cross():
    rng = np.random.default_rng(0)
    arm = np.arange(1200) % 2
    y = {"event": np.ones(1200, bool), "time": rng.weibull(np.where(arm, 3, 0.7))}
    model = nw.MetricSurvival(random_state=0).fit(arm[:, None], y)
    early, late = np.diff(model.predict_survival([[0], [1]], [0.5, 1.5]), axis=0)[0]
    assert early > 0.2 and late < -0.1  # in truth 0.34 and -0.23


@pytest.mark.parametrize("metric", [None, nw.NCA(random_state=0)])
def test_a_risk_is_a_weighted_sum_of_cases(metric):
    model = nw.MetricSurvival(metric, random_state=0).fit(X, Y, 1 + np.arange(500) % 3)
    parts = model.explain(NEW[:9], 7)
    np.testing.assert_allclose(parts.score[:, 0], model.predict(NEW[:9]))
    total = parts.baseline + parts.contributions.sum(axis=1) + parts.rest
    np.testing.assert_allclose(total, parts.score, atol=1e-7)
    np.testing.assert_array_equal(parts.outcomes, np.c_[TIME, EVENT][parts.positions])
    assert model.score(NEW, NEW_Y) > 0.72


def test_cases_come_and_go(model, tmp_path):
    gone = np.flatnonzero(EVENT)[:40]
    fewer = copy.deepcopy(model).remove_cases([f"p{at}" for at in gone])
    for held in fewer.rule_.landmarks.points, fewer.cases_.index.points:
        assert not np.isclose(held[:, None], model.transform(X.iloc[gone])).all(axis=2).any()
    assert (fewer.predict_survival(NEW, [1]) - model.predict_survival(NEW, [1])).mean() > 0.01
    nw.save(fewer.add_cases(X.iloc[gone], Y.iloc[gone]), tmp_path / "model.nw")
    again = nw.load(tmp_path / "model.nw").predict_survival(NEW, [1])
    np.testing.assert_allclose(again, model.predict_survival(NEW, [1]), atol=5e-3)
    assert list(model.similar_cases(NEW[:1]))[-2:] == ["time", "event"]


def test_every_form_of_the_target_is_one():
    words = Y["event"].map({True: "Dead", False: "alive"})
    forms = Y, np.c_[TIME, EVENT], Y.to_records(index=False), pd.DataFrame({"d": TIME, "s": words})
    first, *rest = (
        nw.MetricSurvival(random_state=0).fit(X[:80], y[:80]).predict(NEW) for y in forms
    )
    np.testing.assert_allclose(rest, [first] * 3)
    gappy = Y[:80].assign(time=Y["time"].mask(Y.index == 3))
    assert 3 not in nw.MetricSurvival().fit(X[:80], gappy).positions_


def test_any_learner_takes_scikit_survivals_array():
    finder = nw.MetricNeighbors(nw.NCA(random_state=0)).fit(X, Y.to_records(index=False))
    assert finder.feature_importances_.argmax() == 0


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (TIME, "columns 'event' and 'time'"),
        (Y.assign(event=EVENT + 1), "'1', '2', not just 0 and 1"),
        (Y.assign(event=False), "No case has had the event"),
        (Y.assign(time=TIME - 1), "0 or more"),
        (Y.assign(time=pd.Timestamp("2020-01-01")), "must be a duration"),
        (Y[:9], "inconsistent"),
    ],
)
def test_a_bad_target_is_refused(y, message):
    with pytest.raises(ValueError, match=message):
        nw.MetricSurvival().fit(X, y)


def test_a_regressor_does_not_take_censored_times_silently():
    with pytest.warns(nw.NearwiseWarning, match="look like a time and its event"):
        nw.MetricRegressor(nw.Covariance()).fit(X[:60], Y[:60])
    for fit in nw.MetricRegressor().fit, nw.MetricClassifier().fit, nw.compare:
        with pytest.raises(ValueError, match="use MetricSurvival"):
            fit(X, Y.to_records(index=False))


def test_held_out_scores_foretell_those_on_new_rows(model):
    scores = nw.evaluate(model, X, Y).set_index(["measure", "method"])["score"]
    assert scores["concordance", "learned metric"] == pytest.approx(
        model.score(NEW, NEW_Y), abs=0.04
    )
    assert scores["concordance", "Kaplan-Meier"] == pytest.approx(0.5)
    brier = scores["integrated Brier score"]
    assert brier["learned metric"] < 0.8 * brier["Kaplan-Meier"]
