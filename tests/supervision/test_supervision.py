"""Pairs and Comparisons follow their rows, and learners derive what they need from them."""

import tracemalloc

import numpy as np
import pytest
import sklearn
from every_learner import pairs_of, table
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import BaseEstimator
from sklearn.model_selection import GroupKFold, cross_val_score

import nearwise as nw
from nearwise._supervision.derive import derive_classes, derive_comparisons, derive_pairs
from nearwise._supervision.pairs import linked_sets
from nearwise._supervision.supervision import Supervision
from nearwise._supervision.targets import kind_of_target

quick = settings(derandomize=True, deadline=None, max_examples=30, database=None)
X, y = table(30)
PAIRS = pairs_of(y)
TRIPLETS = nw.Comparisons([(i, (i + 3) % 30, (i + 1) % 30) for i in range(30)], n_rows=30)


def drawn_pairs(n_rows, *target, count=200, **given):
    supervision = Supervision.read(n_rows, *target, **given)
    return derive_pairs(supervision, count, np.random.default_rng(0), "Xing")


def among(judgements, rows):
    return [each for each in judgements.tolist() if set(each) <= set(rows)]


@quick
@given(st.lists(st.integers(0, 29), min_size=1, unique=True))
def test_indexing_keeps_the_judgements_among_the_rows(rows):
    weights = np.arange(60) + 1.0
    pairs = nw.Pairs(PAIRS.similar, PAIRS.dissimilar, n_rows=30, similar_weight=weights)[rows]
    names = np.array(rows)
    assert pairs.shape == TRIPLETS[rows].shape == (len(rows),)
    assert names[pairs.similar].tolist() == among(PAIRS.similar, rows)
    assert names[pairs.dissimilar].tolist() == among(PAIRS.dissimilar, rows)
    assert names[TRIPLETS[rows].rows].tolist() == among(TRIPLETS.rows, rows)
    kept = PAIRS.similar[pairs.similar_weight.astype(int) - 1]
    np.testing.assert_array_equal(kept, names[pairs.similar])


def test_a_mask_and_a_slice_index_as_positions_do():
    for rows in (np.arange(30) >= 10, slice(10, None)):
        assert (PAIRS[rows].similar + 10).tolist() == among(PAIRS.similar, range(10, 30))


class Witness(BaseEstimator):
    """Scores 1 if it was given just the judgements among its rows, whose names are column 0."""

    def fit(self, X, y=None, pairs=None, comparisons=None):
        names = X[:, 0]
        self.right_ = all(
            names[part].tolist() == among(whole, names) != []
            for part, whole in ((pairs.similar, PAIRS.similar), (comparisons.rows, TRIPLETS.rows))
        )
        return self

    def score(self, X, y=None):
        return float(self.right_)


@pytest.mark.parametrize("routing", [False, True])
def test_cross_validation_hands_each_fold_its_own_judgements(routing):
    names = np.arange(30)[:, None]
    folds = list(GroupKFold(3).split(names, groups=np.arange(30) // 5))
    with sklearn.config_context(enable_metadata_routing=routing):
        model = Witness().set_fit_request(pairs=True, comparisons=True) if routing else Witness()
        given = {"pairs": PAIRS, "comparisons": TRIPLETS}
        assert cross_val_score(model, names, cv=folds, params=given).tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("similar", "dissimilar", "cause"),
    [
        ([(0, 5)], None, r"\(0, 5\).*0 to 4"),
        ([(0, -1)], None, r"\(0, -1\)"),
        ([(0, 1.5)], None, "row positions"),
        ([("a", "b")], None, "from_ids"),
        ([(0, 1, 2)], None, "2 row positions"),
        ([(0, 1), (2,)], None, "2 row positions"),
        ([(0, 1)], [(1, 0)], r"\(1, 0\) is both"),
        ([(0, 1)], [(2, 2)], "to itself"),
    ],
)
def test_bad_pairs_are_refused(similar, dissimilar, cause):
    with pytest.raises(ValueError, match=cause):
        nw.Pairs(similar, dissimilar, n_rows=5)


def test_a_clash_through_a_chain_gets_a_warning():
    with pytest.warns(nw.NearwiseWarning, match=r"chain.*\(0, 2\)"):
        nw.Pairs([(0, 1), (1, 2)], [(0, 2)], n_rows=3)


def test_integer_ids_are_never_taken_for_positions():
    ids = [2, 0, 1, 7, 7]
    assert nw.Pairs.from_ids(ids, [(0, 1)]).similar.tolist() == [[1, 2]]
    assert nw.Pairs.from_ids(ids, {(0, 1)}, zip([2], [0], strict=True)).dissimilar.tolist() == [
        [0, 1]
    ]
    assert nw.Comparisons.from_ids(ids, [(0, 1, 2)]).rows.tolist() == [[1, 2, 1, 0]]
    for similar, dissimilar, cause in [
        ([(0, 3)], None, "No row.*'3'"),
        ([(0, 7)], None, "'7' stands on several"),
        ([(2, 1)], [(2, 1)], r"\(2, 1\) is both"),
    ]:
        with pytest.raises(ValueError, match=cause):
            nw.Pairs.from_ids(ids, similar, dissimilar)


def test_sets_of_alike_rows_are_linked_without_listing_every_pair():
    pairs = nw.Pairs.from_sets([range(1000), {1001, 1003}, [1002]], n_rows=1004)
    assert len(pairs.similar) < 11_000 and not len(pairs.dissimilar)
    assert linked_sets(pairs.similar, 1004).tolist() == [0] * 1000 + [1, 2, 3, 2]


@quick
@given(st.lists(st.tuples(st.integers(-1, 4), st.integers(0, 5)), max_size=40))
def test_drawn_pairs_agree_with_the_labels_and_cross_groups(rows):
    labels, groups = np.array([(0, 0), (0, 1), (1, 2), *rows]).T
    target = np.where(labels < 0, np.nan, labels)
    pairs = drawn_pairs(len(labels), target, groups=groups, target="classes")
    assert np.equal(*target[pairs.similar].T).all()
    assert (np.abs(np.diff(target[pairs.dissimilar])) > 0).all()
    assert np.not_equal(*groups[np.vstack([pairs.similar, pairs.dissimilar])].T).all()


def test_pairs_from_numbers_are_near_and_far_in_value():
    values = np.random.default_rng(0).normal(size=500)
    pairs = drawn_pairs(500, values)
    near, far = (np.abs(np.diff(values[each])).mean() for each in (pairs.similar, pairs.dissimilar))
    assert 4 * near < 2 / np.sqrt(np.pi) < far  # the mean gap of a random pair


def test_drawing_pairs_does_not_list_them():
    tracemalloc.start()
    try:
        assert len(drawn_pairs(200_000, np.arange(200_000) % 2).similar) == 200
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


def test_stand_ins_for_dissimilar_pairs_are_never_linked():
    chains = nw.Pairs([(0, 1), (1, 2), (3, 4)], n_rows=6)
    sets = np.array([0, 0, 0, 1, 1, 2])
    assert np.not_equal(*sets[drawn_pairs(6, pairs=chains).dissimilar].T).all()


def test_comparisons_from_labels_hold():
    rows = derive_comparisons(Supervision.read(30, y), 100, np.random.default_rng(0), "LSML").rows
    assert len(rows) == 100
    assert (y[rows[:, 0]] == y[rows[:, 1]]).all() and (y[rows[:, 2]] != y[rows[:, 3]]).all()


def test_classes_come_from_links_or_quantiles_and_not_from_comparisons():
    pairs = nw.Pairs([(0, 1), (1, 4)], [(0, 2)], n_rows=5)
    assert derive_classes(Supervision.read(5, pairs=pairs), "LMNN").tolist() == [0, 0, 1, -1, 0]
    fifths = derive_classes(Supervision.read(30, np.exp(np.arange(30) / 7)), "LMNN")
    np.testing.assert_array_equal(fifths, np.arange(30) // 6)
    with pytest.raises(ValueError, match=r"LMNN learns from y or from pairs.*LSML"):
        derive_classes(Supervision.read(30, comparisons=TRIPLETS), "LMNN")


@pytest.mark.parametrize(
    ("target", "kind"),
    [
        (["a", "b", "c"], "classes"),
        ([0.5, 1.5, 0.5], "classes"),
        ([0.5, 1.5, 2.5] * 9, "numbers"),
        (list(range(40)) * 10, "classes"),
        (list(range(100, 140)) * 10, "numbers"),
    ],
)
def test_a_target_is_read_as_classes_or_numbers(target, kind):
    assert kind_of_target(target) == kind
