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
    cases = reviews(200, 0)[0]["review"][reader.kneighbors(new[:1], 3)[1][0]]
    sharing = lines["near_in"][:3][cases.str.contains("rancid").to_numpy()]
    assert len(sharing) and sharing.str.match(r"review \(.*rancid").all()
    assert lines["near_in"][:3].str.startswith("review (").all()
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


def titled(n_rows, rng):
    """Rows that share 300 titles, and each row's title by number."""
    words = ["".join(rng.choice(list("abcdefghiklmnoprstu"), 6)) for _ in range(900)]
    titles, which = (
        np.array([" ".join(rng.choice(words, 3)) for _ in range(300)]),
        rng.integers(300, size=n_rows),
    )
    return pd.DataFrame({"title": titles[which], "x": rng.normal(size=n_rows)}), which


def test_held_out_rows_are_predicted_no_better_than_new_ones():
    rng = np.random.default_rng(0)
    X, which = titled(4500, rng)
    y = np.sign(rng.normal(size=300)[which] + rng.normal(size=4500))
    model = nw.MetricRegressor(rule="kriging", random_state=0).fit(X[:1500], y[:1500])
    answers = model.held_out_answers()["prediction"]
    held = np.std(answers - y[answers.index])
    assert held > 0.94 * np.std(model.predict(X[1500:]) - y[1500:])


@pytest.mark.parametrize("dtype", ["str", "category"])
def test_a_trial_on_later_rows_knows_nothing_of_their_targets(dtype):
    rng = np.random.default_rng(0)
    X, which = titled(1500, rng)
    X, day = X.astype({"title": dtype}), np.arange(1500)
    y = rng.normal(size=300)[which] + 0.3 * rng.normal(size=1500)

    def answers(y):
        model = nw.MetricRegressor(nw.Covariance(), rule="kriging", random_state=0)
        later = model.fit(X, y, dates=day).held_out_answers()["prediction"].loc[1200:]
        assert len(later) > 100
        return later

    changed = np.append(y[:1200], rng.permutation(y[1200:]))
    np.testing.assert_allclose(answers(changed), answers(y), atol=1e-4)


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y"])
def test_a_categorical_of_many_dates_is_dates(spelling):
    days = pd.date_range("2024", periods=200).strftime(spelling)
    text = pd.DataFrame({"joined": days, "wave": days[np.arange(200) % 20]})
    X = text.astype("category")
    model = nw.MetricNeighbors(nw.Covariance()).fit(X)
    assert model.column_types_ == {"joined": "date", "wave": "category"}
    np.testing.assert_allclose(model.transform(X[1:4]), model.transform(text)[1:4], atol=1e-5)
    told = nw.MetricNeighbors(nw.Covariance(), categorical=["joined"]).fit(X)
    assert told.column_types_["joined"] == "category"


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
