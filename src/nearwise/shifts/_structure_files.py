"""Reading structure files: PDB, mmCIF, GRO and PQR."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import is_zipfile

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from nearwise._io.atomic import PathLike
from nearwise._utils.messages import either, import_extra, listing, warn
from nearwise._utils.types import Array
from nearwise.shifts._chemistry import LETTERS, NAMES, RESIDUE_ALIASES, SOLVENT, UNKNOWN
from nearwise.shifts._confidence import origin_of, plddt
from nearwise.shifts._periodic import cell_vectors, made_whole
from nearwise.shifts._records import AtomRecords, gro_models, pdb_models, pqr_as_pdb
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
_BACKBONE = {"N", "CA", "C"}
_ATOM_ALIASES = {"OT1": "O", "OC1": "O", "OT2": "OXT", "OC2": "OXT"}
_RESIDUE_ATOM_ALIASES = {("ILE", "CD"): "CD1", ("MET", "SE"): "SD"}
_RESIDUE_ATOM_ALIASES |= {(name, "O1"): "O" for name in NAMES}
_RESIDUE_ATOM_ALIASES |= {(name, "O2"): "OXT" for name in NAMES}
_MOST_OVERLAPS = 5  # pairs of CA atoms within 2 Å


class _Model(NamedTuple):
    number: int
    parse: Callable[[], Any]  # gives gemmi's model
    box: Array | None
    origin: str  # "experiment", "prediction", "simulation" or ""


def read_models(path: PathLike, conformer: int | None = None) -> Iterator[Structure]:
    """Each of the file's models, or the one of this number, without hydrogens and solvent."""
    numbers, found, wrapped = [], False, False
    for model in _models(path):
        numbers.append(model.number)
        if conformer in (None, model.number):
            structure = _flatten(model.parse(), model, str(path))[0]
            whole = made_whole(structure, model.box, model.origin == "simulation")
            if whole is not structure and not wrapped:
                wrapped = True
                warn(f"{path} is wrapped across its periodic box. It was made whole.")
            if not found:
                found = True
                _warn_of_overlaps(whole)
            yield whole
    if not numbers:
        raise _no_protein(path)
    if not found:
        raise ValueError(f"{path} has no model {conformer}. Choose from {listing(numbers, 20)}.")


def looks_like_structure(path: Path) -> bool:
    """By its name, even one of a format that is refused; or else by having atoms."""
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    if ending in (*_OTHER_FORMATS, *TRAJECTORY_ENDINGS) or STRUCTURE_FILES.search(path.name):
        return not is_zipfile(path)
    if not path.is_file() or is_zipfile(path) or ending == ".nw":
        return path.exists() and not path.is_file()  # a folder or a pipe
    return bool(re.search(r"^(ATOM  |_atom_site\.)", read_text(path), re.M))


def read_topology(path: PathLike) -> tuple[Structure, Array, int]:
    """The first model, its atoms' positions among all of that model's, and how many those are."""
    if (model := next(_models(path), None)) is None:
        raise _no_protein(path)
    parsed = model.parse()
    serials = np.sort([each.atom.serial for each in parsed.all()])
    structure, kept = _flatten(parsed, model, str(path))
    return structure, np.searchsorted(serials, kept), len(serials)


def _models(path: PathLike) -> Iterator[_Model]:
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
    if re.match(r"(\s*#.*\n)*+\s*data_", text):
        yield from _cif_models(text, origin, path)
        return
    if ending == ".gro":
        models, origin = gro_models(text, path), "simulation"
    elif ending == ".pqr":
        models = pdb_models(pqr_as_pdb(text, path), path)
    elif _pdb_is_cut(text, path):
        raise _truncated(path)
    else:
        models = pdb_models(text, path)
    # Simulation programs write their box as a cell without symmetry, and no crystal's SCALE.
    if not origin and re.search(r"^CRYST1.{48} P 1 {3}", text, re.M) and "\nSCALE1" not in text:
        origin = "simulation"
    for records in models:
        yield _Model(records.number, partial(_parsed, records, path), records.box, origin)


def _parsed(records: AtomRecords, path: PathLike) -> Any:
    try:
        parsed = import_extra("gemmi", "shifts").read_pdb_string(records.text())
    except (RuntimeError, ValueError) as error:
        raise _damaged(path, error) from None
    parsed.merge_chain_parts()
    return parsed[0]


def _cif_models(text: str, origin: str, path: PathLike) -> Iterator[_Model]:
    gemmi = import_extra("gemmi", "shifts")
    if _cif_is_cut(text, path):
        raise _truncated(path)
    try:
        parsed = gemmi.make_structure_from_block(gemmi.cif.read_string(text)[0])
    except (RuntimeError, ValueError) as error:
        raise _damaged(path, error) from None
    parsed.merge_chain_parts()
    for at, model in enumerate(parsed):
        box = cell_vectors(*parsed.cell.parameters)
        yield _Model(model.num, partial(parsed.__getitem__, at), box, origin)


def _truncated(path: PathLike) -> ValueError:
    return ValueError(f"{path} is truncated: it stops among its atoms. Fetch it again.")


def _damaged(path: PathLike, error: Exception) -> ValueError:
    reason = " ".join(str(error).split())[:120]
    return ValueError(f"{path} is truncated, damaged or not a structure ({reason}).")


def _no_protein(path: PathLike) -> ValueError:
    return ValueError(
        f"{path} holds no protein: no amino acid has the atoms N, CA and C. "
        "Give a PDB, mmCIF, GRO or PQR file with a full backbone."
    )


def _warn_of_overlaps(structure: Structure) -> None:
    alpha = structure.atom("CA")
    if len(KDTree(alpha[~np.isnan(alpha[:, 0])]).query_pairs(2.0)) > _MOST_OVERLAPS:
        warn(
            f"{structure.source}: residues lie on top of each other, so the shifts will be wrong. "
            "Check that the unit is Å, and that MODEL records part the models."
        )


def _last_line(text: str) -> str:
    return text.rstrip().rpartition("\n")[2]


def _pdb_is_cut(text: str, path: PathLike) -> bool:
    last = _last_line(text)
    if not last or not any(
        record.startswith(last[:6].rstrip()) for record in ("ATOM", "HETATM", "ANISOU")
    ):
        return False
    # A bare list of atoms may have had no END, but a file with a header or with models had one.
    if len(last) < 54 or re.search(r"^(HEADER|MODEL |CRYST1|SEQRES)", text, re.MULTILINE):
        return True
    warn(f"{path} has no END record. Check that it is not truncated.")
    return False


def _cif_is_cut(text: str, path: PathLike) -> bool:
    """A cut between two rows leaves valid mmCIF, but the archives close every table with #."""
    archived = re.search(r"^# ?\n(loop_\n)?_(audit_conform|pdbx_database_status)\.", text, re.M)
    return bool(archived) and not _last_line(text).startswith("#")


def _flatten(parsed: Any, model: _Model, source: str) -> tuple[Structure, Array]:
    """The structure, and its atoms' serial numbers."""
    found = [entry for chain in parsed for entry in _residues(chain)]
    chains = list(dict.fromkeys(label[0] for label, _ in found))
    found.sort(key=lambda entry: (entry[0][-1] == "", chains.index(entry[0][0])))
    if not any(label[-1] in NAMES and atoms.keys() >= _BACKBONE for label, atoms in found):
        raise _no_protein(source)
    residues = pd.DataFrame([label for label, _ in found], columns=[*LABELS, "parent"])
    atoms = [atom for _, named in found for atom in named.values()]
    xyz = np.array([atom.pos.tolist() for atom in atoms])
    if not np.isfinite(xyz).all():
        raise ValueError(f"{source} has a coordinate that is not a number. Correct the file.")
    owner = np.repeat(np.arange(len(found)), [len(named) for _, named in found])
    name = np.array([name for _, named in found for name in named])
    # A standard residue's names tell its elements, whatever the file or their alignment says.
    element = name.astype("U1").astype("U2")
    for at in np.flatnonzero(~residues["res_name"].isin(NAMES).to_numpy()[owner]):
        element[at] = "M" if atoms[at].element.is_metal else atoms[at].element.name
    has_cell = model.box is not None and model.box[0, 0] > 1
    b_factors = np.array([atom.b_iso for atom in atoms])
    residues["plddt"] = plddt(b_factors, owner, model.origin, has_cell)
    structure = Structure(source, residues, owner, name, element, xyz, model.number)
    return structure, np.array([atom.serial for atom in atoms])


def _residues(chain: Any) -> Iterator[tuple[tuple[Any, ...], dict[str, Any]]]:
    """Each residue's label and its atoms by name. Of two residues at one place, the first."""
    for residue in chain.first_conformer():
        if residue.name in SOLVENT:
            continue
        name = RESIDUE_ALIASES.get(residue.name, residue.name)
        if atoms := _main_location(residue, name):
            parent = name if name in NAMES else _parent(name, atoms)
            place = residue.seqid.num, residue.seqid.icode.strip()
            yield (residue.segment or chain.name, *place, name, parent), atoms


def _main_location(residue: Any, name: str) -> dict[str, Any]:
    """The heavy atoms by name, from the alternate location that is most occupied."""
    heavy = [atom for atom in residue if not atom.is_hydrogen()]
    occupancy: dict[str, float] = {}
    for atom in heavy:
        if atom.has_altloc():
            occupancy.setdefault(atom.altloc, atom.occ)
    atoms: dict[str, Any] = {}
    for atom in sorted(heavy, key=lambda atom: -occupancy.get(atom.altloc, np.inf)):
        label = _RESIDUE_ATOM_ALIASES.get((name, atom.name), atom.name)
        # The rest are hydrogens, pseudo-atoms and a force field's virtual sites.
        if name not in NAMES or label.startswith(("C", "N", "O", "S")):
            atoms.setdefault(_ATOM_ALIASES.get(label, label), atom)
    return atoms


def _parent(name: str, atoms: dict[str, Any]) -> str:
    """The amino acid that a modified one comes from, "UNK" if none is known, "" for a ligand."""
    known = import_extra("gemmi", "shifts").find_tabulated_residue(name)
    if known is not None and known.is_amino_acid():
        letter = known.one_letter_code.upper()
        return NAMES[LETTERS.index(letter)] if letter in LETTERS else UNKNOWN
    return UNKNOWN if atoms.keys() >= _BACKBONE else ""
