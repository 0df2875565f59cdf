"""Sparse regression on products of a few basis functions: quick, and slow to see patterns.

Rounds alternate between scoring every candidate against the residual and fitting single effects
on the best few. Unlike boosted trees, it gives a constant where there is only noise.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from scipy.special import expit, logit

from nearwise._benefit.basis import Basis
from nearwise._benefit.susie import Posterior, fit_susie
from nearwise._utils.blocks import slices
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

Term = tuple[int, ...]  # positions of the functions that are multiplied, sorted; () is the constant

MAX_LINES = 256  # the lines of this many columns share a ridge; the others must earn a place
_MOST_PAIRED = 128  # the lines of this many columns are tried in every pair
_MOST_FACTORS, _ROUNDS = 3, 5
_PARENTS = 6  # only the strongest effects are multiplied further
_PAIR_SHARE, _PRODUCT_SHARE = 0.15, 0.05  # of the prior: all pairs of lines; one term's products


@stored("sparse-regression")
@dataclass(frozen=True)
class SparseRegression:
    """A weighted sum of products of basis functions."""

    basis: Annotated[Basis, "shapes"]
    factors: Annotated[Array, "factors: int[n, _]"]  # in the basis, padded with the constant
    coefficients: Annotated[Array, "coefficients: float[n]"]

    @classmethod
    def mean_of(cls, models: list[Self]) -> Self:
        """Of models that share a basis."""
        every = np.vstack([model.factors for model in models])
        factors, places = np.unique(every, axis=0, return_inverse=True)
        sums = np.bincount(places.ravel(), np.concatenate([model.coefficients for model in models]))
        return cls(models[0].basis, factors, sums / len(models))

    def __call__(self, Z: Array) -> Array:
        """The sum at the rows Z: (n_rows,)."""
        (basis, factors), sums = self._used, np.empty(len(Z))
        for block in slices(len(Z), 2048):
            sums[block] = self.coefficients @ _products(basis(Z[block]), factors)
        return sums

    def importances(self, Z: Array) -> Array:
        """The variance of what is lost if a column's functions are held at their means.

        So a factor that is 1 for nearly every row gets no credit for the rest of its term.
        """
        basis, factors = self._used
        values, lost = basis(Z), np.zeros(Z.shape[::-1])
        centred = values - values.mean(axis=1, keepdims=True)
        for place in range(_MOST_FACTORS):
            own, others = factors[:, place], np.delete(factors, place, axis=1)
            holds = basis.columns[own] == np.arange(len(lost))[:, None]
            lost += (holds * self.coefficients) @ (centred[own] * _products(values, others))
        return np.asarray(lost.var(axis=1))

    @cached_property
    def _used(self) -> tuple[Basis, Array]:
        used, factors = np.unique(self.factors, return_inverse=True)
        return self.basis.take(used), factors.reshape(self.factors.shape)


def fit_regression(
    basis: Basis,
    log_prior: Array,
    Z: Array,
    y: Array,
    weight: Array,
    *,
    binary: bool = False,
    exposure: Array | None = None,
    treated: bool = False,
    design_effect: float = 1.0,
) -> SparseRegression:
    """Regress y on Z. ``design_effect`` rows count as one.

    With ``binary`` the sum is the log odds of y, and with ``exposure`` the log of its rate. With
    ``treated``, Z's first column is a treatment: its own effect has no penalty, and its products
    with other functions are always tried.
    """
    search = _Search(basis(Z), basis.columns, log_prior, min(Z.shape[1], MAX_LINES), treated)
    blocks = slice(1 + treated), slice(1 + treated, 1 + search.n_lines)
    # Counting the free terms' rows too would reward a wide table's ridge for fitting y exactly.
    freedom = max(int(len(y) / design_effect) - 1 - treated, 1)
    weight = given = weight / weight.mean()
    total, known_noise = weight @ y, design_effect if binary or exposure is not None else None
    if binary:
        start = logit((np.clip(total, 0, len(y)) + 0.5) / (len(y) + 1))
    else:
        start = total / len(y) if exposure is None else np.log((total + 0.5) / (weight @ exposure))
    fitted, empty = np.full(len(y), start), np.zeros((0, len(search.terms)))
    noise = known_noise or design_effect * float(np.mean(weight * (y - fitted) ** 2)) or 1.0
    posterior = Posterior(empty, empty, np.zeros(0), noise)
    for turn in range(_ROUNDS + 2 * bool(known_noise)):
        residual = y - fitted
        if known_noise:  # a step of Newton's method
            mean = expit(fitted) if exposure is None else exposure * np.exp(np.minimum(fitted, 9))
            variance = np.maximum(mean * (1 - mean) if binary else mean, 2e-3)
            weight, residual = given * variance, (y - mean) / variance
        effects = search.renew(posterior, residual, weight)
        values, priors = search.values(list(search.terms)), np.array(list(search.terms.values()))
        rooted = np.vstack([values, fitted + residual]) * np.sqrt(weight)
        posterior = fit_susie(rooted @ rooted.T, priors, effects, blocks, freedom, known_noise)
        before, fitted = fitted, posterior.coefficients @ values
        if turn and weight @ (fitted - before) ** 2 < 3 * posterior.noise:
            break
    sizes = np.abs(posterior.coefficients)
    kept = np.append(True, sizes[1:] > 1e-4 * sizes[1:].max())
    return SparseRegression(basis, _padded(list(search.terms))[kept], posterior.coefficients[kept])


def _padded(terms: list[Term]) -> Array:
    return np.array([(*term, 0, 0, 0)[:_MOST_FACTORS] for term in terms])


def _products(table: Array, factors: Array) -> Array:
    """Each term's values, from those of the basis functions: (n_terms, n_rows)."""
    values = table[factors[:, 0]]
    for factor in factors.T[1:]:
        values[factor > 0] *= table[factor[factor > 0]]
    return np.asarray(values)


class _Search:
    """The working set: the constant, every line, then the candidates, with their log priors."""

    def __init__(self, table: Array, columns: Array, log_prior: Array, n_lines: int, treated: bool):
        self.table, self.squares, self.columns = table, table * table, columns
        self.log_prior, self.n_lines, self.treated = log_prior, n_lines, treated
        self.terms: dict[Term, float] = {(): -np.inf}
        self.terms |= {(line,): log_prior[line] for line in range(1, n_lines + 1)}

    def values(self, terms: list[Term]) -> Array:
        return _products(self.table, _padded(terms))

    def renew(self, posterior: Posterior, residual: Array, weight: Array) -> Array:
        """Swap the unused candidates for promising ones; return the effects on the new set."""
        terms = list(self.terms)
        parts = posterior.effects @ self.values(terms)
        parts -= (parts @ weight / weight.sum())[:, None]
        # A term to multiply by each function, the residual to explain, the prior's share, how many.
        trials = [((), residual, 1.0, 32), *[((1,), residual, 0.3, 12)] * self.treated]
        for effect in np.argsort(-(parts**2 @ weight))[:_PARENTS]:
            if posterior.inclusion[effect].sum() < 0.3:
                continue
            term, without = terms[posterior.inclusion[effect].argmax()], residual + parts[effect]
            for dropped in range(len(term)):
                rest = term[:dropped] + term[dropped + 1 :]
                trials.append((rest, without, _PRODUCT_SHARE ** len(rest), 8))
            if len(term) < _MOST_FACTORS:
                trials += [(term, r, _PRODUCT_SHARE ** len(term), 5) for r in (residual, without)]
        kept = (posterior.inclusion > 2e-3).any(axis=0) | (np.arange(len(terms)) <= self.n_lines)
        self.terms = {terms[at]: self.terms[terms[at]] for at in np.flatnonzero(kept)}
        parents, residuals, shares, counts = zip(*trials, strict=True)
        scaled = np.array(residuals) / np.sqrt(posterior.noise)
        gains = self._gains(self.values(list(parents)), slice(None), scaled, weight)
        for parent, gain, share, count in zip(parents, gains, shares, counts, strict=True):
            odds = gain + self.log_prior
            for factor in parent:  # a column counts once in a term
                odds[self.columns == self.columns[factor]] = -np.inf
            for at in np.argsort(-odds)[:count].tolist():
                if at and odds[at] > -np.inf:
                    term = tuple(sorted((*parent, at)))
                    self.terms.setdefault(term, self.log_prior[at] + np.log(share))
        # Two columns may matter together though neither does alone.
        lines = slice(1, min(self.n_lines, _MOST_PAIRED) + 1)
        gains = np.triu(self._gains(self.table[lines], lines, scaled[0], weight), 1)
        for a, b in np.transpose(np.divmod(np.argsort(-gains, None)[:6], len(gains))).tolist():
            if a < b:
                self.terms.setdefault((a + 1, b + 1), np.log(2 * _PAIR_SHARE / gains.size))
        return np.pad(posterior.effects[:, kept], ((0, 0), (0, len(self.terms) - kept.sum())))

    def _gains(self, parents: Array, functions: slice, residuals: Array, weight: Array) -> Array:
        """The gain in log likelihood from each product alone: (n_parents, n_functions)."""
        weighted = parents * (weight / weight.sum()).astype(np.float32)
        stacked = np.vstack([weighted * residuals.astype(np.float32), weighted])
        scores, means = np.split(stacked @ self.table[functions].T, 2)
        variances = np.maximum((weighted * parents) @ self.squares[functions].T - means**2, 0)
        return np.asarray(0.5 * weight.sum() * scores**2 / (variances + 2e-3))
