"""Choosing derived features by what they explain of the errors of a few quick trees."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from nearwise._columns.encoder import Encoder
from nearwise._ensemble import boosting
from nearwise._ensemble.derived import OPERATIONS, DerivedFeatures, LevelTable, combined
from nearwise._ensemble.features import Features
from nearwise._ensemble.scaling import PiecewiseLinear, RobustScaler
from nearwise._ensemble.training_set import TrainingSet
from nearwise._supervision.cross_fitting import CrossFit
from nearwise._utils.checks import draw_seeds
from nearwise._utils.parallel import run_tasks, run_threads
from nearwise._utils.types import Array, Rng

_SEARCHED_ROWS = 24_000
# In standard errors. A level's mean that is chosen by chance does more harm than a ratio.
_SIGNIFICANT, _SIGNIFICANT_PAIR = 4.0, 3.3
_FEW_LEVELS = 12  # that trees tell apart by flags
_N_PAIRED, _N_QUANTITIES = 10, 16  # of the most useful, that are tried in pairs
_MOST_TABLES, _MOST_PAIRS = 32, 12


class LevelCodes(NamedTuple):
    """The rows' levels in one variable, or in several together."""

    variables: list[int]
    keys: Array
    codes: Array

    @classmethod
    def of(cls, levels: Array, variables: list[int]) -> Self:
        codes, keys = pd.factorize(LevelTable.keys_of(levels[:, variables]), sort=True)
        return cls(variables, keys, codes)


@dataclass
class Derivation:
    """The derived features: of new rows, and of the rows of a bag."""

    features: Features
    chosen: list[tuple[LevelCodes, float]]  # each with its smoothing
    targets: CrossFit
    arithmetic: Array

    def without(self, folds: tuple[int, ...]) -> Array:
        """Those of the bag. A row's hold nothing of these folds' targets, or of its own fold's."""
        assert self.features.derived is not None
        return self.features.derived.scaler.apply(self.unscaled(folds), np.float32)

    def unscaled(self, folds: tuple[int, ...]) -> Array:
        targets, parts = self.targets.without(folds), []
        for own, smoothing in self.chosen:
            parts.append(targets.level_means(own.codes, len(own.keys), smoothing)[1])
            parts.append(np.log(np.bincount(own.codes))[own.codes, None])  # 1 + the other rows
        return np.hstack([*parts, self.arithmetic])


def search_features(
    X: Array, encoder: Encoder, features: Features, rows: TrainingSet, rng: Rng, n_jobs: int | None
) -> Derivation | None:
    """The derived features, if any help. ``rows`` is the encoded X under ``features``."""
    if rows.loss.n_outputs > boosting.MOST_OUTPUTS:
        return None
    sums, quantities = _variables(encoder)
    targets = CrossFit(rows.loss.codes, rows.loss.weight, rows.folds)
    sample = slice(max(_SEARCHED_ROWS // rows.loss.n_outputs, 6000))
    errors, gains = _quick_trees(rows.head(sample.stop), rng, n_jobs)
    left = CrossFit(errors, rows.loss.weight[sample], rows.folds[sample])
    use = np.bincount(features.columns, gains, len(sums))
    by_source = np.bincount(encoder.source, use)[encoder.source]
    levels = X @ sums
    order = np.argsort(-by_source[np.abs(sums).argmax(axis=0)], kind="stable")
    chosen = _telling_levels(levels, order, ~quantities[sums.argmax(axis=0)], targets, left)
    best = np.flatnonzero(quantities & (use > 0))
    best = best[np.argsort(-use[best], kind="stable")[:_N_QUANTITIES]]
    pairs = _telling_pairs(X[sample], best, left, n_jobs)
    if not chosen and not len(pairs):
        return None
    used, tables = sorted({at for own, _ in chosen for at in own.variables}), []
    for own, smoothing in chosen:
        means = targets.level_means(own.codes, len(own.keys), smoothing)[0]
        values = np.column_stack([means, np.log1p(np.bincount(own.codes))]).astype(np.float16)
        tables.append(LevelTable([used.index(at) for at in own.variables], own.keys, values))
    found = Derivation(features, chosen, targets, combined(X, pairs))
    unscaled = found.unscaled((0,))[:4000]
    scaler = RobustScaler.fit(unscaled, np.zeros(unscaled.shape[1], bool))
    ramps = PiecewiseLinear.fit(np.hstack([rows.scaled[:4000], scaler.apply(unscaled, np.float32)]))
    derived = DerivedFeatures(sums[:, used], tables, pairs, scaler)
    return replace(found, features=replace(features, derived=derived, piecewise=ramps))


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


def _quick_trees(rows: TrainingSet, rng: Rng, n_jobs: int | None) -> tuple[Array, Array]:
    """Each row's held-out residual, and each column's use."""
    halves = [rows.folds % 2 == at for at in range(2)]
    seeds = draw_seeds(rng, len(halves))
    tasks = ((rows, held, seed, 3.0) for held, seed in zip(halves, seeds, strict=True))
    outputs, gains = np.zeros((len(rows), rows.loss.n_outputs)), np.zeros(rows.scaled.shape[1])
    for held, run in zip(halves, run_tasks(boosting.boost, tasks, n_jobs), strict=True):
        stage = int(run.losses.argmin())
        outputs[held] = run.finish(stage).outputs
        gains += run.booster.feature_importance("gain", stage + 1)
    errors = -rows.loss.derivatives(outputs)[1] / rows.loss.weight[:, None]
    limit = max(1.0, 4 * errors.std()) if np.abs(errors).max() <= 1 else 4 * errors.std()
    errors = np.clip(errors, -limit, limit)  # a heavy tail of numbers would decide the search
    return errors - np.average(errors, axis=0, weights=rows.loss.weight), gains


def _telling_levels(
    levels: Array, order: Array, is_category: Array, targets: CrossFit, left: CrossFit
) -> list[tuple[LevelCodes, float]]:
    """Categories of many levels that tell of the target, and whatever tells of what is ``left``."""
    n_searched, found = len(left.weight), []
    singles = [LevelCodes.of(levels, [int(at)]) for at in order[:100]]
    singles = [own for own in singles if 1 < len(own.keys) < 0.7 * len(levels)]
    paired = [own.variables for own in singles[:_N_PAIRED]]
    sets = [first + second for first, second in combinations(paired, 2)]
    sets += [a + b + c for a, b, c in combinations(paired[:5], 3)]
    for own in [*singles, *(LevelCodes.of(levels, variables) for variables in sets)]:
        if len(own.keys) <= _FEW_LEVELS:
            continue
        score = left.level_signal(own.codes[:n_searched])[0]
        if len(own.variables) == 1 and is_category[own.variables[0]]:
            score = np.inf if targets.level_signal(own.codes)[0] > 3 else score
        if score > _SIGNIFICANT:
            found.append((score, own))
    found.sort(key=lambda entry: -entry[0])
    most = max(8, _MOST_TABLES // targets.targets.shape[1])
    return [(own, min(targets.level_signal(own.codes)[1], 20.0)) for _, own in found[:most]]


def _telling_pairs(X: Array, columns: Array, left: CrossFit, n_jobs: int | None) -> Array:
    """For each pair of these columns, the operation that tells most, if it tells enough."""
    n_bins = int(np.clip(len(X) // 150, 6, 24))

    def best(pair: tuple[int, int]) -> tuple[float, int, int, int]:
        scores = []
        for values in combined(X, np.array([(*pair, at) for at in range(len(OPERATIONS))])).T:
            edges = np.quantile(values[:2000], np.arange(1, n_bins) / n_bins)
            scores.append(left.level_signal(np.searchsorted(edges, values))[0])
        return -max(scores), *pair, int(np.argmax(scores))

    found = sorted(run_threads(best, combinations(columns.tolist(), 2), n_jobs))[:_MOST_PAIRS]
    return np.array([own[1:] for own in found if -own[0] > _SIGNIFICANT_PAIR], int).reshape(-1, 3)
