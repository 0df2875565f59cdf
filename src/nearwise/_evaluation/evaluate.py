"""The held-out scores that ``nearwise fit`` prints, for a caller in Python."""

from typing import Any

import pandas as pd
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator

from nearwise._columns.encoder import Encoder, column_options
from nearwise._columns.inputs import as_table
from nearwise._columns.repeated_ids import find_group
from nearwise._evaluation.held_out import score_held_out
from nearwise._evaluation.pairs import score_pairs
from nearwise._evaluation.retrieval import UNSCORED, search_scores
from nearwise._evaluation.scorer import score_frame
from nearwise._evaluation.thresholds import score_table
from nearwise._evaluation.trial import Trial, has_cases
from nearwise._prediction.drift import dated_columns
from nearwise._prediction.predictor import Predictor
from nearwise._supervision.comparisons import Comparisons
from nearwise._supervision.pairs import Pairs
from nearwise._utils.messages import quietly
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
    table, parts, metric = as_table(X)[0], [], getattr(model, "metric", model)
    is_own, predicts = has_cases(model, table), y is not None and isinstance(model, Predictor)
    if y is not None and not predicts and (is_classifier(model) or is_regressor(model)):
        raise ValueError(f"evaluate takes nearwise's own predictors, not {type(model).__name__}.")
    if dates is not None and not predicts:
        raise ValueError("dates is for a predictor and its y.")
    if is_own and groups is None:
        groups = model.cases_.groups
    elif predicts and not is_own:
        _, groups, options = find_group(X, y, groups, column_options(model))
        model = clone(model).set_params(ignore=options["ignore"])
    params = {"pairs": pairs, "comparisons": comparisons, "sample_weight": sample_weight}
    if predicts:
        params |= {"groups": groups, "dates": dates}
        known = model if is_own else _surveyed(model, table, y, params)
        parts.append(
            score_table(score_held_out(known, table, y, random_state=random_state, **params))
        )
    elif getattr(metric, "task", None) == "search" and not isinstance(metric, FrozenEstimator):
        with quietly():
            fitted = clone(model).fit(table, y, groups=groups, **params)
        if (found := getattr(fitted, "metric_", fitted).retrieval_scores_) is None:
            raise ValueError(UNSCORED)
        parts.append(score_frame(search_scores(found)))
    if pairs is not None:
        own = score_pairs(model, table, pairs, y=y, groups=groups, random_state=random_state)
        if own.scores:
            parts.append(score_frame({"AUC of pairs": own.scores}))
        elif not parts:
            raise ValueError(str(own))
    if not parts:
        raise ValueError("evaluate needs a predictor and its y, or pairs.")
    return pd.concat(parts, ignore_index=True)


def _surveyed(model: Any, X: Table, y: Any, params: dict[str, Any]) -> Any:
    """The model, after a fit's warnings. Only a fit can tell if a date carries it."""
    encoder = Encoder.fit(X, y=y, **column_options(model))
    rows = encoder.training_rows(X)
    if params["dates"] is None and dated_columns(encoder, rows):
        return model.fit(X, y, **params)
    Trial.read(model, X, y, **params).surveyed(rows)
    return model
