"""Aromatic rings and the shifts that their currents cause, after Haigh and Mallion."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from nearwise._utils.types import Array
from nearwise.shifts._chemistry import PORPHYRIN, RINGS
from nearwise.shifts._geometry import Sources, dot, unit
from nearwise.shifts._structure import Structure

_PPM = 5.455  # what benzene's current does to a proton, per unit of the geometric factor
_REACH = 12.0  # Å
_LONGEST_AROMATIC_BOND = 1.48
_FLATNESS = 0.1


class Rings:
    """The rings of side chains, and the flat rings of ligands and nucleic acids, bond by bond."""

    def __init__(self, structure: Structure) -> None:
        rings = list(_find(structure))
        sizes = [len(xyz) for _, xyz, _ in rings]
        self._owner = np.repeat([owner for owner, _, _ in rings], sizes).astype(int)
        self._current = np.repeat([current for _, _, current in rings], sizes)
        bonds = np.concatenate([np.empty((0, 4, 3)), *(_bonds(xyz) for _, xyz, _ in rings)])
        self._start, self._end, self._normal, centre = bonds.transpose(1, 0, 2)
        self._centres = Sources(centre)
        crowd = Sources(structure.xyz).near(self._centres, 7.0)
        parent = structure.parent[self._owner]
        # Shares of the shift that may need their own scale: an exposed ring moves in solution.
        self._shares = {
            "exposed": np.clip(1.6 - crowd.total(1.0) / 40, 0, 1),
            **{name: parent == name for name in ("HIS", "TRP", "TYR")},
            "ligand": parent == "",
        }

    def shifts(self, sites: Sources, owner: Array) -> dict[str, Array]:
        """The shift in ppm at each site from other residues' rings, and from its own residue's."""
        near = self._centres.near(sites, _REACH)
        at = sites.xyz[near.site]
        start, end = self._start[near.source] - at, self._end[near.source] - at
        area = dot(np.cross(start, end), self._normal[near.source]) / 2
        falloff = sum(np.maximum(dot(arm, arm), 1.0) ** -1.5 for arm in (start, end))
        shift = -_PPM * self._current[near.source] * area * falloff
        own = self._owner[near.source] == owner[near.site]
        others = shift * ~own
        parts = {
            f"ring_{name}": near.total(others * share[near.source])
            for name, share in self._shares.items()
        }
        return {"ring": near.total(others), "own_ring": near.total(shift * own), **parts}


def _bonds(ring: Array) -> Array:
    """(n_bonds, 4, 3): each bond's start and end, then the ring's normal and centre."""
    end, centre = np.roll(ring, -1, axis=0), ring.mean(axis=0)
    normal = unit(np.cross(ring - centre, end - centre).sum(axis=0))
    return np.stack(np.broadcast_arrays(ring, end, normal, centre), axis=1)


def _find(structure: Structure) -> Iterator[tuple[int, Array, float]]:
    """Each ring's residue, its atoms' positions in order, and its current."""
    bounds = np.searchsorted(structure.owner, np.arange(len(structure.residues) + 1))
    for owner in np.flatnonzero(np.isin(structure.parent, [*RINGS, ""])).tolist():
        atoms = slice(bounds[owner], bounds[owner + 1])
        named = dict(zip(structure.name[atoms], structure.xyz[atoms], strict=True))
        for names, current in RINGS.get(structure.parent[owner], [(PORPHYRIN, 1.5)]):
            if named.keys() >= set(names):
                yield owner, np.array([named[name] for name in names]), current
        if not structure.parent[owner]:
            light = np.isin(structure.element[atoms], ("C", "N", "O"))
            yield from ((owner, ring, 0.8) for ring in _flat_rings(structure.xyz[atoms][light]))


def _flat_rings(xyz: Array) -> Iterator[Array]:
    """Flat cycles of five or six short bonds."""
    if len(xyz) < 5:
        return
    distances, nearest = KDTree(xyz).query(xyz, 4, distance_upper_bound=_LONGEST_AROMATIC_BOND)
    bonded = [row[1:][np.isfinite(gaps[1:])] for row, gaps in zip(nearest, distances, strict=True)]
    paths = [[atom] for atom in range(len(xyz))]
    for size in range(2, 7):
        # A cycle is walked once: from its lowest atom, towards the lower of that atom's neighbours.
        paths = [[*p, a] for p in paths for a in bonded[p[-1]] if a > p[0] and a not in p]
        for path in paths if size >= 5 else []:
            if path[0] in bonded[path[-1]] and path[1] < path[-1]:
                ring = xyz[path]
                _, _, normal, centre = _bonds(ring)[0]
                if np.abs((ring - centre) @ normal).max() < _FLATNESS:
                    yield ring
