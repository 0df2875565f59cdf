"""Cohorts on TabArena: whether they bear the answers out, how steady they are, and their vote."""

import warnings

import _common as common
import numpy as np
import pandas as pd
import tabarena
from joblib import Parallel, delayed
from sklearn.neighbors import NearestNeighbors

import nearwise as nw

N_CASES, MOST_QUERIES = 50, 2000


def fitted(task, X, y, seed=0, **settings):
    kind = nw.MetricRegressor if task == "regression" else nw.MetricClassifier
    return kind(random_state=seed, n_jobs=1, **settings).fit(X, y)


def borne_out(task, model, y, new, found):
    """The share of answers within 1.645 standard errors of their cases' mean outcome."""
    if task == "regression":
        errors = y[found].std(axis=1, ddof=1) / np.sqrt(N_CASES)
        return np.mean(np.abs(y[found].mean(axis=1) - model.predict(new)) <= 1.645 * errors)
    probabilities = model.predict_proba(new)
    at = np.ones(len(new), int) if task == "binary" else probabilities.argmax(axis=1)
    answers = probabilities[np.arange(len(new)), at]
    shares = (y[found] == model.classes_[at, None]).mean(axis=1)
    errors = np.sqrt(answers * (1 - answers) / N_CASES)
    return np.mean(np.abs(shares - answers) <= 1.645 * errors + 0.01)


def farther(model, X, new, found):
    """The cases' mean distance under the metric alone, over that of its own nearest."""
    cases, queries = model.metric_.transform(X), model.metric_.transform(new)
    nearest = NearestNeighbors(n_neighbors=N_CASES).fit(cases).kneighbors(queries)[0]
    return np.linalg.norm(cases[found] - queries[:, None], axis=2).mean() / nearest.mean()


def overlap(first, second):
    return np.mean([len({*a[:5]} & {*b[:5]}) for a, b in zip(first, second, strict=True)])


def measure(data, name, repeat, parts):
    warnings.simplefilter("ignore")
    task, (X, y, X_test, y_test) = tabarena.load(data, name, repeat)
    new, row = X_test[:: len(X_test) // MOST_QUERIES + 1], {"table": name}
    if "cohorts" in parts or "stability" in parts:
        model = fitted(task, X, y)
        found = model.kneighbors(new, N_CASES, False)
        row["borne out"] = float(borne_out(task, model, y, new, found))
        row["farther"] = float(farther(model, X, new, found))
    if "stability" in parts:
        row["another seed"] = overlap(found, fitted(task, X, y, 1).kneighbors(new, 5, False))
        fewer = fitted(task, X[1:], y[1:]).kneighbors(new, 5, False)
        row["one row fewer"] = overlap(found, 1 + fewer)
    if "vote" in parts:
        vote = fitted(task, X, y, rule="vote")
        row["vote's error"] = common.task_error(task, vote, X_test, y_test)
        voters = vote.kneighbors(new, N_CASES, False)
        row["vote's farther"] = float(farther(vote, X, new, voters))
    return row


def coin_flips(n_rows, n_columns, seed):
    """The share of cohorts whose 90% interval holds one half."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows + 300, n_columns))
    summary = fitted("binary", X[300:], rng.integers(2, size=n_rows)).cohort(X[:300]).summary
    return ((summary["lower"] <= 0.5) & (summary["upper"] >= 0.5)).mean()


def main():
    parser, parts = common.parser(__doc__), ["cohorts", "stability", "vote", "coins"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--repeat", type=int, default=0)
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    others, run = tabarena.published(arguments.data), Parallel(arguments.jobs)
    if "coins" in arguments.parts:
        for shape in (250, 30), (1000, 8), (3000, 15):
            held = run(delayed(coin_flips)(*shape, seed) for seed in range(8))
            print(f"Coin flips, {shape[0]} rows of {shape[1]} columns: {np.mean(held):.3f}\n")
    if arguments.parts == ["coins"]:
        return
    asked = arguments.repeat, arguments.parts
    rows = run(
        delayed(measure)(arguments.data, n, *asked) for n in arguments.tables or others.index
    )
    table = pd.DataFrame(rows).set_index("table")
    means = table.drop(columns="vote's error", errors="ignore").mean()
    common.print_table([*rows, {"table": "mean", **means}])
    if "vote" in arguments.parts and arguments.repeat == 0:
        errors = others.loc[table.index].assign(vote=table["vote's error"])
        print(f"The vote's Elo: {tabarena.ratings(errors)['vote']:.0f}")


if __name__ == "__main__":
    main()
