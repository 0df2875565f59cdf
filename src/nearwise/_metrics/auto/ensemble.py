"""The non-linear default metric, once learned."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from nearwise._math.kriging import KernelParameters
from nearwise._metrics.auto.basis import Basis
from nearwise._metrics.auto.members.maps import Network
from nearwise._metrics.maps import Map
from nearwise._utils.blocks import BLOCK_CELLS, row_blocks, slices
from nearwise._utils.parallel import run_threads
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix

_BLOCK = 1024


@stored("ensemble")
@dataclass(eq=False)
class Ensemble(Map):
    """Members, each a metric of its own. Their sum, weighed by their weights, is the metric."""

    bases: Annotated[list[Basis], "bases"]
    members: Annotated[list[Network], "members"]
    owners: Annotated[list[int], "owners"]  # each member's basis
    kernels: Annotated[list[KernelParameters], "kernels"] = (
        field()
    )  # none if it predicts as one map
    projection: Annotated[Array, "projection: float[_, _]"]
    # What pairs or comparisons taught: a linear map that follows the members in the distance.
    judged: Annotated[Array | None, "judged: float[_, _]"] = None
    # The factor of each of the first basis's scaled columns, in a plain distance that comes last.
    plain: Annotated[Array | None, "plain?: float[_]"] = None

    @classmethod
    def of(cls, parts: list[tuple[Basis, Network, KernelParameters]]) -> Self:
        """Members that are yet to be joined. A basis that several share is held once."""
        bases, members, settings = map(list, zip(*parts, strict=True))
        distinct = {id(basis): basis for basis in bases}
        owners = [list(distinct).index(id(basis)) for basis in bases]
        return cls(list(distinct.values()), members, owners, settings, np.empty(0))

    def views(self, encoded: Matrix, n_jobs: int | None = None) -> list[Array]:
        """The rows under each member, as float32."""
        if not self.kernels:
            return super().views(encoded, n_jobs)
        if encoded.shape[0] == 1 and encoded.dtype != np.float32:
            return self._views(encoded, self._widened)
        shapes = [(encoded.shape[0], member.linear.shape[1]) for member in self.members]
        views = [np.empty(shape, np.float32) for shape in shapes]

        def fill(block: slice) -> None:
            for view, points in zip(views, self._views(encoded[block]), strict=True):
                view[block] = points

        run_threads(fill, self._blocks(encoded), n_jobs)
        return views

    def join(self, views: list[Array], like: Matrix) -> Array:
        """The rows under the whole metric: float32 if ``like`` is, else float64."""
        return self._joined(views, like) if self.kernels else views[0]

    def _joined(self, views: list[Array], like: Matrix) -> Array:
        points: Array = np.empty((len(views[0]), self.projection.shape[1]), _precision(like))
        for block in slices(len(points), 8 * _BLOCK):
            parts = *(view[block] for view in views), *self.further(like[block])
            points[block] = np.hstack(parts) @ self.projection
        return points

    def further(self, rows: Matrix) -> list[Array]:
        """The parts of the distance that no member predicts by."""
        parts = [] if self.judged is None else [rows @ self.judged]
        if self.plain is not None:
            parts.append(self.bases[0].scaled(rows, _precision(rows)) * self.plain)
        return parts

    def embed(self, encoded: Matrix, n_jobs: int | None = None) -> Array:
        """As ``join`` of ``views``, without holding the views of all rows at once."""
        points = np.empty((encoded.shape[0], self.projection.shape[1]), _precision(encoded))

        def fill(block: slice) -> None:
            points[block] = self._joined(self._views(encoded[block]), encoded[block])

        run_threads(fill, self._blocks(encoded), n_jobs)
        return points

    @cached_property
    def _widened(self) -> list[Network]:
        """The members in float64, since converting their weights takes longer than one row."""
        parts = ((own.linear, own.inner, own.bias, own.outer) for own in self.members)
        return [Network(*(part.astype(np.float64) for part in own)) for own in parts]

    def _views(self, rows: Matrix, members: list[Network] | None = None) -> list[Array]:
        features = [
            basis.piecewise.expand(basis.scaled(rows, _precision(rows))) for basis in self.bases
        ]
        return [
            member.apply(features[owner]).astype(np.float32, copy=False)
            for member, owner in zip(members or self.members, self.owners, strict=True)
        ]

    def _blocks(self, encoded: Matrix) -> list[slice]:
        return list(row_blocks(encoded, BLOCK_CELLS // _BLOCK))


def _precision(X: Matrix) -> type:
    return np.float32 if X.dtype == np.float32 else np.float64
