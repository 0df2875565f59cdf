"""Rows with all that scores their pairs, and new rows set among them."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from nearwise._matching.records.cells import DAMAGED, Cells, over_pairs
from nearwise._matching.records.comparisons import by_field, features_of
from nearwise._matching.records.entities import SURE, by_first_row
from nearwise._matching.records.fields import Field
from nearwise._matching.records.guess import Comparer, Guess
from nearwise._matching.records.rivals import Rivals
from nearwise._matching.records.sampling import tickets
from nearwise._matching.records.scorer import GUESS_UNIT, HOPELESS, PairScorer, along
from nearwise._matching.records.search import RecordIndex, copy_keys
from nearwise._matching.records.tokens import Tokens
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

_BLOCK_CELLS = 2**18  # pairs × fields
_BLOCK_ROWS = 5000  # new ones
_COPY = 10.0  # the least log odds, across tables, of a row and its exact copy


class NewCandidates(NamedTuple):
    """Pairs of a new row and an old one. The last three fields have an entry for each."""

    model: Any  # of some old rows and then the new ones, with ``log_odds`` and ``evidence``
    old: Array  # those old rows' positions in the fitted table
    ends: Array
    copies: Array  # whether it joins a row to its exact copy in another table
    tie_breaks: Array  # of equal log odds, the highest is best


def sides_of(source: Array, across: bool) -> Array:
    """A number for each row, such that rows of one number are never a pair."""
    return source if across else np.arange(len(source))


@stored("record model")
@dataclass(eq=False)
class RecordModel:
    """Its methods take pairs of its own rows, (n_pairs, 2), in either order."""

    fields: Annotated[list[Field], "fields"]
    source: Annotated[Array, "source: int[_]"]
    across: Annotated[bool, "across"]  # whether matches are sought only across the sources
    guess: Annotated[Guess, "guess"]
    scorer: Annotated[PairScorer | None, "scorer"]
    n_jobs: int | None = None
    n_new: int = 0  # the last rows, which were set among the fitted ones

    weakest_reason = 0.35  # the least evidence for which a column is named

    @cached_property
    def cells(self) -> Cells:
        guess, n_rows = self.guess, len(self.source)
        sizes = {len(guess.labels), *(len(field.codes) for field in self.fields)}
        is_whole = sizes == {n_rows} and len(guess.weights.odds) == len(self.fields)
        if not is_whole or guess.labels.max() >= n_rows:
            raise ValueError(DAMAGED)  # compiled code trusts these, and they may come from a file
        return Cells(self.fields)

    @cached_property
    def comparer(self) -> Comparer:
        rarity = self.cells.rarity(self.guess.labels, self.n_jobs)
        return Comparer(self.cells, rarity, self.guess, self.n_jobs)

    @cached_property
    def tokens(self) -> Tokens:
        return Tokens(self.cells.fields)

    @cached_property
    def index(self) -> RecordIndex:
        sides = sides_of(self.source, self.across)
        return RecordIndex(self.cells, self.guess.weights.meanings, sides, self.n_jobs)

    @property
    def sided(self) -> bool:
        """Whether every pair has one row of the first table and one of the second."""
        return self.across and int(self.source.max()) <= 1

    @property
    def links_titles(self) -> bool:
        """Catalogues are full of near variants: what counts there is to stand out from rivals."""
        return self.sided and self.guess.weights.meanings.has_titles

    def in_order(self, ends: Array) -> Array:
        """Pairs with the row of the earlier source first."""
        return np.where(np.greater(*self.source[ends].T)[:, None], ends[:, ::-1], ends)

    def guessed(self, ends: Array) -> Array:
        """The first guess's log odds: (n_pairs,)."""
        return self.comparer.log_odds(ends, len(self.source) - self.n_new)

    def features(self, ends: Array, guessed: Array | None = None) -> Array:
        """The guess, and then every measure of agreement: (n_pairs, n_features)."""
        return self.over(lambda _, features: features, ends, guessed)

    def log_odds(self, ends: Array, guessed: Array | None = None) -> Array:
        """(n_pairs,)."""
        if self.scorer is None:
            return self.guessed(ends)
        return self.over(partial(self.scorer.log_odds, self.tokens), ends, guessed)

    def evidence(self, ends: Array) -> Array:
        """Each field's match weight in bits, as any answers have corrected it."""
        ratios = self.comparer.compare(len(self.source) + ends)[1]
        evidence = self.guess.weights.evidence(ratios)
        if self.scorer is not None:
            line, none = self.scorer.first[:-1], np.zeros(len(ends))
            learned = self.over(lambda _, own: by_field(own * line), ends, none)
            evidence = evidence * line[0] / GUESS_UNIT + learned
        return np.asarray(evidence / np.log(2), np.float64)

    def locate(self, fields: list[Field], ends: Array) -> tuple[Array, Self, Array]:
        """Pairs of another table's rows: the fitted rows of which they are copies, or -1; a model
        that has the others too, set among the fitted rows and one another; and their rows in it.
        """
        old = pd.Index(tickets(self.cells)).get_indexer(tickets(Cells(fields)))
        copied, source = old[ends], np.zeros(len(old), np.int32)
        if (copied >= 0).all():
            return copied, self, copied
        if self.sided:  # a new row is of the table that its partner is not, or by its place
            source -= 1
            source[ends] = np.where(copied[:, ::-1] >= 0, 1 - self.source[copied[:, ::-1]], [0, 1])
        rows = np.flatnonzero((old < 0) & (source >= 0))
        new = [field.take(rows) for field in fields]
        both, kept, _ = self._with_new(new, source[rows], copied[copied >= 0])
        places = np.searchsorted(kept, copied), len(kept) + np.searchsorted(rows, ends)
        return copied, both, np.where(copied >= 0, *places)

    def best_old(self, fields: list[Field], sides: Array) -> tuple[Array, Array, Array]:
        """For each new row: its likeliest old row or -1, the log odds, and each field's evidence.

        ``sides`` is (n_rows, n_tries): each row is tried as a row of each of those sources.
        """
        self._build_caches()  # before threads share them
        each = partial(self._best_old, fields, sides)
        return over_pairs(each, np.arange(len(sides)), self.n_jobs, _BLOCK_ROWS)

    def _best_old(self, fields: list[Field], sides: Array, rows: Array) -> tuple[Array, ...]:
        tried = [field.take(rows.repeat(sides.shape[1])) for field in fields]
        both, old, ends, copies, tie_breaks = self._new_candidates(tried, sides[rows].ravel())
        scores = both.log_odds(ends)
        # A copy has the same partner, and would count as a rival.
        scores[copies] = np.maximum(scores[copies], _COPY)
        asking = (ends[:, 0] - len(old)) // sides.shape[1]
        order = np.lexsort((ends[:, 1], -tie_breaks, -scores, asking))
        found, first = np.unique(asking[order], return_index=True)
        best, log_odds = np.full(len(rows), -1), np.full(len(rows), -np.inf)
        evidence, chosen = np.zeros((len(rows), len(fields))), order[first]
        best[found], log_odds[found] = old[ends[chosen, 1]], scores[chosen]
        evidence[found] = both.evidence(ends[chosen])
        return best, log_odds, evidence

    def _build_caches(self) -> None:
        _ = self.index, self.comparer, self.scorer and self.tokens

    def _new_candidates(self, fields: list[Field], source: Array) -> NewCandidates:
        both, old, ends = self._with_new(fields, source, None)
        copies = np.zeros(len(ends), bool)
        if self.sided and self.scorer:
            copies = np.equal(*copy_keys(both.cells)[ends].T)
        return NewCandidates(both, old, ends, copies, both.comparer.of_rows(ends))

    def _with_new(
        self, fields: list[Field], source: Array, kept: Array | None
    ) -> tuple[Self, Array, Array]:
        """A model of some old rows and then these new ones; which old; and the new candidates.

        The old are the clusters of the new rows' candidates. If some must be ``kept`` besides, the
        new rows are one table, and rivals to each other. Otherwise each is as if it alone were new.
        """
        new, guess = Cells(fields, self.cells), self.guess
        ends = self.index.nearest(new, source if self.across else np.full(len(source), -1))
        wanted = np.append(ends[:, 1], [] if kept is None else kept).astype(np.intp)
        old = np.flatnonzero(np.isin(guess.labels, guess.labels[wanted]))
        ends = np.column_stack([len(old) + ends[:, 0], np.searchsorted(old, ends[:, 1])])
        each = zip(self.fields, fields, strict=True)
        both = [own.take(old).followed_by(more) for own, more in each]
        labels = np.append(guess.labels[old], len(self.source) + np.arange(len(source)))
        hold = np.append(guess.hold[old], np.full(len(source), SURE))
        guess = replace(guess, labels=by_first_row(labels), hold=hold)
        model = replace(self, fields=both, source=np.append(self.source[old], source), guess=guess)
        model.cells, model.n_new = Cells(both, self.cells), len(source)
        rarity = model.cells.rarity_in(self.cells, self.comparer.rarity)
        model.comparer = Comparer(model.cells, rarity, guess, self.n_jobs)
        if self.scorer is not None:
            model.tokens, near = Tokens(both, self.tokens), ends
            if kept is not None:
                sides = sides_of(source, self.across)
                own = RecordIndex(new, guess.weights.meanings, sides, self.n_jobs)
                near = np.vstack([ends, len(old) + own.candidates()])
            scores = along(self.scorer.first, model.features(near))
            rivals = Rivals.among(near, scores, len(labels), HOPELESS)
            model.scorer = replace(self.scorer, rivals=rivals.after(self.scorer.rivals, old))
        return model, old, ends

    def over(self, function: Any, ends: Array, guessed: Array | None) -> Array:
        """``function(ends, features)`` by blocks of pairs, to hold few features at once."""
        guessed = self.guessed(ends) if guessed is None else guessed
        given = np.column_stack([self.in_order(ends), guessed.clip(-SURE, SURE) / GUESS_UNIT])
        block = partial(_of_block, function, self.comparer, self.tokens)
        step = _BLOCK_CELLS // max(8, len(self.fields))
        return np.asarray(over_pairs(block, given, self.n_jobs, step))


def _of_block(function: Any, comparer: Comparer, tokens: Tokens, given: Array) -> Any:
    ends = given[:, :2].astype(np.intp)
    return function(ends, features_of(comparer, tokens, ends, given[:, 2]))
