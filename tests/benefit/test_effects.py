"""The estimates and the evidence, against effects that are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import FunctionTransformer

import nearwise as nw


def fit(X, y, treatment, _truth=None, *, told=None, **arguments):
    model = nw.BenefitEstimator(**{"random_state": 0, **arguments})
    return model.fit(X, y, treatment=treatment, **(told or {}))


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def holds(estimate, value):
    return abs(estimate.value - value) < 3 * estimate.error


def test_finds_a_step_in_new_patients(model, study):
    X, _, _, truth = study(500, lambda X: np.where(X.a > 0, 2, -1), seed=1)
    assert rmse(model.predict(X), truth) < 0.35
    low, high = model.predict_interval(X).T
    assert np.mean((low < truth) & (truth < high)) > 0.9
    assert np.median(high - low) < 1.5
    assert np.mean(model.recommend(X) == (truth > 0)) > 0.97
    assert model.feature_importances_[0] > 0.9


def test_near_patients_respond_alike(model, stepped):
    X, _, _, truth = stepped

    def disagreement(points):
        return np.mean(truth[cdist(points, points).argsort(axis=1)[:, 1:21]] != truth[:, None])

    assert disagreement(model.transform(X)) < disagreement(X) / 5


def test_the_evidence_matches_the_truth(model, stepped):
    _, y, treatment, truth = stepped
    evidence = model.evidence_[1]
    assert evidence.varies
    assert evidence.plain_difference == pytest.approx(
        y[treatment == 1].mean() - y[treatment == 0].mean()
    )
    assert holds(evidence.average, truth.mean())
    assert holds(evidence.gain_over_none, np.maximum(truth, 0).mean())
    assert holds(evidence.gain_over_all, np.maximum(-truth, 0).mean())
    assert evidence.outcome_if_chosen - evidence.outcome_if_all == pytest.approx(
        evidence.gain_over_all.value
    )
    best_first = np.append(0, np.sort(truth)[::-1].cumsum())[::50] / len(truth)
    curve = evidence.uplift_frame()
    assert curve.gain.to_numpy() == pytest.approx(best_first, abs=0.2)
    assert curve.gain.iloc[-1] == pytest.approx(evidence.average.value)
    quarters = evidence.subgroup_frame()
    assert holds(evidence.subgroups[0], 2) and holds(evidence.subgroups[3], -1)
    assert quarters["mean a"].iloc[0] > 0.3 and quarters["mean a"].iloc[3] < -0.3


def test_lower_is_better_turns_the_gains_and_not_the_effects(model, stepped):
    lower = fit(*stepped, better="lower")
    X = stepped[0]
    assert np.array_equal(lower.predict(X), model.predict(X))
    assert np.array_equal(lower.recommend(X), 1 - model.recommend(X))
    ours, theirs = lower.evidence_[1], model.evidence_[1]
    assert ours.gain_over_none.value == pytest.approx(theirs.gain_over_all.value)
    assert ours.subgroups[0].value < 0
    assert "lower outcome is better" in lower.summary() and "harms on average" in lower.summary()
    assert set(lower.predict_table(X[X.a > 0.5]).verdict) == {"harmed"}


def test_one_effect_for_all_invents_no_subgroup(study):
    data = study(600, lambda X: 0.5)
    model = fit(*data)
    evidence = model.evidence_[1]
    assert not evidence.varies and evidence.subgroup_frame().empty
    assert set(model.predict(data[0])) == {evidence.average.value}
    assert not model.feature_importances_.any()
    assert "No evidence that the effect varies" in model.summary()


def test_the_test_seldom_fires_by_chance(study):
    trials = [fit(*study(100, lambda X: 1, seed=seed), randomized=True) for seed in range(30)]
    assert sum(trial.evidence_[1].varies for trial in trials) <= 4
    assert (
        sum(t.evidence_[1].average.lower < 1 < t.evidence_[1].average.upper for t in trials) >= 26
    )


@pytest.mark.parametrize("known", [False, True])
def test_confounding_is_removed(study, known):
    def chance(X):
        return 0.1 + 0.8 * expit(2 * X.b)

    data = study(1500, lambda X: 1, chance=chance)
    model = fit(*data, told={"propensity": chance(data[0]) if known else None})
    assert model.evidence_[1].plain_difference > 2.5
    assert holds(model.evidence_[1].average, 1) and model.evidence_[1].average.error < 0.1
    assert ("no hidden confounding" in model.summary()) != known


def test_known_propensities_mend_a_useless_outcome_model(study):
    X, y, treatment, _ = study(3000, lambda X: 1, chance=lambda X: np.where(X.b > 0, 0.8, 0.2))
    model = fit(X[["d"]], y, treatment, told={"propensity": np.where(X.b > 0, 0.8, 0.2)})
    assert model.evidence_[1].plain_difference > 2.5
    assert holds(model.evidence_[1].average, 1)


def test_warns_where_the_arms_do_not_overlap(study):
    data = study(800, lambda X: 1, chance=lambda X: np.where(X.d > 0.5, 1, 0.5))
    with pytest.warns(nw.NearwiseWarning, match="do not overlap for [23].% .* 'd'"):
        model = fit(*data)
    new = pd.DataFrame({"a": [0, 0, 50], "b": 0, "c": 0, "d": [1.5, -1, -1]})
    assert list(model.predict_table(new).caution) == ["no overlap", "", "out of range"]


@pytest.mark.filterwarnings("error")
def test_a_small_arm_of_a_trial_is_no_lack_of_overlap(study):
    assert fit(*study(1200, lambda X: 1, chance=lambda X: 0.04)).evidence_[1].thin_overlap < 0.02


def test_choosing_saves_more_sepsis_patients_than_either_blanket_policy():
    X, y, treatment, effect = nw.datasets.make_sepsis(2000, trial=True, random_state=0)
    model = fit(X[:1000], y[:1000], treatment[:1000])
    new = effect[1000:]
    assert np.mean(new * model.recommend(X[1000:])) > max(new.mean(), 0) + 0.02
    assert np.abs(model.predict_interval(X)).max() <= 1


def test_each_treatment_is_compared_with_the_control(study):
    X, y, _, _ = study(1200, lambda X: 0)
    arm = np.random.default_rng(1).choice(["usual", "pill", "diet"], len(y))
    y = y + (arm == "pill") * 3 * (X.a > 0) + (arm == "diet") * 1.0
    model = fit(X, y, arm, control="usual")
    assert (model.control_, model.treatments_) == ("usual", ["diet", "pill"])
    assert [evidence.varies for evidence in model.evidence_.values()] == [False, True]
    assert rmse(model.predict(X), np.column_stack([np.ones(len(X)), 3 * (X.a > 0)])) < 0.35
    assert model.predict_interval(X[:7]).shape == (7, 2, 2)
    assert np.mean(model.recommend(X) == np.where(X.a > 0, "pill", "diet")) > 0.95
    assert {"effect_pill", "effect_diet", "similar_control"} <= set(model.predict_table(X[:2]))
    known = fit(X, y, arm, control="usual", told={"propensity": {"pill": 1 / 3, "diet": 1 / 3}})
    assert holds(known.evidence_["diet"].average, 1)


def test_a_given_metric_decides_the_estimates(stepped):
    X, _, _, truth = stepped
    learned = fit(*stepped, metric=nw.Xing())
    assert isinstance(learned.metric_, nw.Xing)
    assert rmse(learned.predict(X), truth) < 0.8
    blind = FrozenEstimator(FunctionTransformer(lambda rows: rows[:, 1:]).fit(X.to_numpy()))
    assert not fit(*stepped, metric=blind).evidence_[1].varies


def test_similar_patients_are_the_nearest_of_each_arm(model, stepped):
    X, y, treatment, _ = stepped
    distances = cdist(model.transform(X), model.transform(X))
    np.fill_diagonal(distances, np.inf)
    similar = model.explain(X, 3, training=True)
    for arm in (0, 1):
        nearest = np.sort(distances[:, treatment == arm], axis=1)[:, :3]
        assert similar.distances[:, arm] == pytest.approx(nearest, abs=1e-4)
    frame = similar.to_frame()
    assert np.array_equal(frame.arm, treatment[frame.position])
    assert np.array_equal(frame.outcome, y[frame.position])
    assert model.explain(X[:1], 1).positions[0, treatment[0], 0] == 0


@pytest.mark.filterwarnings("ignore:.*copies the target")
def test_copies_of_a_patient_count_once(study):
    X, y, treatment, _ = study(150, lambda X: 1)
    rows = np.repeat(np.arange(150), 6)
    copied = fit(X.iloc[rows], y[rows], treatment[rows], told={"groups": rows})
    assert not copied.evidence_[1].varies and copied.evidence_[1].thin_overlap < 0.02
    assert copied.evidence_[1].average.error > 0.8 * fit(X, y, treatment).evidence_[1].average.error
    shown = copied.explain(X.iloc[rows], training=True).to_frame()
    assert (rows[shown.position] != rows[shown.row]).all()


def test_weights_move_the_average(stepped):
    X, _, _, truth = stepped
    weight = np.where(X.a > 0, 9.0, 1.0)
    model = fit(*stepped, told={"sample_weight": weight})
    assert holds(model.evidence_[1].average, np.average(truth, weights=weight))


def test_units_do_not_matter(model, stepped):
    X, y, treatment, _ = stepped
    other = X * [1e6, 1e-6, 1, 1] + [0, 0, 1e6, 0]
    moved = fit(other, 1e4 + y / 1000, treatment)
    assert 1000 * moved.predict(other) == pytest.approx(model.predict(X), abs=0.02)


def test_threads_do_not_change_the_model(study):
    data = study(4100, lambda X: X.a)
    one, two = (fit(*data, n_jobs=n_jobs).predict(data[0]) for n_jobs in (1, 2))
    assert np.array_equal(one, two)


def test_saves_and_loads(model, stepped, tmp_path):
    nw.save(model, tmp_path / "benefit.nw")
    loaded, X = nw.load(tmp_path / "benefit.nw"), stepped[0][:50]
    pd.testing.assert_frame_equal(loaded.predict_table(X), model.predict_table(X))
    assert loaded.summary() == model.summary()


def test_a_report_says_whom_a_treatment_harms_though_it_helps_on_average(model, stepped, tmp_path):
    nw.report(model, tmp_path / "page.html", stepped[0], rows=False)
    in_short = (tmp_path / "page.html").read_text(encoding="utf-8").partition("<nav>")[0]
    assert "improves the outcome" in in_short and "harms the quarter" in in_short
