"""Reading a column of text as numbers, dates or times, be it a file's or a frame's."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearwise._columns.parsing import dates
from nearwise._columns.parsing.codes import are_codes
from nearwise._columns.parsing.convention import Convention
from nearwise._columns.parsing.dates import DAY_NUMBER, read_dates
from nearwise._columns.parsing.marks import Marks, count_levels
from nearwise._columns.parsing.numbers import COMMA, LIMIT, POINT, read_numbers, read_plain_numbers
from nearwise._columns.parsing.readings import Readings, Where
from nearwise._columns.parsing.text import (
    BLANK_PATTERN,
    FLAGS,
    NO_ANSWER,
    Text,
    are_flags,
    fold,
    matches,
)
from nearwise._columns.parsing.ticks import separators_of
from nearwise._columns.parsing.times import are_times, read_times
from nearwise._utils.messages import either, warn

READERS = {"number": read_numbers, "date": read_dates, "time": read_times}
_FEW = 12
# It spares most columns of labels the readers, whose patterns take long to compile.
_MAY_BE_A_VALUE = (
    r"(?i)^([^a-z]|[qt]\d|[a-z]{1,2}\$|usd|eur|gbp|chf|jpy|cad|aud|inr|sek|kr|zł|less|more|greater|"
    r"under|over|below|above|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|"
    r"sat|sun).*[\d０-９]|^[\d０-９]|^(noon|midnight|-?inf)"
)
# A step of a scale with its label, as survey programs export it: 5 = agree, 1 (low), [0] none.
_LABELLED = r"^[(\[]?(-?\d+)(?: ?[=:] ?| [-–] |[.)\]] | ?\()\pL[^\d]*$"


class Parser:
    """Reads one column a block at a time. What the first block shows holds for the rest."""

    def __init__(self, name: str, subject: str, kind: str | None, convention: Convention) -> None:
        self.name, self.subject, self.kind, self.convention = name, subject, kind, convention
        self.is_guess = kind is None
        self.is_in_utc = False  # whether its cells say so
        self.marks = Marks(subject)

    def read_plain(self, cells: Text, where: Where) -> Readings | None:
        """The short way for numbers as programs write them, which need no trimming. Else None."""
        if self.kind not in (None, "number") or not (readings := read_plain_numbers(cells)):
            return None
        if self.kind is None and (not readings.n_read or are_codes(cells, self.name)):
            return None
        self.kind = "number"
        return replace(readings, where=where)

    def read(self, text: Text, where: Where) -> Readings | None:
        """The values of trimmed cells, or None if they are categories."""
        readings = None
        if self.kind is None:
            self.kind, readings = self._guess(text, where)
        if self.kind not in READERS:
            return None
        readings = readings or self._read_as(self.kind, text, where)
        self._report_strays(readings)
        if self.kind == "number":
            return self.marks.checked(readings)
        return self._on_clock(self._in_century(readings))

    def _read_as(self, kind: str, text: Text, where: Where) -> Readings:
        readings = READERS[kind](text)
        # Labels alone are categories.
        if kind == "number" and len(readings.strays) and (readings.n_read or not self.is_guess):
            cells = readings.distinct
            bare = pc.replace_substring_regex(cells, _LABELLED, r"\1")
            bare = pc.if_else(matches(cells, _LABELLED) & matches(cells, NO_ANSWER), "-", bare)
            if self.convention.is_flag:
                bare = pa.array([FLAGS.get(fold(cell), cell) for cell in bare.to_pylist()])
            if not bare.equals(cells):
                readings = read_numbers(bare.take(pc.index_in(text, cells)))
        return replace(readings, where=where)

    def _guess(self, text: Text, where: Where) -> tuple[str, Readings | None]:
        known = text.drop_null()
        sample = known.take(np.arange(0, len(known), len(known) // 500 + 1))
        sample = sample.filter(~matches(sample, BLANK_PATTERN))
        if matches(sample, _MAY_BE_A_VALUE).sum() < len(sample) / 4 or are_codes(text, self.name):
            return "category", None
        if _pass_for_numbers(text) and not len(read_dates(text).strays):
            return "date", None
        is_joined = matches(sample, r"^\d+[-/:]\d").sum() > 0.9 * len(sample)  # so no number
        for kind in list(READERS)[int(is_joined) :]:
            readings = self._read_as(kind, text, where)
            n_strays, n_read = len(readings.strays), readings.n_read
            if kind == "number" and self._are_levels(readings):
                break
            if n_read and kind == "time" and not are_times(readings):
                break
            if n_read and (not n_strays or (n_read > n_strays and _are_slips(readings, n_read))):
                return kind, readings
            if n_read > n_strays:
                warn(
                    f"{self.subject} is read as categories: it mixes {kind}s with {n_strays} "
                    f"words, such as {readings.shown(readings.strays[:1])}. If it holds "
                    f"{kind}s, correct those."
                )
                break
        return "category", None

    def _are_levels(self, readings: Readings) -> bool:
        """Whether the numbers are among labels: 1 beside True, 401 beside 250;428, or <5 and 5+."""
        if readings.n_read and len(readings.strays):
            labels = readings.distinct[:2000].to_pylist()
            if are_flags(labels) or (len(readings.strays) > 2 and separators_of(labels)):
                return True
        n_plain = count_levels(readings)
        if n_plain and readings.n_read > len(readings.strays):
            limit = readings.shown(np.flatnonzero(matches(readings.text, LIMIT))[:1])
            warn(
                f"{self.subject} is read as categories: it mixes a few numbers with limits, such "
                f"as {limit}. To read each limit as its number, name the column in "
                f"{either('the types= of read_table', '--numeric')}."
            )
        return n_plain is not None

    def _report_strays(self, readings: Readings) -> None:
        """Warn of words among numbers or dates, or refuse a column that holds little else."""
        if not len(strays := readings.strays):
            return
        subject, kind, shown = self.subject, self.kind, readings.shown(strays)
        most = len(strays) > (len(readings.text) - readings.text.null_count) / 2
        if most and kind == "number" and not len(read_dates(readings.text).strays):
            raise ValueError(
                f"{subject} should hold numbers, but has dates: {shown}. If the training table "
                "had a spreadsheet's day numbers there, format the column alike in both."
            )
        remedy = f", or name the column in {either('categorical=', '--categorical')}"
        remedy *= self.is_guess
        if most and len(strays) > 3:
            raise ValueError(
                f"{subject} should hold {kind}s, but has {shown}. Correct them{remedy}."
            )
        warn(f"{subject} holds {kind}s, but for {shown}: read as missing. Correct that{remedy}.")

    def _in_century(self, readings: Readings) -> Readings:
        values = readings.under(None)
        short = readings.each(dates.has_two_digit_year, False) & ~np.isnan(values)
        if not short.any():
            return readings
        if (last := self.convention.last_year) is None:
            last, is_doubtful = dates.settle_century(dates.years_of(values[short]), self.name)
            self.convention = replace(self.convention, last_year=last)
            if is_doubtful:
                years = dates.years_of(dates.up_to_year(values[short], last))
                warn(
                    f"{self.subject} has two-digit years, such as "
                    f"{readings.shown(np.flatnonzero(short)[:1])}, which are read as "
                    f"{years.min()} to {years.max()}. If that is wrong, write four digits."
                )
        return readings.mapped(lambda own: np.where(short, dates.up_to_year(own, last), own))

    def _on_clock(self, readings: Readings) -> Readings:
        """Dates with their offsets from UTC, and times on the clock of the model's zone, if any."""
        offsets, zone = readings.each(dates.zone_offsets, np.nan), self.convention.zone
        if (unzoned := np.isnan(offsets)).all():
            return readings
        offsets[unzoned] = 0
        self.is_in_utc |= zone is None and not offsets.any()
        if zone and self.kind == "time":
            return readings.mapped(lambda own: (own - offsets / dates.DAY) % 1)
        if zone:
            offsets = np.where(unzoned, 0, dates.offsets_in(zone, readings.under(None)))
        return replace(readings, offsets=offsets) if self.kind == "date" else readings


def _pass_for_numbers(text: Text) -> bool:
    """Whether there may be dates such as 2024 Jan, or dates among a spreadsheet's 45322."""
    if not matches(text[:1000], rf"{DAY_NUMBER}|^\d{{4}} [A-Za-z]").any():
        return False
    return bool(matches(text, r"^\d+([-/.]\w+){2}|^\d{4} [A-Za-z]").any())


def decimal_option(*marks: str) -> str:
    """How to say which decimal mark a file has."""
    return " or ".join(either(f"decimal={mark!r}", f"--decimal {mark!r}") for mark in marks)


def presume_decimal(readings: Readings, subject: str) -> str | None:
    """The decimal mark of 56,000 or 1.234 where nothing else tells; None if it is a toss-up."""
    rows = readings.ambiguous()
    cells = readings.text.take(rows)
    commas, round_figures = matches(cells, COMMA), matches(cells, r"00\D*$").all()
    if round_figures and not commas.all():  # 56.000: programs do not write those zeros unasked
        return None
    sizes = np.abs(readings.under(POINT))
    if not commas.any() and (np.delete(sizes, rows) > max(99, 2 * np.median(sizes[rows]))).any():
        return None  # 1.838 beside 403
    if commas.any() and not round_figures:
        cell = readings.shown(rows[commas][:1])
        warn(
            f"{subject}: the comma of {cell} is taken to group thousands. If it marks decimals, "
            f"add {decimal_option(COMMA)}."
        )
    return POINT


def _are_slips(readings: Readings, n_read: int) -> bool:
    """Whether the words are mistakes, unlike the last level of 0, 1, 2, 3+ or codes like V45."""
    if len(readings.strays) <= max(1, n_read / 100):
        return True
    n_words = len(readings.text.take(readings.strays).unique())
    if n_words == len(readings.strays) and n_words <= n_read / 4:
        return True
    return n_words <= _FEW < len(readings.text.unique()) - n_words
