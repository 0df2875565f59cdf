"""A training set: the environments of the measured residues, and their shifts."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from nearwise._utils.messages import progress
from nearwise._utils.types import Array
from nearwise.shifts._chemistry import NAMES
from nearwise.shifts._conformers import Conformers
from nearwise.shifts._measured import Shifts
from nearwise.shifts._pairing import Structures, matched_proteins, report_unmatched
from nearwise.shifts._sequences import families
from nearwise.shifts._side_atoms import nucleus_of, side_number
from nearwise.shifts._structure import LABELS
from nearwise.shifts._text import Skipped

MOST_MODELS = 5  # of each training structure: every one costs as much memory as a protein
_REPEATS = 0.7  # each of a family's n chains has the weight n to the minus this


class MeasuredShifts(NamedTuple):
    """The measured shifts of one nucleus. Every field is (n_cases,)."""

    residue: Array  # positions in the ensemble's residues
    kind: Array
    shift: Array  # for glycine's HA, the mean
    gap: Array  # between glycine's two HA, or NaN
    chain: Array
    family: Array
    weight: Array

    def take(self, rows: Array) -> "MeasuredShifts":
        return MeasuredShifts(*(field[rows] for field in self))


@dataclass
class TrainingProteins:
    ensemble: Conformers
    shifts: pd.DataFrame  # residue, atom, nucleus, shift_ppm, kind, number (of the chain), family
    unmatched: pd.DataFrame

    @classmethod
    def read(
        cls,
        structures: Structures,
        shifts: Shifts,
        conformer: int | None,
        skipped: Skipped,
        side_chains: bool = False,
    ) -> Self:
        parts: list[Conformers] = []
        tables, unmatched, sequences = [], [], []
        n_residues = 0
        for protein in matched_proteins(structures, shifts, None, conformer, skipped, side_chains):
            unmatched.append(protein.unmatched)
            models = protein.models[:: -(-len(protein.models) // MOST_MODELS)]
            for chain, rows in protein.shifts.groupby("chain", sort=False):
                part = Conformers.of_chain(protein.name, models, chain, side_chains)
                places = part.residues[LABELS].assign(residue=part.residues.index + n_residues)
                places = places.drop_duplicates(LABELS)
                tables.append(rows.merge(places).assign(number=len(parts)))
                sequences.append(models[0].kind[models[0].rows(chain)])
                parts.append(part)
                n_residues += len(part.residues)
            if len(unmatched) % 50 == 0:
                progress(f"Measured {len(unmatched)} structures")
        table = pd.concat(tables, ignore_index=True)
        table = table.assign(
            nucleus=nucleus_of(table),
            kind=pd.Index(NAMES).get_indexer(table["res_name"]),
            family=families(sequences)[table["number"]],
        )
        return cls(Conformers.joined(parts), table, report_unmatched(unmatched))

    def cases(self, nucleus: str) -> MeasuredShifts:
        residues = self.shifts[self.shifts["nucleus"] == nucleus].groupby("residue")
        first, values = residues[["kind", "number", "family"]].first(), residues["shift_ppm"]
        columns = (
            first.index,
            first["kind"],
            values.mean(),
            (values.max() - values.min()).where(values.size() == 2),
            first["number"],
            first["family"],
            first.groupby("family")["number"].transform("nunique") ** -_REPEATS,
        )
        return MeasuredShifts(*map(np.asarray, columns))

    def side_cases(self, element: str) -> pd.DataFrame:
        """The shifts of H or C, with each atom as its position in ``SIDE_ATOMS``, and a weight."""
        rows = self.shifts[self.shifts["nucleus"].str.endswith(f" {element}")]
        return rows[["residue", "nucleus", "shift_ppm", "number", "family"]].assign(
            atom=side_number(rows),
            weight=rows.groupby("family")["number"].transform("nunique") ** -_REPEATS,
        )
