"""A table that has been looked over once, so that any pair of its records can be described."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Self

import numpy as np

from nearwise._matching.records.comparisons import compare, glance
from nearwise._matching.records.guess import Guess, Impression, field_weights, impression
from nearwise._matching.records.rivals import Rivals, background
from nearwise._matching.records.table import Records
from nearwise._utils.blocks import slices
from nearwise._utils.parallel import map_rows, run_threads
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

GUESS_UNIT = 4.0  # the first feature is the guess's log odds over this
_MOST_SURVEYED = 50_000
_BLOCK_CELLS = 2**18  # pairs × fields


@stored("survey")
@dataclass(frozen=True)
class Survey:
    """What the candidates show of each record's surroundings, and the guess that they lead to."""

    weights: Annotated[Array, "weights: float[_]"]  # of the fields
    background: Annotated[Array, "background: float[_]"]
    rivals: Annotated[Rivals | None, "rivals"]  # by cosine; within one table, a rival may match too
    guess: Annotated[Guess, "guess"]

    @classmethod
    def of(cls, records: Records, candidates: Array, n_jobs: int | None) -> tuple[Self, Array]:
        """Also each candidate's guessed log odds."""
        weights = field_weights(records)
        seen = _impressions(records, weights, candidates, n_jobs)
        usual = background(candidates, seen.likeness, records.n_records)
        rivals = None
        if records.source.any():
            rivals = Rivals.among(candidates, seen.cosine, records.n_records, 0)
        some = slice(None, None, len(candidates) // _MOST_SURVEYED + 1)
        guess = Guess.fit(*_standing(usual, rivals, candidates, seen, some))
        blocks = slices(max(1, len(candidates)), _BLOCK_CELLS)
        guessed = [guess.log_odds(*_standing(usual, rivals, candidates, seen, b)) for b in blocks]
        return cls(weights, usual, rivals, guess), np.concatenate(guessed)

    def extended(self, records: Records, old: Array, candidates: Array, n_jobs: int | None) -> Self:
        """For a table of these ``old`` records and then new ones, whose candidates are given."""
        seen = _impressions(records, self.weights, candidates, n_jobs)
        usual = background(candidates, seen.likeness, records.n_records)
        usual[: len(old)] = self.background[old]
        rivals = self.rivals
        if rivals is not None:
            rivals = Rivals.among(candidates, seen.cosine, records.n_records, 0).after(rivals, old)
        return replace(self, background=usual, rivals=rivals)

    def features(self, records: Records, ends: Array) -> Array:
        """The guess, and then every measure of agreement: (n_pairs, n_features)."""
        seen = glance(records, ends)
        first = impression(records, ends, seen, self.weights)
        guessed = self.guess.log_odds(*_standing(self.background, self.rivals, ends, first))
        return np.column_stack([guessed / np.float32(GUESS_UNIT), compare(records, ends, seen)])


def over_pairs(
    function: Callable[[Array], Any], records: Records, ends: Array, n_jobs: int | None
) -> Any:
    """``function(ends)`` by blocks, on threads or on the workers of joblib's backend."""
    step = min(_BLOCK_CELLS // max(8, len(records.fields)), max(4096, len(ends) // 4 + 1))
    return map_rows(partial(_by_blocks, function, step, n_jobs), ends, n_jobs)


def _by_blocks(function: Callable[[Array], Any], step: int, n_jobs: int | None, ends: Array) -> Any:
    blocks = slices(max(1, len(ends)), step)
    parts = run_threads(lambda block: function(ends[block]), blocks, n_jobs)
    if isinstance(parts[0], tuple):
        return tuple(np.concatenate(part) for part in zip(*parts, strict=True))
    return np.concatenate(parts)


def _impressions(records: Records, weights: Array, ends: Array, n_jobs: int | None) -> Impression:
    return Impression(*over_pairs(partial(_impression, records, weights), records, ends, n_jobs))


def _impression(records: Records, weights: Array, ends: Array) -> Impression:
    return impression(records, ends, glance(records, ends), weights)


def _standing(
    usual: Array, rivals: Rivals | None, ends: Array, seen: Impression, some: slice = slice(None)
) -> tuple[Array, Array, Array]:
    """How far pairs rise from the background toward a copy, their margin, and their levels."""
    ends, floor = ends[some], usual[ends[some]].mean(axis=1)
    margin = np.zeros(len(ends), np.float32)
    if rivals is not None:
        margin = np.clip(2 * seen.cosine[some] - rivals.of(ends).sum(axis=1), -1, 1) * 0.7
    return (seen.likeness[some] - floor) / (1.02 - floor), margin, seen.levels[some]
