"""Times of day, declared categories and free text keep what they are, from file to model."""

import datetime
import json
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nearwise as nw
from nearwise._columns.parsing.column import read_column
from nearwise._io.tables import write_table

pytestmark = pytest.mark.filterwarnings("error")

TIMES = [datetime.time(8, 30), datetime.time(20, 5), None, datetime.time(0), datetime.time(12)]


@pytest.mark.parametrize(
    "cells",
    [
        ["08:30", "20:05", "", "00:00", "12:00"],
        ["8:30:00", "20:05:00.000", "NA", "24:00:00", "12:00:00"],
        ["8:30 am", "8:05\u202fPM", "-", "12 a.m.", "12pm"],
        ["8h30", "20.05 Uhr", "", "midnight", "noon"],
        ["08:30:00+01:00", "20:05:00-05", "", "00:00Z", "12:00:00+0530"],
        ["08:30", "0.836805556", "", "0:00", "12:00"],
    ],
    ids=lambda cells: cells[1],
)
def test_spellings_of_times(saved, cells):
    text = "n,at\n" + "".join(f"1,{cell}\n" for cell in cells)
    assert nw.read_table(saved(text))["at"].tolist() == TIMES


@pytest.mark.parametrize(
    "cells",
    [
        ["1:10", "1:20", "1:40"],
        ["1:05", "2:15", "3:25", "25:30"],
        ["08:00-12:00", "13:00-14:30"],
    ],
)
def test_ratios_durations_and_spans_are_no_times(saved, cells):
    assert nw.read_table(saved("\n".join(["x", *cells])))["x"].tolist() == cells


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.times(), min_size=1, max_size=4))
def test_a_time_is_its_fraction_of_the_day(times):
    start = datetime.datetime.min
    expected = [(start.combine(start, time) - start) / datetime.timedelta(1) for time in times]
    for dtype in (object, pd.ArrowDtype(pa.time64("us"))):
        column = read_column(pd.Series(times, dtype=dtype), "at")
        assert column.kind == "time"
        np.testing.assert_allclose(column.values, expected, atol=1e-14)


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet"])
def test_times_round_trip(tmp_path, name):
    times = [*TIMES, datetime.time(23, 59, 59)]
    write_table(pd.DataFrame({"n": range(6), "at": times}), tmp_path / name)
    for types in (None, {"at": "time"}):
        assert nw.read_table(tmp_path / name, types=types)["at"].tolist() == times


def test_a_model_knows_that_the_night_spans_midnight(tmp_path):
    minutes = np.random.default_rng(0).choice(1440, 120, replace=False)
    X = pd.DataFrame({"at": [f"{minute // 60}:{minute % 60:02}" for minute in minutes]})
    night = (minutes < 360) | (minutes > 1080)
    model = nw.MetricClassifier(nw.LFDA(n_components=1)).fit(X, night)
    assert model.column_types_ == {"at": "time"}
    nw.save(model, tmp_path / "m.nw")
    new = pd.DataFrame({"at": ["11:59 pm", "12:01 am", "noon"]})
    assert nw.load(tmp_path / "m.nw").predict(new).tolist() == [True, True, False]

    nw.export(model, tmp_path / "m.npz")
    with np.load(tmp_path / "m.npz") as arrays:
        inputs, components = json.loads(arrays["encoding"].item())["inputs"], arrays["components"]
    at_six = {"fraction": 0.25, "sine": 1, "cosine": 0}
    rows = [[at_six[entry["part"]] for entry in inputs], [entry["fill"] for entry in inputs]]
    points = model.transform(pd.DataFrame({"at": ["06:00", None]}))
    np.testing.assert_allclose(rows @ components.T, points, atol=1e-5)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* deprecated")  # by pyparsing, in Matplotlib 3.9
        nw.report(model, tmp_path / "m.html", X, night)
    latest = "{:02}:{:02}".format(*divmod(minutes.max(), 60))
    assert f"to {latest}, median" in (tmp_path / "m.html").read_text("utf-8")


def test_times_that_a_model_took_for_categories_are_still_found():
    X = pd.DataFrame({"at": ["8:30:00", "9:00:00", "17:00:00"] * 4})
    model = nw.AutoMetric(categorical=["at"], linear=True, random_state=0).fit(X, [0, 1, 1] * 4)
    times = pd.DataFrame({"at": [datetime.time(8, 30), datetime.time(9), datetime.time(17)]})
    np.testing.assert_allclose(model.transform(times), model.transform(X[:3]))


ORDER = ["none", "mild", "bad", "awful"]
PAIN = pd.Categorical(["bad"] * 150 + [None] + ["mild", "none", "awful"] * 50, ORDER, ordered=True)


def test_a_column_tells_its_declared_order():
    arrow = pd.Series(pd.arrays.ArrowExtensionArray(pa.array(PAIN)))
    for cells in (pd.Series(PAIN), pd.Series(PAIN[:3]), arrow):
        column = read_column(cells, "pain")
        assert (column.order, column.is_declared) == (ORDER, True)
    unordered, plain = (read_column(pd.Series(c), "pain") for c in (PAIN.as_unordered(), ORDER))
    assert (unordered.order, unordered.is_declared) == (None, True)
    assert (plain.order, plain.is_declared) == (None, False)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("types", [None, {"pain": "category"}])
def test_the_order_survives_a_file(tmp_path, types):
    frame, path = pd.DataFrame({"pain": PAIN, "n": 1.5}), tmp_path / "t"
    frame.to_parquet(path, row_group_size=100)
    pd.testing.assert_series_equal(nw.read_table(path, types=types)["pain"], frame["pain"])


@pytest.mark.usefixtures("small_blocks")
def test_parquet_keeps_categories_that_are_numbers_or_have_no_order(tmp_path):
    codes = np.repeat([30, 10, 20], 100)
    frame = pd.DataFrame({"stage": pd.Categorical(codes, ordered=True), "pain": PAIN[1:]})
    frame = frame.assign(ward=pd.Categorical(codes), pain=frame["pain"].cat.as_unordered())
    frame.to_parquet(tmp_path / "t")
    read = [read_column(cells, name) for name, cells in nw.read_table(tmp_path / "t").items()]
    assert [column.order for column in read] == [["10", "20", "30"], None, None]
    assert all(column.is_declared for column in read)
    pq.write_table(pa.table({"ward": codes}), tmp_path / "t")
    assert nw.read_table(tmp_path / "t")["ward"].dtype.kind == "i"


@pytest.mark.parametrize(
    ("values", "labels", "expected"),
    [
        ([0, 1, 2, 7, 30], {0: "none", 30: "heavy"}, [0, 1, 2, 7, 30]),
        (
            [1, 2, 3, 4, 5, 8],
            {1: "low", 3: "mid", 5: "high", 8: "Don't know"},
            [1, 2, 3, 4, 5, None],
        ),
        ([-7, 20, 41, 58, 999], {-7: "proxy", 999: "other"}, [None, 20, 41, 58, None]),
        ([-3, -1, 0, 2, 99], {-3: "worse", 99: "99 or more"}, [-3, -1, 0, 2, 99]),
        ([1, 2, 8, 9], {1: "yes", 2: "no", 8: "mute", 9: "mute"}, ["yes", "no", "mute", "mute"]),
        ([1, 2, 3, 4], {1: "north", 2: "south", 3: "east"}, ["north", "south", "east", "4"]),
    ],
)
def test_stata_labels(tmp_path, values, labels, expected):
    path = tmp_path / "t.dta"
    pd.DataFrame({"v": values}).to_stata(path, write_index=False, value_labels={"v": labels})
    cells = nw.read_table(path)["v"]
    assert [None if pd.isna(cell) else cell for cell in cells] == expected
    assert not getattr(cells.dtype, "ordered", False)


def test_one_labelled_row_of_stata_is_read_as_the_model_needs(tmp_path):
    path, labels = tmp_path / "t.dta", {"v": {30: "heavy"}}
    pd.DataFrame({"v": [30]}).to_stata(path, write_index=False, value_labels=labels)
    for cells in ([0, 12, 30], ["none", "some", "heavy"]):
        model = nw.MetricNeighbors(nw.Covariance()).fit(pd.DataFrame({"v": cells * 2}))
        assert nw.read_table(path, model=model)["v"].tolist() == cells[-1:]


@pytest.mark.parametrize(
    "notes",
    [
        ["Not what I had hoped for.", "NOT WHAT I HAD HOPED FOR", "not what I  had hoped for"],
        [
            f"{size} {thing}"
            for size in ("big", "Big", "BIG", "red")
            for thing in ["cup", "pot", "pan"]
        ],
    ],
)
def test_free_text_stays_as_typed(saved, notes):
    path = saved("n,note\n" + "".join(f"1,{note}\n" for note in notes))
    assert nw.read_table(path)["note"].tolist() == notes
