"""What ``fit`` and its report say where the usual score would mislead."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, precision_score, recall_score

import nearwise as nw
from nearwise._evaluation.held_out import score_held_out
from nearwise._evaluation.scorer import LEARNED
from nearwise._evaluation.thresholds import event_of, thresholds

FIT = "fit t.csv --method lfda -o m.nw --scores s.csv --report r.html"


def scores():
    return pd.read_csv("s.csv", index_col=["measure", "method"])


def page():
    return " ".join(re.sub("<[^>]+>", "", Path("r.html").read_text(encoding="utf-8")).split())


def deaths(n_rows=700):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(n_rows, 2)).round(3), columns=["speed", "noise"])
    return table.assign(fate=np.where(table.speed + rng.normal(size=n_rows) > 2.2, "dead", "alive"))


def prices(n_rows=300):
    """They wander from day to day, so a random split reads them off their neighbours in time."""
    rng = np.random.default_rng(0)
    days, size = np.arange(n_rows), rng.normal(size=n_rows).round(3)
    price = 100 + 20 * np.sin(days / 20) + size + rng.normal(size=n_rows)
    sold = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    return pd.DataFrame({"sold": sold, "size": size, "price": price.round(2)})


def test_a_rare_event_leads_with_average_precision(run):
    deaths().to_csv("t.csv", index=False)
    said, found = run(f"{FIT} --target fate").stderr, scores()
    value, error = found.loc[("average precision of dead", LEARNED)]
    assert f"{value:.3f} +/- {error:.3f}" in said and "dead=" in said
    assert found.index.get_level_values(0).str.startswith("precision at dead=").sum() >= 5
    assert (found.xs(LEARNED, level=1).standard_error > 0).all()
    assert f"the model&#39;s average precision of dead is {value:.1%}" in page()
    assert "Choosing a threshold" in page() and "within chance of always" not in page()


def test_the_rare_figures_are_scikit_learns():
    table = deaths()
    X, y = table[["speed", "noise"]], table.fate
    held_out = score_held_out(nw.MetricClassifier(nw.LFDA(), random_state=0), X, y)
    dead, chance = y[held_out.rows] == "dead", held_out.own.given.probabilities[:, 1]
    value = held_out.scores["average precision of dead"][LEARNED].value
    assert value == pytest.approx(average_precision_score(dead, chance))
    found = thresholds(event_of(held_out))
    assert len(found) >= 4
    for one in found:
        assert one.recall.value == pytest.approx(recall_score(dead, chance >= one.value))
        assert one.precision.value == pytest.approx(precision_score(dead, chance >= one.value))


def test_explain_takes_the_threshold_of_predict(run, table_of):
    deaths(300).to_csv("t.csv", index=False)
    run("fit t.csv --target fate --method lfda --no-score -o m.nw")
    plain = table_of("predict m.nw t.csv").prediction
    flagged = table_of("predict m.nw t.csv --threshold dead=0.1").prediction
    explained = table_of("explain m.nw t.csv --threshold dead=0.1").groupby("query_id").first()
    assert (flagged != plain).any() and explained.prediction.tolist() == flagged.tolist()
    assert (
        explained.score.corr(table_of("predict m.nw t.csv").probability_dead[flagged == "dead"])
        > 0.9
    )


def test_a_date_that_carries_the_prediction_gets_a_warning_and_a_forward_score(run):
    prices().to_csv("t.csv", index=False)
    said, rmse = run(f"{FIT} --target price").stderr, scores().loc["RMSE"].score
    assert "--date 'sold'" in said and "learned, on later rows" in said
    assert rmse["learned, on later rows"] > 2 * rmse[LEARNED]
    assert "Go by that if new rows will be" in page()

    said = run(f"{FIT} --target price --date sold").stderr
    assert "Warning" not in said and "each later by 'sold'" in said
    assert scores().loc["RMSE"].score[LEARNED] > 2 * rmse[LEARNED]
    assert "On later rows that it had not seen" in page()


def test_a_date_that_tells_nothing_gets_no_warning(run):
    prices().assign(price=lambda table: table["size"] + table.index % 2).to_csv(
        "t.csv", index=False
    )
    assert "later" not in run(f"{FIT} --target price").stderr


def test_ages_as_classes_name_the_flag(run):
    deaths(200).assign(age=18 + np.arange(200) % 42).to_csv("t.csv", index=False)
    said = run("fit t.csv --target age --method covariance --no-score -o m.nw").stderr
    assert re.search("Warning: .*--target-type", said)


def test_a_sample_keeps_a_class_of_three_rows(run):
    table = deaths(3000)
    table.loc[[5, 1500, 2900], "fate"] = "unknown"
    table.to_csv("t.csv", index=False)
    run("fit t.csv --target fate --method lfda --max-rows 100 --no-score -o m.nw")
    assert "unknown" in nw.load("m.nw").classes_


@pytest.mark.parametrize("flags", ["", "--ignore CustomerNo", "--id CustomerNo"])
def test_coin_flips_of_repeated_customers_score_as_chance(run, flags):
    rng, owner = np.random.default_rng(0), np.arange(240) // 4
    table = pd.DataFrame(rng.normal(size=(60, 3))[owner] + rng.normal(0, 0.01, (240, 3)))
    table = table.add_prefix("x").assign(CustomerNo=owner + 7000, left=rng.random(60)[owner] < 0.5)
    table.to_csv("t.csv", index=False)
    said = run(f"fit t.csv --target left --method lfda -o m.nw --scores s.csv {flags}").stderr
    assert said.count("no split parts") == 1
    assert scores().loc["accuracy"].score[LEARNED] < 0.7
    model = nw.load("m.nw")
    assert "CustomerNo" not in model.column_types_
    assert ("7003" in list(model.cases_.group_names)) == ("--ignore" not in flags)


def test_remove_takes_no_position_for_an_id_of_an_ignored_column(run, refusal):
    deaths(40).assign(patient_id=np.arange(1, 41)).to_csv("t.csv", index=False)
    run("fit t.csv --target speed --ignore patient_id --method lfda --no-score -o m.nw")
    assert "--id 'patient_id'" in refusal("remove m.nw 17 -o m.nw")
    Path("g.csv").write_text("query,document,grade\n1,2,1\n1,3,0\n")
    assert "--id 'patient_id'" in refusal("fit t.csv --grades g.csv -o m.nw")


def test_ratings_are_scored_for_new_viewers_beside_known_ones(run):
    rng, viewer = np.random.default_rng(0), np.arange(280) // 14
    table = pd.DataFrame({"user_id": viewer, "length": rng.normal(size=280)})
    table.assign(stars=2 * rng.normal(size=20)[viewer] + rng.normal(size=280)).to_csv(
        "t.csv", index=False
    )
    said = run("fit t.csv --target stars -o m.nw --scores s.csv").stderr
    rmse = scores().loc["RMSE"].score
    assert "Go by 'learned, on new user_id'" in said
    assert rmse["learned, on new user_id"] > 1.3 * rmse[LEARNED]
