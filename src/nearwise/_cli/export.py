"""``nearwise export``."""

from pathlib import Path

import click

import nearwise
from nearwise._cli import options


@click.command("export")
@options.model
@click.option(
    "-o",
    "--output",
    type=options.OUTPUT,
    required=True,
    help="The .npz, .onnx, .faiss or .sql file to write.",
)
def command(model_file: Path, output: Path) -> None:
    """Write a linear metric for NumPy, ONNX, FAISS or pgvector.

    The export holds no training row. MODEL must come from `nearwise fit` with --linear, --task
    search or a linear --method.
    """
    nearwise.export(nearwise.load(model_file), output)
