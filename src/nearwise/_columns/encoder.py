"""The encoder: a raw table in, a matrix of finite numbers out."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise._columns.gaps import MAX_NUMBER, medians, survey_rows
from nearwise._columns.inputs import as_table, chosen_columns
from nearwise._columns.kinds.base import KINDS, ColumnEncoder, claiming_kind
from nearwise._columns.kinds.free_text import TextEncoder
from nearwise._columns.kinds.number import NumberEncoder
from nearwise._columns.names import match_columns
from nearwise._columns.parsing.column import Column, read_column
from nearwise._columns.parsing.convention import FLAG, UNKNOWN, Convention
from nearwise._columns.parsing.dates import DAY, last_year_beside, years_of
from nearwise._columns.parsing.text import spelled
from nearwise._columns.parts import ParsedTable, parse_table
from nearwise._columns.pretrained import encodes_images
from nearwise._columns.suspects import coded_columns, warn_if_id, warn_of_suspects
from nearwise._columns.wild import winsorize
from nearwise._math.hashing import row_hashes, row_keys
from nearwise._math.linalg import reciprocal
from nearwise._supervision.cross_fitting import CrossFit
from nearwise._supervision.supervision import Supervision
from nearwise._utils.blocks import dense
from nearwise._utils.messages import either, listing, quietly, warn
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix, Rng, Table

MAX_CELLS = 4_000_000_000  # of an encoded table that has to be built in memory
MAX_CATEGORIES = 200_000  # of all columns together
# The arguments that name columns of a type.
OPTIONS = {"categorical": "category", "free_text": "free_text", "ignore": "ignored"}
_NUMBERS = {float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_}


@stored("encoder")
@dataclass(eq=False)
class Encoder:
    """Each column by the encoder of its kind, in the table's order; then the "missing" flags.

    Columns of plain numbers have no encoder each, but are handled as one matrix, which keeps a wide
    table quick.
    """

    column_types: Annotated[dict[str, str], "column_types"]  # of every input column
    by_name: Annotated[bool, "by_name"]  # whether the names are the user's, not x0, x1, ...
    conventions: Annotated[dict[str, Convention], "conventions"]
    encoders: Annotated[dict[str, ColumnEncoder], "encoders"]
    fill: Annotated[Array, "fill: float[columns]"]  # for the gaps of those with no encoder
    flagged: Annotated[Array, "flagged: bool[columns]"]  # which get a "missing" flag

    @classmethod
    def fit(cls, X: Table, *, y: Any = None, types_only: bool = False, **options: Any) -> Self:
        """Learn each column's type, and warn of IDs and of copies of the target y."""
        X, given = as_table(X)
        names = given or [f"x{position}" for position in range(X.shape[1])]
        declared = {
            names[position]: kind
            for option, kind in OPTIONS.items()
            for position in chosen_columns(option, options.get(option), names, X)
        }
        used = [at for at, name in enumerate(names) if declared.get(name) != "ignored"]
        read = [names[at] for at in used]
        kinds = dict.fromkeys(coded_columns(X, names), "category") | declared
        parts = parse_table(X, used, read, [kinds.get(name) for name in read], {})
        fill, flagged = np.zeros(len(used)), np.zeros(len(used), bool)
        flagged[parts.plain] = parts.gappy
        fill[parts.plain] = medians(parts.numbers, parts.gappy)
        types = dict.fromkeys(names, "number") | declared
        for index, column in parts.others.items():
            flagged[index] = column.gaps.any()
            if (kind := claiming_kind(column)) in (None, NumberEncoder):
                fill[index] = NumberEncoder.fit(column).fill[0] if kind else np.nan
            elif column.name not in declared:
                is_id = kind.kind == "category" and warn_if_id(column)
                types[column.name] = "ignored" if is_id else kind.kind
        if len(empty := np.flatnonzero(np.isnan(fill))):
            warn(f"Column {listing(read[at] for at in empty)} is empty, and is ignored.")
            types |= {read[at]: "ignored" for at in empty}
        kept = np.array([types[name] != "ignored" for name in read], dtype=bool)
        if not kept.any():
            raise ValueError(
                f"No column is usable: {listing(names)} hold only IDs or gaps, or are ignored."
            )
        others = {at: column for at, column in parts.others.items() if kept[at]}
        warn_of_suspects(replace(parts, others=others), read, y)
        conventions = _conventions(X, parts, read, types) if isinstance(X, pd.DataFrame) else {}
        encoders = {} if types_only else _fit_encoders(others.values(), types, options)
        return cls(types, given is not None, conventions, encoders, fill[kept], flagged[kept])

    @cached_property
    def columns(self) -> list[str]:
        """The input columns that are not ignored."""
        return [name for name, kind in self.column_types.items() if kind != "ignored"]

    @cached_property
    def names(self) -> list[str]:
        """The names of the encoded columns."""
        own = (self.encoders[n].names(n) if n in self.encoders else [n] for n in self.columns)
        flags = [f"{self.columns[at]} missing" for at in np.flatnonzero(self.flagged)]
        return [name for names in own for name in names] + flags

    @cached_property
    def edges(self) -> Array:
        """Where each column's encoded columns start, and where the flags do: (n_columns + 1,)."""
        widths = {name: len(encoder.names(name)) for name, encoder in self.encoders.items()}
        return np.cumsum([0, *(widths.get(name, 1) for name in self.columns)])

    @cached_property
    def source(self) -> Array:
        """Each encoded column's position in ``columns``."""
        own = np.repeat(np.arange(len(self.columns)), np.diff(self.edges))
        return np.concatenate([own, np.flatnonzero(self.flagged)])

    @cached_property
    def indicator(self) -> Array:
        """Whether each encoded column is a 0/1 flag."""
        flags = np.arange(len(self.source)) >= self.edges[-1]
        for _, own, span in self.spans():
            flags[span.start : span.start + own.n_flags] = True
        return flags

    @cached_property
    def dates(self) -> Array:
        """The encoded columns that hold a place in time."""
        return np.array([at.start for _, own, at in self.spans() if own.kind == "date"], np.intp)

    @cached_property
    def steady(self) -> Array:
        """Whether each encoded column is sure to hold nothing that was learned from other rows."""
        return np.asarray(self.indicator | (np.bincount(self.source) == 1)[self.source])

    def spans(self) -> Iterator[tuple[int, ColumnEncoder, slice]]:
        """Each column with an encoder: its position in ``columns``, that, and where it writes."""
        for index, name in enumerate(self.columns if self.encoders else ()):
            if name in self.encoders:
                yield index, self.encoders[name], slice(*self.edges[index : index + 2].tolist())

    def scales(self, spreads: Array) -> Array:
        """The factor of each encoded column in plain distance, given their standard deviations."""
        scales = reciprocal(spreads)
        for _, own, span in self.spans():
            scales[span] = own.scales(spreads[span])
        return scales

    def supervised(self, X: Table, rows: Matrix, supervision: Supervision, rng: Rng) -> "Encoded":
        """The table X, which this encoded as ``rows``, with what a target teaches of it."""
        wanted = [index for index, own, _ in self.spans() if own.learns_from_target]
        if not wanted or not supervision.has_target:
            return Encoded(rows, self)
        # Hashed again, these folds have nothing to do with the members'.
        keys = row_hashes(row_keys(rows[:, self.steady])[:, None] >> 13)
        cross_fit, encoders = CrossFit.of(supervision, keys, rng), dict(self.encoders)
        ends, further, crossed = [], [], []
        for index, column in self._parsed(X, wanted):
            if found := self.encoders[column.name].supervised(column, cross_fit):
                encoders[column.name], values = found
                written = np.zeros((len(rows), len(found[0].names(""))), np.float32)
                found[0].write(written, column)
                further.append(written[:, -values.shape[1] :])
                crossed.append(values)
                ends += [self.edges[index + 1]] * values.shape[1]
        if not ends:
            return Encoded(rows, self)
        as_new, training = (
            np.insert(rows, ends, np.hstack(own), axis=1) for own in (further, crossed)
        )
        return Encoded(as_new, replace(self, encoders=encoders), training, cross_fit.folds)

    def texts(self, X: Table) -> Iterator[tuple[str, TextEncoder, slice, list[str]]]:
        """Each column of free text: its name, its encoder, where that writes, and its cells."""
        texts = {at: (own, span) for at, own, span in self.spans() if isinstance(own, TextEncoder)}
        for index, column in self._parsed(X, list(texts)) if texts else ():
            labels = [*column.labels, ""]
            yield column.name, *texts[index], [labels[at] for at in column.codes]

    def unreadable(self, X: Table) -> dict[str, Array]:
        """For each column that has any, which cells are not empty but cannot be used: (n_rows,).

        Among them are new categories, and the cells that ``read_table`` could not read for X.
        """
        X, given = as_table(X)
        if not isinstance(X, pd.DataFrame):
            return {}
        found, lost, dtypes = {}, X.attrs.get("unreadable", {}), X.dtypes.tolist()
        for index, (name, at) in enumerate(zip(self.columns, self.find(X, given), strict=True)):
            if name in self.encoders or dtypes[at].kind not in "iufb" or X.columns[at] in lost:
                cells = X.iloc[:, at]
                rows = X.index.isin(lost.get(cells.name, ())) & cells.isna().to_numpy()
                if (rows := rows | self._unreadable(cells, index)).any():
                    found[name] = rows
        return found

    def _unreadable(self, cells: pd.Series, index: int) -> Array:
        name, own = self.columns[index], self.encoder_of(index)
        with quietly():
            try:
                column = read_column(cells, name, own.reads_as, self.conventions.get(name))
            except ValueError:  # the whole column is refused
                return cells.notna().to_numpy()
            unknown = set(own.unknown(column))
        rows = np.asarray(np.isinf(column.values).reshape(len(cells), -1).any(axis=1))
        if unknown:
            rows |= np.array([*(label in unknown for label in column.labels), False])[column.codes]
        rows[column.strays] = True
        return rows

    @property
    def worded(self) -> list[str]:
        """The columns whose cells ``keeping`` needs."""
        return [name for name, own in self.encoders.items() if own.is_worded]

    def keeping(self, rows: Matrix, cells: Mapping[str, Any]) -> Self:
        """With no level, option, code or word but those of these encoded rows and their cells."""
        encoders = {}
        for index, own, span in self.spans():
            name, labels, known = self.columns[index], None, dense(rows[:, span])
            if self.flagged[index]:
                flag = np.flatnonzero(self.source == index)[-1:]
                known = known[dense(rows[:, flag])[:, 0] == 0]
            if own.is_worded and name in cells:
                labels = spelled(pd.Series(cells[name]))[1]
            encoders[name] = own.restricted(known, labels)
        return replace(self, encoders=encoders)

    def _parsed(self, X: Table, indices: list[int]) -> list[tuple[int, Column]]:
        """Once more, those of ``columns`` that are at these positions and have encoders."""
        X, given = as_table(X)
        places, names = self.find(X, given), [self.columns[index] for index in indices]
        kinds = [self.column_types[name] for name in names]
        with quietly():
            parts = parse_table(
                X, [places[index] for index in indices], names, kinds, self.conventions
            )
        return [(indices[at], column) for at, column in parts.others.items()]

    def encoder_of(self, index: int) -> ColumnEncoder:
        """The encoder of the column at this position in ``columns``."""
        return self.encoders.get(self.columns[index]) or NumberEncoder(self.fill[[index]])

    def transform(self, X: Table) -> Matrix:
        """(n_rows, n_encoded). A matrix that needs no change is returned itself."""
        return self.read(X)[0]

    def read(self, X: Table) -> tuple[Matrix, dict[int, Array]]:
        """The encoded rows, and which rows have a gap in each of ``columns`` that has any."""
        X, given = as_table(X)
        places = self.find(X, given)
        if self.encoders and X.shape[0] == 1 and isinstance(X, pd.DataFrame):
            row = X.iloc[0]  # taking one column costs as much as taking all its cells
            if row.dtype == object or isinstance(row.dtype, pd.StringDtype):  # none was converted
                return self._one_row(X, row.tolist(), places)
        kinds = [self.column_types[name] for name in self.columns]
        parts = parse_table(X, places, self.columns, kinds, self.conventions)
        if not (parts.others or self.flagged.any() or parts.gappy.any()):
            return parts.numbers, {}
        if sparse.issparse(parts.numbers):
            return self._fill_sparse(parts.numbers), {}
        return self._assemble(parts)

    def training_rows(self, X: Table) -> Matrix:
        """As ``transform``, for the table that is learned from: its wild cells are drawn in."""
        spared = [span for _, own, span in self.spans() if not own.may_be_wild]
        index = X.index if isinstance(X, pd.DataFrame) else None
        return winsorize(self.transform(X), self.names, index, spared)

    def find(self, X: Table, given: list[str] | None) -> list[int]:
        """Where the used columns are in X."""
        if given is None or not self.by_name:
            if X.shape[1] != len(self.column_types):
                raise ValueError(
                    f"X has {X.shape[1]} features, but the model is expecting "
                    f"{len(self.column_types)} features as input."
                )
            return [at for at, kind in enumerate(self.column_types.values()) if kind != "ignored"]
        found = match_columns(self.column_types, given)
        if absent := [name for name in self.columns if name not in found]:
            raise ValueError(
                f"The table lacks the column {listing(absent)}, which the model needs."
            )
        return [found[name] for name in self.columns]

    def _one_row(
        self, X: pd.DataFrame, cells: list[Any], places: list[int]
    ) -> tuple[Array, dict[int, Array]]:
        """As ``read``, a cell at a time. Only an unusual cell is parsed as a column."""
        out, edges, gaps = np.zeros((1, len(self.source))), self.edges.tolist(), {}
        row, precisions = out[0], set[Any]()
        for index, (name, at) in enumerate(zip(self.columns, places, strict=True)):
            cell, own, span = cells[at], self.encoders.get(name), slice(*edges[index : index + 2])
            if own is None and type(cell) in _NUMBERS and not abs(float(cell)) > MAX_NUMBER:
                is_gap, row[span.start] = cell != cell, self.fill[index] if cell != cell else cell
                precisions.add(type(cell))
            elif own is not None and own.write_cell(row[span], cell):
                is_gap = False
                precisions.add(None if own.reads_as == "category" else float)
            else:
                own = self.encoder_of(index)
                column = read_column(X.iloc[:, at], name, own.reads_as, self.conventions.get(name))
                own.write(out[:, span], column)
                is_gap = column.gaps[0]
                precisions.add(None if own.reads_as == "category" else column.values.dtype.type)
            if is_gap:
                gaps[index] = np.ones(1, bool)
        self._write_flags(out, gaps)
        return out.astype(np.float32) if precisions - {None} == {np.float32} else out, gaps

    def _write_flags(self, out: Array, gaps: dict[int, Array]) -> None:
        for index, rows in gaps.items():
            if self.flagged[index]:
                out[:, self.edges[-1] + np.count_nonzero(self.flagged[:index])] = rows

    def _assemble(self, parts: ParsedTable) -> tuple[Array, dict[int, Array]]:
        measured = [parts.numbers] * bool(parts.plain)
        measured += [c.values for c in parts.others.values() if c.kind != "category"]
        single = bool(measured) and all(values.dtype == np.float32 for values in measured)
        shape = parts.numbers.shape[0], len(self.source)
        if shape[0] * shape[1] > MAX_CELLS:
            raise ValueError(
                f"Encoded, the table is {shape[0]:,} rows by {shape[1]:,} columns, past the limit "
                f"of {MAX_CELLS:,} cells. Pass fewer rows at a time, or ignore some columns."
            )
        out, edges = np.zeros(shape, np.float32 if single else np.float64), self.edges
        places = edges[parts.plain]
        together = len(places) and places[-1] - places[0] == len(places) - 1
        out[:, slice(places[0], places[-1] + 1) if together else places] = parts.numbers
        gappy = np.flatnonzero(parts.gappy)
        gaps = {parts.plain[at]: np.isnan(parts.numbers[:, at]) for at in gappy}
        for index, rows in gaps.items():
            out[rows, edges[index]] = self.fill[index]
        for index, column in parts.others.items():
            self.encoder_of(index).write(out[:, edges[index] : edges[index + 1]], column)
            if np.count_nonzero(rows := column.gaps):
                gaps[index] = rows
        self._write_flags(out, gaps)
        return out, gaps

    def _fill_sparse(self, X: Matrix) -> Matrix:
        filled = X.astype(np.result_type(X.dtype, np.float32))
        marks, gaps = filled.copy(), np.isnan(filled.data)
        filled.data[gaps] = self.fill[filled.indices[gaps]]
        marks.data[:] = gaps
        marks.eliminate_zeros()
        return sparse.hstack([filled, marks[:, np.flatnonzero(self.flagged)]], format="csr")


class Encoded(NamedTuple):
    """A table that has been read already. Every estimator of ours takes one as X."""

    rows: Matrix
    encoder: Encoder
    cross_fitted: Matrix = None  # the rows with no trace of their own targets, if they have any
    folds: Array | None = None  # those of the cross-fitting

    @property
    def training(self) -> Matrix:
        """The rows to learn from."""
        return self.rows if self.cross_fitted is None else self.cross_fitted

    def row_keys(self) -> Array:
        """Keys that give the rows a random order, which owes nothing to a seed.

        One row more or less leaves the others' order as it was. The folds and every sample follow
        it, which keeps the cases' places steady from one fit to the next.
        """
        return row_keys(self.rows if self.folds is None else self.rows[:, self.encoder.steady])

    def for_learning(self) -> "Encoded":
        """With the rows to learn from as its only rows."""
        return self._replace(rows=self.training, cross_fitted=None)

    def take(self, rows: Array) -> "Encoded":
        crossed, folds = (None if own is None else own[rows] for own in self[2:])
        return Encoded(self.rows[rows], self.encoder, crossed, folds)


def column_types(X: Table, **options: Any) -> dict[str, str]:
    """How a fit would read each column, without the slow work of learning to encode text."""
    return Encoder.fit(X, **options, types_only=True).column_types


def column_options(estimator: Any) -> dict[str, Any]:
    """The arguments by which an estimator is told how to read its columns."""
    return {option: getattr(estimator, option, None) for option in (*OPTIONS, "pretrained")}


def _conventions(
    X: pd.DataFrame, parts: ParsedTable, names: list[str], types: dict[str, str]
) -> dict[str, Convention]:
    """What the cells show, and what ``read_table`` noted of the file that they came from."""
    ways, in_utc = X.attrs.get("conventions", {}), X.attrs.get("in_utc", ())
    of_file = {kind: Convention(way) for kind, way in ways.items()}
    found = {name: of_file.get(types[name], UNKNOWN) for name in names}
    for column in parts.others.values():
        name, own = column.name, column.convention
        own = replace(
            own, way=own.way or found[name].way, zone="UTC" if name in in_utc else own.zone
        )
        if types[name] == "date":
            own = replace(own, last_year=last_year_beside(years_of(column.values * DAY), name))
        found[name] = FLAG if types[name] == "number" and _are_flags(column.values) else own
    if not sparse.issparse(parts.numbers):
        flags = _are_flags(parts.numbers[survey_rows(*parts.numbers.shape)])
        found |= {names[parts.plain[at]]: FLAG for at in np.flatnonzero(flags)}
    return {name: own for name, own in found.items() if own != UNKNOWN and types[name] != "ignored"}


def _are_flags(values: Array) -> Any:
    return ((values == 0) | (values == 1) | np.isnan(values)).all(axis=0)


def _fit_encoders(
    columns: Iterable[Column], types: dict[str, str], options: dict[str, Any]
) -> dict[str, ColumnEncoder]:
    """An encoder for each column that is not of plain numbers."""
    encoders, n_flags = {}, 0
    served = _kind_served(options.get("pretrained"), set(types.values()))
    for column in columns:
        if (kind := types[column.name]) == "number":
            continue
        own = options if kind == served else options | {"pretrained": None}
        encoders[column.name] = KINDS[kind].fit_with(column, own)
        n_flags += len(getattr(encoders[column.name], "levels", ()))
        if n_flags > MAX_CATEGORIES:
            raise ValueError(
                f"The columns hold more than {MAX_CATEGORIES:,} categories in all, which is "
                "the limit. Ignore some columns, or give them as numbers."
            )
    return encoders


def _kind_served(pretrained: Any, kinds: set[str]) -> str | None:
    """Which of a table's kinds gets the pretrained model. It encodes text or images, not both."""
    takers = kinds & {"free_text", "image"}
    if pretrained is not None and not takers:
        raise ValueError(
            "A pretrained encoder is named, but no column is free text or images. Name "
            f"one in {either('free_text=', '--free-text')}."
        )
    if pretrained is not None and len(takers) == 2:
        return "image" if encodes_images(pretrained) else "free_text"
    return next(iter(takers), None)
