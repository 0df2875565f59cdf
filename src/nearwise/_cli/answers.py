"""Reading a table with the answers about its pairs. Import this inside a command's body."""

from typing import Any

import click

from nearwise._io.dataset import Dataset, load_table
from nearwise._io.judgements import Answers, read_answers


def load_answered(given: dict[str, Any]) -> tuple[Dataset, Answers | None]:
    """The table and what ``--pairs`` says of it. ``given`` holds the command's options."""
    files = given["pair_files"]
    if files and not given["id_column"]:
        raise click.UsageError("--pairs needs --id, the column of the IDs that the pairs name.")
    for name in ("drop_clashes", "broken"):
        if given.get(name) and not files:
            raise click.UsageError(f"--{name.replace('_', '-')} needs --pairs.")
    names = ("id_column", "group", "ignore", "categorical", "numeric")
    roles = {name: given[name] for name in names}
    data = load_table(given["table"], given["reading"], **roles)
    if not files:
        return data, None
    settings = {"drop_clashes": given["drop_clashes"], **given["reading"]}
    return data, read_answers(files, data.ids, **settings)
