"""Held-out answers, calibration for another place, and the tables that a predictor gives."""

import copy

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn import config_context
from sklearn.metrics import log_loss, roc_auc_score

import nearwise as nw


def test_held_out_answers_score_as_new_rows_do(classifier, regressor, train, new):
    answers = classifier.held_out_answers()
    assert list(answers) == list(classifier.predict_table(new["X"][:1]))
    assert answers.index.tolist() == list(range(1000))
    assert np.abs(answers["probability_ill"] - train["chance"]).mean() < 0.06
    errors = regressor.held_out_answers()["prediction"] - train["level"]
    assert errors.std() == pytest.approx((regressor.predict(new["X"]) - new["level"]).std(), 0.1)


def test_held_out_answers_know_nothing_of_coin_flips_with_many_categories():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(90, size=(600, 2))).map("level {}".format).add_prefix("code")
    X, y = X.assign(size=rng.normal(size=600)), rng.integers(2, size=600)
    answers = nw.MetricClassifier(random_state=0).fit(X, y).held_out_answers()
    standard_error = 1 / np.sqrt(3 * len(answers))
    assert roc_auc_score(y[answers.index], answers["probability_1"]) < 0.5 + 3 * standard_error


def test_held_out_answers_keep_their_rows_as_cases_come_and_go(train):
    X, y = train["X"][:100], np.where(np.arange(100) % 9 == 0, np.nan, train["level"][:100])
    model = nw.MetricRegressor(random_state=0).fit(X, y)
    before = model.held_out_answers()
    assert before.index.tolist() == np.flatnonzero(~np.isnan(y)).tolist()
    assert before["prediction"].corr(pd.Series(y)) > 0.7
    model.add_cases(X[:5], np.arange(5.0)).remove_cases([1, 50, 101])
    pd.testing.assert_frame_equal(model.held_out_answers(), before.drop([1, 50]))


def test_a_vote_has_no_held_out_answers(train):
    model = nw.MetricClassifier(nw.LFDA(), n_neighbors=5).fit(train["X"], train["outcome"])
    with pytest.raises(ValueError, match="no held-out answers"):
        model.held_out_answers()


def test_probabilities_are_recalibrated_for_a_place_where_the_outcome_is_rarer(classifier, new):
    X, chance = new["X"], expit(0.7 * logit(new["chance"]) - 1.5)
    y = np.where(np.random.default_rng(0).random(2000) < chance, "ill", "well")
    before = classifier.predict_proba(X[1000:])[:, 0]
    moved = classifier.recalibrate(X[:1000], y[:1000])
    after = moved.predict_proba(X[1000:])[:, 0]
    assert np.abs(after - chance[1000:]).mean() < 0.04 < 0.1 < np.abs(before - chance[1000:]).mean()
    assert np.diff(after[before.argsort()]).min() > -1e-9
    np.testing.assert_array_equal(classifier.predict_proba(X[1000:])[:, 0], before)
    pd.testing.assert_frame_equal(moved.cohort(X[:5]).cases, classifier.cohort(X[:5]).cases)
    with pytest.raises(ValueError, match="recalibrated"):
        moved.held_out_answers()


def test_numbers_are_recalibrated_by_least_squares(regressor, new, tmp_path):
    X, y = new["X"], 5 + 2 * new["level"]
    once = regressor.recalibrate(X[:600], -y[:600] + 3 * new["level"][:600])
    nw.save(once.recalibrate(X[:600], y[:600]), tmp_path / "m.nw")
    moved, line = nw.load(tmp_path / "m.nw"), np.polyfit(regressor.predict(X[:600]), y[:600], 1)
    np.testing.assert_allclose(moved.predict(X), np.polyval(line, regressor.predict(X)), atol=1e-6)
    low, high = moved.predict_interval(X[600:]).T
    assert 0.86 < np.mean((low <= y[600:]) & (y[600:] <= high)) < 0.94
    np.testing.assert_allclose(moved.explain(X[:4]).score[:, 0], moved.predict(X[:4]))


def test_recalibrating_ordered_classes_again_changes_nothing(train, new):
    def grades(table, shift):
        return pd.Series(pd.cut(table["level"] + shift, [-99, -1, 0, 1, 99], labels=list("dcab")))

    model = nw.MetricClassifier(random_state=0).fit(train["X"][:150], grades(train, 0)[:150])
    X, y = new["X"], grades(new, 0.7)
    once = model.recalibrate(X[:500], y[:500])
    losses = [log_loss(y[500:].astype(str), own.predict_proba(X[500:])) for own in (once, model)]
    assert losses[0] < 0.8 * losses[1]
    twice = once.recalibrate(X[:500], y[:500])
    np.testing.assert_allclose(twice.predict_proba(X), once.predict_proba(X), atol=1e-6)


def test_what_cannot_recalibrate_is_refused(classifier, new):
    with pytest.raises(ValueError, match=r"19 row.* too few"):
        classifier.recalibrate(new["X"][:30], [*new["outcome"][:19], *[None] * 11])
    with pytest.raises(ValueError, match="no class 'cured'"):
        classifier.recalibrate(new["X"][:30], ["cured", *new["outcome"][:29]])


def test_the_table_of_cases_is_the_training_table(train):
    table = train["X"][:60].assign(id=[f"n{row}" for row in range(60)], group=np.arange(60) // 2)
    table["outcome"] = np.where(np.arange(60) % 7 == 0, None, train["outcome"][:60])
    model = nw.MetricClassifier(nw.LFDA(), random_state=0)
    model.fit(train["X"][:50], table["outcome"][:50], ids=table["id"][:50], groups=table.group[:50])
    model.add_cases(table[50:], table["outcome"][50:]).remove_cases(["n3", "n55"])
    expected = table.dropna(subset="outcome").drop([3, 55])[["id", "group", "outcome", *train["X"]]]
    pd.testing.assert_frame_equal(model.case_table(), expected, check_dtype=False)
    np.testing.assert_allclose(model.case_points(), model.transform(expected), atol=1e-5)


def test_the_table_of_an_arrays_cases():
    X = np.random.default_rng(0).normal(size=(30, 2))
    table = nw.MetricRegressor(nw.Covariance()).fit(X, X[:, 0] ** 2).case_table()
    np.testing.assert_allclose(table, np.column_stack([np.arange(30), X[:, 0] ** 2, X]), atol=1e-6)


@pytest.mark.filterwarnings("ignore::nearwise.NearwiseWarning")
def test_cells_that_could_not_be_used_are_named_beside_their_answers(classifier, new):
    rows = new["X"][5:9].assign(height=[170, "tall", None, "short"])
    assert "unreadable" not in classifier.predict_table(new["X"][:50])
    table = classifier.predict_table(rows.assign(ward=["east", "east", "west", "south"]))
    named = [set(filter(None, cell.split("; "))) for cell in table["unreadable"]]
    assert named == [set(), {"height"}, set(), {"height", "ward"}]
    assert table.index.equals(rows.index)


@pytest.mark.parametrize("metric", [None, nw.LFDA()], ids=["default", "linear"])
@pytest.mark.parametrize(
    ("kind", "target"), [(nw.MetricClassifier, "outcome"), (nw.MetricRegressor, "level")]
)
def test_scikit_learns_pandas_output_changes_no_answer(kind, target, metric, train, new):
    def answers():
        model = kind(copy.copy(metric), random_state=0).fit(train["X"][:60], train[target][:60])
        model.add_cases(train["X"][60:65], train[target][60:65]).remove_cases([3])
        found = model.cohort(rows)
        tables = model.predict_table(rows, far=True), model.explain_table(rows), found.summary
        return model.transform(rows), [*tables, found.columns, model.held_out_answers()]

    rows = new["X"][10:16]
    points, expected = answers()
    with config_context(transform_output="pandas"):
        frame, tables = answers()
    assert frame.index.equals(rows.index)
    np.testing.assert_array_equal(frame, points)
    for ours, theirs in zip(tables, expected, strict=True):
        pd.testing.assert_frame_equal(ours, theirs)


@pytest.mark.parametrize(
    ("method", "given", "kind"),
    [
        ("predict_table", {"horizons": [5]}, "times to an event"),
        ("cohort", {"entry": 1}, "times to an event"),
        ("predict_table", {"threshold": (1, 0.5)}, "classes"),
        ("explain_table", {"of_class": 1}, "classes"),
    ],
)
def test_an_argument_for_another_kind_of_target_is_refused(method, given, kind):
    X = np.random.default_rng(0).normal(size=(40, 2))
    model = nw.MetricRegressor(nw.Covariance(), random_state=0).fit(X, X.sum(axis=1))
    with pytest.raises(ValueError, match=f"is for a model that predicts {kind}"):
        getattr(model, method)(X[:2], **given)


def test_a_warning_names_the_callers_line():
    X = np.random.default_rng(0).normal(size=(20, 4)).repeat(2, axis=0)
    with pytest.warns(nw.NearwiseWarning, match="copies") as caught:
        nw.MetricClassifier(random_state=0).fit(X, X[:, 0] > 0)
    assert {warning.filename for warning in caught} == {__file__}
