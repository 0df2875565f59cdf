"""The rows before and after the metric."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from nearwise._math.linalg import column_moments, reciprocal
from nearwise._report import words
from nearwise._report.blocks import GREY, Block, Chart, Figures, Section, Text
from nearwise._report.dots import POOLED, pooled
from nearwise._report.subject import MOST_DOTS, Subject
from nearwise._supervision.targets import Durations
from nearwise._utils.blocks import dense
from nearwise._utils.checks import make_rng
from nearwise._utils.types import Array, Matrix

_MOST_LINKS, _MOST_SPARSE_COLUMNS = 40, 4000


@dataclass(frozen=True)
class Colours:
    """What colours the dots: kinds with a key, shades with a ramp, or nothing."""

    kinds: Array | None = None
    key: list[str] | dict[int, str] = field(default_factory=list)
    shades: Array | None = None
    ramp: tuple[str, str, str] | None = None


def by_kind(codes: Array, names: Any) -> Colours:
    """A colour for each of the commonest kinds. ``codes`` are positions in ``names``, or -1."""
    present, counts = np.unique(codes[codes >= 0], return_counts=True)
    named = np.sort(present[np.argsort(-counts, kind="stable")[:GREY]])
    kinds = np.where(np.isin(codes, named), np.searchsorted(named, codes), GREY)
    rest = ["the others"] * (len(present) > len(named))
    return Colours(kinds, [words.cell(names[code]) for code in named] + rest)


def by_value(values: Array, name: str) -> Colours:
    """Shades between the tenth and the ninetieth percentile, so that outliers do not take them."""
    if np.isnan(values).all():
        return Colours()
    low, high = np.nanquantile(values, [0.1, 0.9])
    if high <= low:
        return Colours()
    ramp = name, f"{words.number(low)} or less", f"{words.number(high)} or more"
    return Colours(shades=np.clip((values - low) / (high - low), 0, 1), ramp=ramp)


def picture(subject: Subject) -> Section:
    """Coloured by cluster or by target, or else with the similar pairs joined."""
    trial, pairs = subject.trial, subject.told.get("pairs")
    clusters = subject.model.labels_ if hasattr(subject.model, "n_clusters_") else None
    labelled = None if trial is None or clusters is not None else trial.supervision.labelled()
    rows, links = subject.sample(MOST_DOTS, labelled), None
    if clusters is not None:
        names = [f"cluster {at}" for at in range(subject.model.n_clusters_)]
        colours = by_kind(clusters[rows], names)
    elif trial is not None and (order := trial.supervision.order) is not None:
        colours = by_kind(order[trial.known[rows]], np.array(subject.class_names)[order.argsort()])
    elif trial is not None and trial.classes is not None:
        ranked = np.argsort(-np.bincount(trial.known[labelled], minlength=len(trial.classes)))
        colours = by_kind(
            ranked.argsort()[trial.known[rows]], np.array(subject.class_names)[ranked]
        )
    elif trial is not None and trial.classifies:
        names = [f"{subject.target()}: {subject.outcome(value)}" for value in (0.0, 1.0)]
        colours = by_kind(trial.known[rows, 0].astype(np.intp), names)
    elif trial is not None and isinstance(trial.target, Durations):
        colours = by_kind(
            trial.target.event[rows].astype(np.intp), ["no event seen", "had the event"]
        )
    elif trial is not None:
        colours = by_value(trial.known[rows, 0], subject.target())
    elif pairs is not None and subject.rows and len(pairs.similar):
        ends = make_rng(subject.seed).permutation(pairs.similar)[:_MOST_LINKS]
        rows = np.union1d(rows, ends)
        colours, links = Colours(np.full(len(rows), GREY)), np.searchsorted(rows, ends)
    else:
        colours = Colours()
    return before_and_after(subject, rows, colours, links)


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
        dots, share = flattened(points)
        kinds, shades = colours.kinds, colours.shades
        if not subject.rows:
            means, sorts = pooled(
                dots if shades is None else np.column_stack([dots, shades]), kinds
            )
            dots, kinds = means[:, :2], None if kinds is None else sorts
            shades = None if shades is None else means[:, 2]
        segments = None if links is None else dots[links]
        charts.append(Chart(title, None, dots, kinds, shades, segments))
        kept.append(f"{share:.0%}")
    text = "Rows that are drawn near each other count as similar."
    if links is not None:
        text += " Lines join pairs that were judged similar, so the metric should shorten them."
    elif colours.key or colours.ramp:
        text += " Where the metric helps, like colours draw together."
    which = f"{len(rows):,} of the {subject.n_rows:,} rows. " * (len(rows) < subject.n_rows)
    aside = (
        f"{which}A flat picture keeps only the two main directions of the distances: {kept[0]} of "
        f"their variation before, and {kept[1]} after. The metric was learned from these rows, so "
        "new rows will sort less neatly."
    )
    blocks: list[Block] = [
        Text(text),
        Figures(charts, colours.key, colours.ramp),
        Text(aside if subject.rows else f"{aside} {POOLED}", "aside"),
    ]
    return Section("picture", "The rows before and after", blocks)


def flattened(points: Array) -> tuple[Array, float]:
    """The first two principal components, and their share of the variance."""
    centred, dots = points - points.mean(axis=0), np.zeros((len(points), 2))
    if not (scale := np.abs(centred).max(initial=0)):
        return dots, 1.0
    centred /= scale
    left, sizes, _ = randomized_svd(centred, min(2, *centred.shape), random_state=0)
    dots[:, : len(sizes)] = left * sizes
    return dots, float(sizes @ sizes / np.vdot(centred, centred))


def _standardised(encoded: Matrix) -> Array:
    if sparse.issparse(encoded):  # only its fullest columns can be made dense
        filled = np.bincount(encoded.indices, minlength=encoded.shape[1])
        encoded = encoded[:, np.argsort(-filled, kind="stable")[:_MOST_SPARSE_COLUMNS]]
    mean, spread = column_moments(encoded)
    return (dense(encoded) - mean) * reciprocal(spread)
