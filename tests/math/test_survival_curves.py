"""Curves and Cox's loss, against peers and finite differences."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

from nearwise._math.cox import RiskSets, cox_loss
from nearwise._math.survival import aalen_johansen, censoring_curve, kaplan_meier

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
    assert kaplan_meier(TIME, ~seen).median() == np.inf


@settings(derandomize=True, max_examples=60, deadline=None)
@given(CASES)
def test_the_two_curves_multiply_to_the_share_still_followed(cases):
    time, event, weight = map(np.array, zip(*cases, strict=True))
    grid = np.arange(8)
    both = kaplan_meier(time, event, weight).at(grid) * censoring_curve(time, event, weight).at(
        grid
    )
    assert both == pytest.approx(np.average(time[:, None] > grid, axis=0, weights=weight))


def spells(seed, n_causes):
    """Entries, exits and causes, with ties."""
    rng = np.random.default_rng(seed)
    entry = rng.integers(6, size=150) * rng.integers(2, size=150)
    return (
        1.0 * entry,
        entry + np.ceil(rng.exponential(6, 150)),
        rng.integers(n_causes + 1, size=150),
    )


@pytest.mark.parametrize("seed", range(3))
def test_late_entry_and_intervals_are_scikit_survivals(peer, seed):
    entry, time, cause = spells(seed, 1)
    times, survival, ends = peer(cause > 0, time, entry, conf_type="log-log", conf_level=0.9)
    inside = (survival > 0) & (survival < 1)
    ours = aalen_johansen(time, cause, times[inside], entry=entry, coverage=0.9)
    assert kaplan_meier(time, cause, entry=entry).at(times) == pytest.approx(survival)
    assert 1 - np.array(ours[:3]) == pytest.approx(np.array([survival, *ends[::-1]])[:, inside])
    at = times[inside, None]
    assert ours.n_at_risk == pytest.approx(((entry < at) & (at <= time)).sum(axis=1))


@pytest.mark.parametrize("late", [False, True])
def test_competing_causes_are_lifelines(late):
    lifelines = pytest.importorskip("lifelines")
    entry, time, cause = spells(0, 2)
    time, entry = time + np.linspace(0, 0.1, 150), entry * late  # it jitters ties
    peer = lifelines.AalenJohansenFitter().fit(time, cause, 1, entry=entry)
    theirs = peer.cumulative_density_.join(peer.confidence_interval_).loc[2:20]
    ours = aalen_johansen(time, cause, theirs.index.to_numpy(), entry=entry)
    assert ours.risk == pytest.approx(theirs.iloc[:, 0])
    assert np.column_stack(ours[1:3]) == pytest.approx(np.sort(theirs.iloc[:, 1:]))


def test_tied_causes_are_scikit_survivals_and_cohorts_come_at_once():
    peer = pytest.importorskip("sksurv.nonparametric").cumulative_incidence_competing_risks
    entry, time, cause = spells(1, 3)
    times, chances = peer(cause, time)
    assert aalen_johansen(time, cause, times).risk == pytest.approx(chances[1])
    near = np.random.default_rng(0).integers(150, size=(5, 30))
    together = aalen_johansen(time[near], cause[near], HORIZONS, entry=entry[near])
    apart = [aalen_johansen(time[own], cause[own], HORIZONS, entry=entry[own]) for own in near]
    assert np.array(together) == pytest.approx(np.stack(apart, axis=1))


def test_a_cohort_with_no_event_or_no_follow_up_is_not_certain():
    none = aalen_johansen(np.full(20, 5.0), np.zeros(20, int), np.array([4, 6]))
    assert none.upper == pytest.approx([binomtest(0, 20).proportion_ci().high, 1])
    assert [*none.risk, *none.lower, *none.n_at_risk] == [0, 0, 0, 0, 20, 0]
    every = aalen_johansen(np.arange(20.0), np.ones(20, int), np.array([30]))
    assert every.lower == pytest.approx(binomtest(20, 20).proportion_ci().low)


def test_coxs_loss_is_the_sum_over_risk_sets_and_its_gradient_is_the_slope():
    entry, time, cause = spells(3, 2)
    rng = np.random.default_rng(0)
    scores, weight = rng.normal(size=(150, 2)), rng.uniform(0.5, 2, 150)
    causes = [RiskSets.of(time, cause == code, weight, entry) for code in (1, 2)]
    at_risk = (entry < time[:, None]) & (time[:, None] <= time)
    terms = np.log(at_risk * weight @ np.exp(scores)) - scores
    value, gradient, _ = cox_loss(causes, scores)
    assert value == pytest.approx(weight @ (terms * (cause[:, None] == [1, 2])).sum(axis=1))
    step = 1e-6 * rng.normal(size=(150, 2))
    assert cox_loss(causes, scores + step)[0] - value == pytest.approx(
        (gradient * step).sum(), 1e-3
    )
    Z = scores[:, :1]
    moved = [causes[0].log_likelihood(Z[:, 0] * (1 + by)) for by in (-1e-3, 0, 1e-3)]
    assert causes[0].information(Z, Z[:, 0]) == pytest.approx(-np.diff(moved, 2)[0] / 1e-6, 0.02)
