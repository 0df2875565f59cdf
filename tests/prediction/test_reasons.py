"""Column contributions against exact Shapley values, and listed mistakes."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_selection import SelectKBest

import nearwise as nw

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(400, 3)), columns=["a", "b", "c"]).assign(
    secret=RNG.random(400), ward=RNG.choice(["east", "west", "north"], 400)
)
Y = X["a"] * X["b"] + X["c"] + (X["ward"] == "east") + RNG.normal(0, 0.1, 400)
USED = ["a", "b", "c", "ward"]


@pytest.fixture(scope="module")
def model():
    return nw.MetricRegressor(nw.Covariance(), ignore=["secret"], random_state=0).fit(X, Y)


def constant(parts):
    left = parts.score - parts.column_contributions.sum(axis=1)
    assert np.ptp(left, axis=0).max() < 1e-4
    return left[0]


def test_contributions_are_shapley_values(model):
    exact = np.zeros((8, 5))
    for at in range(8):
        worth = {
            frozenset(held): model.predict(X.assign(**X.loc[at, list(held)])).mean()
            for size in range(5)
            for held in itertools.combinations(USED, size)
        }
        for order, turn in itertools.product(itertools.permutations(USED), range(4)):
            step = worth[frozenset(order[: turn + 1])] - worth[frozenset(order[:turn])]
            exact[at, X.columns.get_loc(order[turn])] += step / 24
    parts = model.explain(X[:8])
    np.testing.assert_allclose(parts.column_contributions[..., 0], exact, atol=0.25)
    assert np.corrcoef(parts.column_contributions.ravel(), exact.ravel())[0, 1] > 0.99
    assert not parts.column_contributions[:, 3].any()
    assert constant(parts) == pytest.approx(Y.mean(), abs=0.2)
    alone = pickle.loads(pickle.dumps(model.explain(X[5:6])))
    np.testing.assert_allclose(
        alone.column_contributions[0], parts.column_contributions[5], atol=1e-5
    )


def test_contributions_add_up_with_new_gaps(model):
    new = X[:6].assign(a=[np.nan, 1, np.nan, 0, 2, 1], ward=[None, None, *["east"] * 4])
    with pytest.warns(nw.NearwiseWarning, match="pooled"):
        parts = model.explain(new)
    assert constant(parts) == pytest.approx(constant(model.explain(X[:2])), abs=1e-4)


@pytest.mark.filterwarnings("ignore:::sklearn")
def test_contributions_of_a_wide_sparse_table_add_up_for_each_class():
    wide = sparse.random_array((90, 300), density=0.03, format="lil", rng=0)
    wide[:, [7]] = (np.arange(90) % 3 * 5.0)[:, None]
    wide = sparse.csr_array(wide)
    model = nw.MetricClassifier(SelectKBest(k=4), n_neighbors=5).fit(wide, np.arange(90) % 3)
    parts = model.explain(wide[:3])
    assert parts.column_contributions.shape == (3, 300, 3)
    assert constant(parts).sum() == pytest.approx(1)
    assert parts.column_contributions[[0, 2], :, [0, 2]].argmax(axis=1).tolist() == [7, 7]


def test_the_table_of_contributions_is_the_array(model):
    lines = model.explain_table(X[:3].iloc[:, ::-1], ids=["p", "q", "r"], columns=True)
    shares = lines.pivot(index="query_id", columns="column", values="contribution")[USED]
    np.testing.assert_allclose(
        shares, model.explain(X[:3]).column_contributions[:, [0, 1, 2, 4], 0]
    )
    assert lines.loc[lines["column"] == "ward", "value"].tolist() == X["ward"][:3].tolist()
    assert lines["contribution"][:4].abs().is_monotonic_decreasing


def test_wrong_numbers_and_labels_come_first():
    ids, model = np.arange(400) + 1000, nw.MetricRegressor(nw.Covariance(), n_neighbors=5)
    y = pd.DataFrame({"u": X["a"], "v": 100 * X["c"]})
    y.loc[3, "u"], y.loc[9, "v"], y.loc[20] = y.loc[3, "u"] + 4, 1e9, np.nan
    found = nw.find_mistakes(model, X[["a", "c"]], y, ids=ids)
    assert found[:2][["id", "target"]].to_numpy().tolist() == [[1009, "v"], [1003, "u"]]
    assert found.loc[9, "outcome"] == 1e9 and len(found) == 399
    flipped = X["a"].abs().nlargest(60).index[::10]
    labels = ((X["a"] > 0) ^ X.index.isin(flipped)).map({True: "yes", False: "no"})
    found = nw.find_mistakes(nw.MetricClassifier(nw.LFDA(), random_state=0), X, labels)
    assert set(found.index[:6]) == set(flipped)
    with pytest.raises(ValueError, match="not MetricNeighbors"):
        nw.find_mistakes(nw.MetricNeighbors(), X, labels)
