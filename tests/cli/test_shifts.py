import io
from pathlib import Path

import pandas as pd
import pytest
from made_proteins import protein, star_text, write_pdb

import nearwise as nw
from nearwise.shifts import ShiftPredictor, read_shifts


def write_set(folder):
    """Three structures with NMR-STAR files of their CA shifts."""
    for name in ("structures", "lists"):
        (folder / name).mkdir()
    for seed in range(3):
        atoms, shifts = protein(seed)
        write_pdb(folder / f"structures/p{seed}.pdb.gz", atoms)
        (folder / f"lists/p{seed}.str").write_text(star_text(shifts[shifts.atom == "CA"]))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shifts")
    write_set(folder)
    with pytest.warns(nw.NearwiseWarning, match="will not be predicted"):
        model = ShiftPredictor(nw.Xing(), random_state=0)
        model.fit(folder / "structures", folder / "lists")
    nw.save(model, folder / "model.nw")
    return (folder / "model.nw").read_bytes()


@pytest.fixture(autouse=True)
def files(run, saved, tmp_path):
    write_set(tmp_path)
    Path("model.nw").write_bytes(saved)
    atoms, shifts = protein(9)
    write_pdb(Path("new.pdb"), atoms)
    shifts.assign(shift_ppm=shifts.shift_ppm + 2).to_csv("new.csv", index=False)
    Path("cut.pdb").write_text(Path("new.pdb").read_text()[:3000])


def test_fit_gives_the_librarys_model_and_goes_on_past_a_bad_file(run, table_of):
    Path("lists/cut.str").write_text("data_cut\n")
    result = run(
        "shifts fit structures lists -o again.nw --method xing --unmatched left.csv", status=2
    )
    assert "cut.str holds no assigned" in result.stderr
    assert "reason" in pd.read_csv("left.csv")
    again, first = (table_of(f"shifts predict {name}.nw new.pdb") for name in ("again", "model"))
    pd.testing.assert_frame_equal(again, first)


def test_predict_writes_star_and_neighbours(run, table_of):
    table = table_of("shifts predict model.nw new.pdb")
    run("shifts predict model.nw new.pdb -o out.str --neighbors near.csv -k 2")
    assert read_shifts("out.str").shift_ppm.tolist() == table.shift_ppm.tolist()
    assert pd.read_csv("near.csv")["rank"].tolist() == [1, 2] * 40


def test_a_batch_keeps_the_good_files_and_says_that_some_were_bad(run):
    result = run("shifts predict model.nw cut.pdb new.pdb absent.pdb structures", status=2)
    names = pd.read_csv(io.StringIO(result.stdout)).protein_id.unique()
    assert list(names) == ["new", "p0", "p1", "p2"]
    assert "cut.pdb is truncated" in result.stderr
    assert "Skipped 2 files (cut.pdb, absent.pdb)" in result.stderr
    run("shifts predict model.nw cut.pdb new.pdb -o kept.csv --conformer 1", status=2)
    assert set(pd.read_csv("kept.csv").protein_id) == {"new"}


def test_evaluate_scores_draws_and_names_the_offset(run):
    outputs = "--plot fit.png --errors errors.csv --report page.html"
    result = run(f"shifts evaluate model.nw new.pdb new.csv {outputs}")
    (score,) = pd.read_csv(io.StringIO(result.stdout)).itertuples()
    assert score.offset_ppm == pytest.approx(2, abs=0.7)
    assert score.n_shifts == len(pd.read_csv("errors.csv")) == 40
    assert "CA has a likely referencing offset of +" in result.stderr
    assert "disagree most" in result.stderr
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")
    assert "referencing offset is likely" in Path("page.html").read_text(encoding="utf-8")


def test_without_a_model_the_ready_one_is_used(run, table_of):
    table = table_of("shifts predict new.pdb --side-chains")
    expected = ShiftPredictor.pretrained().predict("new.pdb", side_chains=True)
    assert table.shift_ppm.tolist() == pytest.approx(expected.shift_ppm.tolist(), abs=6e-4)
    run("shifts predict new.pdb --side-chains -o own.nef")
    scores = table_of("shifts evaluate new.pdb own.nef --side-chains --report page.html")
    assert len(scores) == 10 and scores.rmse_ppm.max() < 0.002
    page = Path("page.html").read_text(encoding="utf-8")
    assert "HSQC" in page and "Secondary shifts" in page and "methyl H" in page


def test_each_frame_is_written(table_of):
    write_pdb(Path("two.pdb"), *(protein(seed, sequence="ACDEFGHIK")[0] for seed in (1, 2)))
    frames = table_of("shifts predict model.nw two.pdb --each-frame")
    second = table_of("shifts predict model.nw two.pdb --conformer 2")
    assert frames.frame.tolist() == [1] * 9 + [2] * 9
    assert frames.shift_ppm[9:].tolist() == pytest.approx(second.shift_ppm.tolist(), abs=0.002)


def test_evaluate_writes_the_list_without_its_offset(run, table_of):
    run("shifts evaluate model.nw new.pdb new.csv --rereferenced fixed.str")
    assert abs(table_of("shifts evaluate model.nw new.pdb fixed.str").offset_ppm.item()) < 0.002


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict model.nw new.csv", "new.csv holds no protein"),
        ("predict model.nw cut.pdb", "cut.pdb is truncated"),
        ("predict model.nw new.pdb --chain Q", "no protein chain 'Q'"),
        ("predict model.nw new.pdb -o new.pdb", "would be overwritten"),
        ("evaluate model.nw new.pdb lists/p0.str", "another protein"),
        ("evaluate model.nw new.pdb new.csv --chain Q", "no protein chain 'Q'"),
        ("evaluate model.nw new.pdb new.csv --plot a.doc", "Cannot draw a.doc"),
        ("predict new.csv", "new.csv is neither a model nor a structure"),
        ("predict new.csv new.pdb", "new.csv is neither a model nor a structure"),
        ("predict model.nw", "Give a structure after it"),
        ("predict absent.nw new.pdb", "absent.nw does not exist"),
        ("predict new.pdb --neighbors near.csv", "a model of your own"),
        ("predict model.nw new.pdb --side-chains", "Fit it with --side-chains"),
        ("predict model.nw structures -o a.nef", "NEF holds one protein"),
        ("predict model.nw structures --each-frame", "give one"),
        ("predict model.nw new.pdb --stride 2", "--trajectory"),
        ("fit lists lists -o m.nw", "lists holds no PDB or mmCIF file"),
    ],
)
def test_a_mistake_gets_one_line(line, message, refusal):
    assert message in refusal(f"shifts {line}")


def test_a_model_of_a_table_is_refused(refusal):
    nw.save(nw.Covariance().fit([[0, 1], [1, 0], [2, 2]]), "table.nw")
    assert "not a model of shifts" in refusal("shifts predict table.nw new.pdb")
