"""A trained member, and the two forms of map that are trained by gradients."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng


@stored("network")
@dataclass
class Network:
    """The map f ↦ f A + relu(f U + b) V on a row of features."""

    linear: Annotated[Array, "linear: float[features, width]"]  # A, (n_features, width)
    inner: Annotated[Array, "inner: float[features, hidden]"]  # U, (n_features, n_hidden)
    bias: Annotated[Array, "bias: float[hidden]"]  # b
    outer: Annotated[Array, "outer: float[hidden, width]"]  # V, (n_hidden, width)

    @classmethod
    def of_matrix(cls, linear: Array) -> Self:
        return cls(linear, linear[:, :0], linear[0, :0], linear[:0])

    def apply(self, features: Array) -> Array:
        dtype = features.dtype
        points = features @ self.linear.astype(dtype, copy=False)
        if len(self.bias):
            points += self.hidden(features) @ self.outer.astype(dtype, copy=False)
        return points

    def hidden(self, features: Array) -> Array:
        sums = features @ self.inner.astype(features.dtype, copy=False)
        sums += self.bias
        return np.maximum(sums, 0, out=sums)

    def then(self, matrix: Array) -> "Network":
        """This map followed by a linear one."""
        matrix = matrix.astype(self.linear.dtype)
        return Network(self.linear @ matrix, self.inner, self.bias, self.outer @ matrix)


class WarpedARD:
    """Bends each column by its ramps and scales it. With ``mixing``, a linear map follows."""

    def __init__(self, source: Array, gates: Array, mixing: Array | None) -> None:
        self._own = (source[:, None] == np.arange(len(gates))).astype(gates.dtype)
        self._source = source
        self.parameters = [gates, np.zeros(1, gates.dtype), np.zeros(len(source), gates.dtype)]
        self.parameters += [] if mixing is None else [mixing]

    def forward(self, features: Array) -> Array:
        gates, gain, bends, *mixing = self.parameters
        self._ramps, self._scale = features[:, len(gates) :], np.exp(gates + gain)
        self._scaled = features[:, : len(gates)] + self._ramps @ (self._own * bends[:, None])
        self._scaled *= self._scale
        return self._scaled @ mixing[0] if mixing else self._scaled

    def backward(self, gradient: Array) -> list[Array]:
        """The gradient in each parameter, given that in the last ``forward``'s points."""
        onto_mixing = [self._scaled.T @ gradient for _ in self.parameters[3:]]
        gradient = gradient @ self.parameters[3].T if onto_mixing else gradient
        gates = np.einsum("ij,ij->j", gradient, self._scaled)
        bends = np.einsum("ij,ij->j", gradient.take(self._source, axis=1), self._ramps)
        return [gates, gates.sum(keepdims=True), bends * self._scale[self._source], *onto_mixing]

    def member(self) -> Network:
        gates, gain, bends, *mixing = self.parameters
        rows = np.vstack([np.eye(len(gates), dtype=gates.dtype), self._own * bends[:, None]])
        rows *= np.exp(gates + gain)
        return Network.of_matrix(rows @ mixing[0] if mixing else rows)


class MLP:
    """A linear map beside one hidden layer, with a gate on each column and its ramps."""

    def __init__(self, columns: Array, gates: Array, linear: Array, n_hidden: int, rng: Rng):
        """``columns`` gives each feature's column, and ``linear`` the start of the linear map."""
        self._columns, self._width = columns, linear.shape[1]
        inner = rng.standard_normal((len(columns), n_hidden)) / np.sqrt(len(gates))
        inner[len(gates) :] *= 0.5
        outer = 0.1 * rng.standard_normal((n_hidden, self._width)) / np.sqrt(n_hidden)
        start = [gates, np.hstack([linear, inner]), 0.3 * rng.standard_normal(n_hidden), outer]
        self.parameters = [part.astype(gates.dtype) for part in start]

    def forward(self, features: Array) -> Array:
        gates, first, bias, outer = self.parameters
        self._features, self._scale = features, np.exp(gates)[self._columns, None]
        sums = features @ (first * self._scale)
        self._hidden = np.maximum(sums[:, self._width :] + bias, 0)
        return sums[:, : self._width] + self._hidden @ outer

    def backward(self, gradient: Array) -> list[Array]:
        """The gradient in each parameter, given that in the last ``forward``'s points."""
        _, first, _, outer = self.parameters
        onto_hidden = gradient @ outer.T
        onto_hidden *= self._hidden > 0
        onto_first = self._features.T @ np.hstack([gradient, onto_hidden])
        onto_first *= self._scale
        gates = np.bincount(self._columns, np.einsum("ij,ij->i", onto_first, first))
        return [gates, onto_first, onto_hidden.sum(axis=0), self._hidden.T @ gradient]

    def member(self) -> Network:
        gates, first, bias, outer = self.parameters
        first = first * np.exp(gates)[self._columns, None]
        return Network(first[:, : self._width].copy(), first[:, self._width :].copy(), bias, outer)
