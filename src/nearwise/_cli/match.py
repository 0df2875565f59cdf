"""``nearwise match``."""

from pathlib import Path
from typing import Any

import click

import nearwise
from nearwise._cli import options, reporting
from nearwise._cli.console import legible, say
from nearwise._utils.messages import counted

other = click.argument("other", type=options.INPUT, required=False)
source = click.option(
    "--source",
    "source_column",
    metavar="COL",
    help="In place of OTHER: the column that says which of two tables a row is from.",
)
_OF_A_FIT = ("other", "pair_files", "one_to_one", "save", "report", "ignore", "drop_clashes")


@click.command("match")
@options.table
@other
@options.id_column
@options.pairs
@options.output
@click.option("--save", metavar="MODEL", type=options.OUTPUT, help="Save the matcher, for --model.")
@click.option(
    "--model",
    "model_file",
    metavar="MODEL",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Match the rows of TABLE against those of this saved matcher.",
)
@source
@click.option("--one-to-one", is_flag=True, help="Link each row to at most one of the other table.")
@click.option(
    "--threshold",
    metavar="P",
    type=options.SHARE,
    help="The probability from which a pair is a match. [default: 0.5]",
)
@reporting.report_options
@options.drop_clashes
@options.ignore
@options.seed
@options.jobs
@options.scheduler
@options.reading
def command(**given: Any) -> None:
    """Find the rows that are the same person, product or place.

    Finds the duplicates in TABLE, or links its rows to those of OTHER. Writes one row per input
    row, with its `entity`, its best `match`, and the columns that speak `for` and `against` that.

    \b
      nearwise suggest people.csv --id ref --task match -o round1.xlsx
      nearwise match people.csv --id ref --pairs round1.xlsx -o entities.csv --save people.nw
      nearwise match new_people.csv --model people.nw
    """
    if given["model_file"] and any(given[name] for name in _OF_A_FIT):
        raise click.UsageError(
            "--model learns nothing, so it takes one table, and no --pairs, --one-to-one, "
            "--ignore, --save or --report."
        )
    options.check_outputs(
        [given[name] for name in ("output", "save", "report")],
        [given["table"], given["other"], given["model_file"], *given["pair_files"]],
    )

    from nearwise._columns.names import with_columns
    from nearwise._io.tables import write_table
    from nearwise._utils.dask import on_cluster

    with on_cluster(given["scheduler"]):
        tables, found = _against_saved(given) if given["model_file"] else _fit(given)
    if tables.source is not None:
        found.insert(1, "source", tables.source)
    names = {tables.data.id_column or "row": tables.names}
    write_table(with_columns(legible(found), names, {}), given["output"])


def _fit(given: dict[str, Any]) -> tuple[Any, Any]:
    from nearwise._cli.answers import load_answered_records, require_an_answer
    from nearwise._matching.records.wording import describe_entities, describe_scores, in_doubt

    tables, answers = load_answered_records(given)
    require_an_answer(given, answers)
    data, told = tables.data, {"pairs": answers and answers.pairs, "source": tables.source}
    say(f"Read {counted(len(data.frame), 'row')}. Comparing: {', '.join(map(str, data.X))}")
    model = nearwise.RecordMatcher(
        threshold=given["threshold"] or 0.5,
        one_to_one=given["one_to_one"],
        random_state=given["seed"],
        n_jobs=given["jobs"],
    )
    model.fit(data.X, ids=tables.names, **told)
    say(describe_entities(model.labels_, tables.source))
    if answers:
        say(f"{in_doubt(model.scores_)}\n{describe_scores(model.scores_)}")
    reporting.write(given["report"], model, data, told=told, seed=given["seed"])
    if given["save"]:
        model.roles_ = data.remembered()
        nearwise.save(model, given["save"])
        say(f"Wrote {given['save']}. It holds the records, so guard it as you guard the table.")
    return tables, model.best_matches()


def _against_saved(given: dict[str, Any]) -> tuple[Any, Any]:
    from dataclasses import replace

    from nearwise._cli.models import open_model
    from nearwise._columns.names import match_columns
    from nearwise._metrics.table_estimator import roles_of
    from nearwise._workflows.record_tables import load_records

    advice = "does not match records. Save one with `nearwise match --save`."
    model = open_model(given["model_file"], given["jobs"], "best_matches", advice)
    model.threshold = given["threshold"] or model.threshold
    roles = {name: given[name] for name in ("id_column", "source_column")}
    tables = load_records(given["table"], None, given["reading"], **roles)
    columns, known = list(tables.data.frame.columns), roles_of(model).id
    if known and not given["id_column"] and (found := match_columns([known], columns)):
        tables = replace(tables, data=replace(tables.data, id_column=columns[found[known]]))
    matches = model.best_matches(tables.data.X, source=tables.source)
    n_found = int((matches["entity"] >= 0).sum())
    say(f"{n_found:,} of {counted(len(matches), 'row')} match. The others have the entity -1.")
    return tables, matches
