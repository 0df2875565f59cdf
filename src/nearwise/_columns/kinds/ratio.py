"""Two or three numbers in one cell: a blood pressure of 120/80, or a size of 30x40x5."""

import re
from typing import Self

import numpy as np

from nearwise._columns.kinds.base import column_kind
from nearwise._columns.kinds.number import VectorEncoder
from nearwise._columns.parsing.codes import names_labels
from nearwise._columns.parsing.column import Column
from nearwise._utils.messages import listing, warn
from nearwise._utils.types import Array

_NUMBER, _MARK = r"(\d+(?:[.,]\d+)?)", r" ?(?:[/\\x×*:+'’–-]|over) ?"
_RATIO = re.compile(
    rf"(?i){_NUMBER}{_MARK}{_NUMBER}(?:{_MARK}{_NUMBER})?(?: ?[^\W\d]{{1,5}}(?: hg)?|[\"”])?"
)
# Case and telephone numbers are padded or long, and dates have three parts.
_NO_RATIO = re.compile(r"(?<![\d.,])0\d|^[^xX×]*\d{4}[^xX×]*$|\d{5}|[/:-][\d ]+[/:-]")


@column_kind
class RatioEncoder(VectorEncoder):
    kind, noun, reads_as = "ratio", "numbers such as 120/80", "category"

    @classmethod
    def claims(cls, column: Column) -> bool:
        if column.are_levels or names_labels(column.name):
            return False
        ratios = [label for label in column.labels[:1000] if _RATIO.fullmatch(label)]
        ratios = [label for label in ratios if not _NO_RATIO.search(label)]
        # A few bands such as 18-24 and 25-34 are better as categories.
        enough = 4 if any("/" in label for label in ratios) else 13
        return len(ratios) >= max(enough, 0.85 * min(1000, len(column.labels)) - 1)

    @classmethod
    def fit(cls, column: Column) -> Self:
        parts = _parts(column.labels)[column.codes]
        width = 2 + (np.isfinite(parts[:, 2]).sum() > np.isfinite(parts[:, 0]).sum() / 2)
        return cls(np.nanmedian(parts[:, :width], axis=0))

    def unknown(self, column: Column) -> list[str]:
        return [label for label in column.labels if not _RATIO.fullmatch(label)]

    def write(self, out: Array, column: Column) -> None:
        if strays := self.unknown(column):
            warn(
                f"Column {column.name!r} holds {self.noun}, but for {listing(strays)}: read as "
                "missing. Correct that."
            )
        parts = _parts(column.labels)[column.codes, : len(self.fill)]
        out[:] = np.where(np.isnan(parts), self.fill, parts)

    def quantities(self, width: int) -> Array:
        return np.ones(width, bool)


def _parts(labels: list[str]) -> Array:
    """(n_labels + 1, 3), with NaN for what a label lacks, and in the last row for a gap."""
    found = (_RATIO.fullmatch(label.replace(",", ".")) for label in (*labels, ""))
    return np.array([match.groups("nan") if match else ["nan"] * 3 for match in found], float)
