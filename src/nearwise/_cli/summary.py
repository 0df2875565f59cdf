"""What the command says of a table and a fitted model. Import this inside a command's body."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd

from nearwise._cli.console import say, say_table
from nearwise._columns.parsing.text import spell
from nearwise._evaluation.held_out import FORWARD, RARE, HeldOutScores
from nearwise._evaluation.thresholds import event_of, thresholds
from nearwise._utils.messages import counted, listing
from nearwise._workflows.dataset import Dataset
from nearwise._workflows.outcomes import Outcomes, describe_durations

_MOST_MEASURES = 32
_MOST_COLUMNS = 8
_MOST_NAMES, _LINE = 100, 84


def say_scores(held_out: HeldOutScores, group: str | None, date: str | None = None) -> None:
    """The table of held-out scores."""
    split = f", split by {group!r}" if group else ""
    split += f", each later by {date!r} than those learned from" if date else ""
    rows, folds = counted(len(held_out.rows), "held-out row"), counted(held_out.n_folds, "fold")
    say(f"Scores on {rows} ({folds}{split}), with one standard error:")
    methods = list(next(iter(held_out.scores.values())))
    lines: list[list[str]] = [["", *methods]]
    for name, scores in list(held_out.scores.items())[:_MOST_MEASURES]:
        in_units = name.startswith(("RMSE", "mean absolute error"))
        largest = max(score.value for score in scores.values()) if in_units else 0
        digits = max(0, 3 - int(np.floor(np.log10(largest)))) if largest else 3
        cells = [
            f"{value:z,.{digits}f} +/- {error:,.{digits}f}" for value, error in scores.values()
        ]
        lines.append([name, *cells, *[""] * (len(methods) - len(cells))])
    say_table(lines)
    if (more := len(held_out.scores) - _MOST_MEASURES) > 0:
        say(f"  and {more:,} more, which --scores FILE writes")
    for method, test in held_out.further.items():
        when = "be later by" if method == FORWARD else "have other values of"
        when = "not yet have" if method.startswith("learned, without") else when
        say(f"Go by {method!r} if new rows will {when} {test.column!r}.")
    if (event := event_of(held_out)) and event.share < RARE:
        say(
            f"Only {event.share:.1%} of the rows are {event.name!r}, so go by average precision "
            "and ROC AUC, not accuracy.\nWhat `nearwise predict --threshold` would find of them:"
        )
        rates = [
            [
                f"{event.name}={one.value:g}",
                *(f"{value:.3f} +/- {error:.3f}" for value, error in one[1:]),
            ]
            for one in thresholds(event)
        ]
        say_table([["threshold", "rows flagged", "recall", "precision"], *rates])
    elif held_out.leading != next(iter(held_out.scores)):
        say(f"Most rows are of one class, so go by {held_out.leading}, not accuracy.")
    if not held_out.is_refitted and not held_out.trial.is_forward:
        say("These rows also calibrated the model. `nearwise validate` tests that on others.")


def importances(model: Any) -> pd.DataFrame:
    """Each column that the model uses, and its feature importance, largest first."""
    shares = pd.Series(model.feature_importances_, list(model.column_types_))
    used = shares[[kind != "ignored" for kind in model.column_types_.values()]]
    ranked = used.sort_values(ascending=False, kind="stable")
    return pd.DataFrame({"column": ranked.index, "importance": ranked.to_numpy()})


def say_importances(model: Any) -> None:
    """The columns that count most."""
    if hasattr(model, "feature_importances_") and len(ranked := importances(model)) > 1:
        shown = [f"{name} {share:.0%}" for name, share in ranked[:_MOST_COLUMNS].to_numpy()]
        say(f"Columns that count most: {', '.join(shown)}")


def say_columns(data: Dataset, column_types: dict[str, str]) -> None:
    """Say how each column was read. ``column_types`` is a fitted model's ``column_types_``."""
    kinds = {str(name): "ignored" for name in data.frame.columns} | column_types | data.roles
    named: dict[str, list[str]] = {}
    for name, kind in kinds.items():
        named.setdefault(kind, []).append(name)
    say(f"Read {counted(len(data.frame), 'row')} and {counted(len(kinds), 'column')}:")
    say_table([("" if at else k, line) for k in named for at, line in enumerate(_lines(named[k]))])


def _lines(names: list[str]) -> list[str]:
    """A list in lines, broken only between names."""
    text = ", ".join(name.replace(" ", "\0") for name in names[:_MOST_NAMES])
    text += f" and {len(names) - _MOST_NAMES:,} more" * (len(names) > _MOST_NAMES)
    lines = textwrap.wrap(text, _LINE, break_long_words=False, break_on_hyphens=False)
    return [line.replace("\0", " ") for line in lines]


def say_outcomes(outcomes: Outcomes, data: Dataset) -> None:
    """Say how the target was taken, and how many rows lack it."""
    known = outcomes.y[outcomes.known]
    if outcomes.kind == "durations":
        taken = describe_durations(outcomes)
    elif outcomes.kind == "numbers":
        taken = f"numbers from {known.to_numpy().min():,.7g} to {known.to_numpy().max():,.7g}"
    elif outcomes.labels:
        taken = "labels of two classes each"
    else:
        is_ordered = getattr(known.dtype, "ordered", False)
        counts = known.value_counts(sort=not is_ordered)
        shown = ", ".join(f"{spell(name)} ({count:,})" for name, count in counts[:10].items())
        noun = "ordered classes" if is_ordered else "classes"
        taken = f"{len(counts):,} {noun}: {shown}{', ...' * (len(counts) > 10)}"
    numeric = all(data.frame[name].dtype.kind in "iuf" for name in data.targets)
    numeric &= outcomes.kind != "durations"
    other = "classes" if outcomes.kind == "numbers" else "numbers"
    say(
        f"Target {listing(data.targets)} is taken as {taken}."
        + f" To change that: --target-type {other}" * numeric
    )
    if missing := len(outcomes.y) - len(known):
        say(f"Left out {counted(missing, 'row')} with no target.")
