import numpy as np
import pytest

import nearwise as nw
from nearwise._metrics.auto import labelled
from nearwise._prediction.scorers import network, training, trees

# Most tests are about what is done with a model, so theirs run the same code for fewer folds and
# steps. A module about accuracy uses the fixture ``full_effort``, and fits its own models.
_LESS_EFFORT = [
    (labelled, "_FOLDS_OF_FEW", 3),
    (training, "N_FOLDS", 3),
    (network, "_MOST_STEPS", (200, 400)),
    (trees, "_MOST_TREES", 120),
]
_FULL_EFFORT = [(module, name, getattr(module, name)) for module, name, _ in _LESS_EFFORT]
for setting in _LESS_EFFORT:
    setattr(*setting)


@pytest.fixture(scope="module")
def full_effort():
    with pytest.MonkeyPatch.context() as patch:
        for setting in _FULL_EFFORT:
            patch.setattr(*setting)
        yield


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
