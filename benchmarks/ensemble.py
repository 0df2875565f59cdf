"""RandomMetric against one Xing on the same pairs, and on two threads against one."""

import numpy as np
from _common import (
    REGRESSION,
    best_times,
    error,
    error_ratio,
    numeric_split,
    parser,
    print_machine,
    print_table,
    table_names,
    timed,
)
from joblib.externals.loky import get_reusable_executor
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import FunctionTransformer

import nearwise as nw

N_PAIRS = 1000


def random_pairs(y, seed):
    rows = np.random.default_rng(seed).integers(len(y), size=(100 * N_PAIRS, 2))
    rows = rows[rows[:, 0] != rows[:, 1]]
    same = y[rows[:, 0]] == y[rows[:, 1]]
    return nw.Pairs(rows[same][:N_PAIRS], rows[~same][:N_PAIRS], n_rows=len(y))


def neighbor_errors(data, name, seed):
    X, y, X_test, y_test = numeric_split(data, name, seed)
    pairs = random_pairs(y, seed)
    metrics = {
        "Euclidean": FunctionTransformer(),
        "one Xing": nw.Xing(random_state=seed).fit(X, pairs=pairs),
        "literal": nw.RandomMetric(literal=True, random_state=seed).fit(X, pairs=pairs),
        "default": nw.RandomMetric(random_state=seed).fit(X, pairs=pairs),
    }
    errors = {}
    for label, metric in metrics.items():
        vote = KNeighborsClassifier(1, algorithm="brute").fit(metric.transform(X), y)
        errors[label] = error(name, y_test, vote.predict(metric.transform(X_test)))
    return errors


def accuracy(data, seeds):
    names = [name for name in table_names(data) if name not in REGRESSION]
    runs = [[neighbor_errors(data, name, seed) for seed in seeds] for name in names]
    errors = {label: np.array([[r[label] for r in run] for run in runs]) for label in runs[0][0]}
    rows = [
        {"table": name} | {label: f"{each[i].mean():.3f}" for label, each in errors.items()}
        for i, name in enumerate(names)
    ]
    for rival in ("one Xing", "Euclidean"):
        ratios = {label: f"{error_ratio(e, errors[rival]):.3f}" for label, e in errors.items()}
        rows.append({"table": f"ratio to {rival}"} | ratios)
    print_table(rows)


def threads(data, name, base, n_members):
    """The first fit with ``n_jobs=2`` has to start a worker process, and later ones find it."""
    get_reusable_executor().shutdown()
    X, y = numeric_split(data, name, most=20_000)[:2]
    metric = nw.RandomMetric(base, n_members, random_state=0)
    fits = [lambda n=n: clone(metric).set_params(n_jobs=n).fit(X, y) for n in (1, 2)]
    cold = timed(fits[1])[0]
    (one, first), (two, second) = best_times(fits)
    return {
        "table": name,
        "members": f"{n_members} {type(base).__name__}",
        "one thread, s": one,
        "n_jobs=2, s": two,
        "times faster": one / two,
        "times faster on the first fit": one / cold,
        "same model": np.array_equal(first.components_, second.components_),
    }


def main():
    arguments = parser(__doc__)
    arguments.add_argument("part", choices=["accuracy", "threads"])
    arguments.add_argument("--seeds", type=int, nargs="+", default=[0, 2, 3])
    options = arguments.parse_args()
    print_machine()
    if options.part == "accuracy":
        accuracy(options.data, options.seeds)
    else:
        print_table([threads(options.data, "isolet", nw.Xing(), 200)])


if __name__ == "__main__":
    main()
