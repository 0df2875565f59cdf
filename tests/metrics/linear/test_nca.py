"""NCA's losses against their definitions and finite differences, and what it learns."""

import numpy as np
import pytest
from every_learner import neighbor_error, table
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn.neighbors import NeighborhoodComponentsAnalysis

import nearwise as nw
from nearwise._math.neighbor_losses import (
    Batch,
    comparison_loss,
    make_buffers,
    neighbor_loss,
)

N_ROWS, N_ANCHORS = 14, 6


def defined_loss(mapped, batch, search):
    """The loss as the formulas give it, an anchor at a time."""
    weight = np.ones(N_ROWS) if batch.weight is None else batch.weight
    groups = np.arange(N_ROWS) if batch.groups is None else batch.groups
    losses = []
    for i in range(N_ANCHORS):
        others = groups != groups[i]
        near, w, y = np.exp(-cdist(mapped[[i]], mapped[others])[0]), weight[others], batch.targets
        p = w * near / (w @ near)
        if y.ndim == 2:
            losses.append(np.square(y[i] - p @ y[others]).sum())
        elif search:
            same = y[others] == y[i]
            losses.append(-np.average(np.log(p / w * w[same].sum())[same], weights=w[same]))
        else:
            losses.append(-np.log(p[y[others] == y[i]].sum()))
    return np.average(losses, weights=weight[:N_ANCHORS])


@pytest.mark.parametrize("kind", ["classes", "search", "numbers"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("grouped", [False, True])
def test_the_loss_and_gradient_are_the_definitions(kind, weighted, grouped):
    rng = np.random.default_rng(0)
    mapped, search = rng.normal(size=(N_ROWS, 3)), kind == "search"
    batch = Batch(
        rng.normal(size=(N_ROWS, 2)) if kind == "numbers" else np.arange(N_ROWS) % 3,
        rng.uniform(0.2, 2, N_ROWS) if weighted else None,
        np.arange(N_ROWS) // 4 if grouped else None,
    )
    buffers = make_buffers(N_ROWS, N_ANCHORS, np.float64)
    loss, gradient = neighbor_loss(mapped, batch, buffers, search)
    assert loss == pytest.approx(defined_loss(mapped, batch, search))
    slopes = approx_fprime(mapped.ravel(), lambda x: defined_loss(x.reshape(-1, 3), batch, search))
    np.testing.assert_allclose(gradient.ravel(), slopes, atol=1e-6)


def test_the_comparison_gradient_matches_finite_differences():
    both = np.random.default_rng(0).normal(size=(2, 7, 3))
    slopes = approx_fprime(both.ravel(), lambda x: comparison_loss(*x.reshape(both.shape))[0])
    np.testing.assert_allclose(np.ravel(comparison_loss(*both)[1:]), slopes, atol=1e-6)


def test_neighbours_are_as_good_as_scikit_learns():
    (X, y), (new, classes) = (table(300, 12, seed=seed, gap=3) for seed in (0, 1))
    X, new = X / X.std(axis=0), new / X.std(axis=0)
    learners = nw.NCA(random_state=0), NeighborhoodComponentsAnalysis()
    ours, theirs = (neighbor_error(each.fit(X, y).transform(new), classes) for each in learners)
    assert ours <= theirs + 0.01 and ours < 0.7 * neighbor_error(new, classes)


def test_a_numeric_target_picks_out_its_columns():
    X = np.random.default_rng(0).normal(size=(1000, 8))
    weights = nw.NCA(random_state=0).fit(X, X[:, 2] * X[:, 5]).get_mahalanobis_matrix().diagonal()
    assert weights[[2, 5]].min() > 20 * np.delete(weights, [2, 5]).max()


def test_classes_of_two_rows_teach_though_a_batch_rarely_holds_both():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 6))
    X[4000:, :3] = X[:4000, :3] + 0.05 * rng.normal(size=(4000, 3))
    metric = nw.NCA(random_state=0).fit(X, np.arange(8000) % 4000)
    weights = metric.get_mahalanobis_matrix().diagonal()
    assert weights[:3].min() > 20 * weights[3:].max()
