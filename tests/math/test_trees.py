"""Trees as arrays answer as the library that grew them does, with and without compiling."""

import lightgbm
import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier

from nearwise._math import trees
from nearwise._math.trees import Forest

X = np.random.default_rng(0).normal(size=(300, 5)).round(1).astype(np.float32)
Y = (X[:, 0] > 0).astype(int) + (X[:, 1] * X[:, 2] > 0)


def boosted(**settings):
    settings |= {"verbose": -1, "num_threads": 1, "min_data_in_leaf": 5}
    return lightgbm.train(settings, lightgbm.Dataset(X, Y), 12)


def test_boosted_trees_by_numpy_and_compiled_agree_with_lightgbm(monkeypatch):
    booster = boosted(objective="multiclass", num_class=3)
    forest = Forest.from_lightgbm(booster, 9)
    monkeypatch.setattr(trees._add_trees, "is_due", lambda seconds: False)
    plain = forest.predict(X)
    monkeypatch.setattr(trees._add_trees, "is_due", lambda seconds: True)
    np.testing.assert_array_equal(forest.predict(X), plain)
    np.testing.assert_allclose(plain, booster.predict(X, 0, 9, raw_score=True), atol=1e-5)


def test_a_mean_of_forests_and_a_tree_with_no_split():
    boosters = boosted(objective="l2"), boosted(objective="l2", min_gain_to_split=1e9)
    mean = Forest.mean_of([Forest.from_lightgbm(booster) for booster in boosters])
    expected = np.mean([booster.predict(X) for booster in boosters], axis=0)
    np.testing.assert_allclose(mean.predict(X)[:, 0], expected, atol=1e-5)


def test_extra_trees_agree_with_scikit_learn():
    grown = ExtraTreesClassifier(7, min_samples_leaf=3, random_state=0).fit(X, Y > 0)
    found = Forest.from_sklearn(grown).predict(X)[:, 0]
    np.testing.assert_allclose(found, grown.predict_proba(X)[:, 1], atol=1e-6)


def test_a_child_outside_the_arrays_is_refused():
    forest = Forest.from_lightgbm(boosted(objective="l2"))
    forest.child[0] = len(forest.child)
    with pytest.raises(ValueError, match="damaged"):
        forest.predict(X)
