"""Files that a release stored give, in every later one, the answers they gave before saving."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from stored_later import LATER_KINDS, answers
from stored_models import FOLDERS, KINDS, PROTEIN
from stored_uses import USES

import nearwise as nw

pytestmark = pytest.mark.filterwarnings("ignore::nearwise.NearwiseWarning")
formats = pytest.mark.parametrize("folder", FOLDERS.values(), ids=lambda folder: folder.name)
# For float32 products, which round differently on another processor.
TOLERANCE = {"rtol": 1e-3, "atol": 1e-3}


def recorded(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


def saved_again(path, tmp_path):
    nw.save(nw.load(path), tmp_path / "again.nw")
    return nw.load(tmp_path / "again.nw")


def assert_as_recorded(table, text, question):
    expected = pd.read_csv(io.StringIO(text))
    found = pd.read_csv(io.StringIO(table.to_csv(index=False)))
    kept = found[expected.columns]  # a later release may add columns
    pd.testing.assert_frame_equal(kept, expected, check_dtype=False, obj=question, **TOLERANCE)


@formats
@pytest.mark.parametrize("kind", KINDS)
def test_a_stored_file_gives_its_answers(kind, folder, tmp_path):
    path, ask = folder / f"{kind}.nw", KINDS[kind][1]
    for model in nw.load(path), saved_again(path, tmp_path):
        np.testing.assert_allclose(ask(model), recorded(folder, "answers")[kind], **TOLERANCE)


@formats
@pytest.mark.parametrize("name", USES)
def test_a_stored_file_is_explained_grown_and_served_as_it_was(name, folder):
    found, text = USES[name](folder), recorded(folder, "uses")[name]
    if name == "benefit predict":  # its first two rows are cases, which used to list themselves
        lists = found.filter(regex="^(similar|outcome)_").columns
        for row, patient in enumerate(["p000", "p001"]):
            assert patient not in str(found.loc[row, lists].tolist())
        found.loc[:1, lists] = pd.read_csv(io.StringIO(text)).loc[:1, lists]
    assert_as_recorded(found, text, name)


@pytest.mark.parametrize("kind", LATER_KINDS)
def test_a_kind_that_came_with_format_2_gives_its_answers(kind, tmp_path):
    found = answers(LATER_KINDS[kind][1], saved_again(FOLDERS[2] / f"{kind}.nw", tmp_path))
    for question, text in recorded(FOLDERS[2], "later")[kind].items():
        assert_as_recorded(found[question], text, question)


def test_the_model_of_shifts_that_comes_with_nearwise_gives_its_answers():
    found = nw.shifts.ShiftPredictor.pretrained().predict(PROTEIN, side_chains=True)[::7]
    assert_as_recorded(found, (FOLDERS[2] / "pretrained.csv").read_text(), "pretrained")
