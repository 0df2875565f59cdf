"""A cohort's summary in words that can be read out."""

import math
import re
from typing import Any

import pandas as pd

from nearwise._metrics.table_estimator import Roles

_YES = {"1", "1.0", "true", "yes", "y"}
_PLAIN_NAMES = {"outcome", "target", "label", "class", "y", "status", "result"}
_DID = (  # the rest are things that were done to the cases
    "died|survived|recovered|relapsed|recurred|progressed|responded|failed|churned|defaulted|"
    "exited|resigned|passed|clicked|converted|improved"
)
_DEATH = {"dead", "death", "deceased", "died"}
_PEOPLE = r"patient|subject|participant|customer|client|employee|student|applicant|passenger|user"


def plural_noun(roles: Roles) -> str:
    """What the cases are, if the name of their ID or group says."""
    named = re.search(_PEOPLE, f"{roles.group} {roles.id}".casefold())
    return f"{named[0]}s" if named else "cases"


def opening(line: Any, noun: str, is_alone: bool) -> str:
    """Such as "Of these 80 patients like yours". ``line`` is a row of a summary."""
    kind = "row" if noun == "cases" else noun[:-1]
    name = f"{kind} {line.query_id}" if str(line.query_id).isdigit() else line.query_id
    cases = f"this one {noun[:-1]}" if line.n_cases == 1 else f"these {line.n_cases:,} {noun}"
    return f"Of {cases} like {'yours' if is_alone else name}"


def event_of(classes: Any, rarer: int) -> int:
    """Which of two classes to speak of: a yes or a death, or else the rarer."""
    named = [at for at, own in enumerate(classes) if str(own).casefold() in _YES | _DEATH]
    return named[0] if named else rarer


def had(outcome: Any, target: str) -> str:
    """The verb for a class: "died", "had diabetes", "had the outcome 'mild'"."""
    label = str(outcome).strip()
    is_flag = label.casefold() in _YES and target.casefold() not in _PLAIN_NAMES
    word = str(target if is_flag else label).replace("_", " ")
    if word.casefold() in _DEATH:
        return "died"
    if re.fullmatch(r"(?i)[a-z]{2,}ed", word):
        return word.casefold() if re.fullmatch(_DID, word.casefold()) else f"were {word.casefold()}"
    return f"had {word}" if is_flag else f"had {target} '{label}'"


def share_sentence(line: Any, start: str, verb: str) -> str:
    """For a line whose figures are shares."""
    observed, lower, upper = map(chance, (line.observed, line.lower, line.upper))
    text = f"{start}, {observed} {verb} ({lower} to {upper})"
    return _closed(line, text, chance(line.predicted))


def mean_sentence(line: Any, start: str, name: str) -> str:
    """For a line whose figures are numbers."""
    figures = "observed", "lower", "upper", "lower_quartile", "upper_quartile", "predicted"
    width = line.upper - line.lower
    mean, lower, upper, first, third, predicted = (
        _number(getattr(line, at), width) for at in figures
    )
    if line.n_cases == 1:
        return f"{start}, the {name} was {mean}. The model says {predicted}."
    text = f"{start}, the mean {name} was {mean} ({lower} to {upper})"
    return _closed(line, f"{text}, and half lay between {first} and {third}", predicted)


def by_query(summary: pd.DataFrame, n_queries: int) -> list[list[Any]]:
    """Each query's lines. IDs may repeat, so they are told apart by position."""
    lines = list(summary.itertuples(index=False))
    step = len(lines) // max(1, n_queries)
    return [lines[at * step : (at + 1) * step] for at in range(n_queries)]


def _closed(line: Any, text: str, predicted: str) -> str:
    if not line.n_cases:
        return f"No case can stand beside {line.query_id}. The model says {predicted}."
    verdict = "" if line.agrees else ", which lies outside that"
    return f"{text}. The model says {predicted}{verdict}."


def chance(share: float) -> str:
    """A probability for one person: in whole percent, unless it is near an end."""
    if 0 < (edge := min(share, 1 - share)) < 0.0005:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.{int(0 < edge < 0.01)}%}"


def _number(value: float, width: float) -> str:
    """To two digits of an interval's ``width``, or failing that to four of its own."""
    size = width if width > 1e-9 * abs(value) else abs(value) / 100
    return f"{value:,.{max(0, 1 - math.floor(math.log10(size))) if size > 0 else 0}f}"
