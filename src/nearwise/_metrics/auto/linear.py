"""The linear default for a target: linear members on samples of the rows, summed."""

from functools import partial
from operator import call

import numpy as np

from nearwise._ensemble import metric_training as training
from nearwise._ensemble.losses import loss_of
from nearwise._ensemble.scaling import PiecewiseLinear
from nearwise._ensemble.settings import Settings
from nearwise._ensemble.training_set import TrainingSet
from nearwise._math import linalg
from nearwise._math.kriging import typical_distance
from nearwise._math.standardisation import MAX_DIRECT_COLUMNS, most_rows, standardise
from nearwise._supervision.supervision import Supervision
from nearwise._utils.checks import draw_seeds, make_rng
from nearwise._utils.parallel import run_tasks
from nearwise._utils.types import Array, Matrix, Rng

_SOFT_NEIGHBORS = partial(training.soft_neighbors, width=64, n_hidden=0)
_KINDS = (training.columnwise, training.matern_process, *[_SOFT_NEIGHBORS] * 3)
_MOST_ROWS = 50_000
_SAMPLED = 0.8
_WIDE_OUTPUTS = 256


def learn_linear(encoded: Matrix, supervision: Supervision, rng: Rng, n_jobs: int | None) -> Array:
    """A map of shape (n_outputs, n_encoded_columns), in the encoded units."""
    rows = supervision.sample_rows(min(_MOST_ROWS, most_rows(encoded)), rng)
    rows = rng.permutation(np.intersect1d(rows, supervision.labelled()))
    wide = encoded.shape[1] > MAX_DIRECT_COLUMNS
    Z, basis = standardise(encoded[rows], _WIDE_OUTPUTS if wide else None, rng, direct=not wide)
    Z = (Z / np.sqrt(Z.var(axis=0).mean())).astype(np.float32)
    known = supervision.take(rows)
    loss, folds = loss_of(known, rng, for_metric=True), np.full(len(rows), -1)
    train = TrainingSet(Z, PiecewiseLinear.none(), loss, Settings(len(rows)), folds, known.groups)
    size = len(rows) if len(rows) < 50 else int(_SAMPLED * len(rows))
    tasks = [
        (kind, train.take(train.draw(size, rng)), make_rng(seed))
        for kind, seed in zip(_KINDS, draw_seeds(rng, len(_KINDS)), strict=True)
    ]
    maps = [np.asarray(member.linear, float) for member in run_tasks(call, tasks, n_jobs)]
    joined = np.hstack([part / typical_distance(Z[:2000] @ part) for part in maps])
    return np.asarray(linalg.factor(joined @ joined.T) @ basis)
