"""Where the study says little: patients whom one arm lacks, or who lie beyond its range."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from nearwise._benefit.cohort import Cohort, PropensityModels
from nearwise._utils.messages import listing, warn
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

_WARNED_SHARE = 0.02
_MARGIN = 0.5  # beyond a column's range, in standard deviations once its tails are pulled in


def thin_overlap(propensity: Array, shares: Array) -> Array:
    """Whether patients like each are rare in a treatment's arm or the control's: (n, n_treatments).

    Rare is a chance below 5%, or below a fifth of the arm's share if the arm is itself small.
    """
    rare = propensity < np.minimum(0.05, shares / 5)
    return np.asarray(rare[:, :1] | rare[:, 1:])


@stored("support")
@dataclass(frozen=True)
class Support:
    """The patients for whom an estimate rests on data."""

    # If any training patient lacked overlap
    propensities: Annotated[PropensityModels | None, "propensities"]
    shares: Annotated[Array, "shares: float[_]"]
    low: Annotated[Array, "low: float[n]"]
    high: Annotated[Array, "high: float[n]"]

    @classmethod
    def fit(cls, cohort: Cohort, thin: Array, names: list[str]) -> Self:
        """Warn of each treatment whose arm and the control's hardly overlap."""
        Z, study = cohort.Z, cohort.study
        propensities = cohort.propensities(cohort.everyone) if thin.any() else None
        for t, share in enumerate(np.average(thin, axis=0, weights=study.weight)):
            if propensities is not None and share >= _WARNED_SHARE:
                strength = propensities.models[t].dependence(Z[:1000])
                strong = np.argsort(-strength)[: min(3, (strength >= 0.2 * strength.max()).sum())]
                warn(
                    f"The arms {str(study.arms[t + 1])!r} and {str(study.arms[0])!r} do not "
                    f"overlap for {share:.0%} of the patients, who differ most in "
                    f"{listing(names[at] for at in strong)}. Their effects are extrapolated, and "
                    "the average may be biased. Leave out such patients, or any column that was "
                    "measured after treatment."
                )
        return cls(propensities, study.shares, Z.min(axis=0) - _MARGIN, Z.max(axis=0) + _MARGIN)

    def cautions(self, Z: Array) -> Array:
        """Why not to trust each row's estimates, or "": (n_rows,)."""
        reasons = np.full(len(Z), "", dtype=object)
        if self.propensities is not None:
            reasons[thin_overlap(self.propensities(Z), self.shares).any(axis=1)] = "no overlap"
        reasons[((self.low > Z) | (self.high < Z)).any(axis=1)] = "out of range"
        return reasons
