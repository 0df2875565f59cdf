"""Whether a date carries a prediction, so that a random split would flatter it."""

from typing import Any

import numpy as np

from nearwise._metrics.influence import swap_effects
from nearwise._prediction.rules.base import Queries
from nearwise._utils.checks import make_rng
from nearwise._utils.messages import either, warn

_ROWS = 128
_LEAST_SHARE = 0.15  # of the score's variance
_LEAST_CASES = 30


def warn_of_drift(column: str) -> None:
    """Say that these dates carry the prediction."""
    warn(
        f"The dates in {column!r} carry much of the prediction, so later rows may be predicted far "
        "worse than scores and intervals from a random split suggest. If new rows will be later, "
        f"add {either('dates=', f'--date {column!r}')}."
    )


def carrying_date(model: Any) -> str | None:
    """The column of dates that moves a fitted predictor's score most, if that is much."""
    encoder, cases = model.encoder_, model.cases_
    dated = [at for at, name in enumerate(encoder.columns) if encoder.column_types[name] == "date"]
    if not dated or len(cases) < _LEAST_CASES:
        return None

    def score(encoded: Any) -> Any:
        return model.rule_.scores(cases, Queries(encoded, model.map_, model.n_jobs))

    rows = cases.rows[make_rng(0).permutation(cases.positions)[:_ROWS]]
    sets = [np.array([at]) for at in dated]
    moved = swap_effects(score, rows, np.roll(rows, 1, axis=0), encoder.source, sets).mean(axis=0)
    if moved.max() <= _LEAST_SHARE * 2 * score(rows).var(axis=0).sum():
        return None
    return str(encoder.columns[dated[int(moved.argmax())]])
