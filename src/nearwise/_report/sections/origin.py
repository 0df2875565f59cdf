"""What made the page, so that a printed copy can be traced and made again."""

import hashlib
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import nearwise
from nearwise._report.blocks import Cell, Grid, Section


def origin(command: str, files: Sequence[Path] = ()) -> Section:
    """The command, the files that it read, the date and the version."""
    lines: list[list[Cell]] = [["file", (str(path), _contents(path))] for path in files]
    lines += [["date", date.today().isoformat()], ["version", f"nearwise {nearwise.__version__}"]]
    return Section("origin", "What made this page", [Grid(["command", command], lines, False)])


def _contents(path: Path) -> str:
    if not path.is_file():  # a folder, or a pipe that has been read
        return ""
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    return f"{path.stat().st_size:,} bytes, SHA-256 {digest[:16]}…"
