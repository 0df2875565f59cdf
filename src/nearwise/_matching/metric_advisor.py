"""Which pairs to judge next, for a metric and its clusters."""

from typing import Any

import numpy as np

from nearwise._clustering.mixture import squared_distances
from nearwise._columns.encoder import Encoded
from nearwise._matching.advice import N_PARTS, Advisor, Outlook
from nearwise._matching.questions import choose_questions
from nearwise._metrics.auto.estimator import AutoMetric
from nearwise._metrics.maps import Map
from nearwise._metrics.user import encoder_for, fit_metric
from nearwise._supervision.pairs import Pairs, answers, linked_sets, unchecked_pairs
from nearwise._supervision.splits import deal_folds
from nearwise._supervision.supervision import Supervision
from nearwise._utils.checks import draw_seeds, make_rng
from nearwise._utils.messages import quietly
from nearwise._utils.parallel import one_blas_thread
from nearwise._utils.types import Array, Rng, Table

_POOL = 2000  # of judged rows, and of others
_GAUGE = 500  # rows whose neighbours show how far a metric has moved
_SETTLED = 0.1  # of those neighbours


class MetricAdvisor(Advisor):
    """``learn`` fits the metric. The links count from ``tell`` on."""

    def __init__(
        self,
        X: Table,
        *,
        metric: Any,
        groups: Any,
        columns: dict[str, Any],
        rng: Rng,
        n_jobs: int | None,
    ) -> None:
        super().__init__(X.shape[0], groups)
        self.metric, self.n_jobs = AutoMetric(linear=True) if metric is None else metric, n_jobs
        encoder = encoder_for(self.metric, X, None, columns)
        self.encoded = Encoded(encoder.transform(X), encoder)
        self.seed, self.order = draw_seeds(rng, 1)[0], rng.permutation(self.n_rows)
        self.map: Map | None = None

    def learn(self) -> None:
        pairs = self.pairs
        self.map = learned = self._fit(pairs)
        if (outlook := self.too_few(pairs)) is not None:
            self.outlook = outlook
            return
        same = answers(pairs)[1]
        kept = (
            deal_folds(np.arange(len(same)), N_PARTS, make_rng(self.seed), same.astype(np.intp)) > 0
        )
        weights = pairs.similar_weight * kept[same], pairs.dissimilar_weight * kept[~same]
        with quietly():
            other = self._fit(
                unchecked_pairs(pairs.similar, pairs.dissimilar, self.n_rows, *weights)
            )
        now, before = self._neighbours(learned), self._neighbours(other)
        share = 1 - (now & before).sum() / now.sum()
        self.outlook = Outlook(
            bool(share > _SETTLED),
            f"Answers {'still help' if share > _SETTLED else 'hardly change the distance now'}: "
            f"without a quarter of them, {share:.0%} of a row's neighbours would change."
            + " More would only place the rows that they name."
            * bool(share <= _SETTLED),
        )

    def next_pairs(self, count: int) -> Array:
        if self.map is None:
            self.learn()
        assert self.map is not None
        rng = make_rng(self.seed + len(self.asked))
        pool, pooled = _pool(self.pairs, rng)
        codes = pool if self.groups is None else self.groups[pool]
        before = unchecked_pairs(self.asked, None, self.n_rows)[pool].similar
        with one_blas_thread():
            points = self.map.embed_rows(self.encoded.rows, pool)
            return np.asarray(pool[choose_questions(points, pooled, before, codes, count, rng)])

    def _fit(self, pairs: Pairs) -> Map:
        told = Supervision.read(
            self.n_rows, pairs=pairs, groups=self.groups
        ).without_lone_dissimilar()
        metric = self.metric if told.pairs is not None else AutoMetric(linear=True)
        return fit_metric(metric, self.encoded, told, make_rng(self.seed), self.n_jobs)[1]

    def _neighbours(self, learned: Map) -> Array:
        """Among some rows, whether each is in the nearest twentieth of each other."""
        points = learned.embed_rows(self.encoded.rows, np.sort(self.order[:_GAUGE]))
        squares = squared_distances(*[points - points.mean(axis=0)] * 2)
        np.fill_diagonal(squares, np.inf)
        count = min(max(5, len(squares) // 20), len(squares) - 1)
        return np.asarray(squares <= np.sort(squares, axis=1)[:, count - 1 : count])


def _pool(pairs: Pairs, rng: Rng) -> tuple[Array, Pairs]:
    """The rows to choose among, and all that the answers say of them."""
    judged = np.union1d(pairs.similar, pairs.dissimilar)
    others = np.setdiff1d(np.arange(pairs.n_rows), judged, assume_unique=True)
    pool = np.union1d(*(rng.permutation(rows)[:_POOL] for rows in (judged, others)))
    if len(judged) <= _POOL:
        return pool, pairs[pool]
    # Chains pass through rows that are left out, so one row of the pool speaks for each set.
    sets = linked_sets(pairs.similar, pairs.n_rows)
    speaker = np.full(sets.max() + 1, -1)
    speaker[sets[pool]] = np.arange(len(pool))
    similar = np.column_stack([np.arange(len(pool)), speaker[sets[pool]]])
    apart = speaker[sets[pairs.dissimilar]]
    apart = apart[(apart >= 0).all(axis=1) & (apart[:, 0] != apart[:, 1])]
    return pool, unchecked_pairs(similar, apart, len(pool))
