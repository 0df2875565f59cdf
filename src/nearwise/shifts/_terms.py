"""The features of a nucleus: many terms for the contributions, and a few that describe it plainly.

A saved model holds one coefficient for each term, in this order. So a term, and the measurements
under it, may never change: add another.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from nearwise._utils.types import Array
from nearwise.shifts._chemistry import LETTERS
from nearwise.shifts._surroundings import LATERAL_SHELLS, SHELLS, Columns

# Each kind's blocks, (n_rows, width). A block shares one penalty.
TermBlocks = dict[str, list[Array]]

# Residues whose shifts answer alike to the backbone's torsions.
_FAMILIES = ("G", "P", "VIT", "DN", "FYWH", "SC", "A", "L", "RQEKM")
_IN_FAMILY = np.array([[letter in f for f in _FAMILIES] for letter in LETTERS], np.float32)

_TORSIONS = ("phi", "psi", "chi1", "chi2")
_SYMMETRIC = {"chi2": [LETTERS.index(letter) for letter in "DFY"], "chi3": [LETTERS.index("E")]}

_USUAL_ANGLES = {
    **{"C-N-CA": 121.6, "N-CA-C": 111.0, "N-CA-CB": 110.5, "C-CA-CB": 110.3},
    **{"CA-C-N": 116.6, "CA-C-O": 120.5, "CA-CB-CG": 113.5},
}

# The sites, with their steps along the chain, that bear on each nucleus besides its own.
_BOTH_PEPTIDES = (("H", 0), ("O", -1), ("O", 0), ("H", 1))
_NEARBY = {
    "H": (*_BOTH_PEPTIDES[1:], ("H", -1), ("HA", 0), ("HA", -1), ("O", -2)),
    "N": (*_BOTH_PEPTIDES, ("H", -1), ("HA", 0), ("HA", -1), ("O", -2)),
    "HA": _BOTH_PEPTIDES,
    "CA": (*_BOTH_PEPTIDES, ("HA", 0)),
    "CB": (*_BOTH_PEPTIDES, ("HA", 0)),
    "C": (*_BOTH_PEPTIDES, ("HA", 0), ("HA", 1), ("O", 1)),
}
_PACKED = {
    "H": (("O", -1),),
    "N": (("H", 0), ("O", -1)),
    "HA": (),
    "CA": (("HA", 0),),
    "CB": (("HA", 0),),
    "C": (("O", 0), ("H", 1)),
}
_LATERAL = {
    "H": (("H", 0), ("O", -1)),
    "N": (("H", 0), ("O", -1)),
    "HA": (("HA", 0), ("O", -1)),
    "CA": (("HA", 0),),
    "CB": (("CB", 0),),
    "C": (("O", 0),),
}
_THROUGH_SPACE = {
    "ring currents": ("ring", "own_ring"),
    "electrostatics": ("peptide", "carbonyl", "dipole", "ion"),
    "hydrogen bonds": ("hbond", "metal"),
    "packing": ("contacts", "covered"),
}


class ShiftFeatures:
    """The features of one nucleus in some residues."""

    def __init__(self, columns: Columns, rows: Array, nucleus: str) -> None:
        self._columns, self.rows, self._nucleus = columns, rows, nucleus

    def terms(self) -> TermBlocks:
        """The terms of each kind of contribution."""
        terms = {
            "residue type": [
                np.hstack([self._type(0), self._bonded()]),
                np.hstack([self._type(-1), self._type(1), self._plain(["disulphide"], (-1, 1))]),
                np.hstack([self._type(-2), self._type(2)]),
            ],
            "torsions": self._own_backbone(),
            "neighbours' torsions": self._neighbours(),
            "side chain": self._side_chain(),
            "bond angles": [self._twists((-1, 0, 1)), self._bends((-1, 0, 1))],
            **self._through_space(),
            "flexibility": self._flexibility(),
        }
        return {kind: [b for b in blocks if b.shape[1]] for kind, blocks in terms.items()}

    def more_terms(self) -> TermBlocks:
        """``terms``, and those that only the ensemble's regression has."""
        terms, depth = self.terms(), self._at("depth")
        for site, step in _LATERAL[self._nucleus]:
            terms["packing"] += np.split(self._at(f"{site}.lateral", step), LATERAL_SHELLS, 1)
        partners = [self._at("partners"), self._at("partners", -1)[:, 8:]]
        terms["hydrogen bonds"].append(np.hstack([*partners, self._at("partners", 1)[:, :8]]))
        shape = [self._surface(0, 1), self._waves("psi", -1), self._waves("chi1")]
        shape.append(self._plain(["H.hbond", f"{self._nucleus}.ring"]))
        terms["flexibility"] += [depth, times(depth[:, [1, 2, 4]], np.hstack(shape))]
        return terms

    def inputs(self) -> dict[str, Array]:
        """What the networks and the trees see, by group. It is the same for every nucleus."""
        steps, sums = (-1, 0, 1), tuple(name for own in _THROUGH_SPACE.values() for name in own)
        sites = [(site, 0) for site in (*_NEARBY, "O")] + [("O", -1), ("H", 1), ("HA", -1)]
        packed = (("H", 0), ("HA", 0), ("CB", 0), ("O", 0), ("O", -1))
        shells = np.hstack([self._at(f"{site}.packing", step)[:, :144] for site, step in packed])
        groups = {
            "types": [*map(self._type, steps), self._family(-2), self._family(2)],
            "torsions": [
                *(self._waves(name, step, 2) for name in _TORSIONS for step in steps),
                *map(self._rama, (-4, -3, -2, 2, 3, 4)),
                self._waves("chi3", 0, 2),
            ],
            "angles": [self._twists((0, 1)), self._bends((0,))],
            "setting": [
                self._bonded(),
                self._plain(["start", "end", "depth"]),
                self._burial,
                self._plain(["crowding"], (-1, 1)),
            ],
            "sites": [self._sums(sites, sums, "ring_")],
            "partners": [self._at("partners")],
            "packing": [shells[:, at::SHELLS] + shells[:, at + 1 :: SHELLS] for at in (0, 2)],
        }
        return {name: np.hstack(parts, dtype=np.float32) for name, parts in groups.items()}

    def conformation(self) -> dict[str, Array]:
        """What bears on the atoms of a side chain."""
        chis = ("chi1", "chi2", "chi3", "chi4")
        return {
            "rotamer": np.hstack([self._waves(name) for name in chis]),
            "finer": np.hstack([self._waves(name, 0, 2)[:, 1::2] for name in chis[:2]]),
            "backbone": self._rama(0),
            "mobility": np.hstack([self._burial[:, 1:], self._plain(["start", "end"])]),
            "bonded": np.hstack([self._bonded(), self._twists((0,))[:, :1]]),
            "beside": np.hstack([self._family(-1), self._family(1), self._rama(-1), self._rama(1)]),
            "fold": np.hstack([self._at("depth"), self._bends((0,))]),
        }

    def description(self) -> Array:
        """(n_rows, width): what a spectroscopist would compare in two residues."""
        return np.hstack(
            [
                self._family(0),
                self._bonded()[:, :1],
                *(self._rama(step) for step in (-1, 0, 1)),
                self._waves("chi1"),
                self._plain(["H.hbond", "O.hbond", f"{self._nucleus}.covered"]),
                self._burial,
            ]
        )

    def splitting(self) -> TermBlocks:
        """The terms of the gap between glycine's two α hydrogens."""
        gaps = self._at("HA.gaps")
        ring, rest = gaps[:, :1], gaps[:, 1:]
        sizes = np.hstack([np.abs(gaps), np.abs(ring + rest / 2), np.abs(ring - rest / 2)])
        torsions = [self._surface(0, 3), times(self._burial, self._surface(0, 1))]
        return {"splitting": [sizes, self._burial, times(ring, rest), *torsions]}

    def _own_backbone(self) -> list[Array]:
        return [
            self._surface(0, 4),
            times(self._family(0)[:, :7], self._surface(0, 2)),
            times(self._type(0), self._rama(0)),
        ]

    def _neighbours(self) -> list[Array]:
        blocks = [np.hstack([self._surface(step, 1) for step in (-4, -3, -2, 2, 3, 4)])]
        for step in (-1, 1):
            first, chi = min(step, 0), self._waves("chi1", step, 2)
            backbone = _with_one(self._waves("phi", step), self._waves("psi", step, 2))
            across = [
                times(self._waves("psi", first, order), self._waves(name, first + 1, order))
                for name, order in (("phi", 3), ("psi", 2))
            ]
            family = self._family(step)[:, :7]
            blocks += [
                self._surface(step, 3),
                np.hstack(across),
                times(family, np.hstack([self._rama(step), self._rama(0)])),
                times(self._type(step), self._waves("chi1", step)),
                np.hstack([times(chi, backbone), times(family, self._waves("chi2", step, 2))]),
            ]
        return blocks

    def _side_chain(self) -> list[Array]:
        chi1, chi2 = self._waves("chi1", 0, 2), self._waves("chi2", 0, 2)
        family = self._family(0)
        return [
            times(self._type(0), chi1),
            times(self._type(0), chi2),
            times(self._type(0)[:, [*map(LETTERS.index, "CEQMKR")]], self._waves("chi3", 0, 2)),
            times(family[:, [2, 3, 4, 7, 8]], times(self._waves("chi1"), chi2)),
            times(chi1, self._surface(0, 2)),
            times(family[:, 2:6], times(self._waves("chi1"), self._rama(0))),
        ]

    def _through_space(self) -> TermBlocks:
        own, terms = [(self._nucleus, 0)], {}
        setting = np.hstack([self._burial[:, :2], self._waves("psi"), self._waves("psi", -1)])
        for kind, starts in _THROUGH_SPACE.items():
            here = self._sums(own, starts)
            nearby = self._sums(_NEARBY[self._nucleus], starts, "ring_")
            terms[kind] = [here, times(setting, self._sums(own, starts, "ring_")), nearby]
        for site, step in (*own, *_PACKED[self._nucleus]):
            shells = self._at(f"{site}.packing", step).reshape(len(self.rows), -1, SHELLS)
            terms["packing"] += [part.reshape(len(part), -1) for part in np.split(shells, 3, 2)]
        return terms

    def _flexibility(self) -> list[Array]:
        """An exposed or terminal residue moves, which averages the effects of its torsions."""
        ends = self._plain(["start", "end"])
        mobility = np.hstack([2 * ends, self._burial])
        shape = [self._surface(0, 1), self._waves("psi", -1), self._waves("phi", 1)]
        shape += [self._waves("chi1"), self._waves("chi1", -1)]
        rotamer = np.hstack([self._waves("chi1"), self._waves("chi2")])
        return [
            np.hstack([mobility, ends == 1]),
            times(mobility, np.hstack(shape)),
            times(self._burial[:, 1:], self._type(0)),
            times(self._burial[:, 2:], times(self._type(0), rotamer)),
        ]

    @cached_property
    def _burial(self) -> Array:
        """(n_rows, 3), centred: of the backbone here, of five residues, and of the side chain."""
        contacts = [
            self._at("H.contacts", step)
            + self._at("O.contacts", step - 1)
            + self._at("HA.contacts", step)
            for step in range(-2, 3)
        ]
        order = np.tanh([1.5 * contacts[2], 0.3 * sum(contacts)]).T
        return np.column_stack([3 * (order - 0.8), self._at("crowding") - 1])

    def _at(self, name: str, step: int = 0) -> Array:
        return _filled(self._raw(name, step))

    def _raw(self, name: str, step: int) -> Array:
        """The measurement of the residue ``step`` on from each row; NaN past an end or a gap."""
        values = self._columns[name].take(self.rows + step, axis=0, mode="clip")
        values[self._columns["after" if step > 0 else "before"][self.rows] < abs(step)] = np.nan
        return values

    def _plain(self, names: list[str], steps: tuple[int, ...] = (0,)) -> Array:
        return np.column_stack([self._at(name, step) for name in names for step in steps])

    def _sums(
        self, sites: Sequence[tuple[str, int]], starts: tuple[str, ...], but: str = "?"
    ) -> Array:
        names, columns = self._columns, []
        for site, step in sites:
            wanted = tuple(f"{site}.{start}" for start in starts)
            chosen = [name for name in names if name.startswith(wanted) and f".{but}" not in name]
            columns += [self._raw(name, step) for name in chosen]
        return _filled(np.array(columns, np.float32).reshape(-1, len(self.rows)).T)

    def _type(self, step: int) -> Array:
        return (self._raw("kind", step)[:, None] == np.arange(len(LETTERS))).astype(np.float32)

    def _family(self, step: int) -> Array:
        return self._type(step) @ _IN_FAMILY

    def _bonded(self) -> Array:
        metal, cysteine = self._at("metal"), self._type(0)[:, LETTERS.index("C")]
        return np.column_stack([self._at("disulphide"), metal * cysteine, metal * (1 - cysteine)])

    def _waves(self, torsion: str, step: int = 0, order: int = 1) -> Array:
        """A torsion's Fourier terms, the quicker ones smaller. Zeros where it does not exist."""
        k = np.arange(1, order + 1, dtype=np.float32)
        turns = self._raw(torsion, step)[:, None] * k
        if torsion in _SYMMETRIC:  # which of two equal atoms has which name must not matter
            turns[np.isin(self._raw("kind", step), _SYMMETRIC[torsion]), ::2] = np.nan
        return _filled(np.hstack([np.cos(turns) / k, np.sin(turns) / k]))

    def _rama(self, step: int) -> Array:
        return np.hstack([self._waves("phi", step), self._waves("psi", step)])

    def _surface(self, step: int, order: int) -> Array:
        """A Fourier series over the Ramachandran plane."""
        phi, psi = (_with_one(self._waves(name, step, order)) for name in ("phi", "psi"))
        return times(phi, psi)[:, 1:]

    def _twists(self, steps: tuple[int, ...]) -> Array:
        """Whether each peptide bond is cis, and how far it is from flat."""
        omega = np.column_stack([self._raw("omega", step) for step in steps])
        return np.hstack([np.cos(omega) > 0, 3 * np.nan_to_num(np.sin(omega)).clip(-0.4, 0.4)])

    def _bends(self, steps: tuple[int, ...]) -> Array:
        bends = [
            self._raw(name, step) - math.radians(usual)
            for name, usual in _USUAL_ANGLES.items()
            for step in steps
        ]
        return 20 * np.nan_to_num(np.column_stack(bends)).clip(-0.15, 0.15)


def _filled(values: Array) -> Array:
    values[np.isnan(values)] = 0
    return values


def times(first: Array, second: Array) -> Array:
    """Every column of one times every column of the other."""
    return (first[:, :, None] * second[:, None, :]).reshape(len(first), -1)


def _with_one(*parts: Array) -> Array:
    return np.hstack([np.ones((len(parts[0]), 1), np.float32), *parts])
