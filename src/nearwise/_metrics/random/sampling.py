"""Drawing an ensemble member's rows, pairs and columns."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from nearwise._supervision.comparisons import Comparisons
from nearwise._supervision.pairs import unchecked_pairs
from nearwise._supervision.supervision import Supervision
from nearwise._utils.types import Array, Rng


def read_size(name: str, size: Any, total: int, *, may_exceed: bool = False) -> int:
    """A count, or a share of ``total``, as a count of at least 1."""
    if isinstance(size, Integral):
        if not isinstance(size, bool) and 1 <= int(size) <= (math.inf if may_exceed else total):
            return int(size)
    elif isinstance(size, Real) and 0 < float(size) <= 1:
        return max(1, int(float(size) * total + 1e-9))
    counts = "a count" if may_exceed else f"a count from 1 to {total}"
    raise ValueError(f"{name} must be {counts}, or a share above 0 and up to 1.0, not {size!r}.")


def sample_rows(supervision: Supervision, count: int, rng: Rng) -> tuple[Array, Supervision]:
    """Distinct rows, since a row drawn twice would be its own neighbour, and their supervision."""
    rows = supervision.sample_rows(count, rng)
    return rows, supervision.take(rows)


def sample_judgements(supervision: Supervision, count: int, rng: Rng) -> tuple[Array, Supervision]:
    """``count`` judgements of each kind, with replacement, and the rows that they name."""
    kinds = []
    if (pairs := supervision.pairs) is not None:
        kinds += [
            (pairs.similar, pairs.similar_weight),
            (pairs.dissimilar, pairs.dissimilar_weight),
        ]
    if (comparisons := supervision.comparisons) is not None:
        kinds.append((comparisons.rows, comparisons.weight))
    drawn = [rng.integers(len(named), size=count) for named, _ in kinds]
    named = [kind[0][chosen] for kind, chosen in zip(kinds, drawn, strict=True)]
    weights = [kind[1][chosen] for kind, chosen in zip(kinds, drawn, strict=True)]
    rows = np.unique(np.hstack(named))
    named = [np.searchsorted(rows, part) for part in named]
    if pairs is not None:
        pairs = unchecked_pairs(named[0], named[1], len(rows), weights[0], weights[1])
    if comparisons is not None:
        comparisons = Comparisons(named[-1], n_rows=len(rows), weight=weights[-1])
    return rows, Supervision(len(rows), pairs=pairs, comparisons=comparisons)


def sample_columns(sources: Array, count: int, rng: Rng) -> Array:
    """All columns of ``count`` distinct sources. A column whose source is -1 is never drawn."""
    known = np.unique(sources[sources >= 0])
    chosen = rng.choice(known, min(count, len(known)), replace=False)
    return np.flatnonzero(np.isin(sources, chosen))
