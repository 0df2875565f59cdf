"""How much each input column counts under a map, found by swapping its values between rows."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from nearwise._utils.blocks import dense, slices
from nearwise._utils.types import Array, Matrix

Embed = Callable[[Matrix], Array]

_MOST_SETS = 512
_BUDGET = 2**25  # cells mapped for all the importances of a wide table


def swap_effects(
    embed: Embed, rows: Array, donors: Array, source: Array, sets: list[Array]
) -> Array:
    """The squared distance each row moves when a set of input columns takes its donor's values.

    ``source`` gives each encoded column's input column. The shape is (n_rows, n_sets).
    """
    start, moved = embed(rows), np.empty((len(rows), len(sets)))
    for block in slices(len(sets), 2**21 // rows.size):
        masks = np.array([np.isin(source, columns) for columns in sets[block]])
        swapped = np.where(masks[:, None], donors, rows).reshape(-1, rows.shape[1])
        gaps = embed(swapped).reshape(len(masks), *start.shape) - start
        moved[:, block] = np.einsum("ijk,ijk->ji", gaps, gaps)
    return moved


def column_effects(embed: Embed, sample: Matrix, source: Array) -> Array:
    """The square of the mean distance that a row moves when one column takes another row's value.

    The mean comes before the square, or a few extreme values would outweigh a whole column.
    A very wide table is measured in sets of columns, and only the strongest sets column by column.
    """
    n_columns = int(source.max()) + 1
    count = max(16, _BUDGET // (min(n_columns, _MOST_SETS) * sample.shape[1]))
    rows = dense(sample[:count])
    donors = np.roll(rows, 1, axis=0)
    sets = np.array_split(np.arange(n_columns), min(n_columns, _MOST_SETS))
    whole = np.sqrt(swap_effects(embed, rows, donors, source, sets)).mean(axis=0) ** 2
    sizes = np.array([len(columns) for columns in sets])
    effects = np.repeat(whole / sizes, sizes)
    if n_columns > _MOST_SETS:
        strongest = np.concatenate([sets[at] for at in np.argsort(-whole)])[:_MOST_SETS]
        singly = swap_effects(embed, rows, donors, source, list(strongest[:, None]))
        effects[strongest] = np.sqrt(singly).mean(axis=0) ** 2
    return effects


def shuffled_sample(encoded: Matrix, source: Array, rng: np.random.Generator) -> Matrix:
    """A sample in which each input column is shuffled on its own, so that no row is a real one."""
    count = min(encoded.shape[0], int(np.clip(2**20 // encoded.shape[1], 16, 256)))
    sample = dense(encoded[np.sort(rng.choice(encoded.shape[0], count, replace=False))])
    order = rng.random((count, source.max() + 1)).argsort(axis=0)[:, source]
    sample = np.take_along_axis(sample, order, axis=0)
    return sparse.csr_array(sample) if sparse.issparse(encoded) else sample


def by_input_column(effects: Array, used: list[str], columns: list[str]) -> Array:
    """The effects of the used columns as shares, one for each input column."""
    shares = dict(zip(used, effects / (effects.sum() or 1.0), strict=True))
    return np.array([shares.get(name, 0.0) for name in columns])
