"""Aligning a list of residues to a chain, and finding related chains.

A sequence is an array of positions in ``NAMES``, with -1 for any other residue.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nearwise._utils.types import Array

MAX_RESIDUES = 5000  # of a shift list or its chain: aligning takes time and memory as the product

_MATCH, _MISMATCH, _JUMP = 2.0, -1.0, -7.0
_SAME_NUMBER = 1e-4  # only breaks ties, as between repeats of a domain
_LONGEST_GAP = 500
_SHARED_WORDS = 0.15  # of four residues: about 60% identity


class Alignment(NamedTuple):
    score: float
    partner: Array  # (n_listed,) positions in the chain, or -1


def align(kinds: Array, numbers: Array, chain_kinds: Array, chain_numbers: Array) -> Alignment:
    """The best local alignment of listed residues to a chain's.

    Shift lists leave out unassigned residues, and structures disordered ones. So the numbers hint
    at the spacing: an alignment that keeps to it is free, and any other jump has one price.
    """
    ours, theirs = _spaced(numbers), _spaced(chain_numbers)
    width = len(theirs)
    # The best alignment that ends on each diagonal, and at or before each residue of the chain,
    # with its last cell. Cell -1 is the start.
    n_diagonals = ours[-1] + theirs[-1] + 1
    diagonal, diagonal_end = np.zeros(n_diagonals), np.full(n_diagonals, -1)
    before, before_end = np.zeros(width + 1), np.full(width + 1, -1)
    previous = np.empty((len(ours), width), np.int32)
    columns = np.arange(width + 1)
    for row, kind in enumerate(kinds):
        lines = theirs + ours[-1] - ours[row]
        stay, jump = diagonal[lines], before[:-1] + _JUMP
        best = np.maximum(np.maximum(stay, jump), 0)
        came = np.where(stay >= jump, diagonal_end[lines], before_end[:-1])
        previous[row] = np.where(best > 0, came, -1)
        same = (chain_kinds == kind) & (kind >= 0)
        score = best + np.where(
            same, _MATCH + _SAME_NUMBER * (chain_numbers == numbers[row]), _MISMATCH
        )
        cells = row * width + columns[:-1]
        diagonal[lines], diagonal_end[lines] = score, cells
        better = score > before[1:]
        before[1:][better], before_end[1:][better] = score[better], cells[better]
        highest = np.maximum.accumulate(before)
        before_end = before_end[np.maximum.accumulate(columns * (before == highest))]
        before = highest
    partner, cell = np.full(len(ours), -1), before_end[-1]
    while cell >= 0:
        row, column = divmod(cell, width)
        partner[row], cell = column, previous[row, column]
    return Alignment(float(before[-1]), partner)


def _spaced(numbers: Array) -> Array:
    return np.concatenate([[0], np.cumsum(np.clip(np.diff(numbers), 1, _LONGEST_GAP))]).astype(int)


def shared_words(first: list[Array], second: list[Array]) -> Array:
    """(n_first, n_second): the share of the shorter sequence's four-residue words in the other."""
    ours, theirs = _words(first), _words(second)
    return (ours @ theirs.T).toarray() / np.minimum.outer(ours.sum(1), theirs.sum(1)).clip(1)


def related(first: list[Array], second: list[Array]) -> Array:
    """(n_first, n_second): whether two sequences are of one protein or of close relatives."""
    return shared_words(first, second) >= _SHARED_WORDS


def families(sequences: list[Array]) -> Array:
    """(n_sequences,): a number that relatives share."""
    return connected_components(sparse.csr_array(related(sequences, sequences)))[1]


def _words(sequences: list[Array]) -> sparse.csr_array:
    digits = 21 ** np.arange(4)
    words = [np.unique(np.convolve(kinds + 1, digits)[3:-3]) for kinds in sequences]
    starts = np.cumsum([0, *map(len, words)])
    entries = np.ones(starts[-1]), np.concatenate(words), starts
    return sparse.csr_array(entries, (len(words), 21**4))
