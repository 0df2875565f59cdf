"""Each patient's results, as the columns of one table."""

from typing import Any

import numpy as np

from nearwise._benefit.similar import SimilarPatients
from nearwise._utils.types import Array


def result_columns(
    signs: dict[str, int], effects: Array, intervals: Array, similar: SimilarPatients, names: Array
) -> dict[str, Any]:
    """``signs`` turns effects to gains. ``effects`` is (n_rows, n_treatments, n_outcomes)."""
    gains, means = intervals * np.c_[list(signs.values())], similar.mean_outcomes()
    verdicts = np.select([gains.min(3) > 0, gains.max(3) < 0], ["helped", "harmed"], "unclear")
    of = {outcome: f"_{outcome}" * (len(signs) > 1) for outcome in signs}
    columns: dict[str, Any] = {}
    for t, treatment in enumerate(similar.arms[1:]):
        own: dict[str, Any] = {}
        for at, ending in enumerate(of.values()):
            own[f"effect{ending}"] = effects[:, t, at]
            own[f"lower{ending}"], own[f"upper{ending}"] = intervals[:, t, at].T
            own[f"verdict{ending}"] = verdicts[:, t, at]
        own["similar_treated"] = similar.names(t + 1, names)
        own |= {f"outcome_treated{of[name]}": mean[:, t + 1] for name, mean in means.items()}
        ending = f"_{treatment}" * (len(similar.arms) > 2)
        columns |= {key + ending: values for key, values in own.items()}
    columns["similar_control"] = similar.names(0, names)
    return columns | {f"outcome_control{of[name]}": mean[:, 0] for name, mean in means.items()}
