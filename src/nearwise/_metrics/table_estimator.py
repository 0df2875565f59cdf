"""What every estimator that takes a raw table shares."""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from nearwise._columns.encoder import Encoder
from nearwise._utils.types import Matrix, Table


class RawInput(BaseEstimator):
    """An estimator whose X may hold text, dates and gaps, read by its ``encoder_``."""

    categorical: Any
    ignore: Any
    encoder_: Encoder

    @property
    def column_types_(self) -> dict[str, str]:
        """How each column was read: "number", "category", "date", "vector" or "ignored"."""
        return dict(self.encoder_.column_types)

    def _fit_encoder(self, X: Table, y: Any = None) -> Matrix:
        self.encoder_ = Encoder.fit(X, categorical=self.categorical, ignore=self.ignore, y=y)
        validate_data(self, X, skip_check_array=True)
        return self.encoder_.transform(X)

    def _encode(self, X: Table) -> Matrix:
        check_is_fitted(self, "encoder_")
        shape: tuple[int, ...] = getattr(X, "shape", ())
        by_name = hasattr(X, "columns") and hasattr(self, "feature_names_in_")
        if not by_name and len(shape) == 2 and shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return self.encoder_.transform(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags
