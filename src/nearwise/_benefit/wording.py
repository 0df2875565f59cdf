"""The result in words, with what it assumes."""

import math
import textwrap

from nearwise._benefit.endpoints import Endpoint, NetBenefit
from nearwise._benefit.evidence import Evidence
from nearwise._benefit.intervals import number
from nearwise._benefit.outcomes import NET, Protocol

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


def describe(endpoints: list[Endpoint], net: NetBenefit | None, design: str, rows: str) -> str:
    """A paragraph for each treatment and outcome, then their table and the assumptions.

    ``rows`` is what the rows are called: they may be visits, not patients.
    """
    lines = []
    for own in endpoints:
        named = f"Outcome {own.name!r}. " * (len(endpoints) > 1)
        lines += ["", *_wrapped(named + meaning(own.protocol))]
        for caution in own.protocol.cautions:
            lines += _wrapped(caution)
        for one in own.evidence:
            lines += ["", *_comparison(one, rows)]
    if net is not None:
        lines += ["", *_wrapped(net_meaning(endpoints, net))]
        for one in net.evidence:
            lines += ["", *_comparison(one, rows, is_net=True)]
    if len(endpoints) > 1:
        lines += _side_by_side(endpoints, net)
    return "\n".join([*lines[1:], "", *_wrapped(f"Assumptions: {assumed(endpoints, design)}")])


def assumed(endpoints: list[Endpoint], design: str) -> str:
    """What must hold for the effects to be causal."""
    censored = any(own.protocol.horizon is not None for own in endpoints)
    return _ASSUMPTIONS[design] + f" {_CENSORING}" * censored


def meaning(protocol: Protocol) -> str:
    """What an outcome's numbers stand for, and which way is good."""
    direction, event = f"A {protocol.better} outcome is better.", protocol.event
    if protocol.horizon is not None:
        return f"{direction} It is survival: the chance of reaching {survived(protocol)}."
    return direction + f" It is 1 for {str(event)!r}, and 0 otherwise." * (event is not None)


def survived(protocol: Protocol) -> str:
    """Such as "time 5 without the event 'relapse'"."""
    named = "" if protocol.event is None else f" {str(protocol.event)!r}"
    return f"time {protocol.horizon:g} without the event{named}"


def net_meaning(endpoints: list[Endpoint], net: NetBenefit) -> str:
    """The net benefit as a formula."""
    terms = zip(net.factors, endpoints, strict=True)
    formula = " ".join(
        f"{'-' if f < 0 else '+'} {abs(f):g} x {own.name!r}" for f, own in terms if f
    )
    return f"The net benefit is the effect on {formula.removeprefix('+ ')}. Higher is better."


def p_of_variation(e: Evidence) -> str:
    """Such as "p = 0.03, in one of 4 tests"."""
    p_value = "p < 0.001" if e.p_value < 0.001 else f"p = {e.p_value:.2g}"
    return p_value + f", in one of {e.n_tests} tests" * (
        e.n_tests > 1 and 0.001 <= e.p_value < 0.05
    )


def number_needed(e: Evidence) -> str:
    """For a binary or censored outcome whose average effect is shown: the NNT, or the NNH."""
    gain = e.uplift[-1]
    if math.isinf(gain.most) or e.verdict == "unclear":
        return ""
    gains = gain.lower, gain.value, gain.upper
    fewest, usual, most = sorted(math.ceil(gain.most / abs(own) - 1e-9) for own in gains)
    verb = "treat" if gain.value > 0 else "harm"
    return f"number needed to {verb} {usual:,}, from {fewest:,} to {most:,}"


def _side_by_side(endpoints: list[Endpoint], net: NetBenefit | None) -> list[str]:
    every = [(own.name, own.protocol.better, own.evidence) for own in endpoints]
    every += [] if net is None else [(NET, "higher", net.evidence)]
    lines = []
    for t, first in enumerate(endpoints[0].evidence):
        rows = [["outcome", "better", "control", "treated", "average effect", "verdict", "varies"]]
        for name, better, evidence in every:
            e = evidence[t]
            means = (
                number(mean) * (net is None or name != NET)
                for mean in (e.outcome_if_none, e.outcome_if_all)
            )
            rows.append(
                [name, better, *means, str(e.average), e.verdict, "yes" if e.varies else "no"]
            )
        title = f"Side by side, {str(first.treated)!r} against {str(first.control)!r}:"
        lines += ["", title, *_table(rows, "  ")]
    return lines


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, 96)


def _table(rows: list[list[str]], indent: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _comparison(e: Evidence, rows: str, is_net: bool = False) -> list[str]:
    lines = [
        f"Treated means {str(e.treated)!r} ({e.n_treated:,} {rows}); "
        f"the control is {str(e.control)!r} ({e.n_control:,}). Intervals are 95%.",
        f"  Mean outcome: {number(e.mean_treated)} treated, {number(e.mean_control)} control; "
        f"plain difference {number(e.plain_difference, '+')}",
        f"  Average effect, doubly robust: {e.average}. {_VERDICTS[e.verdict]}",
    ]
    if needed := number_needed(e):
        lines.append(f"  {needed.capitalize()}.")
    if e.thin_overlap >= 0.005:
        lines.append(f"  The arms hardly overlap for {e.thin_overlap:.0%} of the patients.")
    p_value = p_of_variation(e)
    if e.varies:
        lines.append(f"  The effect varies between patients ({p_value}).")
    else:
        lines += [
            f"  No evidence that the effect varies between patients ({p_value}).",
            "  No subgroup is named"
            + ", and every patient gets the average effect" * (not is_net)
            + ".",
        ]
    uplift = ", ".join(
        f"{share:.0%}: {number(e.uplift[round(share * (len(e.uplift) - 1))].value, '+')}"
        for share in (0.25, 0.5, 0.75, 1)
    )
    policy = "Treating by the estimate" if e.varies else "Choosing patients all the same"
    lines += [
        f"  {policy}, on held-out patients ({e.share_chosen:.0%} treated):",
        f"    mean outcome {number(e.outcome_if_chosen)}, against {number(e.outcome_if_all)} for "
        f"treating all and {number(e.outcome_if_none)} for treating none",
        f"    gain over all {e.gain_over_all}, over none {e.gain_over_none}",
        f"    uplift, by the share treated: {uplift}",
    ]
    return lines + _subgroups(e)


def _subgroups(e: Evidence) -> list[str]:
    if not e.subgroups:
        return []
    rows = [["quarter", "effect", *e.profiles]]
    for at, effect in enumerate(e.subgroups):
        rows.append([str(at + 1), str(effect), *(number(v[at]) for v in e.profiles.values())])
    return [
        "  Held-out patients from the most to the least expected gain, with their means:",
        *_table(rows, "    "),
    ]
