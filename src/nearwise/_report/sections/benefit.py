"""Who gains from a treatment: the held-out evidence, what it assumes, and example patients."""

from typing import Any

import numpy as np

from nearwise._benefit.wording import ASSUMPTIONS
from nearwise._report import words
from nearwise._report.blocks import (
    Block,
    Cell,
    Chart,
    Example,
    Figures,
    Grid,
    Range,
    Ranges,
    Section,
    Text,
)
from nearwise._report.sections.examples import side_by_side
from nearwise._report.sections.influence import shares
from nearwise._report.sections.picture import before_and_after, by_value
from nearwise._report.subject import FEWEST, MOST_DOTS, Subject

_MOST_TREATMENTS, _N_SIMILAR, _SEARCHED = 8, 2, 50


def treatments(subject: Subject) -> list[Section]:
    """A section for each treatment, against the control."""
    every = list(subject.model.evidence_.values())[:_MOST_TREATMENTS]
    return [_treatment(subject, evidence, f"effect-{at}") for at, evidence in enumerate(every, 1)]


def _range(label: str, estimate: Any) -> Range:
    value = estimate.value
    return Range(label, value, estimate.lower, estimate.upper, words.number(value, sign="+"))


def _interval(low: float, high: float) -> str:
    return f"{words.number(low, sign='+')} to {words.number(high, sign='+')}"


def _treatment(subject: Subject, e: Any, anchor: str) -> Section:
    treated, control, gain = words.quoted(e.treated), words.quoted(e.control), e.uplift[-1]
    verdict = "helps" if gain.lower > 0 else "harms" if gain.upper < 0 else "has no clear effect"
    p_value = "p < 0.001" if e.p_value < 0.001 else f"p = {e.p_value:.2g}"
    varies = (
        f"The effect varies between patients ({p_value})."
        if e.varies
        else f"There is no evidence that the effect varies between patients ({p_value}), so every "
        "patient is given the average."
    )
    average = (
        f"Against {control}, treatment {treated} {verdict} on average: it changes the outcome by "
        f"{words.number(e.average.value, sign='+')} (95% interval "
        f"{_interval(e.average.lower, e.average.upper)})."
    )
    arms: list[list[Cell]] = [
        [f"treated: {treated}", f"{e.n_treated:,}", words.number(e.mean_treated)],
        [f"control: {control}", f"{e.n_control:,}", words.number(e.mean_control)],
    ]
    blocks: list[Block] = [
        Text(f"{average} {varies}"),
        Grid(["arm", "patients", "mean outcome"], arms),
        Text(
            f"The plain difference of the arms is {words.number(e.plain_difference, sign='+')}. "
            "The estimate above also allows for how their patients differ.",
            "aside",
        ),
    ]
    if e.thin_overlap >= 0.005:
        text = (
            f"{e.thin_overlap:.0%} of the patients are unlike nearly everyone in one of the arms. "
            "Their estimates rest on little."
        )
        blocks.append(Text(text, "caution"))
    title = f"The effect of {treated}" if len(subject.model.treatments_) > 1 else "The effect"
    return Section(
        anchor, title, blocks + _quarters(subject, e) + _choosing(e), f"{average} {varies}"
    )


def _quarters(subject: Subject, e: Any) -> list[Block]:
    if not e.subgroups:
        return []
    names = [f"quarter {at}" for at in range(1, len(e.subgroups) + 1)]
    flags = dict(zip(subject.encoder.names, subject.encoder.indicator, strict=True))
    lines: list[list[Cell]] = [
        [words.cell(name), *map(words.number, means)]
        for name, means in e.profiles.items()
        if subject.rows or not flags[name] or means.mean() * (e.n_treated + e.n_control) >= FEWEST
    ]
    effects = [(words.number(s.value, sign="+"), _interval(s.lower, s.upper)) for s in e.subgroups]
    return [
        Text("Who gains most", "heading"),
        Text(
            "Patients were ranked by a model that had not seen them, from the most expected gain "
            "(quarter 1) to the least. These are the effects then measured in each quarter. The "
            "upright line is no effect."
        ),
        Ranges([_range(*each) for each in zip(names, e.subgroups, strict=True)], zero=True),
        Grid(["mean of", *names], [["effect", *effects], *lines]),
    ]


def _choosing(e: Any) -> list[Block]:
    curve = e.uplift_frame()[["share_treated", "gain", "lower", "upper"]].to_numpy() * [
        100,
        1,
        1,
        1,
    ]
    chart = Chart(
        "Treating those with the most expected gain first",
        ("patients treated (%)", "mean gain over all patients"),
        curve=curve,
        guide=curve[[0, -1], :2],
    )

    def rival(name: str, outcome: float, gain: Any) -> list[Cell]:
        lead = words.number(gain.value, sign="+"), _interval(gain.lower, gain.upper)
        return [name, words.number(outcome), lead]

    lines: list[list[Cell]] = [
        [f"those expected to gain ({e.share_chosen:.0%})", words.number(e.outcome_if_chosen), ""],
        rival("everybody", e.outcome_if_all, e.gain_over_all),
        rival("nobody", e.outcome_if_none, e.gain_over_none),
    ]
    return [
        Text("Does choosing patients pay?", "heading"),
        Grid(["who is treated", "mean outcome", "gain from choosing instead"], lines),
        Figures([chart]),
        Text(
            "All on held-out patients, with 95% intervals. The dashed line is choosing at random: "
            "a curve well above it means that the model finds those who gain.",
            "aside",
        ),
    ]


def assumptions(subject: Subject) -> Section:
    """What must hold for the effects to be causal."""
    model = subject.model
    counted = f" It counts as 1 for {words.quoted(model.protocol_.event)}." * (
        model.protocol_.event is not None
    )
    direction = f"A {model.protocol_.better} outcome is taken to be better.{counted}"
    observed = " The arms were not randomized, so hidden differences could explain the effects."
    blocks: list[Block] = [Text(direction), Text(ASSUMPTIONS[model.protocol_.design])]
    finding = direction + observed * (model.protocol_.design == "estimated")
    return Section("assumptions", "What this assumes", blocks, finding)


def modifiers(subject: Subject) -> Section | None:
    """The columns on which the effect depends, if it varies."""
    if not any(subject.importances.values()):
        return None
    bars, leading = shares(subject)
    text = Text("Each column's share of how the estimated effect varies between patients.")
    finding = f"The effect depends most on {leading}." if leading else ""
    return Section("influence", "What the effect depends on", [text, bars], finding)


def patients(subject: Subject) -> list[Section]:
    """The picture, and the patients who gain most and least from one treatment."""
    model = subject.model
    rows, evidence = subject.sample(MOST_DOTS, model.patients_.rows), list(model.evidence_.values())
    arm = next((at for at, one in enumerate(evidence) if one.varies), 0)
    effects = model.predict(subject.table(rows)).reshape(len(rows), -1)[:, arm]
    name = f"estimated effect of {words.quoted(evidence[arm].treated)}"
    sections = [before_and_after(subject, rows, by_value(effects, name))]
    if subject.rows:
        order = np.argsort(-model.protocol_.sign * effects, kind="stable")
        varies = evidence[arm].varies
        which = "with much, middling and little expected gain" if varies else "drawn at random"
        blocks: list[Block] = [
            Text(
                f"Patients {which}, beside the most similar treated and untreated patients. "
                "An estimate rests on many more than these few."
            ),
            *(_patient(subject, rows[at], arm) for at in order[[0, len(order) // 2, -1]]),
        ]
        sections.append(Section("examples", "Examples", blocks))
    return sections


def _patient(subject: Subject, row: int, arm: int) -> Example:
    model, table = subject.model, subject.table(np.array([row]))
    known, arms = model.patients_, [model.control_, *model.treatments_]
    own, chosen, captions = np.searchsorted(known.rows, row), [], ["this patient"]
    similar = model.explain(table, _SEARCHED).positions[0]
    for caption, found in (("treated", similar[arm + 1]), ("control", similar[0])):
        found = np.searchsorted(known.rows, found[found >= 0])
        found = found[known.groups[found] != known.groups[own]][:_N_SIMILAR]
        chosen += found.tolist()
        captions += [caption] * len(found)
    shown = np.array([own, *chosen])
    first: list[list[Cell]] = [
        ["arm", *(words.cell(arms[at]) for at in known.arm[shown])],
        ["outcome", *map(words.cell, known.y[shown])],
    ]
    effect = model.predict(table).reshape(-1)[arm]
    interval = _interval(*model.predict_interval(table).reshape(-1, 2)[arm])
    verdict = (
        f"Among such patients, {words.quoted(arms[arm + 1])} changes the outcome by "
        f"{words.number(effect, sign='+')} (95% interval {interval})."
    )
    grid = side_by_side(subject, known.rows[shown], captions, first)
    return Example(subject.name(row), verdict, grid)
