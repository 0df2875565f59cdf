import re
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
    assert re.search(r"^precision 100% \+/- \d+%.*estimate of recall", result.stderr, re.M)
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


def answer(sheet, path):
    same = sheet["born (a)"] == sheet["born (b)"]
    sheet.assign(similar=np.where(same, "yes", "no")).to_csv(path, index=False)


def test_a_sheet_knows_its_tables_in_any_order_and_refuses_others(run, table_of, refusal):
    theirs = TABLE[60:].assign(ref=TABLE["ref"][29::-1].to_numpy())
    theirs.to_csv("theirs.csv", index=False)
    answer(table_of("suggest ours.csv theirs.csv --id ref --task match -n 30"), "said.csv")
    found = table_of("match theirs.csv ours.csv --id ref --pairs said.csv")
    assert found["entity"].tolist() == [*range(30), *range(60)]
    theirs.to_csv("third.csv", index=False)
    assert "'theirs.csv'" in refusal("match ours.csv third.csv --id ref --pairs said.csv")
    pd.read_csv("said.csv").iloc[:, :-2].to_csv("bare.csv", index=False)
    TABLE[:60].assign(ref=TABLE["ref"][59::-1].to_numpy()).to_csv("ours.csv", index=False)
    theirs.assign(ref=TABLE["ref"][:30].to_numpy()).to_csv("theirs.csv", index=False)
    assert "other values" in refusal("match ours.csv theirs.csv --id ref --pairs bare.csv")


def test_a_sheet_reads_back_under_the_tables_encoding_and_na_is_an_id(run):
    table = TABLE.assign(ref=["NA", *("Ж" + TABLE["ref"][1:])], name="Иван " + X["name"])
    table.to_csv("people.csv", index=False, encoding="cp1251")
    Path("said.csv").write_text("a,b,similar\nNA,Ж059,yes\n", "utf-8")
    run("match people.csv --id ref --encoding cp1251 --pairs said.csv -o found.csv")
    assert pd.read_csv("found.csv")["entity"][59] == 0


def test_the_monthly_job(run, table_of):
    TABLE[:3].assign(name=X["name"][:3].str.upper()).iloc[[0, 1, 2, 2]].assign(
        ref=list("wxyz")
    ).to_csv("third.csv", index=False)
    run("match ours.csv theirs.csv --id ref -o january.csv")
    line = "match third.csv theirs.csv ours.csv --id ref --within"
    result = run(f"{line} --previous january.csv --merged one.csv --review review.xlsx -o now.csv")
    assert "0 merges, 0 splits and 0 new entities" in result.stderr
    assert pd.read_csv("now.csv")["entity"].tolist() == [0, 1, 2, 2, *range(30), *range(60)]
    merged = pd.read_csv("one.csv").set_index("entity")
    assert merged.loc[59, ["n_rows", "name", "name (from)"]].tolist() == [
        1,
        X["name"][59],
        "ours.csv:059",
    ]
    assert list(pd.read_excel("review.xlsx"))[:3] == ["a", "b", "similar"]
    steps = table_of(f"{line} --explain x ours.csv:001").set_index("column")
    assert steps["bits"][:-1].sum() == pytest.approx(steps["bits"]["(total)"])
    assert steps["bits"]["name"] > 5


def test_the_report_shows_the_doubtful_pairs_of_the_review_sheet(run):
    table = people(200)[0][["name", "town"]].apply(lambda cells: cells.str[:9])
    table.rename_axis("ref").to_csv("people.csv")
    run("match people.csv --id ref --review review.csv --report page.html")
    first = pd.read_csv("review.csv").iloc[0]
    assert f"{first['a']} and {first['b']}" in Path("page.html").read_text("utf-8")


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
        ("match people.csv --previous ours.csv", "--previous needs --id"),
        ("match ours.csv theirs.csv --id ref --explain 001 002", "'ours.csv:001'"),
        ("match people.csv --pairs ours.csv", "--id"),
        ("match people.csv --model ours.csv --one-to-one", "learns nothing"),
        ("suggest ours.csv theirs.csv --id ref", "--task match"),
        ("suggest people.csv --id ref --task match --method nca", "takes no --method"),
    ],
)
def test_mistakes_get_one_line(refusal, line, message):
    assert message in refusal(line)
