"""Training the scorers, each kind for as long as the folds' held-out rows together ask."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearwise._columns.encoder import Encoded
from nearwise._metrics.auto.bagging import Bag
from nearwise._metrics.auto.basis import MOST_COLUMNS
from nearwise._metrics.auto.members.features import PiecewiseLinear
from nearwise._metrics.auto.members.training_set import TrainingSet
from nearwise._prediction.scorers.network import Stages, train_network
from nearwise._prediction.scorers.panel import Panel, as_scores
from nearwise._prediction.scorers.scouting import scout
from nearwise._prediction.scorers.trees import MOST_CLASSES, Boosted, boost
from nearwise._supervision.supervision import Supervision
from nearwise._utils.checks import draw_seeds
from nearwise._utils.messages import progress, warn
from nearwise._utils.parallel import run_tasks
from nearwise._utils.types import Array, Rng

Trainer = Callable[[TrainingSet, TrainingSet, int], Boosted | Stages]

FEWEST_CASES = 300  # on fewer, kriging alone does as well
N_FOLDS = 6
_MOST_BAGGED = 120_000  # a larger table gets one scorer of each kind
_MOST_OUTPUTS = 512
_HOPELESS = 1.8  # times kriging's squared error. If quick trees do worse, slow ones earn no share.


class Scored(NamedTuple):
    panel: Panel
    rows: Array  # of the table, sorted
    scores: list[Array]  # of those rows, by the scorer of each kind that did not see them


def train_scorers(
    table: Encoded,
    supervision: Supervision,
    tested: Array,
    unexplained: float,
    rng: Rng,
    n_jobs: int | None,
) -> Scored | None:
    """None for a table that has too few cases or too many outputs.

    However large the table is, the rows ``tested`` are among those that get a held-out score.
    Kriging leaves the share ``unexplained`` of their variance.
    """
    n_cases, labels, values = len(supervision.labelled()), supervision.labels, supervision.values
    n_outputs = np.asarray(values).shape[1] if labels is None else int(labels.max()) + 1
    if n_cases < FEWEST_CASES or n_outputs > _MOST_OUTPUTS:
        return None
    is_large = n_cases > 50_000 or table.rows.shape[1] > MOST_COLUMNS
    bag = Bag.of(table, supervision, 3 if is_large else N_FOLDS, rng, tested)
    if bag.n_folds < 3:
        return None
    if n_cases > _MOST_BAGGED:
        bag.hold_out(tested)
    trainers: list[Trainer] = [train_network]
    if n_outputs <= (1 if labels is None else MOST_CLASSES) and _has_trees():
        trainers.append(boost)
    bases, enricher = bag.bases(rng), None
    forms = [bag.under(basis) for basis in bases]
    progress("Training trees and networks")
    if boost in trainers and not (bag.is_wide or sparse.issparse(bag.X)):
        enricher, left_by_trees = scout(bag, forms[0], bases[0].columns, rng, n_jobs)
        if left_by_trees > _HOPELESS * unexplained:
            trainers.remove(boost)
    folds, held_rows, held_inputs = range(bag.n_folds if n_cases <= _MOST_BAGGED else 1), [], []
    seeds = iter(draw_seeds(rng, len(folds) * len(trainers)))

    def tasks() -> Iterator[tuple[Any, ...]]:
        ramps = None
        for fold in folds:
            rows, held = forms[fold % len(forms)], bag.folds == fold
            if enricher is not None:
                scaled = np.hstack([rows.scaled, enricher.without(fold)])
                ramps = ramps or PiecewiseLinear.fit(scaled[:4000])
                rows = replace(rows, scaled=scaled, piecewise=ramps)
            held_rows.append(bag.rows[held])
            held_inputs.append(rows.scaled[held])
            yield from ((own, rows.take(~held), rows.take(held), next(seeds)) for own in trainers)

    trained = run_tasks(_call, tasks(), n_jobs, count=len(folds) * len(trainers))
    order, scorers, scores = np.argsort(np.concatenate(held_rows)), [], []
    for runs in (trained[at :: len(trainers)] for at in range(len(trainers))):
        stage = best_stage([run.losses for run in runs])
        scorers.append([run.at(stage) for run in runs])
        outputs = [run.outputs(X, stage) for run, X in zip(runs, held_inputs, strict=True)]
        scores.append(as_scores(np.concatenate(outputs)[order], labels is not None))
    further = enricher.fitted if enricher else None
    panel = Panel(bases[: len(folds)], further, scorers, labels is not None)
    return Scored(panel, np.concatenate(held_rows)[order], scores)


def best_stage(losses: list[Array]) -> int:
    """The stage of least loss over all folds. A run that has stopped stays as it was."""
    longest = max(map(len, losses))
    return int(np.argmin(sum(np.pad(own, (0, longest - len(own)), "edge") for own in losses)))


def _call(trainer: Trainer, train: TrainingSet, held: TrainingSet, seed: int) -> Boosted | Stages:
    return trainer(train, held, seed)


def _has_trees() -> bool:
    try:
        import lightgbm  # noqa: F401
    except OSError as error:
        warn(
            "LightGBM does not load, so this fit has no trees and may be less accurate. On macOS, "
            f"run: brew install libomp. It said: {error}"
        )
        return False
    return True
