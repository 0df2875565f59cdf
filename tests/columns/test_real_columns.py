"""Timestamps, free text and categories of many levels, through the public interface."""

import numpy as np
import pandas as pd
import pytest

import nearwise as nw

FILLER = """the a meal table evening waiter menu we ordered came back after with soup bread and our
friends near station room corner plate second visit lunch"""
PRAISE, BLAME = ["delicious", "wonderful", "superb"], ["awful", "stale", "rancid"]


def reviews(n_rows, seed):
    rng = np.random.default_rng(seed)
    liked = rng.random(n_rows) < 0.5
    texts = [
        " ".join(
            rng.permutation([*rng.choice(FILLER.split(), 8), rng.choice(PRAISE if ok else BLAME)])
        )
        for ok in liked
    ]
    return pd.DataFrame({"review": texts, "bill": rng.normal(size=n_rows)}), liked


@pytest.fixture(scope="module")
def reader():
    return nw.MetricClassifier(random_state=0).fit(*reviews(200, 0))


def test_free_text_is_found_and_learned_from(reader):
    assert reader.column_types_["review"] == "free_text"
    assert reader.score(*reviews(200, 1)) > 0.97
    assert reader.feature_importances_[0] > 0.8


def test_a_misspelt_word_still_counts(reader):
    new = pd.DataFrame({"review": ["the soup came delicous", "the soup came awfull"], "bill": 0})
    assert reader.predict(new).tolist() == [True, False]


def test_an_explanation_names_the_column_and_the_words(reader):
    new = pd.DataFrame({"review": ["We ordered rancid soup after lunch", None], "bill": 0})
    lines = reader.explain(new, n_cases=3).to_frame()
    assert lines["near_in"][:3].str.match(r"review \(.*rancid").all()
    assert not lines["near_in"][3:].str.contains("(", regex=False).any()


def test_a_model_of_text_answers_the_same_from_its_file(reader, tmp_path):
    nw.save(reader, tmp_path / "model.nw")
    new = reviews(20, 2)[0]
    loaded = nw.load(tmp_path / "model.nw")
    np.testing.assert_array_equal(loaded.predict_proba(new), reader.predict_proba(new))


def test_an_id_is_no_text():
    X = pd.DataFrame(
        {"who": [f"Patient {at:04}" for at in range(80)], "age": np.arange(80) % 9 / 7}
    )
    with pytest.warns(UserWarning, match="'who' is ignored"):
        nw.MetricNeighbors().fit(X)


def test_text_serves_clustering_and_a_linear_metric_whose_export_refuses_by_name(tmp_path):
    X, liked = reviews(120, 0)
    linear = nw.MetricClassifier(nw.AutoMetric(linear=True), random_state=0).fit(X, liked)
    assert linear.score(*reviews(100, 1)) > 0.9
    with pytest.raises(ValueError, match="'review' holds free text"):
        nw.export(linear, tmp_path / "map.npz")
    pairs = nw.Pairs.from_sets(
        [np.flatnonzero(liked)[:30], np.flatnonzero(~liked)[:30]], n_rows=120
    )
    labels = nw.MetricClustering(n_clusters=2, random_state=0).fit(X, pairs=pairs).labels_
    assert abs(np.corrcoef(labels, liked)[0, 1]) > 0.7


def test_later_rows_follow_the_day_and_the_week():
    rng = np.random.default_rng(0)
    when = pd.Timestamp("2024-01-01") + pd.to_timedelta(
        np.sort(rng.integers(24 * 200, size=380)), "h"
    )
    y = (
        3 * ((when.hour >= 8) & (when.hour < 18))
        + 2 * (when.day_of_week >= 5)
        + rng.normal(0, 0.2, 380)
    )
    X = pd.DataFrame({"when": when})
    model = nw.MetricRegressor(random_state=0).fit(X[:280], y[:280])
    assert model.score(X[280:], y[280:]) > 0.85


def test_a_column_of_noise_with_many_levels_costs_little_and_gets_no_importance():
    rng = np.random.default_rng(0)
    effects, doctor = rng.normal(size=200), rng.integers(200, size=2400)
    X = pd.DataFrame({"dose": rng.normal(size=2400), "doctor": [f"D{at}" for at in doctor]})
    X["batch"] = [f"B{at}" for at in rng.integers(1000, size=2400)]
    y = X["dose"] + effects[doctor] + 0.5 * rng.normal(size=2400)
    model = nw.MetricRegressor(random_state=0).fit(X[:1600], y[:1600])
    clean = nw.MetricRegressor(ignore=["batch"], random_state=0).fit(X[:1600], y[:1600])
    scores = [own.score(X[1600:], y[1600:]) for own in (model, clean)]
    assert scores[0] > max(scores[1] - 0.015, 0.75)  # the dose alone gives 0.44
    assert model.feature_importances_[2] < 0.05


def test_a_number_that_is_a_code_gets_a_hint():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"postcode": rng.integers(10_000, 99_999, 60), "age": rng.normal(size=60)})
    with pytest.warns(UserWarning, match="'postcode' looks like a code"):
        nw.MetricNeighbors().fit(X)


def test_a_pretrained_encoder_knows_words_that_the_table_never_had(tmp_path):
    pytest.importorskip("sentence_transformers", reason="the extra `pretrained` is not installed")
    model = nw.MetricClassifier(pretrained="sentence-transformers/all-MiniLM-L6-v2", random_state=0)
    try:
        model.fit(*reviews(100, 0))
    except ValueError as error:
        if "the hub gives" not in str(error):
            raise
        pytest.skip("the model hub cannot be reached")
    nw.save(model, tmp_path / "model.nw")
    new = pd.DataFrame(
        {"review": ["excellent, lovely dinner", "disgusting, rotten dinner"], "bill": 0}
    )
    assert nw.load(tmp_path / "model.nw").predict(new).tolist() == [True, False]
