"""The range and the trend of measurements within many stretches of one sorted array."""

from typing import NamedTuple

import numpy as np

from nearwise._utils.types import Array


class Moments(NamedTuple):
    """Of each of some stretches. ``spread`` and ``joint`` are sums of products about the means."""

    low: Array
    high: Array
    time: Array
    value: Array
    spread: Array
    joint: Array

    def at(self, places: Array | slice) -> "Moments":
        return Moments(*(part[places] for part in self))

    def joined(self, other: "Moments", count: Array | int, other_count: int) -> "Moments":
        """By Chan's update, which loses no digits to times that are large and close together."""
        share = other_count / (count + other_count)
        later, higher = other.time - self.time, other.value - self.value
        pull = later * (count * share)
        return Moments(
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.time + later * share,
            self.value + higher * share,
            self.spread + other.spread + pull * later,
            self.joint + other.joint + pull * higher,
        )


def range_and_trend(times: Array, values: Array, starts: Array, stops: Array) -> Array:
    """The least value, the greatest and the least-squares slope of each stretch: (3, n).

    Stretches are put together from blocks of 1, 2, 4, ... measurements. So the work does not grow
    with their overlap, and nothing outside a stretch reaches it, even through rounding.
    """
    results = np.full((3, len(starts)), np.nan)
    filled = np.flatnonzero(stops > starts)
    starts, left = starts[filled] + 1, (stops - starts)[filled] - 1
    blocks = Moments(values, values, times, values, *np.zeros((2, len(times))))
    found = blocks.at(starts - 1)
    for level in range(int(left.max(initial=0)).bit_length()):
        size, half = 2**level, 2**level // 2
        if level:
            blocks = blocks.at(slice(-half)).joined(blocks.at(slice(half, None)), half, half)
        own = np.flatnonzero(left & size)
        done = left[own] % size
        grown = found.at(own).joined(blocks.at(starts[own] + done), done + 1, size)
        for part, new in zip(found, grown, strict=True):
            part[own] = new
    slopes = found.joint / np.where(found.spread > 0, found.spread, np.nan)
    results[:, filled] = found.low, found.high, slopes
    return results
