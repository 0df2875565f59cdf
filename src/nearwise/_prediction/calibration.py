"""From class scores to calibrated probabilities.

A score estimates a class's probability but may stray outside 0 to 1. The link is
p ∝ prior^δ · softplus(β · score)^γ, which is the score itself at γ = 1, δ = 0 and a large β, and a
softmax at a small β.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from nearwise._utils.types import Array

NEUTRAL = np.array([np.log(20.0), 0.0, 0.0])  # log β, log γ, δ
_PULL = np.array([0.5, 3.0, 10.0])  # the precision of a normal prior around NEUTRAL


def probabilities(scores: Array, prior: Array, link: Array) -> Array:
    """Scores of shape (n_rows, n_classes) as probabilities."""
    logits = _logits(scores, prior, link)[0]
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def fit_link(scores: Array, labels: Array, prior: Array, weight: Array) -> Array:
    """The link of least log loss on the scores of rows that the model did not see."""
    found = minimize(link_loss, NEUTRAL, (scores, labels, prior, weight), "L-BFGS-B", jac=True)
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
    away = link - NEUTRAL
    loss = _PULL @ away**2 / 2 - weight @ logs[rows, labels]
    return float(loss), _PULL * away + np.array([(pull * slope).sum() for slope in slopes])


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
    soft, log_prior = np.logaddexp(0, sharp), np.log(np.maximum(prior, 1e-12))
    return gamma * np.log(soft) + link[2] * log_prior, sharp, soft, gamma, log_prior
