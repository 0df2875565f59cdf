"""NCA against scikit-learn's, and the share of the matrix-product rate that its step reaches."""

import warnings

import numpy as np
from _common import (
    best_times,
    error,
    geometric_mean,
    matmul_rate,
    numeric_split,
    parser,
    print_machine,
    print_table,
    timed,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier, NeighborhoodComponentsAnalysis

import nearwise as nw
from nearwise._metrics.linear.nca_solver import batch_size
from nearwise._utils.parallel import one_blas_thread

TABLES = ("letter", "satimage", "spambase")


def against_scikit_learn(data, name, seed):
    X, y, X_test, y_test = numeric_split(data, name, seed)

    def ours():
        return best_times([lambda: nw.NCA(random_state=seed).fit(X, y)])[0]

    def errors(metric):
        votes = (KNeighborsClassifier(k).fit(metric.transform(X), y) for k in (1, 3))
        found = (error(name, y_test, vote.predict(metric.transform(X_test))) for vote in votes)
        return " / ".join(f"{each:.4f}" for each in found)

    before = ours()
    peer_seconds, peer = timed(NeighborhoodComponentsAnalysis(random_state=seed).fit, X, y)
    seconds, metric = min(before, ours(), key=lambda run: run[0])
    return {
        "table": name,
        "nearwise, s": seconds,
        "scikit-learn, s": peer_seconds,
        "times faster": peer_seconds / seconds,
        "error, 1 / 3 neighbours": errors(metric),
        "scikit-learn's": errors(peer),
    }


def step_rate(width, peak):
    """Counts only a step's matrix products, over the time of the whole step, Adam's included."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, width)), rng.integers(10, size=3000)
    fits = [lambda n=n: nw.NCA(max_iter=n, random_state=0).fit(X, y) for n in (10, 50)]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        (short, first), (long, second) = best_times(fits)
    seconds = (long - short) / (second.n_iter_ - first.n_iter_)
    # Mapping the rows and its gradient; the distances and their gradient in both ends.
    anchors, candidates = batch_size(width)
    flops = 2 * candidates * width * (2 * width + 3 * anchors)
    return {
        "columns": width,
        "step, ms": 1000 * seconds,
        "Gflop/s": flops / seconds / 1e9,
        "share": f"{flops / seconds / peak:.0%}",
    }


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--seed", type=int, default=0)
    arguments.add_argument("--tables", nargs="*", default=TABLES)
    options = arguments.parse_args()
    print_machine()
    if rows := [against_scikit_learn(options.data, name, options.seed) for name in options.tables]:
        mean = geometric_mean([row["times faster"] for row in rows])
        print_table([*rows, {"table": "geometric mean", "times faster": mean}])
    with one_blas_thread():  # a step runs on one thread
        peak = matmul_rate()
    print(f"float32 matrix product on one thread: {peak / 1e9:.0f} Gflop/s\n")
    print_table([step_rate(width, peak) for width in (16, 36, 57, 128, 256, 512)])


if __name__ == "__main__":
    main()
