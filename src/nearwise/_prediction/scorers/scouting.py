"""Choosing further columns by what they explain of the errors of a few quick trees."""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from nearwise._columns.encoder import Encoder
from nearwise._metrics.auto.bagging import Bag
from nearwise._metrics.auto.members.features import RobustScaler
from nearwise._metrics.auto.members.training_set import TrainingSet
from nearwise._prediction.scorers import enrichment
from nearwise._prediction.scorers.enrichment import Enrichment, LevelTable, combined, level_keys
from nearwise._prediction.scorers.trees import boost
from nearwise._supervision.cross_fitting import CrossFit
from nearwise._utils.checks import draw_seeds
from nearwise._utils.parallel import run_tasks
from nearwise._utils.types import Array, Rng

_SCOUTED_ROWS = 24_000
# In standard errors. A level's mean that is chosen by chance does more harm than a ratio.
_SIGNIFICANT, _SIGNIFICANT_PAIR = 4.0, 3.3
_FEW_LEVELS = 12  # that trees tell apart by flags
_N_PAIRED, _N_QUANTITIES = 10, 16  # of the most useful, that are tried in pairs
_MOST_TABLES, _MOST_PAIRS = 32, 12


class Levels(NamedTuple):
    """The rows' levels in one variable, or in several together."""

    variables: list[int]
    keys: Array
    codes: Array

    @classmethod
    def of(cls, levels: Array, variables: list[int]) -> Self:
        return cls(variables, *np.unique(level_keys(levels[:, variables]), return_inverse=True))


@dataclass
class Enricher:
    """The chosen columns, for new rows and for the rows of a bag."""

    fitted: Enrichment
    chosen: list[tuple[Levels, float]]  # each with its smoothing
    told: CrossFit
    arithmetic: Array

    def without(self, fold: int) -> Array:
        """The bag's further columns. A row's hold nothing of this fold's targets or of its own."""
        return self.fitted.scaler.apply(_crossed(self, fold), np.float32)


def scout(
    bag: Bag, train: TrainingSet, columns: Array, rng: Rng, n_jobs: int | None
) -> tuple[Enricher | None, float]:
    """The further columns, if any help, and the share of the variance that the trees left.

    ``columns`` are the encoded columns that ``train`` holds.
    """
    sums, quantities = _variables(bag.encoder)
    told, sample = CrossFit(train.targets, train.weight, bag.folds), slice(_SCOUTED_ROWS)
    errors, gains = _scout_trees(train.take(sample), bag.folds[sample], rng, n_jobs)
    left = CrossFit(errors, train.weight[sample], bag.folds[sample])
    known = train.targets if train.labels is None else np.eye(train.n_outputs)[train.labels]
    unexplained = float(errors.var(axis=0).mean() / known[sample].var(axis=0).mean())
    use = np.bincount(columns, gains, len(sums))
    by_source = np.bincount(bag.encoder.source, use)[bag.encoder.source]
    levels = bag.X @ sums
    order = np.argsort(-by_source[np.abs(sums).argmax(axis=0)], kind="stable")
    chosen = _telling_levels(levels, order, ~quantities[sums.argmax(axis=0)], told, left)
    best = np.flatnonzero(quantities & (use > 0))
    best = best[np.argsort(-use[best], kind="stable")[:_N_QUANTITIES]]
    pairs = _telling_pairs(bag.X[sample], best, left)
    if not chosen and not len(pairs):
        return None, unexplained
    used = sorted({at for own, _ in chosen for at in own.variables})
    tables = []
    for own, smoothing in chosen:
        means = told.level_means(own.codes, len(own.keys), smoothing)[0]
        values = np.column_stack([means, np.log1p(np.bincount(own.codes))]).astype(np.float16)
        tables.append(LevelTable([used.index(at) for at in own.variables], own.keys, values))
    blank = RobustScaler(*np.empty((4, 0)))
    fitted = Enrichment(sums[:, used], tables, pairs, blank)
    enricher = Enricher(fitted, chosen, told, combined(bag.X, pairs))
    crossed = _crossed(enricher, 0)[:8000]
    fitted.scaler = RobustScaler.fit(crossed, np.zeros(crossed.shape[1], bool))
    return enricher, unexplained


def _crossed(enricher: Enricher, fold: int) -> Array:
    told, parts = enricher.told.without(fold), []
    for own, smoothing in enricher.chosen:
        parts.append(told.level_means(own.codes, len(own.keys), smoothing)[1])
        parts.append(np.log(np.bincount(own.codes))[own.codes, None])  # 1 + the other rows
    return np.hstack([*parts, enricher.arithmetic])


def _variables(encoder: Encoder) -> tuple[Array, Array]:
    """The sums of encoded columns that may have levels, and which columns are quantities."""
    width = len(encoder.source)
    quantities, sums = np.arange(width) < encoder.edges[-1], []
    plain = quantities.copy()
    for _, own, span in encoder.spans():
        count = span.stop - span.start
        plain[span], quantities[span] = False, own.quantities(count)
        sums.append(np.pad(own.levels_of(count), ((span.start, width - span.stop), (0, 0))))
    return np.hstack([np.eye(width)[:, plain], *sums]), quantities


def _scout_trees(
    train: TrainingSet, folds: Array, rng: Rng, n_jobs: int | None
) -> tuple[Array, Array]:
    """Each row's out-of-fold error, in the form of its targets, and each column's use."""
    thirds = [folds % 3 == at for at in np.unique(folds % 3)]
    seeds = draw_seeds(rng, len(thirds))
    tasks = ((train.take(~h), train.take(h), s, 3.0) for h, s in zip(thirds, seeds, strict=True))
    errors, gains = np.zeros(train.targets.shape), np.zeros(train.scaled.shape[1])
    for held, grown in zip(thirds, run_tasks(boost, tasks, n_jobs), strict=True):
        stage = int(grown.losses.argmin())
        scores = grown.outputs(train.scaled[held], stage)
        if train.labels is None:
            errors[held] = train.targets[held] - scores
        else:
            binary = scores.shape[1] == 1
            shares = softmax(np.pad(scores, ((0, 0), (int(binary), 0))), axis=1)
            errors[held] = (np.eye(shares.shape[1])[train.labels[held]] - shares)[:, int(binary) :]
        gains += grown.booster.feature_importance("gain", stage + 1)
    limit = 4 * errors.std()
    errors = np.clip(errors, -limit, limit) if train.labels is None else errors
    return errors - np.average(errors, axis=0, weights=train.weight), gains


def _telling_levels(
    levels: Array, order: Array, is_category: Array, told: CrossFit, left: CrossFit
) -> list[tuple[Levels, float]]:
    """Categories of many levels that tell of the target, and whatever tells of what is ``left``."""
    n_scouted, found = len(left.weight), []
    singles = [Levels.of(levels, [int(at)]) for at in order[:100]]
    singles = [own for own in singles if 1 < len(own.keys) < 0.7 * len(levels)]
    paired = [own.variables for own in singles[:_N_PAIRED]]
    sets = [first + second for first, second in combinations(paired, 2)]
    sets += [a + b + c for a, b, c in combinations(paired[:5], 3)]
    for own in [*singles, *(Levels.of(levels, variables) for variables in sets)]:
        if len(own.keys) <= _FEW_LEVELS:
            continue
        score = left.level_signal(own.codes[:n_scouted])[0]
        if len(own.variables) == 1 and is_category[own.variables[0]]:
            score = np.inf if told.level_signal(own.codes)[0] > 3 else score
        if score > _SIGNIFICANT:
            found.append((score, own))
    found.sort(key=lambda entry: -entry[0])
    most = max(8, _MOST_TABLES // told.targets.shape[1])
    return [(own, min(told.level_signal(own.codes)[1], 20.0)) for _, own in found[:most]]


def _telling_pairs(X: Array, columns: Array, left: CrossFit) -> Array:
    """For each pair of these columns, the operation that tells most, if it tells enough."""
    found, n_bins = [], int(np.clip(len(X) // 150, 6, 24))
    for first, second in combinations(columns.tolist(), 2):
        pairs = np.array([(first, second, at) for at in range(len(enrichment.OPERATIONS))])
        scores = []
        for values in combined(X, pairs).T:
            edges = np.quantile(values[:2000], np.arange(1, n_bins) / n_bins)
            scores.append(left.level_signal(np.searchsorted(edges, values))[0])
        if max(scores) > _SIGNIFICANT_PAIR:
            found.append((-max(scores), first, second, int(np.argmax(scores))))
    return np.array([own[1:] for own in sorted(found)[:_MOST_PAIRS]], np.intp).reshape(-1, 3)
