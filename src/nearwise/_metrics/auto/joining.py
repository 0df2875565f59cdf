"""Joining the members into the one distance that is shown."""

from functools import partial

import numpy as np

from nearwise._math import kriging, linalg
from nearwise._metrics.auto.ensemble import Ensemble
from nearwise._metrics.influence import column_effects
from nearwise._utils.types import Array, Matrix


def main_axes(points: Array, most: int) -> Array:
    """At most ``most`` principal axes, as columns, less those along which rows barely differ."""
    centred = points - points.mean(axis=0, dtype=np.float64)
    values, axes = np.linalg.eigh(centred.T @ centred)
    count = np.clip((np.cumsum(values) > 1e-5 * values.sum()).sum(), 1, most)
    return linalg.fix_signs(axes[:, : -count - 1 : -1].T).T


def projection(ensemble: Ensemble, sample: Matrix, n_components: int | None, most: int) -> Array:
    """The map from the members' points side by side to the few outputs that keep most distance."""
    views = ensemble.views(sample, 1)
    shares = np.array([setting.weight for setting in ensemble.kernels])
    scales = np.sqrt(shares) / [kriging.typical_distance(view) for view in views]
    scaling = np.repeat(scales, [view.shape[1] for view in views])
    for part in ensemble.further(sample):
        views.append(part)
        scaling = np.append(scaling, np.ones(part.shape[1]))
    points = np.hstack(views) * scaling
    points -= points.mean(axis=0)
    if len(points) < points.shape[1]:  # the rows span less than the columns
        span = np.linalg.qr(points.T)[0]
        axes = span @ main_axes(points @ span, n_components or most)
    else:
        axes = main_axes(points, n_components or most)
    return np.pad(
        scaling[:, None] * axes, ((0, 0), (0, (n_components or axes.shape[1]) - axes.shape[1]))
    )


def plain_scales(ensemble: Ensemble, sample: Matrix, source: Array) -> Array | None:
    """The factor of each scaled column in a plain distance that is added to the members'.

    Members tell apart the cases that differ in outcome, and leave the order of the rest to the
    seed. Plain distance settles that order. It counts as much as they do, unless the two have
    little in common, as where most columns are noise.
    """
    basis, embed = ensemble.bases[0], partial(ensemble.embed, n_jobs=1)
    if len(basis.origin):
        return None
    effects = column_effects(embed, sample[:256], source)[source[basis.columns]]
    scales = (effects / (effects.max() or 1.0)) ** 0.125
    learned, plain = embed(sample), basis.scaled(sample, np.float64) * scales
    gaps = [np.linalg.norm(own - np.roll(own, 1, axis=0), axis=1) for own in (learned, plain)]
    if not all(np.ptp(own) for own in gaps):
        return None
    share = np.clip(2.5 * np.corrcoef(gaps)[0, 1], 0, 1)
    return np.asarray(
        scales * share * kriging.typical_distance(learned) / kriging.typical_distance(plain)
    )
