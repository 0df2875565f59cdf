"""A file as people save it gives the clean file's values, or a message that names the cause."""

import bz2
import datetime
import gzip
import io
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import nearwise as nw
from nearwise._columns.names import find_column
from nearwise._io.tables import write_table

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = (
    "id,town,weight,income,smoker,visit\n"
    "007,Zürich,61.5,56000,yes,2024-01-31\n"
    "012,Besançon,82.25,105000,no,2024-02-03\n"
    "031,Zürich,,7500,yes,2024-03-15\n"
    "044,Málaga,68.125,60000,yes,2024-04-01\n"
)
EXPECTED = {
    "id": ["007", "012", "031", "044"],
    "town": ["Zürich", "Besançon", "Zürich", "Málaga"],
    "weight": [61.5, 82.25, None, 68.125],
    "income": [56000, 105000, 7500, 60000],
    "smoker": ["yes", "no", "yes", "yes"],
    "visit": list(pd.to_datetime(["2024-01-31", "2024-02-03", "2024-03-15", "2024-04-01"])),
}
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def cells(frame):
    return {name: [None if pd.isna(v) else v for v in frame[name]] for name in frame}


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


def dated(form):
    text = CLEAN
    for date in EXPECTED["visit"]:
        text = text.replace(f"{date:%Y-%m-%d}", date.strftime(form))
    return text


def zipped(*names):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, CLEAN)
    return out.getvalue()


QUIET = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",,", ",NA,").replace(",", "  "),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("000;", ".000;").replace("7500", "7.500"),
    "thousands spaces": GERMAN.replace("000;", "\xa0000;"),
    "thousands commas": CLEAN.replace("56000", '"56,000"').replace("105000", '"$105,000"'),
    "sep line": "sep=;\n" + GERMAN,
    "title": "Visits, spring 2024\n\n" + CLEAN,
    "padded title": "Visits;;;;;\nExported;2024-05-01;;;;\n;;;;;\n" + GERMAN,
    "comments": "# Exported: today\n# Source: ward 3\n" + CLEAN,
    "group names": "Who,Where,Measures,Money,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n031", "\n\n , ,,,,\n  \n031") + ",,,,,\n\n",
    "empty columns": each_line(lambda line: f",{line},,"),
    "trailing separator": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "padding": CLEAN.replace(",", " , "),
    "quoted": each_line(lambda line: ", ".join(f'"{cell}"' for cell in line.split(","))),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "cp1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(GERMAN.encode("cp1252")),
    "bzip2": bz2.compress(CLEAN.encode()),
    "quick bzip2": bz2.compress(CLEAN.encode(), 1),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped("visits/", "visits/a.csv", "visits/README.txt", "__MACOSX/visits/._a.csv"),
    "Yes": CLEAN.replace("7500,yes", "7500,Yes"),
    "yes.": CLEAN.replace("7500,yes", "7500,yes."),
    "units": CLEAN.replace(".5,", ".5 kg,").replace("25,", "25kg,"),
    "full width": CLEAN.replace("61.5", "６１．５"),
    "excel zeros": CLEAN.replace("007", '"=""007"""'),
    "one serial date": CLEAN.replace("2024-01-31", "45322"),
    **{gap: CLEAN.replace(",,", f",{gap},") for gap in ("NA", "n/a", "?", "-", "#DIV/0!", "null")},
    **{
        form: dated(form)
        for form in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", '"%B %d, %Y"')
    },
    "zones": dated("%Y-%m-%dT00:00:00+00:00"),
}
WARNED = {
    "totals": CLEAN + "Total,,211.875,228500,,\n",
    "a note": CLEAN + "Source: the ward's book,,,,,\n",
    "'Ask the ward before you share this'": CLEAN + "Ask the ward before you share this,,,,,\n",
    "units": f"{HEADER}\n,,kg,USD,,\n{BODY}",
    "repeats the header": CLEAN.replace("031", HEADER + "\n031"),
    "'about 70' in line 4": CLEAN.replace(",,", ",about 70,"),
    "'70 lb' in line 6": "Title\n\n" + QUIET["units"].replace(",,", ",70 lb,"),
}


@pytest.mark.parametrize("way", QUIET)
def test_gives_the_clean_values(saved, way):
    assert cells(nw.read_table(saved(QUIET[way]))) == EXPECTED


@pytest.mark.parametrize("message", WARNED)
def test_says_what_it_left_out(saved, message):
    with pytest.warns(nw.NearwiseWarning, match=message):
        assert cells(nw.read_table(saved(WARNED[message]))) == EXPECTED


@pytest.mark.parametrize(
    ("above", "last"),
    [
        ("Ann Lee", "Maria de la Cruz"),
        ("Ann", "Mary Jane"),
        ("Note: late", "Note: lost"),
        ("P 1", "P 2"),
    ],
)
def test_a_last_row_with_only_a_name_is_kept(saved, above, last):
    path = saved(f"who,age,score\n{above},30,1\n{above},31,2\n{last},,\n")
    assert nw.read_table(path)["who"].tolist() == [above, above, last]
    path.write_text(path.read_text() + "Exported on Monday,,\n")
    if not above.startswith("Note"):
        with pytest.warns(nw.NearwiseWarning, match="line 5 .* a note"):
            assert nw.read_table(path)["who"].tolist() == [above, above, last]


def test_the_lecture_table(saved):
    frame = nw.read_table(
        saved(
            "Patient ID\tGender\tIncome ($)\tHeart Attack\n"
            "1\t1\t56,000\t1\n2\t0\t105,000\t0\n3\t0\t75,000\t0\nnew\t0\t90,000\t?\n"
        )
    )
    assert cells(frame) == {
        "Patient ID": ["1", "2", "3", "new"],
        "Gender": [1, 0, 0, 0],
        "Income ($)": [56_000, 105_000, 75_000, 90_000],
        "Heart Attack": [1, 0, 0, None],
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ("name\nAnn Lee\nBob Roy\n", {"name": ["Ann Lee", "Bob Roy"]}),
        ("full name\nAnn Lee\nBob Roy\n", {"full name": ["Ann Lee", "Bob Roy"]}),
        ("a,b\n−1.5,(2%)\n3-,12%\n", {"a": [-1.5, -3], "b": [-0.02, 0.12]}),
        ("a,b\n1,库绸贷匙\n2,x\n", {"a": [1, 2], "b": ["库绸贷匙", "x"]}),
        ('a,b\n1,5\'10"\n2,"x\ny"\n', {"a": [1, 2], "b": ["5'10\"", "x\ny"]}),
        ("a,tags\n1,x;y\n2,u;v\n", {"a": [1, 2], "tags": ["x;y", "u;v"]}),
        ("a, b;c\n1,5;2\n2,5;3\n", {"a, b": [1.5, 2.5], "c": [2, 3]}),
        (",a\n0,x\n1,y\n", {"Unnamed: 0": [0, 1], "a": ["x", "y"]}),
        (
            '"a"\t"b"\n"r1"\t1\t5\n"r2"\t2\t6\n',
            {"Unnamed: 0": ["r1", "r2"], "a": [1, 2], "b": [5, 6]},
        ),
        ('"a" "b c"\n"1" 1,5 "x;y"\n"2" NA "u v"\n', {"a": [1.5, None], "b c": ["x;y", "u v"]}),
        ('"a"\n"1" "x"\n"2" "y"\n', {"a": ["x", "y"]}),
        ('"a" "b"\n"x" "u"\n"y" "v"\n', {"a": ["x", "y"], "b": ["u", "v"]}),
        ("a b\nr1 5 x\nr2 6 y\n", {"Unnamed: 0": ["r1", "r2"], "a": [5, 6], "b": ["x", "y"]}),
        ('"a","b"\n"7",5,1\n"9",6,2\n', {"Unnamed: 0": [7, 9], "a": [5, 6], "b": [1, 2]}),
        ("PAR1,PAR2\n1,2\n", {"PAR1": [1], "PAR2": [2]}),
        ("BZh9,b\n1,2\n", {"BZh9": [1], "b": [2]}),
        ("0,1\n5,6\n", {"0": [5], "1": [6]}),
        ("town,2019,2020\nx,5,6\n", {"town": ["x"], "2019": [5], "2020": [6]}),
        ("Visits, 2024 spring\n\na,b\n1,2\n", {"a": [1], "b": [2]}),
        ("day,1,2,3\nx,5,6,4\n", {"day": ["x"], "1": [5], "2": [6], "3": [4]}),
        ("# a,b\n1,2\n", {"a": [1], "b": [2]}),
        ("a,b\n?,?\n1,2\n", {"a": [None, 1], "b": [None, 2]}),
        (
            "a,b,c\n1,2,3\n4,,\n5,,\n6,,\n7,,\n",
            {"a": [1, 4, 5, 6, 7], "b": [2, *[None] * 4], "c": [3, *[None] * 4]},
        ),
        ("gene,n\nAA,1\nAa,2\naa,3\n", {"gene": ["AA", "Aa", "aa"], "n": [1, 2, 3]}),
        ("pain,n\nnone,1\nmild,2\n", {"pain": ["none", "mild"], "n": [1, 2]}),
        ("k,n\n9007199254740993,1\n5,2\n", {"k": ["9007199254740993", "5"], "n": [1, 2]}),
    ],
)
def test_small_tables(saved, text, expected):
    assert cells(nw.read_table(saved(text))) == expected


@pytest.mark.parametrize(
    ("text", "message", "expected"),
    [
        ("a,a,b\n1,2,3\n", "same name", {"a": [1], "a.1": [2], "b": [3]}),
        ("a,b\n1,2\n3\n4,5\n", "line 3 has fewer", {"a": [1, 3, 4], "b": [2, None, 5]}),
        ("5.1,x\n4.9,y\n", "no header", {"x0": [5.1, 4.9], "x1": ["x", "y"]}),
        ("a;b\n1,234;1\n", "mark decimals", {"a": [1.234], "b": [1]}),
        ("a\tb\n1,234\t1\n", "group thousands", {"a": [1234], "b": [1]}),
    ],
)
def test_small_tables_with_a_warning(saved, text, message, expected):
    with pytest.warns(nw.NearwiseWarning, match=message):
        assert cells(nw.read_table(saved(text))) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n3,56,000\n4,5\n", "line 3 has 3 cells"),
        ("a,b\n1,56,000\n3,57,000\n", "line 2 has 3 cells"),
        ('a,b\n1,2\n3,"x\n4,5\n', "line 3 is never closed"),
        ("a,b\n01/02/2024,1\n", "'01/02/2024' in line 2 .* dayfirst"),
        ("a;b\n56.000;1\n", "'56.000' in line 2 .* decimal"),
        ("a;b\n1,5;1\n2.5;1\n1,234;1\n", "'1,234' in line 4 .* mixes both"),
        ("<html><table>", "HTML"),
        (bytes(range(256)) * 4, "not .*text"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
        (b"PAR1 and nothing more", "damaged"),
        (b"PK\x03\x04 and nothing more", "damaged"),
        (b"\x93NUMPY\x01\x00", "damaged"),
        (zipped("a.csv", "b.csv"), "'a.csv', 'b.csv'. Unpack it"),
        (gzip.compress(gzip.compress(CLEAN.encode()), mtime=0), "packed twice"),
        (b"$FL2@(#) IBM SPSS STATISTICS\0", "an SPSS file"),
        ('{"a": {"0": 1}, "b": {"0": 2}}', "not as records"),
        ('{"rows": [{"a": 1}], "n": 1}', "not as records"),
        ('{"a": 1}\n\n{"a": 2\n', "line 3 cannot be read"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_refusals_name_the_file_and_the_cause(saved, content, message):
    with pytest.raises(ValueError, match=f"table.csv.*{message}") as refusal:
        nw.read_table(saved(content))
    assert "\n" not in str(refusal.value)


def test_options_settle_what_is_ambiguous(saved):
    path = saved("a;b;c\n56.000;01/02/2024;привет\n".encode("cp1251"))
    frame = nw.read_table(path, decimal=",", dayfirst=True, encoding="cp1251")
    assert cells(frame) == {"a": [56000], "b": [pd.Timestamp("2024-02-01")], "c": ["привет"]}
    frame = nw.read_table(path, decimal=".", dayfirst=False, columns=["B", "a", "absent"])
    assert cells(frame) == {"a": [56], "b": [pd.Timestamp("2024-01-02")]}


def test_a_model_keeps_types_and_conventions(saved):
    rows = [
        f"{i},5;{i + 1}.000;{i + 10}/02/2024;{'1A23'[i % 4]}{'' if i % 2 else 'x'}"
        for i in range(12)
    ]
    train = nw.read_table(saved("\n".join(["dose;Net pay;visit;ward", *rows])))
    model = nw.AutoMetric(random_state=0).fit(train, np.arange(12) % 3 == 0)
    new = saved("dose;net_pay;visit;ward\n2;56.000;01/02/2024;3\n", "new.csv")
    assert cells(nw.read_table(new, model=model)) == {
        "dose": [2],
        "net_pay": [56_000],
        "visit": [pd.Timestamp("2024-02-01")],
        "ward": ["3"],
    }
    assert nw.read_table(new, model=model, types={"DOSE": "text"})["dose"].tolist() == ["2"]


def test_a_model_never_turns_decimals_into_thousands_unsaid(saved):
    for train, new, value in (("1.5", "1,234", 1.234), ("1,5", "1.234", 1234)):
        model = nw.AutoMetric(random_state=0)
        model.fit(nw.read_table(saved(f"a;b\n{train};1\n" + "2;1\n3;2\n" * 3)), [0, 0, 1] * 2 + [1])
        with pytest.warns(nw.NearwiseWarning, match="add decimal="):
            assert nw.read_table(saved(f"a;b\n{new};1\n"), model=model)["a"][0] == value


def test_a_declared_number_column_of_words_is_refused(saved):
    with pytest.raises(ValueError, match="'town' should hold numbers, but has 'Zürich' in line 2"):
        nw.read_table(saved(CLEAN), types={"town": "number"})


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    assert cells(nw.read_table("-")) == EXPECTED


def test_a_workbook_with_notes_a_title_and_numbers_stored_as_text(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Exported on Monday"])
    sheet = book.create_sheet("Visits")
    for row in ([], [None, "Spring"], [], [None, *EXPECTED]):
        sheet.append(row)
    for row in zip(*EXPECTED.values(), strict=True):
        sheet.append([None, *row])
    sheet["D5"], sheet["E5"], sheet["G6"] = "61.5", "56,000", "3 Feb 2024"
    book.save(path := tmp_path / "visits.xlsx")
    for choice in (None, "visits", 2, "2"):
        assert cells(nw.read_table(path, sheet=choice)) == EXPECTED
    with pytest.raises(ValueError, match=r"no sheet 'x'. It has 'Sheet', 'Visits'"):
        nw.read_table(path, sheet="x")
    sheet["D7"] = "heavy"
    book.save(path)
    with pytest.warns(nw.NearwiseWarning, match="'heavy' in row 7"):
        nw.read_table(path)


def test_parquet_keeps_its_types_and_vectors(tmp_path):
    table = {
        "id": [7, None],
        "day": [datetime.date(2024, 1, 31), None],
        "vector": pa.array([[1, 2], None], pa.list_(pa.float32())),
        "pay": pa.array(["1,200.5", "n/a"], pa.large_string()),
        "__index_level_0__": [3, 9],
    }
    pq.write_table(pa.table(table), path := tmp_path / "t.parquet")
    frame = nw.read_table(path, types={"id": "text"})
    vector, gap = frame.pop("vector")
    assert (vector.tolist(), vector.dtype, gap) == ([1, 2], np.float32, None)
    day = pd.Timestamp("2024-01-31")
    assert cells(frame) == {"id": ["7", None], "day": [day, None], "pay": [1200.5, None]}


def test_an_array_stays_on_disk(tmp_path):
    np.save(path := tmp_path / "a.npy", array := np.arange(6, dtype=np.float32).reshape(3, 2))
    frame = nw.read_table(path)
    assert list(frame) == ["x0", "x1"]
    np.testing.assert_array_equal(held := frame.to_numpy(), array, strict=True)
    while not isinstance(held, np.memmap | None):
        held = held.base
    assert held is not None
    np.save(path, np.array(["cat", "dog"]))
    assert cells(nw.read_table(path)) == {"x0": ["cat", "dog"]}
    np.save(path, np.array([{}]), allow_pickle=True)
    with pytest.raises(ValueError, match="Python objects"):
        nw.read_table(path)


def test_finding_a_column():
    frame = pd.DataFrame(columns=["Patient ID", "x11", "CD4-", "age", "Age"])
    assert find_column("patient_id", frame.columns) == "Patient ID"
    assert find_column("Age", frame.columns) == "Age"
    for name in ("x1_1", "CD4", "AGE", "Patent ID"):
        with pytest.raises(ValueError, match=f"t.csv has no column '{name}'. Did you mean"):
            find_column(name, frame.columns, "t.csv")


DAYS = pd.to_datetime(["2024-01-31", "1970-01-01", "2023-12-25"]).tolist()


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Date of visit", [45322, 25569, 45285]),
        ("visitDate", [20240131, 19700101, 20231225]),
        ("seen", [45322, 25569, "2023-12-25"]),
    ],
)
@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_day_numbers_are_dates_where_something_says_so(tmp_path, name, cells, suffix):
    others = {"income": [45322, 25569, 45285], "paid to date": [45322, 25569, 45285]}
    write_table(
        pd.DataFrame({name: cells, **others, "date rank": [1, 2, 3]}), tmp_path / f"t{suffix}"
    )
    table = nw.read_table(tmp_path / f"t{suffix}")
    assert table[name].tolist() == DAYS
    assert [dtype.kind for dtype in table.dtypes[1:]] == ["i"] * 3


def test_dates_where_the_model_had_day_numbers(saved):
    with pytest.raises(ValueError, match=r"has dates: '2024-01-31' in line 2.*day numbers"):
        nw.read_table(saved("seen,x\n2024-01-31,1\n"), types={"seen": "number"})


@pytest.mark.filterwarnings("error")
def test_an_infinity_among_decimals_is_read_quietly(saved):
    assert nw.read_table(saved("a,b\n1.5,x\ninf,y\n"))["a"].tolist() == [1.5, float("inf")]
