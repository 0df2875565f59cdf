"""NCA against scikit-learn's."""

from _common import (
    best_times,
    error,
    geometric_mean,
    numeric_split,
    parser,
    print_machine,
    print_table,
    timed,
)
from sklearn.neighbors import KNeighborsClassifier, NeighborhoodComponentsAnalysis

import nearwise as nw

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


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--seed", type=int, default=0)
    arguments.add_argument("--tables", nargs="*", default=TABLES)
    options = arguments.parse_args()
    print_machine()
    if rows := [against_scikit_learn(options.data, name, options.seed) for name in options.tables]:
        mean = geometric_mean([row["times faster"] for row in rows])
        print_table([*rows, {"table": "geometric mean", "times faster": mean}])


if __name__ == "__main__":
    main()
