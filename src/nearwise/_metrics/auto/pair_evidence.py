"""What held-out pairs say of a learned map: how much of plain distance it should keep."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from nearwise._math.measures import Score
from nearwise._utils.types import Array

# A learned map has few strong axes, so even a small share of it can overturn a wide plain one.
SHARES = np.array([0, 0.1, 0.3, 0.5, 0.7, 0.85, 0.95, 0.985, 1])
_FEWEST = 3  # distinct pairs of each kind
_STEEPNESS = 5.0


class Verdict(NamedTuple):
    """A share of plain distance, with what it gains in smoothed AUC, and that less the caution."""

    share: float
    gain: float = 0.0
    bound: float = 0.0
    is_tested: bool = False


class PairEvidence(NamedTuple):
    """Held-out rows (n, 4), a near pair then a far one, and their (n, 2) squared distances."""

    rows: Array
    groups: Array  # of those rows
    learned: Array
    plain: Array

    def verdict(self, risk: float, is_wide: bool) -> Verdict:
        """The share whose gain is greatest once caution is taken off. Ties go to plain.

        Caution grows with the ``risk`` of leaving plain distance. It is so many standard errors,
        and so many lost pairs as far as a share departs from plain: few tests show no spread.
        """
        if (count := count_pairs(self.groups)) < _FEWEST:
            return Verdict(1.0 if risk > 0.15 else 0.3)
        gain, error = np.array([self.gain(share, self.plain) for share in SHARES]).T
        logs = np.log([self._squares(share).ravel() + 1e-3 for share in SHARES])
        logs -= logs.mean(axis=1, keepdims=True)
        logs /= np.linalg.norm(logs, axis=1, keepdims=True) + 1e-12
        departure = np.linalg.norm(logs - np.outer(logs @ logs[-1], logs[-1]), axis=1)
        # A wide table's tests are of a weaker learner than the final one, and so get a head start.
        bound = gain - (4 * risk - is_wide) * error - (0.2 + 4 * risk) * departure / count
        best = int(np.argmax(bound + 1e-9 * SHARES))
        return Verdict(float(SHARES[best]), float(gain[best]), float(bound[best]), True)

    def gain(self, share: float, rival: Array) -> Score:
        """In smoothed AUC, over the squared distances ``rival``. Each row's pairs are one draw."""
        gains = _wins(self._squares(share)) - _wins(rival)
        influence = (gains - gains.mean()) / len(gains)
        near, far = self.groups[:, ::2].T
        sums = np.bincount(np.append(near, far), np.append(influence, influence * (near != far)))
        return Score(float(gains.mean()), float(np.linalg.norm(sums)))

    def _squares(self, share: float) -> Array:
        return (1 - share) * self.learned + share * self.plain


def count_pairs(rows: Array) -> int:
    """The distinct near pairs or far pairs among (n, 4) rows, whichever are fewer."""
    pairs = np.sort(rows.reshape(-1, 2, 2))
    return min(len(np.unique(pairs[:, kind], axis=0)) for kind in (0, 1))


def _wins(squares: Array) -> Array:
    """Near 1 where the near pair is clearly the nearer, and near 0 where it is clearly not."""
    leads = np.log((squares[:, 1] + 1e-3) / (squares[:, 0] + 1e-3))
    return np.asarray(expit(_STEEPNESS * leads / (np.sqrt(np.mean(leads**2)) or 1.0)))
