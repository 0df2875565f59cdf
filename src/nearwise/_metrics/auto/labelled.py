"""The non-linear default: members of several kinds, weighed by rows that they did not see."""

import sys
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearwise._columns.encoder import Encoded
from nearwise._math import kriging, linalg
from nearwise._math.kriging import KernelParameters
from nearwise._metrics.auto.basis import MOST_COLUMNS, Basis
from nearwise._metrics.auto.ensemble import Ensemble
from nearwise._metrics.auto.judged import count_judgements, learn_from_judgements
from nearwise._metrics.auto.members import training
from nearwise._metrics.auto.members.additive import additive, trend
from nearwise._metrics.auto.members.maps import Network
from nearwise._metrics.auto.members.narrow import narrow
from nearwise._metrics.auto.members.training_set import TrainingSet
from nearwise._metrics.auto.members.weights import best_weights
from nearwise._supervision.cross_fitting import coded_targets
from nearwise._supervision.splits import others, validation_folds
from nearwise._supervision.supervision import Supervision
from nearwise._utils.blocks import map_blocks
from nearwise._utils.checks import draw_seeds, make_rng
from nearwise._utils.messages import progress, quietly
from nearwise._utils.parallel import run_tasks
from nearwise._utils.types import Array, Matrix, Rng


class MemberKind(NamedTuple):
    fit: training.Trainer
    nu: float = 0.5  # the order of the Matérn kernel under which it predicts
    length: float = 2.0  # that kernel's, in typical distances
    straight: bool = False  # whether it takes the straightened columns
    rows: range = range(sys.maxsize)  # the sizes of table on which it adds to the others


# The slowest on large tables come first, so that threads finish together.
KINDS = {
    "predictive": MemberKind(training.predictive),
    "columnwise": MemberKind(training.columnwise),
    "matern_process": MemberKind(training.matern_process, nu=1.5, length=0.7),
    "soft_neighbors": MemberKind(training.soft_neighbors, rows=range(1000, sys.maxsize)),
    "narrow": MemberKind(narrow, straight=True),
    "additive": MemberKind(additive),
    "trend": MemberKind(trend, nu=1.5, length=1.0, rows=range(1001)),
}

_MOST_ROWS, _MOST_CELLS = 150_000, 2**23  # in a member's sample
_TRIAL_ROWS, _TESTED_ROWS = 10_000, 2000
_UNTESTED_NOISE = 0.15


class Trained(NamedTuple):
    member: Network  # scaled so that the kernel's length is 1
    errors: Array  # (n_noises, n_tested, n_targets), weighted


def learn_ensemble(
    table: Encoded,
    supervision: Supervision,
    n_components: int | None,
    rng: Rng,
    n_jobs: int | None,
) -> Ensemble:
    """The ensemble, which says for each member which labelled rows it did not see.

    A small table is split several times, with members for each split. One that is too small to
    split gives no validation rows.
    """
    encoded, indicator = table.rows, table.encoder.indicator
    judged = replace(supervision, labels=None, values=None)
    supervision = replace(supervision, pairs=None, comparisons=None)
    n_cases = len(supervision.labelled())
    folds = validation_folds(supervision, _n_splits(n_cases), rng)
    folds = [fold for fold in folds if _varies(encoded, supervision, fold)]
    kinds = [kind for kind in KINDS.values() if n_cases in kind.rows]
    kinds = kinds if folds else [KINDS["additive"]]
    width = int(np.clip(2**25 // n_cases, 24, 128))
    bases, tasks = [], []
    for fold in folds or [np.empty(0, np.intp)]:
        forms = _training_sets(encoded, indicator, supervision, fold, rng)
        for kind, seed in zip(kinds, draw_seeds(rng, len(kinds)), strict=True):
            basis, train = forms[kind.straight]
            bases.append(basis)
            tasks.append((kind, train, min(len(fold), _TESTED_ROWS), width, seed))
    progress(f"Training {len(tasks)} members")
    trained = run_tasks(_train, tasks, n_jobs)
    settings = _settings(trained, kinds, len(kinds) if n_cases < 100_000 else 3)
    kept = [at for at, setting in enumerate(settings) if setting.weight]
    ensemble = Ensemble.of([(bases[at], trained[at].member, settings[at]) for at in kept])
    sample = encoded[supervision.sample_rows(2000, rng)]
    if count := count_judgements(judged):
        source, most = table.encoder.source, min(100, encoded.shape[1])  # so the map is dense
        with quietly():  # beside a target, plain distance is never all that is kept
            matrix = learn_from_judgements(encoded, source, judged, rng, n_jobs, most)
        ensemble.judged = (matrix / kriging.typical_distance(linalg.apply_map(sample, matrix))).T
        ensemble.judged *= np.sqrt(count / (count + 200))  # its say levels off at the target's
    ensemble.projection = _projection(ensemble, sample, n_components, min(width, 64))
    if n_components is None:  # a user who asks for a narrower map gets answers under that map
        ensemble.validation = [folds[at // len(kinds)] for at in kept] if folds else []
    else:
        ensemble.kernels = []
    return ensemble


def _n_splits(n_cases: int) -> int:
    """A small table is split more often, to have enough rows to weigh and calibrate by."""
    return 1 if n_cases > kriging.FEW_ROWS else int(np.clip(round(1200 / n_cases), 3, 5))


def _varies(encoded: Matrix, supervision: Supervision, fold: Array) -> bool:
    """Whether the rows outside a fold differ at all. Only a small table is in doubt."""
    seen = np.setdiff1d(supervision.labelled(), fold)
    return len(seen) > 2000 or bool(linalg.column_moments(encoded[seen])[1].any())


def _training_sets(
    encoded: Matrix, indicator: Array, supervision: Supervision, fold: Array, rng: Rng
) -> list[tuple[Basis, TrainingSet]]:
    """A bounded sample of the rows outside ``fold``, followed by some of the fold to test on.

    It comes twice: scaled, then straightened.
    """
    seen = np.intersect1d(others(supervision.n_rows, fold), supervision.labelled(), True)
    stored = encoded.nnz // encoded.shape[0] if sparse.issparse(encoded) else encoded.shape[1]
    cells = max(stored, min(encoded.shape[1], MOST_COLUMNS))
    most = int(np.clip(_MOST_CELLS // cells, 1000 if cells > 4000 else 8000, _MOST_ROWS))
    seen = rng.permutation(seen[supervision.take(seen).sample_rows(most, rng)])
    rows = np.concatenate([seen, rng.permutation(fold)[:_TESTED_ROWS]])
    X, known = encoded[rows], supervision.take(rows)
    targets = coded_targets(known.take(np.arange(len(seen))), rng)
    basis = Basis.fit(X[: len(seen)], targets, indicator, rng)
    forms, seed = [], draw_seeds(rng, 1)[0]  # both code the classes alike
    for own in basis, basis.straightened(X[: len(seen)], indicator):
        scale = partial(own.scaled, dtype=np.float32)
        scaled = map_blocks(X, scale, own.width, dtype=np.float32)
        forms.append((own, TrainingSet.of(scaled, own.piecewise, known, make_rng(seed))))
    return forms


def _train(kind: MemberKind, train: TrainingSet, n_tested: int, width: int, seed: int) -> Trained:
    """Train a member on all but the last ``n_tested`` rows, and try it on those."""
    member = kind.fit(train.take(slice(len(train) - n_tested)), make_rng(seed))
    trial = train.take(slice(-_TRIAL_ROWS, None))
    points = member.apply(trial.features(slice(None)))
    axes = _main_axes(points[:2000], width)
    axes /= kind.length * kriging.typical_distance(points[:2000] @ axes)
    if not n_tested:
        return Trained(member.then(axes), np.empty((0, 0, 0)))
    validation = np.arange(len(trial)) >= len(trial) - n_tested
    known = trial.targets, validation, trial.weight, trial.groups
    tested, errors = kriging.noise_trials(points @ axes, *known, nu=kind.nu)
    errors *= np.sqrt(trial.weight[tested, None])
    return Trained(member.then(axes), errors[:, np.argsort(tested)])


def _settings(trained: list[Trained], kinds: list[MemberKind], most: int) -> list[KernelParameters]:
    """Each member's setting, from the errors of its kind on every split together."""
    if not trained[0].errors.size:
        return [KernelParameters(1.0, 1.0, _UNTESTED_NOISE)]
    count, n_splits = len(kinds), len(trained) // len(kinds)
    tried = [np.hstack([own.errors for own in trained[at::count]]) for at in range(count)]
    best = [int(np.square(errors).sum(axis=(1, 2)).argmin()) for errors in tried]
    errors = np.array([own[at].ravel() for own, at in zip(tried, best, strict=True)], dtype=float)
    shares = best_weights(errors, tried[0].shape[1], most) / n_splits
    return n_splits * [
        KernelParameters(share, 1.0, kriging.NOISES[at], kind.nu)
        for share, at, kind in zip(shares.tolist(), best, kinds, strict=True)
    ]


def _main_axes(points: Array, most: int) -> Array:
    """At most ``most`` principal axes, as columns, less those along which rows barely differ."""
    centred = points - points.mean(axis=0, dtype=np.float64)
    values, axes = np.linalg.eigh(centred.T @ centred)
    count = np.clip((np.cumsum(values) > 1e-5 * values.sum()).sum(), 1, most)
    return linalg.fix_signs(axes[:, : -count - 1 : -1].T).T


def _projection(ensemble: Ensemble, sample: Matrix, n_components: int | None, most: int) -> Array:
    """The map from the members' points side by side to the few outputs that keep most distance."""
    views = ensemble.views(sample, 1)
    shares = np.array([setting.weight for setting in ensemble.kernels])
    scales = np.sqrt(shares) / [kriging.typical_distance(view) for view in views]
    scaling = np.repeat(scales, [view.shape[1] for view in views])
    if ensemble.judged is not None:
        views.append(sample @ ensemble.judged)
        scaling = np.append(scaling, np.ones(ensemble.judged.shape[1]))
    points = np.hstack(views) * scaling
    points -= points.mean(axis=0)
    if len(points) < points.shape[1]:  # the rows span less than the columns
        span = np.linalg.qr(points.T)[0]
        axes = span @ _main_axes(points @ span, n_components or most)
    else:
        axes = _main_axes(points, n_components or most)
    return np.pad(
        scaling[:, None] * axes, ((0, 0), (0, (n_components or axes.shape[1]) - axes.shape[1]))
    )
