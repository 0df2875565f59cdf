"""The measures of risks, against other libraries and against finite differences."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression

from nearwise._math import measures
from nearwise._math.forecasts import CensoredForecast, Forecast
from nearwise._math.survival_measures import concordance, integrated_brier

HORIZON, THRESHOLDS = 1.0, [0.2, 0.4, 0.6]


def cohort(n_rows=300, *, competes=False, late=False, tied=False):
    rng = np.random.default_rng(0)
    x, entry = rng.normal(size=n_rows), late * rng.uniform(-0.5, 0.7, n_rows).clip(0)
    ends = rng.exponential([3, 1.5, 3 if competes else 1e9], (n_rows, 3))
    ends[:, 1] /= np.exp(x)
    time, entry = entry + ends.min(axis=1), entry.round(1) if tied else entry
    time = np.ceil(time * 10 + 0.5) / 10 + 0.01 if tied else time
    return expit(0.8 * x - 0.2).round(2 if tied else 12), time, ends.argmin(axis=1), entry


def censored(risk, time, cause, entry, weight=None):
    weight, happened = np.ones(len(time)) if weight is None else weight, cause == 1
    told = HORIZON, time, cause, entry, cause.max() > 1, risk * time
    return CensoredForecast(risk, happened & (time <= HORIZON), weight, *told)


def test_censored_times_against_scikit_survival():
    metrics = pytest.importorskip("sksurv.metrics")
    from sksurv.linear_model import CoxPHSurvivalAnalysis
    from sksurv.util import Surv

    risk, time, cause, _ = drawn = cohort()
    ours, y = censored(*drawn), Surv.from_arrays(cause == 1, time)
    assert ours.brier().value == pytest.approx(metrics.brier_score(y, y, 1 - risk, HORIZON)[1][0])
    assert ours.auc().value == pytest.approx(metrics.cumulative_dynamic_auc(y, y, risk, HORIZON)[1])
    cox = CoxPHSurvivalAnalysis().fit(np.log(-np.log(1 - risk))[:, None], y)
    assert ours.slope().value == pytest.approx(cox.coef_[0])
    times = np.array([0.2, 0.5, 1.5])
    curves = (1 - risk[:, None]) ** times
    found = integrated_brier(time, cause, curves, times, np.ones(300)).value
    assert found == pytest.approx(metrics.integrated_brier_score(y, y, curves, times))


@pytest.mark.parametrize("late", [False, True])
def test_censored_times_against_lifelines(late):
    lifelines = pytest.importorskip("lifelines")
    risk, time, cause, entry = drawn = cohort(late=late)
    frame = pd.DataFrame({"x": np.log(-np.log(1 - risk)), "t": time, "e": cause, "in": entry})
    cox = lifelines.CoxPHFitter().fit(frame, "t", "e", entry_col="in")
    assert censored(*drawn).slope().value == pytest.approx(cox.params_["x"], rel=1e-4)
    curve = lifelines.KaplanMeierFitter().fit(time, cause, entry=entry)
    assert censored(*drawn).observed().value == pytest.approx(1 - curve.predict(HORIZON))
    _, time, cause, entry = drawn = cohort(late=late, competes=True)
    curve = lifelines.AalenJohansenFitter(calculate_variance=False).fit(time, cause, 1, entry=entry)
    assert censored(*drawn).observed().value == pytest.approx(curve.predict(HORIZON))


def test_net_benefit_against_dcurves():
    dcurves = pytest.importorskip("dcurves")
    risk, time, cause, _ = drawn = cohort(tied=True)
    frame = pd.DataFrame({"risk": risk, "time": time, "event": cause})
    for ours, told in (
        (Forecast(risk, cause == 1, np.ones(300)), {}),
        (censored(*drawn), {"time": HORIZON, "time_to_outcome_col": "time"}),
    ):
        theirs = dcurves.dca(frame, "event", ["risk"], THRESHOLDS, **told).set_index("model")
        for name in ("risk", "all"):
            found = [ours.net_benefit(at, of_all=name == "all").value for at in THRESHOLDS]
            assert found == pytest.approx(theirs.net_benefit[name].tolist())


def test_concordance_counts_a_row_only_after_its_entry():
    risk, time, cause, entry = cohort(late=True, tied=True, competes=True)
    event, column = cause == 1, time[:, None]
    pairs = event[:, None] & (entry < column) & ((time > column) | ((time == column) & ~event))
    right = (np.sign(risk[:, None] - risk)[pairs] + 1) / 2
    assert concordance(time, event, risk, np.ones(300), entry).value == pytest.approx(right.mean())


def test_calibration_of_classes():
    risk, _, cause, _ = cohort()
    ours, odds = Forecast(risk, cause == 1, np.ones(300)), logit(risk)
    line = LogisticRegression(C=1e12, tol=1e-10).fit(odds[:, None], cause)
    assert ours.slope().value == pytest.approx(line.coef_[0, 0], rel=1e-5)
    assert expit(odds + ours.intercept().value).mean() == pytest.approx(cause.mean())
    assert np.isnan(Forecast(risk, risk > 0.5, np.ones(300)).slope().value)


def test_the_smooth_curve_follows_a_bend_and_stops_with_the_risks():
    rng = np.random.default_rng(0)
    risk, at = rng.uniform(0.02, 0.9, 20_000), np.array([0.1, 0.3, 0.5, 0.8, 0.95])
    curve = Forecast(risk, rng.random(20_000) < risk.clip(max=0.5), np.ones(20_000)).curve(at)
    expected = pytest.approx([0.1, 0.3, 0.5, 0.5, np.nan], abs=0.04, nan_ok=True)
    assert [point.value for point in curve] == expected


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("competes", [False, True])
def test_influences_are_the_slopes_in_each_rows_weight(late, competes):
    risk, time, cause, entry = drawn = cohort(late=late, competes=competes, tied=True)
    weight, times = np.random.default_rng(1).uniform(0.5, 2, 300), np.array([0.5, 1.5])

    def each(weight):
        own = censored(*drawn, weight)
        exact = [own.auc(), own.brier(), own.observed(), own.expected(), own.net_benefit(0.4)]
        exact += [own.observed_over_expected(), concordance(time, cause == 1, risk, weight, entry)]
        exact += [integrated_brier(time, cause, 1 - risk[:, None] ** times, times, weight, entry)]
        return exact, [own.slope(), own.intercept(), *own.curve(np.array([0.4]))]

    for row in range(6):
        nudged = each(weight * (1 + 1e-4 * (np.arange(300) == row)))
        # A regression's influences are those of leaving the row out, so a little larger.
        for found, moved, slack in zip(each(weight), nudged, (1e-5, 2e-3), strict=True):
            slopes = [(b.value - a.value) / 1e-4 for a, b in zip(found, moved, strict=True)]
            assert [one.influence[row] for one in found] == pytest.approx(slopes, abs=slack)


@pytest.mark.parametrize("count", [0, 7, 150])
def test_a_share_gets_wilsons_interval(count):
    ours = measures.mean(np.arange(500) < count, np.ones(500)).interval(np.arange(500))
    theirs = binomtest(count, 500).proportion_ci(method="wilson")
    assert ours == pytest.approx(tuple(theirs), abs=0.003)
