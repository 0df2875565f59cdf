"""Everything that is measured about each residue of a structure."""

import numpy as np
from scipy import sparse
from scipy.ndimage import convolve1d

from nearwise._utils.types import Array
from nearwise.shifts._assembly import in_solution
from nearwise.shifts._chemistry import DELTA, EPSILON, GAMMA
from nearwise.shifts._geometry import Sources, angle, backbone, torsion, unit
from nearwise.shifts._side_sites import measure_sides
from nearwise.shifts._structure import Structure
from nearwise.shifts._surroundings import Columns, Surroundings

# Each site: the atom whose bond gives it an axis, the distance in Å of its first packing shell, and
# the peptide groups that it is part of, counted by the residue of their carbonyl.
_SITES = {
    "H": ("N", 1.8, (-1, -1)),
    "HA": ("CA", 2.0, (-1, 0)),
    "N": ("H", 2.5, (-1, -1)),
    "CA": ("HA", 2.4, (-1, 0)),
    "CB": ("CA", 2.4, (-1, 0)),
    "C": ("O", 2.5, (0, 0)),
    "O": ("C", 1.9, (0, 0)),
}
# The atom that tells one side of a site's bond from the other.
_PLANES = {"H": "CA", "HA": "N", "CB": "N", "O": "CA"}
_SPLITTING = ("ring", "peptide_across", "peptide_along", "dipole_field", "hbond", "covered")


def measure(structure: Structure, chain: str, side_chains: bool = False) -> Columns:
    """Named measurements, each (n_residues,) or (n_residues, width). NaN is what is absent.

    They are in the order of ``structure.rows(chain)``. Those of ``measure_sides`` have a row for
    each atom instead.
    """
    structure = in_solution(structure, chain)
    rows, atoms = structure.rows(chain), backbone(structure)
    whole = _conformation(structure, atoms)
    columns = {name: values[rows] for name, values in whole.items()}
    columns["partners"] = _partners(structure, atoms, whole)[rows]
    columns["depth"] = _depth(atoms, rows, columns)
    around = Surroundings(structure, atoms)
    for site in _SITES:
        found = _at_site(around, site, atoms[site][rows], atoms, rows)
        if site == "HA":
            found = _with_second_hydrogen(found, around, atoms, rows, structure.parent[rows])
        columns |= {f"{site}.{name}": values for name, values in found.items()}
    if side_chains:
        columns |= measure_sides(structure, rows, around)
    return {name: values.astype(np.float32) for name, values in columns.items()}


def _at_site(around: Surroundings, site: str, xyz: Array, atoms: Columns, rows: Array) -> Columns:
    partner, first, steps = _SITES[site]
    axis = unit(xyz - atoms[partner][rows])
    found, near = around.at(xyz, rows, axis, steps, first, donates=site.startswith("H"))
    if site in _PLANES:
        plane = atoms[_PLANES[site]][rows] - xyz
        found["lateral"] = around.lateral(near, rows, axis, plane, first)
    if site == "O":
        found |= around.accepted_bonds(near, rows, axis)
    return found


def _with_second_hydrogen(
    found: Columns, around: Surroundings, atoms: Columns, rows: Array, parent: Array
) -> Columns:
    """Give glycine the mean of its two α hydrogens, and ``gaps``: how far they differ."""
    glycine = np.flatnonzero(parent == "GLY")
    found["gaps"] = np.zeros((len(rows), len(_SPLITTING)))
    if len(glycine):
        second = _at_site(around, "HA", atoms["HA3"][rows[glycine]], atoms, rows[glycine])
        found["gaps"][glycine] = np.transpose([found[n][glycine] - second[n] for n in _SPLITTING])
        for name, values in second.items():
            found[name][glycine] = (found[name][glycine] + values) / 2
    return found


def _partners(structure: Structure, atoms: Columns, conformation: Columns) -> Array:
    """(n_residues, 16): the bonds and torsions of the residues that H, then O, is bonded to."""
    near = Sources(atoms["O"]).near(Sources(atoms["H"]), 3.2)
    strength = (2 / near.distance.clip(1.7)) ** 3 * near.fade * (abs(near.site - near.source) > 1)
    bonds = sparse.csr_array((strength, (near.site, near.source)), (near.n_sites,) * 2)
    given, taken = bonds.sum(axis=1), bonds.sum(axis=0)
    columns = [given, taken, structure.along(given, 1, 0), structure.along(taken, -1, 0)]
    columns += [wave(conformation[name]) for name in ("phi", "psi") for wave in (np.cos, np.sin)]
    own = np.nan_to_num(np.column_stack(columns))
    return np.hstack([bonds @ own, bonds.T @ own])


def _depth(atoms: Columns, rows: Array, conformation: Columns) -> Array:
    """(n_residues, 5): how deep in the fold a residue and its stretch lie, and how helical."""
    near = Sources(atoms["CB"]).near(Sources(atoms["CB"][rows]), 24.0)
    crowd = near.total(1 / near.distance.clip(3.5) ** 2)
    phi, psi = conformation["phi"], conformation["psi"]
    helical = np.nan_to_num(np.maximum(np.cos(psi + 0.6), 0) * np.maximum(-np.sin(phi), 0))
    window = np.exp(-abs(np.arange(-12, 13)) / 4)
    total, *sums = (
        convolve1d(values, window, mode="constant")
        for values in (np.ones(len(rows)), crowd - np.median(crowd), helical)
    )
    close, wide = (near.total(np.exp(-((near.distance / reach) ** 2))) for reach in (8, 14))
    columns = [crowd - 1.2, 2 * sums[0] / total, 2 * sums[1] / total - 0.8, close / 10 - 1.2]
    return np.column_stack([*columns, wide / 40 - 1.1])


def _conformation(structure: Structure, atoms: Columns) -> Columns:
    """Types, torsions and bond angles in radians, and what a side chain is bonded to."""
    n, ca, c, cb = (atoms[name] for name in ("N", "CA", "C", "CB"))
    before, after = structure.along(c, -1), structure.along(n, 1)
    gamma, delta, epsilon = (structure.atom(*names) for names in (GAMMA, DELTA, EPSILON))
    sulphur = Sources(structure.atom("SG"))
    bridges = sulphur.near(sulphur, 3.5)
    # Across a disulphide, the torsions go on through the partner's SG and CB.
    bonded = (bridges.site != bridges.source) & (bridges.distance < 3.0)
    ours, theirs = bridges.site[bonded], bridges.source[bonded]
    delta[ours], epsilon[ours] = gamma[theirs], cb[theirs]
    side_chain = Sources(np.where(np.isnan(gamma), cb, gamma))
    metals = Sources(structure.xyz[structure.element == "M"]).near(side_chain, 4.5)
    crowd = Sources(structure.xyz).near(side_chain, 7.0)
    distant = abs(structure.apart(crowd.site, structure.owner[crowd.source])) > 1
    position = np.arange(len(n))
    first = np.searchsorted(structure.segment, structure.segment)
    last = np.searchsorted(structure.segment, structure.segment, "right") - 1
    return {
        "kind": np.where(structure.kind < 0, np.nan, structure.kind),
        "phi": torsion(before, n, ca, c),
        "psi": torsion(n, ca, c, after),
        "omega": torsion(structure.along(ca, -1), before, n, ca),
        "chi1": torsion(n, ca, cb, gamma),
        "chi2": torsion(ca, cb, gamma, delta),
        "chi3": torsion(cb, gamma, delta, epsilon),
        "chi4": torsion(gamma, delta, epsilon, structure.atom("NZ", "CZ")),
        "C-N-CA": angle(before, n, ca),
        "N-CA-C": angle(n, ca, c),
        "N-CA-CB": angle(n, ca, cb),
        "C-CA-CB": angle(c, ca, cb),
        "CA-C-N": angle(ca, c, after),
        "CA-C-O": angle(ca, c, atoms["O"]),
        "CA-CB-CG": angle(ca, cb, gamma),
        "disulphide": np.minimum(bridges.total(bridges.site != bridges.source), 1),
        "metal": np.minimum(metals.total(1.0), 1),
        "crowding": crowd.total(distant) / 30,
        "before": position - first,  # residues, in its unbroken run
        "after": last - position,
        "start": np.exp((first - position) / 3),
        "end": np.exp((position - last) / 3),
    }
