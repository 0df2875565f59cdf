"""Reading the table of new people, with their outcomes if it has them."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nearwise._evaluation.overlap import seen_rows
from nearwise._metrics.table_estimator import roles_of
from nearwise._workflows.dataset import Dataset
from nearwise._workflows.outcomes import outcomes_like
from nearwise._workflows.queries import NewRows, read_queries


def read_people(
    model: Any, path: Path, reading: dict[str, Any], **named: Any
) -> tuple[NewRows, pd.DataFrame | None]:
    """The rows, and the outcomes of those that can test the model, as ``case_table`` names them.

    Its own cases cannot: its answers for them would flatter.
    """
    roles, kept = roles_of(model), list(model.cases_.records.columns)
    (new,) = read_queries(model, path, reading, wanted=[*roles.targets, *kept], whole=True, **named)
    is_told = all(name in new.frame and new.frame[name].notna().any() for name in roles.targets)
    if not (roles.targets and is_told and hasattr(model, "held_out_answers")):
        return new, None
    y = outcomes_like(model, Dataset(path, new.frame, roles.targets), roles.labels)
    target = model.cases_.outcomes.read_more(y, len(new.frame))
    rows = np.flatnonzero(target.is_labelled)
    seen, share = seen_rows(model, model.encoder_.transform(new.X)[rows], target.take(rows), rows)
    if (share > 0.5 and not seen.any()) or seen.all():
        return new, None
    return new, pd.DataFrame(target.columns(rows[~seen]), rows[~seen])
