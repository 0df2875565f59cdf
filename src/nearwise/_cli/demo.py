"""``nearwise demo``."""

import os
from contextlib import chdir, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import click

from nearwise._cli import cohort, fit, predict

_N_PATIENTS = 600
_REPORT = "nearwise-demo.html"
_OUR_HEADER = b"patient,pathogen_0h,"
_STEPS = (
    (fit.command, f"patients.csv --target outcome --id patient -o sepsis.nw --report {_REPORT}"),
    (predict.command, "sepsis.nw new_patients.csv --far --show outcome"),
    (cohort.command, "sepsis.nw new_patients.csv -o cohorts.csv"),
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
    """Fit, predict and show the cohorts of simulated patients. Needs no file.

    The patients come from a model of sepsis, and are not for clinical use. The demo leaves one file
    in this folder: its report, nearwise-demo.html.
    """
    from nearwise._io.atomic import write_together, write_whole

    click.echo(
        f"{_N_PATIENTS} simulated patients with sepsis, with 26 early measures of each. A drug\n"
        "helps some and harms others, and by plain distance those look much like the rest.\n"
        "We learn what makes patients alike, predict four new ones, and show the cohort of each."
    )
    if keep is not None:
        if (own := keep / "patients.csv").exists() and not own.read_bytes().startswith(_OUR_HEADER):
            raise click.UsageError(f"{own} would be lost. Name another folder.")
        keep.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() if keep is None else nullcontext(keep) as folder, chdir(folder):
        with write_together():  # each step is a run, whose files the next one reads
            _write_tables()
        for step, words in _STEPS:
            click.echo(f"\n$ nearwise {step.name} {words}")
            with write_together(), step.make_context(step.name, words.split(), context) as inner:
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
    from nearwise._io.tables import write_table
    from nearwise.datasets import make_sepsis

    X, outcome = make_sepsis(_N_PATIENTS + 4, random_state=0)
    table = X.round(6).assign(outcome=outcome)
    table.insert(0, "patient", [f"P{number:03}" for number in range(1, len(table) + 1)])
    new = table.groupby("outcome").sample(1, random_state=0).sort_index()
    write_table(table.drop(index=new.index), Path("patients.csv"))
    write_table(new, Path("new_patients.csv"))
