"""From a study to its endpoints: cross-fitted models, the evidence, the metric and kriging."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from nearwise._benefit.censoring import pseudo_outcomes
from nearwise._benefit.design import SURVEY, Design, Scaler, lacks_overlap, leading
from nearwise._benefit.endpoints import Endpoint, NetBenefit
from nearwise._benefit.evidence import Evidence, weigh_evidence
from nearwise._benefit.kriging import NystroemProcess
from nearwise._benefit.metric import FirstStage, ResponseMetric
from nearwise._benefit.outcomes import FEW_EVENTS, NET, Outcome, mean_outcome
from nearwise._benefit.scores import Scores
from nearwise._metrics.maps import Map
from nearwise._supervision.supervision import Supervision
from nearwise._utils.blocks import dense
from nearwise._utils.messages import quietly
from nearwise._utils.types import Array, Matrix


class HeldOutEffects(NamedTuple):
    """What the evidence on one outcome is made of."""

    scores: list[Scores]  # for each treatment
    estimates: Array  # (n, n_treatments) of the effects
    means: Array  # (n_arms,) with no regard to the columns
    importances: Array  # (n_treatments, n_encoded) the variance of the effects that each carries


@dataclass(frozen=True)
class Analysis:
    """What the analyses of a study's outcomes share."""

    design: Design
    encoded: Matrix
    names: list[str]  # of the encoded columns
    scaler: Scaler
    n_outcomes: int  # with the net benefit
    learn_metric: Callable[[Matrix, Supervision], tuple[Any, Map]] | None  # the user's

    def fit(self, outcome: Outcome) -> tuple[Endpoint, Any, HeldOutEffects]:
        """An endpoint and its metric. The evidence repeats every step without each fold."""
        design, study, known = self.design, self.design.study, outcome.is_known
        stages, scores, origin, unit = _cross_fit(design, outcome)
        estimates = np.zeros((len(known), len(scores)))

        def learn(stage: FirstStage, rows: Array, varies: Array) -> tuple[Endpoint, Any]:
            """The metric of these rows, and kriging in it of what the first stage leaves."""
            metric, learned = self._metric(stage, design.samples(rows), varies, outcome)
            start, processes = stage if self.learn_metric is None else None, []
            for t, (own, one) in enumerate(zip(design.samples(rows), scores, strict=True)):
                left = one.targets[own] / unit - (start(design.Z[own])[:, t] if start else 0)
                points, weight = learned.embed(self.encoded[own]), one.precision[own]
                design_effect = study.design_effect(own, left, weight)
                processes.append(NystroemProcess.fit(points, left, weight, design_effect))
            models = learned, start, processes, stages
            return Endpoint(outcome.name, outcome.protocol, [], *models, origin, unit), metric

        for fold, stage in enumerate(stages):
            held = design.folds == fold
            with quietly():
                model, _ = learn(stage, known & ~held, np.ones(len(scores), dtype=bool))
            estimates[held] = model.kriged(design.Z[held], model.map.embed(self.encoded[held]))[0]
        stage = FirstStage.mean_of(stages)
        means = mean_outcome(outcome.seen, outcome.time, study.weight * study.members)
        held_out = HeldOutEffects(
            scores, estimates, means, unit**2 * stage.importances(design.Z[SURVEY])
        )
        evidence = self._evidence(held_out, outcome.protocol.sign, outcome.name)
        model, metric = learn(stage, known, np.array([own.varies for own in evidence]))
        return replace(model, evidence=evidence), metric, held_out

    def net_benefit(self, parts: list[HeldOutEffects], factors: Array) -> NetBenefit:
        """The evidence on a weighted sum, from each patient's scores of all the outcomes."""
        scores, estimates, means, importances = zip(*parts, strict=True)
        sums, correlations = [], []
        for own in map(list, zip(*scores, strict=True)):
            sums.append(Scores.weighted_sum(own, factors))
            errors = np.sign(factors)[:, None] * [one.errors for one in own]
            errors /= np.maximum(np.linalg.norm(errors, axis=1, keepdims=True), 1e-300)
            # None is taken as below 0: biases need not cancel where the noise does.
            correlations.append(np.maximum(errors @ errors.T, np.eye(len(own))))
        estimate, mean = (np.tensordot(factors, own, 1) for own in (estimates, means))
        net = HeldOutEffects(sums, estimate, mean, np.tensordot(factors**2, importances, 1))
        return NetBenefit(factors, np.array(correlations), self._evidence(net, 1, NET))

    def _evidence(self, held: HeldOutEffects, sign: int, name: str) -> list[Evidence]:
        study = self.design.study
        thin = study.weight @ lacks_overlap(self.design.propensity, study.shares) / len(study.rows)
        return [
            weigh_evidence(
                scores,
                held.estimates[:, t],
                sign,
                {
                    self.names[at]: dense(self.encoded[:, [at]]).ravel()
                    for at in leading(held.importances[t])
                },
                treated=study.arms[t + 1],
                control=study.arms[0],
                mean_treated=float(held.means[t + 1]),
                mean_control=float(held.means[0]),
                thin_overlap=float(thin[t]),
                outcome=name if self.n_outcomes > 1 else None,
                n_tests=self.n_outcomes * len(thin),
            )
            for t, scores in enumerate(held.scores)
        ]

    def _metric(
        self, stage: FirstStage, samples: list[Array], varies: Array, outcome: Outcome
    ) -> tuple[Any, Map]:
        """Learned from the first stage's estimates for these rows."""
        study, rows = self.design.study, np.unique(np.concatenate(samples))
        if self.learn_metric is None:
            metric = ResponseMetric.fit(self.scaler, stage, self.design.Z[rows[SURVEY]], varies)
            return metric, metric
        # Where all respond alike, what is left to be alike in is the prognosis.
        first = stage(self.design.Z[rows])
        choices = first[:, :-1][:, varies], first[:, -1:], outcome.seen[rows, None]
        y = next((own for own in choices if own.size and np.ptp(own)), choices[-1])
        groups = study.groups[rows] if study.groups.max() + 1 < len(study.groups) else None
        weight = study.capped_weight[rows]
        read = Supervision.read(len(y), y, sample_weight=weight, groups=groups, target="numbers")
        return self.learn_metric(self.encoded[rows], read)


def _cross_fit(
    design: Design, outcome: Outcome
) -> tuple[list[FirstStage], list[Scores], float, float]:
    """Each fold's first stage, each treatment's scores, and the models' origin and unit."""
    study, known, (y, inflation) = design.study, outcome.is_known, pseudo_outcomes(outcome, design)
    low, high = float(np.nanmin(outcome.seen)), float(np.nanmax(outcome.seen))
    binary = not ((low < outcome.seen) & (outcome.seen < high)).any()
    origin, unit = (low, high - low) if binary else (float(np.nanmedian(y)), float(np.nanstd(y)))
    scaled, mean = (y - origin) / unit, (np.nanmean(y) - origin) / unit
    # Censoring makes survival noisier than a coin with its probability.
    noise = max(np.nanvar(scaled) / max(mean * (1 - mean), 1 / len(y)), 1.0) if binary else 1.0

    def s_learner(rows: Array) -> FirstStage:
        given = scaled, study.capped_weight, noise
        samples = design.samples(rows & known)
        models = [design.regress(own, *given, binary=binary, treated=True) for own in samples]
        return FirstStage(models, [], binary)

    def r_learner(rows: Array) -> list[Any]:
        both = zip(design.samples(rows & known), scores, strict=True)
        return [design.regress(own, one.targets / unit, one.precision) for own, one in both]

    stages, expected = design.each_fold(s_learner), np.empty((2, len(y), len(study.arms) - 1))
    for fold, stage in enumerate(stages):
        expected[:, design.folds == fold] = stage.expected(design.Z[design.folds == fold])
    # A model of one or two events is wild, so it is shrunk toward its arm's mean.
    means = mean_outcome(scaled, np.nan * scaled, study.capped_weight * study.members)[:, None]
    kept = np.minimum(np.c_[outcome.n_events(study)] / FEW_EVENTS, 1)
    scores, bounds = [], (low, high) if binary else None
    for arm, own in enumerate(expected.transpose(2, 0, 1), 1):
        own = means[[0, arm]] + kept[[0, arm]] * (own - means[[0, arm]])
        one = Scores.of(design, arm, y, origin + unit * own)
        scores.append(replace(one, bounds=bounds, inflation=(inflation[0], inflation[arm])))
    both = zip(stages, design.each_fold(r_learner), strict=True)
    return [replace(stage, effects=models) for stage, models in both], scores, origin, unit
