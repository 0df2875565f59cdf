"""The entities that a matcher found, how well it judges pairs, and what it goes by."""

import numpy as np
import pandas as pd

from nearwise._matching.records import wording
from nearwise._matching.records.fields import as_frame
from nearwise._report import words
from nearwise._report.blocks import Bar, Bars, Block, Example, Grid, Section, Text
from nearwise._report.subject import Subject
from nearwise._utils.checks import make_rng

_LARGEST_LISTED, _N_EXAMPLES, _MOST_COLUMNS, _MOST_ROWS = 6, 5, 12, 3


def sections(subject: Subject) -> list[Section | None]:
    """All that a matcher's page holds."""
    matches = subject.model.best_matches()
    rows = [_doubts(subject), _examples(subject, matches)] if subject.rows else []
    return [_entities(subject), _scores(subject), _columns(subject, matches), *rows]


def _entities(subject: Subject) -> Section:
    labels, scores = subject.model.labels_, subject.model.scores_
    finding = wording.describe_entities(labels, subject.params.get("source"))
    counts = np.bincount(np.minimum(np.unique(labels, return_counts=True)[1], _LARGEST_LISTED))
    names = [words.count(size, "row") for size in range(_LARGEST_LISTED + 1)]
    names[-1] += " or more"
    bars = [Bar(names[size], count, f"{count:,}") for size, count in enumerate(counts) if count]
    changes = Text(wording.describe_changes(scores)) if "n_merges" in scores else None
    blocks = [Text(finding), changes, Text("Entities by their size", "heading"), Bars(bars)]
    return Section("entities", "What was found", blocks, finding)


def _scores(subject: Subject) -> Section:
    scores = subject.model.scores_
    finding = wording.describe_scores(scores)
    finding = finding[0].upper() + finding[1:]
    meaning = (
        "Precision is the share of the matched pairs that are right. Recall is the share of the "
        "true matches that are found. After +/- stands a standard error."
    )
    blocks = [Text(finding, "plain" if "n_drawn" in scores else "caution")]
    blocks += [Text(meaning, "aside"), Text(wording.in_doubt(scores))]
    return Section("scores", "How often it is right", blocks, finding)


def _columns(subject: Subject, matches: pd.DataFrame) -> Section:
    matched, kinds = matches.dropna(subset="probability"), subject.model.column_types_
    tallies = {side: matched[side].value_counts() for side in ("for", "against")}

    def share(name: str, side: str) -> str:
        count = sum(n for text, n in tallies[side].items() if f", {name}, " in f", {text}, ")
        return words.percent(count / max(1, len(matched)))

    compared = [name for name, kind in kinds.items() if kind != "ignored"]
    lines = [[words.cell(name), share(name, "for"), share(name, "against")] for name in compared]
    lead = "How often each column is among the three strongest reasons for a match, and against it:"
    blocks: list[Block] = [Text(lead), Grid(["column", "for", "against"], lines)]
    if unused := [*subject.roles, *(name for name, kind in kinds.items() if kind == "ignored")]:
        blocks.append(Text(f"Not compared: {words.joined(map(words.quoted, unused))}.", "aside"))
    return Section("columns", "What the matches rest on", blocks)


def _doubts(subject: Subject) -> Section | None:
    model = subject.model
    if not (found := model.doubtful_pairs(subject.X).attrs)["rows"]:
        return None
    pairs = found["rows"][: 2 * _N_EXAMPLES]
    lead = "Those that could change most matches come first. --review writes them all."
    blocks: list[Block] = [Text(lead, "aside")]
    for at, bits in model.explain_pairs(subject.X, pairs).iterrows():
        rows, chance = pairs[at], found["probability"][at]
        verdict = "Joined" if np.equal(*model.labels_[rows]) else "Kept apart"
        verdict += f", with a probability of {words.percent(chance)} that they are the same."
        title = " and ".join(_name(subject, row) for row in rows)
        blocks.append(Example(title, verdict, _grid(subject, rows, bits)))
    return Section("doubts", "Pairs in doubt", blocks)


def _examples(subject: Subject, matches: pd.DataFrame) -> Section | None:
    labels, rows = subject.model.labels_, matches["probability"].dropna().index.to_numpy()
    if not len(rows):
        return None
    rows = make_rng(subject.seed).permutation(rows)
    blocks: list[Block] = []
    for row in rows[~pd.Index(labels[rows]).duplicated()][:_N_EXAMPLES]:
        own, mates = matches.loc[row], np.flatnonzero(labels == labels[row])
        chance = words.percent(own["probability"])
        verdict = f"The first row's best match has a probability of {chance}."
        for side in filter(own.get, ("for", "against")):
            verdict += f" {side.title()}: {words.short(own[side])}."
        title = f"Entity {labels[row]}, of {words.count(len(mates), 'row')}"
        shown = [row, *mates[mates != row]][:_MOST_ROWS]
        blocks.append(Example(title, verdict, _grid(subject, shown)))
    return Section("examples", "Some entities, drawn at random", blocks)


def _name(subject: Subject, row: int) -> str:
    """A row by its ID, or by its position in its own file, which is then named."""
    if (source := subject.params.get("source")) is None:
        return subject.name(row)
    return f"{subject.name(row)} of {words.short(str(np.asarray(source)[row]))}"


def _grid(subject: Subject, rows: list[int], bits: pd.Series | None = None) -> Grid:
    """A column for each row and a line for each field, which fits a phone and a sheet of paper."""
    cells = as_frame(subject.table(np.array(rows)))
    names = [name for name in cells if subject.model.column_types_.get(name) == "text"]
    lines = {name: [words.cell(name), *map(words.cell, cells[name])] for name in names}
    head = ["", *(_name(subject, row) for row in rows)]
    if bits is not None:
        head.append("bits")
        lines = {name: [*line, f"{bits[name]:+.1f}"] for name, line in lines.items()}
    return Grid(head, list(lines.values())[:_MOST_COLUMNS], figures=False)
