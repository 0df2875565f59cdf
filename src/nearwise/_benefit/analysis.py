"""From a study to its endpoints: cross-fitted models, the evidence, the metric and kriging."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nearwise._benefit.censoring import pseudo_outcomes
from nearwise._benefit.design import SURVEY, Design
from nearwise._benefit.endpoints import Endpoint, NetBenefit
from nearwise._benefit.evidence import CrossFitted, weigh_evidence
from nearwise._benefit.kriging import NystroemProcess
from nearwise._benefit.metric import FirstStage, ResponseMetric
from nearwise._benefit.outcomes import FEW_EVENTS, NET, Outcome, Protocol, mean_outcome
from nearwise._benefit.scores import Scores
from nearwise._metrics.maps import Map
from nearwise._supervision.supervision import Supervision
from nearwise._utils.messages import quietly
from nearwise._utils.types import Array, Matrix

Learner = Callable[[Matrix, Supervision], tuple[Any, Map]]  # of the user's metric


def fit_endpoint(
    design: Design, outcome: Outcome, n_outcomes: int, learner: Learner | None
) -> tuple[Endpoint, Any, list[CrossFitted]]:
    """An endpoint and its metric. The evidence repeats every step without each fold."""
    study, known = design.study, outcome.is_known
    stages, scores, origin, unit = _cross_fit(design, outcome)
    estimates = np.zeros((len(known), len(scores)))

    def learn(stage: FirstStage, rows: Array, varies: Array) -> tuple[Endpoint, Any]:
        """The metric of these rows, and kriging in it of what the first stage leaves."""
        metric, learned = _metric(design, outcome, stage, rows, varies, learner)
        start, processes = stage if learner is None else None, []
        for t, (own, one) in enumerate(zip(design.samples(rows), scores, strict=True)):
            left = one.targets[own] / unit - (start(design.Z[own])[:, t] if start else 0)
            points, weight = learned.embed(design.encoded[own]), one.precision[own]
            design_effect = study.design_effect(own, left, weight)
            processes.append(NystroemProcess.fit(points, left, weight, design_effect))
        models = learned, start, processes, stages
        return Endpoint(outcome.name, outcome.protocol, [], *models, origin, unit), metric

    for fold, stage in enumerate(stages):
        held = design.folds == fold
        with quietly():
            model, _ = learn(stage, known & ~held, np.ones(len(scores), dtype=bool))
        estimates[held] = model.kriged(design.Z[held], model.map.embed(design.encoded[held]))[0]
    stage = FirstStage.mean_of(stages)
    means = mean_outcome(outcome.seen, outcome.time, study.weight * study.members)
    matter = unit**2 * stage.importances(design.Z[SURVEY])
    held_out = [CrossFitted(one, estimates[:, t], means, matter[t]) for t, one in enumerate(scores)]
    evidence = [weigh_evidence(own, outcome.protocol, outcome.name, n_outcomes) for own in held_out]
    model, metric = learn(stage, known, np.array([own.varies for own in evidence]))
    return replace(model, evidence=evidence), metric, held_out


def net_benefit(held_out: list[list[CrossFitted]], protocol: Protocol) -> NetBenefit:
    """The evidence on a weighted sum, from each patient's scores of all the outcomes."""
    factors, evidence, correlations = np.array(list(protocol.factors.values())), [], []
    for parts in map(list, zip(*held_out, strict=True)):
        net = CrossFitted.weighted_sum(parts, factors)
        evidence.append(weigh_evidence(net, protocol, NET, len(parts) + 1))
        errors = np.sign(factors)[:, None] * [own.scores.errors for own in parts]
        errors /= np.maximum(np.linalg.norm(errors, axis=1, keepdims=True), 1e-300)
        # None is taken as below 0: biases need not cancel where the noise does.
        correlations.append(np.maximum(errors @ errors.T, np.eye(len(parts))))
    return NetBenefit(np.array(correlations), evidence)


def _metric(
    design: Design,
    outcome: Outcome,
    stage: FirstStage,
    rows: Array,
    varies: Array,
    learner: Learner | None,
) -> tuple[Any, Map]:
    """Learned from the first stage's estimates for the rows of this mask."""
    study, rows = design.study, np.unique(np.concatenate(design.samples(rows)))
    if learner is None:
        metric = ResponseMetric.fit(design.scaler, stage, design.Z[rows[SURVEY]], varies)
        return metric, metric
    # Where all respond alike, what is left to be alike in is the prognosis.
    first = stage(design.Z[rows])
    choices = first[:, :-1][:, varies], first[:, -1:], outcome.seen[rows, None]
    y = next((own for own in choices if own.size and np.ptp(own)), choices[-1])
    groups = study.groups[rows] if study.groups.max() + 1 < len(study.groups) else None
    weight = study.capped_weight[rows]
    read = Supervision.read(len(y), y, sample_weight=weight, groups=groups, target="numbers")
    return learner(design.encoded[rows], read)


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
