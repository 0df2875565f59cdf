"""The kinds of member for times to an event.

Events are few and their times noisy, so the members that average most are added to the usual ones.
"""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, NamedTuple, cast

import numpy as np
from scipy.special import ndtri

from nearwise._ensemble import kinds
from nearwise._ensemble.kriging import learn_kriging
from nearwise._ensemble.training_set import Finished, Kind, TrainingSet
from nearwise._math.cox import CoxFit, RiskSets, fit_cox
from nearwise._math.network import Network
from nearwise._math.trees import Forest
from nearwise._prediction.survival.loss import CoxLoss
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng

_VARIANCES = 0.001, 0.003, 0.01, 0.03, 0.1, 0.3  # of a coefficient, before any data
_MOST_CELLS, _MOST_FEATURES = 2**20, 200  # with more features, the ramps are left out
_MOST_PAIRS = 8
_N_TREES, _LEAF_ROWS, _MOST_DRAWN = 40, 5, 3000


class Done(NamedTuple):
    """A run of one stage."""

    finished: Finished
    losses: Array = np.zeros(1)

    def finish(self, stage: int) -> Finished:
        return self.finished


@stored("cox-model")
@dataclass(eq=False)
class CoxModel:
    """A sum over the first features, and over the products of some pairs of them."""

    pairs: Annotated[Array, "pairs: int[_, 2]"]
    centre: Annotated[Array, "centre: float[terms]"]
    coefficients: Annotated[Array, "coefficients: float[terms, _]"]

    def predict(self, features: Array) -> Array:
        terms = _terms(features[:, : len(self.centre) - len(self.pairs)], self.pairs)
        return np.asarray((terms - self.centre) @ self.coefficients)


def cox_regression(rows: TrainingSet, is_held: Array, seed: int) -> Done:
    """Cox's model of the columns, their ramps and any plain interactions, under a ridge."""
    train = rows.take(~is_held).take(slice(max(2000, _MOST_CELLS // len(rows.columns))))
    features = train.features() if len(rows.columns) <= _MOST_FEATURES else train.scaled
    causes, n_columns = cast(CoxLoss, train.loss).risk_sets, train.scaled.shape[1]
    terms, counts = features.astype(np.float64), (n_columns, features.shape[1] - n_columns)
    fits = [_likeliest_ridge(terms, sets, *counts) for sets in causes]
    residuals = causes[0].weight * (causes[0].event - causes[0].expected(terms @ fits[0]))
    if len(pairs := _interactions(terms[:, :n_columns], residuals)):
        terms = _terms(features, pairs)
        fits = [_likeliest_ridge(terms, sets, *counts) for sets in causes]
    model = CoxModel(pairs, terms.mean(axis=0), np.column_stack(fits))
    return Done(Finished(model, None, model.predict(rows.take(is_held).features())))


def _terms(features: Array, pairs: Array) -> Array:
    return np.hstack([features, features[:, pairs].prod(axis=2)], dtype=np.float64)


def _likeliest_ridge(terms: Array, sets: RiskSets, n_lines: int, n_ramps: int) -> Array:
    """The coefficients under the prior of most evidence: first the lines', then the ramps'."""
    counts = n_lines, n_ramps, terms.shape[1] - n_lines - n_ramps

    def fit(prior: list[float], start: Array | None) -> CoxFit:
        return fit_cox(terms, sets, np.repeat([*prior, _VARIANCES[-1]], counts), start, 0.1)

    chosen = [_VARIANCES[0]] * 2
    best = fit(chosen, None)
    for group in range(1 + bool(n_ramps)):
        for variance in _VARIANCES[1:]:
            trial = [variance, chosen[1]] if group == 0 else [chosen[0], variance]
            if (tried := fit(trial, best.coefficients)).evidence < best.evidence:
                break
            best, chosen = tried, trial
    return best.coefficients


def _interactions(columns: Array, residuals: Array) -> Array:
    """The pairs of columns whose product passes a score test, allowing for how many are tried."""
    centred = columns - columns.mean(axis=0)
    weighted = centred * residuals[:, None]
    z = np.triu(np.abs(weighted.T @ centred) / np.sqrt((weighted**2).T @ centred**2 + 1e-12), 1)
    least = -ndtri(0.01 / columns.shape[1] ** 2)
    return np.argwhere((z > least) & (z >= np.sort(z, axis=None)[-_MOST_PAIRS:][0]))


def random_forest(rows: TrainingSet, is_held: Array, seed: int) -> Done:
    """Trees that split by the log-rank statistic, nearly: least squares on the excess events."""
    import lightgbm

    train, width = rows.take(~is_held), rows.loss.n_outputs
    n_columns, response = train.scaled.shape[1], train.loss.response()
    settings = {
        "objective": "none",
        "num_class": width,
        "learning_rate": 1 / _N_TREES,
        "num_leaves": 64,
        "min_data_in_leaf": 1,
        "min_data_in_bin": 1,
        "min_sum_hessian_in_leaf": _LEAF_ROWS,
        "lambda_l2": 1.0,
        "max_bin": 63,
        "bagging_freq": 1,
        "bagging_fraction": min(0.7, _MOST_DRAWN / len(train)),
        "feature_fraction_bynode": min(1.0, max(1.5, n_columns**0.5) / n_columns),
        "feature_pre_filter": False,
        "seed": seed % 2**31,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 1,
        "verbosity": -1,
    }
    data = lightgbm.Dataset(train.scaled, np.zeros(len(train)), params=settings)
    booster, weight = lightgbm.Booster(settings, data), train.loss.weight[:, None]
    for _ in range(_N_TREES):  # every tree starts from nothing, so their sum is a mean
        booster.update(fobj=lambda *_: (-weight * response, weight.repeat(width, axis=1)))
    forest = Forest.from_lightgbm(booster)
    return Done(Finished(forest, rows.loss.response_link, forest.predict(rows.scaled[is_held])))


def plain(train: TrainingSet, rng: Rng) -> Network:
    """The map that learns nothing, for when every column tells a little."""
    return Network.of_matrix(np.eye(len(train.columns), dtype=np.float32))


KINDS = (
    Kind("Cox", cox_regression, "scaled"),
    Kind("forest", random_forest, "scaled"),
    Kind("plain", partial(learn_kriging, plain), "scaled", True),
    kinds.TREES,
    kinds.NETWORK,
    kinds.UNTESTED,
    # A metric that is learned by gradient descent needs thousands of censored times to pay.
    *(
        kind._replace(suits=lambda settings, loss: not settings.is_small)
        for kind in kinds.METRICS
        if kind.name == "columnwise"
    ),
)
