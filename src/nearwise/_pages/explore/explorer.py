"""The parts of the page, for each question that it asks."""

import gc
import io
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from nearwise._columns.names import with_columns
from nearwise._io.tables import check_output
from nearwise._metrics.table_estimator import roles_of
from nearwise._pages.explore.atlas import Atlas
from nearwise._pages.explore.flagging import flagging
from nearwise._pages.explore.people import People, Person, shown
from nearwise._pages.explore.views import Question, view_of
from nearwise._report import words
from nearwise._report.blocks import Bar, Bars, Block, Text
from nearwise._report.page import render
from nearwise._utils.messages import quietly
from nearwise._utils.types import Array
from nearwise._workflows.queries import NewRows

MOST_CASES = 500  # in a cohort
_MOST_COLUMNS, _MOST_BARS, _MOST_LISTED = 24, 10, 40
_FAR_APART = 0.5  # standard deviations


class Explorer:
    """``fates`` holds any outcomes of the ``new`` rows, as ``case_table`` would."""

    def __init__(self, model: Any, new: NewRows | None, fates: pd.DataFrame | None) -> None:
        self.model, self.people, self.fates = model, People(model, new), fates
        self.view, self.atlas = view_of(self.people), Atlas(self.people.points)
        self.colours, self._judged = lru_cache(self.view.colours), lru_cache(8)(self._judge)
        shares = pd.Series(model.feature_importances_, list(model.column_types_))
        ranks = {name: -share for name, share in shares.items()}
        self.people.fields.sort(key=lambda field: ranks.get(field.name, 1))
        names = [field.name for field in self.people.fields if field.name in self.people.kept]
        self._compared = self.people.cells[names[:_MOST_COLUMNS]]
        self._spreads = self._compared.select_dtypes("number").std()
        self._fates = self.people.cases[self.people.outcomes]
        if targets := [name for name in roles_of(model).targets if name in self.people.kept]:
            typed = self.people.cells[targets]  # under their own names
            self._fates = pd.concat([self._fates.filter(["arm"]), typed], axis=1)

    def warm_up(self) -> None:
        """Ask once, so that what the model prepares on first use does not keep a user waiting."""
        fields, horizon = self.people.fields, getattr(self.model, "horizon_", None)
        same = [field.name for field in fields if field.is_filter][:1]
        body = {"who": 0, "changes": {fields[0].name: ""}, "same": same, "outcome": None}
        with quietly(), suppress(ValueError):
            self.look(body | {"n_cases": 1, "horizon": horizon})
        gc.freeze()  # or each collection would walk through every case's name

    def question(self, body: dict[str, Any]) -> Question:
        """From what the page sent."""
        count, horizon, outcome = body["n_cases"], body["horizon"], body["outcome"]
        if count not in range(1, MOST_CASES + 1):
            raise ValueError(f"The number of similar cases must be from 1 to {MOST_CASES}.")
        if not hasattr(self.model, "horizon_"):
            horizon = None
        elif not (horizon or 0) > 0:
            raise ValueError("The horizon must be a number above 0.")
        person = self.people.person(body["who"], body["changes"])
        if outcome not in range(len(self.view.outcomes)):
            outcome = self.view.usual(person)
        return Question(person, int(count), body["same"], outcome, horizon)

    def look(self, body: dict[str, Any]) -> dict[str, Any]:
        """A person's answer, cohort and place on the map."""
        asked, who = self.question(body), body["who"]
        person, given = asked.person, self.people.person(who, {}) if body["changes"] else None
        reply: dict[str, Any] = {
            "name": person.name,
            "cells": {name: shown(cell) for name, cell in (given or person).cells.items()},
            "unreadable": person.unreadable,
        }
        if not any(map(shown, person.cells.values())):
            empty = [Text("Type what is known. A field that is left empty counts as unknown.")]
            return reply | {"parts": {"answer": _part(blocks=empty), "cohort": "", "layer": ""}}
        (lines, blocks), (answer, what) = self.view.evidence(asked), self.view.answer(asked)
        at, point = asked.outcome, np.asarray(self.model.transform(person.X))[0]
        places, asides = self.people.places(lines.sort_values("distance", kind="stable"), point), []
        if who is not None and given is not None and hasattr(self.model, "cohort"):
            before = self.view.answer(replace(asked, person=given))[0]
            asides.append(
                f"Before your changes it was {before}. This says how such people fare, and not "
                "what a treatment would do."
            )
        if who is not None and who >= self.people.first_case:
            asides.append(self._as_a_case(who, at, asked.horizon))
        blocks = [*self._cautions(asked, len(places)), *blocks, *(Text(t, "aside") for t in asides)]
        parts = {
            "answer": _part(figure=(answer, what), blocks=blocks),
            "cohort": _part(table=self._table(person, places[: body.get("n_listed")])),
            "layer": _part(chart=self.atlas.around(point, places, self.colours(at))),
        }
        reply |= {"answer": f"{answer} {what}", "outcome": at, "n_found": len(places)}
        return reply | {"parts": parts}

    def reasons(self, body: dict[str, Any]) -> str:
        """The columns that raised or lowered the answer."""
        asked = self.question(body)
        at, cells, names = asked.outcome, asked.person.cells, self.model.column_types_
        shares = self.model.explain(asked.person.X, 1).column_contributions[0, :, at]
        scale, unit = (100, "the score, in points,") if self.view.is_share else (1, "the answer")
        if asked.horizon:
            scale, unit = 1, "the log hazard"
        ranked = pd.Series(scale * shares, list(names)).sort_values(key=abs, ascending=False)
        bars = [
            Bar(f"{words.cell(name)}: {words.cell(cells[name])}", own, words.number(own, 2, "+"))
            for name, own in ranked[:_MOST_BARS].items()
            if own
        ]
        text = (
            f"How far each value moves {unit} for {self.view.named(at)}, against an average case. "
            "This describes the model, not causes."
        )
        return _part(blocks=[Text(text, "aside"), Bars(bars)])

    def everyone(self, at: int) -> str:
        """The map of all cases, coloured by this outcome."""
        return _part(blocks=[self.atlas.everyone(self.colours(at))])

    def flagged(self, at: int, horizon: float | None, threshold: float | None) -> dict[str, Any]:
        """Who is flagged from this threshold on: by default, as many as have the outcome."""
        judged, is_share = self._judged(at, horizon, self.fates is None), self.view.is_share
        scores, scale = judged["score"].dropna(), 100 if is_share else 1
        if threshold is None:
            usual = scores.quantile(1 - judged["truth"].mean() if is_share else 0.75)
            threshold = float(f"{scale * usual:.{2 if is_share else 3}g}")
        what = self.view.named(at) + (f" by time {words.cell(horizon)}" if horizon else "")
        least = float(f"{threshold}e-2") if is_share else threshold
        blocks, kinds = flagging(judged, least, what, is_share=is_share)
        rows = (
            "the table's rows that have an outcome, and are not among the model's cases"
            if self.fates is not None
            else "the cases, each answered by parts of the model that had not seen it"
        )
        written = words.chance if is_share else words.number
        lists = []
        for kind, own in kinds.items():
            first = own["score"].iloc[:_MOST_LISTED].items()
            people = [(who, self.people.names[who], written(score)) for who, score in first]
            lists.append((kind, len(own), people))
        return {
            "part": _part(blocks=[Text(f"These are {rows}.", "aside"), *blocks], lists=lists),
            "threshold": threshold,
            "range": [0 if is_share else float(scores.min()), scale * float(scores.max())],
        }

    def download(self, body: dict[str, Any]) -> str:
        """The cohort as CSV, with every column that the model keeps."""
        asked, stream = self.question(body), io.BytesIO()
        lines = self.view.evidence(asked)[0].loc[:, :"distance"].assign(query_id=asked.person.name)
        places = self.people.places(lines, np.asarray(self.model.transform(asked.person.X))[0])
        columns = [*self._fates.items(), *self.people.cells.items()]
        cells = {name: own.iloc[places].to_numpy() for name, own in columns}
        check_output(None)(iter([with_columns(lines, {}, cells)]), stream)
        return stream.getvalue().decode()

    def _judge(self, at: int, horizon: float | None, held_out: bool) -> pd.DataFrame:
        """Indexed by each person's number."""
        if not self.view.predicts:
            raise ValueError("This model gives no answer that an outcome could prove wrong.")
        new, fates, timing = self.people.new, self.fates, {"horizons": [horizon]} if horizon else {}
        if new is not None and fates is not None and not held_out:
            answers = self.model.predict_table(new.X, **timing).reset_index(drop=True)
            who = fates.index
        else:
            answers, fates = self.model.held_out_answers(**timing), self.people.cases
            who = self.people.first_case + np.arange(len(fates))
        both = {
            "score": self.view.scores(answers, at),
            "truth": self.view.truths(fates, at, horizon),
        }
        return pd.DataFrame(both, fates.index).set_axis(who)

    def _as_a_case(self, who: int, at: int, horizon: float) -> str:
        fate = self._fates.iloc[who - self.people.first_case].items()
        known = ", ".join(f"{words.cell(name)} {words.cell(cell)}" for name, cell in fate)
        text = f"This is one of the model's cases{f' ({known})' * bool(known)}"
        if self.view.predicts:
            text += ", so the answer has seen its outcome"
            with suppress(ValueError):
                if pd.notna(score := self._judged(at, horizon, True)["score"][who]):
                    said = (words.chance if self.view.is_share else words.number)(score)
                    text += f". Held out, its answer was {said}"
        return f"{text}. It is never among its own similar cases."

    def _cautions(self, asked: Question, n_found: int) -> list[Block]:
        person, texts = asked.person, []
        if person.unreadable:
            names = words.joined(map(words.quoted, person.unreadable))
            texts.append(f"This answer does without {names}, which could not be used.")
        if self.model.is_far(person.X)[0]:
            texts.append("This person is far from all the cases, so the answer is a guess.")
        if n_found < asked.n_cases:
            texts.append(f"Only {words.count(n_found, 'case')} could be found. Loosen the filters.")
        return [Text(text, "caution") for text in texts]

    def _table(self, person: Person, places: Array) -> dict[str, Any]:
        """The cohort below the person. Each cell has its text, and how it differs from theirs."""
        who = self.people.first_case + places
        head, rows = [], [list[tuple[str, str]]() for _ in who]
        for name, cells in [*self._fates.items(), *self._compared.items()]:
            values, own = cells.iloc[places].to_numpy(), person.cells.get(name)
            own = None if name in person.unreadable else own
            texts = {value: words.cell(value) for value in pd.unique(values)}
            if name in self._spreads and pd.api.types.is_number(own):
                gaps = (values - own) / (self._spreads[name] or 1)
                marks = np.select([gaps > _FAR_APART, gaps < -_FAR_APART], ["above", "below"], "")
            else:
                folded = np.array([shown(value).casefold() for value in values], dtype=object)
                differs = pd.notna(values) & (folded != shown(own).casefold()) & bool(shown(own))
                marks = np.where(differs, "other", "")
            head.append((words.cell(name), words.cell(own) if name in person.cells else ""))
            for row, value, mark in zip(rows, values, marks.tolist(), strict=True):
                row.append((texts.get(value, "(empty)"), mark))
        names = self.people.names.iloc[who].tolist()
        return {"name": person.name, "head": head, "rows": list(zip(who, names, rows, strict=True))}


def _part(**values: Any) -> str:
    return render("_pages/explore/part.html", **values)
