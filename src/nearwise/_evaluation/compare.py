"""Every learner and the usual models, cross-validated on the same folds."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from nearwise._columns.encoder import Encoder
from nearwise._columns.inputs import as_table
from nearwise._columns.repeated_ids import find_group
from nearwise._evaluation.baselines import BOOSTING, LINEAR, Baseline
from nearwise._evaluation.held_out import plain_distance
from nearwise._evaluation.scorer import GUESS, PLAIN, ScoredRows
from nearwise._evaluation.trial import CannotScore, Trial, take_rows
from nearwise._math import measures
from nearwise._math.measures import Measure
from nearwise._metrics.base import Metric
from nearwise._prediction.classifier import MetricClassifier
from nearwise._prediction.regressor import MetricRegressor
from nearwise._supervision.targets import TARGET_CHOICES, kind_of_target
from nearwise._utils.checks import check_choice, check_count, draw_seeds, make_rng
from nearwise._utils.messages import progress, steps, warn
from nearwise._utils.types import Rng, Seed, Table

MAX_ROWS = 5000
# As ``measure`` names them, and as the held-out scores do. The first is the default.
_OF_CLASSES = {"accuracy": "accuracy", "auc": "ROC AUC"}
_OF_NUMBERS = {"r2": "R2", "rmse": "RMSE", "mae": "mean absolute error"}
_LOWER_IS_BETTER = ("rmse", "mae")


def compare(
    X: Table,
    y: Any,
    metrics: Mapping[str, Any] | Sequence[Any] | None = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    dates: Any = None,
    target: str = "auto",
    measure: str | None = None,
    max_rows: int | None = MAX_ROWS,
    categorical: Any = None,
    free_text: Any = None,
    pretrained: Any = None,
    ignore: Any = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Cross-validate learners, plain distance, a linear model and boosting on the same five folds.

    Each learner predicts through a default ``MetricClassifier`` or ``MetricRegressor``. A method
    that fails gets its reason in place of a score, and the rest go on.

    Parameters
    ----------
    X : frame, array or sparse matrix of shape (n_rows, n_columns)
        Text, dates and gaps are fine.
    y : array-like of shape (n_rows,) or (n_rows, n_targets)
        With several targets, a score is the mean of theirs.
    metrics : list of learners, or dict of name to learner, optional
        By default, every learner of nearwise with its default settings.
    sample_weight : array-like of shape (n_rows,), optional
    groups : array-like of shape (n_rows,), optional
        Rows that belong together, such as one patient's. No fold parts them.
    dates : array-like of shape (n_rows,), optional
        When each row was recorded. Each fold then tests later rows than it learns from.
    target : "auto", "classes" or "numbers"
    measure : "accuracy", "auc", "r2", "rmse" or "mae", optional
        By default accuracy for classes, and R² for numbers.
    max_rows : int or None, default=5000
        A larger table is sampled, with a warning. None takes every row.
    categorical, free_text, ignore : lists of column names or positions, optional
        Columns to read as categories, to read as free text, and to leave out.
    pretrained : str or path, optional
        A model of the hub, or a folder, that encodes the free text in place of n-grams.
    random_state : int, optional
    n_jobs : int, optional

    Returns
    -------
    DataFrame
        A row for each method, best first. ``score`` is over all the held-out rows, and ``spread``
        is the standard deviation of the folds' scores. ``behind`` is the gap to the best method,
        and ``behind_error`` its standard error, from the same rows: a gap of under two errors may
        be chance. ``seconds`` is the mean time to fit and predict one fold. ``failure`` is empty,
        or says why there is no score.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> import nearwise as nw
    >>> table = nw.compare(*load_iris(return_X_y=True), [nw.LFDA()], random_state=0)
    >>> bool(table.set_index("method").loc["LFDA", "score"] > 0.9)
    True
    """
    check_choice("target", target, TARGET_CHOICES)
    check_count("max_rows", max_rows, 10, optional=True)
    if y is None:
        raise ValueError("compare needs a target y, of classes or of numbers.")
    classifies = (kind_of_target(y) if target == "auto" else target) != "numbers"
    offered = _OF_CLASSES if classifies else _OF_NUMBERS
    measure = next(iter(offered)) if measure is None else measure
    check_choice(f"For {'classes' if classifies else 'numbers'}, the measure", measure, offered)
    learners, rng, table = _named(metrics), make_rng(random_state), as_table(X)[0]
    columns = {"categorical": categorical, "free_text": free_text, "ignore": ignore}
    _, groups, columns = find_group(table, y, groups, columns | {"pretrained": pretrained})
    params = {"sample_weight": sample_weight, "groups": groups, "dates": dates}
    predictor = (MetricClassifier if classifies else MetricRegressor)(**columns, n_jobs=n_jobs)
    trial = Trial.read(predictor, table, y, **params)
    encoder = Encoder.fit(table, y=y, **columns)  # warns, once
    trial = replace(trial, supervision=trial.supervision.with_copies(encoder.training_rows(table)))
    trial = _sampled(trial, max_rows, rng).split(rng, every_fold=True)

    seed = int(random_state) if isinstance(random_state, int) else draw_seeds(rng, 1)[0]
    predictor.set_params(random_state=seed)
    models = {name: clone(predictor).set_params(metric=m) for name, m in learners.items()}
    models[PLAIN] = plain_distance(predictor)
    models |= {name: Baseline(name, predictor, seed) for name in (LINEAR, BOOSTING)}
    answers, seconds, failures = {}, {GUESS: 0.0}, {}
    with steps(models.items(), len(models)) as named:
        for turn, (name, model) in enumerate(named, 1):
            progress("Comparing %d of %d: %s", turn, len(models), name)
            start = time.perf_counter()
            try:
                answers[name] = trial.score(model)
                seconds[name] = (time.perf_counter() - start) / len(trial.splits)
            except Exception as error:  # a user's own learner may raise anything
                failures[name] = _reason(error)
    sign = -1 if measure in _LOWER_IS_BETTER else 1
    frame = _scores(trial, answers | {GUESS: trial.guess()}, offered[measure], sign)
    frame = frame.reindex([*models, GUESS]).assign(seconds=seconds, failure=failures)
    frame.insert(0, "measure", measure)
    frame["failure"] = frame["failure"].fillna("").astype(str)
    return frame.sort_values("behind", kind="stable").reset_index(names="method")


def _named(metrics: Any) -> dict[str, Any]:
    if metrics is None:
        package = import_module("nearwise")
        public = (getattr(package, name) for name in package.__all__ if name[0].isupper())
        return {cls.__name__: cls() for cls in public if issubclass(cls, Metric)}
    if isinstance(metrics, Mapping):
        named = [(str(name), metric) for name, metric in metrics.items()]
    else:
        listed = metrics if isinstance(metrics, list | tuple) else [metrics]
        named = [(" ".join(repr(metric).split()).removesuffix("()"), metric) for metric in listed]
    taken = {PLAIN, LINEAR, BOOSTING, GUESS}
    for name, metric in named:
        if isinstance(metric, type) or not hasattr(metric, "transform"):
            raise ValueError(f"metrics must hold learners, such as nearwise.NCA(), not {metric!r}.")
        if name in taken:
            raise ValueError(f"Two methods are named {name!r}. Give metrics as a dict of names.")
        taken.add(name)
    return dict(named)


def _sampled(trial: Trial, max_rows: int | None, rng: Rng) -> Trial:
    """The rows that have a target, or a sample of them."""
    rows = trial.supervision.labelled()
    if max_rows is not None and len(rows) > max_rows:
        warn(
            f"The comparison is on a sample of {max_rows:,} of the {len(rows):,} rows. To take "
            "more, raise max_rows (--max-rows)."
        )
        rows = rows[trial.supervision.take(rows).sample_rows(max_rows, rng)]
    if len(rows) == trial.supervision.n_rows:
        return trial
    X, target = take_rows(trial.X, rows), trial.target.take(rows)
    return Trial(X, trial.supervision.take(rows), target, trial.names)


def _reason(error: BaseException) -> str:
    cause = (error.__cause__ or error) if isinstance(error, CannotScore) else error
    text = " ".join(str(cause).split())
    return text if isinstance(cause, ValueError) and text else f"{type(cause).__name__}: {text}"


def _scores(trial: Trial, answers: dict[str, ScoredRows], measure: str, sign: int) -> pd.DataFrame:
    """A row for each method. ``sign`` is 1 if a higher score is better, else -1."""

    def estimate(scored: ScoredRows) -> Measure | None:
        found = [own for name, own in scored.measures.items() if name.split(" of ")[0] == measure]
        return measures.average(found) if found else None  # a fold of one class has no AUC

    whole = {name: found for name, scored in answers.items() if (found := estimate(scored))}
    if not whole:
        raise ValueError(f"The held-out rows all have one target, so they have no {measure}.")
    best, lines = max(whole.values(), key=lambda found: sign * found.value), []
    for name, found in whole.items():
        folds = (answers[name].take(np.isin(trial.rows, test)) for _, test in trial.splits)
        spread = pd.Series([own.value for own in map(estimate, folds) if own]).std()
        spread = 0.0 if spread < 1e-12 * abs(found.value) else spread  # only rounding
        gap = measures.difference(best, found).score(trial.draws)
        lines.append((found.value, spread, abs(gap.value), gap.error))
    return pd.DataFrame(lines, list(whole), ["score", "spread", "behind", "behind_error"])
