"""What users go on doing with a stored model, and what the release that stored it answered.

Each use takes the folder of a format's files.
"""

import io
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from stored_models import NEW, NEW_TABLE, frame, numbers, roles_table, run, with_vectors

import nearwise as nw

MORE, MORE_CLASSES = frame(6, 700)
MORE_X = numbers(6, 700)[0]


def _explained(model, X):
    table = pd.DataFrame(model.explain(X, 3).score)
    return table.assign(far=1 * model.is_far(X), importance=model.feature_importances_[1])


def _library(kind, X, *more, **told):
    def use(stored):
        model = nw.load(stored / f"{kind}.nw")
        before = _explained(model, X)
        return pd.concat([before, _explained(model.add_cases(*more, **told), X)])

    return use


def _grown_search(stored):
    model = nw.load(stored / "approximate.nw").add_cases(MORE_X)
    return pd.DataFrame(np.hstack(model.kneighbors(MORE_X, 2)))


def _command(kind, name, *flags, grown=False):
    """A command's table. The queries are two training rows and four new ones."""

    def use(stored):
        with tempfile.TemporaryDirectory() as folder:
            model, new, more = stored / f"{kind}.nw", Path(folder, "a.csv"), Path(folder, "b.csv")
            pd.concat([roles_table(2), roles_table(4, 500)]).to_csv(new, index=False)
            if grown:
                roles_table(4, 502).to_csv(more, index=False)
                run("add", model, more, "-o", model := Path(folder, "grown.nw"))
            table = pd.read_csv(io.StringIO(run(name, model, new, *flags)))
        return table.filter(regex="^(query_id|prediction|score)") if name == "explain" else table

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
