"""A regression on products of a few shapes, found by search: quick, and slow to see patterns.

Rounds alternate between scoring every candidate against the residual and fitting single effects
on the best few.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import expit, logit

from nearwise._benefit.shapes import Shapes
from nearwise._benefit.single_effects import Posterior, fit_effects
from nearwise._utils.blocks import slices
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

Term = tuple[int, ...]  # positions of the shapes that are multiplied, sorted; () is the constant

MAX_FACTORS = 3
MAX_LINES = 256  # the lines of this many columns share a ridge; the others must earn a place
MAX_PAIRED = 128  # the lines of this many columns are tried in every pair
_ROUNDS = 5
_PARENTS = 6  # only the strongest effects are multiplied further
_PAIR_SHARE, _PRODUCT_SHARE = 0.15, 0.05  # of the prior: all pairs of lines; one term's products


@stored("sparse-regression")
@dataclass(frozen=True)
class Terms:
    """A weighted sum of products of shapes."""

    shapes: Annotated[Shapes, "shapes"]
    # Positions in shapes, padded with the constant
    factors: Annotated[Array, "factors: int[n, _]"]
    coefficients: Annotated[Array, "coefficients: float[n]"]

    def __call__(self, Z: Array) -> Array:
        """The sum at the rows Z: (n_rows,)."""
        blocks = (Z[block] for block in slices(len(Z), 4096))
        sums = [self.coefficients @ self.shapes(rows)[self.factors].prod(axis=1) for rows in blocks]
        return np.concatenate([[], *sums])

    def dependence(self, Z: Array, *, times: int | None = None) -> Array:
        """The variance of what is lost if a column's shapes are held at their means: (n_columns,).

        So a factor that is 1 for nearly every row gets no credit for the rest of its term. With
        ``times``, only terms that also hold that column count.
        """
        columns, values = self.shapes.columns[self.factors], self.shapes(Z)
        coefficients = self.coefficients
        if times is not None:
            coefficients = coefficients * ((columns == times) & (self.factors > 0)).any(axis=1)
        centred = values - values.mean(axis=1, keepdims=True)
        lost = np.zeros(Z.shape[::-1])
        for place in range(MAX_FACTORS):
            terms = np.flatnonzero(self.factors[:, place])
            own, *others = np.roll(self.factors[terms].T, -place, axis=0)
            holds = columns[terms, place] == np.arange(len(lost))[:, None]
            lost += (holds * coefficients[terms]) @ (centred[own] * values[others].prod(axis=0))
        return np.asarray(lost.var(axis=1))


def fit_terms(
    shapes: Shapes,
    prior: Array,
    Z: Array,
    y: Array,
    weight: Array | None = None,
    *,
    binary: bool = False,
    exposure: Array | None = None,
    switch: bool = False,
    design_effect: float = 1.0,
) -> Terms:
    """Regress y on Z. ``design_effect`` rows count as one.

    With ``binary`` the sum is the log odds of y, and with ``exposure`` the log of its rate. With
    ``switch``, Z's first column is a treatment: its own effect has no penalty, and its products
    with other shapes are always tried.
    """
    n_lines = min(Z.shape[1], MAX_LINES)
    search = _Search(shapes(Z), shapes.columns, prior, n_lines, switch)
    weight = given = np.ones(len(y)) if weight is None else weight / weight.mean()
    total, counts = weight @ y, binary or exposure is not None
    if binary:
        start = logit((np.clip(total, 0, len(y)) + 0.5) / (len(y) + 1))
    else:
        start = total / len(y) if exposure is None else np.log((total + 0.5) / (weight @ exposure))
    fitted = np.full(len(y), start)
    noise = 1.0 if counts else float(np.mean(weight * (y - fitted) ** 2)) or 1.0
    empty = np.zeros((0, len(search.terms)))
    posterior = Posterior(empty, empty, np.zeros(0), noise * design_effect)
    for turn in range(_ROUNDS + 2 * counts):
        residual = y - fitted
        if counts:  # a step of Newton's method
            mean = expit(fitted) if exposure is None else exposure * np.exp(np.minimum(fitted, 9))
            variance = np.maximum(mean * (1 - mean) if binary else mean, 2e-3)
            weight, residual = given * variance, (y - mean) / variance
        effects = search.renew(posterior, residual, weight)
        values = search.values(search.terms)
        posterior = fit_effects(
            values,
            fitted + residual,
            weight,
            np.array(list(search.terms.values())),
            effects,
            n_free=1 + switch,
            n_dense=n_lines - switch,
            noise=design_effect if counts else None,
            design_effect=design_effect,
        )
        before, fitted = fitted, posterior.coefficients @ values
        if turn and weight @ (fitted - before) ** 2 < 3 * posterior.noise:
            break
    kept = np.abs(posterior.coefficients) > 1e-7 * np.abs(posterior.coefficients[1:]).max()
    kept[0] = True
    used, factors = np.unique(_padded(search.terms)[kept], return_inverse=True)
    return Terms(shapes.take(used), factors.reshape(-1, MAX_FACTORS), posterior.coefficients[kept])


def _padded(terms: dict[Term, float] | list[Term]) -> Array:
    return np.array([(*term, 0, 0, 0)[:MAX_FACTORS] for term in terms])


class _Search:
    """The working set: the constant, every line, then the candidates, with their log priors."""

    def __init__(self, table: Array, columns: Array, prior: Array, n_lines: int, switch: bool):
        self.table, self.squares, self.columns = table, table * table, columns
        self.n_lines, self.switch = n_lines, switch
        self.log_prior = np.log(prior + 1e-300)
        self.terms: dict[Term, float] = {(): -np.inf}
        self.terms.update({(line,): self.log_prior[line] for line in range(1, n_lines + 1)})

    def values(self, terms: dict[Term, float] | list[Term]) -> Array:
        first, *others = _padded(terms).T
        values = self.table[first]
        for factor in others:
            values[factor > 0] *= self.table[factor[factor > 0]]
        return values

    def renew(self, posterior: Posterior, residual: Array, weight: Array) -> Array:
        """Swap the unused candidates for promising ones; return the effects on the new set."""
        names = list(self.terms)
        parts = posterior.effects @ self.values(names)
        parts -= (parts @ weight / weight.sum())[:, None]
        # A term to multiply by each shape, the residual to explain, the prior's share, how many.
        trials = [((), residual, 1.0, 32), *[((1,), residual, 0.3, 12)] * self.switch]
        for effect in np.argsort(-(parts**2 @ weight))[:_PARENTS]:
            if posterior.chances[effect].sum() < 0.3:
                continue
            term, without = names[posterior.chances[effect].argmax()], residual + parts[effect]
            for dropped in range(len(term)):
                rest = term[:dropped] + term[dropped + 1 :]
                trials.append((rest, without, _PRODUCT_SHARE ** len(rest), 8))
            if len(term) < MAX_FACTORS:
                trials += [(term, r, _PRODUCT_SHARE ** len(term), 5) for r in (residual, without)]
        kept = (posterior.chances > 2e-3).any(axis=0) | (np.arange(len(names)) <= self.n_lines)
        self.terms = {
            name: self.terms[name] for name, keep in zip(names, kept, strict=True) if keep
        }
        found = self._products(trials, weight, posterior.noise)
        found.update(self._pairs(residual, weight, posterior.noise))
        self.terms.update({term: odds for term, odds in found.items() if term not in self.terms})
        return np.pad(posterior.effects[:, kept], ((0, 0), (0, len(self.terms) - kept.sum())))

    def _products(
        self, trials: list[tuple[Term, Array, float, int]], weight: Array, noise: float
    ) -> dict[Term, float]:
        parents, residuals, shares, counts = zip(*trials, strict=True)
        gains = _gains(
            self.values(list(parents)), self.table, self.squares, np.array(residuals), weight, noise
        )
        found = {}
        for parent, gain, share, count in zip(parents, gains, shares, counts, strict=True):
            odds = gain + self.log_prior
            for factor in parent:  # a column counts once in a term
                odds[self.columns == self.columns[factor]] = -np.inf
            for shape in np.argsort(-odds)[:count].tolist():
                if shape and odds[shape] > -np.inf:
                    found[tuple(sorted((*parent, shape)))] = self.log_prior[shape] + np.log(share)
        return found

    def _pairs(self, residual: Array, weight: Array, noise: float) -> dict[Term, float]:
        """Two columns may matter together though neither does alone."""
        lines = slice(1, min(self.n_lines, MAX_PAIRED) + 1)
        table = self.table[lines]
        gains = np.triu(_gains(table, table, self.squares[lines], residual, weight, noise), 1)
        best = np.divmod(np.argsort(-gains, axis=None)[:6], len(table))
        log_prior = np.log(2 * _PAIR_SHARE / len(table) ** 2)
        return {(int(a) + 1, int(b) + 1): log_prior for a, b in zip(*best, strict=True) if a < b}


def _gains(
    parents: Array, table: Array, squares: Array, residuals: Array, weight: Array, noise: float
) -> Array:
    """The gain in log likelihood from each product alone: (n_parents, n_shapes)."""
    weighted = parents * (weight / weight.sum()).astype(np.float32)
    sized = (residuals / np.sqrt(noise)).astype(np.float32)
    scores, means = np.split(np.vstack([weighted * sized, weighted]) @ table.T, 2)
    variances = np.maximum((weighted * parents) @ squares.T - means**2, 0)
    return np.asarray(0.5 * weight.sum() * scores**2 / (variances + 2e-3))
