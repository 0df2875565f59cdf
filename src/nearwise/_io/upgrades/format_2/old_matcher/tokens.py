"""The tokens of many texts at once, each as a 64-bit key."""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
import pandas as pd

from nearwise._matching.records.nicknames import NICKNAMES
from nearwise._utils.types import Array

# Three characters in a row; runs of letters and digits; words that hold a digit, without their
# punctuation, as model numbers do; runs of digits; and the whole text without spaces.
KINDS = ("grams", "words", "codes", "digits", "whole")

_FACTORS = np.random.default_rng(0).integers(2**63, size=4099, dtype=np.uint64) * 2 + 1
_END, _SPACE, _MARK, _ZERO = map(ord, "\n -0")


def tokens(texts: Array) -> Iterator[tuple[Array, Array]]:
    """For each of ``KINDS``: the text that each token is in, and its key.

    A word has one key whatever its kind, and whatever zeros lead it.
    """
    characters = _characters(texts)
    squeezed = characters[characters != _MARK]
    yield _grams(squeezed)
    owners, keys, _ = _runs(characters, characters >= _ZERO)
    names, formal = _nicknames()
    found = names.get_indexer(keys)
    yield owners, np.where(found < 0, keys, formal[found])
    owners, keys, has_digit = _runs(squeezed, squeezed >= _ZERO)
    yield owners[has_digit], keys[has_digit]
    yield _runs(characters, _is_digit(characters))[:2]
    solid = squeezed[squeezed != _SPACE]
    yield _runs(solid, solid != _END)[:2]


def _characters(texts: Iterable[str]) -> Array:
    return np.frombuffer("\n".join(["", *texts, ""]).encode("utf-32-le"), np.uint32)


@cache
def _nicknames() -> tuple[pd.Index, Array]:
    """The keys of first names, and for each that of the first of its group."""
    characters = _characters(map(" ".join, NICKNAMES))
    groups, keys, _ = _runs(characters, characters >= _ZERO)
    return pd.Index(keys), keys[np.searchsorted(groups, groups)]


def _is_digit(characters: Array) -> Array:
    return (characters >= _ZERO) & (characters < _ZERO + 10)


def _owners(characters: Array) -> Array:
    return np.cumsum(characters == _END, dtype=np.int32) - 1


def _grams(characters: Array) -> tuple[Array, Array]:
    wide = np.maximum(characters, _SPACE).astype(np.uint64)
    keys = (wide[:-2] << 42) | (wide[1:-1] << 21) | wide[2:]
    inside = characters[1:-1] != _END
    return _owners(characters)[1:-1][inside], keys[inside]


def _runs(characters: Array, inside: Array) -> tuple[Array, Array, Array]:
    """For each run of characters that are ``inside``: its text, its key, and if it has a digit."""
    edges = np.flatnonzero(np.diff(inside)) + 1
    starts, lengths = edges[::2], edges[1::2] - edges[::2]
    kept, ends = characters[inside], np.cumsum(lengths)
    # Places count from the end, and "0" adds nothing, so 007 is 7.
    places = (np.repeat(ends, lengths) - np.arange(len(kept))) % len(_FACTORS)
    keys = np.add.reduceat((kept - _ZERO) * _FACTORS[places], ends - lengths)
    has_digit = np.logical_or.reduceat(_is_digit(kept), ends - lengths)
    return _owners(characters)[starts], keys, has_digit
