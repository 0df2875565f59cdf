"""The measures of two rows that answers can weigh, field by field and as a whole.

Every measure rises with agreement, and is 0 where a cell is empty, so a gap says nothing.
"""

from typing import NamedTuple

import numpy as np

from nearwise._matching.records.fields import Field
from nearwise._matching.records.guess import Comparer
from nearwise._matching.records.tokens import KINDS, Sets, Tokens
from nearwise._utils.types import Array

_N_WHOLE, _N_MEASURES = 20, {"text": 10, "date": 11, "number": 12}
_AGREEMENT = np.array([1, 1, 0.8, 0.9, 0.7, 0.7, 0.4, 0.5, 0.3, 0.2, 0, np.nan])  # of each level


class Overlap(NamedTuple):
    """Weights of two sets of tokens, in units of the rarest token. NaN where a set is empty."""

    shared: Array
    less: Array
    more: Array

    @classmethod
    def of(cls, tokens: Tokens, sets: Sets, first: Array, second: Array) -> "Overlap":
        less, more = (
            pick(sets.totals[first], sets.totals[second]) for pick in (np.minimum, np.maximum)
        )
        return cls(
            np.where(less > 0, sets.shared(first, sets, second, tokens.weights), np.nan), less, more
        )

    @property
    def cosine(self) -> Array:
        return np.asarray(self.shared / np.sqrt(self.less * self.more))

    def measures(self) -> list[Array]:
        """The cosine, the share of the lesser set in the other, and how little of it is not."""
        unshared = np.log1p(np.maximum(self.less - self.shared, 0))
        return [self.cosine - 0.5, self.shared / self.less - 0.5, 0.3 - unshared]


def measure_starts(fields: list[Field]) -> Array:
    """Where each field's measures start among the features. Its agreement is first."""
    return np.cumsum([1 + _N_WHOLE, *(_N_MEASURES[field.kind] for field in fields[:-1])])


def features_of(comparer: Comparer, tokens: Tokens, ends: Array, guess: Array) -> Array:
    """The guess, the measures of the whole rows, and those of each field: (n_pairs, n_features)."""
    (a, b), cells, measures = ends.T, comparer.cells, [guess]
    for kind in KINDS:
        overlap = Overlap.of(tokens, tokens.joined[kind], a, b)
        measures += [*overlap.measures(), overlap.shared / overlap.more - 0.5]
        measures.append(np.log1p(overlap.shared) - (1.5 if kind == "grams" else 0.5))
    ones = np.ones(comparer.weights.odds.shape)
    levels, surprise = cells.compare(comparer.rarity, ones, comparer.groups, cells.n_rows + ends, 1)
    for at, field in enumerate(cells.fields):
        first, second, sets = field.codes[a], field.codes[b], tokens.cells[at]
        agreement, words = _AGREEMENT[levels[:, at]], sets["words"]
        found = [  # the share of each cell's words that the other row has anywhere
            words.shared(own, tokens.terms, rows, tokens.weights) / (words.totals[own] + 1e-9)
            for own, rows in ((first, b), (second, a))
        ]
        shares = levels[:, at] == 0, levels[:, at] <= 2, np.minimum(*found), np.maximum(*found)
        measures += [agreement - 0.5, *(share - 0.5 + 0 * agreement for share in shares)]
        measures += Overlap.of(tokens, sets["grams"], first, second).measures()
        measures.append(Overlap.of(tokens, words, first, second).cosine - 0.5)
        measures.append(agreement * np.log(surprise[:, at]) / np.log(tokens.n_rows + 2))
        if field.kind != "text":
            one, other = field.numbers[first], field.numbers[second]
            gap = np.abs(one - other)
            measures.append(
                np.clip(-np.log10(gap / (cells.spreads[at] or 1) + 0.01) / 2, 0, 1) - 0.5
            )
            if field.kind == "number":
                size = np.maximum(np.maximum(np.abs(one), np.abs(other)), 1e-300)
                measures.append(0.5 - np.minimum(gap / size, 1))
    return np.nan_to_num(np.array(measures, dtype=np.float32)).T
