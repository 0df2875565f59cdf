"""A nucleus's contributions, and the paper's form of model: a ``MetricRegressor`` over them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
import pandas as pd

from nearwise._prediction.regressor import MetricRegressor
from nearwise._utils.blocks import slices
from nearwise._utils.messages import quietly
from nearwise._utils.schema import stored
from nearwise._utils.types import Array
from nearwise.shifts._boosting import ONE_SIGMA
from nearwise.shifts._conformers import Conformers, averaged
from nearwise.shifts._contributions import Contributions, Fit, fit_contributions
from nearwise.shifts._terms import ShiftFeatures, TermBlocks
from nearwise.shifts._training import LEAST_CASES, MeasuredShifts

_RESIDUES_AT_ONCE = 2048
_LEAST_GROUPS = 5  # with fewer, holding one out would leave too little to calibrate on


def fit_cases(
    ensemble: Conformers,
    cases: MeasuredShifts,
    nucleus: str,
    n_jobs: int | None,
    terms_of: Callable[[ShiftFeatures], TermBlocks] = ShiftFeatures.terms,
) -> Fit:
    """The contributions to the cases' secondary shifts."""
    stretches = slices(len(cases.residue), _RESIDUES_AT_ONCE)
    parts = (ensemble.features(cases.residue[rows], nucleus) for rows in stretches)
    terms = (averaged(terms_of(features), mean) for features, mean in parts)
    y = cases.secondary
    return fit_contributions(terms, y, cases.weight, cases.chain, cases.family, n_jobs)


@stored("nucleus-shifts")
@dataclass
class NucleusShifts:
    nucleus: Annotated[str, "nucleus"]
    # By residue type; the regressor predicts the difference from them
    means: Annotated[Array, "means: float[20]"]
    contributions: Annotated[Contributions, "contributions"]
    regressor: Annotated[MetricRegressor, "regressor"]
    offset_spread: Annotated[float, "offset_spread"]  # of the training proteins' mean errors
    residue: Annotated[Array, "residue: int[n]"]  # positions in the predictor's residues
    kind: Annotated[Array, "kind: int[n]"]
    shift: Annotated[Array, "shift: float[n]"]
    rows: Annotated[Array, "rows: float[n, _]"]  # computed as a query's are

    @classmethod
    def fit(
        cls, ensemble: Conformers, cases: MeasuredShifts, nucleus: str, regressor: MetricRegressor
    ) -> Self:
        fit = fit_cases(ensemble, cases, nucleus, regressor.n_jobs)
        features, mean = ensemble.features(cases.residue, nucleus)
        description = mean(features.description())
        enough = (own for own in (cases.family, cases.chain) if len(set(own)) >= _LEAST_GROUPS)
        # Contributions that had seen a case would earn more trust than they deserve on a new one.
        blind, seen = (_row(own, description) for own in (fit.held_out, fit.in_sample))
        with quietly():
            regressor.fit(blind, fit.target, cases.weight, groups=next(enough, None))
        fitted = fit.contributions, regressor, fit.offset_spread
        return cls(nucleus, cases.means, *fitted, cases.residue, cases.kind, cases.shift, seen)

    def predict(self, ensemble: Conformers, residues: Array, _links: object) -> tuple[Array, Array]:
        """Each residue's secondary shift and its uncertainty."""
        rows = self._rows(ensemble, residues)
        low, high = self.regressor.predict_interval(rows, ONE_SIGMA).T
        # The prediction is its interval's centre, which spares scoring the rows twice.
        shifts = (low + high) / 2 if np.isfinite(high).all() else self.regressor.predict(rows)
        return shifts, (high - low) / 2

    def search_space(self, ensemble: Conformers, residues: Array) -> tuple[Array, Self, Array]:
        """The residues' points under the metric, the cases, and their points."""
        queries = self.regressor.transform(self._rows(ensemble, residues))
        return np.asarray(queries), self, np.asarray(self.regressor.transform(self.rows))

    def _rows(self, ensemble: Conformers, residues: Array) -> Array:
        features, mean = ensemble.features(residues, self.nucleus)
        return mean(_row(self.contributions.of(features.terms()), features.description()))


def _row(contributions: Array, description: Array) -> Array:
    total = contributions.sum(axis=1, keepdims=True)
    return np.hstack([total, contributions, description], dtype=np.float32)


@stored("glycine-splitting")
@dataclass
class GlycineSplitting:
    """The gap between glycine's two α hydrogens.

    Few entries assign them stereospecifically, so HA2 is by convention the larger shift.
    """

    mean: Annotated[float, "mean"]
    error: Annotated[float, "error"]
    contributions: Annotated[Contributions | None, "contributions"]

    @classmethod
    def fit(cls, ensemble: Conformers, gaps: MeasuredShifts, n_jobs: int | None) -> Self:
        mean = float(gaps.shift.mean()) if len(gaps.shift) else 0.0
        if len(gaps.shift) < LEAST_CASES:
            return cls(mean, mean, None)
        fit = fit_cases(ensemble, gaps, "HA", n_jobs, ShiftFeatures.splitting)
        return cls(mean, float(np.std(gaps.secondary - fit.held_out[:, 0])), fit.contributions)

    def predict(self, ensemble: Conformers) -> pd.Series:
        """By residue, for each sound glycine."""
        residues = ensemble.residues.query("res_name == 'GLY' and fault == ''").index
        if self.contributions is None or residues.empty:
            return pd.Series(self.mean, residues)
        features, mean = ensemble.features(residues.to_numpy(), "HA")
        gaps = self.mean + mean(self.contributions.of(features.splitting())[:, 0])
        return pd.Series(gaps, residues)
