"""``validate``: a fitted model's scores on another cohort, as a frame and as a page."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from nearwise._evaluation.validation import Validation
from nearwise._io.atomic import PathLike
from nearwise._report.sections.origin import origin
from nearwise._report.sections.validation import write_validation
from nearwise._utils.messages import listing, warn
from nearwise._utils.types import Table


def validate(
    model: Any,
    X: Table,
    y: Any,
    by: Any = None,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    horizon: float | None = None,
    event: Any = None,
    thresholds: Sequence[float] = (),
    report: PathLike | None = None,
) -> pd.DataFrame:
    """Score a fitted model on another cohort: discrimination, calibration and net benefit.

    Rows that equal a training case in every cell, beyond what chance gives, are left out with a
    warning, and a table made mostly of them is refused. Shifted columns are warned of too.

    Parameters
    ----------
    model : fitted MetricClassifier, MetricRegressor or MetricSurvival
        It is not changed. To adapt it to these rows, see its ``recalibrate``.
    X : table of shape (n_rows, n_columns)
    y : array-like of shape (n_rows,) or (n_rows, n_targets)
        As for ``fit``. A row that lacks its outcome is left out.
    by : str, list of str, frame or array-like of shape (n_rows,), optional
        Columns of X, or values, that make subgroups. A quantity is cut at its quartiles.
    groups : array-like of shape (n_rows,), optional
        Rows that belong together, which the intervals count as one draw. By default a column of X
        that was the model's group or ID, or that repeats a person's ID.
    sample_weight : array-like of shape (n_rows,), optional
    horizon : float, optional
        For censored times: the time by which risks are judged. By default the model's ``horizon_``.
    event : optional
        For two classes: the one whose risk is judged. By default 1, yes or true, or else the rarer.
    thresholds : list of float, optional
        The risks at which to give the calibration curve and the net benefit.
    report : str or path, optional
        Also write the results as a web page, which holds no rows.

    Returns
    -------
    DataFrame
        subgroup, measure, score, and the 95% interval's lower and upper. The whole table is the
        subgroup "all". ``attrs`` has the ``event`` that the risks are of, the ``shifted`` columns,
        and how many rows were used (``n_rows``) and left out as training cases (``n_seen``).

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> import nearwise as nw
    >>> X, y = make_classification(400, 5, flip_y=0.1, random_state=0)
    >>> model = nw.MetricClassifier(nw.LFDA(), random_state=0).fit(X[:200], y[:200])
    >>> scores = nw.validate(model, X[200:], y[200:]).set_index("measure")
    >>> scores.index[:4].tolist()
    ['auc', 'brier', 'calibration slope', 'observed over expected']
    >>> bool(scores.loc["auc", "lower"] > 0.75)
    True
    """
    asked = {"horizon": horizon, "event": event, "thresholds": thresholds}
    found = Validation(model, X, y, by, groups, sample_weight, **asked)
    if found.shifted:
        warn(f"Column {listing(found.shifted, 10)} has shifted since training.")
    scores = found.scores.copy()
    scores.attrs = {"event": found.event, "shifted": found.shifted}
    scores.attrs |= {"n_rows": len(found.rows), "n_seen": found.n_seen}
    if report is not None:
        write_validation(found, report, "another cohort", origin("nearwise.validate, in Python"))
    return scores
