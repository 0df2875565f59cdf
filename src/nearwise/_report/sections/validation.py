"""A validation, in the order in which TRIPOD+AI asks for it. The page holds no rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nearwise._evaluation.overlap import LEAST_SHIFT
from nearwise._evaluation.scorer import RATIO, SLOPE
from nearwise._evaluation.validation import ALL, Validation
from nearwise._io.atomic import PathLike, write_whole
from nearwise._math.forecasts import Forecast
from nearwise._math.measures import Measure, smooth
from nearwise._report import words
from nearwise._report.blocks import (
    BLUE,
    GREY,
    RED,
    Block,
    Cell,
    Chart,
    Curve,
    Figures,
    Grid,
    Range,
    Ranges,
    Section,
    Text,
)
from nearwise._report.dots import diagonal
from nearwise._report.page import report_page
from nearwise._report.subject import FEWEST
from nearwise._supervision.targets import Classes, Durations, Target
from nearwise._utils.types import Array

_MOST_CHARTS, _MOST_COLUMNS, _POINTS = 6, 200, 40
_ENOUGH_EVENTS = 100  # the usual least for a validation (Collins, Ogundimu and Altman, 2016)
HEADLINE = "auc", "concordance", "R2", "RMSE", "brier", SLOPE, RATIO


def write_validation(found: Validation, path: PathLike, cohort: str, origin: Section) -> None:
    """The page. ``cohort`` is what it calls the new rows."""
    parts = _performance, _participants, _shifts, _calibration, _decisions, _subgroups, _methods
    sections = [*(part(found) for part in parts), origin]
    about = f"A {type(found.model).__name__}, tested unchanged on {cohort}."
    with write_whole(path) as stream:
        stream.write(report_page("External validation", about, sections))


def figure(line: Any) -> tuple[str, str]:
    """A score and its interval, as text."""
    if np.isnan(line.score):
        return "none", ""
    size = max(abs(own) for own in (line.score, line.lower, line.upper) if np.isfinite(own)) or 1
    digits = max(0, (3 if size >= 1 else 2) - int(np.floor(np.log10(size))))
    score, *ends = (f"{own:z,.{digits}f}" for own in (line.score, line.lower, line.upper))
    return score, " to ".join(ends) * bool(np.isfinite(line.lower))


def headline(scores: pd.DataFrame) -> pd.DataFrame:
    """The few measures to read first. Of several targets, each one's."""
    plain = scores[scores.measure.isin(HEADLINE)]
    return plain if len(plain) else scores[scores.measure.str.startswith(HEADLINE)]


def shift_lines(found: Validation) -> list[list[str]]:
    """A line of the table of shifts for each column, most shifted first."""
    people = len(np.unique(found.model.cases_.row_groups)), len(np.unique(found.scored.draws))
    lines = []
    for one in found.shifts.itertuples():
        name, kind = one.part, found.model.column_types_[one.column]
        pairs = (one.training, one.training_sd), (one.here, one.here_sd)
        if one.is_flag and max(one.training * people[0], one.here * people[1]) >= FEWEST:
            cells = [words.percent(share) for share, _ in pairs]
        elif kind == "date" and name == one.column:
            cells = [f"about {np.datetime64(round(day), 'D')}" for day, _ in pairs]
        elif kind == "number" and name == one.column:
            cells = [f"{words.number(middle)} (SD {words.number(sd)})" for middle, sd in pairs]
        else:
            name, cells = one.column, ["", ""]
        cells += [f"{one.distance:.2f}", "shifted" * one.shifted, words.percent(one.empty)]
        lines.append([words.short(name), *cells])
    return lines


def _performance(found: Validation) -> Section:
    whole, unnamed = found.scores[found.scores.subgroup == ALL], _unnamed(found)
    whole = whole[~whole.measure.str.endswith(unnamed)]
    said = [
        f"{words.short(one.measure)} {figure(one)[0]} ({figure(one)[1]})"
        for one in headline(whole).dropna()[:6].itertuples()
    ]
    risks = f"For the risk of {found.event}" if found.event else "On these rows"
    whole = whole[~whole.measure.str.contains(r" at [\d.]+$")]
    lines = [[words.short(one.measure), *figure(one)] for one in whole.itertuples()]
    blocks: list[Block] = [
        Grid(["", "score", "95% interval"], lines, folded="Show every measure" * (len(lines) > 20)),
        Text(
            "AUC and concordance say how well rows are ranked: 0.5 is guessing. The Brier score is "
            "the squared error of the risks: 0 is perfect. A calibration slope below 1 means that "
            "predictions are too extreme, and above 1 too close together. Observed over expected "
            "above 1 means that they are too low.",
            "aside",
        ),
    ]
    finding = f"{risks}, with 95% intervals: {words.joined(said or ['no measure'])}."
    return Section("scores", "How well it predicts here", blocks, finding)


def _participants(found: Validation) -> Section:
    cases = found.model.cases_
    ours = _described(cases.outcomes, cases.row_groups[cases.positions])
    theirs = _described(found.scored.target, found.scored.draws)
    unnamed = [words.short(of.removeprefix(" of ")) for of in _unnamed(found)]
    lines = [[n, ours[n], theirs[n]] for n in ours if n not in unnamed]
    flow = (
        f"Of {words.count(len(found.rows) + found.n_unlabelled + found.n_seen, 'row')}, "
        f"{found.n_unlabelled:,} had no outcome or no weight, and {found.n_seen:,} equalled a "
        f"training case in every cell. The other {len(found.rows):,} were scored."
    )
    counts = [own.happened.sum() for own in found.scored.forecasts.values()]
    least = min([*counts, *(len(found.rows) - n for n in counts), len(found.rows)])
    few = (
        f"The rarest outcome has {words.count(least, 'row')}. A validation usually needs "
        f"{_ENOUGH_EVENTS} or more, so go by the intervals, not the scores."
    ) * bool(least < _ENOUGH_EVENTS)
    blocks: list[Block] = [
        Text(flow),
        Grid(["", "in training", "here"], lines),
        Text(few, "caution"),
    ]
    return Section("participants", "Who was included", blocks, flow * bool(found.n_seen))


def _described(target: Target, groups: Array) -> dict[str, str]:
    lines = {"rows": f"{len(groups):,}", "subjects": f"{len(np.unique(groups)):,}"}
    if isinstance(target, Durations):
        names = ["censored", *(f"ended in {words.quoted(n)}" for n in target.statuses.causes)]
        names[1] = names[1] if len(names) > 2 else "had the event"
        lines |= {name: f"{(target.cause == at).sum():,}" for at, name in enumerate(names)}
        return lines | {"median time at exit": words.number(float(np.median(target.time)))}
    if isinstance(target, Classes):
        counts = np.bincount(target.known, minlength=target.n_outputs)[:50]
        named = zip(target.classes, counts, strict=False)
        return lines | {words.cell(n): f"{own:,} ({own / len(groups):.0%})" for n, own in named}
    means = ", ".join(map(words.number, target.mean(None)[:20]))
    return lines | {"mean outcome": means}


def _shifts(found: Validation) -> Section:
    shifted = [words.quoted(name) for name in found.shifted]
    names = [*shifted[:8], *[f"{len(shifted) - 8:,} more"] * (len(shifted) > 8)]
    finding = f"Shifted since training: {words.joined(names)}." if names else ""
    lines = shift_lines(found)
    blocks: list[Block] = [
        Text(finding or "No column has clearly shifted."),
        Grid(["", "in training", "here", "distance", "", "empty here"], lines[:_MOST_COLUMNS]),
        Text(
            "Each line has a column's mean or, of its categories and its gaps, the share that "
            "differs most. The distance is Kolmogorov and Smirnov's, from 0 to 1. A column is "
            f"shifted if that is {LEAST_SHIFT} or more, and beyond chance.",
            "aside",
        ),
    ]
    return Section("shifts", "How the cohorts differ", blocks, finding)


def _calibration(found: Validation) -> Section | None:
    scored, charts = found.scored, []

    def draw(title: str, said: Array, curve: Callable[[Array], list[Measure]], unit: str) -> None:
        low, high = np.quantile(said, [0.02, 0.98])
        places = np.unique(np.linspace(low, high, _POINTS))
        points = _banded(places, curve(places), scored.draws) * (100 if unit else 1)
        if len(points) > 1:
            axes, line = (f"predicted{unit}", f"observed{unit}"), diagonal(points[:, :2])
            charts.append(Chart(words.short(title), axes, curves=[Curve(points)], guide=line))

    for of, own in _charted(found):
        draw(
            f"The risk of {found.event or of[4:]}", own.risk.clip(1e-4, 1 - 1e-4), own.curve, " (%)"
        )
    for of, (truth, said) in list(scored.numbers.items())[:_MOST_CHARTS]:
        draw(of[4:] or "The outcome", said, partial(smooth, said, truth, scored.weight), "")
    reading = Text(
        "Where the predictions are right, the curve follows the dashed line. It is a restricted "
        "cubic spline over the middle 96% of the predictions, with a 95% band."
    )
    return Section("calibration", "Calibration", [reading, Figures(charts)]) if charts else None


def _decisions(found: Validation) -> Section | None:
    charts = []
    for of, own in _charted(found):
        top = float(np.clip(np.quantile(own.risk, 0.98), 0.01, 0.95))
        risks = np.linspace(top / _POINTS, top, _POINTS)
        ours = 100 * _banded(risks, [own.net_benefit(at) for at in risks], found.scored.draws)
        everyone = (own.observed().value - risks) / (1 - risks)
        floor = -0.2 * max(own.observed().value, 0.01)
        rivals = 100 * np.column_stack([risks, np.where(everyone < floor, np.nan, everyone)])
        nobody = Curve(ours[:, :2] * [1, 0], GREY, "dashed")
        title, axes = (
            f"Treating for {found.event or of[4:]}",
            ("threshold (%)", "net benefit, per 100"),
        )
        charts.append(
            Chart(words.short(title), axes, curves=[Curve(ours), Curve(rivals, RED), nobody])
        )
    blocks: list[Block] = [
        Text(
            "Suppose that everyone whose risk reaches a threshold is treated. The net benefit is "
            "how many in 100 are treated and would have had the event, less those treated in vain, "
            "each counted as the threshold's odds. The model helps where its curve is the highest."
        ),
        Figures(charts, {BLUE: "by the model", RED: "treat all", GREY: "treat none"}),
    ]
    return Section("decisions", "Decision curve", blocks) if charts else None


def _subgroups(found: Validation) -> Section | None:
    if not found.subgroups:
        return None
    sizes = {name: len(np.unique(found.scored.draws[own])) for name, own in found.subgroups.items()}
    sizes = {ALL: len(np.unique(found.scored.draws))} | {
        n: k for n, k in sizes.items() if k >= FEWEST
    }
    scores = headline(found.scores[found.scores.subgroup.isin(list(sizes))])
    names = list(scores.measure.unique()[:6])
    lines: list[list[Cell]] = [
        [words.short(str(name)), f"{sizes[str(name)]:,}", *map(figure, own[:6].itertuples())]
        for name, own in scores.groupby("subgroup", sort=False)
    ]
    blocks: list[Block] = [Grid(["", "subjects", *map(words.short, names)], lines)]
    for name in dict.fromkeys([names[0], *[RATIO] * (RATIO in names)]):
        ranges = [
            Range(words.short(one.subgroup), one.score, one.lower, one.upper, figure(one)[0])
            for one in scores[scores.measure == name].dropna().itertuples()
        ]
        blocks += [Text(words.short(name), "heading"), Ranges(ranges)] * bool(ranges)
    aside = (
        "A subgroup with no event, or with too short a follow-up, lacks some measures. One of "
        f"under {FEWEST} subjects is not shown. Ranking is harder among rows that are alike, so a "
        "subgroup's AUC is often below the whole table's."
    )
    return Section("subgroups", "Subgroups", [*blocks, Text(aside, "aside")])


def _methods(found: Validation) -> Section:
    censored = (
        " Censoring is allowed for by weights from Kaplan-Meier's curve, which takes it that "
        "leaving the study, and entering it, say nothing of a row's risk. A competing event counts "
        "as no event. Concordance is Harrell's, over the whole follow-up."
    )
    blocks: list[Block] = [
        Text(
            "The stored model was not changed, and its predictions are those that it gives "
            "in use. It fills gaps from its training rows, and no row was left out for one. "
            "Intervals come from each subject's influence on the score, so one subject's rows "
            "count as one draw." + censored * isinstance(found.scored.target, Durations)
        ),
        Text(
            "For TRIPOD+AI, this page gives the flow of participants, their comparison with those "
            "of training, the measures with intervals, overall and by subgroup, and the methods. "
            "Only you can add the setting and its dates, who was eligible, the treatments given, "
            "how the outcome and the columns were defined and measured, why the sample is large "
            "enough, the protocol, ethical approval and funding.",
            "aside",
        ),
    ]
    return Section("methods", "Methods", blocks)


def _unnamed(found: Validation) -> tuple[str, ...]:
    """Of several classes, the endings of the names of those that few people have."""
    if not isinstance(target := found.scored.target, Classes) or target.n_outputs == 2:
        return ()
    people = pd.Series(found.scored.draws).groupby(target.known).nunique()
    return tuple(f" of {n}" for at, n in enumerate(target.classes) if people.get(at, 0) < FEWEST)


def _charted(found: Validation) -> list[tuple[str, Forecast]]:
    unnamed = _unnamed(found)
    return [pair for pair in found.scored.forecasts.items() if pair[0] not in unnamed][
        :_MOST_CHARTS
    ]


def _banded(places: Array, curve: list[Measure], groups: Array) -> Array:
    points = np.column_stack([places, [(own.value, *own.interval(groups)) for own in curve]])
    return np.asarray(points[np.isfinite(points).all(axis=1)])
