"""The cohorts of some rows, and the columns that make them near."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearwise._cases.similar import Found
from nearwise._prediction import columns_behind
from nearwise._prediction.explanation import Explanation
from nearwise._utils.checks import make_rng
from nearwise._utils.parallel import one_blas_thread
from nearwise._utils.types import Array, Table

_MOST_CLOSENESS = 20  # cases of a row whose columns are compared with its own


@one_blas_thread()
def explain(
    model: Any,
    X: Table,
    cohorts: Found,
    n_listed: int | None,
    score: Array,
    effects: Array,
    by_column: Callable[[Array], Array],
) -> Explanation:
    """``effects`` holds each column's part in the distance. ``by_column`` shares out scores."""
    store, encoder, target = model.cases_, model.encoder_, model.cases_.outcomes
    is_case = cohorts.cases >= 0
    weights = is_case / np.maximum(is_case.sum(axis=1, keepdims=True), 1)
    total = np.array(
        [own @ target.coded(at) for own, at in zip(weights, cohorts.cases, strict=True)]
    )
    found, weights = cohorts.cases[:, :n_listed], weights[:, :n_listed]
    contributions, rows = weights[..., None] * target.coded(found), store.positions[found]

    compared, top = rows[:, :_MOST_CLOSENESS], columns_behind.strongest(effects)
    strangers = make_rng(0).choice(store.positions, columns_behind.N_STRANGERS)
    donors = np.hstack([compared, np.tile(strangers, (len(found), 1))])
    encoded, embed = encoder.transform(X), lambda own: model.map_.embed(own, model.n_jobs)
    closeness = columns_behind.closeness(embed, encoded, store.rows, donors, encoder.source, top)
    return Explanation(
        score,
        score - total,
        total - contributions.sum(axis=1),
        np.where(found < 0, -1, rows),
        weights,
        cohorts.distances[:, :n_listed],
        contributions,
        target.outcomes(found),
        [encoder.columns[at] for at in top],
        closeness * (found[:, :_MOST_CLOSENESS, None] >= 0),
        store.records.names(rows),
        by_column,
        {
            name: own.words_towards(texts, store.rows[:, span][compared])
            for name, own, span, texts in encoder.texts(X)
        },
    )
