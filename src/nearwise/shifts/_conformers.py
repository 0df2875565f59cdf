"""The residues of chains, each measured in one model or in several."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise._utils.types import Array
from nearwise.shifts._environments import Environments, measure
from nearwise.shifts._structure import LABELS, Structure
from nearwise.shifts._terms import ShiftFeatures, TermBlocks

_OVER_MODELS = {"kind": "first", "plddt": "mean", "fault": "min"}


@dataclass
class Conformers:
    residues: pd.DataFrame  # protein_id, chain, res_num, ins_code, res_name, kind, plddt, fault
    environments: Environments  # a row for each residue in each model
    residue: Array  # (n_environments,) each one's position in residues, or -1 if it has a fault
    model: Array  # (n_environments,) the number of each one's model or frame

    @classmethod
    def of_chain(
        cls, protein_id: str, models: list[Structure], chain: str, side_chains: bool = False
    ) -> Self:
        """A residue that is whole in any of the models has no fault."""
        models = [model for model in models if chain in model.chains()]
        tables = []
        for model in models:
            table = model.residues[LABELS].assign(kind=model.kind, fault=model.faults())
            table = table.assign(plddt=model.residues["plddt"], model=model.number)
            table = table.iloc[model.rows(chain)]
            tables.append(table.assign(repeat=table.groupby(LABELS).cumcount()))
        table = pd.concat(tables, ignore_index=True)
        same = table.groupby([*LABELS, "repeat"], sort=False)
        residues = same.agg(_OVER_MODELS).reset_index()
        return cls(
            residues.assign(protein_id=protein_id),
            Environments.joined([measure(model, chain, side_chains) for model in models]),
            np.where(table["fault"] == "", same.ngroup(), -1),
            table["model"].to_numpy(),
        )

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        starts = np.cumsum([0, *(len(part.residues) for part in parts[:-1])])
        shifted = zip((part.residue for part in parts), starts, strict=True)
        return cls(
            pd.concat([part.residues for part in parts], ignore_index=True),
            Environments.joined([part.environments for part in parts]),
            np.concatenate([np.where(own < 0, -1, own + start) for own, start in shifted]),
            np.concatenate([part.model for part in parts]),
        )

    @classmethod
    def merged(cls, parts: list[Self]) -> Self:
        """Other models of the same residues, together."""
        whole = cls.joined(parts)
        same = whole.residues.groupby(["protein_id", *LABELS, "repeat"], sort=False)
        residue = np.where(whole.residue < 0, -1, same.ngroup().to_numpy()[whole.residue])
        return replace(whole, residues=same.agg(_OVER_MODELS).reset_index(), residue=residue)

    def apart(self) -> Self:
        """With a residue for each environment. Its ``frame`` says which model it is of."""
        sound, own = self.residue >= 0, np.arange(len(self.residue))
        residues = self.residues.iloc[self.residue].reset_index(drop=True)
        residues = residues.assign(fault=np.where(sound, "", "unsound"), frame=self.model)
        return replace(self, residues=residues, residue=np.where(sound, own, -1))

    @cached_property
    def memo(self) -> dict[str, Any]:
        """What a model works out once for all of its nuclei."""
        return {}

    @cached_property
    def inputs(self) -> dict[str, Array]:
        """``ShiftFeatures.inputs`` of every environment."""
        return ShiftFeatures(self.environments, np.arange(len(self.residue)), "H").inputs()

    def features(
        self, residues: Array, nucleus: str
    ) -> tuple[ShiftFeatures, Callable[[Array], Array]]:
        """The features of these residues (ascending) in every model, and how to average them."""
        rows, mean = self.rows(residues)
        return ShiftFeatures(self.environments, rows, nucleus), mean

    def rows(self, residues: Array) -> tuple[Array, Callable[[Array], Array]]:
        """The environments of these residues (ascending), and how to average over them."""
        rows = np.flatnonzero(np.isin(self.residue, residues))
        return rows, averager(np.searchsorted(residues, self.residue[rows]))


def averager(own: Array) -> Callable[[Array], Array]:
    """Gives the mean of the rows that have each number in ``own``, which leaves none out."""
    if np.array_equal(own, np.arange(len(own))):
        return lambda values: values
    share = (1 / np.bincount(own)[own]).astype(np.float32)
    return sparse.csr_array((share, (own, np.arange(len(own))))).dot


def averaged(terms: TermBlocks, mean: Callable[[Array], Array]) -> TermBlocks:
    return {kind: [mean(block) for block in blocks] for kind, blocks in terms.items()}
