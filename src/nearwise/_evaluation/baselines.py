"""The usual models that a learned metric is set beside, made to take a raw table."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from nearwise._columns.encoder import Encoder, column_options
from nearwise._columns.kinds.category import CategoryEncoder
from nearwise._evaluation.trial import take_rows
from nearwise._supervision.supervision import Supervision
from nearwise._utils.checks import make_rng
from nearwise._utils.parallel import one_blas_thread, thread_count
from nearwise._utils.types import Array, Matrix, Table

LINEAR, BOOSTING = "linear model", "boosting"
MOST_ROWS, MOST_CELLS = 50_000, 2**24  # of the sample that a baseline learns from
_LEAST_ROWS = 1000
_RIDGES = np.logspace(-3, 4, 8)


@dataclass(eq=False)
class Baseline(BaseEstimator):
    """One of scikit-learn's models for each column of the target, on the encoded columns.

    It gets the cycles of dates, the scores of texts and the means of levels that nearwise gets.
    Boosting gets gaps and categories as they are, since it has its own ways with them.
    """

    method: str  # LINEAR or BOOSTING
    like: Any  # the predictor whose kind of target, columns and threads it takes
    seed: int

    def fit(self, X: Table, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        target = "classes" if is_classifier(self.like) else "numbers"
        known = Supervision.read(X.shape[0], y, sample_weight=sample_weight, target=target)
        rows = np.intersect1d(known.sample_rows(MOST_ROWS, make_rng(self.seed)), known.labelled())
        X, y, known = take_rows(X, rows), np.asarray(y)[rows], known.take(rows)
        self.encoder_ = Encoder.fit(X, **column_options(self.like))
        width = X.nnz // len(rows) + 1 if sparse.issparse(X) else len(self.encoder_.names)
        rows = known.sample_rows(max(_LEAST_ROWS, MOST_CELLS // width), make_rng(self.seed))
        X, y, known = take_rows(X, rows), y[rows], known.take(rows)
        encoded, gaps = self.encoder_.read(X)
        table = self.encoder_.supervised(X, encoded, known, make_rng(self.seed))
        self.encoder_ = table.encoder
        self.scaler_ = StandardScaler(with_mean=not sparse.issparse(encoded)).fit(table.training)
        Z, weight = self._inputs(table.training, gaps), known.weight
        with one_blas_thread(), self._threads(), warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            columns = y.reshape(len(y), -1).T
            self.models_ = [self._new().fit(Z, column, sample_weight=weight) for column in columns]
        return self

    def _new(self) -> Any:
        classifies = is_classifier(self.like)
        if self.method == LINEAR:
            return LogisticRegression(max_iter=300) if classifies else RidgeCV(_RIDGES)
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        trees = HistGradientBoostingClassifier if classifies else HistGradientBoostingRegressor
        codes = list(range(len(self._flags())))
        return trees(categorical_features=codes or None, random_state=self.seed)

    def _flags(self) -> list[slice]:
        """The encoded columns of each category that has a flag for each of several levels."""
        return [
            span
            for _, own, span in self.encoder_.spans()
            if isinstance(own, CategoryEncoder) and len(own.levels) > 2 and not own.ranked
        ]

    def _inputs(self, encoded: Matrix, gaps: dict[int, Array]) -> Matrix:
        Z = self.scaler_.transform(encoded)
        if self.method == LINEAR or sparse.issparse(Z):
            return Z
        for index, rows in gaps.items():
            Z[rows, slice(*self.encoder_.edges[index : index + 2])] = np.nan
        kept, codes = np.ones(Z.shape[1], dtype=bool), []
        for span in self._flags():
            kept[span], flags = False, encoded[:, span]
            codes.append(np.where(flags.any(axis=1), flags.argmax(axis=1), np.nan))
        return np.column_stack([*codes, Z[:, kept]])

    def _threads(self) -> Any:
        return threadpool_limits(thread_count(self.like.n_jobs), user_api="openmp")

    def _each(self, action: str, X: Table) -> list[Array]:
        Z = self._inputs(*self.encoder_.read(X))
        with self._threads():
            return [getattr(model, action)(Z) for model in self.models_]

    def predict(self, X: Table) -> Array:
        answers = self._each("predict", X)
        return answers[0] if len(answers) == 1 else np.column_stack(answers)

    @property
    def classes_(self) -> Array:
        return np.asarray(self.models_[0].classes_)

    def predict_proba(self, X: Table) -> Array:
        shares = self._each("predict_proba", X)
        return shares[0] if len(shares) == 1 else np.column_stack([two[:, 1] for two in shares])
