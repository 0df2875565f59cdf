"""The scorers once trained: of each kind, one for each fold, whose outputs are averaged."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import expit, softmax

from nearwise._math.trees import Forest
from nearwise._metrics.auto.basis import Basis
from nearwise._prediction.scorers.enrichment import Enrichment
from nearwise._prediction.scorers.network import Perceptron
from nearwise._utils.blocks import BLOCK_CELLS, dense, row_blocks
from nearwise._utils.parallel import run_threads
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix


@stored("panel")
@dataclass(eq=False)
class Panel:
    bases: Annotated[list[Basis], "bases"]  # one, or one for each fold
    enrichment: Annotated[Enrichment | None, "enrichment"]
    scorers: Annotated[list[list[Forest | Perceptron]], "scorers"]
    gives_logits: Annotated[bool, "gives_logits"]

    def scores(self, encoded: Matrix, n_jobs: int | None) -> list[Array]:
        """The rows' scores by each kind."""
        if encoded.shape[0] == 1:
            return self._scores(encoded)
        blocks = [encoded[block] for block in row_blocks(encoded, BLOCK_CELLS // 4096)]
        parts = run_threads(self._scores, blocks or [encoded], n_jobs)
        return [np.concatenate(own) for own in zip(*parts, strict=True)]

    def _scores(self, rows: Matrix) -> list[Array]:
        further = [] if self.enrichment is None else [self.enrichment.columns(dense(rows))]
        inputs = [np.hstack([basis.scaled(rows, np.float32), *further]) for basis in self.bases]
        return [as_scores(_mean_output(bag, inputs), self.gives_logits) for bag in self.scorers]


def _mean_output(bag: list[Forest | Perceptron], inputs: list[Array]) -> Array:
    """``inputs`` has one entry for all of the bag, or one for each."""
    outputs, features = [], None
    for at, own in enumerate(bag):
        if isinstance(own, Forest):
            outputs.append(own.predict(inputs[at % len(inputs)]))
            continue
        if at < len(inputs):  # networks of one basis share their ramps
            features = own.piecewise.expand(inputs[at])
        outputs.append(own.of_features(np.asarray(features)))
    return np.asarray(sum(outputs) / len(bag))


def as_scores(outputs: Array, are_logits: bool) -> Array:
    """Logits become probabilities; of two classes, the second's."""
    outputs = outputs.astype(np.float64)
    if not are_logits:
        return outputs
    if outputs.shape[1] == 1:
        return np.asarray(expit(outputs))
    return np.asarray(softmax(outputs, axis=1)[:, int(outputs.shape[1] == 2) :])
