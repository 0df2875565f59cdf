"""Small copies of the images that a table names."""

import base64

from nearwise._columns.image_files import locate, thumbnail
from nearwise._columns.parsing.column import IMAGE_FOLDER
from nearwise._columns.parsing.text import text_of
from nearwise._report.blocks import Cell, Thumbnail
from nearwise._report.subject import Subject
from nearwise._utils.types import Array

_SIDE = 128


def pictured(subject: Subject) -> list[str]:
    """The columns of images that the page may show."""
    kinds = subject.encoder.column_types if subject.rows else {}
    return [name for name, kind in kinds.items() if kind == "image"]


def thumbnails(subject: Subject, name: str, rows: Array) -> list[Cell]:
    """A cell for each of these rows of a column of images."""
    cells, found = subject.cells(rows, [name])[name], list[Cell]()
    folder = getattr(subject.X, "attrs", {}).get(IMAGE_FOLDER)
    for text in text_of(cells):
        picture = text and thumbnail(locate([text], folder)[0], _SIDE)
        if picture:
            found.append(Thumbnail(base64.b64encode(picture).decode(), text))
        else:
            found.append("(cannot be read)" if text else "(empty)")
    return found
