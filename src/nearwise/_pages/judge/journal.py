"""The sheet of answers, which is whole on disk after each one."""

import re
from pathlib import Path

import pandas as pd

from nearwise._columns.image_files import version_of
from nearwise._columns.names import find_column
from nearwise._io.atomic import write_together
from nearwise._io.tables import write_table
from nearwise._workflows.record_tables import read_as_typed

Line = dict[str, str]  # by column


class Journal:
    """The lines of a file that ``--pairs`` reads, with all its columns. No line, no file."""

    def __init__(self, path: Path) -> None:
        is_special = path.exists() and not path.is_file()
        if is_special or path.suffix.lower() not in (".csv", ".tsv", ".xlsx"):
            raise ValueError(f"The answers need a .csv, .tsv or .xlsx file, which {path} is not.")
        self.path, self._version = path, version_of(path)
        self.lines: list[Line] = [] if _is_blank(path) else _read(path)

    def save(self, lines: list[Line]) -> None:
        """Put these in the place of the file's. After an error both are as they were."""
        if version_of(self.path) != self._version:
            raise ValueError(
                f"Another program has changed {self.path}. To go on from what it now holds, stop "
                "nearwise judge and start it again."
            )
        if lines:
            with write_together(updates=True):
                write_table(pd.DataFrame(lines), self.path)
        else:
            self.path.unlink(missing_ok=True)
        self.lines, self._version = lines, version_of(self.path)


def _is_blank(path: Path) -> bool:
    if not path.exists():
        return True
    with path.open("rb") as stream:
        return re.fullmatch(rb"\W*(a\W+b\W+similar\W*)?", stream.read(100)) is not None


def _read(path: Path) -> list[Line]:
    table = read_as_typed(path, types={}, keep_na=True).astype(object)
    own = {find_column(name, table.columns, path): name for name in ("a", "b", "similar")}
    table = table.rename(columns=own).dropna(subset=list(own.values()), how="all")
    return list(table.where(table.notna(), "").to_dict("records"))
