"""What the classifier and the regressor share: cases, a rule over them, and explanations."""

import copy
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearwise._cases.finder import CaseFinder
from nearwise._metrics.influence import by_input_column
from nearwise._prediction import columns_behind
from nearwise._prediction.explanation import Explanation
from nearwise._prediction.rules.base import Cases, Queries, Rule
from nearwise._prediction.rules.kriging import Kriging, chosen_settings
from nearwise._prediction.rules.mean_distance import MeanDistance
from nearwise._prediction.rules.vote import Vote
from nearwise._supervision.comparisons import Comparisons
from nearwise._supervision.judgements import check_weights
from nearwise._supervision.pairs import Pairs
from nearwise._supervision.splits import others, unseen_folds
from nearwise._supervision.supervision import Supervision
from nearwise._supervision.targets.reading import Target
from nearwise._utils import parallel
from nearwise._utils.blocks import slices
from nearwise._utils.checks import check_choice, check_count, make_rng
from nearwise._utils.messages import progress, quietly
from nearwise._utils.types import Array, Matrix, Rng, Table

_SCORED_AT_ONCE = 2**16


class Predictor(CaseFinder):
    """Predicts by a rule over the labelled training rows."""

    rule: str
    n_neighbors: int | None
    rule_: Rule
    labels_: Array | None
    values_: Array | None
    weight_: Array | None
    _rules: ClassVar[tuple[str, ...]]

    def _read_target(self, y: Any, n_rows: int) -> Target:
        """Read y, and keep what it takes to give predictions in its form."""
        raise NotImplementedError

    def _read_more(self, y: Any, n_rows: int) -> Target:
        """Read the y of added cases."""
        raise NotImplementedError

    def _outcomes(self, cases: Array) -> Array:
        """The targets of these cases, as the user gave them."""
        raise NotImplementedError

    def _calibrate(self, tested: Array, scores: Array) -> None:
        """Learn from the scores of cases that were held out."""
        raise NotImplementedError

    def _needs_calibration(self) -> bool:
        return True

    def fit(
        self,
        X: Table,
        y: Any,
        sample_weight: Any = None,
        *,
        pairs: Pairs | None = None,
        comparisons: Comparisons | None = None,
        groups: Any = None,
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
        """
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        check_choice("rule", self.rule, self._rules)
        check_count("n_neighbors", self.n_neighbors, optional=True)
        if self.n_neighbors is not None and self.rule not in ("auto", "vote"):
            raise ValueError(f"n_neighbors is for a vote. Leave it out with rule={self.rule!r}.")
        self._check_search()
        rng = make_rng(self.random_state)
        encoded = self._fit_encoder(X, y)
        supervision = Supervision.read(
            encoded.shape[0],
            self._read_target(y, encoded.shape[0]),
            pairs=pairs,
            comparisons=comparisons,
            sample_weight=sample_weight,
            groups=groups,
        )
        if (self.n_neighbors or 0) > (n_cases := len(supervision.labelled())):
            raise ValueError(
                f"n_neighbors={self.n_neighbors} is more than the cases: n_samples={n_cases}."
            )
        # Added cases are weighed in the units of this fit's weights.
        given = np.ones(1) if sample_weight is None else np.asarray(sample_weight, dtype=float)
        self.weight_unit_ = float(given[given > 0].mean())
        with parallel.one_blas_thread():
            held_out = self._fit_rule(encoded, supervision, groups, rng)
            if self._needs_calibration():
                self._calibrate(*(held_out or self._refitted_scores(encoded, supervision, rng)))
        return self

    def add_cases(self, X: Table, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Add cases without learning the metric again. Their positions follow the others'."""
        check_is_fitted(self, "rule_")
        encoded = self._encode(X)
        n_rows = encoded.shape[0]
        target = self._read_more(y, n_rows)
        weight = np.ones(n_rows)
        if sample_weight is not None:
            weight = check_weights("sample_weight", sample_weight, n_rows) / self.weight_unit_
        added = Supervision(n_rows, target.labels, target.values).labelled()
        added = added[weight[added] > 0]
        grown = copy.copy(self)  # so that a failure leaves this model as it was
        grown._add_cases(encoded, added, groups)
        grown._add_targets(target, added)
        weight = np.concatenate(
            [self._cases().trust(np.arange(len(self.positions_))), weight[added]]
        )
        grown.weight_ = weight if np.ptp(weight) else None
        if isinstance(self.rule_, Kriging):
            new = self._views(encoded[added])
            views = [np.vstack([v.points, p]) for v, p in zip(self.rule_.views, new, strict=True)]
            unseen = [np.zeros(len(weight), dtype=bool)] * len(views)
            settings = [view.setting for view in self.rule_.views]
            grown.rule_ = Kriging.fit(grown._cases(), views, settings, unseen, self.n_jobs)[0]
        self.__dict__ = grown.__dict__
        return self

    def explain(self, X: Table, n_cases: int | None = 5) -> Explanation:
        """The cases behind each row's score: their weights, and the columns that make them near.

        ``n_cases=None`` lists every case that has a weight. ``Explanation`` names the parts.
        """
        check_is_fitted(self, "rule_")
        check_count("n_cases", n_cases, optional=True)
        encoded, cases = self._encode(X), self._cases()
        n_rows, n_all = encoded.shape[0], len(self.positions_)
        score, baseline, total = np.empty((3, n_rows, cases.n_targets))
        listed = []
        step = 2**22 // (n_all if isinstance(self.rule_, MeanDistance) else min(n_all, 4000))
        for block in slices(n_rows, step):
            queries = self._queries(encoded[block])
            score[block] = self.rule_.scores(cases, queries, self.n_jobs)
            weights, baseline[block] = self.rule_.weights(cases, queries, self.n_jobs)
            total[block] = cases.sums(weights)
            for start, stop in zip(weights.indptr[:-1], weights.indptr[1:], strict=True):
                top = start + np.argsort(-weights.data[start:stop], kind="stable")[:n_cases]
                listed.append((weights.indices[top], weights.data[top]))
        found = np.full((n_rows, max(len(top) for top, _ in listed)), -1)
        shown, distances = np.zeros(found.shape), np.full(found.shape, np.inf)
        for row, (point, (top, weight)) in enumerate(
            zip(self._embed(encoded), listed, strict=True)
        ):
            found[row, : len(top)], shown[row, : len(top)] = top, weight
            distances[row, : len(top)] = np.linalg.norm(self.index_.points[top] - point, axis=1)
        contributions = shown[..., None] * cases.targets(found)
        return Explanation(
            score,
            baseline,
            total - contributions.sum(axis=1),
            np.where(found < 0, -1, self.positions_[found]),
            shown,
            distances,
            contributions,
            self._outcomes(found),
            *self._closeness(encoded, found[:, :20]),
        )

    @property
    def feature_importances_(self) -> Array:
        """Each input column's share in moving the score: (n_columns,), summing to 1."""
        effects, encoder = self._column_effects(), self.encoder_
        sample = self._sample()[: max(16, 2**18 // self.rows_.shape[1])]
        effects = columns_behind.score_effects(
            self._encoded_scores, sample, encoder.source, effects
        )
        return by_input_column(effects, encoder.columns, list(encoder.column_types))

    def _closeness(self, encoded: Matrix, found: Array) -> tuple[list[str], Array]:
        top = columns_behind.strongest(self._column_effects())
        strangers = make_rng(0).integers(len(self.positions_), size=columns_behind.N_STRANGERS)
        donors = self.positions_[np.hstack([found, np.tile(strangers, (len(found), 1))])]
        closeness = columns_behind.closeness(
            self._embed, encoded, self.rows_, donors, self.encoder_.source, top
        )
        return [self.encoder_.columns[at] for at in top], closeness * (found >= 0)[..., None]

    def _fit_rule(
        self, encoded: Matrix, supervision: Supervision, groups: Any, rng: Rng
    ) -> tuple[Array, Array] | None:
        """Fit the metric and the rule. Gives held-out cases and scores, if they come for free."""
        unseen = self._fit_metric(encoded, supervision, rng)
        positions = supervision.labelled()
        rows = encoded if len(positions) == encoded.shape[0] else encoded[positions]
        kept = supervision.take(positions)
        self.labels_, self.values_, self.weight_ = kept.labels, kept.values, kept.weight
        rule = self.rule if self.rule != "auto" else "vote" if self.n_neighbors else "kriging"
        ensemble = self._ensemble()
        views = self._views(rows)
        points = views[0] if ensemble is None else ensemble.join(views, rows)
        self._keep_cases(encoded, positions, points, groups, rng)
        cases = self._cases()
        if rule == "mean_distance":
            self.rule_ = MeanDistance()
        elif rule == "vote":
            vote = (
                Vote(self.n_neighbors) if self.n_neighbors else Vote.chosen(cases, rng, self.n_jobs)
            )
            self.rule_, self.n_neighbors_ = vote, vote.n_neighbors
        else:
            progress(f"Weighing {len(positions):,} cases")
            settings = chosen_settings(cases, points) if ensemble is None else ensemble.settings
            masks = [np.isin(positions, fold) for fold in unseen or [positions[:0]] * len(views)]
            self.rule_, tested, scores = Kriging.fit(cases, views, settings, masks, self.n_jobs)
            return (tested, scores) if unseen else None
        return None

    def _refitted_scores(
        self, encoded: Matrix, supervision: Supervision, rng: Rng
    ) -> tuple[Array, Array]:
        """Cases and their scores by copies of this model, metric and all, fitted without them."""
        tested, scores = [np.empty(0, dtype=np.intp)], [np.empty((0, self._cases().n_targets))]
        count = int(np.clip(1500 // len(self.positions_), 1, 5))
        for fold in unseen_folds(supervision, count, rng):
            rest, twin = others(supervision.n_rows, fold), copy.copy(self)
            known = supervision.take(rest)
            try:
                with quietly():
                    twin._fit_rule(encoded[rest], known, known.groups, rng)
            except ValueError:  # the learner needs more rows than the fold leaves it
                continue
            tested.append(np.searchsorted(self.positions_, fold))
            scores.append(twin._encoded_scores(encoded[fold]))
        return np.concatenate(tested), np.concatenate(scores)

    def _add_targets(self, target: Target, added: Array) -> None:
        if self.labels_ is not None and target.labels is not None:
            self.labels_ = np.concatenate([self.labels_, target.labels[added]])
        if self.values_ is not None and target.values is not None:
            self.values_ = np.concatenate([self.values_, target.values[added]])

    def _cases(self) -> Cases:
        n_targets = len(vars(self)["classes_"]) if self.values_ is None else self.values_.shape[1]
        groups = None if self.groups_ is None else self.groups_[self.positions_]
        return Cases(self.index_, self.labels_, self.values_, n_targets, self.weight_, groups)

    def _queries(self, encoded: Matrix) -> Queries:
        return Queries(lambda: self._embed(encoded), lambda: self._views(encoded))

    def _scores(self, X: Table) -> Array:
        check_is_fitted(self, "rule_")
        return parallel.map_rows(self._encoded_scores, self._encode(X), self.n_jobs)

    def _encoded_scores(self, encoded: Matrix) -> Array:
        cases = self._cases()
        blocks = slices(encoded.shape[0], _SCORED_AT_ONCE)
        with parallel.one_blas_thread():
            return np.concatenate(
                [self.rule_.scores(cases, self._queries(encoded[b]), self.n_jobs) for b in blocks]
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
