"""Intervals that stay valid when an arm has few events, or its outcomes are skewed.

An arm with no events shows no variance, so a standard error calls any difference certain. Here
each source of noise is taken for a count of events of some size, and gets that count's mid-p
Poisson limits. The sources' margins add in squares (the method of variance estimates recovery).
With many events this is the usual t interval.
"""

import math
from dataclasses import dataclass, field
from typing import Annotated, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import gammainc, gammaincc, ndtri, stdtr, stdtrit

from nearwise._utils.checks import check_number
from nearwise._utils.messages import number
from nearwise._utils.schema import stored

LEVEL = 0.05  # of the tests, and outside each interval
_MANY_EVENTS = 200  # from here on, an expansion gives the limits to four digits
_LEAST_P = 1e-30


@stored("sampling-noise")
@dataclass(frozen=True)
class Noise:
    """The independent sources of an estimate's error."""

    variances: Annotated[list[float], "variances"]
    # How far one more event would move the estimate; 0 for a symmetric source
    steps: Annotated[list[float], "steps"]
    # The part of each step that the source's own errors bear out. Only that may shorten a margin.
    seen_steps: Annotated[list[float], "seen_steps"]
    freedom: Annotated[int, "freedom"]

    def margins(self, tail: float, share: float = 1.0) -> tuple[float, float]:
        """How far below and above an estimate from this ``share`` of the patients the truth can be.

        ``tail`` is the probability that it lies beyond, each way.
        """
        widening = float(stdtrit(self.freedom, tail) / ndtri(tail)) ** 2
        below, above = [], []
        for variance, step, seen in np.c_[self.variances, self.steps, self.seen_steps] / share:
            short = _margin(widening * variance, abs(seen), tail, -1)
            long = _margin(widening * variance, abs(step), tail, 1)
            below.append(short if step > 0 else long)
            above.append(long if step > 0 else short)
        return math.hypot(*below), math.hypot(*above)

    def p_value(self, value: float) -> float:
        """One-sided: the least ``tail`` at which the truth behind ``value`` is above zero."""

        def excess(log_tail: float) -> float:
            return self.margins(math.exp(log_tail))[0] - value

        ends = math.log(_LEAST_P), math.log(0.4)
        if excess(ends[1]) >= 0:  # nowhere near significant, so the shape of the tail is moot
            plain = float(stdtr(self.freedom, -value / math.sqrt(sum(self.variances))))
            return max(plain, 0.4)
        return _LEAST_P if excess(ends[0]) <= 0 else math.exp(brentq(excess, *ends, xtol=1e-6))


@stored("interval-estimate")
@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval, which is lopsided where events are few.

    Attributes
    ----------
    value, lower, upper : float
    error : float
        The standard error, raised to match the interval's width where events are few.
    """

    value: Annotated[float, "value"]
    error: Annotated[float, "error"]
    lower: Annotated[float, "lower"]
    upper: Annotated[float, "upper"]
    noise: Annotated[Noise, "noise"] = field(repr=False)
    most: Annotated[float, "most"] = field(repr=False)  # that it can be, either way

    @classmethod
    def of(cls, value: float, noise: Noise, most: float) -> Self:
        below, above = noise.margins(LEVEL / 2)
        error = (below + above) / (2 * float(stdtrit(noise.freedom, 1 - LEVEL / 2)))
        clipped = np.clip([value, value - below, value + above], -most, most).tolist()
        return cls(clipped[0], error, clipped[1], clipped[2], noise, most)

    def interval(self, coverage: float = 0.95) -> tuple[float, float]:
        """The interval at another level.

        Parameters
        ----------
        coverage : float, default=0.95

        Returns
        -------
        lower, upper : float
        """
        check_number("coverage", coverage, 0, 1, strict=True)
        below, above = self.noise.margins((1 - coverage) / 2)
        return max(self.value - below, -self.most), min(self.value + above, self.most)

    def __str__(self) -> str:
        value, lower, upper = (number(x, sign="+") for x in (self.value, self.lower, self.upper))
        return f"{value} ({lower} to {upper})"


def count_limit(count: float, tail: float, side: int) -> float:
    """The mid-p limit of a Poisson mean, below (-1) or above (1). The count need not be whole."""
    beyond = gammaincc if side > 0 else gammainc

    def excess(mean: float) -> float:
        return float(beyond(count + 1e-9, mean) + beyond(count + 1, mean)) / 2 - tail

    if side * excess(1e-9) <= 0:
        return 0.0
    return float(brentq(excess, 1e-9, 2 * count + 10 - 4 * math.log(tail), xtol=1e-9))


def _margin(variance: float, step: float, tail: float, side: int) -> float:
    """From a count of events of size ``step`` to its limit: fewer events (-1), or more (1)."""
    if variance >= _MANY_EVENTS * step**2:
        z = -float(ndtri(tail))
        return max(z * math.sqrt(variance) + side * step * (2 * z * z + 1) / 6, 0.0)
    count = variance / step**2
    return step * max(side * (count_limit(count, tail, side) - count), 0.0)
