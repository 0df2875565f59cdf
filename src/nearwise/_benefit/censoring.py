"""A stand-in for each patient's survival to the horizon, whose mean censoring does not bias.

It is the augmented inverse-probability-of-censoring transform (Rubin and van der Laan). In each
arm, the hazards of the event and of being lost are each a baseline times a sparse function of the
columns, and the mean is right if either model is. Where no column bears on them, the stand-ins are
Kaplan-Meier's pseudo-values.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearwise._benefit.cohort import Cohort
from nearwise._benefit.outcomes import FEW_EVENTS, Outcome
from nearwise._benefit.study import smallest_arm
from nearwise._benefit.terms import fit_terms
from nearwise._math.survival import Curves, censoring_curve, kaplan_meier
from nearwise._utils.messages import counted
from nearwise._utils.types import Array

_N_KNOTS = 32  # the chance of surviving from a loss to the horizon is constant between them
_MOST_STRETCH = 20.0  # patients that one may stand for, unless the arm as a whole needs more
_MOST_LOG_RATIO = 3.0


class Hazards(NamedTuple):
    """Proportional hazards: a patient's curve is the baseline to the power of their ratio."""

    baseline: Curves
    ratios: Array  # (n,)


def uncensored(outcome: Outcome, cohort: Cohort) -> Outcome:
    """The outcome with a ``y`` for every patient who has a time."""
    if outcome.time is None:
        return outcome
    assert outcome.protocol.horizon is not None
    study, time = cohort.study, np.minimum(outcome.time, outcome.protocol.horizon)
    y, stretch = outcome.seen.copy(), list(outcome.stretch)
    for arm in range(len(study.arms)):
        rows = np.flatnonzero(outcome.observed & (study.arm == arm))
        if np.isnan(y[rows]).any():
            y[rows], stretch[arm] = _stand_ins(cohort, rows, time[rows], y[rows])
    outcome = replace(outcome, y=y, stretch=stretch)
    count, name = smallest_arm(study, outcome.seen == 1)
    if count < FEW_EVENTS and max(stretch) > 2:
        return outcome.cautioned(
            f"Short follow-up of {outcome.title}: in the arm {name!r}, "
            f"{counted(count, 'patient')} reached the horizon, so the intervals are rough.",
            "Choose an earlier horizon.",
        )
    return outcome


def _stand_ins(cohort: Cohort, rows: Array, time: Array, seen: Array) -> tuple[Array, float]:
    """One arm's stand-ins, and how many events a seen one stands for."""
    lost, failed, weight = np.isnan(seen), seen == 0, cohort.study.learning_weight[rows]
    staying = censoring_curve(time, ~lost, weight)
    most = max(_MOST_STRETCH, 2 / staying.survival[-1])
    losses = _fit_hazards(cohort, rows, time, lost, staying)
    events = _fit_hazards(cohort, rows, time, failed, kaplan_meier(time, failed, weight))

    def inverse(baseline: Array) -> Array:
        return np.asarray(1 / np.maximum(baseline**losses.ratios, 1 / most))

    at_end = (losses.baseline.at(time, before=before) for before in (False, True))
    own = inverse(np.where(lost, *at_end))
    knots = np.unique(np.quantile(time[lost], np.linspace(0, 1, _N_KNOTS), method="higher"))
    if len(distinct := np.unique(time[lost])) <= _N_KNOTS:
        knots = distinct
    onward = events.baseline.survival[-1] / events.baseline.at(knots)
    # A patient who is lost gets the chance of those like them; those who stay pay it back.
    stand_ins = own * np.where(
        lost, np.append(onward, 0)[np.searchsorted(knots, time)] ** events.ratios, seen
    )
    reached = np.ones(len(rows))
    for chance, base in zip(onward, losses.baseline.at(knots), strict=True):
        before, reached = reached, np.minimum(inverse(base), own)
        stand_ins -= chance**events.ratios * (reached - before)
    # An unseen event could have come at any time, so take the chance of being followed halfway.
    return stand_ins, float(1 / staying.at(np.array([np.median(time[lost])]))[0])


def _fit_hazards(cohort: Cohort, rows: Array, time: Array, ended: Array, plain: Curves) -> Hazards:
    """Cox's model, by Poisson regressions on the baseline hazard. ``plain`` ignores the columns."""
    weight, (times, place) = (
        cohort.study.learning_weight[rows],
        np.unique(time, return_inverse=True),
    )
    jumps = -np.diff(np.log(np.maximum(plain.at(times), 1e-12)), prepend=0.0)

    def at_risk(values: Array) -> Array:
        return np.cumsum(np.bincount(place, values)[::-1])[::-1]

    def cumulative(steps: Array, ratios: Array) -> Array:
        return np.cumsum(steps / at_risk(weight * ratios))

    ratios, some = np.ones(len(rows)), slice(cohort.most_rows)
    for _ in range(2 if cohort.study.n_units(rows[ended]) >= FEW_EVENTS else 0):
        exposure = cumulative(np.bincount(place, weight * ended), ratios)[place][some]
        if not exposure.any():
            break
        model = fit_terms(
            *cohort.shapes,
            cohort.Z[rows[some]],
            1.0 * ended[some],
            weight[some],
            exposure=exposure,
            design_effect=cohort.study.design_effect(
                rows[some], ended[some] - exposure * ratios[some]
            ),
        )
        logs = model(cohort.Z[rows])
        ratios = np.exp(np.clip(logs - logs.mean(), -_MOST_LOG_RATIO, _MOST_LOG_RATIO))
    baseline = np.exp(-np.minimum(cumulative(jumps * at_risk(weight), ratios), 700))
    return Hazards(Curves(times, baseline), ratios)
