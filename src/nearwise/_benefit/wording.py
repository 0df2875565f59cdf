"""The result in words, with what it assumes."""

import textwrap
from dataclasses import dataclass
from typing import Annotated, Any

from nearwise._benefit.evidence import Evidence, number
from nearwise._utils.schema import stored

_SHARED = (
    "Every column was measured before treatment, and one patient's treatment does not change "
    "another's outcome. An estimate is the mean effect among patients like this one, not what "
    "will happen to them."
)
ASSUMPTIONS = {
    "randomized": f"The arms were drawn at random, with the same chances for all. {_SHARED}",
    "known": f"The propensities given are the true chances of treatment. {_SHARED}",
    "estimated": (
        "The chances of treatment were estimated, so the columns must hold everything that bears "
        "on both treatment and outcome (no hidden confounding), and every kind of patient must "
        "occur in each arm (overlap). No data can confirm the first, but randomizing ensures both. "
        f"{_SHARED}"
    ),
}


@stored("protocol")
@dataclass(frozen=True)
class Protocol:
    """What a fit was told of its study."""

    design: Annotated[str, "design"]  # a key of ASSUMPTIONS
    better: Annotated[str, "better"]
    event: Annotated[Any, "event"]  # the outcome that counts as 1, if they are words

    @property
    def sign(self) -> int:
        """1 if a higher outcome is better, else -1."""
        return 1 if self.better == "higher" else -1


def describe(evidence: list[Evidence], protocol: Protocol) -> str:
    """A paragraph for each treatment, then the assumptions."""
    design, better, event = protocol.design, protocol.better, protocol.event
    counted = "" if event is None else f" It is 1 for {str(event)!r}, and 0 otherwise."
    lines = [f"A {better} outcome is better.{counted}"]
    for one in evidence:
        lines += ["", *_comparison(one)]
    assumptions = textwrap.wrap(f"Assumptions: {ASSUMPTIONS[design]}", 96)
    return "\n".join([*lines, "", *assumptions])


def _comparison(e: Evidence) -> list[str]:
    lines = [
        f"Treated means {str(e.treated)!r} ({e.n_treated:,} patients); "
        f"the control is {str(e.control)!r} ({e.n_control:,}). Intervals are 95%.",
        f"  Mean outcome: {number(e.mean_treated)} treated, {number(e.mean_control)} control; "
        f"plain difference {number(e.plain_difference, '+')}",
        f"  Average effect, doubly robust: {e.average}. {_verdict(e)}",
    ]
    if e.thin_overlap >= 0.005:
        lines.append(f"  The arms hardly overlap for {e.thin_overlap:.0%} of the patients.")
    p_value = "p < 0.001" if e.p_value < 0.001 else f"p = {e.p_value:.2g}"
    if e.varies:
        lines.append(f"  The effect varies between patients ({p_value}).")
    else:
        lines += [
            f"  No evidence that the effect varies between patients ({p_value}).",
            "  No subgroup is named, and every patient gets the average effect.",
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


def _verdict(e: Evidence) -> str:
    gain = e.uplift[-1]
    if gain.lower <= 0 <= gain.upper:
        return "It may be nil."
    return f"The treatment {'helps' if gain.value > 0 else 'harms'} on average."


def _subgroups(e: Evidence) -> list[str]:
    if not e.subgroups:
        return []
    rows = [["quarter", "effect", *e.profiles]]
    for at, effect in enumerate(e.subgroups):
        rows.append([str(at + 1), str(effect), *(number(v[at]) for v in e.profiles.values())])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["    " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return [
        "  Held-out patients from the most to the least expected gain, with their means:",
        *table,
    ]
