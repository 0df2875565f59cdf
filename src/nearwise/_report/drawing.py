"""A chart as a picture inside the page."""

import base64
import io
from typing import Any

import numpy as np

from nearwise._report.blocks import Chart

# Okabe and Ito's colours, which stay apart for the colour-blind. The last is for all the rest.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#1c2430", "#b4b9c2")
RAMP = ("#440154", "#3b528b", "#21918c", "#5ec962", "#e8d619")
SIZE = (720, 648)  # pixels: twice what a phone shows
_DPI, _INK, _FAINT = 200, "#49515e", "#d9dde3"


def drawn(chart: Chart) -> str:
    """The chart as the address of a PNG picture, which holds the picture itself."""
    from matplotlib import rc_context, rcParamsDefault
    from matplotlib.figure import Figure

    settings: Any = {key: value for key, value in rcParamsDefault.items() if key != "backend"}
    with rc_context(settings | {"font.size": 9}):  # a user's own style must not restyle the page
        figure = Figure(figsize=(SIZE[0] / _DPI, SIZE[1] / _DPI), dpi=_DPI)
        axes = figure.add_axes((0.2, 0.15, 0.77, 0.8) if chart.axes else (0.01, 0.01, 0.98, 0.98))
        _frame(axes, chart)
        _marks(axes, chart)
        picture = io.BytesIO()
        figure.savefig(picture, format="png", metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()


def _frame(axes: Any, chart: Chart) -> None:
    axes.spines[:].set_color(_FAINT)
    if chart.axes is None:
        axes.set(xticks=[], yticks=[])
        axes.set_aspect("equal", adjustable="datalim")
        return
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel(chart.axes[0], color=_INK)
    axes.set_ylabel(chart.axes[1], color=_INK)
    if chart.view is not None:
        axes.set(xlim=chart.view[:, 0], ylim=chart.view[:, 1])
    axes.locator_params(nbins=5)
    axes.ticklabel_format(scilimits=(-3, 5))
    axes.tick_params(color=_FAINT, labelcolor=_INK)


def _marks(axes: Any, chart: Chart) -> None:
    from matplotlib.collections import LineCollection
    from matplotlib.colors import LinearSegmentedColormap, to_rgba_array

    if chart.guide is not None:
        axes.plot(*chart.guide.T, color=_INK, linewidth=0.8, linestyle="--", zorder=3)
    if chart.links is not None:
        axes.add_collection(LineCollection(list(chart.links), colors=PALETTE[1], linewidths=0.7))
    if chart.curve is not None:
        x, y, low, high = chart.curve.T
        axes.fill_between(x, low, high, color=PALETTE[0], alpha=0.15, linewidth=0)
        size = 0.5 if chart.fine else 1
        axes.plot(x, y, color=PALETTE[0], marker="o", markersize=3.5 * size, linewidth=1.4 * size)
    for colour, curve in zip(PALETTE, chart.steps, strict=False):
        axes.step(*curve.T, where="post", color=colour, linewidth=1.4)
        axes.set_ylim(0, 102)
    if chart.dots is not None and len(chart.dots):
        colours = to_rgba_array(PALETTE)[[0] if chart.kinds is None else chart.kinds]
        if chart.shades is not None:
            ramp = LinearSegmentedColormap.from_list("ramp", RAMP).with_extremes(bad=PALETTE[-1])
            colours = ramp(chart.shades)
        size = 6 if chart.fine else np.clip(4000 / len(chart.dots), 8, 26)
        axes.scatter(*chart.dots.T, s=size, c=colours, alpha=0.75, linewidths=0)
