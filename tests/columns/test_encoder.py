import datetime
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import nearwise as nw
from nearwise._columns import encoder as encoder_module
from nearwise._columns.encoder import Encoder
from nearwise._columns.kinds.category import MAX_LEVELS
from nearwise._utils.messages import quietly

pytestmark = pytest.mark.filterwarnings("error")

DATA = {
    "age": [30, 40, None, 80],
    "sex": ["F", "m", " M", None],
    "ward": ["a1", "b1", "c1", "a1"],
    "day": [datetime.date(1970, 1, day) for day in (1, 2, 3, 11)],
    "ok": [True, False, True, True],
    "v": [[1.0, 2.0], [3.0, 4.0], None, [5.0, 9.0]],
}
NAMES = ["age", "sex=M", "ward=a1", "ward=b1", "ward=c1", "day", "ok=True", "v[0]", "v[1]"]
NAMES += ["age missing", "sex missing", "v missing"]
ENCODED = [
    [30, 0, 1, 0, 0, 0, 1, 1, 2, 0, 0, 0],
    [40, 1, 0, 1, 0, 1, 0, 3, 4, 0, 0, 0],
    [40, 1, 0, 0, 1, 2, 1, 3, 4, 1, 0, 1],
    [80, 0.5, 1, 0, 0, 10, 1, 5, 9, 0, 1, 0],
]
FRAMES = {
    "pandas": pd.DataFrame,
    "objects": lambda data: pd.DataFrame(data, dtype=object),
    "nullable": lambda data: pd.DataFrame(data).convert_dtypes(),
    "arrow-backed": lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "arrow": pa.table,
}


def encode(X, **options):
    return Encoder.fit(X, **options).transform(X)


@pytest.mark.parametrize("kind", FRAMES)
def test_every_kind_of_frame_encodes_alike(kind):
    encoder = Encoder.fit(FRAMES[kind](DATA))
    assert encoder.names == NAMES
    assert encoder.source.tolist() == [0, 1, 2, 2, 2, 3, 4, 5, 5, 0, 1, 5]
    assert encoder.indicator.tolist() == ["=" in name or "missing" in name for name in NAMES]
    for make in FRAMES.values():
        np.testing.assert_array_equal(encoder.transform(make(DATA)), ENCODED)
        for row in range(4):  # alone, a gap has no type
            alone = make({name: cells[row : row + 1] for name, cells in DATA.items()})
            np.testing.assert_array_equal(encoder.transform(alone), ENCODED[row : row + 1])


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(DATA)
    encoder = Encoder.fit(frame)
    changed = frame.iloc[:, ::-1].rename(columns=str.upper).assign(extra="x")
    np.testing.assert_array_equal(encoder.transform(changed), ENCODED)
    with pytest.raises(ValueError, match="lacks the column 'ward'"):
        encoder.transform(frame.drop(columns="ward"))


def test_a_new_category_is_no_category():
    encoder = Encoder.fit(pd.DataFrame({"two": list("xyxy"), "three": list("abca")}))
    with pytest.warns(nw.NearwiseWarning, match="'z', not seen in training"):
        encoded = encoder.transform(pd.DataFrame({"two": ["z", "Y"], "three": ["z", "b"]}))
    assert encoded.tolist() == [[0.5, 0, 0, 0], [1, 0, 1, 0]]


def test_categories_survive_other_programs_spellings():
    frame = pd.DataFrame({"code": ["007", "012", "030"], "ok": [True, False, True]})
    new = pd.DataFrame({"code": [12.0], "ok": [1]})
    assert Encoder.fit(frame).transform(new).tolist() == [[0, 1, 0, 1]]


def test_case_tells_genotypes_apart():
    frame = pd.DataFrame({"gene": ["AA", "Aa", "aa", "AA"]})
    assert encode(frame).tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 0, 0]]


def test_a_rare_code_does_not_get_the_flag_of_a_common_one_that_it_resembles():
    codes = ["250.0"] * 5 + [f"V{at}" for at in range(MAX_LEVELS)] * 2 + ["250.00"]
    encoder = Encoder.fit(table := pd.DataFrame({"code": codes}), categorical=["code"])
    flags = encoder.transform(table)[:, list(encoder.names).index("code=250.0")]
    assert flags.tolist() == [code == "250.0" for code in codes]


def test_of_many_categories_the_commonest_get_flags_and_all_get_a_rank():
    labels = [f"c{code}" for code in range(MAX_LEVELS)] * 3 + ["c7", "a rare one"]
    encoded = encode(pd.DataFrame({"c": labels}))
    assert encoded.shape[1] == 33 and encoded[-2:, :-1].sum(axis=1).tolist() == [1, 0]
    assert encoded[-2:, -1].tolist() == [0, MAX_LEVELS]


def test_text_that_holds_numbers_and_dates():
    frame = pd.DataFrame({"pay": ["1.234,5", "?", "7,5"], "day": ["13/01/1970", "02/01/1970", ""]})
    encoder = Encoder.fit(frame)
    assert encoder.transform(frame).tolist() == [
        [1234.5, 12, 0, 0],
        [621, 1, 1, 0],
        [7.5, 6.5, 0, 1],
    ]
    new = pd.DataFrame({"pay": ["2.000"], "day": ["01/02/1970"]})
    assert encoder.transform(new).tolist() == [[2000, 31, 0, 0]]


def test_a_stray_word_leaves_a_column_of_numbers():
    frame = pd.DataFrame({"x": [1, 2, "tall", 4]}, index=[10, 11, 12, 13])
    with pytest.warns(nw.NearwiseWarning, match="'tall' in row 12"):
        assert encode(frame)[:, 0].tolist() == [1, 2, 2, 4]


def test_zones_and_durations():
    times = pd.Series(pd.to_datetime(["1970-01-02 06:00+06:00", "1970-01-03 18:00+06:00"]))
    frame = pd.DataFrame({"at": times, "took": pd.to_timedelta([12, 48], unit="h")})
    assert encode(frame).tolist() == [[1, 0.5], [2.5, 2]]


def test_categorical_and_ignore_take_names_or_positions():
    frame = pd.DataFrame({"Ward no": [1, 2, 3], "x": [0.5, 1, 2], "y": [1, 1, 2]})
    encoder = Encoder.fit(frame, categorical="ward_no", ignore=[-1])
    assert encoder.column_types == {"Ward no": "category", "x": "number", "y": "ignored"}
    assert encode(frame.to_numpy(), categorical=[0], ignore=2).tolist()[1] == [0, 1, 0, 1]


def test_a_mapped_array_is_not_copied(tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((200_000, 50), np.float32))
    X = np.load(tmp_path / "x.npy", mmap_mode="r")
    tracemalloc.start()
    encoded = encode(X, y=np.arange(len(X)) % 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert encoded is X
    assert peak < X.nbytes / 4
    assert np.shares_memory(encode(pd.DataFrame(X, copy=False)), X)


def test_gaps_are_filled_in_a_copy_of_the_same_precision():
    X = np.asfortranarray([[1, 5], [np.nan, 6], [3, 7]], np.float32)
    X.flags.writeable = False
    expected = np.array([[1, 5, 0], [2, 6, 1], [3, 7, 0]], np.float32)
    np.testing.assert_array_equal(encode(X), expected, strict=True)


def test_sparse_stays_sparse():
    X = np.array([[0, 2.0], [np.nan, 0], [4, 0]])
    assert encode(sparse.csc_array(X)).toarray().tolist() == encode(X).tolist()
    wide = sparse.random_array((2000, 50_000), density=1e-4, random_state=np.random.default_rng(0))
    assert (encode(wide) != wide).nnz == 0
    frame = pd.DataFrame(np.eye(3)).astype(pd.SparseDtype(float, 0))
    assert encode(frame).toarray().tolist() == np.eye(3).tolist()


@pytest.mark.parametrize(
    ("name", "cells", "message", "kind"),
    [
        ("Patient ID", np.arange(40) * 7, "hardly repeat", "ignored"),
        ("n", np.arange(40), "looks like an ID", "number"),
        ("who", [f"p{i}" for i in range(40)], "hardly repeat", "ignored"),
        ("blank", [None] * 40, "is empty", "ignored"),
        ("result", ["well", "ill"] * 20, "copies the target", "category"),
        ("code", [5, 9] * 20, "copies the target", "number"),
    ],
)
def test_misleading_columns_are_named(name, cells, message, kind):
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=40), name: cells})
    with pytest.warns(nw.NearwiseWarning, match=f"'{name}'.* {message}"):
        assert Encoder.fit(frame, y=[0, 1] * 20).column_types[name] == kind


def test_a_rescaled_numeric_target_with_gaps_is_a_copy():
    y = np.random.default_rng(0).normal(size=40)
    frame = pd.DataFrame({"noisy": y + np.cos(np.arange(40)) / 10, "in cm": 100 * y + 3})
    frame.loc[3, "in cm"] = np.nan
    with pytest.warns(nw.NearwiseWarning, match="'in cm' copies"):
        Encoder.fit(frame, y=y)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"a": [1, np.inf]}), "'a' holds an infinity .* row 1"),
        (pd.DataFrame({"a": ["1", "inf"]}), "'a' holds an infinity"),
        (sparse.csr_array([[np.nan, 0], [0, -np.inf]]), "'x1' holds an infinity .* row 1"),
        (np.float32([[np.nan, 0], [0, np.inf]]), "'x1' holds an infinity .* row 1"),
        (pd.DataFrame({"a": []}), "no rows"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "More than one column is named 'a'"),
        (pd.DataFrame({"a": [[1], [1, 2]]}), "all of one length"),
        (pd.DataFrame({"a": [{}, {}]}), "not text, numbers"),
        (pd.DataFrame({"a": [1j, 2j]}), "Complex"),
        (pd.DataFrame({"a": ["01/02/2024"]}), "two ways"),
        (pl.DataFrame({"a": [1]}).lazy(), "collect"),
    ],
)
def test_refusals(X, message):
    with pytest.raises(ValueError, match=message):
        Encoder.fit(X)


@pytest.mark.parametrize("limit", ["MAX_CATEGORIES", "MAX_CELLS"])
def test_limits(monkeypatch, limit):
    monkeypatch.setattr(encoder_module, limit, 5)
    with pytest.raises(ValueError, match="limit"):
        encode(pd.DataFrame(DATA))


ROW = st.tuples(st.none() | st.floats(-1e9, 1e9), st.sampled_from(["Yes", "yes", "no", "NA", "so"]))


@settings(max_examples=20, derandomize=True, deadline=None)
@given(rows=st.lists(ROW, max_size=8), data=st.data())
def test_the_order_of_rows_changes_nothing(rows, data):
    frame = pd.DataFrame([(0.5, "no"), *rows], columns=["x", "c"])
    order = data.draw(st.permutations(range(len(frame))))
    one, other = Encoder.fit(frame), Encoder.fit(frame.iloc[order])
    assert one.names == other.names
    encoded = one.transform(frame)
    assert np.isfinite(encoded).all()
    np.testing.assert_array_equal(other.transform(frame.iloc[order]), encoded[order])


def test_a_patients_own_number_is_not_copied_by_their_other_columns():
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(30), 3)
    X, y = rng.normal(size=(30, 4))[patient], rng.normal(size=30)[patient]
    with pytest.warns(UserWarning, match="copies the target") as caught:
        Encoder.fit(np.column_stack([X, 2 * y]), y=y)
    assert ["'x4'" in str(warning.message) for warning in caught] == [True]


CELLS = st.sampled_from(["a", " A ", "b", "NA", "", "?", "7", "007", "true", 7, 7.0, True, None])


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(CELLS, min_size=3, max_size=3), st.sampled_from([object, "category"]))
def test_one_row_alone_is_read_as_it_is_twice_over(cells, dtype):
    known = {"p": ["a", "b", "c"], "q": [7, 8, 9], "r": [True, False, True], "x": [1.0, 2.0, 4.0]}
    encoder = Encoder.fit(pd.DataFrame(known), categorical=["q"])
    row = {name: pd.Series([cell], dtype=dtype) for name, cell in zip("pqr", cells, strict=True)}
    row = pd.DataFrame(row).assign(x=np.float32(0.1))
    with quietly():
        alone, twice = encoder.transform(row), encoder.transform(pd.concat([row, row]))
    np.testing.assert_array_equal(alone, twice[:1], strict=True)
