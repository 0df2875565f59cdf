"""Records with all that scores their pairs, and new records set among them."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Annotated, Self

import numpy as np

from nearwise._matching.records.comparisons import measure_edges
from nearwise._matching.records.fields import Field, number_records
from nearwise._matching.records.guess import SLOPE
from nearwise._matching.records.prepared import Prepared, in_order
from nearwise._matching.records.rivals import Rivals
from nearwise._matching.records.scorer import HOPELESS, Scorer, rivals_by_score
from nearwise._matching.records.search import N_SHORTLISTED, Index, find_candidates, most_alike
from nearwise._matching.records.survey import GUESS_UNIT, Survey, over_pairs
from nearwise._matching.records.table import Records
from nearwise._utils.schema import stored
from nearwise._utils.types import Array


@stored("record model")
@dataclass(eq=False)
class RecordModel:
    """Its methods take pairs of its own records, (n_pairs, 2), in either order."""

    fields: Annotated[list[Field], "fields"]
    source: Annotated[Array, "source: int[_]"]
    survey: Annotated[Survey, "survey"]
    scorer: Annotated[Scorer, "scorer"]
    rivals: Annotated[Rivals, "rivals"]  # by the scorer's first line

    @classmethod
    def of(cls, table: Prepared, scorer: Scorer, judged: Array, same: Array) -> tuple[Self, Array]:
        """Also the log odds of each of the table's candidates."""
        records, ends = table.records, table.candidates
        if len(judged):
            both = _lines(records, table.survey, scorer, ends, table.n_jobs)
        else:
            both = np.column_stack([table.guessed] * 2)
        scores = both[:, 0].copy()
        rivals = rivals_by_score(ends, scores, judged, same, records.n_records)
        model = cls(records.fields, records.source, table.survey, scorer, rivals)
        model.records = records
        open_ = scores > HOPELESS
        if scorer.trees is None:
            first, second = both[open_].T
            scores[open_] = scorer.second_line(first, second, rivals.of(ends[open_]))
        else:
            scores[open_] = model.log_odds(ends[open_], table.n_jobs)
        return model, scores

    @cached_property
    def records(self) -> Records:
        if any(len(field.codes) != len(self.source) for field in self.fields):
            # Compiled code trusts these sizes, and they may come from a file.
            raise ValueError("The model's records are damaged. Copy the file again, or fit again.")
        return Records(self.fields, self.source)

    @cached_property
    def index(self) -> Index:
        return Index(self.records)

    def log_odds(self, ends: Array, n_jobs: int | None) -> Array:
        """(n_pairs,)."""
        return np.asarray(over_pairs(self._log_odds, self.records, ends, n_jobs))

    def evidence(self, ends: Array, n_jobs: int | None) -> Array:
        """What each field adds to the first line's log odds: (n_pairs, n_fields).

        The measures of the whole record are shared among the fields, by their rarity and agreement.
        """
        return np.asarray(over_pairs(self._evidence, self.records, ends, n_jobs))

    def with_new(
        self, fields: list[Field], source: Array, kept: Array | None, n_jobs: int | None
    ) -> tuple[Self, Array, Array]:
        """A model of some old records and then these new ones; which old; and the new candidates.

        The old are the candidates of the new. If some must be ``kept`` besides, the new records are
        one table, and rivals to each other. Otherwise each is as if it alone had been added.
        """
        new, rows = Records(fields, source, self.records), np.arange(len(source))
        shortlist = np.empty((len(rows), N_SHORTLISTED), np.int32)
        for side in self.index.holders:
            asking = source == self.scorer.sided - side
            shortlist[asking] = self.index.shortlist(rows[asking], side, new)
        old = np.union1d(shortlist[shortlist >= 0], [] if kept is None else kept).astype(np.intp)
        both = [
            own.take(old).followed_by(more) for own, more in zip(self.fields, fields, strict=True)
        ]
        records = Records(both, np.append(self.source[old], source), self.records)
        shortlist = np.where(shortlist < 0, -1, np.searchsorted(old, shortlist))
        nearest = most_alike(records, len(old) + rows, shortlist)
        ends = np.column_stack([len(old) + np.nonzero(nearest >= 0)[0], nearest[nearest >= 0]])
        if kept is not None and len(np.unique(source)) == len(self.index.holders):
            ends = np.vstack([ends, len(old) + find_candidates(new, n_jobs)])
        ordered = in_order(ends, records.source)
        survey = self.survey.extended(records, old, ordered, n_jobs)
        scores = _lines(records, survey, self.scorer, ordered, n_jobs)[:, 0]
        rivals = Rivals.among(ordered, scores, records.n_records, HOPELESS).after(self.rivals, old)
        model = type(self)(both, records.source, survey, self.scorer, rivals)
        model.records = records
        return model, old, ends

    def contents(self, more: list[Field] | None = None) -> Array:
        """A number for each record, and for each of ``more``: copies share one, in any source."""
        fields = self.fields
        if more is not None:
            fields = [own.followed_by(other) for own, other in zip(fields, more, strict=True)]
        return number_records(fields, np.zeros(len(fields[0].codes)))

    def _log_odds(self, ends: Array) -> Array:
        ends = in_order(ends, self.source)
        features = self.survey.features(self.records, ends)
        return self.scorer.log_odds(self.records, ends, features, self.rivals.of(ends))

    def _evidence(self, ends: Array) -> Array:
        measures = self.survey.features(self.records, in_order(ends, self.source))[:, 1:]
        line, starts = self.scorer.first[1:-1], measure_edges(self.records)[:-1]
        whole = self.scorer.first[0] * SLOPE / GUESS_UNIT + line[: starts[0]].sum()
        shares = self.survey.weights / self.survey.weights.sum()
        return (
            np.add.reduceat(measures * line, starts, axis=1) + whole * shares * measures[:, starts]
        )


def _lines(
    records: Records, survey: Survey, scorer: Scorer, ends: Array, n_jobs: int | None
) -> Array:
    return np.asarray(over_pairs(partial(_along, records, survey, scorer), records, ends, n_jobs))


def _along(records: Records, survey: Survey, scorer: Scorer, ends: Array) -> Array:
    return scorer.lines(survey.features(records, ends))
