"""The first guess at which candidates match, from no answers at all.

A pair is likely if it stands out from its records' other candidates. But so do relatives at one
address. Their mark is that they always differ in a field in which the clearest matches agree, and
a mixture over the fields' levels of agreement (Fellegi and Sunter, 1969) finds such classes.
"""

from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d
from scipy.special import softmax

from nearwise._matching.records.comparisons import Glance
from nearwise._matching.records.table import Records
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

SLOPE = 14.0  # log odds for the whole way from the background to a copy

_LEVELS = (0.3, 0.69, 0.999)  # of agreement: none, some, nearly all, all; a gap is a fifth
_CLASSES = (0.05, 0.2, 0.35, 0.5, 0.7)  # how far the pairs stand out with which the classes start
_LOOKALIKE_COST = 0.6
_FEWEST_IN_CLASS = 10


class Impression(NamedTuple):
    """What the guess needs of each pair."""

    likeness: Array  # (n_pairs,), from 0 to 1
    cosine: Array  # (n_pairs,)
    levels: Array  # (n_pairs, n_fields)


def field_weights(records: Records) -> Array:
    """How rare each field's values are, from 0 to 1: (n_fields,)."""
    held = zip(records.fields, records.cells, strict=True)
    totals = (cells["whole"].totals[field.codes] for field, cells in held)
    return np.array([np.sqrt(own[own > 0] / records.rarest).mean() for own in totals])


def impression(records: Records, ends: Array, seen: Glance, weights: Array) -> Impression:
    """The mean of the fields' agreement and of the whole records' cosine, and the levels."""
    known, weights = ~np.isnan(seen.agreement), weights.astype(np.float32)[:, None]
    agreement = np.where(known, (seen.agreement + seen.spelling) / 2, 0)
    by_field = (weights * agreement).sum(axis=0) / ((weights * known).sum(axis=0) + 0.1)
    cosine = np.nan_to_num(seen.trigrams.cosine)
    # Two records that say only "John" are alike, and that shows little.
    substance = np.minimum(records.joined["whole"].totals[ends].min(axis=1) / records.rarest, 1)
    levels = np.where(known, np.digitize(seen.agreement, _LEVELS), 4).astype(np.int8)
    return Impression((by_field + cosine) / 2 * np.sqrt(substance), cosine, levels.T)


@stored("first guess")
@dataclass(frozen=True)
class Guess:
    """Log odds of a match from how far a pair stands out, unless it is of a class of lookalikes."""

    log_shares: Annotated[Array, "log_shares: float[classes]"]
    log_levels: Annotated[Array, "log_levels: float[classes, _, 5]"]
    costs: Annotated[Array, "costs: float[classes]"]
    cut: Annotated[float, "cut"]

    @classmethod
    def fit(cls, prominence: Array, margin: Array, levels: Array) -> Self:
        """From a sample of the candidates. ``margin`` is over their rivals, where that counts."""
        pattern = pd.DataFrame(levels).groupby(list(range(levels.shape[1]))).ngroup().to_numpy()
        patterns = levels[np.unique(pattern, return_index=True)[1]]
        counts = np.bincount(pattern, minlength=len(patterns))
        flags = np.eye(5)[patterns][:, :, :4].reshape(len(patterns), 4 * levels.shape[1])
        members = np.zeros((len(patterns), len(_CLASSES) + 1))
        np.add.at(members, (pattern, np.digitize(prominence, _CLASSES)), 1)
        for _ in range(25):
            sizes = members.sum(axis=0)
            chances = (members.T @ flags).reshape(len(sizes), -1, 4) + 0.3
            chances /= chances.sum(axis=2, keepdims=True)
            logs = np.log(chances).reshape(len(sizes), -1)
            beliefs = softmax(flags @ logs.T + np.log(sizes + 0.1), axis=1)
            members = beliefs * counts[:, None]
        agrees = chances[:, :, 2:].sum(axis=2)
        usual = np.bincount(pattern, prominence, len(patterns)) @ beliefs / (sizes + 5)
        differs = ((agrees < 0.2) & (agrees[usual.argmax()] > 0.7)).any(axis=1)
        costs = _LOOKALIKE_COST * (differs & (usual > 0.15) & (sizes >= _FEWEST_IN_CLASS))
        log_levels = np.pad(np.log(chances), ((0, 0), (0, 0), (0, 1)))
        guess = cls(np.log(sizes + 0.1), log_levels, costs, 0.0)
        return replace(guess, cut=_valley(guess.log_odds(prominence, margin, levels) / SLOPE))

    def log_odds(self, prominence: Array, margin: Array, levels: Array) -> Array:
        """(n_pairs,)."""
        score = prominence + margin - self.cut
        if self.costs.any():
            logs = (self.log_levels[:, at, own] for at, own in enumerate(levels.T))
            score = score - self.costs @ softmax(sum(logs, self.log_shares[:, None]), axis=0)
        return np.asarray(SLOPE * score, dtype=np.float32)


def _valley(scores: Array) -> float:
    """Where the scores are sparsest from 0.2 to 0.6. Within chance, the nearest to 0.3."""
    counts, edges = np.histogram(scores, 125, (-1, 1.5))
    middles = (edges[1:] + edges[:-1]) / 2
    within = (middles > 0.2) & (middles < 0.6)
    density, middles = gaussian_filter1d(counts.astype(float), 3)[within], middles[within]
    return float(middles[(density + 10 * np.sqrt(density.min() + 1) * abs(middles - 0.3)).argmin()])
