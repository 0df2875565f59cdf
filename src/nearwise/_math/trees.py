"""Decision trees that a library grew, kept and evaluated as plain arrays."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np

from nearwise._utils.blocks import slices
from nearwise._utils.compiled import Compiled
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

_SMALL_TREE = 160  # nodes
_SECONDS_A_CALL, _SECONDS_A_TREE = 2e-4, 1.5e-7  # in NumPy, roughly


@stored("forest")
@dataclass(eq=False)
class Forest:
    """A sum of trees, each of which adds to one output. Rows must be finite.

    A tree's nodes lie together, with a node's two children side by side. A row goes to the second
    if its feature is above the node's value. A leaf has no children, and its value is the answer.
    """

    feature: Annotated[Array, "feature: int[nodes]"]
    child: Annotated[Array, "child: int[nodes]"]  # how far on its first child lies; 0 for a leaf
    value: Annotated[Array, "value: float[nodes]"]
    root: Annotated[Array, "root: int[trees]"]
    output: Annotated[Array, "output: int[trees]"]
    n_outputs: Annotated[int, "n_outputs"]

    @classmethod
    def from_lightgbm(cls, booster: Any, n_rounds: int | None = None) -> Self:
        """The raw scores of a booster that has no categorical splits and saw no gaps."""
        text = booster.model_to_string(num_iteration=n_rounds).partition("end of trees")[0]

        def read(name: str) -> Array:
            return np.fromstring(" ".join(re.findall(f"\n{name}=(.+)", text)), sep=" ")

        n_splits, width = read("num_leaves").astype(int) - 1, booster.num_model_per_iteration()
        # A tree's root comes first, then the two children of each split in LightGBM's order.
        root, first = np.append(0, (2 * n_splits + 1).cumsum()), np.append(0, n_splits.cumsum())
        is_root = np.isin(np.arange(root[-1]), root)
        own = np.where(is_root, np.repeat(n_splits == 0, 2 * n_splits + 1) * -1, 0)
        own[~is_root] = np.column_stack([read("left_child"), read("right_child")]).ravel()
        tree, is_split = np.repeat(np.arange(len(n_splits)), 2 * n_splits + 1), own >= 0
        splits, leaves = (first[tree] + own)[is_split], (first[tree] + tree - own - 1)[~is_split]
        feature, child = np.zeros((2, len(own)), np.int16 if booster.num_feature() < 2**15 else int)
        feature[is_split] = read("split_feature")[splits]
        child[is_split] = (root[tree] + 1 + 2 * own - np.arange(len(own)))[is_split]
        value, exact = np.empty(len(own), np.float32), read("threshold")[splits]
        # Rounded down, a threshold parts float32 values exactly as it did.
        rounded = exact.astype(np.float32)
        value[is_split] = np.where(rounded > exact, np.nextafter(rounded, -np.inf), rounded)
        value[~is_split] = read("leaf_value")[leaves]
        return cls(feature, child, value, root[:-1], np.arange(len(n_splits)) % width, width)

    @classmethod
    def mean_of(cls, forests: list[Self]) -> Self:
        starts = np.cumsum([0, *(len(forest.child) for forest in forests)])
        feature, child, value, output = (
            np.concatenate([getattr(forest, name) for forest in forests])
            for name in ("feature", "child", "value", "output")
        )
        value = np.where(child == 0, value / np.float32(len(forests)), value)
        root = np.concatenate([own.root + at for own, at in zip(forests, starts, strict=False)])
        return cls(feature, child, value, root, output, forests[0].n_outputs)

    def shifted(self, offsets: Array) -> Self:
        """With a constant added to each output, by way of its first tree's leaves."""
        value, ends = self.value.copy(), np.append(self.root, len(self.child))
        for tree, offset in enumerate(offsets):
            nodes = slice(ends[tree], ends[tree + 1])
            value[nodes] += offset * (self.child[nodes] == 0)
        return replace(self, value=value)

    def predict(self, X: Array) -> Array:
        """(n_rows, n_outputs)."""
        X, out = np.ascontiguousarray(X, np.float32), np.zeros((len(X), self.n_outputs))
        feature, child, value, root, output = arrays = self._checked
        if X.shape[1] < self._n_features:
            raise ValueError(f"The trees need {self._n_features} features, not {X.shape[1]}.")
        if _add_trees.is_due(_SECONDS_A_CALL + _SECONDS_A_TREE * len(X) * len(root)):
            are_small = len(child) <= _SMALL_TREE * len(root)
            (_sweep_trees if are_small and len(X) >= 16 else _add_trees)(X, *arrays, out)
            return out
        for block in slices(len(X), 2**16 // len(root)):
            cells, starts = X[block].ravel(), np.arange(len(X[block]))[:, None] * X.shape[1]
            nodes = np.tile(root, (len(starts), 1))
            while (steps := child[nodes]).any():
                nodes += steps + ((cells[starts + feature[nodes]] > value[nodes]) & (steps > 0))
            places = (np.arange(len(starts))[:, None] * self.n_outputs + output).ravel()
            sums = np.bincount(places, value[nodes].ravel(), out[block].size)  # in the loop's order
            out[block] = sums.reshape(-1, self.n_outputs)
        return out

    @cached_property
    def _n_features(self) -> int:
        return int(self.feature.max()) + 1

    @cached_property
    def _checked(self) -> tuple[Array, ...]:
        """Compiled code trusts these positions, and they may come from a file."""
        whole = self.feature, self.child, self.root, self.output
        feature, child, root, output = (part.astype(np.int32) for part in whole)
        farthest = (np.arange(len(child)) + child + (child > 0)).max()
        if (
            min(part.min() for part in (feature, child, root, output)) < 0
            or max(farthest, root.max()) >= len(child)
            or output.max() >= self.n_outputs
        ):
            raise ValueError("The model's trees are damaged. Copy the file again, or fit again.")
        return feature, child, self.value.astype(np.float32), root, output


@Compiled
def _add_trees(
    X: Array, feature: Array, child: Array, value: Array, root: Array, output: Array, out: Array
) -> None:
    """Eight walks go down together, so that their waits for memory overlap."""
    nodes, rows, trees = np.empty(8, np.int32), np.empty(8, np.intp), np.empty(8, np.intp)
    for start in range(0, len(X), 256):
        stop, tree, row = min(start + 256, len(X)), 0, start
        while tree < len(root):
            count, moving = 0, 1
            while count < 8 and tree < len(root):
                nodes[count], rows[count], trees[count] = root[tree], row, tree
                count, row = count + 1, row + 1
                if row == stop:
                    tree, row = tree + 1, start
            while moving:
                moving = 0
                for lane in range(count):
                    node = nodes[lane]
                    step = child[node]
                    above = X[rows[lane], feature[node]] > value[node]
                    nodes[lane] = node + step + (above & (step > 0))
                    moving |= step
            for lane in range(count):
                out[rows[lane], output[trees[lane]]] += value[nodes[lane]]


@Compiled
def _sweep_trees(
    X: Array, feature: Array, child: Array, value: Array, root: Array, output: Array, out: Array
) -> None:
    """Every split is put to a block of rows, in whole vectors. Small trees make that cheaper."""
    nodes = np.empty(256, np.int32)
    for start in range(0, len(X), 256):
        block = np.ascontiguousarray(X[start : start + 256].T)
        for tree in range(len(root)):
            nodes[:] = root[tree]
            for node in range(root[tree], root[tree + 1] if tree + 1 < len(root) else len(child)):
                if child[node]:
                    cells, threshold = block[feature[node]], value[node]
                    here, step = np.int32(node), child[node]
                    for row in range(len(cells)):
                        moved = np.int32(here + step + (cells[row] > threshold))
                        nodes[row] = moved if nodes[row] == here else nodes[row]
            for row in range(block.shape[1]):
                out[start + row, output[tree]] += value[np.uint32(nodes[row])]
