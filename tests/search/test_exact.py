"""Exact search against distances computed one by one."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from nearwise._search import exact
from nearwise._search.exact import ExactSearch


@pytest.fixture(autouse=True, scope="module", params=["numpy", "compiled"])
def _engine(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exact, "_COMPILED_ROWS", 0 if request.param == "compiled" else 10**9)
        patch.setattr(exact, "_COMPILED_PAIRS", 10**18)
        yield


def check(points, queries, k, groups=None, rtol=1e-9, **options):
    distances, positions = ExactSearch(points, **options).nearest(queries, k, groups=groups)
    truth = cdist(queries, points)
    if groups is not None:
        truth[groups[0][:, None] == groups[1]] = np.inf
    truth = np.pad(truth, ((0, 0), (0, k)), constant_values=np.inf)  # position -1 is one of these
    np.testing.assert_allclose(distances, np.sort(truth)[:, :k], rtol=max(rtol, 2e-5))
    np.testing.assert_allclose(distances, np.take_along_axis(truth, positions, 1), rtol=rtol)
    assert all(len(set(row[row >= 0])) == (row >= 0).sum() for row in positions)


@settings(max_examples=80, derandomize=True, deadline=None)
@given(
    n_rows=st.sampled_from([1, 2, 7, 130, 769, 3001]),
    width=st.sampled_from([1, 3, 20]),
    k=st.sampled_from([1, 5, 128]),
    n_groups=st.sampled_from([None, 1, 3, 5000]),
    tied=st.booleans(),
    keep_copy=st.booleans(),
    seed=st.integers(0, 99),
)
def test_any_shape_gives_the_true_neighbours(n_rows, width, k, n_groups, tied, keep_copy, seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(n_rows + 1 + seed, width))
    rows = rows.round() if tied else rows
    groups = n_groups and np.split(rng.integers(n_groups, size=len(rows)), [-n_rows])
    check(rows[-n_rows:], rows[:-n_rows], k, groups, keep_copy=keep_copy)


@pytest.mark.parametrize("group_size", [1, 12, 500])
def test_many_rows_leave_out_their_own_group(group_size):
    rng = np.random.default_rng(0)
    groups = np.arange(20_011) // group_size
    points = rng.normal(size=(groups[-1] + 1, 8))[groups] + 0.1 * rng.normal(size=(20_011, 8))
    points = points.astype(np.float32)
    check(points, points[::67], 10, (groups[::67], groups), rtol=1e-5)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda X: X + 1e9,
        lambda X: X * 1e-30,
        lambda X: X * 1e30,
        lambda X: X * [1e6, 1, 1e-6, 1],
        lambda X: X + 1e5 * (np.arange(len(X)) % 2)[:, None],
        lambda X: np.vstack([X, [[1e25] * 4]]),
        np.asfortranarray,
        np.zeros_like,
    ],
    ids=["offset", "tiny", "huge", "units", "far clusters", "outlier", "fortran", "all equal"],
)
def test_numbers_that_float32_cannot_hold(spoil):
    rows = spoil(np.random.default_rng(0).normal(size=(2100, 4)))
    check(rows[100:], rows[:100], 7)


def test_threads_do_not_change_the_result():
    points = np.random.default_rng(0).integers(4, size=(3000, 5)).astype(float)
    one, three = (ExactSearch(points).nearest(points[:700], 9, n_jobs=n) for n in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_memory_is_not_queries_by_rows():
    points = np.random.default_rng(0).normal(size=(30_000, 4)).astype(np.float32)
    search = ExactSearch(points)
    search.nearest(points[:1], 5)
    tracemalloc.start()
    search.nearest(points[:3000], 5, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 30_000 * 4 / 20


@pytest.mark.parametrize(("width", "k"), [(1, 1), (8, 128), (17, 10), (50, 128)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_loops_prove_their_answers_on_ordinary_rows(width, k, dtype):
    from nearwise._search.rounded import RoundedRows

    rows = np.random.default_rng(width).standard_t(5, size=(5101, width)).astype(dtype)
    points, queries = rows[:5000], rows[5000:]
    candidates, squares, reach = RoundedRows(points, np.zeros(width), 1).candidates(queries, k)
    distances, positions = exact.nearest_of(candidates, squares, k, None)
    left = ~(distances[:, -1] <= reach)
    truth = cdist(queries[~left], points)
    assert left.mean() < 0.03
    np.testing.assert_array_equal(positions[~left], truth.argsort(kind="stable")[:, :k])
    np.testing.assert_allclose(distances[~left], np.sort(truth)[:, :k], rtol=1e-12)


def test_rows_that_tie_come_in_their_order():
    points = np.random.default_rng(0).integers(3, size=(900, 3)).astype(float)
    distances, positions = ExactSearch(points).nearest(points[:50], 60)
    assert ((np.diff(distances) > 0) | (np.diff(positions) > 0)).all()
