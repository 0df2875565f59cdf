"""Merged cells, folders of parts, JSON records, and the corners of Parquet and Arrow."""

import decimal
import gzip
import io
import json
import sys
import uuid
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import nearwise as nw
from nearwise._io.reading import limits
from nearwise._io.tables import read_chunks

pytestmark = pytest.mark.filterwarnings("error")


def cells(frame):
    return {name: [None if pd.isna(v) else v for v in frame[name]] for name in frame}


@pytest.fixture
def sheet(tmp_path):
    """Read rows, in which _ is an empty cell, with these ranges merged."""

    def read(text, ranges=""):
        book = openpyxl.Workbook()
        for row in text.split("/"):
            book.active.append(
                [None if c == "_" else int(c) if c.isdigit() else c for c in row.split()]
            )
        for merged in ranges.split():
            book.active.merge_cells(merged)
        book.save(tmp_path / "t.xlsx")
        return cells(nw.read_table(tmp_path / "t.xlsx"))

    return read


@pytest.mark.parametrize(
    ("merged", "ranges", "plain"),
    [
        ("site n/x 1/_ 2/_ 3/y 4/_ 5", "A2:A4 A5:A9", "site n/x 1/x 2/x 3/y 4/y 5"),
        ("/_ site n/_ 7 1/_ _ 2", "B3:B4", "site n/7 1/7 2"),
        ("a b c/x 1 _/y 2 3", "B2:C2", "a b c/x 1 1/y 2 3"),
        ("Trial _ _/a b c/x 1 2", "A1:C1", "a b c/x 1 2"),
        ("a b/_ _/x 1/_ _/y 2/_ _", "A1:A2 B1:B2 A3:A4 B3:B4 A5:A6 B5:B6", "a b/x 1/y 2"),
        ("who BP _ age/_ hi lo _/x 1 2 3", "A1:A2 B1:C1 D1:D2", "who hi lo age/x 1 2 3"),
        ("who Sales _/_ 2019 2020/x 1 2", "A1:A2 B1:C1", "who 2019 2020/x 1 2"),
        ("Who _ BP _/id town hi lo/x y 1 2", "A1:B1 C1:D1", "id town hi lo/x y 1 2"),
    ],
)
def test_a_merged_cell_holds_for_all_its_cells(sheet, merged, ranges, plain):
    assert sheet(merged, ranges) == sheet(plain)


@pytest.mark.parametrize(
    ("top", "ranges"), [("who pre _ post _/_", "A1:A2"), ("_ pre _ post _/who", "")]
)
def test_names_that_repeat_take_their_groups(sheet, top, ranges):
    table = sheet(f"{top} hi lo hi lo/x 1 2 3 4", f"{ranges} B1:C1 D1:E1")
    assert table == {"who": ["x"], "pre hi": [1], "pre lo": [2], "post hi": [3], "post lo": [4]}


def test_one_name_over_several_columns(sheet):
    with pytest.warns(nw.NearwiseWarning, match="same name"):
        table = sheet("who try _ _ _/x 1 2 3 4/y 5 6 7 8", "B1:E1")
    assert list(table) == ["who", "try", "try.1", "try.2", "try.3"]
    assert table["try.3"] == [4, 8]


def test_merged_cells_of_opendocument(tmp_path):
    def cell(text, more=""):
        start = f'<table:table-cell office:value-type="string"{more}>'
        return f"{start}<text:p>{text}</text:p></table:table-cell>"

    rows = [cell("a") + cell("b"), cell("x", ' table:number-rows-spanned="2"') + cell("u")]
    rows.append("<table:covered-table-cell/>" + cell("v"))
    body = '<table:table-row table:number-rows-repeated="2"><table:table-cell/></table:table-row>'
    margin = '<table:table-cell table:number-columns-repeated="3"/>'
    body += "".join(f"<table:table-row>{margin}{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="s">{body}</table:table>')
    assert cells(nw.read_table(tmp_path / "t.ods")) == {"a": ["x", "x"], "b": ["u", "v"]}


def test_a_number_too_large_for_its_date_format(tmp_path):
    def read(value, form):
        book = openpyxl.Workbook()
        for row in (["a", "b"], [value, 1]):
            book.active.append(row)
        book.active["A2"].number_format = form
        book.save(tmp_path / "t.xlsx")
        return nw.read_table(tmp_path / "t.xlsx")["a"].tolist()

    assert read(3_000_000, "yyyy-mm-dd") == [3_000_000]
    for value, form in ((-1e20, "yyyy-mm-dd"), (1e12, "[h]:mm")):
        with pytest.raises(ValueError, match=r"t\.xlsx is damaged"):
            read(value, form)


def test_sparks_dates_beyond_2262(tmp_path):
    days = np.array(["9999-12-31", "0001-01-01", "2024-01-31T08:30"], "M8[us]")
    pq.write_table(pa.table({"until": days}), tmp_path / "t", use_deprecated_int96_timestamps=True)
    np.testing.assert_array_equal(nw.read_table(tmp_path / "t")["until"], days)


@pytest.mark.usefixtures("small_blocks")
def test_a_named_range_index_is_a_column(tmp_path):
    frame = pd.DataFrame({"x": np.arange(200.0)}, pd.RangeIndex(100, 700, 3, name="case"))
    frame.to_parquet(tmp_path / "t")
    assert cells(nw.read_table(tmp_path / "t")) == cells(frame.reset_index())
    pq.write_table(pa.Table.from_pandas(frame)[5:], tmp_path / "t")  # its note is now stale
    assert list(nw.read_table(tmp_path / "t")) == ["x"]


def test_a_folder_of_parts_is_one_table_in_order(tmp_path):
    for part in range(12):
        table = {"n": [2 * part, 2 * part + 1], "__null_dask_index__": [0, 1]}
        table["word"] = pa.nulls(2) if part == 0 else ["u", "v"]
        pq.write_table(pa.table(table), tmp_path / f"part.{part}.parquet")
    for name in ("_SUCCESS", ".part.0.parquet.crc"):
        (tmp_path / name).write_text("x")
    expected = {"n": list(range(24)), "word": [None, None, *"uv" * 11]}
    assert cells(nw.read_table(tmp_path)) == cells(pd.concat(read_chunks(tmp_path))) == expected
    pq.write_table(pa.table({"n": [1]}), tmp_path / "part.12.parquet")
    with pytest.raises(
        ValueError, match=r"part\.12\.parquet and part\.0\.parquet differ in .*'word'"
    ):
        nw.read_table(tmp_path)
    (tmp_path / "more.csv").write_text("n\n1\n")
    with pytest.raises(ValueError, match=r"more\.csv in it is not a part"):
        nw.read_table(tmp_path)
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(ValueError, match="deleted rows"):
        nw.read_table(tmp_path)


def test_the_names_of_subfolders_are_columns(tmp_path):
    table = {"x": [1, 2, 3], "year": [2023, 2024, 2024], "town": ["São Paulo", "a/b", None]}
    pq.write_to_dataset(pa.table(table), tmp_path, partition_cols=["year", "town"])
    assert cells(nw.read_table(tmp_path).sort_values("x")) == table


TABLE = pd.DataFrame({"dose": [0.1, None, 1.234], "town": ["Zürich", "Oslo", None], "n": [1, 2, 3]})
WRITERS = {
    "t.feather": pd.DataFrame.to_feather,
    "t.dta": lambda table, path: table.to_stata(path, write_index=False, version=118),
    "t.json": lambda table, path: table.to_json(path, orient="records", indent=2),
    "t.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "t.parquet": pd.DataFrame.to_parquet,
    "t.xlsx": lambda table, path: table.to_excel(path, index=False),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_plain_and_packed(saved, tmp_path, name):
    WRITERS[name](TABLE, path := tmp_path / name)
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.write(path, name)
    for file in (path, tmp_path / "t.zip", saved(gzip.compress(path.read_bytes()))):
        assert cells(nw.read_table(file)) == cells(TABLE)


def test_json_records_as_programs_log_them(saved, monkeypatch):
    records = [
        {"id": 2**62 + 1, "who": {"age": 61}, "v": [0.5, 1], "ok": True, "x": 1.234},
        {"who": {"age": "70"}, "tags": ["a", "b"], "v": [1.5, 2.5], "ok": False, "x": "n/a"},
    ]
    table = nw.read_table(path := saved("\r\n\r\n".join(["# Log", *map(json.dumps, records)])))
    np.testing.assert_array_equal(np.stack(table.pop("v")), [[0.5, 1], [1.5, 2.5]])
    assert cells(table) == {
        "id": [str(2**62 + 1), None],
        "who.age": [61, 70],
        "ok": ["True", "False"],
        "x": [1.234, None],
        "tags": [None, "a; b"],
    }
    monkeypatch.setattr(limits, "MAX_JSON_BYTES", 100)
    with pytest.raises(ValueError, match="of JSON, which is the limit"):
        nw.read_table(path)


def test_an_array_from_standard_input_maps_no_deleted_file(monkeypatch):
    np.save(stream := io.BytesIO(), array := np.arange(6.0).reshape(3, 2))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stream.getvalue())))
    np.testing.assert_array_equal(held := nw.read_table("-").to_numpy(), array)
    while held is not None:
        assert type(held) is np.ndarray
        held = held.base


@pytest.mark.parametrize(
    ("kind", "arguments", "make", "read_as"),
    [
        ("uuid", (), lambda n: uuid.UUID(int=n).bytes, "category"),
        ("decimal32", (5, 2), decimal.Decimal, "number"),
        ("decimal256", (5, 2), decimal.Decimal, "number"),
        ("string_view", (), "abc".__getitem__, "category"),
        ("list_view", (pa.float64(),), lambda n: [n, n * n], "vector"),
        ("struct", ([("a", pa.int8())],), lambda n: {"a": n}, None),
    ],
)
def test_a_frame_of_arrows_rarer_types(kind, arguments, make, read_as):
    if not hasattr(pa, kind):
        pytest.skip(f"this version of Arrow has no {kind}")
    column = pa.array([make(n) for n in (0, 1, 2) * 3] + [None], getattr(pa, kind)(*arguments))
    X = pa.table({"c": column, "x": range(10)}).to_pandas(types_mapper=pd.ArrowDtype)
    model = nw.MetricClassifier(nw.Covariance())
    if read_as is None:
        with pytest.raises(ValueError, match="'c' holds cells that are not text"):
            model.fit(X, [0, 1] * 5)
    else:
        assert model.fit(X, [0, 1] * 5).column_types_["c"] == read_as
