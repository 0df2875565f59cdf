"""The one pipeline, for classes, numbers and censored times.

table → dataset → folds → features → members → held-out scores → blend → calibration
                                        └→ map ─────┴→ case store → cohort
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, NamedTuple, cast

import numpy as np

from nearwise._cases.store import CaseStore, named_groups
from nearwise._ensemble.bag import Bag
from nearwise._ensemble.ensemble import Ensemble, Member, Scorer
from nearwise._ensemble.fitting import Fitted, fit_ensemble, of_all_cases
from nearwise._ensemble.kriging import kriging_under
from nearwise._ensemble.losses import Loss
from nearwise._ensemble.repeats import Repeats
from nearwise._ensemble.settings import Settings
from nearwise._ensemble.training_set import Kind
from nearwise._metrics.auto.estimator import AutoMetric, metric_of_members
from nearwise._metrics.maps import Map
from nearwise._metrics.user import fit_metric, fresh_metric, is_default
from nearwise._prediction.dataset import TrainingData
from nearwise._prediction.mean_distance import MeanDistance
from nearwise._prediction.probes import Probes
from nearwise._prediction.prognosis import Prognosis
from nearwise._prediction.vote import Vote
from nearwise._search.index import Index
from nearwise._supervision.splits import held_out_splits
from nearwise._supervision.targets import Target
from nearwise._utils.blocks import slices
from nearwise._utils.messages import quietly, warn
from nearwise._utils.parallel import one_blas_thread
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix, Rng

_COHORT_SIZES, _VOTE_SIZES = range(20, 201), range(1, 501)
_RULED_AT_ONCE = 2**16


class Recipe(NamedTuple):
    """What a user chose, and what the kind of target brings."""

    metric: Any
    rule: str  # "ensemble", "vote" or "mean_distance"
    n_neighbors: int | None
    search: str
    n_jobs: int | None
    kinds: Sequence[Kind]
    loss: Callable[[Target, Array | None], Loss]
    placed: Callable[[Array], Array]  # scores, on the scale on which they count in the distance


@stored("held-out")
@dataclass(frozen=True, eq=False)
class HeldOut:
    """Some cases, and their scores by models that did not see them."""

    cases: Annotated[Array, "cases: int[n]"]
    scores: Annotated[Array, "scores: float[n, _]"]

    def reduced(self, is_kept: Array) -> "HeldOut":
        stays = is_kept[self.cases]
        return HeldOut((is_kept.cumsum() - 1)[self.cases[stays]], self.scores[stays])


class Parts(NamedTuple):
    """What scores a row and places it among the cases."""

    map: Map
    ensemble: Scorer | None
    prognosis: Prognosis | None  # None if the map is the whole distance
    cases: CaseStore
    rule: Vote | MeanDistance | None  # None if the ensemble gives the answers

    @one_blas_thread()
    def embed(self, encoded: Matrix, placed: Callable[[Array], Array], n_jobs: int | None) -> Array:
        points = self.map.embed(encoded, n_jobs)
        if self.prognosis is None or self.ensemble is None:
            return points
        return self.prognosis.beside(points, placed(self.ensemble.scores(encoded, n_jobs)))

    @one_blas_thread()
    def scores(
        self, encoded: Matrix, placed: Callable[[Array], Array], n_jobs: int | None
    ) -> Array:
        if self.rule is None:
            return cast(Scorer, self.ensemble).scores(encoded, n_jobs)
        blocks = (encoded[block] for block in slices(encoded.shape[0], _RULED_AT_ONCE))
        points = (self.embed(rows, placed, n_jobs) for rows in blocks)
        return np.concatenate([self.rule.scores(self.cases, own, n_jobs) for own in points])


class FittedPipeline(NamedTuple):
    metric: Any
    parts: Parts
    cohort_size: int
    held_out: HeldOut | None  # the answers', if they came free


def learn(data: TrainingData, recipe: Recipe, rng: Rng) -> FittedPipeline:
    """Fit all but the calibration."""
    cases, n_jobs, votes = data.cases(), recipe.n_jobs, recipe.rule == "vote"
    loss = recipe.loss(cases.target, cases.supervision.weight)
    fit = _fit_members if is_default(recipe.metric) else _fit_own_metric
    metric, embedding, fitted = fit(data, cases, loss, recipe, rng)
    ensemble: Scorer | None = fitted and fitted.ensemble

    # Where a case's place holds its held-out score, its columns are free of its own outcome too.
    is_scored = fitted is not None and bool(fitted.is_trusted.any())
    points = embedding.embed(cases.table.training if is_scored else cases.table.rows, n_jobs)
    probes = Probes.of(cases.table.row_keys().argsort(), points, loss, cases.units)
    prognosis, held_out = None, None
    if fitted is not None and is_scored:
        held_out = HeldOut(np.flatnonzero(fitted.is_trusted), fitted.scores[fitted.is_trusted])
        scores = np.where(np.isnan(fitted.scores), held_out.scores.mean(axis=0), fitted.scores)
        placed = recipe.placed(scores)
        prognosis = Prognosis.fit(probes, placed, votes=votes)
        points = prognosis.beside(points, placed).astype(np.float32, copy=False)
        if cases.supervision.copies is not None and data.groups is None and not votes:
            ensemble = Repeats.around(fitted.ensemble, cases.table.rows, loss, scores)

    store = _case_store(data, cases, Index(points, search=recipe.search, rng=rng, n_jobs=n_jobs))
    count = partial(probes._replace(points=points[probes.cases]).best_count, store.n_people)
    rule = MeanDistance() if recipe.rule == "mean_distance" else None
    vote = Vote(recipe.n_neighbors or count(_VOTE_SIZES, for_shares=is_scored)) if votes else None
    parts = Parts(embedding, ensemble, prognosis, store, vote or rule)
    size = recipe.n_neighbors or count(_COHORT_SIZES, slack=0.006)
    return FittedPipeline(metric, parts, size, None if parts.rule else held_out)


def refitted_scores(data: TrainingData, recipe: Recipe, width: int, rng: Rng) -> HeldOut:
    """By whole fits without some cases: for later rows, a rule, or a metric of one piece."""
    positions = data.supervision.labelled()
    tested, scores = [np.empty(0, dtype=np.intp)], [np.empty((0, width))]
    count = Settings(len(positions)).n_refits(data.supervision.dates is not None)
    for train, test in held_out_splits(data.supervision, count, rng):
        try:
            with quietly():
                seen, rows = data.split(train, test, rng)
                parts = learn(seen, recipe, rng).parts
        except ValueError as error:
            warn(
                "The metric could not be learned again without some rows, so probabilities and "
                f"intervals rest on fewer held-out cases, or none. It said: {error}"
            )
            continue
        tested.append(np.searchsorted(positions, test))
        scores.append(parts.scores(rows, recipe.placed, recipe.n_jobs))
    return HeldOut(np.concatenate(tested), np.concatenate(scores))


def _fit_members(
    data: TrainingData, cases: TrainingData, loss: Loss, recipe: Recipe, rng: Rng
) -> tuple[Any, Map, Fitted | None]:
    """The ensemble, and the default metric, which is the sum of its members' maps."""
    bag = Bag.of(cases.table, cases.supervision.target_only(), loss, rng)
    fitted = fit_ensemble(bag, recipe.kinds, rng, recipe.n_jobs)
    metric = fresh_metric(recipe.metric or AutoMetric(), data.supervision, rng, recipe.n_jobs)
    metric_of_members(metric, fitted.metrics, bag, data.table, data.supervision, rng)
    if recipe.rule == "mean_distance":
        return metric, metric.map_, None
    return metric, metric.map_, of_all_cases(fitted, cases.table, bag.cases, loss, recipe.n_jobs)


def _fit_own_metric(
    data: TrainingData, cases: TrainingData, loss: Loss, recipe: Recipe, rng: Rng
) -> tuple[Any, Map, Fitted | None]:
    """Any other metric is one map. Kriging under it is the only member, and holds nothing out."""
    table = data.table.for_learning()
    metric, embedding = fit_metric(recipe.metric, table, data.supervision, rng, recipe.n_jobs)
    if recipe.rule != "ensemble":
        return metric, embedding, None
    points = embedding.embed(cases.table.training, recipe.n_jobs)
    model = kriging_under(points, loss, cases.supervision.units)
    ensemble = Ensemble([Member([embedding], [model], loss.response_link, 1.0)])
    return metric, embedding, Fitted(ensemble, [], np.empty(0), np.empty(0, bool))


def _case_store(data: TrainingData, cases: TrainingData, index: Index) -> CaseStore:
    return CaseStore(
        data.table.rows,
        data.records,
        positions=data.supervision.labelled(),
        index=index,
        target=cases.target,
        weight=cases.supervision.weight,
        weight_unit=data.weight_unit,
        **named_groups(data.groups, data.supervision.n_rows),
    )
