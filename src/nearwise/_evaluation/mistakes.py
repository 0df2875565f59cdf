"""The rows whose target disagrees most with a prediction that was made without them."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor

from nearwise._cases.records import checked_ids
from nearwise._columns.encoder import column_options
from nearwise._columns.inputs import as_table
from nearwise._columns.repeated_ids import find_group
from nearwise._evaluation.held_out import HeldOutScores
from nearwise._evaluation.trial import Trial, has_cases, surveyed_trial
from nearwise._math.linalg import reciprocal
from nearwise._prediction.predictor import Predictor
from nearwise._supervision.targets.base import Predictions
from nearwise._utils.checks import make_rng
from nearwise._utils.types import Array, Seed, Table


def find_mistakes(
    model: Any,
    X: Table,
    y: Any,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    ids: Any = None,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Rank a table's rows by how likely their target is to be wrong, as cleanlab does.

    Five copies of the model are fitted, each without a fifth of the rows, which it then predicts.
    A row near the top may be a typing error, or only unusual: check it against its source.

    Parameters
    ----------
    model : MetricClassifier or MetricRegressor
        It need not be fitted.
    X : table of shape (n_rows, n_columns)
    y : array-like of shape (n_rows,) or (n_rows, n_targets)
    sample_weight, groups, ids : array-like of shape (n_rows,), optional
        As for ``fit``. By default the groups and IDs are the model's own, if it was fitted on X.
    random_state : int, default=0
        Chooses the folds.

    Returns
    -------
    DataFrame
        A row for each that has a target, most suspect first, indexed by position in X: id, outcome,
        prediction and suspicion. For classes, suspicion is 1 less the probability of the outcome.
        For numbers it is the error, in median errors. With several targets, target names the worst.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> import nearwise as nw
    >>> X, y = load_wine(return_X_y=True)
    >>> y[5] = 2
    >>> suspects = nw.find_mistakes(nw.MetricClassifier(nw.LFDA(), random_state=0), X, y)
    >>> suspects[["id", "outcome", "prediction"]].iloc[0].tolist()
    [5, 2, 0]
    """
    if not isinstance(model, Predictor) or not (is_classifier(model) or is_regressor(model)):
        raise ValueError(
            f"find_mistakes takes nearwise's classifier or regressor, not {type(model).__name__}."
        )
    table = as_table(X)[0]
    names = None if ids is None else checked_ids(ids, table.shape[0]).to_numpy()
    if has_cases(model, table):
        groups = model.cases_.groups if groups is None else groups
        names = model.cases_.records.names(np.arange(table.shape[0])) if ids is None else names
    else:
        groups = find_group(table, y, groups, column_options(model)).groups
    params = {"sample_weight": sample_weight, "groups": groups}
    return mistakes_of(model, table, y, names, None, random_state, **params)


def mistakes_of(
    model: Any,
    X: Table,
    y: Any,
    ids: Array | None,
    scored: HeldOutScores | None,
    seed: Seed,
    **params: Any,
) -> pd.DataFrame:
    """As ``find_mistakes``. The answers in ``scored`` serve, if they are for every row."""
    if scored is not None and len(scored.rows) == len(scored.trial.supervision.labelled()):
        return suspects(scored.trial, scored.own.given, ids)
    params.pop("dates", None)  # a test on later rows would leave the first unchecked
    trial = surveyed_trial(model, X, y, **params).split(make_rng(seed), every_fold=True)
    return suspects(trial, trial.score(model, saying="held-out").given, ids)


def suspects(trial: Trial, given: Predictions, ids: Array | None = None) -> pd.DataFrame:
    """The tested rows, most suspect first."""
    rows, every, shares = trial.rows, np.arange(len(trial.rows)), given.probabilities
    truth, columns = np.asarray(getattr(trial.target, "as_given", trial.known))[rows], {}
    if trial.classes is not None and shares is not None:
        suspicion = 1 - shares[every, truth]
        outcome, predicted = trial.classes[truth], trial.classes[given.predicted]
    else:
        errors = np.abs(truth - (given.predicted if shares is None else shares))
        if shares is None:
            usual = np.median(errors, axis=0)
            errors = errors * reciprocal(np.where(usual > 0, usual, errors.mean(axis=0)))
        worst = every, errors.argmax(axis=1)
        suspicion, outcome, predicted = errors[worst], truth[worst], given.predicted[worst]
        columns = {"target": np.asarray(trial.names)[worst[1]]} if truth.shape[1] > 1 else {}
    columns |= {"outcome": outcome, "prediction": predicted, "suspicion": suspicion}
    lines = pd.DataFrame({"id": rows if ids is None else ids[rows]} | columns, rows)
    return lines.sort_index().sort_values("suspicion", ascending=False, kind="stable")
