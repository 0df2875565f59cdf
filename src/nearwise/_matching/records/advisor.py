"""Which pairs to judge next: close calls, which teach, and random matches, which test."""

from typing import Any

import numpy as np
from scipy.special import expit

from nearwise._matching.advice import Advisor, Outlook
from nearwise._matching.records.candidates import Candidates
from nearwise._matching.records.learning import learn
from nearwise._matching.records.resolution import DOUBT, Linker, settled
from nearwise._supervision.pairs import Pairs, pair_keys
from nearwise._utils.checks import make_rng
from nearwise._utils.messages import counted
from nearwise._utils.parallel import one_blas_thread
from nearwise._utils.types import Array, Rng

_DRAWN_EVERY = 3  # one pair in so many is drawn at random
_CLOSEST = 5000  # candidates by log odds, from which a round is chosen
_FIRST_ROUND = 25
_SETTLED = 0.01  # of the matches


class MatchAdvisor(Advisor):
    """For ``RecordMatcher``. ``learn`` makes the entities, as a fit would."""

    def __init__(self, table: Candidates, groups: Any, rng: Rng) -> None:
        super().__init__(len(table.model.source), groups, rng)
        self.table = table

    def learn(self) -> None:
        (model, ends, *_), pairs, asked = self.table, self.pairs, self.asked
        with one_blas_thread():
            linker = Linker(learn(self.table, pairs, make_rng(self.seed)))
            labels, log_odds = linker.link(pairs, linker.table.log_odds)
            drawn = model.in_order(linker.sample(pairs, labels, len(asked) + _CLOSEST))
        left = np.flatnonzero(self._is_open(ends))
        close = left[np.argsort(np.abs(log_odds[left]), kind="stable")[:_CLOSEST]]
        self.state = drawn, ends[close], log_odds[close], labels, len(asked)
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
        drawn, ends, log_odds, labels, n_learned = self.state
        drawn = drawn[self._is_open(drawn)]
        penalty = np.where(self._is_open(ends), 0, np.inf)
        # A pair is worth more between large entities, and less once its rows were asked about.
        penalty -= 0.7 * np.log(np.bincount(labels)[labels[ends]].min(axis=1))
        penalty += 2 * np.isin(labels[ends], labels[self.asked[n_learned:]]).any(axis=1)
        keys, chosen = pair_keys(ends, self.n_rows), []
        for turn in range(len(self.asked), len(self.asked) + count):
            cost = np.abs(log_odds - _aim(turn, self.pairs, make_rng(self.seed + turn))) + penalty
            is_left = np.isfinite(cost).any()
            if len(drawn) and (turn % _DRAWN_EVERY == 0 or not is_left):
                chosen.append(drawn[0])
            elif is_left:
                chosen.append(ends[cost.argmin()])
                penalty[np.isin(labels[ends], labels[chosen[-1]]).any(axis=1)] += 2
            else:
                break
            key = pair_keys(chosen[-1][None], self.n_rows)
            penalty[keys == key], drawn = np.inf, drawn[pair_keys(drawn, self.n_rows) != key]
        return np.array(chosen, dtype=np.intp).reshape(-1, 2)

    def _is_open(self, ends: Array) -> Array:
        is_open = settled(ends, self.pairs, self.links) == 0
        if self.groups is not None:
            is_open &= np.not_equal(*self.groups[ends].T)
        return is_open & ~np.isin(pair_keys(ends, self.n_rows), pair_keys(self.asked, self.n_rows))


def _aim(turn: int, pairs: Pairs, rng: Rng) -> float:
    """The log odds at which to ask. The first guess may be far out, so the first round spreads."""
    if turn < _FIRST_ROUND or not (len(pairs.similar) and len(pairs.dissimilar)):
        return float(rng.uniform(0, 3) * (-1) ** turn)
    return float(rng.uniform(-3, 3)) if turn % 5 == 4 else 0.0
