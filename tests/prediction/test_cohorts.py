"""Cohorts, against brute force, pandas and SciPy."""

import copy
import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import StandardScaler

import nearwise as nw


def visits(n_rows, seed):
    """Three visits of each patient, in whose columns they are much alike."""
    rng, patient = np.random.default_rng(seed), np.arange(n_rows) // 3
    dose = rng.normal(size=n_rows)[patient] + rng.normal(0, 0.05, n_rows)
    return pd.DataFrame(
        {
            "visit": [f"v{seed}-{row}" for row in range(n_rows)],
            "patient": [f"p{seed}-{own}" for own in patient],
            "dose": dose,
            "weight": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(70, 9, n_rows)),
            "ward": rng.choice(["east", "west", "north"], n_rows),
            "died": (dose + rng.normal(size=n_rows) > 0.5).astype(int),
            "stay": 10 + 2 * dose + rng.normal(size=n_rows),
        }
    )


OLD, NEW, COLUMNS = visits(150, 0), visits(9, 1), ["dose", "weight", "ward"]


@pytest.fixture(scope="module")
def by_patient():
    model = nw.MetricClassifier(random_state=0)
    return model.fit(OLD[COLUMNS], OLD["died"], ids=OLD["visit"], groups=OLD["patient"])


def quick(y, kind=nw.MetricClassifier, **told):
    return kind(nw.Covariance(), random_state=0).fit(OLD[COLUMNS], y, **told)


def ranked(model, rows):
    return cdist(model.transform(rows), model.case_points()).argsort(axis=1)


@pytest.mark.parametrize(("count", "coverage"), [(1, 0.9), (12, 0.5), (80, 0.99)])
def test_shares_have_wilsons_interval(classifier, train, new, count, coverage):
    rows = new["X"][:12]
    summary = classifier.cohort(rows, count, coverage).summary
    assert " ".join(summary) == "query_id outcome n_cases observed lower upper predicted agrees"
    assert summary["outcome"].tolist() == ["ill", "well"] * 12
    np.testing.assert_array_equal(summary["predicted"], classifier.predict_proba(rows).ravel())
    outcomes = train["outcome"][ranked(classifier, rows)[:, :count]]
    for line in summary.itertuples():
        theirs = stats.binomtest(int((outcomes[line.query_id] == line.outcome).sum()), count)
        low, high = theirs.proportion_ci(coverage, "wilson")
        expected = count, theirs.statistic, low, high
        assert (line.n_cases, line.observed, line.lower, line.upper) == pytest.approx(expected)
        assert line.agrees == (low <= line.predicted <= high)


@pytest.mark.parametrize(("count", "coverage"), [(2, 0.9), (31, 0.8)])
def test_means_have_students_interval_and_quartiles(regressor, train, new, count, coverage):
    rows = new["X"][:40]
    summary = regressor.cohort(rows, count, coverage).summary
    values = train["level"][ranked(regressor, rows)[:, :count]]
    low, high = stats.ttest_1samp(values, 0, axis=1).confidence_interval(coverage)
    (first, third), said = np.quantile(values, [0.25, 0.75], axis=1), regressor.predict(rows)
    names = ["observed", "lower", "upper", "lower_quartile", "upper_quartile", "predicted"]
    np.testing.assert_allclose(summary[names].T, [values.mean(1), low, high, first, third, said])
    np.testing.assert_array_equal(summary["agrees"], (first <= said) & (said <= third))


def test_most_answers_are_borne_out_by_cohorts_of_the_chosen_size(classifier, new):
    summary = classifier.cohort(new["X"][:500]).summary
    assert 20 <= classifier.cohort_size_ <= 200
    assert summary["n_cases"].eq(classifier.cohort_size_).all()
    assert summary["agrees"].mean() > 0.8
    assert np.abs(summary["observed"][::2] - new["chance"][:500]).mean() < 0.08


@pytest.mark.parametrize("name", ["classifier", "regressor"])
def test_there_is_one_distance(name, request, new):
    model, rows = request.getfixturevalue(name), new["X"][:20]
    count, distances = model.cohort_size_, cdist(model.transform(rows), model.case_points())
    expected = np.sort(distances)[:, :count].ravel(), distances.argsort()[:, :count].ravel()
    explained, tables = model.explain(rows, None), (model.similar_cases, model.explain_table)
    frames = [model.cohort(rows).cases, *(table(rows, count) for table in tables)]
    for found in (
        model.kneighbors(rows, count),
        (explained.distances, explained.positions),
        *((frame["distance"], frame["neighbor_id"]) for frame in frames),
    ):
        np.testing.assert_allclose(np.ravel(found[0]), expected[0], atol=1e-4)
        np.testing.assert_array_equal(np.ravel(found[1]), expected[1])


def test_a_vote_is_its_cohort():
    model = nw.MetricClassifier(rule="vote", random_state=0)
    model.fit(OLD[COLUMNS], OLD["died"], groups=OLD["patient"])
    summary = model.cohort(NEW, model.n_neighbors_).summary
    assert summary["observed"].nunique() > 2
    np.testing.assert_allclose(summary["observed"], model.predict_proba(NEW).ravel())


def test_the_distance_holds_the_score_and_a_case_stands_at_its_held_out_one(regressor, train, new):
    width = regressor.metric_.transform(new["X"][:1]).shape[1]
    points, cases = regressor.transform(new["X"]), regressor.case_points()
    slope, start = np.polyfit(regressor.predict(new["X"]), points[:, width], 1)
    held_out = regressor.held_out_answers()["prediction"]
    np.testing.assert_allclose((cases[:, width] - start) / slope, held_out, atol=1e-3)
    np.testing.assert_allclose(cases[:, :width], regressor.metric_.transform(train["X"]), atol=1e-4)
    assert np.abs(held_out - regressor.predict(train["X"])).max() > 0.01


@pytest.mark.filterwarnings("ignore:.*pooled")
def test_an_added_case_stands_at_its_earlier_score(regressor, new):
    rows = new["X"][:30].copy()
    rows.loc[:4, "dose"] = np.nan  # a gap that no case had
    grown = copy.deepcopy(regressor).add_cases(rows, np.full(30, 50.0))
    np.testing.assert_allclose(grown.case_points()[1000:], regressor.transform(rows), atol=1e-4)
    np.testing.assert_array_equal(grown.case_points()[:1000], regressor.case_points())


@pytest.mark.parametrize(
    "metric",
    [
        nw.AutoMetric(linear=True),
        nw.AutoMetric(n_components=2),
        nw.LFDA(),
        StandardScaler(),
        FrozenEstimator(StandardScaler().fit(OLD[["dose", "stay"]].to_numpy())),
    ],
    ids=["linear", "n_components", "a learner", "the user's own", "frozen"],
)
def test_any_other_metric_is_the_whole_distance(metric):
    X = OLD[["dose", "stay"]].to_numpy()[:60]
    model = nw.MetricClassifier(metric, random_state=0).fit(X, OLD["died"][:60])
    for points in model.transform(X), model.case_points():
        np.testing.assert_allclose(points, model.metric_.transform(X), atol=1e-5)


@pytest.mark.parametrize(
    ("rows", "told"),
    [
        (OLD[COLUMNS], {"groups": OLD["patient"]}),
        (OLD[COLUMNS], {"ids": OLD["visit"]}),
        (OLD, {}),
    ],
    ids=["by group", "by ID", "by the table's columns"],
)
def test_a_cohort_counts_people_and_never_the_rows_own(by_patient, rows, told):
    expected = []
    for patient, order in zip(OLD["patient"], ranked(by_patient, OLD), strict=True):
        near = OLD.iloc[order].drop_duplicates("patient")
        expected += near["visit"][near["patient"] != patient][:20].tolist()
    assert by_patient.cohort(rows, 20, **told).cases["neighbor_id"].tolist() == expected
    assert by_patient.explain(rows, 20, **told).ids.ravel().tolist() == expected


def test_a_repeated_id_is_one_person():
    cases = quick(OLD["died"], ids=OLD["patient"]).cohort(OLD, 49).cases
    others = cases[cases["query_id"] != cases["neighbor_id"]]
    assert others.groupby("query_id")["neighbor_id"].value_counts().tolist() == [3] * 50 * 49


def test_filters_choose_the_cases_that_are_summed_up(by_patient):
    found = by_patient.cohort(NEW, 8, same="ward", among=OLD["dose"] > 0, show="ward")
    shares = found.summary["observed"][1::2]
    for row, order, share in zip(NEW.itertuples(), ranked(by_patient, NEW), shares, strict=True):
        near = OLD.iloc[order].query("ward == @row.ward and dose > 0").drop_duplicates("patient")
        own = found.cases[found.cases["query_id"] == row.visit]
        assert own["neighbor_id"].tolist() == near["visit"][:8].tolist()
        assert set(own["ward"]) == {row.ward} and share == near["died"][:8].mean()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("kind", "target"), [(nw.MetricClassifier, "died"), (nw.MetricRegressor, "stay")]
)
def test_a_filter_that_leaves_too_few_cases_is_named_and_no_case_is_made_up(kind, target):
    few = [*OLD.index[OLD["ward"] == "east"][:4], OLD.index[OLD["ward"] == "west"][0]]
    rows = NEW[:3].assign(ward=["east", "west", "north"])
    with pytest.warns(nw.NearwiseWarning, match="too few cases.*filter"):
        found = quick(OLD[target], kind).cohort(rows, 20, same="ward", among=few)
    lines = found.summary.groupby("query_id").tail(1)
    assert lines["n_cases"].tolist() == [4, 1, 0] and not lines["agrees"].iloc[2]
    expected = OLD[target][few[:4]].mean(), OLD[target][few[4]], np.nan
    np.testing.assert_allclose(lines["observed"], expected)
    doses = found.columns.query("column == 'dose'")["cohort"]
    np.testing.assert_allclose(doses, [OLD["dose"][few[:4]].mean(), OLD["dose"][few[4]], np.nan])
    assert found.sentences()[2].startswith("No case")
    assert not re.search(r"\bnan\b|\b1 cases", " ".join(found.sentences()))


@pytest.mark.parametrize(
    ("asked", "error", "message"),
    [
        ({"n_cases": 51}, ValueError, "51 is more than the 50 cases.*smaller n_cases"),
        ({"n_cases": 0}, ValueError, "n_cases"),
        ({"n_cases": 2.5}, ValueError, "n_cases"),
        ({"coverage": 90}, ValueError, "coverage"),
        ({"sane": "ward"}, TypeError, "'sane'"),
        ({"same": "colour"}, ValueError, "'colour'"),
    ],
)
def test_refusals_name_the_cause(by_patient, asked, error, message):
    with pytest.raises(error, match=message):
        by_patient.cohort(NEW, **asked)


@pytest.mark.filterwarnings("ignore::nearwise.NearwiseWarning")
@pytest.mark.parametrize(("metric", "size"), [(None, 290), (None, 1200), (nw.Covariance(), 290)])
def test_tied_cases_do_not_come_in_the_order_of_a_table_sorted_by_outcome(metric, size):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"smokes": rng.random(size) < 0.5, "old": rng.random(size) < 0.1})
    y = np.sort(rng.random(size) < 0.5)
    model = nw.MetricClassifier(metric, random_state=0).fit(X, y)
    rows = pd.DataFrame({"smokes": [False, True], "old": False})
    for filters in {}, {"same": "smokes"}:  # by the table's order, every share would be 0 or 1
        shares = model.cohort(rows, 40, **filters).summary["observed"]
        np.testing.assert_allclose(shares, 0.5, atol=0.25)


@pytest.mark.filterwarnings("ignore::nearwise.NearwiseWarning")
def test_intervals_on_coin_flips_hold_one_half():
    """One table's cohorts overlap, so its share varies by 0.13 under any distance. Hence many."""
    held = []
    for (n_columns, n_levels), seed in product([(8, 0), (30, 0), (3, 60)], range(8)):
        rng = np.random.default_rng(seed)
        X, y = pd.DataFrame(rng.normal(size=(450, n_columns))), rng.integers(2, size=250)
        if n_levels:
            X[n_columns] = [f"level {own}" for own in rng.integers(n_levels, size=450)]
        model = nw.MetricClassifier(random_state=0).fit(X[:250].add_prefix("x"), y)
        summary = model.cohort(X[250:].add_prefix("x")).summary
        held.append(np.mean((summary["lower"] <= 0.5) & (summary["upper"] >= 0.5)))
    assert np.mean(held) >= 0.85


def test_columns_set_a_row_beside_its_cohort_and_all_cases(by_patient):
    rows = NEW.copy()
    found = by_patient.cohort(rows, 15)
    rows["dose"] = 0.0  # the columns are worked out later, of the table as it was
    lines = found.columns.set_index(["query_id", "column"])
    assert len(lines) == 27
    for _, row in NEW.iterrows():
        near = OLD[OLD["visit"].isin(found.cases.query("query_id == @row.visit")["neighbor_id"])]
        for name in "dose", "weight":
            line, mean = lines.loc[row["visit"], name], near[name].mean()
            expected = row[name], mean, OLD[name].mean(), (row[name] - mean) / OLD[name].std()
            figures = line[["value", "cohort", "all_cases", "difference"]].astype(float)
            np.testing.assert_allclose(figures, expected, atol=1e-5)
        line = lines.loc[row["visit"], "ward"]
        assert (line["value"], line["statistic"]) == (row["ward"], "share")
        expected = [(own["ward"] == row["ward"]).mean() for own in (near, OLD)]
        assert [line["cohort"], line["all_cases"]] == pytest.approx(expected)


def test_several_targets_have_a_line_each():
    numbers, labels = OLD[["stay", "dose"]], OLD[["died"]].assign(slow=1 * (OLD["stay"] > 11))
    for kind, Y in (nw.MetricRegressor, numbers), (nw.MetricClassifier, labels):
        model = quick(Y, kind)
        found = model.cohort(NEW, 10)
        expected = Y.to_numpy()[ranked(model, NEW)[:, :10]].mean(axis=1)
        np.testing.assert_allclose(found.summary["observed"], expected.ravel())
        assert found.summary["outcome"].tolist() == list(Y) * 9
        assert all(name in found.sentences()[0] for name in Y)


def test_cases_count_equally_whatever_their_weights_and_rows_without_outcomes_are_none():
    y, weight = OLD["stay"].where(OLD.index % 4 > 0), 1.0 + OLD.index % 5
    found = quick(y, nw.MetricRegressor, sample_weight=weight).cohort(NEW, 30)
    values = y[found.cases["neighbor_id"]].to_numpy().reshape(9, 30)
    assert np.isfinite(values).all()
    np.testing.assert_allclose(found.summary["observed"], values.mean(axis=1))


def test_explain_lists_the_cohort_after_cases_are_removed():
    model = quick(OLD["died"]).remove_cases(range(12, 150))
    listed = model.explain(NEW, None).positions
    assert listed.ravel().tolist() == model.cohort(NEW).cases["neighbor_id"].tolist()


def test_a_sentence_reads_out_the_summary(by_patient):
    found = by_patient.cohort(NEW[:1], 25)
    line = found.summary.iloc[1]
    assert found.sentences() == [
        f"Of these 25 patients like yours, {line.observed:.0%} died ({line.lower:.0%} to "
        f"{line.upper:.0%}). The model says {line.predicted:.0%}"
        f"{'' if line.agrees else ', which lies outside that'}."
    ]
    several = by_patient.cohort(NEW[:2], 25).sentences()
    assert [text.split(",")[0].split()[-1] for text in several] == NEW["visit"][:2].tolist()


def test_a_sentence_says_when_the_cases_disagree(by_patient):
    row = NEW[:1].assign(dose=-1.5)
    (text,) = by_patient.cohort(row, 10, among=OLD["died"] == 1).sentences()
    assert "100% died" in text and text.endswith("outside that.")


@pytest.mark.parametrize(
    ("name", "classes", "words"),
    [
        ("diabetes", ["no", "yes"], "had diabetes"),
        ("status", ["alive", "dead"], "died"),
        ("readmitted", [False, True], "were readmitted"),
        ("grade", ["low", "high"], "had grade 'high'"),  # the rarer
        ("status", pd.CategoricalDtype(["well", "dead"], ordered=True), "died"),
    ],
)
def test_a_sentence_speaks_of_the_event(name, classes, words):
    is_ordered = isinstance(classes, pd.CategoricalDtype)
    y = pd.Series(np.array(classes.categories if is_ordered else classes)[OLD["died"]], name=name)
    model = quick(y.astype(classes) if is_ordered else y)
    share = OLD["died"][ranked(model, NEW[:1])[0, :20]].mean()
    assert f"20 cases like yours, {share:.0%} {words} (" in model.cohort(NEW[:1], 20).sentences()[0]


@pytest.mark.parametrize(("start", "unit"), [(0, 1), (0, 1e-4), (0, 1e6), (36, 0.01), (2000, 0.1)])
def test_a_sentences_numbers_are_fine_enough_to_show_the_interval(start, unit):
    found = quick(start + unit * OLD["stay"], nw.MetricRegressor).cohort(NEW[:1], 20)
    (text,), line = found.sentences(), found.summary.iloc[0]
    assert text.startswith("Of these 20 cases like yours, the mean stay was ")
    said = [float(own.replace(",", "")) for own in re.findall(r"\d[\d,]*(?:\.\d+)?", text)[1:]]
    names = ["observed", "lower", "upper", "lower_quartile", "upper_quartile", "predicted"]
    np.testing.assert_allclose(said, line[names].astype(float), atol=(line.upper - line.lower) / 10)
