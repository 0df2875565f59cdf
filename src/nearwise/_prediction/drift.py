"""Whether a date carries a prediction, so that a random split would flatter it."""

import re
from typing import Any

import numpy as np

from nearwise._columns.encoder import Encoder
from nearwise._metrics.influence import swap_effects
from nearwise._utils.blocks import dense
from nearwise._utils.checks import make_rng
from nearwise._utils.messages import either, warn
from nearwise._utils.types import Matrix

_TIME_NAME = re.compile(r"(?i)(calendar )?(year|day|week|month|period|timestamp)")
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


def dated_columns(encoder: Encoder, rows: Matrix) -> list[int]:
    """Which of the encoder's columns say when a row was recorded: dates, and numbers so named."""

    def is_dated(at: int, name: str) -> bool:
        named = _TIME_NAME.fullmatch(re.sub(r"[\W_]+", " ", name).strip())
        if encoder.column_types[name] != "number" or not named:
            return encoder.column_types[name] == "date"
        values = dense(rows[:, [encoder.edges[at]]])  # twelve months, or seven days, are a cycle
        return values.min() >= 1900 or len(np.unique(values)) > 12

    return [at for at, name in enumerate(encoder.columns) if is_dated(at, name)]


def carrying_date(model: Any) -> str | None:
    """The column of dates that moves a fitted predictor's score most, if that is much."""
    encoder, cases = model.encoder_, model.cases_
    dated = dated_columns(encoder, cases.rows)
    if not dated or len(cases) < _LEAST_CASES:
        return None

    score = model._encoded_scores  # noqa: SLF001
    rows = cases.rows[make_rng(0).permutation(cases.positions)[:_ROWS]]
    sets = [np.array([at]) for at in dated]
    moved = swap_effects(score, rows, np.roll(rows, 1, axis=0), encoder.source, sets).mean(axis=0)
    if moved.max() <= _LEAST_SHARE * 2 * score(rows).var(axis=0).sum():
        return None
    return str(encoder.columns[dated[int(moved.argmax())]])
