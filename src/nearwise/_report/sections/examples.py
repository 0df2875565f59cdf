"""Rows of the data beside their most similar cases, the worst mistakes among them."""

import numpy as np

from nearwise._evaluation.held_out import LEARNED, HeldOutScores
from nearwise._math.linalg import reciprocal
from nearwise._report import words
from nearwise._report.blocks import Block, Cell, Example, Grid, Section, Text
from nearwise._report.reasons import reasons
from nearwise._report.subject import Subject
from nearwise._report.thumbnails import pictured, thumbnails
from nearwise._utils.checks import make_rng
from nearwise._utils.types import Array

N_EXAMPLES, _N_SIMILAR, _N_COLUMNS, _MOST_TARGETS = 3, 3, 5, 4


def examples(subject: Subject) -> Section | None:
    """Held-out predictions if there are any, and otherwise rows drawn at random."""
    if not subject.rows or not hasattr(subject.model, "kneighbors") or subject.is_survival:
        return None
    held_out = subject.held_out
    blocks: list[Block] = [
        Text(
            "Each row stands beside the cases most like it, in the columns that count most. Do "
            "they look alike to you?"
        )
    ]
    if held_out is None:
        rows = subject.sample(N_EXAMPLES, subject.model.positions_)
        return Section("examples", "Examples", blocks + [_example(subject, row) for row in rows])
    loss, wrong = _losses(held_out)
    worst = np.argsort(-np.where(wrong, loss, -np.inf), kind="stable")[:N_EXAMPLES]
    worst = worst[wrong[worst]]
    drawn = make_rng(subject.seed).permutation(len(loss))
    drawn = drawn[~np.isin(drawn, worst)][:N_EXAMPLES]
    for title, chosen in (("Predictions drawn at random", drawn), ("The worst mistakes", worst)):
        blocks += [Text(title, "heading")] * bool(len(chosen))
        for at in chosen:
            missed = bool(wrong[at]) and (chosen is worst or held_out.classes is not None)
            verdict = _verdict(subject, held_out, at)
            blocks.append(_example(subject, held_out.rows[at], verdict, missed))
    aside = (
        "Each prediction was made without its row. The similar cases are those of the final model, "
        "leaving out the row's own group. A confident mistake can be an error in the table."
    )
    return Section("examples", "Examples", [*blocks, Text(aside, "aside")])


def side_by_side(
    subject: Subject, rows: Array, captions: list[str], first: list[list[Cell]]
) -> Grid:
    """A column for each row: the lines ``first``, then its cells in the strongest columns."""
    cells = subject.cells(rows, subject.strongest(_N_COLUMNS))
    lines: list[list[Cell]] = [
        [words.cell(name), *map(words.cell, own.tolist())] for name, own in cells.items()
    ]
    for name in set(pictured(subject)) & cells.keys():
        lines[list(cells).index(name)][1:] = thumbnails(subject, name, rows)
    names = [(subject.name(row), caption) for row, caption in zip(rows, captions, strict=True)]
    return Grid(["", *names], first + lines)


def _losses(held_out: HeldOutScores) -> tuple[Array, Array]:
    """How badly each tested row was predicted, and whether that is a mistake."""
    truth, given = held_out.truth, held_out.predictions[LEARNED]
    if given.probabilities is None:
        loss = (np.abs(truth - given.predicted) * reciprocal(truth.std(axis=0))).max(axis=1)
        return loss, loss > 0
    if truth.ndim == 1:
        return 1 - given.probabilities[np.arange(len(truth)), truth], given.predicted != truth
    return np.abs(truth - given.probabilities).max(axis=1), (given.predicted != truth).any(axis=1)


def _verdict(subject: Subject, held_out: HeldOutScores, at: int) -> str:
    given = held_out.predictions[LEARNED]
    answer, truth = given.predicted[at], subject.truths(held_out.rows[at])
    if held_out.classes is not None and given.probabilities is not None:
        chance = given.probabilities[at, answer]
        said = "over 99%" if chance > 0.99 else f"{chance:.0%}"
        outcome = "rightly" if answer == truth else f"but it is “{subject.outcome(truth)}”"
        return f"Predicted “{subject.outcome(answer)}” with a probability of {said}, {outcome}."
    parts = []
    for column, (ours, actual) in enumerate(zip(answer[:_MOST_TARGETS], truth, strict=False)):
        numeric = given.probabilities is None
        said = words.number(ours, 4) if numeric else subject.outcome(ours, column)
        parts.append(
            f"{subject.target(column)}: predicted {said}, in truth "
            f"{subject.outcome(actual, column)}."
        )
    return " ".join(parts)


def _example(subject: Subject, row: int, verdict: str = "", wrong: bool = False) -> Example:
    cases, own = subject.model.cases_, np.array([row])
    count = min(_N_SIMILAR, len(cases))
    found = cases.nearest(subject.embed(subject.encoded(own)), count, cases.row_groups[own], 1)[1]
    rows = np.append(own, cases.positions[found[found >= 0]])
    targets: list[list[Cell]] = []
    if subject.trial is not None:
        known = subject.truths(rows).reshape(len(rows), -1).T[:_MOST_TARGETS]
        targets = [
            [subject.target(at), *(subject.outcome(value, at) for value in values)]
            for at, values in enumerate(known)
        ]
    captions = ["this row", "nearest", "second", "third"][: len(rows)]
    return Example(
        subject.name(row),
        verdict,
        side_by_side(subject, rows, captions, targets),
        wrong,
        reasons(subject, row),
    )
