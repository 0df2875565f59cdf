"""The closed forms: scatter matrices of classes, and Fisher's directions between two of them."""

import numpy as np
from scipy import sparse

from nearwise._math.linalg import fix_signs, reciprocal, whitener
from nearwise._metrics.linear.class_neighbors import class_members
from nearwise._utils.types import Array, Rng

MAX_ALIKE = 1500  # the affinity of a larger class is that of a sample


def set_scatter(Z: Array, sets: Array, weight: Array, groups: Array | None, share: Array) -> Array:
    """Σ shareₛ wᵢ wⱼ uuᵀ over the pairs i < j that lie in one set s but not in one group."""

    def over(cells: Array) -> Array:
        sums = sparse.csr_array((weight, (cells, np.arange(len(Z))))) @ Z
        totals = np.bincount(cells, weight)
        centred = Z - (sums * reciprocal(totals)[:, None])[cells]
        return (centred.T * (weight * totals[cells] * share[sets])) @ centred

    if groups is None:
        return over(sets)
    return over(sets) - over(np.unique(sets * (groups.max() + 1) + groups, return_inverse=True)[1])


def within_scatter(Z: Array, labels: Array, weight: Array, groups: Array | None) -> Array:
    """The covariance of the rows about the means of their classes."""
    share = reciprocal(np.bincount(labels, weight)) / weight.sum()
    return set_scatter(Z, labels, weight, groups, share)


def local_scatters(
    Z: Array, labels: Array, weight: Array, groups: Array | None, k: int, rng: Rng
) -> tuple[Array, Array]:
    """Sugiyama's local between-class and within-class scatters, over the total weight n.

    Two rows of a class of weight n_c have the affinity A = exp(−d² / σᵢσⱼ), σ being the distance to
    the k-th nearest row of the class. Their uuᵀ counts A/n_c within and A(1/n − 1/n_c) between.
    That of two rows of different classes counts 1/n between.
    """
    total = weight.sum()
    everyone, share = np.zeros_like(labels), np.full(labels.max() + 1, 1 / total)
    between = set_scatter(Z, everyone, weight, groups, share)
    between -= set_scatter(Z, labels, weight, groups, share)
    centred, pulls, sizes = [], [], []
    for rows in class_members(labels):
        size = weight[rows].sum()
        if len(rows) > MAX_ALIKE:
            rows = rng.choice(rows, MAX_ALIKE, replace=False)
        points, own = Z[rows] - Z[rows].mean(axis=0), weight[rows] * size / weight[rows].sum()
        affinity = _affinity(points, np.arange(len(rows)) if groups is None else groups[rows], k)
        sums = affinity @ (np.column_stack([points, np.ones(len(rows))]) * own[:, None])
        # Σ A w w uuᵀ is pointsᵀ × the graph's Laplacian × points.
        centred.append(points)
        pulls.append((points * sums[:, -1:] - sums[:, :-1]) * own[:, None])
        sizes.append(np.full((len(rows), 1), size))
    points, pull = np.vstack(centred), np.vstack(pulls)
    within = points.T @ (pull / np.vstack(sizes))
    between += points.T @ pull / total - within
    return (between + between.T) / (2 * total), (within + within.T) / (2 * total)


def _affinity(points: Array, groups: Array, k: int) -> Array:
    """exp(−d² / σᵢσⱼ) for every two rows, and next to nothing within a group."""
    norms, ones = np.einsum("ij,ij->i", points, points), np.ones(len(points))
    squares = np.column_stack([-2 * points, norms, ones]) @ np.vstack([points.T, ones, norms])
    barred = groups[:, None] == groups
    last = np.clip(len(points) - np.count_nonzero(barred, axis=1), 1, k) - 1
    np.putmask(squares, barred, np.inf)
    nearest = np.sort(np.partition(squares, last.max())[:, : last.max() + 1])
    reach = nearest[np.arange(len(points)), last]
    # A row with k copies has a reach of 0, give or take rounding, and so no affinity to others.
    scale = 1 / np.sqrt(np.clip(reach, 1e-12 * norms.mean() + 1e-100, 1e100))
    squares *= -scale
    squares *= scale[:, None]
    return np.exp(np.clip(squares, -60, 0, out=squares), out=squares)  # denormals are slow


def fisher_directions(between: Array, within: Array, ridge: float) -> tuple[Array, Array]:
    """The λ, falling, and the rows v with between v = λ W v and vᵀ W v = 1.

    W is ``within`` with ``ridge`` times its mean eigenvalue added to the diagonal.
    """
    white = whitener(within, ridge)
    ratios, axes = np.linalg.eigh(white @ between @ white)
    return np.maximum(ratios[::-1], 0.0), fix_signs((white @ axes).T[::-1])
