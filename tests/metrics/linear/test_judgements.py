"""Weights, sets and quadruplets, over every learner."""

import numpy as np
import pytest
from every_learner import UNSUPERVISED, assert_same_distances, make, over, pairs_of, table, takes
from scipy.spatial.distance import pdist

import nearwise as nw

pytestmark = pytest.mark.filterwarnings("ignore:A chain of similar pairs")
N = 120
X, y = table(N, 6)
other = np.arange(N) // 3 % 3  # a second notion of similarity, held by column 1
X[:, 1] += 4 * other


def contrast(points, classes):
    """How much farther apart rows of different classes lie than rows of one class."""
    distances, same = pdist(points), pdist(classes[:, None]) == 0
    return distances[~same].mean() / distances[same].mean()


def both_notions(kind, first, second):
    """Judgements by y with the weight ``first``, and by the other notion with ``second``."""
    notions = [pairs_of(classes, 100, seed) for seed, classes in enumerate((y, other))]
    similar = np.vstack([pairs.similar for pairs in notions])
    dissimilar = np.vstack([pairs.dissimilar for pairs in notions])
    weight = np.repeat([first, second], 100)
    clash = (similar[:, None] == dissimilar).all(axis=2)
    kept = ~clash.any(axis=0) & ~clash.any(axis=1)
    similar, dissimilar, weight = similar[kept], dissimilar[kept], weight[kept]
    if kind == "pairs":
        return nw.Pairs(
            similar, dissimilar, n_rows=N, similar_weight=weight, dissimilar_weight=weight
        )
    return nw.Comparisons(np.hstack([similar, dissimilar]), n_rows=N, weight=weight)


@over(but=UNSUPERVISED)
@pytest.mark.parametrize("kind", ["pairs", "comparisons"])
def test_weights_choose_between_two_notions(name, kind):
    if (name, kind) == ("RCA", "comparisons"):
        with pytest.raises(ValueError, match="LSML"):
            make(name).fit(X, comparisons=both_notions(kind, 1, 1))
        return
    preferences = []
    for weights in ((1, 0.01), (0.01, 1)):
        points = make(name).fit(X, **{kind: both_notions(kind, *weights)}).transform(X)
        preferences.append(contrast(points, y) / contrast(points, other))
    assert preferences[0] > 1 > preferences[1] and preferences[0] > 1.25 * preferences[1]


@over(but=UNSUPERVISED)
def test_only_the_ratios_of_weights_matter(name):
    fits = (make(name).fit(X, pairs=both_notions("pairs", 4 * unit, unit)) for unit in (1, 1024))
    maps = [fit.transform(X) for fit in fits]
    assert_same_distances(*(points / pdist(points).mean() for points in maps), 1e-4)


@over(but=UNSUPERVISED)
def test_sets_of_alike_rows_are_enough(name):
    sets = [rows for label in range(3) for rows in np.flatnonzero(y == label).reshape(-1, 8)]
    # A third of the random pairs that stand in for dissimilar ones are alike.
    learner = make(name, **({"nu": 0.6} if takes(name, "nu") else {}))
    points = learner.fit(X, pairs=nw.Pairs.from_sets(sets, n_rows=N)).transform(X)
    assert contrast(points, y) > 1.08 * contrast(X / X.std(axis=0), y)
