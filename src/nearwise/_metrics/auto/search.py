"""The default metric for search: frozen embeddings, adapted to rank the relevant rows first.

Maps are first learned without each fold of the queries. Those decide how long to train, and how
much of plain distance to keep. The map that is returned is then learned from every query.
"""

from typing import Any

import numpy as np
from scipy import sparse

from nearwise._math import linalg
from nearwise._math.standardisation import MAX_DIRECT_COLUMNS, REDUCED_COLUMNS, most_rows
from nearwise._metrics.auto.held_queries import MEASURES, MERIT, HeldQueries
from nearwise._metrics.auto.plain import PlainDistance
from nearwise._metrics.auto.search_trials import KEEP_PLAIN, Candidate, SearchTrials
from nearwise._metrics.auto.shrinkage import PlainMap, outputs_for, sample_of, say_cost, say_share
from nearwise._metrics.base import check_outputs
from nearwise._supervision.relevance import relevances
from nearwise._supervision.splits import N_FOLDS, deal_folds
from nearwise._supervision.supervision import Supervision
from nearwise._utils.messages import counted, warn
from nearwise._utils.types import Array, Matrix, Rng

MOST_ROWS = 100_000
_NDCG = MEASURES.index("ndcg@10")
_FEWEST_TESTED, _ENOUGH_TO_DECIDE = 10, 50  # queries


def learn_for_search(
    encoded: Matrix,
    supervision: Supervision,
    n_components: int | None,
    rng: Rng,
    n_jobs: int | None,
) -> tuple[Matrix, dict[str, Any] | None]:
    """A map of shape (n_outputs, n_encoded_columns), and its scores on held-out queries.

    There are no scores if the queries are too few, and the map is then plain distance. With no
    supervision it is the principal axes, which keep as much of the raw distance as any can.
    """
    check_outputs(n_components, encoded.shape[1])
    count = outputs_for(encoded, n_components)
    rows = supervision.sample_rows(min(MOST_ROWS, most_rows(encoded)), rng)
    if len(rows) < encoded.shape[0]:
        encoded, supervision = encoded[rows], supervision.take(rows)
    X = sparse.csr_array(encoded) if sparse.issparse(encoded) else encoded
    plain = PlainDistance.of(X, np.arange(X.shape[1]))
    if not supervision.kinds:
        return _principal_axes(X, plain.unscaled(), n_components, rng), None
    if not (kinds := relevances(supervision)):
        raise ValueError(
            'task="search" needs a query with a relevant row: two rows of one class, a similar '
            "pair or a grade above 0, and not within one group."
        )
    groups = (supervision.with_copies(X) if supervision.copies is None else supervision).units
    # The finest kind of judgement decides, unless it has few queries and another kind has more.
    tested = max(kinds, key=lambda kind: min(kind.n_queries, _ENOUGH_TO_DECIDE))
    held = HeldQueries.of(tested, np.arange(X.shape[0]) if groups is None else groups, rng)
    plain = _in_best_units(X, plain, held)
    queries = rng.permutation(np.flatnonzero(tested.query_weight))
    answered = np.column_stack([queries[:1000], tested.answers(queries[:1000], rng)])
    untested = X[held.untested_rows(X.shape[0])] if count else X
    baseline = PlainMap.of(untested, plain, count, plain.squares(X, answered), rng)
    judged = counted(len(queries), "judged query", "judged queries")
    if len(np.unique(held.draws)) < _FEWEST_TESTED:
        say_share(1, judged, baseline, is_tested=False)
        return _strongest_first(baseline.alone(), X), None
    trials = SearchTrials(X, plain, baseline, supervision, held, rng, n_jobs)
    choice = trials.choose()
    say_share(choice.share, judged, baseline)
    scores = _scores(X, plain, trials, choice, rng)
    if choice == KEEP_PLAIN:
        return _strongest_first(baseline.alone(), X), scores
    blended = baseline.blend(trials.learn_from_all(choice.n_steps), choice.share, X)
    return _strongest_first(blended, X), scores


def _scores(
    X: Matrix, plain: PlainDistance, trials: SearchTrials, choice: Candidate, rng: Rng
) -> dict[str, Any]:
    """Each query is scored under what the others chose, so that choosing cannot flatter."""
    held, learned = trials.held, trials.scores(KEEP_PLAIN).copy()
    parts = deal_folds(held.draws, N_FOLDS, rng)
    for part in range(N_FOLDS) if choice != KEEP_PLAIN else ():
        learned[parts == part] = trials.scores(trials.choose(parts != part))[parts == part]
    found = {"learned": learned, "cosine": held.cosine_scores(X)}
    found["gain"] = learned - found["cosine"]
    whole = trials.scores(KEEP_PLAIN)
    if trials.baseline.kept < 1:
        found["narrowed"] = whole
        whole = held.plain_scores(plain.points(X, sparse.diags_array(plain.scale)))
        say_cost(trials.baseline, "nDCG@10", held.mean((learned - whole)[:, _NDCG]))
    losses = (held.mean((found["cosine"] - own)[:, _NDCG]) for own in (whole, learned))
    if all(loss > max(2 * error, 0.01) for loss, error in losses):
        warn(
            "Cosine ranks better than Euclidean distance, since the rows differ in length. Scale "
            "them to length 1 before fit and transform, and leave out those that are all zeros."
        )
    scores: dict[str, Any] = {"n_queries": len(learned)}
    errors = {}
    for name, own in found.items():
        values, spreads = zip(*map(held.mean, own.T[:MERIT]), strict=True)
        scores[name] = dict(zip(MEASURES, values, strict=True))
        errors[name] = dict(zip(MEASURES, spreads, strict=True))
    return scores | {"standard_error": errors, "plain_share": choice.share}


def _in_best_units(X: Matrix, plain: PlainDistance, held: HeldQueries) -> PlainDistance:
    """Columns keep their unit, unless their spreads differ widely and the queries do not mind."""
    low, high = np.quantile(plain.standard[plain.standard > 0], [0, 0.9])
    if high < 3 * low and not plain.is_of_vectors:
        return plain.unscaled()
    if plain.is_of_vectors or not held.folds:
        return plain
    raw, standardised = (
        held.plain_scores(own.points(X, sparse.diags_array(own.scale)))[:, MERIT]
        for own in (plain.unscaled(), plain)
    )
    gain, error = held.mean(raw - standardised)
    return plain.unscaled() if gain > error else plain


def _principal_axes(X: Matrix, raw: PlainDistance, n_components: int | None, rng: Rng) -> Array:
    is_wide = sparse.issparse(X) or X.shape[1] > MAX_DIRECT_COLUMNS
    count = n_components or (REDUCED_COLUMNS if is_wide else X.shape[1])
    axes = linalg.principal_axes(X, raw.mean, raw.scale, count, rng) * raw.scale
    rows = n_components or (len(axes) if is_wide else count)
    return np.pad(axes, ((0, rows - len(axes)), (0, 0)))


def _strongest_first(components: Matrix, X: Matrix) -> Matrix:
    """The same distances, turned so that the first outputs hold the most of them."""
    if sparse.issparse(components):
        return components
    return linalg.strongest_directions(components, sample_of(X), len(components))
