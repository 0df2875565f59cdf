from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from made_people import people

X, TRUTH = people(60)
TABLE = X.assign(ref=[f"{row:03}" for row in range(len(X))])


@pytest.fixture(autouse=True)
def files(run):
    TABLE.to_csv("people.csv", index=False)
    TABLE[:60].to_csv("ours.csv", index=False)
    theirs = TABLE[60:].assign(ref=TABLE["ref"][:30].to_numpy()).rename(columns=str.upper)
    theirs.iloc[:, ::-1].to_csv("theirs.csv", index=False, sep=";")


def test_from_a_sheet_to_entities_a_report_and_new_rows(run, table_of):
    result = run("suggest people.csv --id ref --task match -n 40 -o round.xlsx")
    assert "Answers still help" in result.stderr
    book = openpyxl.load_workbook("round.xlsx")
    assert book.active.data_validations.dataValidation[0].formula1 == '"yes,no,unsure"'
    assert book.active.column_dimensions["D"].width > X["name"].str.len().max()
    for a, b, answer, *_ in book.active.iter_rows(min_row=2):
        answer.value = "yes" if TRUTH[int(a.value)] == TRUTH[int(b.value)] else "no"
    book.save("round.xlsx")
    line = "match people.csv --id ref --pairs round.xlsx"
    result = run(f"{line} -o found.csv --save m.nw --report full.html")
    assert "90 rows hold 60 entities" in result.stderr
    assert "each held out: precision" in result.stderr
    found = pd.read_csv("found.csv", dtype={"ref": str, "match": str})
    assert list(found) == ["ref", "entity", "match", "probability", "for", "against"]
    assert found["entity"].tolist() == TRUTH.tolist()
    assert found["match"][60] == "000"
    run(f"{line} --report bare.html --no-report-rows")
    full, bare = (Path(name).read_text("utf-8") for name in ("full.html", "bare.html"))
    assert "recall" in bare
    assert [any(name in page for name in X["name"]) for page in (full, bare)] == [True, False]
    TABLE[40:42].assign(town="", ref=["n1", "n2"]).to_csv("new.csv", index=False)
    new = table_of("match new.csv --model m.nw")
    assert new[["ref", "entity"]].to_numpy().tolist() == [["n1", 40], ["n2", 41]]


def test_two_tables_may_share_their_ids(run, table_of):
    Path("said.csv").write_text("a,b,similar\n50,3,yes\n3,3,no\n4,4,yes\n")
    found = table_of("match ours.csv theirs.csv --id ref --pairs said.csv --one-to-one")
    assert found["source"].tolist() == ["ours.csv"] * 60 + ["theirs.csv"] * 30
    assert found["entity"][60:].tolist() == [0, 1, 2, 50, *range(4, 30)]
    assert "first guess" in run("match ours.csv theirs.csv").stderr


def test_a_formula_in_a_cell_stays_text_in_the_sheet(run):
    TABLE.assign(name="=1+" + X["name"]).to_csv("people.csv", index=False)
    run("suggest people.csv --id ref --task match -n 3 -o round.xlsx")
    cell = openpyxl.load_workbook("round.xlsx").active["D2"]
    assert (cell.data_type, cell.value[:3]) == ("s", "=1+")


def test_vectors_are_judged_by_their_labels(run, table_of):
    np.save("vectors.npy", np.random.default_rng(0).normal(size=(90, 64)))
    options = "vectors.npy --labels people.csv --id ref"
    sheet = table_of(f"suggest {options} -n 3")
    assert list(sheet)[3:] == [f"{name} ({side})" for name in X for side in "ab"]
    assert len(table_of(f"cluster {options} --clusters 2")) == 90


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("match people.csv people.csv", "given twice"),
        ("match people.csv -o people.csv", "overwritten"),
        ("match people.csv --pairs ours.csv", "--id"),
        ("match people.csv --model ours.csv --one-to-one", "learns nothing"),
        ("suggest ours.csv theirs.csv --id ref", "--task match"),
        ("suggest people.csv --id ref --task match --method nca", "takes no --method"),
    ],
)
def test_mistakes_get_one_line(refusal, line, message):
    assert message in refusal(line)
