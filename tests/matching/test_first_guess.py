"""With no answers, on tables that differ in what a first guess might wrongly assume."""

import numpy as np
import pandas as pd
import pytest
from made_people import people
from sklearn.metrics import adjusted_rand_score

import nearwise as nw

X, TRUTH = people(240, seed=3)
NAMED = X["name"].str.split(expand=True).set_axis(["given", "surname"], axis=1).join(X.iloc[:, 1:])


def entities(table, **settings):
    return nw.RecordMatcher(**settings).fit_predict(table)


def words(count, seed):
    letters = np.random.default_rng(seed).choice(list("abdeghiklmnorstu"), (count, 7))
    return np.array(["".join(own) for own in letters])


@pytest.mark.parametrize("size", [1, 3, 20, 150])
def test_entities_of_any_size_beside_useless_columns(size):
    rng, truth = np.random.default_rng(size), np.arange(900) // size
    table = pd.DataFrame({"first": words(900, 1)[truth], "last": words(900, 2)[truth]})
    table = table.assign(desk=rng.choice(words(12, 3), 900), ticket=words(900, 4))
    assert entities(table).tolist() == truth.tolist()


def test_columns_that_repeat_each_other_count_once():
    rng = np.random.default_rng(0)
    area = rng.integers(150, size=600)
    table = pd.DataFrame({"name": np.char.add(words(600, 1), np.char.add(" ", words(600, 2)))})
    table = table.assign(**{f"place {at}": words(150, at)[area] for at in range(3, 8)})
    assert entities(table).tolist() == list(range(600))
    again = NAMED.assign(town_again=X["town"], label=X["street"] + ", " + X["town"], full=X["name"])
    assert adjusted_rand_score(TRUTH, entities(again)) > 0.98


@pytest.mark.parametrize("table", [X, NAMED], ids=["one name", "two names"])
@pytest.mark.parametrize("twins", [True, False])
def test_relatives_stay_apart(table, twins):
    kin = table[200:225].copy()
    kin.iloc[:, 0] = words(25, 1) + (" " + NAMED["surname"][200:225] if table is X else "")
    kin["born"] = kin["born"] if twins else X["born"][150:175].to_numpy()
    found = entities(pd.concat([table, kin]))
    assert found.tolist() == [*TRUTH, *range(240, 265)]


@pytest.mark.parametrize(
    "cells",
    [
        dict.fromkeys(["name", "street", "born"]),
        {"name": "UNKNOWN", "street": "n/a", "born": "1900-01-01"},
        {"name": "xxxx", "street": "No fixed abode", "born": "9999-12-31"},
    ],
)
def test_rows_of_gaps_or_placeholders_match_nothing(cells):
    found = entities(pd.concat([X, X[:30].assign(**cells)]))
    assert found.tolist() == [*TRUTH, *range(240, 270)]


@pytest.mark.parametrize(
    ("column", "one", "other"),
    [
        ("tel", "030 9{}", "+49 (0)30 9{}"),
        ("number", "+1 415 2{}", "(415) 2{} x12"),
        ("mobile", "8 912 3{}", "0079123{}"),
    ],
)
def test_a_telephone_number_is_one_in_any_notation(column, one, other):
    lines = np.random.default_rng(0).integers(10**5, 10**6, 240)[TRUTH]
    table = X.assign(
        **{column: [(one, other)[at >= 240].format(own) for at, own in enumerate(lines)]}
    )
    same = table.assign(**{column: [one.format(own) for own in lines]})
    evidence = [nw.RecordMatcher().fit(own).explain_pairs(own, [(0, 240)]) for own in (table, same)]
    pd.testing.assert_frame_equal(*evidence)
    assert evidence[0][column][0] > 5


@pytest.mark.parametrize("digits", ["٠١٢٣٤٥٦٧٨٩", "०१२३४५६७८९", "０１２３４５６７８９"])
def test_digits_of_any_script_are_the_same(digits):
    table, other = X.copy(), str.maketrans("0123456789", digits)
    table.loc[240:, ["born", "street"]] = X[["born", "street"]][240:].map(
        lambda own: own.translate(other)
    )
    pd.testing.assert_frame_equal(
        *(nw.RecordMatcher().fit(own).best_matches() for own in (table, X))
    )


def test_years_of_two_digits_have_the_century_that_the_table_reader_gives_them():
    born = pd.to_datetime(X["born"]) - pd.DateOffset(years=30)  # from 1915 to 1964
    long, short = (X.assign(born=born.dt.strftime(own)) for own in ("%d/%m/%Y", "%d/%m/%y"))
    table = pd.concat([short[:240], long[240:]]).rename(columns={"born": "dob"})
    model = nw.RecordMatcher().fit(table)
    bits = model.explain_pairs(table, [(row, 240 + row) for row in range(120)])["dob"]
    assert bits.min() > 3
    earliest = born[:240].argmin()  # alone, its two digits would be taken for a later year
    assert "dob" in model.best_matches(table[earliest : earliest + 1])["for"][0]


def test_a_name_that_two_people_have_is_joined_to_neither():
    table = X.copy()
    table.loc[200:209, "name"] = X["name"][210:220].to_numpy()
    bare = table[200:210].assign(street=None, town=None, born=None)
    assert entities(pd.concat([table, bare])).tolist() == [*TRUTH, *range(240, 250)]


@pytest.mark.parametrize("seed", range(12))
def test_small_odd_tables_get_entities(seed):
    rng = np.random.default_rng(seed)
    cells = np.array(
        [None, "", "a", "Ann Lee", "0", "1.5", "2020-01-02", "東", "-", "x y z"], object
    )
    table = pd.DataFrame(rng.choice(cells, (rng.integers(1, 9), rng.integers(1, 4))))
    table["name"] = rng.choice(cells[2:5], len(table))
    model = nw.RecordMatcher().fit(table)
    assert len(model.merged(table)) == model.n_entities_ == len(set(model.labels_))
    assert set(model.predict(table)) <= {-1, *model.labels_}
    assert len(nw.suggest_pairs(table, task="match", n_pairs=1)) <= 1
