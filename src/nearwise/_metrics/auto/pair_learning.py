"""Learning a map from near and far pairs, together with its test on pairs that it did not see.

Measurements are standardised and weighed by their relevance. Vectors are left in their unit, unless
held-out pairs show that a few of their columns matter most. A wide table is then reduced to its
principal components, on which the members learn.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from nearwise._math import linalg
from nearwise._metrics.auto.pair_evidence import PairEvidence, Verdict, count_pairs
from nearwise._metrics.auto.pair_members import N_MEMBERS, N_TESTS, learn_members, quick_map
from nearwise._metrics.auto.plain import PlainDistance, principal_map
from nearwise._metrics.auto.shrinkage import PlainMap, total_spread
from nearwise._supervision.contrasts import Contrasts
from nearwise._supervision.splits import judgement_folds
from nearwise._utils.blocks import slices
from nearwise._utils.types import Array, Matrix, Rng

_MOST_COLUMNS = 100  # a wider table is reduced to this many principal components
_VECTOR_RISK = 0.5  # vectors were made for plain distance: as if half of it were lost
_TRIAL_FOLDS, _TRIAL_COLUMNS, _TRIAL_ROWS = 3, 40, 500

Tested = list[tuple[Array, Array]]  # held-out rows (n, 4), and their squared distances (n, 2)


@dataclass
class PairLearner:
    """One table with its judgements. ``groups`` holds each row's set that no split may part."""

    X: Matrix
    source: Array
    contrasts: Contrasts
    n_judged: int
    groups: Array
    plain: PlainDistance
    baseline: PlainMap
    rng: Rng

    def best(self) -> tuple[Array, PairEvidence, Verdict]:
        """The learned map, its held-out pairs, and the share of plain distance that they ask."""
        every = np.ones(len(self.groups), dtype=bool)
        if not self.plain.is_of_vectors:
            learned, tested, lost = self._learn(self._relevant(every))
            evidence = self._evidence(self._trials() if self._is_wide else tested)
            return learned, evidence, evidence.verdict(self._risk(lost), self._is_wide)
        learned, tested, lost = self._learn(self.plain.scale * (self.plain.spread > 0))
        evidence, rival = self._evidence(tested), self._evidence(self._trials())
        risk = self._risk(lost + _VECTOR_RISK)
        verdict, other = (own.verdict(risk, self._is_wide) for own in (evidence, rival))
        if other.bound > max(verdict.gain, verdict.bound):
            return self._learn(self._relevant(every))[0], rival, other
        return learned, evidence, verdict

    @property
    def _is_wide(self) -> bool:
        return bool(np.count_nonzero(self.plain.spread) > _MOST_COLUMNS)

    def _risk(self, lost: float) -> float:
        """More, the better plain distance does on all the pairs and the more of it is ``lost``."""
        rows = self.contrasts.draw(N_TESTS, np.ones(len(self.groups), dtype=bool), self.rng)
        near, far = self.plain.squares(self.X, rows.reshape(-1, 2)).reshape(-1, 2).T
        count = count_pairs(self.groups[rows])
        # A few more pairs, taken as right: two or three say too little to give plain distance up.
        skill = (count * max(np.mean(np.sign(far - near)), 0) + 4) / (count + 4)
        return float(skill**2 * lost)

    @cached_property
    def _fold(self) -> Array:
        ends, n_rows = self.contrasts.ends(), len(self.groups)
        return judgement_folds(ends, n_rows, N_MEMBERS, self.rng, self.groups)

    def _learn(self, scale: Array) -> tuple[Array, Tested, float]:
        """The map, its members' tests, and the share of the scaled variance that it cannot see."""
        varying = np.flatnonzero(scale)
        if len(varying) <= _MOST_COLUMNS:
            basis = sparse.diags_array(scale, format="csr")[varying].toarray()
            source = np.unique(self.source[varying], return_inverse=True)[1]
        else:
            basis = principal_map(self.X, scale, _MOST_COLUMNS, self.rng)
            source = np.arange(len(basis))
        Z = self.plain.points(self.X, basis, np.float64)
        matrices, tests = learn_members(Z, source, self.contrasts, self._fold, self.rng)
        maps = map(linalg.factor, matrices)
        tested = [self._tested(Z, own, rows) for own, rows in zip(maps, tests, strict=True)]
        learned = linalg.factor(matrices.mean(axis=0)) @ basis
        return learned, tested, 1 - Z.var(axis=0).sum() / np.sum((scale * self.plain.spread) ** 2)

    def _trials(self) -> Tested:
        """Tests of a quick learner that weighs the columns, too, without the tested rows.

        Among many columns some suit any pairs by chance, which the members' own tests cannot show.
        """
        tested = []
        for number in range(_TRIAL_FOLDS):
            held = self._fold % _TRIAL_FOLDS == number
            seen = self.contrasts.draw(1024, ~held, self.rng)
            tests = self.contrasts.draw(2 * N_TESTS, held, self.rng)
            if not len(seen) or not len(tests):
                continue
            scale = self._relevant(~held, seen)
            order = self.rng.permutation(len(held))
            sample = self.X[order[np.argsort(~np.isin(order, seen), kind="stable")][:_TRIAL_ROWS]]
            if (linalg.column_moments(sample)[1] * scale).any():
                basis = principal_map(sample, scale, _TRIAL_COLUMNS, self.rng)
                Z = self.plain.points(self.X, basis, np.float64)
                tested.append(self._tested(Z, quick_map(Z, seen), tests))
        return tested

    def _tested(self, Z: Array, components: Array, rows: Array) -> tuple[Array, Array]:
        """The held-out rows with their squared distances, in the outputs that are allowed."""
        if (count := self.baseline.n_outputs) and count < len(components):
            components = linalg.strongest_directions(components, Z[:2000], count)
            components /= total_spread(Z[:2000] @ components.T)
        gaps = (Z[rows[:, ::2]] - Z[rows[:, 1::2]]).reshape(-1, Z.shape[1])
        return rows, np.square(gaps @ components.T).sum(axis=1).reshape(-1, 2)

    def _evidence(self, tested: Tested) -> PairEvidence:
        nothing = np.empty((0, 4), np.intp), np.empty((0, 2))
        rows, learned = map(np.concatenate, zip(nothing, *tested, strict=True))
        ends, which = np.unique(rows.reshape(-1, 2), axis=0, return_inverse=True)
        if self.baseline.kept < 1:
            points = linalg.apply_map(self.X, self.baseline.components)
            plain = linalg.pair_distances(points, ends) ** 2
        else:
            plain = self.plain.squares(self.X, ends)
        return PairEvidence(rows, self.groups[rows], learned, plain[which].reshape(-1, 2))

    def _relevant(self, allowed: Array, rows: Array | None = None) -> Array:
        """A scale for each column: smaller if far pairs differ in it no more than near ones do."""
        X, scale, count = self.X, self.plain.standard, self.n_judged * allowed.mean()
        if rows is None:
            rows = self.contrasts.draw(min(4 * self.n_judged, 4000), allowed, self.rng)
        rows = rows[: 4 * self.n_judged]
        near, far = np.zeros((2, len(scale)))
        for block in slices(len(rows), len(rows) if sparse.issparse(X) else 2**17 // len(scale)):
            near += abs(X[rows[block, 0]] - X[rows[block, 1]]).sum(axis=0)
            far += abs(X[rows[block, 2]] - X[rows[block, 3]]).sum(axis=0)
        near, far = near * scale / len(rows), far * scale / len(rows)
        n_rows = allowed[np.unique(self.contrasts.near)].sum()
        noise = 1.3 / np.sqrt(min(n_rows, 2 * count))  # about the excess that chance alone gives
        excess = np.maximum(far - near, 0) / (far + near + noise) * 2
        signal = excess * excess**2 / (excess**2 + 4 * noise**2)
        return np.asarray(scale * np.sqrt((signal + 0.4 * noise) / (signal.max() + noise)))
