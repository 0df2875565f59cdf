"""How each kind of outcome is shown: beside a cohort, on the map, and under a threshold."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from nearwise._cases.wording import event_of
from nearwise._columns.parsing.text import meaning, spell
from nearwise._metrics.table_estimator import roles_of
from nearwise._pages.explore.people import People, Person
from nearwise._prediction.tables import class_names, target_names
from nearwise._report import words
from nearwise._report.blocks import (
    BLUE,
    GREY,
    INK,
    RED,
    Block,
    Chart,
    Curve,
    Figures,
    Hundred,
    Range,
    Ranges,
    Text,
)
from nearwise._report.cohorts import risk_curves
from nearwise._report.sections.picture import Colours, by_kind, by_value

_BEYOND_CHANCE, _N_BINS = 0.99, 24


@dataclass(frozen=True)
class Question:
    """What the page asks about a person."""

    person: Person
    n_cases: int
    same: list[str]
    outcome: int | None  # a position in the view's ``outcomes``
    horizon: Any  # a time, if the model has censored times

    @property
    def filters(self) -> dict[str, Any]:
        return self.person.own | {"same": self.same or None}


class View:
    """Of a model that only finds cases. The others add a cohort's outcomes, and an answer."""

    outcomes: tuple[str, ...] = ()  # to choose among
    is_share = True  # whether answers are probabilities
    predicts = False

    def __init__(self, people: People) -> None:
        self.model, self.cases, self.cells = people.model, people.cases, people.cells

    def cohort(self, asked: Question, coverage: float = 0.9, **more: Any) -> Any:
        return self.model.cohort(asked.person.X, asked.n_cases, coverage, **asked.filters, **more)

    def evidence(self, asked: Question) -> tuple[pd.DataFrame, list[Block]]:
        """The cohort's cases, and what became of them in words and in a picture."""
        return self.lines(asked), [Text("This model finds similar cases, and predicts nothing.")]

    def lines(self, asked: Question) -> pd.DataFrame:
        """The cohort's cases."""
        if hasattr(self.model, "cohort"):
            return self.cohort(asked).cases
        return self.model.similar_cases(asked.person.X, asked.n_cases, **asked.filters)

    def answer(self, asked: Question) -> tuple[str, str]:
        """The model's answer, and what it is of."""
        return f"{asked.n_cases:,}", "most similar cases"

    def position(self, asked: Question) -> int:
        """Which of a score's columns is asked about."""
        return asked.outcome or 0

    def named(self, at: int) -> str:
        """An outcome, as the object of a sentence."""
        return "the outcome"

    def colours(self, at: int) -> Colours:
        """Of all the cases on the map."""
        if "outcome" not in self.cases:
            return Colours()
        if (outcome := self.cases["outcome"]).nunique() > GREY and outcome.dtype.kind == "f":
            return by_value(outcome.to_numpy(), "outcome")
        return by_kind(*pd.factorize(outcome))

    def judged(self, at: int, horizon: Any, X: Any, fates: Any) -> pd.DataFrame:
        """The answers for X, or else the cases' held-out ones, as ``score`` beside ``truth``.

        ``fates`` has the outcomes as ``case_table`` does. A truth that is not known is NaN.
        """
        raise ValueError("This model gives no answer that an outcome could prove wrong.")

    def _answers(self, X: Any, **more: Any) -> pd.DataFrame:
        if X is None:
            return self.model.held_out_answers(**more)
        return self.model.predict_table(X, **more).reset_index(drop=True)

    def _worded(self, asked: Question, **more: Any) -> tuple[Any, list[Block]]:
        """The cohort with its sentence, and a caution if it disagrees beyond chance."""
        found, wide = self.cohort(asked, **more), self.cohort(asked, _BEYOND_CHANCE, **more).summary
        is_off = ~wide["agrees"] & ((wide.predicted < wide.lower) | (wide.predicted > wide.upper))
        caution = Text(
            "The similar cases fared differently from what the model says, by more than chance "
            "explains (at 99%). Weigh this answer with care.",
            "caution",
        )
        return found, [Text(found.sentences()[0], "lead"), *[caution] * bool(is_off.any())]


class RiskView(View):
    """Classes, or several labels."""

    predicts = True

    def __init__(self, people: People) -> None:
        super().__init__(people)
        model, cases = self.model, self.cases
        self.names, self.are_labels = list(class_names(model)), "outcome" not in cases
        self.event = 0
        if not self.are_labels:
            counts = cases["outcome"].value_counts().reindex(self.names)
            self.event = int(counts.fillna(len(cases)).argmin())
            self.event = event_of(self.names, self.event) if len(counts) == 2 else self.event
        if self.are_labels or len(self.names) > 2:
            self.outcomes = tuple(map(words.cell, self.names))

    def position(self, asked: Question) -> int:
        if asked.outcome is None and self.outcomes and not self.are_labels:
            return int(self.model.predict_proba(asked.person.X)[0].argmax())
        return self.event if asked.outcome is None else asked.outcome

    def answer(self, asked: Question) -> tuple[str, str]:
        chance = self.model.predict_proba(asked.person.X)[0, at := self.position(asked)]
        return words.chance(chance), f"chance of {self.named(at)}"

    def named(self, at: int) -> str:
        return words.quoted(self._label(at))

    def evidence(self, asked: Question) -> tuple[pd.DataFrame, list[Block]]:
        (found, blocks), at = self._worded(asked), self.position(asked)
        summary, key = found.summary.set_index("outcome"), self._key(at)
        summary = summary.set_axis(self.names) if self.are_labels else summary
        rest = "the others" if self.outcomes else self._label(1 - at)
        titles = {"predicted": "The model, of 100 such people"}
        titles |= {"observed": "The similar cases, as 100"} if len(found.cases) else {}
        charts = [
            Hundred(
                title, {colour: summary[column][self.names[own]] for colour, own in key.items()}
            )
            for column, title in titles.items()
        ]
        named = {colour: self._label(own) for colour, own in key.items()}
        named |= {GREY: rest} if self.are_labels or len(key) < len(self.names) else {}
        return found.cases, [*blocks, Figures(charts, named)]

    def colours(self, at: int) -> Colours:
        key, kinds = self._key(at), np.full(len(self.cases), GREY)
        for colour, own in key.items():
            kinds[self._happened(self.cases, own) == 1] = colour
        rest = {GREY: "the others"} if (kinds == GREY).any() else {}
        return Colours(kinds, {one: self._label(own) for one, own in key.items()} | rest)

    def judged(self, at: int, horizon: Any, X: Any, fates: Any) -> pd.DataFrame:
        score = self._answers(X)[f"probability_{spell(self.names[at])}"]
        return pd.DataFrame({"score": score, "truth": self._happened(fates, at)})

    def _label(self, at: int) -> str:
        """A class such as "yes" or 2 says nothing without its column."""
        name = words.cell(self.names[at])
        is_bare = not self.are_labels and not isinstance(meaning(name), str)
        return f"{words.cell(target_names(self.model, 1)[0])}: {name}" if is_bare else name

    def _key(self, at: int) -> dict[int, int]:
        """The classes that have a colour, by colour: all of a few, or else the one asked about."""
        is_few = not self.are_labels and 2 < len(self.names) <= INK
        return {own: own for own in range(len(self.names))} if is_few else {RED: at}

    def _happened(self, fates: pd.DataFrame, at: int) -> pd.Series:
        if self.are_labels:
            return fates[f"outcome_{at}"].astype(float)
        return (fates["outcome"] == self.names[at]).astype(float).mask(fates["outcome"].isna())


class NumberView(View):
    """One numeric target, or several."""

    is_share, predicts = False, True

    def __init__(self, people: People) -> None:
        super().__init__(people)
        self.columns = people.outcomes
        self.names = target_names(self.model, len(self.columns))
        self.outcomes = tuple(map(words.cell, self.names)) if len(self.names) > 1 else ()

    def named(self, at: int) -> str:
        return words.quoted(self.names[at])

    def answer(self, asked: Question) -> tuple[str, str]:
        X, at = asked.person.X, self.position(asked)
        low, high = map(words.number, self.model.predict_interval(X).reshape(-1, 2)[at])
        what = f"predicted {self.named(at)}; nine in ten such people lie from {low} to {high}"
        return words.number(self.model.predict(X).ravel()[at]), what

    def evidence(self, asked: Question) -> tuple[pd.DataFrame, list[Block]]:
        (found, blocks), at = self._worded(asked), self.position(asked)
        if not len(values := found.cases[self.columns[at]].to_numpy(float)):
            return found.cases, blocks
        width = np.ptp(values) / _N_BINS or 1
        middles = pd.Series(values.min() + width * ((values - values.min()) / width).round())
        dots = np.column_stack([middles, middles.groupby(middles).cumcount() + 1])
        said = np.column_stack([np.full(2, found.summary["predicted"][at]), [0, dots[:, 1].max()]])
        axes = words.cell(self.names[at]), "similar cases"
        chart = Chart("The spread of the similar cases", axes, dots, curves=[Curve(said, RED)])
        return found.cases, [*blocks, Figures([chart], ["a similar case", "the model's answer"])]

    def colours(self, at: int) -> Colours:
        return by_value(self.cases[self.columns[at]].to_numpy(float), words.cell(self.names[at]))

    def judged(self, at: int, horizon: Any, X: Any, fates: Any) -> pd.DataFrame:
        score = self._answers(X).filter(regex="^prediction").iloc[:, at]
        return pd.DataFrame({"score": score, "truth": fates[self.columns[at]].astype(float)})


class TimeView(View):
    """Censored times to an event."""

    predicts = True

    @cached_property
    def _last(self) -> float:
        return float(self.cases["time"].max())

    def named(self, at: int) -> str:
        status = roles_of(self.model).targets[1:2]
        event = words.cell(self.model.event_)
        if status and status[0] in self.cells:  # as it was typed
            event = words.cell(
                self.cells[status[0]].loc[(self.cases["event"] == self.model.event_).idxmax()]
            )
        if isinstance(meaning(event), str):
            return f"“{event}”"
        return f"“{words.cell(status[0])}: {event}”" if status else "the event"

    def answer(self, asked: Question) -> tuple[str, str]:
        risk = self.model.predict_risk(asked.person.X, [asked.horizon])[0, 0]
        return words.chance(risk), f"risk of {self.named(0)} by time {words.cell(asked.horizon)}"

    def evidence(self, asked: Question) -> tuple[pd.DataFrame, list[Block]]:
        found, blocks = self._worded(asked, horizons=[asked.horizon])
        if asked.horizon > self._last:
            text = (
                f"No case was followed past {words.cell(self._last)}, so later risks are unknown."
            )
            blocks.append(Text(text, "caution"))
        clock = words.cell([*roles_of(self.model).targets, "time"][0])
        title, cohort = f"The risk of {self.named(0)} over time", partial(self.cohort, asked)
        return found.cases, [*blocks, risk_curves(cohort, asked.horizon, self._last, title, clock)]

    def colours(self, at: int) -> Colours:
        kinds = np.where(self.cases["event"] == self.model.event_, RED, GREY)
        return Colours(kinds, {RED: "had the event while followed", GREY: "the others"})

    def judged(self, at: int, horizon: Any, X: Any, fates: Any) -> pd.DataFrame:
        score = self._answers(X, horizons=[horizon]).filter(regex="^risk_by").iloc[:, 0]
        time, ending = fates["time"].astype(float), fates["event"]
        happened = ((ending == self.model.event_) & (time <= horizon)).astype(float)
        is_known = (time >= horizon) | ending.isin(self.model.causes_)
        return pd.DataFrame({"score": score, "truth": happened.where(is_known)})


class TreatmentView(View):
    """The effect of each treatment, beside the similar patients of each arm."""

    def __init__(self, people: People) -> None:
        super().__init__(people)
        self.effects = list(self.model.evidence_.values())
        named = (filter(None, [str(own.treated), own.outcome]) for own in self.effects)
        self.outcomes = tuple(words.short(": ".join(own)) for own in named) * (
            len(self.effects) > 1
        )

    def answer(self, asked: Question) -> tuple[str, str]:
        X, at = asked.person.X, self.position(asked)
        own, ends = self.effects[at], self.model.predict_interval(X).reshape(-1, 2)[at]
        ending = f"_{own.outcome}" * bool(own.outcome)
        outcome = self.cases.get(f"outcome{ending}")  # the net benefit has none
        is_share = outcome is not None and outcome.dropna().isin([0, 1]).all()
        effect, low, high = (
            f"{100 * value:+z.1f} points" if is_share else words.number(value, sign="+")
            for value in (self.model.predict(X).ravel()[at], *ends)
        )
        name = words.quoted(own.outcome or [*roles_of(self.model).targets, "outcome"][0])
        on = f"survival ({name})" if f"time{ending}" in self.cases else name
        return effect, (
            f"effect of {words.quoted(own.treated)} against {words.quoted(own.control)} on {on} "
            f"(95% interval {low.removesuffix(' points')} to {high})"
        )

    def evidence(self, asked: Question) -> tuple[pd.DataFrame, list[Block]]:
        found, blocks = self._worded(asked)
        if caution := self.model.predict_table(asked.person.X, 1)["caution"].iloc[0]:
            blocks.append(Text(f"The estimate rests on little: {caution}.", "caution"))
        for name, arms in found.summary.dropna(subset="observed").groupby("outcome", sort=False):
            lines = list(arms.itertuples())
            if pd.notna(getattr(lines[0], "lower_quartile", np.nan)):
                ranges = [
                    Range(
                        words.cell(own.arm),
                        own.observed,
                        own.lower,
                        own.upper,
                        words.number(own.observed),
                    )
                    for own in lines
                ]
                blocks += [
                    Text(f"The mean {words.quoted(name)}, with its 90% interval:"),
                    Ranges(ranges),
                ]
                continue
            is_timed = pd.notna(horizon := getattr(lines[0], "horizon", np.nan))
            colour = BLUE if is_timed else RED
            what = f"no event by time {words.cell(horizon)}" if is_timed else words.cell(name)
            charts = [
                Hundred(f"Similar patients given {words.quoted(own.arm)}", {colour: own.observed})
                for own in lines
            ]
            blocks.append(Figures(charts, {colour: what, GREY: "the others"}))
        return found.cases, blocks

    def colours(self, at: int) -> Colours:
        return by_kind(*pd.factorize(self.cases["arm"], sort=True))


def view_of(people: People) -> View:
    """The view that suits this model."""
    kinds = {
        "evidence_": TreatmentView,
        "predict_risk": TimeView,
        "predict_proba": RiskView,
        "cohort": NumberView,
    }
    return next((kind for sign, kind in kinds.items() if hasattr(people.model, sign)), View)(people)
