"""Which pairs tell most when they are judged.

Answers tell most when they connect: n answers that tie rows into a few sets settle every pair among
n rows. So a set of linked rows is asked about the set that it most likely belongs with, and a new
row is asked about the set that most likely holds it. New rows are drawn from all over the table:
favouring those in doubt gives the metric a biased sample, and it learns less.
"""

from collections.abc import Iterator

import numpy as np

from nearwise._clustering.links import Links
from nearwise._clustering.mixture import squared_distances
from nearwise._utils.types import Array, Rng

_N_VOTERS = 20
_UNSEEN_VOTE = 0.3  # shared among the sets by size, so that a distant one is asked in the end
_NEW_KIND_VOTE = 0.2
_AFTER_REFUSAL = 0.7  # what a question is still worth after each "no" from another set
_LEAST_WORTH = 0.3  # times the sets per judged row: where kinds are many, few sets belong together


class Board:
    """What is known of some rows, and what this round has asked. It holds all their distances."""

    def __init__(self, points: Array, links: Links, asked: Array, groups: Array) -> None:
        centred = points - points.mean(axis=0)
        centred = (centred / (centred.std() or 1.0)).astype(np.float32)
        self.squares = squared_distances(centred, centred)
        self.sets, self.sizes, self.known = links.sets, links.sizes, links.judged
        self.barred = groups[:, None] == groups
        self.barred[asked[:, 0], asked[:, 1]] = self.barred[asked[:, 1], asked[:, 0]] = True
        self.settled = np.eye(len(self.sizes), dtype=bool)  # of two sets: answered, or being asked
        first, second = links.apart.T
        self.settled[first, second] = self.settled[second, first] = True

    def questions(self, rng: Rng) -> Iterator[tuple[int, int]]:
        """Most useful first. None was asked, lies within a group, or follows from the answers."""
        yield from self._between_sets()
        yield from self._for_new_rows(rng)
        # Every row has had its turn: each set now asks its nearest open set, until none is left.
        waiting = np.argsort(-self.sizes, kind="stable").tolist()
        while waiting:
            turn, waiting = waiting, []
            for own in turn:
                if pair := self._ask(own, np.ones(len(self.sets), bool)):
                    waiting.append(own)
                    yield pair

    def _votes(self, rows: Array, voters: Array) -> Array:
        """How much the voters that are nearest to each of these rows speak for each set."""
        nearest = np.argsort(self.squares[np.ix_(rows, voters)], axis=1)[:, :_N_VOTERS]
        named = self.sets[voters][nearest]
        weights = np.exp(-np.arange(named.shape[1]) / 4) * np.sqrt(self.sizes[named])
        return np.bincount(named.ravel(), weights.ravel(), len(self.sizes))

    def _between_sets(self) -> Iterator[tuple[int, int]]:
        """Each judged set asks the likeliest of those as large, if a "yes" is likely enough."""
        own = np.unique(self.sets[self.known])
        if len(own) < 2:
            return
        members = self.sets == own[:, None]
        votes = np.array([self._votes(rows, self.known & ~rows) for rows in members])
        shares = np.bincount(self.sets, self.known) / self.known.sum()
        votes += _UNSEEN_VOTE * votes.sum(axis=1, keepdims=True) * shares
        settled, larger = self.settled[own], self.sizes >= self.sizes[own, None]
        open_votes = votes * ~settled
        offers = open_votes * larger
        other = offers.argmax(axis=1)
        chance = offers.max(axis=1) / (open_votes.sum(axis=1) + _NEW_KIND_VOTE * votes.sum(axis=1))
        # The more sets one is known to differ from, the likelier that it is a kind of its own.
        refusals = (settled & larger).sum(axis=1) - 1
        worth = chance * _AFTER_REFUSAL**refusals * np.sqrt(self.sizes[own])
        least = _LEAST_WORTH * len(own) / self.known.sum()
        for at in np.argsort(-worth, kind="stable")[: (worth > least).sum()]:
            if pair := self._ask(own[at], self.sets == other[at]):
                yield pair

    def _for_new_rows(self, rng: Rng) -> Iterator[tuple[int, int]]:
        """Rows are drawn in proportion to their distance from those judged or asked so far."""
        placed = self.known.copy()
        if not placed.any():
            placed[self.squares.sum(axis=1).argmin()] = True
        gap = self.squares[:, placed].min(axis=1)
        while not placed.all():
            # The cap keeps outliers from taking every turn.
            reach = np.minimum(gap, 2 * np.median(gap[~placed])) + 1e-6
            odds = np.cumsum(np.sqrt(reach) * ~placed, dtype=np.float64)
            row = int(np.searchsorted(odds, rng.uniform(1e-9, 1) * odds[-1]))
            likeliest = self._votes(np.array([row]), placed & ~self.barred[row]).argmax()
            if pair := self._ask(self.sets[row], self.sets == likeliest):
                yield pair
            placed[row] = True
            gap = np.minimum(gap, self.squares[row])

    def _ask(self, own: int, among: Array) -> tuple[int, int] | None:
        """The closest pair that may be asked between a set and some rows: the easiest to judge."""
        rows, among = np.flatnonzero(self.sets == own), among & ~self.settled[own, self.sets]
        squares = np.where(self.barred[rows] | ~among, np.inf, self.squares[rows])
        at, b = divmod(int(squares.argmin()), len(among))
        if np.isinf(squares[at, b]):
            return None
        self.settled[own, self.sets[b]] = self.settled[self.sets[b], own] = True
        return int(rows[at]), b
