"""What a training column showed of how its cells are written, for new cells that cannot tell."""

from dataclasses import dataclass, field
from typing import Annotated

from nearwise._utils.schema import stored


@stored("convention")
@dataclass(frozen=True)
class Convention:
    way: Annotated[str | None, "way"] = None  # the decimal mark, or the order of day and month
    labels: Annotated[list[str], "labels"] = field(default_factory=list)  # such as NA, if no gap
    is_flag: Annotated[bool, "is_flag"] = False  # whether its numbers are 0 and 1
    last_year: Annotated[int | None, "last_year"] = None  # that two digits can stand for
    zone: Annotated[str | None, "zone"] = None  # whose clock it keeps, if not each cell's own


UNKNOWN, FLAG = Convention(), Convention(is_flag=True)
