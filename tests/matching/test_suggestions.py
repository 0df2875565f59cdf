import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import nearwise as nw


def answered(ends, y):
    same = np.equal(*y[ends].T)
    return nw.Pairs(ends[same], ends[~same], n_rows=len(y))


def suggest(X, *arguments, **keywords):
    return nw.suggest_pairs(X, *arguments, random_state=0, **keywords)[["a", "b"]].to_numpy()


def test_suggested_pairs_teach_more_than_more_random_ones(hidden):
    X, y = hidden(200, n_groups=6, n_noise=25)
    ends = np.empty((0, 2), dtype=int)
    while len(ends) < 100:
        ends = np.vstack([ends, suggest(X, answered(ends, y), 20)])
    assert len(np.unique(np.sort(ends), axis=0)) == 100
    random = np.random.default_rng(0).permutation(list(itertools.combinations(range(200), 2)))[:150]
    ours, theirs = (
        nw.MetricClustering(random_state=0).fit_predict(X, pairs=answered(some, y))
        for some in (ends, random)
    )
    assert adjusted_rand_score(y, ours) > max(0.9, adjusted_rand_score(y, theirs) - 0.02)


def test_the_sheet_shows_both_rows_side_by_side():
    frame = pd.DataFrame({"age": np.arange(20, 32), "a": list("xyz") * 4, "secret": np.ones(12)})
    ids = [f"{row:03}" for row in range(12)]
    sheet = nw.suggest_pairs(frame, n_pairs=5, ids=ids, ignore="secret", random_state=0)
    assert list(sheet) == ["a", "b", "similar", "age (a)", "age (b)", "a (a)", "a (b)"]
    assert (sheet["similar"] == "").all()
    for side in "ab":
        assert (sheet[f"age ({side})"] == 20 + sheet[side].astype(int)).all()


def test_every_open_pair_is_asked_once_and_no_other(hidden):
    X, groups = hidden(7)[0], [0, 1, 2, 3, 4, 5, 5]
    pairs = nw.Pairs([(0, 1), (1, 2)], [(2, 3)], n_rows=7)
    asked = [(4, 3)]
    with pytest.warns(nw.NearwiseWarning, match="Only 7"):
        ends = suggest(X, pairs, 50, asked=asked, groups=groups)
    between_sets = sorted(map(tuple, np.sort(np.where(ends < 3, 0, ends))))
    assert between_sets == [(0, 4), (0, 5), (0, 6), (3, 5), (3, 6), (4, 5), (4, 6)]


def test_a_large_sparse_table_with_many_answers(hidden, links):
    X, y = hidden(30_000, n_noise=2)
    pairs = links(y, 1200)
    ends = suggest(sparse.csr_array(X), pairs, 40)
    known = np.vstack([ends, pairs.similar, pairs.dissimilar])
    assert len(np.unique(np.sort(known), axis=0)) == 2440


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ids": [1, 1, 2]}, "several rows"),
        ({"ids": ["a", None, "c"]}, "row 2 has no ID"),
        ({"n_pairs": 2001}, "at most 2,000"),
        ({"asked": [(0, 3)]}, "positions run"),
        ({"pairs": nw.Pairs([(0, 1)], n_rows=4)}, "table of 4 rows"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        nw.suggest_pairs(np.eye(3), **arguments)
