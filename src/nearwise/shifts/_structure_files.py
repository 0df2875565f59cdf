"""Reading PDB and mmCIF files."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from nearwise._io.atomic import PathLike
from nearwise._utils.messages import import_extra, listing, warn
from nearwise.shifts._chemistry import LETTERS, NAMES, RESIDUE_ALIASES, SOLVENT, UNKNOWN
from nearwise.shifts._structure import LABELS, Structure
from nearwise.shifts._text import read_text

STRUCTURE_FILES = re.compile(r"\.(pdb\w?|ent|cif|mmcif)(\.gz)?$", re.IGNORECASE)

_BACKBONE = {"N", "CA", "C"}
_ATOM_ALIASES = {"OT1": "O", "OC1": "O", "OT2": "OXT", "OC2": "OXT"}
_RESIDUE_ATOM_ALIASES = {("ILE", "CD"): "CD1", ("MET", "SE"): "SD"}


def read_models(path: PathLike, conformer: int | None = None) -> Iterator[Structure]:
    """Each of the file's models, or the one of this number, without hydrogens and solvent."""
    parsed = _parse(path)
    chosen = [each for each in parsed if conformer in (None, each.num)]
    if not chosen and len(parsed):
        numbers = listing((each.num for each in parsed), 20)
        raise ValueError(f"{path} has no model {conformer}. Choose from {numbers}.")
    for each in chosen or [[]]:
        yield _flatten(each, str(path))


def _parse(path: PathLike) -> Any:
    gemmi = import_extra("gemmi", "shifts")
    text = read_text(path)
    is_cif = re.match(r"(\s*#.*\n)*+\s*data_", text)
    if (_cif_is_cut if is_cif else _pdb_is_cut)(text, path):
        raise ValueError(f"{path} is truncated: it stops among its atoms. Fetch it again.")
    try:
        if is_cif:
            parsed = gemmi.make_structure_from_block(gemmi.cif.read_string(text)[0])
        else:
            # Columns 79 on hold other things than a charge in many programs' files, and gemmi
            # stops at an ANISOU record that follows no atom.
            records = re.findall(r"^(?:ATOM|HETATM|MODEL|ENDMDL|TER).{0,78}", text, re.MULTILINE)
            parsed = gemmi.read_pdb_string("\n".join(records), max_line_length=78)
    except (RuntimeError, ValueError) as error:
        reason = " ".join(str(error).split())[:120]
        raise ValueError(f"{path} is truncated, damaged or not a structure ({reason}).") from None
    parsed.merge_chain_parts()
    parsed.remove_hydrogens()
    return parsed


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


def _flatten(model: Any, source: str) -> Structure:
    found = [entry for chain in model for entry in _residues(chain)]
    found.sort(key=lambda entry: entry[0][-1] == "")
    if not any(label[-1] in NAMES and atoms.keys() >= _BACKBONE for label, atoms in found):
        raise ValueError(
            f"{source} holds no protein: no amino acid has the atoms N, CA and C. "
            "Give a PDB or mmCIF file with a full backbone."
        )
    labels = [label for label, _ in found]
    atoms = [atom for _, named in found for atom in named.values()]
    xyz = np.array([atom.pos.tolist() for atom in atoms])
    if not np.isfinite(xyz).all():
        raise ValueError(f"{source} has a coordinate that is not a number. Correct the file.")
    return Structure(
        source,
        pd.DataFrame(labels, columns=[*LABELS, "parent"]),
        np.repeat(np.arange(len(found)), [len(named) for _, named in found]),
        np.array([name for _, named in found for name in named]),
        np.array(["M" if atom.element.is_metal else atom.element.name for atom in atoms]),
        xyz,
    )


def _residues(chain: Any) -> Iterator[tuple[tuple[Any, ...], dict[str, Any]]]:
    """Each residue's label and its atoms by name. Of two residues at one place, the first."""
    for residue in chain.first_conformer():
        if residue.name in SOLVENT:
            continue
        name = RESIDUE_ALIASES.get(residue.name, residue.name)
        if atoms := _main_location(residue, name):
            parent = name if name in NAMES else _parent(name, atoms)
            yield (chain.name, residue.seqid.num, residue.seqid.icode.strip(), name, parent), atoms


def _main_location(residue: Any, name: str) -> dict[str, Any]:
    """The heavy atoms by name, from the alternate location that is most occupied."""
    occupancy: dict[str, float] = {}
    for atom in residue:
        if atom.has_altloc():
            occupancy.setdefault(atom.altloc, atom.occ)
    atoms: dict[str, Any] = {}
    for atom in sorted(residue, key=lambda atom: -occupancy.get(atom.altloc, np.inf)):
        label = _RESIDUE_ATOM_ALIASES.get((name, atom.name), atom.name)
        # Without an element column, old names such as 1HB and HG11 pass for other elements.
        if name not in NAMES or not label.lstrip("0123456789").startswith(("H", "D", "Q")):
            atoms.setdefault(_ATOM_ALIASES.get(label, label), atom)
    return atoms


def _parent(name: str, atoms: dict[str, Any]) -> str:
    """The amino acid that a modified one comes from, "UNK" if none is known, "" for a ligand."""
    known = import_extra("gemmi", "shifts").find_tabulated_residue(name)
    if known is not None and known.is_amino_acid():
        letter = known.one_letter_code.upper()
        return NAMES[LETTERS.index(letter)] if letter in LETTERS else UNKNOWN
    return UNKNOWN if atoms.keys() >= _BACKBONE else ""
