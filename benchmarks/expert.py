"""Learning from an expert's pairs, with the true classes standing in for the expert."""

import warnings

import numpy as np
import pandas as pd
from _common import parser, print_table, split
from matching import pairwise_f1
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

import nearwise as nw

TABLES = ("faces", "segment", "vehicle", "pendigits")
ROUND = 25
BUDGETS = (50, 100, 200)


def faces(data):
    stored = np.load(data / "tables" / "olivetti_faces.npz")
    return stored["images"].reshape(400, -1), stored["target"]


def load(data, name, seed):
    """X, y, X_new, y_new: at most 600 rows to judge, and as many that nobody sees."""
    if name == "faces":
        X, y = faces(data)
        seen, new = np.split(np.random.default_rng(seed).permutation(400), [280])
        return X[seen], y[seen], X[new], y[new]
    X, y, X_new, y_new = split(data, name, seed, 600)
    y, y_new = np.split(pd.factorize(np.append(y, y_new))[0], [len(y)])
    return X, y, X_new, y_new


def random_pairs(n_rows, seed):
    """Every pair of rows, in a random order."""
    every = np.column_stack(np.triu_indices(n_rows, 1))
    return every[np.random.default_rng(seed).permutation(len(every))]


def answered(ends, y, most=None):
    """The pairs, judged by the classes; ``most`` of each kind."""
    same = np.equal(*y[ends].T)
    return nw.Pairs(ends[same][:most], ends[~same][:most], n_rows=len(y))


def suggested_pairs(X, y, count, seed):
    ends = np.empty((0, 2), dtype=int)
    while len(ends) < count:
        sheet = nw.suggest_pairs(X, answered(ends, y), ROUND, random_state=seed)
        ends = np.vstack([ends, sheet[["a", "b"]]])
    return ends


def quality(table, pairs, seed):
    """Of the clusters, their number not given, and of the metric on new rows."""
    X, y, X_new, y_new = table
    model = nw.MetricClustering(random_state=seed).fit(X, pairs=pairs)
    points = model.transform(X_new)
    return {
        "adjusted Rand": adjusted_rand_score(y, model.labels_),
        "AUC": roc_auc_score(pdist(y_new[:, None]) > 0, pdist(points)),
        "3-NN": KNeighborsClassifier(3).fit(model.transform(X), y).score(points, y_new),
    }


def suggestions(data, seeds, tables):
    """Suggested pairs against half as many again at random: mean quality over the draws."""
    for name in tables:
        scores = {}
        for seed in seeds:
            X, y, *_ = table = load(data, name, seed)
            chosen, drawn = suggested_pairs(X, y, BUDGETS[-1], seed), random_pairs(len(y), seed)
            for count in BUDGETS:
                for way, ends in ("suggested", chosen[:count]), ("random", drawn[: count * 3 // 2]):
                    for measure, value in quality(table, answered(ends, y), seed).items():
                        row = scores.setdefault(count, {})
                        row.setdefault(f"{measure}, {way}", []).append(value)
        yield from (
            {"table": name, "answers": f"{count} / {count * 3 // 2}"}
            | {column: f"{np.mean(row[column]):.3f}" for column in sorted(row, key=str.lower)}
            for count, row in scores.items()
        )


def face_clusters(data, seeds, n_links=300):
    """All the faces from random links of each kind, their number not given."""
    X, y = faces(data)
    for seed in seeds:
        pairs = answered(random_pairs(len(y), seed), y, n_links)
        model = nw.MetricClustering(random_state=seed).fit(X, pairs=pairs)
        broken, found = model.broken_links_, model.labels_
        row = {"draw": seed, "clusters": model.n_clusters_}
        row["adjusted Rand"] = f"{adjusted_rand_score(y, found):.3f}"
        for name, linked in ("link", [pairs.dissimilar]), ("similar link", []):
            free = np.setdiff1d(np.arange(len(y)), np.vstack([pairs.similar, *linked]))
            row[f"rows in no {name}"] = len(free)
            row[f"their adjusted Rand (no {name})"] = (
                f"{adjusted_rand_score(y[free], found[free]):.3f}"
            )
            row[f"with their person (no {name})"] = int(with_their_class(y, found, free).sum())
        yield row | {"broken links": len(broken.similar) + len(broken.dissimilar)}


def with_their_class(y, found, rows):
    """Whether most of the other rows of each row's cluster are of its class."""
    mates = (found[rows, None] == found) & (rows[:, None] != np.arange(len(y)))
    return 2 * (mates & (y[rows, None] == y)).sum(axis=1) > mates.sum(axis=1)


def sites(data, seeds, n_rows=200):
    """Small parts of the Chicago sites, where there is an entity for every three rows."""
    warnings.simplefilter("ignore", nw.NearwiseWarning)
    table = pd.read_csv(data / "matching" / "chicago_sites.csv.gz")
    for seed in seeds:
        drawn = np.random.default_rng(seed).permutation(table["true_id"].unique())
        part = table.set_index("true_id").loc[drawn][:n_rows].sample(frac=1, random_state=seed)
        X, y = part.drop(columns="id").reset_index(drop=True), pd.factorize(part.index)[0]
        row = {"draw": seed, "sites": y.max() + 1}
        pairs = answered(suggested_pairs(X, y, 100, seed), y)
        for name, told in ("no answers", None), ("100 answers", pairs):
            model = nw.MetricClustering(random_state=seed).fit(X, pairs=told)
            row[f"clusters, {name}"] = model.n_clusters_
            row[f"F1, {name}"] = f"{pairwise_f1(y, model.labels_):.2f}"
        yield row


def main():
    arguments = parser(__doc__)
    arguments.add_argument("part", choices=["faces", "suggestions", "sites"])
    arguments.add_argument("--draws", type=int, nargs="+", default=range(5))
    arguments.add_argument("--links", type=int, default=300, help="of each kind, for the faces")
    arguments.add_argument("--tables", nargs="+", default=TABLES)
    given = arguments.parse_args()
    if given.part == "faces":
        print_table(list(face_clusters(given.data, given.draws, given.links)))
    elif given.part == "sites":
        print_table(list(sites(given.data, given.draws)))
    else:
        print_table(list(suggestions(given.data, given.draws, given.tables)))


if __name__ == "__main__":
    main()
