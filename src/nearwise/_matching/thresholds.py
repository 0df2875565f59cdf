"""How a distance turns into the chance of "same", and into a verdict."""

import numpy as np

from nearwise._math.logistic import fit_logistic
from nearwise._utils.types import Array

STRATEGIES = ("accuracy", "f_beta", "max_tpr", "max_tnr")


def fit_curve(score: Array, same: Array, weight: Array) -> tuple[float, float]:
    """The slope, never negative, and the intercept of the log odds of ``same`` in ``score``.

    As Platt (1999) does, it moves the answers a little off 0 and 1, so that the curve stays finite
    where the score separates them. Weights count as numbers of answers.
    """
    n_same, n_other = weight[same].sum(), weight[~same].sum()
    wanted = np.where(same, (n_same + 1) / (n_same + 2), 1 / (n_other + 2))
    rate = np.average(wanted, weights=weight)
    flat = float(np.log(rate / (1 - rate)))
    centre, spread = score.mean(), score.std()
    if spread <= 1e-12 * abs(centre):
        return 0.0, flat
    design = np.column_stack([(score - centre) / spread, np.ones(len(score))])
    line = fit_logistic(design, wanted, weight)
    if line[0] <= 0:
        return 0.0, flat
    return float(line[0] / spread), float(line[1] - line[0] * centre / spread)


def best_threshold(
    distances: Array, same: Array, weight: Array, strategy: str, min_rate: float, beta: float
) -> float:
    """The distance up to which pairs are best called similar, halfway between two seen."""
    values, position = np.unique(distances, return_inverse=True)
    found, mistaken = (
        np.append(0, np.bincount(position, weight * kind).cumsum()) for kind in (same, ~same)
    )
    tpr, tnr = found / found[-1], 1 - mistaken / mistaken[-1]
    merit = {
        "accuracy": found - mistaken,
        "f_beta": found / (beta**2 * found[-1] + found + mistaken),
        "max_tpr": np.where(tnr >= min_rate - 1e-12, tpr + 1e-9 * tnr, -1),
        "max_tnr": np.where(tpr >= min_rate - 1e-12, tnr + 1e-9 * tpr, -1),
    }[strategy]
    cuts = np.concatenate(
        [[np.nextafter(values[0], -1)], values[:-1] + np.diff(values) / 2, values[-1:]]
    )
    best = np.flatnonzero(merit == merit.max())
    return float(cuts[best[len(best) // 2]])
