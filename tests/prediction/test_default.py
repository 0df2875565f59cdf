"""The default predictors, against the truth that made their tables."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from every_learner import table
from scipy import sparse
from sklearn.datasets import make_circles
from sklearn.metrics import roc_auc_score

import nearwise as nw


def test_probabilities_are_near_the_true_ones(classifier, new):
    chances = classifier.predict_proba(new["X"])
    assert list(classifier.classes_) == ["ill", "well"]
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert np.abs(chances[:, 0] - new["chance"]).mean() < 0.05


def test_numbers_are_near_the_true_ones(regressor, new):
    assert np.std(regressor.predict(new["X"]) - new["signal"]) < 0.13


def test_intervals_cover_and_follow_the_noise(regressor, new):
    low, high = regressor.predict_interval(new["X"]).T
    assert 0.86 < np.mean((low <= new["level"]) & (new["level"] <= high)) < 0.94
    noisy = new["X"]["dose"] > 0
    assert (high - low)[noisy].mean() > 1.3 * (high - low)[~noisy].mean()


def test_importances_are_by_the_users_columns(classifier, regressor):
    for model in classifier, regressor, regressor.metric_:
        dose, ward, income, height = model.feature_importances_
        assert dose + ward + income + height == pytest.approx(1)
        assert min(dose, ward) > 3 * max(income, height)


def test_far_rows_are_flagged(classifier, new):
    assert classifier.is_far(new["X"]).mean() < 0.03
    assert classifier.is_far(new["X"][:20].assign(dose=40.0)).all()


def test_columns_are_matched_by_name(classifier, new):
    X = new["X"][:50]
    expected = classifier.predict_proba(X)
    np.testing.assert_allclose(classifier.predict_proba(X[X.columns[::-1]]), expected)
    np.testing.assert_allclose(classifier.predict_proba(pl.from_pandas(X)), expected)
    with pytest.raises(ValueError, match="'dose'"):
        classifier.predict(X.drop(columns="dose"))


def test_class_weights_move_decisions_and_not_probabilities(classifier, new):
    weighted = pickle.loads(pickle.dumps(classifier)).set_params(class_weight={"ill": 4})
    chances = classifier.predict_proba(new["X"])
    np.testing.assert_array_equal(weighted.predict_proba(new["X"]), chances)
    np.testing.assert_array_equal(weighted.predict(new["X"]) == "ill", chances[:, 0] >= 0.2)


def test_rings_are_separated():
    X, y = make_circles(400, noise=0.05, factor=0.5, random_state=0)
    assert nw.MetricClassifier(random_state=0).fit(X[:150], y[:150]).score(X[150:], y[150:]) > 0.98


def test_the_model_does_not_depend_on_threads(train):
    X, y = train["X"][:120], train["level"][:120]
    one, two = (nw.MetricRegressor(random_state=0, n_jobs=n).fit(X, y) for n in (1, 2))
    np.testing.assert_array_equal(one.predict(train["X"]), two.predict(train["X"]))


def test_the_lectures_four_rows():
    X = pd.DataFrame({"sex": [1, 0, 0, 1], "age": [63, 43, 55, 76], "weight": [82, 67, 70, 68]})
    model = nw.MetricClassifier(random_state=0).fit(X, [1, 0, 0, 1])
    assert list(model.predict(X)) == [1, 0, 0, 1]
    assert model.predict_proba(X).max() < 0.8  # two cases of two are 0.75 by Laplace's rule
    assert model.predict(pd.DataFrame({"sex": [0], "age": [50], "weight": [70]})) == [0]
    with pytest.warns(nw.NearwiseWarning, match="too few"):
        reach = nw.MetricRegressor().fit(X, [3.0, 1, 2, 4]).predict_interval(X)
    assert np.isinf(reach).all()


def test_noise_gets_no_confidence():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 1500)), rng.integers(2, size=400)
    chances = nw.MetricClassifier(random_state=0).fit(X[:80], y[:80]).predict_proba(X[80:])
    assert -np.log(chances[np.arange(320), y[80:]]).mean() < 0.76


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_few_useful_columns_among_thousands(form):
    rng = np.random.default_rng(0)
    X, y = rng.random((300, 3000)) < 0.02, np.arange(300) % 2
    X[:, [5, 900, 2500]] = rng.random((300, 3)) < 0.05 + 0.85 * y[:, None]
    X = form(X.astype(float))
    model = nw.MetricClassifier(random_state=0).fit(X[:100], y[:100])
    assert model.score(X[100:], y[100:]) > 0.92
    assert set(np.argsort(-model.feature_importances_)[:3]) == {5, 900, 2500}


def test_a_rare_class_is_found_and_a_class_of_one_fits():
    X, y = table(200, n_classes=2)
    X[:5, 1] += 12
    y[:5], y[5] = 2, 3
    model = nw.MetricClassifier(random_state=0).fit(X, y)
    assert (model.predict(X[:5] + 0.05) == 2).all()
    assert (model.predict_proba(X) > 0).all()


def test_several_numbers_each_in_its_own_units():
    X = np.random.default_rng(0).uniform(-1, 1, (400, 3))
    Y = np.column_stack([1e6 * X[:, 0] ** 2, 1e-3 * np.sin(3 * X[:, 1])])
    model = nw.MetricRegressor(random_state=0).fit(X[:150], Y[:150])
    assert ((model.predict(X[150:]) - Y[150:]).std(axis=0) < 0.15 * Y.std(axis=0)).all()
    assert model.predict_interval(X[:7]).shape == (7, 2, 2)


def test_several_labels():
    X = np.random.default_rng(0).normal(size=(400, 3))
    Y = np.column_stack([X[:, 0] > 0, X[:, 1] > 0.5, X[:, 0] + X[:, 2] > 0]).astype(int)
    model = nw.MetricClassifier(random_state=0).fit(X[:150], Y[:150])
    assert (model.predict(X[150:]) == Y[150:]).mean() > 0.93
    assert roc_auc_score(Y[150:], model.predict_proba(X[150:])) > 0.98


def test_light_rows_count_for_little():
    X = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    wrong = np.arange(200) % 2 == 0
    y = np.where(wrong, -X[:, 0], X[:, 0])
    model = nw.MetricRegressor(random_state=0).fit(X, y, np.where(wrong, 1e-4, 1))
    assert np.abs(model.predict(X) - X[:, 0]).mean() < 0.05


def test_groups_keep_repeated_visits_from_looking_like_skill():
    rng = np.random.default_rng(0)
    patient = np.arange(300) // 5
    X = rng.normal(size=(60, 5))[patient] + 0.01 * rng.normal(size=(300, 5))
    y, strangers = rng.normal(size=60)[patient], rng.normal(size=(200, 5))
    model = nw.MetricRegressor(random_state=0).fit(X, y, groups=patient)
    assert np.ptp(model.predict_interval(strangers), axis=1).mean() > 2.5  # truly 3.3
    assert (patient[model.kneighbors(return_distance=False)] != patient[:, None]).all()


def test_a_table_of_many_cells_loses_nothing_at_their_seams(monkeypatch, train, new):
    def predicted():
        model = nw.MetricRegressor(rule="kriging", random_state=0)
        return model.fit(train["X"], train["level"]).predict(new["X"])

    whole = predicted()
    monkeypatch.setattr("nearwise._ensemble.settings.Settings.cell_size", 250)
    cut = predicted()
    assert np.abs(cut - whole).max() > 0.01
    assert np.std(cut - new["level"]) < 1.03 * np.std(whole - new["level"])


def test_the_linear_default_is_one_matrix(train):
    X = train["X"][["dose", "income"]][:200]
    metric = nw.AutoMetric(linear=True, random_state=0).fit(X, X["dose"] > 0)
    np.testing.assert_allclose(metric.transform(X), X.to_numpy() @ metric.components_.T)
    assert metric.encoded_columns_ == ["dose", "income"]
    assert metric.feature_importances_[0] > 0.9


def test_a_non_linear_metric_has_no_matrix(classifier):
    assert not hasattr(classifier.metric_, "components_")
    with pytest.raises(ValueError, match="linear=True"):
        classifier.metric_.get_mahalanobis_matrix()
