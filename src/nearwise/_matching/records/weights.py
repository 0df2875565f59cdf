"""Match weights from no answers at all, after Fellegi and Sunter (1969).

A field's weight is log(m / u): how often matches reach its level of agreement, over how often
other pairs do. EM finds m. Random pairs give u, scaled by how common the shared value is. Fields
that go together, as a street and its town do, count once.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from scipy.special import expit

from nearwise._matching.records.cells import Cells, Groups, Rarity, sorted_once
from nearwise._matching.records.meanings import Meanings
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng

# Levels of agreement, as in kernels.py. From OVERLAP on, the cells conflict.
SLIPS, OVERLAP, DIFFERENT, GAP = 6, 7, 10, 11
_ANY = np.array([0.45, 0.04, 0.08, 0.04, 0.01, 0.01, 0.02, 0.04, 0.02, 0.04, 0.25])  # m, a priori
_NAME = np.array([0.6, 0.1, 0.12, 0.06, 0.02, 0.02, 0.02, 0.02, 0.001, 0.02, 0.02])
_PRIOR_PAIRS = 10  # what those count for
_MOST_DIFFERENT = 0.15  # of the matches, in a name or a date of birth
_MOST_TWINS = 0.1  # pairs for each row
_MOST_STRAYS = 0.03  # of the matches, that may be taken for other pairs
_N_RANDOM, _N_SAMPLED, _N_AGREEING, _N_STEPS = 50_000, 20_000, 20_000, 8
_APART = 99.0  # the overlap of fields that do not go together


@stored("match weights")
@dataclass(frozen=True)
class Weights:
    """All in natural log odds."""

    meanings: Annotated[Meanings, "meanings"]
    odds: Annotated[Array, "odds: float[fields, 11]"]  # m / u, for a value that every row has
    # If two fields both agree, or both differ: the most that the weaker then adds.
    most_added: Annotated[Array, "most_added: float[2, fields, fields]"]
    prior: Annotated[float, "prior"]
    relatives: Annotated[Array, "relatives: float[4]"]  # the most, for each kind of ``_kinship``

    @classmethod
    def fit(
        cls,
        cells: Cells,
        rarity: Rarity,
        meanings: Meanings,
        candidates: Array,
        labels: Array,
        namesakes: Array,
        rng: Rng,
        n_jobs: int | None,
    ) -> Self:
        """``labels`` are the entities so far, and ``namesakes`` the sets of rows of one name."""
        n_rows, groups, ones = cells.n_rows, Groups.of(labels), np.ones((len(cells.fields), GAP))

        def compare(ends: Array) -> tuple[Array, Array]:
            return cells.compare(rarity, ones, groups, n_rows + ends, n_jobs)

        ends = rng.integers(n_rows, size=(min(_N_RANDOM, n_rows**2 // 2), 2))
        u = _coincidences(*compare(ends[np.not_equal(*labels[ends].T)]))
        # A candidate agrees in whatever found it. Other rows of its entity or name need not.
        own, found = candidates[rng.permutation(len(candidates))[:_N_SAMPLED]].T
        other = groups.draw(labels[found], rng)
        named = Groups.of(namesakes).draw(namesakes[own], rng)
        ends = np.column_stack([own, np.where(other == own, found, other)])
        sample = compare(np.vstack([ends, np.column_stack([own, named])[own != named]]))
        levels, stands_for = sample[0], len(candidates) / max(1, len(own))
        is_candidate = np.arange(len(levels)) < len(own)
        ends, blocked = _agreeing(cells, rng)
        agreeing, joined = compare(ends), np.equal(*labels[ends].T)
        strangers = (agreeing[0][:, meanings.names] > OVERLAP).all(axis=1) & ~joined
        n_entities, is_steady = len(sorted_once(labels)), meanings.names | meanings.births
        start, free = np.where(is_steady[:, None], _NAME, _ANY), np.full(4, _APART)
        most = np.full((2, len(ones), len(ones)), _APART)
        weights = cls(meanings, np.minimum(start / u, 1), most, -np.log(n_entities), free)
        for _ in range(_N_STEPS):
            most[0] = _overlap(agreeing[0] < OVERLAP, blocked, strangers, meanings)
            p = expit(replace(weights, relatives=free).of_pairs(*sample)) * is_candidate
            relatives = _relatives(levels, p, meanings, _MOST_TWINS * n_rows / max(stands_for, 1))
            p = expit(replace(weights, relatives=relatives).of_pairs(*sample))
            m = _PRIOR_PAIRS * start
            for at, is_name in enumerate(meanings.names):
                m[at] += np.bincount(levels[:, at], p * (is_candidate | ~is_name), GAP + 1)[:GAP]
            limit = m[:, :DIFFERENT].sum(axis=1) * _MOST_DIFFERENT
            m[is_steady, DIFFERENT] = np.minimum(m[:, DIFFERENT], limit)[is_steady]
            most[1] = _joint_conflict(levels, p, most[0])
            n_matches = stands_for * p[is_candidate].sum() + 1
            prior = float(np.log(2 * n_matches / (n_rows + n_matches) / n_entities))
            odds = np.minimum(m / m.sum(axis=1, keepdims=True) / u, 1)
            weights = cls(meanings, odds, most, prior, relatives)
            strangers = expit(-weights.of_pairs(*agreeing)) * ~joined
        return weights

    def evidence(self, ratios: Array) -> Array:
        """Each field's weight, less what it repeats of another: (n_pairs, n_fields)."""
        logs = np.log(np.ascontiguousarray(ratios.T))
        repeated = np.zeros(logs.shape, np.float32)
        for kind, finer, coarser in np.argwhere(self.most_added < _APART):
            sign = np.float32(1 - 2 * kind)
            both = np.minimum(sign * logs[finer], sign * logs[coarser])
            excess = both - np.float32(self.most_added[kind, finer, coarser])
            np.maximum(repeated[coarser], excess, out=repeated[coarser])
        return np.asarray(logs - np.sign(logs) * repeated).T

    def log_odds(self, levels: Array, ratios: Array) -> Array:
        """Of a match, from what ``Cells.compare`` gave under ``odds``: (n_pairs,)."""
        evidence = self.evidence(ratios)
        total = evidence.sum(axis=1) + np.float32(self.prior)
        if self.meanings.given >= 0:
            most = self.relatives[_kinship(levels, self.meanings)]
            most += evidence[:, self.meanings.personal].clip(0).sum(axis=1)
            total = np.minimum(total, most)
        return np.asarray(total, np.float32)

    def of_pairs(self, levels: Array, surprise: Array) -> Array:
        """The same for pairs of rows that were compared under odds of 1."""
        odds = np.pad(self.odds, ((0, 0), (0, 1)), constant_values=1).astype(np.float32)
        ratios = surprise * odds[np.arange(len(odds)), levels]
        is_faint = (levels >= SLIPS) & (ratios > 1)
        return self.log_odds(levels, np.where(is_faint, ratios**0.5, ratios))


def _conflict(levels: Array) -> Array:
    return np.asarray((levels >= OVERLAP) & (levels < GAP))


def _coincidences(levels: Array, surprise: Array) -> Array:
    """u for each field and level, as a multiple of the shared value's probability."""
    u = np.ones((levels.shape[1], GAP))
    for at, (own, rare) in enumerate(zip(levels.T, surprise.T, strict=True)):
        counts, common = (np.bincount(own, part, GAP + 1)[:GAP] for part in (None, 1 / rare))
        u[at, 1:] = ((counts**2 + 8) / (counts.sum() * common + 4))[1:]
        u[at, DIFFERENT] = (counts[DIFFERENT] + 5) / (counts.sum() + 5)
    return u


def _agreeing(cells: Cells, rng: Rng) -> tuple[Array, Array]:
    """Random pairs of rows that agree in a field, and that field."""
    rows = np.sort(rng.permutation(cells.n_rows)[: 5 * _N_AGREEING])
    parts = []
    for at, codes in enumerate(cells.codes[rows].T):
        values = np.unique(codes, return_inverse=True)[1]
        some = np.flatnonzero((codes >= 0) & (np.bincount(values)[values] > 1))
        some = rng.permutation(some)[: _N_AGREEING // cells.codes.shape[1]]
        other = Groups.of(values).draw(values[some], rng)
        parts.append(
            np.column_stack([rows[some], rows[other], np.full(len(some), at)])[some != other]
        )
    pairs = np.vstack(parts)
    return pairs[:, :2], pairs[:, 2]


def _overlap(agrees: Array, blocked: Array, strangers: Array, meanings: Meanings) -> Array:
    """For two fields in which pairs of different entities agree together: how surprising the
    second's agreement still is. The finer field comes first."""
    flags = (blocked == np.arange(agrees.shape[1])[:, None]).astype(float)
    n_pairs, n_strangers = flags.sum(axis=1, keepdims=True), (flags @ strangers)[:, None]
    together = (flags * (strangers - _MOST_STRAYS)) @ agrees
    shares = (together / (n_strangers + _MOST_STRAYS * n_pairs + 1)).clip(0)
    # An entity that is still in pieces would make its name seem to settle its other columns.
    shares[meanings.names[:, None] & ((shares < 0.8) | meanings.names)] = 0
    shares[meanings.holds] = 1
    shares += 1e-9 * np.tri(len(shares)).T
    is_finer = (shares > shares.T) & (shares > 0.1)
    return np.where(is_finer, -np.log(np.maximum(shares, 0.1)), _APART)


def _joint_conflict(levels: Array, p: Array, overlap: Array) -> Array:
    """The same for fields that change together in matches, as an address does in a move."""
    conflict, known = _conflict(levels).astype(float), (levels < GAP).astype(float)
    shares = (conflict.T * p) @ conflict / ((conflict.T * p) @ known + 2)
    shares = np.maximum(shares, shares.T)
    return np.where((overlap < _APART) & (shares > 0.3), -np.log(shares + 1e-9), _APART)


def _kinship(levels: Array, meanings: Meanings) -> Array:
    """1 for pairs that differ as relatives do, 2 as twins, 3 as a parent and a namesake, else 0."""
    births, odd = levels[:, meanings.births], _conflict(levels[:, meanings.given])
    together, apart = (births < SLIPS).any(axis=1), _conflict(births).any(axis=1)
    return np.asarray(np.where(odd, 1 + together, 3 * (apart & ~together)))


def _relatives(levels: Array, p: Array, meanings: Meanings, most_twins: float) -> Array:
    """For each kind of kinship, the log odds that a likely match is one person and not two.

    In a match, a first name or date of birth is taken to be replaced twice as often as the
    steadiest of those and the surname. The rest are relatives, but only so many can be twins.
    """
    kind, steady = _kinship(levels, meanings), meanings.births | meanings.names
    steady[meanings.given] = False
    named = p * (levels[:, meanings.given] < OVERLAP)
    rates = named @ _conflict(levels) / (named @ (levels < GAP) + 1)
    usual = 2 * (rates[steady].min() if steady.any() else np.median(rates))
    together = named @ (levels[:, meanings.births] < SLIPS).any(axis=1)
    seen = np.bincount(kind, p, 4) + 0.5
    expected = usual * np.array([0, named.sum() - together, together, together]) + 0.2
    expected[0], expected[2] = seen[0], max(expected[2], seen[2] - most_twins)
    return np.where(seen > expected, np.log(expected / np.maximum(seen - expected, 1e-9)), _APART)
