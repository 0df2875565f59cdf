"""How each kind of outcome is shown: beside a cohort, on the map, and under a threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nearwise._cases.cohort import Cohort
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
_HUNDREDS = (
    ("predicted", "The model, of 100 such people"),
    ("observed", "The similar cases, as 100"),
)
_DISAGREES = (
    "The similar cases fared differently from what the model says, by more than chance explains "
    "(at 99%). Weigh this answer with care."
)


@dataclass(frozen=True)
class Question:
    """What the page asks about a person."""

    person: Person
    n_cases: int
    same: list[str]
    outcome: int  # which of a score's columns
    horizon: Any  # a time, if the model has censored times

    @property
    def filters(self) -> dict[str, Any]:
        return self.person.own | {"same": self.same or None}


class View:
    """Of a model that only finds cases. The others add a cohort's outcomes, and an answer."""

    names: Sequence[Any] = ("outcome",)  # of a score's columns
    is_share = True  # whether answers are probabilities
    predicts = False

    def __init__(self, people: People) -> None:
        self.model, self.cases, self.people = people.model, people.cases, people

    @property
    def outcomes(self) -> list[str]:
        """To choose among."""
        return [words.cell(name) for name in self.names] if len(self.names) > 1 else []

    def usual(self, person: Person) -> int:
        """Which of a score's columns is shown, unless another is chosen."""
        return 0

    def answer(self, asked: Question) -> tuple[str, str]:
        """The model's answer, and what it is of."""
        return f"{asked.n_cases:,}", "most similar cases"

    def evidence(self, asked: Question) -> tuple[pd.DataFrame, list[Block]]:
        """The cohort's cases, and what became of them in words and in a picture."""
        if not hasattr(self.model, "cohort"):
            cases = self.model.similar_cases(asked.person.X, asked.n_cases, **asked.filters)
            return cases, [Text("This model finds similar cases, and predicts nothing.")]
        found = self._cohort(asked)
        blocks: list[Block] = [Text(found.sentences()[0], "lead")]
        if not found.summary["agrees"].all():  # or it agrees at a wider coverage too
            wide = self._cohort(asked, _BEYOND_CHANCE).summary
            is_outside = (wide.predicted < wide.lower) | (wide.predicted > wide.upper)
            blocks.append(Text(_DISAGREES * bool(is_outside[~wide["agrees"]].any()), "caution"))
        return found.cases, blocks + self._pictures(asked, found)

    def named(self, at: int) -> str:
        """An outcome, as the object of a sentence."""
        return words.quoted(self.names[at])

    def colours(self, at: int) -> Colours:
        """Of all the cases on the map."""
        if not self.people.outcomes:
            return Colours(None, {})
        cells = self.cases[self.people.outcomes[at]]
        if cells.dtype.kind == "f" and cells.nunique() > GREY:
            return by_value(cells.to_numpy(), words.cell(self.names[at]))
        return by_kind(cells)

    def scores(self, answers: pd.DataFrame, at: int) -> pd.Series:
        """The column of ``predict_table`` on which a threshold is set."""
        return answers.filter(regex="^prediction").iloc[:, at]

    def truths(self, fates: pd.DataFrame, at: int, horizon: Any = None) -> pd.Series:
        """What came of those whose outcomes are as in ``case_table``. NaN if it is not known."""
        return fates[self.people.outcomes[at]].astype(float)

    def _cohort(self, asked: Question, coverage: float = 0.9, **more: Any) -> Cohort:
        options = asked.filters | ({"horizons": [asked.horizon]} if asked.horizon else {}) | more
        return self.model.cohort(asked.person.X, asked.n_cases, coverage, **options)

    def _pictures(self, asked: Question, found: Cohort) -> list[Block]:
        raise NotImplementedError


class RiskView(View):
    """Classes, or several labels."""

    predicts = True

    def __init__(self, people: People) -> None:
        super().__init__(people)
        self.names, self.are_labels = list(class_names(self.model)), "outcome" not in self.cases
        self.is_binary = len(self.names) == 2 and not self.are_labels

    @property
    def outcomes(self) -> list[str]:
        return [] if self.is_binary else super().outcomes

    def usual(self, person: Person) -> int:
        if self.is_binary:
            return event_of(self.names, self.model.cases_.outcomes.rarer(None))
        return 0 if self.are_labels else int(self.model.predict_proba(person.X)[0].argmax())

    def answer(self, asked: Question) -> tuple[str, str]:
        chance = self.model.predict_proba(asked.person.X)[0, asked.outcome]
        return words.chance(chance), f"chance of {self.named(asked.outcome)}"

    def named(self, at: int) -> str:
        return words.quoted(self._label(at))

    def colours(self, at: int) -> Colours:
        coloured, kinds = self._coloured(at), np.full(len(self.cases), GREY)
        for colour, own in coloured.items():
            kinds[self.truths(self.cases, own) == 1] = colour
        return Colours(kinds, self._key(at))

    def scores(self, answers: pd.DataFrame, at: int) -> pd.Series:
        return answers[f"probability_{spell(self.names[at])}"]

    def truths(self, fates: pd.DataFrame, at: int, horizon: Any = None) -> pd.Series:
        if self.are_labels:
            return super().truths(fates, at)
        return (fates["outcome"] == self.names[at]).astype(float)

    def _pictures(self, asked: Question, found: Cohort) -> list[Block]:
        summary, charts = found.summary.set_index("outcome"), []
        summary = summary if self.are_labels else summary.reindex(self.names)
        for column, title in _HUNDREDS[: 1 + bool(len(found.cases))]:
            shares, coloured = summary[column].to_numpy(), self._coloured(asked.outcome)
            charts.append(Hundred(title, {colour: shares[at] for colour, at in coloured.items()}))
        return [Figures(charts, self._key(asked.outcome))]

    def _label(self, at: int) -> str:
        """A class such as "yes" or 2 says nothing without its column."""
        name = words.cell(self.names[at])
        is_bare = not self.are_labels and not isinstance(meaning(name), str)
        return f"{words.cell(target_names(self.model, 1)[0])}: {name}" if is_bare else name

    def _coloured(self, at: int) -> dict[int, int]:
        """The classes that have a colour, by colour: all of a few, or else the one asked about."""
        is_few = not self.are_labels and 2 < len(self.names) <= INK
        return {own: own for own in range(len(self.names))} if is_few else {RED: at}

    def _key(self, at: int) -> dict[int, str]:
        key = {colour: self._label(own) for colour, own in self._coloured(at).items()}
        rest = self._label(1 - at) if self.is_binary else "the others"
        return key if len(key) > 1 else key | {GREY: rest}


class NumberView(View):
    """One numeric target, or several."""

    is_share, predicts = False, True

    def __init__(self, people: People) -> None:
        super().__init__(people)
        self.names = target_names(self.model, len(people.outcomes))

    def answer(self, asked: Question) -> tuple[str, str]:
        X, at = asked.person.X, asked.outcome
        low, high = map(words.number, self.model.predict_interval(X).reshape(-1, 2)[at])
        what = f"predicted {self.named(at)}; nine in ten such people lie from {low} to {high}"
        return words.number(self.model.predict(X).ravel()[at]), what

    def _pictures(self, asked: Question, found: Cohort) -> list[Block]:
        if not len(values := self.truths(found.cases, at := asked.outcome).to_numpy()):
            return []
        width = np.ptp(values) / _N_BINS or 1
        middles = pd.Series(values.min() + width * ((values - values.min()) / width).round())
        dots = np.column_stack([middles, middles.groupby(middles).cumcount() + 1])
        said = np.column_stack([np.full(2, found.summary["predicted"][at]), [0, dots[:, 1].max()]])
        axes = words.cell(self.names[at]), "similar cases"
        chart = Chart("The spread of the similar cases", axes, dots, curves=[Curve(said, RED)])
        return [Figures([chart], ["a similar case", "the model's answer"])]


class TimeView(View):
    """Censored times to an event."""

    predicts = True

    def __init__(self, people: People) -> None:
        super().__init__(people)
        self._had_it, self._last = (
            self.cases["event"] == self.model.event_,
            self.cases["time"].max(),
        )
        self._clock, status = [*roles_of(self.model).targets, "", ""][:2]
        typed = people.cells[status][self._had_it.idxmax()] if status in people.cells else None
        event = words.cell(self.model.event_ if typed is None else typed)
        self._event = f"“{words.cell(status)}: {event}”" if status else "the event"
        self._event = f"“{event}”" if isinstance(meaning(event), str) else self._event

    def named(self, at: int) -> str:
        return self._event

    def answer(self, asked: Question) -> tuple[str, str]:
        risk = self.model.predict_risk(asked.person.X, [asked.horizon])[0, 0]
        return words.chance(risk), f"risk of {self._event} by time {words.cell(asked.horizon)}"

    def colours(self, at: int) -> Colours:
        kinds = np.where(self._had_it, RED, GREY)
        return Colours(kinds, {RED: "had the event while followed", GREY: "the others"})

    def scores(self, answers: pd.DataFrame, at: int) -> pd.Series:
        return answers.filter(regex="^risk_by").iloc[:, 0]

    def truths(self, fates: pd.DataFrame, at: int, horizon: Any = None) -> pd.Series:
        time, ending = fates["time"].astype(float), fates["event"]
        happened = ((ending == self.model.event_) & (time <= horizon)).astype(float)
        return happened.where((time >= horizon) | ending.isin(self.model.causes_))

    def _pictures(self, asked: Question, found: Cohort) -> list[Block]:
        text = f"No case was followed past {words.cell(self._last)}, so later risks are unknown."
        title, clock = f"The risk of {self._event} over time", words.cell(self._clock or "time")
        curves = risk_curves(partial(self._cohort, asked), asked.horizon, self._last, title, clock)
        return [Text(text * bool(asked.horizon > self._last), "caution"), curves]


class TreatmentView(View):
    """The effect of each treatment, beside the similar patients of each arm."""

    def __init__(self, people: People) -> None:
        super().__init__(people)
        self.effects = list(self.model.evidence_.values())
        self.names = [": ".join(filter(None, [str(e.treated), e.outcome])) for e in self.effects]

    def answer(self, asked: Question) -> tuple[str, str]:
        X, at = asked.person.X, asked.outcome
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

    def colours(self, at: int) -> Colours:
        return by_kind(self.cases["arm"].astype("category"))

    def _pictures(self, asked: Question, found: Cohort) -> list[Block]:
        blocks: list[Block] = []
        if caution := self.model.predict_table(asked.person.X, 1)["caution"].iloc[0]:
            blocks.append(Text(f"The estimate rests on little: {caution}.", "caution"))
        for name, arms in found.summary.dropna(subset="observed").groupby("outcome", sort=False):
            first, lines = arms.iloc[0], arms[["arm", "observed", "lower", "upper"]].to_numpy()
            if pd.notna(first.get("lower_quartile")):
                ranges = [
                    Range(words.cell(arm), mean, low, high, words.number(mean))
                    for arm, mean, low, high in lines
                ]
                text = f"The mean {words.quoted(name)}, with its 90% interval:"
                blocks += [Text(text), Ranges(ranges)]
                continue
            colour, what = RED, words.cell(name)
            if pd.notna(first.get("horizon")):
                colour, what = BLUE, f"no event by time {words.cell(first['horizon'])}"
            charts = [
                Hundred(f"Similar patients given {words.quoted(arm)}", {colour: share})
                for arm, share in lines[:, :2]
            ]
            blocks.append(Figures(charts, {colour: what, GREY: "the others"}))
        return blocks


def view_of(people: People) -> View:
    """The view that suits this model."""
    kinds = {
        "evidence_": TreatmentView,
        "predict_risk": TimeView,
        "predict_proba": RiskView,
        "cohort": NumberView,
    }
    return next((kind for sign, kind in kinds.items() if hasattr(people.model, sign)), View)(people)
