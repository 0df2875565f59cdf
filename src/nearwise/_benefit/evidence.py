"""What patients held out of the fit say about one treatment."""

from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from nearwise._benefit.design import lacks_overlap, leading
from nearwise._benefit.intervals import LEVEL, Estimate
from nearwise._benefit.outcomes import Protocol
from nearwise._benefit.scores import Scores
from nearwise._utils.blocks import dense
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

N_STEPS = 20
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
    protocol: Annotated[Protocol, "protocol"] = field(repr=False)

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
        values = {name: _ends(own) for name, own in figures.items()}
        frame = pd.DataFrame(values, ["value", "lower", "upper"]).T.reset_index(names="measure")
        frame.insert(0, "control", self.control)
        frame.insert(0, "treated", self.treated)
        return frame if self.outcome is None else frame.assign(outcome=self.outcome)

    def uplift_frame(self) -> pd.DataFrame:
        """The uplift curve.

        Returns
        -------
        DataFrame of shape (21, 5)
            The columns share_treated, gain, lower, upper, and at_random: a blind choice's gain.
        """
        share = np.linspace(0, 1, len(self.uplift))
        frame = pd.DataFrame(map(_ends, self.uplift), columns=["gain", "lower", "upper"])
        frame.insert(0, "share_treated", share)
        return frame.assign(at_random=share * self.uplift[-1].value)

    def subgroup_frame(self) -> pd.DataFrame:
        """The effect in each quarter of the ranking.

        Returns
        -------
        DataFrame with n_subgroups rows
            The columns quarter, effect, lower and upper, then "mean NAME" for each profile.
        """
        frame = pd.DataFrame(map(_ends, self.subgroups), columns=["effect", "lower", "upper"])
        frame.insert(0, "quarter", frame.index + 1)
        return frame.join(pd.DataFrame(self.profiles).add_prefix("mean "))


class CrossFitted(NamedTuple):
    """What the evidence on one treatment and one outcome is made of."""

    scores: Scores
    estimates: Array  # (n,) of the effect
    means: Array  # (n_arms,) with no regard to the columns
    importances: Array  # (n_encoded,) the variance of the effects that each carries

    @classmethod
    def weighted_sum(cls, parts: list[Self], factors: Array) -> Self:
        """Of a sum of outcomes."""
        scores, estimates, means, importances = map(list, zip(*parts, strict=True))
        sums = factors @ estimates, factors @ means, factors**2 @ importances
        return cls(Scores.weighted_sum(scores, factors), *sums)


def weigh_evidence(held: CrossFitted, protocol: Protocol, name: str, n_outcomes: int) -> Evidence:
    """On the outcome of this name, which shares the level of its tests with the others."""
    scores, design, study = held.scores, held.scores.design, held.scores.design.study
    weight, folds, sign = study.weight, design.folds, protocol.sign

    def mean(values: Array, rows: Array | bool = True) -> float:
        return float(np.average(values, weights=weight * rows))

    def mean_outcome(treated: Array | bool) -> float:
        value = mean(np.where(treated, scores.outcomes[1], scores.outcomes[0]))
        return float(np.clip(value, *scores.bounds or (-np.inf, np.inf)))

    p_value, n_tests = scores.test_variation(held.estimates), n_outcomes * (len(study.arms) - 1)
    chosen, varies = sign * held.estimates > 0, p_value < LEVEL / n_tests
    # The share of its fold's weight that comes before each row. Ties stay in their random order.
    order = np.argsort(-sign * held.estimates, kind="stable")
    before = pd.Series(weight[order], order).groupby(folds[order]).cumsum().sort_index().to_numpy()
    rank = np.minimum((before - weight / 2) / np.bincount(folds, weight)[folds], 1 - 1e-12)
    quarters = [rank * 4 // 1 == at for at in np.unique(rank * 4 // 1) if varies]
    profiles = {}
    for at in leading(held.importances) if varies else ():
        cells = dense(design.encoded[:, [at]]).ravel()
        profiles[design.names[at]] = np.array([mean(cells, rows) for rows in quarters])
    return Evidence(
        treated=study.arms[scores.arm],
        control=study.arms[0],
        n_treated=int(np.count_nonzero(scores.inverses[1])),
        n_control=int(np.count_nonzero(scores.inverses[0])),
        mean_treated=float(held.means[scores.arm]),
        mean_control=float(held.means[0]),
        average=scores.mean_effect(),
        p_value=p_value,
        varies=varies,
        outcome_if_none=mean_outcome(False),
        outcome_if_all=mean_outcome(True),
        outcome_if_chosen=mean_outcome(chosen),
        share_chosen=mean(chosen),
        gain_over_none=scores.mean_effect(sign * chosen),
        gain_over_all=scores.mean_effect(-sign * ~chosen),
        uplift=[scores.mean_effect(sign * (rank < step / N_STEPS)) for step in range(N_STEPS + 1)],
        subgroups=[scores.mean_effect(rows=rows) for rows in quarters],
        profiles=profiles,
        thin_overlap=mean(lacks_overlap(design.propensity, study.shares)[:, scores.arm - 1]),
        outcome=name if n_outcomes > 1 else None,
        n_tests=n_tests,
        protocol=protocol,
    )


def _ends(figure: Estimate | float) -> tuple[float, float, float]:
    """The value, and its interval if it has one."""
    if isinstance(figure, Estimate):
        return figure.value, figure.lower, figure.upper
    return figure, np.nan, np.nan
