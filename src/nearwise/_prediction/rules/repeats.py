"""A query that repeats some cases, cell for cell, is drawn towards their outcomes.

Every other choice of a fit is made with copies kept together, and so suits rows that are new.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np
from scipy import sparse

from nearwise._cases.store import CaseStore
from nearwise._prediction.rules.base import Queries, Rule
from nearwise._utils.blocks import row_blocks
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix

_STRENGTHS = 0.02 * 2.0 ** np.arange(10)
_SIGNIFICANT = 2.0  # standard errors


@stored("repeats")
@dataclass(eq=False)
class Repeats(Rule):
    rule: Annotated[Rule, "rule"]
    keys: Annotated[Array, "keys: int[cases]"]  # a hash of each case's cells
    strength: Annotated[float, "strength"]  # how many repeated cases the rule's score counts for

    @classmethod
    def around(cls, rule: Rule, cases: CaseStore, tested: Array, scores: Array) -> Rule:
        """``rule`` itself, unless a held-out case's copies add to its score."""
        if sparse.issparse(cases.rows):
            return rule
        keys = _keys(cases.rows)[cases.positions]
        sets, weight = (
            np.unique(keys, return_inverse=True)[1],
            cases.sample_weight(np.arange(len(keys))),
        )
        targets, own = cases.outcomes.coded(), sets[tested]
        sums = sparse.csr_array((weight, (sets, np.arange(len(sets))))) @ targets
        sums = sums[own] - weight[tested, None] * targets[tested]
        counts = (np.bincount(sets, weight)[own] - weight[tested])[:, None]
        tried = [scores, *((sums + k * scores) / (counts + k) for k in _STRENGTHS)]
        losses = np.array([np.square(at - targets[tested]).sum(axis=1) for at in tried])
        best = int((losses[1:] @ weight[tested]).argmin())
        gains = np.bincount(own, weight[tested] * (losses[0] - losses[1 + best]))
        if gains.sum() <= _SIGNIFICANT * np.linalg.norm(gains):
            return rule
        return cls(rule, keys, float(_STRENGTHS[best]))

    def scores(self, cases: CaseStore, queries: Queries) -> Array:
        if queries.encoded.shape[0] == 1:  # a sparse matrix takes longer to make than this
            members, (place,) = self._sets[1], self._places(queries)
            rows = members.indices[members.indptr[place] : members.indptr[place + 1]]
            scores, weight = self.rule.scores(cases, queries), cases.sample_weight(rows)
            if len(rows):
                sums = weight @ cases.outcomes.coded(rows) + self.strength * scores
                scores = sums / (weight.sum() + self.strength)
            return scores
        equal, rest = self._equal(cases, queries)
        return np.asarray(cases.outcomes.sums(equal) + rest * self.rule.scores(cases, queries))

    def weights(self, cases: CaseStore, queries: Queries) -> tuple[Matrix, Array]:
        equal, rest = self._equal(cases, queries)
        weights, baseline = self.rule.weights(cases, queries)
        return sparse.csr_array(equal + weights.multiply(rest)), rest * baseline

    def extended(self, cases: CaseStore, added: Queries) -> Rule:
        keys = np.append(self.keys, _keys(added.encoded))
        return replace(self, rule=self.rule.extended(cases, added), keys=keys)

    def reduced(self, cases: CaseStore, is_kept: Array, n_jobs: int | None) -> Rule:
        rule = self.rule.reduced(cases, is_kept, n_jobs)
        return replace(self, rule=rule, keys=self.keys[is_kept])

    @cached_property
    def _sets(self) -> tuple[Array, Matrix]:
        """The distinct keys, and the cases of each; then an empty row, for any other key."""
        keys, sets = np.unique(self.keys, return_inverse=True)
        entries = np.ones(len(sets)), (sets, np.arange(len(sets)))
        return keys, sparse.csr_array(entries, shape=(len(keys) + 1, len(sets)))

    def _places(self, queries: Queries) -> Array:
        """Each query's row of ``_sets``."""
        known, keys = self._sets[0], _keys(queries.encoded)
        places = np.minimum(known.searchsorted(keys), len(known) - 1)
        return np.where(known[places] == keys, places, len(known))

    def _equal(self, cases: CaseStore, queries: Queries) -> tuple[Matrix, Array]:
        """The weights of the cases that each query repeats, and the share left to the rule."""
        equal = self._sets[1][self._places(queries)]
        equal.data = cases.sample_weight(equal.indices).astype(np.float64)
        total = equal.sum(axis=1) + self.strength
        equal.data /= np.repeat(total, np.diff(equal.indptr))
        return equal, (self.strength / total)[:, None]


def _keys(rows: Matrix) -> Array:
    keys = np.empty(rows.shape[0], np.uint64)
    factors = np.uint64(0x9E3779B97F4A7C15) ** np.arange(1, rows.shape[1] + 1, dtype=np.uint64)
    for block in row_blocks(rows, 16 * rows.shape[1]):
        cells = rows[block].toarray() if sparse.issparse(rows) else rows[block]
        bits = (cells.astype(np.float64) + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
        bits = (bits ^ (bits >> np.uint64(32))) * factors
        keys[block] = (bits ^ (bits >> np.uint64(29))) @ factors
    return keys.view(np.int64)
