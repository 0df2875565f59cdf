"""New rows beside a model's own cases: which are the same rows, and which columns have shifted."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import kolmogorov, pdtrc

from nearwise._math.linalg import reciprocal
from nearwise._supervision.copies import find_copies
from nearwise._supervision.targets import Target
from nearwise._utils.blocks import dense
from nearwise._utils.types import Array, Matrix

LEAST_SHIFT = 0.1  # the largest gap between two cumulative distributions
_MOST_CELLS, _MOST_ROWS = 2**22, 20_000  # of each sample in which shifts are sought
_KEYS, _STEPS = 64, 1e5  # a row is compared as so many numbers, each to this part of its range
_BY_CHANCE = 0.005


def seen_rows(model: Any, encoded: Matrix, target: Target, groups: Array) -> tuple[Array, float]:
    """A mask of the rows that equal a case beyond chance, and the share that seem to be cases.

    In a table of a few flags every row equals some case. So rows are banded by how common their
    cells are, and chance is how often a case of that band equals another subject's.
    """
    cases, n_old = model.cases_, len(model.cases_)
    cells = _cells(model, encoded, target)
    old, new = np.split(cells.groupby(list(cells), sort=False).ngroup().to_numpy(), [n_old])
    if len(set(old)) > 7 and np.array_equal(np.sort(old), np.sort(new)):
        return np.ones(len(new), bool), 1.0
    copies = find_copies(cases.rows[cases.positions], cases.outcomes.known)
    subjects = copies.sets if copies and copies.n_copies else cases.row_groups[cases.positions]
    has_twin = pd.Series(subjects).groupby(old).transform("nunique").to_numpy() > 1
    expected = _expected_equals(cells, n_old)
    # Related columns make equal rows likelier, so stay well clear of the rarest twins.
    lift = max(10, 1000 / (n_old * expected[:n_old][has_twin].min(initial=np.inf)))
    old_bands, bands = np.split(np.floor(np.log10(expected.clip(1e-12, 10))), [n_old])
    matches, usual, has_more = np.isin(new, old), np.zeros(len(new)), False
    n_found, n_due, doubt = 0, 0.0, 0.0
    for band in np.unique(bands):  # from the rarest rows, each time with all that are rarer
        twins, own = has_twin[old_bands == band], bands == band
        unit, n_own = 1 / max(len(twins), 1), len(np.unique(groups[own]))
        usual[own], most = twins.sum() * unit, lift * expected[n_old:][own].mean()
        is_unique = not twins.any() and most < unit
        n_found += len(np.unique(groups[own & matches]))
        n_due += n_own * (most if is_unique else max(twins.sum(), 1) * unit)
        doubt += 0 if is_unique else 2 * max(twins.sum(), 1) * (n_own * unit) ** 2
        has_more |= n_found > 0 and pdtrc(n_found - 1, n_due + 2 * np.sqrt(doubt)) < _BY_CHANCE
    share = float((matches - usual).sum() / (1 - usual).sum()) if has_more else 0.0
    # A row that equals a case is left out if that is likelier to be why than chance is.
    return matches & has_more & (max(share, 1 / len(new)) > (1 - share) * usual), share


def _expected_equals(cells: pd.DataFrame, n_old: int) -> Array:
    """How many other cases would equal each row, if the columns were independent.

    A value that one case has is as likely to come again as Good and Turing say.
    """
    is_old, expected = np.arange(len(cells)) < n_old, np.full(len(cells), float(n_old))
    for _, column in cells.items():
        counts = np.bincount(codes := pd.factorize(column)[0], is_old)
        again = min(1, (2 * (counts == 2).sum() + 1) / max((counts == 1).sum(), 1))
        others = counts[codes] - is_old
        expected *= np.where(others > 1, others, again) / n_old
    return expected.clip(1e-300)


def _cells(model: Any, encoded: Matrix, target: Target) -> pd.DataFrame:
    """The cases and then the new rows, with a whole number for each input column and outcome."""
    old, source = model.cases_.rows[model.cases_.positions], model.encoder_.source
    low, high = (dense(end).ravel().astype(float) for end in (old.min(axis=0), old.max(axis=0)))
    if not sparse.issparse(encoded):  # as training drew in its wild cells
        encoded = encoded.clip(low, high)
    factors = np.random.default_rng(0).uniform(1, 2, len(source)) * reciprocal(high - low)
    mixing = sparse.csr_array((_STEPS * factors, (np.arange(len(source)), source % _KEYS)))
    parts = []
    for rows, own in ((old, model.cases_.outcomes), (encoded, target)):
        outcomes = pd.DataFrame(own.outcomes(np.arange(rows.shape[0]))).infer_objects()
        outcomes = outcomes.astype(dict.fromkeys(outcomes.select_dtypes(float), np.float32))
        parts.append(pd.DataFrame(dense(rows @ mixing).round()).join(outcomes.add_prefix("y")))
    return pd.concat(parts, join="inner")


def shifts(model: Any, encoded: Matrix, gaps: dict[int, Array], groups: Array) -> pd.DataFrame:
    """For each column, the part of it that differs most between the cases and the new rows.

    ``distance`` is Kolmogorov and Smirnov's, which for a flag is the difference of two shares. A
    column is ``shifted`` if that is at least ``LEAST_SHIFT``, and beyond chance.
    """
    cases, encoder, rng = model.cases_, model.encoder_, np.random.default_rng(0)
    size = int(np.clip(_MOST_CELLS // encoded.shape[1], 50, _MOST_ROWS))
    ours, theirs = rng.permutation(cases.positions)[:size], rng.permutation(len(groups))[:size]
    unflagged = [at for at in gaps if not encoder.flagged[at]]  # training had no gap in them
    old = np.pad(dense(cases.rows[ours]), ((0, 0), (0, len(unflagged))))
    new = np.column_stack([dense(encoded[theirs]), *(gaps[at][theirs] for at in unflagged)])
    both, steps = (
        np.vstack([old, new]),
        np.repeat([1 / len(old), -1 / len(new)], [len(old), len(new)]),
    )
    order = both.argsort(axis=0)
    is_last = np.diff(np.take_along_axis(both, order, 0), axis=0) > 0  # of a run of equal cells
    distance = (np.abs(steps[order].cumsum(axis=0))[:-1] * is_last).max(axis=0)
    count = 1 / sum(1 / len(np.unique(own)) for own in (cases.row_groups[ours], groups[theirs]))
    is_clear = kolmogorov(distance * np.sqrt(count)) < 0.05 / len(distance)
    parts = {
        "column": np.array(encoder.columns)[[*encoder.source, *unflagged]],
        "part": [*encoder.names, *(f"{encoder.columns[at]} missing" for at in unflagged)],
        "is_flag": np.isin(both, (0, 1)).all(axis=0),
        "empty": [gaps[at].mean() if at in gaps else 0.0 for at in (*encoder.source, *unflagged)],
        "training": old.mean(axis=0),
        "training_sd": old.std(axis=0),
        "here": new.mean(axis=0),
        "here_sd": new.std(axis=0),
        "distance": distance,
        "shifted": is_clear & (distance >= LEAST_SHIFT),
    }
    ranked = pd.DataFrame(parts).sort_values("distance", ascending=False, kind="stable")
    return ranked.drop_duplicates("column", ignore_index=True)
