from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.base import BaseEstimator

import nearwise as nw
from nearwise._evaluation.held_out import CannotScore, score_held_out
from nearwise._evaluation.scorer import GUESS, LEARNED, PLAIN
from nearwise._math import measures

MEASURES = {
    measures.rmse: metrics.root_mean_squared_error,
    measures.r_squared: metrics.r2_score,
    measures.auc: metrics.roc_auc_score,
}


def draw(rng, n_rows):
    truth = np.arange(n_rows) % 3 == 0
    return truth, (truth + rng.normal(0, 0.7, n_rows)).round(1), rng.uniform(0.5, 2, n_rows)


@pytest.mark.parametrize("measure", MEASURES)
@settings(max_examples=10, derandomize=True, deadline=None)
@given(seed=st.integers(0, 1000), n_rows=st.integers(4, 40))
def test_a_measure_and_its_influences_against_scikit_learn(measure, seed, n_rows):
    truth, scores, weight = draw(np.random.default_rng(seed), n_rows)
    estimate = measure(truth, scores, weight)
    assert estimate.value == pytest.approx(MEASURES[measure](truth, scores, sample_weight=weight))
    for row in (0, 1):
        nudged = weight * (1 + 1e-6 * (np.arange(n_rows) == row))
        slope = (MEASURES[measure](truth, scores, sample_weight=nudged) - estimate.value) / 1e-6
        assert estimate.influence[row] == pytest.approx(slope, abs=1e-4)


@pytest.mark.parametrize("measure", MEASURES)
def test_the_error_is_the_spread_over_fresh_samples_of_groups(measure):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(200), 4)
    samples = ([part[groups] for part in draw(rng, 200)] for _ in range(300))
    values, errors = np.transpose([measure(*sample).score(groups) for sample in samples])
    assert errors.mean() == pytest.approx(values.std(), rel=0.2)


class Spy(BaseEstimator):
    """A metric that notes the rows it learns from, which column 0 numbers."""

    seen: ClassVar[list] = []

    def fit(self, X, y=None, pairs=None, groups=None):
        self.seen.append((X[:, 0].astype(int), pairs))
        return self

    def transform(self, X):
        return X[:, 1:]


def test_no_tested_row_group_or_pair_reaches_training():
    rng, groups = np.random.default_rng(0), np.arange(60) // 3
    X = np.column_stack([np.arange(60), rng.normal(size=60)])
    y = np.where(np.arange(60) % 7 == 0, np.nan, X[:, 1] > 0)
    pairs = nw.Pairs([(row, row + 30) for row in range(30)], n_rows=60)
    Spy.seen.clear()
    model = nw.MetricClassifier(Spy(), n_neighbors=3)
    result = score_held_out(model, X, y, groups=groups, pairs=pairs, random_state=0)
    assert sorted(result.rows) == np.flatnonzero(~np.isnan(y)).tolist()
    assert len(Spy.seen) == result.n_folds == 5
    for (_, tested), (rows, fold_pairs) in zip(result.trial.splits, Spy.seen, strict=True):
        assert not set(groups[rows]) & set(groups[tested])
        assert set(np.diff(rows[fold_pairs.similar]).ravel()) == {30}


def test_scores_are_those_of_the_kept_predictions():
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(150, 8)), rng.uniform(1, 3, 150)
    y = np.array(["low", "mid", "top"])[np.digitize(X[:, 0], [-0.3, 0.8])]
    model = nw.MetricClassifier(nw.LFDA(), rule="vote")
    result = score_held_out(model, X, y, sample_weight=weight, random_state=0)
    truth = result.own.target.known
    assert result.trial.classes[truth].tolist() == y[result.rows].tolist()
    weighted = {"sample_weight": weight[result.rows]}
    for method, scored in result.methods.items():
        kept = scored.given
        recalls = metrics.recall_score(truth, kept.predicted, average=None, **weighted)
        area = metrics.roc_auc_score(truth, kept.probabilities, multi_class="ovr", **weighted)
        accuracy = metrics.accuracy_score(truth, kept.predicted, **weighted)
        brier = metrics.brier_score_loss(truth, kept.probabilities.clip(0, 1), **weighted)
        found = [own[method].value for own in result.scores.values() if GUESS in own]
        assert found == pytest.approx([accuracy, area, *recalls, brier])
    accuracy = result.scores["accuracy"]
    assert accuracy[LEARNED].value > accuracy[PLAIN].value > accuracy[GUESS].value


def test_an_id_whose_outcomes_vary_adds_the_score_for_new_ids():
    rng, viewer = np.random.default_rng(0), np.arange(240) % 20
    X = pd.DataFrame({"user_id": [f"u{own}" for own in viewer], "x": rng.normal(size=240)})
    y = 2 * rng.normal(size=20)[viewer] + rng.normal(size=240)
    scores = nw.evaluate(nw.MetricRegressor(nw.Covariance(), n_neighbors=5), X, y)
    r2 = scores[scores.measure == "R2"].set_index("method").score
    assert r2[LEARNED] > 0.6 and r2["learned, on new user_id"] < 0.1


def test_an_id_that_tells_the_outcome_is_the_group():
    rng, patient = np.random.default_rng(0), np.arange(240) % 60
    X = pd.DataFrame({"patient_id": [f"p{own}" for own in patient], "x": rng.normal(size=240)})
    model, y = nw.MetricClassifier(nw.Covariance(), n_neighbors=3), patient % 2
    with pytest.warns(nw.NearwiseWarning, match="so it is the group"):
        assert nw.evaluate(model, X, y).score[0] < 0.62
    with pytest.warns(nw.NearwiseWarning, match="so it is the group"):
        assert nw.compare(X, y, [], random_state=0).score.max() < 0.62


def test_a_class_of_one_row_counts_as_missed():
    X = np.arange(21.0)[:, None]
    result = score_held_out(
        nw.MetricClassifier(nw.Covariance(), n_neighbors=1), X, ["a"] + ["b"] * 10 + ["c"] * 10
    )
    assert result.scores["recall of a"][LEARNED].value == 0
    assert result.scores["recall of c"][LEARNED].value >= 0.8


def test_a_large_table_takes_one_fold():
    X = np.random.default_rng(0).normal(size=(10_000, 2))
    result = score_held_out(nw.MetricRegressor(nw.Covariance(), n_neighbors=3), X, X[:, 0])
    assert (result.n_folds, len(result.rows)) == (1, 2000)
    assert result.scores["R2"][LEARNED].value > 0.95
    assert result.scores["RMSE"][GUESS].value == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("n_rows", "n_groups"), [(6, 6), (40, 2)])
def test_too_little_to_score(n_rows, n_groups):
    rows = np.arange(n_rows)
    with pytest.raises(CannotScore, match="too few"):
        score_held_out(nw.MetricRegressor(), rows[:, None], rows, groups=rows % n_groups)


def test_a_column_that_copies_the_target_adds_the_score_without_it():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    X = pd.DataFrame({"x": rng.normal(size=200), "discharged": np.where(y, "dead", "home")})
    with pytest.warns(nw.NearwiseWarning, match="discharged"):
        scores = nw.evaluate(nw.MetricClassifier(nw.Covariance(), n_neighbors=5), X, y)
    accuracy = scores[scores.measure == "accuracy"].set_index("method").score
    assert accuracy[LEARNED] > 0.95 and accuracy["learned, without discharged"] < 0.62
