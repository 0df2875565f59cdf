"""The classic learners against metric-learn's, both at their defaults: time and 3-NN error."""

import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
from _common import (
    best_times,
    in_fresh_process,
    numeric_split,
    parser,
    print_machine,
    print_table,
    timed,
)
from _peer import LIMIT, add_peer_argument, fit_peer
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

import nearwise as nw

# The peer's slowest come first, so that no long fit is left for last.
PEERS = {
    "LMNN": "LMNN",
    "ITML": "ITML_Supervised",
    "SCML": "SCML_Supervised",
    "LSML": "LSML_Supervised",
    "LFDA": "LFDA",
    "RCA": "RCA_Supervised",
    "SDML": "SDML_Supervised",
    "Covariance": "Covariance",
    "TsangKwok": None,
}
LARGE = ("letter", "satimage", "phoneme")
SMALL = ("vehicle", "balance_scale", "ionosphere", "heart_cleveland")
# One split of a small table is too noisy to compare errors by. The defaults were chosen on 1 to 5.
SEEDS = (0, 10, 20, 30, 40)
# At its default balance of 0.5, the peer's SDML raises an error on every one of these tables.
PEER_SETTINGS = {"SDML": {"balance_param": 1e-5}}


def neighbor_error(components, X, y, X_test, y_test):
    vote = KNeighborsClassifier(3, algorithm="brute").fit(X @ components.T, y)
    return 1 - vote.score(X_test @ components.T, y_test)


def peer_run(name, split, arguments, repeats):
    """The peer's time and error on a split."""
    settings = {} if name in ("LFDA", "Covariance") else {"random_state": 0}
    settings |= PEER_SETTINGS.get(name, {})
    settings |= {"limit": arguments.limit, "repeats": repeats}
    peer = fit_peer(arguments.peer_python, PEERS[name], *split[:2], **settings)
    run = {"peer_seconds": peer.seconds, "stopped": peer.stopped, "failure": peer.error}
    if peer.components is not None and np.isfinite(peer.components).all():
        run["peer_error"] = neighbor_error(peer.components, *split)
    return run


def compare(name, table, seed, arguments):
    """One split: nearwise, then the peer, then nearwise again."""
    X, y, *_ = split = numeric_split(arguments.data, table, seed)

    def ours():
        return best_times([lambda: getattr(nw, name)(random_state=0).fit(X, y)], 2)[0]

    seconds, metric = ours()
    run = {"rows": len(X), "error": neighbor_error(metric.components_, *split)}
    if PEERS[name]:
        # Only the first split's time is reported.
        run |= peer_run(name, split, arguments, 2 if seed == arguments.seeds[0] else 1)
    return {"learner": name, "table": table, "seconds": min(seconds, ours()[0]), **run}


def summary(runs):
    """The first split's times, and mean errors over the splits on which the peer gave a metric."""
    first = runs.iloc[0]
    row = {"learner": first.learner, "table": first.table, "rows": first.rows}
    row |= {"ms": f"{1000 * first.seconds:.1f}", "peer, ms": "", "times faster": ""}
    if np.isfinite(first.peer_seconds):
        bound = "> " if first.stopped else ""
        row["peer, ms"] = f"{bound}{1000 * first.peer_seconds:,.1f}"
        row["times faster"] = f"{bound}{first.peer_seconds / first.seconds:,.1f}"
    elif PEERS[first.learner]:
        row["peer, ms"] = "fails"
    compared = runs.dropna(subset="peer_error")
    runs = compared if len(compared) else runs
    row |= {"splits": len(runs), "error": f"{runs.error.mean():.3f}"}
    if len(compared):
        row["peer's"] = f"{runs.peer_error.mean():.3f}"
        row["difference"] = f"{(runs.error - runs.peer_error).mean():+.3f}"
    return row


def overview(name, runs):
    """A learner's range over the tables, of what ``summary`` gives for each."""
    first = runs.groupby("table").head(1)
    ratios = first.peer_seconds / first.seconds
    row = {
        "learner": name,
        "ms": f"{1e3 * first.seconds.min():.1f} to {1e3 * first.seconds.max():.1f}",
    }
    if PEERS[name]:
        bound = "over " if first.stopped[ratios.idxmax()] else ""
        row["times faster"] = f"{ratios.min():,.1f} to {bound}{ratios.max():,.1f}"
        gaps = (runs.error - runs.peer_error).groupby(runs.table).mean().dropna()
        row |= {f"difference, {how}": f"{gaps.agg(how):+.3f}" for how in ("mean", "min", "max")}
        row["over 0.02"] = f"{(gaps > 0.02).sum()} of {len(gaps)}"
    return row


def lmnn_on_all_of_letter(data):
    table = pd.read_csv(data / "tables" / "letter.csv.gz")
    seconds, metric = timed(nw.LMNN().fit, table.drop(columns="target"), table["target"])
    return {"rows": len(table), "seconds": seconds, "converged": metric.converged_}


def main():
    options = add_peer_argument(parser(__doc__))
    options.add_argument("--learners", nargs="+", choices=PEERS, default=list(PEERS))
    options.add_argument("--tables", nargs="+", default=LARGE + SMALL)
    options.add_argument("--limit", type=float, default=LIMIT, help="seconds for a peer's fit")
    options.add_argument("--jobs", type=int, default=1, help="one-thread fits to run at once")
    options.add_argument("--seeds", nargs="+", type=int, default=SEEDS, help="of small tables")
    options.add_argument("--memory", action="store_true", help="only LMNN on all of letter")
    arguments = options.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # for every process started
    with threadpool_limits(1):
        print_machine()
    if arguments.memory:
        result, peak = in_fresh_process(lmnn_on_all_of_letter, arguments.data)
        print_table([{"LMNN on": "letter", **result, "peak memory, GB": peak}])
        return
    tasks = [
        (name, table, seed, arguments)
        for name in arguments.learners
        for table in arguments.tables
        for seed in arguments.seeds[: 1 if table in LARGE else None]
    ]
    with ProcessPoolExecutor(arguments.jobs, mp_context=get_context("spawn")) as pool:
        runs = pd.DataFrame(pool.map(compare, *zip(*tasks, strict=True)))
    runs = runs.reindex(columns=runs.columns.union(["peer_error", "peer_seconds", "stopped"]))
    print_table([summary(part) for _, part in runs.groupby(["learner", "table"], sort=False)])
    print_table([overview(*part) for part in runs.groupby("learner", sort=False)])


if __name__ == "__main__":
    main()
