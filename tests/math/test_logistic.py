import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from nearwise._math.logistic import fit_logistic


def problem(seed):
    rng = np.random.default_rng(seed)
    design = rng.normal(size=(80, 5)) * [1, 10, 0.1, 1, 1]
    return design, design @ [2, -0.2, 1, 0, -1] + rng.logistic(size=80) > 0, rng.uniform(1, 2, 80)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_it_is_ridge_logistic_regression(form):
    design, target, weight = problem(0)
    peer = LogisticRegression(C=3, fit_intercept=False, tol=1e-10).fit(design, target, weight)
    found = fit_logistic(form(design), target, weight, variances=3)
    np.testing.assert_allclose(found, peer.coef_[0], atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_under_bounds_and_a_prior_it_meets_the_conditions_of_an_optimum(seed):
    design, target, weight = problem(seed)
    line = fit_logistic(design, target, weight, means=0.5, variances=2, offset=1, lowest=0)
    slope = (weight * (expit(1 + design @ line) - target)) @ design + (line - 0.5) / 2
    assert (line == 0).any()
    assert (slope[line == 0] > 0).all()
    np.testing.assert_allclose(slope[line > 0], 0, atol=1e-2)
