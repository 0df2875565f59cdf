"""How large a table may be. docs/limits.md states each limit."""

MAX_COLUMNS = 250_000
MAX_ROW_CHARACTERS = 2**25
MAX_WHOLE_BYTES = 16 * 2**30  # of a table that is held in memory, once unpacked
MAX_JSON_BYTES = 2**30  # as Python's objects, records take several times their text
MAX_WORKBOOK_BYTES = 4 * 2**30  # unpacked
MAX_SHEET_CELLS = 200_000_000  # from A1 to the last filled row and column
MAX_SPREAD = 50  # those cells over the filled ones, for sheets of more than:
FREE_SHEET_CELLS = 20_000_000
MAX_PACKING = 500  # unpacked size over packed size, for files that unpack to more than:
FREELY_UNPACKED_BYTES = 2**29


def check_columns(count: int, name: str) -> None:
    """Refuse a table that is too wide."""
    if count > MAX_COLUMNS:
        raise ValueError(
            f"{name} has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Drop some, or give "
            "the library an array or a sparse matrix."
        )


def check_whole(size: int, name: str) -> None:
    """Refuse to hold a table of this many bytes in memory."""
    if size > MAX_WHOLE_BYTES:
        raise ValueError(
            f"{name} holds more than {MAX_WHOLE_BYTES / 2**30:g} GB, the limit for a table that is "
            "read whole. Split it, or read a sample of its rows."
        )


def check_json(size: int, name: str) -> None:
    """Refuse this many bytes of JSON."""
    if size > MAX_JSON_BYTES:
        raise ValueError(
            f"{name} holds more than {MAX_JSON_BYTES / 2**30:g} GB of JSON, which is the limit. "
            "Save it as Parquet or CSV."
        )


def check_packing(unpacked: int, packed: int, name: str) -> None:
    """Refuse a small file that unpacks to a huge one."""
    if unpacked > max(FREELY_UNPACKED_BYTES, MAX_PACKING * packed):
        raise ValueError(
            f"{name} unpacks to more than {MAX_PACKING} times its size, which is the limit. "
            "If it really is a table, unpack it first."
        )
