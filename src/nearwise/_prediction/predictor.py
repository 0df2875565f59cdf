"""What the classifier and the regressor share: cases, a rule over them, and explanations."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from nearwise._cases.finder import CaseFinder
from nearwise._cases.imputation import Imputed
from nearwise._cases.store import CaseStore
from nearwise._columns.encoder import Encoded
from nearwise._metrics.influence import by_input_column
from nearwise._metrics.maps import Map
from nearwise._prediction import columns_behind, tables
from nearwise._prediction.drift import carrying_date, warn_of_drift
from nearwise._prediction.explainer import Explainer
from nearwise._prediction.explanation import Explanation
from nearwise._prediction.out_of_fold import OutOfFold, listener
from nearwise._prediction.rules.base import Queries, Rule
from nearwise._prediction.rules.blend import Blend
from nearwise._prediction.rules.kriging import Kriging, chosen_kernels
from nearwise._prediction.rules.mean_distance import MeanDistance
from nearwise._prediction.rules.repeats import Repeats
from nearwise._prediction.rules.vote import Vote
from nearwise._prediction.scorers.training import train_scorers
from nearwise._prediction.shapley import Shapley
from nearwise._search.index import check_search
from nearwise._supervision.comparisons import Comparisons
from nearwise._supervision.judgements import check_weights
from nearwise._supervision.pairs import Pairs
from nearwise._supervision.splits import held_out_splits
from nearwise._supervision.supervision import Supervision
from nearwise._supervision.targets import Numbers, Target
from nearwise._utils import parallel
from nearwise._utils.blocks import slices
from nearwise._utils.checks import check_choice, check_count, make_rng
from nearwise._utils.messages import progress, quietly, warn
from nearwise._utils.state import fresh_fit, whole_update
from nearwise._utils.types import Array, Matrix, Rng, Table

_SCORED_AT_ONCE = 2**16


class Predictor(CaseFinder):
    """Predicts by a rule over the labelled training rows."""

    rule: str
    n_neighbors: int | None
    rule_: Annotated[Rule, "rule"]
    n_neighbors_: Annotated[int, "n_neighbors?"]
    _rules: ClassVar[tuple[str, ...]]

    def _read_target(self, y: Any, n_rows: int) -> Target:
        """Read y as a kind of target that this predictor takes."""
        raise NotImplementedError

    def _calibrate(self, tested: Array, scores: Array, kept: Supervision) -> None:
        """Learn from the scores of cases that were held out. ``kept`` is of all the cases."""
        raise NotImplementedError

    def _calibrated(self, scores: Array) -> Array:
        """Scores as the answers that a user gets."""
        return scores

    def _needs_calibration(self) -> bool:
        return True

    @fresh_fit
    def fit(
        self,
        X: Table,
        y: Any,
        sample_weight: Any = None,
        *,
        pairs: Pairs | None = None,
        comparisons: Comparisons | None = None,
        groups: Any = None,
        dates: Any = None,
        ids: Any = None,
        show: Any = None,
    ) -> Self:
        """Learn the metric, and keep the rows that have a target as cases.

        Parameters
        ----------
        X : frame, array or sparse matrix of shape (n_rows, n_columns)
            Text, dates and gaps are fine.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            A missing value marks a row that is no case. Positions still count it.
        sample_weight : array-like of shape (n_rows,), optional
        pairs, comparisons : Pairs and Comparisons, optional
            More supervision for the metric.
        groups : array-like of shape (n_rows,), optional
            Rows that belong together, such as one patient's. No internal split parts them.
        dates : array-like of shape (n_rows,), optional
            When each row was recorded, as any values that sort. Probabilities and intervals are
            then calibrated on later rows than those learned from.
        ids : array-like of shape (n_rows,), optional
            Each row's name in ``similar_cases`` and in explanations.
        show : frame of n_rows rows, optional
            Further columns to keep for ``similar_cases``. Nothing is learned from them.

        Returns
        -------
        self
        """
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        check_choice("rule", self.rule, self._rules)
        check_count("n_neighbors", self.n_neighbors, optional=True)
        if self.n_neighbors is not None and self.rule not in ("auto", "vote"):
            raise ValueError(f"n_neighbors is for a vote. Leave it out with rule={self.rule!r}.")
        check_search(self.search)
        rng = make_rng(self.random_state)
        encoded = self._fit_encoder(X, y)
        n_rows = encoded.shape[0]
        target, records = self._read_target(y, n_rows), self._records(X, n_rows, ids, show, dates)
        supervision = Supervision.read(
            n_rows,
            target,
            pairs=pairs,
            comparisons=comparisons,
            sample_weight=sample_weight,
            groups=groups,
            dates=dates,
        )
        given_weight = supervision.weight
        supervision = supervision.with_copies(encoded).steadied()
        if isinstance(target, Numbers):
            target = target.steadied(np.asarray(supervision.values))
        if (self.n_neighbors or 0) > (n_cases := len(supervision.labelled())):
            raise ValueError(
                f"n_neighbors={self.n_neighbors} is more than the cases: n_samples={n_cases}."
            )
        # Added cases are weighed in the units of this fit's weights.
        given = np.ones(1) if sample_weight is None else np.asarray(sample_weight, dtype=float)
        with parallel.one_blas_thread():
            teach = partial(self.encoder_.supervised, X, encoded)
            table = self._supervise(X, encoded, supervision, rng)
            self._fit_metric(table, supervision, rng)
            cases, self.rule_, held_out = self._fit_rule(
                self.map_, table, target, supervision, groups, rng
            )
            unit, kept = float(given[given > 0].mean()), supervision.take(cases.positions)
            if given_weight is not None and supervision.weight is not None:  # if they were capped
                lightest = np.where(given_weight > 0, given_weight, np.inf).argmin()
                unit *= float(given_weight[lightest] / supervision.weight[lightest])
            self._keep(replace(cases, records=records, weight_unit=unit), rng, kept.units)
            if isinstance(self.rule_, Vote):
                self.n_neighbors_ = self.rule_.n_neighbors
            if self._needs_calibration():
                if held_out is None or dates is not None:
                    refitted = self._refitted_scores(table, teach, target, supervision, rng)
                    held_out = refitted if held_out is None or len(refitted[0]) else held_out
                self._calibrate(*held_out, kept)
                if (heard := listener.get()) is not None and len(held_out[0]):
                    answers = self._calibrated(held_out[1])
                    heard.append(OutOfFold(cases.positions[held_out[0]], answers))
            self._erase(np.flatnonzero(given == 0))
            if dates is None and (name := carrying_date(self)):
                warn_of_drift(name)
        return self

    @whole_update
    def add_cases(
        self,
        X: Table,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        dates: Any = None,
        ids: Any = None,
        show: Any = None,
        replace: bool = False,
    ) -> Self:
        """Add cases without learning the metric again. Their positions follow the others'.

        Parameters
        ----------
        X : table of shape (n_new, n_columns)
        y : array-like of shape (n_new,) or (n_new, n_targets)
        sample_weight, groups, dates, ids : array-like of shape (n_new,), optional
        show : frame of n_new rows, optional
            As for ``fit``.
        replace : bool, default=False
            Remove the older rows that have one of these IDs, as ``remove_cases`` does.

        Returns
        -------
        self
        """
        encoded = self._encode(X)
        n_rows = encoded.shape[0]
        target, weight = self.cases_.outcomes.read_more(y, n_rows), np.ones(n_rows)
        if sample_weight is not None:
            weight = check_weights("sample_weight", sample_weight, n_rows) / self.cases_.weight_unit
        is_case = target.is_labelled & (weight > 0)
        self._add(
            X, encoded, target, weight, is_case, groups=groups, dates=dates, ids=ids, show=show
        )
        self._admit(encoded[is_case])
        self._settle_added(weight, ids, replace)
        return self

    def predict_table(
        self,
        X: Table,
        *,
        coverage: float | None = None,
        far: bool = False,
        threshold: tuple[Any, float] | None = None,
        false_alarm_rate: float | None = None,
    ) -> pd.DataFrame:
        """The predictions as the command writes them.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        coverage : float, optional
            For numbers: add the columns lower and upper, of intervals with this coverage.
        far : bool, default=False
            Add the columns far and far_score: see ``is_far``.
        threshold : (class, float), optional
            For classes: predict this class where its probability is at least so high, and only
            there.
        false_alarm_rate : float, optional
            For ``far``.

        Returns
        -------
        DataFrame
            prediction and, for classes, probability_CLASS. With several targets each name ends in
            a target's.
        """
        return tables.predictions(self, X, coverage, far, threshold, false_alarm_rate)

    def explain_table(
        self,
        X: Table,
        n_cases: int = 5,
        *,
        ids: Any = None,
        threshold: tuple[Any, float] | None = None,
        of_class: Any = None,
        columns: bool = False,
    ) -> pd.DataFrame:
        """The cases behind each prediction, as the command writes them.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        n_cases : int, default=5
        ids : array-like of shape (n_rows,), optional
            The rows' IDs. By default their positions.
        threshold : (class, float), optional
            As for ``predict_table``.
        of_class : optional
            Explain the score of this class, whichever is predicted.
        columns : bool, default=False
            List the columns' contributions in place of the cases.

        Returns
        -------
        DataFrame
            A line for each row and case: query_id, prediction, rank, neighbor_id, outcome,
            distance, near_in, weight, contribution, rest, baseline, score, n_half and half_outcome,
            as in ``Explanation``. With ``columns``, a line for each row and column, largest first:
            query_id, prediction, column, value, contribution, baseline and score. Of classes, the
            figures are for the predicted one.
        """
        if columns:
            return tables.column_parts(self, X, ids, threshold, of_class)
        return tables.explanations(self, X, n_cases, ids, threshold, of_class)

    def explain(self, X: Table, n_cases: int | None = 5) -> Explanation:
        """The cases behind each row's score: their weights, and the columns that make them near.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        n_cases : int or None, default=5
            None lists every case that has a weight.

        Returns
        -------
        Explanation
        """
        check_count("n_cases", n_cases, optional=True)
        encoded, gaps = self._read(X)
        explainer = Explainer(self.cases_, self.rule_, self._queries(encoded), self.encoder_)
        # Copied, since they are read later, and may be the caller's own array.
        by_column = partial(self._shapley.contributions, encoded.copy(), gaps)
        return explainer.explain(
            X, n_cases, self._imputed(encoded, gaps), self._column_effects, by_column
        )

    @property
    def feature_importances_(self) -> Array:
        """Each input column's share in moving the score: (n_columns,), summing to 1."""
        effects, encoder = self._column_effects, self.encoder_
        sample = self._sample()[: max(16, 2**18 // self.cases_.rows.shape[1])]
        effects = columns_behind.score_effects(
            self._encoded_scores, sample, encoder.source, effects
        )
        return by_input_column(effects, encoder.columns, list(encoder.column_types))

    def _fit_rule(
        self,
        metric: Map,
        table: Encoded,
        target: Target,
        supervision: Supervision,
        groups: Any,
        rng: Rng,
    ) -> tuple[CaseStore, Rule, tuple[Array, Array] | None]:
        """The cases under a metric, the rule, and any held-out cases and scores that come free."""
        positions, encoded = supervision.labelled(), table.training
        rows = encoded if len(positions) == encoded.shape[0] else encoded[positions]
        views = metric.views(rows, self.n_jobs)
        points = as_new = metric.join(views, rows)
        if table.cross_fitted is not None:  # a case is found where ``transform`` puts it
            as_new = metric.embed(table.rows[positions], self.n_jobs)
        kept = supervision.take(positions)
        known = {"target": target.take(positions), "weight": kept.weight}
        cases = self._new_store(table.rows, positions, as_new, groups, rng, **known)
        if self.rule == "mean_distance":
            return cases, MeanDistance(), None
        if self.n_neighbors or self.rule == "vote":
            k = self.n_neighbors
            return cases, Vote(k) if k else Vote.chosen(cases, kept.units, rng, self.n_jobs), None
        progress(f"Weighing {len(positions):,} cases")
        kernels = list(metric.kernels or chosen_kernels(cases, points, kept.units))
        spared, folds = (
            table.is_spared(positions),
            metric.validation or [positions[:0]] * len(views),
        )
        masks = [spared & np.isin(positions, fold) for fold in folds]
        kriging, tested, scores = Kriging.fit(cases, views, kernels, masks, kept.units, self.n_jobs)
        rule: Rule = kriging
        if not len(tested):
            return cases, rule, None
        if self.rule == "auto":
            truth = cases.outcomes.coded(tested)
            left = float(np.square(scores - truth).mean() / (truth.var(axis=0).mean() + 1e-300))
            if scored := train_scorers(
                table, supervision, positions[tested], left, rng, self.n_jobs
            ):
                rule, tested, scores = Blend.fit(cases, kriging, tested, scores, scored)
        if kept.copies is not None and kept.groups is None:
            rule = Repeats.around(rule, cases, tested, scores)
        return cases, rule, (tested, scores)

    def _refitted_scores(
        self,
        table: Encoded,
        teach: Callable[[Supervision, Rng], Encoded],
        target: Target,
        supervision: Supervision,
        rng: Rng,
    ) -> tuple[Array, Array]:
        """Cases, and their scores by a metric and a rule that were fitted without them.

        ``teach`` makes again any columns of the table that were learned from the target.
        """
        tested, scores = [np.empty(0, dtype=np.intp)], [np.empty((0, target.n_outputs))]
        count = int(np.clip(1500 // len(self.cases_), 1, 5))
        if supervision.dates is not None:  # spans differ far more than random folds do
            count = 3 if len(self.cases_) <= 20_000 else 1
        is_taught = table.cross_fitted is not None
        for rest, fold in held_out_splits(supervision, count, rng):
            known = supervision.take(rest)
            try:
                with quietly():
                    if is_taught:
                        table = teach(supervision.only(rest), rng)
                    rows = table.take(rest)
                    metric = self._learn_metric(rows, known, rng)[1]
                    cases, rule, _ = self._fit_rule(
                        metric, rows, target.take(rest), known, known.groups, rng
                    )
            except ValueError as error:
                warn(
                    "The metric could not be learned again without some rows, so probabilities and "
                    f"intervals rest on fewer held-out cases, or none. It said: {error}"
                )
                continue
            tested.append(np.searchsorted(self.positions_, fold))
            scores.append(rule.scores(cases, Queries(table.rows[fold], metric, self.n_jobs)))
        return np.concatenate(tested), np.concatenate(scores)

    @cached_property
    def _shapley(self) -> Shapley:
        parts = self.cases_, self.rule_, self.map_, self.encoder_
        return Shapley.of(*parts, self._column_effects, self.n_jobs)

    def _admit(self, added: Matrix) -> None:
        """Let the rule know of the store's last cases, which have these rows."""
        self.rule_ = self.rule_.extended(self.cases_, self._queries(added))

    def _forget(self, before: CaseStore, is_kept: Array) -> None:
        self.rule_ = self.rule_.reduced(self.cases_, is_kept, self.n_jobs)

    def _queries(self, encoded: Matrix) -> Queries:
        return Queries(encoded, self.map_, self.n_jobs)

    def _imputed(self, encoded: Matrix, gaps: dict[int, Array]) -> Iterator[Imputed]:
        if gaps and hasattr(self, "imputer_"):
            yield from self.imputer_.impute(encoded, gaps, self.cases_, self.encoder_)

    def _answers(self, X: Table, of_scores: Callable[[Array], Array]) -> Array:
        """A function of each row's score, averaged over likely values where it has a new gap."""
        encoded, gaps = self._read(X)
        answers = of_scores(self._shared_scores(encoded))
        for part in self._imputed(encoded, gaps):
            answers[part.rows] = part.draws(of_scores(self._shared_scores(part.completed))).mean(1)
        return answers

    def _shared_scores(self, encoded: Matrix) -> Array:
        return parallel.map_rows(self._encoded_scores, encoded, self.n_jobs)

    def _encoded_scores(self, encoded: Matrix) -> Array:
        blocks = slices(encoded.shape[0], _SCORED_AT_ONCE)
        with parallel.one_blas_thread():
            return np.concatenate(
                [self.rule_.scores(self.cases_, self._queries(encoded[b])) for b in blocks]
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
