"""Cells that mean more than they seem to: flags, centuries, clocks, codes, ratios and scripts."""

import datetime
import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import nearwise as nw
from nearwise._columns.encoder import Encoder
from nearwise._columns.ngrams import Ngrams

pytestmark = pytest.mark.filterwarnings("error")
YEAR = datetime.date.today().year


@pytest.fixture
def read(tmp_path):
    """Save these columns as CSV and read them."""

    def read(model=None, **columns):
        pd.DataFrame(columns).assign(n=0.5).to_csv(tmp_path / "t.csv", index=False)
        return nw.read_table(tmp_path / "t.csv", model=model)[list(columns)]

    return read


def fitted(X):
    return nw.MetricNeighbors(nw.Covariance()).fit(pd.DataFrame(X) if isinstance(X, dict) else X)


FLAGS = [(1, 0), (True, False), ("TRUE", "false"), ("yes", "No"), ("Y", "n"), ("T", "F")]
FLAGS += [("WAHR", "FALSCH"), ("1.0", "0.0")]


@pytest.mark.parametrize("trained", FLAGS[:6])
def test_a_flag_is_the_same_however_it_is_spelled(read, trained):
    model = fitted({"smoker": trained * 3})
    expected = model.transform(pd.DataFrame({"smoker": trained}))
    for served in FLAGS:
        frame = pd.DataFrame({"smoker": served})
        for new in (frame, frame.astype(object), read(model, smoker=served)):
            np.testing.assert_array_equal(model.transform(new), expected)
            np.testing.assert_array_equal(model.transform(new[1:]), expected[1:])


def test_spellings_of_a_flag_in_one_column_are_one(read):
    assert read(ill=["0", "1", "0", "1", "0", "True"])["ill"].tolist() == list("010101")
    assert read(base=list("TFNTFN"))["base"].nunique() == 3


def test_cells_that_cannot_be_read_are_told_by_row(read):
    known = {"age": [30, 41, 52, 63], "sex": list("MFMF"), "seen": pd.date_range("2024", periods=4)}
    model = fitted(known | {"bp": ["120/80", "131/85", "99/60", "150/95"]})
    new = {
        "age": ["yes", "41", "", "7", "9"],
        "sex": ["M", "0", "", "f", "M"],
        "seen": ["2024-01-01", "2024-01-01", "", "soon", "2024-01-01"],
        "bp": ["120/80", "120 / 80 mmHg", "", "90/60", "high"],
    }
    with pytest.warns(nw.NearwiseWarning, match="read as missing"):
        from_file = read(model, **new)
    for frame in (pd.DataFrame(new), from_file):
        found = {
            name: rows.nonzero()[0].tolist()
            for name, rows in model.encoder_.unreadable(frame).items()
        }
        assert found == {"age": [0], "sex": [1], "seen": [3], "bp": [4]}
        assert list(model.encoder_.unreadable(frame[3:4])) == ["seen"]


@pytest.mark.parametrize("form", ["03/15/{:02}", "15-Mar-{:02}", "15MAR{:02}", "15.03.{:02} 08:30"])
@pytest.mark.parametrize(
    ("name", "years"),
    [
        ("birth_date", range(1921, 1985)),
        ("DOB", range(YEAR - 90, YEAR + 1)),
        ("admitted", range(YEAR - 20, YEAR + 2)),
        ("maturity", range(YEAR - 2, YEAR + 40)),
    ],
)
def test_two_digit_years(read, form, name, years):
    cells = [form.format(year % 100) for year in years]
    table = read(**{name: cells})
    assert table[name].dt.strftime("%Y-%m-%d").tolist() == [f"{year}-03-15" for year in years]
    model = fitted(table)
    for at in (0, -1):  # alone, a cell has only the model to go by
        for new in (read(model, **{name: [cells[at]]}), pd.DataFrame({name: [cells[at]]})):
            np.testing.assert_array_equal(model.transform(new), model.transform(table.iloc[[at]]))


def test_a_century_in_doubt_is_named(read):
    year = YEAR - 92
    with pytest.warns(nw.NearwiseWarning, match=f"two-digit years.* line 2.* read as {year} to"):
        assert read(day=[f"03/15/{year % 100}"])["day"].dt.year.tolist() == [year]


STAMPS = ["2024-03-01T23:00-08:00", "2024-03-02T16:00+09:00", "2024-03-09T05:30-03:30"]


@pytest.mark.parametrize(
    "spell",
    [
        datetime.datetime.isoformat,
        lambda moment: moment.strftime("%d/%b/%Y:%H:%M:%S %z"),
        lambda moment: moment.strftime("%a %b %d %Y %H:%M:%S GMT%z (Local Time)"),
        lambda moment: moment.strftime("%a %b %d %H:%M:%S %z %Y"),
        lambda moment: moment.strftime("%Y%m%dT%H%M%S%z"),
        lambda moment: moment,
    ],
)
def test_cycles_keep_the_local_clock_and_order_the_instant(read, spell):
    moments = [datetime.datetime.fromisoformat(stamp) for stamp in STAMPS]
    expected = [[own.timestamp() / 86_400, (own.hour + own.minute / 60) / 24] for own in moments]
    cells = [spell(moment) for moment in moments]
    assert read(at=cells)["at"].tolist() == moments
    for table in (read(at=cells), pd.DataFrame({"at": cells})):
        encoder = Encoder.fit(table)
        np.testing.assert_allclose(encoder.transform(table)[:, :2], expected, atol=1e-9, rtol=0)
        alone = encoder.transform(read(at=cells[:1]))
        np.testing.assert_allclose(alone[:, :2], expected[:1], atol=1e-9, rtol=0)


@pytest.mark.parametrize(("zone", "hour"), [("UTC", 7), ("Asia/Tokyo", 16)])
def test_a_model_of_one_zone_keeps_its_clock(read, zone, hour):
    stamps = pd.Series(pd.date_range("2024", periods=30, freq="7h", tz=zone))
    model = fitted(read(at=stamps) if zone == "UTC" else {"at": stamps})
    for cell in (STAMPS[0], "2024-03-02T07:00Z"):
        for new in (read(model, at=[cell]), pd.DataFrame({"at": [pd.Timestamp(cell)]})):
            assert model.encoder_.transform(new)[0, 1] == pytest.approx(hour / 24)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("reason", "038.9 008.45 250.0 250.00 428.0 428 042"),
        ("reason", "250.1 250.10 401.9 428.0 414.01"),
        ("reason", "250.01 401.9 428.0 414.01 584.9 V45.81"),
        ("operation", "03.31 81.5 81.54 00.66 36.1"),
        ("dx1", "428.0 428 486"),
        ("version", "1.1 1.9 1.10 2.0"),
    ],
)
def test_codes_keep_their_zeros(read, name, cells):
    table = read(other=0.25, **{name: cells.split() * 9})[[name]]
    assert table[name].tolist() == cells.split() * 9
    assert sorted(Encoder.fit(table).encoder_of(0).choices) == sorted(cells.split())


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("fever", "036.6 037.2 039.0 036.9"),
        ("price", "12.5 12.50 7.25 120.00"),
        ("age_at_diagnosis", "61.5 70.10 45.0"),
        ("lines_of_code", "120 3500 71"),
    ],
)
def test_padded_measurements_are_numbers(read, name, cells):
    table = read(**{name: cells.split() * 9})
    assert table[name].tolist() == [float(cell) for cell in cells.split()] * 9
    assert Encoder.fit(table).column_types == {name: "number"}


@pytest.mark.parametrize("name", ["zip", "store_id", "icd9"])
def test_numbers_that_are_named_as_codes_are_categories_unless_told(tmp_path, name):
    table = pd.DataFrame({name: [10_115, 80_331, 50_667] * 5})
    assert Encoder.fit(table).column_types == {name: "category"}
    table.to_csv(tmp_path / "t.csv", index=False)
    told = nw.read_table(tmp_path / "t.csv", types={name: "number"})
    assert Encoder.fit(told).column_types == {name: "number"}


def test_labelled_steps_among_bare_ones_are_numbers(read):
    cells = ["1 = Poor", "2", "3", "4 (good)", "5 - Very good", "9 = Refused"]
    np.testing.assert_array_equal(read(x=cells)["x"], [1, 2, 3, 4, 5, np.nan])
    assert read(x=["1 = north", "2 = south"])["x"].tolist() == ["1 = north", "2 = south"]


def test_an_id_is_never_a_gap(tmp_path):
    (tmp_path / "t.csv").write_text("who,n\nNA,1\n 007,2\nn/a,3\n,4\n")
    cells = nw.read_table(tmp_path / "t.csv", types={"who": "id"}, keep_na=False)["who"]
    assert cells.fillna("gap").tolist() == ["NA", "007", "n/a", "gap"]


@pytest.mark.parametrize(
    "form", ["{}/{}", "{} / {} mmHg", "{}x{}", "{}-{}", "{}:{}", "{}x{}x{}", "{}'{}\""]
)
def test_a_ratio_is_its_numbers(read, form):
    numbers = np.random.default_rng(0).integers(60, 180, (20, form.count("{")))
    table = read(bp=[*(form.format(*row) for row in numbers), None])
    rows = Encoder.fit(table).transform(table)
    np.testing.assert_array_equal(rows[:, :-1], [*numbers, np.median(numbers, axis=0)])


def test_a_frame_whose_text_was_made_categorical_keeps_its_ratios_and_lists():
    lists, numbers = code_lists(200)[0], np.random.default_rng(0).integers(60, 180, (200, 2))
    table = pd.DataFrame({"bp": [f"{a}/{b}" for a, b in numbers], "seen": map("/".join, lists)})
    assert Encoder.fit(table.astype("category")).column_types == {"bp": "ratio", "seen": "ticks"}


@pytest.mark.parametrize("form", ["{}/2024", "555-{:04}", "078-{}-112"])
def test_case_and_telephone_numbers_are_no_ratios(form):
    table = pd.DataFrame({"x": [form.format(at) for at in range(40, 60)] * 2})
    assert Encoder.fit(table).column_types == {"x": "category"}


def code_lists(n_rows, form="I{:03}.9"):
    """Each row's codes, of 150, and their summed effects."""
    rng = np.random.default_rng(0)
    sets = [sorted(rng.choice(150, rng.integers(1, 6), replace=False)) for _ in range(n_rows)]
    effects = rng.normal(size=150)
    return [[form.format(at + 100) for at in own] for own in sets], [
        effects[own].sum() for own in sets
    ]


@pytest.mark.parametrize("form", ["I{}.9", "{}.01"])
@pytest.mark.parametrize("join", [";".join, ", ".join, " ".join, "|".join, str, list])
def test_a_list_of_codes_is_a_set(read, join, form):
    lists = code_lists(200, form)[0]
    cells = [join(own) for own in lists]
    table = pd.DataFrame({"seen": cells}) if join is list else read(seen=cells)
    encoder = Encoder.fit(table)
    expected = [[name.removeprefix("seen=") in own for name in encoder.names] for own in lists]
    assert len(encoder.names) == 64
    np.testing.assert_array_equal(encoder.transform(table), expected)


def test_rare_codes_count_too():
    lists, y = code_lists(1000)
    X = pd.DataFrame({"seen": [";".join(own) for own in lists]})
    model = nw.MetricRegressor(random_state=0).fit(X[:800], y[:800])
    assert model.score(X[800:], y[800:]) > 0.8  # the flags alone could give about 0.45


SCRIPTS = {
    "Chinese": ([chr(0x4E00 + 41 * at) for at in range(40)], ""),
    "Japanese": ([chr(0x304B + at) for at in range(40)], ""),
    "Khmer": ([c + v for c in "កខគចដតនប" for v in "ាិីុូ"], ""),
    "Thai": ([c + v for c in "กขคงจดตน" for v in "ิีุู่"], ""),
    "Bengali": ([c + v for c in "কগতদনপবম" for v in "ািীুে"], " "),
    "Korean": ([chr(0xAC00 + 97 * at) for at in range(40)], " "),
}


@pytest.mark.parametrize("script", SCRIPTS)
def test_text_in_any_script_is_learned(script):
    rng, (letters, space) = np.random.default_rng(0), SCRIPTS[script]
    words = ["".join(rng.choice(letters, 2)) for _ in range(50)]
    topic = rng.integers(2, size=240)
    notes = [
        rng.permutation([*rng.choice(words[6:], 5), words[3 * own + rng.integers(3)]])
        for own in topic
    ]
    X = pd.DataFrame({"note": [space.join(note) for note in notes]})
    model = nw.MetricClassifier(nw.LFDA(), random_state=0).fit(X[:180], topic[:180])
    assert model.column_types_ == {"note": "free_text"}
    assert model.score(X[180:], topic[180:]) > 0.93


def test_ngrams_are_counted_as_by_hand():
    texts = ["The cat, the CAT's café", "", "a", "é e\nee  x_1 \0 cafe 42"]
    found = Ngrams(np.empty(0), np.empty(0), (3, 5)).count(texts)
    for at, text in enumerate(texts):
        text = text.lower().replace("é", "e").replace("\0", "")
        words = re.findall(r"[a-z\d]+", text)
        padded = [f" {word} " for word in text.split()]
        runs = [
            (own[a : a + n],) for own in padded for n in (3, 4, 5) for a in range(len(own) - n + 1)
        ]
        counts = Counter([*words, *zip(words, words[1:], strict=False), *runs])  # noqa: RUF007
        assert sorted(found[[at]].data) == sorted(counts.values())


def test_an_encoder_forgets_what_only_removed_rows_had():
    lists, y = code_lists(300)
    rng, words = (
        np.random.default_rng(0),
        "the a cough fever rash mild pain since days with and after chest",
    )
    X = pd.DataFrame(
        {
            "town": ["Ely", "Rye", "Ayr"] * 100,
            "ticked": ["gout", "copd; gout", "copd", "flu; copd", "flu", "gout; flu"] * 50,
            "codes": [";".join(own) for own in lists],
            "note": [" ".join(rng.choice(words.split(), 6)) for _ in y],
        }
    )
    X.loc[:1] = ["Secretville", "gout; kuru", "I100.9;Q999.9", "mild huntington"]
    model = nw.MetricRegressor(nw.Covariance(), random_state=0).fit(X, y)
    old, rest = model.encoder_, X[2:]
    assert "Q999.9" in old.encoders["codes"].rare and old.worded == ["codes", "note"]
    new = old.keeping(old.transform(rest), {name: rest[name] for name in old.worded})
    np.testing.assert_allclose(new.transform(rest), old.transform(rest), atol=1e-6)
    assert not re.search("Secretville|kuru|Q999", repr(new.encoders))
    assert new.encoder_of(0).choices == ["Ayr", "Ely", "Rye"]
    known = [own.encoders["note"].meaning.ngrams for own in (old, new)]
    secret = known[0].count(["huntington"]).indices
    assert [np.isin(secret, own.hashes).mean() for own in known] == [1, 0]
