"""Predicting the time to an event from similar cases."""

from dataclasses import replace
from typing import Annotated, Any, Self, cast

import numpy as np
import pandas as pd

from nearwise._cases.store import CaseStore
from nearwise._columns.inputs import as_table
from nearwise._columns.parsing.text import spell
from nearwise._math.survival import Curves
from nearwise._math.survival_measures import concordance
from nearwise._prediction.drift import carrying_date, warn_of_drift
from nearwise._prediction.predictor import Predictor
from nearwise._prediction.survival.curve import SurvivalCurve
from nearwise._prediction.survival.metric import HazardMap
from nearwise._prediction.survival.rule import Hazards
from nearwise._search.index import check_search
from nearwise._supervision.comparisons import Comparisons
from nearwise._supervision.judgements import check_weights
from nearwise._supervision.pairs import Pairs
from nearwise._supervision.supervision import Supervision
from nearwise._supervision.targets import Durations
from nearwise._utils.blocks import slices
from nearwise._utils.checks import make_rng
from nearwise._utils.messages import warn
from nearwise._utils.parallel import one_blas_thread
from nearwise._utils.schema import stored
from nearwise._utils.state import fresh_fit
from nearwise._utils.types import Array, Matrix, Seed, Table

_FEW_EVENTS = 20
_MOST_REPEATS = 30  # a larger group is a centre, not a patient
_MOST_CURVE_CELLS = 2**28


@stored("MetricSurvival")
class MetricSurvival(Predictor):
    """Predicts the time to an event from cases, some of whose times are censored.

    Parameters
    ----------
    metric : learner, optional
        Cloned and fitted to the martingale residuals, unless inside a ``FrozenEstimator``. By
        default the metric is learned from Cox's partial likelihood.
    search : "auto", "exact" or "approximate"
        For ``similar_cases``. "auto" is approximate for large tables, if FAISS is installed.
    categorical, free_text, ignore : lists of column names or positions, optional
        Columns to read as categories, to read as free text, and to leave out.
    pretrained : str or path, optional
        A model of the hub, or a folder, that encodes the free text in place of n-grams.
    random_state : int, optional
    n_jobs : int, optional

    Attributes
    ----------
    metric_ : the fitted learner, if one was given

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> import nearwise as nw
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"age": rng.uniform(40, 90, 400)})
    >>> years = rng.exponential(np.exp((90 - X["age"]) / 15))
    >>> y = pd.DataFrame({"event": years < 10, "time": years.clip(max=10)})
    >>> model = nw.MetricSurvival(random_state=0).fit(X, y)
    >>> young, old = model.predict_survival([{"age": 45}, {"age": 85}], [5])[:, 0]
    >>> bool(young > 0.6 > 0.2 > old)
    True
    """

    rule_: Annotated[Hazards, "rule"]

    def __init__(
        self,
        metric: Any = None,
        *,
        search: str = "auto",
        categorical: Any = None,
        free_text: Any = None,
        pretrained: Any = None,
        ignore: Any = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.metric = metric
        self.search = search
        self.categorical = categorical
        self.free_text = free_text
        self.pretrained = pretrained
        self.ignore = ignore
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fresh_fit
    def fit(
        self,
        X: Table,
        y: Any,
        sample_weight: Any = None,
        *,
        pairs: Pairs | None = None,
        comparisons: Comparisons | None = None,
        groups: Any = None,
        dates: Any = None,
        ids: Any = None,
        show: Any = None,
    ) -> Self:
        """Learn the metric, and keep the rows that have a time as cases.

        Parameters
        ----------
        X : frame, array or sparse matrix of shape (n_rows, n_columns)
            Text, dates and gaps are fine.
        y : frame of shape (n_rows, 2), or scikit-survival's array
            The columns ``time`` and ``event``, which is true where the time ended in the event and
            false where it was censored. A row that lacks either is no case.
        sample_weight : array-like of shape (n_rows,), optional
        pairs, comparisons : Pairs and Comparisons, optional
            More supervision for a ``metric`` that takes it, by default ``AutoMetric``.
        groups : array-like of shape (n_rows,), optional
            Rows that belong together, such as one patient's.
        dates : array-like of shape (n_rows,), optional
            When each row was recorded, for the ``before`` of ``similar_cases``.
        ids : array-like of shape (n_rows,), optional
            Each row's name in ``similar_cases`` and in explanations.
        show : frame of n_rows rows, optional
            Further columns to keep for ``similar_cases``. Nothing is learned from them.

        Returns
        -------
        self
        """
        if y is None:
            raise ValueError("MetricSurvival requires y to be passed, but the target y is None.")
        check_search(self.search)
        rng, n_rows = make_rng(self.random_state), as_table(X)[0].shape[0]
        target = Durations.read(y, n_rows)
        encoded = self._fit_encoder(X, target.to_frame())
        records = self._records(X, n_rows, ids, show, dates)
        told = {"pairs": pairs, "comparisons": comparisons, "groups": groups, "dates": dates}
        supervision = Supervision.read(n_rows, target, sample_weight=sample_weight, **told)
        rows = supervision.labelled()
        supervision = supervision.of_durations(target, encoded)
        target, kept = target.take(rows), supervision.take(rows)
        target.check_order()
        if (n_events := int(target.event.sum())) < _FEW_EVENTS:
            warn(f"Only {n_events} case(s) had the event, so the risks are rough.")
        evidence = _evidence_of_a_case(target, kept.units)
        with one_blas_thread():
            table = self._supervise(X, encoded, supervision, rng)
            if self.metric is None and supervision.kinds == ["y"]:
                worth = evidence * (np.ones(len(rows)) if kept.weight is None else kept.weight)
                self.metric_, self.map_ = None, HazardMap.learn(table, rows, target, worth, rng)
            else:
                self._fit_metric(table, supervision, rng)
            points = self._embed(table.rows[rows])
            known = {"target": target, "weight": kept.weight}
            cases = self._new_store(table.rows, rows, points, groups, rng, **known)
            basis = self.map_.basis if isinstance(self.map_, HazardMap) else None
            cases, self.rule_ = Hazards.fit(cases, basis, evidence, rng, self.n_jobs)
            given = np.ones(1) if sample_weight is None else np.asarray(sample_weight, dtype=float)
            unit = float(given[0] if kept.weight is None else (given[rows] / kept.weight).min())
            self._keep(replace(cases, records=records, weight_unit=unit), rng, kept.units)
            self._erase(np.flatnonzero(given == 0))
            if dates is None and (name := carrying_date(self)):
                warn_of_drift(name)
        return self

    def predict(self, X: Table) -> Array:
        """Each row's risk: the log of its hazard over an average case's. Higher is sooner.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)

        Returns
        -------
        array of shape (n_rows,)
        """
        return self._answers(X, np.asarray)[:, 0]

    def predict_survival(self, X: Table, times: Any) -> Array:
        """The chance of having had no event by each time. One less it is the risk at that horizon.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        times : array-like of shape (n_times,)
            In the unit of training. Past the cases' last event, a curve stays where it was.

        Returns
        -------
        array of shape (n_rows, n_times)
        """
        encoded, gaps = self._read(X)
        times = _checked_times(times)
        if len(times) and times.max() > (last := cast(Durations, self.cases_.target).time.max()):
            warn(
                f"No case was followed past {last:g}, so the curves say nothing of "
                f"{times.max():g}. They keep their last values."
            )
        return self._survival(encoded, gaps, times)

    def predict_median(self, X: Table) -> Array:
        """The time by which the event is as likely as not.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)

        Returns
        -------
        array of shape (n_rows,)
            inf where the curve is still above a half when the cases' events end.
        """
        (encoded, gaps), times = self._read(X), self.rule_.times
        medians = []
        for block in slices(encoded.shape[0], 2**20 // len(times) + 1):
            own = {at: rows[block] for at, rows in gaps.items() if rows[block].any()}
            medians.append(Curves(times, self._survival(encoded[block], own, times)).median())
        return np.concatenate(medians)

    def predict_survival_function(self, X: Table) -> Array:
        """Whole curves, in the form that scikit-survival's scorers ask for.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)

        Returns
        -------
        object array of shape (n_rows,)
            Step functions of time. Each has its steps' times as ``x``, and its values as ``y``.
        """
        (encoded, gaps), times = self._read(X), self.rule_.times
        if encoded.shape[0] * len(times) > _MOST_CURVE_CELLS:
            raise ValueError(
                f"{encoded.shape[0]:,} curves of {len(times):,} steps are too many to hold. Use "
                "predict_survival with the times that you need."
            )
        return np.array([SurvivalCurve(times, own) for own in self._survival(encoded, gaps, times)])

    def predict_table(  # type: ignore[override]
        self,
        X: Table,
        *,
        horizons: Any = (),
        far: bool = False,
        false_alarm_rate: float | None = None,
    ) -> pd.DataFrame:
        """The predictions as the command writes them.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        horizons : array-like of shape (n_times,), optional
        far : bool, default=False
            Add the columns far and far_score: see ``is_far``.
        false_alarm_rate : float, optional
            For ``far``.

        Returns
        -------
        DataFrame
            prediction (the risk), median and, for each horizon T, risk_by_T: the chance of the
            event by then.
        """
        table, times = (
            super().predict_table(X, far=far, false_alarm_rate=false_alarm_rate),
            _checked_times(horizons),
        )
        risks = 1 - self.predict_survival(X, times)
        columns = {f"risk_by_{spell(time)}": own for time, own in zip(times, risks.T, strict=True)}
        for at, (name, values) in enumerate(({"median": self.predict_median(X)} | columns).items()):
            table.insert(at + 1, name, values)
        return table

    def score(self, X: Table, y: Any, sample_weight: Any = None) -> float:
        """Harrell's concordance: of two rows, how often the one of higher risk fails first.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        y : frame of shape (n_rows, 2), or scikit-survival's array
        sample_weight : array-like of shape (n_rows,), optional

        Returns
        -------
        float
        """
        risk = self.predict(X)
        target, weight = Durations.read(y, len(risk)), np.ones(len(risk))
        if sample_weight is not None:
            weight = check_weights("sample_weight", sample_weight, len(risk))
        rows = target.is_labelled
        return concordance(target.time[rows], target.event[rows], risk[rows], weight[rows]).value

    @one_blas_thread()
    def _survival(self, encoded: Matrix, gaps: dict[int, Array], times: Array) -> Array:
        chances = self.rule_.survival(self._queries(encoded), times)
        for part in self._imputed(encoded, gaps):
            chances[part.rows] = part.draws(
                self.rule_.survival(self._queries(part.completed), times)
            ).mean(1)
        return chances

    def _admit(self, added: Matrix) -> None:
        self.cases_, self.rule_ = self.rule_.again(self.cases_)

    def _forget(self, before: CaseStore, is_kept: Array) -> None:
        self.cases_, self.rule_ = self.rule_.again(self.cases_, before.index.points[~is_kept])


def _checked_times(times: Any) -> Array:
    try:
        checked = np.atleast_1d(np.asarray(times, dtype=np.float64))
    except (TypeError, ValueError):
        checked = np.array([np.nan])
    if checked.ndim != 1 or not (checked >= 0).all():
        raise ValueError("The times must be a list of numbers, each 0 or more.")
    return checked


def _evidence_of_a_case(target: Durations, units: Array | None) -> float:
    """1 over the design effect: a patient's rows, or copies of a row, tell much the same."""
    if units is None or len(units) > _MOST_REPEATS * len(np.unique(units)):
        return 1.0
    residuals = target.known[:, 0]
    together = np.square(np.bincount(units, residuals)).sum()
    return float(min(1.0, residuals @ residuals / together)) if together else 1.0
