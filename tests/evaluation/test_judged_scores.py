"""The standard errors of the scores of pairs and of search, and where they are printed."""

import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.base import BaseEstimator

import nearwise as nw
from nearwise._cli import main
from nearwise._evaluation.pairs import paired_error, score_pairs

pytestmark = pytest.mark.filterwarnings("ignore::nearwise.NearwiseWarning")


class Memory(BaseEstimator):
    """Maps a row that it has seen to its first column, and any other row to its second."""

    def fit(self, X, y=None, pairs=None):
        self.seen_ = X[:, 1]
        return self

    def transform(self, X):
        return np.where(np.isin(X[:, 1:2], self.seen_), X[:, :1], X[:, 1:2])


class Witness(BaseEstimator):
    """Maps every row that it was fitted on, or whose group was, to the same far point."""

    def fit(self, X, y=None, pairs=None, groups=None):
        assert len(pairs.similar)
        self.seen_ = X[:, 0]
        return self

    def transform(self, X):
        return np.where(np.isin(X[:, :1], self.seen_), 1e3, X[:, 1:])


@pytest.mark.parametrize("size", [1, 3])
def test_no_tested_row_or_group_reaches_training(links, size):
    groups, y = np.arange(300) // size, np.arange(300) % 5
    X = np.column_stack([groups, y]).astype(float)
    score = score_pairs(Witness(), X, links(y, 80), groups=groups, random_state=0)
    assert score.scores["learned metric"].value == pytest.approx(1)
    assert score.scores["plain distance"].value < 0.9
    assert score.n_tested > 70  # random folds would test 32
    assert f"{score.n_tested} of 160" in str(score)


def test_the_score_of_noise_is_chance_and_few_pairs_have_none(links):
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.normal(size=(300, 40))), rng.integers(2, size=300)
    metric = nw.AutoMetric(random_state=0)
    assert nw.evaluate(metric, X, pairs=links(y, 100)).score[0] == pytest.approx(0.5, abs=0.12)
    with pytest.raises(ValueError, match=r"^Too few"):
        nw.evaluate(metric, X, pairs=links(y, 4))


def test_copies_stay_on_one_side_and_count_once(links):
    y = np.arange(200) % 2
    X, once = np.column_stack([y, np.random.default_rng(0).normal(size=200)]), links(y, 60)
    twice = nw.Pairs(
        *(np.vstack([e, e + 200]) for e in (once.similar, once.dissimilar)), n_rows=400
    )
    first = nw.evaluate(Memory(), X, pairs=once).iloc[0]
    second = nw.evaluate(Memory(), np.tile(X, (2, 1)), pairs=twice).iloc[0]
    assert second.score == pytest.approx(0.5, abs=3 * second.standard_error)
    assert second.standard_error == pytest.approx(first.standard_error, rel=0.15)


def test_the_error_of_pairs_that_share_rows_matches_their_spread():
    rng = np.random.default_rng(0)
    ends = np.sort(rng.integers(40, size=(300, 2)))
    draws = rng.normal(size=(300, 40))[:, ends].sum(axis=2) + rng.normal(size=(300, 300))
    errors = [paired_error((values - values.mean()) / 300, ends) for values in draws]
    assert np.mean(errors) == pytest.approx(draws.mean(axis=1).std(), rel=0.15)
    assert np.mean(errors) > 2.5 * draws.std(axis=1).mean() / np.sqrt(300)


@pytest.mark.parametrize("option", ["--pairs", "--grades"])
def test_the_command_and_the_report_give_every_error(tmp_path, monkeypatch, option):
    monkeypatch.chdir(tmp_path)
    rng, rows = np.random.default_rng(0), np.arange(60)
    noise = [4, 4, 1, 0.1, 0.1, 0.1]
    X = np.tile(rng.normal(size=(60, 6)), (2, 1)) + rng.normal(size=(120, 6)) * noise
    pd.DataFrame(X, columns=list("uvwxyz")).to_csv("table.csv", index_label="id")
    judged = np.c_[np.tile(60 + rows, 2), np.r_[rows, np.roll(rows, 1)], np.repeat([1, 0], 60)]
    names = ["a", "b", "similar"] if option == "--pairs" else ["query", "document", "grade"]
    pd.DataFrame(judged, columns=names).to_csv("judged.csv", index=False)
    line = f"fit table.csv --id id {option} judged.csv -o model.nw --report page.html"
    said = CliRunner().invoke(main, line, catch_exceptions=False).stderr
    page = (tmp_path / "page.html").read_text()
    number = r"0\.\d{3}"
    if option == "--pairs":
        assert len(re.findall(rf"\d \+/- {number}", said)) == 3
        assert "The learned metric is better than plain distance" in page
    else:
        errors = rf"cosine \(\+/- {number} and {number}\); gain \+{number} \+/- {number}"
        assert len(re.findall(errors, said)) == 3
        assert "ranks better than raw cosine" in said and "ranks better than raw cosine" in page


def test_the_scores_of_search_as_a_table(hidden):
    X, y = hidden(60)
    finder = nw.MetricNeighbors(nw.AutoMetric(task="search", n_components=2), random_state=0)
    table = nw.evaluate(finder, X, y).set_index(["measure", "method"])
    scores = finder.fit(X, y).metric_.retrieval_scores_
    expected = scores["gain"]["ndcg@10"], scores["standard_error"]["gain"]["ndcg@10"]
    assert tuple(table.loc["nDCG@10", "gain over raw cosine"]) == expected
    assert len(table) == 12
    with pytest.raises(ValueError, match="needs a predictor"):
        nw.evaluate(nw.MetricNeighbors(), X, y)
