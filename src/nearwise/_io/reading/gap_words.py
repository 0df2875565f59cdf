"""Settling whether NA is a gap or a label, such as North America, in a file's columns of text."""

import pyarrow as pa
import pyarrow.compute as pc

from nearwise._columns.parsing.text import GAP_WORDS, PADDING, Text, meant_as_labels
from nearwise._utils.messages import either, listing, warn


class GapWords:
    """An option decides; then the model, and then the column's other labels."""

    def __init__(self, keep: bool | None) -> None:
        self.keep = keep
        self.allowed: dict[str, set[str]] = {}  # by the model, or else by the first labels
        self.found: dict[str, set[str]] = {}  # the words that each column has kept so far
        self.guessed: set[str] = set()

    def restored(self, name: str, cells: Text, text: Text, subject: str, told: bool) -> Text:
        """``text``, the trimmed ``cells``, with the labels back that trimming took for gaps."""
        if self.keep is False or text.null_count == cells.null_count:
            return text
        if not self.keep and name not in self.allowed and text.null_count < len(text):
            self.allowed[name] = meant_as_labels(text.drop_null().unique()[:1000].to_pylist(), name)
            self.guessed |= set() if told else {name}
        if not (allowed := GAP_WORDS if self.keep else self.allowed.get(name)):
            return text
        cells = pc.utf8_trim(cells, PADDING)
        kept = pc.is_in(cells, pa.array(allowed, pa.string()))
        if not (words := set(cells.filter(kept).to_pylist())):
            return text
        if name in self.guessed and name not in self.found:
            warn(
                f"{subject}: {listing(sorted(words))} is read as a label, like "
                f"{listing(text.drop_null().unique()[:2].to_pylist())}. If it means missing, add "
                f"{either('keep_na=False', '--no-keep-na')}; if not, "
                f"{either('keep_na=True', '--keep-na')}."
            )
        self.found[name] = self.found.get(name, set()) | words
        return pc.if_else(kept, cells, text)
