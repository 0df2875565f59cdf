"""What a relative with measured shifts adds: a share of the errors that the model makes on it.

An alignment says which residues correspond. The share falls as the sequences differ, and as the two
residues lie apart under the nucleus's metric.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np
import pandas as pd
from scipy.ndimage import convolve1d
from scipy.optimize import least_squares

from nearwise._utils.schema import stored
from nearwise._utils.types import Array
from nearwise.shifts._sequences import MAX_RESIDUES, align, shared_words

_MOST_RELATIVES = 6
_LEAST_WORDS, _LEAST_IDENTITY, _LEAST_ALIGNED = 0.02, 0.4, 25
_WINDOW = np.array([1, 2, 4, 0, 4, 2, 1]) / 14
# The logarithm of a relative's weight: its constant, then its slopes in what `_terms` gives.
_PRIOR = np.array([0.5, -2.0, -1.5, -0.5, -1.0])
_SLOTS = 256  # atoms of a residue
# The shares of the chains and of the window that differ, and 1 if the residues' own types do.
_DIFFERENCES = ["in_chain", "in_window", "in_type"]


@stored("shift-sequences")
@dataclass(eq=False)
class Sequences:
    """The training residues, chain by chain."""

    kind: Annotated[Array, "kind: int[n]"]
    number: Annotated[Array, "number: int[n]"]
    chain: Annotated[Array, "chain: int[n]"]

    @classmethod
    def of(cls, residues: pd.DataFrame) -> Self:
        chain = residues.groupby(["protein_id", "chain"], sort=False).ngroup()
        return cls(
            *(own.to_numpy(np.int32) for own in (residues["kind"], residues["res_num"], chain))
        )

    def links(self, others: "Sequences") -> pd.DataFrame:
        """To the closest relatives of each of the other chains. A chain is not its own relative.

        A row pairs ``ours``, a position among the others' residues, with its counterpart among the
        training residues, ``theirs``, and says how they differ.
        """
        parts, shares = [np.empty((0, 5))], shared_words(others.kinds, self.kinds)
        if others is self:
            np.fill_diagonal(shares, 0)
        for ours, share in zip(others.chains, shares, strict=True):
            for at in np.argsort(-share, kind="stable")[:_MOST_RELATIVES]:
                if share[at] >= _LEAST_WORDS and len(ours) <= MAX_RESIDUES:
                    parts += self._aligned(others, ours, self.chains[at])
        links = pd.DataFrame(np.vstack(parts), columns=["ours", "theirs", *_DIFFERENCES])
        return links.astype({"ours": int, "theirs": int})

    @cached_property
    def chains(self) -> list[Array]:
        return [np.flatnonzero(self.chain == chain) for chain in np.unique(self.chain)]

    @property
    def kinds(self) -> list[Array]:
        return [self.kind[rows] for rows in self.chains]

    def _aligned(self, others: "Sequences", ours: Array, theirs: Array) -> list[Array]:
        kinds = others.kind[ours]
        partner = align(kinds, others.number[ours], self.kind[theirs], self.number[theirs]).partner
        found = partner >= 0
        differs = ~found | (self.kind[theirs][partner] != kinds)
        if found.sum() < _LEAST_ALIGNED or (share := differs[found].mean()) > 1 - _LEAST_IDENTITY:
            return []
        window = convolve1d(differs * 1.0, _WINDOW, mode="nearest")
        columns = ours, theirs[partner], np.full(len(ours), share), window, differs
        return [np.column_stack(columns)[found]]


def keys_of(residue: Array, slot: Array | int = 0) -> Array:
    """A number for each atom. Atoms of one slot correspond."""
    return np.asarray(residue, np.int64) * _SLOTS + slot


@stored("known-shifts")
@dataclass(eq=False)
class KnownShifts:
    """The training shifts of one nucleus: where each lies under the metric, and its error."""

    key: Annotated[Array, "key: int[n]"]
    points: Annotated[Array, "points: float[n, _]"]
    error: Annotated[Array, "error: float[n]"]  # in typical errors, without the protein's offset
    slopes: Annotated[Array, "slopes: float[5]"]

    @classmethod
    def fit(
        cls, key: Array, points: Array, error: Array, weight: Array, links: pd.DataFrame
    ) -> Self:
        """``links`` are among the training proteins. With few, the slopes stay near the prior."""
        self = cls(key, points.astype(np.float16), error.astype(np.float32), _PRIOR)
        query, case, terms = self._terms(key, points, links)
        linked, query = np.unique(query, return_inverse=True)

        def residuals(slopes: Array) -> Array:
            moved = self._mean(query, case, terms @ slopes, len(linked))[0]
            return np.append((error[linked] - moved) * weight[linked] ** 0.5, slopes - _PRIOR)

        self.slopes = least_squares(residuals, _PRIOR, loss="soft_l1", f_scale=2.0, xtol=1e-4).x
        return self

    def lend(self, key: Array, points: Array, links: pd.DataFrame) -> tuple[Array, Array]:
        """For each atom the error to expect, and the factor by which its uncertainty shrinks."""
        query, case, terms = self._terms(key, points, links)
        error, share = self._mean(query, case, terms @ self.slopes, len(key))
        return error, np.sqrt(1 - 0.9 * share**2)

    def _terms(self, key: Array, points: Array, links: pd.DataFrame) -> tuple[Array, Array, Array]:
        pairs = pd.DataFrame({"ours": key // _SLOTS, "slot": key % _SLOTS})
        pairs = pairs.reset_index(names="query").merge(links)
        case = pd.Index(self.key).get_indexer(keys_of(pairs["theirs"], pairs["slot"]))
        pairs, case = pairs[case >= 0], case[case >= 0]
        query = pairs["query"].to_numpy()
        distance = np.linalg.norm(points[query] - self.points[case], axis=1)
        columns = np.ones(len(case)), pairs[_DIFFERENCES], np.log(distance + 0.2)
        return query, case, np.column_stack(columns)

    def _mean(self, query: Array, case: Array, logs: Array, count: int) -> tuple[Array, Array]:
        """The relatives' weighted error, where no error has the weight 1; and their share."""
        weight = np.exp(logs.clip(max=10))
        total = 1 + np.bincount(query, weight, count)
        return np.bincount(query, weight * self.error[case], count) / total, 1 - 1 / total
