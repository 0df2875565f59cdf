"""The atoms of PDB, GRO and PQR files, model by model, as records that follow the PDB's rules.

Simulation programs bend those rules: names lie flush left, residue names have four letters, the
element is missing, and chains are told apart by a segment ID or only by their numbering.
"""

import re
import string
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from nearwise._io.atomic import PathLike
from nearwise._utils.types import Array
from nearwise.shifts._chemistry import NAMES, RESIDUE_ALIASES, SOLVENT
from nearwise.shifts._periodic import cell_vectors

_TWO_LETTERS = ("FE", "ZN", "MG", "MN", "CU", "CL", "BR", "SE")  # no C or N atom is so named
_PQR = re.compile(
    r"(?:ATOM|HETATM)\s*\d+\s+(\S{1,4})\s*(\S{1,4})\s+([A-Za-z]|\d(?=\s+-?\d+[A-Za-z]?\s))?"
    r"\s*(-?\d+)([A-Za-z]?)\s+" + r"\s*(-?\d*\.\d+)" * 5
)


class AtomRecords(NamedTuple):
    """One model. Serial numbers count its atoms, and a segment ID overrides the chain's name."""

    number: int
    lines: list[str]
    box: Array | None  # (3, 3): the cell's vectors in Å

    def text(self) -> str:
        runs = [list(run) for _, run in groupby(self.lines, lambda line: line[17:27])]
        flush = any(line[12:16] == "CA  " for run in runs if len(run) > 3 for line in run)
        out: list[str] = []
        for run, segment in zip(runs, _segments(runs), strict=True):
            name, chain = _name_and_chain(run[0])
            for line in run:
                element = line[76:78]
                if not element.strip().isalpha():
                    guessed = flush or name in NAMES
                    element = _element(line[12:16], len(run) == 1) if guessed else ""
                out.append(
                    f"{line[:6]}{_serial(len(out)):>5}{line[11:17]}{name:>3}{chain:>2}"
                    f"{line[22:66]:50}{segment:4}{element:>2}"
                )
        return "\n".join(out)


def pdb_models(text: str, path: PathLike) -> Iterator[AtomRecords]:
    """A model ends at ENDMDL, or at an END after which the same atoms start again."""
    lines: list[str] = []
    number, box, next_box, ended = 0, None, None, ""
    given: int | None = None
    for found in re.finditer(r"^(?:ATOM|HETATM|MODEL|END|CRYST1).*", text, re.MULTILINE):
        line = found[0]
        if line.startswith("CRYST1"):
            next_box = _cell(line)
        elif line.startswith(("MODEL", "END")):
            ended = ended if ended == "model" else "file" if line.strip() == "END" else "model"
            given = int(digits[0]) if (digits := re.findall(r"\d+", line[5:20])) else given
        else:
            if lines and (ended == "model" or (ended and line[12:27] == lines[0][12:27])):
                yield AtomRecords(number, lines, box)
                lines = []
            if not lines:
                number, box, given = number + 1 if given is None else given, next_box, None
            if len(line) < 54:
                raise ValueError(f"{path} is truncated or damaged: a line reads {line!r}.")
            lines.append(line)
            ended = ""
    if lines:
        yield AtomRecords(number, lines, box)


def gro_models(text: str, path: PathLike) -> Iterator[AtomRecords]:
    """GROMACS's frames: a title, a count, the atoms in nm, and the box."""
    lines, start, number = text.rstrip().split("\n"), 0, 0
    while start < len(lines):
        try:
            end = start + 2 + max(int(lines[start + 1]), 1)
            atoms, sides = lines[start + 2 : end], list(map(float, lines[end].split()))
            width = atoms[0].index(".", atoms[0].index(".", 20) + 1) - atoms[0].index(".", 20)
            records = [
                _record(line[10:15], line[5:10], "", int(line[:5]), "", _in_angstrom(line, width))
                for line in atoms
            ]
            box = 10 * np.array([*sides, *[0] * 6])[[[0, 3, 4], [5, 1, 6], [7, 8, 2]]]
        except (ValueError, IndexError):
            raise ValueError(
                f"{path} is truncated or is not a GRO file, in the frame from line {start + 1}."
            ) from None
        start, number = end + 1, number + 1
        yield AtomRecords(number, records, box)


def pqr_as_pdb(text: str, path: PathLike) -> str:
    """PQR parts its fields by spaces, and has a charge and a radius after the coordinates."""

    def rewritten(line: re.Match[str]) -> str:
        if not (found := _PQR.match(line[0])):
            number = text.count("\n", 0, line.start()) + 1
            raise ValueError(f"{path}, line {number}: this atom is truncated, or is not PQR.")
        atom, residue, chain, place, code, *values = found.groups("")
        return _record(atom, residue, chain, int(place), code, list(map(float, values[:3])))

    return re.sub(r"^(?:ATOM|HETATM).*", rewritten, text, flags=re.MULTILINE)


def _in_angstrom(line: str, width: int) -> list[float]:
    return [10 * float(line[20 + at * width :][:width]) for at in range(3)]


def _record(atom: str, residue: str, chain: str, number: int, code: str, xyz: list[float]) -> str:
    place = "".join(f"{value:8.3f}"[:8] for value in xyz)
    residue = RESIDUE_ALIASES.get(residue.strip(), residue.strip())
    return (
        f"ATOM      0 {atom.strip():4.4} {residue:4.4}{chain:1}"
        f"{number if number < 0 else number % 10000:4}{code:1}   {place}  1.00  0.00"
    )


def _cell(line: str) -> Array | None:
    try:
        sizes = [float(line[a:b]) for a, b in ((6, 15), (15, 24), (24, 33))]
        return cell_vectors(*sizes, *(float(line[at : at + 7]) for at in (33, 40, 47)))
    except ValueError:
        return None


def _serial(count: int) -> str:
    """In five characters: the PDB's hybrid-36 goes on from 99999 to A0000."""
    return str(count) if count < 10**5 else np.base_repr(count - 10**5 + 10 * 36**4, 36)


def _name_and_chain(line: str) -> tuple[str, str]:
    """Column 21 is the fourth letter of a residue's name, or the first of a chain's two."""
    long = line[17:21].strip()
    if long.upper() in SOLVENT:
        return "HOH", line[21]
    if long in RESIDUE_ALIASES or line[21] == " ":
        return RESIDUE_ALIASES.get(long, long)[:3], line[21]
    return line[17:20].strip(), line[20:22]


def _element(name: str, alone: bool) -> str:
    letters = "".join(filter(str.isalpha, name.upper()))
    return letters[:2] if alone or letters[:2] in _TWO_LETTERS else letters[:1]


def _segments(runs: list[list[str]]) -> list[str]:
    """For each residue the name of its chain if the chain ID does not say it, and otherwise ""."""
    # A part is a chain ID, a segment ID, and how often the numbering has started again.
    numbers: dict[tuple[str, str, int], set[str]] = {}
    restarts: dict[tuple[str, str], int] = {}
    parts, part, last = [], ("", "", 0), ""
    for run in runs:
        alpha = next((line for line in run if line[12:16].strip() == "CA"), "")
        if alpha and len(run) > 1 and run[0][17:20].strip() not in SOLVENT:
            key, place = (_name_and_chain(alpha)[1].strip(), alpha[72:76].strip()), alpha[22:27]
            seen = numbers.get((*key, restarts.setdefault(key, 0)), ())
            restarts[key] += place + alpha[16] in seen and place != last
            part, last = (*key, restarts[key]), place
            numbers.setdefault(part, set()).add(place + alpha[16])
        parts.append(part)
    names, taken = (
        dict[tuple[str, str, int], str](),
        {name for part in numbers for name in part[:2]},
    )
    free = (
        letter
        for letter in string.ascii_uppercase + string.ascii_lowercase + string.digits
        if letter not in taken
    )
    for chain in dict.fromkeys(part[0] for part in numbers):
        own = {part: places for part, places in numbers.items() if part[0] == chain}
        repeats = sum(map(len, own.values())) > len(set().union(*own.values()))
        if len(own) > 1 and (repeats or not chain):
            by_segment = len({part[1] for part in own} - {""}) == len(own)
            for at, part in enumerate(own):
                kept = part[1] if by_segment else "" if at else chain
                names[part] = kept or next(free, str(len(names)))
    return [
        names.get(part, "") if _name_and_chain(run[0])[1].strip() == part[0] else ""
        for run, part in zip(runs, parts, strict=True)
    ]
