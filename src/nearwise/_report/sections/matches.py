"""The entities that a matcher found, how well it judges pairs, and what it goes by."""

import numpy as np
import pandas as pd

from nearwise._matching.records import wording
from nearwise._matching.records.fields import as_frame
from nearwise._report import words
from nearwise._report.blocks import (
    Bar,
    Bars,
    Block,
    Cell,
    Example,
    Grid,
    Range,
    Ranges,
    Section,
    Text,
)
from nearwise._report.sections.scores import wilson
from nearwise._report.subject import Subject
from nearwise._utils.checks import make_rng

_LARGEST_LISTED, _N_EXAMPLES, _MOST_COLUMNS = 6, 5, 12


def sections(subject: Subject) -> list[Section | None]:
    """All that a matcher's page holds."""
    matches = subject.model.best_matches()
    return [
        _entities(subject),
        _scores(subject),
        _columns(subject, matches),
        _examples(subject, matches),
    ]


def _entities(subject: Subject) -> Section:
    labels = subject.model.labels_
    finding = wording.describe_entities(labels, subject.told.get("source"))
    counts = np.bincount(np.minimum(np.bincount(labels), _LARGEST_LISTED))
    bars = [
        Bar(
            words.count(size, "row") + " or more" * (size == _LARGEST_LISTED),
            int(count),
            f"{count:,}",
        )
        for size, count in enumerate(counts)
        if count
    ]
    blocks: list[Block] = [Text(finding), Text("Entities by their size", "heading"), Bars(bars)]
    return Section("entities", "What was found", blocks, finding)


def _scores(subject: Subject) -> Section:
    scores, title = subject.model.scores_, "How often it is right"
    if "precision" not in scores:
        text = wording.UNTESTED
        if not scores["n_judged"]:
            text = "No pair was judged, so this is a first guess, and it has not been tested."
        return Section("scores", title, [Text(text, "caution")], text)
    ranges = [
        Range(
            name,
            scores[name],
            *wilson(scores[name], max(1, scores[count]), 1.96),
            words.percent(scores[name]),
        )
        for name, count in (("precision", "n_called"), ("recall", "n_similar"))
    ]
    finding = wording.describe_scores(scores)
    blocks: list[Block] = [
        Text(finding),
        Ranges(ranges),
        Text(
            "Precision is the share of the pairs called a match that are one. Recall is the share "
            "of the true matches that are called one. Each pair was scored by a matcher that was "
            "not told its answer. Lines are 95% intervals.",
            "aside",
        ),
        Text(wording.in_doubt(scores)),
    ]
    return Section("scores", title, blocks, finding)


def _columns(subject: Subject, matches: pd.DataFrame) -> Section:
    matched, kinds = matches.dropna(subset="probability"), subject.model.column_types_
    tallies = {side: matched[side].value_counts() for side in ("for", "against")}

    def share(name: str, side: str) -> str:
        count = sum(n for text, n in tallies[side].items() if f", {name}, " in f", {text}, ")
        return words.percent(count / max(1, len(matched)))

    lines: list[list[Cell]] = [
        [words.cell(name), share(name, "for"), share(name, "against")]
        for name, kind in kinds.items()
        if kind != "ignored"
    ]
    blocks: list[Block] = [
        Text(
            "How often each column is among the three strongest reasons for a match, and against "
            "it:"
        ),
        Grid(["column", "for", "against"], lines),
    ]
    if unused := [*subject.roles, *(name for name, kind in kinds.items() if kind == "ignored")]:
        blocks.append(Text(f"Not compared: {words.joined(map(words.quoted, unused))}.", "aside"))
    return Section("columns", "What the matches rest on", blocks)


def _examples(subject: Subject, matches: pd.DataFrame) -> Section | None:
    chances = matches["probability"].dropna()
    if not subject.rows or not len(chances):
        return None
    labels = subject.model.labels_
    doubtful = chances.sort_values(kind="stable").index.to_numpy()
    drawn = make_rng(subject.seed).permutation(doubtful)
    blocks: list[Block] = []
    for heading, rows in (("Drawn at random", drawn), ("The least sure", doubtful)):
        rows = rows[np.sort(np.unique(labels[rows], return_index=True)[1])][:_N_EXAMPLES]
        blocks += [Text(heading, "heading"), *(_example(subject, matches, row) for row in rows)]
    return Section("examples", "Some entities", blocks)


def _example(subject: Subject, matches: pd.DataFrame, row: int) -> Example:
    own, labels = matches.loc[row], subject.model.labels_
    mates = np.flatnonzero(labels == labels[row])
    rows = [row, *mates[mates != row][: _LARGEST_LISTED - 1]]
    cells = as_frame(subject.table(np.array(rows)))
    names = [name for name in cells if subject.model.column_types_.get(name, "text") != "ignored"]
    names = names[:_MOST_COLUMNS]
    lines: list[list[Cell]] = [
        [subject.name(at), *map(words.cell, cells[names].iloc[place])]
        for place, at in enumerate(rows)
    ]
    verdict = (
        f"The first row's best match has a probability of {words.percent(own['probability'])}."
    )
    verdict += "".join(
        f" {side.title()}: {words.short(own[side])}." for side in ("for", "against") if own[side]
    )
    title = f"Entity {labels[row]}, of {words.count(len(mates), 'row')}"
    return Example(title, verdict, Grid(["", *map(words.cell, names)], lines, figures=False))
