"""Adam (Kingma and Ba, 2015) with a falling rate, for objectives met by minibatches."""

from collections.abc import Callable, Sequence

import numpy as np

from nearwise._utils.types import Array

_WINDOW = 20  # steps over which the noisy loss is averaged
_SETTLING = 40  # steps over which the rate falls to zero


class Adam:
    """Moves each of ``parameters`` in place, at its own rate, against its gradient."""

    def __init__(self, parameters: Sequence[Array], rates: Sequence[float]) -> None:
        self._slots = [
            (parameter, rate, np.zeros_like(parameter), np.zeros_like(parameter))
            for parameter, rate in zip(parameters, rates, strict=True)
        ]
        self._count = 0

    def step(self, gradients: Sequence[Array], share: float = 1.0) -> None:
        """One step, at ``share`` of the rates."""
        self._count += 1
        unbias = (1 - 0.99**self._count) ** 0.5 / (1 - 0.9**self._count)
        for (parameter, rate, mean, square), gradient in zip(self._slots, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            # The constant keeps a vanished gradient from leaving denormals, which are slow.
            square += 0.01 * (gradient * gradient + 1e-16 - square)
            parameter -= float(rate * share * unbias) * mean / np.sqrt(square)


def descend(
    evaluate: Callable[[], tuple[float, Sequence[Array]]], adam: Adam, max_iter: int, tol: float
) -> tuple[int, bool, float]:
    """Minimise a non-negative loss; ``evaluate`` gives it and its gradients on a fresh minibatch.

    Runs at the full rate until the mean loss of a window of steps is no longer ``tol`` × the first
    window's below the one before, then lets the rate fall to zero. The rate also falls in time for
    ``max_iter``. Returns the steps taken, whether the loss levelled off, and its last fall.
    """
    losses: list[float] = []
    end, levelled, fall = max_iter, False, 1.0
    while len(losses) < end:
        loss, gradients = evaluate()
        adam.step(gradients, min(1.0, (end - len(losses)) / min(_SETTLING, max_iter)))
        losses.append(loss)
        if not levelled and len(losses) % _WINDOW == 0 and len(losses) >= 3 * _WINDOW:
            means = np.reshape(losses, (-1, _WINDOW)).mean(axis=1)
            fall = float((means[-2] - means[-1]) / max(means[0], 0.05))
            if levelled := fall < tol:
                end = min(end, len(losses) + _SETTLING)
    return len(losses), levelled, fall
