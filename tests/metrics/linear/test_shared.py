"""What holds for every learner: metric properties, scikit-learn's contract, saving and wrapping."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from every_learner import (
    CANNOT_APPLY,
    NAMES,
    UNSUPERVISED,
    assert_same_distances,
    assert_sound,
    make,
    neighbor_error,
    over,
    pairs_of,
    table,
    takes,
)
from scipy.spatial.distance import pdist
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearwise as nw

NON_LINEAR = ("KernelMetric",)


def make_linear(name, **settings):
    return make(name, **settings, **({"linear": True} if takes(name, "linear") else {}))


def make_brief(name):
    """The checks are of the interface, and fit noise on which a solver would run long.

    The predictors' own checks give the same input to AutoMetric's non-linear form.
    """
    limits = {"max_iter": 5, "n_members": 2, "linear": True}
    if name == "KernelMetric":
        limits["base"] = nw.NCA(task="search", max_iter=5)
    return make(name, **{key: value for key, value in limits.items() if takes(name, key)})


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [make_brief(name) for name in NAMES], expected_failed_checks=lambda _: CANNOT_APPLY
)
def test_estimator_checks(estimator, check):
    check(estimator)


@over()
@pytest.mark.filterwarnings("error")
def test_defaults_fit_without_a_warning_and_converge(name):
    X, y = table(90)
    learner = getattr(nw, name)()
    learner.set_params(**{"random_state": 0} if takes(name, "random_state") else {}).fit(X, y)
    assert_sound(learner, X)
    if takes(name, "max_iter"):
        assert learner.converged_ is True and 1 <= learner.n_iter_ <= learner.max_iter


@over()
def test_a_row_maps_alike_alone_and_among_others(name):
    """So the distance depends on its two rows only, and as a Euclidean one it is a metric."""
    X, y = table()
    learner, new = make(name).fit(X, y), table(8, seed=1)[0]
    together = learner.transform(new)
    alone = np.vstack([learner.transform(row[None]) for row in new])
    np.testing.assert_allclose(alone, together, atol=1e-4 * np.abs(together).max())


@over(but=NON_LINEAR)
def test_the_matrix_gives_the_distance_in_the_units_of_the_input(name):
    X, y = table()
    X = X * [1, 100, 0.01, 5] + [0, 50, 3, -7]
    learner = make_linear(name).fit(X, y)
    M = learner.get_mahalanobis_matrix()
    np.testing.assert_allclose(M, learner.components_.T @ learner.components_)
    assert np.linalg.eigvalsh(M)[0] > -1e-9 * np.abs(M).max()
    squares = pdist(X, lambda a, b: (a - b) @ M @ (a - b))
    np.testing.assert_allclose(pdist(learner.transform(X)) ** 2, squares, rtol=1e-4, atol=1e-9)


@over(but=UNSUPERVISED)
@pytest.mark.parametrize("kind", ["classes", "numbers", "pairs", "comparisons"])
def test_every_kind_of_supervision_finds_the_column_that_matters(name, kind):
    X, y = table(150, 8)
    pairs = pairs_of(y, 150)
    triplets = nw.Comparisons([(i, (i + 3) % 150, (i + 1) % 150) for i in range(150)], n_rows=150)
    given = {
        "classes": {"y": y},
        "numbers": {"y": X[:, 0] + np.random.default_rng(2).normal(size=150)},
        "pairs": {"pairs": pairs},
        "comparisons": {"comparisons": triplets},
    }[kind]
    try:
        learner = make(name).fit(X, **given)
    except ValueError as refusal:
        assert kind == "comparisons" and "LSML" in str(refusal)
        return
    new, classes = table(150, 8, seed=1)
    same = pdist(classes[:, None]) == 0

    def contrast(points):
        return pdist(points)[~same].mean() / pdist(points)[same].mean()

    assert contrast(learner.transform(new)) > 1.1 * contrast(new / new.std(axis=0))


@over(but=UNSUPERVISED)
def test_two_kinds_are_both_used_or_refused(name):
    X, y = table()
    first, second = pairs_of(y), pairs_of((X[:, 1] > 0).astype(int))
    try:
        both = pdist(make(name).fit(X, y, pairs=second).transform(X))
    except ValueError as refusal:
        assert "pairs" in str(refusal)
        return
    for other in ({"y": y, "pairs": first}, {"y": X[:, 2] > 0, "pairs": second}):
        assert not np.allclose(both, pdist(make(name).fit(X, **other).transform(X)))


@over(but=UNSUPERVISED)
def test_rows_of_weight_zero_teach_nothing(name):
    X, y = table()
    weight = np.r_[np.ones(45), np.zeros(15)]
    fits = [make(name).fit(X, t, sample_weight=weight) for t in (y, np.r_[y[:45], y[:14:-3]])]
    assert_same_distances(*(fit.transform(X) for fit in fits))


@over()
def test_saving_and_loading_keeps_the_map(name, tmp_path):
    X, y = table()
    frame = pd.DataFrame(X, columns=list("abcd"))
    learner = make(name).fit(frame, y)
    nw.save(learner, tmp_path / "metric.nw")
    loaded = nw.load(tmp_path / "metric.nw")
    assert type(loaded) is type(learner) and loaded.get_params() == learner.get_params()
    np.testing.assert_array_equal(loaded.transform(frame), learner.transform(frame))


@over()
def test_pandas_output_has_one_name_for_each_output(name):
    X, y = table()
    frame = pd.DataFrame(X, columns=list("abcd"), index=np.arange(60) + 100)
    for settings in ({}, {"n_components": 2}):
        out = make(name, **settings).set_output(transform="pandas").fit(frame, y).transform(frame)
        assert list(out.columns) == [f"{name.lower()}{i}" for i in range(out.shape[1])]
        assert out.index.equals(frame.index)
    assert out.shape[1] == 2


@over(having="pca_components")
def test_reduction_before_learning_bounds_the_rank(name):
    X, y = table(n_columns=6)
    X[:, 1] += X[:, 0]
    learner = make(name, pca_components=2).fit(X, y)
    assert_sound(learner, X)
    assert learner.components_.shape[1] == 6 and np.linalg.matrix_rank(learner.components_) <= 2


@over()
@pytest.mark.parametrize("routing", [False, True])
def test_grid_search_hands_each_fold_its_own_pairs(name, routing, monkeypatch):
    X, y = table()
    pairs, seen, fit = pairs_of(y, 120), [], getattr(nw, name).fit

    def spy(self, X, y=None, *, pairs=None):
        seen.append({(X[a, 0], X[b, 0]) for a, b in pairs.similar})
        return fit(self, X, pairs=pairs)

    with sklearn.config_context(enable_metadata_routing=routing):
        learner = make(name).set_fit_request(pairs=True) if routing else make(name)
        monkeypatch.setattr(getattr(nw, name), "fit", spy)
        steps = Pipeline([("metric", learner), ("vote", KNeighborsClassifier(3))])
        grid = {"metric__n_components": [2]}
        search = GridSearchCV(steps, grid, cv=KFold(2), error_score="raise", refit=False)
        search.fit(X, y, **{"pairs" if routing else "metric__pairs": pairs})
    for found, (train, _) in zip(seen, KFold(2).split(X), strict=True):
        assert found == {(X[a, 0], X[b, 0]) for a, b in pairs.similar if {a, b} <= set(train)}


@over()
@pytest.mark.parametrize("wrapper", ["RandomMetric", "KernelMetric"])
@pytest.mark.parametrize("kind", ["y", "pairs"])
def test_every_learner_can_be_a_base(name, wrapper, kind, tmp_path):
    X, y = table(90, 3, gap=8)
    settings = {"n_members": 3} if wrapper == "RandomMetric" else {"n_landmarks": 8}
    learner = make(wrapper, base=make(name), **settings)
    learner.fit(X, **{kind: y if kind == "y" else pairs_of(y, 90)})
    points = assert_sound(learner, X)
    assert neighbor_error(points, y) < 0.3
    nw.save(learner, tmp_path / "wrapped.nw")
    np.testing.assert_array_equal(nw.load(tmp_path / "wrapped.nw").transform(X), points)
