"""The mathematics under the default, against finite differences and brute force."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nearwise._metrics.auto.members.features import PiecewiseLinear, RobustScaler
from nearwise._metrics.auto.members.losses import kriging_loss, output_loss
from nearwise._metrics.auto.members.maps import MLP, WarpedARD
from nearwise._metrics.auto.members.narrow import narrow_loss
from nearwise._metrics.auto.members.training_set import TrainingSet
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal
from sklearn.linear_model import RidgeCV

from nearwise._math import cholesky, kriging, ridge
from nearwise._math.partition import Partition
from nearwise._metrics.auto.members import additive
from nearwise._metrics.auto.members import weights as shares
from nearwise._prediction.calibration import link_loss

seeded = settings(max_examples=25, deadline=None, derandomize=True)


def assert_gradient(loss, at, gradient):
    numeric = approx_fprime(at.ravel(), lambda flat: loss(flat.reshape(at.shape)), 1e-7)
    np.testing.assert_allclose(np.ravel(gradient), numeric, rtol=2e-3, atol=2e-5)


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("turns", [None, np.arange(12) % 2])
def test_the_gradient_of_the_kriging_loss(smooth, turns):
    rng = np.random.default_rng(0)
    points, known = rng.normal(size=(12, 3)), (rng.normal(size=(12, 2)), rng.uniform(1, 2, 12))

    def loss(points, noise=-1.0):
        return kriging_loss(points, noise, *known, turns, nu=0.5 + smooth)

    _, onto_points, onto_noise = loss(points)
    assert_gradient(lambda at: loss(at)[0], points, onto_points)
    assert_gradient(lambda at: loss(points, at[0])[0], np.array([-1.0]), onto_noise)


def test_the_smooth_loss_is_the_gaussian_likelihood():
    rng = np.random.default_rng(0)
    points, y = rng.normal(size=(15, 2)), rng.normal(size=15)
    y -= y.mean()
    gaps = cdist(points, points)
    gram = (1 + gaps) * np.exp(-gaps) + 0.501 * np.eye(15)
    best = multivariate_normal(cov=gram * (y @ np.linalg.solve(gram, y)) / 15).logpdf(y)
    loss = kriging_loss(points, np.log(0.5), y[:, None], np.ones(15), None, nu=1.5)[0]
    assert loss == pytest.approx(-2 * best / 15 - 1 - np.log(2 * np.pi / 15), abs=1e-4)


@pytest.mark.parametrize("targets", [np.arange(6) % 3, np.arange(18.0).reshape(6, 3) / 9])
def test_the_gradient_of_the_output_loss(targets):
    outputs, weight = np.random.default_rng(0).normal(size=(6, 3)), np.arange(1.0, 7)
    gradient = output_loss(outputs, targets, weight)[1]
    assert_gradient(lambda at: output_loss(at, targets, weight)[0], outputs, gradient)


@pytest.mark.parametrize("labels", [None, np.arange(9) % 2])
def test_the_gradient_of_the_narrow_network(labels):
    rng = np.random.default_rng(0)
    X, weights = np.column_stack([rng.normal(size=(9, 2)), np.ones(9)]), rng.normal(size=17)
    train = TrainingSet(
        X, PiecewiseLinear.none(), rng.normal(size=(9, 2)), labels, rng.uniform(1, 2, 9), None, 2
    )
    gradient = narrow_loss(weights, X, train)[1]
    assert_gradient(lambda at: narrow_loss(at, X, train)[0], weights, gradient)


@pytest.mark.parametrize("form", ["diagonal", "mixed", "layered"])
def test_a_maps_gradients_and_its_member(form):
    rng = np.random.default_rng(0)
    scaled = rng.normal(size=(20, 3))
    ramps = PiecewiseLinear.fit(scaled)
    features, gates = ramps.expand(scaled), np.zeros(3)
    if form == "layered":
        trained = MLP(ramps.columns(3), gates, np.zeros((features.shape[1], 2)), 4, rng)
    else:
        trained = WarpedARD(ramps.source, gates, np.ones((3, 2)) if form == "mixed" else None)
    for parameter in trained.parameters:
        parameter += 0.3 * rng.normal(size=parameter.shape)
    points = trained.forward(features)
    np.testing.assert_allclose(trained.member().apply(features), points)
    slope = rng.normal(size=points.shape)
    for parameter, gradient in zip(trained.parameters, trained.backward(slope), strict=True):

        def loss(values, parameter=parameter):
            parameter[:] = values
            return (trained.forward(features) * slope).sum()

        start = parameter.copy()
        assert_gradient(loss, start, gradient)
        parameter[:] = start


def test_the_gradient_of_the_link():
    rng = np.random.default_rng(0)
    known = rng.random((30, 3)), np.arange(30) % 3, np.array([0.2, 0.3, 0.5]), rng.random(30)
    link = np.array([1.5, 0.2, -0.3])
    assert_gradient(lambda at: link_loss(at, *known)[0], link, link_loss(link, *known)[1])


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("groups", [None, np.arange(30) // 3])
def test_left_out_errors_are_those_of_fitting_again(smooth, groups):
    rng = np.random.default_rng(0)
    points, y = rng.normal(size=(30, 3)), rng.normal(size=(30, 2))
    gaps = cdist(points, points)
    gram = np.exp(-gaps) * (1 + smooth * gaps) + 0.1 * np.eye(30)
    ours = kriging.kernel(points, points, nu=0.5 + smooth, upper=True)
    factor = kriging.factorise(ours, np.full(30, 0.1))
    errors = kriging.left_out_errors(factor, cholesky.solve(factor, y), 9, groups)
    own = np.arange(30) if groups is None else groups
    for row, error in zip(range(21, 30), errors, strict=True):
        rest = own != own[row]
        guess = gram[row, rest] @ np.linalg.solve(gram[np.ix_(rest, rest)], y[rest])
        np.testing.assert_allclose(error, y[row] - guess, atol=1e-3)


@pytest.mark.parametrize("n_columns", [5, 60])
def test_ridge_is_scikit_learns(n_columns):
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(40, n_columns)), rng.uniform(0.5, 1.5, 40)
    y = X[:, :2] + rng.normal(size=(40, 2))
    theirs = RidgeCV(ridge._PENALTIES * weight.sum()).fit(X, y, weight)
    np.testing.assert_allclose(ridge.loo_ridge(X, y, weight, None), theirs.coef_.T, atol=1e-8)


def test_the_trend_is_a_ridge_prediction_that_still_parts_rows_of_equal_prediction():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 4)).astype(np.float32)
    y = (X[:, :1] + X[:, 1:2] ** 2 + rng.normal(size=(60, 1))).astype(np.float32)
    train = TrainingSet(X, PiecewiseLinear.fit(X), y, None, np.ones(60, np.float32), None, 1)
    member = additive.trend(train, rng)
    theirs = RidgeCV(ridge._PENALTIES * 60).fit(X, y[:, 0])
    points = member.apply(train.features(slice(None)))
    assert np.corrcoef(points[:, 0], theirs.predict(X))[0, 1] == pytest.approx(1, abs=1e-5)
    assert np.linalg.matrix_rank(points, tol=1e-3) == 4
    assert points[:, 1:].var(axis=0).sum() < 0.05 * points[:, 0].var()


def test_shares_solve_their_convex_problem():
    rng = np.random.default_rng(0)
    errors = rng.normal(size=(4, 400)) * [[1], [1.5], [2], [0.1]] + rng.normal(size=400)
    errors[3] += 3 * errors[0]
    found, best = shares.best_weights(errors, 10**9, 4), cp.Variable(4, nonneg=True)
    cp.Problem(cp.Minimize(cp.sum_squares(best @ errors)), [cp.sum(best) == 1]).solve()
    np.testing.assert_allclose(found, best.value, atol=1e-4)
    assert np.count_nonzero(shares.best_weights(errors, 400, 2)) == 2


@seeded
@given(st.integers(1, 300), st.integers(1, 5), st.integers(2, 60), st.integers(0, 99))
def test_cells_hold_every_row_once_and_find_them_again(n_rows, width, most, seed):
    points = np.random.default_rng(seed).normal(size=(n_rows, width))
    partition, cells = Partition.cut(points, most)
    assert sorted(np.concatenate(cells)) == list(range(n_rows))
    assert max(map(len, cells)) <= most
    for cell, rows in partition.sort(points):
        assert sorted(rows) == sorted(cells[cell])


@seeded
@given(st.floats(-6, 6), st.floats(-1e6, 1e6), st.integers(0, 99))
def test_taming_keeps_order_and_forgets_units(log_scale, offset, seed):
    X, flags = np.random.default_rng(seed).standard_cauchy((50, 2)), np.zeros(2, dtype=bool)
    moved = (X + offset) * 10**log_scale
    scaled = RobustScaler.fit(X, flags).apply(X)
    np.testing.assert_allclose(RobustScaler.fit(moved, flags).apply(moved), scaled, atol=1e-6)
    np.testing.assert_array_equal(scaled.argsort(axis=0), X.argsort(axis=0))


@seeded
@given(st.integers(1, 250), st.sampled_from([np.float32, np.float64]), st.sampled_from("CF"))
def test_cholesky_is_numpys(size, dtype, order):
    X = np.random.default_rng(size).normal(size=(size, 3))
    gram, close = X @ X.T + np.eye(size), {"atol": 3000 * np.finfo(dtype).eps}
    factor = cholesky.factorise(gram.astype(dtype, order=order))
    np.testing.assert_allclose(cholesky.solve(factor, X), np.linalg.solve(gram, X), **close)
    expected = np.linalg.inv(np.linalg.cholesky(gram))
    np.testing.assert_allclose(cholesky.inverse(factor), expected, **close)
    with pytest.raises(np.linalg.LinAlgError):
        cholesky.factorise(-gram)
