"""``nearwise cluster``."""

from pathlib import Path
from typing import Any

import click

import nearwise
from nearwise._cli import options, reporting
from nearwise._cli.console import say, say_table
from nearwise._cli.methods import make_metric
from nearwise._utils.messages import counted

_MOST_LISTED = 20
_LINK = "a", "b", "similar"


@click.command("cluster")
@options.table
@options.pairs
@options.id_column
@click.option(
    "--clusters",
    "n_clusters",
    metavar="N",
    type=options.COUNT,
    help="The number of clusters. [default: it is found]",
)
@options.output
@options.save
@click.option(
    "--broken",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=options.table_name,
    help="Write the links that are not respected to this table.",
)
@reporting.report_options
@options.drop_clashes
@options.labels
@options.group
@options.column_kinds
@options.method
@options.components
@options.seed
@options.jobs
@options.reading
def command(**given: Any) -> None:
    """Find the groups in a table from some similar and dissimilar links.

    Writes one row per input row, with the column `cluster`.

    \b
      nearwise cluster faces.csv --pairs links.csv --id photo -o groups.csv
      nearwise cluster photos/ --pairs links.csv -o groups.csv
    """
    options.name_images(given)
    if not given["pair_files"] and given["method"].split(":")[-1] not in ("auto", "covariance"):
        raise click.UsageError(
            f"--method {given['method']} learns from links. Add --pairs, or leave --method out."
        )

    import numpy as np
    import pandas as pd

    from nearwise._cli.answers import load_answered, require_an_answer
    from nearwise._cli.summary import say_columns
    from nearwise._io.atomic import will_write
    from nearwise._io.replacing import answered_pairs
    from nearwise._io.tables import write_table

    data, answers = load_answered(given)
    require_an_answer(given, answers)
    if answers and given["broken"]:
        # An earlier list looks like a sheet of answers, but only repeats those of --pairs.
        links = set(map(frozenset, np.asarray(data.ids)[answers.asked]))
        will_write(given["broken"], updates=answered_pairs(given["broken"]) <= links)
    model = nearwise.MetricClustering(
        given["n_clusters"],
        metric=make_metric(given["method"], linear=True, n_components=given["n_components"]),
        **data.column_options,
        random_state=given["seed"],
        n_jobs=given["jobs"],
    )
    arguments = {"pairs": answers and answers.pairs, "groups": data.groups}
    model.fit(data.X, **arguments)
    say_columns(data, model.column_types_)
    sizes = np.bincount(model.labels_)
    say(f"{counted(len(sizes), 'cluster')}, of {sizes.min():,} to {counted(sizes.max(), 'row')}.")
    if answers is None:
        say("No --pairs were given, so nothing says which columns matter.")
    else:
        kinds = ("yes", model.broken_links_.similar), ("no", model.broken_links_.dissimilar)
        rows = [(a, b, answer) for answer, ends in kinds for a, b in np.asarray(data.ids)[ends]]
        if given["broken"]:
            write_table(pd.DataFrame(rows, columns=_LINK), given["broken"])
        _say_broken(rows)
    reporting.write(given["report"], model, data, params=arguments, seed=given["seed"])
    result = pd.DataFrame({"cluster": model.labels_})
    if data.id_column is not None:
        result.insert(0, "id" if data.id_column == "cluster" else data.id_column, data.ids)
    if given["save"]:
        model.roles_ = data.remembered()
        nearwise.save(model, given["save"])
        say(f"Wrote {given['save']}.")
    write_table(result, given["output"])


def _say_broken(rows: list[tuple[str, str, str]]) -> None:
    if not rows:
        say("Every link is respected.")
        return
    say("Links that are not respected:")
    say_table([_LINK, *rows[:_MOST_LISTED]])
    if len(rows) > _MOST_LISTED:
        say(f"  and {len(rows) - _MOST_LISTED:,} more. --broken FILE holds them all.")
