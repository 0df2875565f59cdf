import subprocess
import sys

import gemmi
import numpy as np
import pandas as pd
import pytest
from made_proteins import RULE, moved, protein
from sklearn.exceptions import NotFittedError

import nearwise as nw
from nearwise.shifts import ShiftPredictor, read_shifts, write_star

KEY = ["chain", "res_num", "atom"]


def test_it_learns_the_rule_and_knows_its_errors(model, atoms, shifts, pdb):
    predicted = model.predict(pdb(atoms))
    assert list(predicted) == [*shifts, "uncertainty_ppm", "ins_code"]
    # The same atoms: no H for proline, no CB for glycine, and HA2 and HA3 for glycine.
    assert predicted[KEY].to_numpy().tolist() == shifts[KEY].to_numpy().tolist()
    errors = (predicted.shift_ppm - shifts.shift_ppm).abs()
    size = shifts.atom.str.rstrip("23").map(lambda atom: RULE[atom][1])
    assert ((errors / size) ** 2).groupby(shifts.atom).mean().max() ** 0.5 < 0.35  # the mean: 0.7
    assert 0.5 < np.mean(errors < predicted.uncertainty_ppm) < 0.9
    pairs = predicted[predicted.atom.isin(["HA2", "HA3"])].shift_ppm.to_numpy()
    assert pairs[::2] - pairs[1::2] == pytest.approx(0.4, abs=0.01)


def test_models_are_averaged_unless_one_is_named(model, pdb):
    first, second = (protein(seed, sequence="ACDEFGHIKLMN")[0] for seed in (1, 2))
    path = pdb(first, second)
    one, two = (model.predict(path, conformer=number).shift_ppm for number in (1, 2))
    assert np.abs(one - two).max() > 1
    np.testing.assert_allclose(model.predict(path).shift_ppm, (one + two) / 2, atol=1e-3)
    with pytest.raises(ValueError, match=r"no model 3. Choose from '1', '2'"):
        model.predict(path, conformer=3)


def test_every_chain_is_predicted_unless_one_is_named(model, atoms, pdb):
    path = pdb(pd.concat([atoms, moved(atoms, (200, 0, 0), chain="B")]))
    both, one = model.predict(path), model.predict(path, chain="B")
    assert set(one.chain) == {"B"}
    np.testing.assert_allclose(both.shift_ppm, np.tile(one.shift_ppm, 2), atol=0.01)
    with pytest.raises(ValueError, match=r"no protein chain 'Z'. Choose from 'A', 'B'"):
        model.predict(path, chain="Z")


def test_insertion_codes_and_selenomethionine_change_no_shift(model, atoms, shifts, pdb):
    def inserted(table):
        later = table.res_num > 10
        return table.assign(
            res_num=table.res_num - later, ins_code=np.where(table.res_num == 11, "A", " ")
        )

    path = pdb(inserted(atoms).replace({"MET": "MSE"}), name="inserted.pdb")
    found, expected = model.predict(path), model.predict(pdb(atoms))
    pd.testing.assert_frame_equal(
        found[["res_name", "shift_ppm"]], expected[["res_name", "shift_ppm"]]
    )
    assert set(found.res_num[found.ins_code == "A"]) == {10}
    assert model.evaluate(path, inserted(shifts)).unmatched.empty


def test_a_residue_that_cannot_be_predicted_is_named(model, atoms, pdb):
    atoms.loc[atoms.res_num == 5, "res_name"] = "SEP"
    with pytest.warns(nw.NearwiseWarning) as caught:
        found = model.predict(pdb(atoms[(atoms.res_num != 20) | (atoms.atom != "CA")]))
    messages = " ".join(str(warning.message) for warning in caught)
    assert "not a standard amino acid: 'A SEP 5'" in messages
    assert f"no N, CA or C atom: 'A {atoms.res_name[atoms.res_num == 20].iloc[0]} 20'" in messages
    assert set(range(1, 41)) - set(found.res_num) == {5, 20}
    assert np.isfinite(found.shift_ppm).all()


def test_a_backbone_without_side_chains_gets_a_warning(model, atoms, pdb):
    with pytest.warns(nw.NearwiseWarning, match="no side chain"):
        model.predict(pdb(atoms[atoms.atom.isin(["N", "CA", "C"])]))


def test_a_training_residue_is_its_own_nearest_neighbour(model, training):
    found = model.neighbors(training / "structures/p3.pdb", 3)
    first = found[found["rank"] == 1]
    assert (first.neighbor_protein_id == "p3").all()
    assert (first.neighbor_res_num == first.res_num).all()
    assert (np.diff(found.distance.to_numpy().reshape(-1, 3)) >= 0).all()
    measured = pd.read_csv(training / "shifts.csv").add_prefix("neighbor_")
    carbons = found[found.atom == "CA"]
    theirs = carbons.merge(measured[measured.neighbor_atom == "CA"])
    assert len(theirs) == len(carbons) == 120
    assert (theirs.neighbor_res_name == theirs.res_name).all()


def test_evaluation_finds_an_offset_and_a_swapped_assignment(model, atoms, shifts, pdb):
    shifts.loc[shifts.atom == "N", "shift_ppm"] += 2.5
    alpha = shifts.shift_ppm[shifts.atom == "CA"]
    swapped = [alpha.idxmin(), alpha.idxmax()]
    shifts.loc[swapped, "shift_ppm"] = alpha[swapped[::-1]].to_numpy()
    path = pdb(atoms)
    result = model.evaluate(path, shifts.assign(res_num=shifts.res_num + 3))
    (doubtful,) = result.offsets[result.offsets.misreferenced].itertuples()
    assert (doubtful.nucleus, doubtful.offset_ppm) == ("N", pytest.approx(2.5, abs=0.4))
    assert set(result.worst_residues(2).res_num) == set(shifts.res_num[swapped])

    errors = shifts.shift_ppm - model.predict(path).shift_ppm
    once = errors.groupby([shifts.atom.str.rstrip("23"), shifts.res_num]).mean()
    scores = result.scores.set_index("nucleus")
    assert scores.rmse_ppm.to_dict() == pytest.approx(
        ((once**2).groupby("atom").mean() ** 0.5).to_dict()
    )
    assert scores.corrected_rmse_ppm["N"] < 0.5 * scores.rmse_ppm["N"]
    assert [axes.get_title().partition(":")[0] for axes in result.plot().axes] == list(RULE)


def test_written_star_is_valid_and_reads_back(model, atoms, pdb, tmp_path):
    chains = [atoms.assign(res_num=atoms.res_num - 3), moved(atoms, (200, 0, 0), chain="B")]
    predicted = model.predict(pdb(pd.concat(chains), name="my protein.pdb"))
    write_star(predicted, tmp_path / "out.str")
    (frame,) = gemmi.cif.read(str(tmp_path / "out.str"))[0]
    numbers = frame.frame.find_values("_Atom_chem_shift.Auth_seq_ID")
    assert list(map(int, numbers)) == predicted.res_num.tolist()
    back = read_shifts(tmp_path / "out.str")
    assert back.chain.tolist() == predicted.chain.tolist()
    assert back.res_num.min() == 1
    np.testing.assert_allclose(back.shift_ppm, predicted.shift_ppm, atol=6e-4)


def test_a_saved_model_loads_in_a_fresh_process(model, atoms, pdb, tmp_path):
    nw.save(model, tmp_path / "model.nw")
    expected = model.predict(pdb(atoms)).shift_ppm.sum()
    code = "import nearwise as nw; print(nw.load('model.nw').predict('new.pdb').shift_ppm.sum())"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=True
    )
    assert float(done.stdout) == pytest.approx(expected)


def test_a_given_metric_predicts_from_similar_residues(training, atoms, shifts, pdb):
    measured = pd.read_csv(training / "shifts.csv").query("atom == 'CA'")
    with pytest.warns(nw.NearwiseWarning, match="will not be predicted"):
        model = ShiftPredictor(nw.Xing(), random_state=0).fit(training / "structures", measured)
    assert model.evaluate(pdb(atoms), shifts[shifts.atom == "CA"]).scores.rmse_ppm.item() < 0.7
    assert set(model.neighbors(training / "structures/p3.pdb", 1).neighbor_protein_id) == {"p3"}
    with pytest.raises(ValueError, match="must be kept"):
        model.fit(training / "structures", measured, weights_only=True)


def test_a_model_that_is_not_fitted_is_refused():
    with pytest.raises(NotFittedError):
        ShiftPredictor().predict("a.pdb")


def test_one_ensemble_with_one_nucleus_is_enough_whatever_the_jobs(pdb):
    atoms, shifts = protein(1, 60)
    path, alpha = pdb(atoms, moved(atoms, (5, 0, 0))), shifts[shifts.atom == "CA"]
    with pytest.warns(nw.NearwiseWarning, match="'H', 'HA', 'N', 'CB', 'C': they will not"):
        fits = [ShiftPredictor(random_state=0, n_jobs=n).fit(path, alpha) for n in (1, 2)]
    assert fits[0].n_shifts_ == {"CA": 60}
    pd.testing.assert_frame_equal(*(fit.predict(path) for fit in fits), check_exact=True)
    assert fits[0].evaluate(path, alpha).scores.rmse_ppm.item() < 0.3 * alpha.shift_ppm.std()
    with pytest.raises(ValueError, match="No nucleus has 20"):
        ShiftPredictor().fit(path, alpha[:15])
