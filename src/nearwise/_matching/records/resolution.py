"""What a matching comes to for each row: its entity, and the row that it matches best."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np
from scipy.special import expit

from nearwise._clustering.links import Links
from nearwise._matching.records.candidates import Candidates
from nearwise._matching.records.entities import (
    average_linkage,
    by_first_row,
    join_clusters,
    pair_off,
)
from nearwise._matching.records.model import sides_of
from nearwise._matching.records.rivals import Rivals
from nearwise._matching.records.sampling import lowest_pairs, precision_of, tickets
from nearwise._supervision.pairs import Pairs, answers, pair_keys, unchecked_pairs
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

JUDGED = 1e3  # the log odds of what was judged
DOUBT = 0.1, 0.9  # the probabilities between which a pair is in doubt
MOST_REVIEWED = 2000
_FIRM = 3.0  # log odds by which a row holds to its cluster, for an answer to speak for all of it


def read_links(pairs: Pairs) -> Links:
    """The sets that the answers join and part."""
    return Links.read(pairs, np.zeros((pairs.n_rows, 1)))


def settled(ends: Array, pairs: Pairs, links: Links) -> Array:
    """For pairs of rows: 1 or -1 where answers, or their chains, say same or different; else 0."""
    sets, n_rows = links.sets[ends], pairs.n_rows
    verdict = np.equal(*sets.T).astype(np.int8)
    verdict[np.isin(pair_keys(sets, n_rows), pair_keys(links.apart, n_rows))] = -1
    for own, said in ((pairs.similar, 1), (pairs.dissimilar, -1)):
        verdict[np.isin(pair_keys(ends, n_rows), pair_keys(own, n_rows))] = said
    return verdict


class Linker(NamedTuple):
    """Makes entities of scored candidates."""

    table: Candidates
    threshold: float = 0.5
    one_to_one: bool = False

    def link(self, pairs: Pairs, log_odds: Array) -> tuple[Array, Array]:
        """The entities under these answers, and the candidates' log odds as those leave them."""
        model, ends, links = self.table.model, self.table.ends, read_links(pairs)
        verdict = settled(ends, pairs, links)
        log_odds = np.where(verdict, verdict * JUDGED, log_odds)
        chances, threshold = expit(log_odds), self.threshold
        if self.one_to_one:
            likely = chances >= threshold
            return pair_off(ends[likely], log_odds[likely], links, model.source), log_odds
        if model.links_titles:
            return average_linkage(ends, chances, threshold, links), log_odds
        # The guess's clusters are split first, and then joined. An answer that links two speaks
        # for all their rows, unless its own row held only loosely.
        clusters = model.guess.labels.copy()
        rows = pairs.similar[np.not_equal(*clusters[pairs.similar].T)].ravel()
        rows = rows[model.guess.hold[rows] < _FIRM]
        clusters[rows] = len(clusters) + rows
        inside = np.equal(*clusters[ends].T)
        labels = average_linkage(ends[inside], chances[inside], threshold, links)
        if (chances[~inside] > threshold).any():
            apart = pairs.dissimilar[np.not_equal(*labels[pairs.dissimilar].T)]
            labels = join_clusters(labels, ends[~inside], chances[~inside], threshold, apart)
        return labels, log_odds

    def sample(self, pairs: Pairs, labels: Array, count: int) -> Array:
        """Random pairs of the entities, as those would be had these pairs not been answered.

        A wrong pair that its own answer had parted would otherwise leave the sample.
        """
        model, ends, log_odds, tested = self.table
        numbers, sides = tickets(model.cells), sides_of(model.source, model.across)
        if not (n_judged := len(answers(pairs)[0])):
            return lowest_pairs(labels, numbers, sides, count)

        def number(ends: Array) -> Array:
            return np.asarray(np.bitwise_xor(*numbers[ends].T))

        lowest = lowest_pairs(labels, numbers, sides, n_judged)
        bar = number(lowest).max() if len(lowest) == n_judged else ~np.uint64(0)
        kept = (own[number(own) > bar] for own in (pairs.similar, pairs.dissimilar))
        if tested is not None:
            keys = pair_keys(ends, len(labels)), pair_keys(tested.ends, len(labels))
            _, own, theirs = np.intersect1d(*keys, return_indices=True)
            log_odds = log_odds.copy()
            log_odds[own] = tested.features[theirs]
        labels = self.link(unchecked_pairs(next(kept), next(kept), len(labels)), log_odds)[0]
        return lowest_pairs(labels, numbers, sides, count)


@stored("resolution")
@dataclass(eq=False)
class Resolution:
    """The rows of the fitted table."""

    pairs: Annotated[Pairs, "pairs"]
    partner: Annotated[Array, "partner: int[rows]"]  # within its entity, or -1
    log_odds: Annotated[Array, "log_odds: float[rows]"]  # of the match with that partner
    doubtful: Annotated[Array, "doubtful: int[doubts, 2]"]  # most consequential first
    doubts: Annotated[Array, "doubts: float[doubts]"]  # their probabilities

    @classmethod
    def of(cls, linker: Linker, pairs: Pairs) -> tuple[Self, Array, dict[str, float]]:
        """Also the entities, numbered in the order of their first rows, and their scores."""
        labels, log_odds = linker.link(pairs, linker.table.log_odds)
        labels, ends = np.unique(by_first_row(labels), return_inverse=True)[1], linker.table.ends
        joined, chances, n_rows = np.equal(*labels[ends].T), expit(log_odds), len(labels)
        judged = pairs.similar[np.equal(*labels[pairs.similar].T) & np.not_equal(*pairs.similar.T)]
        scores = np.append(log_odds[joined], np.full(len(judged), JUDGED))
        best = Rivals.among(np.vstack([ends[joined], judged]), scores, n_rows, -2 * JUDGED)
        # One question stands for all the pairs between two entities, or of a loose row.
        sizes, loose = np.bincount(labels), ends[np.arange(len(ends)), best.best[ends].argmin(1)]
        is_loose = expit(best.best[loose]) < DOUBT[1]
        question = -1 - np.where(is_loose, loose, n_rows + labels[loose])
        question = np.where(joined, question, pair_keys(labels[ends], n_rows))
        stake = np.where(joined, sizes[labels[loose]] - 1, sizes[labels[ends]].prod(axis=1))
        stake = stake * np.where(joined, 1 - chances, chances)
        open_ = np.flatnonzero((chances > DOUBT[0]) & (chances < DOUBT[1]))
        open_ = open_[np.argsort(-stake[open_], kind="stable")]
        open_ = open_[np.sort(np.unique(question[open_], return_index=True)[1])]
        reviewed, n_judged = open_[:MOST_REVIEWED], len(answers(pairs)[0])
        found = cls(pairs, best.who, best.best, ends[reviewed], chances[reviewed])
        counts: dict[str, float] = {
            "n_judged": n_judged,
            "n_compared": len(ends),
            "n_doubtful": len(open_),
        }
        if n_judged:
            drawn, n_pairs = linker.sample(pairs, labels, 2 * n_judged), _n_pairs(labels)
            verdicts = settled(drawn, pairs, found.links)
            unsettled = max(0, 1 - _n_pairs(found.links.sets) / max(1, n_pairs))
            counts |= precision_of(verdicts, expit(linker.table.model.log_odds(drawn)), unsettled)
        if "precision" in counts:
            which = np.unique(question[~joined], return_inverse=True)[1]
            missed = (np.bincount(which, stake[~joined]) / np.bincount(which)).sum()
            right = counts["precision"] * n_pairs
            counts["recall"] = float(right / (right + missed + 1e-9))
        elif tested := linker.table.tested:
            called = expit(tested.features) >= linker.threshold
            right, n_same = int((called & tested.same).sum()), int(tested.same.sum())
            counts |= {"precision": right / max(int(called.sum()), 1), "recall": right / n_same}
            counts["n_tested"] = len(called)
        return found, labels, counts

    @cached_property
    def links(self) -> Links:
        return read_links(self.pairs)


def _n_pairs(labels: Array) -> int:
    sizes = np.bincount(labels)
    return int(sizes @ (sizes - 1) // 2)
