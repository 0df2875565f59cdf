"""The estimator of each patient's gain from a treatment."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearwise._benefit.effects import Effects, cross_fit, krige
from nearwise._benefit.evidence import Evidence, weigh_evidence
from nearwise._benefit.response import FirstStage, ResponseMetric
from nearwise._benefit.scores import Regressions, Scaler
from nearwise._benefit.similar import Patients, SimilarPatients
from nearwise._benefit.study import Study, read_study
from nearwise._benefit.support import Support, thin_overlap
from nearwise._benefit.wording import Protocol, describe
from nearwise._cases.records import Records
from nearwise._metrics.maps import Map
from nearwise._metrics.user import MetricUser
from nearwise._supervision.supervision import Supervision
from nearwise._utils.blocks import dense
from nearwise._utils.checks import check_choice, check_count, check_number, make_rng
from nearwise._utils.parallel import one_blas_thread, thread_count
from nearwise._utils.schema import stored
from nearwise._utils.state import fresh_fit
from nearwise._utils.types import Array, Matrix, Rng, Seed, Table

_THREADED_ROWS = 4000  # smaller fits are mostly Python, where threads only get in the way
_SURVEY_ROWS = 2000
_PROFILES = 4


@stored("BenefitEstimator")
class BenefitEstimator(MetricUser):
    """Estimates each patient's effect of a treatment, from patients who respond alike.

    Each patient gets a doubly robust score of their effect, from models of the other patients. A
    metric is learned in which near patients have like effects, and the scores are kriged in it. If
    held-out patients give no evidence that the effect varies, everyone gets the average effect.

    Parameters
    ----------
    metric : learner, optional
        By default, one made for this job from sparse first estimates of the effect. Any other
        learner is fitted to those estimates, and then its distances alone decide.
    better : {"higher", "lower"}, default="higher"
        Which outcome is the good one. It decides who gains, and never an effect's sign.
    treated, control : optional
        Values of ``treatment``. Two arms need one of them, unless they are 0/1, False/True or
        no/yes. Several treatments need ``control``; with ``treated`` too, the rest are left out.
    event : optional
        The outcome that counts as 1, where outcomes are words other than no/yes.
    randomized : bool, default=False
        Whether every patient had the same chances of each arm. If not, and ``fit`` is given no
        ``propensity``, the chances are estimated from the columns.
    categorical, ignore : column names or positions, optional
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional

    Attributes
    ----------
    control_, treatments_ : the control's value, and a list of the other arms'
    evidence_ : dict of treatment to Evidence
        The average effect, the test of variation, the uplift curve and the value of choosing.
    feature_importances_ : array of shape (n_columns,)
        Each input column's share of the variation in the first estimates; zeros if none is shown.
    metric_ : the fitted metric
    """

    control_: Annotated[Any, "control"]
    treatments_: Annotated[list[Any], "treatments"]
    evidence_: Annotated[dict[Any, Evidence], "evidence"]
    feature_importances_: Annotated[Array, "feature_importances: float[_]"]
    protocol_: Annotated[Protocol, "protocol"]
    patients_: Annotated[Patients, "patients"]
    records_: Annotated[Records, "records"]
    _scaler: Annotated[Scaler, "scaler"]
    _support: Annotated[Support, "support"]
    _effects: Annotated[Effects, "effects"]

    def __init__(
        self,
        metric: Any = None,
        *,
        better: str = "higher",
        treated: Any = None,
        control: Any = None,
        event: Any = None,
        randomized: bool = False,
        categorical: Any = None,
        ignore: Any = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.metric = metric
        self.better = better
        self.treated = treated
        self.control = control
        self.event = event
        self.randomized = randomized
        self.categorical = categorical
        self.ignore = ignore
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fresh_fit
    def fit(
        self,
        X: Table,
        y: Any,
        *,
        treatment: Any = None,
        propensity: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        ids: Any = None,
    ) -> Self:
        """Learn from one observed outcome a patient.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Only what was known before treatment.
        y : array-like of shape (n_rows,)
            Binary or numeric. A row with no outcome is left out.
        treatment : array-like of shape (n_rows,)
        propensity : number or array-like of shape (n_rows,), optional
            The known chance of treatment. For several treatments, a dict or frame of one for each.
        sample_weight, groups : array-like of shape (n_rows,), optional
            Rows of one group share a fold, and count as one patient in every interval.
        ids : array-like of shape (n_rows,), optional
            Each patient's name in ``predict_table``.
        """
        check_choice("better", self.better, ("higher", "lower"))
        check_choice("randomized", self.randomized, (False, True))
        encoded = self._fit_encoder(X, y)
        named = {"treated": self.treated, "control": self.control, "event": self.event}
        told = {"propensity": propensity, "sample_weight": sample_weight, "groups": groups}
        study = read_study(encoded.shape[0], y, treatment, **named, **told)
        self.records_ = Records.of(encoded.shape[0], ids)
        design = "estimated" if propensity is None else "known"
        if self.randomized and propensity is None:
            design = "randomized"
            study = replace(study, propensity=np.tile(study.shares, (len(study.y), 1)))
        self.control_, *self.treatments_ = study.arms
        self.protocol_ = Protocol(design, self.better, study.event)
        self._fit_study(encoded, study, make_rng(self.random_state))
        return self

    def _fit_study(self, table: Matrix, study: Study, rng: Rng) -> None:
        encoded = table if len(study.rows) == table.shape[0] else table[study.rows]
        self._scaler = Scaler.fit(encoded)
        everyone = np.ones(len(study.y), dtype=bool)
        n_jobs = min(thread_count(self.n_jobs), len(everyone) // _THREADED_ROWS + 1)
        with one_blas_thread():
            models = Regressions(self._scaler(encoded), study, rng)
            learn = partial(self._learn, encoded, models)
            crossed = cross_fit(models, lambda *told: learn(*told)[2:], rng, n_jobs)
            first_stage = FirstStage(
                models.outcomes(everyone), models.effects(everyone, crossed.scores)
            )
            dependence = first_stage.dependence(models.Z[models.sample(everyone)[:_SURVEY_ROWS]])
            thin = thin_overlap(crossed.propensity, study.shares)
            self._support = Support.fit(models, thin, self.encoder_.names)
            self.evidence_ = {}
            for t, name in enumerate(self.treatments_):
                held, columns = crossed.held_out(t, models), self._profiles(encoded, dependence[t])
                self.evidence_[name] = weigh_evidence(
                    study, t + 1, held, self.protocol_.sign, columns, thin[:, t]
                )
            varies = np.array([evidence.varies for evidence in self.evidence_.values()])
            self.metric_, self.map_, points, start = learn(everyone, first_stage, varies, rng)
            processes = krige(models, everyone, crossed.scores, points, start, rng)
        most = models.unit if models.binary else np.inf
        own_stage = first_stage if self.metric is None else None
        self._effects = Effects(own_stage, processes, crossed.first_stages, models.unit, most)
        self.patients_ = Patients(
            points, study.rows, study.arm, study.y, study.groups, table.shape[0]
        )
        self.feature_importances_ = self._by_input_column(dependence[varies].sum(axis=0))

    def _learn(
        self,
        encoded: Matrix,
        models: Regressions,
        rows: Array,
        first_stage: FirstStage,
        varies: Array,
        rng: Rng,
    ) -> tuple[Any, Map, Array, Array]:
        """A metric from these rows, its map, and what ``effects.Learn`` gives."""
        own, (effects, prognosis) = models.sample(rows), first_stage(models.Z)
        if self.metric is None:
            survey = models.Z[own[:_SURVEY_ROWS]]
            metric = ResponseMetric.fit(self._scaler, first_stage, survey, varies)
            return metric, metric, metric.place(models.Z, effects, prognosis), effects
        # Where all respond alike, what is left to be alike in is the prognosis.
        choices = effects[own][:, varies], prognosis[own, None], models.y[own, None]
        target = next((values for values in choices if values.size and np.ptp(values)), choices[-1])
        study = models.study
        grouped = study.groups.max() + 1 < len(study.groups)
        told = {
            "sample_weight": study.weight[own],
            "groups": study.groups[own] if grouped else None,
        }
        supervision = Supervision.read(len(own), target, target="numbers", **told)
        fitted, learned = self._learn_metric(encoded[own], supervision, rng)
        return fitted, learned, learned.embed(encoded, self.n_jobs), np.zeros_like(effects)

    def _profiles(self, encoded: Matrix, dependence: Array) -> dict[str, Array]:
        strong = np.argsort(-dependence, kind="stable")[:_PROFILES]
        strong = strong[dependence[strong] > 0.05 * dependence.max()]
        names = [self.encoder_.names[at] for at in strong]
        return dict(zip(names, dense(encoded[:, strong]).T, strict=True))

    def _by_input_column(self, dependence: Array) -> Array:
        encoder = self.encoder_
        sums = dict(zip(encoder.columns, np.bincount(encoder.source, dependence), strict=True))
        return np.array([sums.get(name, 0.0) for name in encoder.column_types]) / (
            dependence.sum() or 1.0
        )

    def predict(self, X: Table) -> Array:
        """The effect, treated minus control: (n_rows,), or (n_rows, n_treatments)."""
        return self._squeezed(self._effects_at(*self._place(X)))

    def predict_interval(self, X: Table, coverage: float = 0.95) -> Array:
        """Lower and upper: (n_rows, 2), or (n_rows, n_treatments, 2).

        The interval is for the mean effect among patients with these columns. One patient's own
        effect can lie far outside it.
        """
        return self._squeezed(self._interval(*self._place(X), coverage))

    def recommend(self, X: Table) -> Array:
        """The arm with the best expected outcome, be it the control: (n_rows,)."""
        return self._best_arm(self._effects_at(*self._place(X)))

    def explain(self, X: Table, n_cases: int = 5, *, training: bool = False) -> SimilarPatients:
        """The nearest patients of each arm, whose scores count most in each estimate.

        ``training`` says that X is the table given to ``fit``: no row is then shown its own group.
        """
        return self._similar(self._place(X)[1], n_cases, training)

    def predict_table(
        self,
        X: Table,
        n_cases: int = 5,
        *,
        coverage: float = 0.95,
        names: Any = None,
        training: bool = False,
    ) -> pd.DataFrame:
        """All that is known of each row, as the command writes it.

        The columns are effect, lower, upper, verdict ("helped", "harmed" or "unclear", by the
        interval), similar_treated and outcome_treated (their mean), then similar_control,
        outcome_control, recommended and caution. With several treatments the first six repeat,
        ending in _NAME. ``names`` holds a name for each training row, in place of its ID.
        """
        Z, points = self._place(X)
        effects, interval = self._effects_at(Z, points), self._interval(Z, points, coverage)
        gains, similar = self.protocol_.sign * interval, self._similar(points, n_cases, training)
        verdicts = np.select([gains.min(2) > 0, gains.max(2) < 0], ["helped", "harmed"], "unclear")
        if names is None:
            names = self.records_.names(np.arange(self.records_.n_rows))
        if np.shape(names := np.asarray(names)) != (self.patients_.n_table_rows,):
            raise ValueError("names must hold one name for each row of the table given to fit.")
        means = np.nanmean(similar.outcomes, axis=2)
        columns: dict[str, Any] = {}
        for t, name in enumerate(self.treatments_):
            own = {
                "effect": effects[:, t],
                "lower": interval[:, t, 0],
                "upper": interval[:, t, 1],
                "verdict": verdicts[:, t],
                "similar_treated": similar.names(t + 1, names),
                "outcome_treated": means[:, t + 1],
            }
            ending = f"_{name}" if len(self.treatments_) > 1 else ""
            columns |= {key + ending: values for key, values in own.items()}
        columns |= {"similar_control": similar.names(0, names), "outcome_control": means[:, 0]}
        columns |= {"recommended": self._best_arm(effects), "caution": self._support.cautions(Z)}
        return pd.DataFrame(columns, index=X.index if isinstance(X, pd.DataFrame) else None)

    def summary(self) -> str:
        """The evidence in words, with the arms, the better direction and the assumptions."""
        check_is_fitted(self, "evidence_")
        return describe(list(self.evidence_.values()), self.protocol_)

    def _place(self, X: Table) -> tuple[Array, Array]:
        """The rows standardised, and as points of the metric."""
        check_is_fitted(self, "feature_importances_")
        encoded = self._encode(X)
        return self._scaler(encoded), self._embed(encoded)

    def _effects_at(self, Z: Array, points: Array) -> Array:
        return self._effects.values(Z, points, list(self.evidence_.values()))

    def _interval(self, Z: Array, points: Array, coverage: float) -> Array:
        check_number("coverage", coverage, 0, 1, strict=True)
        return self._effects.interval(Z, points, list(self.evidence_.values()), coverage)

    def _similar(self, points: Array, n_cases: int, training: bool) -> SimilarPatients:
        check_count("n_cases", n_cases)
        arms = [self.control_, *self.treatments_]
        return self.patients_.nearest(points, arms, n_cases, training, self.n_jobs)

    def _best_arm(self, effects: Array) -> Array:
        gains = np.column_stack([np.zeros(len(effects)), self.protocol_.sign * effects])
        return np.asarray(pd.Index([self.control_, *self.treatments_]))[gains.argmax(axis=1)]

    def _squeezed(self, values: Array) -> Array:
        return values[:, 0] if len(self.treatments_) == 1 else values

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
