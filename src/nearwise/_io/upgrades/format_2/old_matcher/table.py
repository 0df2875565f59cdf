"""Records as sparse sets of tokens, each token weighted by its rarity."""

from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise._io.upgrades.format_2.old_matcher.tokens import KINDS, tokens
from nearwise._matching.records.fields import Field
from nearwise._utils.blocks import slices
from nearwise._utils.types import Array

_LONG = 120  # characters in a mean cell: such prose would drown the other columns
_SPELLED = 48  # characters of a cell that edit distances compare
_BLOCK_CHARACTERS = 2**20
_BLOCK_ROWS = 2**15


class Sets(NamedTuple):
    """Sets of tokens, one a row, and the weight of each set."""

    members: Any  # sparse, of booleans: (n_sets, n_tokens)
    totals: Array

    def shared(self, own: Array, other: "Sets", theirs: Array, weights: Array) -> Array:
        """The weight of what each of these sets has in common with each of those: (n_pairs,)."""
        return np.asarray(self.members[own].multiply(other.members[theirs]) @ weights)


class Records:
    """Distinct records, ready to be searched and compared.

    Records that are ``like`` others take from those all that is measured on a table: the tokens'
    weights, the spread of numbers, and which fields are prose.
    """

    def __init__(self, fields: list[Field], source: Array, like: "Records | None" = None) -> None:
        self.fields, self.source, self.n_records = fields, source, len(source)
        self.keys, cells = _tokenised(fields)
        self.short: list[int] = like.short if like else _short(fields)
        self.spreads: list[float] = like.spreads if like else [_spread(field) for field in fields]
        self.n_counted: int = like.n_counted if like else self.n_records
        self.counts: Array = like.counts_of(self.keys) if like else self._counted(cells)
        # A token that two records share has been seen twice, even if one of them is new.
        rarity = np.log((self.n_counted + 2) / np.maximum(self.counts, 2), dtype=np.float32)
        self.weights = rarity**2
        self.cells = [{kind: self._sets(own[kind]) for kind in KINDS} for own in cells]
        self.joined = {
            kind: self._sets(self._rows([(at, cells[at][kind]) for at in self.short]))
            for kind in KINDS
        }
        kinds = ("words", "codes")
        held = [(at, own[kind]) for at, own in enumerate(cells) for kind in kinds]
        self.terms = self._sets(self._rows(held))  # each record's words, in any field
        # Of each field, the rarest word that another record has too.
        self.leaders = self._rows([(at, self._leader(cells[at])) for at in self.short])
        self.solid = [_solid(field) for field in fields]

    @property
    def rarest(self) -> float:
        """The weight of a token that only two records hold."""
        return float(np.log((self.n_counted + 2) / 2) ** 2)

    def positions_of(self, keys: Array) -> Array:
        """Each token's position among these records' tokens, or -1."""
        return np.asarray(self.keys.get_indexer(keys))

    def counts_of(self, keys: Array) -> Array:
        """How many records hold each token."""
        found = self.positions_of(keys)
        return np.where(found < 0, 0, self.counts[found])

    def _sets(self, members: Any) -> Sets:
        blocks = slices(members.shape[0], _BLOCK_ROWS)
        return Sets(members, np.concatenate([members[block] @ self.weights for block in blocks]))

    def _leader(self, cells: dict[str, Any]) -> Any:
        words = cells["words"] + cells["codes"] + cells["whole"]
        words.data &= self.counts[words.indices] > 1
        words.eliminate_zeros()
        filled = np.diff(words.indptr) > 0
        ranks = (self.counts[words.indices].astype(np.int64) << 32) + words.indices
        rarest = np.minimum.reduceat(ranks, words.indptr[:-1][filled]).astype(np.int32)
        starts = np.append(0, filled.cumsum()).astype(np.int32)
        return sparse.csr_array((np.ones(len(rarest), bool), rarest, starts), words.shape)

    def _blocks(self, parts: list[tuple[int, Any]]) -> Any:
        """By blocks of records, the union of sets that are held for each value of some fields."""
        for block in slices(self.n_records, _BLOCK_ROWS):
            yield reduce(add, (sets[self.fields[at].codes[block]] for at, sets in parts))

    def _rows(self, parts: list[tuple[int, Any]]) -> Any:
        return sparse.vstack(list(self._blocks(parts)), format="csr")

    def _counted(self, cells: list[dict[str, Any]]) -> Array:
        counts = np.zeros(len(self.keys), np.int32)
        parts = [(at, reduce(add, own.values())) for at, own in enumerate(cells)]
        for block in self._blocks(parts):
            np.add.at(counts, block.indices, np.int32(1))
        return counts


def _tokenised(fields: list[Field]) -> tuple[pd.Index, list[dict[str, Any]]]:
    """Every token's key, and for each field and kind the tokens of each value."""
    parts, keys, n_keys = [], [], 0
    for at, field in enumerate(fields):
        step = _BLOCK_CHARACTERS * len(field.texts) // (sum(map(len, field.texts)) + 1)
        for block in slices(len(field.texts), step):
            for kind, (owners, found) in zip(KINDS, tokens(field.texts[block]), strict=True):
                own, distinct = pd.factorize(found)
                sizes = np.bincount(owners, minlength=block.stop - block.start)
                parts.append((at, kind, sizes, (n_keys + own).astype(np.int32)))
                keys.append(distinct)
                n_keys += len(distinct)
    # Sorted, so that nothing depends on the order of the rows.
    vocabulary, position = np.unique(np.concatenate(keys), return_inverse=True)
    position = position.astype(np.int32)

    def gathered(wanted: tuple[int, str]) -> Any:
        sizes, own = zip(*(part[2:] for part in parts if part[:2] == wanted), strict=True)
        starts = np.append(0, np.concatenate(sizes).cumsum()).astype(np.int32)
        held = np.ones(starts[-1], bool), position[np.concatenate(own)], starts
        matrix = sparse.csr_array(held, (len(starts) - 1, len(vocabulary)))
        matrix.sum_duplicates()
        return matrix

    cells = [{kind: gathered((at, kind)) for kind in KINDS} for at in range(len(fields))]
    return pd.Index(vocabulary), cells


def _solid(field: Field) -> tuple[Array, Array]:
    """The values for edit distances, which are their starts without spaces, and their lengths."""
    texts = [text[:_SPELLED].replace(" ", "").replace("-", "") for text in field.texts]
    return np.array(texts, dtype=object), np.fromiter(map(len, texts), np.int8, len(texts))


def _short(fields: list[Field]) -> list[int]:
    """The fields that are not prose, or all of them if those have little to say."""
    lengths = [np.fromiter(map(len, field.texts), int)[field.codes] for field in fields]
    short = [at for at, own in enumerate(lengths) if own.sum() <= _LONG * np.count_nonzero(own)]
    enough = sum(lengths[at].mean() for at in short if fields[at].kind == "text") >= 20
    return short if enough else list(range(len(fields)))


def _spread(field: Field) -> float:
    known = field.numbers[field.codes]
    known = known[np.isfinite(known)]
    return float(np.median(np.abs(known - np.median(known))) or 1.0) if len(known) else 1.0
