"""Dates, as days since 1970."""

from nearwise._columns.kinds.base import column_kind
from nearwise._columns.kinds.number import NumberEncoder


@column_kind
class DateEncoder(NumberEncoder):
    kind, noun, reads_as = "date", "dates", "date"
