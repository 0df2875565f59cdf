"""Files that a release stored give, in every later one, the answers they gave before saving."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from stored_models import FOLDER, KINDS
from stored_uses import USES, recorded

import nearwise as nw


@pytest.mark.parametrize("kind", KINDS)
def test_a_format_1_file_gives_its_answers(kind, tmp_path):
    expected = json.loads((FOLDER / "answers.json").read_text())[kind]
    stored = nw.load(FOLDER / f"{kind}.nw")
    nw.save(stored, tmp_path / "again.nw")
    for model in stored, nw.load(tmp_path / "again.nw"):
        # The tolerance is for float32 products, which round differently on another processor.
        np.testing.assert_allclose(KINDS[kind][1](model), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.filterwarnings("ignore::nearwise.NearwiseWarning")
@pytest.mark.parametrize("name", USES)
def test_a_format_1_file_is_explained_grown_and_served_as_it_was(name):
    expected = pd.read_csv(io.StringIO(recorded()[name]))
    found = pd.read_csv(io.StringIO(USES[name]().to_csv(index=False)))
    kept = found[expected.columns]  # a later release may add columns
    pd.testing.assert_frame_equal(kept, expected, check_dtype=False, rtol=1e-3, atol=1e-3)
