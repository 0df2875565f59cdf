"""Censored times, against scikit-survival and against simulations whose truth is known."""

import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator

import nearwise as nw
from nearwise._math.cox import RiskSets, fit_cox
from nearwise._math.survival import kaplan_meier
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
    scorer = metrics.as_integrated_brier_score_scorer(FrozenEstimator(model), times).fit(NEW, y)
    chances = scorer.estimator_.predict_survival(NEW, times)
    ours = integrated_brier(y["time"], y["event"], chances, times, np.ones(400))
    assert scorer.score(NEW, y) == pytest.approx(-ours.value)
    assert (
        metrics.as_concordance_index_ipcw_scorer(FrozenEstimator(model), 1.5)
        .fit(NEW, y)
        .score(NEW, y)
        > 0.7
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
def test_a_log_hazard_is_its_cohorts_sum_and_a_baseline(metric):
    model = nw.MetricSurvival(metric, random_state=0).fit(X[:280], Y[:280], 1 + np.arange(280) % 3)
    parts = model.explain(NEW[:9], 7)
    np.testing.assert_allclose(parts.score[:, 0], model.predict(NEW[:9]))
    total = parts.baseline + parts.contributions.sum(axis=1) + parts.rest
    np.testing.assert_allclose(total, parts.score, atol=1e-7)
    np.testing.assert_array_equal(parts.outcomes, np.c_[TIME, EVENT][parts.positions])
    assert model.score(NEW, NEW_Y) > 0.72
    whole = model.explain(NEW[:9], None)
    assert (whole.contributions[~EVENT[whole.positions]] <= 0).all()  # no survivor raises it
    np.testing.assert_allclose(whole.weights.sum(axis=1), 1)


def test_cases_come_and_go(model, tmp_path):
    gone = np.flatnonzero(EVENT)[:40]
    fewer = copy.deepcopy(model).remove_cases([f"p{at}" for at in gone])
    assert set(fewer.hazards_[0].times) == set(np.delete(TIME, gone)[np.delete(EVENT, gone)])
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
        (Y.assign(event=np.arange(500) % 3 + 1), "censoring with censored="),
        (Y.rename(columns={"event": "cens"}), "event=1 or censored=1"),
        (Y.assign(time=Y["time"].where(EVENT)), "empty in 100% of the censored rows"),
        (Y.assign(time=Y["time"].mask(~EVENT & (Y.index % 4 == 0))), "was last seen"),
        (Y.assign(event=np.where(EVENT, "died", None)), "a time and no status"),
        (Y.assign(entry=TIME + (Y.index == 7)), "is before the entry, .* in row 7"),
        (Y.assign(entry=np.where(Y.index == 7, np.nan, 0)), "entry is empty in row 7"),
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


def test_risks_are_as_far_apart_as_they_should_be(model):
    new, y, _ = cohort(3000, 2)
    logs = np.log(-np.log(model.predict_survival(new, [0.5])))
    for risk in logs, model.predict(new)[:, None]:
        slope = fit_cox(risk, RiskSets.of(y["time"], y["event"].to_numpy()), 1e6).coefficients
        assert slope == pytest.approx(1, abs=0.1)


def test_a_cohort_gives_its_cases_kaplan_meier_curve(model):
    peer = pytest.importorskip("sksurv.nonparametric").kaplan_meier_estimator
    found = model.cohort(NEW[:1], 80, horizons=[0.3, 0.8])
    time, event = found.cases["time"].to_numpy(), found.cases["event"].to_numpy(bool)
    steps, survival, ends = peer(event, time, conf_type="log-log", conf_level=0.9)
    theirs = 1 - np.array([survival, *ends[::-1]]).T[steps.searchsorted([0.3, 0.8], "right") - 1]
    summary = found.summary.set_index("outcome")
    np.testing.assert_allclose(summary[["observed", "lower", "upper"]], theirs)
    assert summary["n_at_risk"].to_dict() == {at: (time >= at).sum() for at in (0.3, 0.8)}
    np.testing.assert_allclose(summary["predicted"], model.predict_risk(NEW[:1], [0.3, 0.8])[0])
    assert f"{theirs[0, 0]:.0%} had the event by 0.3" in found.sentences()[0]
    own = model.held_out_answers([0.8])["risk_by_0.8"]
    assert own.mean() == pytest.approx(1 - kaplan_meier(TIME, EVENT).at([0.8])[0], abs=0.02)
    assert model.cohort(NEW, 50).summary["agrees"].mean() > 0.8


def test_a_row_with_a_new_gap_is_answered(model):
    with pytest.warns(nw.NearwiseWarning, match="pooled over likely values"):
        table = model.predict_table(NEW[:2].assign(age=[np.nan, 1]), entry=[0.1, 0])
    assert list(table) == ["prediction", "median", f"risk_by_{model.horizon_:g}"]
    assert table.notna().all(axis=None)


def test_recalibration_gives_the_new_places_risks(model):
    faster = NEW_Y.assign(time=NEW_Y["time"] / 2)
    moved = model.recalibrate(NEW, faster).remove_cases(["p0"])
    observed = 1 - kaplan_meier(faster["time"], faster["event"]).at([0.3])
    assert moved.predict_risk(NEW, [0.3]).mean() == pytest.approx(observed[0], abs=0.03)
    assert model.predict_risk(NEW, [0.3]).mean() < observed[0] - 0.15


def competing(n_rows, seed):
    """X, y, and the true chances of death and of relapse by time 1."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["age", "marker"])
    rates = np.exp(X.to_numpy() - [0, 0.7])
    ends = np.c_[rng.exponential(1 / rates), rng.uniform(1, 3, n_rows)]
    status = np.array(["death", "relapse", "alive"])[ends.argmin(axis=1)]
    total = rates.sum(axis=1, keepdims=True)
    y = pd.DataFrame({"event": status, "time": ends.min(axis=1)})
    return X, y, rates / total * -np.expm1(-total)


def test_with_competing_causes_a_risk_is_the_cumulative_incidence(tmp_path):
    (X, y, _), (new, new_y, truth) = competing(290, 0), competing(200, 1)
    nw.save(nw.MetricSurvival(event="Relapse", random_state=0).fit(X, y), tmp_path / "m.nw")
    model = nw.load(tmp_path / "m.nw")
    chances = model.predict_cumulative_incidence(new, [1])[..., 0]
    assert (list(model.causes_), model.event_) == (["death", "relapse"], "relapse")
    assert np.abs(chances - truth).mean() < 0.06
    np.testing.assert_allclose(model.predict_survival(new, [1])[:, 0], 1 - chances.sum(axis=1))
    np.testing.assert_allclose(model.predict_table(new, horizons=[1])["risk_by_1"], chances[:, 1])
    assert np.corrcoef(model.predict(new), new["marker"])[0, 1] > 0.9
    found = model.add_cases(new[1:], new_y[1:]).cohort(new[:1], 60, horizons=[1])
    relapsed = (found.cases["event"] == "relapse") & (found.cases["time"] <= 1)
    assert found.summary["observed"][0] == pytest.approx(relapsed.mean())  # none is lost by then
    assert list(model.explain_table(new[:1]).filter(like="score")) == ["score"]


def test_late_entry_is_allowed_for_and_never_taken_for_a_column():
    rng = np.random.default_rng(0)
    entry, years = rng.uniform(40, 80, 600), rng.exponential(10, 600)
    X = pd.DataFrame({"enrolled": entry, "marker": rng.normal(size=600)})
    y = pd.DataFrame({"event": years < 8, "time": entry + years.clip(max=8), "entry": entry})
    with pytest.raises(ValueError, match=r"never less than 'enrolled'.*column 'entry'"):
        nw.MetricSurvival().fit(X, y[["event", "time"]])
    model = nw.MetricSurvival(random_state=0).fit(X[:290], y[:290])
    assert model.score(X[290:], y[290:]) == pytest.approx(0.5, abs=0.06)
    assert model.predict_risk(X, [70], entry=60).mean() == pytest.approx(1 - np.exp(-1), abs=0.1)
    line = model.cohort(X[:1], 290, horizons=[70], entry=60).summary.iloc[0]
    assert line["lower"] < 1 - np.exp(-1) < line["upper"]


def test_start_stop_rows_are_spells_of_one_patient():
    spells = pd.DataFrame(
        (patient, start, min(start + 0.5, time), event and time <= start + 0.5)
        for patient, (event, time) in Y[:140].iterrows()
        for start in np.arange(0, time, 0.5)
    ).set_axis(["patient", "entry", "time", "event"], axis=1)
    rows, y, who = X.iloc[spells["patient"]], spells.drop(columns="patient"), spells["patient"]
    model = nw.MetricSurvival(random_state=0).fit(rows, y, groups=who)
    truth = -np.expm1(-np.exp(NEW_LOGS))
    assert np.abs(model.predict_risk(NEW, [1])[:, 0] - truth).mean() < 0.09
    found = model.cohort(NEW[:1], 40, horizons=[1])  # of people, followed through all their spells
    people = who.iloc[found.cases["neighbor_id"]].unique()
    assert len(people) == 40
    observed = 1 - kaplan_meier(TIME[people], EVENT[people]).at([1])
    np.testing.assert_allclose(found.summary["observed"], observed)
    with pytest.raises(ValueError, match="look like spells"):
        model.fit(rows, y.drop(columns="entry"), groups=who)
    with pytest.raises(ValueError, match=r"overlap: 0 to 0\.5, and 0\.4 to"):
        model.fit(rows, y.replace({"entry": {0.5: 0.4}}), groups=who)
    with pytest.raises(ValueError, match="spells of '0' overlap"):
        model.add_cases(rows[:1], y[:1], groups=who[:1])
    late = Y[:100].assign(entry=TIME[:100] / 3)  # a hospital's patients do overlap
    assert len(model.fit(X[:100], late, groups=np.arange(100) % 8).positions_) == 100


@pytest.mark.parametrize("seed", range(6))
def test_small_odd_tables_give_proper_chances(seed):
    rng = np.random.default_rng(seed)
    n_rows = rng.choice([5, 12, 40])
    time, event = rng.integers(1, 4, n_rows), np.append([1, 0], rng.integers(4, size=n_rows - 2))
    y = {
        "event": event,
        "time": time,
        "entry": time * rng.integers(3, size=n_rows) / 2 * (seed % 2),
    }
    flags = np.c_[np.arange(n_rows) % 2, rng.integers(2, size=n_rows)]
    with pytest.warns(nw.NearwiseWarning):
        model = nw.MetricSurvival(random_state=0).fit(flags, y)
    chances = model.predict_cumulative_incidence(flags, np.linspace(0, time.max(), 7))
    assert (np.diff(chances, prepend=0) >= 0).all() and (chances.sum(axis=1) <= 1 + 1e-12).all()
    assert np.isfinite(model.predict(flags)).all()
