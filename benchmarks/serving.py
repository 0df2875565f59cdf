"""A fit, one row from a frame, the model file and loading it, beside CatBoost's."""

import tempfile
import time
import warnings
from pathlib import Path

import _common as common
import everyday
import numpy as np
import tabarena

import nearwise as nw

N_CASES, N_CALLS, N_ROUNDS = 5000, 100, 5


def load(data, name):
    """5,000 random training rows with their targets, and the test rows."""
    if name == "hotel":
        X, y, new = everyday.load(data, name)[:3]
    else:
        X, y, new = tabarena.load(data, name, 0)[1][:3]
    rows = np.sort(np.random.default_rng(0).permutation(len(X))[:N_CASES])
    return X.iloc[rows], np.asarray(y)[rows], new


def one_by_one(predict, frame):
    """A function that answers N_CALLS frames of one row each."""
    rows = [frame.iloc[[at]] for at in range(N_CALLS)]
    return lambda: [predict(row) for row in rows]


def cpu_seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def measure(data, name, folder):
    X, y, new = load(data, name)
    ours, theirs = Path(folder, "model.nw"), Path(folder, "model.cbm")
    numbers = name == "hotel"
    kind = nw.MetricRegressor if numbers else nw.MetricClassifier
    model, peer = kind(random_state=0), common.catboost(numbers, X)
    kind(random_state=0).fit(X[:400], y[:400])  # loads the libraries
    fitting = [cpu_seconds(model.fit, X, y), cpu_seconds(peer.fit, common.with_text(X), y)]
    nw.save(model, ours)
    peer.save_model(str(theirs))
    model, plain = nw.load(ours), common.with_text(new)

    def answer(own):
        return own.predict if numbers else own.predict_proba

    def load_peer():
        return type(peer)().load_model(str(theirs))

    jobs = {
        "one row": (one_by_one(answer(model), new), one_by_one(answer(peer), plain)),
        "all rows": (lambda: answer(model)(new), lambda: answer(peer)(plain)),
        "load": (lambda: nw.load(ours), load_peer),
        "load and answer": (
            lambda: answer(nw.load(ours))(new[:1]),
            lambda: answer(load_peer())(plain[:1]),
        ),
    }
    times = {
        job: [run[0] for run in common.best_times(both, N_ROUNDS)] for job, both in jobs.items()
    }
    for at, (method, path) in enumerate([("nearwise", ours), ("CatBoost", theirs)]):
        yield {
            "table": name,
            "model": method,
            "fit, CPU s": fitting[at],
            "one row, ms": 1000 * times["one row"][at] / N_CALLS,
            "µs a row of all": 1e6 * times["all rows"][at] / len(new),
            "file, MB": path.stat().st_size / 1e6,
            "load, s": times["load"][at],
            "load and first answer, s": times["load and answer"][at],
        }


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--tables", nargs="+", default=["online_shoppers_intention", "hotel"])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    common.print_machine()
    with tempfile.TemporaryDirectory() as folder:
        rows = [row for name in options.tables for row in measure(options.data, name, folder)]
    common.print_table(rows)


if __name__ == "__main__":
    main()
