"""Rows with all that scores their pairs, and new rows set among them."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Annotated, Any, Self

import numpy as np

from nearwise._matching.records.cells import DAMAGED, Cells, over_pairs
from nearwise._matching.records.comparisons import features_of, measure_starts
from nearwise._matching.records.entities import SURE, by_first_row
from nearwise._matching.records.fields import Field
from nearwise._matching.records.guess import Comparer, Guess
from nearwise._matching.records.rivals import Rivals
from nearwise._matching.records.scorer import (
    GUESS_UNIT,
    HOPELESS,
    PairScorer,
    along,
    rivals_by_score,
)
from nearwise._matching.records.search import RecordIndex
from nearwise._matching.records.tokens import Tokens
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

_BLOCK_CELLS = 2**18  # pairs × fields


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
    rivals: Annotated[Rivals | None, "rivals"]  # by the scorer's first line

    @cached_property
    def n_jobs(self) -> int | None:
        return None

    @cached_property
    def n_fitted(self) -> int:
        """The rows before any that ``with_new`` added."""
        return len(self.source)

    @cached_property
    def cells(self) -> Cells:
        guess, n_rows = self.guess, len(self.source)
        sizes = {len(guess.labels), *(len(field.codes) for field in self.fields)}
        if (
            sizes != {n_rows}
            or len(guess.weights.odds) != len(self.fields)
            or guess.labels.max() >= n_rows
        ):
            raise ValueError(DAMAGED)  # compiled code trusts these, and they may come from a file
        return Cells(self.fields)

    @cached_property
    def comparer(self) -> Comparer:
        guess, rarity = self.guess, self.cells.rarity(self.guess.labels, self.n_jobs)
        return Comparer(self.cells, rarity, guess.weights, guess.labels, guess.larger, self.n_jobs)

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

    def in_order(self, ends: Array) -> Array:
        """Pairs with the row of the earlier source first."""
        return np.where(np.greater(*self.source[ends].T)[:, None], ends[:, ::-1], ends)

    def with_scorer(
        self, scorer: PairScorer, ends: Array, guessed: Array, judged: Array, same: Array
    ) -> tuple[Self, Array]:
        """Also the log odds of the candidates ``ends``."""
        scores = self._over(lambda _, features: along(scorer.first, features), ends, guessed)
        rivals = rivals_by_score(ends, scores, judged, same, len(self.source))
        model = replace(self, scorer=scorer, rivals=rivals)
        vars(model).update(vars(self) | vars(model))  # what is cached does not depend on those
        open_ = scores > HOPELESS
        scores[open_] = model.log_odds(ends[open_], guessed[open_])
        return model, scores

    def guessed(self, ends: Array) -> Array:
        """The first guess's log odds: (n_pairs,)."""
        return self.guess.log_odds(self.comparer, ends, self.n_fitted)

    def features(self, ends: Array, guessed: Array | None = None) -> Array:
        """The guess, and then every measure of agreement: (n_pairs, n_features)."""
        return self._over(lambda _, features: features, ends, guessed)

    def log_odds(self, ends: Array, guessed: Array | None = None) -> Array:
        """(n_pairs,)."""
        if self.scorer is None or self.rivals is None:
            return self.guessed(ends)
        return self._over(partial(self.scorer.log_odds, self.tokens, self.rivals), ends, guessed)

    def evidence(self, ends: Array) -> Array:
        """Each field's match weight in bits, as any answers have corrected it."""
        ratios = self.comparer.compare(len(self.source) + ends)[1]
        evidence = self.guess.weights.evidence(ratios)
        if self.scorer is not None:
            line, starts, none = (
                self.scorer.first[:-1],
                measure_starts(self.fields),
                0.0 * ends[:, 0],
            )
            learned = self._over(lambda _, own: np.add.reduceat(own * line, starts, 1), ends, none)
            evidence = evidence * line[0] / GUESS_UNIT + learned
        return np.asarray(evidence / np.log(2), np.float64)

    def with_new(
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
        both = [
            own.take(old).followed_by(more) for own, more in zip(self.fields, fields, strict=True)
        ]
        labels = by_first_row(
            np.append(guess.labels[old], len(self.source) + np.arange(len(source)))
        )
        guess = replace(
            guess, labels=labels, hold=np.append(guess.hold[old], np.full(len(source), SURE))
        )
        model = replace(self, fields=both, source=np.append(self.source[old], source), guess=guess)
        model.cells, model.n_fitted, model.n_jobs = Cells(both, self.cells), len(old), self.n_jobs
        rarity = model.cells.rarity_in(self.cells, self.comparer.rarity)
        model.comparer = replace(self.comparer, cells=model.cells, rarity=rarity, labels=labels)
        if self.scorer is not None and self.rivals is not None:
            model.tokens, near = Tokens(both, self.tokens), ends
            if kept is not None:
                own = RecordIndex(
                    new, guess.weights.meanings, sides_of(source, self.across), self.n_jobs
                )
                near = np.vstack([ends, len(old) + own.candidates()])
            scores = along(self.scorer.first, model.features(near))
            model.rivals = Rivals.among(near, scores, len(labels), HOPELESS).after(self.rivals, old)
        return model, old, ends

    def _over(self, function: Any, ends: Array, guessed: Array | None) -> Array:
        """``function(ends, features)`` by blocks of pairs, to hold few features at once."""
        guessed = self.guessed(ends) if guessed is None else guessed
        given = np.column_stack([self.in_order(ends), guessed.clip(-SURE, SURE) / GUESS_UNIT])
        block = partial(_of_block, function, self.comparer, self.tokens)
        step = _BLOCK_CELLS // max(8, len(self.fields))
        return np.asarray(over_pairs(block, given, self.n_jobs, step))


def _of_block(function: Any, comparer: Comparer, tokens: Tokens, given: Array) -> Any:
    ends = given[:, :2].astype(np.intp)
    return function(ends, features_of(comparer, tokens, ends, given[:, 2]))
