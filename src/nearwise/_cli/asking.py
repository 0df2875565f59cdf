"""The option that says what a predictor is tested on."""

from nearwise._cli.options import date

__all__ = ["date"]
