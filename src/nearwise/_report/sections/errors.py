"""Where held-out predictions go wrong: calibration and confusions, or residuals."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nearwise._evaluation.held_out import LEARNED, RARE, HeldOutScores
from nearwise._evaluation.thresholds import Event, thresholds
from nearwise._math.forecasts import Forecast
from nearwise._math.measures import Score, precision_recall, wilson
from nearwise._report import words
from nearwise._report.blocks import Block, Cell, Chart, Figures, Grid, Section, Text
from nearwise._report.dots import POOLED, diagonal, pooled
from nearwise._report.sections.scores import share_range, span
from nearwise._report.subject import FEWEST, MOST_DOTS, Subject
from nearwise._utils.types import Array

_N_BINS, _LEAST_BIN, _MOST_TABULATED, _MOST_CONFUSIONS, _MOST_TARGETS = 10, 20, 6, 8, 3


def errors(subject: Subject) -> Section | None:
    """Calibration for risks, and residuals for numbers."""
    if (held_out := subject.held_out) is None:
        return None
    if held_out.predictions[LEARNED].probabilities is None:
        return _residuals(subject, held_out, held_out.trial.weight[held_out.rows])
    blocks: list[Block] = [Text("Its probabilities", "heading"), *_calibration(subject, held_out)]
    finding = ""
    if (event := subject.event) is not None:
        choices, finding = _thresholds(subject, held_out, event)
        blocks = choices + blocks if event.share < RARE else blocks + choices
    if held_out.classes is not None:
        blocks += _confusions(subject, held_out)
    return Section("errors", "Its probabilities and its mistakes", blocks, finding)


def calibration_curve(forecast: Forecast, draws: Array, people: Array) -> Array:
    """For up to ten equal parts of the rows, by risk: its mean, what happened, and the interval.

    A part with fewer than ``FEWEST`` people is left out.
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
    trial, truth, curve = held_out.trial, held_out.truth, np.empty((0, 4))
    shares, weight = (
        np.asarray(held_out.predictions[LEARNED].probabilities),
        trial.weight[trial.rows],
    )
    if subject.is_survival:
        of, forecast = (
            f"the event by time {words.number(trial.horizon)}",
            held_out.forecasts().get(""),
        )
    elif (event := subject.event) is not None:
        of, forecast = f"“{event.name}”", Forecast(event.probability, event.happened, weight)
    elif held_out.classes is not None:
        of, forecast = (
            "the likeliest class",
            Forecast(shares.max(1), shares.argmax(1) == truth, weight),
        )
    else:
        weight = weight.repeat(shares.shape[1])
        of, forecast = "each label", Forecast(shares.ravel(), truth.ravel() == 1, weight)
    if forecast is not None:
        each = len(forecast.risk) // len(truth)
        draws, people = trial.draws.repeat(each), subject.people[trial.rows].repeat(each)
        curve = 100 * calibration_curve(forecast, draws, people)
    if len(curve) < 2:
        return [Text("Too few rows were tested to check the probabilities.")]
    axes = "probability given (%)", "how often it was so (%)"
    line = np.outer([0, curve.max()], [1, 1])
    chart = Chart(f"The probability of {of}", axes, curve=curve, guide=line)
    return [
        Text(
            "Of the rows that are given a probability of 10%, about 10% should turn out so. The "
            "curve then follows the dashed line. On the held-out rows it is off by "
            f"{np.abs(curve[:, 0] - curve[:, 1]).mean():.1f} percentage points on average."
        ),
        Figures([chart]),
        Text("Each dot stands for about as many rows. The band is the 95% interval.", "aside"),
    ]


def _thresholds(subject: Subject, held_out: HeldOutScores, event: Event) -> tuple[list[Block], str]:
    """The precision-recall curve, and what some thresholds would find. Also the finding."""
    _, precision, recall = precision_recall(event.happened, event.probability, event.weight)
    steps = []
    for level in np.linspace(0.05, 1, 20):
        at = np.flatnonzero(recall >= level - 1e-9)[-1]
        flagged = recall[at] * event.happened.sum() / precision[at]
        steps.append([recall[at], precision[at], *wilson(precision[at], flagged)])
    chart = Chart(
        f"Precision against recall, for “{event.name}”",
        ("recall: share found (%)", "precision: share right (%)"),
        curve=100 * np.array(steps),
        guide=100 * np.array([[0, event.share], [1, event.share]]),
    )
    head: list[Cell] = [
        "probability of at least",
        "rows flagged",
        ("recall", "share found"),
        ("precision", "share right"),
    ]
    options, finding = thresholds(event), ""
    lines: list[list[Cell]] = [
        [f"{100 * one.value:g}%", *map(_with_interval, one[1:])] for one in options
    ]
    least = min(options, key=lambda one: abs(one.recall.value - 0.5)).value
    flagged, how = event.probability >= least, f"A threshold of {100 * least:g}% flags"
    if subject.costs is not None:
        flagged = held_out.predictions[LEARNED].predicted == held_out.truth[event.happened][0]
        how = "With its class weights, the model flags"
    if flagged.any() and (event.share < RARE or subject.costs is not None):
        share, found, right = (
            words.percent(np.average(part, weights=event.weight * whole))
            for part, whole in ((flagged, 1), (flagged, event.happened), (event.happened, flagged))
        )
        finding = (
            f"{how} {share} of the rows, and finds {found} of those that are “{event.name}”. Of "
            f"the flagged, {right} are."
        )
    text = (
        f"{words.percent(event.share)} of the held-out rows are “{event.name}”. {finding} A lower "
        "threshold finds more of them, and flags more rows wrongly. The dashed line is flagging at "
        "random. The band and the small figures are 95% intervals."
    )
    heading = Text("Choosing a threshold", "heading")
    return [heading, Text(text), Figures([chart]), Grid(head, lines)], finding


def _with_interval(share: Score) -> Cell:
    one = share_range("", share, 1 / share.error - 1)  # at 0 or 1, the error stands for this count
    return one.text, span(one)


def _confusions(subject: Subject, held_out: HeldOutScores) -> list[Block]:
    truth, predicted = held_out.truth, held_out.predictions[LEARNED].predicted
    names, order = subject.class_names, held_out.trial.supervision.order
    if len(names) <= _MOST_TABULATED:
        counts = np.bincount(truth * len(names) + predicted, minlength=len(names) ** 2)
        counts = counts.reshape(len(names), -1)
        if subject.event is not None:
            order = np.arange(2) != truth[subject.event.happened][0]
        shown = range(len(names)) if order is None else order.argsort()
        head: list[Cell] = ["", *((names[at], "predicted") for at in shown)]
        lines: list[list[Cell]] = [
            [(names[at], "in truth"), *(f"{count:,}" for count in counts[at, shown])]
            for at in shown
        ]
        return [Text("Held-out rows, by truth and prediction", "heading"), Grid(head, lines)]
    wrong = pd.DataFrame({"truth": truth, "predicted": predicted})[truth != predicted]
    lines = [
        [names[actual], names[answer], f"{count:,}"]
        for (actual, answer), count in wrong.value_counts()[:_MOST_CONFUSIONS].items()
    ]
    if not lines:
        return [Text("No held-out row was predicted wrongly.")]
    return [Text("The commonest mistakes", "heading"), Grid(["truth", "predicted", "rows"], lines)]


def _residuals(subject: Subject, held_out: HeldOutScores, weight: Array) -> Section:
    predicted, blocks = held_out.predictions[LEARNED].predicted, list[Block]()
    shown = subject.shuffled(held_out.rows)[:MOST_DOTS]
    for at in range(min(predicted.shape[1], _MOST_TARGETS)):
        both, name = np.column_stack([predicted[:, at], held_out.truth[:, at]]), subject.target(at)
        sizes = np.abs(both[:, 1] - both[:, 0])
        half, most = np.quantile(sizes, [0.5, 0.9], weights=weight, method="inverted_cdf")
        dots = both[shown] if subject.rows else pooled(both[shown])[0]
        misses, line = np.column_stack([dots[:, 0], dots[:, 1] - dots[:, 0]]), diagonal(dots)
        charts = [
            Chart(f"{name}: truth against prediction", ("predicted", "true"), dots, guide=line),
            Chart(
                f"{name}: the errors",
                ("predicted", "true minus predicted"),
                misses,
                guide=np.column_stack([diagonal(dots[:, 0])[:, 0], [0, 0]]),
            ),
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
    if predicted.shape[1] > _MOST_TARGETS:
        blocks.append(Text(f"Only the first {_MOST_TARGETS} targets are drawn.", "aside"))
    return Section("errors", "Its errors", blocks)
