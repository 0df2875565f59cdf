"""The model, in which rows that are copies were one record."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from nearwise._columns.parsing.text import Text, rewritten
from nearwise._io.upgrades.format_2.old_matcher.scores import HOPELESS, Scorer, Survey
from nearwise._io.upgrades.format_2.old_matcher.search import (
    N_SHORTLISTED,
    Index,
    find_candidates,
    most_alike,
)
from nearwise._io.upgrades.format_2.old_matcher.table import Records
from nearwise._matching.records.cells import DAMAGED, over_pairs
from nearwise._matching.records.fields import MOST_CHARACTERS, Field
from nearwise._matching.records.model import NewCandidates, RecordModel
from nearwise._matching.records.rivals import Rivals
from nearwise._matching.records.scorer import along
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

_TIDYING = (
    (r"[\x{300}-\x{36f}'’`]", ""),
    ("ß", "ss"),
    (r"(\d)\.0+(\s|$)", r"\1\2"),
    (r"([\pL\pN])\+", r"\1 plus "),
    (r"[^\pL\pN\pM\s]+", "-"),
    (r"[\s-]*\s[\s-]*", " "),
    (r"^[ -]|[ -]$|^-?(none|unknown|missing)-?$", ""),
)


@stored("format-2-record-field")
class OldField(Field):
    """Other scripts are not transliterated, and few placeholders are gaps."""

    def _normalized(self, text: Text) -> Text:
        return text

    @staticmethod
    def _plain(text: Text) -> Text:
        text = pc.utf8_normalize(pc.utf8_slice_codeunits(text, 0, MOST_CHARACTERS), "NFKD")
        return rewritten(pc.utf8_lower(text), _TIDYING)


@dataclass
class Scored:
    """Records with all that scores their pairs. Its methods take pairs of records."""

    records: Records
    survey: Survey
    scorer: Scorer
    rivals: Rivals  # by the scorer's first line

    @property
    def fields(self) -> list[Field]:
        return self.records.fields

    @cached_property
    def index(self) -> Index:
        return Index(self.records)

    def log_odds(self, ends: Array) -> Array:
        return np.asarray(over_pairs(self._log_odds, _in_order(ends, self.records), 1))

    def evidence(self, ends: Array) -> Array:
        return np.asarray(over_pairs(self._evidence, _in_order(ends, self.records), 1))

    def with_new(
        self, fields: list[Field], source: Array, kept: Array | None
    ) -> tuple[Self, Array, Array]:
        """Some old records and then these new ones; which old; and the new candidates.

        The old are the candidates of the new. If some must be ``kept`` besides, the new records are
        one table, and rivals to each other. Otherwise each is as if it alone had been added.
        """
        new, rows = Records(fields, source, self.records), np.arange(len(source))
        shortlist = np.empty((len(rows), N_SHORTLISTED), np.int32)
        for side in self.index.holders:
            asking = source == self.scorer.sided - side
            shortlist[asking] = self.index.shortlist(rows[asking], side, new)
        old = np.union1d(shortlist[shortlist >= 0], [] if kept is None else kept).astype(np.intp)
        each = zip(self.fields, fields, strict=True)
        both = [own.take(old).followed_by(more) for own, more in each]
        records = Records(both, np.append(self.records.source[old], source), self.records)
        shortlist = np.where(shortlist < 0, -1, np.searchsorted(old, shortlist))
        nearest = most_alike(records, len(old) + rows, shortlist)
        ends = np.column_stack([len(old) + np.nonzero(nearest >= 0)[0], nearest[nearest >= 0]])
        if kept is not None and len(np.unique(source)) == len(self.index.holders):
            ends = np.vstack([ends, len(old) + find_candidates(new)])
        ordered = _in_order(ends, records)
        survey = self.survey.extended(records, old, ordered)
        scores = over_pairs(
            lambda own: along(self.scorer.first, survey.features(records, own)), ordered, 1
        )
        rivals = Rivals.among(ordered, scores, records.n_records, HOPELESS).after(self.rivals, old)
        return type(self)(records, survey, self.scorer, rivals), old, ends

    def _log_odds(self, ends: Array) -> Array:
        features = self.survey.features(self.records, ends)
        return self.scorer.log_odds(self.records, ends, features, self.rivals.of(ends))

    def _evidence(self, ends: Array) -> Array:
        features = self.survey.features(self.records, ends)
        return self.scorer.evidence(self.records, features, self.survey.weights)


@stored("format-2-record-model")
class OldModel(RecordModel):
    """What a ``RecordMatcher`` asks of its model. Evidence is in natural log odds, not in bits."""

    guess: Annotated[Survey, "guess"]  # type: ignore[assignment]
    scorer: Annotated[Scorer, "scorer"]  # type: ignore[assignment]
    rivals: Annotated[Rivals, "rivals"]
    record_of: Annotated[Array, "record_of: int[_]"]

    weakest_reason = 0.25

    @cached_property
    def first_row(self) -> Array:
        """Of each record."""
        return np.asarray(np.unique(self.record_of, return_index=True)[1])

    @cached_property
    def scored(self) -> Scored:
        if any(len(field.codes) != len(self.record_of) for field in self.fields):
            raise ValueError(DAMAGED)
        fields = [replace(field, codes=field.codes[self.first_row]) for field in self.fields]
        records = Records(fields, self.source[self.first_row])
        return Scored(records, self.guess, self.scorer, self.rivals)

    def evidence(self, ends: Array) -> Array:
        return self.scored.evidence(self.record_of[ends])

    def locate(self, fields: list[Field], ends: Array) -> tuple[Array, Any, Array]:
        both = [own.followed_by(new) for own, new in zip(self.fields, fields, strict=True)]
        fitted, given = np.split(_contents(both), [len(self.source)])
        if np.array_equal(fitted, given):
            return ends, self.scored, self.record_of[ends]
        # Where both tables hold a copy, the first end is taken for the first table's.
        rows = np.full((2, max(fitted.max(), given.max()) + 1), -1)
        rows[self.source[self.first_row], fitted[self.first_row]] = self.first_row
        rows = np.where(rows < 0, rows[::-1], rows)
        copied, source = rows[[0, 1], given[ends]], np.zeros(len(given), np.int8)
        records, is_old = self.record_of[copied], copied >= 0
        # Two copies stand for one fitted row, and no answer says that they are the same.
        copied[np.equal(*copied.T) & np.not_equal(*ends.T)] = -1
        if is_old.all():
            return copied, self.scored, records
        if self.sided:  # a new row is of the table that its partner is not, or by its place
            source -= 1
            partners = self.scored.records.source[records[:, ::-1]]
            source[ends] = np.where(is_old[:, ::-1], 1 - partners, [0, 1])
        new = np.flatnonzero((rows[0, given] < 0) & (source >= 0))
        fields = [field.take(new) for field in fields]
        scored, old, _ = self.scored.with_new(fields, source[new], records[is_old])
        places = np.searchsorted(old, records), len(old) + np.searchsorted(new, ends)
        return copied, scored, np.where(is_old, *places)

    def _build_caches(self) -> None:
        _ = self.scored.index

    def _new_candidates(self, fields: list[Field], source: Array) -> NewCandidates:
        both, old, ends = self.scored.with_new(fields, source.clip(0), None)
        copies = np.zeros(len(ends), bool)
        if self.sided:
            copies = np.equal(*_contents(both.fields)[ends].T)
        return NewCandidates(both, self.first_row[old], ends, copies, np.zeros(len(ends)))


def _in_order(ends: Array, records: Records) -> Array:
    """Pairs with the record of the first source first."""
    return np.where(np.greater(*records.source[ends].T)[:, None], ends[:, ::-1], ends)


def _contents(fields: list[Field]) -> Array:
    """A number for each row, which copies share in any source."""
    numbers = np.zeros(len(fields[0].codes), np.int64)
    for field in fields:
        numbers = pd.factorize(numbers * len(field.texts) + field.codes)[0]
    return numbers
