"""The hydrogens and carbons of side chains: what each is bonded to, and the names they go by."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from nearwise._utils.types import Array
from nearwise.shifts._chemistry import ATOMS, NUCLEI

# Chains of bonded atoms. A number after a colon counts the hydrogens whose shifts are predicted.
_BENZENE = "CA CB:2 CG CD1:1 CE1:1 CZ{} CE2:1 CD2:1 CG"
_BONDS = {
    "ALA": "N CA CB:3",
    "ARG": "CA CB:2 CG:2 CD:2 NE:1 CZ NH1",
    "ASN": "CA CB:2 CG ND2:2",
    "ASP": "CA CB:2 CG OD1",
    "CYS": "CA CB:2 SG",
    "GLN": "CA CB:2 CG:2 CD NE2:2",
    "GLU": "CA CB:2 CG:2 CD OE1",
    "HIS": "CA CB:2 CG ND1 CE1:1 NE2 CD2:1 CG",
    "ILE": "CA CB:1 CG1:2 CD1:3, CB CG2:3",
    "LEU": "CA CB:2 CG:1 CD1:3, CG CD2:3",
    "LYS": "CA CB:2 CG:2 CD:2 CE:2 NZ:3",
    "MET": "CA CB:2 CG:2 SD CE:3",
    "PHE": _BENZENE.format(":1"),
    "PRO": "CA CB:2 CG:2 CD:2 N",
    "SER": "CA CB:2 OG",
    "THR": "CA CB:1 OG1, CB CG2:3",
    "TRP": "CA CB:2 CG CD1:1 NE1:1 CE2 CZ2:1 CH2:1 CZ3:1 CE3:1 CD2 CG, CD2 CE2",
    "TYR": _BENZENE.format(""),
    "VAL": "CA CB:1 CG1:3, CB CG2:3",
}
SIDE_NUCLEI = ("methyl H", "methyl C", "side H", "side C")
ALL_NUCLEI = (*NUCLEI, *SIDE_NUCLEI)


class SideAtom(NamedTuple):
    """A carbon, a hydrogen, or the three hydrogens of a methyl or ammonium group."""

    residue: str
    name: str
    shape: str  # "C", "H", "CH2", "NH2" or "H3"
    heavy: str  # itself, or the atom that bears it
    bonded: tuple[str, ...]  # to that one: first the atom nearer the backbone
    behind: str  # the atom before that one
    methyl: bool

    @property
    def nucleus(self) -> str:
        return f"{'methyl' if self.methyl else 'side'} {self.name[0]}"


def _atoms_of(residue: str, paths: str) -> Iterator[SideAtom]:
    bonded: dict[str, list[str]] = {"CA": ["N"]}
    hydrogens = dict(cell.split(":") for cell in paths.replace(",", "").split() if ":" in cell)
    for path in paths.split(","):
        names = [cell.partition(":")[0] for cell in path.split()]
        for at in range(1, len(names)):
            bonded.setdefault(names[at - 1], []).append(names[at])
            bonded.setdefault(names[at], []).append(names[at - 1])
    for heavy, others in bonded.items():
        count, name = int(hydrogens.get(heavy, 0)), "H" + heavy[1:]
        place = heavy, tuple(others), bonded.get(others[0], [""])[0], count == 3 and heavy[0] == "C"
        if heavy[0] == "C" and heavy not in ATOMS:
            yield SideAtom(residue, heavy, "C", *place)
        if count == 2:
            for end in "23" if heavy[0] == "C" else "12":
                yield SideAtom(residue, name + end, heavy[0] + "H2", *place)
        elif count:
            yield SideAtom(residue, name, "H" if count == 1 else "H3", *place)


# A stored model numbers the atoms in this order.
SIDE_ATOMS = tuple(atom for item in _BONDS.items() for atom in _atoms_of(*item))
_NUMBERS = {atom[:2]: at for at, atom in enumerate(SIDE_ATOMS)}


def _partner(atom: SideAtom) -> int:
    twins = atom.shape in ("CH2", "NH2") or (atom.residue in ("LEU", "VAL") and atom.methyl)
    twins |= atom.residue in ("PHE", "TYR") and atom.name[1] in "DE"
    others = (_NUMBERS.get((atom.residue, atom.name[:-1] + end), -1) for end in "123")
    own = _NUMBERS[atom[:2]]
    return next(at for at in others if at not in (-1, own)) if twins else own


# The other of two atoms that an assignment seldom tells apart, or the atom itself.
PARTNER = np.array([_partner(atom) for atom in SIDE_ATOMS])
PAIR = np.minimum(np.arange(len(PARTNER)), PARTNER)  # the first of the two
PAIRED = np.arange(len(PARTNER)) != PARTNER
# Flips of the ring give the two one shift.
FLIPPING = PAIRED & np.array([a.residue in ("PHE", "TYR") and a.heavy != "CB" for a in SIDE_ATOMS])


def _aliases() -> dict[tuple[str, str], tuple[str, ...]]:
    """The names of NEF, X-PLOR, CYANA and old PDB files, each with the atoms that it stands for."""
    found: dict[tuple[str, str], tuple[str, ...]] = {}
    for atom, partner in zip(SIDE_ATOMS, PARTNER, strict=True):
        name, other = atom.name, SIDE_ATOMS[partner].name
        stem, both = name[:-1], tuple(sorted({name, other}))
        spellings = [name, stem + "XY"[name > other]] if other != name else [name]
        if atom.shape == "H3":
            spellings += [own + end for own in spellings for end in "123%*#XY"]
            spellings += [start + name[1:] for start in ("M", "Q", "1H", "2H", "3H")]
        elif atom.shape in ("CH2", "NH2"):
            spellings += [f"{1 + (name > other)}{stem}", stem + name[-1].replace("3", "1")]
        found |= {(atom.residue, own): (name,) for own in spellings}
        if other != name:
            wild = [stem + end for end in ("", "%", "*", "#")]
            wild += [start + stem[1:] for start in ("Q", "QQ") if stem[0] == "H"]
            found |= {(atom.residue, own): both for own in wild}
    return found


ALIASES = _aliases()


def side_number(rows: pd.DataFrame) -> Array:
    """Each row's position in ``SIDE_ATOMS``, by its res_name and atom, or -1."""
    keys = zip(rows["res_name"].tolist(), rows["atom"].tolist(), strict=True)
    return np.array([_NUMBERS.get(key, -1) for key in keys], int)


def nucleus_of(rows: pd.DataFrame) -> pd.Series:
    """Each row's entry of ``ALL_NUCLEI``, or "" for an atom that is never predicted."""
    side = np.array([*(atom.nucleus for atom in SIDE_ATOMS), ""])[side_number(rows)]
    atom = rows["atom"].replace({"HA2": "HA", "HA3": "HA"})
    return atom.where(atom.isin(NUCLEI), side)
