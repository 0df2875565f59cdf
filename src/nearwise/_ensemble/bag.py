"""A bounded sample of the cases, dealt into folds once, and the features that members see of it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from nearwise._columns.encoder import Encoded, Encoder
from nearwise._ensemble.feature_search import Derivation, search_features
from nearwise._ensemble.features import MOST_COLUMNS, Features
from nearwise._ensemble.losses import Loss
from nearwise._ensemble.scaling import PiecewiseLinear
from nearwise._ensemble.settings import N_FOLDS, Settings
from nearwise._ensemble.training_set import Kind, TrainingSet
from nearwise._math import linalg
from nearwise._math.hashing import row_hashes
from nearwise._supervision.cross_fitting import SPARED
from nearwise._supervision.splits import bagging_folds
from nearwise._supervision.supervision import Supervision
from nearwise._utils.blocks import map_blocks
from nearwise._utils.checks import draw_seeds, make_rng
from nearwise._utils.types import Array, Matrix, Rng

_LEAST_TRUSTED = 30
Folds = tuple[int, ...]
View = tuple[Features, TrainingSet]


@dataclass
class Bag:
    """The sample, in random order. A table that is too small to split has no folds."""

    cases: Array  # positions among the cases
    X: Matrix
    encoder: Encoder
    rows: TrainingSet  # with no columns: ``view`` gives it some
    seed: int
    derivation: Derivation | None = None
    _views: dict[Folds, View] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Encoded, known: Supervision, loss: Loss, rng: Rng) -> Self:
        """``table``, ``known`` and ``loss`` are of the cases alone."""
        encoded, settings = table.training, Settings(known.n_rows)
        stored = encoded.nnz // encoded.shape[0] if sparse.issparse(encoded) else encoded.shape[1]
        most = settings.n_learned_rows(max(stored, min(encoded.shape[1], MOST_COLUMNS)))
        cases = (keys := table.row_keys()).argsort()
        if len(cases) > most:
            cases = cases[np.isin(cases, known.sample_rows(most, make_rng(0)))]
        X, known, folds = encoded[cases], known.take(cases), np.full(len(cases), -1)
        keys = row_hashes(keys[cases, None] >> 12)  # again, so the first rows are of all folds
        usable = [fold for fold in bagging_folds(known, N_FOLDS, keys) if _varies(X, fold)]
        for at, fold in enumerate(usable):
            folds[fold] = at
        loss, blocks = loss.take(cases), None if table.folds is None else table.folds[cases]
        blank = np.empty((len(cases), 0)), PiecewiseLinear.none()
        rows = TrainingSet(*blank, loss, settings, folds, known.units, blocks)
        return cls(cases, X, table.encoder, rows, draw_seeds(rng, 1)[0])

    @property
    def is_wide(self) -> bool:
        return bool(self.X.shape[1] > MOST_COLUMNS)

    @cached_property
    def is_trusted(self) -> Array:
        """Whether each row is held out, with no trace of its target in other rows' columns."""
        blocks = self.rows.blocks
        is_traced = blocks is not None and (blocks == SPARED).sum() >= _LEAST_TRUSTED
        return np.asarray((self.rows.folds >= 0) & (blocks == SPARED if is_traced else True))

    def held_sets(self, kind: Kind) -> list[Folds]:
        """The folds that each model of a kind leaves out."""
        n_folds, settings = int(self.rows.folds.max()) + 1, self.rows.settings
        if n_folds < N_FOLDS:  # no more than one can be spared at a time
            return [(fold,) for fold in range(n_folds)] or [()]
        count = 3 if self.is_wide else settings.n_maps if kind.is_metric else settings.n_models
        return [tuple(own) for own in np.arange(n_folds).reshape(count, -1).tolist()]

    def for_trial(self) -> Self:
        """The rows on which every kind is tried: all, unless the table is huge."""
        if (count := self.rows.settings.n_trial_rows) >= len(self.cases):
            return self
        views = {held: (own, rows.head(count)) for held, (own, rows) in self._views.items()}
        first = {"cases": self.cases[:count], "X": self.X[:count], "rows": self.rows.head(count)}
        return replace(self, **first, _views=views)

    def with_derived_features(self, rng: Rng, n_jobs: int | None) -> Self:
        if self.is_wide or sparse.issparse(self.X):
            return self
        found = search_features(self.X, self.encoder, *self.view("scaled"), rng, n_jobs)
        return replace(self, derivation=found)

    def view(self, form: str, held: Folds = ()) -> View:
        """The features of a member that leaves out these folds, and the sample under them.

        "scaled" is the robustly scaled columns with their ramps, and "derived" adds what the
        feature search found. Whatever reads the target, as that and the screening of a wide table
        do, is blind to the held-out folds.
        """
        if form == "derived" and self.derivation is not None:
            features, rows = self.derivation.features, self.view("scaled")[1]
            scaled = np.hstack([rows.scaled, self.derivation.without(held)[: len(rows)]])
            return features, replace(rows, scaled=scaled, piecewise=features.piecewise)
        if (blind := held if self.is_wide else ()) not in self._views:
            seen = np.flatnonzero(~np.isin(self.rows.folds, blind))
            X, codes = self.X[seen] if blind else self.X, self.rows.loss.codes[seen]
            is_single = not self.rows.settings.is_tiny
            features = Features.fit(X, codes, self.encoder, is_single, make_rng(self.seed))
            scaled = map_blocks(self.X, features.scaled, features.width, dtype=np.float32)
            self._views[blind] = (
                features,
                replace(self.rows, scaled=scaled, piecewise=features.piecewise),
            )
        return self._views[blind]


def _varies(X: Matrix, fold: Array) -> bool:
    """Whether the rows outside a fold differ at all. Only a small table is in doubt."""
    seen = np.setdiff1d(np.arange(X.shape[0]), fold)
    return len(seen) > 2000 or bool(linalg.column_moments(X[seen])[1].any())
