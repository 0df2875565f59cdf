"""The estimator of each patient's gain from a treatment."""

from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearwise._benefit.endpoints import Endpoint, NetBenefit
from nearwise._benefit.evidence import Evidence
from nearwise._benefit.fitting import StudyModel
from nearwise._benefit.outcomes import read_outcomes
from nearwise._benefit.rows import ids_of, some_rows
from nearwise._benefit.similar import SimilarPatients
from nearwise._benefit.study import read_study
from nearwise._benefit.table import result_columns
from nearwise._benefit.targets import (
    NET,
    read_outcome_weights,
    split_outcomes,
    target_columns,
    warn_of_parted_times,
)
from nearwise._benefit.wording import describe
from nearwise._cases.records import Records
from nearwise._columns.inputs import as_table
from nearwise._utils.checks import check_choice, check_count, check_number, make_rng
from nearwise._utils.schema import stored
from nearwise._utils.state import fresh_fit
from nearwise._utils.types import Array, Seed, Table


@stored("BenefitEstimator")
class BenefitEstimator(StudyModel):
    """Estimates each patient's effect of a treatment, from patients who respond alike.

    Each patient gets a doubly robust score of their effect, from models of the other patients. A
    metric is learned in which near patients have like effects, and the scores are kriged in it. If
    held-out patients give no evidence that the effect varies, everyone gets the average effect.

    With several outcomes, ``better``, ``event``, ``horizon`` and ``outcome_weights`` each take a
    dict by the outcome's name, or a list in the outcomes' order.

    Parameters
    ----------
    metric : learner, optional
        By default, one made for this job from sparse first estimates of the effect. Any other
        learner is fitted to those estimates, and then its distances alone decide.
    better : {"higher", "lower"}, default="higher"
        Which outcome is the good one. It decides who gains, and never an effect's sign. A censored
        outcome is survival, so higher is better unless the event is a good one.
    treated, control : optional
        Values of ``treatment``. Two arms need one of them, unless they are 0/1, False/True or
        no/yes. Several treatments need ``control``; with ``treated`` too, the rest are left out.
    event : optional
        The outcome that counts as 1, or the status that is the event, where they are other values
        than 0/1, False/True or no/yes.
    horizon : float, optional
        For a censored outcome, the time to which survival is counted. By default the median time.
    outcome_weights : dict or list, optional
        What a gain of one unit in each outcome is worth. Adds the outcome "net", their weighted
        sum.
    randomized : bool, default=False
        Whether every patient had the same chances of each arm. If not, and ``fit`` is given no
        ``propensity``, the chances are estimated from the columns.
    categorical, free_text, ignore : lists of column names or positions, optional
        Columns to read as categories, to read as free text, and to leave out.
    pretrained : str or path, optional
        A model of the hub, or a folder, that encodes the free text in place of n-grams.
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional

    Attributes
    ----------
    control_, treatments_ : the control's value, and a list of the other arms'
    outcomes_ : list of str
        The outcomes' names, then "net" if they have weights.
    evidence_ : dict of treatment, or with several outcomes of (treatment, outcome), to Evidence
        The average effect, the test of variation, the uplift curve and the value of choosing.
    feature_importances_ : array of shape (n_columns,)
        Each input column's share of the variation in the first estimates; zeros if none is shown.
    metric_ : the fitted metric, or with several outcomes a dict of each one's

    Examples
    --------
    >>> import numpy as np
    >>> import nearwise as nw
    >>> rng = np.random.default_rng(0)
    >>> X, drug = rng.normal(size=(300, 2)), rng.integers(2, size=300)
    >>> pain, nausea = rng.normal(size=(2, 300)) + [-4 * drug * (X[:, 0] > 0), drug]
    >>> weights = {"pain": 1, "nausea": 2}
    >>> model = nw.BenefitEstimator(better="lower", outcome_weights=weights, random_state=0)
    >>> model = model.fit(X, {"pain": pain, "nausea": nausea}, treatment=drug)
    >>> model.evidence_[1, "pain"].verdict, model.evidence_[1, "nausea"].verdict
    ('helps', 'harms')
    >>> model.recommend([[1, 0], [-1, 0]]).tolist()
    [1, 0]
    """

    records_: Annotated[Records, "records"]

    def __init__(
        self,
        metric: Any = None,
        *,
        better: Any = "higher",
        treated: Any = None,
        control: Any = None,
        event: Any = None,
        horizon: Any = None,
        outcome_weights: Any = None,
        randomized: bool = False,
        categorical: Any = None,
        free_text: Any = None,
        pretrained: Any = None,
        ignore: Any = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.metric = metric
        self.better = better
        self.treated = treated
        self.control = control
        self.event = event
        self.horizon = horizon
        self.outcome_weights = outcome_weights
        self.randomized = randomized
        self.categorical = categorical
        self.free_text = free_text
        self.pretrained = pretrained
        self.ignore = ignore
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fresh_fit
    def fit(
        self,
        X: Table,
        y: Any,
        *,
        treatment: Any = None,
        propensity: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        ids: Any = None,
    ) -> Self:
        """Learn from what each patient's outcomes were in their own arm.

        A row with no outcome, or of weight 0, leaves nothing in the model.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Only what was known before treatment.
        y : array-like of shape (n_rows,) or (n_rows, n_outcomes), or a dict of outcomes
            Binary or numeric. A censored outcome is scikit-survival's array, or the columns
            ``event`` and ``time``. Beside other columns, those two are the outcome "survival".
        treatment : array-like of shape (n_rows,)
        propensity : number or array-like of shape (n_rows,), optional
            The known chance of treatment. For several treatments, a dict or frame of one for each.
        sample_weight, groups : array-like of shape (n_rows,), optional
            Rows of one group share a fold, and count as one patient in every interval. So do rows
            that are copies.
        ids : array-like of shape (n_rows,), optional
            Each patient's name in ``predict_table``.

        Returns
        -------
        self
        """
        check_choice("randomized", self.randomized, (False, True))
        n_rows = as_table(X)[0].shape[0]
        given = split_outcomes(y, n_rows)
        warn_of_parted_times(given, X)
        weights = read_outcome_weights(self.outcome_weights, list(given))
        known = np.any([cells.known for cells in given.values()], axis=0)
        told = {"propensity": propensity, "sample_weight": sample_weight, "groups": groups}
        study = read_study(known, treatment, treated=self.treated, control=self.control, **told)
        said = {"better": self.better, "event": self.event, "horizon": self.horizon}
        outcomes = dict(zip(given, read_outcomes(given, study, **said), strict=True))
        self.records_ = Records.of(n_rows, ids_of(ids, study.rows, n_rows))
        self.design_ = "randomized" if self.randomized else "estimated"
        self.design_ = self.design_ if propensity is None else "known"
        try:
            encoded = self._fit_encoder(some_rows(X, study.rows), target_columns(given, study.rows))
        except ValueError:
            if not isinstance(X, pd.DataFrame):  # with no labels, only the whole can name a row
                self._fit_encoder(X)
            raise
        self._fit_study(encoded, study, outcomes, weights, n_rows, make_rng(self.random_state))
        return self

    @property
    def outcomes_(self) -> list[str]:
        """The outcomes' names, then "net" if they have weights."""
        return [own.name for own in self.endpoints_] + [NET] * (self.net_ is not None)

    @property
    def evidence_(self) -> dict[Any, Evidence]:
        """What the study shows of each treatment, or of each (treatment, outcome)."""
        parts: list[Endpoint | NetBenefit] = [*self.endpoints_, *filter(None, [self.net_])]
        every = (part.evidence[t] for t in range(len(self.treatments_)) for part in parts)
        return {e.treated if e.outcome is None else (e.treated, e.outcome): e for e in every}

    def predict(self, X: Table) -> Array:
        """The effect: treated minus control.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)

        Returns
        -------
        array of shape (n_rows, n_treatments, n_outcomes)
            In the order of ``treatments_`` and ``outcomes_``, without the axis of which there is
            only one. So one treatment and one outcome give (n_rows,).
        """
        return self._squeezed(self._effects_at(*self._place(X)))

    def predict_interval(self, X: Table, coverage: float = 0.95) -> Array:
        """An interval for the mean effect among patients with these columns.

        One patient's own effect can lie far outside it.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        coverage : float, default=0.95

        Returns
        -------
        array of shape (n_rows, n_treatments, n_outcomes, 2)
            Lower and upper, without the axes that ``predict`` leaves out.
        """
        return self._squeezed(self._estimates_at(*self._place(X), coverage)[1])

    def recommend(self, X: Table) -> Array:
        """The arm with the best expected outcome or net benefit, be it the control.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)

        Returns
        -------
        array of shape (n_rows,)
        """
        effects = self._effects_at(*self._place(X))
        if not self._can_choose():
            raise ValueError("To choose an arm by several outcomes, fit with outcome_weights=.")
        return self._best_arm(effects)

    def explain(self, X: Table, n_cases: int = 5, *, training: bool = False) -> SimilarPatients:
        """The nearest patients of each arm, whose scores count most in each estimate.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        n_cases : int, default=5
        training : bool, default=False
            Whether X is the table given to ``fit``. No row is then shown its own group or copies.

        Returns
        -------
        SimilarPatients
        """
        return self._similar(self._place(X)[1], n_cases, training)

    def predict_table(
        self,
        X: Table,
        n_cases: int = 5,
        *,
        coverage: float = 0.95,
        names: Any = None,
        training: bool = False,
    ) -> pd.DataFrame:
        """All that is known of each row, as the command writes it.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        n_cases : int, default=5
            How many similar patients of each arm to name.
        coverage : float, default=0.95
        names : array-like of shape (n_training_rows,), optional
            A name for each training row, in place of its ID.
        training : bool, default=False
            As for ``explain``.

        Returns
        -------
        DataFrame with n_rows rows
            The columns effect, lower, upper, verdict ("helped", "harmed" or "unclear", by the
            interval), similar_treated and outcome_treated (their mean), then similar_control,
            outcome_control, recommended and caution. Those of an outcome or a treatment repeat if
            there are several, ending in _OUTCOME and _TREATMENT.
        """
        Z, points = self._place(X)
        effects, intervals = self._estimates_at(Z, points, coverage)
        if names is None:
            names = self.records_.names(np.arange(self.records_.n_rows))
        if np.shape(names := np.asarray(names)) != (self.patients_.n_table_rows,):
            raise ValueError("names must hold one name for each row of the table given to fit.")
        similar = self._similar(points, n_cases, training)
        columns = result_columns(self._signs(), effects, intervals, similar, names)
        if self._can_choose():
            columns["recommended"] = self._best_arm(effects)
        columns["caution"] = self._support.cautions(Z)
        return pd.DataFrame(columns, index=X.index if isinstance(X, pd.DataFrame) else None)

    def summary(self) -> str:
        """The evidence in words.

        Returns
        -------
        str
            With the arms, the better direction, the cautions and the assumptions.
        """
        check_is_fitted(self, "endpoints_")
        return describe(self.endpoints_, self.net_, self.design_)

    def _estimates_at(self, Z: Array, points: list[Array], coverage: float) -> tuple[Array, Array]:
        check_number("coverage", coverage, 0, 1, strict=True)
        effects = self._effects_at(Z, points)
        return effects, self._intervals_at(Z, points, effects, coverage)

    def _similar(self, points: list[Array], n_cases: int, training: bool) -> SimilarPatients:
        check_count("n_cases", n_cases)
        arms, names = [self.control_, *self.treatments_], [own.name for own in self.endpoints_]
        return self.patients_.nearest(
            np.hstack(points), arms, names, n_cases, training, self.n_jobs
        )

    def _signs(self) -> dict[str, int]:
        signs = {own.name: own.protocol.sign for own in self.endpoints_}
        return signs if self.net_ is None else signs | {NET: 1}

    def _can_choose(self) -> bool:
        return len(self.endpoints_) == 1 or self.net_ is not None

    def _best_arm(self, effects: Array) -> Array:
        sign = self._signs()[self.outcomes_[-1]]
        gains = np.column_stack([np.zeros(len(effects)), sign * effects[:, :, -1]])
        return np.asarray(pd.Index([self.control_, *self.treatments_]))[gains.argmax(axis=1)]

    def _squeezed(self, values: Array) -> Array:
        return values.squeeze(tuple(axis for axis in (1, 2) if values.shape[axis] == 1))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
