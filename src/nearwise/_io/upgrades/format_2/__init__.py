"""Format 2, upgraded as plain data.

Each function takes a part whose own parts are upgraded already. What cannot be translated into
today's parts is a class beside its upgrade, which predicts and is never fitted.
"""

from nearwise._io.model_tree import Part
from nearwise._io.upgrades.format_2 import (
    benefit,
    columns,
    matcher,
    others,
    predictors,
    records,
    survival,
)

_MODULES = records, columns, others, predictors, survival, benefit, matcher


def upgrade(part: Part) -> Part:
    """The part in format 3."""
    for module in _MODULES:
        if part.fields and part.tag in module.UPGRADES:  # an estimator that is not fitted has none
            part = module.UPGRADES[part.tag](part)
    return part
