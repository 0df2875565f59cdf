"""From class scores to calibrated probabilities.

A score estimates a class's probability but may stray outside 0 to 1. The link is
p ∝ prior^δ · softplus(β · score)^γ, which is the score itself at γ = 1, δ = 0 and a large β, and a
softmax at a small β. For another place, each class also gets a factor of its own.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax

from nearwise._utils.schema import stored
from nearwise._utils.types import Array

NEUTRAL = np.array([np.log(20.0), 0.0, 0.0])  # log β, log γ, δ
_PULL = np.array([0.5, 3.0, 10.0])  # the precision of a normal prior around NEUTRAL


@stored("calibration-link")
@dataclass(eq=False)
class Calibration:
    """A link, for a member's scores."""

    prior: Annotated[Array, "prior: float[_]"]
    link: Annotated[Array, "link: float[3]"]

    def __call__(self, scores: Array) -> Array:
        return probabilities(scores, self.prior, self.link)


def probabilities(scores: Array, prior: Array, link: Array) -> Array:
    """Scores of shape (n_rows, n_classes) as probabilities."""
    return np.asarray(softmax(_logits(scores, prior, link)[0], axis=1))


def fit_link(
    scores: Array, labels: Array, prior: Array, weight: Array, with_offsets: bool = False
) -> Array:
    """The link of least log loss on the scores of rows that the model did not see."""
    start = np.pad(NEUTRAL, (0, len(prior) * with_offsets))
    found = minimize(link_loss, start, (scores, labels, prior, weight), "L-BFGS-B", jac=True)
    return np.asarray(found.x)


def untested_link(n_cases: int) -> Array:
    """The link when no row could be held out: as unsure as a handful of cases should leave it."""
    return np.array([min(NEUTRAL[0], np.log(n_cases / 2)), 0.0, 0.0])


def link_loss(
    link: Array, scores: Array, labels: Array, prior: Array, weight: Array
) -> tuple[float, Array]:
    """The weighted log loss with its prior, and the gradient."""
    logs, slopes = _logs(scores, prior, link)
    rows = np.arange(len(labels))
    pull = np.exp(logs)
    pull[rows, labels] -= 1
    pull *= weight[:, None]
    n_offsets = len(link) - len(NEUTRAL)
    away = link - np.pad(NEUTRAL, (0, n_offsets))
    precision = np.pad(_PULL, (0, n_offsets), constant_values=0.1)
    gradient = np.append([(pull * slope).sum() for slope in slopes], pull.sum(axis=0)[:n_offsets])
    return float(precision @ away**2 / 2 - weight @ logs[rows, labels]), precision * away + gradient


def _logs(scores: Array, prior: Array, link: Array) -> tuple[Array, tuple[Array, ...]]:
    """Log probabilities, and the derivative of the logits by each parameter."""
    logits, sharp, soft, gamma, log_prior = _logits(scores, prior, link)
    by_beta = gamma * expit(sharp) / soft * np.where(sharp > -30, sharp, 0)
    return log_softmax(logits, axis=1), (by_beta, gamma * np.log(soft), log_prior)


def _logits(scores: Array, prior: Array, link: Array) -> tuple[Array, ...]:
    """The logits, and the steps on the way to them."""
    beta, gamma = np.exp(link[:2].clip(-8, 8))
    # Below about −0.25 a score is an overshoot, not more evidence against its class.
    sharp = np.maximum(beta * scores, max(-beta / 4, -30.0))
    soft = np.where(sharp > 30, sharp, np.log1p(np.exp(np.minimum(sharp, 30))))
    log_prior = np.log(np.maximum(prior, 1e-12))
    offsets = link[2] * log_prior + (link[3:] if len(link) > 3 else 0)
    return gamma * np.log(soft) + offsets, sharp, soft, gamma, log_prior
