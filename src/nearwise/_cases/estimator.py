"""What the predictors and ``MetricNeighbors`` share: their parameters, and how they take rows."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from nearwise._cases.finder import CaseFinder
from nearwise._cases.records import Records, kept_columns
from nearwise._columns.encoder import column_options
from nearwise._columns.inputs import as_table
from nearwise._columns.repeated_ids import find_group
from nearwise._metrics.table_estimator import roles_of
from nearwise._search.index import check_search
from nearwise._supervision.comparisons import Comparisons
from nearwise._supervision.judgements import check_weights
from nearwise._supervision.pairs import Pairs
from nearwise._utils.checks import check_count, make_rng
from nearwise._utils.messages import quietly
from nearwise._utils.state import fresh_fit, whole_update
from nearwise._utils.types import Array, Matrix, Rng, Seed, Table


@dataclass(eq=False, repr=False)
class CaseEstimator(CaseFinder):
    """A subclass declares any further parameters as fields, and gives ``_learn``."""

    metric: Any = None
    _: KW_ONLY
    search: str = "auto"
    categorical: Any = None
    free_text: Any = None
    pretrained: Any = None
    ignore: Any = None
    random_state: Seed = None
    n_jobs: int | None = None

    _needs_target: ClassVar[bool] = False  # whether a row without one is no case

    @fresh_fit
    def fit(
        self,
        X: Table,
        y: Any = None,
        sample_weight: Any = None,
        *,
        pairs: Pairs | None = None,
        comparisons: Comparisons | None = None,
        groups: Any = None,
        dates: Any = None,
        ids: Any = None,
        show: Any = None,
    ) -> Self:
        """Learn the metric from whatever is given, and keep the rows as cases.

        A predictor's cases are the rows that have a target. Those of ``MetricNeighbors`` are all
        the rows but, with graded judgements, any that is only ever a query: results are documents.
        ``positions_`` lists the rows that can be found.

        Parameters
        ----------
        X : frame, array or sparse matrix of shape (n_rows, n_columns)
            Text, dates and gaps are fine.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            A missing value marks an unlabelled row, which positions still count. Only
            ``MetricNeighbors`` can do without y.
        sample_weight : array-like of shape (n_rows,), optional
            Nothing is kept of a row of weight zero.
        pairs, comparisons : Pairs and Comparisons, optional
            More supervision for the metric.
        groups : array-like of shape (n_rows,), optional
            Rows that belong together, such as one patient's. No internal split parts them.
        dates : array-like of shape (n_rows,), optional
            When each row was recorded, as any values that sort, for the ``before`` of
            ``similar_cases``. Probabilities and intervals are then calibrated on later rows than
            those learned from.
        ids : array-like of shape (n_rows,), optional
            Each row's name in ``similar_cases`` and in explanations.
        show : frame of shape (n_rows, n_shown), optional
            Further columns to keep for ``similar_cases``. Nothing is learned from them.

        Returns
        -------
        self
        """
        self._check_arguments(y)
        rng = make_rng(self.random_state)
        unit = find_group(X, y, groups, column_options(self))
        encoded = self._fit_encoder(X, y, unit.options)
        records = self._records(X, encoded.shape[0], ids, show, dates)
        self._note_group(unit.column, unit.groups)
        given = {"pairs": pairs, "comparisons": comparisons, "sample_weight": sample_weight}
        self._learn(X, y, encoded, records, rng, groups=unit.groups, dates=dates, **given)
        if sample_weight is not None:
            self._erase(np.flatnonzero(np.asarray(sample_weight, dtype=float) == 0))
        return self

    @whole_update
    def add_cases(
        self,
        X: Table,
        y: Any = None,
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
        show : frame of shape (n_new, n_shown), optional
            As for ``fit``.
        replace : bool, default=False
            Remove the older rows that have one of these IDs, as ``remove_cases`` does.

        Returns
        -------
        self
        """
        self._check_arguments(y)
        if replace and ids is None:
            raise ValueError("replace=True needs ids, to know which cases to replace.")
        encoded, cases, roles, table = self._encode(X), self.cases_, roles_of(self), as_table(X)[0]
        n_new, target = encoded.shape[0], cases.target
        weight = check_weights("sample_weight", sample_weight, n_new)
        weight /= 1.0 if sample_weight is None else cases.weight_unit
        added = np.flatnonzero(weight)
        if target is not None:
            blank = np.full((n_new, *target.outcomes(np.arange(1)).shape[1:]), None)
            target = target.read_more(blank if y is None else y, n_new)
            added = added[target.is_labelled[added]] if self._needs_target else added
            target = target.take(added)
        # What X itself says of them counts too, or removing a patient would miss these rows.
        if ids is None and roles.id in getattr(table, "columns", ()):
            ids = table[roles.id]
        if groups is None and roles.group in getattr(table, "columns", ()):
            groups = table[roles.group]
        kept = kept_columns(X, list(cases.records.columns), any_size=True)
        records = Records.of(n_new, ids, kept, show, dates=dates)
        with quietly():  # X has been read once, with any warnings
            index = cases.index.extended(self._locate(X)[added], self.n_jobs)
        self.cases_ = cases.joined(encoded, records, groups, added, index, target, weight[added])
        self.novelty_ = self.novelty_.refitted(self.cases_)
        self._admit(encoded[added])
        self._settle_added(weight, replace)
        return self

    def _check_arguments(self, y: Any) -> None:
        if y is None and self._needs_target:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        check_count("n_neighbors", getattr(self, "n_neighbors", None), optional=True)
        check_search(self.search)

    def _learn(
        self, X: Table, y: Any, encoded: Matrix, records: Records, rng: Rng, **given: Any
    ) -> None:
        """Fit the metric and keep the cases. ``given`` holds arguments of ``Supervision.read``."""
        raise NotImplementedError

    def _admit(self, added: Matrix) -> None:
        """Let whatever else holds the cases know of the store's last, which have these rows."""

    def _settle_added(self, weight: Array, replace: bool) -> None:
        """Erase the last rows whose ``weight`` is zero and, if asked, older rows of their IDs."""
        n_old = self.cases_.records.n_rows - len(weight)
        if replace:
            old, new = np.split(self.cases_.records.id_codes[0], [n_old])
            self._withdraw(np.flatnonzero(np.isin(old, new[new >= 0])))
        self._erase(n_old + np.flatnonzero(weight == 0))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self._needs_target
        return tags
