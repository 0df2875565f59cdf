"""Similar cases, with or without a target."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from nearwise._cases.finder import CaseFinder
from nearwise._columns.encoder import column_options
from nearwise._columns.repeated_ids import find_group
from nearwise._search.index import check_search
from nearwise._supervision.comparisons import Comparisons
from nearwise._supervision.pairs import Pairs
from nearwise._supervision.splits import others
from nearwise._supervision.supervision import Supervision
from nearwise._supervision.targets import read_target
from nearwise._utils.checks import check_count, make_rng
from nearwise._utils.schema import stored
from nearwise._utils.state import fresh_fit, whole_update
from nearwise._utils.types import Seed, Table


@stored("MetricNeighbors")
class MetricNeighbors(CaseFinder):
    """Finds the most similar training rows under a learned metric.

    Parameters
    ----------
    metric : learner, optional
        Cloned and fitted, unless inside a ``FrozenEstimator``. By default ``AutoMetric``, which is
        standardised distance when ``fit`` gets no supervision.
    n_neighbors : int, optional
        How many cases ``kneighbors`` gives unless told otherwise. By default 5.
    search : "auto", "exact" or "approximate"
        "auto" is approximate for large tables. See ``search_``.
    categorical, free_text, ignore : lists of column names or positions, optional
        Columns to read as categories, to read as free text, and to leave out.
    pretrained : str or path, optional
        A model of the hub, or a folder, that encodes the free text in place of n-grams.
    random_state : int, optional
    n_jobs : int, optional

    Examples
    --------
    >>> import nearwise as nw
    >>> finder = nw.MetricNeighbors().fit([[0.0], [1.0], [5.0]])
    >>> finder.kneighbors([[4.0]], 2, return_distance=False).tolist()
    [[2, 1]]
    """

    def __init__(
        self,
        metric: Any = None,
        *,
        n_neighbors: int | None = None,
        search: str = "auto",
        categorical: Any = None,
        free_text: Any = None,
        pretrained: Any = None,
        ignore: Any = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.metric = metric
        self.n_neighbors = n_neighbors
        self.search = search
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
        y: Any = None,
        *,
        pairs: Pairs | None = None,
        comparisons: Comparisons | None = None,
        sample_weight: Any = None,
        groups: Any = None,
        dates: Any = None,
        ids: Any = None,
        show: Any = None,
    ) -> Self:
        """Learn the metric from whatever is given, and keep the rows of X as cases.

        With graded judgements, a row that is only ever a query is not a case: results are
        documents. ``positions_`` lists the rows that can be found.

        Parameters
        ----------
        X : frame, array or sparse matrix of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,) or (n_rows, n_targets), optional
            Classes or numbers. A missing value marks an unlabelled row.
        pairs : Pairs, optional
        comparisons : Comparisons, optional
        sample_weight : array-like of shape (n_rows,), optional
            Nothing is kept of a row of weight zero.
        groups : array-like of shape (n_rows,), optional
            Rows that belong together, such as one patient's.
        dates : array-like of shape (n_rows,), optional
            When each row was recorded, for the ``before`` of ``similar_cases``.
        ids : array-like of shape (n_rows,), optional
            The names by which ``similar_cases`` gives the rows.
        show : frame of shape (n_rows, n_shown), optional
            Further columns that ``similar_cases`` can show.

        Returns
        -------
        self
        """
        check_count("n_neighbors", self.n_neighbors, optional=True)
        check_search(self.search)
        rng = make_rng(self.random_state)
        unit = find_group(X, y, groups, column_options(self))
        encoded, groups = self._fit_encoder(X, y, unit.options), unit.groups
        n_rows = encoded.shape[0]
        records = self._records(X, n_rows, ids, show, dates)
        self._note_group(unit.column, groups)
        target = (
            None if y is None else read_target(y, n_rows, getattr(self.metric, "target", "auto"))
        )
        supervision = Supervision.read(
            n_rows,
            target,
            pairs=pairs,
            comparisons=comparisons,
            sample_weight=sample_weight,
            groups=groups,
        )
        table = self._supervise(X, encoded, supervision, rng)
        self._fit_metric(table, supervision, rng)
        encoded = table.rows
        positions, points = np.arange(n_rows), self._embed(encoded)
        if comparisons is not None and comparisons.grades is not None:
            positions = others(n_rows, comparisons.grades.only_queries())
            points, target = points[positions], target and target.take(positions)
        cases = self._new_store(encoded, positions, points, groups, rng)
        self._keep(replace(cases, records=records, target=target), rng)
        if supervision.weight is not None:
            self._erase(np.flatnonzero(supervision.weight == 0))
        return self

    @whole_update
    def add_cases(
        self,
        X: Table,
        y: Any = None,
        *,
        groups: Any = None,
        dates: Any = None,
        ids: Any = None,
        show: Any = None,
        replace: bool = False,
    ) -> Self:
        """Make more rows findable, under the same metric. Their positions follow the others'.

        Parameters
        ----------
        X : table of shape (n_new, n_columns)
        y : array-like of shape (n_new,) or (n_new, n_targets), optional
        groups, dates, ids : array-like of shape (n_new,), optional
        show : frame of shape (n_new, n_shown), optional
            As for ``fit``.
        replace : bool, default=False
            Remove the older rows that have one of these IDs, as ``remove_cases`` does.

        Returns
        -------
        self
        """
        encoded, target = self._encode(X), self.cases_.target
        n_rows = encoded.shape[0]
        if target is not None:
            blank = np.full((n_rows, *target.outcomes(np.arange(1)).shape[1:]), None)
            target = target.read_more(blank if y is None else y, n_rows)
        every = np.ones(n_rows)
        self._add(
            X, encoded, target, every, every > 0, groups=groups, dates=dates, ids=ids, show=show
        )
        self._settle_added(every, ids, replace)
        return self
