"""Predicting classes from similar cases."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, column_or_1d

from nearwise._math.kriging import typical_distance
from nearwise._prediction.calibration import fit_link, probabilities, untested_link
from nearwise._prediction.predictor import Predictor
from nearwise._prediction.rules.mean_distance import MeanDistance
from nearwise._prediction.rules.vote import Vote
from nearwise._supervision.targets.reading import Target, read_target, target_array
from nearwise._utils.checks import check_number
from nearwise._utils.messages import listing
from nearwise._utils.schema import register
from nearwise._utils.types import Array, Seed, Table

MAX_CLASS_CELLS = 2**28  # rows × classes


@register
class MetricClassifier(ClassifierMixin, Predictor):
    """Predicts a class, or several labels at once, as a weighted sum of training cases.

    Parameters
    ----------
    metric : learner, optional
        Cloned and fitted, unless inside a ``FrozenEstimator``. By default ``AutoMetric``.
    rule : "auto", "kriging", "vote" or "mean_distance"
        "auto" is kriging, or a vote if ``n_neighbors`` is given.
    n_neighbors : int, optional
        How many cases vote. Unless given, it is chosen by leave-one-out: see ``n_neighbors_``.
    class_weight : "balanced" or dict, optional
        What it costs to miss each class. It moves ``predict``, never ``predict_proba``.
    search : "auto", "exact" or "approximate"
        "auto" is approximate for large tables, if FAISS is installed. See ``search_``.
    categorical, ignore : lists of columns, optional
    random_state : int, optional
    n_jobs : int, optional

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        For a multi-label target, which is columns of 0 and 1, the positions of those columns.
    metric_ : the fitted learner
    """

    _rules = ("auto", "kriging", "vote", "mean_distance")

    def __init__(
        self,
        metric: Any = None,
        *,
        rule: str = "auto",
        n_neighbors: int | None = None,
        class_weight: Any = None,
        search: str = "auto",
        categorical: Any = None,
        ignore: Any = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.metric = metric
        self.rule = rule
        self.n_neighbors = n_neighbors
        self.class_weight = class_weight
        self.search = search
        self.categorical = categorical
        self.ignore = ignore
        self.random_state = random_state
        self.n_jobs = n_jobs

    def predict(self, X: Table) -> Array:
        """Each row's class: (n_rows,). For a multi-label target, (n_rows, n_labels) of 0 and 1."""
        return self._decide(self.predict_proba(X))

    def predict_proba(self, X: Table) -> Array:
        """Probabilities of shape (n_rows, n_classes): calibrated, or for a vote its shares."""
        scores = self._scores(X)
        if isinstance(self.rule_, Vote):
            return scores
        if isinstance(self.rule_, MeanDistance):
            return softmax(np.where(self._prior() > 0, self.link_ * scores, -np.inf), axis=1)
        if self.values_ is None:
            return probabilities(scores, self._prior(), self.link_)
        labels = zip(scores.T, self._prior(), self.link_, strict=True)
        return np.column_stack([probabilities(_both(s), _both(p), k)[:, 1] for s, p, k in labels])

    def _decide(self, chances: Array) -> Array:
        costs = self._costs(self._prior())
        if self.values_ is not None:
            return (chances * costs > 1 - chances).astype(self.label_like_.dtype)
        return self.classes_[np.argmax(chances * costs, axis=1)]

    def _prior(self) -> Array:
        if self.labels_ is None:
            return np.average(np.asarray(self.values_), axis=0, weights=self.weight_)
        counts = np.bincount(self.labels_, self.weight_, len(self.classes_))
        return counts / counts.sum()

    def _costs(self, prior: Array) -> Array:
        """The cost of missing each class; for labels, as against that of a false alarm."""
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            return (1 - prior if hasattr(self, "label_like_") else 1) / np.maximum(prior, 1e-12)
        given = {} if self.class_weight is None else self.class_weight
        if not isinstance(given, dict):
            raise ValueError(f"class_weight must be 'balanced' or a dict, not {given!r}.")
        classes = self.classes_.tolist()
        if unknown := [name for name in given if name not in classes]:
            raise ValueError(
                f"class_weight names {listing(unknown)}, but the classes are {listing(classes)}."
            )
        for name, cost in given.items():
            check_number(f"class_weight[{name!r}]", cost)
        return np.array([given.get(name, 1.0) for name in classes], dtype=float)

    def _read_target(self, y: Any, n_rows: int) -> Target:
        array = target_array(y)
        self.__dict__.pop("label_like_", None)
        if array.ndim == 2 and array.shape[1] > 1:
            target = _read_labels(array, n_rows)
            if self.rule == "mean_distance":
                raise ValueError("The mean-distance rule takes one column of classes, not several.")
            self.classes_ = np.arange(array.shape[1])
            self.label_like_ = np.zeros(0, int if array.dtype == object else array.dtype)
        else:
            target = read_target(column_or_1d(array, warn=True), n_rows, "classes")
            assert target.classes is not None
            _check_classes(target.classes, n_rows)
            self.classes_ = target.classes
        self._costs(np.ones(len(self.classes_)))
        return target

    def _read_more(self, y: Any, n_rows: int) -> Target:
        array = target_array(y)
        shape = (n_rows,) if self.values_ is None else (n_rows, len(self.classes_))
        if array.shape != shape:
            raise ValueError(f"y must have shape {shape}, not {array.shape}.")
        if self.values_ is not None:
            return Target(values=_label_values(array))
        labels = pd.Index(self.classes_).get_indexer(array)
        if (new := (labels < 0) & ~pd.isna(array)).any():
            raise ValueError(
                f"The model has no class {listing(pd.unique(array[new]))}. Fit it again with them."
            )
        return Target(labels=labels)

    def _outcomes(self, cases: Array) -> Array:
        check_is_fitted(self, "rule_")
        if self.labels_ is None:
            return np.asarray(self.values_)[cases].astype(self.label_like_.dtype)
        return self.classes_[self.labels_[cases]]

    def _needs_calibration(self) -> bool:
        return not isinstance(self.rule_, Vote)

    def _calibrate(self, tested: Array, scores: Array) -> None:
        trust, prior = self._cases().trust(tested), self._prior()
        if self.labels_ is None:
            columns = zip(scores.T, np.asarray(self.values_)[tested].T, prior, strict=True)
            links = [fit_link(_both(s), y.astype(int), _both(p), trust) for s, y, p in columns]
            self.link_ = np.array(links)
        elif isinstance(self.rule_, MeanDistance):
            unit = 1 / typical_distance(self.index_.points)
            truth = np.arange(len(tested)), self.labels_[tested]

            def loss(log: float) -> float:
                logs = log_softmax(unit * np.exp(log) * scores, axis=1)
                return float((log - 1) ** 2 / 8 - trust @ logs[truth])

            self.link_ = unit * np.exp(minimize_scalar(loss, bounds=(-3, 8)).x)
        elif len(tested):
            self.link_ = fit_link(scores, self.labels_[tested], prior, trust)
        else:
            self.link_ = untested_link(len(self.labels_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self.rule != "mean_distance"
        return tags


def _both(yes: Array) -> Array:
    """A label as two classes."""
    return np.stack([1 - yes, yes], axis=-1)


def _check_classes(classes: Array, n_rows: int) -> None:
    if classes.dtype.kind == "f" and len(classes) > 2 and np.any(classes != np.floor(classes)):
        raise ValueError(
            "Unknown label type: continuous. Use MetricRegressor for a numeric target, or give the "
            "classes as text."
        )
    if len(classes) > max(100, 0.9 * n_rows) or len(classes) * n_rows > MAX_CLASS_CELLS:
        raise ValueError(
            f"{len(classes):,} classes in {n_rows:,} rows are too many to predict. Use "
            "MetricRegressor for a numeric target, or MetricNeighbors to find a row's like."
        )


def _read_labels(array: Array, n_rows: int) -> Target:
    return read_target(_label_values(array), n_rows, "numbers")


def _label_values(array: Array) -> Array:
    missing = pd.isna(array)
    if not np.isin(array[~missing], (0, 1)).all():
        raise ValueError(
            "Unknown label type: several target columns must each hold only 0 and 1. Fit a "
            "classifier for each column, or MetricRegressor for numbers."
        )
    return np.where(missing.any(axis=1, keepdims=True), np.nan, array).astype(np.float64)
