"""Input that breaks or misleads other metric learners, over every learner."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from every_learner import (
    RAW,
    UNSUPERVISED,
    assert_same_distances,
    assert_sound,
    make,
    neighbor_error,
    over,
    pairs_of,
    table,
    takes,
)
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import nearwise as nw

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
X, y = table()
X.flags.writeable = False


def fitted_points(name, rows, target=y, **given):
    return assert_sound(make(name).fit(rows, target, **given), rows)


@cache
def usual_points(name):
    return fitted_points(name, X)


def assert_refused(cause, call, *arguments, **keywords):
    with pytest.raises(ValueError, match=cause) as refusal:
        call(*arguments, **keywords)
    assert "\n" not in str(refusal.value)


@over()
def test_units_and_offsets_do_not_matter(name):
    moved = X * [1e-8, 1e9, 1, 1e3] + [0, 0, 1e9, -1e11]
    assert_same_distances(usual_points(name), fitted_points(name, moved), 0.02)


@over()
@pytest.mark.parametrize(
    "rows",
    [
        pytest.param(np.column_stack([X, np.full(60, 0.1)]), id="constant"),
        pytest.param(np.column_stack([X, X[:, 0]]), id="duplicated"),
        pytest.param(np.column_stack([X, X[:, 0] - 2 * X[:, 1]]), id="collinear"),
        pytest.param(X[:, :1], id="one column"),
        pytest.param(table(12, 40)[0], id="wide"),
        pytest.param(table(gap=1e4)[0], id="separated"),
        pytest.param(np.column_stack([y, X]), id="a column that is the class"),
        pytest.param(np.vstack([X[:15]] * 4), id="repeated rows"),
    ],
)
def test_degenerate_columns_fit(name, rows):
    fitted_points(name, rows, y[: len(rows)])


@over()
def test_the_lectures_four_rows_fit(name):
    rows = np.array([[1, 63, 82, 56e3], [0, 43, 67, 105e3], [0, 55, 70, 75e3], [1, 76, 68, 60e3]])
    fitted_points(name, rows, [1, 0, 0, 1])


@over()
def test_classes_of_one_and_of_three_rows_fit(name):
    fitted_points(name, X, np.r_[7, 8, 8, 8, y[4:]])


@over()
def test_text_labels_and_minus_one_are_ordinary_labels(name):
    points = usual_points(name)
    for labels in (np.array(["a", "b", "c"])[y], y - 1, pd.Categorical(y)):
        assert_same_distances(points, fitted_points(name, X, labels))


@over(but=UNSUPERVISED)
def test_missing_labels_mark_unlabelled_rows(name):
    hidden = np.arange(60) % 4 == 0
    points = fitted_points(name, X, np.where(hidden, np.nan, y))
    assert_same_distances(points, fitted_points(name, X, np.where(hidden, None, y.astype(str))))
    assert neighbor_error(points, y) < 0.3


@over(but=UNSUPERVISED)
def test_a_numeric_target_is_not_truncated(name):
    values = (y + np.random.default_rng(0).uniform(0, 0.1, 60)) / 10  # all between 0 and 1
    assert neighbor_error(fitted_points(name, X, values), y) < 0.3


@over(but=UNSUPERVISED)
def test_a_target_that_teaches_nothing_is_refused(name):
    assert_refused("one class", make(name).fit, X, np.ones(60))
    assert_refused("constant", make(name, target="numbers").fit, X, np.full(60, 0.5))
    assert_refused("infinit", make(name).fit, X, np.r_[np.inf, X[1:, 0]])
    assert_refused("No row has a target", make(name).fit, X, np.full(60, np.nan))
    if name not in RAW:
        assert_refused("Give y, pairs=", make(name).fit, X)


@over()
@pytest.mark.filterwarnings("ignore::nearwise.NearwiseWarning")
def test_a_table_that_teaches_nothing_is_refused(name):
    assert_refused("0 sample|no rows", make(name).fit, X[:0], y[:0])
    assert_refused("infinit", make(name).fit, np.where(X[3, 1] == X, np.inf, X), y)
    assert_refused("constant|same|one value", make(name).fit, np.ones((60, 3)), y)


@over()
def test_similar_pairs_alone_do_not_collapse_the_rows(name):
    points = fitted_points(name, X, None, pairs=pairs_of(y, 40, dissimilar=False))
    same = pdist(y[:, None]) == 0
    assert pdist(points)[~same].mean() > 1.1 * pdist(points)[same].mean() > 0


@over()
def test_identical_rows_and_repeated_pairs_are_tolerated(name):
    pairs = pairs_of(y)
    similar = [*pairs.similar, *pairs.similar[:5], (0, 60)]
    pairs = nw.Pairs(similar, [*pairs.dissimilar, (1, 61)], n_rows=62)
    fitted_points(name, np.vstack([X, X[:2]]), None, pairs=pairs)


@over()
def test_one_pair_of_each_kind_is_enough(name):
    fitted_points(name, X, None, pairs=nw.Pairs([(0, 3)], [(0, 2)], n_rows=60))


@over(but=UNSUPERVISED)
def test_pairs_of_another_table_are_refused(name):
    assert_refused("60 rows, but X has 30", make(name).fit, X[:30], pairs=pairs_of(y))
    assert_refused(r"nearwise\.Pairs", make(name).fit, X, pairs=[(0, 3)])
    assert_refused("by name", make(name).fit, X, pairs_of(y))


@over(but=UNSUPERVISED)
def test_no_training_pair_lies_within_a_group(name):
    """Column 1 pairs off the rows of each group perfectly, and says nothing across groups."""
    rows, classes = table(90, 2, gap=3)
    noise = np.random.default_rng(1).normal(size=(180, 2))
    rows, classes = np.tile(rows, (2, 1)) + noise * [0.5, 0], np.tile(classes, 2)
    groups = np.tile(np.arange(90), 2)
    twins = np.column_stack([np.arange(90), np.arange(90) + 90])
    across = pairs_of(classes[:90])
    with_twins = nw.Pairs([*across.similar, *twins], across.dissimilar, n_rows=180)
    with pytest.warns(nw.NearwiseWarning, match="90 pair.* within one group"):
        points = fitted_points(name, rows, None, pairs=with_twins, groups=groups)
    without = nw.Pairs(across.similar, across.dissimilar, n_rows=180)
    assert_same_distances(points, fitted_points(name, rows, None, pairs=without, groups=groups))
    fitted_points(name, rows, classes, groups=groups)


@over(but=UNSUPERVISED + RAW)
def test_classes_that_are_the_groups_are_refused(name):
    assert_refused("different groups", make(name).fit, X, y, groups=y)


@over(but=UNSUPERVISED)
def test_a_fold_left_with_no_judgements_learns_from_its_target(name):
    none = {"pairs": nw.Pairs([], n_rows=60), "comparisons": nw.Comparisons([], n_rows=60)}
    assert_same_distances(usual_points(name), fitted_points(name, X, **none))


@over(but=RAW)
def test_numbers_whose_squares_overflow_are_refused(name):
    assert_refused("rescale", make(name).fit, X * 1e160, y)


@over(but=RAW)
def test_bare_learners_name_the_remedy_for_text_dates_and_gaps(name):
    frame = pd.DataFrame(X, columns=list("abcd"))
    assert_refused("'sex'.*AutoMetric", make(name).fit, frame.assign(sex="f"), y)
    assert_refused("'day'.*AutoMetric", make(name).fit, frame.assign(day=pd.Timestamp(0)), y)
    assert_refused("NaN.*AutoMetric", make(name).fit, frame.mask(frame > 9), y)


@over()
def test_reordered_columns_are_never_taken_by_position(name):
    frame = pd.DataFrame(X, columns=list("abcd"))
    learner = make(name).fit(frame, y)
    try:
        points = learner.transform(frame[list("dcba")])
    except ValueError as refusal:
        assert "order" in str(refusal)
    else:
        np.testing.assert_array_equal(points, learner.transform(frame))
    with pytest.raises(ValueError, match="d"):
        learner.transform(frame[list("abc")])


@over()
def test_sparse_input_fits_and_maps_as_dense_does(name):
    rows = np.where(X > 0, X, 0)
    learner = make(name).fit(sparse.csr_array(rows), y)
    points = assert_sound(learner, sparse.coo_matrix(rows))
    assert_same_distances(points, learner.transform(rows), 1e-5)
    assert neighbor_error(points, y) <= neighbor_error(fitted_points(name, rows), y) + 0.1


@over()
def test_other_layouts_are_accepted_and_never_changed(name):
    single = X.astype(np.float32)
    points = fitted_points(name, single.astype(np.float64))
    for rows in (single, np.asfortranarray(single.astype(np.float64))):
        before = rows.copy()
        assert_same_distances(points, fitted_points(name, rows), 0.02)
        np.testing.assert_array_equal(rows, before)


@over(having="max_iter")
def test_the_iteration_limit_is_reported(name):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        learner = make(name, max_iter=1).fit(*table(90, 8, gap=1))
    assert learner.converged_ is False and learner.n_iter_ == 1


@over()
def test_the_same_seed_gives_the_same_model_whatever_n_jobs(name):
    settings = [{"n_jobs": jobs} if takes(name, "n_jobs") else {} for jobs in (1, 2)]
    first, second = (make(name, **each).fit(X, y).transform(X) for each in settings)
    np.testing.assert_array_equal(first, second)


@over()
def test_bad_arguments_are_refused_by_name(name):
    for argument in ("n_components", "pca_components", "max_iter", "tol", "target", "random_state"):
        if takes(name, argument):
            assert_refused(argument, make(name, **{argument: -1}).fit, X, y)
    with pytest.raises(NotFittedError):
        make(name).transform(X)
