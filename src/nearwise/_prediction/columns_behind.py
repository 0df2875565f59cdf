"""The columns behind a predictor's answers, found by swapping their values between rows."""

from functools import partial
from typing import Any

import numpy as np

from nearwise._metrics.influence import Embed, swap_effects
from nearwise._utils.blocks import dense, slices
from nearwise._utils.checks import make_rng
from nearwise._utils.parallel import one_blas_thread
from nearwise._utils.types import Array, Matrix, Table

_MOST_COLUMNS = 32  # only so many, those that count most in the distance, are looked at one by one
_MOST_CASES = 20  # of a row, whose columns are compared with its own
_N_STRANGERS = 12


def strongest(effects: Array) -> Array:
    return np.argsort(-effects, kind="stable")[:_MOST_COLUMNS]


def score_effects(score: Embed, sample: Matrix, source: Array, effects: Array) -> Array:
    """``effects``, with the strongest columns' sum shared by how far each moves the score."""
    top, rows = strongest(effects), dense(sample[: max(16, 2**18 // len(source))])
    moved = swap_effects(score, rows, np.roll(rows, 1, axis=0), source, list(top[:, None]))
    moved, shared = np.sqrt(moved).mean(axis=0), effects.copy()
    if moved.any():
        shared[top] = moved * (effects[top].sum() / moved.sum())
    return shared


@one_blas_thread()
def closeness(model: Any, encoded: Matrix, cases: Array, top: Array) -> Array:
    """See ``Explanation.closeness``. A row takes the ``top`` columns of cases, and of strangers."""
    store, cases = model.cases_, cases[:, :_MOST_CASES]
    strangers = make_rng(0).choice(store.positions, _N_STRANGERS)
    donors = np.hstack([store.positions[cases], np.tile(strangers, (len(cases), 1))])
    embed = partial(model.map_.embed, n_jobs=model.n_jobs)
    moved = np.empty((*donors.shape, len(top)))
    for block in slices(len(donors), 2**18 // (donors.shape[1] * encoded.shape[1])):
        rows = np.repeat(dense(encoded[block]), donors.shape[1], axis=0)
        given = dense(store.rows[donors[block].ravel()])
        swaps = swap_effects(embed, rows, given, model.encoder_.source, list(top[:, None]))
        moved[block] = np.sqrt(swaps).reshape(-1, *moved.shape[1:])
    usual = moved[:, -_N_STRANGERS:].mean(axis=1, keepdims=True)
    nearer = (usual - moved[:, :-_N_STRANGERS]) * (cases[..., None] >= 0)
    return nearer / (usual.sum(axis=2, keepdims=True) + 1e-300)


def shared_words(model: Any, X: Table, cases: Array) -> dict[str, list[list[str]]]:
    """For each column of free text, row and case: the row's words that draw it to the case."""
    rows = model.cases_.positions[cases[:, :_MOST_CASES]]
    return {
        name: own.words_towards(texts, model.cases_.rows[:, span][rows])
        for name, own, span, texts in model.encoder_.texts(X)
    }
