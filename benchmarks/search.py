"""Exact search beside scikit-learn's and FAISS's, and approximate search beside exact."""

from functools import partial

import faiss
import numpy as np
from _common import best_times, large_table, matmul_rate, parser, print_machine, print_table, timed
from sklearn.neighbors import NearestNeighbors

from nearwise._search.exact import ExactSearch
from nearwise._search.index import Index

N_QUERIES = 10_000
COUNTS = (10, 128)


def index_of(points, search="exact"):
    return Index(points, search=search, rng=np.random.default_rng(0))


def recall(found, truth):
    shared = [len(np.intersect1d(*both)) for both in zip(found, truth, strict=True)]
    return float(np.mean(shared) / truth.shape[1])


def exact(n_rows):
    """Each time is of building the index and searching it."""
    points, queries = np.split(large_table(n_rows + N_QUERIES)[0], [n_rows])

    def flat(k):
        index = faiss.IndexFlatL2(points.shape[1])
        index.add(points)
        return index.search(queries, k)

    def row(k):
        brute = NearestNeighbors(n_neighbors=k, algorithm="brute")
        (seconds, ours), (peer_seconds, peers), (flat_seconds, _) = best_times(
            [
                lambda: index_of(points).nearest(queries, k),
                lambda: brute.fit(points).kneighbors(queries),
                lambda: flat(k),
            ]
        )
        return {
            "neighbours": k,
            "nearwise, s": seconds,
            "scikit-learn, s": peer_seconds,
            "times faster": peer_seconds / seconds,
            "FAISS flat, s": flat_seconds,
            "times faster than FAISS": flat_seconds / seconds,
            "same neighbours": f"{recall(ours[1], peers[1]):.6f}",
        }

    return [row(k) for k in COUNTS]


def rate(n_rows):
    """Counts only the product of queries and rows, over the time of the whole search."""
    peak = matmul_rate()
    print(f"float32 matrix product: {peak / 1e9:.0f} Gflop/s\n")

    # By default FAISS keeps so few numbers from BLAS, and is then several times slower.
    faiss.cvar.distance_compute_blas_threshold = 1
    for width in 8, 16, 50, 128:
        rows = np.random.default_rng(0).standard_normal((n_rows + 2048, width), np.float32)
        index, queries, flat = index_of(rows[:n_rows]), rows[n_rows:], faiss.IndexFlatL2(width)
        flat.add(rows[:n_rows])
        for k in COUNTS:
            (seconds, found), (flat_seconds, theirs) = best_times(
                [partial(index.nearest, queries, k), partial(flat.search, queries, k)]
            )
            yield {
                "columns": width,
                "neighbours": k,
                "share": f"{2 * n_rows * queries.size / seconds / peak:.0%}",
                "times faster than FAISS flat": flat_seconds / seconds,
                "same neighbours": f"{recall(found[1], theirs[1]):.5f}",
            }


def approximate(n_rows):
    """Recall is measured here on new rows, beside what the index states from its own."""
    points, queries = np.split(large_table(n_rows + N_QUERIES)[0], [n_rows])
    building, quick = timed(index_of, points, "approximate")
    slow, few = ExactSearch(points), queries[:1024]
    for k in COUNTS:
        (seconds, found), (exact_seconds, truth) = best_times(
            [partial(quick.nearest, queries, k), partial(slow.nearest, few, k)]
        )
        yield {
            "build, s": building,
            "neighbours": k,
            "exact, µs a query": 1e6 * exact_seconds / len(few),
            f"{quick.kind} index, µs": 1e6 * seconds / len(queries),
            "recall": recall(found[1][: len(few)], truth[1]),
            "stated recall": quick.recall,
        }


def main():
    parts = {"exact": (exact, 10**5), "rate": (rate, 10**5), "approximate": (approximate, 10**6)}
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="+", choices=parts, default=parts)
    arguments.add_argument("--rows", type=int, help="in place of each part's own number")
    options = arguments.parse_args()
    print_machine()
    for measure, n_rows in map(parts.get, options.parts):
        print_table(list(measure(options.rows or n_rows)))


if __name__ == "__main__":
    main()
