"""The predictors keep scikit-learn's contract."""

import numpy as np
import pandas as pd
import pytest
from every_learner import CANNOT_APPLY, pairs_of, table
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearwise as nw


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [nw.AutoMetric(), nw.MetricClassifier(), nw.MetricRegressor(), nw.MetricNeighbors()],
    expected_failed_checks=lambda _: CANNOT_APPLY,
)
def test_estimator_checks(estimator, check, monkeypatch):
    # A few steps of training run the same code in a fraction of the time.
    monkeypatch.setattr("nearwise._ensemble.settings.Settings.n_steps", lambda *_, **__: 5)
    check(estimator)


def test_a_grid_search_reaches_the_metric_and_hands_each_fold_its_pairs():
    X, y = table(60)
    pipeline = make_pipeline(StandardScaler(), nw.MetricClassifier(nw.NCA(), n_neighbors=3))
    grid = {"metricclassifier__metric__n_components": [1, 2]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise")
    search.fit(X, y, metricclassifier__pairs=pairs_of(y))
    assert search.best_score_ > 0.8


def test_pandas_output_has_a_name_for_each_column():
    X, y = table(40)
    frame = pd.DataFrame(X, columns=list("abcd"), index=np.arange(40) + 100)
    model = nw.MetricClassifier(nw.AutoMetric(n_components=2), random_state=0)
    out = model.set_output(transform="pandas").fit(frame, y).transform(frame)
    assert out.shape == (40, 2) and out.index.equals(frame.index)
    assert model.score(frame, y) > 0.9
