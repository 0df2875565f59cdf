import numpy as np
import pytest

import nearwise as nw


def _groups_in_noise(n_rows=180, n_groups=4, n_noise=12, seed=0):
    """Groups that lie apart in two columns, beside columns that hide them."""
    rng = np.random.default_rng(seed)
    y = np.arange(n_rows) % n_groups
    angle = 2 * np.pi * y / n_groups
    signal = 1.5 * n_groups * np.column_stack([np.cos(angle), np.sin(angle)])
    signal += rng.normal(size=signal.shape)
    return np.hstack([signal, rng.normal(size=(n_rows, n_noise))]), y


def _links(y, count, seed=0):
    """``count`` random similar pairs and as many dissimilar ones."""
    ends = np.random.default_rng(seed).integers(len(y), size=(60 * count, 2))
    ends = ends[ends[:, 0] != ends[:, 1]]
    same = np.equal(*y[ends].T)
    return nw.Pairs(ends[same][:count], ends[~same][:count], n_rows=len(y))


@pytest.fixture
def hidden():
    return _groups_in_noise


@pytest.fixture(scope="session")
def links():
    return _links
