"""Each ordinary way of saving a table gives the clean file's result, in every command."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

rng = np.random.default_rng(0)
DOSE = rng.uniform(0.1, 4, 24).round(2)
CLEAN = pd.DataFrame(
    {
        "id": [f"{row:03}" for row in range(24)],
        "dose": DOSE,
        "income": pd.array([None, *rng.integers(20, 200, 23) * 1000], dtype="Int64"),
        "town": rng.choice(["Zürich", "Málaga", "Orléans"], 24),
        "cured": np.where(DOSE > 2, "yes", "no"),
    }
)
TEXT = CLEAN.to_csv(index=False, lineterminator="\n")


def text(content, encoding="utf-8"):
    return lambda path: Path(path).write_bytes(content.encode(encoding))


def respelled(**columns):
    return text(CLEAN.assign(**columns).to_csv(index=False))


WAYS = {
    "tabs.tsv": text(CLEAN.to_csv(index=False, sep="\t")),
    "packed.csv.gz": lambda path: Path(path).write_bytes(gzip.compress(TEXT.encode())),
    "book.xlsx": lambda path: CLEAN.to_excel(path, index=False, engine="xlsxwriter"),
    "columns.parquet": CLEAN.to_parquet,
    "parts": lambda path: (Path(path).mkdir(), CLEAN.to_parquet(f"{path}/part-0.parquet")),
    "records.jsonl": lambda path: CLEAN.to_json(path, orient="records", lines=True),
    "semicolons.csv": text(CLEAN.to_csv(index=False, sep=";", decimal=",")),
    "title.csv": text(f"Trial of 2024\n\n{TEXT}"),
    "empty_rows_and_columns.csv": text("".join(f",{line},\n,,,,,,\n" for line in TEXT.split())),
    "bom_crlf.csv": text(TEXT.replace("\n", "\r\n"), "utf-8-sig"),
    "windows.csv": text(TEXT, "cp1252"),
    "utf16.txt": text(CLEAN.to_csv(index=False, sep="\t"), "utf-16"),
    "padded.csv": text(TEXT.replace(",", " , ")),
    "letter_case.csv": respelled(cured=[*CLEAN["cured"][:20], *CLEAN["cured"][20:].str.title()]),
    "gap_words.csv": text(CLEAN.to_csv(index=False, na_rep="n/a")),
    "thousands.csv": respelled(income=["NA", *(f"{value:,}" for value in CLEAN["income"][1:])]),
}
FIT = "--target cured --id id --method lfda --no-score"
USES = (
    "predict {model} {table}",
    "neighbors {model} {table} --show town --show income",
    "neighbors {model} {table} --among {table}",
    "explain {model} {table}",
    "transform {model} {table}",
)


def results(run, table):
    run(f"fit {table} {FIT} -o own.nw")
    run(f"add clean.nw {table} -o grown.nw")
    lines = [use.format(model="clean.nw", table=table) for use in USES]
    lines += ["predict own.nw clean.csv", "predict grown.nw clean.csv"]
    return [run(line).stdout.casefold() for line in lines]


@pytest.fixture(scope="module")
def clean():
    """The clean file's model and results, made by the first test that runs."""
    return {}


@pytest.mark.parametrize("name", WAYS)
def test_the_clean_files_result(run, clean, name):
    text(TEXT)("clean.csv")
    if not clean:
        run(f"fit clean.csv {FIT} -o clean.nw")
        clean.update(model=Path("clean.nw").read_bytes(), results=results(run, "clean.csv"))
    Path("clean.nw").write_bytes(clean["model"])
    expected = clean["results"]
    assert expected[0].splitlines()[8].startswith("007,")
    WAYS[name](name)
    assert results(run, name) == expected


def test_a_stray_word_is_reported_and_the_column_stays_numeric(run):
    respelled(dose=[*DOSE[:4], "high", *DOSE[5:]])("t.csv")
    said = run(f"fit t.csv {FIT} -o m.nw").stderr
    (warning,) = [line for line in said.splitlines() if line.startswith("Warning")]
    assert all(part in warning for part in ("t.csv", "'dose'", "'high'", " 6"))
    assert "number    dose, income" in said


def test_a_new_files_columns_are_not_guessed_again(run):
    respelled(town=["1", "2", "x"] * 8, dose=[f"{dose:.2f}".replace(".", ",") for dose in DOSE])(
        "t.csv"
    )
    run(f"fit t.csv {FIT} -o m.nw")
    Path("one.csv").write_text('id,dose,income,town\na,"1,250",50000,2\n')
    Path("two.csv").write_text("id,dose,income,town\na,1.25,50000,2\nb,1.5,1,x\n")
    one, two = (
        run(f"transform m.nw {name}").stdout.splitlines() for name in ("one.csv", "two.csv")
    )
    np.testing.assert_allclose(*(np.array(out[1].split(",")[1:], float) for out in (one, two)))


def test_the_readers_options(run, table_of):
    with pd.ExcelWriter("book.xlsx", engine="xlsxwriter") as book:
        CLEAN[:12].to_excel(book, sheet_name="first", index=False)
        CLEAN.to_excel(book, sheet_name="second", index=False)
    assert "Read 24 rows" in run(f"fit book.xlsx {FIT} --sheet second -o m.nw").stderr
    respelled(income="56.000")("t.csv")
    respelled(income=56000)("plain.csv")
    assert run("predict m.nw t.csv --decimal ,").stdout == run("predict m.nw plain.csv").stdout


@pytest.mark.parametrize("option", ["", "--keep-na", "--target-type classes"])
def test_na_can_be_a_class(run, table_of, option):
    respelled(cured=np.where(DOSE > 2, "NA", "EU"))("t.csv")
    said = run(f"fit t.csv {FIT} {option} -o m.nw").stderr
    assert ("add --no-keep-na" in said) == (not option)
    assert set(table_of("predict m.nw t.csv", keep_default_na=False)["prediction"]) == {"NA", "EU"}
