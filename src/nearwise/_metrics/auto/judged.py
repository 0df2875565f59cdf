"""The default metric for an expert's judgements: pairs or comparisons, perhaps with a target."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from nearwise._math import linalg
from nearwise._metrics.auto.pair_members import learn_members
from nearwise._metrics.base import standardising
from nearwise._metrics.linear.nca import NCA
from nearwise._supervision.contrasts import Contrasts, follow_chains
from nearwise._supervision.derive import derive_comparisons, derive_pairs
from nearwise._supervision.supervision import Supervision
from nearwise._utils.blocks import dense, slices
from nearwise._utils.checks import draw_seeds
from nearwise._utils.parallel import run_threads
from nearwise._utils.types import Array, Matrix, Rng

_MOST_ROWS = 20_000
_MOST_CELLS = 2**24
_MOST_OUTPUTS = 100  # a wider table is reduced to this many principal components
_WHO = "AutoMetric"


def learn_from_judgements(
    encoded: Matrix, source: Array, supervision: Supervision, rng: Rng, n_jobs: int | None
) -> Array:
    """A map of shape (n_outputs, n_encoded_columns), in the encoded units."""
    width = encoded.nnz // encoded.shape[0] + 1 if sparse.issparse(encoded) else encoded.shape[1]
    rows = supervision.sample_rows(int(np.clip(_MOST_CELLS // width, 1000, _MOST_ROWS)), rng)
    X, supervision = encoded[rows], supervision.take(rows)
    X = sparse.csr_array(X, dtype=np.float64) if sparse.issparse(X) else X.astype(np.float64)
    judged = replace(supervision, labels=None, values=None)
    n_judged = count_judgements(judged)
    if not supervision.has_target:
        return _from_judgements(X, source, judged, rng)
    seed = draw_seeds(rng, 1)[0]
    if not n_judged:
        return _from_target(X, supervision, seed)
    jobs = (
        lambda: _from_judgements(X, source, judged, rng),
        lambda: _from_target(X, supervision, seed),
    )
    maps = run_threads(lambda job: job(), jobs, n_jobs)
    # Each kind has a say by how much it tells, which levels off after a few hundred.
    told = np.array([n_judged, len(supervision.labelled())])
    shares = np.sqrt(told / (told + 200))
    spreads = [np.sqrt(linalg.apply_map(X[:2000], part).var(axis=0).sum()) or 1.0 for part in maps]
    joined = np.vstack(
        [part * share / spread for part, share, spread in zip(maps, shares, spreads, strict=True)]
    )
    return joined if len(joined) <= X.shape[1] else linalg.factor(joined.T @ joined)


def count_judgements(judged: Supervision) -> int:
    """How many judgements there are, or 0 if none says that two rows are near."""
    count = 0 if judged.comparisons is None else len(judged.comparisons.rows)
    if judged.pairs is not None and len(judged.pairs.similar):
        count += len(judged.pairs.similar) + len(judged.pairs.dissimilar)
    return count


def _from_target(X: Matrix, supervision: Supervision, seed: int) -> Array:
    arguments = replace(supervision, pairs=None, comparisons=None).fit_arguments()
    learner = NCA(
        pca_components=_MOST_OUTPUTS if X.shape[1] > 2 * _MOST_OUTPUTS else None,
        target="numbers" if supervision.labels is None else "classes",
        random_state=seed,
    )
    return learner.fit(X, **arguments).components_


def _from_judgements(X: Matrix, source: Array, judged: Supervision, rng: Rng) -> Array:
    contrasts = _contrasts(judged, rng)
    mean, scale = standardising(X)
    scale = scale * _tempered(X, mean, scale)
    scale = scale * _relevance(X, scale, contrasts, count_judgements(judged), rng)
    varying = np.flatnonzero(scale)
    if len(varying) <= _MOST_OUTPUTS:
        basis = np.zeros((len(varying), X.shape[1]))
        basis[np.arange(len(varying)), varying] = scale[varying]
        Z = (dense(X[:, varying]) - mean[varying]) * scale[varying]
        source = np.unique(source[varying], return_inverse=True)[1]
    else:
        basis = linalg.principal_axes(X, mean, scale, _MOST_OUTPUTS, rng) * scale
        Z = X @ basis.T - basis @ mean if sparse.issparse(X) else (X - mean) @ basis.T
        source = np.arange(len(basis))
    return linalg.factor(learn_members(Z, source, contrasts, rng)) @ basis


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


def _tempered(X: Matrix, mean: Array, scale: Array) -> Array:
    """A factor for each standardised column that keeps a rare flag from outweighing the rest."""
    low, high = (np.ravel(dense(end)) for end in (X.min(axis=0), X.max(axis=0)))
    # Only a column of two values has a variance as large as (high − mean)(mean − low).
    two_valued = np.abs((high - mean) * (mean - low) * scale**2 - 1) < 1e-3
    return np.where(two_valued, np.minimum(1, 2.5 * linalg.reciprocal((high - low) * scale)), 1.0)


def _relevance(X: Matrix, scale: Array, contrasts: Contrasts, count: int, rng: Rng) -> Array:
    """A factor for each column: smaller if far pairs differ in it no more than near ones do."""
    rows = contrasts.draw(min(4 * count, 4000), np.ones(X.shape[0], dtype=bool), rng)
    near, far = np.zeros((2, len(scale)))
    for block in slices(len(rows), len(rows) if sparse.issparse(X) else 2**20 // len(scale)):
        near += abs(X[rows[block, 0]] - X[rows[block, 1]]).sum(axis=0)
        far += abs(X[rows[block, 2]] - X[rows[block, 3]]).sum(axis=0)
    near, far = near * scale / len(rows), far * scale / len(rows)
    n_rows = len(np.unique(contrasts.near))
    noise = 1.3 / np.sqrt(min(n_rows, 2 * count))  # about the excess that chance alone gives
    excess = np.maximum(far - near, 0) / (far + near + noise) * 2
    signal = excess * excess**2 / (excess**2 + 4 * noise**2)
    return np.sqrt((signal + 0.4 * noise) / (signal.max() + noise))
