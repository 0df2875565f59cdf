"""Rows as sparse sets of tokens, each token weighted by its rarity (TF-IDF)."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise._matching.records.cells import formal, split_words
from nearwise._matching.records.fields import Field
from nearwise._utils.types import Array

# Three characters in a row; runs of letters and digits; words that hold a digit, without their
# punctuation, as model numbers do; and runs of digits.
KINDS = ("grams", "words", "codes", "digits")
_NOT_A_CODE, _NOT_DIGITS = re.compile(r"-|(?<!\S)[^\d\s]+(?!\S)"), re.compile(r"\D+")
_LONG = 120  # characters in a mean cell: such prose would drown the other columns


class Tokens:
    """Those that are ``like`` others take from those the weights, and which fields are prose."""

    def __init__(self, fields: list[Field], like: "Tokens | None" = None) -> None:
        self.short: list[int] = like.short if like else _short(fields)
        self.n_rows: int = like.n_rows if like else len(fields[0].codes)
        found = [(field, _tokens(field.texts)) for field in fields]
        keys = [keys for _, own in found for _, keys in own.values()]
        self.keys = pd.Index(np.unique(np.concatenate(keys)))
        held = [{kind: self._held(field, *own[kind]) for kind in KINDS} for field, own in found]
        # By kind, of the fields that are not prose; and by its position, each field's trigrams.
        self.sets: dict[Any, Any] = {own: sum(held[at][own] for at in self.short) for own in KINDS}
        self.sets |= {at: own["grams"] for at, own in enumerate(held)}
        if like:
            self.counts: Array = like.counts[np.append(like.keys.get_indexer(self.keys), -1)]
        else:
            anywhere: Any = sum(part for own in held for part in own.values())
            self.counts = anywhere.sum(axis=0)
        # A token that two rows share has been seen twice, even if one of them is new. It weighs 1.
        rarity = np.log((self.n_rows + 2) / np.maximum(self.counts, 2))
        self.weights = np.square(rarity / np.log(self.n_rows / 2 + 1), dtype=np.float32)
        self.totals = {kind: own @ self.weights for kind, own in self.sets.items()}

    def overlap(self, kind: str | int, ends: Array) -> tuple[Array, Array, Array]:
        """The weights of what pairs of rows share, of the lesser set, and of the greater.

        The first is NaN where a set is empty.
        """
        first, second = (self.sets[kind][rows] for rows in ends.T)
        less, more = np.sort(self.totals[kind][ends]).T
        return np.where(less > 0, (first * second) @ self.weights, np.nan), less, more

    def _held(self, field: Field, values: Array, keys: Array) -> Any:
        """(n_rows, n_tokens + 1) booleans. No row holds the last, which is any unknown token."""
        places = values.astype(np.int32), self.keys.get_indexer(keys).astype(np.int32)
        shape = len(field.texts), len(self.keys) + 1
        return sparse.csr_array((np.ones(len(keys), bool), places), shape)[field.codes]


def trigrams(texts: Iterable[str]) -> tuple[Array, Array]:
    """The text that each trigram is in, and its key."""
    joined = "\n".join(["", *texts, ""]).replace("-", "")
    characters = np.frombuffer(joined.encode("utf-32-le"), np.uint32)
    wide, is_end = np.maximum(characters, ord(" ")).astype(np.uint64), characters == ord("\n")
    keys = (wide[:-2] << 42) | (wide[1:-1] << 21) | wide[2:]
    return (is_end.cumsum(dtype=np.int32) - 1)[1:-1][~is_end[1:-1]], keys[~is_end[1:-1]]


def _tokens(texts: Array) -> dict[str, tuple[Array, Array]]:
    """The same for each of ``KINDS``. A word has one key whatever its kind."""
    found = {"grams": trigrams(texts)}
    codes = [_NOT_A_CODE.sub("", text) for text in texts]
    digits = [_NOT_DIGITS.sub(" ", text) for text in texts]
    for kind, own in (("words", texts), ("codes", codes), ("digits", digits)):
        *_, first, words, _ = split_words(own)
        found[kind] = np.repeat(np.arange(len(texts)), np.diff(first)), formal(words)
    return found


def _short(fields: list[Field]) -> list[int]:
    """The fields that are not prose, or all of them if those have little to say."""
    lengths = [np.fromiter(map(len, field.texts), int)[field.codes] for field in fields]
    short = [at for at, own in enumerate(lengths) if own.sum() <= _LONG * np.count_nonzero(own)]
    enough = sum(lengths[at].mean() for at in short if fields[at].kind == "text") >= 20
    return short if enough else list(range(len(fields)))
