"""Fitting a wrapper's base learner, ours or a user's, and reading the map that it learned."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from nearwise._math import linalg
from nearwise._math.standardisation import MAX_CELLS
from nearwise._metrics.base import LinearMetric, Metric, is_wrapped
from nearwise._supervision.derive import derive_classes, derive_comparisons, derive_pairs
from nearwise._supervision.supervision import Supervision
from nearwise._utils.blocks import BLOCK_CELLS, dense, slices
from nearwise._utils.messages import warn
from nearwise._utils.schema import TAGS
from nearwise._utils.types import Array, Matrix, Rng


class FittedBase(NamedTuple):
    """What a base learned, and how it stopped."""

    mapping: Any  # components, of shape (n_outputs, n_columns), or a fitted non-linear transformer
    n_iter: int | None = None
    converged: bool = True

    @property
    def is_linear(self) -> bool:
        return isinstance(self.mapping, np.ndarray)


def check_base(base: Any) -> None:
    """Refuse a base that is not a learner."""
    if isinstance(base, type) or not hasattr(base, "fit"):
        raise ValueError(f"base must be a learner, such as Xing() or NCA(), not {base!r}.")


def is_ours(base: Any) -> bool:
    """Whether a base, with all its arguments, is free of a user's code."""
    return type(base) in TAGS and all(
        value is None or np.isscalar(value) or type(value) in TAGS
        for value in base.get_params().values()
    )


def learns_from_pairs(base: Any, supervision: Supervision) -> bool:
    """Whether a base's sample is of pairs. A user's base gets y if that is all that was given."""
    if isinstance(base, Metric):
        return base.__nearwise_sample__ == "pairs"
    return has_fit_parameter(base, "pairs") and not (
        supervision.kinds == ["y"] and has_fit_parameter(base, "y")
    )


def as_judgements(base: Any, supervision: Supervision, count: int, rng: Rng) -> Supervision:
    """Only pairs, ``count`` of each kind from a target, and comparisons if the base takes them."""
    who, comparisons = type(base).__name__, None
    if supervision.comparisons is not None and has_fit_parameter(base, "comparisons"):
        alone = replace(supervision, labels=None, values=None, pairs=None)
        comparisons = derive_comparisons(alone, count, rng, who)
        supervision = replace(supervision, comparisons=None)
    has_more = supervision.kinds or comparisons is None
    pairs = derive_pairs(supervision, count, rng, who) if has_more else None
    return Supervision(supervision.n_rows, pairs=pairs, comparisons=comparisons)


def as_rows(base: Any, supervision: Supervision) -> Supervision:
    """Supervision that a learner from rows can take: a user's may know only of y."""
    who = type(base).__name__
    if not all(has_fit_parameter(base, kind) for kind in supervision.kinds if kind != "y"):
        supervision = replace(supervision, labels=derive_classes(supervision, who), pairs=None)
    if supervision.weight is not None and not has_fit_parameter(base, "sample_weight"):
        raise ValueError(f"{who}.fit takes no sample_weight. Leave it out, or use another base.")
    if supervision.groups is not None and not has_fit_parameter(base, "groups"):
        warn(f"{who}.fit takes no groups, so it may learn from rows of one group.")
        supervision = replace(supervision, groups=None)
    return supervision


def prepared(base: Any, supervision: Supervision, *, regularise: bool = True) -> Any:
    """A fresh copy of the base that reads the target as the wrapper did."""
    base = clone(base, safe=False)
    if isinstance(base, Metric):
        held = base.get_params(deep=False)
        if "target" in held and supervision.has_target:
            base.set_params(target="numbers" if supervision.labels is None else "classes")
        if regularise:
            base.set_params(
                **{k: v for k, v in base.__nearwise_member_defaults__.items() if held[k] is None}
            )
    return base


def fit_base(base: Any, X: Matrix, supervision: Supervision, seed: int) -> FittedBase:
    """Fit a copy of ``base`` under its own seed."""
    base = seeded(base, seed)
    if not isinstance(base, Metric):
        if supervision.kinds == ["y"]:  # other learners know nothing of unlabelled rows
            rows = supervision.labelled()
            X, supervision = X[rows], supervision.take(rows)
        if sparse.issparse(X) and X.shape[0] * X.shape[1] <= MAX_CELLS:
            X = X.toarray()
    arguments = supervision.fit_arguments()
    target = [arguments.pop("y")] if "y" in arguments else []
    token = is_wrapped.set(True)
    try:
        base.fit(X, *target, **arguments)
    finally:
        is_wrapped.reset(token)
    converged = getattr(base, "converged_", None)
    n_iter = None if converged is None else getattr(base, "n_iter_", 0)
    return FittedBase(_mapping_of(base, X), n_iter, converged is None or bool(converged))


def seeded(estimator: Any, seed: int) -> Any:
    """A fresh copy in which every ``random_state`` is ``seed``."""
    estimator = clone(estimator, safe=False)
    if hasattr(estimator, "get_params"):
        names = [name for name in estimator.get_params() if name.endswith("random_state")]
        estimator.set_params(**dict.fromkeys(names, seed))
    return estimator


def apply(mapping: Any, X: Matrix) -> Array:
    """X under a base's map, dense."""
    if isinstance(mapping, np.ndarray):
        return linalg.apply_map(X, mapping)
    return dense(mapping.transform(X))


def _mapping_of(base: Any, X: Matrix) -> Any:
    who = type(base).__name__
    if hasattr(base, "transform") and not isinstance(base, LinearMetric):
        # components_ alone cannot be trusted: PCA may whiten after it, and Nystroem's are rows.
        components = _probe(base, X)
        if components is None:
            return base
    elif hasattr(base, "components_"):
        components = dense(base.components_)
    elif hasattr(base, "get_mahalanobis_matrix"):
        components = linalg.factor(np.asarray(base.get_mahalanobis_matrix()))
    else:
        raise ValueError(f"{who} has no transform, components_ or get_mahalanobis_matrix.")
    if components.shape[1:] != X.shape[1:] or not np.isfinite(components).all():
        raise ValueError(f"{who}'s map must be finite, with a column for each of X's {X.shape[1]}.")
    if not components.any():
        raise ValueError(f"{who} gave a metric that is zero.")
    return components[components.any(axis=1)]


def _probe(base: Any, X: Matrix) -> Array | None:
    """The matrix of an affine ``transform``, read from a step along each column; else None."""
    rows = dense(X[:: X.shape[0] // 256 + 1])
    origin, spread = linalg.column_moments(rows)
    mapped = apply(base, rows)
    steps = np.where(spread > 0, spread, 1.0)
    try:
        start = apply(base, origin[None])
        # One test rules out most non-linear maps before every column is probed.
        if not _agree(apply(base, (rows + origin) / 2), (mapped + start) / 2, mapped):
            return None
        slopes = [
            apply(base, origin + np.eye(part.stop - part.start, len(steps), part.start) * steps)
            for part in slices(len(steps), BLOCK_CELLS // len(steps))
        ]
    except ValueError:  # a map that refuses some rows is not linear
        return None
    components = (np.vstack(slopes) - start).T / steps
    return components if _agree(start + (rows - origin) @ components.T, mapped, mapped) else None


def _agree(first: Array, second: Array, mapped: Array) -> bool:
    return bool(np.abs(first - second).max() <= 1e-5 * np.ptp(mapped, axis=0).max())
