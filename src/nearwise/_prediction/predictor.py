"""What every predictor shares: its fit, its answers, and their cohorts."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearwise._cases.cohort import Cohort
from nearwise._cases.finder import CaseFinder
from nearwise._cases.imputation import Imputed
from nearwise._cases.similar import Found
from nearwise._cases.store import CaseStore
from nearwise._cases.wording import by_query, opening, plural_noun
from nearwise._columns.encoder import column_options
from nearwise._columns.repeated_ids import find_group
from nearwise._ensemble import kinds
from nearwise._ensemble.ensemble import Scorer
from nearwise._ensemble.losses import Loss, loss_of
from nearwise._ensemble.training_set import Kind
from nearwise._metrics.influence import by_input_column
from nearwise._metrics.table_estimator import roles_of
from nearwise._prediction import columns_behind, explainer, tables
from nearwise._prediction.dataset import TrainingData, weight_unit
from nearwise._prediction.drift import carrying_date, warn_of_drift
from nearwise._prediction.explanation import Explanation
from nearwise._prediction.mean_distance import MeanDistance
from nearwise._prediction.pipeline import HeldOut, Parts, Recipe, learn, refitted_scores
from nearwise._prediction.prognosis import Prognosis
from nearwise._prediction.shapley import Shapley
from nearwise._prediction.vote import Vote
from nearwise._search.index import check_search
from nearwise._supervision.comparisons import Comparisons
from nearwise._supervision.judgements import check_weights
from nearwise._supervision.pairs import Pairs
from nearwise._supervision.supervision import Supervision
from nearwise._supervision.targets import Target
from nearwise._utils import parallel
from nearwise._utils.checks import check_choice, check_count, make_rng
from nearwise._utils.messages import quietly
from nearwise._utils.state import fresh_fit, whole_update
from nearwise._utils.types import Array, Matrix, Rng, Table

_RULES = "vote", "mean_distance"  # over the cases, in place of the ensemble's answer


class Predictor(CaseFinder):
    """A subclass stands for a kind of target: it gives its loss, calibration and cohort summary."""

    rule: str = "auto"
    n_neighbors: int | None = None
    # The ensemble gives the answers, unless there is a rule over the cases.
    ensemble_: Annotated[Scorer | None, "ensemble"]
    rule_: Annotated[Vote | MeanDistance | None, "rule"]
    prognosis_: Annotated[Prognosis | None, "prognosis"]  # None if the map is the whole distance
    held_out_: Annotated[HeldOut | None, "held_out"]
    cohort_size_: Annotated[int, "cohort_size"]
    outcome_names_: Annotated[list[str], "outcome_names?"]  # y's, if it had any
    n_neighbors_: Annotated[int, "n_neighbors?"]
    _rules: ClassVar[tuple[str, ...]] = ("auto",)

    def _read_target(self, y: Any, n_rows: int) -> Target:
        """Read y as a kind of target that this predictor takes."""
        raise NotImplementedError

    def _steadied(
        self, target: Target, supervision: Supervision, encoded: Matrix
    ) -> tuple[Target, Supervision]:
        """Knowing the rows' copies, and with no wild target or overwhelming weight."""
        return target, supervision.with_copies(encoded).steadied()

    def _loss(self, target: Target, weight: Array | None) -> Loss:
        """Of cases with this target and these weights."""
        return loss_of(Supervision.of_target(target, weight), make_rng(0))

    def _kinds(self) -> Sequence[Kind]:
        """The kinds of member to try."""
        return kinds.METRICS if self.rule in ("kriging", "mean_distance") else kinds.ALL

    def _placed(self, scores: Array) -> Array:
        """Scores on the scale on which they count in the distance."""
        return scores

    def _calibrate(self, cases: CaseStore, held: HeldOut, known: Supervision, anew: bool) -> None:
        """Learn from the held-out scores of some ``cases``: if ``anew``, of another place."""
        raise NotImplementedError

    def _calibrated(self, scores: Array) -> Array:
        """Scores as the answers that a user gets."""
        return scores

    def _explained(self, scores: Array) -> Array:
        """Scores as ``explain`` gives them."""
        return scores

    def _summary(self, X: Table, found: Found, coverage: float) -> pd.DataFrame:
        """``Cohort.summary``."""
        raise NotImplementedError

    def _sentence(self, lines: list[Any], start: str) -> str:
        """One query's lines of that summary, in words that follow ``start``."""
        raise NotImplementedError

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
        self._check_settings(y)
        rng = make_rng(self.random_state)
        told = {"pairs": pairs, "comparisons": comparisons, "dates": dates}
        data = self._read_dataset(X, y, sample_weight, groups, ids, show, told, rng)
        with parallel.one_blas_thread():
            self.metric_, parts, self.cohort_size_, held_out = learn(data, self._recipe(), rng)
            self.map_, self.ensemble_, self.prognosis_, cases, self.rule_ = parts
            known = data.supervision.take(cases.positions)
            self._keep(cases, rng, known.units)
            if isinstance(self.rule_, Vote):
                self.n_neighbors_ = self.rule_.n_neighbors
            if self._is_calibrated and (held_out is None or dates is not None):
                width = self._encoded_scores(cases.rows[:1]).shape[1]
                refitted = refitted_scores(data, self._recipe(), width, rng)
                held_out = refitted if held_out is None or len(refitted.cases) else held_out
            self.held_out_ = held_out
            if held_out is not None:
                self._calibrate(self.cases_, held_out, known, anew=False)
            if sample_weight is not None:
                self._erase(np.flatnonzero(np.asarray(sample_weight, dtype=float) == 0))
            if dates is None and (name := carrying_date(self)):
                warn_of_drift(name)
        return self

    def _check_settings(self, y: Any) -> None:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        check_choice("rule", self.rule, self._rules)
        check_count("n_neighbors", self.n_neighbors, optional=True)
        if self.n_neighbors is not None and self.rule not in ("auto", "vote"):
            raise ValueError(f"n_neighbors is for a vote. Leave it out with rule={self.rule!r}.")
        check_search(self.search)

    def _read_dataset(
        self, X: Table, y: Any, weight: Any, groups: Any, ids: Any, show: Any, told: Any, rng: Rng
    ) -> TrainingData:
        """Fit the encoder, and check the arguments of ``fit``."""
        unit = find_group(X, y, groups, column_options(self))
        encoded = self._fit_encoder(X, y, unit.options)
        n_rows, groups = encoded.shape[0], unit.groups
        target, records = (
            self._read_target(y, n_rows),
            self._records(X, n_rows, ids, show, told["dates"]),
        )
        names: Any = list(y.columns) if isinstance(y, pd.DataFrame) else [getattr(y, "name", None)]
        if all(isinstance(name, str) for name in names):
            self.outcome_names_ = names
        self._note_group(unit.column, groups)
        if (
            groups is None
            and ids is not None
            and pd.Series(np.asarray(ids)).dropna().duplicated().any()
        ):
            groups = ids
        supervision = Supervision.read(n_rows, target, sample_weight=weight, groups=groups, **told)
        target, supervision = self._steadied(target, supervision, encoded)
        if (self.n_neighbors or 0) > (n_cases := len(supervision.labelled())):
            raise ValueError(
                f"n_neighbors={self.n_neighbors} is more than the cases: n_samples={n_cases}."
            )
        teach = partial(self.encoder_.supervised, X, encoded)
        with parallel.one_blas_thread():
            table = self._supervise(X, encoded, supervision, rng)
        worth = weight_unit(weight, supervision.weight)
        return TrainingData(table, target, supervision, records, groups, worth, teach)

    def _recipe(self) -> Recipe:
        rule = "vote" if self.n_neighbors else self.rule if self.rule in _RULES else "ensemble"
        chosen = self.metric, rule, self.n_neighbors, self.search, self.n_jobs
        return Recipe(*chosen, self._kinds(), self._loss, self._placed)

    @property
    def _parts(self) -> Parts:
        return Parts(self.map_, self.ensemble_, self.prognosis_, self.cases_, self.rule_)

    @property
    def _is_calibrated(self) -> bool:
        return True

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
            a target's. If some cell could not be used, such as a word among numbers or a category
            that is new, the column unreadable names each row's such columns.
        """
        return tables.predictions(self, X, coverage, far, threshold, false_alarm_rate)

    def explain_table(
        self,
        X: Table,
        n_cases: int = 5,
        *,
        ids: Any = None,
        groups: Any = None,
        threshold: tuple[Any, float] | None = None,
        of_class: Any = None,
        columns: bool = False,
    ) -> pd.DataFrame:
        """Each prediction beside its nearest cases, as the command writes them.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        n_cases : int, default=5
        ids, groups : array-like of shape (n_rows,), optional
            As for ``explain``.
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
            distance, near_in, weight, contribution, rest, baseline and score, as in
            ``Explanation``. With ``columns``, a line for each row and column, largest first:
            query_id, prediction, column, value, contribution, baseline and score. Of classes, the
            figures are for the predicted one.
        """
        if columns:
            return tables.column_parts(self, X, ids, threshold, of_class)
        return tables.explanations(self, X, n_cases, ids, groups, threshold, of_class)

    def cohort(
        self,
        X: Table,
        n_cases: int | None = None,
        coverage: float = 0.9,
        *,
        show: Any = (),
        **filters: Any,
    ) -> Cohort:
        """The evidence for each answer: the nearest cases, and what became of them.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        n_cases : int, optional
            By default ``cohort_size_``, which the fit chose, from 20 to 200.
        coverage : float, default=0.9
            Of the interval around what was observed.
        show, **filters
            As for ``similar_cases``: ids, groups, same, before, among and emphasize.

        Returns
        -------
        Cohort
        """
        found = self._cohorts_of(X, n_cases, coverage, **filters)
        return self._worded(X, found, show, self._summary(X, found, coverage))

    def explain(
        self, X: Table, n_cases: int | None = 5, *, ids: Any = None, groups: Any = None
    ) -> Explanation:
        """Each row's score beside its cohort, and the columns that make those cases near.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        n_cases : int or None, default=5
            How many to list. None lists the whole cohort.
        ids, groups : array-like of shape (n_rows,), optional
            A row is never its own evidence: see ``similar_cases``.

        Returns
        -------
        Explanation
        """
        check_count("n_cases", n_cases, optional=True)
        encoded, gaps = self._read(X)
        with quietly():
            found = self._find(X, max(n_cases or 0, self._usual_size), ids=ids, groups=groups)
        # Copied, since they are read later, and may be the caller's own array.
        by_column = partial(self._shapley.contributions, encoded.copy(), gaps)
        score = self._answers(X, self._explained)
        return explainer.explain(self, X, found, n_cases, score, self._column_effects, by_column)

    def held_out_answers(self) -> pd.DataFrame:
        """The cases' own answers, each from members of the ensemble that did not see it.

        With ``dates``, or with columns that were learned from the target, only some cases have one.

        Returns
        -------
        DataFrame
            The columns of ``predict_table``, under the cases' positions in the training table.
        """
        held_out = self._held_out()
        columns = tables.answer_columns(self, self._calibrated(held_out.scores))
        return pd.DataFrame(columns, self.positions_[held_out.cases]).sort_index()

    def recalibrate(
        self, X: Table, y: Any, sample_weight: Any = None, *, groups: Any = None
    ) -> Self:
        """A copy whose answers are calibrated for the place that these rows come from.

        It keeps its own cases and ranks rows as before, so its cohorts are still of the old place.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
        sample_weight, groups : array-like of shape (n_rows,), optional

        Returns
        -------
        a fitted estimator
        """
        scores, points = self._answers(X, np.asarray), self._locate(X)
        target = self.cases_.outcomes.read_more(y, len(scores))
        known = Supervision.read(len(scores), target, sample_weight=sample_weight, groups=groups)
        if len(rows := known.labelled()) < 20:
            raise ValueError(f"{len(rows)} row(s) with an outcome are too few to recalibrate on.")
        known, model = known.take(rows), copy.copy(self)
        fields = {"target": target.take(rows), "weight": known.weight}
        store = self._new_store(points, rows, points[rows], None, make_rng(0), **fields)
        held_out = HeldOut(np.arange(len(rows)), scores[rows])
        model._calibrate(store, held_out, known, anew=True)  # noqa: SLF001
        model.held_out_ = None  # they were calibrated for the old place
        return model

    @property
    def feature_importances_(self) -> Array:
        """Each input column's share in moving the score: (n_columns,), summing to 1."""
        effects, encoder = self._column_effects, self.encoder_
        sample = self._sample()[: max(16, 2**18 // self.cases_.rows.shape[1])]
        effects = columns_behind.score_effects(
            self._explained_scores, sample, encoder.source, effects
        )
        return by_input_column(effects, encoder.columns, list(encoder.column_types))

    def _held_out(self) -> HeldOut:
        check_is_fitted(self, "cases_")
        if self.held_out_ is None or not len(self.held_out_.cases):
            raise ValueError(
                "This model keeps no held-out answers: it votes, has too few cases, was "
                "recalibrated or is from an earlier release. Score it on a table that has outcomes."
            )
        return self.held_out_

    def _cohorts_of(self, X: Table, n_cases: int | None, coverage: float, **filters: Any) -> Found:
        check_is_fitted(self, "cases_")
        count = self._usual_size if n_cases is None else n_cases
        return self._find_cohorts(X, count, coverage, **filters)

    @property
    def _usual_size(self) -> int:
        """Of a cohort. Cases may have been removed since the fit chose it."""
        return max(1, min(self.cohort_size_, self.cases_.n_people - 1))

    def _worded(self, X: Table, found: Found, show: Any, summary: pd.DataFrame) -> Cohort:
        def sentences(summary: pd.DataFrame) -> list[str]:
            noun, count = plural_noun(roles_of(self)), len(found.names)
            each = by_query(summary, count)
            return [self._sentence(own, opening(own[0], noun, count == 1)) for own in each]

        return self._cohort(X, found, show, summary, sentences)

    @cached_property
    def _shapley(self) -> Shapley:
        return Shapley.of(self.cases_, self._explained_scores, self.encoder_, self._column_effects)

    def _explained_scores(self, encoded: Matrix) -> Array:
        return self._explained(self._encoded_scores(encoded))

    def _case_loss(self) -> Loss:
        return self._loss(self.cases_.outcomes, self.cases_.weight)

    @parallel.one_blas_thread()
    def _admit(self, added: Matrix) -> None:
        """Let the ensemble know of the store's last cases, which have these rows."""
        if self.ensemble_ is not None:
            self.ensemble_ = self.ensemble_.extended(added, self._case_loss(), self.n_jobs)

    def _forget(self, before: CaseStore, is_kept: Array) -> None:
        self.held_out_ = self.held_out_ and self.held_out_.reduced(is_kept)
        if self.ensemble_ is not None:
            with parallel.one_blas_thread():
                self.ensemble_ = self.ensemble_.reduced(is_kept, self._case_loss(), self.n_jobs)

    def _locate(self, X: Table) -> Array:
        if self.prognosis_ is None or self.rule_ is not None:
            return parallel.map_rows(self._embed, self._encode(X), self.n_jobs)
        with quietly():  # a row with a new gap stands at the score that it is answered by
            scores = self._answers(X, np.asarray)
        return self.prognosis_.beside(super()._locate(X), self._placed(scores))

    def _embed(self, encoded: Matrix) -> Array:
        return self._parts.embed(encoded, self._placed, self.n_jobs)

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
        return self._parts.scores(encoded, self._placed, self.n_jobs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
