"""Trees as arrays answer as the library that grew them does, with and without compiling."""

import lightgbm
import numpy as np
import pytest

from nearwise._math import trees
from nearwise._math.trees import Forest

X = np.random.default_rng(0).normal(size=(300, 5)).round(1).astype(np.float32)
Y = (X[:, 0] > 0).astype(int) + (X[:, 1] * X[:, 2] > 0)


def boosted(**settings):
    settings |= {"verbose": -1, "num_threads": 1, "min_data_in_leaf": 5}
    return lightgbm.train(settings, lightgbm.Dataset(X, Y), 12)


@pytest.mark.parametrize(
    "settings",
    [
        {"objective": "multiclass", "num_class": 3, "num_leaves": 4},
        {"objective": "l2", "num_leaves": 6, "extra_trees": True},
        {"objective": "l2", "num_leaves": 100},
    ],
)
@pytest.mark.parametrize("small_tree", [0, 1000], ids=["walked", "swept"])
def test_boosted_trees_by_numpy_and_compiled_agree_with_lightgbm(settings, small_tree, monkeypatch):
    booster = boosted(**settings)
    monkeypatch.setattr(trees, "_SMALL_TREE", small_tree)
    forest = Forest.from_lightgbm(booster, 9)
    monkeypatch.setattr(trees._add_trees, "is_due", lambda seconds: False)
    plain = forest.predict(X)
    monkeypatch.setattr(trees._add_trees, "is_due", lambda seconds: True)
    np.testing.assert_array_equal(forest.predict(X), plain)
    np.testing.assert_array_equal(forest.predict(X[:3]), plain[:3])
    expected = booster.predict(X, 0, 9, raw_score=True).reshape(plain.shape)
    np.testing.assert_allclose(plain, expected, atol=1e-5)


def test_a_mean_of_forests_and_a_tree_with_no_split():
    boosters = boosted(objective="l2"), boosted(objective="l2", min_gain_to_split=1e9)
    mean = Forest.mean_of([Forest.from_lightgbm(booster) for booster in boosters])
    expected = np.mean([booster.predict(X) for booster in boosters], axis=0)
    np.testing.assert_allclose(mean.predict(X)[:, 0], expected, atol=1e-5)


def test_a_value_beside_a_threshold_goes_lightgbms_way():
    booster = boosted(objective="l2")
    cuts = booster.trees_to_dataframe()["threshold"].dropna().to_numpy(np.float32)
    cuts = cuts[np.abs(cuts) > 1e-30]  # LightGBM reads anything smaller as zero
    cells = [np.nextafter(cuts, np.float32(side)) for side in (-np.inf, np.inf)]
    rows = np.random.default_rng(0).choice(np.append(cuts, cells), (2000, 5))
    found = Forest.from_lightgbm(booster).shifted(np.array([2.0])).predict(rows)
    np.testing.assert_allclose(found[:, 0], booster.predict(rows) + 2, atol=1e-5)


def test_a_child_outside_the_arrays_is_refused():
    forest = Forest.from_lightgbm(boosted(objective="l2"))
    forest.child[0] = len(forest.child)
    with pytest.raises(ValueError, match="damaged"):
        forest.predict(X)
