"""Whether a fit's own out-of-fold answers flatter it, and what the score of ``fit`` costs."""

import time
import warnings

import _common as common
import numpy as np
import pandas as pd
from everyday import load
from sklearn.metrics import roc_auc_score

import nearwise as nw
from nearwise._evaluation.held_out import score_held_out
from nearwise._evaluation.own_answers import own_answers, trusted_answers
from nearwise._evaluation.trial import Trial

EVERYDAY = ("hotel", "job_titles", "flights", "injury_severity", "lecture_ratings")
TABLES = ("abalone", "california_housing", "kin8nm", "magic", "phoneme", "satimage", *EVERYDAY)
COINS = "coin flips"


def drawn(data, name, n_rows, seed):
    """X, y, X_test, y_test at random, and whether the target is numbers."""
    rng = np.random.default_rng(seed)
    if name == COINS:
        X, y = (
            pd.DataFrame(rng.normal(size=(n_rows + 4000, 10))),
            rng.integers(2, size=n_rows + 4000),
        )
        numbers = False
    elif name in EVERYDAY:
        X, y, *more = load(data, name)
        X, y = pd.concat([X, more[0]]), np.append(y, more[1])
        tasks = pd.read_csv(data / "everyday" / "index.csv", index_col="name")["task"]
        numbers = tasks[name] == "regression"
    else:
        X = pd.read_csv(data / "tables" / f"{name}.csv.gz")
        y, numbers = X.pop("target").to_numpy(), name in common.REGRESSION
    rows = rng.permutation(np.flatnonzero(~X.duplicated()))
    train, test = rows[:n_rows], rows[n_rows : n_rows + 4000]
    return X.iloc[train], y[train], X.iloc[test], y[test], numbers


def trial(data, name, n_rows, seed):
    X, y, new, truth, numbers = drawn(data, name, n_rows, seed)
    model = (nw.MetricRegressor if numbers else nw.MetricClassifier)(random_state=seed, n_jobs=1)
    start = time.process_time()
    model.fit(X, y)
    seconds, rng = time.process_time() - start, np.random.default_rng(seed)
    whole = Trial.read(model, X, y).surveyed(model.cases_.rows)
    folds, answers = own_answers(whole, model, rng)
    measure = "mean absolute error" if numbers else "ROC AUC"
    own, error = answers.measures[measure].score(folds.draws)
    if numbers:
        real = np.abs(model.predict(new) - truth).mean()
    else:
        columns = zip(model.classes_, model.predict_proba(new).T, strict=True)
        real = np.mean([roc_auc_score(truth == own, chance) for own, chance in columns])
    row = {"table": name, "rows": n_rows, "measure": measure, "own": own, "on new rows": real}
    row["too good, in errors"] = (real - own if numbers else own - real) / error
    row["used"] = trusted_answers(whole, model, rng) is not None
    if row["used"]:
        start = time.process_time()
        score_held_out(model, X, y, own=True, random_state=seed)
        row |= {"fit, CPU s": seconds, "times": 1 + (time.process_time() - start) / seconds}
    return row


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--tables", nargs="+", default=[*TABLES, COINS])
    parser.add_argument("--rows", nargs="+", type=int, default=[300, 1500])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    common.print_machine()
    for n_rows in given.rows:
        rows = [
            trial(given.data, name, n_rows, seed) for name in given.tables for seed in given.seeds
        ]
        common.print_table(rows)
        for used, gaps in pd.DataFrame(rows).groupby("used")["too good, in errors"]:
            print(
                f"Used {used}: too good by {gaps.mean():+.2f} ± {gaps.sem():.2f} errors\n",
                flush=True,
            )


if __name__ == "__main__":
    main()
