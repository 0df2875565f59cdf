"""What single words say of a pair. A seller may leave out "new", but "upgrade" is another thing."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from scipy import sparse

from nearwise._matching.records.tokens import Tokens
from nearwise._math.logistic import fit_logistic
from nearwise._utils.schema import stored
from nearwise._utils.types import Array


@stored("lexicon")
@dataclass(frozen=True)
class Lexicon:
    """The log odds that each word adds if one row of a pair has it, and if both have."""

    keys: Annotated[Array, "keys: array[_]"]
    weights: Annotated[Array, "weights: float[_]"]

    @classmethod
    def fit(cls, tokens: Tokens, ends: Array, log_odds: Array, same: Array, weight: Array) -> Self:
        """A ridge logistic regression on what ``log_odds`` leave unexplained."""
        keys = tokens.keys.to_numpy()[np.unique(tokens.sets["words"][ends.ravel()].indices)]
        design = _design(tokens, ends, keys)
        return cls(keys, fit_logistic(design, same, weight, variances=1, offset=log_odds))

    def log_odds(self, tokens: Tokens, ends: Array) -> Array:
        """What the words add: (n_pairs,)."""
        return np.asarray(_design(tokens, ends, self.keys) @ self.weights)


def _design(tokens: Tokens, ends: Array, keys: Array) -> Any:
    """Which of these words one end has, which both have, and a column for the intercept."""
    places = tokens.keys.get_indexer(keys)
    first, second = (tokens.sets["words"][rows][:, places] for rows in ends.T)
    parts = [first != second, first * second, np.ones((len(ends), 1))]
    return sparse.csr_array(sparse.hstack(parts))
