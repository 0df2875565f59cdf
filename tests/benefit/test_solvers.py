"""The sparse regression and the kriging under the benefit estimator."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import multivariate_normal

from nearwise._benefit.basis import make_basis
from nearwise._benefit.kriging import NystroemProcess, ridge_likelihoods
from nearwise._benefit.regression import MAX_LINES, SparseRegression, fit_regression

RNG = np.random.default_rng(0)
Z, NEW = RNG.normal(size=(2, 800, 8))
NOISE = RNG.normal(size=800)
TRUTHS = {
    "nothing": lambda Z: np.ones(len(Z)),
    "dense": lambda Z: Z.sum(axis=1) / 3,
    "step": lambda Z: 2.0 * (Z[:, 3] > 0.4),
    "product": lambda Z: Z[:, 1] * Z[:, 5],
    "hump": lambda Z: 2 * np.exp(-(Z[:, 0] ** 2)),
}


def regress(Z, y, weight=None, **kind):
    weight = np.ones(len(y)) if weight is None else weight
    return fit_regression(*make_basis(Z), Z, y, weight, **kind)


@pytest.mark.parametrize("name", TRUTHS)
def test_recovers_a_function_and_not_the_noise(name):
    truth = TRUTHS[name]
    fitted = regress(Z, truth(Z) + NOISE)
    assert np.std(fitted(NEW) - truth(NEW)) < max(0.3 * truth(NEW).std(), 0.05)


def test_a_column_gets_credit_only_for_what_it_changes():
    """Column 1 switches the step off for one row in fifty, so it explains little of it."""
    table = np.column_stack([Z[:, 0], np.arange(len(Z)) % 50 == 0])
    step, common = 4.0 * (table[:, 0] > 0), 1 - table[:, 1]
    fitted = regress(table, step * common + NOISE / 10)
    lost = (step - step.mean()) * common, step * (common - common.mean())
    assert fitted.importances(table) == pytest.approx(np.var(lost, axis=1), rel=0.1)


def test_binary_terms_are_weighted_log_odds():
    y = 1.0 * (np.random.default_rng(1).random(len(Z)) < expit(2 * Z[:, 0]))
    fitted = regress(Z, y, np.where(y, 1.5, 0.5), binary=True)
    assert np.abs(expit(fitted(NEW)) - expit(2 * NEW[:, 0] + np.log(3))).mean() < 0.04
    assert fitted.importances(Z).argmax() == 0


def test_the_mean_of_regressions_gives_the_mean_of_their_sums():
    basis = make_basis(Z)
    models = [fit_regression(*basis, Z, f(Z) + NOISE, np.ones(len(Z))) for f in TRUTHS.values()]
    expected = np.mean([model(NEW) for model in models], axis=0)
    assert SparseRegression.mean_of(models)(NEW) == pytest.approx(expected, abs=1e-5)


def test_a_late_column_of_a_wide_table_is_found():
    wide = np.random.default_rng(2).normal(size=(200, MAX_LINES + 50))
    fitted = regress(wide, 2 * wide[:, -1] + NOISE[:200])
    assert np.std(fitted(wide) - 2 * wide[:, -1]) < 0.3


def test_the_ridges_likelihood_is_the_gaussian_marginal_likelihood():
    A, y, ridges = Z[:30], NOISE[:30], np.array([0.1, 3.0, 50.0])
    values, vectors = np.linalg.eigh(A.T @ A)
    ours = ridge_likelihoods(values, vectors.T @ A.T @ y, y @ y, len(y), ridges, 2.0)
    direct = [multivariate_normal(cov=2 * (np.eye(30) + A @ A.T / r)).logpdf(y) for r in ridges]
    assert np.diff(ours) == pytest.approx(np.diff(direct))


def test_kriging_follows_a_surface_and_flattens_noise():
    points, new, weight = Z[:, :2], NEW[:, :2], np.resize([4.0, 0.25], len(Z))
    noise = NOISE / np.sqrt(weight)
    process = NystroemProcess.fit(points, np.sin(points.sum(axis=1)) + noise, weight)
    values, variances = process(new)
    errors = values - np.sin(new.sum(axis=1))
    assert errors.std() < 0.2
    assert np.mean(np.abs(errors) < 2 * np.sqrt(variances)) > 0.85
    assert NystroemProcess.fit(points, noise, weight)(new)[0].std() < 0.06
