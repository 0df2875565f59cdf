"""Measured shifts, from a table or from the field's own formats, under one set of names."""

from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from nearwise._columns.names import find_column, match_columns
from nearwise._io.atomic import PathLike
from nearwise._io.tables import read_table
from nearwise.shifts._chemistry import ATOMS, LETTERS, NAMES, RESIDUE_ALIASES
from nearwise.shifts._side_atoms import ALIASES
from nearwise.shifts._star import LIST_FILES, is_list, named_entry, read_list
from nearwise.shifts._text import Skipped, files_in, stem

Shifts: TypeAlias = PathLike | pd.DataFrame

_NEEDED = ("res_num", "res_name", "atom", "shift_ppm")
_CARRIED = ("shift_error_ppm", "ambiguity_code")  # only to be written again
_OPTIONAL = ("protein_id", "chain", "ins_code", "list", *_CARRIED)
_RESIDUES = RESIDUE_ALIASES | dict(zip(LETTERS, NAMES, strict=True))
# X-PLOR calls glycine's pair HA1 and HA2, and old PDB files 1HA and 2HA.
_ATOMS = {"HN": "H", "CO": "C", "C'": "C", "1HA": "HA2", "2HA": "HA3", "HA1": "HA3"}
_ATOMS |= dict.fromkeys(("QA", "HA*", "HA#", "HA%"), "HA") | {"HAX": "HA2", "HAY": "HA3"}


def read_shifts(path: PathLike, *, side_chains: bool = False, **options: Any) -> pd.DataFrame:
    """Read measured shifts: a table, NMR-STAR 2.1 or 3, NEF, or the input of TALOS.

    A table needs the columns res_num, res_name, atom and shift_ppm, and may have protein_id, chain
    and ins_code.

    Parameters
    ----------
    path : str or path
    side_chains : bool, default=False
        Whether to keep their atoms too, under IUPAC's names. A methyl's protons are one row.
    **options : optional
        For a table, those of ``nearwise.read_table``.

    Returns
    -------
    DataFrame with a row for each shift
        Those seven columns, and ``list``, which numbers the separate lists of an NMR-STAR file.
        Then ``shift_error_ppm`` and NMR-STAR's ``ambiguity_code``, if the file gives them.
        Rows with no shift are left out.

    Examples
    --------
    >>> from pathlib import Path
    >>> from nearwise.shifts import read_shifts
    >>> _ = Path("1abc.csv").write_text("res_num,res_name,atom,shift_ppm\\n2,Q,HN,8.9\\n")
    >>> read_shifts("1abc.csv")[["protein_id", "res_name", "atom", "shift_ppm"]].values.tolist()
    [['1abc', 'GLN', 'H', 8.9]]
    """
    if is_list(path):
        return tidy(read_list(path), path, side_chains)
    types = dict.fromkeys((*_NEEDED, *_OPTIONAL), "text") | {"shift_ppm": "number"}
    return tidy(read_table(path, types=types, **options), path, side_chains, stem(path))


def gather(
    shifts: Shifts, skipped: Skipped, side_chains: bool = False
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The shifts of a frame, a file or a folder, and the PDB code (or "") of each list's file."""
    if isinstance(shifts, pd.DataFrame):
        return tidy(shifts, "The table of shifts", side_chains), {}
    if not Path(shifts).is_dir():
        table = read_shifts(shifts, side_chains=side_chains)
        return table, {stem(shifts): named_entry(shifts)} if is_list(shifts) else {}
    frames, entries = [], {}
    for path in files_in(shifts, LIST_FILES, "NMR-STAR file (.str, .corr), NEF or TALOS table"):
        with skipped.on_error(path):
            if stem(path) in entries:
                raise ValueError(f"{path} repeats the name {stem(path)!r}. Rename or remove it.")
            frames.append(read_shifts(path, side_chains=side_chains))
            entries[stem(path)] = named_entry(path)
    skipped.require(frames)
    return pd.concat(frames, ignore_index=True), entries


def tidy(
    table: pd.DataFrame, source: object, side_chains: bool = False, protein_id: str = ""
) -> pd.DataFrame:
    """The table's shifts, with standard names of columns, residues and atoms."""
    table = table.set_axis(table.columns.map(str), axis=1).reset_index(drop=True)
    given = {name: table[find_column(name, table.columns, source)] for name in _NEEDED}
    found = match_columns(_OPTIONAL, list(table.columns))
    given |= {name: table.iloc[:, at] for name, at in found.items()}
    text = pd.DataFrame(given).astype("string").fillna("").apply(lambda cells: cells.str.strip())
    text = text.reindex(columns=[*_OPTIONAL, *_NEEDED], fill_value="").astype(str)
    text["atom"] = _keyword(text["atom"]).replace(_ATOMS)
    text["res_name"] = _keyword(text["res_name"]).replace(_RESIDUES)
    text = text[(text["atom"] != "") & (text["shift_ppm"] != "")]
    text = text if side_chains else text[text["atom"].isin(ATOMS)]
    if text.empty:
        atoms = "" if side_chains else f" of a backbone atom ({', '.join(ATOMS)})"
        raise ValueError(f"{source} holds no shift{atoms}.")
    place = text["res_num"].str.extract(r"^([-+]?\d{1,9})(?:[.,]0*)?\s*([A-Za-z]?)$")
    value = pd.to_numeric(text["shift_ppm"], errors="coerce").astype(float)
    for name, wrong, wanted in (
        ("res_num", place[0].isna(), "a residue number, such as 52 or 52A"),
        ("res_name", text["res_name"] == "", "a residue's name, such as ALA"),
        ("shift_ppm", ~np.isfinite(value), "a number"),
    ):
        if wrong.any():
            row, cell = wrong.idxmax(), text[name][wrong].iloc[0]
            raise ValueError(f"{source}, row {row + 1}: {name} is {cell!r}. Give {wanted}.")
    shifts = {
        "protein_id": text["protein_id"] if "protein_id" in found else protein_id,
        "chain": text["chain"],
        "res_num": place[0].astype(int),
        "res_name": text["res_name"],
        "atom": text["atom"],
        "shift_ppm": value,
        "ins_code": text["ins_code"].where(text["ins_code"] != "", place[1]),
        "list": pd.factorize(text["list"])[0],
    }
    carried = {name: pd.to_numeric(text[name], errors="coerce").astype(float) for name in _CARRIED}
    table = pd.DataFrame(shifts | {name: own for name, own in carried.items() if own.notna().any()})
    if side_chains:
        table = _with_side_names(table)
    return table.reset_index(drop=True)


def _with_side_names(table: pd.DataFrame) -> pd.DataFrame:
    """A name for two atoms becomes two rows, and a methyl's three rows one."""
    keys = zip(table["res_name"].tolist(), table["atom"].tolist(), strict=True)
    table = table.assign(atom=[ALIASES.get(key, key[1:]) for key in keys]).explode("atom")
    table = table.astype({"atom": str})
    return table[table["atom"].isin(ATOMS) | ~table.duplicated(table.columns.difference(_CARRIED))]


def _keyword(cells: pd.Series) -> pd.Series:
    """A name as typed, such as "Ala.", "Cα" or "C′", in plain capitals."""
    cells = cells.str.normalize("NFKC").str.upper().str.rstrip(".\0")
    return cells.str.translate(str.maketrans("\u0391\u0392\u2032\u2019", "AB''"))
