"""A fitted model's metric as one matrix, with a statement of the columns that it takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from nearwise._columns.encoder import Encoder
from nearwise._metrics.base import Metric
from nearwise._metrics.outside import OutsideLearner
from nearwise._metrics.user import MetricUser
from nearwise._utils.blocks import dense
from nearwise._utils.types import Array

MAX_ENTRIES = 2**27  # every consumer wants the matrix dense


@dataclass(frozen=True)
class LinearMap:
    """``inputs @ components.T + offset`` is the model's ``transform``."""

    components: Array  # (n_outputs, n_inputs)
    offset: Array  # (n_outputs,), zeros but for a user's own learner
    inputs: list[dict[str, Any]]  # how each input is made from the table

    @property
    def is_encoded(self) -> bool:
        """Whether some input is more than a number copied from the table."""
        return any(entry["type"] not in ("number", "vector") for entry in self.inputs)


def linear_map(model: Any) -> LinearMap:
    """The map of a linear metric, or of a model that uses one. Any other is refused."""
    model = metric = _thawed(model)
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
    while isinstance(metric, MetricUser):
        metric = _thawed(metric.metric_)
    linear = metric if isinstance(metric, Metric) else OutsideLearner.of_fitted(metric)
    components = getattr(linear, "components_", None)
    if components is None:
        raise ValueError(
            f"This {type(model).__name__} has no linear metric, so it cannot be exported. Fit one "
            "with `nearwise fit --linear` or, in Python, with AutoMetric(linear=True)."
        )
    n_outputs, n_inputs = components.shape
    if n_outputs * n_inputs > MAX_ENTRIES:
        raise ValueError(
            f"The map is {n_outputs:,} by {n_inputs:,}, past an export's limit of {MAX_ENTRIES:,} "
            "numbers. Fit again with fewer outputs: --components N, or n_components=N."
        )
    offset = getattr(linear, "offset_", np.zeros(n_outputs))
    return LinearMap(dense(components), offset, _inputs(model, metric, n_inputs))


def _thawed(model: Any) -> Any:
    return model.estimator if isinstance(model, FrozenEstimator) else model


def _inputs(model: Any, metric: Any, n_inputs: int) -> list[dict[str, Any]]:
    names = getattr(metric, "feature_names_in_", None)
    if not hasattr(model, "encoder_"):
        names = [f"x{position}" for position in range(n_inputs)] if names is None else names
        return [{"name": str(name), "column": str(name), "type": "number"} for name in names]
    inputs = _encoding(model.encoder_)
    if names is None or hasattr(metric, "encoder_") or not model.encoder_.by_name:
        return inputs
    by_name = {entry["name"]: entry for entry in inputs}  # a frozen metric picks its own columns
    return [by_name[name] for name in names]


def _encoding(encoder: Encoder) -> list[dict[str, Any]]:
    """``Encoder.transform`` as data, one entry for each encoded column."""
    inputs: list[dict[str, Any]] = []
    for index, column in enumerate(encoder.columns):
        own = encoder.encoder_of(index)
        if (entries := own.describe()) is None:
            raise ValueError(
                f"Column {column!r} holds {own.noun}, whose encoding an export cannot state. "
                "Ignore it and fit again, or store the points of `nearwise transform`."
            )
        inputs += [{"column": column, "type": own.kind} | entry for entry in entries]
    inputs += [
        {"column": encoder.columns[at], "type": "missing"} for at in np.flatnonzero(encoder.flagged)
    ]
    return [{"name": name} | entry for name, entry in zip(encoder.names, inputs, strict=True)]
