"""How many of five neighbours survive another seed, and the loss of one training row."""

import warnings

import _common as common
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

import nearwise as nw


def load(data, name):
    if name != "flchain":
        return common.split(data, name)
    table = pd.read_csv(data / "everyday" / "flchain.csv.gz")
    parts = (table[table["split"] == part] for part in ("train", "test"))
    unused = ["split", "time", "event"]
    return [x for own in parts for x in (own.drop(columns=unused), own["event"].to_numpy())]


def neighbours(X, y, X_test, seed):
    metric = nw.AutoMetric(random_state=seed).fit(X, y)
    finder = NearestNeighbors(n_neighbors=25).fit(metric.transform(X))
    return finder.kneighbors(metric.transform(X_test))[1]


def overlap(first, second):
    return np.mean([len({*a[:5]} & {*b[:5]}) for a, b in zip(first, second, strict=True)])


def measure(data, name, n_seeds):
    X, y, X_test, y_test = load(data, name)
    found = [neighbours(X, y, X_test, seed) for seed in range(n_seeds)]
    votes = [roc_auc_score(y_test == max(y), (y == max(y))[own].mean(axis=1)) for own in found]
    return {
        "table": name,
        "another seed": float(np.mean([overlap(found[0], own) for own in found[1:]])),
        "one row less": float(overlap(found[0], 1 + neighbours(X[1:], y[1:], X_test, 0))),
        "AUC of a vote of 25": float(np.mean(votes)),
    }


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--seeds", type=int, default=4)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    names = "flchain", "credit_g", "adult"
    common.print_table([measure(arguments.data, name, arguments.seeds) for name in names])


if __name__ == "__main__":
    main()
