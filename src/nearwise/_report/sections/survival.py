"""A model of censored times: its scores, its calibration, and the curves of similar cases."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from nearwise._math.survival import kaplan_meier
from nearwise._report import words
from nearwise._report.blocks import (
    Block,
    Cell,
    Chart,
    Curve,
    Example,
    Figures,
    Grid,
    Section,
    Text,
)
from nearwise._report.reasons import reasons
from nearwise._report.sections.examples import N_EXAMPLES, side_by_side
from nearwise._report.subject import Subject
from nearwise._supervision.targets import Durations
from nearwise._utils.types import Array

_LEAST_BIN, _N_BINS, _N_SIMILAR = 30, 8, 50
_AXES = "time", "with no event yet (%)"


def examples(subject: Subject) -> Section | None:
    """Rows of low, middling and high risk, each with its curve and that of its nearest cases."""
    if not subject.rows:
        return None
    model, cases = subject.model, subject.model.cases_
    target, rows = cast(Durations, cases.target), subject.sample(200, model.positions_)
    order = np.argsort(model.predict(subject.table(rows)), kind="stable")
    rows = rows[order[np.unique((np.linspace(0.1, 0.9, N_EXAMPLES) * len(rows)).astype(np.intp))]]
    end, count = float(np.quantile(target.time, 0.95)), min(_N_SIMILAR, max(3, len(cases) // 4))
    times, everyone = np.linspace(0, end, 200), np.arange(len(cases))
    blocks: list[Block] = [
        Text(
            "Rows of low, middling and high risk. Each stands beside the cases most like it, in "
            "the columns that count most. Do they look alike to you?"
        )
    ]
    found = cases.nearest(subject.points(rows), min(count, len(cases)), cases.row_groups[rows], 1)[
        1
    ]
    for row, near, chances in zip(
        rows, found, model.predict_survival(subject.table(rows), times), strict=True
    ):
        if not len(near := near[near >= 0]):
            continue
        shown = np.append(np.searchsorted(cases.positions, row), near[:3])
        fates: list[list[Cell]] = [
            ["time", *map(words.cell, target.time[shown])],
            ["ended in", *np.where(target.event[shown], "the event", "censoring").tolist()],
        ]
        captions = ["this row", "nearest", "second", "third"][: len(shown)]
        verdict = (
            f"Its risk by time {words.number(end)} is {1 - chances[-1]:.0%}. Of the {len(near)} "
            f"cases most like it, {target.event[near].sum()} had the event while followed."
        )
        curves = (
            np.column_stack([times, 100 * chances]),
            *(_steps(target.take(own), cases.sample_weight(own), end) for own in (near, everyone)),
        )
        grid: Grid = side_by_side(subject, cases.positions[shown], captions, fates)
        blocks += [
            Example(subject.name(row), verdict, grid, notes=reasons(subject, row)),
            Figures(
                [Chart(f"The curves of {subject.name(row)}", _AXES, curves=_stepped(curves))],
                ["predicted", f"the {len(near)} most similar cases", "all cases"],
            ),
        ]
    aside = "These curves are the final model's, which has seen the rows."
    return Section("examples", "Examples", [*blocks, Text(aside, "aside")])


def _steps(target: Durations, weight: Array, end: float, coarse: bool = False) -> Array:
    """Kaplan-Meier's curve. A ``coarse`` one does not show when any one row had its event."""
    times = np.linspace(0, min(end, target.time.max()), 12 if coarse else 200)
    return np.column_stack([times, 100 * kaplan_meier(target.time, target.event, weight).at(times)])


def _stepped(curves: Sequence[Array]) -> list[Curve]:
    return [Curve(points, colour, "steps") for colour, points in enumerate(curves)]
