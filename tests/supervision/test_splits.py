"""No split parts a group or copies, or learns from later rows than it tests."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import nearwise as nw
from nearwise._supervision.copies import find_copies
from nearwise._supervision.splits import held_out_splits
from nearwise._supervision.supervision import Supervision

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(100, 4)), RNG.integers(2, size=100)
TWICE = np.r_[:100, :100]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.booleans(), st.booleans())
def test_a_test_shares_nothing_with_its_training_rows(seed, grouped, dated):
    rng = np.random.default_rng(seed)
    rows = rng.integers(100, size=130)
    groups = rng.integers(400, size=130) if grouped else None
    dates = rng.integers(30, size=130) if dated else None
    told = Supervision.read(130, Y[rows], groups=groups, dates=dates).with_copies(
        X[rows], say=False
    )
    splits = held_out_splits(told, 5, rng)
    tested = np.concatenate([test for _, test in splits])
    assert len(set(tested)) == len(tested) > 60
    for train, test in splits:
        assert not set(rows[train]) & set(rows[test])
        assert not grouped or not set(groups[train]) & set(groups[test])
        assert not dated or dates[train].max() < dates[test].min()


@pytest.mark.parametrize(
    "form",
    [
        lambda rows: rows,
        sparse.csr_array,
        lambda rows: rows + 1e9,
        lambda rows: np.column_stack([np.arange(200), rows]),
        lambda rows: (
            rows.round(0) @ np.eye(4, 8) + np.sign(rows) @ np.eye(4, 8, 4) + rows.round(1)[:, :1]
        ),
    ],
)
def test_a_table_pasted_twice_is_counted(form):
    with pytest.warns(nw.NearwiseWarning, match="10[0-9] of the 200 rows are copies"):
        told = Supervision.read(200, Y[TWICE]).with_copies(form(X[TWICE]))
    assert (told.units[:100] == told.units[100:]).all()


@pytest.mark.parametrize("n_flags", [2, 4, 6])
def test_rows_of_a_few_flags_repeat_by_nature(n_flags):
    flags = RNG.integers(2, size=(600, n_flags))
    assert find_copies(flags, flags.sum(axis=1) % 2) is None


def test_a_case_measured_twice_stays_together_but_a_designed_experiment_does_not():
    assert find_copies(X[TWICE], RNG.normal(size=200)).n_copies == 100
    assert find_copies(np.repeat(X[:20], 10, axis=0), RNG.normal(size=200)) is None
