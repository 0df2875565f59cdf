"""Deriving the supervision that a learner needs from the supervision that it was given.

Pairs are drawn, never listed: the cost is that of the pairs asked for. No drawn pair lies within
a group. ``who`` is the learner's name, for refusals.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nearwise._math.linalg import reciprocal
from nearwise._supervision.comparisons import Comparisons
from nearwise._supervision.pairs import Pairs, linked_sets, pair_keys, unchecked_pairs
from nearwise._supervision.supervision import Supervision
from nearwise._utils.types import Array, Rng

_NUMERIC_CLASSES = 5
_ROUNDS = 30


def require_supervision(supervision: Supervision, who: str) -> None:
    """Refuse a fit that was given nothing to learn from."""
    if not supervision.kinds:
        raise ValueError(
            f"{who} requires y to be passed, but the target y is None. Give y, pairs= or "
            "comparisons=. Covariance needs none of them."
        )


def derive_pairs(supervision: Supervision, count: int, rng: Rng, who: str) -> Pairs:
    """Similar and dissimilar pairs, at least one of each, with the rows' weights folded in.

    Given pairs are all kept. A comparison gives its nearer pair as similar and its farther pair
    as dissimilar. A target gives ``count`` of each kind, or as many as were given beside it. With
    no dissimilar pairs, random pairs that no chain of similar ones joins stand in for them.
    """
    require_supervision(supervision, who)
    similar, dissimilar = [], []
    if (given := supervision.pairs) is not None:
        similar.append(_weigh(supervision, given.similar, given.similar_weight))
        dissimilar.append(_weigh(supervision, given.dissimilar, given.dissimilar_weight))
    if (compared := supervision.comparisons) is not None:
        similar.append(_weigh(supervision, compared.rows[:, :2], compared.weight))
        dissimilar.append(_weigh(supervision, compared.rows[:, 2:], compared.weight))
    if supervision.has_target:
        count = max(sum(len(rows) for rows, _ in kind) for kind in (similar, dissimilar)) or count
        for kind, alike in ((similar, True), (dissimilar, False)):
            rows = _draw_from_target(supervision, count, rng, alike)
            kind.append((rows, np.ones(len(rows))))
    near, near_weight = map(np.concatenate, zip(*similar, strict=True))
    far, far_weight = map(np.concatenate, zip(*dissimilar, strict=True))
    if not len(near):
        raise ValueError(
            f"{who} needs at least one similar pair: two rows judged alike, or two rows of one "
            "class that are in different groups."
        )
    if not len(far):
        far = _draw_unlinked(supervision, near, max(count, len(near)), rng)
        far_weight = np.ones(len(far))
    if not len(far):
        raise ValueError(f"{who} finds no two rows that may be unlike. Add a dissimilar pair.")
    return unchecked_pairs(near, far, supervision.n_rows, near_weight, far_weight)


def derive_comparisons(supervision: Supervision, count: int, rng: Rng, who: str) -> Comparisons:
    """The given comparisons, and about ``count`` of a similar pair with a dissimilar one."""
    require_supervision(supervision, who)
    parts = []
    if (given := supervision.comparisons) is not None:
        parts.append(_weigh(supervision, given.rows, given.weight))
    if supervision.kinds != ["comparisons"]:
        rest = replace(supervision, comparisons=None)
        pairs = derive_pairs(rest, count, rng, who)
        count = max(count, len(pairs.similar), len(pairs.dissimilar))
        near = np.resize(rng.permutation(len(pairs.similar)), count)
        far = rng.permutation(np.resize(rng.permutation(len(pairs.dissimilar)), count))
        rows = np.hstack([pairs.similar[near], pairs.dissimilar[far]])
        size = supervision.n_rows
        differ = pair_keys(rows[:, :2], size) != pair_keys(rows[:, 2:], size)
        weight = pairs.similar_weight[near] * pairs.dissimilar_weight[far]
        parts.append((rows[differ], weight[differ]))
    rows, weight = map(np.concatenate, zip(*parts, strict=True))
    if not len(rows):
        raise ValueError(f"{who} needs at least one comparison, and has none.")
    return Comparisons(rows, n_rows=supervision.n_rows, weight=weight)


def derive_classes(supervision: Supervision, who: str) -> Array:
    """Class numbers from 0 for each row, and -1 for a row of no known class.

    A numeric target is cut at its quantiles into five classes. Similar pairs make a class of each
    set of rows that they link, and a row named only in dissimilar pairs is a class of its own.
    """
    require_supervision(supervision, who)
    if len(supervision.kinds) > 1 or supervision.comparisons is not None:
        raise ValueError(
            f"{who} learns from y or from pairs, not from {' and '.join(supervision.kinds)}. "
            "AutoMetric, LSML and Xing can."
        )
    labels = np.full(supervision.n_rows, -1)
    if (pairs := supervision.pairs) is not None:
        if not len(pairs.similar):
            raise ValueError(f"{who} needs at least one similar pair.")
        rows = np.union1d(pairs.similar, pairs.dissimilar)
        keys = linked_sets(pairs.similar, pairs.n_rows)[rows]
    elif supervision.values is not None:
        if supervision.values.shape[1] > 1:
            raise ValueError(f"{who} learns from one target column. AutoMetric and NCA take more.")
        rows = supervision.labelled()
        values = supervision.values[rows, 0]
        count = int(np.clip(len(rows) // 2, 2, _NUMERIC_CLASSES))
        cuts = np.quantile(values, np.arange(1, count) / count)
        # Rows tied with a cut stay together, on the side that leaves the largest value apart.
        keys = np.searchsorted(cuts, values) + (values == values.max()) * (cuts[-1] == values.max())
    else:
        assert supervision.labels is not None
        rows = supervision.labelled()
        keys = supervision.labels[rows]
    labels[rows] = np.unique(keys, return_inverse=True)[1]
    return labels


def _weigh(supervision: Supervision, rows: Array, weight: Array) -> tuple[Array, Array]:
    if supervision.weight is not None:
        weight = weight * np.sqrt(supervision.weight[rows[:, [0, -1]]].prod(axis=1))
        weight = weight * (supervision.weight[rows] > 0).all(axis=1)
    return rows[weight > 0], weight[weight > 0]


def _draw_from_target(supervision: Supervision, count: int, rng: Rng, alike: bool) -> Array:
    rows = supervision.labelled()
    if len(rows) < 2:
        return np.empty((0, 2), dtype=np.intp)
    if supervision.labels is not None:
        rows = rows[np.argsort(supervision.labels[rows], kind="stable")]
        partner = partner_by_class(supervision.labels[rows], rng, alike)
    else:
        assert supervision.values is not None
        partner = _partner_by_value(supervision.values[rows], rng, alike)
    weight = None if supervision.weight is None else supervision.weight[rows]

    def propose(size: int) -> Array:
        first = rng.choice(len(rows), size, p=None if weight is None else weight / weight.sum())
        second = partner(first)
        return rows[np.column_stack([first, second])[second >= 0]]

    return _collect(propose, count, supervision.groups)


def partner_by_class(labels: Array, rng: Rng, alike: bool) -> Callable[[Array], Array]:
    """For rows sorted by class: another row of the same class, or one of another; -1 if none."""
    sizes = np.bincount(labels)
    starts = np.cumsum(sizes) - sizes

    def partner(first: Array) -> Array:
        size, start = sizes[labels[first]], starts[labels[first]]
        choices = size - 1 if alike else len(labels) - size
        step = (rng.random(len(first)) * choices).astype(np.intp)
        if alike:
            second = start + (first - start + 1 + step) % size
        else:
            second = (start + size + step) % len(labels)
        return np.where(choices > 0, second, -1)

    return partner


def _partner_by_value(values: Array, rng: Rng, alike: bool) -> Callable[[Array], Array]:
    """The nearest in value of 16 random rows, or the farthest of 3; -1 if that one is equal."""
    values = values * reciprocal(values.std(axis=0))

    def partner(first: Array) -> Array:
        steps = rng.integers(1, len(values), (len(first), 16 if alike else 3))
        tried = (first[:, None] + steps) % len(values)
        gaps = np.square(values[tried] - values[first, None]).sum(axis=2)
        second = tried[np.arange(len(first)), gaps.argmin(axis=1) if alike else gaps.argmax(axis=1)]
        return second if alike else np.where(gaps.any(axis=1), second, -1)

    return partner


def _draw_unlinked(supervision: Supervision, similar: Array, count: int, rng: Rng) -> Array:
    """Random pairs that no chain joins or, if one chain joins all rows, that no link does."""
    size = supervision.n_rows
    sets, linked = linked_sets(similar, size), pair_keys(similar, size)

    def propose(number: int) -> Array:
        rows = rng.integers(size, size=(number, 2))
        if sets.any():
            return rows[sets[rows[:, 0]] != sets[rows[:, 1]]]
        return rows[(rows[:, 0] != rows[:, 1]) & ~np.isin(pair_keys(rows, size), linked)]

    return _collect(propose, count, supervision.groups)


def _collect(propose: Callable[[int], Array], count: int, groups: Array | None) -> Array:
    """Up to ``count`` proposed pairs that cross groups; fewer only where such pairs are rare."""
    found = np.empty((0, 2), dtype=np.intp)
    for _ in range(_ROUNDS):
        rows = propose(max(count, 64))
        if groups is not None:
            rows = rows[groups[rows[:, 0]] != groups[rows[:, 1]]]
        found = np.concatenate([found, rows])
        if len(found) >= count:
            break
    return found[:count]
