"""Format 2's blend, in which the cases' outcomes were regressed on their held-out scores."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np

from nearwise._ensemble.derived import LevelTable
from nearwise._ensemble.ensemble import Ensemble, Scorer
from nearwise._ensemble.features import Features
from nearwise._ensemble.losses import Loss, Softmax
from nearwise._utils.blocks import BLOCK_CELLS, row_blocks
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix

_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)


@stored("format-2-level-table")
class OldLevelTable(LevelTable):
    """Its keys are of another hash, and the levels themselves were not kept."""

    @staticmethod
    def keys_of(levels: Array) -> Array:
        bits = (levels.astype(np.float32) + np.float32(0)).view(np.uint32).astype(np.uint64)
        mixed = (bits * _MIXERS[: bits.shape[1]]).sum(axis=1, dtype=np.uint64)
        mixed = (mixed ^ (mixed >> np.uint64(29))) * _MIXERS[0]
        return np.asarray(mixed >> np.uint64(32), np.uint32)


@stored("format-2-scorer")
@dataclass(frozen=True, eq=False)
class Regressed:
    """A bag of trees or of networks, and the regression of some cases' outcomes on its scores."""

    features: Annotated[list[Features], "features"]
    models: Annotated[list[Any], "models"]
    gives_logits: Annotated[bool, "gives_logits"]
    rows: Annotated[Array, "rows: int[scored]"]
    points: Annotated[Array, "points: float[scored, width]"]
    centre: Annotated[Array, "centre: float[width]"]
    means: Annotated[Array, "means: float[targets]"]
    slopes: Annotated[Array, "slopes: float[width, targets]"]

    def embed(self, encoded: Matrix) -> Array:
        blocks = list(row_blocks(encoded, BLOCK_CELLS // 4096)) or [slice(0)]
        outputs = np.concatenate([self._outputs(encoded[block]) for block in blocks], dtype=float)
        return Softmax()(outputs)[:, int(outputs.shape[1] <= 2) :] if self.gives_logits else outputs

    def scores(self, encoded: Matrix) -> Array:
        return np.asarray(self.means + (self.embed(encoded) - self.centre) @ self.slopes)

    def refitted(self, rows: Array, points: Array, loss: Loss) -> Self:
        weight, targets = loss.weight[rows].astype(float), loss.response(rows)
        centre, means = (np.average(own, axis=0, weights=weight) for own in (points, targets))
        weighted = (points - centre).T * weight
        gram = weighted @ (points - centre)
        gram[np.diag_indices_from(gram)] += 0.1 * gram.diagonal().mean() / len(points) + 1e-9
        slopes = np.linalg.solve(gram, weighted @ (targets - means))
        return replace(self, rows=rows, points=points, centre=centre, means=means, slopes=slopes)

    def _outputs(self, rows: Matrix) -> Array:
        seen = {own: own.embed(rows) for own in dict.fromkeys(self.features)}
        pairs = zip(self.models, self.features, strict=True)
        return np.asarray(np.mean([model.predict(seen[own]) for model, own in pairs], axis=0))


@stored("format-2-blend")
@dataclass(frozen=True, eq=False)
class Blend:
    """A ``Scorer``."""

    kriging: Annotated[Ensemble, "kriging"]
    scorers: Annotated[list[Regressed], "scorers"]
    weights: Annotated[Array, "weights: float[_]"]  # kriging's, then each scorer's

    def scores(self, encoded: Matrix, n_jobs: int | None = None) -> Array:
        parts = self.kriging.scores(encoded, n_jobs), *(own.scores(encoded) for own in self.scorers)
        return np.tensordot(self.weights, parts, 1)

    def extended(self, encoded: Matrix, loss: Loss, n_jobs: int | None) -> Scorer:
        new = np.arange(len(loss.weight) - encoded.shape[0], len(loss.weight))
        scorers = [
            own.refitted(
                np.append(own.rows, new), np.vstack([own.points, own.embed(encoded)]), loss
            )
            for own in self.scorers
        ]
        return Blend(self.kriging.extended(encoded, loss, n_jobs), scorers, self.weights)

    def reduced(self, is_kept: Array, loss: Loss, n_jobs: int | None) -> Scorer:
        kriging, stays = self.kriging.reduced(is_kept, loss, n_jobs), is_kept[self.scorers[0].rows]
        if stays.sum() < 50:  # too few to say what a score means
            return kriging
        rows = (is_kept.cumsum() - 1)[self.scorers[0].rows[stays]]
        scorers = [own.refitted(rows, own.points[stays], loss) for own in self.scorers]
        return Blend(kriging, scorers, self.weights)
