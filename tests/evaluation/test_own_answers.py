"""When ``fit`` may score a model by its own out-of-fold answers."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import nearwise as nw
from nearwise._evaluation.held_out import score_held_out
from nearwise._evaluation.own_answers import own_answers, trusted_answers
from nearwise._evaluation.scorer import LEARNED
from nearwise._evaluation.trial import Trial

RNG = np.random.default_rng(0)
X = RNG.normal(size=(3000, 3))
Y = X[:, 0] + RNG.normal(size=3000)


def trusted(rows, answers=X[:, :1], n_rows=3000, **told):
    whole = Trial.read(nw.MetricRegressor(), X[:n_rows], Y[:n_rows], **told)
    model = SimpleNamespace(held_out_=SimpleNamespace(cases=rows), positions_=np.arange(n_rows))
    model.held_out_answers = pd.DataFrame(answers[rows], rows).sort_index
    return trusted_answers(whole, model, np.random.default_rng(0))


def test_answers_follow_their_rows_and_other_methods_see_none_of_their_groups():
    rows, groups = RNG.permutation(3000)[:2500], np.arange(3000) // 3
    trial, answers = trusted(rows, groups=groups)
    np.testing.assert_array_equal(answers.given.predicted, X[trial.rows, :1])
    assert len(trial.rows) >= 2000 and np.isin(trial.rows, rows).all()
    assert not any(np.isin(groups[train], groups[test]).any() for train, test in trial.splits)


def test_they_are_not_used_where_they_might_flatter():
    every = np.arange(3000)
    assert trusted(every) and trusted(every[1200:], dates=every)
    assert not trusted(every, answers=0.02 * X[:, :1] + 0.2 * X[:, 1:2])  # near chance
    assert not trusted(every[:200], n_rows=200)
    assert not trusted(every[:600])  # further fits would test more
    assert not trusted(every, groups=every // 100)
    assert not trusted(every, pairs=nw.Pairs([(0, 1)], [(2, 3)], n_rows=3000))
    assert not trusted(every, dates=every)  # not later than what was learned from


def test_on_later_rows_they_are_the_answers_of_further_fits():
    y, dates = np.where(Y[:400] > 0, "up", "down"), np.arange(400)
    model = nw.MetricClassifier(nw.LFDA(), class_weight={"up": 3}).fit(X[:400], y, dates=dates)
    own, again = (
        score_held_out(model, X[:400], y, own=answers, dates=dates) for answers in (True, False)
    )
    assert again.is_refitted and not own.is_refitted
    np.testing.assert_array_equal(own.rows, again.rows)
    for name in ("ROC AUC", "recall of up"):
        assert own.scores[name][LEARNED].value == pytest.approx(
            again.scores[name][LEARNED].value, abs=0.04
        )


def test_the_probabilities_of_ordered_classes_keep_their_columns():
    y = pd.cut(X[:400, 0] + Y[:400] / 4, [-9, -0.5, 0.5, 9], labels=["low", "mid", "high"])
    model = nw.MetricClassifier(nw.LFDA(), random_state=0).fit(X[:400], pd.Series(y))
    trial, answers = own_answers(Trial.read(model, X[:400], pd.Series(y)), model, RNG)
    own = model.held_out_answers().loc[trial.rows]
    np.testing.assert_array_equal(answers.given.probabilities[:, 0], own["probability_high"])
    np.testing.assert_array_equal(trial.classes[answers.given.predicted], own["prediction"])


def test_censored_times_are_scored_by_the_hazards_of_the_held_out_scores():
    ends = np.random.default_rng(1).exponential(size=(300, 3)) / np.exp(X[:300, :1] * [0, 1.5, 0])
    y = pd.DataFrame({"time": ends.min(axis=1), "event": ends.argmin(axis=1)})
    model = nw.MetricSurvival(random_state=0).fit(X[:300], y)
    trial, answers = own_answers(Trial.read(model, X[:300], y), model, RNG)
    own = model.held_out_answers().loc[trial.rows]
    np.testing.assert_allclose(answers.given.predicted[:, 0], own["prediction"])
    risks = model.predict_risk(X[trial.rows], [answers.horizon])[:, 0]
    assert 0 < np.abs(answers.given.predicted[:, 1] - risks).mean() < 0.05
