"""Similar cases, with or without a target."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from nearwise._cases.finder import CaseFinder
from nearwise._search.index import check_search
from nearwise._supervision.comparisons import Comparisons
from nearwise._supervision.pairs import Pairs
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
        "auto" is approximate for large tables, if FAISS is installed. See ``search_``.
    categorical, ignore : lists of columns, optional
    random_state : int, optional
    n_jobs : int, optional
    """

    def __init__(
        self,
        metric: Any = None,
        *,
        n_neighbors: int | None = None,
        search: str = "auto",
        categorical: Any = None,
        ignore: Any = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.metric = metric
        self.n_neighbors = n_neighbors
        self.search = search
        self.categorical = categorical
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
        ids: Any = None,
        show: Any = None,
    ) -> Self:
        """Learn the metric from whatever is given, and keep every row of X as a case."""
        check_count("n_neighbors", self.n_neighbors, optional=True)
        check_search(self.search)
        rng = make_rng(self.random_state)
        encoded = self._fit_encoder(X, y)
        n_rows = encoded.shape[0]
        records = self._records(X, n_rows, ids, show)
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
        self._fit_metric(encoded, supervision, rng)
        cases = self._new_store(encoded, np.arange(n_rows), self._embed(encoded), groups, rng)
        self._keep(replace(cases, records=records, target=target), rng)
        return self

    @whole_update
    def add_cases(
        self, X: Table, y: Any = None, *, groups: Any = None, ids: Any = None, show: Any = None
    ) -> Self:
        """Make more rows findable, under the same metric. Their positions follow the others'."""
        encoded, target = self._encode(X), self.cases_.target
        n_rows = encoded.shape[0]
        if target is not None:
            blank = np.full((n_rows, *target.outcomes(np.arange(1)).shape[1:]), None)
            target = target.read_more(blank if y is None else y, n_rows)
        every = np.ones(n_rows)
        self._add(X, encoded, target, every, every > 0, groups=groups, ids=ids, show=show)
        return self
