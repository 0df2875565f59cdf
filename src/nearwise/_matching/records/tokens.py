"""Rows as sparse sets of tokens, each token weighted by its rarity (TF-IDF)."""

import re
from collections.abc import Iterable
from functools import reduce
from operator import add
from typing import Any, NamedTuple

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


class Sets(NamedTuple):
    """Sets of tokens, one a row, and the weight of each set."""

    members: Any  # sparse, of booleans: (n_sets, n_tokens)
    totals: Array

    def shared(self, own: Array, other: "Sets", theirs: Array, weights: Array) -> Array:
        """The weight of what each of these sets has in common with each of those: (n_pairs,)."""
        from nearwise._matching.records import kernels

        one, two = ((part.indptr, part.indices) for part in (self.members, other.members))
        return np.asarray(kernels.shared_weight(one, two, np.column_stack([own, theirs]), weights))


class Tokens:
    """Those that are ``like`` others take from those the weights, and which fields are prose."""

    def __init__(self, fields: list[Field], like: "Tokens | None" = None) -> None:
        found = [_tokens(field.texts) for field in fields]
        self.keys = pd.Index(np.unique(np.concatenate([keys for own in found for _, keys in own])))
        cells = [
            {
                kind: self._members(*part, len(field.texts))
                for kind, part in zip(KINDS, own, strict=True)
            }
            for field, own in zip(fields, found, strict=True)
        ]

        def joined(kinds: Iterable[str], places: Iterable[int]) -> Any:
            return reduce(
                add, (cells[at][kind][fields[at].codes] for at in places for kind in kinds)
            )

        every = range(len(fields))
        self.short: list[int] = like.short if like else _short(fields)
        self.n_rows: int = like.n_rows if like else len(fields[0].codes)
        if like:
            self.counts: Array = np.append(like.counts, 0)[like.keys.get_indexer(self.keys)]
        else:
            self.counts = np.bincount(joined(KINDS, every).indices, minlength=len(self.keys))
        # A token that two rows share has been seen twice, even if one of them is new. It weighs 1.
        rarity = np.log((self.n_rows + 2) / np.maximum(self.counts, 2)) / np.log(
            self.n_rows / 2 + 1
        )
        self.weights = np.square(rarity, dtype=np.float32)
        self.cells = [{kind: self._sets(own[kind]) for kind in KINDS[:2]} for own in cells]
        self.joined = {kind: self._sets(joined([kind], self.short)) for kind in KINDS}
        self.terms = self._sets(joined(["words", "codes"], every))

    def _members(self, owners: Array, keys: Array, n_sets: int) -> Any:
        places = owners.astype(np.int32), self.keys.get_indexer(keys).astype(np.int32)
        return sparse.csr_array((np.ones(len(keys), bool), places), (n_sets, len(self.keys)))

    def _sets(self, members: Any) -> Sets:
        return Sets(members, members @ self.weights)


def trigrams(texts: Iterable[str]) -> tuple[Array, Array]:
    """The text that each trigram is in, and its key."""
    joined = "\n".join(["", *texts, ""]).replace("-", "")
    characters = np.frombuffer(joined.encode("utf-32-le"), np.uint32)
    wide, is_end = np.maximum(characters, ord(" ")).astype(np.uint64), characters == ord("\n")
    keys = (wide[:-2] << 42) | (wide[1:-1] << 21) | wide[2:]
    return (is_end.cumsum(dtype=np.int32) - 1)[1:-1][~is_end[1:-1]], keys[~is_end[1:-1]]


def _tokens(texts: Array) -> list[tuple[Array, Array]]:
    """The same for each of ``KINDS``. A word has one key whatever its kind."""
    found = [trigrams(texts)]
    codes = [_NOT_A_CODE.sub("", text) for text in texts]
    for own in (texts, codes, [_NOT_DIGITS.sub(" ", text) for text in texts]):
        *_, first, words, _ = split_words(own)
        found.append((np.repeat(np.arange(len(texts)), np.diff(first)), formal(words)))
    return found


def _short(fields: list[Field]) -> list[int]:
    """The fields that are not prose, or all of them if those have little to say."""
    lengths = [np.fromiter(map(len, field.texts), int)[field.codes] for field in fields]
    short = [at for at, own in enumerate(lengths) if own.sum() <= _LONG * np.count_nonzero(own)]
    enough = sum(lengths[at].mean() for at in short if fields[at].kind == "text") >= 20
    return short if enough else list(range(len(fields)))
