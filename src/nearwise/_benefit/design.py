"""What all the outcomes of a study share: its columns, folds and propensity scores."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from scipy.special import softmax

from nearwise._benefit.basis import make_basis
from nearwise._benefit.regression import SparseRegression, fit_regression
from nearwise._benefit.study import Study, shuffle
from nearwise._columns.encoder import Encoded
from nearwise._math.linalg import column_moments, reciprocal
from nearwise._supervision.splits import N_FOLDS, deal_folds
from nearwise._utils.blocks import dense
from nearwise._utils.messages import either, listing, warn
from nearwise._utils.parallel import run_threads, thread_count
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix, Rng

MAX_COLUMNS, MAX_CELLS = 5000, 200_000_000  # once encoded
MAX_LEARNING_ROWS = 30_000
SURVEY = slice(2000)  # the rows from which spreads and importances are judged
_MOST_LEARNING_CELLS = 6_000_000
_THREADED_ROWS = 4000  # smaller fits are mostly Python, where threads only get in the way


@stored("tail-scaler")
@dataclass(frozen=True)
class Scaler:
    """Standardises the encoded columns. Past 3 deviations they grow as a logarithm."""

    mean: Annotated[Array, "mean: float[n]"]
    scale: Annotated[Array, "scale: float[n]"]

    @classmethod
    def fit(cls, encoded: Matrix) -> Self:
        n_rows, n_columns = encoded.shape
        if n_columns > MAX_COLUMNS or n_rows * n_columns > MAX_CELLS:
            raise ValueError(
                f"The table has {n_rows:,} rows and {n_columns:,} encoded columns. The limits are "
                f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells: ignore some columns."
            )
        mean, spread = column_moments(encoded)
        return cls(mean, reciprocal(spread))

    def __call__(self, encoded: Matrix) -> Array:
        Z = dense(encoded)
        Z -= self.mean
        Z *= self.scale
        far = np.abs(Z) > 3
        Z[far] = np.sign(Z[far]) * (3 + np.log1p(np.abs(Z[far]) - 3))
        return Z


class Design:
    """A study's patients in a random ``order``, with their standardised columns Z."""

    def __init__(
        self, table: Encoded, study: Study, outcomes: Array, rng: Rng, n_jobs: int | None
    ) -> None:
        self.names, self.scaler = table.encoder.names, Scaler.fit(table.rows)
        Z = self.scaler(table.rows)
        study, self.order = shuffle(study, table.rows, Z, outcomes, rng)
        self.study, self.folds = study, deal_folds(study.groups, N_FOLDS, rng, study.arm)
        self.encoded = table.rows[self.order]
        self.Z = Z = Z[self.order]
        self.n_jobs = min(thread_count(n_jobs), len(Z) // _THREADED_ROWS + 1)
        self.most_rows = min(MAX_LEARNING_ROWS, _MOST_LEARNING_CELLS // Z.shape[1])
        # Knots come from the columns alone, so sharing them between folds leaks no outcome.
        self._bases = [make_basis(Z[:5000]), make_basis(with_arm(study.arm[:5000] > 0, Z[:5000]))]
        self.propensity = np.empty((len(Z), len(study.arms)))
        if study.propensity is not None:
            self.propensity = study.propensity
        else:
            for fold, models in enumerate(self.each_fold(self.propensity_models)):
                self.propensity[self.folds == fold] = propensities(models, Z[self.folds == fold])

    def each_fold(self, fit: Callable[[Array], Any]) -> list[Any]:
        """What ``fit`` gives for the mask of the rows outside each fold."""
        return run_threads(fit, [self.folds != fold for fold in range(N_FOLDS)], self.n_jobs)

    def samples(self, rows: Array) -> list[Array]:
        """For each treatment, the rows of a mask in its arm or the control's: a sample, if many."""
        control, *others = self.study.members
        return [np.flatnonzero(rows & (control | own))[: self.most_rows] for own in others]

    def regress(
        self, rows: Array, y: Array, weight: Array, dispersion: float = 1.0, **kind: Any
    ) -> SparseRegression:
        """``fit_regression`` for these rows. A group's rows count as far as their y differs."""
        Z, treated, y, weight = self.Z[rows], kind.get("treated", False), y[rows], weight[rows]
        Z = with_arm(self.study.arm[rows] > 0, Z) if treated else Z
        dispersion *= self.study.design_effect(rows, y, weight)
        basis, log_prior = self._bases[treated]
        return fit_regression(basis, log_prior, Z, y, weight, design_effect=dispersion, **kind)

    def check_balance(self) -> None:
        """Refuse a column that tells a trial's arms apart: adjusting for it hides the effect."""
        for rows in self.samples(self.study.arm >= 0):
            Z, arm = self.Z[rows] - self.Z[rows].mean(axis=0), self.study.arm[rows] > 0
            parts = (arm - arm.mean())[:, None] * Z * reciprocal(Z.std(axis=0) * arm.std())
            at = int(np.abs(correlations := parts.mean(axis=0)).argmax())
            error = np.linalg.norm(np.bincount(self.study.groups[rows], parts[:, at])) / len(rows)
            if abs(correlations[at]) > max(0.3, 5.5 * error):
                raise ValueError(
                    f"The arms differ in {self.names[at]!r} far more than randomized ones can. If "
                    f"it was measured after treatment, name it in {either('ignore=', '--ignore')}. "
                    f"If not, leave out {either('randomized=', '--randomized')} or name the groups."
                )

    def propensity_models(self, rows: Array) -> list[SparseRegression]:
        """Of each treatment's log odds against the control."""
        given, weight = 1.0 * (self.study.arm > 0), self.study.capped_weight
        return [self.regress(own, given, weight, binary=True) for own in self.samples(rows)]


@stored("support")
@dataclass(frozen=True)
class Support:
    """The patients for whom an estimate rests on data: in range, and found in every arm."""

    models: Annotated[list[SparseRegression], "models"]  # of propensity, if some lacked overlap
    shares: Annotated[Array, "shares: float[_]"]
    low: Annotated[Array, "low: float[n]"]
    high: Annotated[Array, "high: float[n]"]

    @classmethod
    def fit(cls, design: Design) -> Self:
        """Warn of each treatment whose arm and the control's hardly overlap."""
        Z, names, study = design.Z, design.names, design.study
        thin = lacks_overlap(design.propensity, study.shares)
        models = design.propensity_models(study.arm >= 0) if thin.any() else []
        for arm, model, share in zip(study.arms[1:], models, thin.mean(axis=0), strict=False):
            if share >= 0.02:
                warn(
                    f"The arms {str(arm)!r} and {str(study.arms[0])!r} do not overlap for "
                    f"{share:.0%} of the patients, who differ most in "
                    f"{listing(names[at] for at in leading(model.importances(Z[SURVEY])))}. Their "
                    "effects are extrapolated, and the average may be biased. Leave out such "
                    "patients, or any column that was measured after treatment."
                )
        return cls(models, study.shares, Z.min(axis=0) - 0.5, Z.max(axis=0) + 0.5)

    def cautions(self, Z: Array) -> Array:
        """Why not to trust each row's estimates, or "": (n_rows,)."""
        reasons = np.full(len(Z), "", dtype=object)
        if self.models:
            reasons[lacks_overlap(propensities(self.models, Z), self.shares).any(1)] = "no overlap"
        reasons[((self.low > Z) | (self.high < Z)).any(axis=1)] = "out of range"
        return reasons


def propensities(models: list[SparseRegression], Z: Array) -> Array:
    """The probability of being in each arm: (n_rows, n_arms)."""
    return np.asarray(softmax([np.zeros(len(Z)), *(model(Z) for model in models)], axis=0)).T


def lacks_overlap(propensity: Array, shares: Array) -> Array:
    """Whether patients like each are rare in a treatment's arm or the control's: (n, n_treatments).

    Rare is a propensity below 5%, or below a fifth of the arm's share if the arm is itself small.
    """
    rare = propensity < np.minimum(0.05, shares / 5)
    return np.asarray(rare[:, :1] | rare[:, 1:])


def leading(importances: Array) -> Array:
    """The positions of the few columns that matter most."""
    order = np.argsort(-importances, kind="stable")[:4]
    return order[importances[order] > 0.05 * importances.max()]


def with_arm(treated: Array | float, Z: Array) -> Array:
    """Z with a first column that says who is treated."""
    return np.column_stack([np.broadcast_to(treated, len(Z)), Z])
