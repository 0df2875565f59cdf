"""The kinds of agreement between two records, field by field and as a whole.

Every measure rises with agreement, and is 0 where a cell is empty, so a gap says nothing.
"""

from typing import NamedTuple

import numpy as np

from nearwise._io.upgrades.format_2.old_matcher.table import Records, Sets
from nearwise._utils.types import Array

_N_WHOLE, _N_MEASURES = 20, {"text": 10, "date": 11, "number": 12}


class Overlap(NamedTuple):
    """Weights of two sets of tokens, in units of the rarest token. NaN where a set is empty."""

    shared: Array
    less: Array
    more: Array

    @classmethod
    def of(cls, records: Records, sets: Sets, first: Array, second: Array) -> "Overlap":
        totals = sets.totals[first], sets.totals[second]
        less, more = np.minimum(*totals), np.maximum(*totals)
        shared = np.where(less > 0, less, np.float32(np.nan))
        differ = np.flatnonzero((less > 0) & (first != second))
        shared[differ] = sets.shared(first[differ], sets, second[differ], records.weights)
        return cls(*(part / np.float32(records.rarest) for part in (shared, less, more)))

    @property
    def cosine(self) -> Array:
        return np.asarray(self.shared / np.sqrt(self.less * self.more))

    def measures(self) -> list[Array]:
        """The cosine, the share of the lesser set in the other, and how little of it is not."""
        unshared = np.log1p(np.maximum(self.less - self.shared, 0))
        return [self.cosine - 0.5, self.shared / self.less - 0.5, 0.3 - unshared]


class Glance(NamedTuple):
    """What needs no learning. Arrays are (n_fields, n_pairs), NaN for a gap, or (n_pairs,)."""

    equal: Array
    spelling: Array  # 1 less twice the share of the characters that must be edited
    found: tuple[Array, Array]  # the shares of each cell's words in the other record: less, more
    agreement: Array  # the kindest reading: a typing error, an initial, a nickname, a swap
    trigrams: Overlap  # of the whole records


def measure_edges(records: Records) -> Array:
    """Where each field's measures start, and where the last one's end. Its agreement is first."""
    return np.cumsum([_N_WHOLE, *(_N_MEASURES[field.kind] for field in records.fields)])


def glance(records: Records, ends: Array) -> Glance:
    """Compare pairs of records, (n_pairs, 2), by spelling and by their words."""
    from rapidfuzz.distance import OSA, Prefix
    from rapidfuzz.process import cpdist

    a, b = ends.T
    parts = np.empty((5, len(records.fields), len(ends)), np.float32)
    for at, field in enumerate(records.fields):
        first, second = field.codes[a], field.codes[b]
        texts, lengths = records.solid[at]
        shorter, longer = (
            pick(lengths[first], lengths[second]) for pick in (np.minimum, np.maximum)
        )
        parts[:, at] = np.where(shorter > 0, 1, np.nan)
        differ = np.flatnonzero((shorter > 0) & (first != second))
        first, second, shorter, longer = (part[differ] for part in (first, second, shorter, longer))
        one, other = texts[first].tolist(), texts[second].tolist()
        edits = cpdist(one, other, scorer=OSA.distance).astype(np.float32)
        spelling = np.maximum(1 - 2 * edits / longer, 0)
        slip = 0.8 * ((edits == 1) & (longer > 2)) + 0.4 * ((edits == 2) & (longer > 5))
        starts = np.zeros(len(differ))
        if field.kind == "text":
            starts = 0.7 * (cpdist(one, other, scorer=Prefix.similarity) == shorter)
        whole = records.cells[at]["whole"].members
        equal = whole.indices[whole.indptr[first]] == whole.indices[whole.indptr[second]]
        if field.kind == "number":  # 1.5 is not 15
            equal &= ~(np.abs(field.numbers[first] - field.numbers[second]) > 0)
            less = more = equal
        else:
            words, weights = records.cells[at]["words"], records.weights
            here, there = (
                words.shared(own, records.terms, rows[differ], weights) / words.totals[own]
                for own, rows in ((first, b), (second, a))
            )
            less, more = np.minimum(here, there), np.maximum(here, there)
        agreement = np.max([spelling, slip, starts, more, equal], axis=0)
        parts[:, at, differ] = equal, spelling, less, more, agreement
    trigrams = Overlap.of(records, records.joined["grams"], a, b)
    return Glance(parts[0], parts[1], (parts[2], parts[3]), parts[4], trigrams)


def compare(records: Records, ends: Array, seen: Glance) -> Array:
    """The measures of the whole records, and then of each field: (n_pairs, n_measures)."""
    a, b = ends.T
    measures: list[Array] = []
    for kind in ("grams", "words", "codes", "digits"):
        overlap = (
            seen.trigrams if kind == "grams" else Overlap.of(records, records.joined[kind], a, b)
        )
        measures += [*overlap.measures(), overlap.shared / overlap.more - 0.5]
        measures.append(np.log1p(overlap.shared) - (1.5 if kind == "grams" else 0.5))
    for at, field in enumerate(records.fields):
        first, second = field.codes[a], field.codes[b]
        cells = records.cells[at]
        shares = (seen.agreement, seen.equal, seen.spelling, *seen.found)
        measures += [share[at] - 0.5 for share in shares]
        measures += Overlap.of(records, cells["grams"], first, second).measures()
        measures.append(Overlap.of(records, cells["words"], first, second).cosine - 0.5)
        # To share a rare value says more than to share a common one.
        measures.append(seen.equal[at] * np.sqrt(cells["whole"].totals[first] / records.rarest))
        if field.kind != "text":
            one, other = field.numbers[first], field.numbers[second]
            gap = np.abs(one - other)
            measures.append(np.clip(-np.log10(gap / records.spreads[at] + 0.01) / 2, 0, 1) - 0.5)
            if field.kind == "number":
                size = np.maximum(np.maximum(np.abs(one), np.abs(other)), 1e-300)
                measures.append(0.5 - np.minimum(gap / size, 1))
    table = np.array(measures, dtype=np.float32)
    table[np.isnan(table)] = 0
    return table.T
