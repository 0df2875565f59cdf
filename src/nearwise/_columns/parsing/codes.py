"""Telling codes and IDs, such as 007 and 250.10, from the numbers that they look like."""

import re

import numpy as np
import pyarrow.compute as pc

from nearwise._columns.parsing.text import Text, matches, names_a_diagnosis, names_an_id

_CODE_NAME = re.compile(
    r"(?i:(^|[\W_])(zip\d?|zipcode|post(al)?[\W_]?code|plz|ssn|isbn|sku|ean|naics|fips|cpt|drg|"
    r"(?<!of[\W_])codes?)([\W_]?(no|nr|num|number|code|\d))?$|(phone|mobile)[\W_]?(no|nr|number)$)"
    r"|[a-z](Zip|(?<!Of)Code)$"
)
_VERSION_NAME = re.compile(
    r"(?i)(version|(^|[\W_])ver|release|build|firmware|section|chapter|clause|item|question)$"
)
_SHORT = re.compile(r"(\d\d\d?|[EV]\d+)(\.\d{1,3})?")
_DOTTED = r"^[EV]?\d+(\.\d{1,3})?$"


def _names_a_code(name: str) -> bool:
    """Whether a column's name says that its numbers are labels, as a postcode's are."""
    return _CODE_NAME.search(name) is not None or names_a_diagnosis(name)


def names_labels(name: str) -> bool:
    """Whether it names codes or IDs."""
    return _names_a_code(name) or names_an_id(name)


def are_codes(text: Text, name: str) -> bool:
    """Whether cells are labels that reading them as numbers would spoil."""
    head = text[:2000].drop_null()
    if names_an_id(name) and not matches(head, r"^-?\d+(\.0)?$").all():
        return not matches(head, r"^-?\d*[.,]\d+$").any()
    if _names_a_code(name) and not matches(head, r"^-?(0|[1-9]\d*)$|^[\pL/]+$").all():
        return True
    if _are_dotted_codes(head, name):
        return True
    digits = pc.ascii_is_decimal(text)
    if digits.false_count > digits.true_count / 4:
        return False
    text = text if digits.true_count == len(text) else text.filter(digits)
    widths = np.asarray(pc.binary_length(text))
    if not 1 < (longest := widths.max(initial=0)) <= 15:
        return bool(longest > 15)  # more digits than a float keeps
    padded = (widths * np.asarray(pc.starts_with(text, "0"))).max(initial=0)
    if padded == 2:  # 01 to 12 may as well be months
        return names_an_id(name) or len(text.unique()) == len(text)
    return bool(padded > 2)


def _are_dotted_codes(cells: Text, name: str) -> bool:
    """Whether zeros mean something, as in 038.9, or in 250.1 beside 250.10.

    Padded measurements have one number of decimals, and either fill their range or seldom repeat.
    """
    is_version = _VERSION_NAME.search(name) is not None
    if not (is_version or sum(bool(_SHORT.fullmatch(cell)) for cell in cells[:9].to_pylist()) > 4):
        return False
    labels = cells.unique()
    dotted = labels.filter(matches(labels, _DOTTED))
    zeros = matches(dotted, r"^0\d+\.|^[EV]|\.\d+0$")
    if len(dotted) < 0.9 * len(labels) or not zeros.any():
        return False
    parts = [label.partition(".") for label in dotted.to_pylist() if label[0].isdigit()]
    values = [float("".join(own)) for own in parts if own[2]]
    collide, repeat = len(set(values)) < len(values), len(labels) <= len(cells) / 3
    if is_version or len(widths := {len(own[0]) for own in parts}) != 1:
        return is_version and collide
    if matches(dotted, r"^0\d+\.").any():
        return len({len(own[2]) for own in parts}) > 1 or (repeat and bool(np.ptp(values) > 100))
    return widths == {3} and (len(parts) < len(dotted) or (collide and repeat))
