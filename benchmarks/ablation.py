"""The default's error without each of its parts, as a ratio to its error with all of them."""

import warnings
from contextlib import nullcontext
from unittest.mock import patch

import _common as common
import numpy as np
import pandas as pd
import tabarena

import nearwise as nw
from nearwise._metrics.auto import labelled
from nearwise._prediction.scorers import training


def errors_on(data, name, repeat):
    task, (X, y, X_test, y_test) = tabarena.load(data, name, repeat)
    predictor = nw.MetricRegressor if task == "regression" else nw.MetricClassifier

    def error(change=None, **settings):
        with change or nullcontext():
            model = predictor(random_state=0, **settings).fit(X, y)
        return common.task_error(task, model, X_test, y_test)

    errors = {
        "nothing": error(),
        "the scorers": error(rule="kriging"),
        "the trees": error(patch.object(training, "_has_trees", lambda: False)),
        "the further columns": error(patch.object(training, "scout", lambda *_: None)),
    }
    for kind in labelled.KINDS:
        others = {own: value for own, value in labelled.KINDS.items() if own != kind}
        errors[f"the {kind} member"] = error(patch.object(labelled, "KINDS", others))
    return errors


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--repeat", type=int, default=1)
    parser.add_argument("--tables", nargs="+")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    names = arguments.tables or tabarena.published(arguments.data).index
    logs = np.log(pd.DataFrame({n: errors_on(arguments.data, n, arguments.repeat) for n in names}))
    common.print_table(
        [
            {
                "without": part,
                "error": f"{np.exp(own.mean()):.3f} ± {own.sem():.3f}",
                "missed most on": f"{own.idxmax()} ({np.exp(own.max()):.2f})",
            }
            for part, own in (logs - logs.loc["nothing"]).drop("nothing").iterrows()
        ]
    )


if __name__ == "__main__":
    main()
