"""The pipeline: cases → folds → features → members → held-out scores → blend."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearwise._columns.encoder import Encoded
from nearwise._ensemble.bag import Bag
from nearwise._ensemble.ensemble import Ensemble, Member
from nearwise._ensemble.feature_search import search_features
from nearwise._ensemble.features import Features
from nearwise._ensemble.kinds import UNTESTED
from nearwise._ensemble.losses import Loss
from nearwise._ensemble.training_set import Kind, Run
from nearwise._supervision.cross_fitting import SPARED
from nearwise._supervision.splits import others
from nearwise._utils.checks import draw_seeds
from nearwise._utils.messages import progress
from nearwise._utils.parallel import run_tasks, run_threads
from nearwise._utils.types import Array, Rng

_LEAST_TRUSTED = 30


class Trained(NamedTuple):
    """One kind's members so far, and the held-out scores of the bag's rows: NaN where none."""

    members: list[Member]
    scores: Array
    stage: int


class Fitted(NamedTuple):
    """What a fit finds. The arrays have an entry for each case."""

    ensemble: Ensemble
    metrics: list[Member]  # the members that have a map, weighed among themselves
    scores: Array  # by members that did not see the case; NaN in a table too small to split
    is_trusted: Array  # whether that score is as a new row's would be


def fit_ensemble(bag: Bag, kinds: Sequence[Kind], rng: Rng, n_jobs: int | None) -> Fitted:
    """Every kind of member is tried on the first folds. Those that earn a weight do the rest."""
    folds, settings = bag.rows.folds, bag.rows.settings
    kinds = (
        [kind for kind in kinds if kind.suits(settings, bag.rows.loss)]
        if folds.max() > 0
        else [UNTESTED]
    )
    if any(kind.features == "derived" for kind in kinds) and _is_plain(bag):
        bag.derivation = search_features(bag.X, bag.encoder, *bag.view("scaled"), rng, n_jobs)
    is_trusted = np.equal(SPARED if bag.rows.blocks is None else bag.rows.blocks, SPARED)
    is_trusted = (folds >= 0) & (is_trusted | (np.sum(is_trusted) < _LEAST_TRUSTED))

    progress("Trying each kind of member")
    tried = _train(bag, dict.fromkeys(kinds), range(settings.n_trial_folds), rng, n_jobs)
    metrics = {kind: own for kind, own in tried.items() if kind.is_metric}
    metric_weights = _weights(bag, metrics, is_trusted)
    chosen = _weights(bag, tried, is_trusted)

    progress(f"Training the members: {', '.join(kind.name for kind in chosen)}")
    later = range(settings.n_trial_folds, folds.max() + 1)
    trained = _train(bag, {kind: tried[kind] for kind in chosen}, later, rng, n_jobs)
    weights = _weights(bag, trained, is_trusted)

    ensemble = Ensemble(_weighed(trained, weights))
    scores = sum(weight * trained[kind].scores for kind, weight in weights.items())
    return Fitted(ensemble, _weighed(tried | trained, metric_weights), scores, is_trusted)


def _train(
    bag: Bag, kinds: dict[Kind, Trained | None], folds: range, rng: Rng, n_jobs: int | None
) -> dict[Kind, Trained]:
    """Each kind with more members: those whose first held-out fold is among these."""
    settings = bag.rows.settings
    jobs = [
        (kind, held)
        for kind in kinds
        for held in bag.held_sets(settings.n_metric_bags if kind.is_metric else settings.n_bags)
        if min(held, default=0) in folds
    ]
    sources: list[Features] = []

    def tasks() -> Iterable[tuple[object, ...]]:
        for (kind, held), seed in zip(jobs, draw_seeds(rng, len(jobs)), strict=True):
            features, rows = bag.view(kind.features, held)
            sources.append(features)
            yield kind.learn, rows, np.isin(rows.folds, held), seed

    runs: list[Run] = run_tasks(_call, tasks(), n_jobs, count=len(jobs)) if jobs else []
    stages = {
        kind: _best_stage([run for job, run in zip(jobs, runs, strict=True) if job[0] == kind], own)
        for kind, own in kinds.items()
    }
    done = run_threads(lambda at: runs[at].finish(stages[jobs[at][0]]), range(len(jobs)), n_jobs)
    blank = np.full((len(bag.cases), bag.rows.loss.response(slice(1)).shape[1]), np.nan)
    found = {kind: own or Trained([], blank.copy(), stages[kind]) for kind, own in kinds.items()}
    for (kind, held), source, (model, link, outputs) in zip(jobs, sources, done, strict=True):
        found[kind].members.append(Member(source, model, link, 1.0))
        found[kind].scores[np.isin(bag.rows.folds, held)] = link(outputs) if link else outputs
    return found


def _call(learn: Callable[..., Run], *arguments: object) -> Run:
    return learn(*arguments)


def _best_stage(runs: list[Run], before: Trained | None) -> int:
    """The stage of least loss over all folds. A run that has stopped stays as it was."""
    if not runs and before:
        return before.stage
    longest = max(len(run.losses) for run in runs)
    losses = (np.pad(run.losses, (0, longest - len(run.losses)), "edge") for run in runs)
    return int(np.argmin(sum(losses)))


def _weights(bag: Bag, trained: dict[Kind, Trained], is_trusted: Array) -> dict[Kind, float]:
    """The kinds that earn a weight, on the trusted rows that all of them held out."""
    if len(trained) < 2:
        return dict.fromkeys(trained, 1.0)
    scores = np.array([own.scores for own in trained.values()])
    is_scored = ~np.isnan(scores[..., 0]).any(axis=0)
    rows = np.flatnonzero(is_scored & (is_trusted | ~(is_trusted & is_scored).any()))
    weights = bag.rows.loss.take(rows).blend(scores[:, rows]).tolist()
    return {kind: weight for kind, weight in zip(trained, weights, strict=True) if weight}


def _weighed(trained: dict[Kind, Trained], weights: dict[Kind, float]) -> list[Member]:
    return [
        replace(member, weight=weight / len(trained[kind].members))
        for kind, weight in weights.items()
        for member in trained[kind].members
    ]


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
    ensemble = ensemble.with_kriging(lambda member: member.model.renumbered(order), 1)
    places = order.argsort()
    return Fitted(ensemble, metrics, scores[places], np.pad(is_trusted, (0, len(rest)))[places])


def _is_plain(bag: Bag) -> bool:
    return not (bag.is_wide or sparse.issparse(bag.X))
