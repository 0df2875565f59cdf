"""The options by which ``neighbors`` and ``cohort`` choose among the cases."""

import functools
import re
from typing import Any

from nearwise._cli import options


def _where(given: tuple[str, ...]) -> dict[str, list[str]]:
    wanted: dict[str, list[str]] = {}
    for text in given:
        name, _, value = text.partition("=")
        if not name or not value:
            raise ValueError("Name a column and a value, such as ward=east.")
        wanted.setdefault(name, []).append(value)
    return wanted


def _shares(given: tuple[str, ...]) -> dict[str, float]:
    shares = {}
    for text in given:
        found = re.fullmatch(r"(.+)=(\d*\.?\d+)", text)
        shares[found[1] if found else text] = float(found[2]) if found else 0.5 / len(given)
    return shares


_filter = functools.partial(options.part_of, "filters")
# The command gets ``show``, and the rest as ``filters``: arguments of ``similar_cases``.
filters = options.several(
    options.columns("--show", help="Add this column of each case."),
    _filter(
        "--same",
        metavar="COL",
        multiple=True,
        help="Only cases with the query's value here. Repeatable.",
    ),
    _filter("--before", metavar="COL", help="Only cases that are earlier, by this column."),
    _filter(
        "--where",
        "among",
        metavar="COL=VALUE",
        multiple=True,
        callback=options.parsed_by(_where),
        help="Only cases with this value. Repeatable: values of one column are alternatives.",
    ),
    _filter(
        "--emphasize",
        metavar="COL[=SHARE]",
        multiple=True,
        callback=options.parsed_by(_shares),
        help="Give this column a share of the distance, whatever was learned. Repeatable. "
        "[default: they share a half]",
    ),
    _filter("--include-own", is_flag=True, help="Keep cases of the query's own ID and group."),
    _filter("--repeat-groups", is_flag=True, help="Let a group appear more than once."),
)


def compared(chosen: dict[str, Any]) -> list[str]:
    """The columns that the queries must have for these filters."""
    return [*chosen.get("same", ()), *filter(None, [chosen.get("before")])]
