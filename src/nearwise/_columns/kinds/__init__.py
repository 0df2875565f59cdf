"""One encoder for each kind of column. Importing a kind's module here registers it."""

from nearwise._columns.kinds import category, date, free_text, image, number, ratio, ticks

__all__ = ["category", "date", "free_text", "image", "number", "ratio", "ticks"]
