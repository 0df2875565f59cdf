"""NCA's loss by minibatches, so that a step's cost does not grow with the rows.

Each kind of supervision gives a term: a function from the map to its loss and gradient on a fresh
minibatch.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nearwise._math.linalg import reciprocal
from nearwise._math.neighbor_losses import Batch, comparison_loss, make_buffers, neighbor_loss
from nearwise._supervision.derive import derive_comparisons, partner_by_class, require_supervision
from nearwise._supervision.pairs import linked_sets
from nearwise._supervision.supervision import Supervision
from nearwise._utils.types import Array, Rng

Term = Callable[[Array], tuple[float, Array]]

_N_COMPARISONS = 768  # in a step


def loss_terms(Z: Array, supervision: Supervision, rng: Rng, search: bool) -> list[Term]:
    """The terms of the loss: for the target, for the sets that pairs link, and for judgements.

    ``search`` draws every row of a class near, where the default needs only some to be.
    """
    require_supervision(supervision, "NCA")
    terms = []
    if supervision.has_target:
        terms.append(_neighbor_term(Z, supervision, rng, search))
    if supervision.pairs is None and supervision.comparisons is None:
        return terms
    if (linked := _linked_as_classes(supervision)) is not None:
        terms.append(_neighbor_term(Z, linked, rng, search))
    return [*terms, _comparison_term(Z, supervision, rng)]


def _neighbor_term(Z: Array, supervision: Supervision, rng: Rng, search: bool) -> Term:
    rows = supervision.labelled()
    if supervision.groups is not None and not np.ptp(supervision.groups[rows]):
        raise ValueError("NCA needs labelled rows in more than one group.")
    if supervision.labels is not None:
        rows = rows[np.argsort(supervision.labels[rows], kind="stable")]
        targets = supervision.labels[rows]
        alike = np.diff(targets) == 0
        if not alike.any():
            raise ValueError(
                'NCA needs two rows of one class. If y is a quantity, set target="numbers".'
            )
        if supervision.groups is not None and not np.diff(supervision.groups[rows])[alike].any():
            raise ValueError("NCA needs two rows of one class that are in different groups.")
    else:
        assert supervision.values is not None
        values = supervision.values[rows]
        values = (values - values.mean(axis=0)) * reciprocal(values.std(axis=0))
        targets = (values / np.sqrt(values.shape[1])).astype(Z.dtype)
    weight = None if supervision.weight is None else supervision.weight[rows].astype(Z.dtype)
    groups = None if supervision.groups is None else supervision.groups[rows].astype(np.int32)
    # A narrow map has few entries, so a smaller batch settles them.
    n_anchors, n_candidates = (128, 512) if Z.shape[1] <= 64 else (256, 768)
    size = min(len(rows), n_candidates)
    draw = _batch_drawer(targets, n_anchors, size, rng)
    buffers = make_buffers(size, min(size, n_anchors), Z.dtype.type)

    def term(L: Array) -> tuple[float, Array]:
        chosen = draw()
        batch = Batch(
            targets[chosen], *(None if part is None else part[chosen] for part in (weight, groups))
        )
        columns = Z.take(rows[chosen], axis=0)
        loss, gradient = neighbor_loss(columns @ np.ascontiguousarray(L.T), batch, buffers, search)
        return loss, gradient.T @ columns

    return term


def _batch_drawer(targets: Array, n_anchors: int, size: int, rng: Rng) -> Callable[[], Array]:
    """Draws distinct rows, anchors first. An anchor of a rare class brings a classmate."""
    n_rows = len(targets)

    def draw() -> Array:
        return rng.choice(n_rows, size, replace=False)

    if targets.ndim == 2 or size == n_rows:
        return draw
    rare = np.bincount(targets)[targets] * size < 4 * n_rows
    partner = partner_by_class(targets, rng, alike=True)

    def draw_with_classmates() -> Array:
        chosen = draw()
        anchors = chosen[:n_anchors]
        mates = np.setdiff1d(partner(anchors[rare[anchors]]), np.append(anchors, -1))
        others = np.setdiff1d(chosen[n_anchors:], mates, assume_unique=True)
        return np.concatenate([anchors, mates, others])[:size]

    return draw_with_classmates if rare.any() else draw


def _linked_as_classes(supervision: Supervision) -> Supervision | None:
    """Each set of rows that similar pairs link as a class, unless a dissimilar pair denies it."""
    if (pairs := supervision.pairs) is None or not len(pairs.similar):
        return None
    sets = linked_sets(pairs.similar, pairs.n_rows)
    ends = pairs.similar.ravel()
    links = np.bincount(ends, minlength=pairs.n_rows)
    # A row counts as much as its links do on average.
    weight = np.bincount(ends, pairs.similar_weight.repeat(2), pairs.n_rows) / np.maximum(links, 1)
    if supervision.weight is not None:
        weight *= supervision.weight
    kept = sets[weight > 0]
    if np.equal(*sets[pairs.dissimilar].T).any() or not 1 < len(np.unique(kept)) < len(kept):
        return None
    labels = np.where(weight > 0, sets, -1)
    return Supervision(
        pairs.n_rows, labels, weight=weight / weight.max(), groups=supervision.groups
    )


def _comparison_term(Z: Array, supervision: Supervision, rng: Rng) -> Term:
    if supervision.pairs is None:  # the target has a term of its own
        supervision = replace(supervision, labels=None, values=None)
    comparisons = derive_comparisons(supervision, 20_000, rng, "NCA")
    ends = np.cumsum(comparisons.weight)

    def term(L: Array) -> tuple[float, Array]:
        drawn = comparisons.rows[np.searchsorted(ends, rng.random(_N_COMPARISONS) * ends[-1])]
        near, far = Z[drawn[:, 0]] - Z[drawn[:, 1]], Z[drawn[:, 2]] - Z[drawn[:, 3]]
        loss, onto_near, onto_far = comparison_loss(near @ L.T, far @ L.T)
        return loss, onto_near.T @ near + onto_far.T @ far

    return term
