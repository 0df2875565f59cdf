"""Where the atoms of side chains lie, and what each has around it."""

from functools import cache

import numpy as np
from scipy import sparse

from nearwise._utils.types import Array
from nearwise.shifts._chemistry import NAMES
from nearwise.shifts._geometry import unit
from nearwise.shifts._side_atoms import FLIPPING, PARTNER, SIDE_ATOMS, SideAtom
from nearwise.shifts._structure import Structure
from nearwise.shifts._surroundings import Columns, Surroundings

_OF_KIND = np.array([[atom.residue == name for atom in SIDE_ATOMS] for name in (*NAMES, "")])
_FIRST_SHELL = 2.0  # Å


def side_sites(kind: Array) -> tuple[Array, ...]:
    """For every atom that residues of these kinds should have: its residue, and its number."""
    return np.nonzero(_OF_KIND[kind])


def measure_sides(structure: Structure, rows: Array, around: Surroundings) -> Columns:
    """A row for each of ``side_sites``. "side.absent" marks an atom that the structure lacks.

    A methyl is given the mean of its three hydrogens, and a flipping ring's atom that of two.
    """
    row, atom = side_sites(structure.kind[rows])
    site, xyz, axis = _placed(structure, rows[row], atom)
    owner = np.append(rows[row], rows[0])[site]
    found = around.at(xyz, owner, axis, (-1, 0), _FIRST_SHELL, donates=True)[0]
    found["absent"] = np.isnan(xyz[:, 0]) * 1.0
    mean = sparse.csr_array((1 / np.bincount(site)[site], (site, np.arange(len(site)))))[:-1]
    mirror = np.arange(len(atom)) + (PARTNER[atom] - atom) * FLIPPING[atom]
    mean = (mean + mean[mirror]) / 2
    return {f"side.{name}": mean @ own for name, own in found.items()}


def _placed(structure: Structure, residue: Array, atom: Array) -> tuple[Array, Array, Array]:
    """For each nucleus its site, its position and the direction of its bond."""
    # One more site, which is nowhere, spares a chain of glycines every empty array.
    nowhere = np.full((1, 3), np.nan)
    parts, named = [(np.array([len(atom)]), nowhere, nowhere)], cache(structure.atom)
    for number in np.unique(atom):
        own, sites = SIDE_ATOMS[number], np.flatnonzero(atom == number)
        names = own.heavy, own.behind, *own.bonded
        heavy, behind, *bonded = (named(name)[residue[sites]] for name in names)
        length = {"C": 0.0, "H": 1.09 if own.heavy[0] == "C" else 1.01}[own.name[0]]
        for axis in directions(own, heavy, behind, bonded):
            parts.append((sites, heavy + length * axis, axis))
    sites, xyz, axes = map(np.concatenate, zip(*parts, strict=True))
    return sites, xyz, axes


def directions(atom: SideAtom, heavy: Array, behind: Array, bonded: list[Array]) -> list[Array]:
    """The bonds from the heavy atom to the hydrogens of this name; for a carbon, its own bond."""
    arms = [unit(other - heavy) for other in bonded]
    if atom.shape == "C":
        return [-arms[0]]
    if atom.shape == "H":
        return [-unit(np.sum(arms, axis=0))]
    if atom.shape == "CH2":
        side = unit(np.cross(arms[0], arms[1])) * (1 if atom.name[-1] == "3" else -1)
        return [-0.585 * unit(arms[0] + arms[1]) + 0.811 * side]
    normal = unit(np.cross(behind - heavy, arms[0]))
    cis = np.cross(arms[0], normal)  # across the bond, towards the atom behind
    if atom.shape == "NH2":
        return [-0.5 * arms[0] + 0.866 * cis * (1 if atom.name[-1] == "1" else -1)]
    staggered = np.radians([60, 180, 300])
    return [-0.334 * arms[0] + 0.943 * (np.cos(at) * cis + np.sin(at) * normal) for at in staggered]
