"""Files from simulations and from structure prediction, against the same atoms in a plain PDB."""

import warnings

import numpy as np
import pandas as pd
import pytest
from made_proteins import moved, pdb_text, protein

from nearwise import NearwiseWarning
from nearwise.shifts import _answers
from nearwise.shifts._periodic import cell_vectors
from nearwise.shifts._structure_files import read_models
from nearwise.shifts._trajectory import read_frames

XYZ = ["x", "y", "z"]
CELL = (62.0, 55.0, 58.0, 70.0, 80.0, 65.0)


def flush_left(atoms, segment="PROA", head=""):
    """As CHARMM writes: no chain, no element, and names from column 13."""
    rows = atoms.assign(segment=atoms.get("segment", segment)).itertuples()
    lines = [
        f"ATOM  {at:5} {a.atom:4} {a.res_name:4} {a.res_num:4}    {a.x:8.3f}{a.y:8.3f}{a.z:8.3f}"
        f"  1.00  0.00      {a.segment:4}"
        for at, a in enumerate(rows, 1)
    ]
    return "\n".join([head, *lines, "END", ""])


def wrapped(xyz, origin=0.0):
    box = cell_vectors(*CELL)
    return ((xyz + origin) @ np.linalg.inv(box) % 1) @ box


def read(folder, name, text):
    (folder / name).write_text(text)
    return next(read_models(folder / name))


def test_a_force_fields_names_give_the_same_atoms(atoms, structure_of, tmp_path):
    theirs = atoms.replace({"HIS": "HSD", "LYS": "LYSH", "CYS": "CYX"})
    theirs.loc[theirs.index[theirs.atom == "O"][-1], "atom"] = "OT1"
    hydrogens = [moved(theirs[theirs.atom == "N"], (1, 0, 0), atom=n) for n in ("HN", "HG1", "HE")]
    theirs = pd.concat([theirs, *hydrogens]).sort_values("res_num", kind="stable")
    found, expected = read(tmp_path, "a.pdb", flush_left(theirs)), structure_of(atoms)
    assert len(found.chains()) == 1
    for name in ("name", "element", "parent", "xyz"):
        assert getattr(found, name).tolist() == getattr(expected, name).tolist()


@pytest.mark.parametrize(("second", "chains"), [("PROB", ["PROA", "PROB"]), ("PROA", ["A", "B"])])
def test_segments_or_a_restart_of_the_numbers_part_two_chains(second, chains, atoms, tmp_path):
    both = pd.concat([atoms.assign(segment="PROA"), moved(atoms, (0, 40, 0), segment=second)])
    found = read(tmp_path, "a.pdb", flush_left(both))
    assert found.chains() == chains
    assert not found.residues.duplicated(["chain", "res_num"]).any()


@pytest.mark.parametrize("seed", range(4))
def test_a_wrapped_protein_is_made_whole(seed, tmp_path):
    atoms, origin = protein(seed, 20)[0], np.random.default_rng(seed).uniform(-3, 3, 3)
    torn = atoms.copy()
    torn[XYZ] = wrapped(atoms[XYZ].to_numpy() - atoms[XYZ].mean().to_numpy(), origin)
    head = "CRYST1{:9.3f}{:9.3f}{:9.3f}{:7.2f}{:7.2f}{:7.2f} P 1           1".format(*CELL)
    with pytest.warns(NearwiseWarning, match="made whole"):
        found = read(tmp_path, "a.pdb", flush_left(torn, head=head))
    assert np.ptp(found.xyz - atoms[XYZ].to_numpy(), axis=0).max() < 0.01
    with pytest.raises(ValueError, match="periodic box that is not given"):
        read(tmp_path, "b.pdb", flush_left(torn))


def test_gro_and_pqr_are_read_and_other_formats_named(atoms, structure_of, tmp_path):
    rows = list(enumerate(atoms.itertuples(), 1))
    gro = [
        f"{a.res_num:5}{a.res_name:5}{a.atom:>5}{at:5}{a.x / 10:8.3f}{a.y / 10:8.3f}{a.z / 10:8.3f}"
        for at, a in rows
    ]
    pqr = [
        f"ATOM {at} {a.atom} {a.res_name} {a.res_num} {a.x:.3f} {a.y:.3f} {a.z:.3f} -0.1 1.8"
        for at, a in rows
    ]
    texts = {"a.gro": ["made up", str(len(gro)), *gro, "30 30 30"], "a.pqr": [*pqr, "END"]}
    for name, lines in texts.items():
        found = read(tmp_path, name, "\n".join(lines))
        assert found.parent.tolist() == structure_of(atoms).parent.tolist()
        np.testing.assert_allclose(found.xyz, atoms[XYZ], atol=0.006)
    with pytest.raises(ValueError, match="is BinaryCIF"):
        read(tmp_path, "a.bcif", "")
    with pytest.raises(ValueError, match="truncated"):
        read(tmp_path, "cut.gro", "\n".join(texts["a.gro"][:50]))


@pytest.mark.parametrize("header", ["HEADER    MADE UP", "TITLE     ALPHAFOLD MONOMER V2.0"])
def test_a_low_plddt_widens_the_uncertainty_and_moves_no_shift(header, model, atoms, pdb, tmp_path):
    lines = [
        f"{line[:60]}{35 if int(line[22:26]) > 30 else 93:6.2f}{line[66:]}"
        if line.startswith("ATOM")
        else line
        for line in pdb_text(atoms).splitlines()
    ]
    (tmp_path / "af.pdb").write_text("\n".join([header, *lines[1:]]))
    with pytest.warns(NearwiseWarning, match="under 50 in 10"):
        found = model.predict(tmp_path / "af.pdb")
    plain, low = model.predict(pdb(atoms)), found.res_num > 30
    assert found.shift_ppm.equals(plain.shift_ppm)
    assert found.uncertainty_ppm[~low].equals(plain.uncertainty_ppm[~low])
    sizes = found.groupby(["atom", low]).uncertainty_ppm.mean().unstack().dropna()
    assert (sizes[True] > 1.5 * sizes[False]).all()


@pytest.fixture
def simulation(pdb, tmp_path):
    """A file of five models, and what writes them as a trajectory, wrapped across its box."""
    mdtraj = pytest.importorskip("mdtraj")
    frames = [protein(seed, sequence="ACDEFGHIKLMN")[0] for seed in range(5)]

    def write(ending):
        xyz = np.array([wrapped(frame[XYZ].to_numpy()) for frame in frames]) / 10
        cells = np.tile(CELL, (5, 1))
        topology = mdtraj.Topology()
        residue = topology.add_residue("X", topology.add_chain())
        for _ in frames[0].index:
            topology.add_atom("X", mdtraj.element.carbon, residue)
        with warnings.catch_warnings(action="ignore"):
            path = tmp_path / f"run.{ending}"
            mdtraj.Trajectory(xyz, topology, None, cells[:, :3] / 10, cells[:, 3:]).save(str(path))
        return path

    return pdb(*frames), write


@pytest.mark.parametrize("ending", ["xtc", "trr", "dcd", "nc"])
def test_a_trajectory_gives_what_its_frames_do(ending, simulation, model, capfd):
    models, write = simulation
    with pytest.warns(NearwiseWarning, match="made whole"):
        path = write(ending)
        found = model.predict(models, trajectory=path.rename(path.with_suffix(path.suffix.upper())))
    assert not capfd.readouterr().out
    np.testing.assert_allclose(found.shift_ppm, model.predict(models).shift_ppm, atol=0.1)


@pytest.mark.filterwarnings("ignore:.*made whole")
def test_trr_frames_without_positions_are_passed_over(simulation):
    models, write = simulation
    path = write("trr")
    expected, whole = [frame.xyz for frame in read_frames(models, path)], path.read_bytes()
    size, forces = len(whole) // len(expected), bytearray(whole)
    forces[52:56], forces[60:64] = bytes(4), whole[52:56]  # the sizes of positions and of forces
    path.write_bytes(forces[:size] + whole[:size] + forces[:size] + whole[size:])
    np.testing.assert_array_equal([frame.xyz for frame in read_frames(models, path)], expected)
    path.write_bytes(forces[:size])
    with pytest.raises(ValueError, match="holds no frame"):
        list(read_frames(models, path))


@pytest.mark.filterwarnings("ignore:.*made whole")
def test_frames_are_streamed_and_average_to_the_whole(simulation, model, monkeypatch):
    models, write = simulation
    path, at_once = write("trr"), model.predict(models)
    similar = model.neighbors(models, 1)
    monkeypatch.setattr(_answers, "_RESIDUES_AT_ONCE", 20)
    pd.testing.assert_frame_equal(model.predict(models), at_once, atol=1e-3)
    pd.testing.assert_frame_equal(model.neighbors(models, 1), similar, atol=1e-3)
    frames = list(model.predict_frames(models, trajectory=path, stride=2))
    assert [set(table.frame) for table in frames] == [{1}, {3}, {5}]
    third = model.predict(models, conformer=3).shift_ppm
    np.testing.assert_allclose(frames[1].shift_ppm, third, atol=0.05)
    mean = model.predict(models, trajectory=path, stride=2).shift_ppm
    np.testing.assert_allclose(mean, sum(table.shift_ppm for table in frames) / 3, atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*made whole")
def test_a_trajectory_that_does_not_fit_is_refused(simulation, model, atoms, pdb):
    _, write = simulation
    with pytest.raises(ValueError, match=r"run\.xtc has \d+ atoms and"):
        model.predict(pdb(atoms, name="other.pdb"), trajectory=write("xtc"))
    with pytest.raises(ValueError, match="is a trajectory"):
        model.predict(write("xtc"))


@pytest.mark.filterwarnings("ignore:.*made whole")
@pytest.mark.parametrize("ending", ["xtc", "trr", "nc"])
def test_a_trajectory_that_stops_within_a_frame_is_refused(ending, simulation):
    models, write = simulation
    path = write(ending)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(ValueError, match="truncated"):
        list(read_frames(models, path))


@pytest.mark.filterwarnings("ignore:.*made whole")
def test_a_dcd_file_that_stops_within_a_frame_gives_its_whole_frames(simulation):
    models, write = simulation
    path = write("dcd")
    whole = [frame.xyz for frame in read_frames(models, path)]
    path.write_bytes(path.read_bytes()[:-200])
    np.testing.assert_array_equal([frame.xyz for frame in read_frames(models, path)], whole[:4])


def test_real_files_from_simulations(raw):
    assert "M" not in next(read_models(raw / "adk_open.pdb.gz")).element
    with pytest.warns(NearwiseWarning, match="made whole"):
        whole = next(read_models(raw / "adk_oplsaa.pdb.gz"))
    assert (len(whole.chains()), np.bincount(whole.segment).tolist()) == (1, [214])
    dimer = next(read_models(raw / "pdb1tw7_step3_charmm2namd.pdb.gz"))
    assert [len(dimer.rows(chain)) for chain in dimer.chains()] == [99, 99]
