"""What patients held out of the fit say about one treatment."""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from nearwise._benefit.study import Study
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

LEVEL = 0.05  # of the test, and outside each interval
N_STEPS, N_SUBGROUPS = 20, 4
_FIGURES = (
    *("n_treated", "n_control", "mean_treated", "mean_control", "plain_difference", "average"),
    *("p_value", "thin_overlap", "outcome_if_none", "outcome_if_all", "outcome_if_chosen"),
    *("share_chosen", "gain_over_none", "gain_over_all"),
)


@stored("interval-estimate")
@dataclass(frozen=True)
class Estimate:
    """A value, its standard error and its 95% interval."""

    value: Annotated[float, "value"]
    error: Annotated[float, "error"]
    lower: Annotated[float, "lower"]
    upper: Annotated[float, "upper"]

    def __str__(self) -> str:
        return f"{number(self.value, '+')} ({number(self.lower, '+')} to {number(self.upper, '+')})"


@stored("evidence")
@dataclass(frozen=True)
class Evidence:
    """One treatment against the control. Each patient is judged by a model of the other folds.

    Effects are in the outcome's units, treated minus control. A gain is an effect whose sign is
    turned so that more is better.

    Attributes
    ----------
    treated, control : the two arms' values
    n_treated, n_control : int
    mean_treated, mean_control : float
        The arms' plain mean outcomes, whose difference is ``plain_difference``.
    average : Estimate
        The doubly robust average effect, over all the study's patients.
    p_value : float
        Against an effect that is the same for all. ``varies`` is whether it is below 0.05, or below
        0.05 shared among several treatments.
    outcome_if_none, outcome_if_all, outcome_if_chosen : float
        The mean outcome on treating nobody, everybody, or the ``share_chosen`` expected to gain.
    gain_over_none, gain_over_all : Estimate
        Of treating those expected to gain.
    uplift : list of Estimate
        The gain a patient from treating the best 0%, 5%, ... 100%. See ``uplift_frame``.
    subgroups : list of Estimate
        The effect in each quarter of the patients, greatest expected gain first. Empty unless the
        effect varies. See ``subgroup_frame``.
    profiles : dict of str to array of shape (n_subgroups,)
        Each quarter's mean in the encoded columns that the effect depends on most.
    thin_overlap : float
        The share of patients who are unlike nearly everyone in one of the two arms.
    """

    treated: Annotated[Any, "treated"]
    control: Annotated[Any, "control"]
    n_treated: Annotated[int, "n_treated"]
    n_control: Annotated[int, "n_control"]
    mean_treated: Annotated[float, "mean_treated"]
    mean_control: Annotated[float, "mean_control"]
    average: Annotated[Estimate, "average"]
    p_value: Annotated[float, "p_value"]
    varies: Annotated[bool, "varies"]
    outcome_if_none: Annotated[float, "outcome_if_none"]
    outcome_if_all: Annotated[float, "outcome_if_all"]
    outcome_if_chosen: Annotated[float, "outcome_if_chosen"]
    share_chosen: Annotated[float, "share_chosen"]
    gain_over_none: Annotated[Estimate, "gain_over_none"]
    gain_over_all: Annotated[Estimate, "gain_over_all"]
    uplift: Annotated[list[Estimate], "uplift"]
    subgroups: Annotated[list[Estimate], "subgroups"]
    profiles: Annotated[dict[str, Array], "profiles"]
    thin_overlap: Annotated[float, "thin_overlap"]

    @property
    def plain_difference(self) -> float:
        return self.mean_treated - self.mean_control

    def to_frame(self) -> pd.DataFrame:
        """Every figure, in the columns treated, control, measure, value, lower and upper."""
        figures = {name: getattr(self, name) for name in _FIGURES}
        figures |= {f"uplift_{100 * at // N_STEPS}": e for at, e in enumerate(self.uplift)}
        figures |= {f"quarter_{at}": e for at, e in enumerate(self.subgroups, 1)}
        rows = [
            (name, e.value, e.lower, e.upper)
            if isinstance(e, Estimate)
            else (name, e, np.nan, np.nan)
            for name, e in figures.items()
        ]
        columns = ["treated", "control", "measure", "value", "lower", "upper"]
        return pd.DataFrame([(self.treated, self.control, *row) for row in rows], columns=columns)

    def uplift_frame(self) -> pd.DataFrame:
        """The columns share_treated, gain, lower, upper, and at_random: a blind choice's gain."""
        share = np.linspace(0, 1, len(self.uplift))
        frame = pd.DataFrame({"share_treated": share, **_columns("gain", self.uplift)})
        return frame.assign(at_random=share * self.uplift[-1].value)

    def subgroup_frame(self) -> pd.DataFrame:
        """The columns quarter, effect, lower and upper, then "mean NAME" for each profile."""
        quarters = np.arange(len(self.subgroups)) + 1
        means = {f"mean {name}": values for name, values in self.profiles.items()}
        return pd.DataFrame({"quarter": quarters, **_columns("effect", self.subgroups), **means})


class HeldOut(NamedTuple):
    """Each patient's figures for one treatment, in the outcome's units."""

    folds: Array  # (n,)
    estimates: Array  # (n,) of the effect, by the other folds
    outcomes: Array  # (2, n) doubly robust, under the control and the treatment
    scores: Array  # (n,) noisy measures of the effect
    precision: Array  # (n,) their weights


def weigh_evidence(
    study: Study, arm: int, held: HeldOut, sign: int, columns: dict[str, Array], thin: Array
) -> Evidence:
    """``sign`` is 1 if a higher outcome is better, else -1; ``columns`` describe the subgroups."""
    treated, control, weight = study.arm == arm, study.arm == 0, study.weight
    freedom = min(len(np.unique(study.groups[rows])) for rows in (treated, control)) - 1

    def mean(values: Array, rows: Array | bool = True) -> Estimate:
        return _mean(values, weight * rows, study.groups, freedom)

    effects = held.outcomes[1] - held.outcomes[0]
    gains, chosen = sign * effects, sign * held.estimates > 0
    p_value = _test_variation(held, study.groups, freedom)
    varies = p_value < LEVEL / (len(study.arms) - 1)
    rank = _rank_in_fold(-sign * held.estimates, held.folds, weight)
    quarters = [(rank * N_SUBGROUPS).astype(int) == q for q in range(N_SUBGROUPS * varies)]
    quarters = [rows for rows in quarters if rows.any()]
    return Evidence(
        treated=study.arms[arm],
        control=study.arms[0],
        n_treated=int(treated.sum()),
        n_control=int(control.sum()),
        mean_treated=mean(study.y, treated).value,
        mean_control=mean(study.y, control).value,
        average=mean(effects),
        p_value=p_value,
        varies=varies,
        outcome_if_none=mean(held.outcomes[0]).value,
        outcome_if_all=mean(held.outcomes[1]).value,
        outcome_if_chosen=mean(held.outcomes[0] + chosen * effects).value,
        share_chosen=mean(chosen).value,
        gain_over_none=mean(gains * chosen),
        gain_over_all=mean(-gains * ~chosen),
        uplift=[mean(gains * (rank < step / N_STEPS)) for step in range(N_STEPS + 1)],
        subgroups=[mean(effects, rows) for rows in quarters],
        profiles={
            name: np.array([mean(values, rows).value for rows in quarters])
            for name, values in columns.items()
            if varies
        },
        thin_overlap=mean(thin).value,
    )


def _mean(values: Array, weight: Array, groups: Array, freedom: int) -> Estimate:
    """A weighted mean, whose error takes each group as one independent patient."""
    share = weight / weight.sum()
    value = float(share @ values)
    error = float(np.linalg.norm(np.bincount(groups, share * (values - value))))
    half_width = float(stdtrit(freedom, 1 - LEVEL / 2)) * error
    return Estimate(value, error, value - half_width, value + half_width)


def _test_variation(held: HeldOut, groups: Array, freedom: int) -> float:
    """The one-sided p-value of the covariance of the estimates with the scores they did not see."""

    def centred(values: Array) -> Array:
        # Fold by fold: a high mean in one fold raises the estimates of every other.
        sums, totals = (np.bincount(held.folds, held.precision * v) for v in (values, 1))
        return np.asarray(values - (sums / np.maximum(totals, 1e-300))[held.folds])

    estimates, scores = centred(held.estimates), centred(held.scores)
    rounding = 1e-5 * np.abs(held.scores[held.precision > 0]).mean()
    if min(np.abs(v[held.precision > 0]).max() for v in (estimates, scores)) <= rounding:
        return 1.0
    parts = np.bincount(groups, held.precision * estimates * scores)
    # Two patients of different folds each help to estimate the other, so their chance agreement
    # counts twice. That at most doubles the variance.
    return float(stdtr(freedom, -parts.sum() / np.sqrt(2 * parts @ parts)))


def _rank_in_fold(values: Array, folds: Array, weight: Array) -> Array:
    """The share of its fold's weight that comes before each row, between 0 and 1."""
    ranks = np.empty(len(values))
    # Ties are broken by a scramble, since a table is often sorted by arm or outcome.
    scramble = np.arange(len(values)) * 0.6180339887 % 1
    for fold in np.unique(folds):
        rows = np.flatnonzero(folds == fold)
        rows = rows[np.lexsort((scramble[rows], values[rows]))]
        ranks[rows] = (np.cumsum(weight[rows]) - weight[rows] / 2) / weight[rows].sum()
    return np.minimum(ranks, 1 - 1e-12)


def _columns(name: str, estimates: list[Estimate]) -> dict[str, Array]:
    table = np.array([(e.value, e.lower, e.upper) for e in estimates]).reshape(-1, 3)
    return dict(zip((name, "lower", "upper"), table.T, strict=True))


def number(value: float, sign: str = "") -> str:
    """Three digits, and no exponent for a large number."""
    return f"{value + 0.0:{sign},.0f}" if abs(value) >= 100 else f"{value + 0.0:{sign}.3g}"
