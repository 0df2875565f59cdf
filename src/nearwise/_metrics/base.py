"""What every metric learner shares, and the one ``fit`` of the linear ones."""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Annotated, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nearwise._columns.encoder import Encoded
from nearwise._columns.wild import winsorize
from nearwise._math import linalg
from nearwise._math.standardisation import MAX_CELLS, most_rows, standardise
from nearwise._metrics.linear.solution import Solution
from nearwise._metrics.numeric_input import check_numeric
from nearwise._supervision.comparisons import Comparisons
from nearwise._supervision.pairs import Pairs
from nearwise._supervision.supervision import Supervision
from nearwise._utils.blocks import dense
from nearwise._utils.checks import check_count, check_number, make_rng
from nearwise._utils.messages import warn
from nearwise._utils.parallel import one_blas_thread
from nearwise._utils.state import fresh_fit
from nearwise._utils.types import Array, Matrix, Rng, Seed, Table

MAX_WEIGHED_COLUMNS = 4096  # for a diagonal metric, which is never reduced

# An argument means the same in every learner that has it, and so has one check.
_COUNTS = ("n_components", "pca_components", "max_iter", "n_pairs", "n_neighbors", "n_members")
_NUMBERS = ("tol", "ridge", "sparsity")

# True while a wrapper fits its base: the wrapper reports convergence, once for all members.
is_wrapped = ContextVar("is_wrapped", default=False)


class Metric(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A learned map: distance is Euclidean distance after ``transform``."""

    # Whether RandomMetric's sample for this learner is of "pairs" or of "rows".
    __nearwise_sample__ = "rows"
    # What a wrapper gives this learner for arguments that the user left as None.
    __nearwise_member_defaults__: Mapping[str, Any] = MappingProxyType({})

    n_features_in_: Annotated[int, "n_features_in"]
    feature_names_in_: Annotated[Array, "feature_names_in?: array[_]"]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class MatrixMixin:
    """For a metric that is linear if it has ``components_``."""

    @available_if(lambda self: not hasattr(self, "members_"))
    def get_mahalanobis_matrix(self: Any) -> Array:
        """The matrix M for which the squared distance is (a − b)ᵀ M (a − b), if the map is linear.

        Returns
        -------
        array of shape (n_columns, n_columns)
            For ``AutoMetric`` the columns are the encoded ones.
        """
        check_is_fitted(self, "n_features_in_")
        if not hasattr(self, "components_"):
            raise ValueError("This metric is not linear. Fit AutoMetric(linear=True) for a matrix.")
        return dense(self.components_.T @ self.components_)

    @property
    def _n_features_out(self: Any) -> int:
        return int(self.n_outputs_ if hasattr(self, "n_outputs_") else self.components_.shape[0])


@dataclass(eq=False, repr=False, kw_only=True)
class NumericMetric(Metric):
    """A learner on numeric columns. A subclass gives ``_fit`` and ``_transform``.

    Its arguments are these fields and, if it is a dataclass, its own.
    """

    n_components: int | None = None
    target: str = "auto"
    random_state: Seed = None

    n_iter_: Annotated[int, "n_iter?"] = field(init=False)
    converged_: Annotated[bool, "converged?"] = field(init=False)

    _is_supervised = True

    def _fit(self, X: Matrix, supervision: Supervision, rng: Rng, sources: Array | None) -> None:
        """``sources`` gives each column's own in the raw table, if one was encoded."""
        raise NotImplementedError

    def _transform(self, X: Matrix) -> Matrix:
        raise NotImplementedError

    @fresh_fit
    def fit(
        self,
        X: Table,
        y: Any = None,
        *,
        pairs: Pairs | None = None,
        comparisons: Comparisons | None = None,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> Self:
        """Learn the metric from y, pairs or comparisons.

        Parameters
        ----------
        X : array, sparse matrix or frame of numbers, of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,), optional
            Classes or numbers. A missing value marks an unlabelled row.
        pairs : Pairs, optional
        comparisons : Comparisons, optional
        sample_weight : array-like of shape (n_rows,), optional
        groups : array-like of shape (n_rows,), optional
            Rows that belong together, such as one patient's. No training pair lies within a group.

        Returns
        -------
        self
        """
        encoder = X.encoder if isinstance(X, Encoded) else None
        X = check_numeric(self, X.rows if encoder else X, reset=True)
        self._check_arguments()
        if not self._is_supervised:
            y = pairs = comparisons = groups = None
        supervision = Supervision.read(
            X.shape[0],
            y,
            pairs=pairs,
            comparisons=comparisons,
            sample_weight=sample_weight,
            groups=groups,
            target=self.target,
        )
        if not is_wrapped.get():  # or else the wrapper has clipped what is wild
            supervision = supervision.winsorized()
            X = X if encoder else winsorize(X, getattr(self, "feature_names_in_", None))
        with one_blas_thread():
            sources = encoder.source if encoder else None
            self._fit(X, supervision, make_rng(self.random_state), sources)
        return self

    def transform(self, X: Table) -> Matrix:
        """Map rows to points between which Euclidean distance is the learned one.

        Parameters
        ----------
        X : array, sparse matrix or frame of numbers, of shape (n_rows, n_columns)

        Returns
        -------
        array of shape (n_rows, n_outputs)
            For a linear learner ``X @ components_.T``, which is sparse only if both are.
        """
        check_is_fitted(self, "n_features_in_")
        return self._transform(check_numeric(self, X, reset=False))

    def _check_arguments(self) -> None:
        """Check those that several learners share. One may be None if that is its default."""
        for name, value in vars(self).items():
            check = check_count if name in _COUNTS else check_number
            is_unset = value is None and getattr(type(self), name, None) is None
            if name in _COUNTS + _NUMBERS and not is_unset:
                check(name, value)

    def _keep_stop(self, n_iter: int | None, converged: bool, who: str) -> None:
        """Record how an iterative solver stopped, and warn if that was at its limit."""
        if n_iter is not None:
            self.n_iter_, self.converged_ = int(n_iter), bool(converged)
        if not converged and not is_wrapped.get():
            warn(
                f"{who} stopped at the limit of {n_iter} iterations before converging. "
                "Raise max_iter.",
                ConvergenceWarning,
            )


@dataclass(eq=False, repr=False, kw_only=True)
class LinearMetric(MatrixMixin, NumericMetric):
    """A learner of one matrix. A subclass gives ``_learn``.

    ``_learn`` sees dense, standardised float64 columns, none constant, and never more columns than
    rows. Its map is turned back into the units of the input.
    """

    pca_components: int | None = None

    components_: Annotated[Matrix, "components: matrix[_, _]"] = field(init=False)

    @property
    def _weighs_columns(self) -> bool:
        """Whether the map is diagonal, so that principal components cannot stand in for columns."""
        return False

    def _learn(self, Z: Array, supervision: Supervision, rng: Rng) -> Solution:
        raise NotImplementedError

    def _fit(self, X: Matrix, supervision: Supervision, rng: Rng, sources: Array | None) -> None:
        check_outputs(self.n_components, X.shape[1])
        direct = self._weighs_columns and self.pca_components is None
        if direct and X.shape[1] > MAX_WEIGHED_COLUMNS:
            raise ValueError(
                f"A diagonal {type(self).__name__} takes at most {MAX_WEIGHED_COLUMNS} columns, "
                f"not {X.shape[1]}. Make it the base of RandomMetric, or set pca_components."
            )
        rows = supervision.sample_rows(MAX_CELLS // X.shape[1] if direct else most_rows(X), rng)
        if len(rows) < X.shape[0]:
            X, supervision = X[rows], supervision.take(rows)
        Z, basis = standardise(X, self.pca_components, rng, direct=direct)
        solution = self._learn(Z, supervision, rng)
        components = np.asarray(solution.components, dtype=np.float64)
        if not np.isfinite(components).all() or not components.any():
            raise ValueError(
                f"{type(self).__name__} found no metric: no direction tells the similar rows from "
                "the dissimilar ones. Check the supervision, or try AutoMetric."
            )
        if self.n_components is not None:
            components = with_outputs(components, Z, self.n_components)
        self.components_ = np.asarray(components @ basis)
        self._keep_stop(solution.n_iter, solution.converged, type(self).__name__)

    def _transform(self, X: Matrix) -> Matrix:
        return linalg.apply_map(X, self.components_)


def check_outputs(n_components: int | None, n_columns: int) -> None:
    """Refuse a linear map with more outputs than inputs."""
    if (n_components or 0) > n_columns:
        raise ValueError(f"n_components={n_components} is more than X's {n_columns} feature(s).")


def with_outputs(components: Array, Z: Array, count: int) -> Array:
    """A map of exactly ``count`` outputs: its strongest, then zeros if its rank is lower."""
    if len(components) > count:
        return linalg.strongest_directions(components, Z, count)
    return np.pad(components, ((0, count - len(components)), (0, 0)))
