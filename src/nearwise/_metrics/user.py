"""What every user of a metric shares: reading the table, and fitting the metric."""

import copy
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import has_fit_parameter

from nearwise._columns.encoder import Encoded, Encoder, column_options
from nearwise._metrics.auto.estimator import AutoMetric
from nearwise._metrics.maps import Map, TransformerMap
from nearwise._metrics.table_estimator import EstimatorMap, TableEstimator
from nearwise._supervision.supervision import Supervision
from nearwise._utils.checks import draw_seeds
from nearwise._utils.messages import listing, warn
from nearwise._utils.schema import TAGS
from nearwise._utils.types import Matrix, Rng, Seed, Table


class MetricUser(TableEstimator):
    """An estimator that takes ``metric=``. It fits an encoder, then the metric."""

    metric: Any
    random_state: Seed
    metric_: Annotated[Any, "metric"]

    def _new_encoder(self, X: Table, y: Any, options: dict[str, Any]) -> Encoder:
        return encoder_for(self.metric, X, y, options)

    def _supervise(self, X: Table, encoded: Matrix, supervision: Supervision, rng: Rng) -> Encoded:
        # A frozen metric takes the columns that it knows, and one for search ranks by meaning.
        if isinstance(self.metric, FrozenEstimator) or getattr(self.metric, "task", "") == "search":
            return Encoded(encoded, self.encoder_)
        return super()._supervise(X, encoded, supervision, rng)

    def _default_metric(self) -> Any:
        return AutoMetric()

    def _learn_metric(
        self, rows: Matrix | Encoded, supervision: Supervision, rng: Rng
    ) -> tuple[Any, Map]:
        metric = self._default_metric() if self.metric is None else self.metric
        table = rows.for_learning() if isinstance(rows, Encoded) else Encoded(rows, self.encoder_)
        return fit_metric(metric, table, supervision, rng, self.n_jobs)

    def _fit_metric(self, rows: Matrix | Encoded, supervision: Supervision, rng: Rng) -> None:
        self.metric_, self.map_ = self._learn_metric(rows, supervision, rng)


def is_default(metric: Any) -> bool:
    """Whether a target would make this the non-linear default, at its full width."""
    if not isinstance(metric, AutoMetric):
        return metric is None
    return metric.linear is False and metric.task == "predict" and metric.n_components is None


def encoder_for(metric: Any, X: Table, y: Any, options: dict[str, Any]) -> Encoder:
    """A frozen metric's own encoder, or one by these options, and the metric's for the rest."""
    if isinstance(metric, FrozenEstimator) and isinstance(metric.estimator, TableEstimator):
        return metric.estimator.encoder_
    given = {name: value for name, value in options.items() if value is not None}
    fallback = column_options(metric) if isinstance(metric, TableEstimator) else {}
    return Encoder.fit(X, y=y, **fallback | given)


def fit_metric(
    metric: Any, table: Encoded, supervision: Supervision, rng: Rng, n_jobs: int | None
) -> tuple[Any, Map]:
    """A fitted copy of ``metric``, or itself if it is frozen, and its map.

    This is all that is asked of a metric: ``fit``, and then a ``map_`` or else ``transform``.
    """
    if isinstance(metric, FrozenEstimator):
        return metric, _map_of(metric.estimator, table.encoder)
    if isinstance(metric, AutoMetric) and metric.task == "predict":
        supervision = supervision.as_ranks()
    metric = fresh_metric(metric, supervision, rng, n_jobs)
    if (is_ours := type(metric) in TAGS) and supervision.kinds == ["y"]:
        supervision = replace(supervision, groups=supervision.units)  # a copy is no neighbour
    metric.fit(table if is_ours else table.rows, **_arguments_for(metric, supervision))
    return metric, _map_of(metric, table.encoder)


def _map_of(metric: Any, encoder: Encoder) -> Map:
    if isinstance(metric, TableEstimator) and metric.encoder_ is encoder:
        return EstimatorMap(metric) if getattr(metric, "prognosis_", None) else metric.map_
    if not hasattr(metric, "feature_names_in_"):
        return TransformerMap(metric)
    wanted = list(metric.feature_names_in_)  # it was fitted on a frame, and picks its own columns
    names = wanted if not encoder.by_name and len(wanted) == len(encoder.names) else encoder.names
    places = {name: at for at, name in enumerate(names)}
    if absent := [name for name in wanted if name not in places]:
        raise ValueError(f"The frozen metric needs column {listing(absent)} as numbers.")
    return TransformerMap(metric, np.array([places[name] for name in wanted]))


def fresh_metric(given: Any, supervision: Supervision, rng: Rng, n_jobs: int | None) -> Any:
    """An unfitted copy, given our target, seed and jobs where it has none."""
    if isinstance(given, type) or not (hasattr(given, "fit") and hasattr(given, "transform")):
        raise ValueError(f"metric must be a learner, such as nearwise.NCA(), not {given!r}.")
    if any(name.endswith("_") and not name.startswith("_") for name in vars(given)):
        warn(
            "The metric is already fitted, and will be fitted again. To use it as it is, "
            "pass sklearn.frozen.FrozenEstimator(metric)."
        )
    if not hasattr(given, "get_params"):
        return copy.deepcopy(given)
    metric = clone(given)
    own = metric.get_params(deep=False)
    handed = {"random_state": draw_seeds(rng, 1)[0], "n_jobs": n_jobs}
    settings: dict[str, Any] = {k: value for k, value in handed.items() if own.get(k, 0) is None}
    if "target" in own and supervision.has_target:
        settings["target"] = "numbers" if supervision.labels is None else "classes"
    return metric.set_params(**settings)


def _arguments_for(metric: Any, supervision: Supervision) -> dict[str, Any]:
    """The supervision as arguments of the metric's ``fit``, which may be a user's own."""
    arguments = supervision.fit_arguments()
    for name in [name for name in arguments if not has_fit_parameter(metric, name)]:
        message = f"{type(metric).__name__}.fit takes no {name}"
        if name in ("pairs", "comparisons"):
            raise ValueError(f"{message}. Use a metric that does, such as AutoMetric.")
        warn(f"{message}, so the metric is learned without it.")
        del arguments[name]
    if supervision.dates is not None and has_fit_parameter(metric, "dates"):
        arguments["dates"] = supervision.dates
    return arguments
