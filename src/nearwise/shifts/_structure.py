"""One model of a structure, as arrays of residues and heavy atoms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from nearwise._utils.messages import listing
from nearwise._utils.types import Array
from nearwise.shifts._chemistry import NAMES

LONGEST_PEPTIDE_BOND = 2.0  # Å

LABELS = ["chain", "res_num", "ins_code", "res_name"]


@dataclass(frozen=True)
class Structure:
    """The amino acids come first, chain by chain, and the ligands after them."""

    source: str  # the file, for messages
    # chain, res_num, ins_code, res_name; parent, which is "" for a ligand; plddt, or NaN
    residues: pd.DataFrame
    owner: Array  # (n_atoms,) positions in residues, ascending
    name: Array  # (n_atoms,)
    element: Array  # (n_atoms,) symbols; "M" for any metal
    xyz: Array  # (n_atoms, 3) in Å
    number: int = 1  # of the model or the frame

    @cached_property
    def parent(self) -> Array:
        """Each residue's standard amino acid, "UNK" if it has none, or "" for a ligand."""
        return self.residues["parent"].to_numpy(str)

    @cached_property
    def kind(self) -> Array:
        """Each residue's position in ``NAMES``, or -1."""
        return pd.Index(NAMES).get_indexer(self.parent)

    @cached_property
    def chain(self) -> Array:
        return self.residues["chain"].to_numpy(str)

    @cached_property
    def segment(self) -> Array:
        """A number for each unbroken run of residues. Bonds decide, and the numbering does not."""
        gap = np.linalg.norm(self.atom("N")[1:] - self.atom("C")[:-1], axis=1)
        bonded = (gap < LONGEST_PEPTIDE_BOND) & (self.chain[1:] == self.chain[:-1])
        return np.concatenate([[0], np.cumsum(~bonded)])

    def atom(self, *names: str) -> Array:
        """(n_residues, 3): each amino acid's atom of one of these names, or NaN."""
        found = np.flatnonzero(np.isin(self.name, names))
        xyz = np.full((len(self.residues), 3), np.nan)
        xyz[self.owner[found]] = self.xyz[found]
        xyz[self.parent == ""] = np.nan
        return xyz

    def along(self, values: Array, step: int, fill: float = np.nan) -> Array:
        """For each residue the value ``step`` residues on, or ``fill`` past an end or a gap."""
        other = np.arange(len(values)) + step
        inside = np.clip(other, 0, len(values) - 1)
        moved = values[inside]
        moved[(other != inside) | (self.segment[inside] != self.segment)] = fill
        return moved

    def apart(self, ours: Array, theirs: Array) -> Array:
        """How many residues on from each of ours theirs lies; 99 if not in its segment."""
        return np.where(self.segment[ours] == self.segment[theirs], theirs - ours, 99)

    def only(self, kept: Array) -> "Structure":
        """The residues that the mask (n_residues,) marks."""
        atoms = kept[self.owner]
        residues = self.residues[kept].reset_index(drop=True)
        owner = (np.cumsum(kept) - 1)[self.owner[atoms]]
        columns = self.name[atoms], self.element[atoms], self.xyz[atoms]
        return Structure(self.source, residues, owner, *columns, self.number)

    @cached_property
    def faults(self) -> Array:
        """(n_residues,): why each amino acid has no shifts to learn or predict, or ""."""
        backbone = np.hstack([self.atom(name) for name in ("N", "CA", "C")])
        reasons = {
            "not a standard amino acid": ~self.residues["res_name"].isin(NAMES).to_numpy(),
            "no N, CA or C atom": np.isnan(backbone).any(axis=1),
            "bonded to no other residue": np.bincount(self.segment)[self.segment] == 1,
        }
        return np.select(list(reasons.values()), list(reasons), "")

    def chains(self) -> list[str]:
        """The names of the protein chains."""
        return list(dict.fromkeys(self.chain[self.parent != ""].tolist()))

    def rows(self, chain: str) -> Array:
        """Positions of a chain's amino acids."""
        if chain not in self.chains():
            raise ValueError(
                f"{self.source} has no protein chain {chain!r}. Choose from "
                f"{listing(self.chains(), 12)}."
            )
        return np.flatnonzero((self.parent != "") & (self.chain == chain))


def residue_names(residues: pd.DataFrame) -> list[str]:
    """Such as "A ALA 52B", for messages."""
    labels = residues[LABELS].itertuples(index=False)
    return [f"{chain} {name} {number}{code}".strip() for chain, number, code, name in labels]
