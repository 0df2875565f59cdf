"""Who gains from a treatment: the held-out evidence, what it assumes, and example patients."""

from functools import partial
from typing import Any

import numpy as np

from nearwise._benefit import wording
from nearwise._benefit.evidence import Evidence
from nearwise._benefit.intervals import Estimate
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
from nearwise._report.sections.examples import side_by_side
from nearwise._report.sections.influence import shares
from nearwise._report.sections.picture import before_and_after, by_value
from nearwise._report.subject import FEWEST, MOST_DOTS, Subject

_N_SIMILAR = 2
_VERBS = {
    "helps": "improves",
    "harms": "worsens",
    "may help": "may improve",
    "may harm": "may worsen",
    "unclear": "has no clear effect on",
}
_signed = partial(words.number, sign="+")


def treatments(subject: Subject) -> list[Section]:
    """Several outcomes side by side, then a section for each treatment and outcome."""
    every = list(subject.model.evidence_.values())
    sections = [_treatment(subject, e, f"effect-{at}") for at, e in enumerate(every, 1)]
    return [_outcomes(every), *sections] if every[0].outcome else sections


def _changed(e: Evidence) -> str:
    """What a treatment changes, as the object of a sentence."""
    if e.protocol.factors:
        return "the net benefit"
    if e.protocol.horizon is None:
        return "the outcome" if e.outcome is None else words.quoted(e.outcome)
    of = "" if e.outcome is None else f" ({words.quoted(e.outcome)})"
    return f"survival to time {words.number(e.protocol.horizon, 6)}{of}"


def _on_average(e: Evidence) -> str:
    """The verdict, the effect and any number needed to treat or to harm, after a subject."""
    figures = ", 95% interval ".join(_estimate(e.average)), wording.number_needed(e)
    return f"{_VERBS[e.verdict]} {_changed(e)} ({'; '.join(filter(None, figures))})"


def _extremes(e: Evidence) -> str:
    """What an average hides: the quarters of the patients who are helped and harmed most."""
    said = []
    for verb, side, rank, at in ("helps", 1, "most", 0), ("harms", -1, "least", -1):
        own, sign = e.subgroups[at], side * e.protocol.sign
        if min(sign * own.lower, sign * own.upper) > 0:
            said.append(f"{verb} the quarter expected to gain {rank} ({_signed(own.value)})")
    return f" It {words.joined(said)}." if said else ""


def _outcomes(every: list[Evidence]) -> Section:
    findings, blocks = [], list[Block]()
    for own in wording.grouped(every, "treated"):
        said = words.joined(map(_on_average, own))
        findings.append(f"On average, {words.quoted(own[0].treated)} {said}.")
        head, *lines = wording.outcome_table(own)
        blocks += [Text(findings[-1]), Grid(head, lines)]
    weighing = "No weights were given, so there is no net benefit and no arm is recommended."
    if every[-1].protocol.factors:
        weighing = f"{wording.meaning(every[-1])} The weights are the analyst's."
    aside = (
        "The outcomes are those expected if all patients had each arm, and the intervals are 95%. "
        "A verdict with “may” could be chance, among so many comparisons."
    )
    blocks += [Text(weighing), Text(aside, "aside")]
    return Section("outcomes", "Benefit against harm", blocks, " ".join(findings))


def _estimate(own: Estimate) -> tuple[str, str]:
    return _signed(own.value), f"{_signed(own.lower)} to {_signed(own.upper)}"


def _treatment(subject: Subject, e: Evidence, anchor: str) -> Section:
    treated, control, store = words.quoted(e.treated), words.quoted(e.control), subject.model.cases_
    varies = " ".join(wording.variation(e)) + (_extremes(e) if e.varies else "")
    average = f"On average, against {control}, treatment {treated} {_on_average(e)}."
    text = finding = f"{average} {varies}"
    title = f"The effect of {treated}" if len(subject.model.treatments_) > 1 else "The effect"
    if e.outcome is not None:  # the averages are found side by side
        title += f" on {_changed(e)}"
        finding = varies.replace("The effect", title, 1) * e.varies
    arms = [
        [f"treated: {treated}", f"{e.n_treated:,}", words.number(e.mean_treated)],
        [f"control: {control}", f"{e.n_control:,}", words.number(e.mean_control)],
    ]
    aside = (
        f"The plain difference of the arms is {_signed(e.plain_difference)}. The estimate above "
        "also allows for how their patients differ."
    )
    blocks: list[Block] = [
        Text(text),
        Grid(["arm", "rows" if store.n_people < len(store) else "patients", "mean outcome"], arms),
        Text(aside, "aside"),
        *(Text(caution, "caution") for caution in (wording.overlap(e), *e.protocol.cautions)),
    ]
    return Section(anchor, title, blocks + _quarters(subject, e) + _choosing(e), finding)


def _quarters(subject: Subject, e: Evidence) -> list[Block]:
    if not e.subgroups:
        return []
    ranges = [
        Range(f"quarter {at}", own.value, own.lower, own.upper, _signed(own.value))
        for at, own in enumerate(e.subgroups, 1)
    ]
    lines: list[list[Cell]] = [["effect", *map(_estimate, e.subgroups)]]
    for name, means in e.profiles.items():
        if subject.rows or not _is_rare(subject, subject.encoder.names.index(name)):
            lines.append([words.cell(name), *map(words.number, means)])
    return [
        Text("Who gains most", "heading"),
        Text(
            "Patients were ranked by a model that had not seen them, from the most expected gain "
            "(quarter 1) to the least. These are the effects then measured in each quarter. The "
            "upright line is no effect."
        ),
        Ranges(ranges, zero=True),
        Grid(["mean of", *(own.label for own in ranges)], lines),
    ]


def _is_rare(subject: Subject, column: int) -> bool:
    """Whether an encoded column is a flag that only a few people have."""
    if not subject.encoder.indicator[column]:
        return False
    rows = subject.model.positions_
    return subject.n_people(rows[subject.encoded(rows)[:, [column]].nonzero()[0]]) < FEWEST


def _choosing(e: Evidence) -> list[Block]:
    curve = e.uplift_frame()[["share_treated", "gain", "lower", "upper"]].to_numpy(copy=True)
    curve[:, 0] *= 100
    chart = Chart(
        "Treating those with the most expected gain first",
        ("patients treated (%)", "mean gain over all patients"),
        curves=[Curve(curve, style="marked")],
        guide=curve[[0, -1], :2],
    )
    lines: list[list[Cell]] = [
        [f"those expected to gain ({e.share_chosen:.0%})", words.number(e.outcome_if_chosen), ""],
        ["everybody", words.number(e.outcome_if_all), _estimate(e.gain_over_all)],
        ["nobody", words.number(e.outcome_if_none), _estimate(e.gain_over_none)],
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
    model, every = subject.model, list(subject.model.evidence_.values())
    direction = " ".join(wording.meaning(own.evidence[0]) for own in model.endpoints_)
    observed = " The arms were not randomized, so hidden differences could explain the effects."
    blocks = [Text(direction), Text(wording.assumed(every, model.design_))]
    finding = direction * (not every[0].outcome) + observed * (model.design_ == "estimated")
    return Section("assumptions", "What this assumes", blocks, finding.strip())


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
    model, every = subject.model, list(subject.model.evidence_.values())
    rows = subject.sample(MOST_DOTS, model.positions_)
    effects = model.predict(subject.table(rows)).reshape(len(rows), -1)
    # An effect that differs between patients, and the net benefit before any other.
    differs = np.ptp(effects, axis=0) > 0
    at = max(range(len(every)), key=lambda at: (differs[at], bool(every[at].protocol.factors)))
    e = every[at]
    name = f"estimated effect of {words.quoted(e.treated)}" + f" on {_changed(e)}" * bool(e.outcome)
    sections = [before_and_after(subject, rows, by_value(effects[:, at], name))]
    if subject.rows:
        order = np.argsort(-e.protocol.sign * effects[:, at], kind="stable")
        which = "with much, middling and little expected gain" if differs[at] else "drawn at random"
        text = (
            f"Patients {which}, beside the most similar treated and untreated patients. "
            "An estimate rests on many more than these few."
        )
        shown = [_patient(subject, row, e.treated) for row in rows[order[[0, len(rows) // 2, -1]]]]
        sections.append(Section("examples", "Examples", [Text(text), *shown]))
    return sections


def _patient(subject: Subject, row: int, treated: Any) -> Example:
    model, table = subject.model, subject.table(np.array([row]))
    arms, store = [model.control_, *model.treatments_], model.cases_
    shown, captions, known = [row], ["this patient"], store.target
    similar = model.explain(table, _N_SIMILAR + 1).positions[0]  # the patient may be one of them
    for caption, found in (("treated", similar[arms.index(treated)]), ("control", similar[0])):
        found = found[(found >= 0) & (store.row_groups[found] != store.row_groups[row])]
        shown += found[:_N_SIMILAR].tolist()
        captions += [caption] * len(found[:_N_SIMILAR])
    cases = np.searchsorted(store.positions, shown)
    first: list[list[Cell]] = [["arm", *(words.cell(arms[at]) for at in known.arm[cases])]]
    for at, own in enumerate(model.endpoints_):
        name = words.cell(own.name) if len(model.endpoints_) > 1 else "outcome"
        fate = partial(_fate, own.protocol.horizon)
        first.append([name, *map(fate, known.known[cases, at], known.times[cases, at])])
    answers = model.predict(table).ravel(), *model.predict_interval(table).reshape(-1, 2).T
    changes = words.joined(
        f"{_changed(e)} by {_signed(effect)} (95% interval {_signed(low)} to {_signed(high)})"
        for e, effect, low, high in zip(model.evidence_.values(), *answers, strict=True)
        if e.treated == treated
    )
    verdict = f"Among such patients, {words.quoted(treated)} changes {changes}."
    grid = side_by_side(subject, np.array(shown), captions, first)
    return Example(subject.name(row), verdict, grid)


def _fate(horizon: float, y: float, time: float) -> Cell:
    if np.isnan(time):
        return words.cell(y)
    if y == 1 and time >= horizon:
        return "no event", "by the horizon"
    return {0.0: "event", 1.0: "another event"}.get(y, "lost"), f"at {words.number(time, 4)}"
