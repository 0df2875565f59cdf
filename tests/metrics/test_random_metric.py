"""The randomized ensemble against Algorithm 1 written out, over our bases and a user's."""

import os

import numpy as np
import pandas as pd
import pytest
from every_learner import assert_same_distances, neighbor_error, pairs_of, table
from sklearn.base import BaseEstimator
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning

import nearwise as nw
from nearwise._utils import parallel

X, y = table(100, 6)
X = X * np.logspace(-1, 1, 6)
PAIRS = pairs_of(y, 80)
CALLS = []  # what the members of a user's base were given


def whitening(rows, similar):
    u = rows[similar[:, 0]] - rows[similar[:, 1]]
    return np.linalg.inv(u.T @ u + np.eye(rows.shape[1]))


class Whitening(BaseEstimator):
    """A user's learner from pairs, which has only a matrix."""

    def fit(self, X, pairs):
        CALLS.append((X, pairs))
        self.matrix_ = whitening(X, pairs.similar)
        return self

    def get_mahalanobis_matrix(self):
        return self.matrix_


class RowCounter(BaseEstimator):
    """A user's learner from labels, which has only components."""

    def fit(self, X, y):
        CALLS.append((X, y))
        self.components_ = np.eye(X.shape[1])
        return self


@pytest.fixture
def calls():
    CALLS.clear()
    return CALLS


def places(part, whole):
    """The rows and columns of ``whole`` that ``part`` was cut from. No two cells are equal."""

    def place(value):
        return np.unravel_index(np.abs(whole - value).argmin(), whole.shape)

    return np.array([place(v)[0] for v in part[:, 0]]), np.array([place(v)[1] for v in part[0]])


@pytest.mark.parametrize("literal", [True, False])
def test_the_matrix_is_algorithm_1s(literal, calls):
    """M = I; c times: draw b pairs of each kind and m columns, fit, add into those columns."""
    c, b, m = 7, 30, 4
    metric = nw.RandomMetric(Whitening(), c, b, m, literal=literal, random_state=0)
    metric.fit(X, pairs=PAIRS)
    spread = np.ones(6) if literal else X.std(axis=0)
    Z = X if literal else (X - X.mean(axis=0)) / spread
    M, subspaces, repeats = np.eye(6), set(), 0
    for part, sample in calls:
        rows, f = places(part, Z)
        S, D = rows[sample.similar], rows[sample.dissimilar]
        assert len(S) == len(D) == b and len(set(f)) == m
        for drawn, source in ((S, PAIRS.similar), (D, PAIRS.dissimilar)):
            assert set(map(tuple, drawn)) <= set(map(tuple, source))
        member = whitening(Z[:, f], S)
        M[np.ix_(f, f)] += member if literal else member * m / np.trace(member)
        subspaces.add(tuple(f))
        repeats += b - len(np.unique(S, axis=0))
    assert len(calls) == c and len(subspaces) > 1 and repeats > 0
    expected = M / np.outer(spread, spread)
    np.testing.assert_allclose(metric.get_mahalanobis_matrix(), expected, rtol=1e-7, atol=1e-10)


def test_the_literal_sizes_are_the_papers(calls):
    nw.RandomMetric(Whitening(), literal=True).fit(X, pairs=PAIRS)
    assert [(len(sample.similar), part.shape[1]) for part, sample in calls] == [(10, 3)] * 20


@pytest.mark.parametrize(("sizes", "shape"), [((0.5, 0.5), (50, 3)), ((1.0, 1), (100, 1))])
def test_a_learner_from_labels_gets_distinct_rows_with_their_labels(sizes, shape, calls):
    nw.RandomMetric(RowCounter(), 3, *sizes, literal=True).fit(X, y)
    assert len(calls) == 3
    for part, labels in calls:
        rows = places(part, X)[0]
        assert part.shape == shape and len(set(rows)) == len(rows)
        np.testing.assert_array_equal(labels, y[rows])


def test_the_columns_of_one_category_are_drawn_together(calls):
    metric = nw.RandomMetric(RowCounter(), 12, max_features=1, literal=True, random_state=0)
    frame = pd.DataFrame({"dose": X[:, 0], "ward": np.array(list("abc"))[X[:, 1:4].argmax(axis=1)]})
    nw.MetricNeighbors(metric).fit(frame, y)
    assert {part.shape[1] for part, _ in calls} == {1, 3}


@pytest.mark.parametrize("kind", ["y", "pairs"])
def test_a_scikit_learn_transformer_is_a_base_and_is_saved_as_arrays(kind, tmp_path):
    metric = nw.RandomMetric(LinearDiscriminantAnalysis(), 10, max_features=4, random_state=0)
    points = metric.fit_transform(X, **{kind: y if kind == "y" else PAIRS})
    assert neighbor_error(points, y) < neighbor_error(X / X.std(axis=0), y)
    nw.save(metric, tmp_path / "own.nw")
    loaded = nw.load(tmp_path / "own.nw")
    np.testing.assert_array_equal(loaded.transform(X), points)
    with pytest.raises(ValueError, match="LinearDiscriminantAnalysis, not its code"):
        loaded.fit(X, y)


def test_a_bases_transform_counts_and_not_its_components():
    metric = nw.RandomMetric(PCA(whiten=True), 1, 1.0, 1.0, literal=True).fit(X, y)
    expected = np.eye(6) + np.linalg.inv(np.cov(X.T))
    np.testing.assert_allclose(metric.get_mahalanobis_matrix(), expected, atol=1e-7)


def test_the_ensemble_beats_one_metric():
    rows, digits = (part[:600] for part in load_digits(return_X_y=True))
    pairs = pairs_of(digits, 500)
    one, many = (
        neighbor_error(metric.fit_transform(rows, pairs=pairs), digits)
        for metric in (nw.Xing(), nw.RandomMetric(random_state=0))
    )
    assert many < 0.85 * one


def test_members_that_stop_early_are_reported_once():
    with pytest.warns(ConvergenceWarning, match="of RandomMetric's 4 Xing members") as caught:
        metric = nw.RandomMetric(nw.Xing(max_iter=1), 4, random_state=0).fit(X, y)
    assert len(caught) == 1 and metric.converged_ is False


@pytest.mark.parametrize(
    "bad",
    [{"base": nw.Xing}, {"n_members": 0}, {"max_samples": 1.5}, {"max_features": 7}],
    ids=lambda bad: next(iter(bad)),
)
def test_bad_sizes_are_refused_by_name(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        nw.RandomMetric(**bad).fit(X, y)


def test_worker_processes_give_the_same_model(monkeypatch):
    monkeypatch.setattr(parallel, "_SECONDS_FOR_PROCESSES", 0)
    assert len(set(parallel.run_light_tasks(os.getpid, iter([()] * 30), 30, 2))) > 1
    one, two = (nw.RandomMetric(n_members=60, n_jobs=n, random_state=0).fit(X, y) for n in (1, 2))
    np.testing.assert_array_equal(one.components_, two.components_)


def test_non_linear_members_add_their_squared_distances():
    """With every row and column, and a fixed feature map, all members are one metric."""
    base, Z = nw.KernelMetric(nw.Covariance(), np.tanh), (X - X.mean(axis=0)) / X.std(axis=0)
    joined = nw.RandomMetric(base, 3, 1.0, 1.0).fit(X, y)
    member = base.fit_transform(Z, y)
    member *= np.sqrt(3 * 6 / member.var(axis=0).sum())
    assert_same_distances(joined.transform(X), np.hstack([Z, member]))
    assert not hasattr(joined, "get_mahalanobis_matrix")
