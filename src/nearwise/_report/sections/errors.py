"""Where held-out predictions go wrong: calibration and confusions, or residuals."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nearwise._evaluation.held_out import RARE, HeldOutScores
from nearwise._evaluation.scorer import ScoredRows
from nearwise._evaluation.thresholds import Event, thresholds
from nearwise._math.forecasts import Forecast
from nearwise._math.measures import Score, precision_recall, wilson
from nearwise._report import words
from nearwise._report.blocks import Block, Cell, Chart, Curve, Figures, Grid, Section, Text
from nearwise._report.dots import POOLED, diagonal, pooled
from nearwise._report.sections.scores import cell, share_range
from nearwise._report.subject import FEWEST, MOST_DOTS, Subject
from nearwise._utils.types import Array

_N_BINS, _LEAST_BIN, _MOST_TABULATED, _MOST_CONFUSIONS, _MOST_TARGETS = 10, 20, 6, 8, 3


def errors(subject: Subject) -> Section | None:
    """Calibration for risks, and residuals for numbers."""
    if (held_out := subject.held_out) is None:
        return None
    if held_out.own.numbers:
        return _residuals(subject, held_out)
    blocks = [Text("Its probabilities", "heading"), *_calibration(subject, held_out)]
    finding = ""
    if (event := subject.event) is not None:
        choices, finding = _thresholds(subject, held_out.own, event)
        blocks = choices + blocks if event.share < RARE else blocks + choices
    if subject.class_names:
        blocks += _confusions(subject, held_out)
    return Section("errors", "Its probabilities and its mistakes", blocks, finding)


def calibration_curve(forecast: Forecast, draws: Array, people: Array) -> Array:
    """For up to ten equal parts of the rows, by risk: its mean, what happened, and the interval.

    A part with fewer than ``FEWEST`` people is left out. Unlike a validation's spline, this has
    an answer where the risks all but separate the classes.
    """
    risk, steps = forecast.risk, []
    shares = np.linspace(0, 1, min(_N_BINS, len(risk) // _LEAST_BIN) + 1)
    bins = np.searchsorted(np.quantile(risk, shares)[1:-1], risk)
    for own in (bins == at for at in np.unique(bins)):
        if len(np.unique(people[own])) >= FEWEST:
            seen = replace(forecast, weight=(weight := forecast.weight * own)).observed()
            steps.append([np.average(risk, weights=weight), seen.value, *seen.interval(draws)])
    curve = np.reshape(steps, (-1, 4))
    return curve[np.isfinite(curve).all(axis=1)]


def _calibration(subject: Subject, held_out: HeldOutScores) -> list[Block]:
    own, each = held_out.own, 1  # how many risks a row has
    shares, truth = np.asarray(own.given.probabilities), own.target.known
    if subject.is_survival:
        of, forecast = f"the event by time {words.number(own.horizon)}", own.forecasts.get("")
    elif subject.event is not None:
        of, forecast = f"“{subject.event.name}”", subject.event.forecast
    elif subject.class_names:
        of = "the likeliest class"
        forecast = Forecast(shares.max(axis=1), shares.argmax(axis=1) == truth, own.weight)
    else:
        of, each = "each label", shares.shape[1]
        forecast = Forecast(shares.ravel(), truth.ravel() == 1, own.weight.repeat(each))
    draws, people = own.draws.repeat(each), subject.people[held_out.rows].repeat(each)
    if forecast is None or len(curve := 100 * calibration_curve(forecast, draws, people)) < 2:
        return [Text("Too few rows were tested to check the probabilities.")]
    axes, line = ("probability given (%)", "how often it was so (%)"), diagonal(np.append(0, curve))
    chart = Chart(f"The probability of {of}", axes, curves=[Curve(curve, 0, "marked")], guide=line)
    return [
        Text(
            "Of the rows that are given a probability of 10%, about 10% should turn out so. The "
            "curve then follows the dashed line. On the held-out rows it is off by "
            f"{np.abs(curve[:, 0] - curve[:, 1]).mean():.1f} percentage points on average."
        ),
        Figures([chart]),
        Text("Each dot stands for about as many rows. The band is the 95% interval.", "aside"),
    ]


def _thresholds(subject: Subject, own: ScoredRows, event: Event) -> tuple[list[Block], str]:
    """The precision-recall curve, and what some thresholds would find. Also the finding."""
    risk, happened = event.forecast.risk, event.forecast.happened
    _, precision, recall = precision_recall(happened, risk, own.weight)
    steps = [np.flatnonzero(recall >= level - 1e-9)[-1] for level in np.linspace(0.05, 1, 20)]
    precision, recall = precision[steps], recall[steps]
    band = wilson(precision, recall * happened.sum() / precision)
    chart = Chart(
        f"Precision against recall, for “{event.name}”",
        ("recall: share found (%)", "precision: share right (%)"),
        curves=[Curve(100 * np.column_stack([recall, precision, *band]), style="marked")],
        guide=100 * np.array([[0, event.share], [1, event.share]]),
    )
    options, finding = thresholds(event), ""
    least = min(options, key=lambda one: abs(one.recall.value - 0.5)).value
    flagged, how = risk >= least, f"A threshold of {100 * least:g}% flags"
    if subject.costs is not None:
        flagged, how = own.given.predicted == event.at, "With its class weights, the model flags"
    if flagged.any() and (event.share < RARE or subject.costs is not None):
        share, found, right = (words.percent(rate.value) for rate in event.rates(flagged))
        finding = (
            f"{how} {share} of the rows, and finds {found} of those that are “{event.name}”. Of "
            f"the flagged, {right} are."
        )
    text = (
        f"{words.percent(event.share)} of the held-out rows are “{event.name}”. {finding} A lower "
        "threshold finds more of them, and flags more rows wrongly. The dashed line is flagging at "
        "random. The band and the small figures are 95% intervals."
    )
    rates = "rows flagged", ("recall", "share found"), ("precision", "share right")
    lines = [[f"{100 * one.value:g}%", *map(_with_interval, one[1:])] for one in options]
    grid = Grid(["probability of at least", *rates], lines)
    return [Text("Choosing a threshold", "heading"), Text(text), Figures([chart]), grid], finding


def _with_interval(share: Score) -> Cell:
    # At 0 or 1, the error stands for this count.
    return cell(share_range("", share, 1 / share.error - 1))


def _confusions(subject: Subject, held_out: HeldOutScores) -> list[Block]:
    truth, predicted = held_out.own.target.known, held_out.own.given.predicted
    names, order = subject.class_names, held_out.trial.supervision.order
    counts = pd.DataFrame({"truth": truth, "predicted": predicted}).value_counts()
    if len(names) <= _MOST_TABULATED:
        order = order if subject.event is None else np.arange(2) != subject.event.at
        shown = range(len(names)) if order is None else order.argsort()
        lines: list[list[Cell]] = [
            [(names[actual], "in truth"), *(f"{counts.get((actual, at), 0):,}" for at in shown)]
            for actual in shown
        ]
        grid = Grid(["", *((names[at], "predicted") for at in shown)], lines)
        return [Text("Held-out rows, by truth and prediction", "heading"), grid]
    lines = [[names[a], names[b], f"{count:,}"] for (a, b), count in counts.items() if a != b]
    if not lines:
        return [Text("No held-out row was predicted wrongly.")]
    grid = Grid(["truth", "predicted", "rows"], lines[:_MOST_CONFUSIONS])
    return [Text("The commonest mistakes", "heading"), grid]


def _residuals(subject: Subject, held_out: HeldOutScores) -> Section:
    own, blocks = held_out.own, list[Block]()
    shown = subject.shuffled(held_out.rows)[:MOST_DOTS]
    for at, (truth, said) in enumerate(list(own.numbers.values())[:_MOST_TARGETS]):
        sizes, name = np.abs(truth - said), subject.target(at)
        half, most = np.quantile(sizes, [0.5, 0.9], weights=own.weight, method="inverted_cdf")
        dots = np.column_stack([said, truth])[shown]
        dots = dots if subject.rows else pooled(dots)[0]
        misses, line = dots - np.outer(dots[:, 0], [0, 1]), diagonal(dots)
        level, axes = diagonal(dots[:, 0]) * [1, 0], ("predicted", "true minus predicted")
        charts = [
            Chart(f"{name}: truth against prediction", ("predicted", "true"), dots, guide=line),
            Chart(f"{name}: the errors", axes, misses, guide=level),
        ]
        text = (
            f"Half of the held-out predictions of {name} are within {words.number(half)} of the "
            f"truth, and nine in ten are within {words.number(most)}."
        )
        blocks += [Text(text), Figures(charts)]
    hint = (
        "Perfect predictions would lie on the dashed lines. A bend means that the model misses a "
        "pattern, and a fan that some predictions are surer than others."
    )
    blocks.append(Text(hint if subject.rows else f"{hint} {POOLED}", "aside"))
    if len(own.numbers) > _MOST_TARGETS:
        blocks.append(Text(f"Only the first {_MOST_TARGETS} targets are drawn.", "aside"))
    return Section("errors", "Its errors", blocks)
