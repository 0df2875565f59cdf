"""Saving loses nothing, and loading refuses what it cannot trust."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import PolynomialFeatures
from stored_models import CLASSES, FOLDERS, NEW, NEW_TABLE, TABLE, X, Y

import nearwise as nw
from nearwise._io.model_tree import to_data, to_tree


@pytest.fixture
def path(tmp_path):
    nw.save(nw.Covariance().fit(X), tmp_path / "model.nw")
    return tmp_path / "model.nw"


def rewrite(path, name, change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as archive:
        members = {entry: archive.read(entry) for entry in archive.namelist()}
    members[name] = change(members.get(name))
    with zipfile.ZipFile(path, "w", compression) as archive:
        for entry, content in members.items():
            archive.writestr(entry, content)


def test_the_default_comes_back_exactly_and_can_grow(path):
    model = nw.MetricClassifier(ignore=["id"], random_state=0).fit(TABLE[:24], CLASSES[:24])
    nw.save(model, path)
    loaded = nw.load(path)
    assert loaded.get_params() == model.get_params()
    assert loaded.column_types_ == model.column_types_
    np.testing.assert_array_equal(loaded.predict_proba(NEW_TABLE), model.predict_proba(NEW_TABLE))
    grown = [own.add_cases(TABLE[24:], CLASSES[24:]) for own in (model, loaded)]
    np.testing.assert_array_equal(*(own.predict_proba(NEW_TABLE) for own in grown))


def test_a_model_whose_cases_changed_comes_back_exactly(path):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2300, 20))
    target = np.sin(rows[:, 0]) + rows[:, 1] * rows[:, 2]
    model = nw.MetricRegressor(random_state=0).fit(rows[:150], target[:150])
    model.add_cases(rows[150:2200], target[150:2200]).remove_cases([3, 700])
    nw.save(model, path)
    loaded = nw.load(path)
    np.testing.assert_array_equal(loaded.cases_.index.points, model.cases_.index.points)
    np.testing.assert_array_equal(loaded.predict(rows[2200:]), model.predict(rows[2200:]))


def test_points_that_format_2_derived_from_another_source_are_refused(path):
    path.write_bytes((FOLDERS[2] / "kriged_binary.nw").read_bytes())
    rewrite(path, "model.json", lambda text: json.dumps(json.loads(text) | {"derived": [[0, 0]]}))
    with pytest.raises(ValueError, match="damaged"):
        nw.load(path)


def test_sparse_rows_come_back(path):
    model = nw.MetricNeighbors().fit(sparse.csr_array(np.maximum(X, 0)))
    nw.save(model, path)
    np.testing.assert_array_equal(nw.load(path).kneighbors(), model.kneighbors())


def test_one_model_gives_one_file_of_json_and_plain_arrays(path, tmp_path):
    nw.save(nw.Covariance().fit(X), tmp_path / "second.nw")
    assert path.read_bytes() == (tmp_path / "second.nw").read_bytes()
    with np.load(path, allow_pickle=False) as archive:
        assert json.loads(archive["model.json"])["format"] == 3
        assert all(archive[name].dtype.kind in "biuf" for name in archive if name != "model.json")


scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
keys = st.text() | st.integers() | st.sampled_from(["array", "object", "dict"])
values = st.recursive(
    scalars | st.dates(),
    lambda own: st.lists(own) | st.tuples(own, own) | st.dictionaries(keys, own),
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(values)
def test_any_argument_survives_json(value):
    text = json.dumps(to_tree(value, []), allow_nan=False)
    assert to_data(json.loads(text), [].__getitem__) == value


def test_a_cut_or_flipped_file_is_refused_or_unharmed(path):
    whole, expected = path.read_bytes(), nw.load(path).transform(NEW)
    cuts = [whole[:size] for size in range(0, len(whole), 37)]
    flips = [whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :] for at in range(len(whole))]
    refused = 0
    for content in cuts + flips:
        path.write_bytes(content)
        try:
            loaded = nw.load(path)
        except ValueError as error:
            assert "model.nw" in str(error)
            refused += 1
        else:  # the byte was in a field of the zip that nothing reads
            np.testing.assert_array_equal(loaded.transform(NEW), expected)
    assert refused > len(whole) / 2


def test_a_newer_format_says_to_upgrade(path):
    rewrite(path, "model.json", lambda text: text.replace(b'"format": ', b'"format": 9'))
    with pytest.raises(ValueError, match=r"format 9.*Upgrade"):
        nw.load(path)


def test_only_registered_classes_are_built(path):
    rewrite(path, "model.json", lambda text: text.replace(b"Covariance", b"pathlib.Path"))
    with pytest.raises(ValueError, match=r"pathlib\.Path, which this release does not have"):
        nw.load(path)


def test_a_pickled_array_is_refused(path):
    stream = io.BytesIO()
    np.save(stream, np.array([{}], dtype=object), allow_pickle=True)
    rewrite(path, "arrays/0.npy", lambda _: stream.getvalue())
    with pytest.raises(ValueError, match="damaged"):
        nw.load(path)


def test_a_file_that_unpacks_too_far_is_refused(path):
    rewrite(path, "arrays/0.npy", lambda _: bytes(2**26 + 1), zipfile.ZIP_DEFLATED)
    with pytest.raises(ValueError, match="100 times its size"):
        nw.load(path)


def test_a_model_that_was_zipped_again_opens(path):
    expected = nw.load(path).transform(NEW)
    rewrite(path, "model.json", bytes, zipfile.ZIP_DEFLATED)
    np.testing.assert_array_equal(nw.load(path).transform(NEW), expected)


def test_a_users_code_is_refused_by_name_and_the_old_file_stays(path):
    before = path.read_bytes()
    with pytest.raises(ValueError, match="Cannot save PolynomialFeatures"):
        nw.save(nw.MetricClassifier(PolynomialFeatures(), n_neighbors=3).fit(X, Y), path)
    with pytest.raises(NotFittedError):
        nw.save(nw.NCA(), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_classes_that_are_intervals_come_back(tmp_path):
    bands = pd.cut(X[:, 0], 3)
    nw.save(model := nw.MetricClassifier(nw.LFDA()).fit(X, bands), tmp_path / "model.nw")
    loaded = nw.load(tmp_path / "model.nw")
    assert list(loaded.classes_) == list(bands.categories)
    assert list(loaded.predict(NEW)) == list(model.predict(NEW))
