"""Molecules that a simulation wrapped across its periodic box, made whole again."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.spatial import KDTree

from nearwise._utils.messages import listing, warn
from nearwise._utils.types import Array
from nearwise.shifts._structure import LONGEST_PEPTIDE_BOND, Structure, residue_names

_NARROWEST_BOX = 15.0  # Å: a smaller cell is a placeholder, such as 1 × 1 × 1
_WIDEST_RESIDUE = 12.0  # Å
_LONGEST_GAP = 30.0  # Å between residues that are numbered in a row
_CONTACT = 4.5  # Å
_IMAGES = np.array(list(product((0, -1, 1), repeat=3)))
_REMEDY = "Make it whole, as with gmx trjconv -pbc mol, or keep the file's box."


def cell_vectors(a: float, b: float, c: float, *angles: float) -> Array:
    """(3, 3): a cell's vectors, from its sides and its three angles in degrees."""
    alpha, beta, gamma = np.cos(np.radians(angles))
    sine = max(1 - gamma**2, 1e-12) ** 0.5
    y = (alpha - beta * gamma) / sine
    third = [beta, y, max(1 - beta**2 - y**2, 0) ** 0.5]
    return np.array([[1, 0, 0], [gamma, sine, 0], third]) * [[a], [b], [c]]


def made_whole(
    models: Iterable[tuple[Structure, Array | None]], simulated: bool, source: object
) -> Iterator[Structure]:
    """Each model with no bond across its box. One warning says that some had to move.

    In a simulation each molecule also goes to its image that is nearest to the others. A crystal's
    chains stay where they were deposited.
    """
    has_warned = False
    for structure, box in models:
        xyz = structure.xyz
        if box is not None and abs(box.diagonal()).min() > _NARROWEST_BOX:
            xyz, molecule = _joined(structure, box)
            if molecule.any() and (simulated or (xyz != structure.xyz).any()):
                xyz = _gathered(xyz, molecule, box)
        whole = replace(structure, xyz=xyz)
        _check(whole)
        if not has_warned and (xyz != structure.xyz).any():
            has_warned = True
            warn(f"{source} is wrapped across its periodic box. It was made whole.")
        yield whole


def _joined(structure: Structure, box: Array) -> tuple[Array, Array]:
    """The coordinates with each bond at its shortest image, and each atom's molecule."""
    xyz, owner, inverse = structure.xyz, structure.owner, np.linalg.inv(box)
    # Atoms that follow each other in a residue are far closer than half the box.
    steps = np.round(np.diff(xyz, axis=0, prepend=xyz[:1]) @ inverse)
    first = np.searchsorted(owner, owner)
    cells = np.cumsum(steps, axis=0)
    cells -= cells[first]
    within = replace(structure, xyz=xyz - cells @ box)
    bonds = within.atom("N")[1:] - within.atom("C")[:-1]
    across = np.round(bonds @ inverse)
    bonded = np.linalg.norm(bonds - across @ box, axis=1) < LONGEST_PEPTIDE_BOND
    cells += np.cumsum([np.zeros(3), *np.where(bonded[:, None], across, 0)], axis=0)[owner]
    return xyz - cells @ box, np.cumsum([0, *~bonded])[owner]


def _gathered(xyz: Array, molecule: Array, box: Array) -> Array:
    """From the largest molecule on, each at its image nearest to the large ones placed before."""
    first, *others = sorted(
        np.split(np.arange(len(xyz)), np.flatnonzero(np.diff(molecule)) + 1), key=len, reverse=True
    )
    placed, moved, inverse = xyz[first], xyz.copy(), np.linalg.inv(box)
    tree = KDTree(placed)
    for atoms in others:
        own = xyz[atoms]
        if tree.query(own, distance_upper_bound=_CONTACT)[0].min() > _CONTACT:
            nearest = np.round((placed.mean(axis=0) - own.mean(axis=0)) @ inverse)
            shifts, few = (nearest + _IMAGES) @ box, own[:: len(own) // 50 + 1]
            moved[atoms] += shifts[tree.query(few + shifts[:, None])[0].min(axis=1).argmin()]
        if len(atoms) > len(first) / 10:
            placed = np.concatenate([placed, moved[atoms]])
            tree = KDTree(placed)
    return moved


def _check(structure: Structure) -> None:
    residues, alpha = structure.residues, structure.atom("CA")
    far = np.linalg.norm(structure.xyz - alpha[structure.owner], axis=1) > _WIDEST_RESIDUE
    if len(torn := np.unique(structure.owner[far & (structure.kind[structure.owner] >= 0)])):
        raise ValueError(
            f"{structure.source}: the atoms of {listing(residue_names(residues.iloc[torn]))} lie "
            f"far apart, as if wrapped across a periodic box that is not given. {_REMEDY}"
        )
    in_a_row = (np.diff(residues["res_num"]) == 1) & (structure.chain[1:] == structure.chain[:-1])
    in_a_row &= np.isnan(structure.atom("OXT")[:-1, 0])
    steps = np.linalg.norm(np.diff(alpha, axis=0), axis=1)
    if len(gaps := np.flatnonzero(in_a_row & (steps > _LONGEST_GAP))):
        names = listing(residue_names(residues.iloc[gaps]))
        warn(
            f"{structure.source}: the chain jumps after {names}. If it is wrapped across a "
            f"periodic box, the shifts will be wrong. {_REMEDY}"
        )
