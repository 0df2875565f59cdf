"""Predicting the time to an event from similar cases."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any, cast

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from nearwise._cases.cohort import summary_frame
from nearwise._cases.records import Records
from nearwise._cases.similar import Found
from nearwise._cases.store import CaseStore
from nearwise._cases.wording import share_sentence
from nearwise._columns.encoder import Encoder
from nearwise._columns.inputs import as_table
from nearwise._columns.parsing.text import spell
from nearwise._ensemble.training_set import Kind
from nearwise._math.survival import Curves
from nearwise._math.survival_measures import concordance
from nearwise._metrics.table_estimator import roles_of
from nearwise._prediction.dataset import TrainingData
from nearwise._prediction.pipeline import HeldOut
from nearwise._prediction.predictor import Predictor
from nearwise._prediction.survival.cohort import near_spells, observed_risks, verb_of
from nearwise._prediction.survival.curve import SurvivalCurve
from nearwise._prediction.survival.hazards import CauseHazard, event_times, incidence
from nearwise._prediction.survival.loss import CoxLoss
from nearwise._prediction.survival.members import KINDS
from nearwise._supervision.judgements import check_weights
from nearwise._supervision.spells import are_spells, check_no_entry_among, check_spells
from nearwise._supervision.splits import others
from nearwise._supervision.supervision import Supervision
from nearwise._supervision.targets import Durations, Target
from nearwise._utils.blocks import slices
from nearwise._utils.messages import quietly, warn
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix, Rng, Table

_FEW_EVENTS = 20
_MOST_CURVE_CELLS = 2**28


@stored("MetricSurvival")
@dataclass(eq=False, repr=False, kw_only=True)
class MetricSurvival(Predictor):
    """Predicts the time to an event from cases, some of whose times are censored.

    The ``y`` of ``fit`` is scikit-survival's array, or a frame of ``time`` and ``event``, which is
    0 where the time was censored, and 1, 2 and so on for the cause that ended it. A column
    ``entry`` says when each row came under observation. For start-stop rows it is the start, and
    ``groups`` names the patient.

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
        For ``similar_cases``. "auto" is approximate for large tables.
    categorical, free_text, ignore : lists of column names or positions, optional
        Columns to read as categories, to read as free text, and to leave out.
    pretrained : str or path, optional
        A model of the hub, or a folder, that encodes the free text in place of n-grams.
    random_state : int, optional
    n_jobs : int, optional

    Attributes
    ----------
    metric_ : the fitted learner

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

    event: Any = None
    censored: Any = None

    hazards_: Annotated[list[CauseHazard], "hazards"] = field(init=False)  # the event's first
    # Whether they are of another place. Then the cases no longer set them.
    is_recalibrated_: Annotated[bool, "is_recalibrated"] = field(init=False)

    _predicts = "times to an event"

    def predict(self, X: Table) -> Array:
        """The log of each row's hazard of the event, over an average case's. Higher is sooner.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)

        Returns
        -------
        array of shape (n_rows,)
        """
        return self._answers(X, self._calibrated)[:, 0]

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
        (encoded, gaps), times = self._read(X), event_times(self.hazards_)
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
        (encoded, gaps), times = self._read(X), event_times(self.hazards_)
        if encoded.shape[0] * len(times) > _MOST_CURVE_CELLS:
            raise ValueError(
                f"{encoded.shape[0]:,} curves of {len(times):,} steps are too many to hold. Use "
                "predict_survival with the times that you need."
            )
        curves = (1 - self._incidence(encoded, gaps, times, None).sum(axis=1)).clip(0)
        return np.array([SurvivalCurve(times, own) for own in curves])

    def held_out_answers(self, horizons: Any = None) -> pd.DataFrame:
        """The cases' own answers, each from members of the ensemble that did not see it.

        Parameters
        ----------
        horizons : array-like of shape (n_times,), optional
            By default ``horizon_``.

        Returns
        -------
        DataFrame
            prediction and each risk_by_T, under the cases' positions in the training table.
        """
        held, times = self._held_out(), self._horizons(horizons)
        risks = incidence(self.hazards_, held.scores, times, np.zeros(len(held.cases)))[:, 0]
        columns = {"prediction": self._calibrated(held.scores)[:, 0]} | _by_horizon(times, risks)
        return pd.DataFrame(columns, self.positions_[held.cases]).sort_index()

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
        target = self._target.read_more(y, len(risk))
        weight = check_weights("sample_weight", sample_weight, len(risk))
        rows = np.flatnonzero(target.is_labelled)
        (target := target.take(rows)).check_order()
        return concordance(target.time, target.event, risk[rows], weight[rows], target.entry).value

    @property
    def _target(self) -> Durations:
        check_is_fitted(self, "cases_")
        return cast(Durations, self.cases_.target)

    def _read_target(self, y: Any, n_rows: int) -> Target:
        return Durations.read(y, n_rows, self.event, self.censored)

    def _read_dataset(
        self, X: Table, y: Any, encoded: Matrix, records: Records, rng: Rng, **given: Any
    ) -> TrainingData:
        data = super()._read_dataset(X, y, encoded, records, rng, **given)
        target = cast(Durations, data.target)
        check_no_entry_among(_number_columns(X, self.column_types_), target)
        check_spells(target, data.groups)
        (cases := target.take(data.supervision.labelled())).check_order()
        if (n_events := int(cases.event.sum())) < _FEW_EVENTS:
            warn(f"Only {n_events} case(s) had the event, so the risks are rough.")
        return data

    def _new_encoder(self, X: Table, y: Any, options: dict[str, Any]) -> Encoder:
        """A column that copies the entry gives nothing away."""
        ends = y.drop(columns="entry", errors="ignore") if isinstance(y, pd.DataFrame) else y
        return super()._new_encoder(X, ends, options)

    def _loss(self, target: Target, weight: Array | None) -> CoxLoss:
        return CoxLoss.of(cast(Durations, target), weight)

    def _kinds(self) -> Sequence[Kind]:
        return KINDS

    def _placed(self, scores: Array) -> Array:
        return scores[:, :-1]

    def _calibrate(self, cases: CaseStore, held: HeldOut, known: Supervision, anew: bool) -> None:
        target = cast(Durations, cases.target).take(held.cases)
        causes = target.risk_sets(cases.sample_weight(held.cases))
        if anew and (absent := [at for at, own in enumerate(causes) if not own.event.any()]):
            name = target.statuses.causes[absent[0]]
            raise ValueError(f"No row has the status {name!r}, so its risk cannot be recalibrated.")
        self.hazards_ = [
            CauseHazard.fit(sets, held.scores, at, anew) for at, sets in enumerate(causes)
        ]
        self.is_recalibrated_ = anew
        self._fit_baselines(cases, held)

    def _fit_baselines(self, cases: CaseStore, held: HeldOut | None) -> None:
        """From all the cases, each at its held-out score if it has one."""
        scores = np.empty((len(cases), len(self.hazards_[0].centre)))
        rest = np.arange(len(cases)) if held is None else others(len(cases), held.cases)
        if held is not None:
            scores[held.cases] = held.scores
        if len(rest):
            scores[rest] = self._shared_scores(cases.rows[cases.positions[rest]])
        causes = cast(Durations, cases.target).risk_sets(cases.weight)
        pairs = zip(self.hazards_, causes, strict=True)
        self.hazards_ = [hazard.with_baseline(sets, scores) for hazard, sets in pairs]

    def _calibrated(self, scores: Array) -> Array:
        return self.hazards_[0].log_hazard(scores)[:, None]

    def _further_columns(
        self, X: Table, horizons: Any = None, entry: Any = None, **_: Any
    ) -> dict[str, Array]:
        with quietly():  # the columns have been spoken of
            median = self.predict_median(X, entry)
        times = self._horizons(horizons)
        return {"median": median} | _by_horizon(times, self.predict_risk(X, times, entry))

    def _summary(self, X: Table, found: Found, coverage: float, **options: Any) -> pd.DataFrame:
        times, entry = self._horizons(options.pop("horizons")), options.pop("entry")
        cases = found.cases
        if are_spells(self._target, self.cases_.case_groups):
            cases = near_spells(found, partial(self._find, X, **options | {"repeat_groups": True}))
        start = _checked_entry(entry, len(cases))
        figures = observed_risks(self._target, cases, times, start, coverage)
        return summary_frame(found, times, figures, self.predict_risk(X, times, entry))

    def _sentence(self, lines: list[Any], start: str) -> str:
        name = (roles_of(self).targets or ["", "event"])[1]
        return " ".join(
            share_sentence(line, start, f"{verb_of(self._target, name)} by {line.outcome:,g}")
            for line in lines
        )

    def _admit(self, added: Matrix) -> None:
        """Until they are admitted, the new cases' scores are held-out ones."""
        if (held := self.held_out_) is not None and (count := added.shape[0]):
            cases = np.append(held.cases, len(self.cases_) + np.arange(-count, 0))
            self.held_out_ = HeldOut(cases, np.vstack([held.scores, self._shared_scores(added)]))
        super()._admit(added)
        self._follow_cases()

    def _settle_added(self, weight: Array, replace: bool) -> None:
        super()._settle_added(weight, replace)
        if self._target.has_entry:
            check_spells(self._target, self.cases_.group_of_rows()[self.positions_])

    def _forget(self, before: CaseStore, is_kept: Array) -> None:
        self._target.check_order()
        super()._forget(before, is_kept)
        self.cases_ = replace(self.cases_, target=self._target.with_residuals())
        self._follow_cases()

    def _follow_cases(self) -> None:
        if not self.is_recalibrated_:
            self._fit_baselines(self.cases_, self.held_out_)

    def _horizons(self, horizons: Any) -> Array:
        return _checked_times(self.horizon_ if horizons is None else horizons)

    def _checked(self, times: Any) -> Array:
        checked, last = _checked_times(times), self._target.time.max()
        if self.is_recalibrated_:
            last = event_times(self.hazards_)[-1]
        if checked.max(initial=0) > last:
            warn(
                f"No case was followed past {last:g}, so the curves say nothing of "
                f"{checked.max():g}. They keep their last values."
            )
        return checked

    def _incidence(
        self, encoded: Matrix, gaps: dict[int, Array], times: Array, entry: Any
    ) -> Array:
        """(n_rows, n_causes, n_times), the event of interest first."""
        entry = _checked_entry(entry, encoded.shape[0])
        return self._pooled(
            encoded, gaps, lambda scores, rows: incidence(self.hazards_, scores, times, entry[rows])
        )


def _by_horizon(times: Array, risks: Array) -> dict[str, Array]:
    return {f"risk_by_{spell(time)}": own for time, own in zip(times, risks.T, strict=True)}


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
