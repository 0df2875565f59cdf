"""The networks, the homologues, the model without cases, and the one that ships."""

from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from made_proteins import LETTERS, build, protein

import nearwise as nw
from nearwise.shifts import ShiftPredictor, _backbone, _networks
from nearwise.shifts._random_coil import coil_shifts


def test_the_networks_gradient_is_that_of_its_loss():
    rng = np.random.default_rng(0)
    X, targets, weight = rng.normal(size=(9, 4)), 2 * rng.normal(size=(9, 2)), rng.random((9, 2))
    layers = [rng.normal(size=(5, 3)), rng.normal(size=(4, 2))]

    def loss():
        error = abs(_networks._forward(layers, X)[0] - targets)
        return np.sum(weight * np.where(error < 1.5, error**2 / 2, 1.5 * (error - 0.75))) / 9

    gradients = _networks.gradients(layers, X, targets, weight, np.ones(3))
    for layer, found in zip(layers, gradients, strict=True):
        for at in np.ndindex(layer.shape):
            before = loss()
            layer[at] += 1e-6
            assert (loss() - before) / 1e-6 == pytest.approx(found[at], abs=1e-4)


def test_networks_learn_a_product_that_they_have_not_seen(monkeypatch):
    monkeypatch.setattr(_networks, "_MEMBERS", 2)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3)).astype(np.float32)
    y = X[:, :1] * X[:, 1:2]
    fit = {"torsions": X}, y, np.ones_like(y), np.arange(3000) // 100
    networks, held_out = _networks.Networks.fit(*fit, rng, 1)
    assert np.std(held_out - y) < 0.5  # no linear model gets under 1
    assert np.std(networks.predict({"torsions": X})[0] - y) < 0.5


def test_a_homologue_lends_what_the_structure_does_not_explain(training, pdb):
    rng = np.random.default_rng(0)
    sequence = "".join(rng.choice(list(LETTERS), 60))
    atoms, shifts = protein(50, 60, sequence)
    shifts = shifts[shifts.atom == "CA"].assign(protein_id="relative")
    shifts["shift_ppm"] += rng.normal(0, 0.7, 60)
    measured = pd.concat([pd.read_csv(training / "shifts.csv").query("atom == 'CA'"), shifts])
    with pytest.warns(nw.NearwiseWarning, match="will not be predicted"):
        model = ShiftPredictor(random_state=0)
        model.fit([training / "structures", pdb(atoms, name="relative.pdb")], measured)
    mutant = atoms[atoms.res_num > 5].assign(res_num=atoms.res_num + 100)
    mutant = pdb(mutant.replace({"LYS": "ARG"}))
    lent, plain = (model.predict(mutant, homologues=used) for used in (True, False))
    errors = [np.std(own.shift_ppm - shifts.shift_ppm[5:].to_numpy()) for own in (lent, plain)]
    assert errors[0] < 0.75 * errors[1]
    assert (lent.uncertainty_ppm < plain.uncertainty_ppm).all()
    stranger = pdb(protein(51, 60)[0])
    assert model.predict(stranger).equals(model.predict(stranger, homologues=False))


def test_weights_alone_answer_as_the_full_model_whatever_the_jobs(training, monkeypatch, tmp_path):
    monkeypatch.setattr(_backbone, "LEAST_FOR_NETWORKS", (100, 6))
    measured = pd.read_csv(training / "shifts.csv").query("atom == 'N'")
    given, path = (training / "structures", measured), training / "structures/p1.pdb"
    with pytest.warns(nw.NearwiseWarning, match="will not be predicted"):
        full = ShiftPredictor(random_state=0, n_jobs=1).fit(*given)
        bare = ShiftPredictor(random_state=0, n_jobs=2).fit(*given, weights_only=True)
    assert full._nuclei["N"].networks is not None
    nw.save(bare, tmp_path / "bare.nw")
    assert nw.load(tmp_path / "bare.nw").predict(path).equals(full.predict(path, homologues=False))
    assert "p1".encode("utf-32-le") not in (tmp_path / "bare.nw").read_bytes()
    assert measured.shift_ppm.iloc[7].tobytes() not in (tmp_path / "bare.nw").read_bytes()


def test_the_ready_model_is_small_and_holds_no_residue(ready, atoms, pdb):
    assert len((files("nearwise.shifts") / "pretrained.nw").read_bytes()) < 10e6
    assert all(own.cases is None for own in ready._nuclei.values())
    assert all(own.known is None for own in ready._sides.values())
    assert ready.unmatched_.empty
    with pytest.raises(ValueError, match="a model of your own"):
        ready.neighbors(pdb(atoms))


def test_the_ready_model_knows_a_helix_from_a_strand(ready, pdb):
    helix, strand = (
        ready.predict(pdb(build("A" * 15, *torsions))).query("res_num == 8").set_index("atom")
        for torsions in ((-62, -42), (-130, 140))
    )
    assert helix.shift_ppm["CA"] > 53.5 > 52.5 > strand.shift_ppm["CA"]  # 52.5 in a coil
    assert helix.shift_ppm["HA"] < 4.3 < strand.shift_ppm["HA"]


def test_the_ready_model_on_a_protein_outside_its_training_set(ready, raw):
    result = ready.evaluate(
        raw / "2jr2.pdb.gz", raw / "bmr15317.str", side_chains=True, conformer=1
    )
    errors = result.scores.set_index("nucleus").corrected_rmse_ppm
    most = {"H": 0.5, "HA": 0.2, "N": 2.7, "CA": 1.0, "methyl H": 0.25, "side C": 1.2}
    assert (errors[list(most)] < pd.Series(most)).all(), errors
    secondary = result.shifts.measured_ppm - coil_shifts(result.shifts)
    means = secondary.groupby(result.shifts.atom).mean()
    assert means["CA"] > 1 and means["HA"] < -0.1  # the protein is helical


def test_rereferencing_takes_out_an_offset_and_only_that(model, atoms, shifts, pdb):
    side = shifts[shifts.atom == "CB"].assign(atom="CG1", shift_ppm=20.0)
    true = pd.concat([shifts, side], ignore_index=True).assign(res_num=lambda own: own.res_num + 9)
    carbon = true.atom.str[0] == "C"
    off = true.assign(shift_ppm=true.shift_ppm + 2.66 * carbon, ambiguity_code=5)
    found = model.evaluate(pdb(atoms), off).rereferenced(off)
    assert (found.ambiguity_code == 5).all()
    assert found.res_num.tolist() == true.res_num.tolist()
    np.testing.assert_allclose(found.shift_ppm[carbon], true.shift_ppm[carbon], atol=0.25)
    assert found.shift_ppm[~carbon].equals(true.shift_ppm[~carbon])


def test_a_training_protein_is_not_evaluated_with_its_own_shifts(model, training):
    given = training / "structures/p3.pdb", protein(3)[1]
    scores = model.evaluate(*given).scores
    pd.testing.assert_frame_equal(scores, model.evaluate(*given, homologues=False).scores)
    assert not model.predict(given[0]).equals(model.predict(given[0], homologues=False))
