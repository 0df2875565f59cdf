"""Arms, outcomes and tables as users have them."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearwise as nw

N = 80
X = np.random.default_rng(0).normal(size=(N, 3))
ARM = np.arange(N) % 2
Y = X[:, 0] + 3 * ARM
WORDS = np.array(["placebo", "drug"])[ARM]
THREE = np.array(["a", "b", "c"])[np.arange(N) % 3]


def fit(X=X, y=Y, treatment=ARM, propensity=None, groups=None, **arguments):
    model = nw.BenefitEstimator(random_state=0, **arguments)
    return model.fit(X, y, treatment=treatment, propensity=propensity, groups=groups)


def changed(values, row, value):
    return [value if at == row else old for at, old in enumerate(values.tolist())]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"treatment": None}, "Say who was treated"),
        ({"treatment": np.ones(N)}, "only one arm"),
        ({"treatment": changed(ARM, 4, None)}, "treatment is missing for 1 .* row 4"),
        ({"treatment": np.arange(N) < 4}, "arm 'True' is too small: it has 4 patient"),
        ({"groups": np.arange(N) % 8}, "too small: it has 4 group"),
        ({"treatment": ARM[1:]}, "each of the 80 rows"),
        ({"treatment": WORDS}, "Which of 'drug', 'placebo' means treated"),
        ({"treatment": ARM + 1}, "Which of '1', '2' means treated"),
        ({"treatment": WORDS, "treated": "pill"}, "treated names 'pill', but .* 'drug', 'placebo'"),
        ({"treated": 1, "control": "1"}, "must differ"),
        ({"treatment": THREE}, "3 treatments.*control="),
        ({"treatment": X[:, 0]}, "If it is a dose"),
        ({"y": np.ones(N)}, "same outcome"),
        ({"y": np.full(N, np.nan)}, "No row has an outcome"),
        ({"y": changed(Y, 2, np.inf)}, "infinity"),
        ({"y": changed(Y, 2, "oops")}, "row 2 is 'oops', not a number"),
        ({"y": np.where(Y > 1, "alive", "dead")}, "event="),
        ({"propensity": 1.0}, "above 0 and below 1"),
        ({"propensity": [0.5, 0.5]}, "one number or 80"),
        ({"treatment": THREE, "control": "a", "propensity": 0.3}, "for each"),
        ({"treatment": THREE, "control": "a", "propensity": {"b": 0.3}}, "treatment 'c'"),
        ({"treatment": THREE, "control": "a", "propensity": {"b": 0.6, "c": 0.6}}, "more than 1"),
        ({"better": True}, "'higher', 'lower'"),
        ({"X": sparse.eye_array(N, 6000, format="csr")}, "limits are 5,000 columns"),
    ],
)
@pytest.mark.filterwarnings("ignore::nearwise.NearwiseWarning")
def test_refusals_name_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        fit(**arguments)


@pytest.mark.parametrize(
    ("arguments", "effect"),
    [
        ({"treatment": ARM == 1}, 3),
        ({"treatment": ARM == 1, "treated": 0}, -3),
        ({"treatment": np.resize(["No", "Yes", "no ", "YES"], N)}, 3),
        ({"treatment": pd.Categorical(WORDS), "treated": "Drug"}, 3),
        ({"treatment": WORDS, "control": "drug"}, -3),
        ({"treatment": ARM + 1.0, "treated": "2"}, 3),
        ({"y": np.where(ARM, "alive", "dead"), "event": "dead"}, -1),
        ({"y": np.where(ARM, "yes", "no")}, 1),
        ({"y": 5 + 10 * ARM}, 10),
        ({"y": pd.array(Y, dtype="Float64"), "treatment": pd.array(ARM, dtype="Int64")}, 3),
    ],
)
def test_spellings_of_arms_and_outcomes(arguments, effect):
    assert fit(**arguments).predict(X) == pytest.approx(effect, rel=0.05)


def test_rows_left_out_keep_their_positions():
    y, arm = Y.copy(), np.append([np.nan, 1, 2, 2], ARM[4:])
    y[:2] = np.nan
    with pytest.warns(nw.NearwiseWarning) as caught:
        model = fit(y=y, treatment=arm, treated=1, control=0)
    said = " ".join(str(warning.message) for warning in caught)
    assert "1 patient with a treatment but no outcome" in said and "2 patients with neither" in said
    shown = model.explain(X, 100, training=True).to_frame()
    assert set(shown.position) == set(range(4, N))
    assert np.array_equal(shown.outcome, Y[shown.position])
    with pytest.raises(ValueError, match="table given to fit"):
        model.explain(X[:5], training=True)


@pytest.mark.parametrize(
    "table",
    [
        np.ones((N, 2)),
        X[:, :1],
        np.tile(X, 3),
        np.hstack([np.random.default_rng(1).normal(size=(N, 300)), X]),
        np.where(np.eye(N, 3), 1e15, X),
        sparse.csr_array(np.maximum(X, 0).astype(np.float32)),
        pd.DataFrame({"ward": THREE, "age": np.where(X[:, 1] > 1, np.nan, X[:, 0])}),
    ],
    ids=["constant", "one", "copies", "wide", "outliers", "sparse", "raw"],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_awkward_tables(table):
    result = fit(X=table).predict_table(table)
    assert result.effect.to_numpy() == pytest.approx(3, abs=0.6)
    assert (result.lower <= result.effect).all() and (result.effect <= result.upper).all()


@pytest.mark.filterwarnings("ignore::nearwise.NearwiseWarning", "error::RuntimeWarning")
def test_a_rare_event_leaves_a_fold_with_one_outcome():
    model = fit(y=np.arange(N) == 7)
    assert not model.evidence_[1].varies
    assert model.predict(X) == pytest.approx(1 / 40, abs=0.02)


class WithArms(nw.BenefitEstimator):
    """scikit-learn's checks give no treatment, so their rows take turns in the two arms."""

    def fit(self, X, y):
        X = X if hasattr(X, "shape") else np.asarray(X)
        return super().fit(X, y, treatment=np.arange(X.shape[0]) % 2)


@parametrize_with_checks([WithArms(randomized=True, random_state=0)])
@pytest.mark.filterwarnings("ignore::nearwise.NearwiseWarning")
def test_scikit_learn_checks(estimator, check, monkeypatch):
    monkeypatch.setattr("nearwise._benefit.study.MIN_ARM", 2)  # their tables are tiny
    check(estimator)
