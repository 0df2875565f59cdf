"""The default predictors on 14 tables with timestamps, free text and many categories."""

import time
import warnings

import _common as common
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegressionCV

import nearwise as nw


def load(data, name):
    """X, y, X_test, y_test, with no column's type given."""
    table = pd.read_csv(data / "everyday" / f"{name}.csv.gz")
    parts = (table[table["split"] == part] for part in ("train", "test"))
    return [x for own in parts for x in (own.drop(columns=["split", "target"]), own["target"])]


def against_peers(data, names):
    tasks = pd.read_csv(data / "everyday" / "index.csv", index_col="name")["task"]
    peers = pd.read_csv(data / "everyday" / "baselines.csv")
    peers, rows = peers[~peers["method"].str.startswith("nearwise")], []
    for name in names or tasks.index[tasks != "survival"]:
        X, y, X_test, y_test = load(data, name)
        kind = nw.MetricRegressor if tasks[name] == "regression" else nw.MetricClassifier
        start = time.process_time()
        model = kind(random_state=0, n_jobs=1).fit(X, y)
        error = common.task_error(tasks[name], model, X_test, y_test)
        best = peers.loc[peers["error"][peers["name"] == name].idxmin()]
        rows.append(
            {
                "table": name,
                "error": error,
                "best peer": best["method"],
                "its error": best["error"],
                "ratio": error / best["error"],
                "CPU seconds": time.process_time() - start,
            }
        )
    common.print_table(rows)
    print(f"Geometric mean: {common.geometric_mean([row['ratio'] for row in rows]):.3f}\n")


def five_seeds(data):
    X, y, X_test, y_test = load(data, "crash_deaths")
    models = (nw.MetricClassifier(random_state=seed).fit(X, y) for seed in range(5))
    aucs = [1 - common.task_error("binary", model, X_test, y_test) for model in models]
    print(f"crash_deaths, five seeds: AUC {min(aucs):.4f} to {max(aucs):.4f}\n")


def with_encoder(data, name):
    """Beside logistic regression, tuned by cross-validation, on the same embeddings."""
    from sentence_transformers import SentenceTransformer

    X, y, X_test, y_test = load(data, "intents")
    encoder = SentenceTransformer(name)
    Z, Z_test = (
        encoder.encode(list(own["text"]), normalize_embeddings=True) for own in (X, X_test)
    )
    peer = LogisticRegressionCV(Cs=[10, 100, 1000], cv=3, scoring="neg_log_loss", max_iter=500)
    fitted = {
        "nearwise": (nw.MetricClassifier(pretrained=name, random_state=0).fit(X, y), X_test),
        "logistic regression": (peer.fit(Z, y), Z_test),
    }
    common.print_table(
        [
            {
                "intents": method,
                "accuracy": float(np.mean(model.predict(new) == y_test)),
                "log loss": common.task_error("multiclass", model, new, y_test),
            }
            for method, (model, new) in fitted.items()
        ]
    )


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--parts", nargs="+", choices=["peers", "seeds", "pretrained"])
    parser.add_argument("--pretrained", default="sentence-transformers/all-MiniLM-L6-v2")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    common.print_machine()
    parts = arguments.parts or ["peers", "seeds"]
    if "peers" in parts:
        against_peers(arguments.data, arguments.tables)
    if "seeds" in parts:
        five_seeds(arguments.data)
    if "pretrained" in parts:
        with_encoder(arguments.data, arguments.pretrained)


if __name__ == "__main__":
    main()
