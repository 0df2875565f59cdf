"""What a report is about: a fitted model, its table, and all that is already known of them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise._evaluation.held_out import HeldOutScores
from nearwise._evaluation.pairs import PairScore
from nearwise._evaluation.thresholds import Event, event_of
from nearwise._evaluation.trial import Trial, take_rows
from nearwise._metrics.influence import by_input_column, column_effects
from nearwise._prediction.decisions import costs
from nearwise._prediction.predictor import Predictor
from nearwise._report import words
from nearwise._report.blocks import Section
from nearwise._supervision.targets import MultiLabel
from nearwise._utils.blocks import dense
from nearwise._utils.checks import make_rng
from nearwise._utils.types import Array, Matrix, Table

FEWEST = 5  # people behind each dot, name and typical value of a page that holds no rows
MOST_DOTS = 1000
_MOST_CELLS = 2**22


@dataclass(frozen=True)
class Subject:
    """Everything but ``model`` is optional, and the evaluation of shifts has no table."""

    model: Any
    X: Table = None
    y: Any = None
    params: dict[str, Any] = field(default_factory=dict)  # the other arguments of fit
    held_out: HeldOutScores | None = None
    pair_score: PairScore | None = None
    unscored: str = ""  # why there is no held-out score
    rows: bool = True  # whether the page may hold rows of the data
    ids: Array | None = None
    groups: Array | None = None  # if they are not among ``params``
    places: Array | None = None  # each row's position in its file, if not that in X
    source: str = ""  # the file's name
    origin: Section | None = None  # what made the page
    roles: dict[str, str] = field(default_factory=dict)  # the file's columns that X lacks, and why
    labels: dict[str, list[Any]] = field(default_factory=dict)  # what 0 and 1 stand for
    warnings: list[str] = field(default_factory=list)
    seed: int = 0

    @property
    def n_rows(self) -> int:
        return int(self.X.shape[0])

    @property
    def predicts(self) -> bool:
        return isinstance(self.model, Predictor)

    @property
    def is_survival(self) -> bool:
        return hasattr(self.model, "predict_survival")

    @cached_property
    def trial(self) -> Trial | None:
        """The target, with the folds of ``held_out``."""
        if self.held_out is not None:
            return self.held_out.trial
        return None if self.y is None else Trial.read(self.model, self.X, self.y, **self.params)

    @cached_property
    def class_names(self) -> list[str]:
        """As the page may give them: one without rows names no class of only a few people."""
        if self.trial is None or self.trial.classes is None:
            return []
        counts = pd.Series(self.people).groupby(self.trial.known).nunique()
        return [
            words.cell(name) if self.rows or counts.get(at, 0) >= FEWEST else "(a rare class)"
            for at, name in enumerate(self.trial.classes)
        ]

    def measure(self, name: str) -> str:
        """A measure's name, such as "recall of mild", with its class as the page may give it."""
        assert self.trial is not None
        stem, _, of = name.partition(" of ")
        shown = dict(zip(map(str, self.trial.names), self.class_names, strict=False)).get(of)
        return words.short(name) if shown is None else f"{stem} of {shown}"

    @cached_property
    def event(self) -> Event | None:
        """The rarer of two classes, among the held-out rows."""
        if self.held_out is None or (event := event_of(self.held_out)) is None:
            return None
        return event._replace(name=self.class_names[event.at])

    @cached_property
    def costs(self) -> Array | None:
        """The weight of each class in a decision, if the model has class weights."""
        if not self.class_names or (given := getattr(self.model, "class_weight", None)) is None:
            return None
        cases = self.model.cases_
        found = costs(given, cases.target, cases.target.mean(cases.weight))
        known = pd.Series(found, self.model.classes_).reindex(cast(Trial, self.trial).names)
        return np.asarray(known.fillna(0))

    @property
    def targets(self) -> list[str]:
        """The names of the target's columns, if they have any."""
        named = [name for name, role in self.roles.items() if role == "target"]
        if self.is_survival and named:
            return named
        if hasattr(self.y, "columns"):
            return [str(name) for name in self.y.columns]
        own = getattr(self.y, "name", None)
        return named or ([] if own is None or own == "" else [str(own)])

    def target(self, at: int = 0) -> str:
        """A target's name, for a label."""
        if at < len(self.targets):
            return words.cell(self.targets[at])
        return f"target {at + 1}" if np.shape(self.y)[1:] > (1,) else "target"

    def outcome(self, value: Any, at: int = 0) -> str:
        """A value of one of the target's columns, in the user's words."""
        if not isinstance(cast(Trial, self.trial).target, MultiLabel) or pd.isna(value):
            return words.cell(value)
        return words.cell(self.labels[self.targets[at]][int(value)] if self.labels else int(value))

    @cached_property
    def people(self) -> Array:
        """A number for each row, which the rows of one group share, or else those of one ID."""
        found = getattr(getattr(self.model, "cases_", None), "groups", None)
        known = (self.params.get("groups"), self.groups, found, self.ids)
        names = next((names for names in known if names is not None), None)
        own = np.arange(self.n_rows)
        codes = own if names is None else pd.factorize(np.asarray(names))[0]
        return np.where(codes < 0, self.n_rows + own, codes)

    def n_people(self, rows: Array) -> int:
        """How many people these rows, or this mask of the rows, are of."""
        return len(np.unique(self.people[rows]))

    def shuffled(self, rows: Array) -> Array:
        """Positions in ``rows``, at random. A page without rows gets one for each person."""
        order = make_rng(self.seed).permutation(len(rows))
        return order if self.rows else order[~pd.Index(self.people[rows[order]]).duplicated()]

    def sample(self, most: int, among: Array | None = None) -> Array:
        """Some rows, the same each time, and fewer of a very wide table."""
        width = self.X.nnz // self.n_rows if sparse.issparse(self.X) else len(self.encoder.names)
        rows = np.arange(self.n_rows) if among is None else among
        return rows[self.shuffled(rows)[: min(most, max(100, _MOST_CELLS // max(1, width)))]]

    @property
    def encoder(self) -> Any:
        return self.model.encoder_

    def table(self, rows: Array) -> Table:
        return take_rows(self.X, rows)

    def encoded(self, rows: Array) -> Matrix:
        """With wild cells drawn in, as in training. One would otherwise be a whole picture."""
        return self.encoder.training_rows(self.table(rows))

    def embed(self, encoded: Matrix) -> Array:
        return np.asarray(self.model.map_.embed(encoded, self.model.n_jobs))

    def points(self, rows: Array) -> Array:
        """The rows under the metric."""
        return self.embed(self.encoded(rows)).astype(np.float64)

    def cells(self, rows: Array, names: list[str]) -> dict[str, pd.Series]:
        """These rows' cells as the user gave them, by column."""
        every, table = self.encoder.column_types, self.table(rows)
        if isinstance(table, pd.DataFrame) and self.encoder.by_name:
            every = [str(name) for name in table.columns]
        place = {name: at for at, name in enumerate(every)}
        places = [place[name] for name in names]
        part = table.iloc[:, places] if hasattr(table, "iloc") else table[:, places]
        frame = pd.DataFrame(dense(part) if sparse.issparse(part) else part)
        return {name: frame.iloc[:, at] for at, name in enumerate(names)}

    def name(self, row: int) -> str:
        """A row's ID, or else its position from 0, as in the files of results."""
        if self.ids is not None and not pd.isna(self.ids[row]):
            return words.short(str(self.ids[row]))
        return f"row {row if self.places is None else self.places[row]}"

    @cached_property
    def importances(self) -> dict[str, float]:
        """Each used column's importance, largest first."""
        encoder, shares = self.encoder, getattr(self.model, "feature_importances_", None)
        if shares is None:
            effects = column_effects(self.embed, self.encoded(self.sample(256)), encoder.source)
            shares = by_input_column(effects, encoder.columns, list(encoder.column_types))
        used = pd.Series(shares, list(encoder.column_types))[encoder.columns]
        return dict(used.sort_values(ascending=False, kind="stable"))

    def strongest(self, count: int) -> list[str]:
        """The columns that count most."""
        return list(self.importances)[:count]
