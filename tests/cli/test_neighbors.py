from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import nearwise as nw

IDS = {"visit": str, "query_id": str, "neighbor_id": str}


def brute_force(model, queries, cases, k, *, among, own, repeats):
    places = model.transform(cases) if among else model.case_points()
    distances = cdist(model.transform(queries), places)
    lines = []
    for query, row in zip(queries.itertuples(), distances, strict=True):
        ranked = cases.iloc[np.argsort(row)]
        if not own:
            ranked = ranked[(ranked["patient"] != query.patient) & (ranked["visit"] != query.visit)]
        lines += (ranked if repeats else ranked.drop_duplicates("patient"))["visit"].tolist()[:k]
    return lines


@pytest.mark.parametrize("among", ["", "--among visits.csv"])
@pytest.mark.parametrize("own", ["", "--include-own"])
@pytest.mark.parametrize("repeats", ["", "--repeat-groups"])
def test_against_brute_force(table_of, visits, among, own, repeats):
    queries = visits[:20]
    queries.to_csv("q.csv", index=False)
    out = table_of(f"neighbors days.nw q.csv -k 4 {among} {own} {repeats} --show ward", dtype=IDS)
    assert " ".join(out) == "query_id rank neighbor_id distance days patient ward"
    expected = brute_force(
        nw.load("days.nw"), queries, visits, 4, among=among, own=own, repeats=repeats
    )
    assert out["neighbor_id"].tolist() == expected
    assert out["query_id"].tolist() == np.repeat(queries["visit"], 4).tolist()
    assert out["rank"].tolist() == [1, 2, 3, 4] * 20
    shown = ["days", "patient", "ward"]
    assert (
        out[shown].to_numpy().tolist()
        == visits.set_index("visit").loc[expected, shown].to_numpy().tolist()
    )


def test_every_row_of_a_repeated_id_is_left_out(run, table_of, visits):
    run("fit visits.csv --target sick --id patient --ignore visit --method nca --no-score -o m.nw")
    out = table_of("neighbors m.nw visits.csv -k 87 --repeat-groups")
    assert (out["query_id"] != out["neighbor_id"]).all()
    assert len(out) == 90 * 87


def test_rows_without_ids_go_by_position(run, table_of, visits):
    visits[["signal", "noise", "days"]].to_csv("t.csv", index=False)
    run("fit t.csv --target days --method nca --no-score -o m.nw")
    out = table_of("neighbors m.nw t.csv -k 1")
    assert out["query_id"].tolist() == out["neighbor_id"].tolist() == list(range(90))
    out = table_of("neighbors m.nw t.csv -k 1 --among t.csv")
    assert out["neighbor_id"].tolist() == nw.load("m.nw").kneighbors(None, 1)[1][:, 0].tolist()


def test_too_few_cases_are_all_listed(run, new):
    result = run("neighbors sick.nw new.csv -k 500")
    assert len(result.stdout.splitlines()) == 1 + 30 * 30
    assert "too few cases" in result.stderr


def test_an_ignored_column_stays_out_of_the_file_unless_asked(run, refusal, table_of, visits):
    named = visits.assign(name=[f"Secret {row}" for row in range(90)])
    named.drop(columns="patient").to_csv("t.csv", index=False)
    fit = "fit t.csv --target sick --id visit --ignore name --method nca --no-score -o m.nw"
    run(fit)
    assert b"Secret" not in Path("m.nw").read_bytes()
    assert "--among" in refusal("neighbors m.nw new.csv --show name")
    among = table_of("neighbors m.nw new.csv --show name --among t.csv")
    run(f"{fit} --show name")
    kept = table_of("neighbors m.nw new.csv --show name")
    assert kept["name"].tolist() == among["name"].tolist()
    assert kept["name"].tolist() == [f"Secret {row}" for row in kept["neighbor_id"]]


@pytest.mark.parametrize("target", ["sick", "days"])
def test_added_cases_are_found_under_the_same_metric(run, table_of, new, target):
    before = nw.load(f"{target}.nw")
    more = new.assign(sick=new["sick"].str.upper())
    more.loc[0, target] = None
    more.to_csv("more.csv", index=False)
    said = run(f"add {target}.nw more.csv -o {target}.nw").stderr
    assert "Added 29 cases to 90" in said
    assert "Left out 1 row" in said
    places = np.vstack([before.case_points(), before.transform(new[1:])])
    np.testing.assert_allclose(nw.load(f"{target}.nw").case_points(), places, atol=1e-5)
    line = f"neighbors {target}.nw new.csv -k 3 --include-own --repeat-groups --show noise"
    out = table_of(line, dtype=IDS).query("query_id == neighbor_id")
    assert out["neighbor_id"].tolist() == new["visit"][1:].tolist()
    assert out["noise"].tolist() == new["noise"][1:].tolist()
    out = table_of(f"neighbors {target}.nw new.csv -k 1")
    assert (out["patient"] != new["patient"]).all()
    assert "already has ID" in run(f"add {target}.nw new.csv -o twice.nw").stderr


def test_cases_that_cannot_be_added(refusal, new):
    new.assign(sick="maybe").to_csv("t.csv", index=False)
    assert "'maybe' is not one of the classes" in refusal("add sick.nw t.csv -o m.nw")
    new.drop(columns="sick").to_csv("t.csv", index=False)
    assert "no column 'sick'" in refusal("add sick.nw t.csv -o m.nw")


def test_cases_that_the_library_added_have_an_id_if_their_table_has(table_of, new):
    line = "neighbors m.nw new.csv -k 1 --include-own"
    nw.save(nw.load("days.nw").add_cases(new, new["days"]), "m.nw")
    assert table_of(line, dtype=IDS)["neighbor_id"].tolist() == new["visit"].tolist()
    nw.save(nw.load("days.nw").add_cases(new.drop(columns="visit"), new["days"]), "m.nw")
    assert table_of(line)["neighbor_id"].isna().all()
