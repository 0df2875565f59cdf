"""The residues of chains, each measured in one model or in several."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise._utils.types import Array
from nearwise.shifts._environments import Environments, measure
from nearwise.shifts._structure import LABELS, Structure
from nearwise.shifts._terms import Features, TermBlocks


@dataclass
class Conformers:
    residues: pd.DataFrame  # protein_id, chain, res_num, ins_code, res_name, kind; fault, or ""
    environments: Environments  # a row for each residue in each model
    residue: Array  # (n_environments,) each one's position in residues, or -1 if it has a fault

    @classmethod
    def of_chain(cls, protein_id: str, models: list[Structure], chain: str) -> Self:
        """A residue that is whole in any of the models has no fault."""
        models = [model for model in models if chain in model.chains()]
        tables = []
        for model in models:
            table = model.residues[LABELS].assign(kind=model.kind, fault=model.faults())
            table = table.iloc[model.rows(chain)]
            tables.append(table.assign(repeat=table.groupby(LABELS).cumcount()))
        table = pd.concat(tables, ignore_index=True)
        same = table.groupby([*LABELS, "repeat"], sort=False)
        residues = same.agg(kind=("kind", "first"), fault=("fault", "min")).reset_index()
        return cls(
            residues.drop(columns="repeat").assign(protein_id=protein_id),
            Environments.joined([measure(model, chain) for model in models]),
            np.where(table["fault"] == "", same.ngroup(), -1),
        )

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        starts = np.cumsum([0, *(len(part.residues) for part in parts[:-1])])
        shifted = zip((part.residue for part in parts), starts, strict=True)
        return cls(
            pd.concat([part.residues for part in parts], ignore_index=True),
            Environments.joined([part.environments for part in parts]),
            np.concatenate([np.where(own < 0, -1, own + start) for own, start in shifted]),
        )

    def features(self, residues: Array, nucleus: str) -> tuple[Features, Callable[[Array], Array]]:
        """The features of these residues (ascending) in every model, and how to average them."""
        rows = np.flatnonzero(np.isin(self.residue, residues))
        own = np.searchsorted(residues, self.residue[rows])
        features = Features(self.environments, rows, nucleus)
        if np.array_equal(own, np.arange(len(residues))):
            return features, lambda values: values
        share = (1 / np.bincount(own)[own]).astype(np.float32)
        return features, sparse.csr_array((share, (own, np.arange(len(rows))))).dot


def averaged(terms: TermBlocks, mean: Callable[[Array], Array]) -> TermBlocks:
    return {kind: [mean(block) for block in blocks] for kind, blocks in terms.items()}
