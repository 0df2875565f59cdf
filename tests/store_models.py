"""Store each kind of model that has no file of the present format yet, and record its answers.

Run this with the release that wrote the format. A stored file or answer is never written again.
"""

import contextlib
import json
import tempfile
import warnings

import numpy as np
from stored_later import LATER_KINDS, answers
from stored_models import FOLDERS, KINDS
from stored_uses import USES

import nearwise as nw

FOLDER = FOLDERS[max(FOLDERS)]


def as_text(table):
    return table.to_csv(index=False, float_format="%.7g")


def fitted(kind, fit):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        model = fit()
    nw.save(model, FOLDER / f"{kind}.nw")
    return model


def first_kind(kind):
    fit, ask = KINDS[kind]
    return np.asarray(ask(fitted(kind, fit)), dtype=float).round(8).tolist()


def later_kind(kind):
    fit, ask = LATER_KINDS[kind]
    return {question: as_text(table) for question, table in answers(ask, fitted(kind, fit)).items()}


def record(path, names, answer):
    found = json.loads(path.read_text()) if path.exists() else {}
    for name in [name for name in names if name not in found]:
        found[name] = answer(name)
        lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in found.items())
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    with warnings.catch_warnings(action="ignore"):
        record(FOLDER / "later.json", LATER_KINDS, later_kind)
        record(FOLDER / "answers.json", KINDS, first_kind)
        record(FOLDER / "uses.json", USES, lambda name: as_text(USES[name](FOLDER)))
