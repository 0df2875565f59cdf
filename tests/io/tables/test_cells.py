"""Cells that look like something else: ticked options, limits, units, NA, and programs' dates."""

import json
import logging
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import nearwise as nw

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def read(saved):
    """Save these columns of text and read them, as lists with None for a gap."""

    def read(separator=",", options=None, **columns):
        path = saved(pd.DataFrame(columns).to_csv(index=False, sep=separator))
        table = nw.read_table(path, **options or {})
        return {name: [None if pd.isna(v) else v for v in table[name]] for name in table}

    return read


def linear(X, y):
    return nw.MetricClassifier(nw.Covariance()).fit(X, y)


TICKS = ["1,3", "2", "2,4", "1", "3,4", "2", "1,3", "4"]


@pytest.mark.parametrize("separator", ",\t;")
def test_ticked_options_are_no_decimals_and_change_no_other_column(read, separator):
    with pytest.warns(nw.NearwiseWarning, match="'1,3' in line 2 is taken for two ticked options"):
        table = read(separator, pets=TICKS, pay=["38,000"] * 8, height=["1.712"] * 8)
    assert table == {"pets": TICKS, "pay": [38_000] * 8, "height": [1.712] * 8}
    assert read(separator, {"decimal": ","}, pets=TICKS, n=1)["pets"][:3] == [1.3, 2, 2.4]
    assert read(separator, pets=[*TICKS, "1,2,4"], n=1)["pets"] == [*TICKS, "1,2,4"]


@pytest.mark.parametrize(
    "cells", ["1,5 2 2,5 3 4,5 4 1 2", "1 1,3 1,7 2 2,3 2,7 3 1", "1 2 1,2 2,2 1", "0 0,1 0,2 1 1"]
)
def test_halves_and_grades_are_numbers(read, cells):
    expected = [float(cell.replace(",", ".")) for cell in cells.split()]
    assert read(";", x=cells.split(), n=1)["x"] == expected


@pytest.mark.parametrize(
    ("cells", "options", "new"),
    [
        (TICKS, "1234", ["1,2,4", 1.3]),
        (["a; b", "c", "b;d", "a", "C; d", "d", "a; b", "b"], "Cabd", ["D;a;b", "a; c"]),
    ],
)
def test_a_model_has_a_flag_for_each_option(tmp_path, cells, options, new):
    model = linear(pd.DataFrame({"q": cells * 2}), [0, 0, 1, 1] * 2 + [1, 0, 0, 1] * 2)
    assert model.column_types_ == {"q": "ticks"}
    nw.save(model, tmp_path / "m.nw")
    nw.export(model, tmp_path / "m.npz")
    with np.load(tmp_path / "m.npz") as arrays:
        inputs, components = json.loads(arrays["encoding"].item())["inputs"], arrays["components"]
    assert sorted(entry["one"] for entry in inputs) == list(options)
    points = nw.load(tmp_path / "m.nw").transform(pd.DataFrame({"q": new}))
    np.testing.assert_allclose(points, [[1, 1, 0, 1], [1, 0, 1, 0]] @ components.T, atol=1e-5)
    with pytest.warns(nw.NearwiseWarning, match="option '9', not seen"):
        model.transform(pd.DataFrame({"q": ["9"]}))


def test_labels_with_commas_are_no_options():
    towns = ["Paris, Texas", "Austin, Texas", "Reno, Nevada", "Ely, Nevada"] * 4
    assert (
        linear(pd.DataFrame({"q": towns}), [0, 1, 1, 0] * 2 + [1] * 8).column_types_["q"]
        == "category"
    )


def test_a_column_that_overturns_anothers_reading_is_named(read):
    with pytest.warns(nw.NearwiseWarning, match="'1.687' in line 2 .* comma, as in 'dose'. Alone"):
        assert read(";", dose=["7,25"], pay=["1.687"])["pay"] == [1687]


def test_an_exponent_shows_no_decimal_mark(read):
    assert read(";", p=["1e-3"], dose=["7,25"], pay=["56.000"])["pay"] == [56_000]


def test_points_beside_larger_whole_numbers_are_not_taken_for_decimals(read):
    with pytest.raises(ValueError, match=r"'1.838' in line 2 can be read in two ways"):
        read(";", days=["1.838", "403", "1.603"], n=1)
    assert read(";", height=["1.838", "2", "1.603"], n=1)["height"] == [1.838, 2, 1.603]


DOUBTFUL = st.sampled_from(["1.687", "41,500", "56.000", "1,234", "2,3", "0.5", "7", "1.234,5"])


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(",;\t"), DOUBTFUL, DOUBTFUL)
def test_no_column_changes_another_unsaid(read, caplog, separator, cell, other):
    def outcome(beside):
        caplog.clear()
        with (
            caplog.at_level(logging.INFO),
            warnings.catch_warnings(record=True, action="always") as said,
        ):
            try:
                value = read(separator, a=[cell], b=[beside])["a"]
            except ValueError:
                return None, True
        return value, any(
            "column 'a'" in str(m) for m in [*caplog.messages, *(w.message for w in said)]
        )

    value, is_said = outcome(other)
    assert is_said or value == outcome("x")[0]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        (">200", 200),
        ("< 0.003", 0.003),
        ("≥90", 90),
        ("<=5", 5),
        ("90+", 90),
        ("less than 2", 2),
        (">1,200.5", 1200.5),
        ("<-3", -3),
    ],
)
def test_a_limit_is_its_number(read, cell, value):
    cells = ["4.5", cell, cell, cell, "17", "0.25"]
    expected = [4.5, value, value, value, 17, 0.25]
    assert read(crp=cells)["crp"] == expected
    model = linear(pd.DataFrame({"crp": cells}), [0, 1] * 3)
    np.testing.assert_allclose(
        *(model.transform(pd.DataFrame({"crp": c})) for c in (cells, expected))
    )


def test_limits_with_units_and_limits_that_are_classes(read):
    assert read(";", x=["<0,5 mg/L", "3,25 mg/L", "8 mg/L"], n=1)["x"] == [0.5, 3.25, 8]
    for labels in (["<50", ">=50", "<50"], ["<5", "5-10", ">10"], ["18-64", "65+", "65+"]):
        assert read(x=labels)["x"] == labels
    for labels in (["0", "1", "2", ">2"], ["0", "1", "2", "3+"]):
        with pytest.warns(nw.NearwiseWarning, match="read as categories.* in line 5"):
            assert read(x=labels)["x"] == labels


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["£5", "£7.50", "$9"], [5, 7.5, None]),
        (["5 EUR", "€6", "7 USD"], [5, 6, None]),
        (["5%", "6%", "7"], [0.05, 0.06, None]),
        (["0.7%", "1.2%", "0.5"], [0.007, 0.012, None]),
        (["15", "16", "7%"], [15, 16, None]),
        (["$5", "$6", "7%"], [5, 6, None]),
    ],
)
def test_a_number_in_another_unit_is_a_gap_with_a_warning(read, cells, expected):
    with pytest.warns(nw.NearwiseWarning, match=f"mixes units.*{cells[2][-1]}' in line 4"):
        assert read(x=cells)["x"] == pytest.approx(expected)
    with pytest.warns(nw.NearwiseWarning, match="mixes units.* in row 2"):
        linear(pd.DataFrame({"x": cells * 2}), [0, 1] * 3)


def test_spellings_of_one_unit_are_not_mixed(read):
    assert read(x=["$5", "USD 6", "(US$7)", "8", "1e2"])["x"] == [5, 6, -7, 8, 100]
    assert read(x=["50%", "0.25", "0", "-10 %"])["x"] == [0.5, 0.25, 0, -0.1]


@pytest.mark.usefixtures("small_blocks")
def test_a_unit_that_changes_far_down_the_file(read):
    with pytest.warns(nw.NearwiseWarning, match="most are in £"):
        assert read(x=["£5"] * 400 + ["€9"] * 400, n=1)["x"] == [5] * 400 + [None] * 400


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("country", ["NA", "ZA", "BW"]),
        ("region", ["NA", "EMEA", "APAC"]),
        ("airport", ["NAN", "SYD", "AKL"]),
        ("surname", ["Null", "Smith", "Okafor"]),
    ],
)
def test_a_word_for_a_gap_among_its_like_is_a_label(read, name, labels):
    column, expected = {name: [*labels, "n/a"], "n": "NA"}, [*labels, None]
    with pytest.warns(nw.NearwiseWarning, match=f"'{labels[0]}' is read as a label.*keep_na=False"):
        assert read(**column) == {name: expected, "n": [None] * 4}
    for options in ({"keep_na": True}, {"types": {name: "text"}}, {"types": {name: "category"}}):
        assert read(options=options, **column)[name] == expected
    assert read(options={"keep_na": False}, **column)[name] == [None, *expected[1:]]


@pytest.mark.parametrize("labels", ["YES NO", "M F", "AA AG", "II IV", "red green"])
def test_na_among_other_labels_is_a_gap_unless_an_option_says_not(read, labels):
    cells = ["NA", *labels.split()]
    assert read(x=cells, n=1)["x"] == [None, *cells[1:]]
    assert read(options={"keep_na": True}, x=cells, n=1)["x"] == cells


@pytest.mark.parametrize("others", [["EU", "AS"], ["red", "green"]])
@pytest.mark.parametrize("keep", [True, False])
def test_a_model_reads_na_as_its_table_did(saved, others, keep):
    path = saved("x,n\n" + "".join(f"{x},{n}\n" for n in (1, 2) for x in ["NA", *others]))
    model = linear(nw.read_table(path, keep_na=keep), [0, 1] * 3)
    assert ("x=NA" in model.encoder_.names, "x missing" in model.encoder_.names) == (keep, not keep)
    alone = nw.read_table(saved("x,n\nNA,1\n", "one.csv"), model=model)
    np.testing.assert_array_equal(
        model.transform(alone), model.transform(nw.read_table(path, model=model)[:1])
    )
    assert alone["x"].notna().tolist() == [keep]


@pytest.mark.parametrize(
    ("cells", "moment"),
    [
        ("20230405T143000|20230405T1430|20230405 14:30|20230405_143000", "2023-04-05 14:30"),
        ("20230405T143000+0000|20230405T143000.000Z|2023-04-05-14.30.00", "2023-04-05 14:30"),
        ("05APR2023:14:30:00|05APR23:14:30|05apr2023 14:30:00", "2023-04-05 14:30"),
        ("05-APR-23 02.30.00.000000 PM|05-Apr-2023 14:30:00.00", "2023-04-05 14:30"),
        ("Wed Apr  5 14:30:00 2023|05/Apr/2023:14:30:00 +0000", "2023-04-05 14:30"),
        ("05APR2023|05APR23|5apr2023|2023-Apr-05|2023APR05|2023年4月5日|2023-W14-3", "2023-04-05"),
        ("APR2023|2023m4|2023M04|2023 Apr|04/2023", "2023-04-01"),
        ("2023q2|2023 Q2|2023-Q2|Q2 2023|2 Q 2023", "2023-04-01"),
        ("2023h2|2023q3", "2023-07-01"),
        ("2023w2|2 WK 2023", "2023-01-08"),
    ],
)
def test_dates_as_programs_write_them(read, cells, moment):
    for cell in cells.split("|"):
        assert read(sold=[cell], n=1)["sold"] == [pd.Timestamp(moment)], cell


@pytest.mark.parametrize(
    "form",
    ["%m/%d/%Y %I:%M:%S.%f %p", "%d %b %Y, %H:%M:%S.%f", "%d.%m.%y %H:%M:%S,%f", "%Y/%m/%dT%X.%f9"],
)
def test_a_day_and_its_clock_add_up_to_the_microsecond(read, form):
    moments = pd.date_range("2021-01-01", periods=200, freq="123456789012us")
    assert read(at=moments.strftime(form), n=1)["at"] == moments.tolist()


def test_iso_weeks_are_the_calendars(read):
    days = pd.date_range("1999-12-20", periods=300, freq="23D").tolist()
    assert read(x=["{}-W{:02}-{}".format(*day.isocalendar()) for day in days])["x"] == days


def test_eight_digits_are_dates_only_if_all_are(read):
    days = ["20230405", "19991231", "20240229"]
    table = read(sold=days, price=[*days[:2], "20230229"], order_id=days)
    assert table["sold"] == pd.to_datetime(days).tolist()
    assert table["price"][0] == table["order_id"][0] == 20230405
