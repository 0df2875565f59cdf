"""The matcher's search, comparisons, sample and linkage, each against an independent answer."""

import numpy as np
import pandas as pd
import pytest
from made_people import answered, people
from rapidfuzz.distance import OSA
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score

import nearwise as nw
from nearwise._matching.records import kernels
from nearwise._matching.records.candidates import prepare
from nearwise._matching.records.cells import Cells, Groups
from nearwise._matching.records.entities import average_linkage
from nearwise._matching.records.fields import read_fields
from nearwise._matching.records.resolution import read_links
from nearwise._matching.records.rivals import Rivals
from nearwise._matching.records.sampling import lowest_pairs


def test_candidates_are_few_and_hold_what_brute_force_finds():
    X, truth = people(600)
    table = prepare(X, None, False, None, 1)
    text = X.fillna("").agg(" ".join, axis=1)
    vectors = TfidfVectorizer(analyzer="char", ngram_range=(3, 3)).fit_transform(text)
    nearest = (vectors @ vectors.T - 2 * np.eye(len(X))).A.argmax(axis=1)
    found = {frozenset(pair) for pair in table.ends.tolist()}
    held = [frozenset(pair) in found for pair in enumerate(nearest)]
    assert np.mean(held) > 0.95
    assert np.all(held, where=np.bincount(truth)[truth] > 1)
    assert len(table.ends) <= 12 * len(X)


def levels_of(texts, ends):
    rows = np.arange(len(texts))
    cells = Cells(read_fields(pd.DataFrame({"text": texts}), None, 0 * rows, 1))
    return cells.compare(cells.rarity(rows, 1), np.ones((1, 11)), Groups.of(rows), ends, 1)[0][:, 0]


def test_typing_errors_are_counted_as_rapidfuzz_counts_them():
    rng = np.random.default_rng(0)
    texts = ["q" + "".join(rng.choice(list("abc"), size)) + "z" for size in rng.integers(3, 7, 150)]
    ends = np.column_stack(np.triu_indices(len(texts), 1))
    edits = np.array([OSA.distance(texts[a], texts[b]) for a, b in ends])
    named = np.array([kernels.EQUAL, kernels.SLIP, kernels.SLIPS, kernels.DIFFERENT])
    np.testing.assert_array_equal(levels_of(texts, ends), named[np.minimum(edits, 3)])


@pytest.mark.parametrize(
    ("one", "other", "level"),
    [
        ("O'Brien", "o brien", kernels.EQUAL),
        ("007", "7", kernels.EQUAL),
        ("Иванов", "Ivanov", kernels.EQUAL),
        ("Bill Hay", "HAY, William", kernels.VARIANT),
        ("Ann Lee", "Ann Marie Lee", kernels.CONTAINED),
        ("J.", "Jerome", kernels.INITIAL),
        ("Ann Lee", "Tom Lee", kernels.TOUCH),
        ("张伟", "章伟", kernels.SLIPS),
        ("not known", "Not Known", kernels.GAP),
    ],
)
def test_levels_of_agreement(one, other, level):
    assert levels_of([one, other, "third"], np.array([[0, 1]]))[0] == level


def test_the_sample_is_the_pairs_with_the_lowest_numbers():
    rng = np.random.default_rng(0)
    labels, numbers = rng.zipf(1.5, 400), rng.integers(2**64, size=400, dtype=np.uint64)
    ends = np.argwhere(np.triu(labels[:, None] == labels, 1))
    expected = ends[np.argsort(np.bitwise_xor(*numbers[ends].T))[:100]]
    found = lowest_pairs(labels, numbers, np.arange(400), 100)
    np.testing.assert_array_equal(np.sort(found), expected)


@pytest.mark.parametrize("seed", range(5))
def test_entities_are_those_of_average_linkage(seed):
    ends = np.column_stack(np.triu_indices(25, 1))
    chances = np.random.default_rng(seed).random(len(ends)) ** 3
    expected = fcluster(linkage(1 - chances, "average"), 0.5, "distance")
    found = average_linkage(ends, chances, 0.5, read_links(nw.Pairs([], n_rows=25)))
    assert adjusted_rand_score(expected, found) == 1


def test_a_rival_is_the_best_other_partner():
    ends = np.column_stack(np.triu_indices(8, 1))
    scores, square = np.random.default_rng(0).random(len(ends)), np.zeros((8, 8))
    square[*ends.T] = square[*ends.T[::-1]] = scores
    expected = [[np.delete(square[a], b).max(), np.delete(square[b], a).max()] for a, b in ends]
    np.testing.assert_allclose(Rivals.among(ends, scores, 8, 0).of(ends), expected, rtol=1e-6)


def test_many_answers_give_probabilities_that_come_true(tmp_path):
    X, truth = people(500)
    X = X[["name"]].apply(lambda names: names.str[:9])  # too little to be sure of
    table = prepare(X, None, False, None, 1)
    ends = table.ends[np.argsort(-table.log_odds)[:900]]
    taught, tested = np.split(np.random.default_rng(0).permutation(ends), [400])
    model = nw.RecordMatcher(random_state=0).fit(X, pairs=answered(taught, truth))
    nw.save(model, tmp_path / "m.nw")
    chances, same = model.predict_pairs_proba(X, tested), np.equal(*truth[tested].T)
    assert abs(chances.mean() - same.mean()) < 0.05
    assert np.mean((chances - same) ** 2) < same.var()
    np.testing.assert_array_equal(
        nw.load(tmp_path / "m.nw").predict_pairs_proba(X, tested), chances
    )


def _products(seed, count):
    """Each product beside itself with a word added. Six words make it another, and six do not."""
    rng = np.random.default_rng(seed)
    words = np.array(
        ["".join(own) for own in np.random.default_rng(0).choice(list("abcdefg"), (12, 5))]
    )
    names = [" ".join(map("".join, rng.choice(list("hijklmnop"), (3, 6)))) for _ in range(count)]
    added = rng.integers(12, size=count)
    longer = [f"{name} {word}" for name, word in zip(names, words[added], strict=True)]
    return pd.DataFrame({"name": names + longer}), np.arange(2 * count).reshape(2, -1).T, added < 6


def test_it_learns_which_words_matter_and_knows_them_in_new_rows(tmp_path):
    X, ends, same = _products(1, 300)
    pairs = nw.Pairs(ends[same], ends[~same], n_rows=len(X))
    nw.save(nw.RecordMatcher(random_state=0).fit(X, pairs=pairs), tmp_path / "m.nw")
    new, ends, same = _products(2, 100)
    assert np.mean(nw.load(tmp_path / "m.nw").predict_pairs(new, ends) == same) > 0.95
