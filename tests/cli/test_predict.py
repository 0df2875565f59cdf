from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearwise as nw

IDS = {"visit": str, "query_id": str, "neighbor_id": str}


def test_predictions_and_probabilities_are_the_models(table_of, new):
    out, model = table_of("predict sick.nw new.csv --show sick", dtype=IDS), nw.load("sick.nw")
    assert list(out) == ["visit", "prediction", "probability_no", "probability_yes", "sick"]
    assert out["visit"].tolist() == new["visit"].tolist()
    assert out["prediction"].tolist() == model.predict(new).tolist()
    np.testing.assert_allclose(out.iloc[:, 2:4], model.predict_proba(new), rtol=1e-5)
    assert (out["prediction"] == out["sick"]).mean() > 0.75


def test_columns_are_matched_by_name(run, refusal, new):
    shuffled = new.iloc[:, ::-1].rename(columns=str.upper).assign(extra="1,234")
    shuffled.drop(columns=["SICK", "DAYS"]).to_csv("t.csv", index=False)
    result = run("predict sick.nw t.csv")
    assert (result.stdout, result.stderr) == (run("predict sick.nw new.csv").stdout, "")
    new.drop(columns="noise").to_csv("t.csv", index=False)
    assert "t.csv lacks the column 'noise'" in refusal("predict sick.nw t.csv")


def test_standard_input(run, new):
    piped = run("predict sick.nw -", stdin=Path("new.csv").read_bytes())
    assert piped.stdout == run("predict sick.nw new.csv").stdout


def test_threshold(table_of, new):
    chances = table_of("predict sick.nw new.csv")["probability_yes"].sort_values().to_numpy()
    for count in (3, 27):
        bar = (chances[-count] + chances[-count - 1]) / 2
        out = table_of(f"predict sick.nw new.csv --threshold YES={bar}")
        assert ((out["prediction"] == "yes") == (out["probability_yes"] >= bar)).all()
        assert (out["prediction"] == "yes").sum() == count


def test_intervals_and_the_far_flag(table_of, new):
    new.loc[0, "signal"] = 1000
    new.to_csv("t.csv", index=False)
    out = table_of("predict days.nw t.csv --coverage 0.8 --far")
    expected = nw.load("days.nw").predict_interval(new, 0.8)
    np.testing.assert_allclose(out[["lower", "upper"]], expected, rtol=1e-5)
    assert out["far"][0]
    assert out["far"].mean() < 0.3


@pytest.mark.parametrize("model", ["sick.nw", "days.nw"])
def test_an_explanation_adds_up(table_of, visits, new, model):
    out = table_of(f"explain {model} new.csv -k 4", dtype=IDS)
    rows = out.groupby("query_id")
    total = rows["contribution"].sum() + rows["rest"].first() + rows["baseline"].first()
    np.testing.assert_allclose(total, rows["score"].first(), atol=1e-5)
    assert rows.size().tolist() == [4] * len(new)
    truth = visits.set_index("visit")[Path(model).stem]
    assert out["outcome"].tolist() == truth[out["neighbor_id"]].tolist()
    assert out["near_in"].str.contains("signal").mean() > 0.7


def test_importances(table_of, visits):
    out = table_of("explain days.nw")
    assert out["column"][0] == "signal"
    assert out["importance"].sum() == pytest.approx(1)


def test_transform_gives_the_distances_of_neighbors(table_of, new):
    queries = table_of("transform sick.nw new.csv", dtype=IDS, index_col="visit")
    # A case stands at its held-out score, which transform of its row need not give.
    cases = pd.DataFrame(nw.load("sick.nw").case_points(), [f"{row:04}" for row in range(90)])
    near = table_of("neighbors sick.nw new.csv", dtype=IDS)
    gaps = queries.loc[near["query_id"]].to_numpy() - cases.loc[near["neighbor_id"]].to_numpy()
    np.testing.assert_allclose(np.linalg.norm(gaps, axis=1), near["distance"], atol=1e-4)


@pytest.mark.parametrize("name", ["o.tsv", "o.csv.gz", "o.xlsx", "o.parquet"])
def test_the_outputs_name_picks_its_format(run, table_of, new, name):
    assert not run(f"predict days.nw new.csv -o {name}").stdout
    read = {
        ".tsv": pd.read_table,
        ".gz": pd.read_csv,
        ".xlsx": lambda path: pd.read_excel(path, engine="openpyxl"),
        ".parquet": pd.read_parquet,
    }
    expected = table_of("predict days.nw new.csv")["prediction"]
    np.testing.assert_allclose(read[Path(name).suffix](name)["prediction"], expected, rtol=1e-6)


def test_a_column_of_the_users_never_replaces_the_prediction(table_of, new):
    new.assign(prediction="theirs").to_csv("t.csv", index=False)
    out = table_of("predict sick.nw t.csv --show prediction")
    assert set(out["prediction"]) == {"yes", "no"}
    assert set(out["input_prediction"]) == {"theirs"}


def test_models_that_the_library_saved(run, refusal, table_of, visits, new):
    columns = ["signal", "noise"]
    metric = nw.NCA(random_state=0).fit(visits[columns], visits["sick"])
    nw.save(metric, "metric.nw")
    np.testing.assert_allclose(
        table_of("transform metric.nw new.csv"), metric.transform(new[columns])
    )
    assert "--among" in refusal("neighbors metric.nw new.csv")
    assert len(table_of("neighbors metric.nw new.csv --among visits.csv --id visit -k 2")) == 60

    model = nw.MetricRegressor(nw.NCA(), random_state=0)
    nw.save(model.fit(visits[columns].to_numpy(), visits["days"]), "array.nw")
    np.save("new.npy", new[columns])
    out = table_of("predict array.nw new.npy")
    np.testing.assert_allclose(out["prediction"], model.predict(new[columns].to_numpy()))
    assert "fitted on an array of 2" in refusal("predict array.nw new.csv")
    near = table_of("neighbors array.nw new.npy")
    assert near["outcome"].tolist() == visits["days"][near["neighbor_id"]].tolist()


def test_a_saved_clustering(run, table_of, visits, new):
    model = nw.MetricClustering(n_clusters=2, random_state=0)
    pairs = nw.Pairs([(0, 1)], [(0, 2)], n_rows=len(visits))
    nw.save(model.fit(visits[["signal", "ward"]], pairs=pairs), "c.nw")
    assert table_of("predict c.nw new.csv")["prediction"].tolist() == model.predict(new).tolist()


def test_a_saved_estimate_of_benefit(run, table_of, visits, new):
    treated = np.arange(len(visits)) % 2
    model = nw.BenefitEstimator(random_state=0)
    nw.save(model.fit(visits[["signal", "ward"]], visits["days"], treatment=treated), "b.nw")
    out = table_of("predict b.nw new.csv")
    np.testing.assert_allclose(out["prediction"], model.predict(new), atol=1e-6)
    narrow = table_of("predict b.nw new.csv --coverage 0.5")[["lower", "upper"]]
    np.testing.assert_allclose(narrow, model.predict_interval(new, 0.5), atol=1e-6)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("predict sick.nw new.csv --interval", "--interval"),
        ("predict days.nw new.csv --threshold yes=0.5", "--threshold"),
        ("predict sick.nw new.csv --threshold 0.5", "yes=0.3"),
        ("predict sick.nw new.csv --threshold maybe=0.5", "'no', 'yes'"),
        ("predict sick.nw new.csv --show nose", "'nose'"),
        ("predict sick.nw new.csv --id nose", "'nose'"),
        ("predict sick.nw absent.csv", "absent.csv"),
        ("predict sick.nw header.csv", "header.csv"),
        ("predict new.csv sick.nw", "new.csv is damaged, or is not a nearwise model"),
        ("predict cut.nw new.csv", "cut.nw is damaged"),
        ("transform sick.nw new.csv -o new.csv", "new.csv is named twice"),
        ("neighbors sick.nw new.csv -k 0", "-k"),
        ("predikt", "Did you mean predict"),
    ],
)
def test_a_mistake_gets_one_line(refusal, new, line, named):
    Path("cut.nw").write_bytes(Path("sick.nw").read_bytes()[:-200])
    new[:0].to_csv("header.csv", index=False)
    assert named in refusal(line)


def test_a_refusal_names_the_files_row_and_the_commands_flag(refusal, new):
    new.assign(noise=[*new["noise"][:6], np.inf, *new["noise"][7:]]).to_csv("t.csv", index=False)
    assert "'noise' holds an infinity (inf) in data row 7." in refusal("predict sick.nw t.csv")
    Path("t.csv").write_text("seen,x,y\n01/02/2024,1,a\n03/04/2024,2,b\n")
    assert "--dayfirst or --monthfirst" in refusal("fit t.csv --target y -o m.nw")


def test_a_column_that_came_out_empty_is_named(run, new):
    new.assign(ward=None, noise=[None, *new["noise"][1:]]).to_csv("t.csv", index=False)
    assert "column 'ward', which is empty in every row" in run("predict sick.nw t.csv").stderr
    new.assign(ward=None)[:1].to_csv("t.csv", index=False)
    assert "empty in every row" not in run("predict sick.nw t.csv").stderr


def test_an_unreadable_cell_of_a_late_chunk_is_marked(table_of, new, monkeypatch):
    monkeypatch.setattr("nearwise._io.reading.delimited.BLOCK_CHARACTERS", 512)
    table = pd.concat([new] * 5, ignore_index=True).astype({"signal": object})
    table.loc[148, "signal"] = "high"
    table.to_csv("t.csv", index=False)
    out = table_of("predict days.nw t.csv")
    assert out["unreadable"].dropna().to_dict() == {148: "signal"}
