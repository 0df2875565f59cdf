"""The fitted ensemble: a weighted mean of its members' scores."""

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
    source: Annotated[Any, "source"]  # has ``embed``, from encoded rows to the model's features
    model: Annotated[Any, "model"]  # has ``predict``: kriging, a network or trees
    link: Annotated[Any, "link"]  # from the model's outputs to scores, unless they are scores
    weight: Annotated[float, "weight"]


@stored("ensemble")
@dataclass(frozen=True, eq=False)
class Ensemble:
    """A ``Scorer``. Only its kriging holds cases."""

    members: Annotated[list[Member], "members"]

    def scores(self, encoded: Matrix, n_jobs: int | None = None) -> Array:
        if encoded.shape[0] == 1:
            return self._scores(encoded)
        blocks = [encoded[block] for block in row_blocks(encoded, BLOCK_CELLS // _BLOCK_ROWS)]
        return np.concatenate(run_threads(self._scores, blocks or [encoded], n_jobs))

    def extended(self, encoded: Matrix, loss: Loss, n_jobs: int | None) -> Self:
        def extend(member: Member) -> Kriging:
            blocks = row_blocks(encoded, BLOCK_CELLS // _BLOCK_ROWS)
            points = [member.model.embed(member.source.embed(encoded[at])) for at in blocks]
            return member.model.extended(np.concatenate(points).clip(-6e4, 6e4), loss)

        return self.with_kriging(extend, n_jobs) if encoded.shape[0] else self

    def reduced(self, is_kept: Array, loss: Loss, n_jobs: int | None) -> Self:
        return self.with_kriging(lambda member: member.model.reduced(is_kept, loss), n_jobs)

    def with_kriging(self, change: Any, n_jobs: int | None) -> Self:
        """With ``change(member)`` as the model of each member that holds cases."""

        def changed(member: Member) -> Member:
            holds_cases = isinstance(member.model, Kriging)
            return replace(member, model=change(member)) if holds_cases else member

        return replace(self, members=run_threads(changed, self.members, n_jobs))

    def _scores(self, rows: Matrix) -> Array:
        features: dict[int, Array] = {}  # members share their sources
        total: Any = 0.0
        for member in self.members:
            if (source := id(member.source)) not in features:
                features[source] = member.source.embed(rows)
            outputs = member.model.predict(features[source]).astype(np.float64, copy=False)
            total += member.weight * (outputs if member.link is None else member.link(outputs))
        return np.asarray(total)
