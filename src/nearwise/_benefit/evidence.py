"""What patients held out of the fit say about one treatment."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd

from nearwise._benefit.held_out import HeldOut
from nearwise._benefit.intervals import LEVEL, Estimate
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

N_STEPS, N_SUBGROUPS = 20, 4
_FIGURES = (
    *("n_treated", "n_control", "mean_treated", "mean_control", "plain_difference", "average"),
    *("p_value", "thin_overlap", "outcome_if_none", "outcome_if_all", "outcome_if_chosen"),
    *("share_chosen", "gain_over_none", "gain_over_all"),
)


@stored("evidence")
@dataclass(frozen=True)
class Evidence:
    """One treatment against the control. Each patient is judged by a model of the other folds.

    Effects are in the outcome's units, treated minus control. A gain is an effect whose sign is
    turned so that more is better.

    Attributes
    ----------
    treated, control : the two arms' values
    outcome : str or None
        Which outcome this is about, if there are several.
    n_treated, n_control : int
    mean_treated, mean_control : float
        The arms' plain mean outcomes, whose difference is ``plain_difference``. For a censored
        outcome they are Kaplan-Meier's.
    average : Estimate
        The doubly robust average effect, over all the study's patients.
    p_value : float
        Against an effect that is the same for all. ``varies`` is whether it is below 0.05, or below
        0.05 shared among the ``n_tests`` pairs of a treatment and an outcome.
    verdict : str
        "helps" or "harms" on average, at that same level. "may help" or "may harm" if only the
        95% interval excludes zero, and otherwise "unclear".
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
    outcome: Annotated[str | None, "outcome"]
    n_tests: Annotated[int, "n_tests"]

    @property
    def verdict(self) -> str:
        gain = self.uplift[-1]
        if gain.lower <= 0 <= gain.upper:
            return "unclear"
        lower, upper = gain.interval(1 - LEVEL / self.n_tests)
        verb = "help" if gain.value > 0 else "harm"
        return f"may {verb}" if lower <= 0 <= upper else f"{verb}s"

    @property
    def plain_difference(self) -> float:
        return self.mean_treated - self.mean_control

    def to_frame(self) -> pd.DataFrame:
        """Every figure, one to a row.

        Returns
        -------
        DataFrame
            The columns treated, control, measure, value, lower, upper and, if there are several,
            outcome.
        """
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
        frame = pd.DataFrame([(self.treated, self.control, *row) for row in rows], columns=columns)
        return frame if self.outcome is None else frame.assign(outcome=self.outcome)

    def uplift_frame(self) -> pd.DataFrame:
        """The uplift curve.

        Returns
        -------
        DataFrame of shape (21, 5)
            The columns share_treated, gain, lower, upper, and at_random: a blind choice's gain.
        """
        share = np.linspace(0, 1, len(self.uplift))
        frame = pd.DataFrame({"share_treated": share, **_columns("gain", self.uplift)})
        return frame.assign(at_random=share * self.uplift[-1].value)

    def subgroup_frame(self) -> pd.DataFrame:
        """The effect in each quarter of the ranking.

        Returns
        -------
        DataFrame with n_subgroups rows
            The columns quarter, effect, lower and upper, then "mean NAME" for each profile.
        """
        quarters = np.arange(len(self.subgroups)) + 1
        means = {f"mean {name}": values for name, values in self.profiles.items()}
        return pd.DataFrame({"quarter": quarters, **_columns("effect", self.subgroups), **means})


def weigh_evidence(
    held: HeldOut,
    arm: int,
    *,
    sign: int,
    plain: Array,
    columns: dict[str, Array],
    thin: Array,
    outcome: str | None,
    n_tests: int,
) -> Evidence:
    """``sign`` is 1 if a higher outcome is better, else -1, and ``plain`` each arm's plain mean.

    ``columns`` describe the subgroups.
    """
    study = held.study

    def mean(values: Array, rows: Array | bool = True) -> float:
        return float(np.average(values, weights=study.weight * rows))

    def mean_outcome(values: Array) -> float:
        return float(np.clip(mean(values), *held.bounds or (-np.inf, np.inf)))

    chosen, p_value = sign * held.estimates > 0, held.test_variation()
    varies = p_value < LEVEL / n_tests
    rank = _rank_in_fold(-sign * held.estimates, held.folds, study.weight)
    quarters = [(rank * N_SUBGROUPS).astype(int) == q for q in range(N_SUBGROUPS * varies)]
    quarters = [rows for rows in quarters if rows.any()]
    return Evidence(
        treated=study.arms[arm],
        control=study.arms[0],
        n_treated=int(np.count_nonzero(held.inverses[1])),
        n_control=int(np.count_nonzero(held.inverses[0])),
        mean_treated=float(plain[arm]),
        mean_control=float(plain[0]),
        average=held.mean_effect(),
        p_value=p_value,
        varies=varies,
        outcome_if_none=mean_outcome(held.outcomes[0]),
        outcome_if_all=mean_outcome(held.outcomes[1]),
        outcome_if_chosen=mean_outcome(held.outcomes[0] + chosen * held.effects),
        share_chosen=mean(chosen),
        gain_over_none=held.mean_effect(sign * chosen),
        gain_over_all=held.mean_effect(-sign * ~chosen),
        uplift=[held.mean_effect(sign * (rank < step / N_STEPS)) for step in range(N_STEPS + 1)],
        subgroups=[held.mean_effect(rows=rows) for rows in quarters],
        profiles={
            name: np.array([mean(values, rows) for rows in quarters])
            for name, values in columns.items()
            if varies
        },
        thin_overlap=mean(thin),
        outcome=outcome,
        n_tests=n_tests,
    )


def _rank_in_fold(values: Array, folds: Array, weight: Array) -> Array:
    """The share of its fold's weight that comes before each row, between 0 and 1."""
    ranks = np.empty(len(values))
    for fold in np.unique(folds):
        rows = np.flatnonzero(folds == fold)
        rows = rows[np.argsort(values[rows], kind="stable")]  # ties stay in their random order
        ranks[rows] = (np.cumsum(weight[rows]) - weight[rows] / 2) / weight[rows].sum()
    return np.minimum(ranks, 1 - 1e-12)


def _columns(name: str, estimates: list[Estimate]) -> dict[str, Array]:
    table = np.array([(e.value, e.lower, e.upper) for e in estimates]).reshape(-1, 3)
    return dict(zip((name, "lower", "upper"), table.T, strict=True))
