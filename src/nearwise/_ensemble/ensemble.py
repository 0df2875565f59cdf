"""The fitted ensemble: a weighted mean of its members' scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Protocol, Self, runtime_checkable

import numpy as np

from nearwise._ensemble.kriging import Kriging
from nearwise._ensemble.losses import Loss
from nearwise._utils.blocks import BLOCK_CELLS, row_blocks
from nearwise._utils.parallel import run_threads
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix

_BLOCK_ROWS = 4096


@runtime_checkable
class Scorer(Protocol):
    """What scores encoded rows, and follows the cases as they come and go."""

    def scores(self, encoded: Matrix, n_jobs: int | None = None) -> Array:
        """(n_rows, n_scores)."""

    def extended(self, encoded: Matrix, loss: Loss, n_jobs: int | None) -> "Scorer":
        """With these rows as further cases. ``loss`` is of all the cases."""

    def reduced(self, is_kept: Array, loss: Loss, n_jobs: int | None) -> "Scorer":
        """With nothing of the cases that are not kept. ``loss`` is of the kept ones."""


@stored("member")
@dataclass(frozen=True, eq=False)
class Member:
    """Models of one kind, each learned without some folds. Their outputs are averaged."""

    sources: Annotated[list[Any], "sources"]  # each has ``embed``, from encoded rows to features
    models: Annotated[list[Any], "models"]  # each has ``predict``: kriging, a network or trees
    link: Annotated[Any, "link"]  # from outputs to scores, unless they are scores
    weight: Annotated[float, "weight"]

    def scores(self, rows: Matrix, features: dict[int, Array]) -> Array:
        """``features`` gathers what the sources give for these rows, since members share them."""
        total: Any = 0.0
        for source, model in zip(self.sources, self.models, strict=True):
            if id(source) not in features:
                features[id(source)] = source.embed(rows)
            total += model.predict(features[id(source)])
        outputs = np.divide(total, len(self.models), dtype=np.float64)
        return np.asarray(outputs if self.link is None else self.link(outputs))


@stored("ensemble")
@dataclass(frozen=True, eq=False)
class Ensemble:
    """A ``Scorer``. Only its kriging holds cases."""

    members: Annotated[list[Member], "members"]

    def scores(self, encoded: Matrix, n_jobs: int | None = None) -> Array:
        if encoded.shape[0] < 2:
            return self._scores(encoded)
        size = np.clip(encoded.shape[0] // 4 + 1, 512, _BLOCK_ROWS)  # so that threads can share
        blocks = [encoded[block] for block in row_blocks(encoded, BLOCK_CELLS // int(size))]
        return np.concatenate(run_threads(self._scores, blocks, n_jobs))

    def extended(self, encoded: Matrix, loss: Loss, n_jobs: int | None) -> Self:
        def extend(source: Any, model: Kriging) -> Kriging:
            blocks = row_blocks(encoded, BLOCK_CELLS // _BLOCK_ROWS)
            return model.extended((model.embed(source.embed(encoded[at])) for at in blocks), loss)

        return self.with_kriging(extend, n_jobs) if encoded.shape[0] else self

    def reduced(self, is_kept: Array, loss: Loss, n_jobs: int | None) -> Self:
        return self.with_kriging(lambda _, model: model.reduced(is_kept, loss), n_jobs)

    def with_kriging(self, change: Callable[[Any, Kriging], Kriging], n_jobs: int | None) -> Self:
        """With ``change(source, model)`` in place of each model that holds cases."""

        def changed(pair: tuple[Any, Any]) -> Any:
            return change(*pair) if isinstance(pair[1], Kriging) else pair[1]

        pairs = (pair for own in self.members for pair in zip(own.sources, own.models, strict=True))
        models = iter(run_threads(changed, pairs, n_jobs))
        members = [replace(own, models=[next(models) for _ in own.models]) for own in self.members]
        return replace(self, members=members)

    def _scores(self, rows: Matrix) -> Array:
        features: dict[int, Array] = {}
        return np.asarray(sum(own.weight * own.scores(rows, features) for own in self.members))
