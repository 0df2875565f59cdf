"""What a kind of target tells the members: how well their outputs fit its rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from scipy.special import expit

from nearwise._ensemble.blend import least_squares_weights, mixture_weights
from nearwise._ensemble.calibration import Calibration, fit_link
from nearwise._math.linalg import column_moments
from nearwise._supervision.cross_fitting import coded_targets
from nearwise._supervision.supervision import Supervision
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng

Link = Callable[[Array], Array]  # a stored part that turns a model's outputs into scores


@stored("affine-link")
@dataclass(eq=False)
class Affine:
    """From standardised numbers back to their own units."""

    mean: Annotated[Array, "mean: float[n]"]
    scale: Annotated[Array, "scale: float[n]"]

    def __call__(self, outputs: Array) -> Array:
        return np.asarray(outputs * self.scale + self.mean)


@stored("softmax-link")
class Softmax:
    """From logits to probabilities. Two classes have one logit, the second's."""

    def __call__(self, outputs: Array) -> Array:
        if outputs.shape[1] == 1:
            return np.asarray(expit(outputs * [-1.0, 1.0]))
        odds = np.exp(np.maximum(outputs - outputs.max(axis=1, keepdims=True), -30))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class Loss:
    """The loss of some rows, all of which have a target.

    Trees and networks give *outputs*, which ``link`` turns into *scores*: probabilities, numbers
    or log hazards. Kriging solves least squares for ``response``, and ``response_link`` turns that
    into scores. The blend is a weighted mean of scores.
    """

    per_row: ClassVar[tuple[str, ...]] = ("weight", "codes")

    weight: Array  # (n_rows,) with a mean of about 1
    codes: Array  # (n_rows, n_codes) centred numbers of unit variance, for a metric to learn from

    @property
    def n_outputs(self) -> int:
        raise NotImplementedError

    @property
    def link(self) -> Link | None:
        return None

    def start(self) -> Array:
        """The best outputs that look at no column: (n_outputs,)."""
        return np.zeros(self.n_outputs)

    def derivatives(self, outputs: Array) -> tuple[float, Array, Array]:
        """The rows' weighted sum of losses, and its gradient and curvature in each output."""
        raise NotImplementedError

    @property
    def objective(self) -> tuple[dict[str, Any], Array] | None:
        """LightGBM's name for this loss and the labels, if it has one: quicker than derivatives."""
        return None

    def response(self, rows: Array | slice = slice(None)) -> Array:
        """What kriging estimates, for these rows."""
        raise NotImplementedError

    @property
    def precision(self) -> Array:
        """Each row's weight in kriging."""
        return self.weight

    @property
    def response_link(self) -> Link | None:
        return None

    def calibration(self, estimates: Array) -> Link | None:
        """A better link than ``response_link``, given kriging's held-out estimates of the rows."""
        return None

    def errors(self, scores: Array) -> Array:
        """The rows' weighted residuals under these scores, with every column on one scale."""
        return np.asarray((scores - self.response()) * np.sqrt(self.weight)[:, None])

    def blend(self, scores: Array) -> Array:
        """The weight of each kind, given their held-out scores (n_kinds, n_rows, n_scores)."""
        errors = np.array([self.errors(own).ravel() for own in scores])
        return least_squares_weights(errors, len(self.weight))

    def evidence(self, scores: Array) -> float:
        """By how many standard errors these held-out scores follow the rows' targets."""
        plain = self.errors(np.broadcast_to(scores.mean(axis=0), scores.shape))
        moves = plain - self.errors(scores)
        together, own = np.vdot(plain, moves), (plain.T @ plain, moves.T @ moves)
        left = max(1 - together**2 / (own[0].trace() * own[1].trace() + 1e-300), 1e-6)
        return float(together / np.sqrt(left * abs(np.vdot(*own)) / len(scores) + 1e-300))

    def take(self, rows: Array | slice) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in self.per_row})


@dataclass(frozen=True, eq=False)
class SquaredError(Loss):
    """For numbers, and for several labels at once. Outputs are standardised."""

    per_row = (*Loss.per_row, "values")

    values: Array
    units: Affine

    @property
    def n_outputs(self) -> int:
        return int(self.values.shape[1])

    @property
    def link(self) -> Link:
        return self.units

    def derivatives(self, outputs: Array) -> tuple[float, Array, Array]:
        errors = outputs - self.codes
        gradient = self.weight[:, None] * errors
        curvature = np.broadcast_to(self.weight[:, None], errors.shape)
        return float(np.vdot(gradient, errors)) / 2, gradient, curvature

    @property
    def objective(self) -> tuple[dict[str, Any], Array] | None:
        return ({"objective": "regression"}, self.codes[:, 0]) if self.n_outputs == 1 else None

    def response(self, rows: Array | slice = slice(None)) -> Array:
        return self.values[rows]

    def errors(self, scores: Array) -> Array:
        return np.asarray(super().errors(scores) / np.where(self.units.scale, self.units.scale, 1))


@dataclass(frozen=True, eq=False)
class CrossEntropy(Loss):
    """For classes. Outputs are logits."""

    per_row = (*Loss.per_row, "labels")

    labels: Array
    n_classes: int
    is_ordered: bool  # then the codes are ranks, so a near miss counts for less than a far one
    is_coded: bool = False  # whether kriging estimates the few codes, in place of the classes

    @property
    def n_outputs(self) -> int:
        return 1 if self.n_classes == 2 else self.n_classes

    @property
    def link(self) -> Link:
        return Softmax()

    def start(self) -> Array:
        logs = np.log(np.bincount(self.labels, self.weight, self.n_classes) + 0.5)
        return np.asarray(np.diff(logs) if self.n_classes == 2 else logs - logs.mean())

    def derivatives(self, outputs: Array) -> tuple[float, Array, Array]:
        weight = self.weight[:, None]
        if self.n_classes == 2:
            truth, probabilities = self.labels[:, None] == 1, expit(outputs.clip(-30, 30))
            of_truth = np.abs(probabilities - ~truth)[:, 0]
        else:
            truth = self.labels[:, None] == np.arange(self.n_classes)
            probabilities = self.link(outputs)
            of_truth = probabilities[truth]
        loss = -float(self.weight @ np.log(of_truth + 1e-12))
        return loss, weight * (probabilities - truth), weight * probabilities * (1 - probabilities)

    @property
    def objective(self) -> tuple[dict[str, Any], Array]:
        many = {"objective": "multiclass", "num_class": self.n_classes}
        return {"objective": "binary"} if self.n_classes == 2 else many, self.labels

    def response(self, rows: Array | slice = slice(None)) -> Array:
        if self.is_coded:
            return self.codes[rows]
        return np.asarray(self.labels[rows, None] == np.arange(self.n_classes), np.float64)

    def calibration(self, estimates: Array) -> Link | None:
        if self.is_coded or not len(estimates):
            return None
        prior = np.bincount(self.labels, self.weight, self.n_classes) + 0.5
        prior, rows = prior / prior.sum(), slice(2**15 // self.n_classes + 2000)
        known = self.labels[rows], prior, self.weight[rows]
        return Calibration(prior, fit_link(estimates[rows], *known))

    def blend(self, scores: Array) -> Array:
        if self.is_coded:
            return super().blend(scores)
        return mixture_weights(scores[:, np.arange(len(self.labels)), self.labels], self.weight)


def loss_of(known: Supervision, rng: Rng, *, for_metric: bool = False) -> Loss:
    """The loss of classes or numbers, for rows that all have them. A metric needs no scores."""
    weight = np.ones(known.n_rows) if known.weight is None else known.weight
    weight, codes = weight.astype(np.float32), coded_targets(known.as_ranks(), rng)
    if known.labels is not None:
        n_classes = int(known.labels.max()) + 1 if known.n_classes is None else known.n_classes
        return CrossEntropy(
            weight, codes, known.labels, n_classes, known.order is not None, for_metric
        )
    values = np.asarray(known.values)
    spread = column_moments(values)[1]
    scale = spread * np.sqrt(np.count_nonzero(spread))  # as the codes have unit variance in all
    return SquaredError(weight, codes, values, Affine(np.average(values, 0, weight), scale))
