"""A training set: the environments of the measured residues, and their shifts."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from nearwise._utils.messages import progress
from nearwise._utils.types import Array
from nearwise.shifts._chemistry import NAMES
from nearwise.shifts._conformers import Conformers
from nearwise.shifts._homologues import Sequences
from nearwise.shifts._pairing import Protein, report_unmatched
from nearwise.shifts._sequences import families
from nearwise.shifts._side_atoms import nucleus_of, side_number
from nearwise.shifts._structure import LABELS

LEAST_CASES = 20
_MOST_MODELS = 5  # of each training structure: every one costs as much memory as a protein
_REPEATS = 0.7  # each of a family's n chains has the weight n to the minus this


class MeasuredShifts(NamedTuple):
    """The measured shifts of one nucleus. Every field but the last is (n_cases,)."""

    residue: Array  # positions in the ensemble's residues
    kind: Array
    chain: Array
    family: Array
    weight: Array
    shift: Array  # for glycine's HA, the mean
    means: Array  # (20,) of each residue type, or NaN if it has no case

    @property
    def secondary(self) -> Array:
        return self.shift - self.means[self.kind]


class TrainingProteins:
    """Each of ``shifts`` has its residue in ``ensemble``, its chain's number and its family."""

    def __init__(self, proteins: Iterable[Protein], side_chains: bool = False) -> None:
        parts, tables, unmatched = [], [], []
        for protein in proteins:
            models = protein.models[:: -(-len(protein.models) // _MOST_MODELS)]
            parts.append(Conformers.of(protein.name, models, protein.chains, side_chains))
            tables.append(protein.shifts)
            unmatched.append(protein.unmatched)
            if len(parts) % 50 == 0:
                progress(f"Measured {len(parts)} structures")
        self.ensemble, self.unmatched = Conformers.joined(parts), report_unmatched(unmatched)
        self.sequences = Sequences.of(self.ensemble.residues)
        places = self.ensemble.residues.reset_index(names="residue").query("repeat == 0")
        table = pd.concat(tables).merge(places, on=["protein_id", *LABELS])
        table["chain"] = self.sequences.chain[table["residue"]]
        table["family"] = families(self.sequences.kinds)[table["chain"]]
        table["nucleus"] = nucleus_of(table)
        table["model"] = table["nucleus"].str.replace("methyl", "side")  # one for each element
        chains = table.groupby(["model", "family"])["chain"].transform("nunique")
        self.shifts = table.assign(weight=chains**-_REPEATS, atom=side_number(table))

    def cases(self, nucleus: str) -> MeasuredShifts:
        rows = self.shifts[self.shifts["nucleus"] == nucleus]
        return _cases(rows, rows.groupby("residue")["shift_ppm"].mean())

    def glycine_gaps(self) -> MeasuredShifts:
        """In place of a shift, the gap between the two α hydrogens."""
        rows = self.shifts[self.shifts["nucleus"] == "HA"]
        values = rows.groupby("residue")["shift_ppm"]
        return _cases(rows, (values.max() - values.min())[values.size() == 2])


def are_enough(shifts: Array | pd.Series) -> bool:
    """Whether there is something to learn from."""
    return len(shifts) >= LEAST_CASES and shifts.min() < shifts.max()


def _cases(rows: pd.DataFrame, values: pd.Series) -> MeasuredShifts:
    """``values`` is by residue."""
    first = rows.groupby("residue")[["kind", "chain", "family", "weight"]].first().loc[values.index]
    means = values.groupby(first["kind"]).mean().reindex(range(len(NAMES)))
    return MeasuredShifts(*map(np.array, (first.index, *map(first.get, first), values, means)))
