"""What a table's columns mean, where its values alone cannot tell.

One address with many names is a household. One name with many addresses is a person who moved. So
the columns that name the entity are found first, by their headers and by their words.
"""

import re
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from nearwise._matching.records.fields import Field
from nearwise._matching.records.nicknames import NICKNAMES
from nearwise._utils.schema import stored
from nearwise._utils.types import Array
from nearwise._utils.words import name_words

_GIVEN = re.compile(
    r"\b((first|given|fore|christian|vor|f) ?(names?|nm)|names? (first|given)|prenom|voornaam)\b"
    r"|^(first|given|nombre|имя|名)$"
)
_FAMILY = re.compile(
    r"\b((last|family|sur|nach|l) ?(names?|nm)|names? (last|family)|apellidos?|achternaam)\b"
    r"|^(last|family|cognome|фамилия|姓)$"
)
_WHO = "customer|client|patient|person|member|employee|student|author|inventor|donor|contact|full"
_NAME = re.compile(
    rf"^((({_WHO}|company|business|organi[sz]ation|supplier|vendor|product) ?)(name)?|name|nom|nome"
    r"|naam|фио|姓名)$"
)
_OTHER_NAME = re.compile(r"^(?!.*(city|town|street|state|country|file)).*(name|title)")
_BIRTH = re.compile(r"\b(dob|born|birth ?(date|day)|date (of )?birth|geburtsdatum|naissance)\b")
_PERSONAL = re.compile(r"\b(ssn|soc(ial)? sec\w*|nhs|passport|national id|mrn|e ?mail)\b")
_FIRST_NAMES = frozenset(name for group in NICKNAMES for name in group)
_SURVEYED = 300
_TITLE_WORDS = 3.5  # in a mean cell


@stored("column meanings")
@dataclass(frozen=True)
class Meanings:
    """Positions of fields, -1 for none, and flags of the fields."""

    given: Annotated[int, "given"]  # tells relatives apart: a first name, or else a whole name
    family: Annotated[int, "family"]
    names: Annotated[Array, "names: bool[fields]"]
    births: Annotated[Array, "births: bool[fields]"]
    personal: Annotated[Array, "personal: bool[fields]"]  # what not even twins share
    holds: Annotated[Array, "holds: bool[fields, fields]"]  # whether one repeats the other's words
    is_named: Annotated[bool, "is_named"]  # whether the names are more than a guess
    has_titles: Annotated[bool, "has_titles"]  # as products and papers have, and people do not

    @classmethod
    def of(cls, fields: list[Field]) -> Self:
        headers = [name_words(re.sub(r"[\d#]", " ", field.name)) for field in fields]
        cells = [own.texts[own.codes[:: len(own.codes) // _SURVEYED + 1]] for own in fields]
        words = [[re.split("[ -]", cell) for cell in own if cell] or [[""]] for own in cells]
        lengths = np.array([np.mean(list(map(len, own))) for own in words])
        is_text = np.array([sum(own[0].isalpha() for own in w) > len(w) / 2 for w in words])
        known = np.array([np.mean([own[0] in _FIRST_NAMES for own in w]) for w in words]) > 0.2
        varied = np.array([len(set(own) - {""}) >= min(10, len(own) / 2) for own in cells])

        def called(pattern: re.Pattern[str]) -> Array:
            return np.array([bool(pattern.search(header)) for header in headers])

        def first(*choices: Array) -> int:
            """The first field of text among the first choice that has any, or -1."""
            return int(np.append(np.nonzero(is_text & choices)[1], -1)[0])

        holds = np.array([[_repeats(whole, part) for part in cells] for whole in cells])
        given = first(called(_GIVEN), known & (lengths < 1.5))
        family = first(called(_FAMILY) & ~holds[:, given], called(_FAMILY))
        found = [at for at in (given, family) if at >= 0]
        if len(found) < 2:
            found += [first(called(_NAME), *[] if found else [known | called(_OTHER_NAME)])]
        is_named = max(found) >= 0
        found = [at for at in found if at >= 0] or [max(0, first(varied))]
        names = np.asarray(holds[:, found].all(axis=1))
        names[found] = True
        whole = found[-1]
        has_titles = bool(given < 0 and lengths[whole] >= _TITLE_WORDS)
        is_personal = known[whole] or called(_NAME)[whole] & (1.9 < lengths[whole] < 2.5)
        if given < 0 and is_personal and not has_titles:
            given = whole
        births, personal = called(_BIRTH), called(_PERSONAL)
        return cls(given, family, names, births, personal, holds, is_named, has_titles)


def _repeats(whole: Array, part: Array) -> bool:
    both = ((one, other) for one, other in zip(whole, part, strict=True) if one and len(other) > 2)
    found = [all(word in one for word in other.split()) for one, other in both]
    return sum(found) > 0.7 * len(found) + 2
