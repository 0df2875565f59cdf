"""The default metric for an expert's judgements: pairs or comparisons, perhaps with a target."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from nearwise._math import linalg
from nearwise._metrics.auto.pair_learning import PairLearner
from nearwise._metrics.auto.plain import PlainDistance
from nearwise._metrics.auto.shrinkage import (
    PlainMap,
    outputs_for,
    say_cost,
    say_share,
    total_spread,
)
from nearwise._metrics.linear.nca import NCA
from nearwise._supervision.contrasts import Contrasts, follow_chains
from nearwise._supervision.derive import derive_comparisons, derive_pairs
from nearwise._supervision.supervision import Supervision
from nearwise._utils.checks import draw_seeds
from nearwise._utils.messages import counted, quietly
from nearwise._utils.types import Array, Matrix, Rng

_MOST_ROWS = 20_000
_MOST_CELLS = 2**24
_MOST_OUTPUTS = 100  # of what a target teaches on a wide table
_WHO = "AutoMetric"


def learn_from_judgements(
    encoded: Matrix, source: Array, supervision: Supervision, n_components: int | None, rng: Rng
) -> Matrix:
    """A map of shape (n_outputs, n_encoded_columns), in the encoded units.

    What the judgements teach is shrunk toward plain distance, as far as held-out ones ask. With
    ``n_components`` that part is dense, and has so many outputs. Otherwise it may be sparse.
    """
    width = encoded.nnz // encoded.shape[0] + 1 if sparse.issparse(encoded) else encoded.shape[1]
    rows = supervision.sample_rows(int(np.clip(_MOST_CELLS // width, 1000, _MOST_ROWS)), rng)
    X, supervision = encoded[rows], supervision.take(rows)
    X = sparse.csr_array(X, dtype=np.float64) if sparse.issparse(X) else X.astype(np.float64)
    judged = replace(supervision, labels=None, values=None)
    n_judged, count = count_judgements(judged), outputs_for(encoded, n_components)
    if not supervision.has_target:
        return _from_judgements(X, source, judged, count, rng)
    taught = _from_target(X, supervision, draw_seeds(rng, 1)[0])
    if not n_judged:
        return taught
    with quietly():  # beside a target, plain distance is never all that is kept
        maps = _from_judgements(X, source, judged, count, rng), taught
    # Each kind has a say by how much it tells, which levels off after a few hundred.
    sizes = np.array([n_judged, len(supervision.labelled())])
    shares = np.sqrt(sizes / (sizes + 200))
    spreads = [total_spread(linalg.apply_map(X[:2000], part)) for part in maps]
    parts = [part * share / own for part, share, own in zip(maps, shares, spreads, strict=True)]
    if sparse.issparse(parts[0]):
        return sparse.vstack([parts[0], sparse.csr_array(parts[1])], format="csr")
    joined = np.vstack(parts)
    return joined if len(joined) <= X.shape[1] else linalg.factor(joined.T @ joined)


def count_judgements(judged: Supervision) -> int:
    """How many judgements there are, or 0 if none says that two rows are near."""
    count = 0 if judged.comparisons is None else len(judged.comparisons.rows)
    if judged.pairs is not None and len(judged.pairs.similar):
        count += len(judged.pairs.similar) + len(judged.pairs.dissimilar)
    return count


def _from_target(X: Matrix, supervision: Supervision, seed: int) -> Array:
    arguments = supervision.target_only().fit_arguments()
    learner = NCA(
        pca_components=_MOST_OUTPUTS if X.shape[1] > 2 * _MOST_OUTPUTS else None,
        target="numbers" if supervision.labels is None else "classes",
        random_state=seed,
    )
    return learner.fit(X, **arguments).components_


def _from_judgements(
    X: Matrix, source: Array, judged: Supervision, count: int | None, rng: Rng
) -> Matrix:
    contrasts, n_judged = _contrasts(judged, rng), count_judgements(judged)
    judged = judged.with_copies(X, say=False) if judged.copies is None else judged
    groups = np.arange(X.shape[0]) if judged.units is None else judged.units
    plain = PlainDistance.of(X, source)
    baseline = PlainMap.of(X, plain, count, plain.squares(X, contrasts.near[:1000]), rng)
    learner = PairLearner(X, source, contrasts, n_judged, groups, plain, baseline, rng)
    learned, evidence, verdict = learner.best()
    grades = judged.comparisons and judged.comparisons.grades
    n_given = len(grades.grade) if grades and judged.pairs is None else n_judged
    say_share(verdict.share, counted(n_given, "judgement"), baseline, is_tested=verdict.is_tested)
    if count and verdict.is_tested:
        whole = plain.squares(X, evidence.rows.reshape(-1, 2)).reshape(-1, 2)
        say_cost(baseline, "AUC", evidence.gain(verdict.share, whole))
    return baseline.blend(learned, verdict.share, X)


def _contrasts(judged: Supervision, rng: Rng) -> Contrasts:
    parts, n_matched = [], 0
    if judged.comparisons is not None and len(judged.comparisons.rows):
        given = derive_comparisons(replace(judged, pairs=None), 0, rng, _WHO)
        weight, n_matched = given.weight / given.weight.mean(), len(given.rows)
        parts.append((given.rows[:, :2], given.rows[:, 2:], weight, weight))
    if not parts or (judged.pairs is not None and len(judged.pairs.similar)):
        only = replace(judged, comparisons=None)
        if judged.pairs is not None:
            only = replace(only, pairs=follow_chains(judged.pairs, 4, rng))
        pairs = derive_pairs(only if only.kinds else judged, 1000, rng, _WHO)
        near, far = pairs.similar_weight, pairs.dissimilar_weight
        count = count_judgements(replace(judged, comparisons=None))
        parts.append((pairs.similar, pairs.dissimilar, near * count / near.sum(), far))
    near, far, near_weight, far_weight = map(np.concatenate, zip(*parts, strict=True))
    return Contrasts(near, far, near_weight, far_weight, n_matched)
