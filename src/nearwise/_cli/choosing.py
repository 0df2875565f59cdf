"""The options by which ``neighbors`` and ``cohort`` choose among the cases."""

import functools
import re
from collections.abc import Callable
from typing import Any

import click


def _where(_context: Any, _option: Any, given: tuple[str, ...]) -> dict[str, list[str]]:
    wanted: dict[str, list[str]] = {}
    for text in given:
        name, _, value = text.partition("=")
        if not name or not value:
            raise click.BadParameter("Name a column and a value, such as ward=east.")
        wanted.setdefault(name, []).append(value)
    return wanted


def _shares(_context: Any, _option: Any, given: tuple[str, ...]) -> dict[str, float]:
    shares = {}
    for text in given:
        found = re.fullmatch(r"(.+)=(\d*\.?\d+)", text)
        shares[found[1] if found else text] = float(found[2]) if found else 0.5 / len(given)
    return shares


_OPTIONS = (
    click.option(
        "--show", metavar="COL", multiple=True, help="Add this column of each case. Repeatable."
    ),
    click.option(
        "--same",
        metavar="COL",
        multiple=True,
        help="Only cases with the query's value here. Repeatable.",
    ),
    click.option("--before", metavar="COL", help="Only cases that are earlier, by this column."),
    click.option(
        "--where",
        metavar="COL=VALUE",
        multiple=True,
        callback=_where,
        help="Only cases with this value. Repeatable: values of one column are alternatives.",
    ),
    click.option(
        "--emphasize",
        metavar="COL[=SHARE]",
        multiple=True,
        callback=_shares,
        help="Give this column a share of the distance, whatever was learned. Repeatable. "
        "[default: they share a half]",
    ),
    click.option("--include-own", is_flag=True, help="Keep cases of the query's own ID and group."),
    click.option("--repeat-groups", is_flag=True, help="Let a group appear more than once."),
)


def filters(command: Callable[..., None]) -> Callable[..., None]:
    """Add these options. The command gets ``show``, and the rest as ``filters``."""

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        names = "same", "before", "where", "emphasize", "include_own", "repeat_groups"
        chosen = {name.replace("where", "among"): own for name in names if (own := given.pop(name))}
        command(filters=chosen, **given)

    return functools.reduce(lambda inner, option: option(inner), reversed(_OPTIONS), gathered)


def compared(chosen: dict[str, Any]) -> list[str]:
    """The columns that the queries must have for these filters."""
    return [*chosen.get("same", ()), *filter(None, [chosen.get("before")])]
