"""Choosing among the cases, against brute force; and dicts as tables."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import nearwise as nw

pytestmark = pytest.mark.filterwarnings("ignore:There are too few cases")
COLUMNS = ["age", "dose", "sex", "ward", "stage"]


def visits(n_rows, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"age": rng.normal(60, 9, n_rows), "dose": rng.normal(size=n_rows)})
    table["sex"] = rng.choice(["f", "m", None], n_rows, p=[0.45, 0.45, 0.1])
    table["ward"] = rng.choice(["east", "west", "north"], n_rows)
    table["stage"] = rng.choice([1, 2, 3, np.nan], n_rows)
    table["seen"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(50, size=n_rows), "D")
    table["patient"] = rng.integers(60, size=n_rows)
    return table.assign(ill=table["dose"] + rng.normal(0, 0.3, n_rows) > 0)


OLD, NEW = visits(300, 0), visits(40, 1)


def fitted(**told):
    model = nw.MetricClassifier(nw.LFDA(), n_neighbors=5, random_state=0)
    return model.fit(OLD[COLUMNS], OLD["ill"], dates=OLD["seen"], show=OLD[["seen"]], **told)


def pairs(name, compare=np.equal):
    known = NEW[name].notna().to_numpy()[:, None] & OLD[name].notna().to_numpy()
    return compare(NEW[name].to_numpy()[:, None], OLD[name].to_numpy()) & known


def brute_force(model, allowed, k, groups=None):
    distances = cdist(model.transform(NEW), model.transform(OLD))
    lines = []
    for query, own in enumerate(np.broadcast_to(allowed, distances.shape)):
        order = pd.Series([case for case in distances[query].argsort() if own[case]], dtype=int)
        order = order if groups is None else order[~groups[order].duplicated().to_numpy()]
        lines += [[query, case] for case in order[:k]]
    return lines


CHOICES = [
    ({"same": "SEX"}, pairs("sex")),
    ({"same": ["ward", "stage"]}, pairs("ward") & pairs("stage")),
    ({"same": ["seen"]}, pairs("seen")),
    ({"before": "seen"}, pairs("seen", np.greater)),
    ({"before": NEW["seen"].astype(str), "same": "sex"}, pairs("seen", np.greater) & pairs("sex")),
    ({"among": np.arange(0, 300, 7)}, np.arange(300) % 7 == 0),
    ({"among": OLD["ill"]}, OLD["ill"]),
    ({"among": {"ward": ["East", "west"], "stage": "2"}}, OLD.eval("ward != 'north' & stage == 2")),
]


@pytest.mark.parametrize("keeps_cells", [True, False])
@pytest.mark.parametrize(("chosen", "allowed"), CHOICES)
def test_the_chosen_cases_are_those_of_brute_force(chosen, allowed, keeps_cells, monkeypatch):
    if not keeps_cells:
        monkeypatch.setattr("nearwise._cases.records.MOST_CELLS", 0)
    model = fitted()
    lines = model.similar_cases(NEW, 6, **chosen)
    assert lines[["query_id", "neighbor_id"]].to_numpy().tolist() == brute_force(model, allowed, 6)


def test_a_choice_respects_groups():
    model = fitted(groups=OLD["patient"])
    lines = model.similar_cases(NEW, 9, groups=NEW["patient"], same="ward", before="seen")
    allowed = pairs("ward") & pairs("seen", np.greater) & ~pairs("patient")
    expected = brute_force(model, allowed, 9, OLD["patient"])
    assert lines[["query_id", "neighbor_id"]].to_numpy().tolist() == expected


def test_an_arrays_columns_go_by_position():
    X = OLD[["dose", "stage"]].fillna(0).to_numpy()
    lines = nw.MetricNeighbors().fit(X).similar_cases(X[:9], 80, same=[1])
    assert (X[lines["query_id"], 1] == X[lines["neighbor_id"], 1]).all() and len(lines) > 500


def test_an_emphasized_column_has_its_share_of_the_distance():
    model = fitted()
    lines = model.similar_cases(OLD, 300, emphasize={"age": 0.3})
    learned = cdist(model.transform(OLD), model.transform(OLD), "sqeuclidean")
    by_age = cdist(OLD[["age"]], OLD[["age"]], "sqeuclidean")
    expected = 0.7 * learned + 0.3 * by_age * learned.mean() / by_age.mean()
    np.testing.assert_allclose(lines["distance"] ** 2, np.sort(expected).ravel(), atol=1e-8)


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        ({"same": "patient"}, "no column 'patient'.*show="),
        ({"before": "ward"}, "dates or numbers"),
        ({"before": [1, 2]}, "hold 40 dates"),
        ({"among": [True]}, "hold 300"),
        ({"emphasize": {"age": 0.6, "sex": 0.4}}, "less than 1"),
    ],
)
def test_a_choice_that_cannot_be_made_is_refused(chosen, message):
    with pytest.raises(ValueError, match=message):
        fitted().similar_cases(NEW, **chosen)


def test_dicts_are_tables():
    old, new = OLD[COLUMNS], NEW[COLUMNS]
    model = nw.MetricClassifier(nw.LFDA(), random_state=0).fit(old.to_dict("records"), OLD["ill"])
    expected = model.__sklearn_clone__().fit(old, OLD["ill"]).predict_proba(new)
    rows = [row.dropna().to_dict() for _, row in new.iterrows()]
    for form in rows, new.to_dict("list"):
        np.testing.assert_allclose(model.predict_proba(form), expected)
    row = new.astype(object).where(new.notna(), None).iloc[0].to_dict()
    np.testing.assert_allclose(model.predict_proba(row), expected[:1])
    assert len(model.similar_cases(row, 2, same="ward", show="age")) == 2
    with pytest.raises(ValueError, match="lacks the column 'dose'"):
        model.predict({name: cell for name, cell in row.items() if name != "dose"})


def test_one_model_serves_many_threads():
    model = nw.MetricRegressor(nw.Covariance(), random_state=0).fit(OLD[COLUMNS], 1.0 * OLD["ill"])

    def answer(row):
        lines = model.similar_cases(row, 2, same="ward")
        return [*model.predict_interval(row)[0], *model.explain(row).weights[0], *lines["distance"]]

    rows = NEW.to_dict("records")
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(answer, rows)) == list(map(answer, rows))
