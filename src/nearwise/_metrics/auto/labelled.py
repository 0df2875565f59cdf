"""The non-linear default: members of several kinds, weighed by rows that they did not see."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nearwise._columns.encoder import Encoded
from nearwise._math import kriging, linalg
from nearwise._math.kriging import KernelParameters
from nearwise._metrics.auto.bagging import Bag
from nearwise._metrics.auto.basis import Basis
from nearwise._metrics.auto.ensemble import Ensemble
from nearwise._metrics.auto.joining import main_axes, plain_scales, projection
from nearwise._metrics.auto.judged import count_judgements, learn_from_judgements
from nearwise._metrics.auto.members import training
from nearwise._metrics.auto.members.additive import additive, trend
from nearwise._metrics.auto.members.maps import Network
from nearwise._metrics.auto.members.narrow import narrow
from nearwise._metrics.auto.members.training_set import TrainingSet
from nearwise._metrics.auto.members.weights import best_weights
from nearwise._supervision.splits import others
from nearwise._supervision.supervision import Supervision
from nearwise._utils.checks import draw_seeds, make_rng
from nearwise._utils.messages import progress, quietly
from nearwise._utils.parallel import run_tasks
from nearwise._utils.types import Array, Rng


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

_FOLDS_OF_FEW = 5
_TRIAL_ROWS = 10_000
_TESTED_ROWS, _VALIDATION_ROWS = 2400, 12_000  # to choose the noise, and for a predictor's use
_UNTESTED_NOISE = 0.15


class Trained(NamedTuple):
    basis: Basis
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

    Each fold has members that were trained without it. Every kind is tried on the first folds, and
    those that earn a weight go on to the rest. A table that is too small to split gives no
    validation rows.
    """
    encoded, judged = table.rows, replace(supervision, labels=None, values=None)
    supervision = replace(supervision, pairs=None, comparisons=None)
    n_cases = len(supervision.labelled())
    n_folds, n_used = _n_folds(n_cases)
    bag = Bag.of(table, supervision, n_folds, rng)
    kinds = [kind for kind in KINDS.values() if n_cases in kind.rows]
    kinds = kinds if bag.n_folds else [KINDS["additive"]]
    folds = [np.flatnonzero(bag.folds == at) for at in range(min(n_used, bag.n_folds))]
    width = int(np.clip(2**25 // n_cases, 24, 128))
    progress("Training the metric's members")
    trainer = _Trainer(bag, folds or [np.empty(0, np.intp)], width, rng, n_jobs)
    n_heats, most = -(-len(trainer.folds) // 3), 4 if n_cases < 100_000 else 3
    trained = trainer.train(kinds, range(n_heats))
    kinds = list(_settings(trained, most))
    later = trainer.train(kinds, range(n_heats, len(trainer.folds)))
    trained = {kind: trained[kind] + later[kind] for kind in kinds}
    settings = _settings(trained, most)
    ensemble = Ensemble.of(
        [(own.basis, own.member, settings[kind]) for kind in settings for own in trained[kind]]
    )
    sample = encoded[rng.permutation(supervision.sample_rows(2000, rng))]
    if count := count_judgements(judged):
        source, most = table.encoder.source, min(100, encoded.shape[1])  # so the map is dense
        with quietly():  # beside a target, plain distance is never all that is kept
            matrix = learn_from_judgements(encoded, source, judged, rng, n_jobs, most)
        ensemble.judged = (matrix / kriging.typical_distance(linalg.apply_map(sample, matrix))).T
        ensemble.judged *= np.sqrt(count / (count + 200))  # its say levels off at the target's
    ensemble.projection = projection(ensemble, sample, n_components, min(width, 64))
    if n_components is None:  # a user who asks for a narrower map gets answers under that map
        ensemble.plain = plain_scales(ensemble, sample, table.encoder.source)
        ensemble.projection = projection(ensemble, sample, None, min(width, 64))
        ensemble.validation = len(settings) * [
            bag.rows[bag.testable(fold)[: _VALIDATION_ROWS // len(folds)]] for fold in folds
        ]
    else:
        ensemble.kernels = []
    return ensemble


def _n_folds(n_cases: int) -> tuple[int, int]:
    """How many folds to deal, and for how many to train members. More rows need less bagging."""
    if n_cases > 120_000:
        return 8, 1
    count = _FOLDS_OF_FEW if n_cases <= 1200 else 3 if n_cases <= 8000 else 2
    return count, count


class _Trainer:
    """Trains members of any kinds on a bag."""

    def __init__(
        self, bag: Bag, folds: list[Array], width: int, rng: Rng, n_jobs: int | None
    ) -> None:
        self.folds, self._width, self._rng, self._n_jobs = folds, width, rng, n_jobs
        self._testable = [bag.testable(fold) for fold in folds]
        self._forms = [
            [
                (own, bag.under(own))
                for own in (basis, basis.straightened(bag.X, bag.encoder.indicator))
            ]
            for basis in bag.bases(rng)
        ]

    def train(self, kinds: list[MemberKind], folds: range) -> dict[MemberKind, list[Trained]]:
        """Of each kind, a member for each of these folds."""
        seeds = iter(draw_seeds(self._rng, len(folds) * len(kinds)))
        most = min(_TESTED_ROWS // len(self.folds), kriging.MOST_TRIED)  # all kinds try them all

        def tasks() -> Iterator[tuple[MemberKind, TrainingSet, int, int]]:
            for at in folds:
                fold, form = self.folds[at], self._forms[at % len(self._forms)]
                tested = self._testable[at][:most]
                rows = np.concatenate([others(len(form[0][1]), fold), tested])
                sets = [train.take(rows) for _, train in form]
                yield from ((k, sets[k.straight], len(tested), next(seeds)) for k in kinds)

        train, count = partial(_train, self._width), len(folds) * len(kinds)
        found = run_tasks(train, tasks(), self._n_jobs, count=count) if folds else []
        forms = [self._forms[at % len(self._forms)] for at in folds]
        return {
            kind: [
                Trained(form[kind.straight][0], *own)
                for form, own in zip(forms, found[at :: len(kinds)], strict=True)
            ]
            for at, kind in enumerate(kinds)
        }


def _train(
    width: int, kind: MemberKind, train: TrainingSet, n_tested: int, seed: int
) -> tuple[Network, Array]:
    """Train a member on all but the last ``n_tested`` rows, and try it on those."""
    member = kind.fit(train.take(slice(len(train) - n_tested)), make_rng(seed))
    trial = train.take(slice(-_TRIAL_ROWS, None))
    points = member.apply(trial.features(slice(None)))
    axes = main_axes(points[:2000], width)
    axes /= kind.length * kriging.typical_distance(points[:2000] @ axes)
    if not n_tested:
        return member.then(axes), np.empty((0, 0, 0))
    validation = np.arange(len(trial)) >= len(trial) - n_tested
    known = trial.targets, validation, trial.weight, trial.groups
    tested, errors = kriging.noise_trials(points @ axes, *known, nu=kind.nu)
    errors *= np.sqrt(trial.weight[tested, None])
    return member.then(axes), errors[:, np.argsort(tested)]


def _settings(
    trained: dict[MemberKind, list[Trained]], most: int
) -> dict[MemberKind, KernelParameters]:
    """For the members of each kind that earns a weight, by its errors on all folds together."""
    kinds, runs = list(trained), list(trained.values())
    if not runs[0][0].errors.size:
        return {kinds[0]: KernelParameters(1.0, 1.0, _UNTESTED_NOISE)}
    tried = [np.hstack([own.errors for own in run]) for run in runs]
    best = [int(np.square(errors).sum(axis=(1, 2)).argmin()) for errors in tried]
    errors = np.array([own[at].ravel() for own, at in zip(tried, best, strict=True)], dtype=float)
    shares = best_weights(errors, tried[0].shape[1], most) / len(runs[0])
    return {
        kind: KernelParameters(share, 1.0, kriging.NOISES[at], kind.nu)
        for share, at, kind in zip(shares.tolist(), best, kinds, strict=True)
        if share
    }
