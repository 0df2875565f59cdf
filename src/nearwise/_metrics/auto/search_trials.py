"""Maps for search, learned without each fold of the queries, and the choice among them."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearwise._math import linalg
from nearwise._math.measures import Score
from nearwise._math.standardisation import MAX_DIRECT_COLUMNS, REDUCED_COLUMNS
from nearwise._metrics.auto.held_queries import MERIT, Fold, HeldQueries
from nearwise._metrics.auto.plain import PlainDistance, principal_map
from nearwise._metrics.auto.ranking import solve_ranking
from nearwise._metrics.auto.shrinkage import PlainMap, sample_of, total_spread
from nearwise._supervision.relevance import relevances
from nearwise._supervision.splits import others
from nearwise._supervision.supervision import Supervision
from nearwise._utils.blocks import dense
from nearwise._utils.checks import draw_seeds, make_rng
from nearwise._utils.parallel import run_threads
from nearwise._utils.types import Array, Matrix, Rng

_STEPS = (8, 24, 70, 200)  # few judgements are soon learned by heart
_SHARES = (0.1, 0.3, 0.6, 0.85)  # of plain distance; never 0, since unseen topics need it
_MOST_LEARNED = 128  # outputs; plain distance supplies the rest
# What a map must gain over plain distance: so many standard errors, and so many lost queries if it
# is wholly learned, since a few lucky queries show no spread.
_ERRORS, _LOST_QUERIES = 0.5, 2.0


class Candidate(NamedTuple):
    """How long to train, and the share of plain distance."""

    n_steps: int
    share: float


KEEP_PLAIN = Candidate(0, 1.0)


class SearchTrials:
    """Each fold's maps and their scores, which are found when first needed."""

    def __init__(
        self,
        X: Matrix,
        plain: PlainDistance,
        baseline: PlainMap,
        supervision: Supervision,
        held: HeldQueries,
        rng: Rng,
        n_jobs: int | None,
    ) -> None:
        self.held, self.baseline = held, baseline
        self._supervision, self._n_jobs = supervision, n_jobs
        scale = plain.scale * (plain.spread > 0)
        self._basis = sparse.diags_array(scale)
        if X.shape[1] > (REDUCED_COLUMNS if sparse.issparse(X) else MAX_DIRECT_COLUMNS):
            untested = X[held.untested_rows(X.shape[0])]
            self._basis = principal_map(untested, scale, REDUCED_COLUMNS, rng)
        self._Z = plain.points(X, self._basis)
        self._seed = draw_seeds(rng, 1)[0]
        self._plain = plain.points(X, baseline.components)
        self._scores = {KEEP_PLAIN: held.plain_scores(self._plain)}
        self._maps: dict[int, list[Array]] = {}

    def learn_from_all(self, n_steps: int) -> Array:
        """A map of the encoded columns, from every query."""
        return np.asarray(self._learn(np.arange(len(self._Z)), n_steps) @ self._basis)

    def scores(self, choice: Candidate) -> Array:
        """(n_tested, 4), as ``Fold.scores`` gives them."""
        n_steps, share = choice
        if choice not in self._scores:
            if n_steps not in self._maps:
                rests = [others(len(self._Z), fold.held) for fold in self.held.folds]
                learn = partial(self._learn, n_steps=n_steps)
                self._maps[n_steps] = run_threads(learn, rests, self._n_jobs)
            tasks = zip(self.held.folds, self._maps[n_steps], strict=True)
            found = run_threads(lambda task: self._test(*task, share), tasks, self._n_jobs)
            self._scores[choice] = np.vstack(found)
        return self._scores[choice]

    def choose(self, queries: Array | None = None) -> Candidate:
        """Longer training while it gains, and then the best share.

        ``queries`` marks those of the tested to go by. With it, no further map is learned.
        """
        count = len(np.unique(self.held.draws if queries is None else self.held.draws[queries]))

        def gain(choice: Candidate, rival: Candidate) -> Score:
            return self.held.mean((self.scores(choice) - self.scores(rival))[:, MERIT], queries)

        def bound(choice: Candidate) -> float:
            value, error = gain(choice, KEEP_PLAIN)
            return value - _ERRORS * error - _LOST_QUERIES * (1 - choice.share) ** 2 / count

        best, *longer = (
            Candidate(steps, _SHARES[1]) for steps in (_STEPS if queries is None else self._maps)
        )
        for choice in longer:
            value, error = gain(choice, best)
            best = choice if value > 0 else best
            if value <= error:
                break
        return max(KEEP_PLAIN, *(best._replace(share=share) for share in _SHARES), key=bound)

    def _learn(self, rows: Array, n_steps: int) -> Array:
        width = self._Z.shape[1]
        count = min(self.baseline.n_outputs or _MOST_LEARNED, _MOST_LEARNED, width)
        if not (kinds := relevances(self._supervision.take(rows))):
            return np.zeros((count, width))
        return solve_ranking(self._Z[rows], kinds, count, n_steps, make_rng(self._seed))

    def _test(self, fold: Fold, learned: Array, share: float) -> Array:
        """The scores of what ``Baseline.blend`` would make of this map."""
        points = self._Z @ learned.T.astype(np.float32)
        points *= (1 - share) ** 0.5 / total_spread(points)
        plain = self._plain * share**0.5
        if (count := self.baseline.n_outputs) is None:
            return fold.scores(points, plain)
        joined = np.hstack([points, dense(plain, np.float32)])
        identity = np.eye(joined.shape[1], dtype=np.float32)
        axes = linalg.strongest_directions(identity, sample_of(joined), count)
        return fold.scores(joined @ axes.T.astype(np.float32))
