"""A fit that fails changes nothing, and one that succeeds keeps nothing of the last."""

import pickle

import numpy as np
import pandas as pd
import pytest
from every_learner import NAMES, make, pairs_of, table

import nearwise as nw

X, Y = table()
FRAME = pd.DataFrame(X, columns=list("abcd"))
USERS = (
    "MetricClassifier",
    "MetricRegressor",
    "MetricNeighbors",
    "MetricClustering",
    "PairClassifier",
    "BenefitEstimator",
)


def estimator(name):
    if name in NAMES:
        return make(name), {}
    told = {"treatment": np.arange(60) // 3 % 2} if name == "BenefitEstimator" else {}
    return getattr(nw, name)(metric=nw.LFDA(), random_state=0), told


@pytest.mark.parametrize("name", [*NAMES, *USERS])
def test_a_refused_fit_changes_nothing(name):
    model, told = estimator(name)
    before = pickle.dumps(model.fit(FRAME, Y, **told))
    with pytest.raises(ValueError):
        model.set_params(random_state=-1).fit(FRAME[["b", "a"]] * 100, Y, **told)
    assert pickle.dumps(model.set_params(random_state=0)) == before


@pytest.mark.parametrize("name", [*NAMES, *USERS])
def test_a_second_fit_saves_as_a_first_does(name, tmp_path):
    (used, told), (fresh, _) = estimator(name), estimator(name)
    used.fit(FRAME.iloc[::-1, :3], Y, **told)
    for model, path in (used, tmp_path / "a"), (fresh, tmp_path / "b"):
        nw.save(model.fit(X, Y, **told), path)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_a_refit_forgets_the_old_patients(tmp_path):
    ids = pd.Series([f"patient-{at}" for at in range(60)], name="patient")
    model = nw.MetricClassifier(nw.LFDA()).fit(FRAME, Y, ids=ids)
    nw.save(model.fit(FRAME[:30], Y[:30]), tmp_path / "model.nw")
    assert b"patient" not in (tmp_path / "model.nw").read_bytes()


def test_a_refused_addition_changes_nothing():
    model = nw.MetricClassifier(nw.LFDA()).fit(X, Y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="groups"):
        model.add_cases(X, Y, groups=[1])
    np.testing.assert_array_equal(model.predict_proba(X), before)
    assert len(model.positions_) == 60


def test_a_learner_that_fails_without_some_rows_is_reported():
    class Fussy(nw.LFDA):
        def fit(self, X, y):
            if len(X) < 60:
                raise ValueError("it needs every row")
            return super().fit(X, y)

    with pytest.warns(nw.NearwiseWarning, match="held-out.*it needs every row"):
        nw.MetricClassifier(Fussy()).fit(X, Y)


def test_a_judged_pair_adds_to_the_target():
    rng = np.random.default_rng(0)
    rows = rng.uniform(-1, 1, (700, 4))
    ring = (rows[:, :2] ** 2).sum(axis=1) < 0.6
    pairs = pairs_of(ring[:400], 1)
    model = nw.MetricClassifier(random_state=0).fit(rows[:400], ring[:400], pairs=pairs)
    assert not hasattr(model.metric_, "components_")
    assert model.score(rows[400:], ring[400:]) > 0.93


def test_many_judged_pairs_teach_what_the_target_does_not():
    rows = np.random.default_rng(0).normal(size=(300, 5))
    y, judged = rows[:, 0] > 0, rows[:, 1] > 0
    alone = nw.AutoMetric(random_state=0).fit(rows, y)
    both = nw.AutoMetric(random_state=0).fit(rows, y, pairs=pairs_of(judged, 200))
    assert both.feature_importances_[1] > 3 * alone.feature_importances_[1]
    assert both.feature_importances_[0] > 3 * both.feature_importances_[2:].max()
