"""Ordered classes are learned, shown and scored in their order."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

import nearwise as nw
from nearwise._prediction.ordinal import fit_ordinal
from nearwise._supervision.targets import Classes
from nearwise._supervision.targets.base import Predictions

GRADES = ["none", "mild", "bad", "severe", "grave", "fatal"]


def graded(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 6))
    rank = np.digitize(X[:, :3].sum(axis=1) + rng.normal(0, 0.5, n_rows), [-2, -1, 0, 1, 2])
    return X, pd.Series(pd.Categorical.from_codes(rank, [*GRADES, "unused"], ordered=True))


def test_the_order_improves_the_probabilities(tmp_path):
    (X, y), (new, truth) = graded(120, 0), graded(1000, 1)
    y[7] = None
    nw.save(nw.MetricClassifier(random_state=0).fit(X, y), tmp_path / "m.nw")
    ordered, plain = (
        nw.load(tmp_path / "m.nw"),
        nw.MetricClassifier(random_state=0).fit(X, y.astype(object)),
    )
    ours, theirs = (log_loss(truth.astype(str), own.predict_proba(new)) for own in (ordered, plain))
    assert ours < theirs
    assert ordered.classes_.tolist() == sorted(GRADES)
    assert list(ordered.predict_table(new[:2]))[1:] == [f"probability_{name}" for name in GRADES]


def test_the_link_finds_its_slope_and_cuts():
    rng, order = np.random.default_rng(0), np.array([2, 0, 1, 3])
    shares = rng.dirichlet(np.full(4, 0.3), 20_000)
    below = expit(3 * (np.array([0.8, 1.3, 2.4]) - (shares @ order)[:, None]))
    labels = order.argsort()[(rng.random((20_000, 1)) > below).sum(axis=1)]
    link = fit_ordinal(shares, labels, order, np.ones(20_000))
    np.testing.assert_allclose(link, [3, 0.8, 1.3, 2.4], rtol=0.05)


def test_a_far_miss_scores_worse_than_a_near_one():
    target = Classes.read(pd.Categorical(GRADES[:3], GRADES, ordered=True), 3)
    said = np.full(3, target.classes.tolist().index("none"))
    found = dict(target.measures(Predictions(said, np.eye(3)[said]), np.ones(3), target.classes))
    assert found["mean steps off"].value == pytest.approx((0 + 1 + 2) / 3)
    assert found["ranked probability score"].value == pytest.approx((0 + 0.5 + 1) / 3)
    assert list(found)[-3:] == [f"recall of {name}" for name in GRADES[:3]]
