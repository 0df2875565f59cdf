import dataclasses

import gemmi
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_proteins import build, moved, protein, write_pdb
from scipy.spatial.transform import Rotation

from nearwise.shifts._assembly import in_solution
from nearwise.shifts._chemistry import NUCLEI
from nearwise.shifts._environments import measure
from nearwise.shifts._geometry import Sources, backbone, side_hydrogens
from nearwise.shifts._rings import Rings
from nearwise.shifts._structure_files import read_models
from nearwise.shifts._terms import ShiftFeatures


def ligand(name, atoms):
    rows = [("A", 900, name, atom, *xyz) for atom, xyz in atoms.items()]
    return pd.DataFrame(rows, columns=["chain", "res_num", "res_name", "atom", "x", "y", "z"])


def test_torsions_agree_with_gemmi(atoms, pdb):
    path = pdb(atoms)
    columns = measure(next(read_models(path)), "A")
    chain = gemmi.read_structure(str(path))[0]["A"]
    for at in range(1, len(chain) - 1):
        expected = gemmi.calculate_phi_psi(chain[at - 1], chain[at], chain[at + 1])
        assert [columns["phi"][at], columns["psi"][at]] == pytest.approx(expected, abs=1e-5)
    assert np.isnan([columns["phi"][0], columns["psi"][-1]]).all()


def test_angles_are_those_that_the_chain_was_built_with(structure_of):
    columns = measure(structure_of(build("AFSA", -70, 150, chi=65)), "A")
    built = {"phi": -70, "psi": 150, "chi1": 65, "chi2": 90, "N-CA-C": 111, "CA-C-O": 120.5}
    for name, degrees in built.items():
        assert np.degrees(columns[name][1]) == pytest.approx(degrees, abs=0.2)


def test_placed_hydrogens_have_textbook_geometry(structure_of):
    at = backbone(structure_of(build("ALGPA", -70, 150)))

    def point(name, row):
        return gemmi.Position(*at[name][row])

    def torsion(*atoms):
        return np.degrees(gemmi.calculate_dihedral(*(point(*atom) for atom in atoms)))

    assert point("H", 1).dist(point("N", 1)) == pytest.approx(1.01)
    assert abs(torsion(("O", 0), ("C", 0), ("N", 1), ("H", 1))) == pytest.approx(180, abs=1)
    # Karplus's angle is φ - 60° for the HA of an L residue and for HA2, and φ + 60° for HA3.
    for name, row, expected in (("HA", 1, -130), ("HA2", 2, -130), ("HA3", 2, -10)):
        assert torsion(("H", row), ("N", row), ("CA", row), (name, row)) == pytest.approx(
            expected, abs=4
        )
        assert point(name, row).dist(point("CA", row)) == pytest.approx(1.09, abs=0.01)
    assert np.isnan(at["H"][3]).all()


def test_a_side_chain_gets_hydrogens_where_its_carbons_have_room(structure_of):
    structure = structure_of(build("GFAS", -120, 130))
    xyz, owner = side_hydrogens(structure)
    assert np.bincount(owner).tolist() == [0, 7, 0, 2]  # a methyl group turns, so it gets none
    ca, cb, og = (gemmi.Position(*structure.atom(name)[3]) for name in ("CA", "CB", "OG"))
    first, second = (gemmi.Position(*place) for place in xyz[owner == 3])
    angles = [gemmi.calculate_angle(first, cb, other) for other in (ca, og, second)]
    assert np.degrees(angles) == pytest.approx([109] * 3, abs=1.5)
    ring = np.mean([structure.atom(name)[1] for name in ("CG", "CZ")], axis=0)
    assert np.isclose(np.linalg.norm(xyz - ring, axis=1), 1.39 + 1.09, atol=0.01).sum() == 5


def test_a_ring_shields_above_it_and_deshields_beside_it(structure_of):
    structure = structure_of(build("AFA", -120, 130))
    ring = np.array([structure.atom(name)[1] for name in ("CG", "CD1", "CE1", "CZ", "CE2", "CD2")])
    centre, normal = ring.mean(axis=0), np.linalg.svd(ring - ring.mean(axis=0))[2][2]
    outward = (ring[3] - centre) / 1.39
    sites = centre + np.array([3 * normal, -3 * normal, 10 * normal, 10 * outward])
    found = Rings(structure).shifts(Sources(sites), np.zeros(4, int))
    shift, own = found["ring"], found["own_ring"]
    # On the axis, six triangles of area √3/4·1.39² each count twice over the distance cubed.
    by_hand = -5.455 * 6 * (3**0.5 / 4 * 1.39**2) * 2 / (3**2 + 1.39**2) ** 1.5
    assert shift[:2] == pytest.approx([by_hand] * 2, rel=0.01)
    assert shift[3] / shift[2] == pytest.approx(-0.5, rel=0.1)  # far away it is a dipole
    assert not own.any()


def test_a_flat_ring_of_a_ligand_has_a_current_and_a_puckered_one_none(structure_of):
    turns = np.arange(6) * np.pi / 3
    shifts = []
    for pucker in (0, 0.2):
        xyz = np.transpose([1.39 * np.cos(turns), 1.39 * np.sin(turns), pucker * np.cos(3 * turns)])
        ring = ligand("BNZ", {f"C{at + 1}": place + 50 for at, place in enumerate(xyz)})
        rings = Rings(structure_of(pd.concat([build("AAA", -120, 130), ring])))
        found = rings.shifts(Sources(np.array([[50.0, 50, 53]])), np.zeros(1, int))
        assert found["ring_ligand"] == found["ring"]
        shifts.append(found["ring"][0])
    assert shifts[0] < -1
    assert shifts[1] == 0


def test_a_helix_has_hydrogen_bonds_four_residues_back_and_a_strand_none(structure_of):
    helix = measure(structure_of(build("A" * 12, -60, -45)), "A")
    strand = measure(structure_of(build("A" * 12, -120, 130)), "A")
    assert (helix["H.hbond_helix"][4:] > 0.7).all()
    assert (helix["O.hbond_helix"][:8] > 0.7).all()
    assert not helix["H.hbond_helix"][:4].any()
    assert (strand["H.hbond"] < 0.05).all()


def test_the_field_of_an_ion_follows_coulombs_law(structure_of):
    atoms = build("AAA", -120, 130)
    at = backbone(structure_of(atoms))
    place = at["H"][1] + 4 * (at["H"][1] - at["N"][1]) / 1.01
    zinc = ligand("ZN", {"ZN": place}).assign(element="ZN")
    columns = measure(structure_of(pd.concat([atoms, zinc])), "A")
    fade = (1 - (4 / 12) ** 2) ** 2
    assert columns["H.ion_field"][1] == pytest.approx(-10 * 2 / 4**2 * fade, rel=0.01)
    assert columns["H.ion_potential"][1] == pytest.approx(2 * 2 / 4 * fade, rel=0.01)


def test_sulphurs_two_angstroms_apart_are_a_disulphide(structure_of):
    atoms = build("ACA", -120, 130)
    for distance, bonded in ((2.04, 1), (4.0, 0)):
        both = pd.concat([atoms, moved(build("GCG", -120, 130), (0, 0, distance), chain="B")])
        assert measure(structure_of(both), "A")["disulphide"].tolist() == [0, bonded, 0]


def test_cysteines_torsions_go_on_across_a_disulphide(structure_of):
    other = moved(build("GCG", -120, 130), (0, 0, 2.04), chain="B")
    structure = structure_of(pd.concat([build("ACA", -120, 130), other]))
    path = [("CA", 1), ("CB", 1), ("SG", 1), ("SG", 4)]
    expected = gemmi.calculate_dihedral(*(gemmi.Position(*structure.atom(a)[r]) for a, r in path))
    assert measure(structure, "A")["chi2"][1] == pytest.approx(expected, abs=1e-5)


def test_a_copy_that_barely_touches_is_left_out_but_a_partner_is_not(atoms, structure_of):
    def chains_around(other):
        return in_solution(structure_of(pd.concat([atoms, other])), "A").chains()

    end = atoms[["x", "y", "z"]].iloc[-1].to_numpy() + 2
    assert chains_around(moved(atoms, end, chain="B")) == ["A"]
    assert chains_around(moved(atoms, (0, 0, 4), chain="B")) == ["A", "B"]
    assert chains_around(moved(protein(7)[0], end, chain="B")) == ["A", "B"]


def all_terms(structure):
    environments = measure(structure, "A")
    features = [ShiftFeatures(environments, structure.rows("A"), nucleus) for nucleus in NUCLEI]
    return np.hstack([b for f in features for blocks in f.terms().values() for b in blocks])


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    path = write_pdb(tmp_path_factory.mktemp("moved") / "p.pdb", protein(3, 20)[0])
    structure = next(read_models(path))
    return structure, all_terms(structure)


@settings(max_examples=6, derandomize=True, deadline=None)
@given(st.tuples(*[st.floats(-3, 3)] * 3), st.tuples(*[st.floats(-900, 900)] * 3))
def test_moving_or_rotating_changes_no_feature(reference, turn, step):
    structure, expected = reference
    xyz = Rotation.from_rotvec(turn).apply(structure.xyz) + step
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(
        all_terms(dataclasses.replace(structure, xyz=xyz)), expected, atol=1e-4
    )
