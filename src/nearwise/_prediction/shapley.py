"""Each column's signed part in a score: Shapley values, by sampled orders of the columns."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from nearwise._cases.store import CaseStore
from nearwise._columns.encoder import Encoder
from nearwise._utils.blocks import dense, slices
from nearwise._utils.checks import make_rng
from nearwise._utils.parallel import one_blas_thread
from nearwise._utils.types import Array, Matrix

_SCORES_A_ROW, _LEAST_PATHS, _MOST_PATHS = 320, 4, 64
_MOST_PLAYERS = 256  # of a wider table, the weakest columns move together and share their part
_N_WALKS, _N_DRAWS = 16, 200
_MOST_CELLS = 2**22


class Shapley:
    """A path starts at a case, and takes on the row's values one column at a time.

    Every row walks the same paths, so its parts do not depend on the rows that it is sent with.
    """

    def __init__(
        self, cases: CaseStore, score: Callable[[Matrix], Array], encoder: Encoder, effects: Array
    ) -> None:
        """``effects`` holds each column's part in the distance."""
        rng, player = make_rng(0), np.arange(len(effects))  # of each used column
        if len(player) > _MOST_PLAYERS:
            alone = _MOST_PLAYERS * 3 // 4
            rank = np.argsort(-effects, kind="stable").argsort()
            player = np.where(rank < alone, rank, alone + rank % (_MOST_PLAYERS - alone))
        n_players = int(player.max()) + 1
        half = int(np.clip(_SCORES_A_ROW // n_players, _LEAST_PATHS, _MOST_PATHS)) // 2
        turns = rng.random((half, n_players)).argsort(axis=1)
        share = None if cases.weight is None else cases.weight / cases.weight.sum()
        drawn = rng.choice(len(cases), (_N_DRAWS, half), p=share)
        # The draws that are most like the whole: few starts must stand for all the cases.
        means = np.array([cases.index.points[own].mean(axis=0) for own in drawn])
        drawn = drawn[np.square(means - means.mean(axis=0)).sum(axis=1).argsort()[: 1 + _N_WALKS]]
        # An order and its reverse start alike, and so split what two columns do together evenly.
        drawn = np.tile(cases.positions[drawn], 2)
        self.turns = np.vstack([turns, n_players - 1 - turns])  # on each path, when each moves
        self.starts, self.references = drawn[0], drawn[1:]  # training rows, one for each path
        self.cases, self.score, self.encoder, self.player = cases, score, encoder, player

    @one_blas_thread()
    def contributions(self, encoded: Matrix, gaps: dict[int, Array], scores: Array) -> Array:
        """(n_rows, n_input_columns, n_targets). They add up to ``scores`` less a constant."""
        parts, player = np.empty((len(scores), self.turns.shape[1], scores.shape[1])), self.player
        for block in slices(len(scores), _MOST_CELLS // (self.turns.size * encoded.shape[1])):
            parts[block] = self._walk(dense(encoded[block])[:, None])
        parts = (parts - self._usual)[:, player] / np.bincount(player)[player, None]
        if gaps:  # a score is averaged over likely values of its gaps, and they get what that adds
            lacks = np.zeros(parts.shape[:2])
            lacks[:, list(gaps)] = np.transpose(list(gaps.values()))
            lacks /= np.maximum(lacks.sum(axis=1, keepdims=True), 1)
            parts += lacks[..., None] * (scores - self.score(encoded))[:, None]
        is_used = [kind != "ignored" for kind in self.encoder.column_types.values()]
        every = np.zeros((len(scores), len(is_used), scores.shape[1]))
        every[:, is_used] = parts
        return every

    @cached_property
    def _usual(self) -> Array:
        """The mean parts of many cases. In truth they are 0, so they are the few starts' bias."""
        walks = [self._walk(dense(self.cases.rows[rows])[None])[0] for rows in self.references]
        return np.asarray(np.mean(walks, axis=0))

    def _walk(self, ends: Array) -> Array:
        """Each player's mean step. ``ends`` is (n_rows, 1 or n_paths, n_encoded)."""
        starts, (n_paths, n_players) = dense(self.cases.rows[self.starts]), self.turns.shape
        ends = np.broadcast_to(ends, (len(ends), *starts.shape))
        turn_of_cell = self.turns[:, self.player[self.encoder.source]]
        # A step that changes no cell needs no score.
        moves = np.zeros((len(ends), n_paths, n_players + 1), dtype=bool)
        row, path, cell = np.nonzero(ends != starts)
        moves[row, path, turn_of_cell[path, cell] + 1], moves[..., 0] = True, True
        row, path, step = np.nonzero(moves)
        scores = []
        for own in slices(len(row), _MOST_CELLS // starts.shape[1]):
            has_moved = turn_of_cell[path[own]] < step[own, None]
            rows = np.where(has_moved, ends[row[own], path[own]], starts[path[own]])
            scores.append(self.score(rows))
        steps = np.diff(np.concatenate(scores)[moves.cumsum().reshape(moves.shape) - 1], axis=2)
        return np.take_along_axis(steps, self.turns[None, ..., None], axis=2).mean(axis=1)
