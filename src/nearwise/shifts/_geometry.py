"""Angles, close pairs, and the atoms that a structure may lack. A missing atom is NaN."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from nearwise._utils.types import Array
from nearwise.shifts._chemistry import RINGS
from nearwise.shifts._structure import Structure


def dot(a: Array, b: Array) -> Array:
    return np.einsum("...i,...i->...", a, b)


def unit(vectors: Array) -> Array:
    return vectors / np.maximum(np.sqrt(dot(vectors, vectors)), 1e-9)[..., None]


def angle(a: Array, b: Array, c: Array) -> Array:
    """The angle at b, in radians."""
    return np.arccos(np.clip(dot(unit(a - b), unit(c - b)), -1, 1))


def torsion(a: Array, b: Array, c: Array, d: Array) -> Array:
    """The torsion about b–c in radians, positive if clockwise as seen from b."""
    axis = unit(c - b)
    first, second = np.cross(b - a, axis), np.cross(axis, d - c)
    return np.arctan2(dot(np.cross(first, second), axis), dot(first, second))


def backbone(structure: Structure) -> dict[str, Array]:
    """(n_residues, 3) for each of N, CA, C, O, CB, H, HA, HA2 and HA3.

    Hydrogens are always placed here, so that it does not matter whether a file has them, or which
    program put them there. Glycine's HA is its HA2, and its CB the place where one would be.
    """
    n, ca, c, o, cb = (structure.atom(name) for name in ("N", "CA", "C", "O", "CB"))
    to_n, to_c = unit(n - ca), unit(c - ca)
    outward, side = -unit(to_n + to_c), unit(np.cross(to_n, to_c))
    cb = np.where(np.isnan(cb), ca + 1.53 * (0.608 * outward + 0.794 * side), cb)
    o = np.where(np.isnan(o), c + 1.23 * unit(to_c + unit(c - structure.along(n, 1))), o)
    h = n + 1.01 * unit(to_n + unit(n - structure.along(c, -1)))
    h[structure.parent == "PRO"] = np.nan
    ha2, ha3 = (ca + 1.09 * (0.585 * outward + sign * 0.811 * side) for sign in (-1, 1))
    ha = ca - 1.09 * unit(to_n + to_c + unit(cb - ca))
    ha = np.where((structure.parent == "GLY")[:, None], ha2, ha)
    return {"N": n, "CA": ca, "C": c, "O": o, "CB": cb, "H": h, "HA": ha, "HA2": ha2, "HA3": ha3}


def side_hydrogens(structure: Structure) -> tuple[Array, Array]:
    """The positions and the residues of the hydrogens of side chains' CH and CH2 groups."""
    parent, name = structure.parent[structure.owner], structure.name
    in_ring = np.isin(parent, list(RINGS)) & (name != "CB")
    side = (structure.element == "C") & (parent != "") & ~np.isin(name, ("CA", "C"))
    distance, found = KDTree(structure.xyz).query(structure.xyz[side], 4, distance_upper_bound=1.95)
    bonded, xyz = np.isfinite(distance[:, 1:]), structure.xyz[side]
    arms = unit(structure.xyz.take(found[:, 1:], 0, mode="clip") - xyz[:, None]) * bonded[..., None]
    count, away = bonded.sum(axis=1), -arms.sum(axis=1)
    outward, across = unit(away), unit(np.cross(arms[:, 0], arms[:, 1]))
    # Three bonds of a flat carbon cancel, and leave no room for a hydrogen.
    single = (count == 3) & (dot(away, away) > 0.3) | (count == 2) & in_ring[side]
    double = (count == 2) & ~in_ring[side]
    directions = [outward, 0.585 * outward + 0.811 * across, 0.585 * outward - 0.811 * across]
    present = np.concatenate([single, double, double])
    placed = np.concatenate([xyz + 1.09 * direction for direction in directions])
    return placed[present], np.tile(structure.owner[side], 3)[present]


class Near(NamedTuple):
    """The pairs of a site and a source that lie within a distance."""

    n_sites: int
    site: Array  # (n_pairs,)
    source: Array  # (n_pairs,)
    distance: Array  # (n_pairs,)
    direction: Array  # (n_pairs, 3), from the site
    fade: Array  # (n_pairs,) falls to 0 over the last Å, so that no sum jumps as an atom moves

    def within(self, reach: float) -> "Near":
        kept = np.flatnonzero(self.distance <= reach)
        site, source, distance, direction = (own.take(kept, 0) for own in self[1:5])
        return Near(
            self.n_sites, site, source, distance, direction, np.minimum(reach - distance, 1)
        )

    def total(self, values: Array | float) -> Array:
        """(n_sites,): the sum over each site's pairs."""
        terms = values * self.fade
        terms[np.isnan(terms)] = 0
        return np.bincount(self.site, terms, self.n_sites) * 1.0


class Sources:
    """Points to search around. Those that are NaN are never found."""

    def __init__(self, xyz: Array) -> None:
        self.xyz = xyz
        self.present = np.flatnonzero(~np.isnan(xyz[:, 0]))
        self.tree = KDTree(xyz[self.present])

    def near(self, sites: "Sources", reach: float) -> Near:
        pairs = sites.tree.sparse_distance_matrix(self.tree, reach, output_type="ndarray")
        site, source = sites.present[pairs["i"]], self.present[pairs["j"]]
        distance = np.maximum(pairs["v"], 1e-9)
        direction = (self.xyz.take(source, 0) - sites.xyz.take(site, 0)) / distance[:, None]
        fade = np.minimum(reach - distance, 1.0)
        return Near(len(sites.xyz), site, source, distance, direction, fade)
