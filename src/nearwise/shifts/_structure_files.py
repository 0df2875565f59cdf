"""Reading structure files: PDB, mmCIF, GRO and PQR."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from nearwise._io.atomic import PathLike
from nearwise._utils.messages import either, import_extra, listing, warn
from nearwise._utils.types import Array
from nearwise.shifts._chemistry import LETTERS, NAMES, RESIDUE_ALIASES, SOLVENT, UNKNOWN
from nearwise.shifts._confidence import origin_of, plddt
from nearwise.shifts._periodic import made_whole
from nearwise.shifts._records import Atom, Model, chain_names, cif_models, gro_models, pdb_models
from nearwise.shifts._structure import LABELS, Structure
from nearwise.shifts._text import read_text

STRUCTURE_FILES = re.compile(r"\.(pdb\w?|ent|cif|mmcif|gro|pqr)(\.gz)?$", re.IGNORECASE)
TRAJECTORY_ENDINGS = (".xtc", ".trr", ".dcd", ".nc", ".ncdf", ".netcdf")

_OTHER_FORMATS = {
    ".bcif": "BinaryCIF",
    ".mmtf": "MMTF",
    ".mol2": "Tripos MOL2",
    ".xml": "PDBML",
    ".tpr": "a GROMACS run input",
    **dict.fromkeys((".crd", ".cor", ".inpcrd", ".rst7"), "a file of CHARMM's or Amber's own"),
    **dict.fromkeys((".psf", ".top", ".prmtop", ".parm7"), "a topology without coordinates"),
}
_ATOM_RECORDS = "ATOM", "HETATM", "ANISOU"
_BACKBONE = {"N", "CA", "C"}
_ATOM_ALIASES = {"OT1": "O", "OC1": "O", "OT2": "OXT", "OC2": "OXT"}
_RESIDUE_ATOM_ALIASES = {("ILE", "CD"): "CD1", ("MET", "SE"): "SD"}
_RESIDUE_ATOM_ALIASES |= {(name, "O1"): "O" for name in NAMES}
_RESIDUE_ATOM_ALIASES |= {(name, "O2"): "OXT" for name in NAMES}
_TWO_LETTERS = ("FE", "ZN", "MG", "MN", "CU", "CL", "BR", "SE")  # no C or N atom is so named
_MOST_OVERLAPS = 5  # pairs of CA atoms within 2 Å


def read_models(path: PathLike, conformer: int | None = None) -> Iterator[Structure]:
    """Each of the file's models, or the one of this number, without hydrogens and solvent."""
    models, origin = _models(path)
    chosen = models if conformer is None else [_numbered(models, conformer, path)]
    structures = ((_structure(model, origin, path)[0], model.box) for model in chosen)
    for at, whole in enumerate(made_whole(structures, origin == "simulation", path)):
        alpha = whole.xyz[(whole.name == "CA") & (whole.parent[whole.owner] != "")]
        if not at and len(KDTree(alpha).query_pairs(2.0)) > _MOST_OVERLAPS:
            warn(
                f"{path}: residues lie on top of each other, so the shifts will be wrong. "
                "Check that the unit is Å, and that MODEL records part the models."
            )
        yield whole


def looks_like_structure(path: Path) -> bool:
    """By its name, even one of a format that is refused; or else by having atoms."""
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    if ending in (*_OTHER_FORMATS, *TRAJECTORY_ENDINGS) or STRUCTURE_FILES.search(path.name):
        return True
    if not path.is_file():
        return path.exists()  # a folder or a pipe
    return bool(re.search(r"^(ATOM  |_atom_site\.)", read_text(path), re.M))


def read_topology(path: PathLike) -> tuple[Structure, Array, int]:
    """The first model, its atoms' positions among all of that model's, and how many those are."""
    models, origin = _models(path)
    model = next(models)
    return *_structure(model, origin, path), len(model.atoms)


def _models(path: PathLike) -> tuple[Iterator[Model], str]:
    """At least one model, and their origin: "experiment", "prediction", "simulation" or ""."""
    ending = Path(str(path).lower().removesuffix(".gz")).suffix
    if ending in _OTHER_FORMATS:
        raise ValueError(
            f"{path} is {_OTHER_FORMATS[ending]}, which is not read. Give PDB, mmCIF, GRO or PQR."
        )
    if ending in TRAJECTORY_ENDINGS:
        raise ValueError(
            f"{path} is a trajectory. Give it as {either('trajectory=', '--trajectory')}, with a "
            "structure that has the same atoms."
        )
    text = read_text(path)
    origin = origin_of(text)
    is_cif = re.match(r"(\s*#.*\n)*+\s*data_", text)
    if ending == ".gro" and not is_cif:
        return gro_models(text, path), "simulation"
    is_cut = _cif_is_cut(text) if is_cif else ending != ".pqr" and _pdb_is_cut(text, path)
    if is_cut:
        raise ValueError(f"{path} is truncated: it stops among its atoms. Fetch it again.")
    if is_cif:
        return cif_models(text, path), origin
    # Simulation programs write their box as a cell without symmetry, and no crystal's SCALE.
    if not origin and re.search(r"^CRYST1.{48} P 1 {3}", text, re.M) and "\nSCALE1" not in text:
        origin = "simulation"
    return pdb_models(text, path, is_pqr=ending == ".pqr"), origin


def _numbered(models: Iterator[Model], number: int, path: PathLike) -> Model:
    others = []
    for model in models:
        if model.number == number:
            return model
        others.append(model.number)
    raise ValueError(f"{path} has no model {number}. Choose from {listing(others, 20)}.")


def _pdb_is_cut(text: str, path: PathLike) -> bool:
    last = text.rstrip().rpartition("\n")[2]
    if not last or not any(own.startswith(last[:6].rstrip()) for own in _ATOM_RECORDS):
        return False
    # A bare list of atoms may have had no END, but a file with a header or with models had one.
    if len(last) < 54 or re.search(r"^(HEADER|MODEL |CRYST1|SEQRES)", text, re.MULTILINE):
        return True
    warn(f"{path} has no END record. Check that it is not truncated.")
    return False


def _cif_is_cut(text: str) -> bool:
    """A cut between two rows leaves valid mmCIF, but the archives close every table with #."""
    archived = re.search(r"^# ?\n(loop_\n)?_(audit_conform|pdbx_database_status)\.", text, re.M)
    return bool(archived) and not text.rstrip().rpartition("\n")[2].startswith("#")


def _structure(model: Model, origin: str, path: PathLike) -> tuple[Structure, Array]:
    """The structure, and its atoms' positions among the model's."""
    found = list(_residues(model.atoms))
    chains = list(dict.fromkeys(label[0] for label, _ in found))
    found.sort(key=lambda entry: (entry[0][-1] == "", chains.index(entry[0][0])))
    if not any(label[-1] in NAMES and atoms.keys() >= _BACKBONE for label, atoms in found):
        raise ValueError(
            f"{path} holds no protein: no amino acid has the atoms N, CA and C. "
            "Give a PDB, mmCIF, GRO or PQR file with a full backbone."
        )
    residues = pd.DataFrame([label for label, _ in found], columns=[*LABELS, "parent"])
    rows = [(at, name, *own) for at, (_, atoms) in enumerate(found) for name, own in atoms.items()]
    owner, name, element, positions = map(np.array, zip(*rows, strict=True))
    xyz = np.array([model.atoms[at].xyz for at in positions])
    if not np.isfinite(xyz).all():
        raise ValueError(f"{path} has a coordinate that is not a number. Correct the file.")
    has_cell = model.box is not None and model.box[0, 0] > 1
    b_factors = np.array([model.atoms[at].b_factor for at in positions])
    residues["plddt"] = plddt(b_factors, owner, origin, has_cell)
    return Structure(str(path), residues, owner, name, element, xyz, model.number), positions


def _residues(atoms: list[Atom]) -> Iterator[tuple[tuple[Any, ...], dict[str, tuple[str, int]]]]:
    """Each residue's label and its heavy atoms. Of two residues at one place, the first."""
    residues: dict[tuple[Any, ...], dict[int, Atom]] = {}
    for at, (atom, chain) in enumerate(zip(atoms, chain_names(atoms), strict=True)):
        if atom.residue.name not in SOLVENT:
            residues.setdefault((chain, *atom.residue[2:]), {})[at] = atom
    for _, ((label, own), *_others) in groupby(residues.items(), lambda entry: entry[0][:3]):
        name = RESIDUE_ALIASES.get(label[3], label[3])
        if heavy := _heavy_atoms(own, name):
            yield (*label[:3], name, name if name in NAMES else _parent(name, heavy)), heavy


def _heavy_atoms(atoms: dict[int, Atom], residue: str) -> dict[str, tuple[str, int]]:
    """By name, each one's element and position, from the location that is most occupied."""
    occupancy, found = {"": np.inf}, dict[str, tuple[str, int]]()
    for atom in atoms.values():
        occupancy.setdefault(atom.location, atom.occupancy)
    for at, atom in sorted(atoms.items(), key=lambda entry: -occupancy[entry[1].location]):
        name = _RESIDUE_ATOM_ALIASES.get((residue, atom.name), atom.name)
        # A standard residue's names tell its elements, whatever the file or their alignment says.
        # Its other atoms are hydrogens, pseudo-atoms and a force field's virtual sites.
        element = name[:1] if residue in NAMES else _element(atom, len(atoms) == 1)
        if element in ("C", "N", "O", "S") or (residue not in NAMES and element not in ("H", "D")):
            found.setdefault(_ATOM_ALIASES.get(name, name), (element, at))
    return found


def _element(atom: Atom, is_alone: bool) -> str:
    """The symbol in the file, or else by the atom's name; "M" for any metal."""
    letters = "".join(filter(str.isalpha, atom.name.upper()))[:2]
    is_pair = letters in _TWO_LETTERS or (is_alone and letters in atom.residue.name)  # an ion
    guess = letters if is_pair else letters[:1]
    element = import_extra("gemmi", "shifts").Element(
        atom.element if atom.element.isalpha() else guess
    )
    return "M" if element.is_metal else str(element.name)


def _parent(name: str, atoms: dict[str, Any]) -> str:
    """The amino acid that a modified one comes from, "UNK" if none is known, "" for a ligand."""
    known = import_extra("gemmi", "shifts").find_tabulated_residue(name)
    if known is not None and known.is_amino_acid():
        letter = known.one_letter_code.upper()
        return NAMES[LETTERS.index(letter)] if letter in LETTERS else UNKNOWN
    return UNKNOWN if atoms.keys() >= _BACKBONE else ""
