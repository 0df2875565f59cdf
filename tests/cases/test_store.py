"""IDs and similar cases in the library, against brute force and against the command."""

import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.spatial.distance import cdist
from stored_models import roles_table

import nearwise as nw
from nearwise._cli import main

TABLE, NEW = roles_table(60), roles_table(5, 500)
COLUMNS = ["dose", "ward", "weight"]


def fitted(**told):
    model = nw.MetricClassifier(nw.LFDA(), random_state=0)
    return model.fit(TABLE[COLUMNS], TABLE["grade"], **told)


def test_similar_cases_are_the_nearest_by_their_ids():
    model = fitted(ids=TABLE["id"], show=TABLE[["days"]])
    lines = model.similar_cases(NEW, 3, ids=NEW["id"], show=["WARD", "days"])
    assert list(lines) == ["query_id", "rank", "neighbor_id", "distance", "outcome", "ward", "days"]
    distances = cdist(model.transform(NEW), model.transform(TABLE))
    expected = TABLE.iloc[distances.argsort()[:, :3].ravel()]
    found = lines[["neighbor_id", "outcome", "ward", "days"]].to_numpy()
    assert (found == expected[["id", "grade", "ward", "days"]].to_numpy()).all()
    assert lines["query_id"].tolist() == NEW["id"].repeat(3).tolist()
    np.testing.assert_allclose(lines["distance"], np.sort(distances)[:, :3].ravel())


@pytest.mark.parametrize("ids", [TABLE["id"], np.arange(60) * 7, np.arange(60) // 4])
def test_a_query_does_not_find_its_own_id(ids):
    model = fitted(ids=ids)
    lines = model.similar_cases(TABLE, 2, ids=ids)
    assert len(lines) == 120 and (lines["query_id"] != lines["neighbor_id"]).all()
    own = model.similar_cases(TABLE, 1, ids=ids, include_own=True)
    assert (own["query_id"] == own["neighbor_id"]).all()


def test_without_ids_rows_go_by_position():
    lines = fitted().similar_cases(TABLE[:4], 1)
    assert lines["query_id"].tolist() == lines["neighbor_id"].tolist() == [0, 1, 2, 3]


def test_added_cases_keep_their_ids_and_cells_in_the_file(tmp_path):
    nw.save(fitted(ids=TABLE["id"]).add_cases(NEW, NEW["grade"], ids=NEW["id"]), tmp_path / "m")
    lines = nw.load(tmp_path / "m").similar_cases(NEW, 1, show="ward", include_own=True)
    assert (
        lines[["neighbor_id", "ward"]].to_numpy().tolist()
        == NEW[["id", "ward"]].to_numpy().tolist()
    )


def test_a_search_shows_outcomes_where_it_has_them():
    y = TABLE["grade"].where(np.arange(60) > 0)
    model = nw.MetricNeighbors(nw.LFDA()).fit(TABLE[COLUMNS], y).add_cases(NEW[:1])
    lines = model.similar_cases(pd.concat([TABLE[:2], NEW[:1]]), 1)
    assert lines["outcome"].fillna("").tolist() == ["", TABLE["grade"][1], ""]


def test_ids_of_another_length_are_refused():
    with pytest.raises(ValueError, match="ids must hold 60"):
        fitted(ids=["a"])


def test_python_gives_the_commands_tables(tmp_path, monkeypatch):
    def run(line):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        return result.stdout and pd.read_csv(io.StringIO(result.stdout))

    monkeypatch.chdir(tmp_path)
    TABLE[["id", "grade", *COLUMNS]].to_csv("t.csv", index=False)
    NEW.to_csv("new.csv", index=False)
    run("fit t.csv --target grade --id id --method lfda --scores s.csv -o m.nw")
    model = fitted(ids=TABLE["id"])
    for ours, theirs in (
        (model.explain_table(NEW, 2, ids=NEW["id"]), run("explain m.nw new.csv -k2")),
        (
            model.predict_table(NEW, far=True, threshold=("top", 0.01)),
            run("predict m.nw new.csv --far --threshold top=0.01").drop(columns="id"),
        ),
        (nw.evaluate(model, TABLE[COLUMNS], TABLE["grade"]), pd.read_csv("s.csv")),
    ):
        pd.testing.assert_frame_equal(ours, theirs, check_dtype=False, atol=1e-6)


def test_a_sample_and_judged_pairs_are_read_in_python(tmp_path):
    TABLE.to_csv(tmp_path / "t.csv", index=False)
    sample = nw.read_table(tmp_path / "t.csv", max_rows=9, random_state=0)
    assert sample["id"].tolist() == TABLE["id"][sample.index].tolist() and len(sample) == 9
    (tmp_path / "p.csv").write_text("a,b,similar\np003,p001,yes\np002,p001,no\np004,p005,\n")
    pairs = nw.read_pairs(tmp_path / "p.csv", TABLE["id"])
    assert (pairs.similar.tolist(), pairs.dissimilar.tolist()) == ([[3, 1]], [[2, 1]])
