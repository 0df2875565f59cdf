"""Assigned shifts in NMR-STAR: reading versions 2.1 and 3, and writing version 3."""

import re
from collections.abc import Iterator

import pandas as pd

from nearwise._io.atomic import PathLike, write_whole
from nearwise.shifts._text import read_text, stem

STAR_FILES = re.compile(r"\.(str|star|nmrstar|bmrb|corr|pdbresno)(\.gz)?$", re.IGNORECASE)

# Each column's tags in version 3, then in version 2.1. The first that has values is read.
_TAGS = {
    "res_num": ("Seq_ID", "Comp_index_ID", "Auth_seq_ID", "Residue_seq_code"),
    "res_name": ("Comp_ID", "Auth_comp_ID", "Residue_label"),
    "atom": ("Atom_ID", "Auth_atom_ID", "Atom_name"),
    "shift_ppm": ("Val", "Chem_shift_value"),
}
_OPTIONAL_TAGS = {"chain": ("Auth_asym_ID",), "entity": ("Entity_assembly_ID", "Entity_ID")}
# Only these loops are parsed, so that a slip elsewhere in an entry does no harm.
_SHIFT_TAG = re.compile(r"_(Atom_chem_shift\.Val|Chem_shift_value)$", re.IGNORECASE)
_TOKEN = re.compile(r"""^;.*?^;|#[^\n]*|'[^\n]*?'(?=\s)|"[^\n]*?"(?=\s)|\S+""", re.M | re.S)
_ISOTOPES = {"H": 1, "C": 13, "N": 15}


def is_star(path: PathLike) -> bool:
    """Whether the file is NMR-STAR: by its name or, under a name such as .txt, by its start."""
    name = str(path).lower().removesuffix(".gz")
    if name.endswith(".txt"):
        return bool(re.match(r"(\s*#.*\n)*+\s*data_\S*\s*\n", read_text(path)))
    return bool(STAR_FILES.search(name))


def read_star(path: PathLike) -> pd.DataFrame:
    """Every assigned shift, as text. ``list`` numbers the file's lists and their molecules."""
    text, frames = read_text(path), []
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
            f"{path} holds no assigned chemical shifts. It is truncated, or is not NMR-STAR."
        )
    shifts = pd.concat(frames, ignore_index=True)
    lists = shifts.groupby(["loop", "entity", "chain"], sort=False).ngroup()
    return shifts[["chain", *_TAGS]].assign(protein_id=stem(path), ins_code="", list=lists)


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


def write_star(shifts: pd.DataFrame, path: PathLike) -> None:
    """Write what ``ShiftPredictor.predict`` gave as NMR-STAR 3, with one list for each protein.

    Parameters
    ----------
    shifts : DataFrame of shape (n_shifts, 8)
    path : str or path
        The file, which is written whole or not at all.

    Examples
    --------
    >>> import pandas as pd
    >>> from nearwise.shifts import read_shifts, write_star
    >>> residue = {"protein_id": "1abc", "chain": "A", "res_num": 2, "res_name": "GLN"}
    >>> shifts = {"atom": ["H", "CA"], "shift_ppm": [8.9, 55.1], "uncertainty_ppm": [0.4, 0.9]}
    >>> write_star(pd.DataFrame(residue | shifts).assign(ins_code=""), "1abc.str")
    >>> read_shifts("1abc.str")["shift_ppm"].tolist()
    [8.9, 55.1]
    """
    with write_whole(path) as stream:
        stream.write(star_text(shifts).encode())


def star_text(shifts: pd.DataFrame) -> str:
    lines = ["data_predicted_shifts"]
    for number, (name, rows) in enumerate(shifts.groupby("protein_id", sort=False), 1):
        code = f"assigned_chem_shift_list_{number}"
        header = {
            "Sf_category": "assigned_chemical_shifts",
            "Sf_framecode": code,
            "ID": number,
            "Name": _quoted(name),
            "Details": "'Predicted from the structure by nearwise, not measured'",
        }
        table = _loop(rows.reset_index(drop=True), number)
        lines += ["", f"save_{code}"]
        lines += [
            f"   _Assigned_chem_shift_list.{tag:<14} {value}" for tag, value in header.items()
        ]
        lines += ["", "   loop_", *(f"      _Atom_chem_shift.{tag}" for tag in table), ""]
        lines += [f"      {' '.join(map(str, row))}" for row in table.itertuples(index=False)]
        lines += ["   stop_", "", "save_"]
    return "\n".join([*lines, ""])


def _loop(rows: pd.DataFrame, number: int) -> pd.DataFrame:
    # Seq_ID counts from 1 and has no insertion codes; it keeps the gaps of the author's numbers.
    residue = rows[["chain", "res_num", "ins_code"]]
    step = rows["res_num"].diff().clip(lower=1) * residue.ne(residue.shift()).any(axis=1)
    step = step.where(rows["chain"] == rows["chain"].shift(), rows["res_num"].clip(lower=1))
    place, element = step.groupby(rows["chain"]).cumsum().astype(int), rows["atom"].str[0]
    return pd.DataFrame(
        {
            "ID": rows.index + 1,
            "Entity_assembly_ID": pd.factorize(rows["chain"])[0] + 1,
            "Comp_index_ID": place,
            "Seq_ID": place,
            "Comp_ID": rows["res_name"],
            "Atom_ID": rows["atom"],
            "Atom_type": element,
            "Atom_isotope_number": element.map(_ISOTOPES),
            "Val": rows["shift_ppm"].map("{:.3f}".format),
            "Val_err": rows["uncertainty_ppm"].map("{:.3f}".format).replace(["nan", "inf"], "."),
            "Ambiguity_code": 1 + rows["atom"].isin(("HA2", "HA3")),
            "Auth_asym_ID": rows["chain"].map(_quoted),
            "Auth_seq_ID": rows["res_num"].astype(str) + rows["ins_code"],
            "Assigned_chem_shift_list_ID": number,
        }
    )


def _quoted(value: object) -> str:
    text = re.sub(r"[\s']+", " ", str(value)).strip()
    return text if text.isalnum() else f"'{text}'" if text else "."
