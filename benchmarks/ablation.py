"""What each part of the default gains and costs, on a repeat of TabArena that is for choosing."""

import time
import warnings
from contextlib import nullcontext
from unittest.mock import patch

import _common as common
import numpy as np
import pandas as pd
import tabarena
from joblib import Parallel, delayed

import nearwise as nw
from nearwise._ensemble import feature_search, kinds, losses, repeats


def removals():
    """For each part, what takes it out of a fit."""
    members = {
        kind.name: patch.object(kinds, "ALL", [own for own in kinds.ALL if own != kind])
        for kind in kinds.ALL
    }
    no_pairs = np.empty((0, 3), np.intp)
    return members | {
        "level means": patch.object(feature_search, "_telling_levels", lambda *_: []),
        "ratios and products": patch.object(feature_search, "_telling_pairs", lambda *_: no_pairs),
        "repeated rows": patch.object(repeats.Repeats, "around", lambda scorer, *_: scorer),
        "kriging's calibration": patch.object(losses.CrossEntropy, "calibration", lambda *_: None),
        "the blend's weights": patch.multiple(
            losses, least_squares_weights=equal, mixture_weights=equal
        ),
    }


def equal(scores, _):
    return np.full(len(scores), 1 / len(scores))


def measure(data, name, repeat):
    warnings.simplefilter("ignore")
    task, (X, y, X_test, y_test) = tabarena.load(data, name, repeat)
    predictor = nw.MetricRegressor if task == "regression" else nw.MetricClassifier
    rows = []
    for part, removal in ({"nothing": nullcontext()} | removals()).items():
        start = time.process_time()
        with removal:
            model = predictor(random_state=0, n_jobs=1).fit(X, y)
        seconds = time.process_time() - start
        rows.append((part, name, common.task_error(task, model, X_test, y_test), seconds))
    return rows


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--repeat", type=int, default=1)
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    names = arguments.tables or tabarena.published(arguments.data).index
    jobs = (delayed(measure)(arguments.data, name, arguments.repeat) for name in names)
    rows = [row for own in Parallel(arguments.jobs)(jobs) for row in own]
    table = pd.DataFrame(rows, columns=["part", "table", "error", "seconds"])
    logs = np.log(table.pivot(index="part", columns="table", values="error"))
    seconds = table.groupby("part")["seconds"].sum()
    common.print_table(
        [
            {
                "without": part,
                "error": f"{np.exp(own.mean()):.3f} ± {own.sem():.3f}",
                "CPU time": f"{seconds[part] / seconds['nothing']:.2f}",
                "missed most on": f"{own.idxmax()} ({np.exp(own.max()):.2f})",
            }
            for part, own in (logs - logs.loc["nothing"]).drop("nothing").iterrows()
        ]
    )


if __name__ == "__main__":
    main()
