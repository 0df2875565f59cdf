"""The default predictors on 39 of TabArena's tables, rated among the published methods."""

import subprocess
import sys
import time
import warnings

import _common as common
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.optimize import minimize
from scipy.special import expit

import nearwise as nw

ANCHOR, CATBOOST = "RandomForest (default)", "CatBoost (default)"
PEER_SECONDS = 120


def load(data, name, repeat):
    """The task, and X, y, X_test, y_test of one repeat's first fold."""
    folder = data / "tabarena"
    about = pd.read_csv(folder / "index.csv", index_col="name").loc[name]
    table = pd.read_csv(folder / "tables" / f"{name}.csv.gz", low_memory=False)
    tested = pd.read_csv(folder / "folds" / f"{name}.csv.gz")[f"repeat{repeat}"] == 0
    X, y = table.drop(columns="target"), table["target"].to_numpy()
    coded = str(about["categorical_stored_as_numbers"]).split("|")
    numbers = set(X.select_dtypes(["number", "bool"])) - set(coded)
    X = X.astype({column: "category" for column in X if column not in numbers})
    return about["task"], (X[~tested], y[~tested], X[tested], y[tested])


class Deadline:
    """Stops CatBoost, which keeps the trees that it has."""

    def __init__(self):
        self.end = time.process_time() + PEER_SECONDS

    def after_iteration(self, info):
        return time.process_time() < self.end


def measure(method, task, X, y, X_test, y_test):
    """The error, and the CPU seconds of fitting on one thread."""
    numbers, fitting = task == "regression", {}
    if method == "catboost":
        model, (X, X_test) = (
            common.catboost(numbers, X, thread_count=1),
            map(common.with_text, (X, X_test)),
        )
        fitting["callbacks"] = [Deadline()]
    else:
        model = (nw.MetricRegressor if numbers else nw.MetricClassifier)(random_state=0, n_jobs=1)
    start = time.process_time()
    model.fit(X, y, **fitting)
    seconds = time.process_time() - start
    return {"error": common.task_error(task, model, X_test, y_test), "seconds": seconds}


def on_table(name, data, repeat, method):
    warnings.simplefilter("ignore")
    task, split = load(data, name, repeat)
    return {"table": name, **measure(method, task, *split)}


def ratings(errors):
    """Elo by a Bradley-Terry fit to the wins on each table. ``errors`` has a column a method."""
    values = errors.to_numpy()
    wins = (np.sign(values[:, None, :] - values[:, :, None]) + 1).sum(axis=0) / 2

    def loss(strength):
        gaps = strength[:, None] - strength
        pull = wins * expit(-gaps)
        return (wins * np.logaddexp(0, -gaps)).sum(), pull.sum(axis=0) - pull.sum(axis=1)

    found = minimize(loss, np.zeros(len(wins)), jac=True).x * 400 / np.log(10)
    elo = pd.Series(found, errors.columns)
    return (elo - elo[ANCHOR] + 1000).sort_values(ascending=False)


def published(data):
    """The errors of the methods that have a result on every table."""
    table = pd.read_csv(data / "tabarena" / "published.csv")
    return table.pivot(index="name", columns="method", values="error").dropna(axis=1)


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--repeat", type=int, default=0, help="0 is published; design on 1 and 2")
    parser.add_argument("--method", choices=["nearwise", "catboost"], default="nearwise")
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--jobs", type=int, default=2, help="tables at once, a thread each")
    parser.add_argument("--baseline", help="the Python of an earlier release, to run after this")
    arguments = parser.parse_args()
    common.print_machine()
    others, asked = published(arguments.data), (arguments.data, arguments.repeat, arguments.method)
    names = arguments.tables or others.index
    rows = Parallel(arguments.jobs)(delayed(on_table)(name, *asked) for name in names)
    ours = pd.DataFrame(rows).set_index("table")
    if arguments.repeat == 0:
        ours["over CatBoost"] = ours["error"] / others[CATBOOST]
    common.print_table(ours.reset_index().to_dict("records"))
    print(f"{ours['seconds'].sum():.0f} CPU seconds\n")
    if arguments.repeat == 0:
        elo = ratings(others.loc[ours.index].assign(**{arguments.method: ours["error"]}))
        common.print_table([{"method": name, "Elo": round(value)} for name, value in elo.items()])
        print(f"Error over CatBoost's: {common.geometric_mean(ours['over CatBoost']):.3f}")
    if arguments.baseline:
        print("\nThe baseline:\n", flush=True)
        at = sys.argv.index("--baseline")
        subprocess.run([arguments.baseline, *sys.argv[:at], *sys.argv[at + 2 :]], check=True)


if __name__ == "__main__":
    main()
