"""A model of censored times: its scores, its calibration, and the curves of similar cases."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from sklearn.frozen import FrozenEstimator

from nearwise._evaluation.held_out import FORWARD, LEARNED
from nearwise._evaluation.survival import KAPLAN_MEIER, SurvivalTrial
from nearwise._math.measures import Score, mean
from nearwise._math.survival import kaplan_meier, pseudo_values
from nearwise._report import words
from nearwise._report.blocks import (
    Block,
    Cell,
    Chart,
    Curve,
    Example,
    Figures,
    Grid,
    Range,
    Ranges,
    Section,
    Text,
)
from nearwise._report.reasons import reasons
from nearwise._report.sections.examples import N_EXAMPLES, side_by_side
from nearwise._report.sections.scores import FROZEN, share_range
from nearwise._report.subject import Subject
from nearwise._supervision.targets import Durations
from nearwise._utils.types import Array

_LEAST_BIN, _N_BINS, _N_SIMILAR = 30, 8, 50
_AXES = "time", "with no event yet (%)"


def scores(subject: Subject) -> Section:
    """Concordance and the integrated Brier score, beside plain distance and Kaplan-Meier."""
    held_out, title = subject.held_out, "How well it predicts"
    if held_out is None:
        reason = f"There is no held-out score: {subject.unscored}"
        return Section("scores", title, [Text(reason, "caution")], reason)
    trial = held_out.trial
    ranking, brier = held_out.scores["concordance"], held_out.scores["integrated Brier score"]
    ranks = {name: share_range(name, score, np.inf) for name, score in ranking.items()}
    briers = {name: _range(name, score) for name, score in brier.items()}
    ours = ranks[LEARNED]
    finding = (
        f"Of two {'later ' * trial.is_forward}rows that it had not seen, the model gives the "
        f"higher risk to the one whose event comes first {ours.text} of the time (95% "
        f"interval {100 * ours.low:.1f} to {100 * ours.high:.1f}). Its curves have an error "
        f"of {briers[LEARNED].text}, where one curve for all has {briers[KAPLAN_MEIER].text}."
    )
    if held_out.forward:
        finding += (
            f" The dates in {words.quoted(held_out.forward.column)} carry much of the prediction: "
            f"on later rows the first figure is {ranks[FORWARD].text}."
        )
    blocks: list[Block] = [
        *[FROZEN] * isinstance(subject.model.metric, FrozenEstimator),
        Text(
            "The model was learned again without some of the rows, and tested on those: "
            f"{words.count(len(trial.rows), 'row')} in {words.count(len(trial.tests), 'round')}. "
            "The same rows test plain distance, where every column counts the same, and the "
            "Kaplan-Meier curve of everyone, which looks at no column."
        ),
        Text("Concordance (higher is better)", "heading"),
        Ranges(list(ranks.values())),
        Text("Integrated Brier score (lower is better)", "heading"),
        Ranges(list(briers.values())),
        Text(
            "Lines are 95% intervals. A concordance of 50% is guessing. The Brier score is the "
            "squared error of the chance of no event yet, averaged over the times from "
            f"{words.number(trial.names[0])} to {words.number(trial.names[-1])}. Both take it that "
            "leaving the study says nothing of a row's risk.",
            "aside",
        ),
    ]
    return Section("scores", title, blocks, finding)


def calibration(subject: Subject) -> Section | None:
    """Held-out rows, sorted by their predicted risk, beside what became of them."""
    if (held_out := subject.held_out) is None:
        return None
    trial, given = cast(SurvivalTrial, held_out.trial), held_out.predictions[LEARNED]
    title, count = "Its risks beside what happened", min(_N_BINS, len(trial.rows) // _LEAST_BIN)
    if count < 3 or given.probabilities is None:
        return Section("errors", title, [Text("Too few rows were tested to check the risks.")])
    target, weight = trial.durations.take(trial.rows), trial.weight[trial.rows]
    middle = len(trial.names) // 2
    horizon, said = trial.names[[middle]], 1 - given.probabilities[:, middle]
    order, steps = np.argsort(said, kind="stable"), []
    for own in np.array_split(order, count):
        failed = 1 - pseudo_values(target.time[own], target.event[own], horizon, weight[own])[:, 0]
        seen = share_range("", mean(failed, weight[own]).score(trial.draws[own]), len(own))
        steps.append([np.average(said[own], weights=weight[own]), seen.value, seen.low, seen.high])
    curve, by = 100 * np.array(steps), f"by time {words.number(horizon[0])}"
    thirds = [
        _steps(target.take(own), weight[own], trial.names[-1], not subject.rows)
        for own in np.array_split(order, 3)
    ]
    line = np.outer([0, curve.max()], [1, 1])
    axes = "risk given (%)", "had the event (%)"
    blocks: list[Block] = [
        Text(
            f"Of the rows that are given a risk of 30% {by}, about 30% should have had the event "
            "by then. The curve then follows the dashed line. On the held-out rows it is off by "
            f"{np.abs(curve[:, 0] - curve[:, 1]).mean():.1f} percentage points on average."
        ),
        Figures([Chart(f"The risk {by}", axes, curve=curve, guide=line)]),
        Figures(
            [Chart("Held-out rows, by their predicted risk", _AXES, curves=_stepped(thirds))],
            ["the lowest third", "the middle third", "the highest third"],
        ),
        Text("What happened is Kaplan-Meier's estimate. The band is its 95% interval.", "aside"),
    ]
    return Section("errors", title, blocks)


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


def _range(label: str, score: Score) -> Range:
    value, reach = score.value, 1.96 * score.error
    return Range(label, value, max(0.0, value - reach), value + reach, words.number(value))


def _steps(target: Durations, weight: Array, end: float, coarse: bool = False) -> Array:
    """Kaplan-Meier's curve. A ``coarse`` one does not show when any one row had its event."""
    times = np.linspace(0, min(end, target.time.max()), 12 if coarse else 200)
    return np.column_stack([times, 100 * kaplan_meier(target.time, target.event, weight).at(times)])


def _stepped(curves: Sequence[Array]) -> list[Curve]:
    return [Curve(points, colour, "steps") for colour, points in enumerate(curves)]
