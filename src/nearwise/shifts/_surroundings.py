"""What a nucleus feels through space: rings, carbonyls, charges, hydrogen bonds and packing.

Every quantity is a smooth sum over pairs of distances and angles, so none depends on where the
structure lies, and none jumps when an atom moves a little. The units make each
vary by some tenths, so that related ones can share a penalty.
"""

import numpy as np
from scipy import sparse

from nearwise._utils.types import Array
from nearwise.shifts._chemistry import CHARGES, RINGS
from nearwise.shifts._geometry import Near, Sources, dot, side_hydrogens, unit
from nearwise.shifts._rings import Rings
from nearwise.shifts._structure import Structure

Columns = dict[str, Array]

_CLASSES = ("C", "ring", "N", "side_N", "O", "acid_O", "side_O", "S", "metal", "H", "HA", "side_H")
SHELLS = 6
_SHELL_WIDTH = 0.7  # Å
_COARSE_CLASSES = np.array([0, 1, 2, 2, 3, 3, 3, 4, 4, 5, 6, 6])
LATERAL_SHELLS = 3  # each 1 Å wide
_FARTHEST_CONTACT = 7.0  # Å
_BACKBONE_CHARGES = {"C": 0.45, "O": -0.45, "N": -0.25, "H": 0.25}
# Each planar group's carbon, its oxygen, and a third atom of its plane.
_SIDE_CARBONYLS = (("CG", "OD1", "CB"), ("CD", "OE1", "CG"))


class Surroundings:
    """A structure's atoms, with the placed hydrogens, prepared for sums around any sites."""

    def __init__(self, structure: Structure, backbone: Columns) -> None:
        self._structure, self._rings = structure, Rings(structure)
        residues = np.arange(len(structure.residues))
        second = np.where((structure.parent == "GLY")[:, None], backbone["HA3"], np.nan)
        side, side_owner = side_hydrogens(structure)
        xyz = np.concatenate([structure.xyz, backbone["H"], backbone["HA"], second, side])
        self._atoms = Sources(xyz)
        self._owner = np.concatenate([structure.owner, np.tile(residues, 3), side_owner])
        placed = np.repeat(["H", "HA", "HA", "side_H"], [len(residues)] * 3 + [len(side)])
        name = np.concatenate([structure.name, placed])
        parent = structure.parent[self._owner]
        keys = zip(parent.tolist(), name.tolist(), strict=True)
        formal = np.array([CHARGES.get(key, 0.0) for key in keys])
        element = np.concatenate([structure.element, placed])
        self._class = _classes(name, element, parent, formal)
        self._main = np.isin(name, ("N", "CA", "C", "O", "H", "HA")) & (parent != "")

        self._formal = np.where(element == "M", 2.0, formal)
        self._ions = Sources(np.where(self._formal[:, None] != 0, xyz, np.nan))
        self._dipoles = Sources(np.concatenate([backbone[atom] for atom in _BACKBONE_CHARGES]))
        self._partial = np.repeat(list(_BACKBONE_CHARGES.values()), len(residues))
        # A peptide group is numbered by the residue of its carbonyl.
        self._peptide = np.concatenate([residues, residues, residues - 1, residues - 1])

        groups: list[tuple[Array, ...]] = [(backbone["C"], backbone["O"], backbone["CA"])]
        groups += [tuple(structure.atom(atom) for atom in group) for group in _SIDE_CARBONYLS]
        carbon, oxygen, third = (np.concatenate(part) for part in zip(*groups, strict=True))
        self._bond = unit(oxygen - carbon)
        self._normal = unit(np.cross(self._bond, third - carbon))
        self._carbonyls = Sources((carbon + oxygen) / 2)

        self._acceptors = Sources(np.where((element == "O")[:, None], xyz, np.nan))
        self._lone_pair_axis, self._acceptor_normal = _acceptor_frames(structure, len(xyz))

    def at(
        self,
        xyz: Array,
        owner: Array,
        axis: Array,
        steps: tuple[int, int],
        first: float,
        donates: bool,
    ) -> tuple[Columns, Near]:
        """What every kind of site is given, and the atoms around the sites.

        ``steps`` lead from its residue to the peptide groups that a site is part of.
        """
        sites, peptides = Sources(xyz), owner[:, None] + steps
        near = self._atoms.near(sites, _FARTHEST_CONTACT)
        found = {
            **self._rings.shifts(sites, owner),
            **self.anisotropy(sites, peptides),
            **self.electric_field(sites, axis, peptides),
            **self.burial(near, owner, axis),
            **(self.donated_bonds(sites, owner, axis) if donates else {}),
            "packing": self.packing(near, owner, axis, first),
        }
        return found, near

    def anisotropy(self, sites: Sources, peptide: Array) -> Columns:
        """McConnell's terms across and along each C=O, but for the site's own peptide groups."""
        near = self._carbonyls.near(sites, 8.0)
        bonded = (near.source[:, None] == peptide[near.site]).any(axis=1)
        side = near.source >= len(self._structure.residues)
        falloff = ~bonded * 10 / np.maximum(near.distance, 2.0) ** 3
        columns = {}
        for name, axis in (("across", self._normal), ("along", self._bond)):
            term = (1 - 3 * dot(near.direction, axis[near.source]) ** 2) * falloff
            columns[f"peptide_{name}"] = near.total(term * ~side)
            columns[f"carbonyl_{name}"] = near.total(term * side)
        return columns

    def electric_field(self, sites: Sources, axis: Array, peptide: Array) -> Columns:
        """The field along the site's bond and the potential, from peptide groups and from ions."""
        columns = {}
        for name, sources, charges, reach in (
            ("dipole", self._dipoles, self._partial, 8.0),
            ("ion", self._ions, self._formal, 12.0),
        ):
            near = sources.near(sites, reach)
            charge, distance = charges[near.source], np.maximum(near.distance, 1.8)
            if name == "dipole":
                own = (self._peptide[near.source, None] == peptide[near.site]).any(axis=1)
                charge = charge * ~own
            # A gentle fade: a sharp edge would cut dipoles in two.
            potential = charge / distance * (1 - (distance / reach) ** 2) ** 2
            towards = dot(near.direction, axis[near.site])
            columns[f"{name}_field"] = near.total(-10 * potential * towards / distance)
            columns[f"{name}_potential"] = near.total(2 * potential)
        return columns

    def donated_bonds(self, sites: Sources, owner: Array, axis: Array) -> Columns:
        """A hydrogen's bonds to oxygens: their strength, geometry and partners."""
        near = self._acceptors.near(sites, 4.2)
        apart = self._structure.apart(owner[near.site], self._owner[near.source])
        main = self._main[near.source]
        straight = dot(near.direction, axis[near.site])
        strength = (2 / np.maximum(near.distance, 1.7)) ** 3 * ~(main & np.isin(apart, (-1, 0)))
        bond = strength * np.maximum(straight, 0)
        head_on = -dot(near.direction, self._lone_pair_axis[near.source])
        lifted = dot(near.direction, self._acceptor_normal[near.source]) ** 2
        terms = {
            "hbond": bond,
            "hbond_square": bond**2,
            "hbond_bent": strength - bond,
            "hbond_head_on": bond * head_on,
            "hbond_head_on_square": bond * head_on**2,
            "hbond_lifted": bond * lifted,
            "hbond_side": bond * ~main,
            "hbond_acid": bond * (self._formal[near.source] < 0),
            "hbond_turn": bond * main * (apart == -3),
            "hbond_helix": bond * main * (apart == -4),
        }
        return {name: near.total(term) for name, term in terms.items()}

    def accepted_bonds(self, near: Near, owner: Array, axis: Array) -> Columns:
        """A carbonyl oxygen's bonds from amide hydrogens, side chains and metals."""
        near = near.within(4.2)
        kind = self._class[near.source]
        apart = self._structure.apart(owner[near.site], self._owner[near.source])
        head_on = dot(near.direction, axis[near.site])
        amide = (kind == _CLASSES.index("H")) & ~np.isin(apart, (0, 1))
        bond = amide * (2 / np.maximum(near.distance, 1.7)) ** 3
        heavy = (2.9 / np.maximum(near.distance, 2.5)) ** 6
        terms = {
            "hbond": bond,
            "hbond_square": bond**2,
            "hbond_head_on": bond * head_on,
            "hbond_helix": bond * (apart == 4),
            "hbond_side_N": heavy * (kind == _CLASSES.index("side_N")),
            "hbond_side_O": heavy * (kind == _CLASSES.index("side_O")),
            "metal": heavy * (kind == _CLASSES.index("metal")),
        }
        return {name: near.total(term) for name, term in terms.items()}

    def packing(self, near: Near, owner: Array, axis: Array, first: float) -> Array:
        """(n_sites, 3 × n_classes × n_shells): atoms by class and distance, from ``first`` Å on.

        They are counted plainly, and weighted by the cosine to the site's bond and by its square.
        """
        near = near.within(first + SHELLS * _SHELL_WIDTH)
        cosine = np.nan_to_num(dot(near.direction, axis[near.site]))
        weights = [np.ones(len(cosine)), cosine, 1.5 * cosine**2 - 0.5]
        place = (near.distance - first) / _SHELL_WIDTH
        sums = self._by_shell(near, owner, place, SHELLS, np.arange(len(_CLASSES)), weights)
        return sums.transpose(0, 3, 2, 1).reshape(near.n_sites, -1)

    def lateral(self, near: Near, owner: Array, axis: Array, plane: Array, first: float) -> Array:
        """(n_sites, width): what ``packing`` leaves out, which is on which side of the bond.

        By shell and class, the spherical harmonics up to degree 2 that turn about the bond.
        ``plane`` is a direction that fixes the angle's origin.
        """
        near = near.within(first + LATERAL_SHELLS)
        normal = unit(np.cross(axis, plane))
        frame = np.nan_to_num([np.cross(normal, axis), normal, axis])
        x, y, z = (dot(near.direction, own[near.site]) for own in frame)
        harmonics = [x, y, 1.7 * x * z, 1.7 * y * z, 0.87 * (x * x - y * y), 1.7 * x * y]
        place = near.distance - first
        sums = self._by_shell(near, owner, place, LATERAL_SHELLS, _COARSE_CLASSES, harmonics)
        return sums.reshape(near.n_sites, -1)

    def burial(self, near: Near, owner: Array, axis: Array) -> Columns:
        """Contacts with other residues, as in Zhang and Brüschweiler's order parameter."""
        heavy = self._class[near.source] < _CLASSES.index("H")
        other = heavy & (abs(self._structure.apart(owner[near.site], self._owner[near.source])) > 1)
        ahead = np.maximum(dot(near.direction, axis[near.site]), 0)
        return {
            "contacts": near.total(other * np.exp(-np.maximum(near.distance, 2.5))),
            "covered": near.total(other * ahead / np.maximum(near.distance, 2.5) ** 2),
        }

    def _by_shell(
        self, near: Near, owner: Array, place: Array, count: int, groups: Array, terms: list[Array]
    ) -> Array:
        """(n_sites, count, n_groups, n_terms): sums by shell and by group of classes.

        An atom is shared between the two shells that its ``place`` lies between. The residue's own
        backbone is left out.
        """
        counted = ~(self._main[near.source] & (self._owner[near.source] == owner[near.site]))
        place, width = place.clip(0, count - 1e-9), groups[-1] + 1
        inner = place.astype(int)
        cell = (near.site * (count + 1) + inner) * width + groups[self._class[near.source]]
        shares = np.column_stack([1 + inner - place, place - inner]) * counted[:, None]
        spread = sparse.csc_array(
            (shares.ravel(), (cell[:, None] + [0, width]).ravel(), 2 * np.arange(len(cell) + 1)),
            (near.n_sites * (count + 1) * width, len(cell)),
        )
        return (spread @ np.column_stack(terms)).reshape(near.n_sites, count + 1, width, -1)[:, :-1]


def _classes(name: Array, element: Array, parent: Array, charge: Array) -> Array:
    protein = parent != ""
    in_ring = np.isin(parent, list(RINGS)) & ~np.isin(name, ("CA", "CB", "C"))
    rules = {
        "H": element == "H",
        "HA": element == "HA",
        "side_H": element == "side_H",
        "metal": element == "M",
        "N": protein & (name == "N"),
        "O": protein & (name == "O"),
        "side_N": element == "N",
        "acid_O": charge < 0,
        "side_O": element == "O",
        "ring": in_ring,
        "C": element == "C",
    }
    numbers = [_CLASSES.index(kind) for kind in rules]
    return np.select(list(rules.values()), numbers, _CLASSES.index("S"))


def _acceptor_frames(structure: Structure, n_atoms: int) -> tuple[Array, Array]:
    """Each carbonyl oxygen's bond and the normal of its plane; zeros for every other atom."""
    axis, normal = np.zeros((2, n_atoms, 3))
    for oxygens, carbon, third in (
        (("O", "OXT"), "C", "CA"),
        (("OD1", "OD2"), "CG", "CB"),
        (("OE1", "OE2"), "CD", "CG"),
    ):
        found = np.flatnonzero(np.isin(structure.name, oxygens))
        base, behind = (structure.atom(name)[structure.owner[found]] for name in (carbon, third))
        axis[found] = unit(structure.xyz[found] - base)
        normal[found] = unit(np.cross(axis[found], behind - base))
    return np.nan_to_num(axis), np.nan_to_num(normal)
