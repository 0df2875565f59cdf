"""``nearwise cohort``, against the training table, SciPy and the other commands."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import nearwise as nw

IDS = {"visit": str, "query_id": str, "neighbor_id": str}


def test_shares_are_those_of_the_listed_patients(table_of, visits):
    summary = table_of("cohort sick.nw visits.csv -k 12 --coverage 0.8 --cases c.csv", dtype=IDS)
    assert " ".join(summary) == "query_id outcome n_cases observed lower upper predicted agrees"
    cases, known = pd.read_csv("c.csv", dtype=IDS), visits.set_index("visit")
    assert summary["query_id"].tolist() == visits["visit"].repeat(2).tolist()
    for line in summary.itertuples():
        near = known.loc[cases["neighbor_id"][cases["query_id"] == line.query_id]]
        assert len({*near["patient"]} - {known["patient"][line.query_id]}) == line.n_cases == 12
        theirs = stats.binomtest(int((near["sick"] == line.outcome).sum()), 12)
        expected = theirs.statistic, *theirs.proportion_ci(0.8, "wilson")
        assert (line.observed, line.lower, line.upper) == pytest.approx(expected, abs=1e-5)
    said = table_of("predict sick.nw visits.csv")["probability_yes"]
    np.testing.assert_allclose(summary["predicted"][1::2], said, atol=1e-5)


@pytest.mark.parametrize(
    "filters", ["", "--same ward", "--where ward=east --repeat-groups", "--include-own --show ward"]
)
def test_the_cases_are_those_of_neighbors(run, table_of, visits, filters):
    summary = table_of(f"cohort days.nw visits.csv -k 6 --cases c.csv {filters}")
    assert Path("c.csv").read_text() == run(f"neighbors days.nw visits.csv -k 6 {filters}").stdout
    days = pd.read_csv("c.csv")["days"].to_numpy().reshape(90, 6)
    interval = stats.ttest_1samp(days, 0, axis=1).confidence_interval(0.9)
    expected = days.mean(axis=1), *interval
    np.testing.assert_allclose(summary[["observed", "lower", "upper"]].T, expected, rtol=1e-5)


def test_explain_lists_the_same_cases(table_of, visits):
    explained, near = (table_of(f"{name} sick.nw visits.csv") for name in ("explain", "neighbors"))
    assert explained["neighbor_id"].tolist() == near["neighbor_id"].tolist()
    rows = explained.groupby("query_id")
    total = rows["contribution"].sum() + rows["rest"].first() + rows["baseline"].first()
    np.testing.assert_allclose(total, rows["score"].first(), atol=1e-5)


def test_python_gives_the_commands_tables_and_words(run, new):
    new[:3].to_csv("three.csv", index=False)
    result = run("cohort days.nw three.csv -o summary.csv --columns columns.csv")
    found = nw.load("days.nw").cohort(new[:3])
    assert not result.stdout and result.stderr.splitlines()[-3:] == found.sentences()
    assert "patients like patient 0901, the mean days was" in result.stderr
    for name, ours in ("summary", found.summary), ("columns", found.columns):
        expected = pd.read_csv(io.StringIO(ours.to_csv(index=False)))
        pd.testing.assert_frame_equal(pd.read_csv(f"{name}.csv"), expected, atol=1e-5)


def test_only_the_first_rows_of_a_long_table_are_put_in_words(run, new):
    assert run("cohort sick.nw new.csv").stderr.count("The model says") == 10


def test_a_filter_that_leaves_too_few_cases_is_named(run, visits, new):
    visits.drop_duplicates("patient")[:1].assign(noise=-9999).to_csv("first.csv", index=False)
    result = run("cohort sick.nw first.csv --before noise")
    assert "too few cases" in result.stderr and "No case can stand beside 0000" in result.stderr
    summary = pd.read_csv(io.StringIO(result.stdout))
    assert summary["n_cases"].eq(0).all() and summary["observed"].isna().all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-k 31", "31 is more than the 30 cases"),
        ("--horizon 5", "--horizon"),
        ("--same colour", "colour"),
        ("--cases out.csv", "out.csv"),
        ("--cases new.csv", "new.csv"),
    ],
)
def test_a_refusal_names_the_cause_and_writes_nothing(refusal, new, options, cause):
    before = Path("new.csv").read_bytes()
    assert cause in refusal(f"cohort sick.nw new.csv -o out.csv {options}")
    assert not Path("out.csv").exists() and Path("new.csv").read_bytes() == before


def test_a_model_without_outcomes_has_no_cohorts(refusal, visits):
    nw.save(nw.MetricNeighbors().fit(visits[["signal", "noise"]]), "plain.nw")
    assert "nearwise neighbors" in refusal("cohort plain.nw new.csv")
