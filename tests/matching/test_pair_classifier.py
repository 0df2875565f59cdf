import warnings

import numpy as np
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, fbeta_score, recall_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import nearwise as nw
from nearwise._matching.thresholds import best_threshold, fit_curve


def test_new_pairs_are_judged_with_calibrated_chances(hidden, links):
    X, y = hidden(n_noise=40)
    model = nw.PairClassifier(random_state=0).fit(X, pairs=links(y, 60))
    new, truth = hidden(400, n_noise=40, seed=1)
    pairs, same = links(truth, 500), np.arange(1000) < 500
    verdicts = model.predict_pairs(new, pairs)
    assert (verdicts == same).mean() > 0.9
    assert model.predict_pairs_proba(new, pairs).mean() == pytest.approx(0.5, abs=0.07)
    points = model.transform(new)
    expected = np.linalg.norm(points[[0, 5]] - points[[3, 5]], axis=1)
    assert model.pair_distances(new, [(0, 3), (5, 5)]) == pytest.approx(expected)


def test_overfitted_training_pairs_do_not_set_the_chances(links):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 60)), rng.integers(2, size=300)
    model = nw.PairClassifier(nw.ITML(), random_state=0).fit(X, pairs=links(y, 40))
    assert model.score(X, links(y, 40)) > 0.75
    assert np.abs(model.predict_pairs_proba(X, links(y, 200, 1)) - 0.5).mean() < 0.15


@pytest.mark.parametrize("told", [nw.Pairs([(0, 1)], [(2, 3)], n_rows=4), [0, 0, 1, 1]])
def test_four_rows_set_the_threshold_on_their_own_pairs(told):
    X = [[0.0, 0.0], [0.1, 0.2], [3.0, 1.0], [4.0, 2.5]]
    with pytest.warns(nw.NearwiseWarning, match="threshold is set on the training pairs"):
        model = nw.PairClassifier(random_state=0).fit(X, told)
    assert model.predict_pairs(X, [(0, 1), (0, 3)]).tolist() == [True, False]


def test_calibration_on_other_pairs_meets_the_rate(hidden, links):
    X, y = hidden()
    metric = FrozenEstimator(nw.Covariance().fit(X))
    model = nw.PairClassifier(metric, strategy="max_tpr", min_rate=0.9).fit(X, y)
    pairs = links(y, 100, 1)
    assert model.calibrate(X, pairs).predict_pairs(X, pairs.dissimilar).sum() in range(5, 11)


@pytest.mark.parametrize("routing", [False, True])
def test_search_over_pairs(hidden, links, routing):
    X, y = hidden(120)
    pairs, grid = links(y, 200), {"metric": [nw.Covariance(), nw.RCA(n_components=2)]}
    with sklearn.config_context(enable_metadata_routing=routing):
        search = GridSearchCV(nw.PairClassifier(random_state=0), grid, cv=3, error_score="raise")
        search.fit(X, pairs=pairs) if routing else search.fit(X, pairs)
        scores = cross_val_score(search.best_estimator_, X, pairs, cv=3)
    assert search.best_index_ == 1
    assert scores.mean() == pytest.approx(search.best_score_)
    assert search.best_score_ > 0.9


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 5), st.booleans(), st.integers(1, 3)), max_size=12))
def test_no_threshold_beats_the_one_chosen(cases):
    distances, same, weight = map(np.array, zip(*cases, (2, True, 1), (3, False, 1), strict=True))

    def rate(said, kind):
        return recall_score(same, said, pos_label=kind, sample_weight=weight)

    merits = {
        "accuracy": lambda said: accuracy_score(same, said, sample_weight=weight),
        "f_beta": lambda said: fbeta_score(same, said, beta=2, sample_weight=weight),
        "max_tpr": lambda said: rate(said, True) if rate(said, False) >= 0.7 else -1,
        "max_tnr": lambda said: rate(said, False) if rate(said, True) >= 0.7 else -1,
    }
    for strategy, merit in merits.items():
        chosen = best_threshold(distances * 1.0, same, weight, strategy, 0.7, 2)
        best = max(merit(distances <= cut) for cut in {-1, *distances})
        assert merit(distances <= chosen) == pytest.approx(best)


def test_the_curve_is_logistic_regression():
    rng = np.random.default_rng(0)
    score = rng.normal(size=5000)
    same = score + rng.logistic(size=5000) > 0.5
    peer = LogisticRegression(C=1e9).fit(score[:, None], same)
    expected = peer.coef_.item(), peer.intercept_.item()
    assert fit_curve(score, same, np.ones(5000)) == pytest.approx(expected, abs=0.01)


def test_few_or_only_similar_pairs_fit_and_are_saved(hidden, tmp_path):
    X = hidden(40)[0]
    with pytest.warns(nw.NearwiseWarning, match="Too few"):
        model = nw.PairClassifier(random_state=0).fit(X, nw.Pairs([(0, 4), (1, 5)], n_rows=40))
    nw.save(model, tmp_path / "same.nw")
    asked = [(0, 4), (2, 3)]
    chances = nw.load(tmp_path / "same.nw").predict_pairs_proba(X, asked)
    assert np.array_equal(chances, model.predict_pairs_proba(X, asked))
    with pytest.raises(ValueError, match="positions run from 0 to 39"):
        model.pair_distances(X, [(0, 40)])
    with pytest.raises(ValueError, match="table of 9 rows"):
        model.pair_distances(X, nw.Pairs([(0, 1)], n_rows=9))


def test_scikit_learns_checks():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        check_estimator(nw.PairClassifier(nw.Covariance(), random_state=0))
