"""Clusters from an expert's links."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
from sklearn.base import ClusterMixin

from nearwise._clustering.assignment import find_clusters
from nearwise._clustering.count import MOST_FOUND
from nearwise._clustering.prototypes import Prototypes
from nearwise._metrics.auto.estimator import AutoMetric
from nearwise._metrics.user import MetricUser
from nearwise._supervision.comparisons import Comparisons
from nearwise._supervision.pairs import Pairs, unchecked_pairs
from nearwise._supervision.supervision import Supervision
from nearwise._utils.checks import check_count, make_rng
from nearwise._utils.messages import either, progress, warn
from nearwise._utils.parallel import one_blas_thread
from nearwise._utils.schema import stored
from nearwise._utils.state import fresh_fit
from nearwise._utils.types import Array, Seed, Table

MOST_CLUSTERS = 1000
_MANY_CLUSTERS, _FEW_ROWS = 20, 6  # so many, of fewer rows than this each, are entities


@stored("MetricClustering")
class MetricClustering(ClusterMixin, MetricUser):
    """Learns a distance from similar and dissimilar links, and finds the groups under it.

    Rows that similar links join share a cluster, and the rows of a dissimilar link do not. Links
    that cannot hold are in ``broken_links_``, with a warning. With no links it clusters by
    standardised distance.

    Parameters
    ----------
    n_clusters : int, optional
        At most 1,000. By default the number is found, from 2 to 300.
    metric : estimator, optional
        By default ``AutoMetric(linear=True)``.
    categorical, free_text, ignore : lists of column names or positions, optional
        Columns to read as categories, to read as free text, and to leave out.
    pretrained : str or path, optional
        A model of the hub, or a folder, that encodes the free text in place of n-grams.
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional

    Attributes
    ----------
    labels_ : array of shape (n_rows,)
        Clusters are numbered from 0, in the order of their first rows.
    n_clusters_ : int
    cluster_centers_ : array of shape (n_clusters_, n_outputs)
        In the space of ``transform``. Clusters need not be round, so a row may lie nearer to the
        centre of another.
    broken_links_ : Pairs
        The similar links that lie across clusters, and the dissimilar ones within one.
    metric_ : estimator

    Examples
    --------
    >>> import nearwise as nw
    >>> X = [[0, 5], [1, 1], [0, 3], [9, 2], [8, 5], [9, 4]]
    >>> pairs = nw.Pairs([(0, 1), (3, 4)], [(0, 4)], n_rows=6)
    >>> nw.MetricClustering(2, random_state=0).fit_predict(X, pairs=pairs).tolist()
    [0, 0, 0, 1, 1, 1]
    """

    labels_: Annotated[Array, "labels: int[_]"]
    n_clusters_: Annotated[int, "n_clusters"]
    cluster_centers_: Annotated[Array, "cluster_centers: float[_, _]"]
    broken_links_: Annotated[Pairs, "broken_links"]
    _prototypes: Annotated[Prototypes, "prototypes"]

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        metric: Any = None,
        categorical: Any = None,
        free_text: Any = None,
        pretrained: Any = None,
        ignore: Any = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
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
        groups: Any = None,
    ) -> Self:
        """Learn the metric and the clusters.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,), optional
            Classes, missing where unknown, count as links. Numbers shape only the metric.
        pairs : Pairs, optional
            The links.
        comparisons : Comparisons, optional
            They shape only the metric.
        groups : array-like of shape (n_rows,), optional
            A link within a group is respected, but does not shape the metric.

        Returns
        -------
        MetricClustering
        """
        check_count("n_clusters", self.n_clusters, optional=True)
        rng, encoded = make_rng(self.random_state), self._fit_encoder(X, y)
        n_rows = encoded.shape[0]
        if (self.n_clusters or 0) > min(n_rows, MOST_CLUSTERS):
            raise ValueError(
                f"{self.n_clusters:,} clusters are too many: the table has {n_rows:,} sample(s), "
                f"and the limit is {MOST_CLUSTERS:,}."
            )
        supervision = Supervision.read(
            n_rows, y, pairs=pairs, comparisons=comparisons, groups=groups
        )
        self._fit_metric(encoded, supervision.without_lone_dissimilar(), rng)
        links = _links(replace(supervision, pairs=pairs))
        progress("Finding the clusters")
        points_of = partial(self.map_.embed_rows, encoded)
        with one_blas_thread():
            found = find_clusters(points_of, links, self.n_clusters, rng)
        self.labels_, self.cluster_centers_, self._prototypes = found
        self.n_clusters_ = len(self.cluster_centers_)
        self.broken_links_ = _broken(links, self.labels_)
        if count := len(self.broken_links_.similar) + len(self.broken_links_.dissimilar):
            number = f" or do not fit in {self.n_clusters} clusters" if self.n_clusters else ""
            warn(f"{count:,} link(s) are not respected, as they contradict others{number}.")
        if self.n_clusters is None:
            _warn_of_entities(self.n_clusters_, n_rows)
        return self

    def fit_predict(self, X: Table, y: Any = None, **supervision: Any) -> Array:
        """Fit, and return ``labels_``.

        Parameters
        ----------
        X, y, **supervision
            As for ``fit``.

        Returns
        -------
        array of shape (n_rows,)
        """
        return self.fit(X, y, **supervision).labels_

    def predict(self, X: Table) -> Array:
        """The likeliest cluster of each new row. Links hold only in ``labels_``.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_rows, n_columns)

        Returns
        -------
        array of shape (n_rows,)
        """
        encoded = self._encode(X)
        return self._prototypes.place(partial(self.map_.embed_rows, encoded), encoded.shape[0])

    def _default_metric(self) -> Any:
        return AutoMetric(linear=True)


def _warn_of_entities(count: int, n_rows: int) -> None:
    if count >= _MANY_CLUSTERS and _FEW_ROWS * count > n_rows:
        finding = f"{count:,} clusters in {n_rows:,} rows leave only a few rows to each."
    elif count >= 0.9 * MOST_FOUND:
        finding = f"The search for the number of clusters ends at {MOST_FOUND}: there may be more."
    else:
        return
    warn(
        f"{finding} To find the rows that are the same person, product or place, use "
        f"{either('RecordMatcher', '`nearwise match`')}."
    )


def _links(supervision: Supervision) -> Pairs:
    """The pairs, and links that hold each class together and apart from the others."""
    pairs = Pairs([], n_rows=supervision.n_rows) if supervision.pairs is None else supervision.pairs
    if supervision.labels is None:
        return pairs
    rows = supervision.labelled()
    _, first, label = np.unique(supervision.labels[rows], return_index=True, return_inverse=True)
    if len(first) > MOST_CLUSTERS:
        raise ValueError(f"y has {len(first):,} classes, and the limit is {MOST_CLUSTERS:,}.")
    similar = np.delete(np.column_stack([rows[first][label], rows]), first, axis=0)
    dissimilar = rows[first][np.column_stack(np.triu_indices(len(first), 1))]
    return unchecked_pairs(
        np.vstack([pairs.similar, similar]),
        np.vstack([pairs.dissimilar, dissimilar]),
        supervision.n_rows,
        np.append(pairs.similar_weight, np.ones(len(similar))),
        np.append(pairs.dissimilar_weight, np.ones(len(dissimilar))),
    )


def _broken(links: Pairs, labels: Array) -> Pairs:
    across, within = np.not_equal(*labels[links.similar].T), np.equal(*labels[links.dissimilar].T)
    weights = links.similar_weight * across, links.dissimilar_weight * within
    return unchecked_pairs(links.similar, links.dissimilar, links.n_rows, *weights)
