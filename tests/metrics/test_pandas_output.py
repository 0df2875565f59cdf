"""scikit-learn's setting ``transform_output="pandas"`` changes no answer."""

import numpy as np
import pandas as pd
import pytest
from every_learner import NAMES, make, pairs_of
from sklearn import config_context
from sklearn.decomposition import PCA
from sklearn.kernel_approximation import RBFSampler
from stored_models import NEW, X, Y

import nearwise as nw

MODELS = {
    **{name: make(name) for name in NAMES if name != "AutoMetric"},
    "outside base": make("RandomMetric", base=PCA(1)),
    "non-linear members": make("RandomMetric", base=make("KernelMetric"), n_members=2),
    "feature map": make("KernelMetric", kernel=RBFSampler(n_components=9)),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_learner_gives_the_same_points_as_a_frame(name):
    expected = MODELS[name].fit(X, Y).transform(NEW)
    with config_context(transform_output="pandas"):
        points = MODELS[name].fit(X, Y).transform(NEW)
    assert isinstance(points, pd.DataFrame)
    np.testing.assert_allclose(points, expected, atol=1e-6)


@pytest.mark.parametrize("metric", [None, nw.RCA()])
def test_clusters_are_the_same(metric):
    model = nw.MetricClustering(metric=metric, random_state=0)
    expected = model.fit(X, pairs=pairs_of(Y)).predict(X)
    with config_context(transform_output="pandas"):
        np.testing.assert_array_equal(model.fit(X, pairs=pairs_of(Y)).predict(X), expected)
