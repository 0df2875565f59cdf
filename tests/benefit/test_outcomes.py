"""Censored outcomes, several outcomes and their net benefit."""

import math

import numpy as np
import pandas as pd
import pytest

import nearwise as nw

HORIZON = 2.0
TOLD = {
    "better": {"survival": "higher", "rash": "lower"},
    "outcome_weights": {"survival": 2, "rash": 1},
    "horizon": HORIZON,
}


def trial(n, seed=0, loss=lambda X, drug: 0.2):
    """The drug cuts the hazard where a is positive, and brings a rash where b is."""
    rng = np.random.default_rng(seed)
    X, drug = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc")), rng.integers(2, size=n)
    hazards = [0.5 * np.exp(X.c - 2.0 * arm * (X.a > 0)) for arm in (0, 1)]
    death = rng.exponential(1 / np.where(drug, hazards[1], hazards[0]))
    end = rng.exponential(1 / loss(X, drug), n)
    y = pd.DataFrame({"event": death <= end, "time": np.minimum(death, end)})
    y["rash"] = rng.random(n) < 0.1 + 0.5 * drug * (X.b > 0)
    gain, rash = np.exp(-HORIZON * hazards[1]) - np.exp(-HORIZON * hazards[0]), 0.5 * (X.b > 0)
    return X, y, drug, pd.DataFrame({"survival": gain, "rash": rash, "net": 2 * gain - rash})


def fit(X, y, drug, _truth=None, **arguments):
    model = nw.BenefitEstimator(**{"random_state": 0, "randomized": True, **arguments})
    return model.fit(X, y, treatment=drug)


@pytest.fixture(scope="module")
def large():
    return trial(2500)


@pytest.fixture(scope="module")
def both(large):
    return fit(*large, **TOLD)


@pytest.fixture(scope="module")
def small():
    X, y, drug, _ = trial(120)
    return X, y[["event", "time"]], drug


def test_each_outcome_and_the_net_benefit_match_the_truth(both):
    X, _, _, truth = trial(1000, seed=1)
    assert both.outcomes_ == list(truth)
    effects, intervals = both.predict(X), both.predict_interval(X)
    assert (np.sqrt(np.mean((effects - truth) ** 2, axis=0)) < 0.55 * truth.std()).all()
    assert np.mean((intervals[..., 0] < truth) & (truth < intervals[..., 1])) > 0.85
    assert effects[:, 2] == pytest.approx(2 * effects[:, 0] - effects[:, 1])
    assert (both.recommend(X) == (truth.net > 0))[truth.net.abs() > 0.2].mean() > 0.9
    survival, rash, net = both.evidence_.values()
    assert (survival.verdict, rash.verdict, net.varies) == ("helps", "harms", True)
    assert net.average.value == pytest.approx(2 * survival.average.value - rash.average.value)
    assert both.feature_importances_[:2].min() > 0.3


def test_the_arms_means_are_kaplan_meiers(both, large):
    peer = pytest.importorskip("sksurv.nonparametric").kaplan_meier_estimator
    _, y, drug, _ = large
    times, survival = peer(y.event[drug == 1], y.time[drug == 1])
    assert both.evidence_[1, "survival"].mean_treated == pytest.approx(
        survival[times <= HORIZON][-1]
    )
    table, shown = both.predict_table(large[0][:1], 20), both.explain(large[0][:1], 20).to_frame()
    shown = shown[shown.arm == 0]
    assert np.array_equal(shown.time_survival, y.time[shown.position])
    assert np.array_equal(shown.outcome_rash, y.rash[shown.position])
    times, survival = peer(y.event[shown.position], y.time[shown.position])
    assert table.outcome_control_survival[0] == pytest.approx(survival[times <= HORIZON][-1])
    line = both.cohort(large[0][:1], 20, 0.95).summary.iloc[0]
    ends = peer(y.event[shown.position], y.time[shown.position], conf_type="log-log")[2]
    assert (line.outcome, line.arm, line.observed) == (
        "survival",
        0,
        table.outcome_control_survival[0],
    )
    assert (line.lower, line.upper) == pytest.approx(ends[:, times <= HORIZON][:, -1])


def test_saves_loads_and_reports(both, large, tmp_path):
    nw.save(both, tmp_path / "both.nw")
    loaded, X = nw.load(tmp_path / "both.nw"), large[0]
    pd.testing.assert_frame_equal(loaded.predict_table(X[:20]), both.predict_table(X[:20]))
    assert loaded.summary() == both.summary() and "Side by side" in both.summary()
    treat, harm = (math.ceil(1 / both.evidence_[1, n].average.value) for n in ("survival", "rash"))
    words = f"umber needed to treat {treat}, from", f"umber needed to harm {harm}, from"
    assert all(own in both.summary() for own in words)
    assert loaded.evidence_[1, "net"].average.interval(0.9) == both.evidence_[
        1, "net"
    ].average.interval(0.9)
    nw.report(loaded, tmp_path / "both.html", X, large[1])
    page = (tmp_path / "both.html").read_text(encoding="utf-8")
    in_short = page.partition("<nav>")[0]
    assert all(own in in_short for own in ("improves survival to time 2", "worsens “rash”", *words))


def test_average_effects_are_covered_in_small_trials():
    truth, covered = trial(100_000)[3].mean(), []
    for seed in range(8):
        model = fit(*trial(200, seed), **TOLD)
        intervals = [evidence.average.interval(0.9) for evidence in model.evidence_.values()]
        covered += [low < value < high for value, (low, high) in zip(truth, intervals, strict=True)]
    assert np.mean(covered) > 0.75


def test_the_sick_leaving_one_arm_biases_only_kaplan_meier():
    X, y, drug, truth = trial(5000, loss=lambda X, drug: 0.4 * np.exp(1.2 * drug * X.c))
    evidence = fit(X, y[["event", "time"]], drug, horizon=HORIZON).evidence_[1]
    assert evidence.plain_difference > truth.survival.mean() + 0.05
    assert evidence.average.value == pytest.approx(truth.survival.mean(), abs=0.03)


def test_with_no_column_to_go_by_the_effect_is_aalen_johansens():
    peer = pytest.importorskip("sksurv.nonparametric").cumulative_incidence_competing_risks
    _, y, drug, _ = trial(400, loss=lambda X, drug: 0.5)
    y = pd.DataFrame({"time": np.ceil(4 * y.time) / 4}).assign(event=y.event * (1 + y.index % 2))
    model = fit(np.zeros((400, 1)), y, drug, horizon=HORIZON)  # with ties, at the horizon too
    risks = [peer(y.event[drug == arm], y.time[drug == arm]) for arm in (0, 1)]
    control, treated = (1 - own[1, times <= HORIZON][-1] for times, own in risks)
    evidence = model.evidence_[1]
    assert (evidence.mean_control, evidence.mean_treated) == pytest.approx((control, treated))
    assert evidence.average.value == pytest.approx(treated - control, abs=2e-3)
    assert "first had '2' counts as free of '1'" in model.summary()


def test_spellings_of_a_censored_outcome(small):
    X, y, drug = small
    expected = fit(X, y, drug, horizon=HORIZON).predict(X)
    array = np.array(list(zip(y.event, y.time, strict=True)), dtype=[("died", "?"), ("days", "f8")])
    words = pd.DataFrame({"Time": y.time, "Event": np.where(y.event, "dead", "alive")})
    flipped = {"os": pd.DataFrame({"days": y.time, "CNSR": 1 - y.event})}
    for other, event in ((array, None), (words, "dead"), (words, None), (flipped, None)):
        assert np.array_equal(
            fit(X, other, drug, horizon=HORIZON, event=event).predict(X), expected
        )


def test_the_default_horizon_is_said(small):
    with pytest.warns(nw.NearwiseWarning, match=f"taken as {np.sort(small[1].time)[60]:g}"):
        fit(*small)


def test_an_outcome_that_the_dead_lack_does_not_drop_them_from_the_other(small):
    X, y, drug = small
    score = np.where(y.event, np.nan, X.a + 3 * drug)
    with pytest.warns(nw.NearwiseWarning, match="had no value of the outcome 'score'"):
        model = fit(X, {"died": y.event, "score": score}, drug, better=["lower", "higher"])
    died, scored = model.evidence_.values()
    assert died.mean_treated == pytest.approx(y.event[drug == 1].mean())
    assert scored.n_treated == (~y.event[drug == 1]).sum()
    assert scored.average.value == pytest.approx(3, abs=0.1)
    assert "recommended" not in model.predict_table(X)
    with pytest.raises(ValueError, match="outcome_weights="):
        model.recommend(X)


def test_several_treatments_and_outcomes_under_a_given_metric(small):
    X, arm = small[0], np.resize(["usual", "pill", "diet"], 120)
    y = np.column_stack([X.a + 3 * (arm == "pill"), X.b + 2 * (arm == "diet")])
    model = fit(X, y, arm, metric=nw.Xing(), control="usual", outcome_weights=[1, 2])
    assert model.predict(X)[0] == pytest.approx(np.array([[0, 2, 4], [3, 0, 3]]), abs=0.2)
    assert set(model.recommend(X)) == {"diet"}
    assert model.predict_table(X).effect_y0_pill.to_numpy() == pytest.approx(3, abs=0.2)
    assert model.transform(X).shape[1] == sum(
        m.transform(X.to_numpy()).shape[1] for m in model.metric_.values()
    )


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        ({}, {"horizon": 1000}, "no patient of the arm .* was followed past"),
        ({}, {"horizon": 1e-9}, "same outcome .* at the horizon"),
        ({}, {"horizon": -1}, "horizon must be a number above 0"),
        ({"time": lambda y: y.time.where(y.index != 3, -1)}, {}, "0 or more, .* row 3"),
        ({"time": pd.Timestamp("2020-01-01")}, {}, "must be a duration"),
        ({"event": lambda y: y.event + 1}, {}, "statuses .* '1', '2', .* Name the one"),
        ({"time": lambda y: y.time.where(y.event)}, {}, "empty in 100% of the censored"),
        ({"rash": np.arange(120) % 2}, {"better": {"rsh": "lower"}}, "Did you mean 'rash'"),
        ({"rash": np.arange(120) % 2}, {"event": 1}, "whose event"),
        ({"rash": np.arange(120) % 2}, {"horizon": {"rash": 2}}, "for a censored outcome"),
        (
            {"rash": np.arange(120) % 2},
            {"outcome_weights": [1, -1]},
            "'rash', whose sign better= gives",
        ),
        ({"rash": np.arange(120) % 2}, {"outcome_weights": [0, 0]}, "weight is zero"),
        ({"rash": np.arange(120) % 2}, {"outcome_weights": [1]}, "holds 1 value"),
        ({"rash": 0}, {}, "same outcome 'rash'"),
        ({"net": np.arange(120)}, {"outcome_weights": [1, 1]}, "Rename that outcome"),
        ({}, {"outcome_weights": [1]}, "weighs several outcomes"),
    ],
)
def test_refusals_name_the_cause(small, change, arguments, message):
    X, y, drug = small
    y = y.assign(event=y.event & (y.time < 3)).assign(**change)
    with pytest.raises(ValueError, match=message):
        fit(X, y, drug, **{"horizon": HORIZON} | arguments)


@pytest.mark.parametrize("outcomes", [["days"], ["days", "status"]])
def test_a_time_parted_from_its_status_is_refused(small, outcomes):
    X, y, drug = small
    table = X.assign(days=y.time, status=y.event)
    with pytest.raises(ValueError, match="'status' may say whether the time 'days' was censored"):
        fit(table.drop(columns=outcomes), table[outcomes], drug)


def test_a_status_that_is_declared_a_category_is_a_column(small):
    X, y, drug = small
    model = fit(X.assign(status=X.a > 0), y.time.rename("days"), drug, categorical=["status"])
    assert model.evidence_[1].mean_treated == pytest.approx(y.time[drug == 1].mean())


@pytest.mark.parametrize(("name", "event"), [("Died", None), ("fate", "dead")])
def test_more_deaths_are_a_harm_by_default(small, name, event):
    X, _, drug = small
    died = pd.Series(X.a + 3 * drug > 1.5, name=name)
    model = fit(X, died.map({True: "dead", False: "alive"}) if event else died, drug, event=event)
    assert model.evidence_[1].verdict == "harms" and not model.recommend(X[X.a.abs() < 1]).any()
