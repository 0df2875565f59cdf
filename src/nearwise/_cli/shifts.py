"""nearwise shifts: NMR chemical shifts from protein structures."""

from pathlib import Path
from typing import Any

import click

from nearwise._cli import options, reporting
from nearwise._cli.console import say, say_table
from nearwise._cli.methods import make_metric
from nearwise._utils.messages import counted

_STAR = (".str", ".star", ".nmrstar")
_PICTURES = (".png", ".pdf", ".svg")
_DECIMALS = 3

# A missing structure is one bad file of a batch, so click must not refuse it.
_structures = click.argument(
    "structures",
    metavar="STRUCTURE...",
    nargs=-1,
    required=True,
    type=click.Path(readable=False, path_type=Path),
)
_shifts = click.argument("shifts", type=click.Path(exists=True, path_type=Path))
_chain = click.option("--chain", metavar="NAME", help="Only this chain.")
_conformer = click.option(
    "--conformer",
    metavar="N",
    type=int,
    help="Only the model of this number in each structure. [default: their average]",
)


def _table_option(name: str, description: str) -> options.Decorator:
    return click.option(name, type=options.OUTPUT, callback=options.table_name, help=description)


@click.group("shifts")
def command() -> None:
    """Predict a protein's backbone NMR shifts from its structure.

    A STRUCTURE is a PDB or mmCIF file, plain or gzipped, or a folder of them. SHIFTS is a table
    (protein_id, chain, res_num, res_name, atom, shift_ppm), an NMR-STAR file or a folder of them.
    """


@command.command()
@_structures
@_shifts
@options.model_output
@_conformer
@_table_option("--unmatched", "Write the shifts that were left out, with the reasons.")
@options.method
@options.seed
@options.jobs
@options.reading
def fit(
    structures: tuple[Path, ...],
    shifts: Path,
    output: Path,
    conformer: int | None,
    unmatched: Path | None,
    method: str,
    seed: int,
    jobs: int | None,
    reading: options.Reading,
) -> None:
    """Learn a metric for each nucleus from structures and their measured shifts."""
    from nearwise._io.model_file import save
    from nearwise.shifts import ShiftPredictor

    options.check_outputs([output, unmatched], [shifts, *structures])
    model = ShiftPredictor(make_metric(method), random_state=seed, n_jobs=jobs)
    model.fit(structures, _measured(shifts, reading), conformer=conformer)
    save(model, output)
    say(f"Wrote {output}, learned from {counted(sum(model.n_shifts_.values()), 'shift')}.")
    if unmatched:
        _write(model.unmatched_, unmatched)
    _end(model.skipped_)


@command.command()
@options.model
@_structures
@click.option(
    "-o",
    "--output",
    type=options.OUTPUT,
    help="Write to this file: NMR-STAR 3 if it ends in .str, or else a table such as .csv.",
)
@_chain
@_conformer
@_table_option("--neighbors", "Write each shift's most similar training residues.")
@options.count
def predict(
    model_file: Path,
    structures: tuple[Path, ...],
    output: Path | None,
    chain: str | None,
    conformer: int | None,
    neighbors: Path | None,
    count: int,
) -> None:
    """Predict H, HA, N, CA, CB and C, each with its uncertainty."""
    from nearwise._io.tables import check_output
    from nearwise.shifts import write_star

    options.check_outputs([output, neighbors], [model_file, *structures])
    star = output if output and output.suffix.lower() in _STAR else None
    if not star:
        check_output(output)
    model = _load(model_file)
    table = model.predict(structures, chain=chain, conformer=conformer)
    if star:
        write_star(table, star)
    else:
        _write(table, output)
    if neighbors:
        _write(model.neighbors(structures, count, chain=chain, conformer=conformer), neighbors)
    _end(table.attrs["skipped"])


@command.command()
@options.model
@_structures
@_shifts
@options.output
@_chain
@_conformer
@click.option("--plot", type=options.OUTPUT, help="Draw the comparison in this .png, .pdf or .svg.")
@_table_option("--errors", "Write every measured shift beside its prediction.")
@_table_option("--unmatched", "Write the shifts that were left out, with the reasons.")
@reporting.report_options
@options.reading
def evaluate(
    model_file: Path,
    structures: tuple[Path, ...],
    shifts: Path,
    output: Path | None,
    chain: str | None,
    conformer: int | None,
    plot: Path | None,
    errors: Path | None,
    unmatched: Path | None,
    report: Path | None,
    reading: options.Reading,
) -> None:
    """Compare with measured shifts: RMSE, referencing offsets and doubtful assignments."""
    from nearwise._io.atomic import write_whole

    outputs = [output, plot, errors, unmatched, report]
    options.check_outputs(outputs, [model_file, shifts, *structures])
    if plot and plot.suffix.lower() not in _PICTURES:
        raise ValueError(f"Cannot draw {plot}. End its name in {', '.join(_PICTURES)}.")
    model = _load(model_file)
    result = model.evaluate(
        structures, _measured(shifts, reading), chain=chain, conformer=conformer
    )
    _write(result.scores, output)
    for table, path in ((result.shifts, errors), (result.unmatched, unmatched)):
        if path:
            _write(table, path)
    if plot:
        with write_whole(plot) as stream:
            result.plot().savefig(stream, format=plot.suffix[1:].lower(), dpi=150)
    _say_findings(result)
    reporting.write(report, result, source=shifts.name)
    _end(result.skipped)


def _say_findings(result: Any) -> None:
    doubtful = result.offsets[result.offsets["misreferenced"]]
    for row in doubtful.itertuples():
        say(
            f"{row.protein_id}: {row.nucleus} has a likely referencing offset of "
            f"{row.offset_ppm:+.2f} ± {row.offset_error_ppm:.2f} ppm (measured minus predicted)."
        )
    if doubtful.empty and len(result.offsets):
        say("No nucleus has a clear referencing offset.")
    say("The residues that disagree most, which may be wrongly assigned:")
    rows = [("protein", "residue", "disagreement", "worst atom", "measured", "predicted")]
    rows += [
        (
            row.protein_id,
            f"{row.chain} {row.res_name} {row.res_num}{row.ins_code}",
            f"{row.disagreement:.1f}",
            row.atom,
            f"{row.measured_ppm:.2f}",
            f"{row.predicted_ppm:.2f} ± {row.uncertainty_ppm:.2f}",
        )
        for row in result.worst_residues().itertuples()
    ]
    say_table(rows)


def _load(path: Path) -> Any:
    from nearwise._io.model_file import load
    from nearwise.shifts import ShiftPredictor

    model = load(path)
    if not isinstance(model, ShiftPredictor):
        raise ValueError(f"{path} is not a model of shifts. Make one with: nearwise shifts fit")
    return model


def _measured(shifts: Path, reading: options.Reading) -> Any:
    from nearwise.shifts import read_shifts

    return read_shifts(shifts, **reading) if reading and shifts.is_file() else shifts


def _write(table: Any, path: Path | None) -> None:
    from nearwise._io.tables import write_table

    write_table(table.round(_DECIMALS), path)


def _end(skipped: dict[str, str]) -> None:
    """The other files' results are written, but a script must learn that some are missing."""

    def complain() -> None:
        names = ", ".join(list(skipped)[:5]) + (", ..." if len(skipped) > 5 else "")
        raise ValueError(f"Skipped {counted(len(skipped), 'file')} ({names}). The rest are done.")

    if skipped:  # raised any sooner, it would withdraw the outputs
        click.get_current_context().find_root().call_on_close(complain)
