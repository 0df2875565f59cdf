import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import nearwise as nw
from nearwise._columns.parsing.text import GAPS, PADDING
from nearwise._io import table_writer
from nearwise._io.tables import write_table

FORMATS = ["t.csv", "t.tsv", "t.csv.gz", "t.xlsx", "t.parquet"]
TEXT = st.text("ab7é字 ,;|\t\n\"'=+-@#", min_size=1, max_size=6).filter(
    lambda text: text == text.strip(PADDING) and text not in GAPS and not text.startswith('="')
)
ROW = st.tuples(
    st.integers(-(10**14), 10**14),
    st.none() | TEXT,
    st.none() | st.floats(-1e12, 1e12) | st.sampled_from([1.234, 56.125, -0.5]),
    st.none() | st.integers(-(10**9), 4 * 10**9),
)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=15, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(rows=st.lists(ROW, min_size=1, max_size=6))
def test_round_trip(tmp_path, name, rows):
    count, text, x, seconds = zip(*rows, strict=True)
    frame = pd.DataFrame({"count": count, "=text": text, "x": np.array(x, float)})
    frame["when"] = pd.to_datetime(list(seconds), unit="s")
    write_table(frame, tmp_path / name)
    back = nw.read_table(tmp_path / name, types={"=text": "text"})
    assert list(back) == list(frame)
    for column in ("count", "=text", "when"):
        assert back[column].dropna().to_dict() == frame[column].dropna().to_dict()
    np.testing.assert_allclose(back["x"], frame["x"], rtol=1e-15 if "xlsx" in name else 0)


@pytest.mark.parametrize("name", FORMATS)
def test_vectors_round_trip(tmp_path, name):
    vectors = np.random.default_rng(0).normal(size=(3, 4)) * [1, 1e-9, 1e20, 0]
    write_table(pd.DataFrame({"n": range(3), "v": list(vectors)}), tmp_path / name)
    np.testing.assert_array_equal(np.stack(nw.read_table(tmp_path / name)["v"]), vectors)


RISKY = pd.DataFrame({"=name": ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "-1.5", "-"], "x": -1.5})


def test_text_is_no_formula_in_csv(capsys):
    write_table(RISKY)
    rows = list(csv.reader(capsys.readouterr().out.splitlines()))
    assert [row[0] for row in rows] == [
        "'=name",
        "'=1+1",
        "'+cmd",
        "'-2+3",
        "'@SUM(A1)",
        "-1.5",
        "-",
    ]
    assert {row[1] for row in rows[1:]} == {"-1.5"}


def test_text_is_no_formula_in_excel(tmp_path):
    write_table(RISKY, tmp_path / "t.xlsx")
    text, numbers = openpyxl.load_workbook(tmp_path / "t.xlsx").active.columns
    assert [(c.value, c.data_type) for c in text] == [(v, "s") for v in ["=name", *RISKY["=name"]]]
    assert {cell.value for cell in numbers[1:]} == {-1.5}


def test_text_that_looks_like_a_workbooks_own_markup(tmp_path):
    cells = ["<r>hello</r>", "<r>a & b</r>", "_x0041_"]
    write_table(pd.DataFrame({"x": cells, "n": 1}), tmp_path / "t.xlsx")
    assert nw.read_table(tmp_path / "t.xlsx")["x"].tolist() == cells


def test_a_lone_gap_keeps_its_row(tmp_path):
    write_table(pd.DataFrame({"x": [1.5, None, 2]}), tmp_path / "t.csv")
    assert pd.read_csv(tmp_path / "t.csv")["x"].isna().tolist() == [False, True, False]


@pytest.mark.parametrize("name", [*FORMATS, "t.npy"])
def test_an_interrupted_write_leaves_the_old_file(tmp_path, name):
    def frames():
        yield pd.DataFrame({"x": [1.0]})
        raise KeyboardInterrupt

    (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(frames(), tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("t.json", "End it in"),
        ("no/t.csv", "no folder"),
        ("t.npy", "only numbers"),
        ("t.xlsx", "rows"),
    ],
)
def test_refusals(tmp_path, monkeypatch, name, message):
    monkeypatch.setattr(table_writer, "SHEET_ROWS", len(RISKY))
    with pytest.raises(ValueError, match=message):
        write_table(RISKY, tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_standard_output_is_utf_8_in_any_locale(monkeypatch):
    monkeypatch.setattr("sys.stdout", out := io.TextIOWrapper(io.BytesIO(), "ascii"))
    write_table(pd.DataFrame({"town": ["Рига"]}))
    assert out.buffer.getvalue() == "town\nРига\n".encode()
