"""Censored times, and choosing, removing and replacing cases, from the command."""

import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearwise as nw


@pytest.fixture
def followed(visits):
    """The visits, with a status that is written as R writes it."""
    table = visits.drop(columns="sick").assign(status=1 + (np.arange(90) % 4 > 0))
    table.to_csv("followed.csv", index=False)
    return table


def test_censored_times_are_fitted_scored_reported_and_added(run, table_of, followed, new):
    line = "fit followed.csv --id visit --group patient --target days --status status --event 2"
    said = run(f"{line} -o m.nw --report r.html").stderr
    assert "67" in said and "23 censored" in said
    assert all(word in said for word in ("concordance", "integrated Brier", "Kaplan-Meier"))
    assert "number at risk" in Path("r.html").read_text(encoding="utf-8")
    table = table_of("predict m.nw new.csv --horizon 10")
    assert (
        table["prediction"].corr(new["signal"])
        < -0.9
        < 0.9
        < table["median"].corr(new["days"], method="spearman")
    )
    expected = 1 - nw.load("m.nw").predict_survival(new, [10])[:, 0]
    np.testing.assert_allclose(table["risk_by_10"], expected, atol=1e-5)
    assert {"days", "status"} <= set(table_of("neighbors m.nw new.csv"))
    assert {"outcome_days", "outcome_status"} <= set(table_of("explain m.nw new.csv"))
    new.assign(status=[2] + [1] * 29).to_csv("more.csv", index=False)
    run("add m.nw more.csv -o m.nw")
    assert nw.load("m.nw").cases_.target.event.sum() == 68


def test_mistakes_about_a_status_are_named(run, refusal, followed):
    fit = "fit followed.csv --id visit --ignore patient -o m.nw --no-score --target days"
    assert "--event" in run(f"{fit} --status status", status=2).stderr
    assert "--event names '3'" in run(f"{fit} --status status --event 3", status=2).stderr
    assert "--status" in refusal("predict days.nw new.csv --horizon 3")
    said = run(f"{fit} --target status --method covariance").stderr
    assert "--target days --status status" in said


def test_neighbours_are_chosen(table_of, visits, new):
    for among in "", "--among visits.csv":
        asked = f"neighbors sick.nw new.csv -k 2 --show ward --show noise {among}"
        lines = table_of(f"{asked} --same WARD --before noise")
        own = new.set_index(new["visit"].astype(int)).loc[lines["query_id"]].reset_index(drop=True)
        assert len(lines) > 40 and (lines["ward"] == own["ward"]).all()
        assert (lines["noise"] < own["noise"]).all()
        assert set(table_of(f"{asked} --where ward=east --where ward=west")["ward"]) == {
            "east",
            "west",
        }
    gaps = [
        np.abs(
            table_of(f"neighbors sick.nw new.csv -k 1 --show noise {more}")["noise"] - new["noise"]
        )
        for more in ("", "--emphasize noise", "--emphasize noise=0.99")
    ]
    assert gaps[0].mean() > gaps[1].mean() > gaps[2].mean()


def test_cases_are_removed_and_replaced(run, refusal, table_of, visits):
    Path("ids.txt").write_text("0042\n\n")
    said = run("remove days.nw 0017 --ids-from ids.txt --group p29 -o less.nw").stderr
    assert "Removed 5 rows" in said and "days.nw still holds" in said
    with zipfile.ZipFile("less.nw") as archive:
        text = archive.read("model.json").decode()
    assert '"0016"' in text and not any(f'"{name}"' in text for name in ("0017", "0042", "p29"))
    assert "no ID '0017'" in refusal("remove less.nw 0017 -o less.nw")
    visits[3:4].assign(days=12.34).to_csv("fixed.csv", index=False)
    assert "Removed 1 older case" in run("add less.nw fixed.csv --replace -o less.nw").stderr
    lines = table_of("neighbors less.nw fixed.csv --include-own --repeat-groups")
    assert lines.loc[lines["neighbor_id"] == 3, "days"].tolist() == [12.34]


def test_columns_explain_a_prediction(table_of, new):
    lines = table_of("explain sick.nw new.csv --columns --class yes")
    signal = lines[lines["column"] == "signal"]
    assert np.corrcoef(signal["contribution"], np.sign(new["signal"]))[0, 1] > 0.9
    rows = lines.groupby("query_id")
    total = rows["contribution"].sum() + rows["baseline"].first()
    np.testing.assert_allclose(total, rows["score"].first(), atol=1e-6)


def test_a_mistyped_target_is_listed_in_the_file_and_the_report(run, visits):
    visits.loc[31, "days"] *= 2
    visits.to_csv("typo.csv", index=False)
    roles = "--id visit --group patient --target days --ignore sick --method nca"
    run(f"fit typo.csv {roles} -o m.nw --mistakes check.csv --report r.html")
    lines = Path("check.csv").read_text().splitlines()
    assert lines[0] == "id,outcome,prediction,suspicion" and len(lines) == 91
    assert lines[1].startswith("0031,")
    page = Path("r.html").read_text(encoding="utf-8")
    assert "0031" in page.partition('id="mistakes"')[2].partition("</table>")[0]
    assert "“signal” (+" in page and "like it, the mean days was" in page


def test_ordered_classes_keep_their_order(run, table_of, visits):
    table = visits[["signal", "noise"]].assign(
        stay=pd.qcut(visits["days"], 3, ["short", "mid", "long"])
    )
    table.to_csv("stays.csv", index=False)
    table.to_parquet("stays.parquet")
    fit = "--target stay --method nca -o m.nw"
    for given in (
        "stays.parquet --no-score",
        "stays.csv --order 'none,Short, mid,long' --report r.html",
    ):
        said = run(f"fit {given} {fit}").stderr
        assert re.search(r"3 ordered classes: short .*, mid .*, long", said)
        assert list(table_of("predict m.nw new.csv"))[1] == "probability_short"
    assert "mean steps off" in said
    page = Path("r.html").read_text(encoding="utf-8").partition("by truth and prediction")[2]
    assert page.index("short") < page.index("mid") < page.index("long")
    assert (
        "lacks the class 'mid'" in run(f"fit stays.csv --order short,long {fit}", status=2).stderr
    )
