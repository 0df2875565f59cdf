"""The columns behind a predictor's answers, found by swapping their values between rows."""

import numpy as np

from nearwise._metrics.influence import Embed, swap_effects
from nearwise._utils.blocks import dense, slices
from nearwise._utils.types import Array, Matrix

N_COLUMNS = 32  # only so many, those that count most in the distance, are looked at one by one
N_STRANGERS = 12


def strongest(effects: Array) -> Array:
    return np.argsort(-effects, kind="stable")[:N_COLUMNS]


def score_effects(score: Embed, sample: Matrix, source: Array, effects: Array) -> Array:
    """``effects``, with the strongest columns' sum shared by how far each moves the score."""
    top, rows = strongest(effects), dense(sample)
    moved = swap_effects(score, rows, np.roll(rows, 1, axis=0), source, list(top[:, None]))
    moved, shared = np.sqrt(moved).mean(axis=0), effects.copy()
    if moved.any():
        shared[top] = moved * (effects[top].sum() / moved.sum())
    return shared


def closeness(
    embed: Embed, encoded: Matrix, training: Matrix, donors: Array, source: Array, top: Array
) -> Array:
    """See ``Explanation.closeness``.

    For each row, ``donors`` names rows of ``training``: its cases, then N_STRANGERS random ones.
    """
    moved = np.empty((*donors.shape, len(top)))
    for block in slices(len(donors), 2**18 // (donors.shape[1] * encoded.shape[1])):
        rows = np.repeat(dense(encoded[block]), donors.shape[1], axis=0)
        given = dense(training[donors[block].ravel()])
        swaps = swap_effects(embed, rows, given, source, list(top[:, None]))
        moved[block] = np.sqrt(swaps).reshape(-1, *moved.shape[1:])
    usual = moved[:, -N_STRANGERS:].mean(axis=1, keepdims=True)
    return (usual - moved[:, :-N_STRANGERS]) / (usual.sum(axis=2, keepdims=True) + 1e-300)
