"""Judging whether two rows are the same or different."""

from typing import Annotated, Any, ClassVar, Self

import numpy as np
from scipy.special import expit
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import roc_auc_score
from sklearn.utils import Tags

from nearwise._matching.thresholds import STRATEGIES, best_threshold, fit_curve
from nearwise._math.linalg import pair_distances
from nearwise._metrics.auto.estimator import AutoMetric
from nearwise._metrics.user import MetricUser
from nearwise._supervision.derive import derive_pairs
from nearwise._supervision.held_out_pairs import gauge_rows, held_out_distances, spread
from nearwise._supervision.pairs import Pairs, answers, unchecked_pairs
from nearwise._supervision.supervision import Supervision
from nearwise._utils.checks import check_choice, check_number, make_rng
from nearwise._utils.messages import quietly, warn
from nearwise._utils.schema import stored
from nearwise._utils.state import fresh_fit, whole_update
from nearwise._utils.types import Array, Matrix, Rng, Seed, Table

_FEWEST_HELD_OUT = 5  # of each kind
_DRAWN = 1000  # pairs of each kind, from a target


@stored("PairClassifier")
class PairClassifier(MetricUser):
    """Learns a distance from pairs, and the threshold below which two rows are "the same".

    Training pairs are nearer than new ones will be, so the threshold and the chances are set by
    cross-validation, on distances under metrics that saw neither row of the pair.

    Pairs may stand in y's place, in ``fit`` and ``score``. So ``cross_val_score(model, X, pairs)``
    and ``GridSearchCV(...).fit(X, pairs)`` split the rows, and hand each side the pairs within it.

    Parameters
    ----------
    metric : estimator, optional
        By default ``AutoMetric(linear=True)``.
    strategy : {"accuracy", "f_beta", "max_tpr", "max_tnr"}, default="accuracy"
        What the threshold maximises. "max_tpr" finds most similar pairs while it gets
        ``min_rate`` of the dissimilar ones right, and "max_tnr" the other way round.
    min_rate : float, default=0.95
    beta : float, default=1.0
        For "f_beta": how many times as much recall counts as precision.
    categorical, free_text, ignore : lists of column names or positions, optional
        Columns to read as categories, to read as free text, and to leave out.
    pretrained : str or path, optional
        A model of the hub, or a folder, that encodes the free text in place of n-grams.
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional

    Attributes
    ----------
    threshold_ : float
        Two rows at this distance or less are judged similar.
    metric_ : estimator

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> import nearwise as nw
    >>> X, y = load_iris(return_X_y=True)
    >>> judge = nw.PairClassifier(nw.LFDA(), random_state=0).fit(X, y)
    >>> judge.predict_pairs(X, [(0, 1), (0, 120)]).tolist()
    [True, False]
    """

    threshold_: Annotated[float, "threshold"]
    _curve: Annotated[tuple[float, float], "curve"]  # the log odds' slope and intercept

    # With metadata routing on, pairs reach these methods with no request from the user.
    __metadata_request__fit: ClassVar[dict[str, Any]] = {"pairs": True}
    __metadata_request__score: ClassVar[dict[str, Any]] = {"pairs": True}

    def __init__(
        self,
        metric: Any = None,
        *,
        strategy: str = "accuracy",
        min_rate: float = 0.95,
        beta: float = 1.0,
        categorical: Any = None,
        free_text: Any = None,
        pretrained: Any = None,
        ignore: Any = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.metric = metric
        self.strategy = strategy
        self.min_rate = min_rate
        self.beta = beta
        self.categorical = categorical
        self.free_text = free_text
        self.pretrained = pretrained
        self.ignore = ignore
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fresh_fit
    def fit(
        self, X: Table, y: Any = None, *, pairs: Pairs | None = None, groups: Any = None
    ) -> Self:
        """Learn the metric and the threshold from pairs, from a target y, or from both.

        With no dissimilar pairs, random pairs that no chain of links joins stand in for them.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,), or Pairs, optional
        pairs : Pairs, optional
        groups : array-like of shape (n_rows,), optional
            Rows that no split may part.

        Returns
        -------
        self
        """
        self._check_strategy()
        y, pairs = _target_and_pairs(y, pairs)
        rng, encoded = make_rng(self.random_state), self._fit_encoder(X, y)
        known = Supervision.read(encoded.shape[0], y, pairs=pairs, groups=groups)
        judged = _judged(known, rng)
        self._fit_metric(encoded, known, rng)
        ends, same, weight = answers(judged)
        if not isinstance(self.metric, FrozenEstimator):
            distances = self._held_out(encoded, known, judged, rng)
            tested = ~np.isnan(distances)
            if min((tested & same).sum(), (tested & ~same).sum()) >= _FEWEST_HELD_OUT:
                # Each kind keeps its weight, however many of its pairs could be held out.
                share = np.bincount(same, weight) / np.bincount(same, weight * tested)
                weight = weight * share[same.astype(np.intp)]
                return self._calibrate(distances[tested], same[tested], weight[tested])
            warn("Too few pairs can be held out, so the threshold is set on the training pairs.")
        return self._calibrate(self._distances(encoded, ends), same, weight)

    @whole_update
    def calibrate(self, X: Table, pairs: Pairs) -> Self:
        """Set the threshold and the chances again, on pairs that ``fit`` did not see.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        pairs : Pairs
            Of both kinds.

        Returns
        -------
        self
        """
        self._check_strategy()
        encoded = self._encode(X)
        ends, same, weight = answers(_of_table(pairs, encoded))
        if same.all() or not same.any():
            raise ValueError("Calibration needs both similar and dissimilar pairs.")
        return self._calibrate(self._distances(encoded, ends), same, weight)

    def pair_distances(self, X: Table, pairs: Any) -> Array:
        """The distance of each pair of X's rows.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        pairs : array-like of shape (n_pairs, 2), or Pairs
            Positions in X. Of a ``Pairs``, the similar come first.

        Returns
        -------
        array of shape (n_pairs,)
        """
        encoded = self._encode(X)
        if not isinstance(pairs, Pairs):
            pairs = unchecked_pairs(pairs, None, encoded.shape[0])
        return self._distances(encoded, answers(_of_table(pairs, encoded))[0])

    def predict_pairs(self, X: Table, pairs: Any) -> Array:
        """Whether each pair is similar.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        pairs : array-like of shape (n_pairs, 2), or Pairs
            Positions in X. Of a ``Pairs``, the similar come first.

        Returns
        -------
        bool array of shape (n_pairs,)
        """
        return self.pair_distances(X, pairs) <= self.threshold_

    def predict_pairs_proba(self, X: Table, pairs: Any) -> Array:
        """Each pair's chance of being similar, if picked as those of ``fit`` were.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        pairs : array-like of shape (n_pairs, 2), or Pairs
            Positions in X. Of a ``Pairs``, the similar come first.

        Returns
        -------
        array of shape (n_pairs,)
        """
        distances = self.pair_distances(X, pairs)
        return np.asarray(expit(self._curve[1] - self._curve[0] * distances))

    def score(self, X: Table, y: Any = None, *, pairs: Pairs | None = None) -> float:
        """ROC AUC: the chance that a similar pair is nearer than a dissimilar one.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,), or Pairs, optional
        pairs : Pairs, optional

        Returns
        -------
        float
            NaN, with a warning, if no pair is similar.
        """
        y, pairs = _target_and_pairs(y, pairs)
        encoded = self._encode(X)
        if y is None and pairs is None:
            raise ValueError("score needs pairs. Cross-validate with them in y's place.")
        if pairs is not None and not len(_of_table(pairs, encoded).similar):
            warn("No similar pair lies within these rows, so the score is NaN. Use fewer folds.")
            return float("nan")
        known = Supervision.read(encoded.shape[0], y, pairs=pairs)
        ends, same, weight = answers(_judged(known, make_rng(0)))
        return float(roc_auc_score(same, -self._distances(encoded, ends), sample_weight=weight))

    def _default_metric(self) -> Any:
        return AutoMetric(linear=True)

    def _held_out(self, encoded: Matrix, known: Supervision, judged: Pairs, rng: Rng) -> Array:
        def embed(train: Array, rows: Array) -> Array:
            metric = self._learn_metric(encoded[train], known.take(train), rng)[1]
            return metric.embed_rows(encoded, rows)

        with quietly():
            distances = held_out_distances(judged, embed, known.with_copies(encoded).units, rng)
        return distances * spread(self.map_.embed_rows(encoded, gauge_rows(known.n_rows)))

    def _distances(self, encoded: Matrix, ends: Array) -> Array:
        rows, position = np.unique(ends, return_inverse=True)
        return pair_distances(self.map_.embed_rows(encoded, rows), position.reshape(-1, 2))

    def _calibrate(self, distances: Array, same: Array, weight: Array) -> Self:
        weight = weight / weight.mean()
        self._curve = fit_curve(-distances, same, weight)
        self.threshold_ = best_threshold(
            distances, same, weight, self.strategy, self.min_rate, self.beta
        )
        return self

    def _check_strategy(self) -> None:
        check_choice("strategy", self.strategy, STRATEGIES)
        check_number("min_rate", self.min_rate, 0, 1)
        check_number("beta", self.beta, strict=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _target_and_pairs(y: Any, pairs: Pairs | None) -> tuple[Any, Pairs | None]:
    if not isinstance(y, Pairs):
        return y, pairs
    if pairs is not None:
        raise ValueError("Give the pairs once: in y's place or as pairs=.")
    return None, y


def _of_table(pairs: Pairs, encoded: Matrix) -> Pairs:
    """The pairs, once it is checked that they are about this table."""
    if pairs is None:
        raise ValueError("pairs must be nearwise.Pairs(..., n_rows=len(X)).")
    Supervision.read(encoded.shape[0], pairs=pairs)
    return pairs


def _judged(known: Supervision, rng: Rng) -> Pairs:
    """The pairs that say what "the same" means: those given, or else some drawn from y."""
    if known.pairs is not None:
        known = Supervision(known.n_rows, pairs=known.pairs, groups=known.groups)
    count = min(_DRAWN, 5 * known.n_rows) if known.pairs is None else 0
    return derive_pairs(known, count, rng, "PairClassifier")
