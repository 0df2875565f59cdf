"""``nearwise demo``."""

import os
import shlex
from contextlib import chdir, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import click

from nearwise._cli import fit, neighbors, predict

_N_NEW = 4
_REPORT = "nearwise-demo.html"
_STEPS = (
    (fit.command, f"biopsies.csv --target diagnosis --id biopsy -o biopsies.nw --report {_REPORT}"),
    (predict.command, "biopsies.nw new_biopsies.csv --far --show diagnosis"),
    (neighbors.command, "biopsies.nw new_biopsies.csv -k 3 --show 'mean radius'"),
)


@click.command("demo")
@click.option(
    "--keep",
    metavar="FOLDER",
    type=click.Path(file_okay=False, path_type=Path),
    help="Leave the tables, the model and the report in this folder, to try more commands on.",
)
@click.pass_context
def command(context: click.Context, keep: Path | None) -> None:
    """Fit, predict and find similar cases on a real table. Needs no file.

    The table is the Wisconsin breast cancer data that scikit-learn ships. The demo leaves one file
    in this folder: its report, nearwise-demo.html.
    """
    from nearwise._io.atomic import write_together, write_whole

    context.with_resource(write_together(wait=False))  # each step reads the last one's files
    click.echo(
        "569 breast biopsies from Wisconsin, with 30 measurements of the cell nuclei in each.\n"
        f"We learn from all but {_N_NEW}, predict those, and list the biopsies most like them."
    )
    if keep is not None:
        keep.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() if keep is None else nullcontext(keep) as folder, chdir(folder):
        _write_tables()
        for step, arguments in _STEPS:
            click.echo(f"\n$ nearwise {step.name} {arguments}")
            with step.make_context(step.name, shlex.split(arguments), context) as inner:
                step.invoke(inner)
        page = Path(_REPORT).read_bytes()
    home = keep or Path("." if os.access(".", os.W_OK) else mkdtemp(prefix="nearwise-"))
    with write_whole(home / _REPORT) as stream:
        stream.write(page)
    click.echo(
        "\nOn a table of your own: nearwise fit TABLE --target COL -o model.nw --report report.html"
        f"\nOpen this run's report in a browser: {home / _REPORT}"
    )


def _write_tables() -> None:
    from sklearn.datasets import load_breast_cancer

    from nearwise._io.tables import write_table

    data = load_breast_cancer(as_frame=True)
    table = data.data.assign(diagnosis=data.target_names[data.target])
    table.insert(0, "biopsy", [f"B{number:03}" for number in range(1, len(table) + 1)])
    new = table.groupby("diagnosis").sample(_N_NEW // 2, random_state=0).sort_index()
    write_table(table.drop(index=new.index), Path("biopsies.csv"))
    write_table(new, Path("new_biopsies.csv"))
