"""What every estimator that takes a raw table shares."""

from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from nearwise._columns.encoder import Encoded, Encoder, column_options
from nearwise._columns.inputs import from_dicts
from nearwise._metrics.maps import Map
from nearwise._supervision.supervision import Supervision
from nearwise._utils.parallel import map_rows
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix, Rng, Table


@stored("roles")
@dataclass(frozen=True)
class Roles:
    """The columns of the training file that X lacked, so that they can be found in a new file."""

    id: Annotated[str | None, "id"] = None
    group: Annotated[str | None, "group"] = None
    weight: Annotated[str | None, "weight"] = None
    targets: Annotated[list[str], "targets"] = field(default_factory=list)
    # What 0 and 1 stand for in each of several targets.
    labels: Annotated[dict[str, list[Any]], "labels"] = field(default_factory=dict)
    width: Annotated[int, "width"] = 0  # of a .npy file


class TableEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """An estimator whose X may hold text, dates and gaps.

    Once fitted, its ``encoder_`` takes a table to encoded rows, and its ``map_`` takes those to the
    points between which distance is Euclidean.
    """

    n_jobs: int | None
    encoder_: Annotated[Encoder, "encoder"]
    map_: Annotated[Map, "map"]
    n_features_in_: Annotated[int, "n_features_in"]
    feature_names_in_: Annotated[Array, "feature_names_in?: array[_]"]
    roles_: Annotated[Roles, "roles?"]

    @property
    def column_types_(self) -> dict[str, str]:
        """How each column was read: such as "number", "category", "date" or "free_text"."""
        return dict(self.encoder_.column_types)

    def transform(self, X: Table) -> Array:
        """Map rows to points between which Euclidean distance is the learned one.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            With the columns that ``fit`` was given.

        Returns
        -------
        array of shape (n_rows, n_outputs)
        """
        return self._locate(X)

    def _locate(self, X: Table) -> Array:
        """``transform``, always as an array: scikit-learn may make that give a frame."""
        encoded = self._encode(X)
        return map_rows(self.map_.embed, encoded, self.n_jobs, n_jobs=self.n_jobs)

    def _new_encoder(self, X: Table, y: Any, options: dict[str, Any]) -> Encoder:
        return Encoder.fit(X, y=y, **options)

    def _fit_encoder(self, X: Table, y: Any = None, options: Any = None) -> Matrix:
        if isinstance(X, Encoded):
            self.encoder_, self.n_features_in_ = X.encoder, len(X.encoder.column_types)
            if X.encoder.by_name:
                self.feature_names_in_ = np.array(list(X.encoder.column_types), dtype=object)
            return X.rows
        X = from_dicts(X)
        self.encoder_ = self._new_encoder(X, y, options or column_options(self))
        validate_data(self, X, skip_check_array=True)
        return self.encoder_.training_rows(X)

    def _supervise(self, X: Table, encoded: Matrix, supervision: Supervision, rng: Rng) -> Encoded:
        """Let the encoder learn from the target too. The table gains columns."""
        if isinstance(X, Encoded):
            return X
        table = self.encoder_.supervised(X, encoded, supervision, rng)
        self.encoder_ = table.encoder
        return table

    def _encode(self, X: Table) -> Matrix:
        return self._read(X)[0]

    def _read(self, X: Table) -> tuple[Matrix, dict[int, Array]]:
        if not hasattr(self, "encoder_"):  # the check itself is slow beside one row
            check_is_fitted(self, "encoder_")
        shape: tuple[int, ...] = getattr(X, "shape", ())
        by_name = hasattr(X, "columns") and hasattr(self, "feature_names_in_")
        if not by_name and len(shape) == 2 and shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return self.encoder_.read(X)

    def _embed(self, encoded: Matrix) -> Array:
        return self.map_.embed(encoded, self.n_jobs)

    @property
    def _n_features_out(self) -> int:
        return int(self._embed(np.ones((1, len(self.encoder_.source)))).shape[1])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags


@stored("estimator-map")
@dataclass(eq=False)
class EstimatorMap(Map):
    """The whole distance of a predictor, which holds its score beside its metric."""

    estimator: Annotated[TableEstimator, "estimator"]

    def embed(self, encoded: Matrix, n_jobs: int | None = None) -> Array:
        return self.estimator._embed(encoded)  # noqa: SLF001


def roles_of(model: Any) -> Roles:
    """The roles that a model remembers. One that was told of none has blank ones."""
    return getattr(model, "roles_", None) or Roles()
