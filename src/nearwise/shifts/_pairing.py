"""Finding each shift list's structure, and matching the two."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from nearwise._io.atomic import PathLike
from nearwise._utils.messages import listing, progress, warn
from nearwise.shifts._chemistry import NAMES
from nearwise.shifts._matching import match
from nearwise.shifts._measured import Shifts, gather
from nearwise.shifts._sequences import shared_words
from nearwise.shifts._side_atoms import nucleus_of
from nearwise.shifts._structure import Structure, residue_names
from nearwise.shifts._structure_files import STRUCTURE_FILES, read_models
from nearwise.shifts._text import Skipped, files_in, stem

Structures = PathLike | Iterable[PathLike]

_LEAST_SHARED_WORDS = 0.4


class Protein(NamedTuple):
    """A structure's models, with the shifts that were matched to them."""

    name: str
    models: list[Structure]
    chains: list[str]  # those that have shifts
    shifts: pd.DataFrame
    unmatched: pd.DataFrame
    lists: list[str]  # the shifts' own protein_id


def structure_paths(structures: Structures) -> dict[str, Path]:
    """The files, and those of the folders, by the ``protein_id`` that their names give."""
    paths: dict[str, Path] = {}
    given = [structures] if isinstance(structures, str | os.PathLike) else structures
    for entry in map(Path, given):
        inside = (
            files_in(entry, STRUCTURE_FILES, "PDB or mmCIF file") if entry.is_dir() else [entry]
        )
        for path in inside:
            # Two files of one stem, such as 1abc.pdb and 1abc.cif, must not be mixed up.
            names = (stem(path), path.name, str(path))
            if path not in paths.values():
                paths[next(name for name in names if name not in paths)] = path
    if not paths:
        raise ValueError("No structure was given. Name a PDB or mmCIF file, or a folder of them.")
    return paths


def matched_proteins(
    structures: Structures,
    shifts: Shifts,
    chain: str | None,
    conformer: int | None,
    skipped: Skipped,
    side_chains: bool = False,
) -> Iterator[Protein]:
    """Each protein that has both a structure and shifts. Faulty files go into ``skipped``."""
    paths = structure_paths(structures)
    table, entries = gather(shifts, skipped, side_chains)
    table = table[nucleus_of(table) != ""]
    if table.empty:
        raise ValueError(
            "No measured shift is of an atom that can be predicted. Check their names."
        )
    lists = dict(iter(table.groupby("protein_id", sort=False)))
    found = []
    for name, ids in _pairs(paths, lists, entries).items():
        with skipped.on_error(paths[name]):
            models = list(read_models(paths[name], conformer))
            rows = pd.concat(lists[key] for key in ids)
            placed, unmatched = (
                own.assign(protein_id=name) for own in match(models[0], rows, chain)
            )
            if placed.empty:
                raise ValueError(f"No shift fits {paths[name]}: {unmatched['reason'].iloc[0]}.")
            found.append(name)
            yield Protein(name, models, list(placed["chain"].unique()), placed, unmatched, ids)
    skipped.require(found)


def report_unmatched(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """The proteins' unmatched shifts as one table. A warning for each reason names the first."""
    table = pd.concat(parts, ignore_index=True)
    for reason, rows in table.groupby("reason", sort=False):
        names = pd.Series(residue_names(rows), rows.index)
        names = rows["protein_id"] + " " + names if len(parts) > 1 else names
        warn(f"{len(rows):,} measured shift(s) left out, {reason}: {listing(names.unique(), 8)}.")
    return table[["protein_id", *table.columns.drop("protein_id")]]


def _pairs(
    paths: dict[str, Path], lists: dict[str, pd.DataFrame], entries: dict[str, str]
) -> dict[str, list[str]]:
    """The IDs of each structure's shift lists."""
    if len(paths) == len(lists) == 1:
        return {next(iter(paths)): list(lists)}
    # The SHIFTX2 set pairs R001_1QRXA.pdbH with R001_bmr4032.str; the PDB calls 1QRX pdb1qrx.ent.
    known: dict[str, list[str]] = {}
    for name in paths:
        known.setdefault(_short(name), []).append(name)
    homes = {}
    for key in lists:
        alike = known.get(_short(key), []) or known.get(entries.get(key, "").lower() or "/", [])
        alike = alike if key in entries else [name for name in alike if _is_start(key, name)]
        if key in paths or len(alike) == 1:
            homes[key] = key if key in paths else alike[0]
    # A table's IDs are meant to be the structures' names, but BMRB's file names say nothing.
    strays = {key: lists[key] for key in entries if key not in homes}
    homes |= _by_sequence({n: p for n, p in paths.items() if n not in homes.values()}, strays)
    if not homes:
        raise ValueError(
            f"No structure goes with the shifts of {listing(lists)}: the structures are "
            f"{listing(paths)}. Name each file after its protein_id."
        )
    pairs: dict[str, list[str]] = {name: [] for name in paths}
    for key, name in homes.items():
        pairs[name].append(key)
    if alone := [name for name, ids in pairs.items() if not ids]:
        warn(f"No shifts for {len(alone)} structure(s): {listing(alone)}.")
    if alone := [key for key in lists if key not in homes]:
        progress(f"No structure for the shifts of {len(alone)} protein(s): {listing(alone)}.")
    return {name: ids for name, ids in pairs.items() if ids}


def _short(name: str) -> str:
    return name.lower().partition("_")[0].removeprefix("pdb")


def _is_start(key: str, name: str) -> bool:
    return f"{name}_".lower().removeprefix("pdb").startswith(f"{key}_".lower())


def _by_sequence(paths: dict[str, Path], lists: dict[str, pd.DataFrame]) -> dict[str, str]:
    """For each list, the structure with the most similar chain, if one is similar enough."""
    names, chains = [], []
    for name, path in paths.items() if lists else ():
        with suppress(ValueError, OSError):  # it is then reported as having no shifts
            structure = next(read_models(path))
            chains += [structure.kind[structure.rows(chain)] for chain in structure.chains()]
            names += [name] * len(structure.chains())
    if not names:
        return {}
    order, homes = ["list", "res_num"], {}
    residues = (rows.drop_duplicates(order).sort_values(order) for rows in lists.values())
    sequences = [pd.Index(NAMES).get_indexer(rows["res_name"]) for rows in residues]
    for key, share in zip(lists, shared_words(sequences, chains), strict=True):
        if share.max() >= _LEAST_SHARED_WORDS:
            homes[key] = names[np.argmax(share)]
            progress(f"Paired {key} with {homes[key]}, by sequence.")
    return homes
