"""From encoded rows to the features that a set of members shares."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from scipy import sparse

from nearwise._columns.encoder import Encoder
from nearwise._ensemble.derived import DerivedFeatures
from nearwise._ensemble.scaling import PiecewiseLinear, RobustScaler
from nearwise._math.standardisation import standardise, standardising
from nearwise._utils.blocks import dense
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix, Rng

MOST_COLUMNS = 768  # a wider table is stood in for by
_SCREENED = 256  # the columns that tell most on their own,
_N_AXES = 128  # and principal components of them all
_SURVEYED = 4000


@stored("features")
@dataclass(eq=False)
class Features:
    """Robustly scaled columns, then any derived ones, then ramps that let a member bend each."""

    columns: Annotated[Array, "columns: int[_]"]  # of the encoded table
    scaler: Annotated[RobustScaler, "scaler"]
    axes: Annotated[Array, "axes: float[_, axes]"]  # none unless the table is wide
    origin: Annotated[Array, "origin: float[axes]"]
    piecewise: Annotated[PiecewiseLinear, "piecewise"]
    # Whether they are float32. In float64, an answer does not depend on the rows sent with it.
    is_single: Annotated[bool, "is_single"]
    derived: Annotated[DerivedFeatures | None, "derived"] = None
    # The first and last value of each date. A trend is not carried on beyond them.
    dates: Annotated[Array | None, "dates: int[dates]"] = None
    span: Annotated[Array | None, "span: float[2, dates]"] = None

    @classmethod
    def fit(cls, X: Matrix, targets: Array, encoder: Encoder, is_single: bool, rng: Rng) -> Self:
        """X's rows are in random order. ``targets`` are centred, and serve only to screen."""
        mean, scale = standardising(X)
        columns, axes = np.flatnonzero(scale), np.empty((X.shape[1], 0))
        if len(columns) > MOST_COLUMNS:
            signal = np.square(X.T @ targets - np.outer(mean, targets.sum(axis=0))).sum(axis=1)
            columns = np.sort(columns[np.argsort(-(signal * scale**2)[columns])[:_SCREENED]])
            count = int(np.clip(2**22 // X.shape[1], 16, _N_AXES))
            scores, basis = standardise(X[:_SURVEYED], count, rng)
            axes = basis.T * np.sqrt(_N_AXES / scores.var(axis=0).sum())
        sample = dense(X[:_SURVEYED][:, columns])
        scaler = RobustScaler.fit(sample, encoder.indicator[columns])
        ramps = PiecewiseLinear.fit(scaler.apply(sample))
        features = cls(columns, scaler, axes, mean @ axes, ramps, is_single)
        if len(dates := np.flatnonzero(np.isin(columns, encoder.dates))):
            days = X[:, columns[dates]]
            features.dates, features.span = dates, np.array([days.min(axis=0), days.max(axis=0)])
        return features

    def embed(self, X: Matrix) -> Array:
        """The features of encoded rows."""
        scaled = self.scaled(X, np.float32 if self.is_single else np.float64)
        if self.derived is not None:
            scaled = np.hstack([scaled, self.derived.columns(dense(X))])
        return self.piecewise.expand(scaled)

    def scaled(self, X: Matrix, dtype: type = np.float32) -> Array:
        chosen = X if len(self.columns) == X.shape[1] else X[:, self.columns]
        chosen = chosen.toarray() if sparse.issparse(X) else chosen
        if self.span is not None:
            chosen = chosen.copy()
            chosen[:, self.dates] = np.clip(chosen[:, self.dates], *self.span)
        scaled = self.scaler.apply(chosen, dtype)
        if not len(self.origin):
            return scaled
        scores = np.clip(X @ self.axes - self.origin, -1e6, 1e6)
        return np.hstack([scaled, scores.astype(dtype)])

    @property
    def width(self) -> int:
        return len(self.columns) + len(self.origin)
