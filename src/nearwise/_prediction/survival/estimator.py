"""Predicting the time to an event from similar cases."""

from dataclasses import replace
from typing import Annotated, Any, Self, cast

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise._cases.store import CaseStore
from nearwise._columns.inputs import as_table
from nearwise._columns.parsing.text import spell
from nearwise._math.survival import Curves, incidence_from
from nearwise._math.survival_measures import concordance
from nearwise._prediction.drift import carrying_date, warn_of_drift
from nearwise._prediction.predictor import Predictor
from nearwise._prediction.survival.curve import SurvivalCurve
from nearwise._prediction.survival.metric import HazardMap
from nearwise._prediction.survival.rule import Hazards, Queries
from nearwise._search.index import check_search
from nearwise._supervision.comparisons import Comparisons
from nearwise._supervision.judgements import check_weights
from nearwise._supervision.pairs import Pairs
from nearwise._supervision.spells import check_no_entry_among, check_spells
from nearwise._supervision.supervision import Supervision
from nearwise._supervision.targets import Durations
from nearwise._supervision.targets.statuses import Statuses
from nearwise._utils.blocks import slices
from nearwise._utils.checks import make_rng
from nearwise._utils.messages import quietly, warn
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
    event : optional
        The status that is the event of interest. By default it is 1, a word such as "died", or the
        first of several causes.
    censored : optional
        The status that is censoring, or a list of them. By default it is 0, or a word such as
        "censored" or "alive". With more than two statuses, all the others are competing causes.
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
    rivals_: Annotated[list[Hazards], "rivals"]

    def __init__(
        self,
        metric: Any = None,
        *,
        event: Any = None,
        censored: Any = None,
        search: str = "auto",
        categorical: Any = None,
        free_text: Any = None,
        pretrained: Any = None,
        ignore: Any = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.metric = metric
        self.event = event
        self.censored = censored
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
        y : frame of n_rows rows, or scikit-survival's array
            The columns ``time`` and ``event``, which is 0 where the time was censored, and 1, 2 and
            so on for the cause that ended it. A row that lacks either is no case. A column
            ``entry`` says when each row came under observation. For start-stop rows it is the
            start, and ``groups`` names the patient.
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
        target = Durations.read(y, n_rows, self.event, self.censored)
        numbered = replace(target, statuses=Statuses(list(range(1, target.n_outputs + 1))))
        encoded = self._fit_encoder(X, numbered.to_frame()[["time", "event"]])
        check_no_entry_among(_number_columns(X, self.column_types_), target)
        check_spells(target, ids if groups is None else groups)
        records = self._records(X, n_rows, ids, show, dates)
        told = {"pairs": pairs, "comparisons": comparisons, "groups": groups, "dates": dates}
        supervision = Supervision.read(n_rows, target, sample_weight=sample_weight, **told)
        rows = supervision.labelled()
        supervision = supervision.of_durations(numbered, encoded)
        target, kept = target.take(rows), supervision.take(rows)
        target.check_order()
        if (n_events := int(target.event.sum())) < _FEW_EVENTS:
            warn(f"Only {n_events} case(s) had the event, so the risks are rough.")
        evidence = _evidence_of_a_case(target, kept.units)
        self.ensemble_ = self.prognosis_ = self.held_out_ = None
        self.cohort_size_ = 50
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
            self.rivals_ = [
                Hazards.fit(_about(cases, code), basis, evidence, rng, self.n_jobs)[1]
                for code in range(2, target.n_outputs + 1)
            ]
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

    def predict_risk(self, X: Table, times: Any, entry: Any = None) -> Array:
        """The chance of the event by each time, allowing for the causes that compete with it.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        times : array-like of shape (n_times,)
            On the clock of training. Past the cases' last event, a curve stays where it was.
        entry : float or array-like of shape (n_rows,), optional
            A time by which each row is known to have had no event, such as its present age.

        Returns
        -------
        array of shape (n_rows, n_times)
        """
        return self._incidence(*self._read(X), self._checked(times), entry)[:, 0]

    def predict_cumulative_incidence(self, X: Table, times: Any, entry: Any = None) -> Array:
        """The chance of having ended in each cause by each time.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        times : array-like of shape (n_times,)
        entry : float or array-like of shape (n_rows,), optional
            As for ``predict_risk``.

        Returns
        -------
        array of shape (n_rows, n_causes, n_times)
            The causes are those of ``causes_``.
        """
        chances = self._incidence(*self._read(X), self._checked(times), entry)
        return chances[:, self._target.statuses.sorted_order]

    def predict_survival(self, X: Table, times: Any, entry: Any = None) -> Array:
        """The chance of having had no event, of any cause, by each time.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        times : array-like of shape (n_times,)
        entry : float or array-like of shape (n_rows,), optional
            As for ``predict_risk``.

        Returns
        -------
        array of shape (n_rows, n_times)
        """
        return np.asarray(1 - self.predict_cumulative_incidence(X, times, entry).sum(1)).clip(0)

    def predict_median(self, X: Table, entry: Any = None) -> Array:
        """The time by which the event is as likely as not.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        entry : float or array-like of shape (n_rows,), optional
            As for ``predict_risk``.

        Returns
        -------
        array of shape (n_rows,)
            inf where the risk is still under a half when the cases' events end.
        """
        (encoded, gaps), times = self._read(X), self._times
        entry, medians = _checked_entry(entry, encoded.shape[0]), []
        for block in slices(encoded.shape[0], 2**20 // len(times) + 1):
            own = {at: rows[block] for at, rows in gaps.items() if rows[block].any()}
            risks = self._incidence(encoded[block], own, times, entry[block])[:, 0]
            medians.append(Curves(times, 1 - risks).median())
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
        (encoded, gaps), times = self._read(X), self._times
        if encoded.shape[0] * len(times) > _MOST_CURVE_CELLS:
            raise ValueError(
                f"{encoded.shape[0]:,} curves of {len(times):,} steps are too many to hold. Use "
                "predict_survival with the times that you need."
            )
        curves = (1 - self._incidence(encoded, gaps, times, None).sum(axis=1)).clip(0)
        return np.array([SurvivalCurve(times, own) for own in curves])

    def predict_table(  # type: ignore[override]
        self,
        X: Table,
        *,
        horizons: Any = None,
        entry: Any = None,
        far: bool = False,
        false_alarm_rate: float | None = None,
    ) -> pd.DataFrame:
        """The predictions as the command writes them.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        horizons : array-like of shape (n_times,), optional
            By default ``horizon_``.
        entry : float or array-like of shape (n_rows,), optional
            As for ``predict_risk``.
        far : bool, default=False
            Add the columns far and far_score: see ``is_far``.
        false_alarm_rate : float, optional
            For ``far``.

        Returns
        -------
        DataFrame
            prediction (the log hazard), median and, for each horizon T, risk_by_T: the chance of
            the event by then.
        """
        table = super().predict_table(X, far=far, false_alarm_rate=false_alarm_rate)
        times = _checked_times(self.horizon_ if horizons is None else horizons)
        with quietly():  # the columns have been spoken of
            columns = {"median": self.predict_median(X, entry)}
        for time, risks in zip(times, self.predict_risk(X, times, entry).T, strict=True):
            columns[f"risk_by_{spell(time)}"] = risks
        for at, (name, values) in enumerate(columns.items(), 1):
            table.insert(at, name, values)
        return table

    @property
    def causes_(self) -> Array:
        """The statuses that are not censoring, sorted."""
        statuses = self._target.statuses
        return pd.Series(statuses.causes).to_numpy()[statuses.sorted_order]

    @property
    def event_(self) -> Any:
        """The cause that ``predict`` and ``predict_risk`` are about."""
        return self._target.statuses.causes[0]

    @property
    def horizon_(self) -> float:
        """The default horizon: a round time that a fifth of the cases or more were followed to."""
        return self._target.horizon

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
        target, weight = self._target.read_more(y, len(risk)), np.ones(len(risk))
        if sample_weight is not None:
            weight = check_weights("sample_weight", sample_weight, len(risk))
        rows = target.is_labelled
        target.take(np.flatnonzero(rows)).check_order()
        return concordance(target.time[rows], target.event[rows], risk[rows], weight[rows]).value

    @property
    def _target(self) -> Durations:
        return cast(Durations, self.cases_.target)

    @property
    def _times(self) -> Array:
        return np.unique(self._target.time[self._target.cause > 0])

    def _checked(self, times: Any) -> Array:
        checked = _checked_times(times)
        if hasattr(self, "cases_") and checked.max(initial=0) > (last := self._target.time.max()):
            warn(
                f"No case was followed past {last:g}, so the curves say nothing of "
                f"{checked.max():g}. They keep their last values."
            )
        return checked

    @one_blas_thread()
    def _incidence(
        self, encoded: Matrix, gaps: dict[int, Array], times: Array, entry: Any
    ) -> Array:
        """(n_rows, n_causes, n_times), the event of interest first."""
        steps, rules = self._times, [self.rule_, *getattr(self, "rivals_", [])]

        def of_rows(rows: Matrix, entry: Array) -> Array:
            parts = []
            for block in slices(rows.shape[0], 2**20 // len(steps) + 1):
                queries = self._queries(rows[block])
                sums = np.stack([rule.cumulative_hazard(queries, steps) for rule in rules], 1)
                start = np.where(entry[block] > 0, entry[block], -1)[:, None, None]
                chances = incidence_from(np.diff(sums, prepend=0) * (steps > start))
                passed = np.searchsorted(steps, times, "right")
                parts.append(np.where(passed > 0, chances[..., passed - 1], 0))
            return np.concatenate(parts)

        entry = _checked_entry(entry, encoded.shape[0])
        chances = of_rows(encoded, entry)
        for part in self._imputed(encoded, gaps) if len(times) else ():
            starts = entry[part.rows]
            starts = starts.repeat(part.completed.shape[0] // len(starts))
            chances[part.rows] = part.draws(of_rows(part.completed, starts)).mean(1)
        return chances

    def _queries(self, encoded: Matrix) -> Queries:
        return Queries(encoded, self.map_, self.n_jobs)

    def _encoded_scores(self, encoded: Matrix) -> Array:
        return self.rule_.scores(self.cases_, self._queries(encoded))

    def _admit(self, added: Matrix) -> None:
        self._solve_again(None)

    def _forget(self, before: CaseStore, is_kept: Array) -> None:
        self._solve_again(before.index.points[~is_kept])

    def _solve_again(self, gone: Array | None) -> None:
        self.cases_, self.rule_ = self.rule_.again(self.cases_, gone)
        self.rivals_ = [
            rule.again(_about(self.cases_, code), gone)[1]
            for code, rule in enumerate(getattr(self, "rivals_", []), 2)
        ]


def _about(cases: CaseStore, code: int) -> CaseStore:
    """With that cause as the event of interest."""
    target = cast(Durations, cases.target)
    cause = np.where(target.cause == code, 1, 2 * (target.cause > 0))
    return replace(cases, target=replace(target, cause=cause))


def _number_columns(X: Table, types: dict[str, str]) -> dict[str, Array]:
    table = as_table(X)[0]
    if sparse.issparse(table):
        return {}
    columns = zip(types.items(), pd.DataFrame(table).items(), strict=True)
    return {
        name: pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
        for (name, kind), (_, cells) in columns
        if kind == "number"
    }


def _checked_entry(entry: Any, n_rows: int) -> Array:
    checked = _checked_times(0 if entry is None else entry)
    if len(checked) not in (1, n_rows):
        raise ValueError(f"entry must hold {n_rows} values, but has {len(checked)}.")
    return np.broadcast_to(checked, n_rows)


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
