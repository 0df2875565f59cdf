import pickle

import numpy as np
import pandas as pd
import pytest
from made_people import answered, people, suggested
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

import nearwise as nw

X, TRUTH = people()
SOURCE = np.where(np.arange(len(X)) < 120, "ours", "theirs")


def fit(table=X, settings=None, **arguments):
    return nw.RecordMatcher(random_state=0, **settings or {}).fit(table, **arguments)


@pytest.fixture(scope="module")
def pairs():
    return suggested(X, TRUTH)


@pytest.fixture(scope="module")
def matcher(pairs):
    return fit(pairs=pairs, ids=[f"P{row}" for row in range(len(X))])


def test_the_first_round_holds_both_kinds_and_finds_everyone(matcher, pairs):
    assert min(len(pairs.similar), len(pairs.dissimilar)) >= 5
    assert matcher.labels_.tolist() == TRUTH.tolist()
    assert matcher.n_entities_ == 120
    assert min(matcher.scores_["precision"], matcher.scores_["recall"]) > 0.8


def test_with_no_answers_it_guesses_and_claims_no_precision():
    guess = fit()
    assert adjusted_rand_score(TRUTH, guess.labels_) > 0.95
    assert "precision" not in guess.scores_


def test_random_answers_get_no_good_held_out_score(pairs):
    ends = np.vstack([pairs.similar, pairs.dissimilar])
    ends = ends[~pd.Series(ends.ravel()).duplicated().to_numpy().reshape(-1, 2).any(axis=1)]
    scores = fit(pairs=nw.Pairs(ends[::2], ends[1::2], n_rows=len(X))).scores_
    assert scores["precision"] * scores["recall"] < 0.6


@pytest.mark.parametrize("seed", range(3))
def test_answers_hold_against_the_cells(seed):
    a, b, c = np.random.default_rng(seed).permutation(60)[:3]
    odd = nw.Pairs([(a, b), (b, 100)], [(c, 120 + c)], n_rows=len(X))
    model = fit(pairs=odd)
    assert model.labels_[a] == model.labels_[b] == model.labels_[100]
    assert model.labels_[c] != model.labels_[120 + c]
    assert model.predict_pairs_proba(X, [(a, 100), (120 + c, c)]).tolist() == [1, 0]


def test_matches_alone_do_not_join_everything():
    model = fit(pairs=answered([(row, 120 + row) for row in range(10)], TRUTH))
    assert adjusted_rand_score(TRUTH, model.labels_) > 0.95


def test_the_reasons_name_the_columns(matcher):
    moved = X[:1].assign(street="999 Quixwy Close")
    evidence = matcher.explain_pairs(pd.concat([X[:1], moved]), [(0, 1)]).loc[0]
    assert evidence["street"] < 0 < evidence["name"]
    best = matcher.best_matches()
    assert best["match"][[0, 120]].tolist() == ["P120", "P0"]
    assert "name" in best["for"][0]
    assert best.loc[100, ["match", "probability"]].isna().all()


def test_a_saved_matcher_places_new_rows_each_alone(matcher, tmp_path):
    nw.save(matcher, tmp_path / "m.nw")
    loaded, strangers = nw.load(tmp_path / "m.nw"), people(10, seed=1)[0]
    known = X[70:80].assign(name=X["name"][70:80].str.upper() + "x")
    new = pd.concat([known, strangers]).rename(columns=str.upper).iloc[:, ::-1]
    assert loaded.predict(new).tolist() == [*range(70, 80), *[-1] * 15]
    together = matcher.best_matches(new)
    pd.testing.assert_frame_equal(loaded.best_matches(new), together)
    assert loaded.best_matches(new[3:4])["probability"][0] == together["probability"][3]


def test_two_sources_are_matched_only_across_and_one_to_one_on_request():
    table = pd.concat([X, X[120:121].assign(town="Elsewhere"), X[100:101]], ignore_index=True)
    source = [*SOURCE, "theirs", "ours"]
    many, one = (fit(table, {"one_to_one": only}, source=source).labels_ for only in (False, True))
    assert many[0] == many[120] == many[180]
    assert many[100] != many[181]
    assert pd.crosstab(one, np.array(source)).to_numpy().max() == 1
    assert one[1:60].tolist() == one[121:180].tolist()


def test_suggestions_lie_across_sources_and_are_never_repeated():
    first = suggested(X, TRUTH, 30, source=SOURCE)
    sheet = nw.suggest_pairs(X, first, 30, task="match", source=SOURCE, random_state=0)
    ends = np.vstack([first.similar, first.dissimilar, sheet[["a", "b"]]])
    assert len(np.unique(np.sort(ends), axis=0)) == 60
    assert (SOURCE[sheet[["a", "b"]]] == ["ours", "theirs"]).all()
    assert sheet.attrs["helps"]


def test_suggest_says_when_answers_no_longer_help():
    sheet = nw.suggest_pairs(X, suggested(X, TRUTH, 120), task="match", random_state=0)
    assert not sheet.attrs["helps"]
    assert "hardly help" in sheet.attrs["outlook"]


def test_spelling_row_order_and_threads_change_nothing(matcher, pairs):
    order = np.random.default_rng(0).permutation(len(X))
    other = X.assign(
        name=" " + X["name"].str.upper().str.replace("E", "É"),
        born=pd.to_datetime(X["born"]).dt.strftime("%d/%m/%Y"),
    )
    model = fit(other.iloc[order], {"n_jobs": 2}, pairs=pairs[order])
    ends = np.column_stack([np.arange(60), np.arange(120, 180)])
    np.testing.assert_allclose(
        model.predict_pairs_proba(other, ends), matcher.predict_pairs_proba(X, ends), atol=1e-3
    )


def test_empty_rows_and_row_counters_match_nothing():
    blank = pd.DataFrame(None, range(3), X.columns, dtype=object)
    table = pd.concat([X, blank], ignore_index=True).assign(line=np.arange(183))
    labels = (model := fit(table)).labels_
    assert model.column_types_["line"] == "ignored"
    assert np.bincount(labels)[labels[-3:]].tolist() == [1, 1, 1]


@pytest.mark.parametrize("names", [["Ann"], ["Ann", "Zed"], ["東京 太郎", "大阪 花子", "Иван"]])
def test_tiny_tables(names):
    assert fit(pd.DataFrame({"name": names})).labels_.tolist() == list(range(len(names)))


@pytest.mark.parametrize(
    ("table", "settings", "arguments", "message"),
    [
        (X, {"one_to_one": True}, {}, "needs source="),
        (X, {"threshold": 1}, {}, "threshold"),
        (X, {"ignore": list(X)}, {}, "No column"),
        (X, {}, {"y": TRUTH}, "pairs=pairs"),
        (X, {}, {"source": TRUTH * 0}, "names only"),
        (X, {"one_to_one": True, "within": True}, {"source": SOURCE}, "no within"),
        (X[["town"]].assign(sex=TRUTH % 2, kind="a"), {}, {}, "Nothing tells the rows apart"),
        (X, {}, {"previous": TRUTH / 2}, "whole numbers"),
        (X, {}, {"ids": [1]}, "180 values"),
        (X, {}, {"pairs": nw.Pairs([(0, 1)], n_rows=4)}, "table of 4 rows"),
        (np.ones((3, 101)), {}, {}, "at most 100"),
        (sparse.eye_array(3).tocsr(), {}, {}, "sparse"),
    ],
)
def test_mistakes_are_named_and_change_nothing(matcher, table, settings, arguments, message):
    model = pickle.loads(pickle.dumps(matcher)).set_params(**settings)
    with pytest.raises(ValueError, match=message):
        model.fit(table, **arguments)
    assert model.labels_.tolist() == matcher.labels_.tolist()
    assert not hasattr(clone(model), "labels_")
