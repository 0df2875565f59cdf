"""The default predictors beside CatBoost, boosting and four more usual models, on 33 tables."""

import warnings
from pathlib import Path

import _common as common
import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC, SVR

import nearwise as nw

MODELS = ("nearwise", "catboost", "boosting", "svm", "mlp", "knn", "linear")
CLINICAL = ("heart_cleveland", "pima", "support2_sepsis", "physionet2012")
CATBOOST_COLUMNS = 200


def make_model(model, X, numbers):
    if model == "nearwise":
        return (nw.MetricRegressor if numbers else nw.MetricClassifier)(random_state=0)
    if model == "catboost":
        return make_pipeline(FunctionTransformer(common.with_text), common.catboost(numbers, X))
    if model == "boosting":
        return common.boosting(numbers, X)
    if model == "svm":
        svc = CalibratedClassifierCV(SVC(), ensemble=False, cv=3)
        peer = TransformedTargetRegressor(SVR(), transformer=StandardScaler()) if numbers else svc
    elif model == "mlp":
        peer = (MLPRegressor if numbers else MLPClassifier)(random_state=0)
        peer = TransformedTargetRegressor(peer, transformer=StandardScaler()) if numbers else peer
    elif model == "knn":
        kind = KNeighborsRegressor if numbers else KNeighborsClassifier
        peer = GridSearchCV(kind(weights="distance"), {"n_neighbors": [1, 3, 5, 10, 20]})
    else:
        peer = LinearRegression() if numbers else LogisticRegression(max_iter=2000)
    return make_pipeline(common.peer_encoder(X), peer)


def measure(model, name, X, y, X_test, y_test):
    """One model's figures on one split. The time is that of ``fit`` and ``predict``."""
    numbers = name in common.REGRESSION
    fitted = make_model(model, X, numbers)
    seconds, predicted = common.timed(lambda: fitted.fit(X, y).predict(X_test))
    row = {"seconds": seconds, "error": common.error(name, y_test, np.ravel(predicted))}
    if not numbers:
        known = np.isin(y_test, fitted.classes_)
        chances = fitted.predict_proba(X_test)
        row["log loss"] = log_loss(y_test[known], chances[known], labels=fitted.classes_)
        if name in CLINICAL:
            row["auc"] = roc_auc_score(y_test, chances[:, 1])
    elif model == "nearwise":
        low, high = fitted.predict_interval(X_test).T
        row["coverage"] = np.mean((low <= y_test) & (y_test <= high))
        row["width"] = np.mean(high - low) / y_test.std()
    return row


def run(data, names, seeds, models, keep):
    """A row for each split and model. With ``keep``, those already in that file are not rerun."""
    rows = pd.read_csv(keep).to_dict("records") if keep and keep.exists() else []
    done = {(row["table"], row["seed"], row["model"]) for row in rows}
    for seed in seeds:
        for name in names:
            split = common.split(data, name, seed)
            for model in models:
                too_wide = model == "catboost" and split[0].shape[1] > CATBOOST_COLUMNS
                if too_wide or (name, seed, model) in done:
                    continue
                key = {"table": name, "seed": seed, "model": model}
                rows.append(key | measure(model, name, *split))
                if keep:
                    pd.DataFrame(rows).to_csv(keep, index=False)
    return pd.DataFrame(rows).query("table in @names and seed in @seeds and model in @models")


def print_figures(results):
    by_split = results.pivot(index=["table", "seed"], columns="model").dropna(axis=1, how="all")
    means = by_split.groupby("table").mean()
    errors = means["error"][[model for model in MODELS if model in means["error"]]]
    common.print_table(errors.round(3).reset_index().to_dict("records"))
    summary = []
    for peer in errors.columns[1:]:
        both = by_split[by_split["error"][peer].notna()]
        losses = both["log loss"].dropna(subset=peer)
        wins = errors["nearwise"] < errors[peer]
        summary.append(
            {
                "peer": peer,
                "tables": int(errors[peer].count()),
                "error ratio": common.error_ratio(both["error"]["nearwise"], both["error"][peer]),
                "tables won": int(wins.sum()),
                "log loss ratio": common.geometric_mean(losses["nearwise"] / losses[peer]),
                "our seconds": float(both["seconds"]["nearwise"].sum()),
                "their seconds": float(both["seconds"][peer].sum()),
            }
        )
    common.print_table(summary)
    if "auc" in means:
        common.print_table(means["auc"].dropna(how="all").round(3).reset_index().to_dict("records"))
    if "coverage" in means:
        intervals = means.xs("nearwise", axis=1, level=1)[["coverage", "width"]].dropna()
        intervals.loc["mean"] = intervals.mean()
        common.print_table(intervals.round(3).reset_index().to_dict("records"))


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--peers", nargs="*", choices=MODELS[1:], default=MODELS[1:])
    parser.add_argument("--keep", type=Path, help="a CSV file of results, to resume a long run")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    common.print_machine()
    names = arguments.tables or common.table_names(arguments.data)
    models = ["nearwise", *arguments.peers]
    print_figures(run(arguments.data, names, arguments.seeds, models, arguments.keep))


if __name__ == "__main__":
    main()
