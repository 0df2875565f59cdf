"""A cohort's curve beside the model's, as the report and the explorer both draw it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearwise._report.blocks import BLUE, RED, Chart, Curve, Figures
from nearwise._report.drawing import ticks

_N_TIMES = 60


def risk_curves(
    cohort: Callable[..., Any], horizon: float, last: float, title: str, clock: str
) -> Figures:
    """Past the horizon, but not past the ``last`` time. ``cohort`` takes ``horizons=``."""
    end = min(last, 1.5 * horizon)
    times = np.union1d(np.linspace(0, end, _N_TIMES), ticks(0, end))
    lines = cohort(horizons=times).summary
    risks = np.column_stack([times, 100 * lines[["observed", "lower", "upper", "predicted"]]])
    top = min(100, max(1, 1.05 * np.nanmax(risks[:, 1:])))
    chart = Chart(
        title,
        (clock, "had it by then (%)"),
        curves=[
            Curve(risks[:, :4], BLUE, "steps", lines["n_at_risk"].to_numpy()),
            Curve(risks[:, [0, 4]], RED),
        ],
        guide=np.array([[horizon, 0], [horizon, top]]),
        view=np.array([[0, 0], [end, top]]),
    )
    return Figures([chart], ["the similar cases, with their 90% interval", "the model"])
