"""What users go on doing with a stored model, and what the release that stored it answered.

Run this file to record any use that has no answer yet. An answer is never written again.
"""

import io
import json
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from click.testing import CliRunner
from stored_models import FOLDER, NEW, NEW_TABLE, frame, numbers, roles_table, with_vectors

import nearwise as nw
from nearwise._cli import main

MORE, MORE_CLASSES = frame(6, 700)
MORE_X = numbers(6, 700)[0]


def _explained(model, X):
    parts = model.explain(X, 3)
    columns = (parts.score, parts.baseline, parts.rest, parts.weights, parts.positions)
    table = np.hstack([*columns, parts.distances, parts.closeness[:, 0], model.is_far(X)[:, None]])
    return pd.DataFrame(table).assign(importance=model.feature_importances_[1])


def _library(kind, X, *more, **told):
    def use():
        model = nw.load(FOLDER / f"{kind}.nw")
        before = _explained(model, X)
        return pd.concat([before, _explained(model.add_cases(*more, **told), X)])

    return use


def _grown_search():
    model = nw.load(FOLDER / "approximate.nw").add_cases(MORE_X)
    return pd.DataFrame(np.hstack(model.kneighbors(MORE_X, 2)))


def _command(kind, name, *flags, grown=False):
    """A command's table. The queries are two training rows and four new ones."""

    def run(*arguments):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    def use():
        with tempfile.TemporaryDirectory() as folder:
            model, new, more = FOLDER / f"{kind}.nw", Path(folder, "a.csv"), Path(folder, "b.csv")
            pd.concat([roles_table(2), roles_table(4, 500)]).to_csv(new, index=False)
            if grown:
                roles_table(4, 502).to_csv(more, index=False)
                run("add", model, more, "-o", model := Path(folder, "grown.nw"))
            return pd.read_csv(io.StringIO(run(name, model, new, *flags)))

    return use


USES = {
    "classifier": _library("classifier", NEW_TABLE, MORE, MORE_CLASSES),
    "vote": _library("vote", NEW_TABLE, MORE, MORE_CLASSES),
    "mean_distance": _library("mean_distance", NEW_TABLE, MORE, MORE_CLASSES),
    "labels": _library("labels", NEW_TABLE, MORE, (MORE_X > 0.3).astype(int)),
    "regressor": _library("regressor", NEW, MORE_X, MORE_X[:, 0], groups=[1, 1, 90, 90, 91, 91]),
    "cells": _library("cells", NEW, MORE_X, MORE_X[:, 0]),
    "weighted": _library(
        "weighted", with_vectors(NEW_TABLE, NEW), with_vectors(MORE, MORE_X), MORE_X[:, :2], [3] * 6
    ),
    "approximate": _grown_search,
    "library predict": _command("classifier", "predict", "--far", "--threshold=top=0.01"),
    "library neighbors": _command("classifier", "neighbors", "-k2", "--id=id"),
    "library explain": _command("labels", "explain", "-k2"),
    "neighbors": _command("command", "neighbors", "-k2", "--show=seen", "--show=ward"),
    "explain": _command("command", "explain", "-k2", grown=True),
    "labels predict": _command("command_labels", "predict", "--show=ward"),
    "labels explain": _command("command_labels", "explain", "-k2"),
    "labels neighbors": _command("command_labels", "neighbors", "--show=grade", grown=True),
    "sample predict": _command("command_sample", "predict", "--interval"),
    "sample neighbors": _command("command_sample", "neighbors", "-k2", grown=True),
    "cluster predict": _command("command_cluster", "predict"),
    "benefit predict": _command("command_benefit", "predict"),
}


def recorded():
    path = FOLDER / "uses.json"
    return json.loads(path.read_text()) if path.exists() else {}


if __name__ == "__main__":
    answers = recorded()
    with warnings.catch_warnings(action="ignore"):
        for name in [name for name in USES if name not in answers]:
            answers[name] = USES[name]().to_csv(index=False, float_format="%.7g")
    (FOLDER / "uses.json").write_text(json.dumps(answers, indent=0) + "\n")
