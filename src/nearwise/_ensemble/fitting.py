"""The pipeline's middle: folds → features → members → held-out scores → blend."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import call
from typing import Any, NamedTuple

import numpy as np

from nearwise._columns.encoder import Encoded
from nearwise._ensemble.bag import Bag, Folds
from nearwise._ensemble.ensemble import Ensemble, Member
from nearwise._ensemble.kinds import UNTESTED
from nearwise._ensemble.losses import Loss
from nearwise._ensemble.training_set import Finished, Kind, Run
from nearwise._supervision.splits import others
from nearwise._utils.checks import draw_seeds
from nearwise._utils.messages import progress
from nearwise._utils.parallel import run_tasks, run_threads
from nearwise._utils.types import Array, Rng

_MOST_WEIGHED = 20_000  # rows
_EVIDENCE = 1.5, 3.0  # standard errors, between which the learned maps come to be trusted


class Trained(NamedTuple):
    """One kind's member so far, and its outputs for the bag's rows that it held out, or NaN."""

    member: Member
    outputs: Array

    @property
    def scores(self) -> Array:
        return self.outputs if self.member.link is None else self.member.link(self.outputs)


class Fitted(NamedTuple):
    """What a fit finds. The arrays have an entry for each row."""

    ensemble: Ensemble
    metrics: list[Member]  # those that have maps. Their weights add up to less than 1 if in doubt
    scores: Array  # by models that did not see the row; NaN in a table too small to split
    is_trusted: Array  # whether that score is as a new row's would be


def fit_ensemble(bag: Bag, kinds: Sequence[Kind], rng: Rng, n_jobs: int | None) -> Fitted:
    """Every kind of member is tried on the first folds. Those that earn a weight do the rest."""
    settings, n_folds = bag.rows.settings, int(bag.rows.folds.max()) + 1
    kinds = [kind for kind in kinds if kind.suits(settings, bag.rows.loss)]
    kinds = kinds if n_folds > 1 else [UNTESTED]
    if any(kind.features == "derived" for kind in kinds):
        bag = bag.with_derived_features(rng, n_jobs)

    progress("Training the members")
    trial, first = bag.for_trial(), range(settings.n_trial_folds)
    tried = _train(trial, dict.fromkeys(kinds), first, rng, n_jobs)
    metric_weights = _weights(trial, {kind: own for kind, own in tried.items() if kind.is_metric})
    weights, trained = _weights(trial, tried), tried
    if rest := range(len(first) if trial is bag else 0, n_folds):
        begun = {kind: tried[kind] if trial is bag else None for kind in weights}
        trained = _train(bag, begun, rest, rng, n_jobs)
        weights = _weights(bag, trained)

    scores = np.asarray(sum(weight * trained[kind].scores for kind, weight in weights.items()))
    # A map that was learned from noise would gather cases by their own outcomes.
    rows = _weighed_rows(bag, [scores])[: _MOST_WEIGHED * 10 // scores.shape[1]]
    evidence = bag.rows.loss.take(rows).evidence(scores[rows]) if len(rows) else np.inf
    trust = float(np.interp(evidence, _EVIDENCE, [0.1, 1])) ** 2
    members, metrics = (
        [replace((tried | trained)[kind].member, weight=share * own[kind]) for kind in own]
        for own, share in ((weights, 1.0), (metric_weights, trust))
    )
    return Fitted(Ensemble(members), metrics, scores, bag.is_trusted)


def of_all_cases(
    fitted: Fitted, table: Encoded, sampled: Array, loss: Loss, n_jobs: int | None
) -> Fitted:
    """From the bag's rows to the cases. Those outside it are scored as new rows, then added."""
    ensemble, metrics, scores, is_trusted = fitted
    order = np.append(sampled, rest := others(len(loss.weight), sampled))
    if len(rest):
        progress(f"Adding the other {len(rest):,} cases")
        scores = np.vstack([scores, ensemble.scores(rows := table.training[rest], n_jobs)])
        ensemble = ensemble.extended(rows, loss.take(order), n_jobs)
    ensemble = ensemble.with_kriging(lambda _, model: model.renumbered(order), 1)
    places = order.argsort()
    return Fitted(ensemble, metrics, scores[places], np.pad(is_trusted, (0, len(rest)))[places])


def _train(
    bag: Bag, kinds: dict[Kind, Trained | None], folds: range, rng: Rng, n_jobs: int | None
) -> dict[Kind, Trained]:
    """Each kind with more models: those whose first held-out fold is among these."""
    every = ((kind, held) for kind in kinds for held in bag.held_sets(kind))
    plan, sources = [(kind, held) for kind, held in every if min(held, default=0) in folds], []

    def tasks() -> Iterator[tuple[Any, ...]]:
        for kind, held in plan:
            features, rows = bag.view(kind.features, held)
            sources.append(features)
            yield kind.learn, rows, np.isin(rows.folds, held), draw_seeds(rng, 1)[0]

    runs = run_tasks(call, tasks(), n_jobs, count=len(plan)) if plan else []
    owned = {kind: [at for at, (own, _) in enumerate(plan) if own is kind] for kind in kinds}
    stages = {kind: _best_stage([runs[at] for at in own]) for kind, own in owned.items() if own}
    done = run_threads(lambda at: runs[at].finish(stages[plan[at][0]]), range(len(plan)), n_jobs)

    def joined(kind: Kind) -> Trained:
        parts = [(plan[at][1], sources[at], done[at]) for at in owned[kind]]
        return _joined(bag, kind, kinds[kind], parts)

    return dict(zip(kinds, run_threads(joined, kinds, n_jobs), strict=True))


def _best_stage(runs: list[Run]) -> int:
    """That of least loss over the runs' folds. A run that has stopped stays as it was."""
    longest = max(len(run.losses) for run in runs)
    losses = (np.pad(run.losses, (0, longest - len(run.losses)), "edge") for run in runs)
    return int(np.argmin(sum(losses)))


def _joined(
    bag: Bag, kind: Kind, before: Trained | None, parts: list[tuple[Folds, Any, Finished]]
) -> Trained:
    """The member with more models, each with the folds that it held out and its features."""
    if before is None:
        _, link, outputs = parts[0][2]
        blank = np.full((len(bag.cases), outputs.shape[1]), np.nan)
        before = Trained(Member([], [], link, 1.0), blank)
    (member, outputs), link = before, before.member.link
    for held, source, own in parts:
        outputs[np.isin(bag.rows.folds, held)] = own.outputs
        member = Member([*member.sources, source], [*member.models, own.model], link, 1.0)
    if kind.is_metric and parts:
        rows = _weighed_rows(bag, [outputs])
        link = bag.rows.loss.take(rows).calibration(outputs[rows]) or link
    return Trained(replace(member, link=link), outputs)


def _weights(bag: Bag, trained: dict[Kind, Trained]) -> dict[Kind, float]:
    """The kinds that earn a weight."""
    if len(trained) < 2:
        return dict.fromkeys(trained, 1.0)
    rows = _weighed_rows(bag, [own.outputs for own in trained.values()])
    scores = np.array([own._replace(outputs=own.outputs[rows]).scores for own in trained.values()])
    weights = bag.rows.loss.take(rows).blend(scores).tolist()
    return {kind: weight for kind, weight in zip(trained, weights, strict=True) if weight}


def _weighed_rows(bag: Bag, outputs: list[Array]) -> Array:
    """The rows that all these members held out: the trusted ones, if there are any."""
    is_scored = ~np.isnan([own[:, 0] for own in outputs]).any(axis=0)
    trusted = is_scored & bag.is_trusted
    return np.flatnonzero(trusted if trusted.any() else is_scored)[:_MOST_WEIGHED]
