"""The held-out scores that ``nearwise fit`` prints, for a caller in Python."""

from typing import Any

import pandas as pd
from sklearn.base import is_classifier, is_regressor

from nearwise._columns.inputs import as_table
from nearwise._evaluation.held_out import COLUMNS, LEARNED, PLAIN, CannotScore, score_held_out
from nearwise._evaluation.pairs import metric_alone, score_pairs
from nearwise._evaluation.retrieval import score_search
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
        A predictor, or any user of a metric if there are ``pairs``. It need not be fitted.
    X, y, pairs, comparisons, sample_weight, groups, dates
        As for the model's ``fit``.
    random_state : int, default=0
        Chooses the held-out rows.

    Returns
    -------
    DataFrame
        A row for each measure and method: measure, method, score and standard_error.
    """
    table, parts = as_table(X)[0], []
    told = {"pairs": pairs, "comparisons": comparisons, "sample_weight": sample_weight}
    if y is not None and (is_classifier(model) or is_regressor(model)):
        try:
            scores = score_held_out(
                model, table, y, groups=groups, dates=dates, random_state=random_state, **told
            )
        except CannotScore as reason:
            raise ValueError(f"There is no held-out score: {reason}") from None
        parts.append(scores.to_frame())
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
