"""Rows of the data beside their most similar cases, the worst mistakes among them."""

from functools import partial

import numpy as np
import pandas as pd

from nearwise._evaluation.held_out import RARE, HeldOutScores
from nearwise._evaluation.mistakes import suspects
from nearwise._report import words
from nearwise._report.blocks import Block, Cell, Example, Grid, Section, Text
from nearwise._report.cohorts import risk_curves
from nearwise._report.subject import Subject
from nearwise._report.thumbnails import pictured, thumbnails
from nearwise._utils.types import Array

_N_EXAMPLES, _N_SIMILAR, _N_COLUMNS, _MOST_TARGETS = 3, 3, 5, 4
_MOST_REASONS, _LEAST_REASON = 3, 0.05  # each way; of the largest contribution


def examples(subject: Subject) -> Section | None:
    """Held-out predictions if there are any, and otherwise rows drawn at random."""
    if not subject.rows or not hasattr(subject.model, "kneighbors"):
        return None
    blocks: list[Block] = [
        Text(
            "Each row stands beside the cases most like it, in the columns that count most. They "
            "are never the row itself, nor of its group. Do they look alike to you?"
        )
    ]
    if (held_out := subject.held_out) is None:
        for row in subject.sample(_N_EXAMPLES, subject.model.positions_):
            blocks += _example(subject, row)
        return Section("examples", "Examples", blocks)
    for title, chosen in _chosen(subject, held_out).items():
        blocks += [Text(title, "heading")] * bool(len(chosen))
        for at in chosen:
            blocks += _example(subject, held_out.rows[at], *_verdict(subject, held_out, at))
    aside = (
        "Each example's first line is of a prediction that was made without its row. The rest is "
        "of the final model, which has seen the row."
    )
    return Section("examples", "Examples", [*blocks, Text(aside, "aside")])


def _chosen(subject: Subject, held_out: HeldOutScores) -> dict[str, Array]:
    """Positions among the held-out rows, under their headings."""
    if subject.is_survival:
        order = np.argsort(held_out.own.given.predicted[:, 0], kind="stable")
        ranks = (np.linspace(0.1, 0.9, _N_EXAMPLES) * len(order)).astype(np.intp)
        return {"A low, a middling and a high risk": order[ranks]}
    if (event := subject.event) is not None and event.share < RARE:
        order = np.argsort(-event.forecast.risk, kind="stable")
        flagged, rest = order[:_N_EXAMPLES], order[: _N_EXAMPLES - 1 : -1]
        missed = rest[event.forecast.happened[rest]][:_N_EXAMPLES]
        return {"The highest risks": flagged, "The events that it least expected": missed}
    ranked = suspects(held_out.trial, held_out.own.given)
    wrong = ranked.index[ranked["outcome"] != ranked["prediction"]][:_N_EXAMPLES]
    worst, drawn = pd.Index(held_out.rows).get_indexer(wrong), subject.shuffled(held_out.rows)
    drawn = drawn[~np.isin(drawn, worst)][:_N_EXAMPLES]
    return {"Predictions drawn at random": drawn, "The worst mistakes": worst}


def side_by_side(
    subject: Subject, rows: Array, captions: list[str], first: list[list[Cell]]
) -> Grid:
    """A column for each row: the lines ``first``, then its cells in the strongest columns."""
    lines, images = list(first), pictured(subject)
    for name, own in subject.cells(rows, subject.strongest(_N_COLUMNS)).items():
        cells = thumbnails(subject, name, rows) if name in images else map(words.cell, own.tolist())
        lines.append([words.cell(name), *cells])
    names = [(subject.name(row), caption) for row, caption in zip(rows, captions, strict=True)]
    return Grid(["", *names], lines)


def _verdict(subject: Subject, held_out: HeldOutScores, at: int) -> tuple[str, bool]:
    """The held-out answer beside the truth, and whether it is a wrong class."""
    own, event = held_out.own, subject.event
    answer, fates = own.given.predicted[at], _fates(subject, held_out.rows[[at]])
    if subject.is_survival:
        horizon = words.number(own.horizon)
        return f"Given a risk of {words.chance(answer[1])} by time {horizon}.", False
    if event is not None and (event.share < RARE or subject.costs is not None):
        said = f"Given a probability of {words.chance(event.forecast.risk[at])} of “{event.name}”"
        return f"{said}, and in truth “{fates[0][1]}”.", False
    if subject.class_names and own.given.probabilities is not None:
        name, said = subject.class_names[answer], words.chance(own.given.probabilities[at, answer])
        is_wrong = bool(answer != own.target.known[at])
        outcome = f"but it is “{fates[0][1]}”" if is_wrong else "rightly"
        return f"Predicted “{name}” with a probability of {said}, {outcome}.", is_wrong
    parts = []
    for column, ((name, truth), value) in enumerate(zip(fates, answer, strict=False)):
        said = words.number(value, 4) if own.numbers else subject.outcome(value, column)
        parts.append(f"{name}: predicted {said}, in truth {truth}.")
    return " ".join(parts), False


def _example(subject: Subject, row: int, verdict: str = "", wrong: bool = False) -> list[Block]:
    model, table = subject.model, subject.table(np.array([row]))
    others = subject.people != subject.people[row]
    depth = min(_N_SIMILAR + (~others).sum(), len(model.cases_))
    found = model.kneighbors(table, int(depth), False, distinct_groups=True)[0]
    rows = np.append(row, found[(found >= 0) & others[found]][:_N_SIMILAR])
    captions = ["this row", "nearest", "second", "third"][: len(rows)]
    grid = side_by_side(subject, rows, captions, _fates(subject, rows))
    if not subject.predicts:
        return [Example(subject.name(row), verdict, grid)]
    cohort = partial(model.cohort, table, among=others)
    notes = (cohort().sentences()[0].replace("like yours", "like it"), *_reasons(subject, row))
    blocks: list[Block] = [Example(subject.name(row), verdict, grid, wrong, notes)]
    if subject.is_survival:
        last, title = model.cases_.target.time.max(), f"The risk of {subject.name(row)}"
        blocks.append(risk_curves(cohort, model.horizon_, last, title, "time"))
    return blocks


def _fates(subject: Subject, rows: Array) -> list[list[Cell]]:
    """A line for each column of the target: its name, and what these rows had."""
    if subject.trial is None:
        return []
    columns = subject.trial.target.columns(rows)
    if subject.trial.target.kind == "durations":
        return [[name, *map(words.cell, cells)] for name, cells in columns.items()]
    return [
        [subject.target(at), *(subject.outcome(value, at) for value in values)]
        for at, values in enumerate(list(columns.values())[:_MOST_TARGETS])
    ]


def _reasons(subject: Subject, row: int) -> list[str]:
    """The columns that move its score: for the event, the likeliest class or the first target."""
    parts, at = subject.model.explain(subject.table(np.array([row])), 1), 0
    score = "log hazard" if subject.is_survival else f"score of {subject.target()}"
    if subject.class_names:
        names = list(map(words.cell, subject.model.classes_))
        at = names.index(subject.event.name) if subject.event else int(parts.score[0].argmax())
        score = f"score of “{names[at]}”"
    shares, columns = parts.column_contributions[0, :, at], list(subject.encoder.column_types)
    moves = []
    for verb, sign in ("raised", 1), ("lowered", -1):
        top = np.argsort(-sign * shares, kind="stable")[:_MOST_REASONS]
        top = top[sign * shares[top] > _LEAST_REASON * np.abs(shares).max()]
        listed = [f"{words.quoted(columns[n])} ({words.number(shares[n], 2, '+')})" for n in top]
        if listed:
            moves.append(f"{verb} by {words.joined(listed)}")
    return [f"Against an average case, its {score} is {', and '.join(moves)}."] * bool(moves)
