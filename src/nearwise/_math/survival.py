"""Right-censored times: Kaplan-Meier curves, the censoring distribution and pseudo-values.

Where an event and a censoring share a time, the event is taken to come first.
"""

from typing import NamedTuple

import numpy as np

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

    def restricted_mean(self, horizon: float) -> Array:
        """The area under each curve from 0 to ``horizon``: () or (n_curves,)."""
        widths = np.diff(np.minimum(self.times, horizon), append=horizon)
        return np.asarray(horizon - ((1 - self.survival) * widths).sum(axis=-1))


def kaplan_meier(time: Array, event: Array, weight: Array | None = None) -> Curves:
    """The chance of having had no event yet.

    Each argument is (n,) or (n_curves, n). So many rows of weights over the same cases, or each
    row's own neighbours, give a curve a row (Beran's estimator). No weight may be negative.
    """
    time, event, weight, at_risk = _in_order(time, event, weight)
    return Curves(time, np.cumprod(1 - _ratio(weight * event, at_risk), axis=-1))


def censoring_curve(time: Array, event: Array, weight: Array | None = None) -> Curves:
    """The chance of not yet being censored: the reverse Kaplan-Meier estimate.

    An event at t is seen with the chance ``at(t, before=True)``. The shapes are ``kaplan_meier``'s.
    """
    time, event, weight, at_risk = _in_order(time, event, weight)
    return Curves(time, np.cumprod(1 - _ratio(weight * ~event, at_risk), axis=-1))


def pseudo_values(time: Array, event: Array, horizons: Array, weight: Array | None = None) -> Array:
    """Each case's stand-in for "had no event by this horizon": (n, n_horizons).

    They are the infinitesimal jackknife of the Kaplan-Meier curve, which is their weighted mean.
    Without censoring they are 0 or 1, and with it they can lie outside that range. Regressing on
    them is unbiased if censoring does not depend on the columns.
    """
    event = np.asarray(event, dtype=bool)
    weight = np.ones(len(event)) if weight is None else weight
    distinct, own = np.unique(time, return_inverse=True)
    leaving = np.bincount(own, weight)
    failing, at_risk = np.bincount(own, weight * event), np.cumsum(leaving[::-1])[::-1]
    surviving = np.append(at_risk[1:], 0.0) + np.bincount(own, weight * ~event)
    survival = np.append(1.0, np.cumprod(1 - _ratio(failing, at_risk)))
    greenwood = np.append(0.0, np.cumsum(_ratio(failing, at_risk * surviving)))
    passed = np.searchsorted(distinct, horizons, "right")
    jump = (event * _ratio(np.ones(len(distinct)), surviving)[own])[:, None]
    influence = greenwood[np.minimum(own[:, None] + 1, passed)] - jump * (own[:, None] < passed)
    return np.asarray(survival[passed] * (1 + weight.sum() * influence))


def _in_order(time: Array, event: Array, weight: Array | None) -> tuple[Array, Array, Array, Array]:
    """The cases by time, and the weight at risk at each. Tied cases' factors then telescope."""
    time, event = np.broadcast_arrays(np.asarray(time, dtype=float), np.asarray(event, dtype=bool))
    weight = np.ones(time.shape) if weight is None else np.asarray(weight, dtype=float)
    order = np.lexsort((~event, time))
    if time.ndim == 1:
        weight = weight[..., order]
    else:
        weight = np.take_along_axis(np.broadcast_to(weight, time.shape), order, axis=-1)
    time, event = (np.take_along_axis(part, order, axis=-1) for part in (time, event))
    return time, event, weight, np.cumsum(weight[..., ::-1], axis=-1)[..., ::-1]


def _ratio(above: Array, below: Array) -> Array:
    return np.asarray(np.divide(above, below, out=np.zeros(below.shape), where=below > 0))
