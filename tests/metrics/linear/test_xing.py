"""Xing's metric against a convex solver, and its certificate."""

import cvxpy as cp
import numpy as np
import pytest
from every_learner import pairs_of, table
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning

import nearwise as nw
from nearwise._metrics.linear.xing_solver import solve_diagonal, solve_full

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
either_form = pytest.mark.parametrize("diagonal", [False, True])


def problem(seed, n_columns=5, count=40):
    """Overlapping classes in correlated columns of unlike units."""
    X, y = table(60, n_columns, seed=seed, gap=1)
    mixing = np.eye(n_columns) + 0.3 * np.random.default_rng(seed).normal(size=(n_columns,) * 2)
    return X @ mixing * np.logspace(-1, 1, n_columns), pairs_of(y, count, seed)


def differences(X, pairs):
    return [X[rows[:, 0]] - X[rows[:, 1]] for rows in (pairs.similar, pairs.dissimilar)]


def objective(metric, X, pairs):
    near, far = (np.linalg.norm(u, axis=1) for u in differences(metric.transform(X), pairs))
    return pairs.dissimilar_weight @ far / np.sqrt(pairs.similar_weight @ near**2)


def convex_optimum(X, pairs, diagonal, ridge=0.0):
    similar, dissimilar = differences(X / X.std(axis=0), pairs)
    size = X.shape[1]
    M = cp.diag(cp.Variable(size, nonneg=True)) if diagonal else cp.Variable((size, size), PSD=True)
    C = (similar.T * pairs.similar_weight) @ similar
    C += ridge * np.trace(C) / size * np.eye(size)
    distances = cp.sqrt(cp.sum(cp.multiply(dissimilar @ M, dissimilar), axis=1))
    goal = cp.Maximize(pairs.dissimilar_weight @ distances)
    return cp.Problem(goal, [cp.trace(C @ M) <= 1]).solve(cp.CLARABEL)


@either_form
@pytest.mark.parametrize("seed", range(3))
def test_the_objective_is_the_convex_solvers(diagonal, seed):
    X, pairs = problem(seed)
    metric = nw.Xing(diagonal).fit(X, pairs=pairs)
    assert metric.converged_ and metric.gap_ < metric.tol
    assert objective(metric, X, pairs) == pytest.approx(convex_optimum(X, pairs, diagonal), 1e-3)
    if diagonal:
        M = metric.get_mahalanobis_matrix()
        np.testing.assert_array_equal(M, np.diag(M.diagonal()))


@either_form
def test_weighted_pairs_reach_the_weighted_optimum(diagonal):
    X, plain = problem(0)
    near, far = np.random.default_rng(0).exponential(size=(2, 40))
    pairs = nw.Pairs(
        plain.similar, plain.dissimilar, n_rows=60, similar_weight=near, dissimilar_weight=far
    )
    reached = objective(nw.Xing(diagonal).fit(X, pairs=pairs), X, pairs)
    assert reached == pytest.approx(convex_optimum(X, pairs, diagonal), 1e-3)


@pytest.mark.parametrize("ridge", [0.1, 2.0])
def test_a_ridge_and_fewer_pairs_than_columns(ridge):
    X, pairs = problem(0, n_columns=8, count=5)
    points = nw.Xing(ridge=ridge).fit(X, pairs=pairs).transform(X)
    reached = np.linalg.norm(differences(points, pairs)[1], axis=1).sum()
    assert reached == pytest.approx(convex_optimum(X, pairs, False, ridge), 1e-3)


@either_form
def test_the_gap_bounds_the_optimum_when_stopped_early(diagonal):
    X, pairs = problem(1)
    with pytest.warns(ConvergenceWarning):
        metric = nw.Xing(diagonal, max_iter=1).fit(X, pairs=pairs)
    reached, best = objective(metric, X, pairs), convex_optimum(X, pairs, diagonal)
    assert reached < best <= reached * (1 + metric.gap_)


def test_the_rank_grows_when_the_optimum_needs_it():
    """For orthogonal pairs of lengths a, the optimum is M = diag(a²) / ‖a‖², of full rank."""
    lengths = np.linspace(1, 2, 70)
    solution = solve_full(np.eye(70), np.diag(lengths), max_iter=2000, tol=1e-6)
    weights = np.square(solution.components).sum(axis=0)
    np.testing.assert_allclose(weights, lengths**2 / (lengths @ lengths), rtol=1e-3)


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    st.integers(0, 99), st.integers(1, 40), st.integers(1, 60), st.integers(1, 60), st.booleans()
)
def test_any_shape_of_problem_is_solved(seed, width, n_similar, n_dissimilar, diagonal):
    """Small whole numbers give zero differences, repeated pairs and a singular C."""
    rng = np.random.default_rng(seed)
    similar, dissimilar = (rng.integers(-1, 2, (n, width)) * 1.0 for n in (n_similar, n_dissimilar))
    dissimilar[0, 0] = 1
    solve = solve_diagonal if diagonal else solve_full
    solution = solve(similar, dissimilar, max_iter=2000, tol=1e-4)
    assert solution.converged and np.isfinite(solution.components).all()
    assert np.square(similar @ solution.components.T).sum() <= 1 + 1e-6
