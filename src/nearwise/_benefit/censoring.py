"""A pseudo-outcome for each patient's survival to the horizon, whose mean censoring does not bias.

It is the augmented inverse-probability-of-censoring transform. In each arm, the hazards of an event
and of being lost are each Cox's model with a sparse predictor, and the mean is right if either is.
Where no column bears on them, these are the pseudo-values of Kaplan-Meier or Aalen-Johansen.
"""

import numpy as np

from nearwise._benefit.design import Design
from nearwise._benefit.outcomes import FEW_EVENTS, Outcome
from nearwise._math.cox import RiskSets
from nearwise._math.survival import Curves, aalen_johansen, censoring_curve, kaplan_meier
from nearwise._utils.types import Array

_N_KNOTS = 32  # the probability of surviving from a loss to the horizon is constant between them
_MOST_WEIGHT = 20.0  # patients that one may stand for, unless the arm as a whole needs more


def pseudo_outcomes(outcome: Outcome, design: Design) -> tuple[Array, list[float]]:
    """``outcome.seen`` with a value for the lost, and by arm how many events one stands for."""
    y, inflation = outcome.seen.copy(), [1.0] * len(design.study.arms)
    for arm, members in enumerate(design.study.members & outcome.is_known):
        if np.isnan(y[members]).any():
            y[members], inflation[arm] = _transform(design, np.flatnonzero(members), outcome)
    return y, inflation


def _transform(design: Design, rows: Array, outcome: Outcome) -> tuple[Array, float]:
    own, weight = outcome.take(rows), design.study.capped_weight[rows]
    horizon = np.array([outcome.protocol.horizon])
    time, lost = np.minimum(own.time, horizon), np.isnan(own.seen)
    cause = own.values * (own.time <= horizon)
    staying, alive = censoring_curve(time, ~lost, weight), kaplan_meier(time, cause > 0, weight)
    losses, loss_ratios = _fit_cox(design, rows, time, lost, staying)
    events, event_ratios = _fit_cox(design, rows, time, cause > 0, alive)
    least = min(1 / _MOST_WEIGHT, staying.survival[-1] / 2)

    def inverse(baseline: Array) -> Array:
        return np.asarray(1 / np.maximum(baseline**loss_ratios, least))

    knots = np.unique(time[lost])
    knots = np.unique(np.quantile(knots, np.linspace(0, 1, _N_KNOTS), method="higher"))
    # Of the events after each knot, the share that are of interest and do not compete with it
    risk = aalen_johansen(time, cause, np.append(knots, horizon), weight).risk
    share = (risk[-1] - risk[:-1]) / np.maximum(alive.at(knots) - alive.survival[-1], 1e-12)
    onward = events.survival[-1] / events.at(knots)
    last = inverse(np.where(lost, losses.at(time), losses.at(time, before=True)))
    y, reached = last * np.nan_to_num(own.seen), np.ones(len(rows))
    place = np.searchsorted(knots, time)
    # A patient who is lost gets the survival of those like them; those who stay pay it back.
    for at, baseline in enumerate(losses.at(knots)):
        before, reached = reached, np.minimum(inverse(baseline), last)
        survival = 1 - share[at] * (1 - onward[at] ** event_ratios)
        y += survival * (last * (lost & (place == at)) - (reached - before))
    # An unseen event could have come at any time, so take the probability of staying halfway.
    return y, float(1 / staying.at(np.median(time[lost], keepdims=True))[0])


def _fit_cox(
    design: Design, rows: Array, time: Array, ended: Array, plain: Curves
) -> tuple[Curves, Array]:
    """The baseline curve and each hazard ratio, by Poisson regressions. ``plain`` has no ratios."""
    weight, some = design.study.capped_weight, slice(design.most_rows)
    sets, scores = RiskSets.of(time, ended, weight[rows]), np.zeros(len(rows))
    y = np.bincount(rows, ended, len(weight))
    for _ in range(2 if design.study.n_groups(rows[some][ended[some]]) >= FEW_EVENTS else 0):
        exposure = (sets.expected(scores) / np.exp(scores))[some]
        scores = design.regress(rows[some], y, weight, exposure=exposure)(design.Z[rows])
        scores = np.clip(scores - scores.mean(), -3, 3)
    hazards = -np.diff(np.log(np.maximum(plain.at(sets.times), 1e-12)), prepend=0.0)
    hazards *= sets.at_risk(np.ones(len(rows))) / sets.at_risk(np.exp(scores))
    return Curves(sets.times, np.exp(-np.minimum(hazards.cumsum(), 700))), np.exp(scores)
