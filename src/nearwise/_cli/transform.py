"""``nearwise transform``."""

from pathlib import Path
from typing import Any

import click

from nearwise._cli import options
from nearwise._cli.console import legible
from nearwise._cli.models import open_model


@click.command("transform")
@options.model
@options.table
@options.output
@options.copied
@options.queries
@options.jobs
@options.on_cluster
def command(
    model_file: Path, output: Path | None, show: tuple[str, ...], jobs: int | None, **queries: Any
) -> None:
    """Map rows to points whose plain distance is the learned one.

    The points are in the columns dim_0, dim_1 and so on, or in an array if -o names a .npy file.
    TABLE may be larger than memory.
    """
    model = open_model(model_file, jobs, "transform", "has no metric. Use `nearwise fit`.")

    import pandas as pd

    from nearwise._io.tables import write_table
    from nearwise._workflows.queries import NewRows, read_queries

    is_array = output is not None and output.suffix.lower() == ".npy"  # which has no room for IDs

    def points(rows: NewRows) -> pd.DataFrame:
        frame = pd.DataFrame(model.transform(rows.X)).add_prefix("dim_")
        return frame if is_array and not show else rows.labelled(legible(frame), show)

    width = len(model.get_feature_names_out())
    write_table(map(points, read_queries(model, **queries, needed=show, width=width)), output)
