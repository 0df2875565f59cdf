"""The clusters, and the links that they do not respect."""

import numpy as np

from nearwise._report import words
from nearwise._report.blocks import Bar, Bars, Block, Cell, Grid, Section, Text
from nearwise._report.sections.columns import typical
from nearwise._report.subject import Subject
from nearwise._report.thumbnails import pictured, thumbnails
from nearwise._utils.messages import counted

_MOST_CLUSTERS, _MOST_LINKS, _N_COLUMNS, _SAMPLED_ROWS = 20, 30, 3, 500
_N_PICTURES = 5


def clusters(subject: Subject) -> Section:
    """The largest clusters' sizes, and what is usual in each."""
    model, names = subject.model, subject.strongest(_N_COLUMNS)
    names = [name for name in names if subject.encoder.column_types[name] != "image"]
    sizes, images = np.bincount(model.labels_), pictured(subject)
    largest = np.argsort(-sizes, kind="stable")[:_MOST_CLUSTERS]
    lines: list[list[Cell]] = []
    gallery: list[list[Cell]] = []
    for at in largest:
        rows = subject.sample(_SAMPLED_ROWS, np.flatnonzero(model.labels_ == at))
        usual = [typical(subject, name, own) for name, own in subject.cells(rows, names).items()]
        lines.append([f"cluster {at}", *usual])
        if subject.rows:
            gaps = np.linalg.norm(subject.points(rows) - model.cluster_centers_[at], axis=1)
            lines[-1].append(subject.name(rows[gaps.argmin()]))
        if images:
            ranks = np.linspace(0, len(rows) - 1, min(len(rows), _N_PICTURES)).round().astype(int)
            shown = thumbnails(subject, images[0], rows[gaps.argsort()[ranks]])
            gallery.append([f"cluster {at}", *shown, *[""] * (_N_PICTURES - len(shown))])
    how = "were asked for" if model.n_clusters else "were found"
    finding = (
        f"{len(sizes):,} clusters {how}, of {sizes.min():,} to {counted(sizes.max(), 'row')}."
        if len(sizes) > 1
        else "All the rows are in one cluster."
    )
    blocks: list[Block] = [
        Text(finding + f" These are the {len(largest)} largest." * (len(largest) < len(sizes))),
        Bars([Bar(f"cluster {at}", int(sizes[at]), f"{sizes[at]:,}") for at in largest]),
    ]
    if gallery:
        head: list[Cell] = ["", "central", *[""] * (_N_PICTURES - 2), "farthest"]
        blocks += [Text("What each looks like", "heading"), Grid(head, gallery, figures=False)]
    if names:
        blocks += [
            Text("What is usual in each", "heading"),
            Grid(["", *map(words.cell, names), *["a central row"] * subject.rows], lines),
            Text("The median, or the commonest category, in the columns that count most.", "aside"),
        ]
    return Section("clusters", "The clusters", blocks, finding)


def broken_links(subject: Subject) -> Section | None:
    """The links that could not hold."""
    broken, pairs = subject.model.broken_links_, subject.params.get("pairs")
    n_broken = len(broken.similar) + len(broken.dissimilar)
    if not n_broken:
        text = "Every link is respected."
        if pairs is None and subject.y is None:
            text = "No links were given, so nothing says which columns matter."
        return Section("links", "The links", [Text(text)], text)
    finding = (
        f"The clusters break {counted(n_broken, 'link')}, which others contradict"
        f"{' or that number of clusters cannot hold' * bool(subject.model.n_clusters)}."
    )
    kinds = ("similar", broken.similar), ("dissimilar", broken.dissimilar)
    listed = [(pair, answer) for answer, ends in kinds for pair in ends[:_MOST_LINKS]]
    blocks: list[Block] = [Text(f"{finding} Those are worth judging again.")]
    if subject.rows:
        images, lines = pictured(subject)[:1], []
        for pair, answer in listed:
            pictures = thumbnails(subject, images[0], pair) if images else []
            lines.append([*map(subject.name, pair), answer, *pictures])
        head = ["one row", "the other", "judged", *["", ""] * len(images)]
        rest = f"And {n_broken - len(lines):,} more." * (len(lines) < n_broken)
        blocks += [Grid(head, lines, figures=False), Text(rest, "aside")]
    return Section("links", "The links", blocks, finding)
