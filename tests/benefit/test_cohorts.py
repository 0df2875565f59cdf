"""Each arm's cohort: who is in it, and what is said of them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import nearwise as nw

OLD = Path(__file__).parents[1] / "io" / "model_file" / "format-1" / "benefit.nw"


@pytest.fixture(scope="module")
def trial():
    """The drug halves the risk of death, which rises with age."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(size=900), "sex": rng.choice(["f", "m"], 900)})
    drug, ids = (
        rng.integers(2, size=900),
        pd.Series([f"P{at}" for at in range(900)], name="patient"),
    )
    died = pd.Series(rng.random(900) < stats.norm.cdf(X.age) / (1 + drug), name="died")
    model = nw.BenefitEstimator(randomized=True, random_state=0)
    return X.assign(patient=ids), died, drug, model.fit(X, died, treatment=drug, ids=ids)


def test_the_summary_is_of_each_arms_listed_cases(trial):
    X, died, drug, model = trial
    found = model.cohort(X[:3], 40, 0.8)
    assert found.summary[["query_id", "arm"]].to_numpy().tolist() == [
        [name, arm] for name in X.patient[:3] for arm in (0, 1)
    ]
    for line in found.summary.itertuples():
        own = found.cases.query("query_id == @line.query_id and arm == @line.arm")
        rows = own.neighbor_id.str[1:].astype(int)
        assert own["rank"].tolist() == list(range(1, 41)) and set(drug[rows]) == {line.arm}
        assert line.query_id not in set(own.neighbor_id)
        wilson = stats.binomtest(died[rows].sum(), 40).proportion_ci(0.8, "wilson")
        assert (line.observed, line.lower, line.upper) == pytest.approx(
            (died[rows].mean(), *wilson)
        )
    listed = model.explain(X[:3], 40).to_frame()
    assert X.patient[listed.position].tolist() == found.cases.neighbor_id.tolist()
    assert found.columns.column.tolist() == ["age", "sex"] * 3
    assert "patients like P0 in the arm '1'" in found.sentences()[0]
    assert f"{found.summary.observed[0]:.0%} died" in found.sentences()[0]


def test_the_arms_answers_differ_by_the_effect(model, stepped):
    predicted = model.cohort(stepped[0][:20]).summary.predicted.to_numpy().reshape(-1, 2)
    assert np.diff(predicted)[:, 0] == pytest.approx(model.predict(stepped[0][:20]))


def test_each_arms_risk_is_near_the_truth_and_borne_out(trial):
    X, _, _, model = trial
    summary = model.cohort(X[X.age > 0]).summary
    control, treated = summary.predicted.to_numpy().reshape(-1, 2).T
    risk = stats.norm.cdf(X.age[X.age > 0])
    assert np.abs([control - risk, treated - risk / 2]).mean(axis=1).max() < 0.06
    assert summary.agrees.mean() > 0.6 and set(summary.n_cases) == {model.cohort_size_}


def test_filters_hold_in_each_arm(trial):
    X, _, _, model = trial
    cases = model.cohort(X[:1], 30, same="sex", among=X.age > 0, show="sex").cases
    assert len(cases) == 60 and set(cases.sex) == {X.sex[0]}
    assert (X.set_index("patient").age[cases.neighbor_id] > 0).all()
    with pytest.warns(nw.NearwiseWarning, match="too few"):
        assert model.cohort(X[:1], 30, among=X.index < 20).summary.n_cases.sum() == 19


def test_refusals(trial):
    X, _, drug, model = trial
    with pytest.raises(ValueError, match=f"more than the {np.bincount(drug).min()} patients"):
        model.cohort(X[:1], 500)
    with pytest.raises(ValueError, match="fit again without them"):
        model.remove_cases(["P1"])


def test_a_stored_model_with_no_columns_has_cohorts_but_no_filters():
    model, new = nw.load(OLD), np.zeros((1, 3))
    found = model.cohort(new, 10)
    assert np.diff(found.summary.predicted) == pytest.approx(model.predict(new))
    assert found.summary.n_cases.tolist() == [10, 10] and found.columns.empty
    with pytest.raises(ValueError, match="Fit it again"):
        model.cohort(new, 10, same=["x0"])
