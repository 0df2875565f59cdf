"""Reading a table with the answers about its pairs. Import this inside a command's body."""

from typing import Any

import click

from nearwise._io.judgements import Answers, read_answers
from nearwise._workflows.dataset import COLUMN_OPTIONS, Dataset, load_table
from nearwise._workflows.record_tables import RecordTables, labelled_reader, load_records


def load_answered(given: dict[str, Any]) -> tuple[Dataset, Answers | None]:
    """The table and what ``--pairs`` says of it. ``given`` holds the command's options."""
    _check(given)
    roles = _among(given, "id_column", "group", "labels", *COLUMN_OPTIONS)
    read = labelled_reader(given["labels"])
    data = load_table(given["table"], given["reading"], read=read, **roles)
    return data, _answers(given, data, None)


def load_answered_records(given: dict[str, Any]) -> tuple[RecordTables, Answers | None]:
    """The same, for the tables whose rows are to be matched."""
    _check(given)
    roles = _among(given, "id_column", "group", "ignore", "source_column", "labels")
    tables = load_records(given["table"], given["other"], given["reading"], **roles)
    return tables, _answers(given, tables.data, tables.source)


def require_an_answer(given: dict[str, Any], answers: Answers | None) -> None:
    """Refuse sheets that came back as they went out."""
    if answers and not len(answers.pairs.similar) + len(answers.pairs.dissimilar):
        files = ", ".join(map(str, given["pair_files"]))
        raise ValueError(f"No pair in {files} is answered. Write yes or no in the column similar.")


def _among(given: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: given[name] for name in names if name in given}


def _check(given: dict[str, Any]) -> None:
    if given["pair_files"] and not given["id_column"]:
        raise click.UsageError("--pairs needs --id, the column of the IDs that the pairs name.")
    for name in ("drop_clashes", "broken"):
        if given.get(name) and not given["pair_files"]:
            raise click.UsageError(f"--{name.replace('_', '-')} needs --pairs.")


def _answers(given: dict[str, Any], data: Dataset, source: Any) -> Answers | None:
    if not given["pair_files"]:
        return None
    settings = {"drop_clashes": given["drop_clashes"], **given["reading"]}
    settings |= {"source": source, "within": given.get("within", False), "table": data.frame}
    return read_answers(given["pair_files"], data.ids, **settings)
