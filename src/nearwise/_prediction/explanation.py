"""A score beside the cases of its cohort."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from nearwise._utils.types import Array


@dataclass(frozen=True)
class Explanation:
    """For each row: ``score = baseline + contributions.sum(axis=1) + rest``.

    The cases are the row's cohort, and count equally. A case contributes its weight times its
    target, where a class is a 1 in its own column. For censored times the target is the case's
    event less the events that an average case would have had in as long.

    Attributes
    ----------
    score, baseline, rest : arrays of shape (n_rows, n_targets)
        The score is the model's: for numbers the prediction, and for classes what calibration turns
        into probabilities. The rest is the sum over the cohort's cases that are not listed, and the
        baseline is what the score has beyond the whole cohort's sum.
    positions : array of shape (n_rows, n_cases)
        Rows of the training table, nearest first. -1 pads a row that has fewer.
    ids : array of shape (n_rows, n_cases)
        Those rows' IDs or, if ``fit`` was given none, their positions.
    weights, distances : arrays of shape (n_rows, n_cases)
    contributions : array of shape (n_rows, n_cases, n_targets)
    outcomes : array of shape (n_rows, n_cases) or (n_rows, n_cases, n_targets)
        Each case's class or numbers.
    columns : list of str
        The input columns that count most, at most 32.
    closeness : array of shape (n_rows, min(n_cases, 20), n_columns)
        How much nearer each column puts the case than it would put a random one, as a share of the
        distance to a random one, summed over columns. It is negative where it sets the two apart.
    """

    score: Array
    baseline: Array
    rest: Array
    positions: Array
    weights: Array
    distances: Array
    contributions: Array
    outcomes: Array
    columns: list[str]
    closeness: Array
    ids: Array
    _by_column: Callable[[Array], Array] = field(repr=False)
    _words: dict[str, list[list[str]]] = field(repr=False)  # see ``shared_words``

    @cached_property
    def column_contributions(self) -> Array:
        """How far each input column raises or lowers each score: (n_rows, n_columns, n_targets).

        They are estimates of Shapley values, as SHAP's are, in the order of the training table's
        columns. A row's add up to its score less that of an average case. They are found when first
        asked for, at the cost of about 300 predictions a row.
        """
        return self._by_column(self.score)

    def to_frame(self) -> pd.DataFrame:
        """A line for each row and case: row, rank, position, weight, distance, outcome, near_in."""
        row, rank = np.nonzero(self.positions >= 0)
        frame = pd.DataFrame({"row": row, "rank": rank + 1, "position": self.positions[row, rank]})
        frame["weight"], frame["distance"] = self.weights[row, rank], self.distances[row, rank]
        outcomes = self.outcomes[row, rank]
        if outcomes.ndim == 1:
            frame["outcome"] = outcomes
        else:
            frame[[f"outcome_{at}" for at in range(outcomes.shape[1])]] = outcomes
        frame["near_in"] = list(map(self._near_in, row.tolist(), rank.tolist()))
        return frame

    def _near_in(self, row: int, rank: int) -> str:
        if rank >= self.closeness.shape[1]:
            return ""
        closeness = self.closeness[row, rank]
        names = [self.columns[at] for at in np.argsort(-closeness)[:3] if closeness[at] > 0]
        words = [self._words[name][row][rank] if name in self._words else "" for name in names]
        return "; ".join(f"{n} ({own})" if own else n for n, own in zip(names, words, strict=True))
