"""Sentence embeddings adapted for search: test questions as queries against training ones."""

import numpy as np
from _common import parser, print_table
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import nearwise as nw

N_JUDGED, N_LEFT_OUT = 5000, 20


def scores(queries, asked, documents, offered):
    """MAP@R and the top hit, by plain NumPy. R counts the documents of a query's intent."""
    order = (np.square(documents).sum(axis=1) - 2 * queries @ documents.T).argsort()
    relevant = (asked[:, None] == offered).sum(axis=1)
    ranks = np.arange(1, relevant.max() + 1)
    hits = (offered[order[:, : len(ranks)]] == asked[:, None]) & (ranks <= relevant[:, None])
    precision = (hits * hits.cumsum(axis=1) / ranks).sum(axis=1) / relevant
    return precision.mean(), hits[:, 0].mean()


def judged(y, rng):
    """Rows, each with another of its intent and with one of another."""
    rows = rng.choice(len(y), N_JUDGED, replace=False)
    everyone = np.arange(len(y))
    alike = [rng.choice(everyone[(y == y[row]) & (everyone != row)]) for row in rows]
    unlike = [rng.choice(everyone[y != y[row]]) for row in rows]
    return np.c_[rows, alike], np.c_[rows, unlike]


def maps(X, y, seed, width, every_kind):
    """Each method's name and its map, learned from these rows."""

    def ours(*labels, n_components=width, **told):
        metric = nw.AutoMetric(linear=True, task="search", n_components=n_components)
        return metric.set_params(random_state=seed).fit(X, *labels, **told).transform

    yield f"raw, {X.shape[1]} dimensions", lambda rows: rows
    yield "PCA", PCA(width, svd_solver="covariance_eigh").fit(X).transform
    axes = min(width, len(set(y)) - 1)
    discriminant = LinearDiscriminantAnalysis("eigen", shrinkage=1e-3, n_components=axes)
    yield "LDA", discriminant.fit(X, y).transform
    yield "nearwise, labels", ours(y)
    yield f"nearwise, labels, {2 * width} dimensions", ours(y, n_components=2 * width)
    if every_kind:
        alike, unlike = judged(y, np.random.default_rng(seed))
        yield "nearwise, pairs", ours(pairs=nw.Pairs(alike, unlike, n_rows=len(X)))
        grades = np.c_[np.vstack([alike, unlike]), np.repeat([1, 0], N_JUDGED)]
        yield (
            "nearwise, grades",
            ours(comparisons=nw.Comparisons.from_grades(grades, n_rows=len(X))),
        )


def compare(data, seeds, width, n_left_out):
    X, X_test = (data[name].astype(np.float32) for name in ("X_train", "X_test"))
    y, y_test = data["y_train"], data["y_test"]
    found = {}
    for seed in seeds:
        unseen = np.random.default_rng(seed).choice(np.unique(y), n_left_out, replace=False)
        taught = ~np.isin(y, unseen)
        asking = np.isin(y_test, unseen) if n_left_out else slice(None)
        for name, transform in maps(X[taught], y[taught], seed, width, not n_left_out):
            result = scores(transform(X_test[asking]), y_test[asking], transform(X), y)
            found.setdefault(name, []).append(result)

    def summary(values):
        spread = f" ({values.min():.3f} to {values.max():.3f})" if np.ptp(values) > 5e-4 else ""
        return f"{values.mean():.4f}{spread}"

    return [
        {"map": name, **dict(zip(("MAP@R", "top hit"), map(summary, np.array(r).T), strict=True))}
        for name, r in found.items()
    ]


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments.add_argument("--components", type=int, default=64)
    options = arguments.parse_args()
    with np.load(options.data / "embeddings" / "banking77_minilm.npz") as data:
        for title, count in ("Every intent", 0), ("Intents left out of training", N_LEFT_OUT):
            print(f"{title}\n")
            print_table(compare(data, options.seeds, options.components, count))


if __name__ == "__main__":
    main()
