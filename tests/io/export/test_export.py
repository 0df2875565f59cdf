"""Each export in its real consumer, against the model that it came from."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from every_learner import make, over, table
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import StandardScaler

import nearwise as nw
from nearwise._cli import main
from nearwise._io import linear_map


def in_numpy(path):
    with np.load(path) as file:
        arrays = dict(file)
    return lambda X: X @ arrays["components"].T + arrays["offset"], arrays["encoding"].item()


def in_onnxruntime(path):
    pytest.importorskip("onnx").checker.check_model(path, full_check=True)
    runner = pytest.importorskip("onnxruntime").InferenceSession(path)
    encoding = runner.get_modelmeta().custom_metadata_map["encoding"]
    return lambda X: runner.run(["points"], {"X": X.astype(np.float32)})[0], encoding


def in_faiss(path):
    transform = pytest.importorskip("faiss").read_VectorTransform(str(path))
    return transform.apply, path.with_suffix(".faiss.json").read_text()


CONSUMERS = {"npz": in_numpy, "onnx": in_onnxruntime, "faiss": in_faiss}


def encode(frame, inputs):
    """The encoding as the manual describes it, with no help from nearwise."""

    def value(cell, entry):
        gap = np.all(pd.isna(cell))
        if entry["type"] == "missing":
            return float(gap)
        if gap:
            return entry["fill"]
        if entry["type"] == "category":
            return {entry["one"]: 1, entry.get("zero"): 0}.get(cell, entry["fill"])
        if entry["type"] == "lookup":
            return entry["values"].get(cell, entry["fill"])
        if entry["type"] in ("date", "cycle"):
            days = (cell - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)
            if entry["type"] == "date":
                return days
            fraction = (days - entry["start"]) / entry["length"] % 1
            angle = 2 * np.pi * fraction
            return {"fraction": fraction, "sine": np.sin(angle), "cosine": np.cos(angle)}[
                entry["part"]
            ]
        return cell[entry["index"]] if entry["type"] == "vector" else cell

    return np.array([[value(cell, e) for cell in frame[e["column"]]] for e in inputs], float).T


@pytest.fixture
def exported(tmp_path):
    """The export as a function of a raw frame."""

    def export(model, suffix="npz"):
        if suffix != "npz":
            pytest.importorskip(suffix)
        nw.export(model, tmp_path / f"metric.{suffix}")
        apply, encoding = CONSUMERS[suffix](tmp_path / f"metric.{suffix}")
        return lambda frame: apply(encode(frame, json.loads(encoding)["inputs"]))

    return export


def named(X):
    return pd.DataFrame(X).add_prefix("x")


def patients(n_rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "ward": rng.choice(["east", "west", "nörd"], n_rows),
            "income": rng.normal(5e4, 2e4, n_rows),
            "note": rng.normal(size=n_rows),
            "scan": list(rng.normal(size=(n_rows, 3))),
            "smoker": rng.choice(["yes", "no"], n_rows),
            "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.random(n_rows) * 900, "D"),
            "dose": rng.normal(0, 1e-4, n_rows),
        }
    )
    y = (frame["dose"] > 0) ^ (frame["smoker"] == "yes") & (frame["ward"] == "east")
    return frame.mask((rng.random(frame.shape) < 0.05) & (frame.columns != "dose")), y


@pytest.fixture(scope="module")
def model():
    metric = nw.AutoMetric(linear=True)
    return nw.MetricNeighbors(metric, ignore="note", random_state=0).fit(*patients(200, 0))


@pytest.mark.parametrize("suffix", CONSUMERS)
def test_the_stated_encoding_gives_our_points_and_neighbours(model, exported, suffix):
    new = patients(60, 1)[0]
    new.loc[0, ["ward", "smoker", "dose"]] = "south", "sometimes", np.nan
    with pytest.warns(nw.NearwiseWarning, match="not seen"):
        points, found = model.transform(new), model.kneighbors(new)[1]
    apply = exported(model, suffix)
    np.testing.assert_allclose(apply(new), points, rtol=0, atol=1e-5 * np.abs(points).max())
    theirs = cdist(apply(new), apply(patients(200, 0)[0])).argsort()[:, :5]
    np.testing.assert_array_equal(theirs, found)


def test_a_faiss_index_over_the_transform_finds_our_neighbours(tmp_path):
    faiss = pytest.importorskip("faiss")
    X, y = table(300, 10)
    model = nw.MetricNeighbors(make("NCA", n_components=4)).fit(X[20:], y[20:])
    nw.export(model, tmp_path / "metric.faiss")
    transform = faiss.read_VectorTransform(str(tmp_path / "metric.faiss"))
    index = faiss.IndexPreTransform(transform, faiss.IndexFlatL2(4))
    index.add(X[20:])
    squares, found = index.search(X[:20], 5)
    np.testing.assert_array_equal(found, model.kneighbors(X[:20])[1])
    np.testing.assert_allclose(np.sqrt(squares), model.kneighbors(X[:20])[0], rtol=1e-3)


@over(but=("KernelMetric",))
def test_every_linear_learner(name, exported):
    X, y = table()
    metric = make(name, **({"linear": True} if name == "AutoMetric" else {})).fit(X, y)
    np.testing.assert_allclose(exported(metric)(named(X)), metric.transform(X), 1e-6, 1e-9)


@pytest.mark.parametrize("user", ["MetricClassifier", "MetricRegressor", "MetricClustering"])
def test_every_user_of_a_linear_metric(user, exported):
    X, y = table()
    model = getattr(nw, user)(metric=nw.Covariance(), random_state=0).fit(X, y)
    np.testing.assert_allclose(exported(model)(named(X)), model.transform(X))


@pytest.mark.parametrize("suffix", CONSUMERS)
def test_a_users_own_learner_keeps_its_offset(exported, suffix):
    X = table()[0] + 5
    model = nw.MetricNeighbors(PCA(2)).fit(X)
    np.testing.assert_allclose(exported(model, suffix)(named(X)), model.transform(X), atol=1e-5)


def test_frozen_metrics_keep_their_own_columns(model, exported):
    frame = named(table()[0])
    picky = nw.MetricNeighbors(FrozenEstimator(nw.Covariance().fit(frame[["x3", "x0"]]))).fit(frame)
    np.testing.assert_allclose(exported(picky)(frame), picky.transform(frame))
    new = patients(30, 2)[0]
    nested = nw.MetricNeighbors(FrozenEstimator(model)).fit(new)
    np.testing.assert_allclose(exported(nested)(new), model.transform(new), 1e-6)


def test_a_sparse_map_is_written_dense_up_to_the_limit(tmp_path, monkeypatch):
    X = sparse.random_array((60, 1100), density=0.1, format="csr", random_state=0)
    metric = nw.RandomMetric(nw.Covariance(), n_members=2, max_features=4, random_state=0).fit(X)
    assert sparse.issparse(metric.components_)
    nw.export(metric, tmp_path / "wide.npz")
    points = in_numpy(tmp_path / "wide.npz")[0](X)
    np.testing.assert_allclose(points, metric.transform(X).toarray(), atol=1e-12)
    monkeypatch.setattr(linear_map, "MAX_ENTRIES", 10**6)
    with pytest.raises(ValueError, match="fewer outputs"):
        nw.export(metric, tmp_path / "wide.npz")


def test_an_export_holds_no_rows(tmp_path):
    X = table(5000)[0]
    nw.export(nw.MetricNeighbors(nw.Covariance()).fit(X), tmp_path / "metric.npz")
    assert (tmp_path / "metric.npz").stat().st_size < 4000 < X.nbytes / 10


def test_what_is_not_linear_is_refused_with_the_remedy(tmp_path):
    X, y = table()
    kernel = make("KernelMetric").fit(X, y)
    user = nw.MetricNeighbors(FrozenEstimator(kernel)).fit(X)
    for model in (kernel, user, StandardScaler().fit(X), "model.nw"):
        with pytest.raises(ValueError, match=r"--linear.*AutoMetric\(linear=True\)"):
            nw.export(model, tmp_path / "metric.npz")
    with pytest.raises(NotFittedError):
        nw.export(nw.MetricClassifier(), tmp_path / "metric.npz")
    assert not list(tmp_path.iterdir())


def test_what_float32_cannot_hold_is_named(tmp_path):
    X = table()[0]
    with pytest.warns(nw.NearwiseWarning, match="'x2' lies so far"):
        nw.export(nw.MetricNeighbors().fit(X + np.array([0, 0, 1e6, 0])), tmp_path / "metric.sql")
    with pytest.raises(ValueError, match="too small for float32"):
        nw.export(nw.Covariance().fit(X * [1, 1e-45, 1, 1]), tmp_path / "metric.sql")


@pytest.mark.parametrize("extra", ["onnx", "faiss"])
def test_a_missing_extra_leaves_the_old_file(model, tmp_path, monkeypatch, extra):
    monkeypatch.setitem(sys.modules, extra, None)
    (old := tmp_path / f"metric.{extra}").write_text("old")
    with pytest.raises(ImportError, match=rf"\[{extra}\]"):
        nw.export(model, old)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_the_command(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nw.save(model, "model.nw")
    result = CliRunner().invoke(main, "export model.nw -o metric.NPZ")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "encoded columns" in result.stderr
    with np.load("metric.NPZ") as arrays:
        np.testing.assert_array_equal(arrays["components"], model.metric_.components_)
        assert arrays["names"][:4].tolist() == ["ward=east", "ward=nörd", "ward=west", "income"]
    nw.save(make("KernelMetric").fit(*table()), "kernel.nw")
    for line, words in {
        "kernel.nw -o metric.onnx": "--linear",
        "model.nw -o metric.csv": "End it in .npz",
        "model.nw -o model.nw": "named twice",
        "model.nw -o absent/metric.npz": "there is no folder absent",
        "metric.NPZ -o other.npz": "not a nearwise model",
    }.items():
        result = CliRunner().invoke(main, f"export {line}")
        assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
        assert words in result.stderr
