"""``nearwise predict``."""

from itertools import chain, pairwise, starmap
from pathlib import Path
from typing import Any

import click

from nearwise._cli import options
from nearwise._cli.console import legible, say
from nearwise._cli.models import open_model, say_search


@click.command("predict")
@options.model
@options.table
@options.output
@click.option("--interval", is_flag=True, help="For numbers: add the columns lower and upper.")
@click.option(
    "--coverage",
    metavar="P",
    type=options.SHARE,
    help="The share of rows that the intervals should hold. [default: 0.9]",
)
@options.horizons
@options.column(
    "--entry",
    help="For censored times: a time by which each row has had no event, such as its age now.",
)
@click.option("--far", is_flag=True, help="Add far and far_score: is the row unlike every case?")
@click.option(
    "--false-alarms",
    metavar="P",
    type=options.SHARE,
    help="The share of ordinary rows that --far may flag. [default: 0.01]",
)
@options.threshold
@options.copied
@options.queries
@options.jobs
@options.on_cluster
def command(
    model_file: Path,
    output: Path | None,
    interval: bool,
    coverage: float | None,
    horizons: tuple[float, ...],
    entry: str | None,
    far: bool,
    false_alarms: float | None,
    threshold: tuple[str, float] | None,
    show: tuple[str, ...],
    jobs: int | None,
    **queries: Any,
) -> None:
    """Predict each row of a table, with probabilities or intervals.

    Columns are matched by name, and extra ones are ignored. For the cases behind each
    prediction, use `nearwise explain`.
    """
    advice = "does not predict. Use `nearwise neighbors`, or fit with --target."
    model = open_model(model_file, jobs, "predict", advice)

    from nearwise._io.tables import write_table
    from nearwise._workflows.dataset import non_negative
    from nearwise._workflows.outcomes import describe_risks
    from nearwise._workflows.queries import read_queries

    coverage = coverage or (0.9 if interval else None)
    for flag, given, method, kind in (
        ("--interval", coverage, "predict_interval", "that predicts numbers"),
        ("--threshold", threshold, "predict_proba", "that predicts classes"),
        ("--horizon", horizons, "predict_survival", "that was fitted with --status"),
        ("--entry", entry, "predict_survival", "that was fitted with --status"),
        ("--far", far or false_alarms, "is_far", "from `nearwise fit`"),
    ):
        if given and not hasattr(model, method):
            held = type(model).__name__
            raise ValueError(f"{flag} needs a model {kind}, but {model_file} holds a {held}.")
    asked: dict[str, Any] = {"far": far, "false_alarm_rate": false_alarms}
    if hasattr(model, "predict_survival"):
        asked["horizons"] = horizons or [model.horizon_]
        say(describe_risks(model, horizons))
    else:
        asked |= {"coverage": coverage, "threshold": threshold}
    say_search(model)
    chunks: Any = read_queries(model, **queries, needed=[*show, entry] if entry else show)
    holds_text = output is None or output.suffix.lower() != ".npy"

    def results(rows: Any, following: Any) -> Any:
        entries = {"entry": non_negative(rows.frame, entry, "--entry")} if entry else {}
        answers = _answers(model, rows, asked | entries)
        marks = answers.pop("unreadable") if "unreadable" in answers else None
        # Every chunk has the same columns, and a later one may have such a cell.
        if holds_text and (marks is not None or rows.frame.index[0] or following):
            answers.insert(1, "unreadable", "" if marks is None else marks)
        return rows.labelled(legible(answers), show)

    write_table(starmap(results, pairwise(chain(chunks, [None]))), output)
    if hasattr(model, "summary"):  # an estimate of benefit states its assumptions
        say(str(model.summary()))


def _answers(model: Any, rows: Any, asked: dict[str, Any]) -> Any:
    import pandas as pd

    if hasattr(model, "evidence_"):  # the prediction of a benefit is the effect
        from nearwise._workflows import similar

        X, own = similar.asked(model, rows, {})
        table = model.predict_table(X, coverage=asked["coverage"] or 0.95, **own)
        effects = table.filter(regex="^effect").rename(columns=lambda name: f"prediction{name[6:]}")
        return pd.concat([effects, table], axis=1)
    if hasattr(model, "predict_table"):
        return model.predict_table(rows.X, **asked)
    return pd.DataFrame({"prediction": model.predict(rows.X)})
