"""``nearwise match``."""

from dataclasses import replace
from typing import Any

import click

import nearwise
from nearwise._cli import options, reporting
from nearwise._cli.console import legible, say
from nearwise._utils.messages import counted

other = click.argument("other", type=options.INPUT, nargs=-1, is_eager=True)
_OF_A_FIT = {"other": "second table", "pair_files": "--pairs", "one_to_one": "--one-to-one"} | {
    name: f"--{name}"
    for name in ("within", "ignore", "previous", "merged", "review", "explain", "save", "report")
}
source = options.several(
    options.column(
        "--source", "source_column", help="In place of OTHER: the column of each row's table."
    ),
    click.option("--within", is_flag=True, help="Also seek duplicates inside each table."),
)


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
    type=options.FILE,
    help="Match the rows of TABLE against those of this saved matcher.",
)
@source
@click.option("--one-to-one", is_flag=True, help="Give an entity at most one row of each table.")
@click.option(
    "--previous",
    metavar="ENTITIES",
    type=options.FILE,
    help="The result of an earlier run, whose entities keep their numbers.",
)
@options.written_table("--merged", help="Write each entity's commonest values, and their rows.")
@options.written_table("--review", help="Write the doubtful pairs as a sheet to judge.")
@click.option(
    "--explain",
    metavar="A B",
    nargs=2,
    multiple=True,
    help="Write each column's evidence in bits for these IDs, not the entities. Repeatable.",
)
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
@options.on_cluster
@options.reading
def command(**given: Any) -> None:
    """Find the rows that are the same person, product or place.

    Finds the duplicates in TABLE, or links its rows to those of OTHER tables. Writes each row's
    `entity`, its best `match`, and the columns that speak `for` and `against` that.

    \b
      nearwise match people.csv --id ref -o entities.csv --merged one_each.csv
      nearwise suggest people.csv --id ref --task match -o round1.xlsx
      nearwise match people.csv --id ref --pairs round1.xlsx -o entities.csv --save people.nw
      nearwise match new_people.csv --model people.nw
    """
    for name in filter(given.get, _OF_A_FIT if given["model_file"] else ()):
        raise click.UsageError(f"--model learns nothing, so it takes no {_OF_A_FIT[name]}.")
    for name in filter(given.get, () if given["id_column"] else ("previous", "review")):
        raise click.UsageError(f"--{name} needs --id, the column by which rows are known again.")

    from nearwise._columns.names import with_columns
    from nearwise._io.tables import write_table

    tables, found = _against_saved(given) if given["model_file"] else _fit(given)
    if given["explain"]:
        return write_table(legible(found), given["output"])
    if tables.source is not None:
        found.insert(1, "source", tables.source)
    names = {tables.data.id_column or "row": tables.names}
    return write_table(with_columns(legible(found), names, {}), given["output"])


def _fit(given: dict[str, Any]) -> tuple[Any, Any]:
    from nearwise._cli.answers import answers_about, require_an_answer
    from nearwise._io.question_sheet import write_sheet
    from nearwise._io.tables import write_table
    from nearwise._matching.records import wording
    from nearwise._matching.suggestions import unique_ids
    from nearwise._workflows.record_tables import find_row, load_records, read_previous

    data, source, places = tables = load_records(given)
    answers = answers_about(data, source, given)
    require_an_answer(given, answers)
    params = {"pairs": answers and answers.pairs, "source": source}
    if given["previous"] or given["review"]:
        unique_ids(tables.names, source, len(data.frame))
    previous = given["previous"] and read_previous(given["previous"], tables)
    asked = [[find_row(tables, name) for name in pair] for pair in given["explain"]]
    model = nearwise.RecordMatcher(
        threshold=given["threshold"] or 0.5,
        one_to_one=given["one_to_one"],
        within=given["within"],
        random_state=given["seed"],
        n_jobs=given["jobs"],
    )
    model.fit(data.X, ids=tables.names, previous=previous, **params)
    say(wording.describe_scores(model.scores_))
    say(wording.describe_entities(model.labels_, source))
    compared = [name for name, kind in model.column_types_.items() if kind != "ignored"]
    say(f"Compared: {', '.join(compared)}. {wording.in_doubt(model.scores_)}")
    if given["previous"]:
        say(wording.describe_changes(model.scores_))
    if given["merged"]:
        others = data.frame.drop(columns=[data.id_column, given["source_column"]], errors="ignore")
        write_table(model.merged(others), given["merged"])
    if given["review"]:
        write_sheet(model.doubtful_pairs(data.X), given["review"])
    placed = replace(data, frame=data.frame.set_axis(places))  # as the result counts rows
    reporting.write(given["report"], model, placed, params=params, seed=given["seed"])
    if given["save"]:
        model.roles_ = data.remembered()
        nearwise.save(model, given["save"])
        say(f"Wrote {given['save']}. It holds the records, so guard it as you guard the table.")
    if asked:
        return tables, wording.waterfall(model, data.X, asked, given["explain"])
    return tables, model.best_matches()


def _against_saved(given: dict[str, Any]) -> tuple[Any, Any]:
    from nearwise._cli.models import open_model
    from nearwise._columns.names import match_columns
    from nearwise._metrics.table_estimator import roles_of
    from nearwise._workflows.record_tables import load_records

    advice = "does not match records. Save one with `nearwise match --save`."
    model = open_model(given["model_file"], given["jobs"], "best_matches", advice)
    model.threshold = given["threshold"] or model.threshold
    tables = load_records(given)
    columns, known = list(tables.data.frame.columns), roles_of(model).id
    if known and not given["id_column"] and (found := match_columns([known], columns)):
        tables = tables._replace(data=replace(tables.data, id_column=columns[found[known]]))
    matches = model.best_matches(tables.data.X, source=tables.source)
    n_found = int((matches["entity"] >= 0).sum())
    say(f"{n_found:,} of {counted(len(matches), 'row')} match. The others have the entity -1.")
    return tables, matches
