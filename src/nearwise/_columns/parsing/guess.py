"""Deciding whether a column of text holds numbers, dates, times or categories."""

import numpy as np
import pyarrow.compute as pc

from nearwise._columns.parsing.dates import DAY_NUMBER, read_dates
from nearwise._columns.parsing.marks import count_levels
from nearwise._columns.parsing.numbers import COMMA, LIMIT, POINT, read_numbers
from nearwise._columns.parsing.readings import Readings, Where
from nearwise._columns.parsing.text import BLANK_PATTERN, Text, matches, names_an_id
from nearwise._columns.parsing.times import are_times, read_times
from nearwise._utils.messages import either, warn

READERS = {"number": read_numbers, "date": read_dates, "time": read_times}
_FEW = 12


def guess(text: Text, subject: str, name: str, where: Where) -> tuple[str, Readings | None]:
    """The type of these trimmed cells, and their readings unless they are categories."""
    head = (text.drop_null() if text.null_count else text)[:1000]
    if not matches(head, r"\pN").any() and len(head) == 1000 and not _may_start_blank(head):
        return "category", None
    if _are_codes(text, name):
        return "category", None
    if _pass_for_numbers(text) and not len((readings := read_dates(text)).strays):
        return "date", readings
    for kind, read in READERS.items():
        readings = read(text)
        n_strays, n_read = len(readings.strays), int((~np.isnan(readings.under(None))).sum())
        if kind == "number" and (n_plain := count_levels(readings)) is not None:
            if n_plain and n_read > n_strays:
                limit = readings.shown(np.flatnonzero(matches(text, LIMIT))[:1], where)
                warn(
                    f"{subject} is read as categories: it mixes a few numbers with limits, such as "
                    f"{limit}. To read each limit as its number, name the column in "
                    f"{either('the types= of read_table', '--numeric')}."
                )
            break
        if n_read and kind == "time" and not are_times(readings):
            break
        if n_read and (not n_strays or (n_read > n_strays and _are_slips(readings, n_read))):
            return kind, readings
        if n_read > n_strays:
            first = readings.strays[0]
            warn(
                f"{subject} is read as categories: it mixes {kind}s with {n_strays} words, such as "
                f"{readings.cell(first)} in {where(first)}. If it holds {kind}s, correct those."
            )
            break
        if not matches(head, r"\pN").any() and not _may_start_blank(head):
            break
    return "category", None


def _pass_for_numbers(text: Text) -> bool:
    """Whether there may be dates such as 2024 Jan, or dates among a spreadsheet's 45322."""
    if not matches(text[:1000], rf"{DAY_NUMBER}|^\d{{4}} [A-Za-z]").any():
        return False
    return bool(matches(text, r"^\d+([-/.]\w+){2}|^\d{4} [A-Za-z]").any())


def decimal_option(*marks: str) -> str:
    """How to say which decimal mark a file has."""
    return " or ".join(either(f"decimal={mark!r}", f"--decimal {mark!r}") for mark in marks)


def _may_start_blank(head: Text) -> bool:
    """Whether these cells, such as "-", say nothing of the ones below them."""
    return bool(matches(head, BLANK_PATTERN).all())


def report_strays(readings: Readings, kind: str, subject: str, where: Where, told: bool) -> None:
    """Warn of words among numbers or dates, or refuse a column that holds little else.

    ``told`` is whether the kind is not a guess, but a model's or an option's.
    """
    strays = readings.strays
    if not len(strays):
        return
    shown = readings.shown(strays, where)
    most = len(strays) > (len(readings.text) - readings.text.null_count) / 2
    if most and told and kind == "number" and not len(read_dates(readings.text).strays):
        raise ValueError(
            f"{subject} should hold numbers, but has dates: {shown}. If the training table "
            "had a spreadsheet's day numbers there, format the column alike in both."
        )
    remedy = "" if told else f", or name the column in {either('categorical=', '--categorical')}"
    if most and len(strays) > 3:
        raise ValueError(f"{subject} should hold {kind}s, but has {shown}. Correct them{remedy}.")
    warn(f"{subject} holds {kind}s, but for {shown}: read as missing. Correct that{remedy}.")


def presume_decimal(readings: Readings, subject: str, where: Where) -> str | None:
    """The decimal mark of 56,000 or 1.234 where nothing else tells; None if it is a toss-up."""
    rows = readings.ambiguous()
    cells = readings.text.take(rows)
    commas, round_figures = matches(cells, COMMA), matches(cells, r"00\D*$").all()
    if round_figures and not commas.all():  # 56.000: programs do not write those zeros unasked
        return None
    if commas.any() and not round_figures:
        row = rows[commas.argmax()]
        warn(
            f"{subject}: the comma of {readings.cell(row)} in {where(row)} is taken to group "
            f"thousands. If it marks decimals, add {decimal_option(COMMA)}."
        )
    return POINT


def _are_codes(text: Text, name: str) -> bool:
    """Whether cells are labels, such as 007, that reading them as numbers would spoil."""
    head = text[:2000]
    if names_an_id(name) and not matches(head.drop_null(), r"^-?\d+(\.0)?$").all():
        return not matches(head, r"^-?\d*[.,]\d+$").any()
    if not (
        pc.starts_with(text, "0").true_count or (pc.max(pc.binary_length(head)).as_py() or 0) > 15
    ):
        return False
    digits = pc.ascii_is_decimal(text)
    if digits.false_count > digits.true_count / 4:
        return False
    text = text.filter(digits)
    widths = pc.binary_length(text).to_numpy()
    if len(widths) and widths.max() > 15:  # more digits than a float keeps
        return True
    padded = pc.starts_with(text, "0").to_numpy(zero_copy_only=False) & (widths > 1)
    if not padded.any():
        return False
    return names_an_id(name) or widths[padded].max() > 2 or len(text.unique()) == len(text)


def _are_slips(readings: Readings, n_read: int) -> bool:
    """Whether the words are mistakes, unlike the last level of 0, 1, 2, 3+ or codes like V45."""
    if len(readings.strays) <= max(1, n_read / 100):
        return True
    n_words = len(readings.text.take(readings.strays).unique())
    if n_words == len(readings.strays) and n_words <= n_read / 4:
        return True
    return n_words <= _FEW < len(readings.text.unique()) - n_words
