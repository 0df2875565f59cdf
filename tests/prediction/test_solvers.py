"""The mathematics under the default, against finite differences and brute force."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal
from sklearn.linear_model import RidgeCV
from sklearn.metrics import log_loss

from nearwise._ensemble import additive, blend
from nearwise._ensemble.calibration import link_loss
from nearwise._ensemble.losses import Affine, CrossEntropy, SquaredError
from nearwise._ensemble.metric_training import WarpedARD
from nearwise._ensemble.scaling import PiecewiseLinear, RobustScaler
from nearwise._ensemble.settings import Settings
from nearwise._ensemble.training_set import TrainingSet
from nearwise._math import cholesky, kriging, ridge
from nearwise._math.kriging_loss import kriging_loss
from nearwise._math.network import Layers
from nearwise._math.partition import Partition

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


def squared_error(values, weight):
    return SquaredError(weight, values, values, Affine(*np.outer([0, 1], np.ones(values.shape[1]))))


@pytest.mark.parametrize("n_classes", [None, 2, 3])
def test_a_losss_gradient_and_curvature(n_classes):
    rng, weight = np.random.default_rng(0), np.arange(1.0, 7)
    if n_classes is None:
        loss = squared_error(rng.normal(size=(6, 2)), weight)
    else:
        loss = CrossEntropy(weight, np.empty((6, 0)), np.arange(6) % n_classes, n_classes, False)
    outputs = rng.normal(size=(6, loss.n_outputs))
    value, gradient, curvature = loss.derivatives(outputs)
    assert_gradient(lambda at: loss.derivatives(at)[0], outputs, gradient)
    slopes = approx_fprime(
        outputs.ravel(), lambda flat: loss.derivatives(flat.reshape(6, -1))[1].ravel()
    )
    np.testing.assert_allclose(curvature.ravel(), slopes.diagonal(), atol=1e-5)
    if n_classes:
        theirs = log_loss(loss.labels, loss.link(outputs), sample_weight=weight, normalize=False)
        assert value == pytest.approx(theirs)


@pytest.mark.parametrize("drops", [False, True])
@pytest.mark.parametrize(
    ("widths", "is_linear"), [([2], False), ([5, 4, 2], False), ([5, 2], True), ([], True)]
)
def test_the_gradient_of_the_layers(widths, is_linear, drops):
    rng = np.random.default_rng(0)
    features, slope = rng.normal(size=(8, 5)).astype(np.float32), rng.normal(size=(8, 2))
    layers = Layers(np.array([0, 1, 2, 0, 2]), widths, rng, np.ones((5, 2)) if is_linear else None)
    layers.flat += 0.3 * rng.normal(size=layers.flat.shape)
    masks = [2 * (rng.random((8, width)) < 0.5) for width in widths[:-1]] if drops else None
    np.testing.assert_allclose(
        layers.network().predict(features), layers.forward(features), atol=1e-5
    )
    layers.forward(features, masks)
    gradient = layers.backward(slope)

    def loss(flat):  # in double precision, so that a step is too small to cross a kink
        layers.gates, layers.matrices, layers.biases = layers._parts(flat)
        return (layers.forward(features, masks) * slope).sum()

    assert_gradient(loss, layers.flat.astype(float), gradient)


@pytest.mark.parametrize("form", ["diagonal", "mixed"])
def test_a_maps_gradients_and_its_member(form):
    rng = np.random.default_rng(0)
    scaled = rng.normal(size=(20, 3))
    ramps = PiecewiseLinear.fit(scaled)
    features, gates = ramps.expand(scaled), np.zeros(3)
    trained = WarpedARD(ramps.source, gates, np.ones((3, 2)) if form == "mixed" else None)
    for parameter in trained.parameters:
        parameter += 0.3 * rng.normal(size=parameter.shape)
    points = trained.forward(features)
    np.testing.assert_allclose(trained.member().predict(features), points)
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
    loss = squared_error(y, np.ones(60, np.float32))
    train = TrainingSet(X, PiecewiseLinear.fit(X), loss, Settings(60), np.full(60, -1))
    member = additive.trend(train, rng)
    theirs = RidgeCV(ridge._PENALTIES * 60).fit(X, y[:, 0])
    points = member.predict(train.features(slice(None)))
    assert np.corrcoef(points[:, 0], theirs.predict(X))[0, 1] == pytest.approx(1, abs=1e-5)
    assert np.linalg.matrix_rank(points, tol=1e-3) == 4
    assert points[:, 1:].var(axis=0).sum() < 0.05 * points[:, 0].var()


@pytest.mark.parametrize("n_rows", [40, 400])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("is_mixture", [False, True])
def test_the_blends_weights_solve_their_convex_problem(is_mixture, seed, n_rows):
    rng, best = np.random.default_rng(seed), cp.Variable(4, nonneg=True)
    errors = rng.normal(size=(4, n_rows)) * [[1], [1.5], [2], [0.1]] + rng.normal(size=n_rows)
    errors[3] += 3 * errors[0] * (seed > 0)
    if is_mixture:
        likelihoods, weight = np.exp(-np.abs(errors)), rng.uniform(0.5, 1.5, n_rows)
        found, loss = (
            blend.mixture_weights(likelihoods, weight),
            -weight @ cp.log(best @ likelihoods),
        )
    else:
        found = blend.least_squares_weights(errors, n_rows)
        loss = cp.sum_squares(best @ errors) / (2 * np.square(errors).mean(axis=1).min())
    prior = blend._PULL * cp.sum_squares(best) / 2
    cp.Problem(cp.Minimize(loss + prior), [cp.sum(best) == 1]).solve()
    kept = best.value * (best.value >= blend.LEAST_WEIGHT)
    np.testing.assert_allclose(found, kept / kept.sum(), atol=2e-3)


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
    doubled = X * 2.0 ** round(3 * log_scale)
    np.testing.assert_allclose(RobustScaler.fit(doubled, flags).apply(doubled), scaled, atol=1e-6)
    # The centre is rounded to a hundredth of the spread, so that it is no one row's cell.
    np.testing.assert_allclose(RobustScaler.fit(moved, flags).apply(moved), scaled, atol=0.02)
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
