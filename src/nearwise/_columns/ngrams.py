"""Texts in any script as TF-IDF vectors of their words and their runs of characters.

N-grams are known by their hashes, and only those of two rows or more are kept, so a model holds no
list of words. Stored models rely on every constant here.
"""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import Annotated, Self

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix

HASHES = 2**28  # of words, and as many again of runs
LONGEST = 100_000  # characters of a text that count
_BLOCK_CHARACTERS = 2**18
_BASE, _MIXER = np.uint64(1_000_003), np.uint64(0x9E3779B97F4A7C15)
# Vowel signs and the like, which are part of a word though \w does not match them.
_MARKS = "".join(c for c in map(chr, range(0x900, 0x1800)) if unicodedata.category(c)[0] == "M")
# Thai, Lao, Burmese, Khmer, Japanese and Chinese have no spaces, so each letter counts as a word.
_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_ACCENTS = re.compile(r"[\0\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")  # which writers leave out
WORD = re.compile(
    rf"(?:[{_UNSPACED}][{_MARKS}]*){{2}}|(?<!\w)(?:[^\W\d_{_UNSPACED}]|[{_MARKS}]){{2,}}(?!\d)"
)


@stored("ngrams")
@dataclass(frozen=True, eq=False)
class Ngrams:
    """Words and their pairs, then runs of characters within words, which forgive a misspelling."""

    hashes: Annotated[Array, "hashes: int[n]"]  # sorted; those of runs come after those of words
    idf: Annotated[Array, "idf: float[n]"]
    runs: Annotated[tuple[int, int], "runs"]  # their least and greatest length

    @classmethod
    def fit(cls, texts: list[str], counts: Array, most: int) -> tuple[Self, Matrix]:
        """The ``most`` commonest n-grams, and the texts' vectors. ``counts`` are their rows."""
        runs = (3, 5) if np.mean([len(text) for text in texts]) < 100 else (4, 4)
        found = _count(texts, runs)
        which, hashes = pd.factorize(found.indices, sort=True)
        rows = np.bincount(which, np.repeat(counts, np.diff(found.indptr)))
        kept = np.flatnonzero(rows >= min(2, rows.max(initial=0)))
        kept = np.sort(kept[np.argsort(-rows[kept], kind="stable")[:most]])
        idf = 1 + np.log((1 + counts.sum()) / (1 + rows[kept]))
        ngrams = cls(hashes[kept].astype(np.int32), idf.astype(np.float16), runs)
        return ngrams, ngrams.weigh(found)

    def count(self, texts: list[str]) -> Matrix:
        """How often each text has each hash: sparse, with sorted indices."""
        return _count(texts, self.runs)

    def weigh(self, found: Matrix) -> Matrix:
        """Counts as vectors. The words and the runs of a text each have a squared length of 1/2."""
        places = self._places.get_indexer(found.indices.astype(self.hashes.dtype, copy=False))
        known = np.flatnonzero(places >= 0)
        starts, places = np.searchsorted(known, found.indptr), places[known]
        values = (1 + np.log(found.data[known])) * self.idf[places]
        rows = np.repeat(np.arange(found.shape[0]), np.diff(starts))
        halves = 2 * rows + (found.indices[known] >= HASHES)
        values = values / np.sqrt(2 * np.bincount(halves, values**2))[halves]
        shape = found.shape[0], len(self.hashes)
        return sparse.csr_array((values.astype(np.float32), places, starts), shape)

    def rarity(self, words: list[str]) -> Array:
        """Each word's inverse document frequency; the greatest for one that is not known."""
        found = self.count(words)  # a word's own hash comes before those of its runs
        places = self._places.get_indexer(np.append(found.indices, -1)[found.indptr[:-1]])
        return np.append(self.idf, self.idf.max(initial=1))[places].astype(float)

    @cached_property
    def _places(self) -> pd.Index:
        places = pd.Index(self.hashes)
        places.get_indexer(self.hashes[:1])  # builds its table before threads share it
        return places


def _count(texts: list[str], runs: tuple[int, int]) -> Matrix:
    blocks = np.cumsum([min(len(text), LONGEST) + 1 for text in texts]) // _BLOCK_CHARACTERS
    edges = [0, *(np.flatnonzero(np.diff(blocks)) + 1).tolist(), len(texts)]
    found = [np.unique(_keys(texts[a:b], runs, a), return_counts=True) for a, b in pairwise(edges)]
    keys, counts = map(np.concatenate, zip(*found, strict=True))
    starts = np.searchsorted(keys, np.arange(len(texts) + 1) * 2 * HASHES)
    cells = counts.astype(np.float32), (keys % (2 * HASHES)).astype(np.int32), starts
    return sparse.csr_array(cells, (len(texts), 2 * HASHES))


def _keys(texts: list[str], runs: tuple[int, int], first: int) -> Array:
    """Each occurrence of an n-gram, as one number that holds its text's position and its hash."""
    plain = (_ACCENTS.sub("", unicodedata.normalize("NFKD", t[:LONGEST].lower())) for t in texts)
    whole = "".join(f"\0 {' '.join(text.split())} " for text in plain)
    whole = unicodedata.normalize("NFC", whole)
    points = np.frombuffer(whole.encode("utf-32-le", "replace"), np.uint32)
    rows = (np.cumsum(points == 0) + first - 1) * 2 * HASHES
    roles = np.zeros(points.max(initial=0) + 1, np.uint8)
    for point in np.flatnonzero(np.bincount(points)).tolist():
        roles[point] = _role(chr(point))
    role, points = roles[points], points.astype(np.uint64)

    before = np.append(0, role[:-1])
    opens = (role == 3) | ((role > 0) & (before == 0)) | ((role == 1) & (before == 3))
    inside = np.flatnonzero(role)
    starts = np.flatnonzero(opens[inside])
    place = np.arange(len(inside)) - starts[np.cumsum(opens[inside]) - 1]
    powers = np.full(place.max(initial=0) + 1, _BASE).cumprod()
    words, of_words = np.add.reduceat(points[inside] * powers[place], starts), rows[inside[starts]]
    pairs = (words[:-1] * _MIXER + words[1:])[together := of_words[:-1] == of_words[1:]]
    keys = [of_words + _hashed(words), of_words[1:][together] + _hashed(pairs)]

    hashes, is_within = points[:-1] * _BASE + points[1:], (points[:-1] > 0) & (points[1:] > 0)
    for length in range(3, runs[1] + 1):  # a run may start or end with a space, but hold none
        hashes = hashes[:-1] * _BASE + points[length - 1 :]
        is_within = is_within[:-1] & (points[length - 2 : -1] > ord(" "))
        if length >= runs[0]:
            keys.append((rows[: 1 - length] + HASHES + _hashed(hashes))[is_within])
    return np.concatenate(keys)


@cache
def _role(character: str) -> int:
    """0 between words, 1 for a letter or digit, 2 for a mark on one, 3 for a word of its own."""
    if character in _MARKS:
        return 2
    return 0 if not character.isalnum() else 3 if re.match(f"[{_UNSPACED}]", character) else 1


def _hashed(values: Array) -> Array:
    return np.asarray((values * _MIXER >> np.uint64(36)).view(np.int64))
