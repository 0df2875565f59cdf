import gemmi
import numpy as np
import pandas as pd
import pytest
from made_proteins import build, protein, write_pdb

import nearwise as nw
from nearwise.shifts import ShiftPredictor
from nearwise.shifts._evaluation import compare
from nearwise.shifts._side_atoms import SIDE_ATOMS
from nearwise.shifts._side_sites import _placed
from nearwise.shifts._structure_files import read_models


def made(seed, folder):
    """Shifts that follow χ1. Which of a pair has which is left to chance, as in many lists."""
    rng = np.random.default_rng(seed)
    sequence, chi = rng.choice(list("ALK"), 120), rng.choice([-60, 180], 120)
    atoms, rows = build("".join(sequence), -115, 135, chi), []
    for at, (name, trans) in enumerate(
        zip(atoms.res_name[atoms.atom == "CA"], chi > 0, strict=True)
    ):
        pair = rng.permutation([1.8 - 0.1 - 0.3 * trans, 1.8 + 0.1 + 0.3 * trans])
        own = (
            {"HB": 1.4} if name == "ALA" else {"HB2": pair[0], "HB3": pair[1], "CG": 25 + 2 * trans}
        )
        rows += [(f"s{seed}", at + 1, name, a, s + rng.normal(0, 0.02)) for a, s in own.items()]
    columns = ["protein_id", "res_num", "res_name", "atom", "shift_ppm"]
    return write_pdb(folder / f"s{seed}.pdb", atoms), pd.DataFrame(rows, columns=columns)


def test_it_learns_pairs_whose_names_are_mixed_up(tmp_path):
    paths, tables = zip(*(made(seed, tmp_path) for seed in range(11)), strict=True)
    with pytest.warns(nw.NearwiseWarning, match="will not be predicted"):
        model = ShiftPredictor(random_state=0)
        model.fit(paths[1:], pd.concat(tables[1:]), side_chains=True)
    nw.save(model, tmp_path / "model.nw")
    result = nw.load(tmp_path / "model.nw").evaluate(paths[0], tables[0], side_chains=True)
    errors = result.scores.set_index("nucleus").rmse_ppm
    assert errors["side H"] < 0.1  # without the order: 0.29; without χ1: 0.15
    assert errors["side C"] < 0.1
    assert errors["methyl H"] < 0.05
    with pytest.raises(ValueError, match="side chains only"):
        model.predict(paths[0])


def test_a_model_without_side_chains_says_so(model):
    with pytest.raises(ValueError, match="no side chains"):
        model.predict("a.pdb", side_chains=True)


def test_pairs_are_compared_in_order_of_size_and_a_single_atom_with_their_mean():
    place = {"protein_id": "p", "chain": "A", "ins_code": "", "res_name": "SER"}
    columns = {"res_num": [1, 1, 2, 2], "atom": ["HB2", "HB3"] * 2, "uncertainty_ppm": 0.1}
    predicted = pd.DataFrame(place | columns | {"shift_ppm": [3.6, 4.0, 3.0, 3.4]})
    measured = predicted.drop(columns="uncertainty_ppm")[:3].assign(shift_ppm=[4.1, 3.5, 3.3])
    assert compare(measured, predicted)[0].predicted_ppm.tolist() == pytest.approx([4.0, 3.6, 3.2])


@pytest.mark.parametrize("name", ["1pqx.pdb.gz", "2jr2.pdb.gz"])
def test_hydrogens_lie_where_the_pdb_has_those_of_their_names(name, raw):
    structure, theirs = next(read_models(raw / name)), gemmi.read_structure(str(raw / name))[0]["A"]
    for number, atom in enumerate(SIDE_ATOMS):
        for row in np.flatnonzero(structure.parent[: len(theirs)] == atom.residue)[:2].tolist():
            names = [atom.name + end for end in "123"] if atom.shape == "H3" else [atom.name]
            expected = np.mean([a.pos.tolist() for a in theirs[row] if a.name in names], axis=0)
            found = _placed(structure, np.array([row]), np.array([number]))[1][1:].mean(axis=0)
            assert np.linalg.norm(found - expected) < 0.25, atom


def test_the_ready_model_names_a_methyl_once_and_turns_with_the_structure(ready, pdb):
    atoms = protein(3, sequence="GAVFLSTGIK")[0]
    found = ready.predict(pdb(atoms), side_chains=True)
    names = found.groupby("res_name").atom.agg(" ".join)
    assert names["ALA"] == "H HA N CA CB C HB"
    assert names["VAL"] == "H HA N CA CB C HB CG1 HG1 CG2 HG2"
    ring = found[found.res_name == "PHE"].set_index("atom").shift_ppm
    assert ring["HD1"] == pytest.approx(ring["HD2"], abs=1e-4)
    turned = ready.predict(pdb(atoms.assign(x=atoms.y, y=atoms.z, z=atoms.x)), side_chains=True)
    np.testing.assert_allclose(turned.shift_ppm, found.shift_ppm, atol=0.01)
    assert len(ready.predict(pdb(build("GGGG", -70, 150)), side_chains=True)) == 4 * 6
