"""Keeping a column's labels alike from block to block: what NA means, and how each is spelled."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearwise._columns.parsing.guess import Parser
from nearwise._columns.parsing.text import (
    PADDING,
    Text,
    commonest_spellings,
    distinct,
    is_free_text,
    meant_as_labels,
)
from nearwise._utils.messages import either, listing, warn

_MAX_SPELLINGS = 10_000  # a column with more is IDs or free text, and stays as it was typed


class Labels:
    """``allowed`` are the words such as NA that are labels. If None, the first labels decide."""

    def __init__(self, parser: Parser, allowed: Collection[str] | None) -> None:
        self.name, self.subject, self.allowed = parser.name, parser.subject, allowed
        self.is_guess = allowed is None and parser.is_guess
        self.found: set[str] = set()  # those that have occurred
        self.spellings: list[str] | None = []  # None for free text

    def restored(self, cells: Text, text: Text) -> Text:
        """``text``, the trimmed ``cells``, with the labels back that trimming took for gaps."""
        if self.allowed is None and cells.null_count < text.null_count < len(text):
            self.allowed = meant_as_labels(text.unique().drop_null()[:1000].to_pylist(), self.name)
        if not self.allowed or text.null_count == cells.null_count:
            return text
        cells = pc.utf8_trim(cells, PADDING)
        kept = pc.is_in(cells, pa.array(self.allowed, pa.string()))
        words = set(cells.filter(kept).to_pylist())
        if words and self.is_guess and not self.found:
            warn(
                f"{self.subject}: {listing(sorted(words))} is read as a label, like "
                f"{listing(text.unique().drop_null()[:2].to_pylist())}. If it means missing, add "
                f"{either('keep_na=False', '--no-keep-na')}; if not, "
                f"{either('keep_na=True', '--keep-na')}."
            )
        self.found |= words
        return pc.if_else(kept, cells, text)

    def unified(self, text: Text) -> Text:
        """Yes beside yes: all take the commonest spelling of the block that first had one."""
        (codes, cells), known = distinct(text), self.spellings
        if known == [] and is_free_text(cells[:1000].to_pylist(), len(text) - text.null_count):
            known = self.spellings = None
        if known is None or max(len(cells), len(known)) > _MAX_SPELLINGS:
            return text
        labels = cells.to_pylist()
        counts = np.bincount(codes + 1)[1:] - np.arange(len(labels)) / len(text)  # ties: the first
        counts = np.append(counts, [np.inf] * len(known))
        unified = commonest_spellings(labels + known, counts, self.name)
        unified, self.spellings = unified[: len(labels)], list(dict.fromkeys(unified))
        return text if unified == labels else pc.take(unified, pa.array(codes, mask=codes < 0))
