"""Who gains from a treatment: the held-out evidence, what it assumes, and example patients."""

from functools import partial
from typing import Any

import numpy as np

from nearwise._benefit.wording import assumed, meaning, net_meaning, number_needed, p_of_variation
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

_MOST_TREATMENTS, _N_SIMILAR = 8, 2
_VERBS = {
    "helps": "improves",
    "harms": "worsens",
    "may help": "may improve",
    "may harm": "may worsen",
    "unclear": "has no clear effect on",
}


def treatments(subject: Subject) -> list[Section]:
    """Several outcomes side by side, then a section for each treatment and outcome."""
    every = [e for e in subject.model.evidence_.values() if e.treated in _shown(subject)]
    sections = [_treatment(subject, e, f"effect-{at}") for at, e in enumerate(every, 1)]
    return [_side_by_side(subject, every), *sections] if every[0].outcome else sections


def _shown(subject: Subject) -> list[Any]:
    return list(subject.model.treatments_[:_MOST_TREATMENTS])


def _protocol(subject: Subject, e: Any) -> Any:
    """None for the net benefit."""
    found = (own for own in subject.model.endpoints_ if e.outcome in (None, own.name))
    return next((own.protocol for own in found), None)


def _changed(subject: Subject, e: Any) -> str:
    """What a treatment changes, as the object of a sentence."""
    protocol = _protocol(subject, e)
    if protocol is None:
        return "the net benefit"
    if protocol.horizon is None:
        return "the outcome" if e.outcome is None else words.quoted(e.outcome)
    of = "" if e.outcome is None else f" ({words.quoted(e.outcome)})"
    return f"survival to time {words.number(protocol.horizon, 6)}{of}"


def _on_average(subject: Subject, e: Any) -> str:
    """The verdict, the effect and any number needed to treat or to harm, after a subject."""
    value, interval = _estimate(e.average)
    figures = "; ".join(filter(None, [f"{value}, 95% interval {interval}", number_needed(e)]))
    return f"{_VERBS[e.verdict]} {_changed(subject, e)} ({figures})"


def _extremes(subject: Subject, e: Any) -> str:
    """What an average hides: the quarters of the patients who are helped and harmed most."""
    protocol, said = _protocol(subject, e), []
    for verb, side, at in (("helps", 1, 0), ("harms", -1, -1)) if e.subgroups else ():
        own, sign = e.subgroups[at], side * (protocol.sign if protocol else 1)
        if min(sign * own.lower, sign * own.upper) > 0:
            rank = "most" if side > 0 else "least"
            said.append(f"{verb} the quarter expected to gain {rank} ({_estimate(own)[0]})")
    return f" It {words.joined(said)}." if said else ""


def _side_by_side(subject: Subject, every: list[Any]) -> Section:
    model, findings = subject.model, []
    blocks: list[Block] = []
    for treated in _shown(subject):
        own, lines = [e for e in every if e.treated == treated], list[list[Cell]]()
        for e in own:
            protocol = _protocol(subject, e)
            name = "net benefit" if protocol is None else words.cell(e.outcome)
            means = [
                words.number(m) * bool(protocol) for m in (e.outcome_if_none, e.outcome_if_all)
            ]
            better = f"{'higher' if protocol is None else protocol.better} is better"
            if protocol is not None and protocol.horizon is not None:
                better = f"survival to {words.number(protocol.horizon, 6)}; {better}"
            lines.append([(name, better), *means, _estimate(e.average), e.verdict])
        said = words.joined(_on_average(subject, e) for e in own)
        findings.append(f"On average, {words.quoted(treated)} {said}.")
        head: list[Cell] = ["outcome", "control", "treated", "effect", "verdict"]
        blocks += [Text(findings[-1]), Grid(head, lines)]
    weighing = "No weights were given, so there is no net benefit and no arm is recommended."
    if model.net_ is not None:
        weighing = f"{net_meaning(model.endpoints_, model.net_)} The weights are the analyst's."
    aside = (
        "The outcomes are those expected if all patients had each arm, and the intervals are 95%. "
        "A verdict with “may” could be chance, among so many comparisons."
    )
    blocks += [Text(weighing), Text(aside, "aside")]
    return Section("outcomes", "Benefit against harm", blocks, " ".join(findings))


def _estimate(estimate: Any) -> tuple[str, str]:
    return words.number(estimate.value, sign="+"), _interval(estimate.lower, estimate.upper)


def _range(label: str, estimate: Any) -> Range:
    value = estimate.value
    return Range(label, value, estimate.lower, estimate.upper, words.number(value, sign="+"))


def _interval(low: float, high: float) -> str:
    return f"{words.number(low, sign='+')} to {words.number(high, sign='+')}"


def _treatment(subject: Subject, e: Any, anchor: str) -> Section:
    treated, control, protocol = (
        words.quoted(e.treated),
        words.quoted(e.control),
        _protocol(subject, e),
    )
    p_value, store = p_of_variation(e), subject.model.cases_
    varies = (
        f"The effect varies between patients ({p_value}).{_extremes(subject, e)}"
        if e.varies
        else f"There is no evidence that the effect varies between patients ({p_value})"
        f"{', so every patient is given the average' * bool(protocol)}."
    )
    average = f"On average, against {control}, treatment {treated} {_on_average(subject, e)}."
    arms: list[list[Cell]] = [
        [f"treated: {treated}", f"{e.n_treated:,}", words.number(e.mean_treated)],
        [f"control: {control}", f"{e.n_control:,}", words.number(e.mean_control)],
    ]
    blocks: list[Block] = [
        Text(f"{average} {varies}"),
        Grid(["arm", "rows" if store.n_people < len(store) else "patients", "mean outcome"], arms),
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
    blocks += [Text(text, "caution") for text in (protocol.cautions if protocol else ())]
    title = f"The effect of {treated}" if len(subject.model.treatments_) > 1 else "The effect"
    finding = f"{average} {varies}"
    if e.outcome is not None:  # the averages are found side by side
        title += f" on {_changed(subject, e)}"
        finding = (
            f"The effect of {treated} on {_changed(subject, e)} varies ({p_value})."
            f"{_extremes(subject, e)}"
        ) * e.varies
    return Section(anchor, title, blocks + _quarters(subject, e) + _choosing(e), finding)


def _quarters(subject: Subject, e: Any) -> list[Block]:
    if not e.subgroups:
        return []
    names = [f"quarter {at}" for at in range(1, len(e.subgroups) + 1)]
    lines: list[list[Cell]] = [
        [words.cell(name), *map(words.number, means)]
        for name, means in e.profiles.items()
        if subject.rows or not _is_rare(subject, subject.encoder.names.index(name))
    ]
    effects = [_estimate(subgroup) for subgroup in e.subgroups]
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


def _is_rare(subject: Subject, column: int) -> bool:
    """Whether an encoded column is a flag that only a few people have."""
    if not subject.encoder.indicator[column]:
        return False
    rows = subject.model.positions_
    return subject.n_people(rows[subject.encoded(rows)[:, [column]].nonzero()[0]]) < FEWEST


def _choosing(e: Any) -> list[Block]:
    curve = e.uplift_frame()[["share_treated", "gain", "lower", "upper"]].to_numpy(copy=True)
    curve[:, 0] *= 100
    chart = Chart(
        "Treating those with the most expected gain first",
        ("patients treated (%)", "mean gain over all patients"),
        curve=curve,
        guide=curve[[0, -1], :2],
    )

    def rival(name: str, outcome: float, gain: Any) -> list[Cell]:
        return [name, words.number(outcome), _estimate(gain)]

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
    several = len(model.endpoints_) > 1
    direction = " ".join(
        f"{words.quoted(own.name)}: " * several + meaning(own.protocol) for own in model.endpoints_
    )
    observed = " The arms were not randomized, so hidden differences could explain the effects."
    blocks: list[Block] = [Text(direction), Text(assumed(model.endpoints_, model.design_))]
    finding = (direction * (not several) + observed * (model.design_ == "estimated")).strip()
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
    model, every = subject.model, list(subject.model.evidence_.values())
    rows = subject.sample(MOST_DOTS, model.positions_)
    effects = model.predict(subject.table(rows)).reshape(len(rows), -1)
    # An effect that differs between patients, and the net benefit before any other.
    differs = np.ptp(effects, axis=0) > 0
    at = max(range(len(every)), key=lambda at: (differs[at], _protocol(subject, every[at]) is None))
    e, protocol = every[at], _protocol(subject, every[at])
    on = f" on {_changed(subject, e)}" * (e.outcome is not None)
    name = f"estimated effect of {words.quoted(e.treated)}{on}"
    sections = [before_and_after(subject, rows, by_value(effects[:, at], name))]
    if subject.rows:
        order = np.argsort(-(protocol.sign if protocol else 1) * effects[:, at], kind="stable")
        which = "with much, middling and little expected gain" if differs[at] else "drawn at random"
        blocks: list[Block] = [
            Text(
                f"Patients {which}, beside the most similar treated and untreated patients. "
                "An estimate rests on many more than these few."
            ),
            *(_patient(subject, rows[row], e.treated) for row in order[[0, len(order) // 2, -1]]),
        ]
        sections.append(Section("examples", "Examples", blocks))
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
    for own, y, times in zip(
        model.endpoints_, known.known[cases].T, known.times[cases].T, strict=True
    ):
        name = words.cell(own.name) if len(model.endpoints_) > 1 else "outcome"
        first.append([name, *map(partial(_fate, own.protocol.horizon), y, times)])
    answers = model.predict(table).ravel(), model.predict_interval(table).reshape(-1, 2)
    changes = words.joined(
        f"{_changed(subject, e)} by {words.number(effect, sign='+')} "
        f"(95% interval {_interval(*ends)})"
        for e, effect, ends in zip(model.evidence_.values(), *answers, strict=True)
        if e.treated == treated
    )
    verdict = f"Among such patients, {words.quoted(treated)} changes {changes}."
    return Example(
        subject.name(row), verdict, side_by_side(subject, np.array(shown), captions, first)
    )


def _fate(horizon: float, y: float, time: float) -> Cell:
    if np.isnan(time):
        return words.cell(y)
    if y == 1 and time >= horizon:
        return "no event", "by the horizon"
    return {0.0: "event", 1.0: "another event"}.get(y, "lost"), f"at {words.number(time, 4)}"
