"""Times to an event in the command: how a status is spelled, competing causes and late entry."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

FIT = "fit t.csv --target days --no-score --method covariance -o m.nw"


@pytest.fixture
def table(tmp_path, monkeypatch):
    """The old relapse sooner, anyone may die, and nobody is lost before day 1,000."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    age = rng.uniform(40, 90, 200).round(1)
    ends = np.c_[
        np.full(200, 1000),
        rng.exponential(900 * np.exp((65 - age) / 15)),
        rng.exponential(900, 200),
    ]
    Path("new.csv").write_text("age,since\n45,0\n85,300\n")
    return pd.DataFrame(
        {"age": age, "days": np.ceil(ends.min(axis=1)), "cause": ends.argmin(axis=1)}
    )


def test_a_column_named_censored_is_read_as_named_then_and_later(run, table_of, table):
    relapsed, answers = table.pop("cause") == 1, []
    for name, status in ("relapsed", relapsed), ("CNSR", ~relapsed):
        table.assign(**{name: 1 * status}).to_csv("t.csv", index=False)
        assert f"{relapsed.sum()} events" in run(f"{FIT} --status {name}").stderr
        run("add m.nw t.csv -o m.nw")
        answers.append(table_of("predict m.nw new.csv"))
    pd.testing.assert_frame_equal(*answers)
    assert answers[0]["prediction"].is_monotonic_increasing


def test_a_risk_allows_for_competing_causes_at_a_stated_horizon(run, table_of, table):
    words = table["cause"].map({0: "well", 1: "relapse", 2: "death"})
    table.assign(cause=words).to_csv("t.csv", index=False)
    assert "--censored" in run(f"{FIT} --status cause --event relapse", status=2).stderr
    assert (
        "competing ('death')" in run(f"{FIT} --status cause --event relapse --censored well").stderr
    )
    assert "risk_by_365 is the chance of 'relapse'" in run("predict m.nw new.csv").stderr
    share = ((words == "relapse") & (table["days"] <= 900)).mean()
    risks = table_of("predict m.nw t.csv --horizon 900")["risk_by_900"]
    assert risks.mean() == pytest.approx(share, abs=0.03)
    assert table_of("cohort m.nw new.csv -k 200 --horizon 900")["observed"][0] == pytest.approx(
        share
    )


def test_entry_is_named_in_fitting_and_may_be_in_predicting(run, table_of, table):
    table = table.assign(cause=1 * (table["cause"] > 0), start=table["days"] // 2)
    table.to_csv("t.csv", index=False)
    assert "--entry start" in run(f"{FIT} --status cause", status=2).stderr
    assert "with late entry" in run(f"{FIT} --status cause --entry start").stderr
    before, by_then = table_of("predict m.nw new.csv --horizon 300 --horizon 400").iloc[1, -2:]
    since = table_of("predict m.nw new.csv --horizon 400 --entry since")["risk_by_400"][1]
    assert 1 - since == pytest.approx((1 - by_then) / (1 - before))
