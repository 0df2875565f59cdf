"""A nucleus's contributions, and the paper's form of model: a ``MetricRegressor`` over them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from scipy.stats import median_abs_deviation

from nearwise._prediction.regressor import MetricRegressor
from nearwise._search.exact import ExactSearch
from nearwise._utils.blocks import slices
from nearwise._utils.messages import quietly
from nearwise._utils.schema import stored
from nearwise._utils.types import Array
from nearwise.shifts._boosting import ONE_SIGMA
from nearwise.shifts._chemistry import NAMES
from nearwise.shifts._conformers import Conformers, averaged
from nearwise.shifts._contributions import Contributions, Fit, fit_contributions
from nearwise.shifts._terms import ShiftFeatures, TermBlocks
from nearwise.shifts._training import MeasuredShifts

LEAST_CASES = 20
_RESIDUES_AT_ONCE = 2048
_LEAST_GROUPS = 5  # with fewer, holding one out would leave too little to calibrate on


def type_means(cases: MeasuredShifts) -> Array:
    """(20,): the mean shift of each residue type, or NaN if it has no case."""
    means = pd.Series(cases.shift).groupby(cases.kind).mean()
    return means.reindex(range(len(NAMES))).to_numpy(copy=True)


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
    secondary = cases.shift - type_means(cases)[cases.kind]
    return fit_contributions(terms, secondary, cases.weight, cases.chain, cases.family, n_jobs)


def offset_spread(offsets: Array, chain: Array) -> float:
    """How far the training chains' offsets stray."""
    return float(median_abs_deviation(offsets[np.unique(chain)], scale="normal"))


def nearest_of_type(
    ensemble: Conformers,
    residues: Array,
    queries: Array,
    cases: Any,
    points_of: Callable[[Array], Array],
    count: int,
) -> pd.DataFrame:
    """By residue, its nearest cases: rank, distance, and their position and shift_ppm.

    ``cases`` has the arrays residue, kind and shift.
    """
    kinds, parts = ensemble.residues["kind"].to_numpy()[residues], []
    for kind in np.unique(kinds):
        theirs, ours = np.flatnonzero(cases.kind == kind), kinds == kind
        search = ExactSearch(points_of(theirs))
        distance, found = search.nearest(queries[ours], min(count, len(theirs)))
        query, rank = np.indices(found.shape).reshape(2, -1)
        columns = {
            "rank": rank + 1,
            "distance": distance.ravel(),
            "position": cases.residue[theirs[found.ravel()]],
            "shift_ppm": cases.shift[theirs[found.ravel()]],
        }
        parts.append(pd.DataFrame(columns, residues[ours][query]))
    return pd.concat(parts)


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
        cls, ensemble: Conformers, cases: MeasuredShifts, nucleus: str, **settings: Any
    ) -> Self:
        fit = fit_cases(ensemble, cases, nucleus, settings["n_jobs"])
        features, mean = ensemble.features(cases.residue, nucleus)
        description = mean(features.description())
        groups = next(
            (g for g in (cases.family, cases.chain) if len(set(g)) >= _LEAST_GROUPS), None
        )
        # Contributions that had seen a case would earn more trust than they deserve on a new one.
        with quietly():
            regressor = MetricRegressor(**settings).fit(
                _row(fit.held_out, description), fit.target, cases.weight, groups=groups
            )
        return cls(
            nucleus,
            type_means(cases),
            fit.contributions,
            regressor,
            offset_spread(fit.offsets, cases.chain),
            cases.residue,
            cases.kind,
            cases.shift,
            _row(fit.in_sample, description),
        )

    def predict(
        self, ensemble: Conformers, residues: Array, _links: object = None
    ) -> tuple[Array, Array]:
        """Each residue's shift and uncertainty, averaged over its models."""
        features, mean = ensemble.features(residues, self.nucleus)
        rows = self._rows(features)
        low, high = self.regressor.predict_interval(rows, ONE_SIGMA).T
        # The prediction is its interval's centre, which spares scoring the rows twice.
        shifts = (low + high) / 2 if np.isfinite(high).all() else self.regressor.predict(rows)
        means = self.means[ensemble.residues["kind"].to_numpy()[residues]]
        return means + mean(shifts), mean((high - low) / 2)

    def similar(self, ensemble: Conformers, residues: Array, count: int) -> pd.DataFrame:
        """Each residue's nearest cases of its own type, as ``nearest_of_type`` gives them."""
        features, mean = ensemble.features(residues, self.nucleus)
        queries = np.asarray(self.regressor.transform(mean(self._rows(features))))

        def points_of(cases: Array) -> Array:
            return np.asarray(self.regressor.transform(self.rows[cases]))

        return nearest_of_type(ensemble, residues, queries, self, points_of, count)

    def _rows(self, features: ShiftFeatures) -> Array:
        return _row(self.contributions.of(features.terms()), features.description())


def _row(contributions: Array, description: Array) -> Array:
    return np.column_stack([contributions.sum(axis=1), contributions, description]).astype(
        np.float32
    )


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
    def fit(cls, ensemble: Conformers, cases: MeasuredShifts, n_jobs: int | None) -> Self:
        cases = cases.take(np.flatnonzero(np.isfinite(cases.gap)))
        mean = float(cases.gap.mean()) if len(cases.gap) else 0.0
        if len(cases.gap) < LEAST_CASES:
            return cls(mean, mean, None)
        features, over_models = ensemble.features(cases.residue, "HA")
        terms, y = averaged(features.splitting(), over_models), cases.gap - mean
        fit = fit_contributions([terms], y, cases.weight, cases.chain, cases.family, n_jobs)
        return cls(mean, float(np.std(y - fit.held_out[:, 0])), fit.contributions)

    def predict(self, ensemble: Conformers, residues: Array) -> Array:
        if self.contributions is None or not len(residues):
            return np.full(len(residues), self.mean)
        features, mean = ensemble.features(residues, "HA")
        return self.mean + mean(self.contributions.of(features.splitting())[:, 0])
