"""Texts as TF-IDF vectors of their words and their runs of characters.

N-grams are known by their hashes, and only those of two texts or more are kept, so a model holds no
list of words.
"""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from scipy import sparse

from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix

_HASHES = 2**28
LONGEST = 5000  # characters of a text that count


@stored("ngrams")
@dataclass(frozen=True, eq=False)
class Ngrams:
    """Words and their pairs, then runs of characters within words, which forgive a misspelling."""

    hashes: Annotated[Array, "hashes: int[n]"]  # sorted; those of runs come after those of words
    idf: Annotated[Array, "idf: float[n]"]
    runs: Annotated[tuple[int, int], "runs"]  # their least and greatest length
    longest: Annotated[int, "longest"] = LONGEST

    @classmethod
    def fit(cls, texts: list[str], counts: Array, most: int) -> tuple[Self, Matrix]:
        """The ``most`` commonest n-grams, and the texts' vectors. ``counts`` are their rows."""
        runs = (3, 5) if np.mean([len(text) for text in texts]) < 100 else (4, 4)
        found = _count(texts, runs, LONGEST)
        hashes, which = np.unique(found.indices, return_inverse=True)
        rows = np.bincount(which, np.repeat(counts, np.diff(found.indptr)))
        kept = np.flatnonzero(rows >= min(2, rows.max(initial=0)))
        kept = np.sort(kept[np.argsort(-rows[kept], kind="stable")[:most]])
        idf = 1 + np.log((1 + counts.sum()) / (1 + rows[kept]))
        ngrams = cls(hashes[kept].astype(np.int32), idf.astype(np.float16), runs)
        return ngrams, ngrams.weigh(found)

    def transform(self, texts: list[str]) -> Matrix:
        """(n_texts, n_ngrams), sparse."""
        return self.weigh(_count(texts, self.runs, self.longest))

    def rarity(self, words: list[str]) -> Array:
        """Each word's inverse document frequency; the greatest for one that is not known."""
        found = _count(words, self.runs, self.longest)
        hashes = found.indices[
            found.indptr[:-1]
        ]  # a word's own hash comes before those of its runs
        places = np.searchsorted(self.hashes, hashes)
        known = np.append(self.hashes, -1)[places] == hashes
        return np.where(known, np.append(self.idf, 0)[places], self.idf.max(initial=1)).astype(
            float
        )

    def weigh(self, found: Matrix) -> Matrix:
        """The words and the runs of a text each have a squared length of one half."""
        places = np.searchsorted(self.hashes, found.indices)
        known = np.append(self.hashes, -1)[places] == found.indices
        rows, places = (
            np.repeat(np.arange(found.shape[0]), np.diff(found.indptr))[known],
            places[known],
        )
        values = (1 + np.log(found.data[known])) * self.idf[places]
        halves = 2 * rows + (found.indices[known] >= _HASHES)
        values = values / np.sqrt(2 * np.bincount(halves, values**2))[halves]
        shape = found.shape[0], len(self.hashes)
        return sparse.csr_array((values.astype(np.float32), (rows, places)), shape=shape)


def _count(texts: list[str], runs: tuple[int, int], longest: int) -> Matrix:
    from sklearn.feature_extraction.text import HashingVectorizer

    settings = {
        "n_features": _HASHES,
        "alternate_sign": False,
        "norm": None,
        "strip_accents": "unicode",
    }
    words = HashingVectorizer(token_pattern=r"\w+", ngram_range=(1, 2), **settings)
    characters = HashingVectorizer(analyzer="char_wb", ngram_range=runs, **settings)
    cut = [text[:longest] for text in texts] or [""]
    both = sparse.hstack([words.transform(cut), characters.transform(cut)], format="csr")
    return sparse.csr_array(both)[: len(texts)]
