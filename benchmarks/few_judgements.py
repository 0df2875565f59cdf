"""The default metric from 25 to 500 judgements, beside plain distance on new ones."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from _common import numeric_split, parser, print_table
from _minilm import embedded
from scipy.stats import rankdata
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import euclidean_distances, paired_euclidean_distances

import nearwise as nw

BUDGETS = (25, 50, 100, 200, 500)
N_DOCUMENTS = 1400  # Cranfield's, which its queries follow


def auc(ends, same, points):
    """The chance that a similar pair is the nearer, and DeLong's standard error."""
    distances = paired_euclidean_distances(points[ends[:, 0]], points[ends[:, 1]])
    ranks = rankdata(distances)
    near, far = ((ranks[own] - rankdata(distances[own])) / (~own).sum() for own in (same, ~same))
    return far.mean(), np.sqrt(near.var(ddof=1) / len(near) + far.var(ddof=1) / len(far))


def ndcg(queries, documents, gains, points):
    """nDCG@10, and its standard error over the queries."""
    order = euclidean_distances(points[queries], points[documents]).argsort()[:, :10]
    discount = 1 / np.log2(np.arange(2, 12))
    found, best = np.take_along_axis(gains, order, axis=1), -np.sort(-gains)[:, :10]
    scores = (found @ discount) / (best @ discount)
    return scores.mean(), scores.std(ddof=1) / np.sqrt(len(scores))


# Each source takes a number of judgements and a generator. It gives every row, how many of the
# first are for training, the arguments of fit, and a function that scores every row's points.


def records(data, name, by_letters):
    """Pairs drawn from the official training pairs as they come, and the official test pairs."""
    table = pd.read_csv(data / "matching" / f"{name}_records.csv.gz", dtype=str).fillna("")
    cells = table.drop(columns=["id", "source"])
    if by_letters:
        X = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3)).fit_transform(cells.iloc[:, 0])
    else:
        X = TfidfVectorizer().fit_transform(cells.agg(" ".join, axis=1))
    pairs = pd.read_csv(data / "matching" / f"{name}_pairs.csv.gz")
    pairs = pairs.drop_duplicates(["a", "b"], keep=False)
    ends = np.column_stack([pd.Index(table["id"]).get_indexer(pairs[end]) for end in "ab"])
    same, tested = pairs["similar"].to_numpy() == 1, (pairs["split"] == "test").to_numpy()

    def draw(count, rng):
        while not same[chosen := rng.choice(np.flatnonzero(~tested), count, False)].any():
            pass
        told = nw.Pairs(ends[chosen[same[chosen]]], ends[chosen[~same[chosen]]], n_rows=len(table))
        return X, len(table), {"pairs": told}, partial(auc, ends[tested], same[tested])

    return draw


def links(y, count, rng):
    """``count`` pairs of one class, and as many of two."""
    ends = rng.integers(len(y), size=(300 * count, 2))
    ends = ends[ends[:, 0] != ends[:, 1]]
    same = np.equal(*y[ends].T)
    return ends[same][:count], ends[~same][:count]


def classes(X, y, told_as, scored_as):
    """Up to 2,000 rows to judge, by "pairs" or "labels", and up to 1,000 new ones."""

    def draw(count, rng):
        size = min(2000, int(0.7 * len(y)))
        rows = rng.permutation(len(y))[: size + 1000]
        old, new = np.split(y[rows], [size])
        told = {"y": np.where(np.arange(size) < count, old.astype(str).astype(object), None)}
        if told_as == "pairs":
            told = {"pairs": nw.Pairs(*links(old, count // 2, rng), n_rows=size)}
        if scored_as == "search":
            queries, gains = np.arange(size, len(rows)), 1.0 * (new[:, None] == old)
            return X[rows], size, told, partial(ndcg, queries, np.arange(size), gains)
        near, far = links(new, 1000, rng)
        ends = size + np.vstack([near, far])
        return X[rows], size, told, partial(auc, ends, np.arange(len(ends)) < len(near))

    return draw


def cranfield(data, cache, by_queries=False):
    """Whole queries until they hold so many grades, or so many queries; the others are new."""
    texts = pd.read_csv(data / "embeddings" / "cranfield_texts.csv.gz").fillna("")
    X, ids = embedded(texts["text"], cache / "cranfield.npy"), pd.Index(texts["id"])
    grades = pd.read_csv(data / "embeddings" / "cranfield_grades.csv.gz")
    gains = np.zeros((len(X), N_DOCUMENTS))
    gains[ids.get_indexer(grades["query"]), ids.get_indexer(grades["document"])] = grades["grade"]

    def draw(count, rng):
        queries = rng.permutation(np.arange(N_DOCUMENTS, len(X)))
        sizes = np.ones(len(queries)) if by_queries else (gains[queries] > 0).sum(axis=1)
        size = N_DOCUMENTS + np.searchsorted(np.cumsum(sizes), count) + 1
        rows = np.append(np.arange(N_DOCUMENTS), queries)
        judged = gains[rows[:size]]
        listed = np.column_stack([*np.nonzero(judged), judged[judged > 0]])
        told = {"comparisons": nw.Comparisons.from_grades(listed, n_rows=int(size))}
        new = np.arange(size, len(rows))
        return X[rows], size, told, partial(ndcg, new, np.arange(N_DOCUMENTS), gains[rows[new]])

    return draw


def cases(data, cache):
    """Each case's name, its source, and the metric's arguments."""
    search, narrow = {"task": "search"}, {"n_components": 64}
    letters = records(data, "abt_buy", by_letters=True)
    yield "abt_buy, 3-grams", letters, {}
    yield "abt_buy, words", records(data, "abt_buy", by_letters=False), {}
    yield "abt_buy, 3-grams, 64 outputs", letters, narrow
    yield "dblp_acm, words", records(data, "dblp_acm", by_letters=False), {}
    yield "Cranfield", cranfield(data, cache), search
    yield "Cranfield, 64 outputs", cranfield(data, cache), search | narrow
    with np.load(data / "embeddings" / "banking77_minilm.npz") as stored:
        banking = partial(classes, stored["X_train"].astype(np.float32), stored["y_train"])
    yield "BANKING77, pairs", banking("pairs", "pairs"), {}
    yield "BANKING77, search from pairs", banking("pairs", "search"), search
    yield "BANKING77, search from labels", banking("labels", "search"), search
    for name in "segment", "credit_g":
        X, y = numeric_split(data, name)[:2]
        yield name, classes(X, pd.factorize(y)[0], "pairs", "pairs"), {}


def fitted(source, settings, count, seed):
    X, size, told, score = source(count, np.random.default_rng([seed, count]))
    metric = nw.AutoMetric(linear=True, random_state=seed, **settings).fit(X[:size], **told)
    return metric, X, size, score


def harm(name, source, settings, seeds):
    """Each budget's mean gain, and in brackets the worst draw's in standard errors."""
    row, plains = {}, []
    for count in BUDGETS:
        gains = []
        for seed in seeds:
            metric, X, _, score = fitted(source, settings, count, seed)
            plains.append(score(X))
            gains.append(
                (score(metric.transform(X))[0] - plains[-1][0]) / np.array([1, plains[-1][1]])
            )
        gains = np.array(gains)
        row[str(count)] = f"{gains[:, 0].mean():+z.3f} ({gains[:, 1].min():+z.1f})"
    return {"set": name, "plain distance": "{:.3f} ± {:.3f}".format(*np.mean(plains, axis=0))} | row


def printed(data, cache, seeds):
    """Cranfield's gain in nDCG@10 over cosine: as fit prints it, and on the other queries."""
    source = cranfield(data, cache, by_queries=True)
    for count, width in (25, None), (25, 64), (150, None), (150, 64):
        found = []
        for seed in seeds:
            settings = {"task": "search", "n_components": width}
            metric, X, size, score = fitted(source, settings, count, seed)
            said, plain = metric.retrieval_scores_, score(X)[0]
            axes = PCA(width, svd_solver="covariance_eigh").fit(X[:size])
            gains = (score(way.transform(X))[0] - plain for way in (metric, axes))
            errors = said["standard_error"]
            found.append((said["gain"]["ndcg@10"], errors["gain"]["ndcg@10"], *gains))
        gain, error, later, principal = np.mean(found, axis=0)
        yield {
            "queries": count,
            "outputs": width or 384,
            "printed gain": f"{gain:+z.3f} ± {error:.3f}",
            "gain on the others": f"{later:+z.3f}",
            "PCA's": f"{principal:+z.3f}",
        }


def main():
    arguments = parser(__doc__)
    arguments.add_argument("part", choices=["harm", "printed"])
    arguments.add_argument("--draws", type=int, nargs="+", default=range(5))
    arguments.add_argument("--only", default="", help="the sets whose name holds this")
    arguments.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "nearwise")
    given = arguments.parse_args()
    warnings.simplefilter("ignore", nw.NearwiseWarning)
    if given.part == "printed":
        print_table(list(printed(given.data, given.cache, given.draws)))
    else:
        chosen = (case for case in cases(given.data, given.cache) if given.only in case[0])
        print_table([harm(*case, given.draws) for case in chosen])


if __name__ == "__main__":
    main()
