"""The compiled soft-neighbour step against NumPy's in float64."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from nearwise._metrics.linear.neighbor_losses import (
    Batch,
    compiled_neighbor_loss,
    make_buffers,
    neighbor_loss,
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    n_rows=st.sampled_from([32, 75]),
    width=st.sampled_from([2, 16, 37]),
    n_values=st.sampled_from([0, 1, 3]),
    n_classes=st.sampled_from([2, 60]),
    n_groups=st.sampled_from([None, 1, 2, 40]),
    weighted=st.booleans(),
    seed=st.integers(0, 99),
)
def test_the_loss_and_gradient(n_rows, width, n_values, n_classes, n_groups, weighted, seed):
    rng = np.random.default_rng(seed)
    mapped = rng.normal(size=(n_rows, width))
    batch = Batch(
        rng.normal(size=(n_rows, n_values)) if n_values else rng.integers(n_classes, size=n_rows),
        rng.random(n_rows) if weighted else None,
        n_groups and rng.integers(n_groups, size=n_rows),
    )
    loss, gradient = neighbor_loss(mapped, batch, make_buffers(n_rows, 32, np.float64))
    found, slopes = compiled_neighbor_loss(mapped, batch, make_buffers(n_rows, 32))
    np.testing.assert_allclose(found, loss, rtol=1e-4)
    np.testing.assert_allclose(slopes, gradient, atol=2e-3 * np.abs(gradient).max())
