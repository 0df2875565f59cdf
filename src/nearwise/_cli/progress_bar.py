"""A bar with the time left, on the last line of a terminal."""

import time
from collections.abc import Callable
from typing import TextIO

_PATIENCE = 1.0  # seconds: quicker work gets no bar
_WIDTH = 24


class ProgressBar:
    def __init__(self, stream: TextIO, clock: Callable[[], float] = time.monotonic) -> None:
        self.stream, self.clock, self.start, self.text = stream, clock, clock(), ""

    def __call__(self, done: int, count: int) -> None:
        """Start at 0 steps, and vanish at ``count``."""
        if not done:
            self.start = self.clock()
        spent, text = self.clock() - self.start, ""
        if 0 < done < count and spent >= _PATIENCE:
            left, bar = spent * (count - done) / done, "#" * (_WIDTH * done // count)
            span = f"{max(left, 1):.0f} s" if left < 90 else f"{left / 60:.0f} min"
            text = f"  [{bar:-<{_WIDTH}}] {done} of {count}, about {span} left"
        self.show(text)

    def show(self, text: str) -> str:
        """Put this in place of what is shown, and return that."""
        before, self.text = self.text, text
        if text or before:
            self.stream.write(f"\r{' ' * len(before)}\r{text}")
            self.stream.flush()
        return before
