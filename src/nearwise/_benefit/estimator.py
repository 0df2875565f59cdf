"""The estimator of each patient's gain from a treatment."""

from functools import partial
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags, _safe_indexing
from sklearn.utils.validation import check_is_fitted

from nearwise._benefit.analysis import fit_endpoint, net_benefit
from nearwise._benefit.design import Design, Scaler, Support
from nearwise._benefit.endpoints import Endpoint, NetBenefit
from nearwise._benefit.evidence import Evidence
from nearwise._benefit.finder import ArmFinder
from nearwise._benefit.metric import JoinedMetric
from nearwise._benefit.outcomes import (
    NET,
    Outcome,
    Protocol,
    read_net_benefit,
    read_outcomes,
    refuse_parted_times,
)
from nearwise._benefit.similar import ArmOutcomes, sentences
from nearwise._benefit.study import read_study
from nearwise._benefit.wording import describe
from nearwise._cases.cohort import Cohort
from nearwise._cases.profiles import with_unreadable
from nearwise._cases.records import checked_ids
from nearwise._cases.similar import warn_of_too_few
from nearwise._columns.encoder import Encoded, column_options
from nearwise._columns.inputs import as_table
from nearwise._columns.repeated_ids import find_group, has_repeats
from nearwise._metrics.influence import by_input_column
from nearwise._utils.checks import check_choice, check_count, check_number, make_rng
from nearwise._utils.messages import either
from nearwise._utils.parallel import one_blas_thread
from nearwise._utils.schema import stored
from nearwise._utils.state import fresh_fit
from nearwise._utils.types import Array, Rng, Seed, Table


@stored("BenefitEstimator")
class BenefitEstimator(ArmFinder):
    """Estimates each patient's effect of a treatment, from patients who respond alike.

    Two cross-fitted sparse regressions estimate the effect. A metric is made of them in which near
    patients have like effects, and kriging in it corrects them. If held-out patients give no
    evidence that the effect varies, everyone gets the doubly robust average effect.

    With several outcomes, ``better``, ``event``, ``censored``, ``horizon`` and ``outcome_weights``
    each take a dict by the outcome's name. All but ``censored`` take a list in their order too.

    Parameters
    ----------
    metric : learner, optional
        By default, one made for this job from sparse first estimates of the effect. Any other
        learner is fitted to those estimates, and then its distances alone decide.
    better : {"higher", "lower"}, optional
        Which outcome is the good one. It decides who gains, and never an effect's sign. By default
        higher, unless the outcome is named a death or a relapse. A censored outcome is survival.
    treated, control : optional
        Values of ``treatment``. Two arms need one of them, unless they are 0/1, False/True or
        no/yes. Several treatments need ``control``; with ``treated`` too, the rest are left out.
    event : optional
        The outcome that counts as 1, or the status that is the event, where they are other values
        than 0/1, False/True or no/yes. Of more than two statuses, the others compete with it.
    censored : optional
        The status that is censoring, as for ``MetricSurvival``.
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
    cohort_size_ : int
        How many patients of each arm a cohort has by default.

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

    control_: Annotated[Any, "control"]
    treatments_: Annotated[list[Any], "treatments"]
    design_: Annotated[str, "design"]  # "randomized", or the propensities "known" or "estimated"
    endpoints_: Annotated[list[Endpoint], "endpoints"]
    net_: Annotated[NetBenefit | None, "net"]
    _importances: Annotated[Array, "feature_importances: float[_]"]
    _scaler: Annotated[Scaler, "scaler"]
    _support: Annotated[Support, "support"]

    def __init__(
        self,
        metric: Any = None,
        *,
        better: Any = None,
        treated: Any = None,
        control: Any = None,
        event: Any = None,
        censored: Any = None,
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
        self.censored = censored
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
            that are copies. By default the group is an ID that repeats, in ``ids`` or in X. A
            site's ID is the group only if its patients share their arm.
        ids : array-like of shape (n_rows,), optional
            Each patient's name in ``predict_table``.

        Returns
        -------
        self
        """
        check_choice("randomized", self.randomized, (False, True))
        table, rng = as_table(X)[0], make_rng(self.random_state)
        n_rows, said = table.shape[0], self.get_params(deep=False)
        outcomes = read_outcomes(y, n_rows, said)
        net = read_net_benefit(self.outcome_weights, outcomes)
        repeats = ids is not None and has_repeats(checked_ids(ids, n_rows))
        groups = ids if repeats and groups is None else groups
        column, groups, options = find_group(table, None, groups, column_options(self), treatment)
        refuse_parted_times(outcomes, table, options)
        known = np.any([own.is_known for own in outcomes], axis=0)
        study = read_study(known, treatment, propensity, sample_weight, groups, said)
        outcomes = [own.of_study(study) for own in outcomes]
        self.control_, *self.treatments_ = study.arms
        self.design_ = "randomized" if self.randomized else "estimated"
        self.design_ = self.design_ if propensity is None else "known"
        # The encoder sees these rows alone, so that it keeps no category or median of the others.
        cells = np.vstack([(own.values, own.time) for own in outcomes]).T
        kept = X if len(cells) == n_rows else _safe_indexing(table, study.rows)
        encoded = self._fit_encoder(kept, pd.DataFrame(cells).dropna(axis=1, how="all"), options)
        records = self._records(X, n_rows, ids, None)
        self._note_group(column, groups)
        with one_blas_thread():
            design = Design(Encoded(encoded, self.encoder_), study, cells, rng, self.n_jobs)
            self._analyse(design, [own.take(design.order) for own in outcomes], net, rng)
        study = design.study.take(design.order.argsort())
        seen, times = np.transpose([(own.seen, own.time) for own in outcomes], (1, 2, 0))
        target = ArmOutcomes(seen, times, study.arm, study.arms, [own.name for own in outcomes])
        self._keep_patients(encoded, study, groups, records, rng, target=target)
        return self

    def _analyse(
        self, design: Design, outcomes: list[Outcome], net: Protocol | None, rng: Rng
    ) -> None:
        if self.randomized:
            design.check_balance()
        self._scaler, self._support = design.scaler, Support.fit(design)
        learner = None if self.metric is None else partial(self._learn_metric, rng=rng)
        fits = [fit_endpoint(design, own, len(outcomes) + bool(net), learner) for own in outcomes]
        endpoints, metrics, held_out = map(list, zip(*fits, strict=True))
        self.endpoints_, self.net_ = endpoints, net_benefit(held_out, net) if net else None
        self.metric_, self.map_ = metrics[0], endpoints[0].map
        if len(outcomes) > 1:
            self.metric_ = dict(zip(self.outcomes_, metrics, strict=False))
            self.map_ = JoinedMetric([own.map for own in endpoints])
        encoder, shares = self.encoder_, np.zeros(len(design.names))
        for own, held in zip(endpoints, held_out, strict=True):  # each outcome counts the same
            part = np.dot([e.varies for e in own.evidence], [one.importances for one in held])
            shares += part / (part.sum() or 1.0)
        sums = np.bincount(encoder.source, shares)
        self._importances = by_input_column(sums, encoder.columns, list(encoder.column_types))

    @property
    def outcomes_(self) -> list[str]:
        """The outcomes' names, then "net" if they have weights."""
        return [own.name for own in self.endpoints_] + [NET] * (self.net_ is not None)

    @property
    def feature_importances_(self) -> Array:
        """Each input column's share of the variation in the effect: (n_columns,)."""
        return self._importances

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
        return self._squeezed(self._estimates(X)[..., 0])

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
        return self._squeezed(self._estimates(X, coverage)[..., 1:])

    def recommend(self, X: Table) -> Array:
        """The arm with the best expected outcome or net benefit, be it the control.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)

        Returns
        -------
        array of shape (n_rows,)
        """
        effects = self._estimates(X)[..., 0]
        if not self._can_choose():
            raise ValueError("To choose an arm by several outcomes, fit with outcome_weights=.")
        return self._best_arm(effects)

    def cohort(
        self,
        X: Table,
        n_cases: int | None = None,
        coverage: float = 0.9,
        *,
        show: Any = (),
        **filters: Any,
    ) -> Cohort:
        """The nearest patients of each arm, and what became of them.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        n_cases : int, optional
            From each arm. By default ``cohort_size_``.
        coverage : float, default=0.9
        show, **filters
            As for ``similar_cases``: ids, groups, same, before, among and emphasize.

        Returns
        -------
        Cohort
            Its summary has a line for each row, outcome and arm. ``predicted`` is the outcome
            that is expected under the arm. A censored outcome is survival.
        """
        check_number("coverage", coverage, 0, 1, strict=True)
        check_count("n_cases", count := self.cohort_size_ if n_cases is None else n_cases)
        if count > self._smallest_arm:
            raise ValueError(
                f"A cohort of {count:,} from each arm is more than the {self._smallest_arm:,} "
                f"patients of the smallest. Give a smaller {either('n_cases', '-k')}."
            )
        similar, Z = self._similar(X, count, False, **filters), self._scaler(self._encode(X))
        warn_of_too_few(similar.found, count * len(similar.arms))
        effects = self._estimates(X)[..., 0]
        expected = [own.expected(Z, effects[..., at]) for at, own in enumerate(self.endpoints_)]
        summary = similar.summary(self.endpoints_, expected, coverage)
        in_words = partial(sentences, self.endpoints_, len(Z))
        found = self._cohort(X, similar.found, show, summary, in_words)
        found.cases["rank"] = (found.cases["rank"] - 1) % count + 1
        return found

    def predict_table(
        self,
        X: Table,
        n_cases: int = 5,
        *,
        coverage: float = 0.95,
        names: Any = None,
        ids: Any = None,
        groups: Any = None,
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
        ids, groups, training
            As for ``explain``.

        Returns
        -------
        DataFrame with n_rows rows
            The columns effect, lower, upper, verdict ("helped", "harmed" or "unclear", by the
            interval), similar_treated and outcome_treated (their mean), then similar_control,
            outcome_control, recommended and caution. Those of an outcome or a treatment repeat if
            there are several, ending in _OUTCOME and _TREATMENT. If some cell cannot be used, the
            column unreadable names each row's such columns.
        """
        estimates, records = self._estimates(X, coverage), self.cases_.records
        names = np.asarray(records.names(np.arange(records.n_rows)) if names is None else names)
        if names.shape != (records.n_rows,):
            raise ValueError("names must hold one name for each row of the table given to fit.")
        similar = self._similar(X, n_cases, training, ids=ids, groups=groups)
        gains, means = estimates[..., 1:] * self._signs()[:, None], similar.mean_outcomes()
        verdicts = np.select([gains.min(3) > 0, gains.max(3) < 0], ["helped", "harmed"], "unclear")
        of = {name: f"_{name}" * (len(self.outcomes_) > 1) for name in self.outcomes_}

        def patients(arm: int, role: str) -> dict[str, Any]:
            fates = {f"outcome_{role}{of[name]}": mean[:, arm] for name, mean in means.items()}
            return {f"similar_{role}": similar.names(arm, names)} | fates

        columns: dict[str, Any] = {}
        for t, treatment in enumerate(self.treatments_):
            own: dict[str, Any] = {}
            for at, ending in enumerate(of.values()):
                heads = (head + ending for head in ("effect", "lower", "upper", "verdict"))
                own |= dict(zip(heads, [*estimates[:, t, at].T, verdicts[:, t, at]], strict=True))
            own |= patients(t + 1, "treated")
            ending = f"_{treatment}" * (len(self.treatments_) > 1)
            columns |= {key + ending: cells for key, cells in own.items()}
        columns |= patients(0, "control")
        if self._can_choose():
            columns["recommended"] = self._best_arm(estimates[..., 0])
        columns["caution"] = self._support.cautions(self._scaler(self._encode(X)))
        table = pd.DataFrame(columns, index=X.index if isinstance(X, pd.DataFrame) else None)
        return with_unreadable(table, self.encoder_, X)

    def summary(self) -> str:
        """The evidence in words.

        Returns
        -------
        str
            With the arms, the better direction, the cautions and the assumptions.
        """
        check_is_fitted(self, "endpoints_")
        rows = "patients" if self.cases_.n_people == len(self.cases_) else "rows"
        return describe(list(self.evidence_.values()), self.design_, rows)

    def _estimates(self, X: Table, coverage: float | None = None) -> Array:
        """``Endpoint.estimate`` for each of ``outcomes_``, which are the third axis."""
        if coverage is not None:
            check_number("coverage", coverage, 0, 1, strict=True)
        encoded = self._encode(X)
        Z = self._scaler(encoded)
        parts = [
            own.estimate(Z, own.map.embed(encoded, self.n_jobs), coverage)
            for own in self.endpoints_
        ]
        return np.stack(parts if self.net_ is None else [*parts, self.net_.estimate(parts)], axis=2)

    def _signs(self) -> Array:
        """What turns an effect on each of ``outcomes_`` into a gain."""
        return np.array([own.protocol.sign for own in self.endpoints_] + [1] * bool(self.net_))

    def _can_choose(self) -> bool:
        return len(self.endpoints_) == 1 or self.net_ is not None

    def _best_arm(self, effects: Array) -> Array:
        gains = np.column_stack([np.zeros(len(effects)), self._signs()[-1] * effects[:, :, -1]])
        return np.asarray(pd.Index([self.control_, *self.treatments_]))[gains.argmax(axis=1)]

    def _squeezed(self, values: Array) -> Array:
        return values.squeeze(tuple(axis for axis in (1, 2) if values.shape[axis] == 1))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
