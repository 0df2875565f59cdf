"""The file of answers, which is whole on disk after each one."""

import re
from pathlib import Path

import pandas as pd

from nearwise._columns.image_files import version_of
from nearwise._io.atomic import write_together
from nearwise._io.tables import read_table, write_table
from nearwise._utils.messages import listing

Line = tuple[str, str, str]
COLUMNS = ["a", "b", "similar"]


class Journal:
    """The lines of a file that ``--pairs`` reads. With no line there is no file."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in (".csv", ".tsv", ".xlsx") or (
            path.exists() and not path.is_file()
        ):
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
            with write_together(wait=False):
                write_table(pd.DataFrame(lines, columns=COLUMNS), self.path)
        else:
            self.path.unlink(missing_ok=True)
        self.lines, self._version = lines, version_of(self.path)


def _is_blank(path: Path) -> bool:
    if not path.exists():
        return True
    with path.open("rb") as stream:
        return re.fullmatch(rb"\W*(a\W+b\W+similar\W*)?", stream.read(100)) is not None


def _read(path: Path) -> list[Line]:
    table = read_table(path, types=dict.fromkeys(COLUMNS, "text"))
    if list(table) != COLUMNS:  # writing it again would lose the others
        raise ValueError(
            f"{path} has the columns {listing(table)}, not just a, b and similar. If it holds "
            "answers, give it with --pairs, and name a new file with -o."
        )
    return list(table.dropna(how="all").fillna("").itertuples(index=False, name=None))
