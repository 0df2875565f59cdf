"""The rows before and after the metric."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from nearwise._evaluation.trial import Trial
from nearwise._math.linalg import column_moments, reciprocal
from nearwise._report import words
from nearwise._report.blocks import GREY, SHADES, Block, Chart, Figures, Section, Text
from nearwise._report.dots import POOLED, pooled
from nearwise._report.subject import MOST_DOTS, Subject
from nearwise._supervision.targets import Durations
from nearwise._utils.blocks import dense
from nearwise._utils.checks import make_rng
from nearwise._utils.types import Array, Matrix

_MOST_LINKS, _MOST_SPARSE_COLUMNS = 40, 4000


class Colours(NamedTuple):
    """Each dot's position in the palette, and what the colours mean."""

    kinds: Array | None
    key: dict[int, str]


def by_kind(cells: Any) -> Colours:
    """A colour for each of the commonest values, in a categorical's order or else by count."""
    values, counts = pd.Series(cells), pd.Series(cells).value_counts()
    named = counts[counts > 0].index[:GREY]
    named = named.sort_values() if values.dtype == "category" else named
    key, kinds = dict(enumerate(map(words.cell, named))), named.get_indexer(values)
    rest = {GREY: "the others"} if (kinds < 0).any() else {}
    return Colours(np.where(kinds < 0, GREY, kinds), key | rest)


def by_value(values: Array, name: str) -> Colours:
    """Shades between the tenth and the ninetieth percentile, so that outliers do not take them."""
    known = values[~np.isnan(values)]
    if not len(known) or not np.ptp(ends := np.quantile(known, [0.1, 0.9])):
        return Colours(None, {})
    edges = np.linspace(ends[0], ends[1], len(SHADES) - 1)
    labels = [*(f"to {words.number(edge)}" for edge in edges), "more"]
    labels[0] = f"{name}: up {labels[0]}"
    kinds = np.where(np.isnan(values), GREY, SHADES.start + edges.searchsorted(values))
    return Colours(kinds, dict(zip(SHADES, labels, strict=True)))


def picture(subject: Subject) -> Section:
    """Coloured by cluster or by target, or else with the similar pairs joined."""
    model, trial, pairs = subject.model, subject.trial, subject.params.get("pairs")
    rows = subject.sample(MOST_DOTS)
    if hasattr(model, "n_clusters_"):
        return before_and_after(
            subject, rows, by_kind([f"cluster {n}" for n in model.labels_[rows]])
        )
    if trial is not None:
        rows = subject.sample(MOST_DOTS, trial.supervision.labelled())
        return before_and_after(subject, rows, _by_target(subject, trial, rows))
    if pairs is None or not subject.rows or not len(pairs.similar):
        return before_and_after(subject, rows, Colours(None, {}))
    ends = make_rng(subject.seed).permutation(pairs.similar)[:_MOST_LINKS]
    rows = np.union1d(rows, ends)
    return before_and_after(
        subject, rows, Colours(np.full(len(rows), GREY), {}), rows.searchsorted(ends)
    )


def _by_target(subject: Subject, trial: Trial, rows: Array) -> Colours:
    known, order = trial.known[rows], trial.supervision.order
    if isinstance(trial.target, Durations):
        return by_kind(np.where(trial.target.event[rows], "had the event", "no event seen"))
    if subject.class_names:
        names = np.array(subject.class_names)
        ranked = None if order is None else pd.unique(names[order.argsort()])
        return by_kind(names[known] if ranked is None else pd.Categorical(names[known], ranked))
    if trial.target.kind == "numbers":
        return by_value(known[:, 0], subject.target())
    return by_kind([f"{subject.target()}: {subject.outcome(value)}" for value in known[:, 0]])


def before_and_after(
    subject: Subject, rows: Array, colours: Colours, links: Array | None = None
) -> Section:
    """``links`` (n_links, 2) holds positions in ``rows``."""
    views = {
        "Before: every column counts the same": _standardised(subject.encoded(rows)),
        "After: by the learned metric": subject.points(rows),
    }
    charts, kept = [], []
    for title, points in views.items():
        dots, kinds, whole = (
            points @ leading_plane(points),
            colours.kinds,
            points.var(axis=0).sum(),
        )
        kept.append(f"{dots.var(axis=0).sum() / whole if whole else 1:.0%}")
        if not subject.rows:
            dots, kinds = pooled(dots, kinds)
        charts.append(Chart(title, None, dots, kinds, None if links is None else dots[links]))
    text = "Rows that are drawn near each other count as similar."
    if links is not None:
        text += " Lines join pairs that were judged similar, so the metric should shorten them."
    elif colours.key:
        text += " Where the metric helps, like colours draw together."
    which = f"{len(rows):,} of the {subject.n_rows:,} rows. " * (len(rows) < subject.n_rows)
    aside = (
        f"{which}A flat picture keeps only the two main directions of the distances: {kept[0]} of "
        f"their variation before, and {kept[1]} after. The metric was learned from these rows, so "
        "new rows will sort less neatly."
    )
    blocks: list[Block] = [
        Text(text),
        Figures(charts, colours.key),
        Text(aside if subject.rows else f"{aside} {POOLED}", "aside"),
    ]
    return Section("picture", "The rows before and after", blocks)


def leading_plane(points: Array) -> Array:
    """The two directions in which the points vary most: (n_columns, 2)."""
    axes = randomized_svd(points - points.mean(axis=0), min(2, *points.shape), random_state=0)[2]
    return np.pad(axes.T, ((0, 0), (0, 2 - len(axes))))


def _standardised(encoded: Matrix) -> Array:
    if sparse.issparse(encoded):  # only its fullest columns can be made dense
        filled = np.bincount(encoded.indices, minlength=encoded.shape[1])
        encoded = encoded[:, np.argsort(-filled, kind="stable")[:_MOST_SPARSE_COLUMNS]]
    mean, spread = column_moments(encoded)
    return (dense(encoded) - mean) * reciprocal(spread)
