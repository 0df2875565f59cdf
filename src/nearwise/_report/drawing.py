"""Charts as SVG inside a page. Their colours are classes of look.css, so they follow its theme."""

from collections.abc import Iterator

import numpy as np
from markupsafe import Markup, escape

from nearwise._report import words
from nearwise._report.blocks import GREY, RED, Chart, Curve, Hundred
from nearwise._utils.types import Array

WIDTH, HEIGHT = 360, 280
_BOX = np.array([[46, HEIGHT - 42], [WIDTH - 16, 30]])  # lower left and upper right, inside axes
_WHOLE = np.array([[0, HEIGHT], [WIDTH, 0]])
_LINE = 17  # the height of a line of text
_UNITS = {1e9: (1e9, "bn"), 1e6: (1e6, "m"), 1e4: (1e3, "k"), 0: (1, "")}  # from each size on
_PERSON = (
    "a2.9 2.9 0 1 0 .01 0zm-2.5 6.6h5q2.6 0 2.6 2.6v6.4h-2.1v6.4h-6v-6.4h-2.1v-6.4q0-2.6 2.6-2.6z"
)


def drawn(chart: Chart | Hundred) -> Markup:
    """The picture's markup, in which the title and the labels are escaped."""
    if isinstance(chart, Hundred):
        parts, height = list(_people(chart.shares)), 130
    else:
        counted = [curve for curve in chart.curves if curve.at_risk is not None]
        view = corners(chart) if chart.view is None else chart.view
        parts = [*_frame(chart, view, counted), *_marks(chart, view)]
        height = HEIGHT + _LINE * (len(counted) + bool(counted))
    start = f'<svg viewBox="0 0 {WIDTH} {height}" role="img" aria-label="{escape(chart.title)}">'
    return Markup(start + "".join(parts) + "</svg>")


def corners(chart: Chart) -> Array:
    """Corners that hold every mark. A map has one scale for both ways."""
    marks = [own for own in (chart.dots, chart.guide) if own is not None]
    marks += [
        own.points[:, [0, at]] for own in chart.curves for at in range(1, own.points.shape[1])
    ]
    every = np.vstack([np.empty((0, 2)), *marks])
    every = every[np.isfinite(every).all(axis=1)]
    low, high = (every.min(axis=0), every.max(axis=0)) if len(every) else np.zeros((2, 2))
    reach = np.where(high > low, high - low, np.abs(high) + 1) / 2
    if chart.axes is None:
        reach = (reach / (WIDTH, HEIGHT)).max() * np.array([WIDTH, HEIGHT])
    return np.asarray((low + high) / 2 + 1.06 * np.outer([-1, 1], reach))


def ticks(first: float, last: float) -> Array:
    """Up to six round numbers between two ends."""
    low, high = sorted((first, last))
    steps = 10 ** np.floor(np.log10((high - low) / 5.5)) * np.array([1, 2, 5, 10])
    step = steps[steps >= (high - low) / 5.5][0]
    return np.asarray(step * np.arange(np.ceil(low / step - 1e-9), high / step + 1e-9))


def _placed(points: Array, view: Array, box: Array) -> Array:
    return np.asarray(box[0] + (points - view[0]) / (view[1] - view[0]) * (box[1] - box[0]))


def _text(x: float, y: float, text: str, anchor: str = "middle", colour: str = "") -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"'
    return f'<text {place} class="{colour}">{escape(text)}</text>'


def _labels(values: Array) -> list[str]:
    """Short, and yet all different."""
    size = np.abs(values).max()
    unit, suffix = next(own for least, own in _UNITS.items() if size >= least)
    return [f"{value / unit:z.8g}{suffix * bool(value)}" for value in values]


def _frame(chart: Chart, view: Array, counted: list[Curve]) -> Iterator[str]:
    if chart.axes is None:
        return
    (left, bottom), (right, top) = _BOX
    across, up = ticks(*view[:, 0]), ticks(*view[:, 1])
    xs, ys = (_placed(own[:, None], view, _BOX)[:, at] for at, own in enumerate((across, up)))
    rules = [f"M{left} {y:.1f}H{right}" for y in ys] + [f"M{x:.1f} {bottom}v4" for x in xs]
    yield f'<path class="rule" d="M{left} {top}V{bottom}H{right}{"".join(rules)}"/>'
    yield from (_text(x, bottom + 18, own) for x, own in zip(xs, _labels(across), strict=True))
    yield from (_text(left - 6, y + 4, own, "end") for y, own in zip(ys, _labels(up), strict=True))
    yield _text((left + right) / 2, HEIGHT - 5, words.short(chart.axes[0], 44))
    yield _text(0, 16, words.short(chart.axes[1], 48), "start")
    if counted:
        yield _text(0, HEIGHT + 12, "number at risk", "start")
    for line, (points, colour, _, at_risk) in enumerate(counted, 1):
        counts = np.append(np.asarray(at_risk), 0)[np.searchsorted(points[:, 0], across - 1e-9)]
        for x, count in zip(xs, counts, strict=True):
            yield _text(x, HEIGHT + 12 + _LINE * line, f"{count:,.0f}", colour=f"c{colour}")


def _marks(chart: Chart, view: Array) -> Iterator[str]:
    box = _WHOLE if chart.axes is None else _BOX

    def place(points: Array) -> Array:
        """What lies beyond the view is drawn at its edge."""
        return np.asarray(np.clip(_placed(points, view, box), box.min(axis=0), box.max(axis=0)))

    if chart.links is not None:
        yield f'<path class="link c{RED}" d="{"".join(map(_path, place(chart.links)))}"/>'
    for points, colour, style, _ in chart.curves:
        for run in np.split(points, np.flatnonzero(np.isnan(points[:, :2]).any(axis=1))):
            run = run[~np.isnan(run[:, :2]).any(axis=1)]
            if style == "steps":
                run = np.column_stack([run[:, 0].repeat(2)[1:], run[:, 1:].repeat(2, axis=0)[:-1]])
            if run.shape[1] == 4:
                edge = place(np.vstack([run[:, [0, 2]], run[::-1, [0, 3]]]))
                yield f'<path class="band c{colour}" d="{_path(edge)}"/>'
            yield f'<path class="curve {style} c{colour}" d="{_path(place(run[:, :2]))}"/>'
            if style == "marked":
                yield _dots(place(run[:, :2]), f"c{colour}", 6)
    if chart.dots is not None and len(chart.dots):
        dots, kinds = place(chart.dots), 0 if chart.kinds is None else chart.kinds
        kinds, size = np.broadcast_to(kinds, len(dots)), np.clip(130 / np.sqrt(len(dots)), 1.5, 7)
        colours, counts = np.unique(kinds, return_counts=True)
        for colour in colours[np.argsort(-counts, kind="stable")]:  # the rarest on top
            yield _dots(dots[kinds == colour], f"crowd c{colour}", chart.size or size)
    if chart.guide is not None:
        yield f'<path class="guide" d="{_path(place(chart.guide))}"/>'


def _path(points: Array) -> str:
    kept = points[np.isfinite(points).all(axis=1)].tolist()
    return "M" * bool(kept) + " ".join(f"{x:.1f} {y:.1f}" for x, y in kept)


def _dots(points: Array, colour: str, size: float) -> str:
    """Lines of no length with round ends: a tenth of the markup of circles."""
    points = points[np.isfinite(points).all(axis=1)]
    distinct = np.unique(points.round(int(len(points) < 2000)) @ [1, 1j]).tolist()
    moves = "".join(f"M{own.real:g} {own.imag:g}h0" for own in distinct)
    return f'<path class="dots {colour}" stroke-width="{size:.1f}" d="{moves}"/>'


def _people(shares: dict[int, float]) -> Iterator[str]:
    ends = [0, *(round(100 * share) for share in np.cumsum(list(shares.values()))), 100]
    for colour, start, end in zip([*shares, GREY], ends, ends[1:], strict=False):
        figures = (
            f"M{9 + 18 * (at // 5)} {2 + 26 * (at % 5)}{_PERSON}" for at in range(start, end)
        )
        yield f'<path class="people c{colour}" d="{"".join(figures)}"/>'
