"""Any learner in a kernel's feature space: d(x, y)² = (φ(x) − φ(y))ᵀ M (φ(x) − φ(y))."""

import inspect
from dataclasses import KW_ONLY, dataclass, field
from functools import partial, reduce
from typing import Annotated, Any

import numpy as np
from scipy import sparse

from nearwise._math import kernels
from nearwise._math.standardisation import MAX_CELLS, MAX_DIRECT_COLUMNS, most_rows, standardising
from nearwise._metrics import base_learners
from nearwise._metrics.base import Metric, NumericMetric
from nearwise._metrics.linear.nca import NCA
from nearwise._metrics.random.members import strongest_outputs
from nearwise._supervision.supervision import Supervision
from nearwise._utils.blocks import dense, map_blocks
from nearwise._utils.checks import check_choice, check_count, check_number, draw_seeds
from nearwise._utils.parallel import map_rows
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix, Rng

MAX_LANDMARKS = 4096


@stored("KernelMetric")
@dataclass(eq=False, repr=False)
class KernelMetric(NumericMetric):
    """Fits ``base`` to features φ(x) whose inner products are a kernel's values.

    φ is the Nyström map over a sample of training rows, the landmarks, so new rows can be mapped
    and nothing is rows × rows. The fitted model holds those landmarks.

    Parameters
    ----------
    base : learner, default=NCA(task="search")
        Any learner that ``RandomMetric`` takes. ``Xing`` gets a ridge of 0.1 unless it has one.
    kernel : str, callable or transformer, default="rbf"
        "rbf", "exponential", "laplacian", "poly", "sigmoid", "cosine" or "linear", on standardised
        columns; ``kernel(A, B)``, which gives a matrix of shape (len(A), len(B)); or φ itself, as a
        function of one array or a scikit-learn transformer. Your own code gets X in its own units.
    gamma : float, optional
        The named kernel's γ. By default 1 over the median distance between landmarks or, for
        "poly" and "sigmoid", over their mean square length.
    degree : int, default=3
        Of "poly".
    n_landmarks : int, default=200
        At most 4,096.
    n_components : int, optional
        Keep this many of the strongest outputs.
    target : {"auto", "classes", "numbers"}, default="auto"
    random_state : int, Generator or RandomState, optional

    Attributes
    ----------
    gamma_ : float
        For a named kernel.
    n_iter_, converged_ : int, bool
        Those of an iterative base.

    Examples
    --------
    One ring inside another, which no linear map can bring to two spots:

    >>> from sklearn.datasets import make_circles
    >>> import nearwise as nw
    >>> X, y = make_circles(100, factor=0.3, noise=0.05, random_state=0)
    >>> metric = nw.KernelMetric(nw.LFDA(), n_landmarks=30, n_components=1, random_state=0)
    >>> points = metric.fit_transform(X, y)
    >>> outer, inner = points[y == 0], points[y == 1]
    >>> bool(outer.max() < inner.min() or inner.max() < outer.min())
    True
    """

    base: Any = None
    kernel: Any = "rbf"
    _: KW_ONLY
    gamma: float | None = None
    degree: int = 3
    n_landmarks: int = 200

    mean_: Annotated[Array, "mean?: float[columns]"] = field(init=False)
    scale_: Annotated[Array, "scale?: float[columns]"] = field(init=False)
    landmarks_: Annotated[Array, "landmarks?: float[_, columns]"] = field(init=False)
    gamma_: Annotated[float, "gamma?"] = field(init=False)
    feature_map_: Annotated[Any, "feature_map?"] = field(init=False)
    projection_: Annotated[Array | None, "projection: float[_, _]"] = field(init=False)
    base_: Annotated[Any, "base"] = field(init=False)
    reduction_: Annotated[Array | None, "reduction: float[_, _]"] = field(init=False)
    n_outputs_: Annotated[int, "n_outputs"] = field(init=False)

    @property
    def __nearwise_sample__(self) -> str:  # type: ignore[override]
        return self.base.__nearwise_sample__ if isinstance(self.base, Metric) else "rows"

    def _fit(self, X: Matrix, supervision: Supervision, rng: Rng, sources: Array | None) -> None:
        base = NCA(task="search") if self.base is None else self.base
        base_learners.check_base(base)
        rows = supervision.sample_rows(min(most_rows(X), MAX_CELLS // self.n_landmarks), rng)
        X, supervision = X[rows], supervision.take(rows)
        mean, scale = standardising(X)
        if isinstance(self.kernel, str):
            self.mean_, self.scale_ = mean, scale
        nystroem = self._fit_features(X, supervision, rng)
        n_features = self._features(X[:1]).shape[1]
        features = map_blocks(X, self._features, n_features, self._width(X), float)
        if nystroem is not None:
            features = features @ nystroem
        fitted = self._fit_base(base, features, supervision, rng)
        # Features pass through projection_, then base_ and reduction_ if the base is not linear.
        self.projection_, self.base_, self.reduction_ = nystroem, fitted.mapping, None
        if self.n_components is not None:
            mapped = base_learners.apply(fitted.mapping, features[:: len(features) // 4096 + 1])
            self.reduction_ = strongest_outputs(mapped, self.n_components, rng)
        if fitted.is_linear:
            steps = [step for step in (self.reduction_, self.base_, nystroem) if step is not None]
            self.projection_, self.base_, self.reduction_ = reduce(np.matmul, steps), None, None
        self.n_outputs_ = self._mapped(X[:1]).shape[1]
        self._keep_stop(fitted.n_iter, fitted.converged, f"KernelMetric's {type(base).__name__}")

    def _check_arguments(self) -> None:
        super()._check_arguments()
        if not callable(self.kernel) and not hasattr(self.kernel, "transform"):
            check_choice("kernel", self.kernel, kernels.KERNELS)
        if self.gamma is not None:
            check_number("gamma", self.gamma, strict=True)
        check_count("degree", self.degree)
        check_count("n_landmarks", self.n_landmarks, 2)
        check_number("n_landmarks", self.n_landmarks, 2, MAX_LANDMARKS)

    def _fit_features(self, X: Matrix, supervision: Supervision, rng: Rng) -> Array | None:
        """Fit a user's feature map, or choose landmarks and return their Nyström map."""
        if hasattr(self.kernel, "transform"):
            self.feature_map_ = base_learners.seeded(self.kernel, draw_seeds(rng, 1)[0])
            if hasattr(self.feature_map_, "fit"):
                self.feature_map_.fit(X, supervision.fit_arguments().get("y"))
            return None
        if callable(self.kernel) and not _takes_two_arrays(self.kernel):
            return None
        count = min(self.n_landmarks, X.shape[0])
        if count * X.shape[1] > MAX_CELLS:
            raise ValueError(
                f"{count} landmarks of {X.shape[1]} columns are too many numbers. Lower "
                "n_landmarks, or reduce the columns first, as with TruncatedSVD."
            )
        chosen = X[rng.choice(X.shape[0], count, replace=False)]
        self.landmarks_ = self._standardised(chosen)
        if isinstance(self.kernel, str):
            self.gamma_ = self.gamma or kernels.choose_gamma(self.kernel, self.landmarks_)
        return kernels.nystroem_map(self._features(chosen))

    @staticmethod
    def _fit_base(
        base: Any, features: Array, supervision: Supervision, rng: Rng
    ) -> base_learners.FittedBase:
        if not isinstance(base, Metric):
            if base_learners.learns_from_pairs(base, supervision):
                supervision = base_learners.as_judgements(
                    base, supervision, 20 * features.shape[1], rng
                )
            else:
                supervision = base_learners.as_rows(base, supervision)
        base = base_learners.prepared(base, supervision)
        return base_learners.fit_base(base, features, supervision, draw_seeds(rng, 1)[0])

    def _standardised(self, X: Matrix) -> Array:
        rows = dense(X)
        return (rows - self.mean_) * self.scale_ if isinstance(self.kernel, str) else rows

    def _stays_sparse(self, X: Matrix) -> bool:
        by_products = isinstance(self.kernel, str) and self.kernel != "laplacian"
        return by_products and sparse.issparse(X) and X.shape[1] > MAX_DIRECT_COLUMNS

    def _width(self, X: Matrix) -> int:
        """How many numbers are made for each row that is mapped."""
        return self.n_landmarks if self._stays_sparse(X) else max(X.shape[1], self.n_landmarks)

    def _features(self, X: Matrix) -> Array:
        """A user's φ, or the kernel's values at the landmarks."""
        if hasattr(self, "feature_map_"):
            values = self.feature_map_.transform(X)
        elif not hasattr(self, "landmarks_"):
            values = self.kernel(dense(X))
        elif isinstance(self.kernel, str):
            settings = self.landmarks_, self.gamma_, self.degree
            if self._stays_sparse(X):
                rows, centre = X @ sparse.diags_array(self.scale_), self.mean_ * self.scale_
                values = kernels.sparse_kernel(self.kernel, rows, centre, *settings)
            else:
                values = kernels.named_kernel(self.kernel, self._standardised(X), *settings)
        else:
            values = kernels.own_kernel(self.kernel, dense(X), self.landmarks_)
        values = dense(values)
        if values.ndim != 2 or len(values) != X.shape[0] or not np.isfinite(values).all():
            raise ValueError("The kernel must give a row of finite numbers for each row of X.")
        return values

    def _mapped(self, X: Matrix) -> Array:
        rows = self._features(X)
        for step in (self.projection_, self.base_, self.reduction_):
            rows = rows if step is None else base_learners.apply(step, rows)
        return rows

    def _transform(self, X: Matrix) -> Matrix:
        width = self._width(X)
        mapped = partial(map_blocks, function=self._mapped, n_outputs=self.n_outputs_, width=width)
        return map_rows(mapped, X, None)

    @property
    def _n_features_out(self) -> int:
        return int(self.n_outputs_)


def _takes_two_arrays(function: Any) -> bool:
    """Whether a callable is a kernel, k(A, B), and not a feature map, φ(X) or φ(X, option=1)."""
    if isinstance(function, np.ufunc):
        return function.nin == 2
    second = list(inspect.signature(function).parameters.values())[1:2]
    return any(
        p.kind < p.KEYWORD_ONLY and (p.default is p.empty or p.default is None) for p in second
    )
