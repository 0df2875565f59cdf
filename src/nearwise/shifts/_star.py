"""Reading assigned shifts: NMR-STAR 2.1 and 3, NEF, and the tables of TALOS."""

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from nearwise._io.atomic import PathLike
from nearwise.shifts._text import read_text, stem

STAR_FILES = re.compile(r"\.(str|star|nmrstar|bmrb|corr|pdbresno|nef)(\.gz)?$", re.IGNORECASE)
LIST_FILES = re.compile(rf"{STAR_FILES.pattern}|\.(tab|talos)(\.gz)?$", re.IGNORECASE)

# Each column's tags in version 3, in version 2.1 and in NEF. The first that has values is read.
_TAGS = {
    "res_num": ("Seq_ID", "Comp_index_ID", "Auth_seq_ID", "Residue_seq_code", "sequence_code"),
    "res_name": ("Comp_ID", "Auth_comp_ID", "Residue_label", "residue_name"),
    "atom": ("Atom_ID", "Auth_atom_ID", "Atom_name"),
    "shift_ppm": ("Val", "Chem_shift_value", "value"),
}
_OPTIONAL_TAGS = {
    "chain": ("Auth_asym_ID", "chain_code"),
    "entity": ("Entity_assembly_ID", "Entity_ID"),
    "shift_error_ppm": ("Val_err", "Chem_shift_value_error", "value_uncertainty"),
    "ambiguity_code": ("Ambiguity_code", "Chem_shift_ambiguity_code", "Chem_shift_ambiguity_type"),
}
# Only these loops are parsed, so that a slip elsewhere in an entry does no harm.
_SHIFT_TAG = re.compile(
    r"_((Atom|Theoretical)_chem_shift\.Val|Chem_shift_value|nef_chemical_shift\.value)$", re.I
)
_TOKEN = re.compile(r"""^;.*?^;|#[^\n]*|'[^\n]*?'(?=\s)|"[^\n]*?"(?=\s)|\S+""", re.M | re.S)
_TALOS_TAGS = {"RESID": "res_num", "RESNAME": "res_name", "ATOMNAME": "atom", "SHIFT": "shift_ppm"}
_TALOS_HEADER = re.compile(r"^[ \t]*VARS((?:[ \t]+\w+)+)", re.M)


def is_list(path: PathLike) -> bool:
    """Whether the file is read here: by its name or, under a name such as .txt, by its text."""
    name = str(path).lower().removesuffix(".gz")
    if name.endswith((".txt", ".tab", ".talos", ".tbl", ".cs", ".dat")) and Path(path).is_file():
        text = read_text(path)
        return bool(re.match(r"(\s*#.*\n)*+\s*data_\S*\s*\n", text) or _talos_header(text))
    return bool(STAR_FILES.search(name))


def read_list(path: PathLike) -> pd.DataFrame:
    """Every assigned shift, as text. ``list`` numbers the file's lists and their molecules."""
    text, frames = read_text(path), []
    if header := _talos_header(text):
        return _talos(header, path).assign(protein_id=stem(path))
    for number, (tags, cells) in enumerate(_loops(_as_loop(text) + "\n", path)):
        columns = {
            re.sub(r"^_(\w+\.)?", "", tag).lower(): cells[at :: len(tags)]
            for at, tag in enumerate(tags)
        }
        filled = {tag: values for tag, values in columns.items() if set(values) - {""}}
        frame = {
            name: next((filled[tag.lower()] for tag in names if tag.lower() in filled), "")
            for name, names in (_TAGS | _OPTIONAL_TAGS).items()
        }
        if frame["atom"]:  # version 2.1 also has _Chem_shift_value in its loop of references
            frames.append(pd.DataFrame(frame).assign(loop=number))
    if not frames:
        raise ValueError(
            f"{path} holds no assigned chemical shifts. It is truncated, or is not NMR-STAR or NEF."
        )
    shifts = pd.concat(frames, ignore_index=True)
    if "_nef_chemical_shift." in text:  # it also lists resonances that are not assigned, as @12
        assigned = shifts["res_num"].str.fullmatch(r"-?\d+[A-Za-z]?") & (shifts["res_name"] != "")
        shifts = shifts[assigned & ~shifts["chain"].str.startswith(("@", "#"))].copy()
        # Its names tell this: any without x or y is stereospecific.
        shifts["ambiguity_code"] = shifts["atom"].str.contains("[xy]").map({True: "", False: "1"})
    lists = shifts.groupby(["loop", "entity", "chain"], sort=False).ngroup()
    return shifts.drop(columns=["loop", "entity"]).assign(
        protein_id=stem(path), ins_code="", list=lists
    )


def named_entry(path: PathLike) -> str:
    """The PDB code that the header of a RefDB file names, or ""."""
    found = re.search(r"^#Corrected using PDB structure: *(\w{4})", read_text(path), re.M)
    return found[1] if found else ""


def _loops(text: str, path: PathLike) -> Iterator[tuple[list[str], list[str]]]:
    """The tags and the cells of each loop of shifts."""
    for start in re.finditer(r"^[ \t]*loop_((?:\s+_\S+|\s+#.*)+)", text, re.M):
        tags = [token for token in _TOKEN.findall(start[1]) if token.startswith("_")]
        if not any(map(_SHIFT_TAG.match, tags)):
            continue
        cells: list[str] = []
        for token in (found[0] for found in _TOKEN.finditer(text, start.end())):
            if token in ("stop_", "save_", "loop_"):
                break
            if not token.startswith("#"):
                quoted = len(token) > 1 and token[0] == token[-1] and token[0] in "'\""
                cells.append("" if token in (".", "?") else token[1:-1] if quoted else token)
        else:
            raise ValueError(f"{path} is truncated: it stops among its shifts. Fetch it again.")
        if len(cells) % len(tags):
            line = text.count("\n", 0, start.start()) + 1
            raise ValueError(
                f"{path}, line {line}: a row of this loop lacks some of its {len(tags)} values. "
                "Write a full stop for each that is unknown."
            )
        yield tags, cells


def _as_loop(text: str) -> str:
    """Some lists of the SHIFTX2 set have their tags in a comment, and more values than tags."""
    found = re.search(r"^#\s*var_names *\n((?:# *_\w+ *\n)+)", text, re.M)
    if not found:
        return text
    tags = re.findall(r"_\w+", found[1])
    rows = [" ".join(line.split()[: len(tags)]) for line in text[found.end() :].splitlines()]
    return "\n".join(["loop_", *tags, *rows, "stop_"])


def _talos_header(text: str) -> re.Match[str] | None:
    found = _TALOS_HEADER.search(text)
    return found if found and "RESID" in found[1] else None


def _talos(header: re.Match[str], path: PathLike) -> pd.DataFrame:
    names, text, rows = header[1].split(), header.string, []
    if absent := [name for name in _TALOS_TAGS if name not in names]:
        raise ValueError(f"{path} has no {absent[0]} after VARS. Give the shifts that TALOS reads.")
    first = text.count("\n", 0, header.end()) + 2
    for number, line in enumerate(text[header.end() :].split("\n")[1:], first):
        cells = line.split()
        if not cells or line.lstrip().startswith(("#", "FORMAT", "REMARK", "DATA", "NULL")):
            continue
        if len(cells) < len(names):
            raise ValueError(f"{path}, line {number}: give {', '.join(names)} on every line.")
        rows.append(cells[: len(names)])
    table = pd.DataFrame(rows, columns=names)[list(_TALOS_TAGS)].rename(columns=_TALOS_TAGS)
    return table[pd.to_numeric(table["shift_ppm"], errors="coerce") != 9999]  # its word for none
