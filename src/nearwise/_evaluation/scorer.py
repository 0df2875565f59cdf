"""The one set of measures, by which ``fit``, ``evaluate``, ``compare`` and ``validate`` score."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from nearwise._columns.parsing.text import meaning, spell
from nearwise._math.forecasts import CensoredForecast, Forecast
from nearwise._math.measures import Measure, Score, average, mean, ratio, slope
from nearwise._math.survival_measures import concordance, integrated_brier
from nearwise._prediction.decisions import decide
from nearwise._supervision.targets import Classes, Durations, Numbers, Target
from nearwise._supervision.targets.base import Predictions
from nearwise._utils.types import Array, Table

N_TIMES = 41
SLOPE, RATIO = "calibration slope", "observed over expected"
LEARNED, PLAIN, GUESS = "learned metric", "plain distance", "always the same guess"

Scores = dict[str, dict[str, Score]]  # by measure, then by method


@dataclass(frozen=True)
class ScoredRows:
    """Some rows' outcomes, beside a method's answers for them, as ``ask`` gives those."""

    target: Target
    weight: Array
    draws: Array  # for each row, the set that counts as one draw in a standard error
    given: Predictions
    names: Any  # of the classes or the target's columns, or the curves' times and then the horizon
    event: int = 1  # of two classes

    def take(self, rows: Array) -> Self:
        predicted, shares = self.given
        given = Predictions(predicted[rows], None if shares is None else shares[rows])
        weight, draws = self.weight[rows], self.draws[rows]
        return replace(self, target=self.target.take(rows), weight=weight, draws=draws, given=given)

    @property
    def horizon(self) -> float:
        """Of censored times."""
        return float(self.names[-1])

    @cached_property
    def forecasts(self) -> dict[str, Forecast]:
        """The risks of each event, under the ending of its measures' names: "" or " of CLASS"."""
        target, (predicted, shares) = self.target, self.given
        if isinstance(target, Durations):
            risk, expected = predicted[:, 1:].T
            happened, competes = target.event & (target.time <= self.horizon), target.n_outputs > 1
            times = self.horizon, target.time, target.cause, target.entry
            forecast = CensoredForecast(risk, happened, self.weight, *times, competes, expected)
            return {"": forecast} if forecast.follow_up.is_complete else {}
        if shares is None:
            return {}
        flags, ends = target.coded() == 1, {f" of {n}": at for at, n in enumerate(self.names)}
        ends = {"": self.event} if isinstance(target, Classes) and len(ends) == 2 else ends
        return {of: Forecast(shares[:, at], flags[:, at], self.weight) for of, at in ends.items()}

    @property
    def numbers(self) -> dict[str, tuple[Array, Array]]:
        """As ``forecasts``: the values and the predictions of each target that is a number."""
        if not isinstance(self.target, Numbers):
            return {}
        columns = zip(self.names, self.target.known.T, self.given.predicted.T, strict=True)
        return {f" of {name}" * (len(self.names) > 1): (y, said) for name, y, said in columns}

    @cached_property
    def measures(self) -> dict[str, Measure]:
        """How good the answers are, by the measures that a constant guess has too."""
        target, weight, given = self.target, self.weight, self.given
        if isinstance(target, Durations):
            time, entry, curves = target.time, target.entry, np.asarray(given.probabilities)
            ranked = concordance(time, target.event, given.predicted[:, 0], weight, entry)
            errors = integrated_brier(time, target.cause, curves, self.names[:-1], weight, entry)
            found = {"concordance": ranked, "integrated Brier score": errors}
            found |= {f"ROC AUC{of}": own.auc() for of, own in self.forecasts.items() if own.varies}
        else:
            found = dict(target.measures(given, weight, self.names))
        if self.has_many_classes:
            errors_by_row = np.square(given.probabilities - target.coded()).sum(axis=1)
            return found | {"brier": mean(errors_by_row, weight)._replace(bounds=(0, 2))}
        return found | {f"brier{of}": own.brier() for of, own in self.forecasts.items()}

    def calibration(self) -> dict[str, Measure]:
        """Whether the answers are right on average, and spread as widely as they should be."""
        weight, found = self.weight, dict[str, Measure]()
        if self.has_many_classes:
            slopes = (own.slope() for own in self.forecasts.values() if own.varies)
            defined = [own for own in slopes if np.isfinite(own.value)]
            return {SLOPE: average(defined)} if defined else {}
        for of, own in self.forecasts.items():
            found |= {SLOPE + of: own.slope(), RATIO + of: own.observed_over_expected()}
        for of, (truth, said) in self.numbers.items():
            found[SLOPE + of] = slope(said, truth, weight)
            if truth.min() >= 0 and said @ weight > 0:
                found[RATIO + of] = ratio(mean(truth, weight), mean(said, weight))
        return found

    @property
    def has_many_classes(self) -> bool:
        return isinstance(self.target, Classes) and self.target.n_outputs > 2


def ask(model: Any, X: Table, target: Target, names: Any) -> Predictions:
    """A fitted model's answers for rows with this target. ``names`` are as in ``ScoredRows``.

    The model may know only some of the classes. For censored times, ``predicted`` holds the log
    hazard, the risk by the horizon and, under late entry, the events expected by then, and
    ``probabilities`` are of no such event by each of the curves' times.
    """
    if isinstance(target, Durations):
        risks, expected = (
            model.predict_risk(X, names),
            _expected_events(model, X, target, names[-1]),
        )
        predicted = np.column_stack([model.predict(X), risks[:, -1], expected])
        return Predictions(predicted, 1 - risks[:, :-1])
    if isinstance(target, Numbers):
        return Predictions(np.reshape(model.predict(X), (X.shape[0], -1)))
    shares = np.asarray(model.predict_proba(X))
    decided = decide(model, shares) if hasattr(model, "cases_") else model.predict(X)
    if not isinstance(target, Classes):
        return Predictions(np.asarray(decided), shares)
    probabilities = np.zeros((len(shares), len(names)))
    probabilities[:, pd.Index(names).get_indexer(model.classes_)] = shares
    return Predictions(pd.Index(names).get_indexer(decided), probabilities)


def names_of(target: Target, y: Any) -> Any:
    """The classes, or the names of y's columns."""
    return getattr(target, "classes", getattr(y, "columns", range(target.n_outputs)))


def event_class(target: Target) -> int:
    """Of two classes, the one whose risk is scored: 1, yes or true, or else the rarer."""
    if not isinstance(target, Classes) or target.n_outputs != 2:
        return 1
    if {*(meanings := [meaning(spell(name)) for name in target.classes])} == {0, 1}:
        return meanings.index(1)
    return target.take(target.is_labelled.nonzero()[0]).rarer(None)


def score_frame(scores: Scores) -> pd.DataFrame:
    """One row for each measure and method."""
    lines = [(name, method, *own) for name, by in scores.items() for method, own in by.items()]
    return pd.DataFrame(lines, columns=["measure", "method", "score", "standard_error"])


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
