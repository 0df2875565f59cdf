"""What every predictor shares: its fit, its answers, and their cohorts."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from nearwise._cases.cohort import Cohort
from nearwise._cases.estimator import CaseEstimator
from nearwise._cases.profiles import with_unreadable
from nearwise._cases.records import Records
from nearwise._cases.similar import Found, query_names, warn_of_too_few
from nearwise._cases.store import CaseStore
from nearwise._cases.wording import by_query, opening, plural_noun
from nearwise._columns.repeated_ids import has_repeats
from nearwise._ensemble import kinds
from nearwise._ensemble.ensemble import Scorer
from nearwise._ensemble.losses import Loss, loss_of
from nearwise._ensemble.training_set import Kind
from nearwise._metrics.influence import by_input_column
from nearwise._metrics.table_estimator import roles_of
from nearwise._prediction import columns_behind, tables
from nearwise._prediction.dataset import TrainingData, weight_unit
from nearwise._prediction.drift import carrying_date, warn_of_drift
from nearwise._prediction.explanation import Explanation
from nearwise._prediction.mean_distance import MeanDistance
from nearwise._prediction.pipeline import HeldOut, Parts, Recipe, learn, refitted_scores
from nearwise._prediction.prognosis import Prognosis
from nearwise._prediction.shapley import Shapley
from nearwise._prediction.vote import Vote
from nearwise._supervision.supervision import Supervision
from nearwise._supervision.targets import Target
from nearwise._utils import parallel
from nearwise._utils.checks import check_choice, check_count, check_number, make_rng
from nearwise._utils.messages import either, quietly
from nearwise._utils.types import Array, Matrix, Rng, Table

_RULES = "vote", "mean_distance"  # over the cases, in place of the ensemble's answer
# The arguments that suit only one kind of target.
_OPTIONS = {"coverage": "numbers", "threshold": "classes", "of_class": "classes"}
_OPTIONS |= {"horizons": "times to an event", "entry": "times to an event"}


class Predictor(CaseEstimator):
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
    _predicts: ClassVar[str]  # in the words of _OPTIONS
    _needs_target = True

    def _read_target(self, y: Any, n_rows: int) -> Target:
        """Read y as a kind of target that this predictor takes."""
        raise NotImplementedError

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
        return self._calibrated(scores)

    def _further_columns(self, X: Table, **options: Any) -> dict[str, Array]:
        """Of ``predict_table``, after the answers."""
        return {}

    def _summary(self, X: Table, found: Found, coverage: float, **options: Any) -> pd.DataFrame:
        """``Cohort.summary``. The ``options`` are the horizons, the entry and the filters."""
        raise NotImplementedError

    def _sentence(self, lines: list[Any], start: str) -> str:
        """One query's lines of that summary, in words that follow ``start``."""
        raise NotImplementedError

    @parallel.one_blas_thread()
    def _learn(
        self, X: Table, y: Any, encoded: Matrix, records: Records, rng: Rng, **given: Any
    ) -> None:
        data = self._read_dataset(X, y, encoded, records, rng, **given)
        self.metric_, parts, self.cohort_size_, held_out = learn(data, self._recipe(), rng)
        self.map_, self.ensemble_, self.prognosis_, cases, self.rule_ = parts
        known = data.supervision.take(cases.positions)
        self._keep(cases, rng, known.units)
        if isinstance(self.rule_, Vote):
            self.n_neighbors_ = self.rule_.n_neighbors
        is_calibrated = not (isinstance(self.rule_, Vote) and self._predicts == "classes")
        if is_calibrated and (held_out is None or known.dates is not None):
            width = self._encoded_scores(cases.rows[:1]).shape[1]
            refitted = refitted_scores(data, self._recipe(), width, rng)
            held_out = refitted if held_out is None or len(refitted.cases) else held_out
        self.held_out_ = held_out
        if held_out is not None:
            self._calibrate(cases, held_out, known, anew=False)
        if known.dates is None and (name := carrying_date(self)):
            warn_of_drift(name)

    def _check_arguments(self, y: Any) -> None:
        super()._check_arguments(y)
        check_choice("rule", self.rule, self._rules)
        if self.n_neighbors is not None and self.rule not in ("auto", "vote"):
            raise ValueError(f"n_neighbors is for a vote. Leave it out with rule={self.rule!r}.")

    def _check_options(self, **options: Any) -> None:
        for name, value in options.items():
            if value is not None and _OPTIONS[name] != self._predicts:
                raise ValueError(f"{name} is for a model that predicts {_OPTIONS[name]}.")

    def _read_dataset(
        self, X: Table, y: Any, encoded: Matrix, records: Records, rng: Rng, **given: Any
    ) -> TrainingData:
        """Check the target, and let the encoder learn from it. A repeated ID is a group."""
        target, ids = self._read_target(y, records.n_rows), records.names(np.arange(records.n_rows))
        names: Any = list(y.columns) if isinstance(y, pd.DataFrame) else [getattr(y, "name", None)]
        if all(isinstance(name, str) for name in names):
            self.outcome_names_ = names
        if given["groups"] is None and has_repeats(ids):
            given["groups"] = ids
        supervision, target = Supervision.read(len(ids), target, **given).screened(target, encoded)
        if (self.n_neighbors or 0) > (n_cases := len(supervision.labelled())):
            raise ValueError(
                f"n_neighbors={self.n_neighbors} is more than the cases: n_samples={n_cases}."
            )
        refit = partial(self.encoder_.supervised, X, encoded)
        table = self._supervise(X, encoded, supervision, rng)
        unit = weight_unit(given["sample_weight"], supervision.weight)
        return TrainingData(table, target, supervision, records, given["groups"], unit, refit)

    def _recipe(self) -> Recipe:
        rule = "vote" if self.n_neighbors else self.rule if self.rule in _RULES else "ensemble"
        chosen = self.metric, rule, self.n_neighbors, self.search, self.n_jobs
        return Recipe(*chosen, self._kinds(), self._loss, self._placed)

    @property
    def _parts(self) -> Parts:
        return Parts(self.map_, self.ensemble_, self.prognosis_, self.cases_, self.rule_)

    def predict_table(
        self,
        X: Table,
        *,
        coverage: float | None = None,
        far: bool = False,
        threshold: tuple[Any, float] | None = None,
        horizons: Any = None,
        entry: Any = None,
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
        horizons : array-like of shape (n_times,), optional
            For times to an event. By default ``horizon_``.
        entry : float or array-like of shape (n_rows,), optional
            For times to an event: as for ``predict_risk``.
        false_alarm_rate : float, optional
            For ``far``.

        Returns
        -------
        DataFrame
            prediction and, for classes, probability_CLASS. For times to an event: prediction (the
            log hazard), median and, for each horizon T, risk_by_T, the chance of the event by then.
            With several targets each name ends in a target's. If some cell could not be used, such
            as a word among numbers or a category that is new, the column unreadable names each
            row's such columns.
        """
        self._check_options(coverage=coverage, threshold=threshold, horizons=horizons, entry=entry)
        columns = tables.answer_columns(self, self._answers(X, self._calibrated), threshold)
        columns |= self._further_columns(X, coverage=coverage, horizons=horizons, entry=entry)
        if far or false_alarm_rate is not None:
            columns |= {"far": self.is_far(X, false_alarm_rate), "far_score": self.far_score(X)}
        table = pd.DataFrame(columns, X.index if isinstance(X, pd.DataFrame) else None)
        return with_unreadable(table, self.encoder_, X)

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
        self._check_options(threshold=threshold, of_class=of_class)
        explained = self.explain(X, 1 if columns else n_cases, ids=ids, groups=groups)
        predicted = tables.predicted(self, self._answers(X, self._calibrated), threshold)
        names = query_names(ids, len(predicted))
        return tables.explanation_table(self, X, explained, names, predicted, of_class, columns)

    def cohort(
        self,
        X: Table,
        n_cases: int | None = None,
        coverage: float = 0.9,
        *,
        horizons: Any = None,
        entry: Any = None,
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
        horizons : array-like of shape (n_times,), optional
            For times to an event. By default ``horizon_``. Many trace the cohort's curve.
        entry : float or array-like of shape (n_rows,), optional
            For times to an event: as for ``predict_risk``. The cases are followed from then too.
        show, **filters
            As for ``similar_cases``: ids, groups, same, before, among and emphasize.

        Returns
        -------
        Cohort
            For times to an event, its summary's ``outcome`` is the horizon, ``observed`` is
            Kaplan-Meier's risk or with competing causes Aalen-Johansen's, and ``n_at_risk`` counts
            those still followed then.
        """
        check_is_fitted(self, "cases_")
        self._check_options(horizons=horizons, entry=entry)
        check_count("n_cases", n_cases, optional=True)
        check_number("coverage", coverage, 0, 1, strict=True)
        count = n_cases or self._usual_size
        most = len(self.cases_) if filters.get("repeat_groups") else self.cases_.n_people
        if count > most:
            raise ValueError(
                f"A cohort of {count:,} is more than the {most:,} cases that the model has, "
                f"counting each group once. Give a smaller {either('n_cases', '-k')}."
            )
        found = self._find(X, count, **filters)
        warn_of_too_few(found, count)
        summary = self._summary(X, found, coverage, horizons=horizons, entry=entry, **filters)
        return self._cohort(X, found, show, summary, partial(self._sentences, len(found.names)))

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
        store, target = self.cases_, self.cases_.outcomes
        score, is_case = self._answers(X, self._explained), found.cases >= 0
        weights = is_case / np.maximum(is_case.sum(axis=1, keepdims=True), 1)
        pairs = zip(weights, found.cases, strict=True)
        total = np.array([own @ target.coded(cases) for own, cases in pairs])
        listed, weights = found.cases[:, :n_cases], weights[:, :n_cases]
        contributions, rows = weights[..., None] * target.coded(listed), store.positions[listed]
        top = columns_behind.strongest(self._column_effects)
        return Explanation(
            score,
            score - total,
            total - contributions.sum(axis=1),
            np.where(listed < 0, -1, rows),
            weights,
            found.distances[:, :n_cases],
            contributions,
            target.outcomes(listed),
            [self.encoder_.columns[at] for at in top],
            columns_behind.closeness(self, encoded, listed, top),
            store.records.names(rows),
            # Copied, since they are read later, and may be the caller's own array.
            partial(self._shapley.contributions, encoded.copy(), gaps),
            columns_behind.shared_words(self, X, listed),
        )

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
        effects, encoder, score = self._column_effects, self.encoder_, self._explained_scores
        effects = columns_behind.score_effects(score, self._sample(), encoder.source, effects)
        return by_input_column(effects, encoder.columns, list(encoder.column_types))

    def _held_out(self) -> HeldOut:
        check_is_fitted(self, "cases_")
        if self.held_out_ is None or not len(self.held_out_.cases):
            raise ValueError(
                "This model keeps no held-out answers: it votes, has too few cases, was "
                "recalibrated or is from an earlier release. Score it on a table that has outcomes."
            )
        return self.held_out_

    @property
    def _usual_size(self) -> int:
        """Of a cohort. Cases may have been removed since the fit chose it."""
        return max(1, min(self.cohort_size_, self.cases_.n_people - 1))

    def _sentences(self, n_queries: int, summary: pd.DataFrame) -> list[str]:
        noun, each = plural_noun(roles_of(self)), by_query(summary, n_queries)
        return [self._sentence(lines, opening(lines[0], noun, n_queries == 1)) for lines in each]

    @cached_property
    def _shapley(self) -> Shapley:
        return Shapley(self.cases_, self._explained_scores, self.encoder_, self._column_effects)

    def _explained_scores(self, encoded: Matrix) -> Array:
        return self._explained(self._encoded_scores(encoded))

    def _case_loss(self) -> Loss:
        return self._loss(self.cases_.outcomes, self.cases_.weight)

    @parallel.one_blas_thread()
    def _admit(self, added: Matrix) -> None:
        if self.ensemble_ is not None:
            self.ensemble_ = self.ensemble_.extended(added, self._case_loss(), self.n_jobs)

    @parallel.one_blas_thread()
    def _forget(self, before: CaseStore, is_kept: Array) -> None:
        self.held_out_ = self.held_out_ and self.held_out_.reduced(is_kept)
        if self.ensemble_ is not None:
            self.ensemble_ = self.ensemble_.reduced(is_kept, self._case_loss(), self.n_jobs)

    def _locate(self, X: Table) -> Array:
        if self.prognosis_ is None or self.rule_ is not None:
            return parallel.map_rows(self._embed, self._encode(X), self.n_jobs)
        with quietly():  # a row with a new gap stands at the score that it is answered by
            scores = self._answers(X, np.asarray)
        return self.prognosis_.beside(super()._locate(X), self._placed(scores))

    def _embed(self, encoded: Matrix) -> Array:
        return self._parts.embed(encoded, self._placed, self.n_jobs)

    def _imputed(self, encoded: Matrix, gaps: dict[int, Array]) -> Iterator[tuple[Array, Array]]:
        if gaps and hasattr(self, "imputer_"):
            yield from self.imputer_.impute(encoded, gaps, self.cases_, self.encoder_)

    def _answers(self, X: Table, of_scores: Callable[[Array], Array]) -> Array:
        encoded, gaps = self._read(X)
        return self._pooled(encoded, gaps, lambda scores, _: of_scores(scores))

    def _pooled(
        self, encoded: Matrix, gaps: dict[int, Array], answer: Callable[[Array, Any], Array]
    ) -> Array:
        """``answer(scores, rows)``, averaged over likely values where a row has a new gap."""
        answers = answer(self._shared_scores(encoded), slice(None))
        for rows, completed in self._imputed(encoded, gaps):
            n_draws = len(completed) // len(rows)
            drawn = answer(self._shared_scores(completed), rows.repeat(n_draws))
            answers[rows] = drawn.reshape(len(rows), n_draws, *drawn.shape[1:]).mean(axis=1)
        return answers

    def _shared_scores(self, encoded: Matrix) -> Array:
        return parallel.map_rows(self._encoded_scores, encoded, self.n_jobs)

    def _encoded_scores(self, encoded: Matrix) -> Array:
        return self._parts.scores(encoded, self._placed, self.n_jobs)
