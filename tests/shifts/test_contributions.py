import numpy as np
import pytest
from sklearn.linear_model import Ridge as PeerRidge

from nearwise._math.ridge import Ridge
from nearwise.shifts._contributions import fit_contributions


@pytest.mark.parametrize("n_rows", [12, 90])
def test_ridge_agrees_with_scikit_learn_on_wide_and_on_tall_tables(n_rows):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n_rows, 30)), rng.normal(size=n_rows)
    weight, penalty = rng.uniform(0.2, 1, n_rows), rng.uniform(0.5, 20, 30)
    folds = np.split(np.arange(n_rows), 3)
    ridge = Ridge(X, weight, folds, 1)

    def peer(rows):
        scaled = X[rows] / penalty**0.5
        return (
            PeerRidge(fit_intercept=False).fit(scaled, y[rows], weight[rows]).coef_ / penalty**0.5
        )

    slopes, freedom = ridge.solve_with_freedom(y, penalty)
    gram = X.T @ (weight[:, None] * X)
    assert slopes == pytest.approx(peer(slice(None)))
    assert ridge.solve(y, penalty) == pytest.approx(slopes)
    assert ridge.solve(y, penalty, without=0) == pytest.approx(peer(np.concatenate(folds[1:])))
    assert freedom == pytest.approx(np.diag(np.linalg.solve(gram + np.diag(penalty), gram)))


def test_contributions_shed_noise_outliers_and_offsets():
    rng = np.random.default_rng(0)
    real, idle = rng.normal(size=(1000, 3)), rng.normal(size=(1000, 100))
    real -= real.mean(axis=0)
    protein, truth = np.arange(1000) // 200, real @ [1, -2, 0.5]
    y = truth + rng.normal(0, 0.3, 1000) + np.array([1, -1, 0, 0, 0])[protein]
    y[::100] += 15
    terms = {"real": [real], "idle": [idle]}
    parts = ({"real": [real[r]], "idle": [idle[r]]} for r in (slice(700), slice(700, None)))
    fit = fit_contributions(parts, y, np.ones(1000), protein, protein, 1)
    assert np.std(fit.held_out[:, 0] - truth) < 0.06
    assert np.std(fit.held_out[:, 1]) < 0.06
    assert fit.offsets == pytest.approx([1, -1, 0, 0, 0], abs=0.2)
    np.testing.assert_allclose(fit.contributions.of(terms), fit.in_sample, atol=1e-4)
    wild = fit.contributions.of({"real": [real * 1000], "idle": [idle]})
    assert np.abs(wild).max() < 20


def test_held_out_contributions_know_nothing_of_their_own_family():
    family = np.arange(300) // 60
    X = np.tile([[1.0], [-1.0]], (150, 1)) * (family[:, None] == np.arange(5))
    fit = fit_contributions([{"own": [X]}], X.sum(axis=1), np.ones(300), family, family, 1)
    assert np.std(fit.in_sample) > 0.9
    assert np.std(fit.held_out) < 0.1
