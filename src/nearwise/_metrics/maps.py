"""The contract between a metric and whatever uses it: a map from encoded rows to points."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd

from nearwise._math.linalg import apply_map
from nearwise._utils.blocks import dense, slices
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix


class Map:
    """A fitted metric. Distance is Euclidean distance between the points that ``embed`` gives."""

    def embed(self, encoded: Matrix, n_jobs: int | None = None) -> Array:
        """The rows as points: (n_rows, n_outputs)."""
        raise NotImplementedError

    def embed_rows(self, encoded: Matrix, rows: Array) -> Array:
        """The points of these rows in float64, with no copy of many rows of a wide table."""
        blocks = slices(max(1, len(rows)), max(256, 2**22 // encoded.shape[1]))
        chosen = rows if len(rows) else np.zeros(1, np.intp)
        parts = [self.embed(encoded[chosen[block]]) for block in blocks]
        return np.concatenate(parts, dtype=np.float64)[: len(rows)]


@stored("matrix-map")
@dataclass(eq=False)
class MatrixMap(Map):
    """A linear map."""

    components: Annotated[Matrix, "components: matrix[_, _]"]

    def embed(self, encoded: Matrix, n_jobs: int | None = None) -> Array:
        return apply_map(encoded, self.components)


@stored("transformer-map")
@dataclass(eq=False)
class TransformerMap(Map):
    """Any fitted transformer. One that was fitted on a frame takes the encoded ``columns``."""

    transformer: Annotated[Any, "transformer"]
    columns: Annotated[Array | None, "columns: int[_]"] = None

    def embed(self, encoded: Matrix, n_jobs: int | None = None) -> Array:
        if self.columns is not None:
            names = self.transformer.feature_names_in_
            encoded = pd.DataFrame(dense(encoded[:, self.columns]), columns=names)
        points = self.transformer.transform(encoded)
        points = dense(points) if hasattr(points, "toarray") else np.asarray(points)
        if not np.isfinite(points).all():
            who = type(self.transformer).__name__
            raise ValueError(f"{who}.transform gave values that are not finite.")
        return points
