"""The residues of chains, each measured in one model or in several."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise._utils.types import Array
from nearwise.shifts._environments import measure
from nearwise.shifts._structure import LABELS, Structure
from nearwise.shifts._surroundings import Columns
from nearwise.shifts._terms import ShiftFeatures, TermBlocks

RESIDUE = ["protein_id", *LABELS, "repeat"]  # the last tells apart those of one label


@dataclass(eq=False)
class Conformers:
    """A row for each residue in each model. A residue's features are the mean of its rows'."""

    table: pd.DataFrame  # the columns of RESIDUE, and kind, plddt, fault and frame
    columns: Columns  # what ``measure`` gave
    is_apart: bool = False  # whether each row counts as a residue of its own
    memo: dict[str, Any] = field(default_factory=dict)  # what a model's nuclei share

    @classmethod
    def of(cls, name: str, models: list[Structure], chains: list[str], side_chains: bool) -> Self:
        parts = []
        for chain, model in product(chains, models):
            if chain in model.chains():
                table = model.residues.assign(kind=model.kind, fault=model.faults)
                table = table.assign(protein_id=name, frame=model.number).iloc[model.rows(chain)]
                table = table.assign(repeat=table.groupby(LABELS).cumcount())
                parts.append(cls(table, measure(model, chain, side_chains)))
        return cls.joined(parts)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """All the parts' rows. The parts are emptied, so that nothing is held twice."""
        names = list(parts[0].columns)
        columns = {name: np.concatenate([own.columns.pop(name) for own in parts]) for name in names}
        return cls(pd.concat([own.table for own in parts], ignore_index=True), columns)

    @cached_property
    def shared(self) -> Array:
        """(n_rows,): a number that a residue has in all its models."""
        return self.table.groupby(RESIDUE, sort=False).ngroup().to_numpy()

    @cached_property
    def residues(self) -> pd.DataFrame:
        """A row of ``table`` for each. A residue that is whole in any model has no fault."""
        best = (self.table["fault"] != "").groupby(self.shared).idxmin()
        return self.table if self.is_apart else self.table.iloc[best].reset_index(drop=True)

    @cached_property
    def residue(self) -> Array:
        """(n_rows,): each row's position in ``residues``, or -1 if it has a fault."""
        own = self.table.index if self.is_apart else self.shared
        return np.where(self.table["fault"] == "", own, -1)

    @cached_property
    def inputs(self) -> dict[str, Array]:
        """``ShiftFeatures.inputs`` of every row."""
        return ShiftFeatures(self.columns, np.arange(len(self.table)), "H").inputs()

    def features(
        self, residues: Array, nucleus: str
    ) -> tuple[ShiftFeatures, Callable[[Array], Array]]:
        """The features of these residues (ascending) in every model, and how to average them."""
        rows = np.flatnonzero(np.isin(self.residue, residues))
        mean = averager(np.searchsorted(residues, self.residue[rows]))
        return ShiftFeatures(self.columns, rows, nucleus), mean


def averager(own: Array) -> Callable[[Array], Array]:
    """Gives the mean of the rows that have each number in ``own``, which leaves none out."""
    if np.array_equal(own, np.arange(len(own))):
        return lambda values: values
    share = (1 / np.bincount(own)[own]).astype(np.float32)
    return sparse.csr_array((share, (own, np.arange(len(own))))).dot


def averaged(terms: TermBlocks, mean: Callable[[Array], Array]) -> TermBlocks:
    return {kind: [mean(block) for block in blocks] for kind, blocks in terms.items()}
