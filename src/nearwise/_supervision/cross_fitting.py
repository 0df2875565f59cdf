"""Learning a feature from the target without letting any row's own target into its value.

That alone leaves a leak between rows. Two rows of one level in different folds each hold the
other's target, so their values are close just when their targets agree, and a distance finds that
out. Hence metrics learn from rows of one fold at a time, and one fold's targets are in no training
row's value: only its rows can stand for new ones.
"""

from typing import NamedTuple, Self

import numpy as np

from nearwise._math.linalg import column_moments, reciprocal
from nearwise._supervision.splits import N_FOLDS, fold_of_rows, hashed_folds
from nearwise._supervision.supervision import Supervision
from nearwise._utils.types import Array, Rng

SPARED = 0  # that fold
_MOST_CODES = 256
_MOST_SMOOTHING = 300.0


class CrossFit(NamedTuple):
    """The target as centred numbers, and the folds. A row with none has weight 0 and fold -1."""

    targets: Array  # (n_rows, n_targets)
    weight: Array
    folds: Array

    @classmethod
    def of(cls, supervision: Supervision, keys: Array, rng: Rng) -> Self:
        """The folds are spans of time or, failing those, follow the rows' random ``keys``."""
        rows = supervision.labelled()
        known = supervision.take(rows)
        coded = coded_targets(known, rng, _MOST_CODES)
        targets = np.zeros((supervision.n_rows, coded.shape[1]), np.float32)
        weight = np.zeros(supervision.n_rows)
        targets[rows], weight[rows] = coded, 1 if known.weight is None else known.weight
        folds = fold_of_rows(supervision, N_FOLDS, rng)
        if supervision.dates is None or len(np.unique(folds[rows])) < 3:
            folds[rows] = hashed_folds(known, N_FOLDS, keys[rows])
        return cls(targets, weight, folds)

    def without(self, folds: int | tuple[int, ...]) -> Self:
        """With no weight on the targets of these folds."""
        return self._replace(weight=self.weight * ~np.isin(self.folds, folds))

    def take(self, rows: Array) -> Self:
        return type(self)(*(part[rows] for part in self))

    def level_sums(self, codes: Array, n_levels: int, among: Array | slice = slice(None)) -> Array:
        """Each level's total weight, then its weighted sums: (n_levels, 1 + n_targets)."""
        weight, own = self.weight[among], codes[among]
        columns = (weight, *(weight * self.targets[among].T))
        return np.column_stack([np.bincount(own, column, n_levels) for column in columns])

    def level_means(self, codes: Array, n_levels: int, smoothing: float) -> tuple[Array, Array]:
        """Each level's mean, drawn towards 0; and each row's, from the folds that it is not in."""
        sums = self.level_sums(codes, n_levels)
        means = (sums[:, 1:] / (sums[:, :1] + smoothing)).astype(np.float32)
        crossed = means[codes]
        for fold in range(self.folds.max() + 1):
            rows = np.flatnonzero(self.folds == fold)
            rest = (sums - self.level_sums(codes, n_levels, rows))[codes[rows]]
            crossed[rows] = rest[:, 1:] / (rest[:, :1] + smoothing)
        return means, crossed

    def level_signal(self, codes: Array) -> tuple[float, float]:
        """How far rows of a level agree in their targets: a z-score, and a fitting smoothing.

        Only rows of different folds are compared, so a group's own rows prove nothing. The
        smoothing is the variance within levels over that between them, as in empirical Bayes.
        """
        n_levels, n_folds = int(codes.max()) + 1, int(self.folds.max()) + 1
        cells = codes * n_folds + np.maximum(self.folds, 0)
        squares = self.weight**2 * np.square(self.targets).sum(axis=1)
        own = np.bincount(cells, squares, n_levels * n_folds)
        sums = np.column_stack([self.level_sums(cells, n_levels * n_folds), own])
        sums = sums.reshape(n_levels, n_folds, -1)
        across = np.square(sums.sum(axis=1)) - np.square(sums).sum(axis=1)
        n_pairs, products, noise = across[:, 0], across[:, 1:-1].sum(axis=1), across[:, -1]
        share = 1 / (sums[:, :, 0].sum(axis=1) + 5)  # or the largest level would decide
        n_pairs, noise = np.maximum(n_pairs, 0), np.maximum(noise, 0)
        spread = np.sqrt(2 * share**2 @ noise / max(1, self.targets.shape[1] - 1))
        between = max(share @ products / (share @ n_pairs + 1e-300), 1e-12)
        total = self.weight @ np.square(self.targets).sum(axis=1) / self.weight.sum()
        smoothing = np.clip(total / between - 1, 1, _MOST_SMOOTHING)
        return float(share @ products / (spread + 1e-300)), float(smoothing)


def coded_targets(known: Supervision, rng: Rng, most: int = 64) -> Array:
    """Centred numbers whose squared errors measure a member: of unit variance in all.

    More classes than ``most`` share the columns of random codes.
    """
    if known.labels is None:
        assert known.values is not None
        values = known.values * reciprocal(column_moments(known.values)[1])
    elif (n_classes := known.labels.max() + 1) > most:
        values = rng.choice(np.array([-1, 1], np.float32), (n_classes, most))[known.labels]
    else:
        values = np.eye(n_classes, dtype=np.float32)[known.labels, int(n_classes == 2) :]
    values = values - np.average(values, axis=0, weights=known.weight)
    return (values / (np.sqrt(values.var(axis=0).sum()) or 1.0)).astype(np.float32)
