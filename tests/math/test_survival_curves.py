"""Kaplan-Meier curves and pseudo-values, against scikit-survival and finite differences."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearwise._math.survival import censoring_curve, kaplan_meier, pseudo_values

RNG = np.random.default_rng(0)
TIME, EVENT = np.ceil(RNG.exponential(8, 120)), RNG.random(120) < 0.6
HORIZONS = np.array([9, 0.5, 3, 3, 14.5])
CASES = st.lists(
    st.tuples(st.integers(0, 6), st.booleans(), st.integers(1, 3)), min_size=1, max_size=15
)


@pytest.fixture(scope="module")
def peer():
    return pytest.importorskip("sksurv.nonparametric").kaplan_meier_estimator


@pytest.mark.parametrize("curve", [kaplan_meier, censoring_curve])
def test_whole_weights_are_repeated_cases(peer, curve):
    counts = np.random.default_rng(1).integers(0, 4, (5, len(TIME)))
    ours = curve(TIME, EVENT, counts)
    for row, own in enumerate(counts):
        times, survival = peer(
            EVENT.repeat(own), TIME.repeat(own), reverse=curve is censoring_curve
        )
        assert ours.at(times)[row] == pytest.approx(survival)
        assert ours.at(times, before=True)[row] == pytest.approx([1, *survival[:-1]])


@pytest.mark.parametrize("before", [False, True])
def test_each_row_may_have_its_own_cases(before):
    rng = np.random.default_rng(2)
    near, weight = rng.integers(len(TIME), size=(7, 20)), rng.random((7, 20))
    together = kaplan_meier(TIME[near], EVENT[near], weight)
    apart = [kaplan_meier(TIME[n], EVENT[n], w) for n, w in zip(near, weight, strict=True)]
    expected = np.array([one.at(HORIZONS, before=before) for one in apart])
    assert together.at(HORIZONS, before=before) == pytest.approx(expected)
    assert together.median() == pytest.approx([float(one.median()) for one in apart])


def test_without_censoring_all_is_plain():
    seen = np.ones(len(TIME), dtype=bool)
    curve = kaplan_meier(TIME, seen)
    assert curve.median() == np.quantile(TIME, 0.5, method="inverted_cdf")
    assert curve.restricted_mean(9.5) == pytest.approx(np.minimum(TIME, 9.5).mean())
    assert pseudo_values(TIME, seen, HORIZONS) == pytest.approx(1.0 * (TIME[:, None] > HORIZONS))
    assert kaplan_meier(TIME, ~seen).median() == np.inf


def test_pseudo_values_are_near_the_jackknife(peer):
    def survival(rows):
        times, values = peer(EVENT[rows], TIME[rows])
        return np.append(1, values)[np.searchsorted(times, HORIZONS, "right")]

    n, rows = len(TIME), np.arange(len(TIME))
    jackknife = np.array([n * survival(rows) - (n - 1) * survival(rows != row) for row in rows])
    assert pseudo_values(TIME, EVENT, HORIZONS) == pytest.approx(jackknife, abs=0.04)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(CASES)
def test_pseudo_values_are_the_curves_derivatives(cases):
    time, event, weight = map(np.array, zip(*cases, strict=True))
    horizons, step = np.array([0, 2, 4.5, 9]), 1e-7
    survival = kaplan_meier(time, event, weight).at(horizons)
    moved = kaplan_meier(time, event, weight + step * np.eye(len(time))).at(horizons)
    values = pseudo_values(time, event, horizons, weight)
    assert values == pytest.approx(survival + weight.sum() * (moved - survival) / step, abs=1e-4)
    assert np.average(values, axis=0, weights=weight) == pytest.approx(survival)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(CASES)
def test_the_two_curves_multiply_to_the_share_still_followed(cases):
    time, event, weight = map(np.array, zip(*cases, strict=True))
    grid = np.arange(8)
    both = kaplan_meier(time, event, weight).at(grid) * censoring_curve(time, event, weight).at(
        grid
    )
    assert both == pytest.approx(np.average(time[:, None] > grid, axis=0, weights=weight))
