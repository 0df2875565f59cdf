"""A row's cohort: its nearest cases, counted equally, and what became of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from nearwise._cases.similar import Found
from nearwise._math.measures import wilson
from nearwise._utils.types import Array

Figures = dict[str, Array]  # each of shape (n_queries, n_outcomes), or such that it broadcasts


@dataclass(frozen=True, eq=False)
class Cohort:
    """The evidence for some answers.

    The cases are chosen partly by the model's score. So their agreement is a local check of
    calibration, not a second opinion, and a perfect model disagrees one time in ten.

    Attributes
    ----------
    cases : DataFrame
        The frame of ``similar_cases``.
    summary : DataFrame
        A line for each query and each class, numeric target or horizon: query_id, outcome, n_cases,
        observed, lower, upper, predicted and agrees. ``observed`` is the cases' plain share, with
        Wilson's interval, or their mean. ``agrees`` says that the answer lies in the interval or,
        for numbers, between lower_quartile and upper_quartile.
    columns : DataFrame
        A line for each query and column: query_id, column, value, statistic, cohort, all_cases and
        difference. The statistic is the mean of a number, or the share that have the row's
        category. ``difference`` is how far the row lies from its cohort, in standard deviations of
        all cases.
    """

    cases: pd.DataFrame
    summary: pd.DataFrame
    _columns: Callable[[], pd.DataFrame] = field(repr=False)
    _sentences: Callable[[pd.DataFrame], list[str]] = field(repr=False)

    @cached_property
    def columns(self) -> pd.DataFrame:
        return self._columns()

    def sentences(self) -> list[str]:
        """For each query, its summary in words that can be read out."""
        return self._sentences(self.summary)


def shares(happened: Array, is_case: Array, coverage: float) -> Figures:
    """The share of each query's cases, with Wilson's interval.

    ``happened`` is (n_queries, n_cases, n_outcomes), and ``is_case`` is false where a query has
    run out of cases. With none, the figures are NaN.
    """
    count = np.where(is_case.any(axis=1), is_case.sum(axis=1), np.nan)[:, None]
    share = (happened * is_case[..., None]).sum(axis=1) / count
    low, high = wilson(share, count, ndtri((1 + coverage) / 2))
    return {"observed": share, "lower": np.minimum(low, share), "upper": np.maximum(high, share)}


def means(values: Array, is_case: Array, coverage: float) -> Figures:
    """As ``shares``, for numbers: their mean, with Student's interval, and their quartiles."""
    lines = pd.DataFrame(np.where(is_case[..., None], values, np.nan).reshape(is_case.size, -1))
    cases = lines.groupby(np.arange(is_case.size) // is_case.shape[1])
    mean, half = cases.mean(), stdtrit(cases.count() - 1, (1 + coverage) / 2) * cases.sem()
    figures = {"observed": mean, "lower": mean - half, "upper": mean + half}
    figures |= {"lower_quartile": cases.quantile(0.25), "upper_quartile": cases.quantile(0.75)}
    return {name: own.to_numpy(copy=True) for name, own in figures.items()}


def summary_frame(found: Found, outcomes: Any, figures: Figures, predicted: Array) -> pd.DataFrame:
    """``Cohort.summary``. Figures past the usual ones come last, and ``n_cases`` may be one."""
    low, high = (figures.get(f"{end}_quartile", figures[end]) for end in ("lower", "upper"))
    rounding = 1e-9 * np.abs(predicted)
    lines = {
        "query_id": found.names[:, None],
        "outcome": np.asarray(outcomes),
        "n_cases": (found.cases >= 0).sum(axis=1, keepdims=True),
        **{name: figures[name] for name in ("observed", "lower", "upper")},
        "predicted": predicted,
        "agrees": (low - rounding <= predicted) & (predicted <= high + rounding),
    }
    lines |= figures
    columns = {name: np.broadcast_to(own, predicted.shape).ravel() for name, own in lines.items()}
    return pd.DataFrame(columns)
