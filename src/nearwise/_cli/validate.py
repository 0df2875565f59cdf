"""``nearwise validate``."""

from pathlib import Path
from typing import Any

import click

from nearwise._cli import options, reporting
from nearwise._cli.console import legible, say, say_table

_MOST_SHIFTS = 10


@click.command("validate")
@options.model
@options.table
@options.columns("--by", help="Score each subgroup of this column too.")
@click.option(
    "--horizon",
    metavar="T",
    type=float,
    help="For censored times: judge the risks by this time. [default: the model's]",
)
@click.option("--event", metavar="VALUE", help="Of two classes, the one whose risk is judged.")
@click.option(
    "--threshold",
    "thresholds",
    metavar="P",
    type=options.SHARE,
    multiple=True,
    help="A risk at which to give the net benefit. Repeatable. [default: round ones]",
)
@click.option(
    "--recalibrate",
    metavar="MODEL",
    type=options.OUTPUT,
    help="Write a copy of the model that is calibrated on these rows.",
)
@options.columns("--target", "targets", help="The outcome, if it is not named as in training.")
@options.column("--status", help="Likewise the status of a censored time.")
@options.column("--entry", help="When each row came under observation, if late.")
@options.group
@options.weight
@options.output
@reporting.report_options
@options.labels
@options.jobs
@options.reading
def command(model_file: Path, table: Path, **given: Any) -> None:
    """Test a stored model on another cohort, whose outcomes are known.

    Writes each measure of discrimination, calibration and net benefit with its 95% interval, and
    says which columns have shifted. Rows that the model learned from are left out.

    \b
      nearwise validate model.nw other_hospital.csv --by sex --report validation.html
    """
    from nearwise._cli.models import open_model, save_with_rows
    from nearwise._evaluation.trial import take_rows
    from nearwise._evaluation.validation import Validation
    from nearwise._io.tables import write_table
    from nearwise._report.sections.validation import write_validation

    advice = "does not predict an outcome. Fit with --target."
    model = open_model(model_file, given["jobs"], "explain_table", advice)
    X, y, params = _read(model, table, given)
    asked = {name: given[name] for name in ("horizon", "event", "thresholds")}
    found = Validation(model, X, y, **params, **asked)
    _say_found(found)
    if given["report"]:
        write_validation(found, given["report"], table.name, reporting.made_by())
        say(f"Wrote {given['report']}.")
    if given["recalibrate"]:
        rows, weight, groups = found.rows, found.scored.weight, found.scored.draws
        local = model.recalibrate(take_rows(X, rows), y.iloc[rows], weight, groups=groups)
        save_with_rows(local, given["recalibrate"], model.cases_.records.n_kept)
        say("The scores are the old model's. Test the new one on other rows than these.")
    write_table(legible(found.scores), given["output"])


def _read(model: Any, path: Path, given: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    """X, y and the other columns. The training file's roles hold where they are in this one too."""
    from nearwise._columns.repeated_ids import has_repeats, repeated_ids
    from nearwise._metrics.table_estimator import roles_of
    from nearwise._workflows.dataset import Dataset
    from nearwise._workflows.outcomes import outcomes_like
    from nearwise._workflows.queries import read_queries

    known, is_timed = roles_of(model), hasattr(model, "predict_survival")
    targets = list(given["targets"] or known.targets)
    if is_timed:
        typed = targets if len(targets) > 1 else [*targets, *known.targets[1:]]
        time, status, entry = [*typed, None, None, None][:3]
        targets = [own for own in (time, given["status"] or status, given["entry"] or entry) if own]
    elif given["status"] or given["entry"]:
        raise click.UsageError("--status and --entry are for a model of censored times.")
    if len(targets) <= is_timed:
        raise click.UsageError(f"Name the outcome with --target{' and --status' * is_timed}.")
    weight, group = given["weight"] or known.weight, given["group"]
    numbers = [] if hasattr(model, "classes_") else targets[:: 1 + is_timed]
    (rows,) = read_queries(
        model,
        path,
        given["reading"],
        labels=given["labels"],
        needed=[*targets, *given["by"], *filter(None, (group, given["weight"]))],
        wanted=[*model.column_types_, *filter(None, [weight])],
        numbers=[*numbers, *filter(None, [weight])],
        whole=True,
    )
    frame = rows.frame
    people = (str(one.name) for one in repeated_ids(frame) if one.is_person)
    group = group or rows.group or next(people, rows.id_column)
    weight = weight if weight in frame else None
    data = Dataset(path, frame, targets, group=group, weight=weight, labels=given["labels"])
    if weight:
        say(f"Rows are weighted by {weight!r}.")
    if group and has_repeats(frame[group]):
        say(f"The intervals count the rows of one {group!r} as one draw.")
    params = {"groups": data.groups, "sample_weight": data.weights}
    y = outcomes_like(model, data, known.labels)
    return rows.X, y, params | {"by": frame[list(dict.fromkeys(given["by"]))]}


def _say_found(found: Any) -> None:
    from nearwise._report.sections.validation import figure, headline, shift_lines
    from nearwise._utils.messages import counted

    if found.n_unlabelled:
        say(f"Left out {counted(found.n_unlabelled, 'row')} with no outcome or no weight.")
    whole = headline(found.scores[found.scores.subgroup == "all"])
    risk = f", for the risk of {found.event}" if found.event else ""
    say(f"On {counted(len(found.rows), 'row')}{risk}, with 95% intervals:")
    say_table([(one.measure, *figure(one)) for one in whole[:12].itertuples()])
    if shifted := [line[:4] for line in shift_lines(found) if line[4]]:
        say(f"{counted(len(shifted), 'column has', 'columns have')} shifted since training:")
        say_table([("", "in training", "here", "distance"), *shifted[:_MOST_SHIFTS]])
    else:
        say("No column has clearly shifted since training.")
