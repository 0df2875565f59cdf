"""A linear map that ranks each query's relevant documents first, learned by minibatches.

A query picks document j with probability p_j ∝ exp(−d_j²), and its loss is −log(Σ g_j p_j^β) / β,
g being the gains scaled to sum to 1. At β = 1 that is NCA, which is content with one good hit. As β
falls to 0 it becomes the mean of −log p_j, which draws in every answer at the top hit's expense.
"""

import numpy as np

from nearwise._math.linalg import whitener
from nearwise._math.optimize import descend, falling
from nearwise._supervision.relevance import Relevance
from nearwise._utils.types import Array, Rng

_POWER = 0.4  # β
_QUERIES, _DOCUMENTS = 256, 1024  # in a minibatch; half the documents where the queries are few
_RATE = 0.1  # as a share of a typical entry of the map
_RIDGE = 0.3
_START_SPREAD = 2.0  # the first map's root mean square length of a row
_LEAST_EXPONENT = -60.0  # below it, numbers turn denormal, and those are slow


def solve_ranking(
    Z: Array, kinds: list[Relevance], n_components: int, n_steps: int, rng: Rng
) -> Array:
    """A map of shape (n_components, n_columns). Z is (n_rows, n_columns), centred, float32."""
    # Adam moves every entry alike, so it works best where a query and its answer differ alike in
    # every direction. The principal axes there are a discriminant analysis, and a good start.
    ridge = _RIDGE + Z.shape[1] / sum(kind.n_queries for kind in kinds)
    white = whitener(np.sum([_answer_scatter(Z, kind, rng) for kind in kinds], axis=0), ridge)
    Z = Z @ white.astype(np.float32)
    variances, axes = np.linalg.eigh((Z.T @ Z).astype(np.float64) / len(Z))
    scale = _START_SPREAD / np.sqrt(variances[-n_components:].sum())
    Z *= np.float32(scale)
    L = np.ascontiguousarray(axes[:, ::-1][:, :n_components].T, np.float32)

    def gradients() -> list[Array]:
        return [np.sum([_gradient(Z, L, kind, rng) for kind in kinds], axis=0)]

    descend(gradients, [L], [_RATE / np.sqrt(Z.shape[1])], falling(n_steps))
    return np.asarray(L @ white * scale)


def ranking_loss(
    queries: Array, documents: Array, gain: Array, barred: Array, weight: Array
) -> tuple[float, Array, Array]:
    """The queries' weighted mean loss, and its gradients in the mapped queries and documents.

    ``gain`` and ``barred`` are (n_queries, n_documents). A query with no answer has no loss.
    """
    scores = (2 * queries) @ documents.T - np.einsum("ij,ij->i", documents, documents)
    scores[barred] = -1e30
    scores -= scores.max(axis=1, keepdims=True)
    scores.clip(_LEAST_EXPONENT, 0, out=scores)
    gain = np.where(barred, 0, gain)
    wanted = gain * np.exp(_POWER * scores)
    picked = np.exp(scores, out=scores)
    total, hits, gains = picked.sum(axis=1), wanted.sum(axis=1) + 1e-30, gain.sum(axis=1)
    share = np.where(gains > 0, weight, 0).astype(scores.dtype)
    share /= share.sum() or 1.0
    losses = np.log(total) - np.log(hits / (gains + 1e-30)) / _POWER
    wanted *= (2 * share / hits)[:, None]
    wanted -= picked * (2 * share / total)[:, None]  # twice the slope in each d²; rows sum to 0
    onto_documents = wanted.sum(axis=0)[:, None] * documents - wanted.T @ queries
    return float(losses @ share), -(wanted @ documents), onto_documents


def _draw_queries(kind: Relevance, count: int, rng: Rng) -> Array:
    return rng.choice(len(kind.groups), count, p=kind.query_weight / kind.query_weight.sum())


def _gradient(Z: Array, L: Array, kind: Relevance, rng: Rng) -> Array:
    queries, repeats = np.unique(_draw_queries(kind, _QUERIES, rng), return_counts=True)
    judged = np.append(kind.answers(queries, rng), kind.near_misses(queries, rng))
    count = _DOCUMENTS if 2 * len(queries) > _QUERIES else _DOCUMENTS // 2
    rows = np.union1d(judged, rng.choice(kind.documents, count - len(judged)))
    asking, searched = Z[queries], Z[rows]
    barred = kind.groups[queries, None] == kind.groups[rows]
    _, onto_queries, onto_documents = ranking_loss(
        asking @ L.T, searched @ L.T, kind.gain(queries, rows), barred, repeats
    )
    return np.asarray(onto_queries.T @ asking + onto_documents.T @ searched)


def _answer_scatter(Z: Array, kind: Relevance, rng: Rng) -> Array:
    count = min(20_000, 8 * kind.n_queries)
    queries = _draw_queries(kind, count, rng)
    answers = kind.answers(queries, rng)
    gaps = (Z[queries] - Z[answers])[kind.groups[queries] != kind.groups[answers]]
    return np.asarray(gaps.T @ gaps / count, np.float64)
