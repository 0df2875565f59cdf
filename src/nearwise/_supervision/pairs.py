"""Pairs of rows judged alike or unlike."""

from typing import Annotated, Any, ClassVar, Self, cast

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nearwise._supervision.judgements import Judgements, positions_of
from nearwise._utils.messages import warn
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

_LINKS_PER_ROW = 10


@stored("Pairs")
class Pairs(Judgements):
    """Pairs of rows that are alike and, optionally, pairs that are not.

    Parameters
    ----------
    similar, dissimilar : array-like of shape (n_pairs, 2)
        Row positions, from 0. A repeated pair counts as often as it is given.
    n_rows : int
        The length of the table. ``fit`` refuses a table of another length.
    similar_weight, dissimilar_weight : array-like of shape (n_pairs,), optional
        How much each pair counts. A pair of weight 0 is left out.

    Examples
    --------
    >>> import nearwise as nw
    >>> nw.Pairs([(0, 1), (2, 3)], [(0, 2)], n_rows=4)
    Pairs(2 similar, 1 dissimilar, n_rows=4)
    >>> nw.Pairs.from_ids(["ann", "bo", "cy"], [("ann", "cy")]).similar.tolist()
    [[0, 2]]
    """

    similar: Annotated[Array, "similar: int[similar, 2]"]
    dissimilar: Annotated[Array, "dissimilar: int[dissimilar, 2]"]
    similar_weight: Annotated[Array, "similar_weight: float[similar]"]
    dissimilar_weight: Annotated[Array, "dissimilar_weight: float[dissimilar]"]
    _weights: ClassVar = {"similar": "similar_weight", "dissimilar": "dissimilar_weight"}

    def __init__(
        self,
        similar: Any,
        dissimilar: Any = None,
        *,
        n_rows: int,
        similar_weight: Any = None,
        dissimilar_weight: Any = None,
    ) -> None:
        self._keep(similar, dissimilar, n_rows, similar_weight, dissimilar_weight)
        check_clashes(self, np.arange(self.n_rows))

    @classmethod
    def from_ids(
        cls,
        ids: Any,
        similar: Any,
        dissimilar: Any = None,
        *,
        similar_weight: Any = None,
        dissimilar_weight: Any = None,
    ) -> Self:
        """Pairs that name rows by their ID.

        Parameters
        ----------
        ids : array-like of shape (n_rows,)
            The table's ID column.
        similar, dissimilar : array-like of shape (n_pairs, 2)
            Values of ``ids``.
        similar_weight, dissimilar_weight : array-like of shape (n_pairs,), optional

        Returns
        -------
        Pairs
        """
        alike, unlike = positions_of(ids, similar), positions_of(ids, dissimilar)
        pairs = unchecked_pairs(alike, unlike, len(ids), similar_weight, dissimilar_weight)
        check_clashes(pairs, np.asarray(ids, dtype=object))
        return cast(Self, pairs)

    @classmethod
    def from_sets(cls, sets: Any, *, n_rows: int) -> Self:
        """Pairs from sets of rows known to be alike (RCA's chunklets), each a list of positions.

        Rows of different sets may or may not be alike. In a set of more than 11 rows, each row is
        linked to the next ten rather than to all.

        Parameters
        ----------
        sets : list of lists of int
        n_rows : int
            The length of the table.

        Returns
        -------
        Pairs
            With no dissimilar pair.
        """
        links = [np.empty((0, 2), dtype=np.intp)]
        for members in sets:
            if np.ndim(members) == 0 and not isinstance(members, set | frozenset):
                raise ValueError("Each set must be a list of row positions, such as [0, 4, 7].")
            rows = pd.unique(np.array(list(members)))
            for step in range(1, min(len(rows), _LINKS_PER_ROW + 1)):
                links.append(np.column_stack([rows[:-step], rows[step:]]))
        return cls(np.concatenate(links), n_rows=n_rows)

    def __repr__(self) -> str:
        counts = f"{len(self.similar)} similar, {len(self.dissimilar)} dissimilar"
        return f"Pairs({counts}, n_rows={self.n_rows})"

    def _keep(
        self, near: Any, far: Any, n_rows: int, near_weight: Any = None, far_weight: Any = None
    ) -> None:
        super().__init__(n_rows)
        self._hold("similar", self._positions("similar", near, (2,)), near_weight)
        self._hold("dissimilar", self._positions("dissimilar", far, (2,)), far_weight)


def unchecked_pairs(similar: Any, dissimilar: Any, n_rows: int, *weights: Any) -> Pairs:
    """Pairs that need no search for clashes: a part of checked ones, or drawn from a target."""
    pairs = Pairs.__new__(Pairs)
    pairs._keep(similar, dissimilar, n_rows, *weights)  # noqa: SLF001
    return pairs


def check_clashes(pairs: Pairs, names: Array) -> None:
    """Refuse a pair judged both ways, and warn of one that a chain contradicts."""

    def first(mask: Array) -> str:
        return "({}, {})".format(*names[pairs.dissimilar[mask][0]])

    a, b = pairs.dissimilar.T
    if (a == b).any():
        raise ValueError(f"The pair {first(a == b)} calls a row dissimilar to itself.")
    keys = pair_keys(pairs.dissimilar, pairs.n_rows)
    direct = np.isin(keys, pair_keys(pairs.similar, pairs.n_rows))
    if direct.any():
        raise ValueError(
            f"The pair {first(direct)} is both similar and dissimilar. Keep one judgement."
        )
    sets = linked_sets(pairs.similar, pairs.n_rows)
    if (chained := sets[a] == sets[b]).any():
        warn(
            f"A chain of similar pairs joins the rows of {chained.sum()} dissimilar pair(s), "
            f"such as {first(chained)}. Check those judgements."
        )


def pair_keys(pairs: Array, n_rows: int) -> Array:
    """One number per pair, the same for (a, b) and (b, a)."""
    a, b = pairs.astype(np.int64).T
    return np.minimum(a, b) * n_rows + np.maximum(a, b)


def linked_sets(links: Array, n_rows: int) -> Array:
    """For each row, the number of the set that chains of links put it in."""
    graph = sparse.coo_array((np.ones(len(links), dtype=bool), links.T), shape=(n_rows, n_rows))
    return np.asarray(connected_components(graph, directed=False)[1])


def answers(pairs: Pairs) -> tuple[Array, Array, Array]:
    """All the pairs, similar first: their rows (n_pairs, 2), whether similar, and their weights."""
    ends = np.concatenate([pairs.similar, pairs.dissimilar])
    weight = np.concatenate([pairs.similar_weight, pairs.dissimilar_weight])
    return ends, np.arange(len(ends)) < len(pairs.similar), weight
