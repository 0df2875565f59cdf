"""A forest as a second kernel: two rows are alike in the trees in which they share a leaf."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor

from nearwise._cases.store import CaseStore
from nearwise._ensemble.features import Features as Basis
from nearwise._math.survival import pseudo_values
from nearwise._math.trees import Forest
from nearwise._supervision.targets import Durations
from nearwise._utils.blocks import slices
from nearwise._utils.checks import draw_seeds
from nearwise._utils.parallel import thread_count
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix, Rng

_N_TREES, _LEAF, _MOST_DRAWN = 120, 10, 4000
_PRIOR_EVENTS = 1.0  # draw a leaf of few expected events towards the average


@stored("hazard-leaves")
@dataclass(frozen=True, eq=False)
class Leaves:
    """A leaf's value is its cases' excess events over their expected ones."""

    basis: Annotated[Basis, "basis"]
    forest: Annotated[Forest, "forest"]
    share: Annotated[float, "share"] = 0.4  # of the score

    @classmethod
    def grow(
        cls,
        basis: Basis,
        rows: Matrix,
        target: Durations,
        weight: Array,
        rng: Rng,
        n_jobs: int | None,
    ) -> Self:
        """Trees that part the rows by their survival to four horizons. They have no values yet."""
        horizons = np.quantile(target.time[target.event], [0.15, 0.4, 0.65, 0.9])
        forest = RandomForestRegressor(
            _N_TREES,
            min_samples_leaf=_LEAF,
            max_features="sqrt",
            max_samples=min(len(weight), _MOST_DRAWN),
            random_state=draw_seeds(rng, 1)[0],
            n_jobs=thread_count(n_jobs),
        )
        survived = pseudo_values(target.time, target.cause, horizons, weight, target.entry)
        forest.fit(basis.scaled(rows, np.float32), survived, weight / weight.mean())
        return cls(basis, Forest.from_sklearn(forest))

    def filled(self, cases: CaseStore, excess: Array, expected: Array) -> Self:
        """With the values that these cases give. Both arrays hold their weights."""
        sums: Any = sum(
            own.T @ np.column_stack([excess, expected])[part] for part, own in self._held(cases)
        )
        values = sums[:, 0] / (sums[:, 1] + _PRIOR_EVENTS) / len(self.forest.root)
        values = np.where(self.forest.child == 0, values, self.forest.value).astype(np.float64)
        return replace(self, forest=replace(self.forest, value=values))

    def scores(self, encoded: Matrix) -> Array:
        blocks = slices(encoded.shape[0], 4096)
        return np.concatenate([self._members(encoded[b]) @ self.forest.value for b in blocks])

    def weights(self, cases: CaseStore, encoded: Matrix, expected: Array) -> Array:
        """Of the cases' weighted excess events in these rows' scores: (n_rows, n_cases)."""
        held, own = list(self._held(cases)), self._members(encoded)
        totals = sum(members.T @ expected[part] for part, members in held) + _PRIOR_EVENTS
        own = own @ sparse.diags_array(1 / totals / len(self.forest.root))
        return np.hstack([(own @ members.T).toarray() for _, members in held])

    def _held(self, cases: CaseStore) -> Iterator[tuple[slice, Matrix]]:
        for part in slices(len(cases), 4096):
            yield part, self._members(cases.rows[cases.positions[part]])

    def _members(self, encoded: Matrix) -> Matrix:
        """A 1 for each row's leaf in each tree: (n_rows, n_nodes)."""
        forest, X = self.forest, self.basis.scaled(encoded, np.float32)
        nodes = np.tile(forest.root, len(X))
        moving = np.flatnonzero(forest.child[nodes] > 0)
        while len(moving):
            at = nodes[moving]
            above = X[moving // len(forest.root), forest.feature[at]] > forest.value[at]
            nodes[moving] = at = at + forest.child[at] + above
            moving = moving[forest.child[at] > 0]
        entries = np.ones(len(nodes)), nodes, np.arange(len(X) + 1) * len(forest.root)
        return sparse.csr_array(entries, shape=(len(X), len(forest.child)))
