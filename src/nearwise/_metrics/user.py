"""What every user of a metric shares: reading the table, fitting the metric and mapping rows."""

import copy
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import has_fit_parameter, validate_data

from nearwise._columns.encoder import Encoder
from nearwise._metrics.auto.estimator import AutoMetric
from nearwise._metrics.table_estimator import RawInput
from nearwise._supervision.supervision import Supervision
from nearwise._utils.blocks import dense
from nearwise._utils.checks import draw_seeds
from nearwise._utils.messages import listing, warn
from nearwise._utils.types import Array, Matrix, Rng, Seed, Table


class MetricUser(ClassNamePrefixFeaturesOutMixin, TransformerMixin, RawInput):
    """An estimator that takes ``metric=``, by default ``AutoMetric``.

    A subclass's ``fit`` calls ``_fit_encoder``, then ``_fit_metric``; ``_embed`` then takes
    encoded rows to the points between which distance is Euclidean.
    """

    metric: Any
    random_state: Seed
    n_jobs: int | None

    def transform(self, X: Table) -> Array:
        """Rows between which Euclidean distance is the learned one: (n_rows, n_outputs)."""
        return self._embed(self._encode(X))

    def _default_metric(self) -> Any:
        return AutoMetric()

    def _fit_encoder(self, X: Table, y: Any = None) -> Matrix:
        frozen = self._frozen()
        if isinstance(frozen, RawInput):  # it has its own way of reading the table
            self.encoder_ = frozen.encoder_
        else:
            own = self.metric if isinstance(self.metric, AutoMetric) else self
            categorical = own.categorical if self.categorical is None else self.categorical
            ignore = own.ignore if self.ignore is None else self.ignore
            self.encoder_ = Encoder.fit(X, categorical=categorical, ignore=ignore, y=y)
        validate_data(self, X, skip_check_array=True)
        return self.encoder_.transform(X)

    def _fit_metric(self, encoded: Matrix, supervision: Supervision, rng: Rng) -> list[Array]:
        """Set ``metric_``. An ensemble also gives the rows that each member did not see."""
        held_out: list[Array] = []
        if self._frozen() is not None:
            self.metric_ = self.metric
        else:
            self.metric_ = self._fresh_metric(supervision, rng)
            if isinstance(self.metric_, AutoMetric):
                held_out = self.metric_._fit_encoded(self, encoded, supervision)
            else:
                if hasattr(self.metric_, "_set_column_sources"):
                    self.metric_._set_column_sources(self.encoder_.source)
                self.metric_.fit(encoded, **_arguments_for(self.metric_, supervision))
        self._n_features_out = self._embed(encoded[:1]).shape[1]
        return held_out

    def _embed(self, encoded: Matrix) -> Array:
        metric = self.metric_
        metric = metric.estimator if isinstance(metric, FrozenEstimator) else metric
        if isinstance(metric, AutoMetric | MetricUser):
            return metric._embed(encoded)
        if hasattr(metric, "feature_names_in_"):
            encoded = self._named_columns(encoded, list(metric.feature_names_in_))
        points = metric.transform(encoded)
        points = dense(points) if hasattr(points, "toarray") else np.asarray(points)
        if not np.isfinite(points).all():
            raise ValueError(f"{type(metric).__name__}.transform gave values that are not finite.")
        return points

    def _ensemble(self) -> Any:
        """The members of the metric, if it is the non-linear default."""
        metric = self.metric_
        metric = metric.estimator if isinstance(metric, FrozenEstimator) else metric
        return metric._members() if isinstance(metric, AutoMetric) else None

    def _views(self, encoded: Matrix) -> list[Array]:
        """The rows under each of the metric's members, or under the whole of any other metric."""
        ensemble = self._ensemble()
        return [self._embed(encoded)] if ensemble is None else ensemble.views(encoded, self.n_jobs)

    def _named_columns(self, encoded: Matrix, names: list[str]) -> Table:
        """The columns that a frozen metric was fitted on, by name."""
        frame = pd.DataFrame(dense(encoded), columns=self.encoder_.names)
        if not hasattr(self, "feature_names_in_") and len(names) == frame.shape[1]:
            return frame.set_axis(names, axis=1)
        if absent := [name for name in names if name not in frame]:
            raise ValueError(f"The frozen metric needs column {listing(absent)} as numbers.")
        return frame[names]

    def _frozen(self) -> Any:
        return self.metric.estimator if isinstance(self.metric, FrozenEstimator) else None

    def _fresh_metric(self, supervision: Supervision, rng: Rng) -> Any:
        """An unfitted copy of ``metric``, given our target, seed and jobs where it has none."""
        given = self._default_metric() if self.metric is None else self.metric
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
        handed = {"random_state": draw_seeds(rng, 1)[0], "n_jobs": self.n_jobs}
        settings: dict[str, Any] = {
            name: value for name, value in handed.items() if own.get(name, 0) is None
        }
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
    return arguments
