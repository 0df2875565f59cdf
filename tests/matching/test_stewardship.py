"""Precision that can be believed, lasting numbers, merged rows and the doubtful pairs."""

import numpy as np
import pandas as pd
import pytest
from made_people import answered, people, suggested

import nearwise as nw

X, TRUTH = people()


def test_the_precision_is_the_whole_tables_though_the_answers_mend_the_drawn_pairs():
    """A third of the copies are strangers whom no cell gives away."""
    table, truth = people(900)
    truth = np.where((np.arange(len(truth)) >= 900) & (truth % 3 == 0), truth + 900, truth)
    pairs = suggested(table, truth, 120)
    model = nw.RecordMatcher(random_state=0).fit(table, pairs=pairs)
    ends = np.argwhere(np.triu(model.labels_[:, None] == model.labels_, 1))
    actual, scores = np.equal(*truth[ends].T).mean(), model.scores_
    assert actual < 0.8
    assert scores["n_drawn"] >= 30
    assert abs(scores["precision"] - actual) < 2 * scores["precision_error"] < 0.2


def test_answers_from_elsewhere_speak_for_themselves_alone():
    ends = [(row, 120 + row + step) for row in range(12) for step in (0, 1)]
    scores = nw.RecordMatcher(random_state=0).fit(X, pairs=answered(ends, TRUTH)).scores_
    assert scores["n_tested"] == 24
    assert "n_drawn" not in scores


def test_entities_keep_their_numbers_through_merges_splits_and_departures():
    before = pd.Series(1000 - TRUTH, [f"P{row}" for row in range(len(X))])
    before["P120"], before["P70"], before["gone"] = 7, before["P71"], 2000
    order = np.random.default_rng(0).permutation(len(X))
    ids = before.index[order]
    model = nw.RecordMatcher().fit(X.iloc[order], ids=ids, previous=before.drop("P100"))
    now = pd.Series(model.labels_, ids)
    assert [model.scores_[name] for name in ("n_merges", "n_splits", "n_new")] == [1, 1, 1]
    assert now["P0"] == now["P120"] in (7, 1000)
    assert sorted(now[["P70", "P71", "P100"]]) == [929, 2001, 2002]
    kept = now.drop(["P0", "P120", "P70", "P71", "P100"])
    assert kept.equals(before[kept.index])
    assert model.predict(X[5:6]).tolist() == [995]


def test_a_merged_row_has_the_commonest_value_and_says_whose_it_is():
    more = X.iloc[[100, 100, 100]].assign(town=["unknown", "Alby", "ALBY"], born=None)
    table = pd.concat([X, more], ignore_index=True).assign(visits=np.arange(183) % 7)
    pairs = nw.Pairs.from_sets([[100, 180, 181, 182]], n_rows=183)
    row = nw.RecordMatcher(ignore=["visits"]).fit(table, pairs=pairs).merged(table).loc[100]
    assert row[["entity", "n_rows", "town", "town (from)"]].tolist() == [100, 4, "Alby", 181]
    assert row[["born", "born (from)", "visits"]].tolist() == [X["born"][100], 100, 2]


@pytest.mark.parametrize("within", [False, True])
def test_three_tables_with_or_without_duplicates_inside(within):
    table = pd.concat([X, X[110:120], X[100:101]], ignore_index=True)
    source = ["a"] * 120 + ["b"] * 60 + ["c"] * 10 + ["a"]
    found = nw.RecordMatcher(within=within).fit_predict(table, source=source)
    assert found.tolist() == [*TRUTH, *range(110, 120), 100 if within else 120]


def test_answering_the_doubtful_pairs_mends_the_entities():
    table, truth = people(400)
    table = table[["name", "town"]].apply(lambda cells: cells.str[:9])
    first = nw.RecordMatcher().fit(table)
    sheet = first.doubtful_pairs(table)
    assert len(sheet) == first.scores_["n_doubtful"] > 10
    second = nw.RecordMatcher(random_state=0).fit(table, pairs=answered(sheet[["a", "b"]], truth))
    same = truth[:, None] == truth
    wrong = [((own.labels_[:, None] == own.labels_) != same).sum() for own in (first, second)]
    assert wrong[1] < 0.8 * wrong[0]
