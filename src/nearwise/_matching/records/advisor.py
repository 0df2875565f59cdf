"""Which candidates to judge next: mostly close calls, and some that test the confident ones."""

from typing import Any

import numpy as np
from scipy.special import expit

from nearwise._clustering.mixture import squared_distances
from nearwise._matching.advice import N_PARTS, Advisor, Outlook
from nearwise._matching.records.comparisons import measure_edges
from nearwise._matching.records.prepared import Prepared
from nearwise._matching.records.resolution import DOUBT, read_links, settled
from nearwise._matching.records.scorer import Examples, along, fit_line
from nearwise._supervision.pairs import Pairs, pair_keys
from nearwise._supervision.splits import deal_folds
from nearwise._utils.checks import draw_seeds, make_rng
from nearwise._utils.messages import counted
from nearwise._utils.parallel import one_blas_thread
from nearwise._utils.types import Array, Rng, Table

MOST_POOLED = 60_000
_CLOSEST = 5000  # of the pool, by log odds, from which a round is chosen
_NOVELTY = 1.5  # the log odds that a new pattern of agreement is worth
_FIRST_ROUND = 25
_SETTLED, _MUCH_DOUBT = 0.01, 0.05  # of the matches


class MatchAdvisor(Advisor):
    """For ``RecordMatcher``. It follows the scorer's first line, which ``tell`` fits at once."""

    def __init__(
        self, X: Table, *, source: Any, groups: Any, ignore: Any, rng: Rng, n_jobs: int | None
    ) -> None:
        with one_blas_thread():
            self.table = table = Prepared.of(X, source, ignore, n_jobs)
            super().__init__(len(table.record_of), groups)
            chosen, self.stands_for = _pool(table.guessed, rng)
            self.pool = table.candidates[chosen]
            self.features = table.features(self.pool)
        self.seed = draw_seeds(rng, 1)[0]
        self.tell(None)

    def tell(self, pairs: Pairs | None, asked: Any = None) -> None:
        super().tell(pairs, asked)
        table, n_records = self.table, self.table.records.n_records
        rows = table.first_row[self.pool]
        verdict = settled(rows, self.pairs, read_links(self.pairs))
        seen = pair_keys(table.record_of[self.asked], n_records)
        is_open = (verdict == 0) & ~np.isin(pair_keys(self.pool, n_records), seen)
        if self.groups is not None:
            is_open &= np.not_equal(*self.groups[rows].T)
        with one_blas_thread():
            told = table.examples(self.pairs)
            self.state = self.pairs, told, self._log_odds(told), is_open

    def learn(self) -> None:
        pairs, told, log_odds, is_open = self.state
        chances = expit(log_odds)
        doubtful = round(self.stands_for @ (is_open & (chances > DOUBT[0]) & (chances < DOUBT[1])))
        if not is_open.any():
            self.outlook = Outlook(False, "Answers no longer help: every candidate is settled.")
            return
        outlook = self.too_few(pairs)
        if outlook is not None and (doubtful or len(told.ends) < 2 * _FIRST_ROUND):
            self.outlook = outlook
            return
        rng, matches = make_rng(self.seed), log_odds > 0
        folds = deal_folds(np.arange(len(told.ends)), N_PARTS, rng, told.same.astype(np.intp))
        with one_blas_thread():
            others = [self._log_odds(told.take(folds != fold)) > 0 for fold in range(N_PARTS)]
        changed = np.mean([self.stands_for @ (is_open & (own != matches)) for own in others])
        n_matches = max(1.0, float(self.stands_for @ matches))
        # While many pairs are in doubt, small changes go on adding up.
        share, bar = (
            changed / n_matches,
            _SETTLED / (4 if doubtful > _MUCH_DOUBT * n_matches else 1),
        )
        helps = bool(share > bar and changed >= 1)
        self.outlook = Outlook(
            helps,
            f"Answers {'still help' if helps else 'hardly help now'}: without a quarter of them, "
            f"{share:.1%} of the matches would change. About {counted(doubtful, 'pair')} "
            f"{'is' if doubtful == 1 else 'are'} in doubt.",
        )

    def next_pairs(self, count: int) -> Array:
        _, told, log_odds, is_open = self.state
        left = np.flatnonzero(is_open)
        left = left[np.argsort(np.abs(log_odds[left]), kind="stable")[: _CLOSEST + count]]
        ends, log_odds, agreement = (
            self.pool[left],
            log_odds[left],
            1 + measure_edges(self.table.records)[:-1],
        )
        patterns = self.features[np.ix_(left, agreement)]
        # How unlike each pair's pattern of agreement is to any that was asked about, up to 1.
        known = told.features[:: len(told.ends) // _CLOSEST + 1, agreement]
        novelty = squared_distances(patterns, known).min(axis=1, initial=1)
        penalty, chosen = np.zeros(len(left)), []
        for turn in range(len(self.asked), len(self.asked) + min(count, len(left))):
            aim = _aim(turn, told.same, make_rng(self.seed + turn))
            at = int((np.abs(log_odds - aim) + penalty - _NOVELTY * np.sqrt(novelty)).argmin())
            chosen.append(at)
            novelty = np.minimum(novelty, np.square(patterns - patterns[at]).sum(axis=1))
            penalty[np.isin(ends, ends[at]).any(axis=1)] += 2  # a record's pairs teach the same
            penalty[at] = np.inf
        return np.asarray(self.table.first_row[ends[np.array(chosen, dtype=np.intp)]])

    def _log_odds(self, told: Examples) -> Array:
        return along(fit_line(told.features, told.same, told.weight), self.features)


def _aim(turn: int, same: Array, rng: Rng) -> float:
    """The log odds at which to ask. The first guess may be far out, so the first round spreads."""
    if turn < _FIRST_ROUND or same.all() or not same.any():
        return float(rng.uniform(0, 3) * (-1) ** turn)
    return float(rng.uniform(-3, 3)) if turn % 5 == 4 else 0.0


def _pool(guessed: Array, rng: Rng) -> tuple[Array, Array]:
    """The candidates to choose among, and how many each stands for. Rare scores are kept whole."""
    if len(guessed) <= MOST_POOLED:
        return np.arange(len(guessed)), np.ones(len(guessed))
    band = np.digitize(guessed, np.arange(-6, 7, 2))
    sizes = np.bincount(band)
    chance = np.minimum(1, MOST_POOLED / np.count_nonzero(sizes) / sizes[band])
    chosen = np.flatnonzero(rng.random(len(guessed)) < chance)
    return chosen, 1 / chance[chosen]
