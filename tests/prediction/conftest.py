"""A small raw table whose target depends on two of its columns, and models fitted on it."""

import numpy as np
import pandas as pd
import pytest

import nearwise as nw


def _patients(n_rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "dose": rng.uniform(-2, 2, n_rows),
            "ward": rng.choice(["east", "north", "west"], n_rows),
            "income": rng.lognormal(10, 1.5, n_rows),
            "height": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(170, 9, n_rows)),
        }
    )
    signal = (frame["dose"] ** 2 - 1.5 + np.where(frame["ward"] == "east", 1, -0.5)).to_numpy()
    chance = 1 / (1 + np.exp(-2 * signal))
    return {
        "X": frame,
        "signal": signal,
        "chance": chance,
        "outcome": np.where(rng.random(n_rows) < chance, "ill", "well"),
        "level": signal + rng.normal(size=n_rows) * np.where(frame["dose"] > 0, 0.6, 0.1),
    }


@pytest.fixture(scope="session")
def train():
    return _patients(1000, 0)


@pytest.fixture(scope="session")
def new():
    return _patients(2000, 1)


@pytest.fixture(scope="session")
def classifier(train):
    return nw.MetricClassifier(random_state=0).fit(train["X"], train["outcome"])


@pytest.fixture(scope="session")
def regressor(train):
    return nw.MetricRegressor(random_state=0).fit(train["X"], train["level"])
