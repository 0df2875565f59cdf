"""``nearwise add``."""

from pathlib import Path

import click

from nearwise._cli import options


@click.command("add")
@options.model
@options.table
@options.model_output
@click.option(
    "--target",
    "targets",
    metavar="COL",
    multiple=True,
    help="The target's column, for a model that the library saved.",
)
@options.labels
@options.jobs
@options.reading
def command(
    model_file: Path,
    table: Path,
    output: Path,
    targets: tuple[str, ...],
    labels: Path | None,
    jobs: int | None,
    reading: options.Reading,
) -> None:
    """Add cases to a model without learning its metric again.

    TABLE has the columns of the training table. -o may name MODEL itself.
    """
    options.check_outputs([output], [table, labels])

    import pandas as pd

    from nearwise._cli.console import counted, say
    from nearwise._cli.loading import Cases
    from nearwise._cli.memory import recalled, recalled_ids, remember_more, save_with_rows
    from nearwise._cli.outcomes import outcomes_like
    from nearwise._cli.queries import open_model, read_queries
    from nearwise._cli.summary import say_search
    from nearwise._utils.messages import listing, warn

    advice = "cannot take more cases. Use a model from `nearwise fit`."
    model = open_model(model_file, jobs, "add_cases", advice)
    memory, predicts = recalled(model), hasattr(model, "predict")
    names = list(targets or memory["targets"]) if predicts else []
    if predicts and (not names or len(names) != len(memory["targets"] or names)):
        raise ValueError(f"Name each target of {model_file} with --target.")
    roles = memory["id"], memory["group"], memory["weight"] if predicts else None
    needed = [*names, *filter(None, roles)]
    numbers = [memory["weight"], *([] if hasattr(model, "classes_") else names)]
    columns = {"needed": needed, "wanted": memory["columns"], "numbers": numbers}
    (rows,) = read_queries(model, table, reading, labels=labels, whole=True, **columns)
    cases = Cases(table, rows.frame, names, *roles, labels=labels)
    if cases.ids is not None and cases.group != cases.id_column:
        ids = pd.Series(cases.ids).dropna()
        if len(known := ids[ids.isin(recalled_ids(model, model.positions_))].unique()):
            warn(f"The model already has ID {listing(known, 3)}. It now has both rows.")
    n_cases = len(model.positions_)
    if predicts:
        y = outcomes_like(model, cases, memory["labels"])
        if pd.DataFrame(y).isna().any(axis=1).all():
            raise ValueError(f"No row of {table} has a target, so there is no case to add.")
        model.add_cases(rows.X, y, sample_weight=cases.weights, groups=cases.groups)
    else:
        model.add_cases(rows.X, groups=cases.groups)
    renamed = {old: rows.frame[new] for old, new in zip(memory["targets"], names, strict=False)}
    remember_more(model, rows.frame.assign(**renamed))
    added = len(model.positions_) - n_cases
    say(f"Added {counted(added, 'case')} to {n_cases:,}.")
    if left_out := len(rows.frame) - added:
        say(f"Left out {counted(left_out, 'row')} with no target or no weight.")
    say_search(model, even_exact=True)
    save_with_rows(model, output, model.rows_.shape[0])
