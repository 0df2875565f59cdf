"""What single words say of a pair. A seller may leave out "new", but "upgrade" is another thing."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from scipy import sparse

from nearwise._matching.records.tokens import Tokens
from nearwise._math.logistic import fit_logistic
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

_SIDED = 0.7  # a priori, a word's weight on one side beside that on either


@stored("lexicon")
@dataclass(frozen=True)
class Lexicon:
    """The log odds that a word adds if only a pair's first end has it, only its second, or both."""

    keys: Annotated[Array, "keys: array[words]"]
    weights: Annotated[Array, "weights: float[3, words]"]
    intercept: Annotated[float, "intercept"]

    @classmethod
    def fit(
        cls, tokens: Tokens, ends: Array, log_odds: Array, same: Array, weight: Array, sided: bool
    ) -> Self:
        """A ridge logistic regression on what ``log_odds`` leave unexplained."""
        places = np.unique(tokens.joined["words"].members[ends.ravel()].indices)
        first, second, both = _patterns(tokens, ends, places)
        side, ones = _SIDED * sided, np.ones((len(ends), 1))
        design = sparse.csr_array(
            sparse.hstack([first + second, side * first, side * second, both, ones])
        )
        line = fit_logistic(design, same, weight, variances=1, offset=log_odds)
        either, *own, shared = line[:-1].reshape(4, -1)
        weights = np.array([*(either + side * part for part in own), shared], np.float32)
        return cls(tokens.keys.to_numpy()[places], weights, float(line[-1]))

    def log_odds(self, tokens: Tokens, ends: Array) -> Array:
        """What the words add: (n_pairs,)."""
        keys = tokens.keys.to_numpy()
        places = np.searchsorted(keys, self.keys)
        known = places < len(keys)
        known[known] = keys[places[known]] == self.keys[known]
        each = zip(_patterns(tokens, ends, places[known]), self.weights[:, known], strict=True)
        return np.asarray(self.intercept + sum(pattern @ own for pattern, own in each))


def _patterns(tokens: Tokens, ends: Array, places: Array) -> tuple[Any, Any, Any]:
    """Which of these words only the first end has, only the second, and both."""
    words = tokens.joined["words"].members
    first, second = (words[rows][:, places].astype(np.float64) for rows in ends.T)
    both = first.multiply(second)
    return first - both, second - both, both
