"""Writing a report: from what a command already knows, or from a model and its table."""

import warnings
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from nearwise._cases.imputation import Imputer
from nearwise._cases.records import records_of
from nearwise._columns.encoder import Encoder, column_options
from nearwise._columns.inputs import as_table
from nearwise._columns.repeated_ids import has_repeats
from nearwise._evaluation.held_out import CannotScore, score_held_out
from nearwise._evaluation.pairs import score_pairs
from nearwise._evaluation.trial import has_cases
from nearwise._io.atomic import PathLike, write_whole
from nearwise._matching.record_matcher import RecordMatcher
from nearwise._metrics.table_estimator import TableEstimator
from nearwise._prediction.drift import carrying_date, warn_of_drift
from nearwise._report.sections.origin import origin
from nearwise._report.subject import Subject
from nearwise._report.summary import summarise
from nearwise._supervision.comparisons import Comparisons
from nearwise._supervision.pairs import Pairs
from nearwise._supervision.supervision import Supervision
from nearwise._utils.checks import check_choice, draw_seeds, make_rng
from nearwise._utils.messages import NearwiseWarning, progress, quietly
from nearwise._utils.types import Seed, Table


def report(
    model: Any,
    path: PathLike,
    X: Table = None,
    y: Any = None,
    *,
    pairs: Pairs | None = None,
    comparisons: Comparisons | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    dates: Any = None,
    ids: Any = None,
    rows: bool = True,
    random_state: Seed = 0,
) -> None:
    """Write one HTML page about a fitted model, for a reader who does not program.

    The page works offline. Its held-out score is that of ``nearwise fit``: by the model's own
    held-out answers where they can be trusted, and otherwise by up to five more fits.

    Parameters
    ----------
    model : fitted estimator, or ``shifts.Evaluation``
        ``MetricClassifier``, ``MetricRegressor``, ``MetricSurvival``, ``MetricNeighbors``,
        ``MetricClustering``, ``PairClassifier``, ``RecordMatcher``, ``BenefitEstimator`` or
        ``AutoMetric``; or what ``ShiftPredictor.evaluate`` gave, which needs no X.
    path : str or path
        The file, which is written whole or not at all.
    X : table of shape (n_rows, n_columns), optional
        This and the next six are what ``fit`` was given. A ``BenefitEstimator`` or
        ``RecordMatcher`` needs only X.
    y : array-like of shape (n_rows,) or (n_rows, n_targets), optional
    pairs : Pairs, optional
    comparisons : Comparisons, optional
    sample_weight, groups, dates : array-like of shape (n_rows,), optional
    ids : array-like of shape (n_rows,), optional
        A name for each row. By default a row goes by its position, from 0.
    rows : bool, default=True
        False leaves out the rows of the data: examples, IDs and single cells. Each dot of a plot
        is then the mean of five people or more: of groups, if there are any.
    random_state : int, default=0
        Chooses the held-out rows and the samples that are drawn.

    Examples
    --------
    >>> from pathlib import Path
    >>> from sklearn.datasets import load_iris
    >>> import nearwise as nw
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = nw.MetricClassifier(nw.LFDA(), random_state=0).fit(X, y)
    >>> nw.report(model, "iris.html", X, y)
    >>> "petal length" in Path("iris.html").read_text(encoding="utf-8")
    True
    """
    check_choice("rows", rows, (False, True))
    if not isinstance(path, str) and not hasattr(path, "__fspath__"):
        raise ValueError("The file comes second: report(model, 'report.html', X, y).")
    rng = make_rng(random_state)
    seed = random_state if isinstance(random_state, int) else draw_seeds(rng, 1)[0]
    made = origin(f"nearwise.report, in Python, of a {type(model).__name__}")
    subject = Subject(model, rows=rows, seed=seed, origin=made)
    if isinstance(model, TableEstimator | RecordMatcher):
        params = {"pairs": pairs, "comparisons": comparisons, "sample_weight": sample_weight}
        params |= {"groups": groups, "dates": dates}
        params = {name: own for name, own in params.items() if own is not None}
        subject = _with_table(replace(subject, y=y, params=params), X, ids)
    elif not isinstance(model, import_module("nearwise.shifts").Evaluation):
        raise ValueError(
            f"There is no report of {type(model).__name__}. Fit a model that uses the metric, "
            "such as MetricClassifier(metric) or MetricNeighbors(metric), and give that."
        )
    write_report(subject, path)


def write_report(subject: Subject, path: PathLike) -> None:
    """Find the held-out scores that the subject still lacks, and write its page."""
    with write_whole(path) as stream:  # opened first, so that a bad path costs no fits
        # A matcher has been scored by its own fit.
        if isinstance(subject.model, TableEstimator) and not subject.unscored:
            subject = _scored(subject)
        progress("Writing the report")
        stream.write(summarise(subject))


def _with_table(subject: Subject, X: Table, ids: Any) -> Subject:
    """Check that these are what the model was fitted on, and add what it remembers of them."""
    model, params = subject.model, dict(subject.params)
    check_is_fitted(model)
    if X is None or (subject.y is None and subject.predicts):
        needed = "X and y" if subject.predicts else "X"
        raise ValueError(f"The report needs {needed}, as given to fit: report(model, path, X, y).")
    if "dates" in params and not subject.predicts:
        raise ValueError("dates is for a model that predicts classes or numbers.")
    subject = replace(subject, X=as_table(X)[0])
    if not _has_its_rows(subject):
        raise ValueError(
            "X must be the table that the model was fitted on, with its rows in the same order. "
            "The report holds rows out by itself."
        )
    if ids is not None and np.shape(ids := np.asarray(ids)) != (subject.n_rows,):
        raise ValueError(f"ids must hold {subject.n_rows} names, one for each row of X.")
    if isinstance(model, RecordMatcher):
        return replace(subject, ids=ids)
    if ids is None and (records := records_of(model)) and records.ids is not None:
        ids = records.names(np.arange(records.n_rows))
    if hasattr(model, "cases_") and model.cases_.groups is not None:
        params.setdefault("groups", model.cases_.groups)
    if has_repeats(ids):
        params.setdefault("groups", ids)  # as fit takes them
    subject = replace(subject, ids=ids, params=params)
    return replace(subject, warnings=_warnings(subject, X))


def _has_its_rows(subject: Subject) -> bool:
    model, n_rows = subject.model, subject.n_rows
    if isinstance(model, TableEstimator):
        with quietly():
            subject.encoded(subject.sample(50))  # refuses a table of other columns
    if hasattr(model, "evidence_"):
        return bool(model.cases_.records.n_rows == n_rows)
    if hasattr(model, "cases_"):
        return has_cases(model, subject.X)
    return len(getattr(model, "labels_", range(n_rows))) == n_rows


def _warnings(subject: Subject, X: Table) -> list[str]:
    """What the fit said of its table."""
    model = subject.model
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", NearwiseWarning)
        encoded = Encoder.fit(X, y=subject.y, **column_options(model)).training_rows(X)
        Supervision.read(subject.n_rows, **subject.params)
        if subject.predicts and subject.trial is not None:
            subject.trial.surveyed(encoded)
            Imputer.fit(model.cases_, model.encoder_)
            if "dates" not in subject.params and (column := carrying_date(model)):
                warn_of_drift(column)
    return [str(one.message) for one in caught if one.category is NearwiseWarning]


def _scored(subject: Subject) -> Subject:
    model, X, y, params, seed = subject.model, subject.X, subject.y, subject.params, subject.seed
    if subject.predicts and subject.held_out is None:
        own = params.get("groups") is model.cases_.groups  # its folds respected no other groups
        try:
            held_out = score_held_out(model, X, y, own=own, random_state=seed, **params)
            subject = replace(subject, held_out=held_out)
        except CannotScore as reason:
            subject = replace(subject, unscored=str(reason))
    if subject.pair_score or params.get("pairs") is None:
        return subject
    score = score_pairs(model, X, params["pairs"], y, params.get("groups"), seed)
    return replace(subject, pair_score=score)
