"""Column contributions, listed mistakes, and the time to choose and to remove cases."""

import math
import time
import warnings

import _common as common
import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict

import nearwise as nw

SMALL = ("pima", "phoneme", "concrete", "abalone", "california_housing")
FLIPPED = ("credit_g", "phoneme", "segment", "spambase", "vehicle")


def predictor(name):
    kind = nw.MetricRegressor if name in common.REGRESSION else nw.MetricClassifier
    return kind(random_state=0, n_jobs=1)


def cpu(function, *arguments, **keywords):
    """CPU seconds taken, and the result."""
    start = time.process_time()
    result = function(*arguments, **keywords)
    return time.process_time() - start, result


def exact_shapley(model, row, background):
    """From every set of columns, with the others taken from the background's rows."""
    count = len(row)
    masks = (np.arange(2**count)[:, None] >> np.arange(count)) % 2 == 1
    mixed = background.iloc[np.tile(np.arange(len(background)), len(masks))]
    held = masks.repeat(len(background), axis=0)
    mixed = mixed.assign(**{n: mixed[n].mask(held[:, at], row[n]) for at, n in enumerate(mixed)})
    # explain would also weigh every case for each of these rows.
    worth = model._answers(mixed, np.asarray)[:, -1].reshape(len(masks), -1).mean(axis=1)
    values = np.zeros(count)
    for at, column in zip(*np.nonzero(~masks), strict=True):
        values[column] += (worth[at + 2**column] - worth[at]) / math.comb(
            count - 1, masks[at].sum()
        )
    return values / count


def shapley(data):
    rows = []
    for name in SMALL:
        X, y, new, _ = common.split(data, name, most=1000)
        model, new, background = predictor(name).fit(X, y), new[:10], X.sample(100, random_state=0)
        exact = np.array([exact_shapley(model, row, background) for _, row in new.iterrows()])
        ours = model.explain(new).column_contributions[..., -1]
        together = np.corrcoef(exact.ravel(), ours.ravel())[0, 1]
        rows.append({"table": name, "columns": X.shape[1], "correlation": together})
    common.print_table(rows)


def speed(data):
    X, y = common.large_table(5100)
    model = nw.MetricClassifier(random_state=0, n_jobs=1).fit(X[:5000, :20], y[:5000] % 2)
    rows = []
    for asked, count in ("the first row", 1), ("one more row", 1), ("100 rows", 100):
        seconds, parts = cpu(model.explain, X[5000 : 5000 + count, :20])
        more = cpu(getattr, parts, "column_contributions")[0]
        rows.append(
            {
                "asked": asked,
                "explain, ms a row": 1000 * seconds / count,
                "contributions, ms a row": 1000 * more / count,
            }
        )
    common.print_table(rows)


def mistakes(data):
    from cleanlab.rank import get_label_quality_scores

    rows = []
    for name in FLIPPED:
        X, y, _, _ = common.split(data, name, most=1500)
        rng, (classes, y) = np.random.default_rng(0), np.unique(y, return_inverse=True)
        flipped = rng.permutation(len(y)) < 0.05 * len(y)
        y = (y + flipped * rng.integers(1, len(classes), len(y))) % len(classes)
        ours = nw.find_mistakes(predictor(name), X, y)["suspicion"].sort_index()
        typed = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
        boosting = HistGradientBoostingClassifier(random_state=0)
        chances = cross_val_predict(boosting, typed, y, cv=5, method="predict_proba")
        theirs = -get_label_quality_scores(y, chances)
        scores = {"nearwise": ours, "cleanlab over boosting": theirs}
        rows.append(
            {"table": name} | {k: average_precision_score(flipped, v) for k, v in scores.items()}
        )
    common.print_table(rows)


def removal(data):
    X, y = common.large_table(100_000)
    X[:, 0] = X[:, 0] > 0
    fit, model = cpu(nw.MetricClassifier(random_state=0, n_jobs=1).fit, X, y)
    seconds = {"fit": fit, "remove one case": cpu(model.remove_cases, [17])[0]}
    seconds["1,000 queries with same="] = cpu(model.similar_cases, X[:1000], same=[0])[0]
    common.print_table(
        [{"100,000 cases": k, "CPU seconds": v, "of a fit": v / fit} for k, v in seconds.items()]
    )


def main():
    parts = {part.__name__: part for part in (shapley, speed, mistakes, removal)}
    parser = common.parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    common.print_machine()
    for name in arguments.parts:
        parts[name](arguments.data)


if __name__ == "__main__":
    main()
