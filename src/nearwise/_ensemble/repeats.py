"""A row that repeats some cases, cell for cell, is drawn towards their outcomes.

Every other choice of a fit is made with copies kept together, and so suits rows that are new.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from scipy import sparse

from nearwise._ensemble.ensemble import Scorer
from nearwise._ensemble.losses import Loss
from nearwise._math.hashing import row_hashes
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix

_STRENGTHS = 0.02 * 2.0 ** np.arange(10)
_SIGNIFICANT = 2.0  # standard errors


@stored("repeats")
@dataclass(eq=False)
class Repeats:
    """A ``Scorer`` around another."""

    scorer: Annotated[Scorer, "scorer"]
    strength: Annotated[float, "strength"]  # how many repeated cases the other's score counts for
    keys: Annotated[Array, "keys: int[cases]"]  # a hash of each case's cells
    totals: Annotated[Array, "totals: float[cases, _]"]  # its weight, and its weighted response

    @classmethod
    def around(cls, scorer: Scorer, encoded: Matrix, loss: Loss, scores: Array) -> Scorer:
        """``scorer`` itself, unless the cases' copies add to their held-out ``scores``."""
        repeats = cls(scorer, 1.0, row_hashes(encoded), _totals(loss))
        distinct, sums = repeats._by_key
        sets = distinct.searchsorted(repeats.keys)
        others = sums[sets] - repeats.totals
        tried = [scores, *(_drawn(scores, others, strength) for strength in _STRENGTHS)]
        losses = np.array([np.square(loss.errors(own)).sum(axis=1) for own in tried])
        best = int(losses[1:].sum(axis=1).argmin())
        gains = np.bincount(sets, losses[0] - losses[1 + best])
        repeats.strength = float(_STRENGTHS[best])
        return repeats if gains.sum() > _SIGNIFICANT * np.linalg.norm(gains) else scorer

    def scores(self, encoded: Matrix, n_jobs: int | None = None) -> Array:
        (distinct, sums), keys = self._by_key, row_hashes(encoded)
        places = np.minimum(distinct.searchsorted(keys), len(distinct) - 1)
        repeated = sums[places] * (distinct[places] == keys)[:, None]
        return _drawn(self.scorer.scores(encoded, n_jobs), repeated, self.strength)

    def extended(self, encoded: Matrix, loss: Loss, n_jobs: int | None) -> Self:
        keys = np.append(self.keys, row_hashes(encoded)) if encoded.shape[0] else self.keys
        scorer = self.scorer.extended(encoded, loss, n_jobs)
        return type(self)(scorer, self.strength, keys, _totals(loss))

    def reduced(self, is_kept: Array, loss: Loss, n_jobs: int | None) -> Self:
        scorer = self.scorer.reduced(is_kept, loss, n_jobs)
        return type(self)(scorer, self.strength, self.keys[is_kept], self.totals[is_kept])

    @cached_property
    def _by_key(self) -> tuple[Array, Array]:
        """The distinct keys, and the sum of each one's totals."""
        distinct, sets = np.unique(self.keys, return_inverse=True)
        members = sparse.csr_array((np.ones(len(sets)), (sets, np.arange(len(sets)))))
        return distinct, members @ self.totals


def _totals(loss: Loss) -> Array:
    return np.asarray(np.insert(loss.response(), 0, 1, axis=1) * loss.weight[:, None])


def _drawn(scores: Array, totals: Array, strength: float) -> Array:
    return np.asarray((totals[:, 1:] + strength * scores) / (totals[:, :1] + strength))
