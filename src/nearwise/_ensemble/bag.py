"""A bounded sample of the cases, dealt into folds once, and the features that members see of it."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import sparse

from nearwise._columns.encoder import Encoded, Encoder
from nearwise._ensemble.feature_search import Derivation
from nearwise._ensemble.features import MOST_COLUMNS, Features
from nearwise._ensemble.losses import Loss
from nearwise._ensemble.scaling import PiecewiseLinear
from nearwise._ensemble.settings import N_FOLDS, Settings
from nearwise._ensemble.training_set import TrainingSet
from nearwise._math import linalg
from nearwise._supervision.splits import bagging_folds
from nearwise._supervision.supervision import Supervision
from nearwise._utils.blocks import map_blocks
from nearwise._utils.checks import draw_seeds, make_rng
from nearwise._utils.types import Array, Matrix, Rng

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
    _views: dict[tuple[str, tuple[int, ...]], View] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Encoded, known: Supervision, loss: Loss, rng: Rng) -> Self:
        """``table``, ``known`` and ``loss`` are of the cases alone."""
        encoded, settings = table.training, Settings(known.n_rows)
        stored = encoded.nnz // encoded.shape[0] if sparse.issparse(encoded) else encoded.shape[1]
        most = settings.n_learned_rows(max(stored, min(encoded.shape[1], MOST_COLUMNS)))
        cases = rng.permutation(known.sample_rows(most, rng))
        X, known, folds = encoded[cases], known.take(cases), np.full(len(cases), -1)
        usable = [fold for fold in bagging_folds(known, N_FOLDS, rng) if _varies(X, fold)]
        for at, fold in enumerate(usable):
            folds[fold] = at
        loss, blocks = loss.take(cases), None if table.folds is None else table.folds[cases]
        blank = np.empty((len(cases), 0)), PiecewiseLinear.none()
        rows = TrainingSet(*blank, loss, settings, folds, known.units, blocks)
        return cls(cases, X, table.encoder, rows, draw_seeds(rng, 1)[0])

    @property
    def is_wide(self) -> bool:
        return bool(self.X.shape[1] > MOST_COLUMNS)

    def held_sets(self, count: int) -> list[tuple[int, ...]]:
        """The folds that each of about ``count`` members of a kind leaves out."""
        n_folds = int(self.rows.folds.max()) + 1
        if n_folds < N_FOLDS:  # no more than one can be spared at a time
            return [(fold,) for fold in range(n_folds)] or [()]
        count = 3 if self.is_wide else count
        return [tuple(own) for own in np.arange(n_folds).reshape(count, -1).tolist()]

    def view(self, form: str, held: tuple[int, ...] = ()) -> View:
        """The features of a member that leaves out these folds, and the sample under them.

        "scaled" is the robustly scaled columns with their ramps, "straight" keeps their exact sums,
        and "derived" adds what the feature search found. Whatever reads the target, as that and the
        screening of a wide table do, is blind to the held-out folds.
        """
        if form == "derived" and self.derivation is not None:
            features, rows = self.derivation.features, self.view("scaled")[1]
            scaled = np.hstack([rows.scaled, self.derivation.without(held)])
            return features, replace(rows, scaled=scaled, piecewise=features.piecewise)
        key = "straight" if form == "straight" else "scaled", held if self.is_wide else ()
        if key not in self._views:
            self._views[key] = self._fit_view(*key)
        return self._views[key]

    def _fit_view(self, form: str, held: tuple[int, ...]) -> View:
        if form == "straight":
            features = self.view("scaled", held)[0].straightened(self.X, self.encoder.indicator)
        else:
            seen = np.flatnonzero(~np.isin(self.rows.folds, held))
            X, codes = self.X[seen] if held else self.X, self.rows.loss.codes[seen]
            is_single = not self.rows.settings.is_tiny
            features = Features.fit(X, codes, self.encoder, is_single, make_rng(self.seed))
        scaled = map_blocks(self.X, features.scaled, features.width, dtype=np.float32)
        return features, replace(self.rows, scaled=scaled, piecewise=features.piecewise)


def _varies(X: Matrix, fold: Array) -> bool:
    """Whether the rows outside a fold differ at all. Only a small table is in doubt."""
    seen = np.setdiff1d(np.arange(X.shape[0]), fold)
    return len(seen) > 2000 or bool(linalg.column_moments(X[seen])[1].any())
