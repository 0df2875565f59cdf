"""The analysis of one outcome, and the net benefit of several."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, NamedTuple

import numpy as np

from nearwise._benefit.censoring import uncensored
from nearwise._benefit.cohort import Cohort
from nearwise._benefit.effects import Effects, cross_fit, krige
from nearwise._benefit.evidence import Evidence, weigh_evidence
from nearwise._benefit.held_out import HeldOut
from nearwise._benefit.outcomes import Outcome, Protocol, with_few_events_noted
from nearwise._benefit.response import FirstStage, ResponseMetric
from nearwise._benefit.scores import Regressions, Scaler
from nearwise._benefit.targets import NET
from nearwise._metrics.maps import Map
from nearwise._supervision.supervision import Supervision
from nearwise._utils.blocks import dense
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix, Rng

_SURVEY_ROWS = 2000
_PROFILES = 4


@stored("endpoint")
@dataclass(frozen=True)
class Endpoint:
    """One outcome's metric, estimates and evidence."""

    name: Annotated[str, "name"]
    protocol: Annotated[Protocol, "protocol"]
    map: Annotated[Map, "map"]
    effects: Annotated[Effects, "effects"]
    evidence: Annotated[list[Evidence], "evidence"]  # one for each treatment


@stored("net-benefit")
@dataclass(frozen=True)
class NetBenefit:
    """The sum of the outcomes' gains, each times its weight."""

    factors: Annotated[Array, "factors: float[n]"]  # the weights, negative where lower is better
    # Of the weighted gains' errors, for each treatment
    correlations: Annotated[Array, "correlations: float[_, n, n]"]
    evidence: Annotated[list[Evidence], "evidence"]

    def values(self, effects: Array) -> Array:
        """(n_rows, n_treatments), from the outcomes' (n_rows, n_treatments, n_outcomes)."""
        return np.asarray(effects @ self.factors)

    def interval(self, effects: Array, intervals: Array) -> Array:
        """(n_rows, n_treatments, 2), from the outcomes' effects and their intervals."""
        offsets = np.sort((intervals - effects[..., None]) * self.factors[:, None], axis=-1)
        margins = np.sqrt(np.einsum("rtis,tij,rtjs->rts", offsets, self.correlations, offsets))
        return np.asarray(self.values(effects)[..., None] + [-1, 1] * margins)


class Fitted(NamedTuple):
    """An endpoint, and what the rest of the fit needs of it."""

    endpoint: Endpoint
    metric: Any
    points: Array  # (n, n_outputs)
    dependence: Array  # (n_treatments, n_encoded) the variance of the effects that each carries
    held_out: list[HeldOut]
    plain: Array  # (n_arms,) mean outcomes


@dataclass(frozen=True)
class Analysis:
    """What the analyses of a study's outcomes share."""

    cohort: Cohort
    encoded: Matrix
    names: list[str]  # of the encoded columns
    scaler: Scaler
    thin: Array  # (n, n_treatments) who lacks overlap
    n_tests: int
    # Fits the user's metric; None for the default
    learn_metric: Callable[[Matrix, Supervision, Rng], tuple[Any, Map]] | None
    n_jobs: int | None

    def fit(self, name: str, outcome: Outcome, rng: Rng) -> Fitted:
        """Cross-fit for the evidence, then learn the metric and the estimates from everyone."""
        cohort, everyone = self.cohort, self.cohort.everyone
        outcome = uncensored(with_few_events_noted(outcome, cohort.study), cohort)
        models = Regressions(cohort, outcome)
        learn = partial(self._learn, models)
        crossed = cross_fit(models, lambda *told: learn(*told)[2:], rng)
        first_stage = FirstStage(
            models.outcomes(everyone), models.effects(everyone, crossed.scores)
        )
        dependence = models.unit**2 * first_stage.dependence(cohort.Z[:_SURVEY_ROWS])
        held = [crossed.held_out(t, models) for t in range(len(dependence))]
        plain = outcome.plain_means(cohort.study)
        evidence = self._evidence(held, outcome.protocol.sign, plain, dependence, outcome.name)
        varies = np.array([one.varies for one in evidence])
        metric, learned, points, start = learn(everyone, first_stage, varies, rng)
        effects = Effects(
            first_stage if self.learn_metric is None else None,
            krige(models, everyone, crossed.scores, points, start, rng),
            crossed.first_stages,
            models.unit,
            models.unit if models.binary else np.inf,
        )
        endpoint = Endpoint(name, outcome.protocol, learned, effects, evidence)
        return Fitted(endpoint, metric, points, dependence, held, plain)

    def net_benefit(self, fits: list[Fitted], weights: Array) -> NetBenefit:
        """The evidence on the weighted sum, from each patient's scores of all the outcomes."""
        factors = weights * [fit.endpoint.protocol.sign for fit in fits]
        parts = [list(own) for own in zip(*(fit.held_out for fit in fits), strict=True)]
        evidence = self._evidence(
            [HeldOut.weighted_sum(own, factors) for own in parts],
            1,
            factors @ [fit.plain for fit in fits],
            np.tensordot(factors**2, [fit.dependence for fit in fits], 1),
            NET,
        )
        correlations = np.array([_correlations(own, np.sign(factors)) for own in parts])
        return NetBenefit(factors, correlations, evidence)

    def _evidence(
        self, held: list[HeldOut], sign: int, plain: Array, dependence: Array, name: str | None
    ) -> list[Evidence]:
        return [
            weigh_evidence(
                own,
                t + 1,
                sign=sign,
                plain=plain,
                columns=self._profiles(dependence[t]),
                thin=self.thin[:, t],
                outcome=name,
                n_tests=self.n_tests,
            )
            for t, own in enumerate(held)
        ]

    def _profiles(self, dependence: Array) -> dict[str, Array]:
        strong = np.argsort(-dependence, kind="stable")[:_PROFILES]
        strong = strong[dependence[strong] > 0.05 * dependence.max()]
        names = [self.names[at] for at in strong]
        return dict(zip(names, dense(self.encoded[:, strong]).T, strict=True))

    def _learn(
        self, models: Regressions, rows: Array, first_stage: FirstStage, varies: Array, rng: Rng
    ) -> tuple[Any, Map, Array, Array]:
        """A metric from these rows, its map, and what ``effects.Learn`` gives."""
        Z, study = self.cohort.Z, self.cohort.study
        own, (effects, prognosis) = self.cohort.sample(rows & models.observed), first_stage(Z)
        if self.learn_metric is None:
            metric = ResponseMetric.fit(self.scaler, first_stage, Z[own[:_SURVEY_ROWS]], varies)
            return metric, metric, metric.place(Z, effects, prognosis), effects
        # Where all respond alike, what is left to be alike in is the prognosis.
        choices = effects[own][:, varies], prognosis[own, None], models.y[own, None]
        target = next((values for values in choices if values.size and np.ptp(values)), choices[-1])
        grouped = study.groups.max() + 1 < len(study.groups)
        told = {
            "sample_weight": study.learning_weight[own],
            "groups": study.groups[own] if grouped else None,
        }
        supervision = Supervision.read(len(own), target, target="numbers", **told)
        fitted, learned = self.learn_metric(self.encoded[own], supervision, rng)
        return fitted, learned, learned.embed(self.encoded, self.n_jobs), np.zeros_like(effects)


def _correlations(parts: list[HeldOut], signs: Array) -> Array:
    """Of the outcomes' gains. None is below 0: biases need not cancel where the noise does."""
    errors = np.array([part.precision * part.centred(part.scores) for part in parts])
    errors *= signs[:, None] / np.maximum(np.linalg.norm(errors, axis=1, keepdims=True), 1e-300)
    return np.asarray(np.maximum(errors @ errors.T, np.eye(len(parts))))
