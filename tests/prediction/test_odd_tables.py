"""The default models on small, odd tables: each gets sound answers, in silence from NumPy."""

import numpy as np
import pandas as pd
import pytest

import nearwise as nw

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::nearwise.NearwiseWarning")


def few_distinct_rows(rng, n_rows):
    count = rng.integers(2, 6)
    return rng.normal(size=(count, rng.integers(1, 5)))[np.arange(n_rows) % count]


def flags_only(rng, n_rows):
    return rng.random((n_rows, rng.integers(1, 5))) < 0.4


def heavy_ties(rng, n_rows):
    return np.column_stack([rng.poisson(0.3, (n_rows, 2)), 1e6 * (rng.random(n_rows) < 0.1)])


def ages_and_a_flag(rng, n_rows):
    return np.column_stack([rng.random(n_rows) < 0.3, rng.integers(30, 80, n_rows)])


def one_row_differs(rng, n_rows):
    return np.outer(np.arange(n_rows) == rng.integers(n_rows), [1.0, 3.0])


def one_column_thrice(rng, n_rows):
    return np.outer(rng.integers(3, size=n_rows), [1, -1e-8, 1e8])


SHAPES = (
    few_distinct_rows,
    flags_only,
    heavy_ties,
    ages_and_a_flag,
    one_row_differs,
    one_column_thrice,
)


def outcome(kind, X, rng):
    is_high, row = X[:, 0] > X[:, 0].mean(), np.arange(len(X))
    return {
        "classes": np.append([0, 1], rng.random(len(X) - 2) < 0.15 + 0.45 * is_high[2:]),
        "classes that a column gives away": is_high,
        "classes, one of them rare": np.where(
            row < rng.integers(1, 3), 2, row % rng.integers(1, 3)
        ),
        "numbers": 2 * is_high + rng.normal(size=len(X)),
        "numbers that a column gives away": 3.0 * X[:, 0],
        "numbers, nearly all zero": 50.0 * (row >= len(X) - rng.integers(1, 3)),
    }[kind]


KINDS = (
    "classes",
    "classes that a column gives away",
    "classes, one of them rare",
    "numbers",
    "numbers that a column gives away",
    "numbers, nearly all zero",
)


def assert_sound(shape, kind, n_rows, rng):
    X = shape(rng, n_rows).astype(float)
    X[0, 0] += np.ptp(X[:, 0]) == 0
    y, X = outcome(kind, X, rng), pd.DataFrame(X).add_prefix("x")
    if kind.startswith("classes"):
        model = nw.MetricClassifier(random_state=0).fit(X, y)
        answers, truth = model.predict_proba(X), y[:, None] == model.classes_
        np.testing.assert_allclose(answers.sum(axis=1), 1)
        assert answers.min() >= 0
    else:
        model = nw.MetricRegressor(random_state=0).fit(X, y)
        answers, truth = model.predict(X), y
        low, high = model.predict_interval(X).T
        assert (low <= high).all()
    # On its own rows, no model may do much worse than their mean.
    assert np.square(answers - truth).mean() < 1.2 * np.var(truth, axis=0).mean() + 1 / n_rows
    assert np.isfinite(model.case_points()).all() and np.isfinite(model.transform(X)).all()
    assert model.cohort(X[:3]).summary.notna().all(axis=None)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", SHAPES)
def test_a_small_table(shape, kind):
    rng = np.random.default_rng([SHAPES.index(shape), KINDS.index(kind)])
    assert_sound(shape, kind, rng.choice([7, 12, 25, 60, 130]), rng)


@pytest.mark.parametrize(("shape", "kind"), list(zip(SHAPES, np.roll(KINDS, 3), strict=True)))
def test_a_table_that_is_large_enough_for_trees_and_a_network(shape, kind):
    n_rows = 500 if shape is ages_and_a_flag else 310
    assert_sound(shape, str(kind), n_rows, np.random.default_rng(0))
