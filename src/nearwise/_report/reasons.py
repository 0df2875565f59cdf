"""In words: the columns that move one row's score, and what its neighbourhood says."""

import numpy as np

from nearwise._report import words
from nearwise._report.subject import Subject
from nearwise._supervision.targets import Classes, MultiLabel

_MOST_COLUMNS, _LEAST_SHARE = 3, 0.05  # each way; of the largest contribution


def reasons(subject: Subject, row: int) -> tuple[str, ...]:
    """By the final model, for the class that it favours or for the first target."""
    if not subject.predicts:
        return ()
    parts, target = (
        subject.model.explain(subject.table(np.array([row])), 1),
        subject.model.cases_.target,
    )
    at = int(parts.score[0].argmax()) if isinstance(target, Classes) else 0
    fared, heaviest = (
        (parts.score - parts.baseline)[0, at],
        words.count(subject.model.cohort_size_, "case"),
    )
    if isinstance(target, Classes):
        score = f"score of {words.quoted(target.classes[at])}"
        outcome = f"{fared:.0%} are {words.quoted(target.classes[at])}"
    elif isinstance(target, MultiLabel):
        score = f"score of {subject.target()}"
        outcome = f"{fared:.0%} have {subject.target()}: {subject.outcome(1.0)}"
    elif subject.is_survival:
        score, outcome = "log hazard", f"{fared:.0%} had the event"
    else:
        score, outcome = subject.target(), f"the mean is {words.number(fared)}"
    shares, names = parts.column_contributions[0, :, at], list(subject.encoder.column_types)
    moves = []
    for verb, sign in ("raised", 1), ("lowered", -1):
        top = np.argsort(-sign * shares, kind="stable")[:_MOST_COLUMNS]
        top = top[sign * shares[top] > _LEAST_SHARE * np.abs(shares).max()]
        if listed := [
            f"{words.quoted(names[one])} ({words.number(shares[one], 2, '+')})" for one in top
        ]:
            moves.append(f"{verb} by {words.joined(listed)}")
    columns = f"Against an average case, the final model's {score} is {', and '.join(moves)}."
    cases = f"Its cohort has {heaviest}, of which {outcome}."
    return (columns, cases) if moves else (cases,)
