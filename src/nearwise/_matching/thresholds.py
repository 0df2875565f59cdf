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
    centre = score.mean()
    spread = max(score.std(), 1e-9 * abs(centre)) or 1.0  # less is rounding
    design = np.column_stack([(score - centre) / spread, np.ones(len(score))])
    slope, intercept = fit_logistic(design, wanted, weight, lowest=np.array([0, -np.inf]))
    return float(slope / spread), float(intercept - slope * centre / spread)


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
    cuts = np.r_[np.nextafter(values[0], -1), values[:-1] + np.diff(values) / 2, values[-1]]
    best = np.flatnonzero(merit == merit.max())
    return float(cuts[best[len(best) // 2]])
