"""The approximate index against exact search, and its life in a model."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

import nearwise as nw
from nearwise._search import index as index_module
from nearwise._search.exact import nearest_of
from nearwise._search.index import Index


def blobs(n_rows, width=12, spread=3.0, seed=0):
    centres = spread * np.random.default_rng(99).normal(size=(30, width))
    rng = np.random.default_rng(seed)
    return centres[rng.integers(30, size=n_rows)] + rng.normal(size=(n_rows, width))


def build(points, search="approximate", n_jobs=None):
    return Index(points, search=search, rng=np.random.default_rng(0), n_jobs=n_jobs)


def recall(index, queries, k):
    truth = NearestNeighbors().fit(index.points).kneighbors(queries, k, return_distance=False)
    distances, found = index.nearest(queries, k)
    gaps = index.points[found] - queries[:, None]
    np.testing.assert_allclose(distances, np.linalg.norm(gaps, axis=2), rtol=1e-5)
    return np.mean([len(set(a) & set(b)) for a, b in zip(truth, found, strict=True)]) / k


@pytest.fixture(scope="module")
def index():
    return build(blobs(6000))


@pytest.mark.parametrize("k", [1, 10, 40, 128, 500])
def test_new_queries_reach_the_recall_that_is_stated(index, k):
    assert index.kind == "approximate"
    assert 0.95 <= index.recall < 1
    assert recall(index, blobs(300, seed=1), k) >= 0.94


@pytest.mark.parametrize(
    ("width", "spread", "offset"), [(3, 3, 0), (70, 1, 0), (12, 30, 0), (12, 1000, 0), (12, 3, 1e7)]
)
def test_narrow_wide_tight_and_distant_rows(width, spread, offset):
    index = build(blobs(4000, width, spread) + offset)
    assert index.kind == "approximate"
    assert recall(index, blobs(200, width, spread, seed=1) + offset, 10) >= 0.94


@pytest.mark.parametrize("n_rows", [1, 2, 9, 150])
def test_a_few_rows_can_all_be_found(n_rows):
    assert recall(build(blobs(n_rows)), blobs(5, seed=1), n_rows) == 1


@pytest.mark.parametrize(("n_cells", "count"), [(1, 500), (2, 7), (9, 64)])
def test_rounded_cells_give_the_nearest_rows_of_the_nearest_cells(index, n_cells, count):
    from nearwise._search.rounded import RoundedRows

    cells, queries = index.cells, blobs(37, seed=4)
    visited = cdist(queries, cells.centroids).argsort()[:, :n_cells]
    rounded = RoundedRows(index.points, np.zeros(12), 1, cells.cell_of_row, len(cells.centroids))
    found = nearest_of(*rounded.candidates(queries, count + 4, visited)[:2], count, None)[0]
    truth = cdist(queries, index.points)
    truth[(cells.cell_of_row != visited[..., None]).all(axis=1)] = np.inf
    np.testing.assert_allclose(found, np.sort(truth)[:, :count])


def test_identical_rows():
    distances, found = build(np.ones((500, 3))).nearest(np.ones((2, 3)), 4)
    assert not distances.any()
    assert (found >= 0).all()


def test_a_query_never_finds_its_group_even_where_that_fills_its_cells(index):
    groups = (index.points[:, 0] > 0).astype(int)
    barred = groups[:50], groups
    distances, found = index.nearest(index.points[:50], 5, groups=barred)
    assert (groups[found] != groups[:50, None]).all()
    truth = build(index.points, "exact").nearest(index.points[:50], 5, groups=barred)[0]
    assert (distances <= truth[:, -1:] + 1e-9).mean() > 0.9


def test_threads_do_not_change_the_index(index):
    queries = blobs(1100, seed=1)
    again = build(index.points, n_jobs=3).nearest(queries, 10, n_jobs=3)
    np.testing.assert_array_equal(again, index.nearest(queries, 10, n_jobs=1))


def test_added_rows_are_found_and_the_old_index_is_unchanged(index):
    new = blobs(2000, seed=2) + 2
    larger = index.extended(new)
    assert len(index.points) == len(index.cells.cell_of_row) == 6000
    assert larger.measured_rows == 8000
    assert (larger.nearest(new[:200], 1)[1][:, 0] == 6000 + np.arange(200)).mean() > 0.98
    assert recall(larger, blobs(200, seed=3) + 2, 10) >= 0.94


def test_auto_turns_approximate_with_size_unless_that_would_not_help(monkeypatch):
    assert build(blobs(4000), "auto").kind == "exact"
    monkeypatch.setattr(index_module, "MAX_EXACT_ROWS", 1000)
    assert build(blobs(4000), "auto").kind == "approximate"
    noise = build(blobs(4000, 40, spread=0), "auto")
    assert (noise.kind, noise.recall) == ("exact", 1)


@pytest.fixture
def saved(tmp_path):
    model = nw.MetricNeighbors(search="approximate", random_state=0).fit(blobs(2500))
    nw.save(model, tmp_path / "model.nw")
    return model, tmp_path / "model.nw"


def test_the_index_survives_a_file(saved):
    model, path = saved
    loaded, queries = nw.load(path), blobs(200, seed=1)
    assert (loaded.search_, loaded.search_recall_) == ("approximate", model.search_recall_)
    np.testing.assert_array_equal(loaded.kneighbors(queries), model.kneighbors(queries))


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("cell_of_row", lambda cells: cells + 1000),
        ("cell_of_row", lambda cells: cells[:-1]),
        ("centroids", lambda centroids: centroids[:, :-2]),
        ("centroids", lambda centroids: centroids * np.nan),
    ],
)
def test_a_damaged_index_is_refused_before_compiled_code_sees_it(saved, name, spoil):
    model, path = saved
    setattr(model.cases_.index.cells, name, spoil(getattr(model.cases_.index.cells, name)))
    nw.save(model, path)
    with pytest.raises(ValueError, match="damaged"):
        nw.load(path).kneighbors(blobs(2))


def test_clusters_too_tight_for_the_rounding_are_searched_exactly():
    with pytest.warns(nw.NearwiseWarning, match="search is exact"):
        index = build(blobs(20_000, spread=1e6))
    assert (index.kind, recall(index, index.points[:5], 1)) == ("exact", 1)
