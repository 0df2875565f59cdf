import pandas as pd
import pytest
from made_people import people as make_people

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'


@pytest.fixture
def markup():
    return MARKUP


@pytest.fixture
def people(tmp_path):
    """people.csv, with markup in a name and in cells, and IDs that a spreadsheet would spoil."""
    X, truth = make_people(14)
    ids = [f"={row},x" if row % 2 else f"{row:04}" for row in range(len(X))]
    X.assign(ref=ids, **{MARKUP: MARKUP + "w" * 90}).to_csv(tmp_path / "people.csv", index=False)
    return pd.Series(truth, ids)
