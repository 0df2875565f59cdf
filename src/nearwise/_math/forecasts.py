"""The measures of predicted risks, whether the event is a class or a censored time."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import logit

from nearwise._math import measures
from nearwise._math.cox import RiskSets
from nearwise._math.measures import SHARE, Measure, mean, undefined
from nearwise._math.survival_measures import FollowUp, cox_slope
from nearwise._utils.types import Array

_SUREST = 1e-6  # a risk of 0 or 1, as a vote can give, has no log odds


@dataclass(frozen=True)
class Forecast:
    """Each row's risk of an event, and whether it happened."""

    risk: Array
    happened: Array
    weight: Array

    def auc(self) -> Measure:
        """The chance that a row with the event was given a higher risk than one without."""
        if not self.varies:
            return undefined(len(self.risk))
        return self._settled(measures.auc(self.happened, self.risk, self._known))

    def brier(self) -> Measure:
        """The mean squared error of the risks."""
        errors = mean((self.happened - self.risk) ** 2, self._known)
        return self._settled(errors._replace(bounds=SHARE))

    def observed(self) -> Measure:
        """The share that had the event."""
        return mean(self.happened, self.weight)

    def expected(self) -> Measure:
        """The mean risk."""
        return self._share(self.risk)._replace(bounds=SHARE)

    def observed_over_expected(self) -> Measure:
        """Calibration in the large: above 1, the risks are too low."""
        observed, expected = self.observed(), self.expected()
        if not expected.value:
            return undefined(len(self.risk))
        found = measures.ratio(observed, expected)
        return found._replace(bounds=(0, 1 / expected.value), support=observed.support)

    def intercept(self) -> Measure:
        """Calibration in the large: what the log odds lack."""
        ones = np.ones((len(self.risk), 1))
        found, influence = measures.regression(ones, self.happened, self._known, self._log_odds)
        return self._settled(Measure(float(found[0]), influence[:, 0]))

    def slope(self) -> Measure:
        """Below 1 the risks are too extreme, and above 1 too close together."""
        return self._settled(measures.slope(self._log_odds, self.happened, self._known))

    def curve(self, risks: Array) -> list[Measure]:
        """The smooth calibration curve: the share that had the event, of rows with these risks."""
        found = measures.smooth(self._log_odds, self.happened, self._known, logit(risks))
        return [self._settled(point) for point in found]

    def net_benefit(self, threshold: float, *, of_all: bool = False) -> Measure:
        """Vickers and Elkin's, of treating the rows whose risk is at least the threshold.

        It is the share who are treated and have the event, less the share treated in vain times
        the threshold's odds.
        """
        flagged = (self.risk >= threshold) | of_all
        if not self.weight[flagged].any():
            return Measure(0.0, np.zeros(len(flagged)))
        treated = self._share(flagged)
        observed = replace(self, weight=self.weight * flagged).observed()
        gain = (observed.value - threshold) / (1 - threshold)
        influence = gain * treated.influence + treated.value * observed.influence / (1 - threshold)
        return Measure(treated.value * gain, influence)

    @property
    def varies(self) -> bool:
        """Whether some rows are known to have had the event, and some not."""
        return bool(self._known[self.happened].any() and self._known[~self.happened].any())

    @property
    def _known(self) -> Array:
        """The weights under which ``happened`` can be taken as it is."""
        return self.weight

    def _settled(self, measure: Measure) -> Measure:
        return measure

    def _share(self, values: Array) -> Measure:
        return mean(values, self.weight)

    @property
    def _log_odds(self) -> Array:
        return np.asarray(logit(self.risk.clip(_SUREST, 1 - _SUREST)))


@dataclass(frozen=True)
class CensoredForecast(Forecast):
    """Of an event by a horizon. Censoring and entry are taken to say nothing of a row's risk."""

    horizon: float
    time: Array
    cause: Array
    entry: Array
    competes: bool  # whether the risks allow for other causes
    exposure: Array  # under late entry, the events expected of each row while it was followed

    def observed(self) -> Measure:
        return self.follow_up.incidence()

    def observed_over_expected(self) -> Measure:
        """Rows that enter late were not at risk all along, so their events are counted instead."""
        if not self.entry.any():
            return super().observed_over_expected()
        return Forecast(self.exposure, self.happened, self.weight).observed_over_expected()

    def slope(self) -> Measure:
        """With one cause, that of log(-log S) in Cox's model of the whole follow-up."""
        if self.competes:
            return super().slope()
        scores = np.log(-np.log1p(-self.risk.clip(1e-12, 1 - 1e-12)))
        return cox_slope(RiskSets.of(self.time, self.cause == 1, self.weight, self.entry), scores)

    @cached_property
    def follow_up(self) -> FollowUp:
        return FollowUp.to(self.horizon, self.time, self.cause, self.weight, self.entry)

    @property
    def _known(self) -> Array:
        return self.follow_up.weight

    def _settled(self, measure: Measure) -> Measure:
        return self.follow_up.settled(measure)

    def _share(self, values: Array) -> Measure:
        """Those who enter late are survivors, and no fair sample of all who started."""
        if not self.entry.any():
            return super()._share(values)
        return self._settled(mean(values, self._known))
