"""Arrays, vectors, search, and files that come in many chunks."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearwise as nw
from nearwise._io.reading import columnar

SEARCH = "--task search --components 4 -o m.nw"


@pytest.fixture
def vectors(run):
    """Six topics that differ in 3 of 12 dimensions, while the others are louder."""
    rng = np.random.default_rng(0)
    topics = np.arange(240) % 6
    centres = np.vstack([np.eye(3), -np.eye(3)])
    X = np.hstack([centres[topics] + rng.normal(0, 0.1, (240, 3)), rng.normal(0, 1, (240, 9))])
    labels = pd.DataFrame({"id": [f"d{row}" for row in range(240)], "topic": topics})
    np.save("x.npy", X.astype(np.float32))
    np.save("y.npy", topics)
    labels.to_csv("labels.csv", index=False)
    labels.assign(vector=list(X.astype(np.float32))).to_parquet("x.parquet")
    return labels


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(columnar, "BLOCK_CELLS", 600)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        ("x.npy --labels labels.csv", "--id id"),
        ("x.npy --labels y.npy", ""),
        ("x.parquet", "--id id --target topic"),
    ],
)
def test_embeddings_from_labels(run, table_of, vectors, table, options):
    said = run(f"fit {table} {options} {SEARCH}").stderr
    learned, cosine = map(float, re.search(r"nDCG@10 +(\S+) learned, (\S+) raw", said).groups())
    assert learned > cosine + 0.2
    near = table_of(f"neighbors m.nw {table} -k 3")
    assert (near.iloc[:, -1] == np.repeat(vectors["topic"].to_numpy(), 3)).mean() > 0.9
    run(f"transform m.nw {table} -o z.npy")
    points = table_of(f"transform m.nw {table}").filter(like="dim_")
    assert points.shape == (240, 4)
    np.testing.assert_allclose(np.load("z.npy"), points, rtol=1e-5)


def test_embeddings_from_grades(run, vectors):
    query = np.repeat(np.arange(120), 6)
    document = 120 + (np.tile(np.arange(6), 120) + 6 * query) % 120
    grades = {"query": query, "document": document, "grade": 2 * (query % 6 == document % 6)}
    pd.DataFrame(grades).to_csv("grades.csv", index=False)
    assert "raw cosine" in run("fit x.npy --grades grades.csv --components 4 -o m.nw").stderr
    found = nw.load("m.nw").kneighbors(None, 1)[1][:, 0]
    assert (found % 6 == vectors["topic"]).mean() > 0.8


@pytest.mark.parametrize("target", ["subject", "topic"])
def test_a_fault_in_the_labels_names_their_file(refusal, vectors, target):
    vectors.assign(topic=None).to_csv("blank.csv", index=False)
    assert "blank.csv" in refusal(f"fit x.npy --labels blank.csv --id id --target {target} -o m.nw")


@pytest.mark.parametrize(
    "command",
    ["add m.nw x.npy -o n.nw", "predict m.nw x.npy --show topic", "predict m.nw narrow.npy"],
)
def test_a_column_missing_from_new_rows_names_both_files(run, refusal, vectors, command):
    run("fit x.npy --labels labels.csv --id id --target topic --method lfda --no-score -o m.nw")
    vectors[["id"]].to_csv("ids.csv", index=False)
    np.save("narrow.npy", np.load("x.npy")[:, :-1])
    assert ".npy with ids.csv" in refusal(f"{command} --labels ids.csv")


def test_arrays_that_do_not_match(run, refusal, vectors):
    vectors[1:].to_csv("short.csv", index=False)
    assert "row for row" in refusal(f"fit x.npy --labels short.csv --id id {SEARCH}")
    assert "--target" in refusal(f"fit x.npy --labels labels.csv {SEARCH}")
    run("fit x.npy --labels y.npy --method lfda --no-score -o m.nw")
    assert "row for row" in refusal("predict m.nw x.npy --labels short.csv")
    np.save("wide.npy", np.ones((3, 13)))
    assert "more columns" in refusal("predict m.nw wide.npy")


@pytest.mark.parametrize("command", ["predict", "transform", "neighbors", "explain"])
def test_chunks_give_the_whole_files_result(run, table_of, vectors, request, command):
    run("fit x.npy --labels y.npy --method lfda --no-score -o m.nw")
    whole = table_of(f"{command} m.nw x.npy")
    request.getfixturevalue("small_chunks")
    chunked = table_of(f"{command} m.nw x.npy")
    if command == "predict":  # the first chunk cannot know whether a later one will need this
        assert chunked.pop("unreadable").isna().all()
    pd.testing.assert_frame_equal(chunked, whole, atol=1e-3)


def test_a_late_fault_leaves_the_old_output(run, refusal, vectors, small_chunks):
    run("fit x.npy --labels y.npy --method lfda --no-score -o m.nw")
    np.save("bad.npy", np.vstack([np.load("x.npy"), np.full(12, np.inf)]))
    Path("out.csv").write_text("as it was")
    assert "infinity" in refusal("predict m.nw bad.npy -o out.csv")
    assert Path("out.csv").read_text() == "as it was"


def test_a_sample_keeps_the_files_positions(run, table_of, vectors, small_chunks):
    said = run("fit x.npy --labels y.npy --max-rows 100 --method lfda --no-score -o m.nw").stderr
    assert "100 of the 240 rows" in said
    near = table_of("neighbors m.nw x.npy -k 1")
    assert (near["query_id"] == near["neighbor_id"]).sum() == 100
    assert near["label"].tolist() == (near["neighbor_id"] % 6).tolist()


def test_a_sample_keeps_the_judged_rows(run, table_of, vectors, small_chunks):
    a = np.arange(0, 240, 12)
    pairs = pd.DataFrame({"a": vectors["id"][a].values, "b": vectors["id"][a + 6].values})
    pairs.assign(similar="yes").to_csv("pairs.csv", index=False)
    run("fit x.parquet --id id --ignore topic --pairs pairs.csv --max-rows 50 -o m.nw")
    kept = set(table_of("neighbors m.nw x.parquet -k 50")["neighbor_id"])
    assert len(kept) == 50
    assert kept > {*pairs["a"], *pairs["b"]}


def test_approximate_search_is_shown_with_its_recall(run):
    pytest.importorskip("faiss")
    np.save("x.npy", np.random.default_rng(0).normal(size=(3000, 4)))
    np.save("q.npy", np.zeros((1, 4)))
    said = run("fit x.npy --method covariance --search approximate -o m.nw").stderr
    line = f"approximate, with a measured recall of {nw.load('m.nw').search_recall_:.3f}"
    assert line in said
    assert line in run("neighbors m.nw q.npy").stderr


@pytest.mark.parametrize(
    "line", ["fit visits.csv --target sick -o m.nw", "predict sick.nw new.csv"]
)
def test_the_scheduler_is_asked_for(refusal, new, monkeypatch, line):
    def silent(address, **_):
        raise OSError(address)

    monkeypatch.setattr(pytest.importorskip("distributed"), "Client", silent)
    assert "No Dask scheduler answered at there:1" in refusal(f"{line} --scheduler there:1")
