"""Scores of a ranking, from the gains of the documents in the order found."""

import numpy as np

from nearwise._utils.types import Array


def ndcg(found: Array, best: Array) -> Array:
    """Each query's discounted gain, as a share of a perfect ranking's. Both are (n_queries, k)."""
    discount = 1 / np.log2(np.arange(found.shape[1]) + 2)
    return np.asarray((found @ discount) / (best @ discount))


def recall(found: Array, best: Array) -> Array:
    """The share of its relevant documents that each query found, counting at most k of them."""
    return np.asarray((found > 0).sum(axis=1) / (best > 0).sum(axis=1))
