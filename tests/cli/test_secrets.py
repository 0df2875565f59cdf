"""Secrets are planted in every kind of column, and sought in every kind of file."""

import io
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import nearwise as nw
from nearwise._io.model_tree import to_tree

N_ROWS, HERS = 120, [34, 35]  # one patient's two visits
# A cell of each kind that only she has, and what to look for of it. No number is its column's
# median: that is learned, and stays.
PLANTED = {
    "number": (3123.4375, [3123.4375]),
    "largest": (9321.5625, [9321.5625]),
    "category": ("Ultima Thule", ["thule"]),
    "town": ("Xanadu", ["xanadu"]),
    "ticks": ("asthma;huntington", ["huntington"]),
    "codes": ("I10 E11.9 Q87.41", ["q87"]),
    "note": ("seen today with a cough, says quetzalcoatl sent her", ["quetzal"]),
    "seen": ("2021-03-09", ["2021-03-09", 18695.0]),
    "clock": ("03:21:47", ["03:21:47"]),
    "pressure": ("133.4375/81.5625", [133.4375, 81.5625]),
    "vector": ("[0.5,2345.6875,-1]", [2345.6875]),
    "photo": ("zanzibar.png", ["zanzibar"]),
}
ROLES = {"visit": ["v034x"], "patient": ["p017x"], "days": [1234.5625]}
UNUSED = ["078-05-", "@example"]  # every row has these, in columns that nobody says to ignore

FIT = "fit t.csv --id visit --group patient --no-score -o m.nw"
UNSTATED = "--ignore note --ignore photo"  # an export cannot state their encoding
MODELS = {
    "classifier": f"{FIT} --target sick",
    "regressor": f"{FIT} --target days --date seen",
    "survival": f"{FIT} --target days --status sick",
    "linear": f"{FIT} --target days --linear {UNSTATED}",
    "learner": f"{FIT} --target sick --method rca",
    "search": f"{FIT} --target sick --task search {UNSTATED}",
    "pairs": f"{FIT} --pairs pairs.csv",
    "clustering": "cluster t.csv --id visit --group patient --pairs pairs.csv --save m.nw",
    "benefit": "benefit t.csv --id visit --group patient --target days --treatment arm "
    "--randomized --better higher --save m.nw",
    "matcher": "match t.csv --id visit --save m.nw",
}
WITH_CASES = list(MODELS)[:7]
EXPORTED = ("linear", "search")


@pytest.fixture
def table(run):
    rng = np.random.default_rng(0)

    def picks(options, joint, fewest=1):
        sizes = rng.integers(fewest, fewest + 3, N_ROWS)
        return [joint.join(rng.choice(options.split(), size, replace=False)) for size in sizes]

    owner = np.arange(N_ROWS) // 2
    words = "seen today with a cough fever pain says the her worse better night since mild rash"
    cells = {
        "visit": [f"v{row:03}x" for row in range(N_ROWS)],
        "patient": [f"p{own:03}x" for own in owner],
        "ssn": [f"078-05-{1000 + 37 * row}" for row in range(N_ROWS)],
        "email": [f"pat{row}@example.org" for row in range(N_ROWS)],
        "number": rng.integers(1000, 9000, N_ROWS) + 0.25,
        "largest": rng.integers(1000, 9000, N_ROWS) + 0.25,
        "category": rng.choice(["east", "west", "north"], N_ROWS),
        "town": [f"town {at}" for at in rng.integers(40, size=N_ROWS)],
        "ticks": picks("asthma copd diabetes gout", ";"),
        "codes": picks("I10 E11.9 J45.0 K21.9 M54.5 N18.3", " ", 2),
        "note": picks(words, " ", 7),
        "seen": (np.datetime64("2021-01-01") + 2 * rng.integers(99, size=N_ROWS)).astype(str),
        "clock": [f"{hour:02}:30:00" for hour in rng.integers(24, size=N_ROWS)],
        "pressure": [f"{100 + at}/{60 + at // 2}" for at in rng.integers(60, size=N_ROWS)],
        "vector": [f"[{at % 3},{at},{at % 7}]" for at in rng.integers(2000, 3000, N_ROWS)],
        "photo": [f"{at}.png" for at in rng.integers(8, size=N_ROWS)],
        "age": rng.normal(60, 9, N_ROWS).round(1),
        "bmi": rng.normal(26, 4, N_ROWS).round(1),
        "arm": owner % 2,
    }
    table = pd.DataFrame(cells)
    table["days"] = (20 * table["age"] + table["number"] / 50).round()
    table["sick"] = 1 * (table["age"] + rng.normal(0, 5, N_ROWS) > 60)
    table.loc[HERS, list(PLANTED)] = [cell for cell, _ in PLANTED.values()]
    table.loc[HERS, ["days", "sick"]] = ROLES["days"][0], 1
    table.to_csv("t.csv", index=False)
    for name in set(table["photo"]) | {"0.png"}:
        Image.new("L", (8, 8), sum(name.encode()) * 29 % 256).save(name)
    a, b = table[:60].reset_index(), table[60:120].reset_index()
    answers = np.where(a["sick"] == b["sick"], "yes", "no")
    pd.DataFrame({"a": a["visit"], "b": b["visit"], "similar": answers}).to_csv("pairs.csv")
    return table


def found(secrets, *files):
    """Each secret that one of the files holds, as text or as a number, with that file's name."""
    hits = set()
    for file in map(Path, files):
        text, arrays = file.read_bytes().decode(errors="replace"), []
        if file.suffix == ".nw":  # as it is once opened: the file holds some arrays as differences
            text = json.dumps(to_tree(nw.load(file), arrays), ensure_ascii=False)
        elif file.suffix == ".npz":
            with zipfile.ZipFile(file) as archive:
                arrays = [np.load(io.BytesIO(archive.read(name))) for name in archive.namelist()]
        text += " ".join(str(array.tolist()) for array in arrays if array.dtype.kind in "US")
        text = re.sub(r"base64,[\w+/=]+", "", text).lower()
        for secret in secrets:
            spelled = [secret] if isinstance(secret, str) else [f"{secret}", f"{secret:,}"]
            numbers = (array for array in arrays if array.dtype.kind == "f" and spelled != [secret])
            if any(own in text for own in spelled) or any((a == secret).any() for a in numbers):
                hits.add((secret, file.name))
    return hits


def _of(*names):
    return [secret for name in names for secret in ROLES.get(name) or PLANTED[name][1]]


def _exports(run, kind):
    names = ["e.npz", "e.sql"] if kind in EXPORTED else []
    for name in names:
        run(f"export m.nw -o {name}")
    return names


@pytest.mark.parametrize("kind", MODELS)
def test_no_file_holds_a_column_that_is_ignored(run, table, kind):
    ignored = [name for name in PLANTED if f"--date {name}" not in MODELS[kind]]
    unused = [] if kind == "matcher" else UNUSED  # they are what records are matched by
    run(f"{MODELS[kind]} --report r.html " + " ".join(f"--ignore {name}" for name in ignored))
    assert not found([*_of(*ignored), *unused], "m.nw", "r.html", *_exports(run, kind))


@pytest.mark.parametrize("kind", MODELS)
def test_no_file_holds_a_patient_who_is_removed_or_a_row_that_is_hidden(run, table, kind):
    used = [name for name in PLANTED if f"--ignore {name}" not in MODELS[kind]]
    secrets = _of(*used, *ROLES)
    run(f"{MODELS[kind]} --report r.html --no-report-rows")
    assert not found(secrets, "r.html")
    if kind in WITH_CASES:
        assert found(secrets, "m.nw") == {(secret, "m.nw") for secret in secrets}
        run("remove m.nw --group p017x -o m.nw")
        assert not found([*secrets, *UNUSED], "m.nw", *_exports(run, kind))
