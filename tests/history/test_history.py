"""Summaries of long tables of events, against a row-by-row reckoning."""

import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import nearwise as nw
from nearwise._cli import main

NAMES = {"id": "patient", "index_date": "admitted", "date": "taken"}
CODED = NAMES | {"code": "test", "value": "result"}
FLAGS = "--id patient --index-date admitted --date taken --code test --value result"
START = pd.Timestamp("2020-01-01")


def hospital(seed, n_rows=40, n_events=900):
    rng = np.random.default_rng(seed)

    def days(count):
        return START + pd.to_timedelta(rng.integers(0, 500, count), "D")

    rows = pd.DataFrame({"patient": rng.integers(12, size=n_rows), "admitted": days(n_rows)})
    events = pd.DataFrame({"patient": rng.integers(1, 14, n_events), "taken": days(n_events)})
    events["test"] = rng.choice(["crp", "NA", "I21"], n_events, p=[0.7, 0.2, 0.1])
    measured = (events.test != "I21") & (rng.random(n_events) < 0.9)
    return rows, events.assign(result=np.where(measured, rng.normal(9, 3, n_events), np.nan))


def one_row(index_date, dates, results, **settings):
    rows = pd.DataFrame({"patient": [1], "admitted": index_date})
    events = pd.DataFrame({"patient": 1, "taken": dates, "x": results})
    return nw.summarize_history(rows, events, **NAMES, value="x", **settings).iloc[0]


@pytest.mark.parametrize("seed", range(2))
def test_every_column_is_what_a_loop_over_the_rows_finds(seed):
    rows, events = hospital(seed, n_rows=25)
    rows.index = rows.index[::-1] // 2
    table, expected = nw.summarize_history(rows, events, **CODED), []
    for patient, admitted in rows.itertuples(index=False):
        own = events[(events.patient == patient) & (events.taken < admitted)]
        own = own.assign(ago=(admitted - own.taken).dt.days).sort_values("taken", kind="stable")
        expected.append(line := {})
        for test, past in own.groupby("test"):
            line[f"{test}__days_since"] = past.ago.min()
            if len(known := past.dropna()):
                line[f"{test}__last"] = known.result.iloc[-1]
            for window, end in ((30, "_30d"), (365, "_365d"), (np.inf, "")):
                line[f"{test}__count{end}"] = (past.ago <= window).sum()
                if len(within := known[known.ago <= window]):
                    line[f"{test}__min{end}"] = within.result.min()
                    line[f"{test}__max{end}"] = within.result.max()
                if within.ago.nunique() > 1:
                    line[f"{test}__trend{end}"] = np.polyfit(-within.ago, within.result, 1)[0]
    expected = pd.DataFrame(expected, rows.index)
    expected = expected.fillna(dict.fromkeys(expected.filter(like="count"), 0))
    pd.testing.assert_frame_equal(table[list(rows)], rows)
    pd.testing.assert_frame_equal(table[list(expected)], expected, check_dtype=False)
    assert table.shape[1] == 2 + 14 + 14 + 4


@pytest.mark.parametrize("seed", range(3))
def test_nothing_on_or_after_the_index_date_changes_a_bit_or_a_column(seed):
    rows, events = hospital(seed)
    table = nw.summarize_history(rows, events, **CODED)
    last = rows.groupby("patient", as_index=False).admitted.max()
    later = last.rename(columns={"admitted": "taken"}).assign(result=1e12)
    more = pd.concat([later.assign(test=test) for test in ("crp", "I21", "autopsy")] + [events])
    pd.testing.assert_frame_equal(
        nw.summarize_history(rows, more, **CODED), table, check_exact=True
    )
    for row in (0, 1):  # nor does what another row of the patient may see
        changed = events.result.mask(events.taken >= rows.admitted[row], events.result * 1e12)
        again = nw.summarize_history(rows, events.assign(result=changed), **CODED)
        pd.testing.assert_series_equal(again.iloc[row], table.iloc[row], check_exact=True)


def test_a_bare_date_is_known_only_once_its_day_is_over():
    dates = ["2024-02-29", "2024-03-01 09:00", "2024-03-01", "2024-03-01 14:00"]
    row = one_row("2024-03-01 14:00", dates, [1, 2, 3, 4], windows=[0.25])
    assert (row.x__last, row.x__count, row["x__count_0.25d"]) == (2, 2, 1)
    assert row.x__days_since == pytest.approx(5 / 24)
    assert one_row("2024-03-01", dates, [1, 2, 3, 4]).x__count == 1


def test_time_zones():
    local = pd.to_datetime(["2024-02-29 23:30", "2024-03-01 00:30"]).tz_localize("Asia/Tokyo")
    assert one_row("2024-03-01", local, [1, 2]).x__last == 1
    assert one_row(pd.Timestamp("2024-02-29 16:00", tz="UTC"), local, [1, 2]).x__last == 2


def test_a_files_offsets_do_not_move_the_index_day_into_the_past(tmp_path):
    days = ["2024-01-31T23:30+01:00", "2024-07-01T00:30+02:00"]
    (tmp_path / "events.csv").write_text("taken\n" + "\n".join(days))
    for dates in (days, nw.read_table(tmp_path / "events.csv").taken):
        assert one_row("2024-07-01", dates, [1, 2]).x__last == 1


def test_a_trend_keeps_its_digits_over_seconds():
    seconds = pd.Timestamp("2024-03-01 09:00") + pd.to_timedelta([0, 1, 2], "s")
    assert one_row("2024-03-02", seconds, 1e9 + np.arange(3)).x__trend == pytest.approx(86_400)


def test_visits_in_numbers_of_days_with_a_column_for_each_measurement():
    rows = pd.DataFrame({"patient": ["007", "8", None], "admitted": [10, 10, 10]})
    visits = pd.DataFrame({"patient": 7, "taken": [0, 5, 10], "a": [1, None, 9], "b": list("uvw")})
    with pytest.warns(nw.NearwiseWarning, match="No history for 1 row"):
        table = nw.summarize_history(rows, visits, **NAMES, value=["a", "b"])
    assert table.loc[0, ["a__last", "a__days_since", "b__last"]].tolist() == [1, 10, "v"]
    np.testing.assert_array_equal(table.a__count, [1, 0, np.nan])
    assert nw.summarize_history(rows[:2], visits, **NAMES).events__count.tolist() == [2, 0]
    both = rows[:2].assign(patient=["007", "7"])
    assert nw.summarize_history(both, visits, **NAMES).events__count.tolist() == [0, 2]


def test_each_code_has_its_own_kind_of_result():
    rows = pd.DataFrame({"patient": [1], "admitted": [9]})
    results = ["<0,5", "12,5", "haemolysed", "1,020", "negative", "positive"]
    tests = ["crp", "CRP", "crp", "gravity", "culture", "culture"]
    events = pd.DataFrame({"patient": 1, "taken": range(6), "test": tests, "result": results})
    with pytest.warns(nw.NearwiseWarning, match="'haemolysed' in row 2"):
        row = nw.summarize_history(rows, events, **CODED).iloc[0]
    assert (row.crp__min, row.crp__last, row.crp__count) == (0.5, 12.5, 3)
    assert (row.gravity__last, row.culture__last) == (1.02, "positive")


def test_codes_and_ids_as_programs_respell_them():
    rows = pd.DataFrame({"patient": ["1"], "admitted": [9]})
    tests = ["250.0", "250.00", "250", "r\u00e9nine", "r\u00e9nine", "Re\u0301nine"]
    events = pd.DataFrame({"patient": "1.0", "taken": 0, "test": tests})
    table = nw.summarize_history(rows, events, **NAMES, code="test", windows=[])
    assert table.filter(like="count").iloc[0].tolist() == [1, 1, 1, 3]
    with pytest.raises(ValueError, match="the rows have 'P1', and the events"):
        nw.summarize_history(rows.assign(patient="P1"), events, **NAMES)


def test_the_codes_that_most_subjects_have_are_kept():
    rows = pd.DataFrame({"patient": [1, 2], "admitted": 9})
    events = pd.DataFrame({"patient": [1, 1, 1, 1, 2], "taken": 0, "test": list("aaabb")})
    with pytest.warns(nw.NearwiseWarning, match="1 of 2 codes"):
        table = nw.summarize_history(rows, events, **NAMES, code="test", max_codes=1)
    assert list(table.filter(like="since")) == ["b__days_since"]


@pytest.mark.filterwarnings("ignore::nearwise.NearwiseWarning")
def test_like_gives_a_new_patient_the_models_columns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows, events = hospital(0)
    table = nw.summarize_history(rows, events, **CODED, windows=[90.5])
    model = nw.MetricRegressor(nw.Covariance(), n_neighbors=3).fit(table.iloc[:, 2:], rows.index)
    nw.save(model, "model.nw")
    rows[:1].to_csv("rows.csv", index=False)
    events.replace({"I21": "new", "crp": "CRP"}).to_csv("events.csv", index=False)
    result = CliRunner().invoke(main, f"history rows.csv events.csv {FLAGS} --like model.nw")
    made = pd.read_csv(io.StringIO(result.stdout))
    assert list(made) == list(table) and made.I21__count[0] == 0 < table.I21__count[0]
    same = table.filter(regex="^(crp|NA)")[:1]
    pd.testing.assert_frame_equal(made[list(same)], same, check_dtype=False)
    for own in (events.test == "crp", events.test != "crp"):  # two tables of events, in turn
        rows = nw.summarize_history(rows, events[own], **CODED, like=model)
    pd.testing.assert_frame_equal(rows[list(table)], table)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"date": "token"}, "events has no column 'token'. Did you mean 'taken'"),
        ({"date": "result"}, "'admitted' holds dates and 'result' holds numbers"),
        ({"date": "test"}, "'test' should hold dates"),
        ({"windows": [0]}, "A window must be"),
        ({"like": nw.MetricRegressor()}, "like needs a model that was fitted on a summary"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(ValueError, match=message):
        nw.summarize_history(*hospital(0), **CODED | change)
