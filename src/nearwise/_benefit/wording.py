"""The result in words, with what it assumes."""

import math
import textwrap

from nearwise._benefit.evidence import N_STEPS, Evidence
from nearwise._benefit.outcomes import Protocol
from nearwise._utils.messages import number

_WIDTH = 96
_SHARED = (
    "Every column was measured before treatment, and one patient's treatment does not change "
    "another's outcome. An estimate is the mean effect among patients like this one, not what "
    "will happen to them."
)
_CENSORING = (
    "Within an arm, patients who were lost to follow-up fared like those with the same columns who "
    "stayed."
)
_VERDICTS = {
    "unclear": "It may be nil.",
    "helps": "The treatment helps on average.",
    "harms": "The treatment harms on average.",
    "may help": "It may help, but among so many comparisons that could be chance.",
    "may harm": "It may harm, but among so many comparisons that could be chance.",
}
_ASSUMPTIONS = {
    "randomized": f"The arms were drawn at random, with the same chances for all. {_SHARED}",
    "known": f"The propensities given are the true chances of treatment. {_SHARED}",
    "estimated": (
        "The chances of treatment were estimated, so the columns must hold everything that bears "
        "on both treatment and outcome (no hidden confounding), and every kind of patient must "
        "occur in each arm (overlap). No data can confirm the first, but randomizing ensures both. "
        f"{_SHARED}"
    ),
}


def describe(every: list[Evidence], design: str, rows: str) -> str:
    """A paragraph for each treatment and outcome, then their table and the assumptions.

    ``rows`` is what the rows are called: they may be visits, not patients.
    """
    lines = []
    for own in grouped(every, "outcome"):
        lines.append("")
        for text in meaning(own[0]), *own[0].protocol.cautions:
            lines += textwrap.wrap(text, _WIDTH)
        for e in own:
            lines += ["", *_comparison(e, rows)]
    for own in grouped(every, "treated") if every[0].outcome else ():
        title = f"Side by side, {str(own[0].treated)!r} against {str(own[0].control)!r}:"
        lines += ["", title, *_table(outcome_table(own), "  ")]
    lines += ["", *textwrap.wrap(f"Assumptions: {assumed(every, design)}", _WIDTH)]
    return "\n".join(lines[1:])


def grouped(every: list[Evidence], by: str) -> list[list[Evidence]]:
    """The evidence on each "outcome", or on each arm that is "treated"."""
    keys = dict.fromkeys(getattr(e, by) for e in every)
    return [[e for e in every if getattr(e, by) == key] for key in keys]


def assumed(every: list[Evidence], design: str) -> str:
    """What must hold for the effects to be causal."""
    censored = any(e.protocol.horizon is not None for e in every)
    return _ASSUMPTIONS[design] + f" {_CENSORING}" * censored


def meaning(e: Evidence) -> str:
    """What an outcome's numbers stand for, and which way is good."""
    protocol, event = e.protocol, e.protocol.event
    if protocol.factors:
        terms = " + ".join(f"{own:g} x {name!r}" for name, own in protocol.factors.items() if own)
        return f"The net benefit is the effect on {terms.replace('+ -', '- ')}. Higher is better."
    named = f"Outcome {e.outcome!r}. " * bool(e.outcome)
    direction = f"{named}A {protocol.better} outcome is better."
    if protocol.horizon is not None:
        return f"{direction} It is survival: the chance of reaching {survived(protocol)}."
    return direction + f" It is 1 for {str(event)!r}, and 0 otherwise." * (event is not None)


def survived(protocol: Protocol) -> str:
    """Such as "time 5 without the event 'relapse'"."""
    named = "" if protocol.event is None else f" {str(protocol.event)!r}"
    return f"time {protocol.horizon:g} without the event{named}"


def variation(e: Evidence) -> list[str]:
    """Sentences on whether the effect varies, and what follows if it does not."""
    p_value = "p < 0.001" if e.p_value < 0.001 else f"p = {e.p_value:.2g}"
    if e.n_tests > 1 and 0.001 <= e.p_value < 0.05:
        p_value += f", in one of {e.n_tests} tests"
    if e.varies:
        return [f"The effect varies between patients ({p_value})."]
    everyone = "" if e.protocol.factors else ", and every patient gets the average effect"
    return [
        f"No evidence that the effect varies between patients ({p_value}).",
        f"No subgroup is named{everyone}.",
    ]


def overlap(e: Evidence) -> str:
    """A caution if the arms' patients differ much, and otherwise nothing."""
    text = f"The arms hardly overlap for {e.thin_overlap:.0%} of the patients."
    return f"{text} Their estimates rest on little." * (e.thin_overlap >= 0.005)


def number_needed(e: Evidence) -> str:
    """For a binary or censored outcome whose average effect is shown: the NNT, or the NNH."""
    gain = e.uplift[-1]
    if math.isinf(gain.most) or e.verdict == "unclear":
        return ""
    gains = gain.lower, gain.value, gain.upper
    fewest, usual, most = sorted(math.ceil(gain.most / abs(own) - 1e-9) for own in gains)
    verb = "treat" if gain.value > 0 else "harm"
    return f"number needed to {verb} {usual:,}, from {fewest:,} to {most:,}"


def outcome_table(own: list[Evidence]) -> list[list[str]]:
    """One treatment's outcomes side by side, under a line of headings."""
    rows = [["outcome", "better", "control", "treated", "average effect", "verdict", "varies"]]
    for e in own:
        means = [number(e.outcome_if_none), number(e.outcome_if_all)]
        means = ["", ""] if e.protocol.factors else means
        varies = "yes" if e.varies else "no"
        rows.append([str(e.outcome), e.protocol.better, *means, str(e.average), e.verdict, varies])
    return rows


def _table(rows: list[list[str]], indent: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _comparison(e: Evidence, rows: str) -> list[str]:
    quarters = enumerate(e.uplift[N_STEPS // 4 :: N_STEPS // 4], 1)
    uplift = ", ".join(f"{at / 4:.0%}: {number(gain.value, sign='+')}" for at, gain in quarters)
    policy = "Treating by the estimate" if e.varies else "Choosing patients all the same"
    needed = number_needed(e).capitalize()
    lines = [
        f"Treated means {str(e.treated)!r} ({e.n_treated:,} {rows}); "
        f"the control is {str(e.control)!r} ({e.n_control:,}). Intervals are 95%.",
        f"  Mean outcome: {number(e.mean_treated)} treated, {number(e.mean_control)} control; "
        f"plain difference {number(e.plain_difference, sign='+')}",
        f"  Average effect, doubly robust: {e.average}. {_VERDICTS[e.verdict]}",
        *(f"  {text}" for text in (needed and f"{needed}.", overlap(e), *variation(e)) if text),
        f"  {policy}, on held-out patients ({e.share_chosen:.0%} treated):",
        f"    mean outcome {number(e.outcome_if_chosen)}, against {number(e.outcome_if_all)} for "
        f"treating all and {number(e.outcome_if_none)} for treating none",
        f"    gain over all {e.gain_over_all}, over none {e.gain_over_none}",
        f"    uplift, by the share treated: {uplift}",
    ]
    if not e.subgroups:
        return lines
    table = [["quarter", "effect", *e.profiles]]
    for at, effect in enumerate(e.subgroups):
        table.append([str(at + 1), str(effect), *(number(v[at]) for v in e.profiles.values())])
    title = "  Held-out patients from the most to the least expected gain, with their means:"
    return [*lines, title, *_table(table, "    ")]
