"""Filling the templates that the report, the judging page and the explorer share."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from nearwise._report import drawing
from nearwise._report.blocks import Section

# Controls and lone surrogates cannot be shown; an override would turn our own words round.
_UNSHOWABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def render(template: str, **values: Any) -> str:
    """A template, named by its path in the package, with every string of ``values`` escaped."""
    return _UNSHOWABLE.sub("\ufffd", _environment().get_template(template).render(values))


def report_page(
    title: str, about: str, sections: Sequence[Section | None], *, holds_rows: bool = False
) -> bytes:
    """One file of HTML, with no script and nothing to fetch. It opens with the findings."""
    values = {"title": title, "about": about, "sections": list(filter(None, sections))}
    return render("_report/templates/report.html", holds_rows=holds_rows, **values).encode()


@cache
def _environment() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("nearwise", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"drawn": drawing.drawn, "kind": lambda block: type(block).__name__}
    return environment
