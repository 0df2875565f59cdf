import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator

import nearwise as nw
from nearwise._math.forecasts import Forecast
from nearwise._report.dots import pooled
from nearwise._report.sections.errors import calibration_curve
from nearwise._report.sections.influence import couplings


def table(n_rows=60):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(n_rows, 3)), columns=list("abc"))
    return X, np.where(X.a + X.b > 0, "high", "low")


def classifier(X, y, **told):
    return nw.MetricClassifier(nw.LFDA(), rule="vote", random_state=0).fit(X, y, **told)


def test_similar_cases_are_the_models_nearest_outside_the_rows_group(report):
    X, y = table()
    groups = np.arange(len(X)) // 3
    model = classifier(X, y, groups=groups)
    page, points = report(model, X, y), np.asarray(model.transform(X))
    heads = [row[1:] for row in page.rows["examples"] if not row[0]]
    assert len(heads) >= 3 and "Rows of one group were never on both sides" in page.text
    for head in heads:
        own, nearest = (int(cell.split()[1]) for cell in head[:2])
        distances = np.linalg.norm(points - points[own], axis=1)
        assert nearest == np.where(groups == groups[own], np.inf, distances).argmin()


def test_a_model_that_learned_nothing_is_not_praised(report):
    X, y = table(120)
    y = np.random.default_rng(1).permutation(y)
    assert "better than" not in report(classifier(X, y), X, y).sections["summary"]


def test_the_size_does_not_follow_the_rows(report):
    X, y = table(20_000)
    assert report(classifier(X, y), X, y).path.stat().st_size < 500_000


def test_the_same_seed_gives_the_same_page_after_saving(report, tmp_path):
    X, y = table()
    nw.save(model := classifier(X, y), tmp_path / "model.nw")
    first = report(model, X, y).path.read_bytes()
    assert report(nw.load(tmp_path / "model.nw"), X, y).path.read_bytes() == first


@pytest.mark.filterwarnings("ignore::nearwise.NearwiseWarning")
def test_warnings_are_shown_and_their_cells_can_be_hidden(report):
    X, y = table()
    X["c"] = X.c.round(2).astype(str).mask(X.index == 7, "see Ann Smith")
    model = classifier(X, y)
    assert "Ann Smith" in report(model, X, y).sections["warnings"]
    bare = report(model, X, y, rows=False)
    assert "'c'" in bare.sections["warnings"] and "Ann Smith" not in bare.text


@pytest.mark.filterwarnings("ignore::nearwise.NearwiseWarning")
@pytest.mark.parametrize("told", ["groups", "ids"])
def test_a_page_without_rows_names_no_one_patient_of_many_visits(report, told):
    patient = np.r_[np.zeros(30, int), np.repeat(np.arange(1, 41), 3)]
    X, y = table(len(patient))
    X["town"] = np.where(patient == 0, "Lonelyville", np.where(patient % 2, "east", "west"))
    X["height"] = np.where(patient == 0, 213, 150 + patient)
    y = np.where(patient == 0, "porphyria", y)
    model = classifier(X, y, **{told: patient})
    full, bare = report(model, X, y), report(model, X, y, rows=False)
    for secret in ("Lonelyville", "porphyria", "213"):
        assert secret in full.text and secret not in bare.text
    assert "east" in bare.text and "recall of high" in bare.text


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_rare_event_leads_throughout(report, class_weight):
    X, _ = table(800)
    y = np.where(np.random.default_rng(1).random(800) < 0.02 * np.exp(1.2 * X.a), "died", "lived")
    page = report(classifier(X, y).set_params(class_weight=class_weight), X, y)
    assert "of those that are “died”" in page.sections["summary"]
    assert "The probability of “died”" in page.text and "of “lived”" not in page.text
    assert all(row[1] != "died" for row in page.rows.get("mistakes", []))
    assert "The highest risks" in page.sections["examples"]
    if class_weight:
        weighted, died, lived = (
            np.array([float(cell.split("%")[0]) for cell in page.row("scores", name)])
            for name in ("weighted accuracy", "recall of died", "recall of lived")
        )
        np.testing.assert_allclose(weighted, (died + lived) / 2, atol=0.11)
        assert weighted[:3].min() > 55 and weighted[3] == 50  # the linear model is weighted too


def _awkward_cases():
    X, y = table()
    numbers = pd.DataFrame({"sum": X.a + X.b, "c": X.c})
    times = pd.DataFrame({"time": np.exp(X.a - 2 * X.c[::-1].to_numpy()) / 9, "event": X.b > -0.5})
    vote = {"rule": "vote", "random_state": 0}
    ends = np.arange(60).reshape(-1, 2)
    same = y[ends[:, 0]] == y[ends[:, 1]]
    pairs = {"pairs": nw.Pairs(ends[same], ends[~same], n_rows=60)}
    dated = X.assign(day=pd.date_range("2020-01-01", periods=60))
    frozen = FrozenEstimator(nw.LFDA().fit(X.to_numpy(), y))
    predictor = nw.MetricClassifier(nw.LFDA(), **vote)
    return {
        "too few rows": (predictor, X[:8], y[:8], {}, "no held-out score"),
        "one column": (predictor, X[["a"]], y, {}, "1 column of numbers"),
        "sparse": (predictor, sparse.csr_array(X.to_numpy()), y, {}, "3 columns of numbers"),
        "dates": (predictor, dated, y, {}, "2020-01-01 to 2020-02-29"),
        "many classes": (predictor, X, np.arange(60) % 10, {}, "The commonest mistakes"),
        "weights": (predictor, X, y, {"sample_weight": np.arange(60) % 3}, "40 rows in"),
        "frozen": (nw.MetricClassifier(frozen, **vote), X.to_numpy(), y, {}, "was frozen"),
        "labels": (nw.MetricClassifier(nw.NCA(), **vote), X, numbers > 0, {}, "recall of sum"),
        "targets": (nw.MetricRegressor(nw.NCA(), **vote), X, numbers, {}, "RMSE of c"),
        "times": (nw.MetricSurvival(nw.NCA(), random_state=0), X, times, {}, "number at risk"),
        "unsupervised": (nw.MetricNeighbors(nw.Covariance()), X, None, {}, "Which rows are"),
        "pair classifier": (nw.PairClassifier(metric=nw.Xing()), X, None, pairs, "pairs apart"),
        "search": (nw.AutoMetric(task="search"), *table(400), {}, "by raw cosine"),
        "bare default": (nw.AutoMetric(linear=True), X, y, {}, "Which columns count"),
    }


@pytest.mark.filterwarnings("ignore::nearwise.NearwiseWarning")
@pytest.mark.parametrize("case", _awkward_cases())
def test_every_kind_of_model_and_table(report, case):
    model, X, y, told, expected = _awkward_cases()[case]
    page = report(model.fit(X, y, **told), X, y, **told)
    assert expected in page.text and not re.search(r"\b(nan|None|inf)\b", page.text)


def test_mistakes_say_what_to_do_and_leave_no_file(tmp_path):
    X, y = table()
    model, path = classifier(X, y), tmp_path / "report.html"
    for given, message in [
        ((model, X, y), "The file comes second"),
        ((model, path, X), "needs X and y"),
        ((model, path, X[::-1], y[::-1]), "the table that the model was fitted on"),
        ((model, path, X[:30], y[:30]), "the table that the model was fitted on"),
        ((model, path, X, y[:30]), "30"),
        ((nw.LFDA().fit(X, y), path, X, y), "no report of LFDA"),
    ]:
        with pytest.raises(ValueError, match=message):
            nw.report(*given)
    with pytest.raises(ValueError, match="60 names"):
        nw.report(model, path, X, y, ids=["a"])
    with pytest.raises(NotFittedError):
        nw.report(nw.MetricClassifier(), path, X, y)
    assert not list(tmp_path.iterdir())


def test_the_calibration_curve_finds_a_known_distortion():
    rng = np.random.default_rng(0)
    said = rng.random(50_000)
    rows, happened = np.arange(len(said)), rng.random(len(said)) < said**2
    curve = calibration_curve(Forecast(said, happened, np.ones(len(said))), rows, rows)
    assert len(curve) == 10
    np.testing.assert_allclose(curve[:, 1], curve[:, 0] ** 2, atol=0.02)


@pytest.mark.parametrize("sign", [1, -1])
def test_columns_act_together_where_the_matrix_joins_them(sign):
    rows, L = table(200)[0].to_numpy(), np.array([[1, sign, 0], [0, 0, 1.0]])
    first, *rest = couplings(lambda Z: Z @ L.T, rows, np.arange(3), [0, 1, 2])
    gaps = np.roll(rows, 1, axis=0) - rows
    assert (first.first, first.second, first.direction) == (0, 1, pytest.approx(sign))
    assert first.size == pytest.approx(2 * np.abs(gaps[:, 0] * gaps[:, 1]).mean())
    assert all(other.strength < 1e-6 for other in rest)


def test_a_pooled_dot_is_the_mean_of_five_rows_or_more_of_one_kind():
    kinds = np.repeat([0, 1, 2], [40, 9, 4])
    places = np.random.default_rng(0).normal(size=(len(kinds), 2))
    means, sorts = pooled(np.column_stack([places, np.eye(len(kinds))]), kinds)
    members = means[:, 2:] > 0
    assert members.sum(axis=1).min() >= 5
    assert members.sum(axis=0).tolist() == [1] * 49 + [0] * 4
    assert all(set(kinds[rows]) == {sort} for rows, sort in zip(members, sorts, strict=True))
