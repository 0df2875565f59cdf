"""Where held-out predictions go wrong: calibration and confusions, or residuals."""

import numpy as np
import pandas as pd

from nearwise._evaluation.held_out import LEARNED, RARE, HeldOutScores
from nearwise._evaluation.thresholds import Event, event_of, thresholds
from nearwise._math.measures import Score, precision_recall
from nearwise._report import words
from nearwise._report.blocks import Block, Cell, Chart, Figures, Grid, Section, Text
from nearwise._report.dots import POOLED, diagonal, pooled
from nearwise._report.sections.scores import share_range, wilson
from nearwise._report.subject import FEWEST, MOST_DOTS, Subject
from nearwise._utils.checks import make_rng
from nearwise._utils.types import Array

_N_BINS, _MOST_TABULATED, _MOST_CONFUSIONS, _MOST_TARGETS = 10, 6, 8, 3


def errors(subject: Subject) -> Section | None:
    """Calibration for classes, and residuals for numbers."""
    if (held_out := subject.held_out) is None or subject.trial is None:
        return None
    shares, weight = held_out.predictions[LEARNED].probabilities, subject.trial.weight
    if shares is None:
        return _residuals(subject, held_out, weight[held_out.rows])
    blocks = _calibration(subject, held_out, shares, weight[held_out.rows])
    if event := event_of(held_out):
        choices = _thresholds(event)
        calibration = [Text("Its probabilities", "heading"), *blocks]
        blocks = choices + calibration if event.share < RARE else blocks + choices
    if held_out.classes is not None:
        blocks += _confusions(held_out, held_out.classes)
    return Section("errors", "Its probabilities and its mistakes", blocks)


def calibration_curve(said: Array, happened: Array, weight: Array) -> tuple[Array, Array]:
    """For each tenth of the probabilities: their mean, how often it happened, and its interval.

    Also each tenth's weight. One with fewer than ``FEWEST`` rows is left out.
    """
    bins = np.minimum((said * _N_BINS).astype(np.intp), _N_BINS - 1)
    steps, sizes = [], []
    for at in np.flatnonzero(np.bincount(bins) >= FEWEST):
        own = weight * (bins == at)
        share = float(np.average(happened, weights=own))
        steps.append(
            [np.average(said, weights=own), share, *wilson(share, own.sum() ** 2 / (own @ own))]
        )
        sizes.append(own.sum())
    return np.reshape(steps, (-1, 4)), np.array(sizes)


def _calibration(
    subject: Subject, held_out: HeldOutScores, shares: Array, weight: Array
) -> list[Block]:
    truth, classes = held_out.truth, held_out.classes
    if classes is None:
        of, said, happened = "each label", shares.ravel(), truth.ravel() == 1
        weight = np.repeat(weight, shares.shape[1])
    elif len(classes) == 2:
        of, said, happened = words.quoted(classes[1]), shares[:, 1], truth == 1
    else:
        of, said, happened = "the likeliest class", shares.max(axis=1), shares.argmax(1) == truth
    curve, sizes = calibration_curve(said, happened, weight)
    if not len(curve):
        return [Text("Too few rows were tested to check the probabilities.")]
    gap = np.average(np.abs(curve[:, 0] - curve[:, 1]), weights=sizes)
    chart = Chart(
        f"The probability of {of}",
        ("probability given (%)", "how often it was so (%)"),
        curve=100 * curve,
        guide=np.array([[0, 0], [100, 100]]),
    )
    return [
        Text(
            "Of the rows that are given a probability of 80%, about 80% should turn out so. The "
            "curve then follows the dashed line. On the held-out rows it is off by "
            f"{100 * gap:.1f} percentage points on average."
        ),
        Figures([chart]),
        Text(
            "The band is the 95% interval. It is wide where few rows got that probability.", "aside"
        ),
    ]


def _thresholds(event: Event) -> list[Block]:
    """The precision-recall curve, and what some thresholds would find."""
    _, precision, recall = precision_recall(event.happened, event.probability, event.weight)
    steps = []
    for level in np.linspace(0.05, 1, 20):
        at = np.flatnonzero(recall >= level - 1e-9)[-1]
        flagged = recall[at] * event.happened.sum() / precision[at]
        steps.append([recall[at], precision[at], *wilson(precision[at], flagged)])
    name, chance = words.quoted(event.name), 100 * event.share
    chart = Chart(
        f"Precision against recall, for {name}",
        ("recall: share found (%)", "precision: share right (%)"),
        curve=100 * np.array(steps),
        guide=np.array([[0, chance], [100, chance]]),
    )
    head: list[Cell] = [
        "probability of at least",
        "rows flagged",
        ("recall", "share found"),
        ("precision", "share right"),
    ]
    lines: list[list[Cell]] = [
        [f"{100 * one.value:g}%", *map(_with_interval, one[1:])] for one in thresholds(event)
    ]
    return [
        Text("Choosing a threshold", "heading"),
        Text(
            f"{words.percent(event.share)} of the held-out rows are {name}. A lower threshold "
            "finds more of them, and flags more rows wrongly. The dashed line is flagging at "
            "random. The band and the small figures are 95% intervals."
        ),
        Figures([chart]),
        Grid(head, lines),
    ]


def _with_interval(share: Score) -> Cell:
    one = share_range("", share, 1 / share.error - 1)  # at 0 or 1, the error stands for this count
    return one.text, f"{100 * one.low:.1f} to {100 * one.high:.1f}"


def _confusions(held_out: HeldOutScores, classes: Array) -> list[Block]:
    truth, predicted = held_out.truth, held_out.predictions[LEARNED].predicted
    if (order := held_out.trial.supervision.order) is not None:
        truth, predicted, classes = order[truth], order[predicted], classes[order.argsort()]
    names = [words.cell(name) for name in classes]
    if len(classes) <= _MOST_TABULATED:
        cells = np.bincount(truth * len(names) + predicted, minlength=len(names) ** 2)
        counts = cells.reshape(len(names), -1)
        head: list[Cell] = ["", *((name, "predicted") for name in names)]
        lines: list[list[Cell]] = [
            [(name, "in truth"), *(f"{count:,}" for count in row)]
            for name, row in zip(names, counts, strict=True)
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
    shown = make_rng(subject.seed).permutation(len(predicted))[:MOST_DOTS]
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
