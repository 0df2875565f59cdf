"""Which pairs to judge next, for a metric and its clusters."""

from itertools import islice
from typing import Any

import numpy as np

from nearwise._clustering.mixture import squared_distances
from nearwise._columns.encoder import Encoded
from nearwise._matching.advice import Advisor, Outlook
from nearwise._matching.questions import Board
from nearwise._metrics.auto.estimator import AutoMetric
from nearwise._metrics.maps import Map
from nearwise._metrics.user import encoder_for, fit_metric
from nearwise._supervision.pairs import Pairs, answers, unchecked_pairs
from nearwise._supervision.splits import deal_folds
from nearwise._supervision.supervision import Supervision
from nearwise._utils.checks import make_rng
from nearwise._utils.messages import quietly
from nearwise._utils.parallel import one_blas_thread
from nearwise._utils.types import Array, Rng, Table

_POOL = 2000  # of judged rows, and of others
_GAUGE = 500  # rows whose neighbours show how far a metric has moved
_N_PARTS = 4  # what a quarter of the answers taught stands for what as many more would
_SETTLED = 0.1  # of those neighbours


class MetricAdvisor(Advisor):
    """``learn`` fits the metric. The links count from ``tell`` on."""

    def __init__(
        self, X: Table, metric: Any, columns: Any, groups: Any, rng: Rng, n_jobs: int | None
    ) -> None:
        super().__init__(X.shape[0], groups, rng)
        self.metric, self.n_jobs = AutoMetric(linear=True) if metric is None else metric, n_jobs
        encoder = encoder_for(self.metric, X, None, columns)
        self.encoded = Encoded(encoder.transform(X), encoder)
        self.gauge = np.sort(rng.permutation(self.n_rows)[:_GAUGE])

    def learn(self) -> None:
        pairs = self.pairs
        self.map = self._fit(pairs)
        self.outlook = self.too_few(pairs) or self._tested(pairs)

    def next_pairs(self, count: int) -> Array:
        rng, judged = make_rng(self.seed + len(self.asked)), self.links.judged
        drawn = (rng.permutation(np.flatnonzero(own))[:_POOL] for own in (judged, ~judged))
        pool = np.union1d(*drawn)
        groups = pool if self.groups is None else self.groups[pool]
        asked = unchecked_pairs(self.asked, None, self.n_rows)[pool].similar
        with one_blas_thread():
            points = self.map.embed_rows(self.encoded.rows, pool)
            board = Board(points, self.links.take(pool), asked, groups)
        return pool[np.fromiter(islice(board.questions(rng), count), (np.intp, 2))]

    def _tested(self, pairs: Pairs) -> Outlook:
        """By how far the metric moves without some of the answers."""
        same = answers(pairs)[1]
        parts = deal_folds(np.arange(len(same)), _N_PARTS, make_rng(self.seed), same.astype(int))
        weights = np.split(answers(pairs)[2] * (parts > 0), [same.sum()])
        with quietly():
            less = self._fit(unchecked_pairs(pairs.similar, pairs.dissimilar, len(pairs), *weights))
        now, before = self._neighbours(self.map), self._neighbours(less)
        share = 1 - (now & before).sum() / now.sum()
        change = f"without a quarter of them, {share:.0%} of a row's neighbours would change."
        if share > _SETTLED:
            return Outlook(True, f"Answers still help: {change}")
        more = "More would only place the rows that they name."
        return Outlook(False, f"Answers hardly change the distance now: {change} {more}")

    def _fit(self, pairs: Pairs) -> Map:
        known = Supervision.read(self.n_rows, pairs=pairs, groups=self.groups)
        known = known.without_lone_dissimilar()
        metric = self.metric if known.pairs is not None else AutoMetric(linear=True)
        return fit_metric(metric, self.encoded, known, make_rng(self.seed), self.n_jobs)[1]

    def _neighbours(self, learned: Map) -> Array:
        """Among some rows, whether each is in the nearest twentieth of each other."""
        points = learned.embed_rows(self.encoded.rows, self.gauge)
        squares = squared_distances(*[points - points.mean(axis=0)] * 2)
        np.fill_diagonal(squares, np.inf)
        count = min(max(5, len(squares) // 20), len(squares) - 1)
        return np.asarray(squares <= np.sort(squares, axis=1)[:, count - 1 : count])
