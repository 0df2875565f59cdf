"""MetricSurvival beside scikit-survival's Cox model and survival forest."""

import time
import warnings

import _common as common
import numpy as np
import pandas as pd
from sksurv import datasets
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored, integrated_brier_score
from sksurv.util import Surv

import nearwise as nw

PEERS = {
    "Cox": lambda: CoxPHSurvivalAnalysis(alpha=1.0),
    "forest": lambda: RandomSurvivalForest(100, min_samples_leaf=15, random_state=0),
}
PACKAGED = {
    "whas500": datasets.load_whas500,
    "veterans": datasets.load_veterans_lung_cancer,
    "aids": datasets.load_aids,
    "breast_cancer": datasets.load_breast_cancer,
}


def everyday(data):
    """Each table's name and its one split: X, y, X_test, y_test."""
    tasks = pd.read_csv(data / "everyday" / "index.csv", index_col="name")["task"]
    for name in tasks.index[tasks == "survival"]:
        table = pd.read_csv(data / "everyday" / f"{name}.csv.gz")
        X, y = (
            table.drop(columns=["split", "event", "time"]),
            Surv.from_dataframe("event", "time", table),
        )
        train = (table["split"] == "train").to_numpy()
        yield name, [(X[train], y[train], X[~train], y[~train])]


def packaged():
    """scikit-survival's own small tables, each split five times."""
    for name, load in PACKAGED.items():
        X, y = load()
        y = Surv.from_arrays(*(y[field] for field in y.dtype.names))
        trains = (np.random.default_rng(seed).permutation(len(y)) % 3 > 0 for seed in range(5))
        yield name, [(X[train], y[train], X[~train], y[~train]) for train in trains]


def scores(X, y, X_test, y_test):
    """Each method's concordance, integrated Brier score and CPU seconds of fitting."""
    times = np.linspace(*np.quantile(y_test["time"], [0.1, 0.9]), 50)
    encoder, found = common.peer_encoder(X).fit(X), {}
    for method in ("nearwise", *PEERS):
        ours, start = method == "nearwise", time.process_time()
        model = nw.MetricSurvival(random_state=0, n_jobs=1) if ours else PEERS[method]()
        old, new = (own if ours else encoder.transform(own) for own in (X, X_test))
        model.fit(old, y)
        seconds = time.process_time() - start
        curves = [curve(times) for curve in model.predict_survival_function(new)]
        found[method] = (
            concordance_index_censored(y_test["event"], y_test["time"], model.predict(new))[0],
            integrated_brier_score(y_test, y_test, curves, times),
            seconds,
        )
    return pd.DataFrame(found, index=["concordance", "Brier", "seconds"])


def compare(tables):
    rows = []
    for name, splits in tables:
        found = sum(scores(*split) for split in splits) / len(splits)
        ranks, briers = found.loc["concordance"], found.loc["Brier"]
        rows.append(
            {"table": name}
            | {f"concordance, {method}": value for method, value in ranks.items()}
            | {"gain": round(ranks["nearwise"] - ranks[list(PEERS)].max(), 4)}
            | {f"Brier, {method}": value for method, value in briers.items()}
            | {"ratio": briers["nearwise"] / briers[list(PEERS)].min()}
            | {"CPU seconds": round(found.loc["seconds", "nearwise"], 1)}
        )
    common.print_table(rows)
    gain, ratio = np.mean([row["gain"] for row in rows]), [row["ratio"] for row in rows]
    print(f"Against the better peer: {gain:+.4f}, and {common.geometric_mean(ratio):.3f}.\n")


def main():
    arguments = common.parser(__doc__).parse_args()
    warnings.simplefilter("ignore")
    common.print_machine()
    compare(everyday(arguments.data))
    compare(packaged())


if __name__ == "__main__":
    main()
