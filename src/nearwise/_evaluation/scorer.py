"""The one set of measures, by which ``fit``, ``evaluate``, ``compare`` and ``validate`` score."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from nearwise._columns.parsing.text import meaning, spell
from nearwise._math.forecasts import CensoredForecast, Forecast
from nearwise._math.measures import Measure, average, mean, ratio, slope
from nearwise._math.survival_measures import concordance, integrated_brier
from nearwise._prediction.decisions import decide
from nearwise._supervision.targets import Classes, Durations, Numbers, Target
from nearwise._supervision.targets.base import Predictions
from nearwise._utils.types import Array, Table

N_TIMES = 41
SLOPE, RATIO = "calibration slope", "observed over expected"


@dataclass(frozen=True)
class Scorer:
    """Some rows' outcomes, and what is asked of a model about them.

    For censored times, ``predicted`` holds the log hazard, the risk by the horizon and, under late
    entry, the events expected by then. ``probabilities`` are of no such event by each of ``names``.
    """

    target: Target
    weight: Array
    names: Any  # of the classes or the target's columns, or the times of the curves
    event: int = 1  # of two classes
    horizon: float = np.nan

    def take(self, rows: Any) -> Self:
        return replace(self, target=self.target.take(rows), weight=self.weight[rows])

    def ask(self, model: Any, X: Table, classes: Any = None) -> Predictions:
        """A fitted model's answers for these rows. It may know only some of the ``classes``."""
        if isinstance(self.target, Durations):
            risks = model.predict_risk(X, [*self.names, self.horizon])
            expected = _expected_events(model, X, self.target, self.horizon)
            predicted = np.column_stack([model.predict(X), risks[:, -1], expected])
            return Predictions(predicted, 1 - risks[:, :-1])
        if isinstance(self.target, Numbers):
            return Predictions(np.reshape(model.predict(X), (X.shape[0], -1)))
        shares = np.asarray(model.predict_proba(X))
        decided = decide(model, shares) if hasattr(model, "cases_") else model.predict(X)
        if classes is None:
            return Predictions(np.asarray(decided), shares)
        probabilities = np.zeros((len(shares), len(classes)))
        probabilities[:, pd.Index(classes).get_indexer(model.classes_)] = shares
        return Predictions(pd.Index(classes).get_indexer(decided), probabilities)

    def forecasts(self, given: Predictions) -> dict[str, Forecast]:
        """The risks of each event, under the ending of its measures' names: "" or " of CLASS"."""
        target, shares = self.target, given.probabilities
        if isinstance(target, Durations):
            risk, expected = given.predicted[:, 1:].T
            happened, competes = target.event & (target.time <= self.horizon), target.n_outputs > 1
            times = self.horizon, target.time, target.cause, target.entry
            forecast = CensoredForecast(risk, happened, self.weight, *times, competes, expected)
            return {"": forecast} if forecast.follow_up.is_complete else {}
        if shares is None:
            return {}
        flags, ends = target.coded() == 1, {f" of {n}": at for at, n in enumerate(self.names)}
        ends = {"": self.event} if isinstance(target, Classes) and len(ends) == 2 else ends
        return {of: Forecast(shares[:, at], flags[:, at], self.weight) for of, at in ends.items()}

    def measures(self, given: Predictions) -> dict[str, Measure]:
        """How good the answers are, by the measures that a constant guess has too."""
        target, weight, forecasts = self.target, self.weight, self.forecasts(given)
        if isinstance(target, Durations):
            time, entry, curves = target.time, target.entry, np.asarray(given.probabilities)
            ranked = concordance(time, target.event, given.predicted[:, 0], weight, entry)
            errors = integrated_brier(time, target.cause, curves, self.names, weight, entry)
            found = {"concordance": ranked, "integrated Brier score": errors}
            found |= {f"ROC AUC{of}": own.auc() for of, own in forecasts.items() if own.varies}
        else:
            found = dict(target.measures(given, weight, self.names))
        if self._has_many_classes:
            errors_by_row = np.square(given.probabilities - target.coded()).sum(axis=1)
            return found | {"brier": mean(errors_by_row, weight)._replace(bounds=(0, 2))}
        return found | {f"brier{of}": own.brier() for of, own in forecasts.items()}

    def calibration(self, given: Predictions) -> dict[str, Measure]:
        """Whether the answers are right on average, and spread as widely as they should be."""
        forecasts, weight, found = self.forecasts(given), self.weight, dict[str, Measure]()
        if self._has_many_classes:
            slopes = (own.slope() for own in forecasts.values() if own.varies)
            defined = [own for own in slopes if np.isfinite(own.value)]
            return {SLOPE: average(defined)} if defined else {}
        for of, own in forecasts.items():
            found |= {SLOPE + of: own.slope(), RATIO + of: own.observed_over_expected()}
        for of, (truth, said) in self.numbers(given).items():
            found[SLOPE + of] = slope(said, truth, weight)
            if truth.min() >= 0 and said @ weight > 0:
                found[RATIO + of] = ratio(mean(truth, weight), mean(said, weight))
        return found

    def numbers(self, given: Predictions) -> dict[str, tuple[Array, Array]]:
        """As ``forecasts``: the values and the predictions of each target that is a number."""
        if not isinstance(self.target, Numbers):
            return {}
        columns = zip(self.names, self.target.known.T, given.predicted.T, strict=True)
        return {f" of {name}" * (len(self.names) > 1): (y, said) for name, y, said in columns}

    @property
    def _has_many_classes(self) -> bool:
        return isinstance(self.target, Classes) and self.target.n_outputs > 2


def event_class(target: Target) -> int:
    """Of two classes, the one whose risk is scored: 1, yes or true, or else the rarer."""
    if not isinstance(target, Classes) or target.n_outputs != 2:
        return 1
    if {*(meanings := [meaning(spell(name)) for name in target.classes])} == {0, 1}:
        return meanings.index(1)
    return target.take(target.is_labelled.nonzero()[0]).rarer(None)


def part_of(given: Predictions, rows: Any) -> Predictions:
    """The answers for some of the rows."""
    shares = given.probabilities
    return Predictions(given.predicted[rows], None if shares is None else shares[rows])


def _expected_events(model: Any, X: Table, target: Durations, horizon: float) -> Array:
    """The event's cumulative hazard over each row's own follow-up, if some rows enter late."""
    if not target.entry.any() or target.entry.min() >= horizon:
        return np.zeros(X.shape[0])
    times = np.linspace(target.entry.min(), horizon, N_TIMES)
    alive = model.predict_survival(X, times).clip(1e-300)
    own = np.diff(model.predict_risk(X, times)) / np.maximum(-np.diff(alive), 1e-300)
    start, stop = (
        ends[:, None].clip(times[:-1], times[1:]) for ends in (target.entry, target.time)
    )
    hazards = -np.diff(np.log(alive)) * own.clip(0, 1)
    return np.asarray((hazards * (stop - start) / np.diff(times)).sum(axis=1))
