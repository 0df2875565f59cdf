"""The held-out scores that ``nearwise fit`` prints, for a caller in Python."""

from typing import Any

import pandas as pd
from sklearn.base import clone, is_classifier, is_regressor

from nearwise._columns.encoder import Encoder, column_options
from nearwise._columns.inputs import as_table
from nearwise._columns.repeated_ids import find_group
from nearwise._evaluation.held_out import (
    COLUMNS,
    LEARNED,
    PLAIN,
    CannotScore,
    read_trial,
    score_held_out,
)
from nearwise._evaluation.pairs import metric_alone, score_pairs
from nearwise._evaluation.retrieval import score_search
from nearwise._evaluation.thresholds import score_table
from nearwise._evaluation.trial import has_cases
from nearwise._prediction.drift import dated_columns
from nearwise._prediction.predictor import Predictor
from nearwise._supervision.comparisons import Comparisons
from nearwise._supervision.pairs import Pairs
from nearwise._utils.types import Seed, Table


def evaluate(
    model: Any,
    X: Table,
    y: Any = None,
    *,
    pairs: Pairs | None = None,
    comparisons: Comparisons | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    dates: Any = None,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Score copies of a model on rows that they did not see, beside plain distance and guessing.

    Parameters
    ----------
    model : estimator
        A predictor, a model for search, or any user of a metric if there are ``pairs``. It need
        not be fitted, and is not changed.
    X : table of shape (n_rows, n_columns)
    y : array-like of shape (n_rows,) or (n_rows, n_targets), optional
    pairs : Pairs, optional
    comparisons : Comparisons, optional
    sample_weight : array-like of shape (n_rows,), optional
        How much each row counts, in learning and in the scores.
    groups : array-like of shape (n_rows,), optional
        Rows that no split may part. By default the model's own, if it was fitted on X.
    dates : array-like of shape (n_rows,), optional
        When each row was recorded. A predictor is then tested on later rows than it learns from.
        Without it, a column of dates that carries the prediction adds such a score to the others.
    random_state : int, default=0
        Chooses the held-out rows.

    Returns
    -------
    DataFrame
        A row for each measure and method: measure, method, score and standard_error. The
        measures are those of ``validate``, and only the model has a calibration slope. For a
        rare class, the last rows give the recall and precision at some thresholds.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> import nearwise as nw
    >>> scores = nw.evaluate(nw.MetricClassifier(nw.LFDA()), *load_iris(return_X_y=True))
    >>> scores.loc[:2, "method"].tolist()
    ['learned metric', 'plain distance', 'always the same guess']
    >>> bool(scores.loc[0, "score"] > 0.9)
    True
    """
    table, parts = as_table(X)[0], []
    told = {"pairs": pairs, "comparisons": comparisons, "sample_weight": sample_weight}
    is_own = has_cases(model, table)
    groups = model.cases_.groups if groups is None and is_own else groups
    predicts = y is not None and (
        is_classifier(model) or is_regressor(model) or isinstance(model, Predictor)
    )
    if dates is not None and not predicts:
        raise ValueError("dates is for a predictor and its y.")
    if predicts:
        if not isinstance(model, Predictor):
            raise ValueError(
                f"evaluate takes nearwise's own predictors, not {type(model).__name__}."
            )
        if not is_own:
            _, groups, options = find_group(X, y, groups, column_options(model))
            model = clone(model).set_params(ignore=options["ignore"])
        by_row = told | {"groups": groups, "dates": dates}
        surveyed = model if is_own else _surveyed(model, table, y, by_row)
        try:
            scores = score_held_out(surveyed, table, y, random_state=random_state, **by_row)
        except CannotScore as reason:
            raise ValueError(f"There is no held-out score: {reason}") from None
        parts.append(score_table(scores))
    elif (searched := score_search(model, table, y, groups=groups, **told)) is not None:
        parts.append(searched)
    if pairs is not None:
        own = score_pairs(
            metric_alone(model), table, pairs, y=y, groups=groups, random_state=random_state
        )
        if own.auc is None and not parts:
            raise ValueError(str(own))
        lines = [(LEARNED, own.auc, own.error), (PLAIN, own.plain_auc, own.plain_error)]
        parts += [
            pd.DataFrame([("AUC of pairs", *line)], columns=COLUMNS)
            for line in lines
            if own.auc is not None
        ]
    if not parts:
        raise ValueError("evaluate needs a predictor and its y, or pairs.")
    return pd.concat(parts, ignore_index=True)


def _surveyed(model: Any, X: Table, y: Any, told: dict[str, Any]) -> Any:
    """A copy of the model, after a fit's warnings. Only a fit can tell if a date carries it."""
    encoder = Encoder.fit(X, y=y, **column_options(model))
    rows = encoder.training_rows(X)
    if told["dates"] is None and dated_columns(encoder, rows):
        return clone(model).fit(X, y, **told)
    read_trial(model, X, y, **told).surveyed(rows)
    return clone(model)
