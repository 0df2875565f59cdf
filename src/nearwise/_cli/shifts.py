"""nearwise shifts: NMR chemical shifts from protein structures."""

from functools import partial
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import click

from nearwise._cli import options, reporting
from nearwise._cli.console import say, say_table
from nearwise._cli.methods import make_metric
from nearwise._cli.models import without_gc
from nearwise._io.atomic import write_whole
from nearwise._utils.messages import counted

_WRITERS = dict.fromkeys((".str", ".star", ".nmrstar"), "write_star") | {".nef": "write_nef"}
_PICTURES = (".png", ".pdf", ".svg")
_DECIMALS = 3

# A missing structure is one bad file of a batch, so click must not refuse it.
_files = partial(click.argument, nargs=-1, required=True, type=options.Input(readable=False))
_shifts = click.argument("shifts", type=options.INPUT)
_chain = click.option("--chain", metavar="NAME", help="Only this chain.")
_conformer = click.option(
    "--conformer",
    metavar="N",
    type=int,
    help="Only the model of this number in each structure. [default: their average]",
)
_side_chains = click.option(
    "--side-chains", is_flag=True, help="Also the hydrogens and carbons of side chains."
)
_homologues = click.option(
    "--no-homologues",
    "homologues",
    flag_value=False,
    default=True,
    help="Do not use the measured shifts of related proteins in MODEL.",
)
_trajectory = click.option(
    "--trajectory",
    type=options.FILE,
    help="Use the frames of this .xtc, .trr, .dcd or .nc file, which has STRUCTURE's atoms.",
)
_stride = click.option(
    "--stride", metavar="N", type=options.COUNT, default=1, help="Use every Nth frame of it."
)
_question = options.several(_side_chains, _chain, _conformer, _trajectory, _stride, _homologues)
_unmatched = options.written_table(
    "--unmatched", help="Write the shifts that were left out, with the reasons."
)


@click.group("shifts")
def command() -> None:
    """Predict a protein's NMR shifts from its structure.

    A STRUCTURE is a PDB, mmCIF, GRO or PQR file, plain or gzipped, or a folder of them. SHIFTS is a
    table (protein_id, chain, res_num, res_name, atom, shift_ppm), an NMR-STAR, NEF or TALOS file,
    or a folder of such files. Without a MODEL, the one that comes with nearwise is used.
    """


@command.command()
@_files("structures", metavar="STRUCTURE...")
@_shifts
@options.model_output
@_side_chains
@click.option(
    "--weights-only",
    is_flag=True,
    help="Keep no training residue in the model. It then has no similar residues or homologues.",
)
@_conformer
@_unmatched
@options.method
@options.seed
@options.jobs
@options.reading
def fit(
    structures: tuple[Path, ...],
    shifts: Path,
    output: Path,
    unmatched: Path | None,
    method: str,
    seed: int,
    jobs: int | None,
    reading: options.Reading,
    **asked: Any,
) -> None:
    """Learn a model of your own from structures and their measured shifts."""
    from nearwise._io.model_file import save
    from nearwise.shifts import ShiftPredictor

    if asked["weights_only"] and unmatched:
        raise ValueError("--weights-only keeps no shift for --unmatched to list. Give one of them.")
    metric = None if method == "auto" else make_metric(method)
    model = ShiftPredictor(metric, random_state=seed, n_jobs=jobs)
    model.fit(structures, _measured(shifts, reading, asked["side_chains"]), **asked)
    save(model, output)
    say(f"Wrote {output}, learned from {counted(sum(model.n_shifts_.values()), 'shift')}.")
    if unmatched:
        _write(model.unmatched_, unmatched)
    _end(model.skipped_)


@command.command()
@_files("files", metavar="[MODEL] STRUCTURE...")
@click.option(
    "-o",
    "--output",
    type=options.OUTPUT,
    help="Write to this file: NMR-STAR 3 (.str), NEF (.nef), or a table such as .csv.",
)
@_question
@click.option("--each-frame", is_flag=True, help="Write every model or frame, not their average.")
@options.written_table(
    "--neighbors", help="Write each backbone shift's most similar training residues."
)
@options.count
def predict(
    files: tuple[Path, ...],
    output: Path | None,
    conformer: int | None,
    each_frame: bool,
    neighbors: Path | None,
    count: int,
    **asked: Any,
) -> None:
    """Predict H, HA, N, CA, CB and C, or side chains too, each with its uncertainty."""
    model, structures = _model_among(files)
    _check_name(output)
    if each_frame and (len(structures) > 1 or conformer is not None):
        raise ValueError("With --each-frame, give one structure and no --conformer.")
    if neighbors and asked["trajectory"]:
        raise ValueError("--neighbors is for structures. Save a frame as one, and give that.")
    if neighbors:
        similar = model.neighbors(structures, count, chain=asked["chain"], conformer=conformer)
        _write(similar, neighbors)
    if each_frame:
        from nearwise._io.tables import write_table

        frames = model.predict_frames(structures[0], **asked)
        write_table((table.round(_DECIMALS) for table in frames), output)
    else:
        table = model.predict(structures, conformer=conformer, **asked)
        _write(table, output)
        _end(table.attrs["skipped"])


@command.command()
@_files("files", metavar="[MODEL] STRUCTURE...")
@_shifts
@options.output
@_question
@click.option(
    "--rereferenced",
    type=options.OUTPUT,
    help="Write the measured shifts without their offsets: .str, .nef or a table.",
)
@click.option("--plot", type=options.OUTPUT, help="Draw the comparison in this .png, .pdf or .svg.")
@options.written_table("--errors", help="Write every measured shift beside its prediction.")
@_unmatched
@reporting.report_options
@options.reading
def evaluate(
    files: tuple[Path, ...],
    shifts: Path,
    output: Path | None,
    rereferenced: Path | None,
    plot: Path | None,
    errors: Path | None,
    unmatched: Path | None,
    report: Path | None,
    reading: options.Reading,
    **asked: Any,
) -> None:
    """Compare with measured shifts: RMSE, referencing offsets and doubtful assignments."""
    model, structures = _model_among(files)
    _check_name(rereferenced)
    if plot and plot.suffix.lower() not in _PICTURES:
        raise ValueError(f"Cannot draw {plot}. End its name in {', '.join(_PICTURES)}.")
    result = model.evaluate(structures, _measured(shifts, reading, asked["side_chains"]), **asked)
    _write(result.scores, output)
    for table, path in ((result.shifts, errors), (result.unmatched, unmatched)):
        if path:
            _write(table, path)
    if plot:
        with write_whole(plot) as stream:
            result.plot().savefig(stream, format=plot.suffix[1:].lower(), dpi=150)
    _say_findings(result)
    if rereferenced:
        corrected = result.rereferenced(_measured(shifts, reading, True))
        _write(corrected, rereferenced)
        changed = int((corrected["correction_ppm"] != 0).sum())
        say(f"Wrote {rereferenced}, with {changed:,} of its {len(corrected):,} shifts corrected.")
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


@without_gc()
def _model_among(files: tuple[Path, ...]) -> tuple[Any, tuple[Path, ...]]:
    """The model that the first file holds, or else the ready one; and the structures."""
    from nearwise._io.model_file import load
    from nearwise.shifts import ShiftPredictor
    from nearwise.shifts._structure_files import looks_like_structure

    first = files[0]
    is_model = first.suffix.lower() == ".nw" or (first.is_file() and is_zipfile(first))
    if not is_model and looks_like_structure(first):
        return ShiftPredictor.pretrained(), files
    if not first.exists():
        raise ValueError(f"{first} does not exist. Give a model or a structure.")
    if not is_model:
        raise ValueError(
            f"{first} is neither a model nor a structure. Give a PDB, mmCIF, GRO or PQR file, "
            "after a model from `nearwise shifts fit` if you have one."
        )
    model = load(first)
    if not isinstance(model, ShiftPredictor):
        raise ValueError(f"{first} is not a model of shifts. Make one with: nearwise shifts fit")
    if len(files) == 1:
        raise ValueError(f"{first} is a model. Give a structure after it.")
    return model, files[1:]


def _measured(shifts: Path, reading: options.Reading, side_chains: bool) -> Any:
    from nearwise.shifts import read_shifts

    if reading and shifts.is_file():
        return read_shifts(shifts, side_chains=side_chains, **reading)
    return shifts


def _check_name(path: Path | None) -> None:
    """Refuse a name of no known format, before the work is done."""
    from nearwise._io.tables import check_output

    if path and path.suffix.lower() not in _WRITERS:
        check_output(path)


def _write(table: Any, path: Path | None) -> None:
    import nearwise.shifts
    from nearwise._io.tables import write_table

    if path and (writer := _WRITERS.get(path.suffix.lower())):
        getattr(nearwise.shifts, writer)(table, path)
    else:
        write_table(table.round(_DECIMALS), path)


def _end(skipped: dict[str, str]) -> None:
    """The other files' results are written, but a script must learn that some are missing."""

    def complain() -> None:
        names = ", ".join(list(skipped)[:5]) + (", ..." if len(skipped) > 5 else "")
        raise ValueError(f"Skipped {counted(len(skipped), 'file')} ({names}). The rest are done.")

    if skipped:  # raised any sooner, it would withdraw the outputs
        click.get_current_context().find_root().call_on_close(complain)
