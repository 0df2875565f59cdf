"""What every chooser of pairs offers: it prepares a table once, and then follows the answers."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from nearwise._matching.records.resolution import read_links
from nearwise._supervision.pairs import Pairs, answers, unchecked_pairs
from nearwise._supervision.supervision import read_groups
from nearwise._utils.checks import draw_seeds
from nearwise._utils.types import Array, Rng

FEWEST_ANSWERS, FEWEST_OF_A_KIND = 50, 5  # before the answers can be said to be enough


class Outlook(NamedTuple):
    """Whether more answers are worth giving, and why in a sentence."""

    helps: bool
    text: str


class Advisor(ABC):
    """Chooses the pairs to judge next.

    ``learn`` comes before the first ``next_pairs``. It may take seconds, and may later run in one
    other thread: until it ends, pairs are chosen from the answers by what was learned before.
    """

    outlook: Outlook

    def __init__(self, n_rows: int, groups: Any, rng: Rng) -> None:
        self.n_rows, self.groups = n_rows, read_groups(groups, n_rows)
        self.seed = draw_seeds(rng, 1)[0]
        self.tell(None)

    def tell(self, pairs: Pairs | None, asked: Any = None) -> None:
        """Take all the answers so far, so one may be taken back, and pairs not to ask again."""
        pairs = Pairs([], n_rows=self.n_rows) if pairs is None else pairs
        unanswered = unchecked_pairs(asked, None, self.n_rows).similar
        self.pairs, self.asked = pairs, np.vstack([answers(pairs)[0], unanswered])
        self.links = read_links(pairs)

    @abstractmethod
    def learn(self) -> None:
        """Do the slow part of learning from the answers, and set ``outlook``."""

    @abstractmethod
    def next_pairs(self, count: int) -> Array:
        """At most ``count`` pairs of rows, most useful first: (n_chosen, 2).

        None was asked before, lies within a group, or follows from chains of answers.
        """

    @staticmethod
    def too_few(pairs: Pairs) -> Outlook | None:
        """The outlook of answers that are too few to be tested, or None."""
        n_yes, n_no = len(pairs.similar), len(pairs.dissimilar)
        if n_yes + n_no >= FEWEST_ANSWERS and min(n_yes, n_no) >= FEWEST_OF_A_KIND:
            return None
        return Outlook(
            True,
            f"Answers still help: {n_yes:,} yes and {n_no:,} no so far, where it takes at least "
            f"{FEWEST_ANSWERS}, with {FEWEST_OF_A_KIND} of each.",
        )
