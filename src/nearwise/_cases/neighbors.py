"""Similar cases, with or without a target."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from nearwise._cases.finder import CaseFinder
from nearwise._supervision.comparisons import Comparisons
from nearwise._supervision.pairs import Pairs
from nearwise._supervision.supervision import Supervision
from nearwise._utils.checks import check_count, make_rng
from nearwise._utils.schema import register
from nearwise._utils.types import Seed, Table


@register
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

    def fit(
        self,
        X: Table,
        y: Any = None,
        *,
        pairs: Pairs | None = None,
        comparisons: Comparisons | None = None,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> Self:
        """Learn the metric from whatever is given, and keep every row of X as a case."""
        check_count("n_neighbors", self.n_neighbors, optional=True)
        self._check_search()
        rng = make_rng(self.random_state)
        encoded = self._fit_encoder(X, y)
        supervision = Supervision.read(
            encoded.shape[0],
            y,
            pairs=pairs,
            comparisons=comparisons,
            sample_weight=sample_weight,
            groups=groups,
            target=getattr(self.metric, "target", "auto"),
        )
        self._fit_metric(encoded, supervision, rng)
        self._keep_cases(encoded, np.arange(encoded.shape[0]), self._embed(encoded), groups, rng)
        return self

    def add_cases(self, X: Table, *, groups: Any = None) -> Self:
        """Make more rows findable, under the same metric. Their positions follow the others'."""
        check_is_fitted(self, "index_")
        encoded = self._encode(X)
        self._add_cases(encoded, np.arange(encoded.shape[0]), groups)
        return self
