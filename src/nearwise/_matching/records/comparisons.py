"""The measures of two rows that answers can weigh, as a whole and field by field.

Every measure rises with agreement, and is 0 where a cell is empty, so a gap says nothing.
"""

import numpy as np

from nearwise._matching.records.guess import Comparer
from nearwise._matching.records.tokens import KINDS, Tokens
from nearwise._utils.types import Array

_N_WHOLE, _N_MEASURES = 1 + 5 * len(KINDS), 8
_AGREEMENT = np.array([1, 1, 0.8, 0.9, 0.7, 0.7, 0.4, 0.5, 0.3, 0.2, 0, np.nan])  # of each level


def features_of(comparer: Comparer, tokens: Tokens, ends: Array, guess: Array) -> Array:
    """The guess, the measures of the whole rows, and those of the fields: (n_pairs, n_features)."""
    cells, measures = comparer.cells, [guess]
    for kind in KINDS:
        shared, less, more = tokens.overlap(kind, ends)
        measures += [shared / whole - 0.5 for whole in (np.sqrt(less * more), less, more)]
        measures.append(0.3 - np.log1p(np.maximum(less - shared, 0)))
        measures.append(np.log1p(shared) - (1.5 if kind == "grams" else 0.5))
    ones = np.ones(comparer.guess.weights.odds.shape)
    levels, surprise = cells.compare(comparer.rarity, ones, comparer.groups, cells.n_rows + ends, 1)
    agreement = _AGREEMENT[levels]
    measures += [share - 0.5 + 0 * agreement for share in (agreement, levels == 0, levels <= 2)]
    measures.append(agreement * np.log(surprise) / np.log(tokens.n_rows + 2))
    each = (tokens.overlap(at, ends) for at in range(len(cells.fields)))
    shared, less, more = np.stack(list(each), axis=-1)
    measures += [shared / whole - 0.5 for whole in (np.sqrt(less * more), less)]
    one, other = np.append(cells.numbers, np.nan)[cells.codes[ends.T]]
    gap, size = np.abs(one - other), np.maximum(np.abs(one), np.abs(other))
    measures.append(np.clip(-np.log10(gap / cells.spreads + 0.01) / 2, 0, 1) - 0.5)
    measures.append(0.5 - np.minimum(gap / (size + 1e-300), 1))
    return np.nan_to_num(np.column_stack(measures).astype(np.float32))


def by_field(features: Array) -> Array:
    """The sum of each field's own measures: (n_pairs, n_fields)."""
    return np.asarray(sum(np.hsplit(features[:, _N_WHOLE:], _N_MEASURES)))
