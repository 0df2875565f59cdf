"""Cutting rows into compact cells of equal size, by halving along the widest direction."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from nearwise._utils.blocks import row_blocks
from nearwise._utils.schema import stored
from nearwise._utils.types import Array


@stored("partition")
@dataclass
class Partition:
    """A full binary tree of planes. The children of node i are 2i + 1 and 2i + 2."""

    normals: Annotated[Array, "normals: float[nodes, _]"]
    offsets: Annotated[Array, "offsets: float[nodes]"]

    @classmethod
    def cut(cls, points: Array, most: int) -> tuple[Self, list[Array]]:
        """The tree, and the rows of each of its cells: at most ``most``, and over half as many.

        Rows that tie are parted at random, not in their order, which may be that of their classes.
        """
        cells, normals, offsets = [np.random.default_rng(0).permutation(len(points))], [], []
        while max(map(len, cells)) > most:
            halves = []
            for rows in cells:
                normal = _widest(points[rows[:: max(1, len(rows) // 256)]])
                heights = points.take(rows, axis=0) @ normal.astype(points.dtype)
                half = len(rows) // 2
                order = np.argpartition(heights, half)
                below, above = float(heights[order[:half]].max()), float(heights[order[half]])
                margin = 0.0
                rounding = 1e-6 * float(np.abs(heights).max())
                if (tied := np.abs(heights[order] - above) <= rounding).sum() > 2:
                    # A query that ties too goes to the side that has more of its like.
                    margin = 2 * rounding * (1 if tied[:half].sum() >= tied[half:].sum() else -1)
                normals.append(normal)
                offsets.append((below + above) / 2 + margin)
                halves += [rows[order[:half]], rows[order[half:]]]
            cells = halves
        return cls(np.reshape(normals, (-1, points.shape[1])), np.array(offsets)), cells

    def cell_of(self, point: Array) -> int:
        """The cell that one point falls in."""
        node, count = 0, len(self.offsets)
        while node < count:
            node = 2 * node + (2 if self.normals[node].dot(point) > self.offsets[node] else 1)
        return node - count

    def sort(self, points: Array) -> list[tuple[int, Array]]:
        """Each cell that some of these points fall in, with their positions."""
        nodes = np.zeros(len(points), dtype=np.intp)
        for block in row_blocks(points):
            for _ in range(len(self.offsets).bit_length()):
                at = nodes[block]
                heights = np.einsum("ij,ij->i", points[block], self.normals[at])
                nodes[block] = 2 * at + 1 + (heights > self.offsets[at])
        order = np.argsort(nodes, kind="stable")
        cells, starts = np.unique(nodes[order] - len(self.offsets), return_index=True)
        return list(zip(cells.tolist(), np.split(order, starts[1:]), strict=False))


def _widest(sample: Array) -> Array:
    """The first principal axis, roughly: a few steps of the power method."""
    centred = sample - sample.mean(axis=0, dtype=np.float64)
    axis = np.sign(centred).std(axis=0) + 1e-3
    for _ in range(8):
        axis = centred.T @ (centred @ axis) + 1e-30
        axis /= np.linalg.norm(axis)
    return axis
