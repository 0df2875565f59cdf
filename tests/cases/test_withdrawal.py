"""Removing and replacing cases: the answers are those of the rest, and the file holds no trace."""

import copy
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.frozen import FrozenEstimator

import nearwise as nw

GONE, N_ROWS = 17, 120
CELLS = {"age": 77.123456789, "dose": 0.987654321, "town": "Ultima Thule"}


def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(55, 7, N_ROWS), "dose": rng.normal(size=N_ROWS)})
    X["town"] = rng.choice(["east", "west", "north"], N_ROWS)
    X.loc[GONE] = CELLS
    y = X["dose"] + X["age"] / 10 + rng.normal(0, 0.3, N_ROWS)
    told = {
        "ids": [f"case-{row}-x" for row in range(N_ROWS)],
        "groups": [f"family-{row}-x" for row in range(N_ROWS)],
        "dates": np.arange(N_ROWS) + 0.123456,
        "show": pd.DataFrame({"note": [f"note-{row}-x" for row in range(N_ROWS)]}),
    }
    return X, y, told


def traces(model, path, numbers, points=()):
    """What the saved file holds of the marked row: words, these numbers, or rows like these."""
    nw.save(model, path)
    with zipfile.ZipFile(path) as archive:
        text = archive.read("model.json").decode()
        arrays = [np.load(io.BytesIO(archive.read(name))) for name in archive.namelist()[1:]]
    text += " ".join(str(array.tolist()) for array in arrays if array.dtype.kind == "U")
    floats = [array for array in arrays if array.dtype.kind == "f"]
    found = [word for word in (f"-{GONE}-x", CELLS["town"], *map(str, numbers)) if word in text]
    found += [n for n in numbers if any((a == a.dtype.type(n)).any() for a in floats)]
    for point in points:
        alike = (a for a in floats if a.shape[1:] == point.shape and len(point) > 1)
        found += ["place" for a in alike if np.isclose(a, point, 1e-5, 0).all(axis=1).any()]
    return found


@pytest.mark.parametrize("kind", [nw.MetricRegressor, nw.MetricClassifier, nw.MetricNeighbors])
def test_the_file_holds_nothing_of_a_removed_row(kind, tmp_path):
    X, y, told = table()
    numbers = [CELLS["age"], CELLS["dose"], told["dates"][GONE]]
    numbers += [] if kind is nw.MetricClassifier else [y[GONE]]
    model = kind(random_state=0).fit(X, y > 5.5 if kind is nw.MetricClassifier else y, **told)
    row = model.encoder_.transform(X[GONE : GONE + 1])
    points = [model.case_points()[GONE], model.transform(X)[GONE], row[0]]
    assert {*numbers, "place", CELLS["town"]} <= {*traces(model, tmp_path / "m", numbers, points)}
    before = model.kneighbors(X[:9], 6)[1]
    assert model.remove_cases(ids=[f"case-{GONE}-x"]) is model
    assert not traces(model, tmp_path / "m", numbers, points)
    after = nw.load(tmp_path / "m").kneighbors(X[:9], 5)[1]
    assert after.tolist() == [own[own != GONE][:5].tolist() for own in before]
    assert (model.kneighbors()[1][GONE] == -1).all()


def test_the_file_holds_nothing_of_a_removed_time(tmp_path):
    X, y, told = table()
    model = nw.MetricSurvival(random_state=0).fit(X, {"time": y, "event": X["age"] > 50}, **told)
    numbers, points = [CELLS["age"], CELLS["dose"], y[GONE]], [model.case_points()[GONE]]
    assert {*numbers, "place"} <= {*traces(model, tmp_path / "m", numbers, points)}
    assert not traces(model.remove_cases([f"case-{GONE}-x"]), tmp_path / "m", numbers, points)


@pytest.mark.parametrize("kind", [nw.MetricRegressor, nw.MetricNeighbors])
def test_the_file_holds_nothing_of_a_row_of_weight_zero(kind, tmp_path):
    X, y, told = table()
    weight = 1.0 * (np.arange(N_ROWS) != GONE)
    model = kind(nw.AutoMetric(linear=True), random_state=0).fit(X, y, sample_weight=weight, **told)
    numbers = [CELLS["age"], CELLS["dose"], y[GONE]]
    assert not traces(model, tmp_path / "m", numbers)
    with pytest.warns(nw.NearwiseWarning, match="not seen"):
        model.add_cases(X[15:20], y[15:20], weight[15:20], ids=told["ids"][15:20])
    assert not traces(model, tmp_path / "m", numbers) and len(model.positions_) == N_ROWS + 3


@pytest.mark.parametrize("settings", [{}, {"n_neighbors": 3}])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_removing_what_was_added_restores_the_answers(settings, form):
    X, y, _ = table()
    X = X[["age", "dose"]].to_numpy()
    model = nw.MetricRegressor(nw.Covariance(), random_state=0, **settings).fit(
        form(X[:80]), y[:80]
    )
    grown = copy.deepcopy(model).add_cases(form(X[80:]), y[80:])
    assert not np.allclose(grown.predict(X), model.predict(X))
    grown.remove_cases(np.arange(80, N_ROWS))
    np.testing.assert_allclose(grown.predict_interval(X), model.predict_interval(X), rtol=1e-6)
    assert not grown.cases_.rows[80:].sum()


@pytest.mark.parametrize("most", [-3.0, 0.5])
def test_explanations_still_add_up_when_cells_shrink_or_run_dry(most, monkeypatch):
    monkeypatch.setattr("nearwise._ensemble.settings.Settings.cell_size", 100)
    X = np.random.default_rng(0).normal(size=(700, 2)) * [2, 1]
    model = nw.MetricRegressor(nw.Covariance(), random_state=0).fit(X, X.sum(axis=1))
    gone = np.flatnonzero(X[:, 0] < most)
    parts = model.remove_cases(gone).explain(X[:30], None)
    assert not np.isin(parts.positions, gone).any()
    np.testing.assert_allclose(parts.baseline + parts.contributions.sum(1), parts.score, atol=1e-6)


def test_a_correction_replaces_its_id_and_a_group_goes_whole():
    X, y, _ = table()
    ids = np.arange(N_ROWS) + 2**60
    model = nw.MetricRegressor(nw.Covariance(), n_neighbors=1, random_state=0)
    model.fit(X, y, ids=ids, groups=np.arange(N_ROWS) // 3)
    model.add_cases(X[GONE : GONE + 1], [4.0], ids=ids[[GONE]], replace=True)
    assert model.predict(X[GONE : GONE + 1]) == pytest.approx(4.0)
    assert model.similar_cases(X[GONE : GONE + 1], 1)["neighbor_id"].tolist() == [ids[GONE]]
    model.remove_cases(groups=["0"])
    assert set(range(N_ROWS + 1)) - set(model.positions_) == {0, 1, 2, GONE}


def test_a_mistake_removes_nothing():
    X, y, told = table()
    model = nw.MetricNeighbors().fit(X, ids=told["ids"]).remove_cases("case-0-x")
    for ids, message in (
        (["case-1-x", "nobody"], "no ID 'nobody'"),
        (["case-0-x"], "no ID"),
        (told["ids"][2:], "Fewer than two"),
        (None, "Name the cases"),
    ):
        with pytest.raises(ValueError, match=message):
            model.remove_cases(ids)
    with pytest.raises(ValueError, match="needs ids"):
        model.add_cases(X, y, replace=True)
    assert len(model.positions_) == N_ROWS - 1


def test_what_a_removal_cannot_reach_is_said():
    X, y, _ = table()
    labels = np.where(np.arange(N_ROWS) < 2, "rare", np.where(y > 5.5, "high", "low"))
    for metric, message in (
        (nw.KernelMetric(nw.Covariance(), random_state=0), "landmarks"),
        (FrozenEstimator(nw.AutoMetric().fit(X)), "frozen"),
    ):
        with pytest.warns(nw.NearwiseWarning, match=message):
            nw.MetricNeighbors(metric).fit(X).remove_cases([0])
    model = nw.MetricClassifier(nw.Covariance(), random_state=0).fit(X, pd.factorize(labels)[0])
    with pytest.warns(nw.NearwiseWarning, match="class '0'"):
        assert 0 not in model.remove_cases([0, 1]).predict(X)


@pytest.mark.parametrize("kind", [nw.MetricClassifier, nw.MetricNeighbors])
def test_a_class_that_only_a_removed_row_had_loses_its_name(kind, tmp_path):
    X, y, told = table()
    labels = np.where(np.arange(N_ROWS) == GONE, f"illness-{GONE}-x", np.where(y > 5.5, "hi", "lo"))
    model = kind(random_state=0).fit(X, labels, **told).remove_cases([f"case-{GONE}-x"])
    assert not traces(model, tmp_path / "m", [])
    assert set(nw.load(tmp_path / "m").similar_cases(X[:GONE])["outcome"]) == {"hi", "lo"}


def test_approximate_search_forgets_too():
    X = np.random.default_rng(0).normal(size=(2000, 4))
    finder = nw.MetricNeighbors(search="approximate", random_state=0).fit(X)
    found = finder.remove_cases(np.arange(10)).kneighbors(X[:50], 1)[1][:, 0]
    assert finder.search_ == "approximate" and found.min() >= 10
    assert found[10:].tolist() == list(range(10, 50))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("patient_id", np.arange(1, 31)),
        ("CustomerNo", [f"{row // 2:03}" for row in range(30)]),
        ("number", np.arange(30)[::-1]),
        ("index of the frame", np.arange(1, 31)),
    ],
)
@pytest.mark.filterwarnings("ignore::nearwise.NearwiseWarning")
def test_a_position_is_never_taken_for_an_id_that_the_table_had(name, cells):
    X = table()[0][:30].assign(**{name: cells})
    model = nw.MetricNeighbors(ignore=[name] if name in ("patient_id", "CustomerNo") else None)
    model.fit(X.set_index(name) if name.startswith("index") else X)
    with pytest.raises(ValueError, match=f"not by '{name}'"):
        model.remove_cases([3])
    assert 3 not in model.remove_cases([3], by_position=True).positions_


@pytest.mark.parametrize("cells", [np.arange(30), np.arange(30) + 70_000])
@pytest.mark.filterwarnings("ignore::nearwise.NearwiseWarning")
def test_positions_serve_where_no_id_could_be_taken_for_one(cells):
    X = table()[0][:30].assign(patient_id=cells)
    model = nw.MetricNeighbors().fit(X).remove_cases([3])
    assert 3 not in model.positions_
    with pytest.raises(ValueError, match="'5' would name an older row"):
        model.add_cases(X[:1], ids=[5])


def test_a_group_that_was_found_takes_its_added_rows_with_it():
    X = table()[0].assign(patient_id=[f"p{row // 4}" for row in range(N_ROWS)])
    y = np.arange(N_ROWS) // 4 % 2
    with pytest.warns(nw.NearwiseWarning, match="is the group"):
        model = nw.MetricClassifier(nw.LFDA(), random_state=0).fit(X, y)
    model.add_cases(X[:1], y[:1]).remove_cases(groups=["p0"])
    assert model.positions_.tolist() == list(range(4, N_ROWS))
