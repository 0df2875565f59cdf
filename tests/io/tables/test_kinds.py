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
        ["09:30:00+01:00", "15:05:00-05", "", "00:00Z", "17:30:00+0530"],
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
@pytest.mark.parametrize("way", ["parquet", "stata 114", "stata 118"])
def test_the_order_survives_a_file(tmp_path, way, types):
    frame, path = pd.DataFrame({"pain": PAIN, "n": 1.5}), tmp_path / "t"
    if way == "parquet":
        frame.to_parquet(path, row_group_size=100)
    else:
        frame.to_stata(path, write_index=False, version=int(way[-3:]))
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


def test_stata_labels_on_some_values_only(tmp_path):
    frame = pd.DataFrame({"age": [*range(20, 59), 999], "mood": [1, 2, 3, 4, 5] * 8})
    labels = {"age": {999: "refused"}, "mood": {1: "low", 5: "high"}}
    frame.to_stata(tmp_path / "t.dta", write_index=False, value_labels=labels)
    with pytest.warns(nw.NearwiseWarning, match="'refused' in row 40"):
        table = nw.read_table(tmp_path / "t.dta")
    np.testing.assert_array_equal(table["age"], [*range(20, 59), np.nan])
    assert table["mood"].cat.categories.tolist() == ["low", "2", "3", "4", "high"]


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
