"""Adam (Kingma and Ba, 2015), for objectives met by minibatches, and schedules of its rate."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from nearwise._utils.types import Array

_WINDOW = 20  # steps over which the noisy loss is averaged
_SETTLING = 40  # steps over which the rate falls to zero


def descend(
    gradients: Callable[[], Sequence[Array] | None],
    parameters: Sequence[Array],
    rates: Sequence[float | Array],
    schedule: Iterable[float],
) -> None:
    """Move each parameter in place, at its own rate, a step for each factor in ``schedule``.

    ``gradients`` draws a fresh minibatch, and gives None for one that is to be passed over.
    """
    # The moments are kept as sums, whose two factors, 0.1 and the root of 0.01, cancel.
    means, squares = ([np.zeros_like(parameter) for parameter in parameters] for _ in range(2))
    count = 0
    for factor in schedule:
        if (found := gradients()) is None:
            continue
        count += 1
        unbias = (1 - 0.99**count) ** 0.5 / (1 - 0.9**count)
        for parameter, rate, mean, square, gradient in zip(
            parameters, rates, means, squares, found, strict=True
        ):
            mean *= 0.9
            mean += gradient
            step = np.square(gradient, dtype=square.dtype)
            step += 1e-16  # or a vanished gradient would leave denormals, which are slow
            square *= 0.99
            square += step
            np.divide(mean, np.sqrt(square, out=step), out=step)
            step *= rate
            step *= float(factor * unbias)
            parameter -= step


def falling(n_steps: int) -> Array:
    """The full rate, then one that falls to nothing over the second half."""
    return np.minimum(1, 2 * np.arange(n_steps, 0, -1) / n_steps)


class UntilLevel:
    """The full rate until the loss levels off, then one that falls to zero, within ``max_iter``.

    The caller appends each step's non-negative loss to ``losses``. It has levelled off when the
    mean of a window is no longer ``tol`` × the first window's below that of the one before.
    """

    def __init__(self, max_iter: int, tol: float) -> None:
        self.max_iter, self.tol = max_iter, tol
        self.losses: list[float] = []
        self.levelled = False

    def __iter__(self) -> Iterator[float]:
        end, losses = self.max_iter, self.losses
        while len(losses) < end:
            yield min(1.0, (end - len(losses)) / min(_SETTLING, self.max_iter))
            if not self.levelled and len(losses) % _WINDOW == 0 and len(losses) >= 3 * _WINDOW:
                means = np.reshape(losses, (-1, _WINDOW)).mean(axis=1)
                self.levelled = bool(means[-2] - means[-1] < self.tol * max(means[0], 0.05))
                end = min(end, len(losses) + _SETTLING) if self.levelled else end
