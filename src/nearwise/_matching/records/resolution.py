"""What a matching comes to for each row: its entity, and the row that it matches best."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from scipy.special import expit

from nearwise._clustering.links import Links
from nearwise._matching.records.entities import find_entities, pair_off
from nearwise._matching.records.model import RecordModel
from nearwise._matching.records.prepared import Prepared
from nearwise._matching.records.rivals import Rivals
from nearwise._supervision.pairs import Pairs, answers, pair_keys
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

SURE = 1e3  # the log odds of what was judged
DOUBT = 0.2, 0.8  # the chances between which a pair is in doubt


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


@stored("resolution")
@dataclass(eq=False)
class Resolution:
    """The rows of the fitted table."""

    pairs: Annotated[Pairs, "pairs"]
    record_of: Annotated[Array, "record_of: int[rows]"]
    labels: Annotated[Array, "labels: int[rows]"]
    partner: Annotated[Array, "partner: int[rows]"]  # within its entity, or -1
    log_odds: Annotated[Array, "log_odds: float[rows]"]  # of the match with that partner

    @classmethod
    def of(
        cls,
        table: Prepared,
        model: RecordModel,
        scores: Array,
        pairs: Pairs,
        threshold: float,
        one_to_one: bool,
    ) -> tuple[Self, dict[str, int]]:
        """From the candidates' log odds. Also how many pairs there are, and how many in doubt."""
        links, n_rows = read_links(pairs), pairs.n_rows
        ends, log_odds = _among_rows(table, model, scores, threshold, one_to_one)
        verdict = settled(ends, pairs, links)
        chances = np.where(verdict, verdict > 0, expit(log_odds))
        if one_to_one:
            likely = chances >= threshold
            labels = pair_off(
                ends[likely], log_odds[likely], links, table.records.source[table.record_of]
            )
        else:
            labels = find_entities(ends, chances, threshold, links)
        labels = np.argsort(np.argsort(np.unique(labels, return_index=True)[1]))[labels]
        joined = np.equal(*labels[ends].T)
        counts = {
            "n_compared": len(ends),
            "n_doubtful": int(((chances > DOUBT[0]) & (chances < DOUBT[1])).sum()),
        }
        judged = pairs.similar[np.equal(*labels[pairs.similar].T) & np.not_equal(*pairs.similar.T)]
        best = Rivals.among(
            np.vstack([ends[joined], judged]),
            np.append(
                np.where(verdict, verdict * SURE, log_odds)[joined], np.full(len(judged), SURE)
            ),
            n_rows,
            -2 * SURE,
        )
        return cls(pairs, table.record_of, labels, best.who, best.best), counts

    @cached_property
    def links(self) -> Links:
        return read_links(self.pairs)

    @cached_property
    def first_row(self) -> Array:
        """Of each record."""
        return np.asarray(np.unique(self.record_of, return_index=True)[1])

    @property
    def n_broken(self) -> int:
        """How many answers the entities go against."""
        ends, same, _ = answers(self.pairs)
        return int((np.equal(*self.labels[ends].T) != same).sum())


def _among_rows(
    table: Prepared, model: RecordModel, scores: Array, threshold: float, one_to_one: bool
) -> tuple[Array, Array]:
    """The scored pairs as pairs of rows: the records' first rows, and pairs with copies."""
    record_of, first_row = table.record_of, table.first_row
    sizes, order = np.bincount(record_of), np.argsort(record_of, kind="stable")
    ends, later = first_row[table.candidates], np.setdiff1d(order, first_row, assume_unique=True)
    if not table.sources:  # a copy is scored against its first row, as both may say too little
        copied, own = np.flatnonzero(sizes > 1), np.zeros(len(sizes))
        own[copied] = model.log_odds(np.column_stack([copied, copied]), table.n_jobs)
        more = np.column_stack([first_row[record_of[later]], later])
        return np.vstack([ends, more]), np.append(scores, own[record_of[later]])
    if not one_to_one:  # a copy meets the best match of its first row
        best = Rivals.among(table.candidates, scores, len(sizes), -SURE)
        later = later[best.who[record_of[later]] >= 0]
        more = np.column_stack([first_row[best.who[record_of[later]]], later])
        return np.vstack([ends, more]), np.append(scores, best.best[record_of[later]])
    # The nth copy of a matched record meets the nth of the other.
    counts = (sizes[table.candidates].min(axis=1) - 1) * (expit(scores) >= threshold)
    which = np.repeat(np.arange(len(counts)), counts)
    turn = 1 + np.arange(len(which)) - (counts.cumsum() - counts)[which]
    more = order[(sizes.cumsum() - sizes)[table.candidates[which]] + turn[:, None]]
    return np.vstack([ends, more]), np.append(scores, scores[which])
