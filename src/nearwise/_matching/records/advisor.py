"""Which pairs to judge next: close calls, which teach, and random matches, which test."""

from typing import Any

import numpy as np
from scipy.special import expit

from nearwise._clustering.mixture import squared_distances
from nearwise._matching.advice import Advisor, Outlook
from nearwise._matching.records.comparisons import measure_starts
from nearwise._matching.records.learning import learn
from nearwise._matching.records.prepared import Prepared
from nearwise._matching.records.resolution import DOUBT, Linker, read_links, settled
from nearwise._supervision.pairs import Pairs, pair_keys
from nearwise._utils.checks import draw_seeds, make_rng
from nearwise._utils.messages import counted
from nearwise._utils.parallel import one_blas_thread
from nearwise._utils.types import Array, Rng, Table

DRAWN_EVERY = 3  # one pair in so many is drawn at random
_CLOSEST = 5000  # candidates by log odds, from which a round is chosen
_NOVELTY = 1.5  # the log odds that a new pattern of agreement is worth
_FIRST_ROUND = 25
_SETTLED = 0.01  # of the matches


class MatchAdvisor(Advisor):
    """For ``RecordMatcher``. ``learn`` makes the entities, as a fit would."""

    def __init__(
        self,
        X: Table,
        *,
        source: Any,
        within: bool,
        groups: Any,
        ignore: Any,
        rng: Rng,
        n_jobs: int | None,
    ) -> None:
        with one_blas_thread():
            self.table = Prepared.read(X, source, within, ignore, n_jobs)
        super().__init__(len(self.table.model.source), groups)
        self.seed = draw_seeds(rng, 1)[0]
        self.state: tuple[Array, ...] | None = None

    def learn(self) -> None:
        table, pairs, asked = self.table, self.pairs, self.asked
        with one_blas_thread():
            learned = learn(table, pairs, make_rng(self.seed))
            linker = Linker(learned, table.candidates)
            labels, log_odds = linker.link(pairs, learned.scores)
            drawn = table.model.in_order(linker.sample(pairs, labels, len(asked) + _CLOSEST))
            left = np.flatnonzero(self._is_open(table.candidates, pairs, asked))
            close = left[np.argsort(np.abs(log_odds[left]), kind="stable")[:_CLOSEST]]
            ends = np.vstack([table.candidates[close], asked[-_CLOSEST:]])
            patterns = table.model.features(ends)[:, measure_starts(table.model.fields)]
        self.state = (
            drawn,
            table.candidates[close],
            log_odds[close],
            labels,
            *np.split(patterns, [len(close)]),
        )
        chances = expit(log_odds[left])
        doubtful = chances[(chances > DOUBT[0]) & (chances < DOUBT[1])]
        share = np.minimum(doubtful, 1 - doubtful).sum() / max(1, (log_odds > 0).sum())
        outlook = self.too_few(pairs) if len(doubtful) or len(asked) < 2 * _FIRST_ROUND else None
        if not len(left):
            outlook = Outlook(False, "Answers no longer help: every candidate is settled.")
        self.outlook = outlook or Outlook(
            bool(share > _SETTLED),
            f"Answers {'still help' if share > _SETTLED else 'hardly help now'}: settling the "
            f"{counted(len(doubtful), 'pair')} in doubt would change about {share:.1%} of the "
            "matches.",
        )

    def next_pairs(self, count: int) -> Array:
        if self.state is None:
            self.learn()
        assert self.state is not None
        drawn, ends, log_odds, labels, patterns, known = self.state
        drawn = drawn[self._is_open(drawn, self.pairs, self.asked)]
        penalty = np.where(self._is_open(ends, self.pairs, self.asked), 0, np.inf)
        # A pair is worth more between large entities, and less once its rows were asked about.
        penalty -= 0.7 * np.log(np.bincount(labels)[labels[ends]].min(axis=1))
        penalty += 2 * np.isin(labels[ends], labels[self.asked[len(known) :]]).any(axis=1)
        # How unlike each pair's pattern of agreement is to any that was asked about, up to 1.
        novelty = squared_distances(patterns, known).min(axis=1, initial=1)
        keys, chosen = pair_keys(ends, self.n_rows), []
        for turn in range(len(self.asked), len(self.asked) + count):
            aim = _aim(turn, self.pairs, make_rng(self.seed + turn))
            cost = np.abs(log_odds - aim) + penalty - _NOVELTY * np.sqrt(novelty)
            is_left = np.isfinite(cost).any()
            if len(drawn) and (turn % DRAWN_EVERY == 0 or not is_left):
                chosen.append(drawn[0])
            elif is_left:
                chosen.append(ends[at := cost.argmin()])
                novelty = np.minimum(novelty, np.square(patterns - patterns[at]).sum(axis=1))
                penalty[np.isin(labels[ends], labels[ends[at]]).any(axis=1)] += 2
            else:
                break
            key = pair_keys(chosen[-1][None], self.n_rows)
            penalty[keys == key], drawn = np.inf, drawn[pair_keys(drawn, self.n_rows) != key]
        return np.array(chosen, dtype=np.intp).reshape(-1, 2)

    def _is_open(self, ends: Array, pairs: Pairs, asked: Array) -> Array:
        is_open = settled(ends, pairs, read_links(pairs)) == 0
        is_open &= ~np.isin(pair_keys(ends, self.n_rows), pair_keys(asked, self.n_rows))
        return np.asarray(
            is_open if self.groups is None else is_open & np.not_equal(*self.groups[ends].T)
        )


def _aim(turn: int, pairs: Pairs, rng: Rng) -> float:
    """The log odds at which to ask. The first guess may be far out, so the first round spreads."""
    if turn < _FIRST_ROUND or not (len(pairs.similar) and len(pairs.dissimilar)):
        return float(rng.uniform(0, 3) * (-1) ** turn)
    return float(rng.uniform(-3, 3)) if turn % 5 == 4 else 0.0
