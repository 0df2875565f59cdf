"""Finding the columns that a user or a model names."""

import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import pandas as pd

from nearwise._columns.parsing.text import fold, meaning, spell
from nearwise._utils.messages import listing


def match_columns(wanted: Iterable[str], names: Sequence[str]) -> dict[str, int]:
    """The position of each wanted name that is there, whatever its letter case and spacing."""
    wanted = list(wanted)
    exact = {name: position for position, name in enumerate(names)}
    found = {name: exact[name] for name in wanted if name in exact}
    for key in (fold, _letters):
        if len(found) == len(wanted):
            break
        taken = set(found.values())
        spare: dict[str, list[int]] = {}
        for name, position in exact.items():
            if position not in taken:
                spare.setdefault(key(name), []).append(position)
        for name in wanted:
            if name not in found and len(spare.get(key(name), ())) == 1:
                found[name] = spare.pop(key(name))[0]
    return found


def _letters(name: str) -> str:
    """What "Patient ID" and patient_id share. x1_1 and x11, or CD4- and CD4, stay apart."""
    return re.sub(r"(?<=\D)[ _.-]+(?=.)|[ _.-]+(?=\D)", "", fold(name))


def respelled(by_name: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """The entries whose keys are among the names, as these spell them."""
    return {names[at]: by_name[name] for name, at in match_columns(by_name, names).items()}


def column_positions(wanted: Iterable[str] | None, names: Sequence[str]) -> list[int]:
    """In order, where the wanted names are. None stands for all."""
    return sorted(match_columns(names if wanted is None else wanted, names).values())


def find_column(name: str, names: Iterable[object], source: object = "The table") -> str:
    """The column that a user means by ``name``, or a refusal that lists the close ones."""
    known = [str(other) for other in names]
    if found := match_columns([name], known):
        return known[found[name]]
    likely = set(get_close_matches(fold(name), [fold(other) for other in known[:5000]]))
    close = [other for other in known if fold(other) in likely]
    hint = f"Did you mean {listing(close)}?" if close else f"It has {listing(known, 12)}."
    raise ValueError(f"{source} has no column {name!r}. {hint}")


def with_columns(own: pd.DataFrame, front: dict[str, Any], back: dict[str, Any]) -> pd.DataFrame:
    """Our columns between the user's. One of theirs that has a name of ours gets a prefix."""
    taken = set(own.columns)

    def renamed(columns: dict[str, Any]) -> pd.DataFrame:
        kept = {}
        for name, cells in columns.items():
            while name in taken:
                name = f"input_{name}"
            taken.add(name)
            kept[name] = cells
        return pd.DataFrame(kept, own.index)

    return pd.concat([renamed(front), own, renamed(back)], axis=1)


def find_class(given: Any, classes: Any, source: str) -> int:
    """The position of the class that a user means, whatever its letter case."""
    names = [spell(label) for label in classes]
    for key in (str, fold, meaning):
        found = [at for at, name in enumerate(names) if key(name) == key(spell(given))]
        if len(found) == 1:
            return found[0]
    raise ValueError(f"{source}: {spell(given)!r} is not one of the classes {listing(names, 12)}.")
