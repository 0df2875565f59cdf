"""Format 2's record matcher.

It keeps its entities, and each row's best match. Its scores came from a first guess that is gone,
so they are learned again from its own records and answers.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nearwise._io.model_tree import Part, build, to_data, to_tree


def _matcher(part: Part) -> Part:
    from nearwise._matching.records.learning import learn
    from nearwise._matching.records.prepared import Prepared

    model, found = part.fields["model"].fields, part.fields["found"].fields
    records = found["record_of"]
    fields = [replace(own, codes=own.codes[records]) for own in map(build, model["fields"])]
    # Other scripts and placeholders are now read as they will be in new rows.
    fields = [
        own.read(pd.Series(own.texts[own.codes])) if own.kind == "text" else own for own in fields
    ]
    source = model["source"][records].astype(np.int32)
    table = Prepared.of(fields, source, bool(part.fields["sources"]), None)
    learned = learn(table, build(found["pairs"]), np.random.default_rng(0))
    arrays: list[Any] = []
    kept = {name: found[name] for name in ("pairs", "partner", "log_odds")}
    none = {"doubtful": np.empty((0, 2), np.intp), "doubts": np.empty(0)}
    new = {"model": to_data(to_tree(learned.model, arrays), arrays.__getitem__)}
    return replace(part, fields=part.fields | new | {"found": Part("resolution", kept | none)})


UPGRADES: dict[str, Callable[[Part], Part]] = {"RecordMatcher": _matcher}
