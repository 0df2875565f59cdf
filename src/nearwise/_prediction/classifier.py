"""Predicting classes from similar cases."""

from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import column_or_1d

from nearwise._cases.cohort import shares, summary_frame
from nearwise._cases.similar import Found
from nearwise._cases.store import CaseStore
from nearwise._cases.wording import event_of, had, share_sentence
from nearwise._ensemble.calibration import fit_link, probabilities, untested_link
from nearwise._math.kriging import typical_distance
from nearwise._prediction.decisions import classes_of, costs, decide
from nearwise._prediction.mean_distance import MeanDistance
from nearwise._prediction.ordinal import fit_ordinal, smoothed
from nearwise._prediction.pipeline import HeldOut
from nearwise._prediction.predictor import Predictor
from nearwise._prediction.tables import outcome_names
from nearwise._supervision.supervision import Supervision
from nearwise._supervision.targets import Classes, MultiLabel, Target, target_array
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Table

MAX_CLASS_CELLS = 2**28  # rows × classes


@stored("MetricClassifier")
@dataclass(eq=False, repr=False, kw_only=True)
class MetricClassifier(ClassifierMixin, Predictor):
    """Predicts a class, or several labels at once, and shows the cases that are like each row.

    The answer is an ensemble of kriging on the learned metric, boosted trees and a network. Its
    evidence is the row's ``cohort``.
    Classes that come as an ordered pandas categorical are learned and scored in their order.

    Parameters
    ----------
    metric : learner, optional
        Cloned and fitted, unless inside a ``FrozenEstimator``. By default ``AutoMetric``.
    rule : "auto", "kriging", "vote" or "mean_distance"
        "auto" is the whole ensemble, or a vote of the nearest cases if ``n_neighbors`` is given.
        "kriging" alone is quicker, and less accurate on untidy tables.
    n_neighbors : int, optional
        How many cases vote. Unless given, it is chosen by leave-one-out: see ``n_neighbors_``.
    class_weight : "balanced" or dict, optional
        What it costs to miss each class. It moves ``predict``, never ``predict_proba``.
    search : "auto", "exact" or "approximate"
        "auto" is approximate for large tables. See ``search_``.
    categorical, free_text, ignore : lists of column names or positions, optional
        Columns to read as categories, to read as free text, and to leave out.
    pretrained : str or path, optional
        A model of the hub, or a folder, that encodes the free text in place of n-grams.
    random_state : int, optional
    n_jobs : int, optional

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        For a multi-label target, which is columns of 0 and 1, the positions of those columns.
    metric_ : the fitted learner

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> import nearwise as nw
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = nw.MetricClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    >>> model.predict_proba(X[:2]).shape
    (2, 3)
    """

    rule: str = "auto"
    n_neighbors: int | None = None
    class_weight: Any = None

    # See calibration.py, and for ordered classes ordinal.py. A vote has neither.
    calibrator_: Annotated[Array | float, "calibrator?"] = field(init=False)
    ordinal_: Annotated[Array, "ordinal?: float[_]"] = field(init=False)

    _predicts = "classes"
    _rules = ("auto", "kriging", "vote", "mean_distance")

    @property
    def classes_(self) -> Array:
        """The classes, sorted; for several labels, the positions of their columns."""
        return classes_of(self.cases_.outcomes)

    def predict(self, X: Table) -> Array:
        """Each row's class.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)

        Returns
        -------
        array of shape (n_rows,)
            For a multi-label target, (n_rows, n_labels) of 0 and 1.
        """
        return decide(self, self.predict_proba(X))

    def predict_proba(self, X: Table) -> Array:
        """Each class's probability: calibrated, or for a vote its share.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)

        Returns
        -------
        array of shape (n_rows, n_classes)
            In the order of ``classes_``.
        """
        return self._answers(X, self._calibrated)

    def _calibrated(self, scores: Array) -> Array:
        if not hasattr(self, "calibrator_"):
            return scores.clip(0, 1)  # a sum of shares may round to more
        if isinstance(self.rule_, MeanDistance):
            return softmax(np.where(self._prior() > 0, self.calibrator_ * scores, -np.inf), axis=1)
        if isinstance(self.cases_.target, Classes):
            plain = probabilities(scores, self._prior(), np.asarray(self.calibrator_))
            order = self.cases_.target.order
            is_ordered = order is not None and hasattr(self, "ordinal_")
            return smoothed(plain, np.asarray(order), self.ordinal_) if is_ordered else plain
        labels = zip(scores.T, self._prior(), np.asarray(self.calibrator_), strict=True)
        return np.column_stack([probabilities(_both(s), _both(p), k)[:, 1] for s, p, k in labels])

    def _prior(self) -> Array:
        return self.cases_.outcomes.mean(self.cases_.weight)

    def _read_target(self, y: Any, n_rows: int) -> Target:
        array = target_array(y)
        target: Target
        if array.ndim == 2 and array.shape[1] > 1:
            target = MultiLabel.read(array, n_rows)
            if self.rule == "mean_distance":
                raise ValueError("The mean-distance rule takes one column of classes, not several.")
        else:
            target = Classes.read(column_or_1d(array, warn=True), n_rows).ordered_as(y)
            _check_classes(target.classes, n_rows)
        costs(self.class_weight, target, np.ones(target.n_outputs))
        return target

    def _explained(self, scores: Array) -> Array:
        return scores

    def _placed(self, scores: Array) -> Array:
        return np.sqrt(scores.clip(0, 1))  # so a step is as many standard errors at any probability

    def _summary(self, X: Table, found: Found, coverage: float, **_: Any) -> pd.DataFrame:
        target, names = self.cases_.outcomes, self.classes_
        names = np.array(outcome_names(self, len(names))) if target.labels is None else names
        shown = getattr(target, "shown", slice(None))
        figures = shares(target.coded(found.cases)[..., shown], found.cases >= 0, coverage)
        return summary_frame(found, names[shown], figures, self.predict_proba(X)[:, shown])

    def _sentence(self, lines: list[Any], start: str) -> str:
        """Of two classes, the event. Of more, the likeliest; and of several labels, each."""
        target, name = self.cases_.outcomes, outcome_names(self, 1)[0]
        if not isinstance(target, Classes):
            return " ".join(share_sentence(own, start, had(1, own.outcome)) for own in lines)
        line = max(lines, key=lambda own: own.predicted)
        if len(lines) == 2:
            event = target.classes[event_of(target.classes, target.rarer(self.cases_.weight))]
            line = next(own for own in lines if own.outcome == event)
        return share_sentence(line, start, had(line.outcome, name))

    def _calibrate(self, cases: CaseStore, held: HeldOut, known: Supervision, anew: bool) -> None:
        tested, scores, prior = held.cases, held.scores, self._prior()
        weight, fit = cases.sample_weight(tested), partial(fit_link, with_offsets=anew)
        labels = cases.outcomes.known
        if labels.ndim == 2:
            columns = zip(scores.T, labels[tested].T, prior, strict=True)
            links = [fit(_both(s), y.astype(int), _both(p), weight) for s, y, p in columns]
            self.calibrator_ = np.array(links)
        elif isinstance(self.rule_, MeanDistance):
            unit = 1 / typical_distance(self.cases_.index.points)
            truth = np.arange(len(tested)), labels[tested]

            def loss(log: float) -> float:
                logs = log_softmax(unit * np.exp(log) * scores, axis=1)
                return float((log - 1) ** 2 / 8 - weight @ logs[truth])

            self.calibrator_ = unit * np.exp(minimize_scalar(loss, bounds=(-3, 8)).x)
        elif len(tested):
            self.calibrator_ = fit(scores, labels[tested], prior, weight)
            if (order := getattr(self.cases_.target, "order", None)) is not None:
                plain = probabilities(scores, prior, self.calibrator_)
                self.ordinal_ = fit_ordinal(plain, labels[tested], order, weight)
        else:
            self.calibrator_ = untested_link(len(labels))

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
