"""The options that say what a predictor is asked, or is tested on."""

from contextlib import suppress
from typing import Any

import click

from nearwise._cli.options import PROBABILITY


def _threshold(_context: Any, _option: Any, given: str | None) -> tuple[str, float] | None:
    if given is None:
        return None
    name, _, number = given.rpartition("=")
    with suppress(click.BadParameter):
        if name and (probability := PROBABILITY(number)) >= 0:  # which NaN is not
            return name, probability
    raise click.BadParameter(
        "Name a class and a probability from 0 to 1, such as yes=0.3 or yes=30%."
    )


threshold = click.option(
    "--threshold",
    metavar="CLASS=P",
    callback=_threshold,
    help="Predict CLASS where its probability is at least P, and only there.",
)


horizons = click.option(
    "--horizon",
    "horizons",
    metavar="T",
    type=float,
    multiple=True,
    help="For censored times: give the chance of the event by this time. Repeatable. "
    "[default: a round time within follow-up]",
)


date = click.option(
    "--date",
    metavar="COL",
    help="When each row was recorded. Scores and calibration then use later rows than are learned.",
)
