"""The held-out rows whose target may be an error in the table."""

from nearwise._evaluation.held_out import RARE
from nearwise._evaluation.mistakes import suspects
from nearwise._report import words
from nearwise._report.blocks import Block, Grid, Section, Text
from nearwise._report.subject import Subject

_MOST_ROWS = 15
_LEAST_DOUBT, _LEAST_ERROR = 0.8, 5.0  # a normal error is five times the median once in 1,300


def mistakes(subject: Subject) -> Section | None:
    if (held_out := subject.held_out) is None or not subject.rows:
        return None
    trial, title = held_out.trial, "Rows to check"
    found = suspects(trial, held_out.own.given)
    is_number = bool(held_out.own.numbers)
    found = found[found["suspicion"] >= (_LEAST_ERROR if is_number else _LEAST_DOUBT)]
    if subject.class_names:  # a rare class is unlikely in every row, and no mistake for that
        usual = held_out.own.target.mean(None)[trial.known[found.index]]
        is_rare_event = (usual < RARE) & (subject.event is not None)
        found = found[(1 - found["suspicion"] < usual / 2) & ~is_rare_event]
    tested = words.count(len(trial.rows), "held-out row")
    if not len(found):
        return Section("mistakes", title, [Text(f"None of the {tested} looks like a mistake.")])
    lines = []
    for one in found[:_MOST_ROWS].itertuples():
        name, said = subject.name(one.Index), [one.outcome, one.prediction]
        if subject.labels:
            said = [subject.labels[one.target][int(value)] for value in said]
        size = words.number(one.suspicion, 2) if is_number else words.percent(1 - one.suspicion)
        first = (name, words.cell(one.target)) if "target" in found else name
        lines.append([first, *map(words.cell, said), size])
    last = "error, in typical errors" if is_number else "probability of its target"
    blocks: list[Block] = [
        Text(
            f"Of the {tested}, these disagree most with a prediction that was made without them. "
            "Such a row may be an error in the table, or only unusual, so check it against its "
            "source. Dropping rows just because they are listed flatters every score."
        ),
        Grid(["", "in the table", "predicted", last], lines),
        Text("For every row, add --mistakes FILE, or call find_mistakes in Python.", "aside"),
    ]
    return Section("mistakes", title, blocks)
