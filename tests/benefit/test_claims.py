"""No false finding from few events, copies, the order of rows, a wild value or uneven weights.

``benchmarks/benefit_claims.py`` runs the full simulation.
"""

import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import nearwise as nw
from nearwise._benefit.intervals import Estimate, Noise, count_limit


def fit(X, y, treatment, told=None, **arguments):
    model = nw.BenefitEstimator(**{"random_state": 0, "randomized": True, **arguments})
    return model.fit(X, y, treatment=treatment, **told or {})


@pytest.fixture(scope="module")
def null(study):
    """A trial with no effect, and its model."""
    data = study(200, lambda X: 0)[:3]
    return *data, fit(*data)


@pytest.mark.parametrize("count", [0, 1, 4, 60])
def test_count_limits_are_the_mid_p_limits(count):
    lower, upper = (count_limit(count, 0.025, side) for side in (-1, 1))
    assert stats.poisson.cdf([count - 1, count], upper).mean() == pytest.approx(0.025)
    if count:
        assert stats.poisson.sf([count - 1, count], lower).mean() == pytest.approx(0.025)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.floats(1e-3, 1e3), st.floats(-1, 1), st.integers(9, 500), st.floats(1e-6, 0.3))
def test_the_p_value_inverts_the_interval(variance, step, freedom, tail):
    noise = Noise([variance, 1.0], [step, 0.0], [step, 0.0], freedom)
    assert noise.p_value(noise.margins(tail)[0]) == pytest.approx(tail, rel=1e-3)


def test_with_no_skew_the_interval_is_students():
    estimate = Estimate.of(1.0, Noise([4.0, 5.0], [0.0, 0.0], [0.0, 0.0], 12), np.inf)
    assert estimate.error == pytest.approx(3)
    assert estimate.interval(0.9) == pytest.approx(stats.t.interval(0.9, 12, 1, 3))


def test_few_events_in_a_small_arm_claim_nothing():
    claims = []
    for seed in range(14):
        rng = np.random.default_rng(seed)
        X, treatment = rng.normal(size=(600, 2)), np.arange(600) < 30
        model = fit(X, rng.random(600) < 0.015 * np.exp(X[:, 0] - 0.5), treatment, better="lower")
        evidence, verdicts = model.evidence_[True], model.predict_table(X[:50], 1).verdict
        claims.append(
            evidence.verdict != "unclear" or evidence.varies or set(verdicts) != {"unclear"}
        )
    assert sum(claims) <= 1


@pytest.mark.parametrize("event", [1, 2.5])
def test_an_arm_with_no_event_gets_the_rule_of_three(event):
    X, treatment = np.random.default_rng(0).normal(size=(1000, 1)), np.arange(1000) < 40
    y = np.where(np.arange(1000) >= 980, event, 0.0)
    y[-1] += (event != 1) / 2  # so a third value
    model = fit(X, y, treatment, better="lower")
    average = model.evidence_[True].average
    assert average.upper == pytest.approx(event * (3 / 40 - 20 / 960), rel=0.1)
    assert (
        "Few events: in the arm 'True', 0 patients" in model.summary()
        and "may be nil" in model.summary()
    )


def test_a_real_effect_shows_though_an_arm_has_no_event():
    X, treatment = np.random.default_rng(0).normal(size=(400, 1)), np.arange(400) < 200
    assert (
        fit(X, np.arange(400) >= 392, treatment, better="lower").evidence_[True].verdict == "helps"
    )


@pytest.mark.parametrize("columns", ["numbers", "flags", "flags and a binary outcome"])
def test_a_table_pasted_twice_is_no_surer(null, columns):
    X, y, treatment, once = null
    if columns != "numbers":
        X, y = 1.0 * (X.iloc[:, :3] > 0), y if columns == "flags" else y > 0.8
        once = fit(X, y, treatment)
    rows = np.r_[:200, : 190 if columns == "flags" else 200]
    with pytest.warns(
        nw.NearwiseWarning, match=f"{len(rows) - 200} of the {len(rows)} rows are cop"
    ):
        twice = fit(X.iloc[rows], y[rows], treatment[rows])
    assert not twice.evidence_[1].varies
    errors = [model.evidence_[1].average.error for model in (once, twice)]
    assert errors[1] == pytest.approx(errors[0], rel=0.12)


@pytest.mark.filterwarnings("error")
def test_rows_that_repeat_by_nature_are_no_copies_and_ties_are_shown_fairly():
    rng = np.random.default_rng(0)
    X, treatment = rng.integers(2, size=(600, 3)), rng.integers(2, size=600)
    y = np.sort(rng.random(600) < 0.4)
    model = fit(X, y, treatment)
    assert model.evidence_[1].average.error == pytest.approx(np.sqrt(0.24 * 2 / 300), rel=0.1)
    assert model.predict_table(X, 10).outcome_treated.mean() == pytest.approx(0.4, abs=0.15)


def test_the_order_of_the_rows_changes_nothing(null):
    X, y, treatment, model = null
    order = np.lexsort((y, treatment))
    moved = fit(X.iloc[order], y[order], treatment[order], {"ids": order})
    assert moved.summary() == model.summary()
    pd.testing.assert_frame_equal(moved.predict_table(X), model.predict_table(X))


def test_one_wild_outcome_is_named_and_left_out(null):
    X, y, treatment, model = null
    with pytest.warns(nw.NearwiseWarning, match="Left out 1 wild value.* '9999' in row 7"):
        wild = fit(X, np.where(np.arange(200) == 7, 9999, y), treatment)
    ours, clean = wild.evidence_[1].average, model.evidence_[1].average
    assert (ours.lower, ours.upper) == pytest.approx((clean.lower, clean.upper), abs=0.06)


def test_one_wild_cell_does_not_switch_its_column_off(null):
    X, y, treatment, model = null
    with pytest.warns(nw.NearwiseWarning, match="9999"):
        wild = fit(X.assign(b=np.where(X.index == 7, 9999, X.b)), y, treatment)
    assert wild.evidence_[1].average.error < 1.15 * model.evidence_[1].average.error


def visits(seed):
    """60 patients with 8 rows each. The drug does nothing."""
    rng = np.random.default_rng(seed)
    people = pd.DataFrame(
        {"patient_id": [f"P{at}" for at in range(60)], "age": rng.normal(size=60)}
    )
    people = people.assign(drug=rng.integers(2, size=60), y=rng.normal(size=60))
    X = people.loc[people.index.repeat(8)].assign(pulse=rng.normal(size=480))
    return X, X.pop("y") + 0.2 * rng.normal(size=480), X.pop("drug")


@pytest.mark.filterwarnings("ignore:Column 'patient_id' repeats")
@pytest.mark.parametrize("named_by", ["a column", "ids"])
def test_a_patients_visits_count_once(named_by):
    claims = []
    for seed in range(6):
        X, y, drug = visits(seed)
        named = {"ids": X.pop("patient_id")} if named_by == "ids" else {}
        evidence = fit(X, y, drug, named).evidence_[1]
        claims.append(evidence.verdict != "unclear" or evidence.varies)
        assert evidence.average.error == pytest.approx(np.sqrt(4 / 60), rel=0.4)
    assert sum(claims) <= 1


@pytest.mark.filterwarnings("ignore:Column 'site_id' repeats")
def test_a_site_is_the_group_only_if_its_patients_share_their_arm(null):
    X, y, treatment, model = null
    stratified = fit(X.assign(site_id=X.index % 8), y, treatment)
    assert stratified.column_types_["site_id"] != "ignored" and stratified.cases_.groups is None
    assert stratified.evidence_[1].average.error < 1.1 * model.evidence_[1].average.error
    clustered = fit(X.assign(site_id=X.index % 20), y, X.index % 2)
    assert clustered.column_types_["site_id"] == "ignored" and clustered.cases_.n_people == 20


def test_a_column_that_gives_away_a_trials_arm_is_refused(null):
    X, y, treatment, _ = null
    with pytest.raises(ValueError, match=r"differ in 'dose' .* ignore="):
        fit(X.assign(dose=2 * treatment + X.d / 2), y, treatment)


def test_many_weak_confounders_are_removed():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 30))
    sickness = X.sum(axis=1) / np.sqrt(30)
    treatment = 0.8 * sickness > rng.logistic(size=500)
    evidence = fit(X, sickness + rng.normal(size=500), treatment, randomized=False).evidence_[True]
    assert evidence.plain_difference > 0.5 and evidence.verdict == "unclear"


def test_one_heavy_row_widens_the_interval(null):
    X, y, treatment, model = null
    heavy = np.argmax((y - 2 * X.b) * treatment)
    weight = np.where(np.arange(200) == heavy, 300, 1)
    evidence = fit(X, y, treatment, {"sample_weight": weight}).evidence_[1]
    assert evidence.average.value > model.evidence_[1].average.upper
    assert evidence.verdict == "unclear" and not evidence.varies


@pytest.mark.filterwarnings("ignore::nearwise.NearwiseWarning")
@pytest.mark.parametrize("why", ["weight", "outcome"])
def test_a_row_that_is_left_out_leaves_nothing_in_the_file(null, why, tmp_path):
    X, y, treatment, _ = null
    ids, ward = np.arange(1000, 1200).astype(object), np.resize(["east", "west", "south"], 200)
    X, weight = X.assign(ward=ward, a=X.a.where(X.index != 5)), np.ones(200)
    files = []
    for name, cell, kept in (("Smith", 77.0, 5.0), ("Jones", -3.0, 9.0)):
        X.loc[0, ["a", "ward"]], ids[0], own = (cell, name), name, y.copy()
        own[0], weight[0] = (kept, 0) if why == "weight" else (np.nan, kept)
        model = fit(X, own, treatment, {"ids": ids, "sample_weight": weight, "groups": ids})
        nw.save(model, tmp_path / name)
        with zipfile.ZipFile(tmp_path / name) as saved:
            files.append([saved.read(member) for member in saved.namelist()])
    assert files[0] == files[1]
    shown = nw.load(tmp_path / "Jones").predict_table(X).similar_control[0].split("; ")
    assert set(shown) < set(map(str, ids[treatment == 0]))
