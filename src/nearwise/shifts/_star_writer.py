"""Writing shifts as NMR-STAR 3 and as NEF."""

import datetime
import re
import zlib
from typing import Any

import numpy as np
import pandas as pd

from nearwise import __version__
from nearwise._io.atomic import PathLike, write_whole
from nearwise._utils.messages import listing
from nearwise.shifts._side_atoms import FLIPPING, PAIR, PAIRED, SIDE_ATOMS, side_number

_ISOTOPES = {"H": "1", "C": "13", "N": "15"}
_RESIDUE = ["chain", "res_num", "ins_code"]
_ENTRY = "nearwise"  # BMRB gives the real one on deposition
_THREE = np.array([atom.shape == "H3" for atom in SIDE_ATOMS])


def write_star(shifts: pd.DataFrame, path: PathLike) -> None:
    """Write predicted or measured shifts as NMR-STAR 3, with one list for each protein.

    Parameters
    ----------
    shifts : DataFrame
        As ``ShiftPredictor.predict``, ``read_shifts`` or ``Evaluation.rereferenced`` gives.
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
    lines = [f"data_{_origin(shifts)}_shifts"]
    for number, (name, rows) in enumerate(_lists(shifts), 1):
        tags = {
            "Entry_ID": _ENTRY,
            "ID": number,
            "Name": _quoted(name),
            "Sample_condition_list_ID": 1,
            "Chem_shift_reference_ID": 1,
        }
        if _origin(shifts) == "predicted":
            tags["Details"] = "'Predicted from the structure by nearwise, not measured'"
        code = f"assigned_chem_shift_list_{number}"
        tags = {"Sf_category": "assigned_chemical_shifts", "Sf_framecode": code} | tags
        loop = _loop("_Atom_chem_shift", _star_rows(rows, number))
        lines += _frame(code, "_Assigned_chem_shift_list", tags, loop)
    _write(lines, path)


def write_nef(shifts: pd.DataFrame, path: PathLike) -> None:
    """Write one protein's predicted or measured shifts as NEF 1.1, the NMR Exchange Format.

    Parameters
    ----------
    shifts : DataFrame
        As for ``write_star``.
    path : str or path
        The file, which is written whole or not at all.

    Examples
    --------
    >>> import pandas as pd
    >>> from nearwise.shifts import read_shifts, write_nef
    >>> residue = {"protein_id": "1abc", "chain": "A", "res_num": 2, "res_name": "ALA"}
    >>> shifts = pd.DataFrame(residue | {"atom": ["H", "HB"], "shift_ppm": [8.9, 1.4]})
    >>> write_nef(shifts.assign(ins_code=""), "1abc.nef")
    >>> read_shifts("1abc.nef", side_chains=True)["atom"].tolist()
    ['H', 'HB']
    """
    if len(names := shifts["protein_id"].unique()) != 1:
        raise ValueError(
            f"NEF holds one protein, and {path} would hold {len(names)}: {listing(names)}. Write "
            "a file for each, or NMR-STAR (.str)."
        )
    shifts = shifts.assign(chain=shifts["chain"].replace("", "A"))
    now = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%S")
    about = {
        "format_name": "nmr_exchange_format",
        "format_version": "1.1",
        "program_name": "nearwise",
        "program_version": __version__,
        "creation_date": now,
        "uuid": f"nearwise-{now}-{zlib.crc32(shifts.to_csv().encode())}",
    }
    lines = [f"data_nef_{_origin(shifts)}_shifts", *_nef_frame("nmr_meta_data", "", about, [])]
    lines += _nef_frame("molecular_system", "", {}, _loop("_nef_sequence", _sequence(shifts)))
    for number, (_, rows) in enumerate(_lists(shifts), 1):
        loop = _loop("_nef_chemical_shift", _nef_rows(rows))
        lines += _nef_frame("chemical_shift_list", f"_{_origin(shifts)}_{number}", {}, loop)
    _write(lines, path)


def _origin(shifts: pd.DataFrame) -> str:
    return "predicted" if "uncertainty_ppm" in shifts else "measured"


def _lists(shifts: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Each list's protein and rows. The molecules of one measured list were numbered apart."""
    keys = ["protein_id", *["list"] * ("list" in shifts)]
    known = ["uncertainty_ppm", "shift_error_ppm", "ambiguity_code"]
    rows = shifts.reset_index(drop=True).reindex(columns=shifts.columns.union(known))
    number, atom = side_number(rows), rows["atom"]
    is_side = number >= 0
    is_paired = (is_side & PAIRED[number]) | atom.isin(("HA2", "HA3"))
    # NMR-STAR's code. Unless the list said otherwise, a pair's atoms are not told apart.
    ambiguity = rows["ambiguity_code"].fillna(1 + is_paired + (is_side & FLIPPING[number]))
    error = rows["uncertainty_ppm"].round(3).fillna(rows["shift_error_ppm"])
    rows = rows.assign(
        is_unsure=is_paired & (ambiguity > 1),
        is_second=(is_side & (PAIR[number] < number)) | (atom == "HA3"),
        is_three=is_side & _THREE[number],
        ambiguity=ambiguity.astype(int),
        element=atom.str[0],
        isotope_number=atom.str[0].map(_ISOTOPES).fillna("."),
        value=rows["shift_ppm"].map("{:.3f}".format),
        value_uncertainty=error.map("{:g}".format).replace(["nan", "inf"], "."),
    )
    return [(key[0], own) for key, own in rows.groupby(keys, sort=False)]


def _write(lines: list[str], path: PathLike) -> None:
    with write_whole(path) as stream:
        stream.write("\n".join([*lines, ""]).encode())


def _frame(code: str, category: str, tags: dict[str, Any], loop: list[str]) -> list[str]:
    heading = [f"   {category}.{tag:<24} {value}" for tag, value in tags.items()]
    return ["", f"save_{code}", *heading, *loop, "", "save_"]


def _nef_frame(kind: str, name: str, tags: dict[str, Any], loop: list[str]) -> list[str]:
    tags = {"sf_category": f"nef_{kind}", "sf_framecode": f"nef_{kind}{name}"} | tags
    return _frame(f"nef_{kind}{name}", f"_nef_{kind}", tags, loop)


def _loop(category: str, table: pd.DataFrame) -> list[str]:
    rows = (f"      {' '.join(map(str, row))}" for row in table.itertuples(index=False))
    return ["", "   loop_", *(f"      {category}.{tag}" for tag in table), "", *rows, "   stop_"]


def _star_rows(rows: pd.DataFrame, number: int) -> pd.DataFrame:
    # The dictionary has no pseudo-atoms: each hydrogen of a methyl has its row.
    rows = rows.loc[rows.index.repeat(1 + 2 * rows["is_three"])]
    ends = (rows.groupby(level=0).cumcount() + 1).astype(str).where(rows["is_three"], "")
    rows = rows.assign(atom=rows["atom"] + ends).reset_index(drop=True)
    # Seq_ID counts from 1 and has no insertion codes; it keeps the gaps of the author's numbers.
    residues = rows.drop_duplicates(_RESIDUE)[[*_RESIDUE, "res_name"]]
    if not rows["uncertainty_ppm"].notna().any():  # a measured list may be in any order
        residues = residues.sort_values(_RESIDUE)
    chains = residues.groupby("chain", sort=False)
    step = chains["res_num"].diff().clip(lower=1).fillna(residues["res_num"].clip(lower=1))
    residues["place"] = step.groupby(residues["chain"]).cumsum().astype(int)
    sequences = chains["res_name"].transform(" ".join)
    residues["entity"] = pd.factorize(sequences)[0] + 1
    rows = rows.merge(residues.drop(columns="res_name"), how="left")
    return pd.DataFrame(
        {
            "ID": rows.index + 1,
            "Entity_assembly_ID": pd.factorize(rows["chain"])[0] + 1,
            "Entity_ID": rows["entity"],
            "Comp_index_ID": rows["place"],
            "Seq_ID": rows["place"],
            "Comp_ID": rows["res_name"].map(_quoted),
            "Atom_ID": rows["atom"].map(_quoted),
            "Atom_type": rows["element"],
            "Atom_isotope_number": rows["isotope_number"],
            "Val": rows["value"],
            "Val_err": rows["value_uncertainty"],
            "Ambiguity_code": rows["ambiguity"],
            "Auth_asym_ID": rows["chain"].map(_quoted),
            "Auth_seq_ID": rows["res_num"],
            "PDB_ins_code": rows["ins_code"].map(_quoted),
            "Entry_ID": _ENTRY,
            "Assigned_chem_shift_list_ID": number,
        }
    )


def _nef_residues(rows: pd.DataFrame) -> dict[str, pd.Series]:
    return {
        "chain_code": rows["chain"].map(_quoted),
        "sequence_code": rows["res_num"].astype(str) + rows["ins_code"],
        "residue_name": rows["res_name"].map(_quoted),
    }


def _sequence(shifts: pd.DataFrame) -> pd.DataFrame:
    """The residues that have shifts. One before numbers that are passed over is a break."""
    residues = shifts.drop_duplicates(_RESIDUE).sort_values(_RESIDUE).reset_index(drop=True)
    before, after = (residues.groupby("chain")["res_num"].diff(step).abs() for step in (1, -1))
    links = {
        "single": before.isna() & after.isna(),
        "break": after > 1,
        "start": before.isna(),
        "end": after.isna(),
    }
    linking = np.select(list(links.values()), list(links), "middle")
    columns = {"index": residues.index + 1, **_nef_residues(residues), "linking": linking}
    return pd.DataFrame(columns).assign(residue_variant=".", cis_peptide=".")


def _nef_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """x and y say that two atoms are not told apart, and % that hydrogens share a shift."""
    unsure = rows["atom"].str[:-1] + np.where(rows["is_second"], "y", "x")
    atom = rows["atom"].mask(rows["is_unsure"], unsure) + np.where(rows["is_three"], "%", "")
    table = pd.DataFrame(_nef_residues(rows) | {"atom_name": atom.map(_quoted)})
    return table.join(rows[["value", "value_uncertainty", "element", "isotope_number"]])


def _quoted(value: object) -> str:
    text = re.sub(r"[\s']+", " ", str(value)).strip()
    return text if text.rstrip("%").isalnum() else f"'{text}'" if text else "."
