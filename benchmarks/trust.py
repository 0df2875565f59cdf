"""Whether intervals, printed scores and the far flag mean what they say, on tables that tempt.

False claims of benefit are in ``benefit_claims.py``, and few judgements in ``few_judgements.py``.
"""

import tempfile
import warnings
from pathlib import Path

import _common as common
import numpy as np
import pandas as pd
from _minilm import embedded
from click.testing import CliRunner
from everyday import load

import nearwise as nw
from nearwise._cli import main as command

HARDSHIPS = (
    "none",
    "a fifth of the rows repeated",
    "pasted twice",
    "uneven weights",
    "one heavy row",
    "a skewed target",
    "the main column missing",
)
ARRANGEMENTS = ("shuffled", "pasted twice", "sorted by class", "five visits a patient")
DATED = {"hotel_future": "arrival_date", "bike_future": "datetime"}


def simulated(n_rows, rng):
    """Five columns, of which the first tells most, and a target with noise."""
    X = rng.normal(size=(n_rows, 5))
    signal = 2 * X[:, 0] + np.sin(2 * X[:, 1]) + 0.5 * X[:, 2] * X[:, 3]
    return X, signal + 0.5 * rng.normal(size=n_rows)


def coverage(hardship, seed, n_rows=300, metric=None):
    """The share of 2,000 new rows that their 90% intervals cover."""
    rng = np.random.default_rng(seed)
    (X, y), (new, truth) = simulated(n_rows, rng), simulated(2000, rng)
    rows, weight = np.arange(n_rows), None
    match hardship:
        case "a fifth of the rows repeated":
            rows = np.append(rows, rows[: n_rows // 5])
        case "pasted twice":
            rows = np.tile(rows, 2)
        case "uneven weights":
            weight = rng.lognormal(sigma=2, size=n_rows)
        case "one heavy row":
            weight = np.where(rows == 3, 1e6, 1)
        case "a skewed target":
            y, truth = np.exp(y / 2), np.exp(truth / 2)
        case "the main column missing":
            new[:, 0] = np.nan
    model = nw.MetricRegressor(metric, random_state=seed, n_jobs=1).fit(X[rows], y[rows], weight)
    low, high = model.predict_interval(new).T
    return float(np.mean((low <= truth) & (truth <= high)))


def fitted_by_command(table, *flags):
    """The model that ``nearwise fit`` saves, and its scores by measure and method."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(Path(folder, name)) for name in ("table.csv", "scores.csv", "model.nw")]
        table.to_csv(paths[0], index=False)
        words = ["fit", paths[0], "--target", "target", "--scores", paths[1], "-o", paths[2]]
        said = CliRunner().invoke(command, [*words, "--jobs", "1", *flags])
        if said.exit_code:
            raise RuntimeError(said.stderr) from said.exception
        return nw.load(paths[2]), pd.read_csv(paths[1], index_col=["measure", "method"])


def coin_flip_auc(arrangement, seed, n_rows=150, flags=()):
    """The AUC that ``nearwise fit`` prints where there is nothing to learn, and its error."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n_rows, 5)).round(3)).add_prefix("x")
    table["target"] = rng.choice(["heads", "tails"], n_rows)
    if arrangement == "pasted twice":
        table = pd.concat([table, table])
    elif arrangement == "sorted by class":  # and coarse, so that many rows tie
        table = table.assign(**(table.filter(like="x") > 0)).sort_values("target")
    elif arrangement == "five visits a patient":  # and nothing but the column's name says so
        table = table.rename_axis("patient_id").reset_index().iloc[np.arange(5 * n_rows) // 5]
        table = table.assign(x0=rng.normal(size=len(table)).round(3))
    scores = fitted_by_command(table, "--seed", str(seed), *flags)[1]
    return tuple(scores.loc[("ROC AUC", "learned metric")])


def intervals(seeds):
    rows = []
    for hardship in HARDSHIPS:
        shares = [coverage(hardship, seed) for seed in range(seeds)]
        found = {"covered": np.mean(shares), "least": min(shares), "most": max(shares)}
        rows.append({"hardship": hardship, **found})
    common.print_table(rows)


def coins(seeds):
    rows = []
    for arrangement in ARRANGEMENTS:
        auc, error = np.transpose([coin_flip_auc(arrangement, seed) for seed in range(seeds)])
        found = {"AUC": auc.mean(), "highest": auc.max(), "standard error": error.mean()}
        rows.append({"rows": arrangement, **found, "most errors off": max(abs(auc - 0.5) / error)})
    common.print_table(rows)


def later_rows(data):
    rows = []
    for name, date in DATED.items():
        X, y, new, truth = load(data, name)
        model, scores = fitted_by_command(X.assign(target=y), "--date", date)
        printed, error = scores.loc[("RMSE", "learned metric")]
        low, high = model.predict_interval(new).T
        rows.append(
            {
                "table": name,
                "printed RMSE": printed,
                "standard error": error,
                "RMSE on the test rows": common.task_error("regression", model, new, truth),
                "covered": float(np.mean((low <= truth) & (truth <= high))),
            }
        )
    common.print_table(rows)


def out_of_scope(data, cache):
    table = pd.read_csv(data / "everyday" / "intents.csv.gz")
    strangers = pd.read_csv(data / "everyday" / "intents_out_of_scope.csv")
    X, train = embedded(table["text"], cache / "intents.npy"), table["split"] == "train"
    usual, strange = X[~train], embedded(strangers["text"], cache / "intents_out_of_scope.npy")
    model = nw.MetricClassifier(random_state=0, n_jobs=1).fit(X[train], table["target"][train])
    common.print_table(
        [
            {
                "false_alarm_rate": rate,
                "test rows flagged": model.is_far(usual, rate).mean(),
                "out of scope flagged": model.is_far(strange, rate).mean(),
            }
            for rate in (0.01, 0.05)
        ]
    )


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--parts", nargs="+", choices=["intervals", "coins", "dates", "far"])
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "nearwise")
    arguments = parser.parse_args()
    parts = {
        "intervals": lambda: intervals(arguments.seeds),
        "coins": lambda: coins(arguments.seeds),
        "dates": lambda: later_rows(arguments.data),
        "far": lambda: out_of_scope(arguments.data, arguments.cache),
    }
    warnings.simplefilter("ignore")
    common.print_machine()
    for name in arguments.parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
