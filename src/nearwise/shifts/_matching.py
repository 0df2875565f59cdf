"""Matching measured shifts to the residues of a structure, by sequence."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from nearwise._utils.messages import warn
from nearwise._utils.types import Array
from nearwise.shifts._chemistry import LACKING, NAMES
from nearwise.shifts._sequences import MAX_RESIDUES, align
from nearwise.shifts._side_atoms import nucleus_of
from nearwise.shifts._structure import LABELS, Structure

_LEAST_IDENTITY = 0.8  # of the aligned residues
_LEAST_COVER = 0.5  # of the list or the chain, whichever is shorter
_LEAST_RESIDUES = 6  # fewer can match a long chain by chance
# What any diamagnetic protein keeps within, in ppm, even if badly referenced.
_POSSIBLE = {
    "H": (0, 15),
    "HA": (-2, 9),
    "N": (80, 160),
    "CA": (30, 85),
    "CB": (5, 90),
    "C": (155, 195),
    "methyl H": (-4, 5),
    "methyl C": (3, 35),
    "side H": (-4, 15),
    "side C": (10, 195),
}


class Match(NamedTuple):
    shifts: pd.DataFrame  # chain, res_num, ins_code, res_name, as in the structure; atom, shift_ppm
    unmatched: pd.DataFrame  # the same columns as they were given, and reason


def match(structure: Structure, shifts: pd.DataFrame, chain: str | None = None) -> Match:
    """Place one protein's tidy shifts, list by list, on the given chain or on the best."""
    chains = structure.chains() if chain is None else [chain]
    placed, taken = [], set[str]()
    for (*_, named), rows in shifts.groupby(["protein_id", "list", "chain"], sort=False):
        residues = rows.groupby(["res_num", "ins_code", "res_name"])
        listed = residues.size().index.to_frame(index=False)
        best, partner = _best_chain(structure, listed, chains, named, taken)
        at = partner[residues.ngroup().to_numpy()]
        low, high = np.transpose(nucleus_of(rows).map(_POSSIBLE).tolist())
        name, is_glycines = rows["res_name"], rows["atom"].isin(("HA2", "HA3"))
        reasons = {
            "the list fits no chain": np.full(len(rows), best is None),
            "not in the structure": at < 0,
            "another residue type": structure.residues["res_name"].to_numpy()[at] != name,
            "no such atom": is_glycines & (name != "GLY") | (rows["atom"].map(LACKING) == name),
            "not a possible value": ~rows["shift_ppm"].between(low, high),
        }
        reason = np.select(list(reasons.values()), list(reasons), structure.faults[at])
        placed.append(rows.assign(at=at, reason=reason))
        if best is not None:
            taken.add(best)
            if chain is None and named not in ("", best):
                warn(
                    f"{structure.source}: the shifts of chain {named} were matched to chain {best}."
                )
    if not taken:
        protein = shifts["protein_id"].iloc[0] or "the table"
        where = structure.source + ("" if chain is None else f", chain {chain}")
        raise ValueError(
            f"The shifts of {protein} do not match the sequence "
            f"of {where}. They seem to be of another protein: check the files and the chain."
        )
    return _split(structure, pd.concat(placed))


def _best_chain(
    structure: Structure, listed: pd.DataFrame, chains: list[str], named: str, taken: set[str]
) -> tuple[str | None, Array]:
    """The chain that fits, and each listed residue's position in the structure or -1."""
    kinds, numbers = pd.Index(NAMES).get_indexer(listed["res_name"]), listed["res_num"].to_numpy()
    best, partner, highest = None, np.full(len(listed), -1), 0.0
    # Of copies that fit about as well, the one that the list names, or else one still free.
    preferred = {named} if named in chains else set(chains) - taken
    for chain in sorted(chains, key=lambda chain: chain not in preferred):
        rows = structure.rows(chain)
        if max(len(rows), len(listed)) > MAX_RESIDUES:
            raise ValueError(
                f"{structure.source}: chain {chain} or its shift list has over {MAX_RESIDUES:,} "
                "residues. Split it."
            )
        theirs = structure.kind[rows]
        found = align(kinds, numbers, theirs, structure.residues["res_num"].to_numpy()[rows])
        aligned = found.partner >= 0
        same = np.sum(aligned & (theirs[found.partner] == kinds))
        needed = max(_LEAST_IDENTITY * aligned.sum(), _LEAST_COVER * min(len(rows), len(listed)))
        score = found.score * (1.2 if chain in preferred else 1)
        if same >= max(needed, min(len(listed), _LEAST_RESIDUES)) and score > highest + 1:
            best, partner, highest = chain, np.where(aligned, rows[found.partner], -1), score
            if chain == named:
                break
    return best, partner


def _split(structure: Structure, placed: pd.DataFrame) -> Match:
    # One value for glycine's HA stands for both of its hydrogens.
    good = placed[placed["reason"] == ""].drop_duplicates(["at", "atom", "shift_ppm"])
    both = (good["res_name"] == "GLY") & (good["atom"] == "HA")
    good = pd.concat([good[~both], *(good[both].assign(atom=name) for name in ("HA2", "HA3"))])
    repeated = good.duplicated(["at", "atom"]).to_numpy()
    unmatched = pd.concat(
        [placed[placed["reason"] != ""], good[repeated].assign(reason="a second value")]
    )
    good, columns = good[~repeated].sort_values("at", kind="stable"), ["atom", "shift_ppm"]
    shifts = good.set_index("at")[columns].join(structure.residues[LABELS]).reset_index(drop=True)
    return Match(shifts[LABELS + columns], unmatched[[*LABELS, *columns, "reason"]].sort_index())
