"""The held-out rows whose target may be an error in the table."""

import numpy as np

from nearwise._evaluation.held_out import LEARNED, RARE
from nearwise._evaluation.mistakes import suspects
from nearwise._report import words
from nearwise._report.blocks import Block, Cell, Grid, Section, Text
from nearwise._report.subject import Subject

_MOST_ROWS = 15
_LEAST_DOUBT, _LEAST_ERROR = 0.8, 5.0  # a normal error is five times the median once in 1,300


def mistakes(subject: Subject) -> Section | None:
    if (held_out := subject.held_out) is None or not subject.rows:
        return None
    trial, title = held_out.trial, "Rows to check"
    found = suspects(trial, held_out.predictions[LEARNED])
    found = found[found["suspicion"] >= (_LEAST_DOUBT if trial.classifies else _LEAST_ERROR)]
    if trial.classes is not None:  # a rare class is unlikely in every row, and no mistake for that
        truth = trial.known[found.index]
        usual = (np.bincount(held_out.truth) / len(trial.rows))[truth]
        is_rare_event = (usual < RARE) & (subject.event is not None)
        found = found[(1 - found["suspicion"] < usual / 2) & ~is_rare_event]
    tested = words.count(len(trial.rows), "held-out row")
    if not len(found):
        return Section("mistakes", title, [Text(f"None of the {tested} looks like a mistake.")])
    lines: list[list[Cell]] = []
    for row, line in zip(found.index, found[:_MOST_ROWS].to_dict("records"), strict=False):
        said = [line["outcome"], line["prediction"]]
        if subject.labels:
            said = [subject.labels[line["target"]][int(value)] for value in said]
        doubt = line["suspicion"]
        size = words.percent(1 - doubt) if trial.classifies else words.number(doubt, 2)
        name = (
            (subject.name(row), words.cell(line["target"]))
            if "target" in line
            else subject.name(row)
        )
        lines.append([name, *map(words.cell, said), size])
    last = "probability of its target" if trial.classifies else "error, in typical errors"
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
