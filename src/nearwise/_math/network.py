"""The one neural network: a multilayer perceptron with a linear map beside it."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Self

import numpy as np

from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng


@stored("network")
@dataclass(eq=False)
class Network:
    """The map x ↦ x A + MLP(x), with ReLU between the layers. Either part may be absent."""

    linear: Annotated[Array | None, "linear: float[_, _]"]
    weights: Annotated[list[Array], "weights"]
    biases: Annotated[list[Array], "biases"]

    @classmethod
    def of_matrix(cls, linear: Array) -> Self:
        return cls(linear, [], [])

    def predict(self, features: Array) -> Array:
        """(n_rows, n_outputs), as precise as the features."""
        if not self.weights:
            return np.asarray(features @ self.linear)
        hidden = features
        for weight, bias in zip(self.weights[:-1], self.biases, strict=False):
            hidden = hidden @ weight
            hidden += bias
            np.maximum(hidden, np.zeros_like(bias), out=hidden)  # quicker than against a scalar
        outputs = hidden @ self.weights[-1]
        outputs += self.biases[-1]
        return np.asarray(outputs if self.linear is None else outputs + features @ self.linear)

    def then(self, matrix: Array) -> "Network":
        """This map followed by a linear one."""
        matrix = matrix.astype(np.float32)
        weights, biases = (
            [*parts[:-1], *(last @ matrix for last in parts[-1:])]
            for parts in (self.weights, self.biases)
        )
        return Network(None if self.linear is None else self.linear @ matrix, weights, biases)


class Layers:
    """A network in training, with a learned gate on the features of each column.

    Its parameters are views of the one array ``flat``, so that an optimiser makes few calls. They
    are the log gates, each layer's weights, any linear map, and each layer's biases.
    """

    def __init__(
        self, columns: Array, widths: list[int], rng: Rng, linear: Array | None = None
    ) -> None:
        """``columns`` gives each feature's column. The last of ``widths`` is the output's."""
        shapes = list(pairwise([len(columns), *widths]))
        weights = [rng.standard_normal(shape) / np.sqrt(shape[0]) for shape in shapes]
        if weights:
            weights[0] *= 0.4  # what it learns soon outweighs its random start
            weights[-1] *= 0.1
        start = [np.zeros(columns.max() + 1), *weights, *([] if linear is None else [linear])]
        start += [np.zeros(width) for width in widths]
        self._columns, self._depth, self._shapes = columns, len(widths), [p.shape for p in start]
        self.flat = np.concatenate([part.ravel() for part in start], dtype=np.float32)
        self.gates, self.matrices, self.biases = self._parts(self.flat)
        self._gradient = np.zeros_like(self.flat)
        self._onto = self._parts(self._gradient)
        # The matrices that take the features: the first layer's, and the linear map.
        self._gated = {*([0] if widths else []), *range(self._depth, len(self.matrices))}

    def rates(self, gates: float, first: float, rest: float) -> Array:
        """A learning rate for each entry of ``flat``."""
        rates = np.full_like(self.flat, rest)
        of_gates, of_matrices, _ = self._parts(rates)
        of_gates[:] = gates
        for at in self._gated:
            of_matrices[at][:] = first
        return rates

    def forward(self, features: Array, masks: list[Array] | None = None) -> Array:
        """The outputs. ``masks`` multiplies each hidden layer, for dropout."""
        self._scale = np.exp(self.gates)[self._columns]
        values = features * self._scale
        self._inputs, self._slopes = [values], []
        for at, bias in enumerate(self.biases):
            values = values @ self.matrices[at]
            values += bias
            if at < self._depth - 1:
                slope = (values > 0).astype(np.float32)
                self._slopes.append(
                    slope if masks is None else np.multiply(slope, masks[at], slope)
                )
                self._inputs.append(np.multiply(values, slope, out=values))
        for linear in self.matrices[self._depth :]:
            values = self._inputs[0] @ linear + (values if self._depth else 0)
        return values

    def backward(self, gradient: Array) -> Array:
        """The gradient in ``flat``, given that in the last ``forward``'s outputs."""
        onto_gates, onto_matrices, onto_biases = self._onto
        gradient = gradient.astype(np.float32, copy=False)
        for onto in onto_matrices[self._depth :]:
            np.dot(self._inputs[0].T, gradient, out=onto)
        ones = np.ones(len(gradient), np.float32)
        for at in reversed(range(self._depth)):
            np.dot(self._inputs[at].T, gradient, out=onto_matrices[at])
            np.dot(ones, gradient, out=onto_biases[at])
            if at:
                gradient = gradient.dot(self.matrices[at].T)
                gradient *= self._slopes[at - 1]
        by_feature = sum(np.vecdot(onto_matrices[at], self.matrices[at]) for at in self._gated)
        onto_gates[:] = np.bincount(self._columns, by_feature)
        return self._gradient

    def network(self, flat: Array | None = None) -> Network:
        """The network as it stands, or with these parameters."""
        gates, matrices, biases = self._parts((self.flat if flat is None else flat).copy())
        for at in self._gated:
            matrices[at] *= np.exp(gates)[self._columns, None]
        linear = matrices[-1] if len(matrices) > self._depth else None
        return Network(linear, matrices[: self._depth], biases)

    def _parts(self, flat: Array) -> tuple[Array, list[Array], list[Array]]:
        ends = np.cumsum([np.prod(shape) for shape in self._shapes])[:-1]
        gates, *rest = map(np.reshape, np.split(flat, ends), self._shapes)
        return gates, rest[: len(rest) - self._depth], rest[len(rest) - self._depth :]
