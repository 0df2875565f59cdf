from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from every_learner import NAMES
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearwise as nw
from nearwise._evaluation.compare import _named
from nearwise._evaluation.held_out import score_held_out
from nearwise._evaluation.scorer import GUESS, LEARNED, PLAIN


def table(n_rows=100, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 6)) * [1, 1, 10, 100, 1, 1]
    return X, X[:, 0] - X[:, 1] + rng.normal(0, 0.4, n_rows)


def compare(*arguments, **settings):
    return nw.compare(*arguments, random_state=0, **settings).set_index("method")


def test_scores_match_scikit_learn_and_fit_on_the_same_folds():
    X, y = table()
    y = np.where(y > 0, "up", "down")
    result = compare(X, y, [nw.LFDA()])
    assert result["score"].is_monotonic_decreasing and set(result["failure"]) == {""}
    held_out = score_held_out(nw.MetricClassifier(nw.LFDA(), random_state=0), X, y, random_state=0)
    for ours, theirs in (("LFDA", LEARNED), (PLAIN, PLAIN), (GUESS, GUESS)):
        assert result.score[ours] == pytest.approx(held_out.scores["accuracy"][theirs].value)
    folds, own = np.empty(len(y), int), held_out.own
    for at, split in enumerate(held_out.trial.splits):
        folds[split.test] = at
    right = {"LFDA": (own.given.predicted == own.target.known)[np.argsort(held_out.rows)]}
    peers = {"linear model": LogisticRegression(), "boosting": HistGradientBoostingClassifier()}
    for name, peer in peers.items():
        pipeline = make_pipeline(StandardScaler(), peer)
        right[name] = cross_val_predict(pipeline, X, y, cv=PredefinedSplit(folds)) == y
        assert result.score[name] == pytest.approx(right[name].mean())
        assert result.spread[name] == pytest.approx(
            pd.Series(right[name]).groupby(folds).mean().std()
        )
        assert result.seconds[name] > 0
    gaps = 1.0 * right[result.index[0]] - right["boosting"]
    assert result.behind["boosting"] == pytest.approx(gaps.mean())
    assert result.behind_error["boosting"] == pytest.approx(gaps.std(ddof=1) / 10)


class Spy(BaseEstimator):
    """A metric that notes the rows it learns from, which column 0 numbers, or else fails."""

    seen: ClassVar[list] = []

    def __init__(self, error=None):
        self.error = error

    def fit(self, X, y=None, groups=None):
        if self.error:
            raise self.error
        self.seen.append(set(X[:, 0].astype(int)))
        return self

    def transform(self, X):
        return X[:, 1:]


def test_a_failure_is_shown_with_its_reason_and_the_rest_go_on():
    X, y = table(40)
    broken = {"bug": Spy(KeyError("k")), "refusal": Spy(ValueError("Too\nwide."))}
    result = compare(X, y, broken | {"sound": nw.Covariance()}, measure="rmse")
    assert result.failure[-2:].to_dict() == {"bug": "KeyError: 'k'", "refusal": "Too wide."}
    assert result.score[-2:].isna().all() and result.score[:-2].is_monotonic_increasing
    assert result.index[0] == "linear model" and result.score["sound"] < result.score[GUESS]


def test_groups_stay_whole_so_that_copies_cannot_flatter():
    X, y = table(30)
    groups = np.repeat(np.arange(30), 3)
    X, y = X[groups, 2:], y[groups] + 0.01 * table(90)[1]  # no column says anything of the target
    with pytest.warns(nw.NearwiseWarning, match="copies"):
        assert compare(X, y, []).score[PLAIN] < 0.2
    X = X + 1e-3 * np.random.default_rng(0).normal(size=X.shape)  # now only the groups tell
    assert compare(X, y, []).score[PLAIN] > 0.7
    Spy.seen.clear()
    with pytest.warns(nw.NearwiseWarning, match="looks like an ID"):
        result = compare(np.column_stack([np.arange(90), X]), y, [Spy()], groups=groups)
    assert result.score["Spy"] < 0.2
    assert Spy.seen and all(set(np.bincount(groups[list(rows)])) == {0, 3} for rows in Spy.seen)


def test_a_large_table_is_sampled_with_a_warning():
    X, y = table(400)
    X[:, 0], y[:200] = np.arange(400) + 0.5, np.nan
    Spy.seen.clear()
    with pytest.warns(nw.NearwiseWarning, match="50 of the 200 rows"):
        compare(X, y, [Spy()], max_rows=50)
    used = set().union(*Spy.seen)
    assert len(used) == 50 and min(used) >= 200


def test_raw_frames_several_labels_and_sparse_matrices():
    X, y = table(60)
    frame = pd.DataFrame({"a": np.where(X[:, 4] > 1, np.nan, X[:, 1]), "b": X[:, 0].astype(int)})
    frame["b"] = "level " + frame["b"].astype(str)
    result = compare(frame, 1 * np.column_stack([y > 0, X[:, 1] > 0]), [], measure="auc")
    assert result.score["linear model"] > 0.8 and result.score[GUESS] == pytest.approx(0.5)
    result = compare(sparse.csr_array(X), y, [])
    assert result.score["linear model"] > 0.8 and "dense" in result.failure["boosting"]


def test_by_default_every_learner_takes_part():
    assert list(_named(None)) == NAMES


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"measure": "auc"}, "For numbers, the measure must be one of 'r2'"),
        ({"metrics": ["nca"]}, "must hold learners"),
        ({"metrics": [nw.NCA(), nw.NCA()]}, "Two methods are named 'NCA'"),
        ({"groups": np.arange(100) % 2}, "2 group.* too few"),
        ({"max_rows": 3}, "max_rows must be"),
        ({"y": None}, "needs a target"),
    ],
)
def test_refusals(settings, message):
    X, y = table()
    with pytest.raises(ValueError, match=message):
        nw.compare(X, **{"y": y} | settings)
