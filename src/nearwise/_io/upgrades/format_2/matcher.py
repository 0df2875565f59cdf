"""Format 2's record matcher.

Its scores cannot be translated into today's, so its model lives on in ``old_matcher``.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nearwise._io.model_tree import Part
from nearwise._io.upgrades.format_2.old_matcher.model import OldField, OldModel
from nearwise._io.upgrades.format_2.old_matcher.scores import Lexicon, Scorer, Survey
from nearwise._utils.schema import TAGS

_LAST_YEAR = 2039  # that a year of two digits stood for


def _matcher(part: Part) -> Part:
    model, found = part.fields["model"].fields, part.fields["found"].fields
    records, scorer = found["record_of"], model["scorer"].fields
    survey = dict(model["survey"].fields)
    guess, lexicon = survey.pop("guess"), scorer["lexicon"]
    if lexicon is not None:
        scorer = scorer | {"lexicon": replace(lexicon, tag=TAGS[Lexicon])}
    fields = [own.fields | {"codes": own.fields["codes"][records]} for own in model["fields"]]
    held = {
        "fields": [Part(TAGS[OldField], own | {"last_year": _LAST_YEAR}) for own in fields],
        "source": model["source"][records],
        "across": scorer["sided"],
        "guess": Part(TAGS[Survey], survey | guess.fields),
        "scorer": Part(TAGS[Scorer], scorer),
        "rivals": model["rivals"],
        "record_of": records,
    }
    kept = {name: found[name] for name in ("pairs", "partner", "log_odds")}
    kept |= {"doubtful": np.empty((0, 2), np.intp), "doubts": np.empty(0)}  # they were not stored
    new = {"model": Part(TAGS[OldModel], held), "found": Part("resolution", kept)}
    return replace(part, fields=part.fields | new)


UPGRADES: dict[str, Callable[[Part], Part]] = {"RecordMatcher": _matcher}
