"""Censored times: Kaplan-Meier's and Aalen-Johansen's curves, and that of censoring.

A case is at risk after its entry, up to and at its time. An entry of 0 is the start. Where an event
and a censoring share a time, the event is taken to come first. In ``cause``, 0 is censoring, 1 is
the event of interest, and any other number competes with it. Weights count as repeated cases.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from nearwise._utils.types import Array


class Curves(NamedTuple):
    """Step functions that start at 1: one, or one for each row."""

    times: Array  # (n,) or (n_curves, n), sorted; they may repeat
    survival: Array  # (n,) or (n_curves, n), just after each

    def at(self, times: Array, *, before: bool = False) -> Array:
        """The curves at ``times``, or just before them: (n_times,) or (n_curves, n_times).

        Past its last case, a curve stays where it was.
        """
        times = np.asarray(times, dtype=float)
        padded = np.concatenate([np.ones((*self.survival.shape[:-1], 1)), self.survival], axis=-1)
        if self.times.ndim == 1:
            return padded[..., np.searchsorted(self.times, times, "left" if before else "right")]
        wanted, back = np.unique(times, return_inverse=True)
        first_passed = np.searchsorted(wanted, self.times, "right" if before else "left")
        shape = len(self.times), len(wanted) + 1
        cells = first_passed + shape[1] * np.arange(shape[0])[:, None]
        n_steps = np.bincount(cells.ravel(), minlength=shape[0] * shape[1]).reshape(shape)
        return np.take_along_axis(padded, n_steps.cumsum(axis=1)[:, back], axis=1)

    def median(self) -> Array:
        """The first time at which each curve is a half or less, or inf: () or (n_curves,)."""
        reached = self.survival <= 0.5 + 1e-12
        return np.asarray(np.where(reached, self.times, np.inf).min(axis=-1))


class Incidence(NamedTuple):
    """The chance of the event by some times. Each is (n_times,) or (n_curves, n_times)."""

    risk: Array
    lower: Array
    upper: Array
    n_at_risk: Array


def kaplan_meier(
    time: Array, event: Array, weight: Array | None = None, entry: Array | None = None
) -> Curves:
    """The chance of having had no event yet, of any cause.

    Each argument is (n,) or (n_curves, n). So many rows of weights over the same cases, or each
    row's own neighbours, give a curve a row (Beran's estimator). No weight may be negative.
    """
    time, cause, weight, at_risk = _in_order(time, event, weight, entry)
    return Curves(time, np.cumprod(1 - _share(weight * (cause > 0), at_risk), axis=-1))


def censoring_curve(
    time: Array, event: Array, weight: Array | None = None, entry: Array | None = None
) -> Curves:
    """The chance of not yet being censored: the reverse Kaplan-Meier estimate.

    An event at t is seen with the chance ``at(t, before=True)``. The shapes are ``kaplan_meier``'s.
    """
    time, cause, weight, at_risk = _in_order(time, event, weight, entry)
    return Curves(time, np.cumprod(1 - _share(weight * (cause == 0), at_risk), axis=-1))


def aalen_johansen(
    time: Array,
    cause: Array,
    horizons: Array,
    weight: Array | None = None,
    entry: Array | None = None,
    coverage: float = 0.95,
) -> Incidence:
    """The cumulative incidence of cause 1, which with no other is one less Kaplan-Meier's curve.

    The interval is Greenwood's, on the log-log scale. It is the exact binomial one where the risk
    is 0 or 1, and once nobody is followed it allows that all who were left have had the event.
    The shapes are ``kaplan_meier``'s.
    """
    time, cause, weight, at_risk = _in_order(time, cause, weight, entry)
    hazard, own = _share(weight * (cause > 0), at_risk), _share(weight * (cause == 1), at_risk)
    survival = np.cumprod(1 - hazard, axis=-1)
    before = np.concatenate([np.ones_like(survival[..., :1]), survival[..., :-1]], axis=-1)

    def total(steps: Array, *, before: bool = False) -> Array:
        return 1 - Curves(time, 1 - steps.cumsum(axis=-1)).at(horizons, before=before)

    # The delta method's sum over earlier times, with (risk - reached) squared written out.
    reached, risk = (before * own).cumsum(axis=-1), total(before * own).clip(0, 1)
    greenwood = _ratio(hazard, at_risk * np.where(hazard < 1 - 1e-12, 1 - hazard, 0))
    shared = _ratio(before * own, at_risk)
    variance = (
        risk**2 * total(greenwood)
        - 2 * risk * total(reached * greenwood + shared)
        + total(reached**2 * greenwood + shared * (before * (1 - own) + 2 * reached))
    )
    competes = (weight * (cause > 1)).any(axis=-1, keepdims=True)
    chance = np.where(competes, risk, 1 - risk).clip(1e-12, 1 - 1e-12)
    width = ndtri(0.5 + coverage / 2) * np.sqrt(variance.clip(0)) / (chance * -np.log(chance))
    ends = chance ** np.exp(np.multiply.outer([1, -1], width.clip(max=50)))
    lower, upper = np.where(competes, ends, 1 - ends[::-1])

    n_at_risk = (weight.sum(axis=-1, keepdims=True) - total(weight, before=True)).round(9).clip(0)
    n_seen = n_at_risk + total(weight * (cause > 0), before=True)
    exact = (0.5 - coverage / 2) ** (1 / n_seen.clip(1e-9))
    lower = np.where(risk < 1e-12, 0.0, np.where(risk > 1 - 1e-12, exact, lower))
    upper = np.where(risk < 1e-12, 1 - exact, np.where(risk > 1 - 1e-12, 1.0, upper))
    unseen = (horizons > time[..., -1:]) * Curves(time, survival).at(horizons)
    return Incidence(risk, lower, np.minimum(upper + unseen, 1), n_at_risk)


def _in_order(
    time: Array, cause: Array, weight: Array | None, entry: Array | None
) -> tuple[Array, Array, Array, Array]:
    """The cases by time, and the weight at risk at each. Tied cases' factors then telescope.

    A late entry is one more case, of cause -1, whose negative weight cancels its own until then.
    """
    time, cause = np.broadcast_arrays(np.asarray(time, dtype=float), np.asarray(cause, dtype=int))
    weight = np.ones(time.shape) if weight is None else np.asarray(weight, dtype=float)
    if entry is not None and entry.any():
        weight = np.concatenate([weight, -weight * (entry > 0)], axis=-1)
        entry = np.minimum(entry, np.nextafter(time, 0))
        time, cause = np.append(time, entry, -1), np.append(cause, np.full_like(cause, -1), -1)
    order = np.lexsort((-cause, time))
    if time.ndim == 1:
        weight = weight[..., order]
    else:
        weight = np.take_along_axis(np.broadcast_to(weight, time.shape), order, axis=-1)
    time, cause = (np.take_along_axis(part, order, axis=-1) for part in (time, cause))
    return time, cause, weight, np.cumsum(weight[..., ::-1], axis=-1)[..., ::-1]


def _share(part: Array, whole: Array) -> Array:
    return _ratio(part, np.maximum(part, whole))


def _ratio(above: Array, below: Array) -> Array:
    return np.asarray(np.divide(above, below, out=np.zeros(below.shape), where=below > 0))
