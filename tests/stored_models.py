"""A small model of each kind, and the answers that its stored file must go on giving.

These are the kinds that format 1 had. ``store_models.py`` writes them, and is never run twice.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from click.testing import CliRunner
from every_learner import NAMES, make, pairs_of
from made_proteins import write_training_set
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator

import nearwise as nw
from nearwise._cli import main

FOLDERS = {n: Path(__file__).parent / "io" / "model_file" / f"format-{n}" for n in (1, 2)}
PROTEIN = FOLDERS[1] / "protein.pdb"


def numbers(n_rows, start=0):
    """Rows and classes by a formula, since a random generator's stream may change."""
    steps = np.arange(start, start + n_rows)
    X = np.sin(np.outer(steps, [1.3, 2.9, 0.7]) + np.outer(steps**2, [0.11, 0.23, 0.47]))
    X[:, 0] += 2 * (steps % 3)
    return X, steps % 3


def frame(n_rows, start=0):
    X, y = numbers(n_rows, start)
    columns = {
        "id": [f"p{at:03}" for at in range(start, start + n_rows)],
        "dose": X[:, 0],
        "ward": np.where(X[:, 1] > 0, "east", "west"),
        "weight": np.where(X[:, 2] > 0.9, np.nan, 70 + 9 * X[:, 2]),
        "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta((X[:, 1] * 300).round(), "D"),
    }
    return pd.DataFrame(columns), np.array(["low", "mid", "top"])[y]


X, Y = numbers(45)
TABLE, CLASSES = frame(45)
NEW, NEW_TABLE = numbers(4, 500)[0], frame(4, 500)[0]
SEEDED = {"random_state": 0}
RAW = {"random_state": 0, "ignore": ["id"]}


def _benefit():
    X, _ = numbers(240)
    treated = np.arange(240) % 2
    return nw.BenefitEstimator(**SEEDED).fit(X, treated * X[:, 0] + X[:, 1], treatment=treated)


def _approximate():
    return nw.MetricNeighbors(search="approximate", **SEEDED).fit(numbers(400)[0])


def _shifts():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_training_set(folder)
        structures = sorted((folder / "structures").iterdir())[:1]
        model = nw.shifts.ShiftPredictor(nw.NCA(n_components=2), **SEEDED)  # for a small file
        return model.fit(structures, folder / "shifts.csv")


def _predict_shifts(model):
    return model.predict(PROTEIN).select_dtypes("float")[:30]


def run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def _fitted_by_command():
    with tempfile.TemporaryDirectory() as name:
        table, model = Path(name, "table.csv"), Path(name, "model.nw")
        TABLE.assign(grade=CLASSES).to_csv(table, index=False)
        run("fit", table, "--target=grade", "--id=id", "--method=nca", "--seed=0", "-o", model)
        return nw.load(model)


def _neighbors_by_command(model):
    with tempfile.TemporaryDirectory() as name:
        table, path, out = (Path(name, part) for part in ("new.csv", "model.nw", "out.csv"))
        NEW_TABLE.to_csv(table, index=False)
        nw.save(model, path)
        run("neighbors", path, table, "-k2", "--show=weight", "-o", out)
        return pd.read_csv(out)[["distance", "weight"]]


def _learner(name):
    return lambda: make(name).fit(X, Y), lambda model: model.transform(NEW)


def _classifier(target=CLASSES, **settings):
    def fit():
        metric = FrozenEstimator(nw.AutoMetric(linear=True, **RAW).fit(TABLE, CLASSES))
        return nw.MetricClassifier(metric, **settings, **SEEDED).fit(TABLE, target)

    return fit, lambda model: model.predict_proba(NEW_TABLE)


def study(n_rows=240):
    """Patients with a high first column are nearly all treated, so the arms hardly overlap."""
    X, _ = numbers(n_rows)
    chance = np.where(X[:, 0] > 3.5, 0.98, 0.5)
    treated = (np.arange(n_rows) * 0.618034 % 1 < chance).astype(int)
    return X, treated * X[:, 0] + X[:, 1], treated, chance


def _benefit_of(metric=None, known=False):
    def fit():
        X, y, treated, chance = study()
        model = nw.BenefitEstimator(metric, better="lower", **SEEDED)
        return model.fit(X, y, treatment=treated, propensity=chance if known else None)

    def ask(model):
        table = model.predict_table(np.vstack([NEW, [9, 0, 0]]))
        return np.column_stack([table.select_dtypes("float"), table["caution"].str.len()])

    return fit, ask


def _triplets():
    rows = np.arange(39)
    return nw.Comparisons(np.column_stack([rows, rows + 3, rows + 4]), n_rows=45)


def _graded():
    grades = [(q, d, 2 * int(Y[q] == Y[d])) for q in range(20) for d in range(20, 45, 2)]
    metric = nw.AutoMetric(task="search", n_components=2)
    comparisons = nw.Comparisons.from_grades(grades, n_rows=45)
    return nw.MetricNeighbors(metric, **SEEDED).fit(X, comparisons=comparisons)


def _cells():
    X = numbers(2100)[0].astype(np.float32)
    return nw.MetricRegressor(nw.NCA(n_components=2), **SEEDED).fit(X, X[:, 0] * X[:, 1])


def with_vectors(table, X):
    return table.assign(embedding=list(X[:, 1:]), site=np.array(list("abc"))[X.argmax(axis=1)])


def _weighted():
    model = nw.MetricRegressor(nw.AutoMetric(n_components=3), **RAW)
    groups, weight = [f"g{at // 3}" for at in range(45)], 1 + np.arange(45) % 4
    y = np.where(np.arange(45)[:, None] == 7, np.nan, X[:, :2])
    return model.fit(with_vectors(TABLE, X), y, weight, groups=groups)


def _saved_by(*arguments):
    """The model that a command saves from a table with every role."""

    def fit():
        with tempfile.TemporaryDirectory() as name:
            table, model = Path(name, "table.csv"), Path(name, "model.nw")
            roles_table(120).to_csv(table, index=False)
            run(arguments[0], table, *arguments[1:], model)
            return nw.load(model)

    return fit, lambda model: model.transform(roles_table(4, 500))


def roles_table(n_rows, start=0):
    table, classes = frame(n_rows, start)
    steps = np.arange(start, start + n_rows)
    return table.assign(
        grade=classes,
        fever=np.where(table["dose"] > 2, "yes", "no"),
        cough=np.where(table["ward"] == "east", "wet", "dry"),
        days=(3 * table["dose"]).round().astype(int),
        family=[f"f{at // 2}" for at in steps],
        counts=1 + steps % 2,
        arm=steps // 3 % 2,
    )


def _neighbors_of(model):
    return np.hstack(model.kneighbors(NEW, 2))


# Each kind: how to fit it, and what to ask it.
KINDS = {
    **{name: _learner(name) for name in NAMES},
    "search": (
        lambda: nw.AutoMetric(linear=True, task="search", n_components=2, **SEEDED).fit(X, Y),
        lambda model: model.transform(NEW),
    ),
    "classifier": (
        lambda: nw.MetricClassifier(**RAW).fit(TABLE, CLASSES),
        lambda model: model.predict_proba(NEW_TABLE),
    ),
    "vote": _classifier(rule="vote"),
    "mean_distance": _classifier(rule="mean_distance"),
    "labels": _classifier((X > 0.3).astype(int)),
    "regressor": (
        lambda: nw.MetricRegressor(nw.NCA(), **SEEDED).fit(X, X[:, 0], groups=np.arange(45) // 3),
        lambda model: np.column_stack([model.predict(NEW), model.predict_interval(NEW, 0.8)]),
    ),
    "neighbors": (
        lambda: nw.MetricNeighbors(**RAW).fit(TABLE, pairs=pairs_of(Y)),
        lambda model: np.hstack(model.kneighbors(NEW_TABLE, 2)),
    ),
    "outside_learner": (
        lambda: nw.MetricNeighbors(PCA(2)).fit(X),
        lambda model: np.hstack(model.kneighbors(NEW, 2)),
    ),
    "approximate": (_approximate, lambda model: np.hstack(model.kneighbors(NEW, 2))),
    "clustering": (
        lambda: nw.MetricClustering(**SEEDED).fit(X, pairs=pairs_of(Y)),
        lambda model: model.predict(NEW),
    ),
    "pairs": (
        lambda: nw.PairClassifier(**SEEDED).fit(X, pairs=pairs_of(Y)),
        lambda model: model.predict_pairs_proba(NEW, [(0, 1), (0, 3)]),
    ),
    "benefit": (
        _benefit,
        lambda model: np.column_stack([model.predict(NEW), model.predict_interval(NEW)]),
    ),
    "shifts": (_shifts, _predict_shifts),
    "command": (_fitted_by_command, _neighbors_by_command),
    "random_nonlinear": (
        lambda: make("RandomMetric", base=make("KernelMetric"), n_members=2).fit(X, Y),
        lambda model: model.transform(NEW),
    ),
    "benefit_estimated": _benefit_of(),
    "benefit_known": _benefit_of(nw.NCA(), known=True),
    "comparisons": (
        lambda: nw.MetricNeighbors(**SEEDED).fit(X, comparisons=_triplets()),
        _neighbors_of,
    ),
    "grades": (_graded, _neighbors_of),
    "cells": (
        _cells,
        lambda model: np.column_stack([model.predict(NEW), model.predict_interval(NEW)]),
    ),
    "sparse": (
        lambda: nw.MetricNeighbors(**SEEDED).fit(sparse.csr_array(np.maximum(X, 0))),
        _neighbors_of,
    ),
    "weighted": (
        _weighted,
        lambda model: model.predict_interval(with_vectors(NEW_TABLE, NEW), 0.8)[..., 0],
    ),
    "frozen_user": (
        lambda: nw.MetricNeighbors(
            FrozenEstimator(nw.MetricClassifier(nw.RandomMetric(), **RAW).fit(TABLE, CLASSES))
        ).fit(TABLE),
        lambda model: np.hstack(model.kneighbors(NEW_TABLE, 2)),
    ),
    "command_labels": _saved_by(
        "fit", "--target=fever", "--target=cough", "--id=id", "--group=family", "--weight=counts",
        "--ignore=grade", "--show=grade", "--method=nca", "--no-score", "-o",
    ),
    "command_sample": _saved_by(
        "fit", "--target=days", "--ignore=id", "--ignore=family", "--max-rows=50", "--method=nca",
        "--target-type=numbers", "--no-score", "-o",
    ),
    "command_cluster": _saved_by("cluster", "--id=id", "--ignore=family", "--save"),
    "command_benefit": _saved_by(
        "benefit", "--target=days", "--treatment=arm", "--id=id", "--ignore=family", "--randomized",
        "--save",
    ),
}  # fmt: skip
