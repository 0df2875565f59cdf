"""The default predictors beside boosting on large tables: time, error and peak memory."""

import tempfile
import warnings
from pathlib import Path

import _common as common
import numpy as np

import nearwise as nw

N_TEST = 20_000


def measure(peer, name, X, y, X_test, y_test):
    warnings.simplefilter("ignore")
    numbers = name in common.REGRESSION
    if peer:
        model = common.boosting(numbers, X)
    else:
        model = (nw.MetricRegressor if numbers else nw.MetricClassifier)(random_state=0)
    fit_seconds = common.timed(model.fit, X, y)[0]
    seconds, predicted = common.timed(model.predict, X_test)
    return {
        "table": name,
        "rows": f"{len(y):,}",
        "model": "boosting" if peer else "nearwise",
        "error": common.error(name, y_test, predicted),
        "fit, s": fit_seconds,
        "predict, µs a row": 1e6 * seconds / len(y_test),
    }


def on_real(peer, data, name):
    return measure(peer, name, *common.split(data, name, most=None))


def on_generated(peer, folder):
    parts = (np.load(folder / f"{part}.npy") for part in range(4))
    return measure(peer, "generated", *parts)


def generate(folder, n_rows):
    """Write the table, so that making it does not count in anyone's peak memory."""
    X, y = common.large_table(n_rows + N_TEST)
    for part, array in enumerate((X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])):
        np.save(folder / f"{part}.npy", array)


def both(function, *arguments, repeats):
    """Our row and the peer's, each from its quickest of several interleaved, fresh processes."""
    runs = [
        [common.in_fresh_process(function, peer, *arguments) for peer in (False, True)]
        for _ in range(repeats)
    ]
    best = (min(own, key=lambda run: run[0]["fit, s"]) for own in zip(*runs, strict=True))
    return [row | {"peak, GB": peak} for row, peak in best]


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--tables", nargs="*", default=["adult", "casp_protein"])
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    common.print_machine()
    rows = []
    for name in arguments.tables:
        rows += both(on_real, arguments.data, name, repeats=arguments.repeats)
    for n_rows in arguments.rows:
        with tempfile.TemporaryDirectory() as folder:
            common.in_fresh_process(generate, Path(folder), n_rows)
            rows += both(on_generated, Path(folder), repeats=arguments.repeats)
    common.print_table(rows)


if __name__ == "__main__":
    main()
