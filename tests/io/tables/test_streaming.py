"""Chunks and samples hold the same values as the whole table."""

import numpy as np
import pandas as pd
import pytest

import nearwise as nw
from nearwise._io.tables import read_chunks, read_whole, sample_table, write_table

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("small_blocks")]
N = 300


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    rows = np.arange(N)
    return pd.DataFrame(
        {
            "row": rows,
            "x": rng.normal(size=N),
            "late gap": np.where(rows == 250, np.nan, rows),
            "note": rng.choice(['two\nlines, "quoted"', "plain"], N),
            "late text": [None] * 200 + ["word"] * 100,
        }
    )


@pytest.mark.parametrize("name", ["t.csv", "t.tsv.gz", "t.parquet", "t.npy"])
def test_chunks_join_to_the_whole(tmp_path, table, name):
    table = table.iloc[:, :3].set_axis(["x0", "x1", "x2"], axis=1) if "npy" in name else table
    write_table((table[start : start + 70] for start in range(0, N, 70)), tmp_path / name)
    chunks = list(read_chunks(tmp_path / name))
    assert max(map(len, chunks)) < N / 4
    for frame in (pd.concat(chunks), nw.read_table(tmp_path / name)):
        pd.testing.assert_frame_equal(frame, table, check_dtype=False, check_exact=True)


def test_evidence_far_down_the_file_settles_the_first_chunk(saved):
    path = saved("day;pay\n" + "01/02/2024;1.200\n" * N + "13/02/2024;7,5\n")
    first = next(read_chunks(path))
    assert len(first) < N
    assert first.iloc[0].tolist() == [pd.Timestamp("2024-02-01"), 1200]


def test_a_late_stray_word_is_reported_with_its_line(saved):
    path = saved("Title\n\na,b\n" + '1,"x\ny"\n\n' * N + "oops,z\n" + "2,z\n" * 50)
    with pytest.warns(nw.NearwiseWarning, match=f"'oops' in line {3 * N + 4}:"):
        assert nw.read_table(path)["a"].isna().to_numpy().nonzero()[0].tolist() == [N]


def test_spellings_agree_between_chunks(saved):
    path = saved("a,b\n" + "1,Yes\n" * N + "1,yes\n" * N + "1,no\n")
    for types in (None, {"b": "category"}):
        assert set(nw.read_table(path, types=types)["b"]) == {"Yes", "no"}


def test_one_type_for_all_other_columns(saved):
    table = read_whole(
        saved("a,b,c\n" + "1.50,2,01/02/2024\n" * N), types={"b": "number"}, others="text"
    )
    assert table.drop_duplicates().to_numpy().tolist() == [["1.50", 2, "01/02/2024"]]


def test_a_sample_is_even_seeded_and_true(tmp_path, table):
    table["vector"] = list(np.arange(2.0 * N).reshape(N, 2))
    write_table(table, path := tmp_path / "t.parquet")
    sample, n_rows = sample_table(path, 50, random_state=0)
    assert (len(sample), n_rows) == (50, N)
    assert sample["row"].tolist() == sorted(set(sample.index))
    assert [vector[0] for vector in sample["vector"]] == (2 * sample.index).tolist()
    assert sample.index.equals(sample_table(path, 50, random_state=0)[0].index)
    assert len(sample_table(path, max_cells=80, random_state=0)[0]) == 10
    assert len(sample_table(path)[0]) == N
    assert {3, 299} < set(sample_table(path, 5, first=[299, 3])[0].index)
    drawn = [sample_table(path, 50, random_state=s, columns=["row"])[0]["row"] for s in range(12)]
    assert np.abs(np.bincount(np.concatenate(drawn) // 100) - 200).max() < 40
