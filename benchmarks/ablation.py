"""The default's error without each of its ideas, as a ratio to its error with all of them.

The smooth error takes the Brier score for classes, which is less noisy than a count of mistakes.
"""

import warnings
from contextlib import nullcontext
from unittest.mock import patch

import _common as common
import numpy as np
import pandas as pd

import nearwise as nw
from nearwise._metrics.auto import labelled
from nearwise._metrics.auto.members import features
from nearwise._metrics.auto.members.weights import best_weights


def without_kind(at):
    def shares(errors, n_rows, most):
        return np.insert(best_weights(np.delete(errors, at, axis=0), n_rows, most), at, 0)

    return patch.object(labelled, "best_weights", shares)


def equal_shares():
    return patch.object(labelled, "best_weights", lambda e, *_: np.full(len(e), 1 / len(e)))


def errors_on(data, name, seed, most):
    X, y, X_test, y_test = common.split(data, name, seed, most)
    predictor = nw.MetricRegressor if name in common.REGRESSION else nw.MetricClassifier

    def error(change=None, **settings):
        with change or nullcontext():
            model = predictor(random_state=0, **settings).fit(X, y)
        if name in common.REGRESSION:
            wrong = common.error(name, y_test, model.predict(X_test))
            return {"error": wrong, "smooth error": wrong}
        chances, truth = model.predict_proba(X_test), y_test[:, None] == model.classes_
        wrong = common.error(name, y_test, model.classes_[chances.argmax(axis=1)])
        return {"error": wrong, "smooth error": np.square(chances - truth).sum(axis=1).mean() / 2}

    trained, train = [], labelled.run_tasks

    def train_once(*arguments):
        trained[:] = trained or train(*arguments)
        return trained

    # These leave the members as they are, so they share one training.
    with patch.object(labelled, "run_tasks", train_once):
        errors = {"nothing": error()}
        kinds = [kind for kind, own in labelled.KINDS.items() if len(y) in own.rows]
        errors |= {f"the {kind} member": error(without_kind(at)) for at, kind in enumerate(kinds)}
        errors["learned shares"] = error(equal_shares())
        errors["kriging (a vote instead)"] = error(rule="vote")
    errors["ramps"] = error(patch.object(features, "_MOST_BENT", 0))
    errors["all that is not linear"] = error(metric=nw.AutoMetric(linear=True))
    return errors


def summary(idea, logs):
    row = {"without": idea}
    for measure, own in logs.items():
        row[measure] = f"{np.exp(own.mean()):.3f} ± {own.sem():.3f}"
    return row | {"missed most on": f"{logs['error'].idxmax()} ({np.exp(logs['error'].max()):.2f})"}


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[12])
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--rows", type=int, default=3000, help="the most to train or test on")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    rows = [
        {"table": name, "seed": seed, "without": idea} | figures
        for seed in arguments.seeds
        for name in arguments.tables or common.table_names(arguments.data)
        for idea, figures in errors_on(arguments.data, name, seed, arguments.rows).items()
    ]
    logs = np.log(pd.DataFrame(rows).set_index(["without", "table", "seed"]) + 0.005)
    logs = logs.groupby(["without", "table"], sort=False).mean()
    whole = logs.loc["nothing"]
    ideas = logs.index.unique("without").drop("nothing")
    common.print_table([summary(idea, (logs.loc[idea] - whole).dropna()) for idea in ideas])


if __name__ == "__main__":
    main()
