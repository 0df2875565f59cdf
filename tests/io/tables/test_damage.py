"""A damaged file is read, or refused by name. It never gives another kind of error."""

import numpy as np
import pandas as pd
import pytest

import nearwise as nw
from nearwise._io.tables import write_table

pytestmark = pytest.mark.filterwarnings("ignore")
BY_PANDAS = {
    "t.zip": pd.DataFrame.to_csv,
    "t.feather": pd.DataFrame.to_feather,
    "t.dta": lambda table, path: table.to_stata(path, time_stamp=pd.Timestamp("2024-01-31")),
    "t.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
}


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.xlsx", "t.parquet", "t.npy", *BY_PANDAS])
def test_changed_bytes(saved, tmp_path, name):
    table = pd.DataFrame({"dose": [0.5, 1.5, 2], "town": ["Zürich", "Málaga", "a, b"]})
    write = BY_PANDAS.get(name, write_table)
    write(table[["dose"]] if name == "t.npy" else table, tmp_path / name)
    sound, rng, n_refused = np.fromfile(tmp_path / name, np.uint8), np.random.default_rng(0), 0
    for _ in range(80):
        damaged = sound.copy()
        damaged[rng.integers(len(sound), size=3)] = rng.integers(256, size=3)
        path = saved(damaged.tobytes(), name)
        try:
            nw.read_table(path)
        except ValueError as error:
            assert str(error).startswith(str(path))
            n_refused += 1
    assert n_refused
