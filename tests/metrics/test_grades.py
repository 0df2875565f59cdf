"""Graded judgements: what they say, what they do not, and how they follow their rows."""

import numpy as np
import pandas as pd
import pytest

import nearwise as nw
from nearwise._io.grades import read_grades
from nearwise._supervision.relevance import relevances
from nearwise._supervision.supervision import Supervision


def gains(n_rows, **told):
    """Each row's gain as an answer to each row, as the metric for search sees it."""
    (relevance,) = relevances(Supervision.read(n_rows, None, **told))
    return relevance.gain(np.arange(n_rows), np.arange(n_rows))


def random_grades(seed):
    rng = np.random.default_rng(seed)
    table = np.where(rng.random((30, 30)) < 0.3, rng.integers(4, size=(30, 30)), -1)
    table[10:] = table[:, :10] = -1
    return table, [(q, d, table[q, d]) for q, d in rng.permutation(np.argwhere(table >= 0))]


@pytest.mark.parametrize("seed", range(5))
def test_grades_say_what_was_judged_and_nothing_more(seed):
    table, grades = random_grades(seed)
    judged = nw.Comparisons.from_grades(grades, n_rows=30)
    np.testing.assert_allclose(gains(30, comparisons=judged), np.maximum(table, 0) / 3, 1e-6)
    query, better, again, worse = judged.rows.T
    assert (query == again).all()
    assert (table[query, better] > np.maximum(table[query, worse], 0)).all()
    assert len(judged.rows) <= 8 * (table > 0).sum()


@pytest.mark.parametrize("seed", range(3))
def test_grades_follow_their_rows(seed):
    table, grades = random_grades(seed)
    rows = np.random.default_rng(seed).permutation(30)[:20]
    part = nw.Comparisons.from_grades(grades, n_rows=30)[rows]
    expected = np.maximum(table, 0)[np.ix_(rows, rows)]
    np.testing.assert_allclose(gains(20, comparisons=part), expected / expected.max(), 1e-6)


def test_pairs_are_not_chained_for_search():
    found = gains(4, pairs=nw.Pairs([(0, 1), (1, 2)], n_rows=4))
    assert np.argwhere(found).tolist() == [[0, 1], [1, 0], [1, 2], [2, 1]]


def test_repeats_are_averaged_and_ids_are_not_positions():
    frame = pd.DataFrame({"grade": [4, 0, 4], "document": [0, 0, 1], "query": [2, 2, 2]})
    found = gains(3, comparisons=nw.Comparisons.from_grades(frame, ids=[2, 1, 0]))
    assert found.tolist() == [[0, 1, 0.5], [0, 0, 0], [0, 0, 0]]


def test_a_learner_of_comparisons_takes_grades_too():
    X = np.random.default_rng(0).normal(size=(60, 3))
    X[30:, 0] = X[:30, 0]
    judged = nw.Comparisons.from_grades([(30 + row, row, 1) for row in range(30)], n_rows=60)
    weights = np.diag(nw.LSML().fit(X, comparisons=judged).get_mahalanobis_matrix())
    assert weights[0] > 3 * weights[1:].max()


@pytest.mark.parametrize(
    ("grades", "words"),
    [
        ([(0, 1, -1)], "query 0, document 1 needs a grade"),
        ([(0, 1, "good")], "needs a grade"),
        ([(0, 1, np.inf)], "needs a grade"),
        ([(0, 1, 0), (0, 2, 0)], "Every grade is 0"),
        ([(1, 1, 2)], "one row as both"),
        ([(0, 5, 1)], "name row 5"),
        ([(0, -1, 1)], "name row -1"),
        ([(0, "d7", 1)], "ID column"),
        ([(0, 1)], r"\(query, document, grade\)"),
        ([], "one or more"),
    ],
)
def test_bad_grades_are_named(grades, words):
    with pytest.raises(ValueError, match=words):
        nw.Comparisons.from_grades(grades, n_rows=5)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("query,document,grade\n007,008,1.5\n007,é,3\n", "utf-8"),
        ("Grade;Query;Document;note\r\n1,5; 007 ;008;ok\r\n\r\n3;007;é;\r\n", "cp1252"),
        ("query\tdocument\tgrade\n007\t008\t1.5\n007\té\t3\n", "utf-16"),
    ],
)
def test_a_file_of_grades_as_people_save_it(tmp_path, text, encoding):
    (tmp_path / "grades.csv").write_bytes(text.encode(encoding))
    judged = read_grades(tmp_path / "grades.csv", ["007", "008", "é"], 3)
    assert gains(3, comparisons=judged)[0].tolist() == [0, 0.5, 1]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("query,document,score\na,b,1\n", "no column 'grade'"),
        ("query,document,grade\na,b,1\na,c,\n", "judgement 2 lacks"),
        ("query,document,grade\na,z,1\n", "'z'"),
    ],
)
def test_a_bad_file_of_grades_is_named(tmp_path, text, words):
    (tmp_path / "grades.csv").write_text(text)
    with pytest.raises(ValueError, match=rf"grades\.csv.*{words}"):
        read_grades(tmp_path / "grades.csv", ["a", "b", "c"], 3)


def test_only_documents_can_be_found(tmp_path):
    X, ids = np.random.default_rng(0).normal(size=(12, 3)), list("abcdefghijkl")
    # Row 1 asks and also answers, and row 11 is in no judgement.
    grades = [(0, 1, 1), (1, 5, 2), (2, 6, 1), (2, 7, 0), (4, 8, 0), (4, 9, 1)]
    told = {"comparisons": nw.Comparisons.from_grades(grades, n_rows=12), "ids": ids}
    finder = nw.MetricNeighbors(nw.AutoMetric(task="search"), random_state=0)
    nw.save(finder.fit(X, np.arange(12) % 2, **told), tmp_path / "model.nw")
    finder = nw.load(tmp_path / "model.nw").add_cases(X[:1], [0], ids=["m"])
    found = finder.similar_cases(X[2:3], 10).sort_values("neighbor_id")
    assert "".join(found["neighbor_id"]) == "bdfghijklm"
    assert found["outcome"].tolist() == [1, 1, 1, 0, 1, 0, 1, 0, 1, 0]
    assert not np.isin(finder.kneighbors(return_distance=False), [0, 2, 4]).any()
    nw.report(finder.fit(X, **told), tmp_path / "report.html", X, **told)
