"""Which pairs an expert should judge next."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise._columns.inputs import as_table, chosen_columns
from nearwise._columns.parsing.column import IMAGE_FOLDER, holds_vectors
from nearwise._matching.advice import Advisor
from nearwise._matching.metric_advisor import MetricAdvisor
from nearwise._matching.records.advisor import MatchAdvisor
from nearwise._matching.records.candidates import prepare, read_source
from nearwise._supervision.pairs import Pairs
from nearwise._supervision.supervision import Supervision
from nearwise._utils.checks import check_choice, check_count, make_rng
from nearwise._utils.messages import either, listing, progress, warn
from nearwise._utils.types import Array, Seed, Table

TASKS = ("metric", "match")
MOST_PAIRS = 2000
MOST_SHOWN = 500
TABLES = "table (a)", "table (b)"
_FEWEST_IN_A_VECTOR = 64  # columns of numbers that are named x0, x1 and so on


def suggest_pairs(
    X: Table,
    pairs: Pairs | None = None,
    n_pairs: int = 25,
    *,
    task: str = "metric",
    source: Any = None,
    within: bool = False,
    asked: Any = None,
    ids: Any = None,
    show: Any = None,
    groups: Any = None,
    metric: Any = None,
    categorical: Any = None,
    free_text: Any = None,
    pretrained: Any = None,
    ignore: Any = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """The pairs whose answers would teach most, as a sheet for an expert to fill in.

    No pair is suggested that was asked before, or whose answer follows from chains of others.
    For matching, every third pair is a match drawn at random, which measures the precision.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n_rows, n_columns)
    pairs : Pairs, optional
        The answers so far.
    n_pairs : int, default=25
        At most 2,000. Several small rounds teach more than one large one.
    task : {"metric", "match"}, default="metric"
        Whether the answers are for a metric and its clusters, or for ``RecordMatcher``.
    source : array-like of shape (n_rows,), optional
        For matching: which table each row is from. The sheet then ends in ``table (a)`` and
        ``table (b)``.
    within : bool, default=False
        With sources, also seek duplicates inside each.
    asked : array-like of shape (n_asked, 2), optional
        Row positions of pairs that were asked and got no answer.
    ids : array-like of shape (n_rows,), optional
        Each row's name in the sheet. By default it is the row's position.
    show : column names or positions, optional
        The columns of the sheet. By default the first 500 that are not ignored, and are not
        vectors or the numbered columns of one.
    groups : array-like of shape (n_rows,), optional
        No pair lies within a group.
    metric : estimator, optional
        By default ``AutoMetric(linear=True)``. It is used once a pair is judged similar.
    categorical, free_text, ignore : lists of column names or positions, optional
        Columns to read as categories, to read as free text, and to leave out.
    pretrained : str or path, optional
        A model of the hub, or a folder, that encodes the free text in place of n-grams.
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional

    Returns
    -------
    DataFrame of shape (n_pairs, 3 + 2 * n_shown)
        One pair a row, most useful first: ``a``, ``b``, an empty ``similar``, and then the two
        rows' values side by side, as ``age (a)`` and ``age (b)``. Its ``attrs["helps"]`` is
        whether more answers still help, and ``attrs["outlook"]`` says why.

    Examples
    --------
    >>> import pandas as pd
    >>> import nearwise as nw
    >>> X = pd.DataFrame({"name": ["Ann Lee", "Bo Chan", "Anne Lee", "Dev Rao"]})
    >>> sheet = nw.suggest_pairs(X, n_pairs=1, task="match", random_state=0)
    >>> sheet[["name (a)", "name (b)"]].to_numpy().tolist(), sheet.attrs["helps"]
    ([['Ann Lee', 'Anne Lee']], True)
    """
    check_count("n_pairs", n_pairs)
    if n_pairs > MOST_PAIRS:
        raise ValueError(f"A round holds at most {MOST_PAIRS:,} pairs, not {n_pairs:,}.")
    table = as_table(X)[0]
    n_rows, shown = table.shape[0], shown_columns(X, show, ignore)
    names = np.arange(n_rows) if ids is None else unique_ids(ids, source, n_rows)
    Supervision.read(n_rows, pairs=pairs)
    if not shown and show is None:
        remedy = either("X, and name them in ignore= and show=", "the table with --labels")
        warn(
            "The sheet leaves out raw vectors, so it shows only IDs. Add columns to read to "
            f"{remedy}."
        )
    columns = {"categorical": categorical, "free_text": free_text, "pretrained": pretrained}
    settings = {"groups": groups, "metric": metric, "random_state": random_state, "n_jobs": n_jobs}
    advisor = advisor_for(X, task, source, within, ignore=ignore, **columns, **settings)
    advisor.tell(pairs, asked)
    advisor.learn()
    ends = advisor.next_pairs(n_pairs)
    if len(ends) < n_pairs:
        warn(f"Only {len(ends):,} pair(s) are left: the rest were asked, or follow from answers.")
    progress(advisor.outlook.text)
    sheet = make_sheet(table, ends, names, shown, source)
    helps, outlook = advisor.outlook
    sheet.attrs = {"helps": helps and len(ends) > 0, "outlook": outlook}
    if folder := getattr(table, "attrs", {}).get(IMAGE_FOLDER):
        sheet.attrs[IMAGE_FOLDER] = folder
    return sheet


def advisor_for(
    X: Table,
    task: str,
    source: Any = None,
    within: bool = False,
    groups: Any = None,
    metric: Any = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    **columns: Any,
) -> Advisor:
    """Prepare a table for round after round. The arguments are those of ``suggest_pairs``."""
    check_choice("task", task, TASKS)
    rng = make_rng(random_state)
    if task == "match":
        if metric is not None:
            raise ValueError(f"Matching takes no {either('metric=', '--method')}.")
        return MatchAdvisor(prepare(X, source, within, columns.get("ignore"), n_jobs), groups, rng)
    if source is not None:
        remedy = either('task="match"', "--task match")
        raise ValueError(f"Several tables are for matching. Add {remedy}.")
    return MetricAdvisor(as_table(X)[0], metric, columns, groups, rng, n_jobs)


def shown_columns(X: Table, show: Any, ignore: Any) -> dict[str, int]:
    """The names and positions of the columns that an expert sees. Nobody can judge a raw vector."""
    table, given = as_table(X)
    headers = given or [f"x{position}" for position in range(table.shape[1])]
    if show is not None:
        return {headers[at]: at for at in sorted(chosen_columns("show", show, headers, table))}
    hidden = chosen_columns("ignore", ignore, headers, table)
    stems = pd.Series(headers).str.extract(r"^(\D*)\d+$")[0]
    numbered = stems.map(stems.value_counts()) >= _FEWEST_IN_A_VECTOR
    if isinstance(table, pd.DataFrame):
        numbered &= np.array([dtype.kind in "iuf" for dtype in table.dtypes])
        hidden |= {
            at for at in np.flatnonzero(~numbered).tolist() if holds_vectors(table.iloc[:, at])
        }
    shown = [at for at in np.flatnonzero(~numbered).tolist() if at not in hidden]
    return {headers[at]: at for at in shown[:MOST_SHOWN]}


def unique_ids(ids: Any, source: Any, n_rows: int) -> Array:
    """IDs by which a pair can name its rows. Those of one source may stand again in another."""
    names, source = pd.Series(np.asarray(ids)), read_source(source, n_rows)[0]
    if len(names) != n_rows:
        raise ValueError(f"ids must hold {n_rows} values, not {len(names)}.")
    if names.isna().any():
        raise ValueError(f"Data row {names.isna().argmax() + 1} has no ID, so no pair can name it.")
    twice = pd.DataFrame({"id": names, "source": source}).duplicated()
    if len(repeated := names[twice].unique()):
        raise ValueError(f"ID {listing(repeated)} stands on several rows, so no pair can name it.")
    return np.asarray(names.to_numpy())


def make_sheet(
    table: Table, ends: Array, names: Array, shown: dict[str, int], source: Any
) -> pd.DataFrame:
    """Pairs of rows with their values side by side, and the names of their tables."""
    rows, places = ends.T.ravel(), list(shown.values())
    is_frame = isinstance(table, pd.DataFrame)
    cells = table.iloc[rows, places] if is_frame else table[rows][:, places]
    cells = pd.DataFrame(cells.toarray() if sparse.issparse(cells) else cells)
    sheet = {"a": names[ends[:, 0]], "b": names[ends[:, 1]], "similar": ""}
    for name, (_, column) in zip(shown, cells.items(), strict=True):
        sheet[f"{name} (a)"] = column.array[: len(ends)]
        sheet[f"{name} (b)"] = column.array[len(ends) :]
    if source is not None:
        sheet |= zip(TABLES, np.asarray(source)[ends.T], strict=True)
    return pd.DataFrame(sheet)
