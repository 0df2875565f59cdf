"""The atoms of PDB, mmCIF, GRO and PQR files, model by model.

Simulation programs bend the PDB's rules: names lie flush left, residue names have four letters, the
element is missing, and chains are told apart by a segment ID or only by their numbering.
"""

import re
import string
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from nearwise._io.atomic import PathLike
from nearwise._utils.messages import import_extra
from nearwise._utils.types import Array
from nearwise.shifts._chemistry import RESIDUE_ALIASES, SOLVENT
from nearwise.shifts._periodic import cell_vectors

_CHAIN_NAMES = string.ascii_uppercase + string.ascii_lowercase + string.digits
_FOUR_LETTERS = {name for name in (*SOLVENT, *RESIDUE_ALIASES) if len(name) == 4}
_PQR = re.compile(
    r"(?:ATOM|HETATM)\s*\d+\s+(\S{1,4})\s*(\S{1,4})\s+([A-Za-z]|\d(?=\s+-?\d+[A-Za-z]?\s))?"
    r"\s*(-?\d+)([A-Za-z]?)\s+" + r"\s*(-?\d*\.\d+)" * 5
)


class Residue(NamedTuple):
    chain: str
    segment: str
    number: int
    code: str  # of an insertion
    name: str


class Atom(NamedTuple):
    name: str
    residue: Residue
    xyz: Sequence[float]  # in Å
    element: str = ""
    location: str = ""  # if it has alternate ones
    occupancy: float = 1.0
    b_factor: float = 0.0


class Model(NamedTuple):
    number: int
    atoms: list[Atom]  # all of them, in the file's order
    box: Array | None  # (3, 3): the cell's vectors in Å


def pdb_models(text: str, path: PathLike, is_pqr: bool) -> Iterator[Model]:
    """A model ends at ENDMDL, or at an END after which the same atoms start again."""
    model, box, marks = Model(0, [], None), None, ""  # marks: MODEL and END since the last atom
    for found in re.finditer(r"^(?:ATOM|HETATM|MODEL|END|CRYST1).*", text, re.MULTILINE):
        line = found[0]
        if line.startswith("CRYST1"):
            sizes = [_number(line[a:b]) for a, b in pairwise((6, 15, 24, 33, 40, 47, 54))]
            box = cell_vectors(*sizes)
        elif line.startswith(("MODEL", "END")):
            marks += line
        else:
            try:
                atom = _pqr_atom(line) if is_pqr else _pdb_atom(line)
            except ValueError:
                raise ValueError(
                    f"{path} is truncated or damaged: a line reads {line!r}."
                ) from None
            is_first = not model.atoms or (marks and atom[:2] == model.atoms[0][:2])
            if is_first or "MODEL" in marks or "ENDMDL" in marks:
                if model.atoms:
                    yield model
                given = re.findall(r"MODEL\s*(\d+)", marks)
                model = Model(int(given[-1]) if given else model.number + 1, [], box)
            model.atoms.append(atom)
            marks = ""
    yield model


def gro_models(text: str, path: PathLike) -> Iterator[Model]:
    """GROMACS's frames: a title, a count, the atoms in nm, and the box."""
    lines, start, number = text.rstrip().split("\n"), 0, 0
    while start < len(lines):
        try:
            end = start + 2 + max(int(lines[start + 1]), 1)
            rows, sides = lines[start + 2 : end], list(map(float, lines[end].split()))
            width = rows[0].index(".", rows[0].index(".", 20) + 1) - rows[0].index(".", 20)
            atoms = [_gro_atom(line, width) for line in rows]
            box = 10 * np.array([*sides, *[0] * 6])[[[0, 3, 4], [5, 1, 6], [7, 8, 2]]]
        except (ValueError, IndexError):
            raise ValueError(
                f"{path} is truncated or is not a GRO file, in the frame from line {start + 1}."
            ) from None
        start, number = end + 1, number + 1
        yield Model(number, atoms, box)


def cif_models(text: str, path: PathLike) -> Iterator[Model]:
    gemmi = import_extra("gemmi", "shifts")
    try:
        parsed = gemmi.make_structure_from_block(gemmi.cif.read_string(text)[0])
    except (RuntimeError, ValueError) as error:
        reason = " ".join(str(error).split())[:120]
        raise ValueError(f"{path} is truncated, damaged or not a structure ({reason}).") from None
    for model in parsed or [gemmi.Model(1)]:
        atoms = []
        for chain in model:
            for own in chain:
                residue = Residue(chain.name, "", own.seqid.num, own.seqid.icode.strip(), own.name)
                for atom in own:
                    rest = atom.element.name, atom.altloc.strip("\0"), atom.occ, atom.b_iso
                    atoms.append(Atom(atom.name, residue, atom.pos.tolist(), *rest))
        yield Model(model.num, atoms, cell_vectors(*parsed.cell.parameters))


def chain_names(atoms: list[Atom]) -> list[str]:
    """Each atom's chain. Where chains share an ID, their segments or free letters name them."""
    # A part is a chain ID, a segment ID, and how often their numbering has started again.
    places: dict[tuple[str, str, int], set[object]] = defaultdict(set)
    restarts, parts, part, last = Counter[tuple[str, str]](), [], ("", "", 0), None
    for residue, group in groupby(atoms, lambda atom: atom.residue):
        run = list(group)
        alpha = next((atom for atom in run if atom.name == "CA"), None)
        if alpha and len(run) > 1 and residue.name not in SOLVENT:
            key = residue.chain, residue.segment
            place = residue.number, residue.code, alpha.location
            restarts[key] += place in places[*key, restarts[key]] and place[:2] != last
            part, last = (*key, restarts[key]), place[:2]
            places[part].add(place)
        parts += [part if part[0] == residue.chain else (residue.chain, "", -1)] * len(run)
    names: dict[object, str] = {}
    taken = {name for part in places for name in part[:2]}
    free = (own for own in _CHAIN_NAMES if own not in taken)
    for chain in dict.fromkeys(part[0] for part in places):
        own = {part: numbers for part, numbers in places.items() if part[0] == chain}
        repeats = sum(map(len, own.values())) > len(set().union(*own.values()))
        if len(own) > 1 and (repeats or not chain):
            by_segment = len({part[1] for part in own} - {""}) == len(own)
            for at, part in enumerate(own):
                kept = part[1] if by_segment else "" if at else chain
                names[part] = kept or next(free, str(len(names)))
    return [names.get(part, part[0]) for part in parts]


def _pdb_atom(line: str) -> Atom:
    if len(line) < 54:
        raise ValueError(line)
    xyz = float(line[30:38]), float(line[38:46]), float(line[46:54])
    rest = line[76:78].strip(), line[16].strip(), _number(line[54:60]), _number(line[60:66])
    return Atom(line[12:16].strip(), _pdb_residue(line[17:27], line[72:76].strip()), xyz, *rest)


@lru_cache
def _pdb_residue(text: str, segment: str) -> Residue:
    """From columns 18 to 27. Column 21 is a name's fourth letter, or the first of a chain's two."""
    width = 4 if text[4] == " " or text[:4].upper() in _FOUR_LETTERS else 3
    # After 9999, the PDB's hybrid-36 goes on with A000.
    digits = text[5:9]
    number = int(digits, 36) - 10 * 36**3 + 10**4 if digits[0].isalpha() else int(_number(digits))
    return Residue(text[width:5].strip(), segment, number, text[9].strip(), _name(text[:width]))


def _pqr_atom(line: str) -> Atom:
    """PQR parts its fields by spaces, and has a charge and a radius after the coordinates."""
    if not (found := _PQR.match(line)):
        raise ValueError(line)
    atom, name, chain, number, code, *values = found.groups("")
    return Atom(atom, Residue(chain, "", int(number), code, _name(name)), [*map(float, values[:3])])


def _gro_atom(line: str, width: int) -> Atom:
    xyz = [round(10 * float(line[20 + at * width :][:width]), 3) for at in range(3)]
    return Atom(line[10:15].strip(), Residue("", "", int(line[:5]), "", _name(line[5:10])), xyz)


def _name(given: str) -> str:
    """A force field's name of a residue, as the PDB's three letters."""
    name = given.strip()
    return "HOH" if name.upper() in SOLVENT else RESIDUE_ALIASES.get(name, name)[:3]


def _number(text: str) -> float:
    """Zero for a field that is blank or has overflowed."""
    try:
        return float(text)
    except ValueError:
        return 0.0
