"""Each classic solver against a convex solver or finite differences, from the papers' forms."""

import cvxpy as cp
import numpy as np
import pytest
from every_learner import table
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm
from scipy.spatial.distance import cdist

from nearwise._metrics.linear import lmnn_loss as lmnn
from nearwise._metrics.linear import scml_solver as scml
from nearwise._metrics.linear.class_neighbors import has_alike, nearest_alike, nearest_unlike
from nearwise._metrics.linear.itml import bound_loss
from nearwise._metrics.linear.logdet import minimise_near_identity
from nearwise._metrics.linear.lsml import residual_loss
from nearwise._metrics.linear.sdml_solver import sdml_cost, solve_sdml
from nearwise._metrics.linear.tsang_kwok_solver import solve_tsang_kwok

_rng = np.random.default_rng(0)
NEAR = _rng.normal(size=(30, 3)) @ [[0.5, 0.3, 0], [0, 1, 0], [0, 0.4, 1]]
FAR = _rng.normal(size=(30, 3)) * [1.5, 1, 1]
WEIGHT = _rng.dirichlet(np.full(30, 5))


def matrix(solution):
    return solution.components.T @ solution.components


def squares(differences, M):
    return cp.sum(cp.multiply(differences @ M, differences), axis=1)


def divergence(M):
    return cp.trace(M) - cp.log_det(M) - M.shape[0]


def minimise(objective, *constraints):
    return cp.Problem(cp.Minimize(objective), list(constraints)).solve(cp.CLARABEL)


def assert_reaches(objective, M, solution, tolerance):
    best = minimise(objective)
    M.value = matrix(solution)
    assert objective.value == pytest.approx(best, rel=tolerance)


def test_itml_solves_the_papers_problem_with_slack():
    M, slack = cp.Variable((3, 3), PSD=True), cp.Variable(60)
    bounds = np.repeat([1.0, 5.0], 30)
    shortfall = np.tile(WEIGHT, 2) @ (slack / bounds - cp.log(slack / bounds) - 1)
    minimise(
        0.05 * divergence(M) + shortfall,
        squares(NEAR, M) <= slack[:30],
        squares(FAR, M) >= slack[30:],
    )
    loss = bound_loss(np.vstack([NEAR, FAR]), np.r_[WEIGHT, -WEIGHT], bounds)
    solution = minimise_near_identity(loss, 3, 0.05, 500, 1e-12)
    np.testing.assert_allclose(matrix(solution), M.value, atol=1e-3)


def test_lsml_is_the_optimum():
    """max(0, √a − √b)² is the least of s + b − 2√(sb) over s ≥ a, which is convex."""
    M, slack = cp.Variable((3, 3), PSD=True), cp.Variable(30)
    far = squares(FAR, M)
    roots = cp.hstack([cp.geo_mean(cp.hstack([slack[i], far[i]])) for i in range(30)])
    minimise(0.05 * divergence(M) + WEIGHT @ (slack + far - 2 * roots), slack >= squares(NEAR, M))
    solution = minimise_near_identity(residual_loss(NEAR, FAR, WEIGHT), 3, 0.05, 500, 1e-12)
    np.testing.assert_allclose(matrix(solution), M.value, atol=1e-3)


@pytest.mark.parametrize("sparsity", [0, 0.02, 0.3])
def test_sdml_is_the_optimum_with_its_zeros(sparsity):
    cost = sdml_cost(NEAR.T @ NEAR, FAR.T @ FAR, 0.9)
    assert np.linalg.eigvalsh(cost)[0] == pytest.approx(0.1)
    M = cp.Variable((3, 3), PSD=True)
    lasso = cp.sum(cp.abs(cp.multiply(1 - np.eye(3), M)))
    minimise(cp.trace(cost @ M) - cp.log_det(M) + sparsity * lasso)
    ours = matrix(solve_sdml(cost, sparsity, 1000, 1e-10))
    np.testing.assert_allclose(ours, M.value, rtol=2e-3, atol=1e-3)
    assert (np.abs(ours) < 1e-12).any() or sparsity < 0.3


@pytest.mark.parametrize("nu", [0.1, 0.6])
def test_tsang_kwok_solves_the_problem_with_margin_and_slacks(nu):
    similar = NEAR.T @ NEAR / 30
    solution, c = solve_tsang_kwok(similar, FAR, WEIGHT, 0.5, nu, 5000, 1e-7)
    M, margin = cp.Variable((3, 3), PSD=True), cp.Variable(nonneg=True)
    slack = cp.Variable(30, nonneg=True)
    low, kept = margin - WEIGHT @ slack / nu, squares(FAR, M) >= margin - slack
    minimise(cp.sum_squares(M) / 2 + c * cp.trace(similar @ M) - low, kept)
    assert solution.converged
    np.testing.assert_allclose(matrix(solution), M.value, atol=2e-3 * np.abs(M.value).max())
    vanishing = -minimise(-low, kept, cp.trace(similar @ M) <= 1)
    assert 0.25 < c / vanishing <= 0.5 + 1e-6


def test_scml_weights_are_the_optimum():
    bases = np.random.default_rng(1).normal(size=(3, 12))
    gains = (FAR @ bases) ** 2 - (NEAR @ bases) ** 2
    w = cp.Variable(12, nonneg=True)
    hinge = cp.huber(cp.pos(1 - gains @ w), scml.SMOOTHING) / (2 * scml.SMOOTHING)
    objective = WEIGHT @ hinge + 0.05 * cp.sum(w)
    best = minimise(objective)
    w.value = scml.solve_scml(gains, WEIGHT, 0.05, 1000, 1e-12).components[0]
    assert objective.value == pytest.approx(best, rel=1e-6)
    assert 0 < np.count_nonzero(w.value) < 12


def margin_problem(n_rows, groups=None):
    """LMNN's arguments, and every (row, target, impostor) with its weight, listed in full."""
    Z, labels = table(n_rows, 3, gap=1.5)
    Z, labels = Z[np.argsort(labels)], np.sort(labels)
    targets = nearest_alike(Z, labels, groups, np.arange(n_rows), 2)[1]
    weight = np.random.default_rng(0).dirichlet(np.full(2 * n_rows, 5)).reshape(-1, 2)
    unlike = labels[:, None] != labels
    unlike &= True if groups is None else groups[:, None] != groups
    i, j, impostor = np.nonzero(np.repeat(unlike[:, None], 2, axis=1))
    pulled = (Z[:, None] - Z[targets]).reshape(-1, 3)
    triplets = Z[i] - Z[targets[i, j]], Z[i] - Z[impostor], weight[i, j]

    def objective(M):
        near, far, share = triplets
        broken = share @ cp.pos(1 + squares(near, M) - squares(far, M))
        return 0.7 * weight.ravel() @ squares(pulled, M) + 0.3 * broken

    return (Z, labels, targets, weight, groups, 0.3), objective


@pytest.mark.parametrize("groups", [None, np.arange(60) % 7])
@pytest.mark.parametrize("tiled", [False, True])
def test_lmnn_loss_counts_every_impostor_and_has_the_right_gradient(groups, tiled, monkeypatch):
    if tiled:
        for name, size in {"_TILE_CELLS": 64, "_TILE_ROWS": 8, "_BATCH": 50}.items():
            monkeypatch.setattr(lmnn, name, size)
    arguments, objective = margin_problem(60, groups)
    L, step = np.random.default_rng(1).normal(size=(2, 3, 3))
    step += step.T
    value, gradient = lmnn.margin_loss(*arguments)(L)
    below, at, above = (objective(L.T @ expm(t * step) @ L).value for t in (-1e-6, 0, 1e-6))
    assert value == pytest.approx(at, rel=1e-5)
    assert np.vdot(gradient, step) == pytest.approx((above - below) / 2e-6, rel=1e-4)


@pytest.mark.parametrize(("tol", "shortfall"), [(1e-9, 1e-3), (1e-3, 1e-2)])
def test_lmnn_is_the_optimum(tol, shortfall):
    arguments, objective = margin_problem(30)
    M = cp.Variable((3, 3), PSD=True)
    solution = minimise_near_identity(lmnn.margin_loss(*arguments), 3, 0.01, 500, tol)
    assert_reaches(objective(M) + 0.01 * divergence(M), M, solution, shortfall)


def test_lmnn_from_comparisons_is_the_optimum():
    M = cp.Variable((3, 3), PSD=True)
    loss = 0.3 * squares(NEAR, M) + 0.7 * cp.pos(1 + squares(NEAR, M) - squares(FAR, M))
    solution = minimise_near_identity(
        lmnn.given_margin_loss(NEAR, FAR, WEIGHT, 0.7), 3, 0.01, 500, 1e-9
    )
    assert_reaches(WEIGHT @ loss + 0.01 * divergence(M), M, solution, 2e-3)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4)), min_size=2, max_size=25))
def test_neighbours_in_and_out_of_class_match_brute_force(rows):
    labels, groups = np.transpose(rows)
    labels = np.unique(labels, return_inverse=True)[1]
    Z, anchors = table(len(rows))[0], np.arange(len(rows))[::-2]
    alike = (labels[:, None] == labels) & (groups[:, None] != groups)
    np.testing.assert_array_equal(has_alike(labels, groups), alike.any(axis=1))
    distances = cdist(Z, Z)
    nearest = np.sort(np.where(alike, distances, np.inf))[anchors, :2]
    np.testing.assert_allclose(nearest_alike(Z, labels, groups, anchors, 2)[0], nearest)
    unlike = np.where(labels[:, None] != labels, distances, np.inf)[anchors]
    expected = np.where(np.isinf(unlike).all(axis=1), -1, unlike.argmin(axis=1))
    np.testing.assert_array_equal(nearest_unlike(Z, labels, None, anchors, 1)[:, 0], expected)
