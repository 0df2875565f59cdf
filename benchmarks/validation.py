"""How often the 95% intervals of ``validate`` hold the truth, on simulated cohorts.

A model is fitted at one place. The truth is its score on a large population of another, whose
risks differ, and each cohort is a sample of that population's subjects.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from _common import parser, print_table
from scipy.special import expit

import nearwise as nw
from nearwise._evaluation.validation import Validation, subgroup_scores
from nearwise._utils.messages import quietly

# The kind of outcome, the subjects in a cohort, and the rows of each.
SETTINGS = {
    "two classes, 100": ("classes", 100, 1),
    "two classes, 500": ("classes", 500, 1),
    "rare class, 150": ("rare", 150, 1),
    "rare class, 500": ("rare", 500, 1),
    "two classes, 40 groups of 8": ("classes", 40, 8),
    "two classes, 12 groups of 30": ("classes", 12, 30),
    "numbers, 100": ("numbers", 100, 1),
    "numbers, 40 groups of 8": ("numbers", 40, 8),
    "censored, 200": ("censored", 200, 1),
    "censored, 60 groups of 5": ("censored", 60, 5),
    "competing, 300": ("competing", 300, 1),
    "late entry, 300": ("late", 300, 1),
}
POPULATION = 60_000


def drawn(kind, n_subjects, size, rng, strength=1.0):
    groups = np.repeat(np.arange(n_subjects), size)
    shared = rng.normal(size=(n_subjects, 4))[groups]
    X = 0.8 * shared[:, :3] + 0.6 * rng.normal(size=(len(groups), 3))
    score = strength * (X[:, 0] - 0.5 * X[:, 1]) + 0.7 * shared[:, 3]
    if kind == "numbers":
        return X, 10 + score + 0.5 * rng.normal(size=len(X)), groups
    if kind in ("classes", "rare"):
        return X, 1 * (rng.random(len(X)) < expit(score - (3 if kind == "rare" else 0.7))), groups
    ends = rng.exponential([3, 2, 3 if kind == "competing" else 1e9], (len(X), 3))
    ends[:, 1] /= np.exp(score)
    entry = rng.uniform(-0.5, 0.8, len(X)).clip(0) * (kind == "late")
    ends[:, 0] += entry
    y = pd.DataFrame({"time": ends.min(axis=1), "event": ends.argmin(axis=1), "entry": entry})
    seen = (y.time > y.entry).to_numpy()
    return X[seen], y[seen] if kind == "late" else y[["time", "event"]], groups[seen]


def coverage(kind, n_subjects, size, repeats):
    rng = np.random.default_rng(0)
    models = {"classes": nw.MetricClassifier, "rare": nw.MetricClassifier}
    model = (models | {"numbers": nw.MetricRegressor}).get(kind, nw.MetricSurvival)(random_state=0)
    model.fit(*drawn(kind, 600, 1, rng)[:2])
    X, y, groups = drawn(kind, POPULATION // size, size, rng, strength=0.8)
    horizon, thresholds = (
        1.0 if isinstance(y, pd.DataFrame) else None,
        [0.1 if kind == "rare" else 0.3],
    )
    whole = Validation(
        model, X, y, None, groups, None, horizon=horizon, event=None, thresholds=thresholds
    )
    truth, held = whole.scores.set_index("measure").score, []
    for _ in range(repeats):
        subjects = rng.integers(len(whole.rows) // size, size=n_subjects)
        rows = (size * subjects[:, None] + np.arange(size)).ravel()
        cohort = replace(whole.scored.take(rows), draws=np.arange(len(rows)) // size)
        found = subgroup_scores(cohort, {}, thresholds).set_index("measure").reindex(truth.index)
        held.append((1.0 * truth.between(found.lower, found.upper)).where(found.score.notna()))
    return pd.concat(held, axis=1).mean(axis=1)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--repeats", type=int, default=1000)
    arguments.add_argument("--only", default="", help="part of a setting's name")
    given, lines = arguments.parse_args(), []
    for name in (name for name in SETTINGS if given.only in name):
        with quietly():
            shares = coverage(*SETTINGS[name], given.repeats).round(3)
        named = ["auc", "brier", "calibration slope", "observed over expected"]
        line = {"cohort": name} | shares.reindex(named).to_dict()
        line |= {"mean of all": shares.mean().round(3), "least": shares.min()}
        low = shares[shares < 0.93].sort_values()
        lines.append(line | {"under 93%": ", ".join(f"{n} {v}" for n, v in low.items())})
    print_table(lines)


if __name__ == "__main__":
    main()
