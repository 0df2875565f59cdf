"""The kriging kernel and its sums, in NumPy and compiled, against SciPy's distances."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from nearwise._math import cholesky
from nearwise._math.kriging import Centres


@pytest.mark.parametrize("compiled", [False, True])
@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    n_queries=st.sampled_from([1, 4, 7, 131]),
    n_rows=st.sampled_from([1, 15, 16, 77]),
    width=st.sampled_from([1, 5, 40]),
    spread=st.sampled_from([0.1, 1, 100]),
    nu=st.sampled_from([0.5, 1.5]),
    seed=st.integers(0, 99),
)
def test_the_kernel_and_its_sums(compiled, n_queries, n_rows, width, spread, nu, seed):
    rng = np.random.default_rng(seed)
    A, B = np.split(1000 + spread * rng.normal(size=(n_queries + n_rows, width)), [n_queries])
    centres, coefficients = Centres(B, nu, compiled), rng.normal(size=(n_rows, 1 + seed % 3))

    def truth(rows):
        distances = np.sqrt(cdist(rows, B, "sqeuclidean") + 2.0**-30)
        return np.exp(-distances) * (1 + distances * (nu == 1.5))

    np.testing.assert_allclose(centres.kernel(A), truth(A), atol=1e-10)
    np.testing.assert_allclose(centres.sums(A, coefficients), truth(A) @ coefficients, atol=1e-9)
    upper = np.triu(centres.kernel(B, upper=True))
    np.testing.assert_allclose(upper, np.triu(truth(B)), atol=1e-8 * max(1, spread**2))


@pytest.mark.parametrize("size", [1, 64, 65, 530])
def test_the_inverse_of_a_factor(size):
    rows = np.random.default_rng(size).normal(size=(size, 9))
    gram = rows @ rows.T + np.eye(size)
    truth = np.linalg.inv(np.linalg.cholesky(gram))
    np.testing.assert_allclose(cholesky.inverse(cholesky.factorise(gram)), truth, atol=1e-10)
