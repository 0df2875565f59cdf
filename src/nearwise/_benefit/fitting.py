"""What a model of benefit holds, how a study fills it, and its estimates for encoded rows."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from nearwise._benefit.cohort import Cohort
from nearwise._benefit.endpoints import Analysis, Endpoint, Fitted, NetBenefit
from nearwise._benefit.outcomes import Outcome
from nearwise._benefit.response import JoinedMetric
from nearwise._benefit.rows import arrange
from nearwise._benefit.scores import Scaler
from nearwise._benefit.similar import Patients
from nearwise._benefit.study import Study, warn_of_sizes
from nearwise._benefit.support import Support, thin_overlap
from nearwise._benefit.wild import tame_cells
from nearwise._metrics.user import MetricUser
from nearwise._utils.parallel import one_blas_thread
from nearwise._utils.types import Array, Matrix, Rng, Table


class StudyModel(MetricUser):
    """The base of ``BenefitEstimator``, which adds the interface."""

    control_: Annotated[Any, "control"]
    treatments_: Annotated[list[Any], "treatments"]
    design_: Annotated[str, "design"]  # "randomized", or the propensities "known" or "estimated"
    endpoints_: Annotated[list[Endpoint], "endpoints"]
    net_: Annotated[NetBenefit | None, "net"]
    feature_importances_: Annotated[Array, "feature_importances: float[_]"]
    patients_: Annotated[Patients, "patients"]
    _scaler: Annotated[Scaler, "scaler"]
    _support: Annotated[Support, "support"]

    def _fit_study(
        self,
        encoded: Matrix,
        study: Study,
        given: dict[str, Outcome],
        weights: Array | None,
        n_table_rows: int,
        rng: Rng,
    ) -> None:
        """``encoded`` holds the study's rows, and ``weights`` those of the net benefit."""
        encoded, study, outcomes = arrange(encoded, study, list(given.values()), rng)
        warn_of_sizes(study)
        tame_cells(encoded, self.encoder_.names, study.rows)
        if self.design_ == "randomized":
            study = replace(study, propensity=np.tile(study.shares, (len(study.rows), 1)))
        self.control_, *self.treatments_ = study.arms
        self._scaler, names = Scaler.fit(encoded), self.encoder_.names
        n_tests = len(self.treatments_) * (len(outcomes) + (weights is not None))
        learn = None if self.metric is None else self._learn_metric
        with one_blas_thread():
            cohort = Cohort(self._scaler(encoded), study, rng, self.n_jobs)
            thin = thin_overlap(cohort.propensity, study.shares)
            self._support = Support.fit(cohort, thin, names)
            analysis = Analysis(
                cohort, encoded, names, self._scaler, thin, n_tests, learn, self.n_jobs
            )
            fits = [analysis.fit(*named, rng) for named in zip(given, outcomes, strict=True)]
            self.net_ = None if weights is None else analysis.net_benefit(fits, weights)
        self.endpoints_ = [fit.endpoint for fit in fits]
        self.metric_, self.map_ = fits[0].metric, fits[0].endpoint.map
        if len(fits) > 1:
            self.metric_ = {fit.endpoint.name: fit.metric for fit in fits}
            self.map_ = JoinedMetric([own.map for own in self.endpoints_])
        self.patients_ = Patients(
            np.hstack([fit.points for fit in fits]),
            study.rows,
            study.arm,
            np.column_stack([own.seen for own in outcomes]),
            np.column_stack(
                [own.seen * np.nan if own.time is None else own.time for own in outcomes]
            ),
            study.groups,
            n_table_rows,
        )
        self.feature_importances_ = self._importances(fits)

    def _importances(self, fits: list[Fitted]) -> Array:
        """Each outcome whose effect varies counts the same."""
        parts = [
            fit.dependence[[one.varies for one in fit.endpoint.evidence]].sum(axis=0)
            for fit in fits
        ]
        shares, encoder = (
            np.sum([part / (part.sum() or 1.0) for part in parts], axis=0),
            self.encoder_,
        )
        sums = dict(zip(encoder.columns, np.bincount(encoder.source, shares), strict=True))
        return np.array([sums.get(name, 0.0) for name in encoder.column_types]) / (
            shares.sum() or 1
        )

    def _place(self, X: Table) -> tuple[Array, list[Array]]:
        """The rows standardised, and as points of each outcome's metric."""
        encoded = self._encode(X)
        return self._scaler(encoded), [
            own.map.embed(encoded, self.n_jobs) for own in self.endpoints_
        ]

    def _effects_at(self, Z: Array, points: list[Array]) -> Array:
        """(n_rows, n_treatments, n_outcomes), with the net benefit last."""
        placed = zip(self.endpoints_, points, strict=True)
        effects = np.stack([own.effects.values(Z, at, own.evidence) for own, at in placed], axis=2)
        return effects if self.net_ is None else np.dstack([effects, self.net_.values(effects)])

    def _intervals_at(
        self, Z: Array, points: list[Array], effects: Array, coverage: float
    ) -> Array:
        """(n_rows, n_treatments, n_outcomes, 2), about what ``_effects_at`` gave."""
        placed = zip(self.endpoints_, points, strict=True)
        parts = [own.effects.interval(Z, at, own.evidence, coverage) for own, at in placed]
        if self.net_ is not None:
            parts.append(self.net_.interval(effects[:, :, :-1], np.stack(parts, axis=2)))
        return np.stack(parts, axis=2)
