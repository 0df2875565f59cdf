"""Made-up tables that vary what a first guess might wrongly assume. Each gives X and the truth."""

import random

import numpy as np
import pandas as pd
from _people import FIRST, LAST, _drawn, _mistyped, make_people


def _names(count, rng, n_first=3000, n_last=80_000):
    first = _drawn([name.partition("/")[0] for name in FIRST], n_first, ["", "a"], count, rng, 5)
    return first, _drawn(LAST, n_last, ["", "son", "man"], count, rng, 12)


def common_names(n_rows, duplicates=0.1, seed=0):
    """Few names and a date of birth in three columns. A second entry has one or two errors."""
    rng, dice = np.random.default_rng(seed), random.Random(seed)
    count = round(n_rows * (1 - duplicates))
    born = [rng.integers(*span, count).astype(str) for span in ((1930, 2005), (1, 13), (1, 29))]
    rows = np.column_stack([*_names(count, rng, 100, 60), *born]).tolist()
    for row in [list(row) for row in rows[: n_rows - count]]:
        for at in rng.choice(5, rng.choice([1, 2], p=[0.8, 0.2]), p=[0.32, 0.32, 0.12, 0.12, 0.12]):
            row[at] = _mistyped(row[at] or "1", dice)
        rows.append(row)
    truth = np.arange(n_rows) % count
    return pd.DataFrame(rows, columns=["first", "last", "year", "month", "day"]), truth


def inventors(n_rows, seed=0):
    """A row for each inventor of each patent. Some have hundreds, move, or share a name."""
    rng = np.random.default_rng(seed)
    sizes = np.minimum(rng.pareto(0.9, n_rows) + 1, 400).astype(int)
    truth = np.repeat(np.arange(n_rows), sizes)[:n_rows]
    count = truth[-1] + 1
    first, last = _names(count, rng)
    common = rng.random(count) < 0.15
    first[common], last[common] = _names(common.sum(), rng, 0, 0)
    middle = rng.choice(list("abcdefghjlmprstw"), count).astype(object)
    has_middle = (rng.random(count) < 0.5)[truth] & (rng.random(n_rows) < 0.75)
    firms = _drawn([], 1500, [" inc", " corp", " systems inc"], 3 * count, rng, 3)
    firm = 3 * truth + rng.choice(3, n_rows, p=[0.65, 0.25, 0.1])
    number = pd.factorize(firms)[0][firm]
    towns = _drawn([], 600, ["ville", "ton"], 9000, rng, 3)
    town = towns[3 * number + rng.integers(3, size=3 * count)[firm]]
    patent = pd.factorize(1000 * number + rng.integers(np.bincount(number)[number] // 2 + 1))[0]
    words = _drawn(["method", "for", "of", "and"], 4000, ["", "ing"], 6 * n_rows, rng, 2)
    X = {
        "name_first": first[truth] + np.where(has_middle, " " + middle[truth] + ".", ""),
        "name_last": last[truth],
        "city": town,
        "state": pd.factorize(town)[0] % 30,
        "assignee": np.where(rng.random(n_rows) < 0.1, None, firms[firm]),
        "title": [" ".join(own) for own in words.reshape(-1, 6)[patent]],
        "granted": (np.datetime64("1990-01-02") + 7 * rng.integers(1500, size=n_rows))[patent],
    }
    return pd.DataFrame(X), truth


def orders(n_rows, size, seed=0):
    """Each customer has ``size`` rows, and two columns say nothing of who that is."""
    rng = np.random.default_rng(seed)
    truth = np.arange(n_rows) // size
    first, last = _names(n_rows, rng)
    towns, shops, items = (_drawn([], n, [""], n_rows, rng, n) for n in (30, 200, 20_000))
    X = {"first": first[truth], "last": last[truth], "town": towns[truth]}
    return pd.DataFrame(X | {"shop": shops, "item": items}), truth


def households(n_rows, duplicates=True, repeated=False, seed=100):
    """``make_people``, perhaps with each person once, or with columns that repeat others."""
    X, truth = make_people(n_rows, seed)
    if repeated:
        X["name"], X["address"] = X["first"] + " " + X["last"], X["street"] + ", " + X["city"]
        X["region"], X["town"] = X["zip"].str[:3], X["city"]
    kept = duplicates | ~pd.Series(truth).duplicated().to_numpy()
    return X[kept], truth[kept]
