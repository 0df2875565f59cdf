"""A matching's scores and reasons, as the command and the report give them."""

from typing import Any

import numpy as np
import pandas as pd

from nearwise._matching.records.learning import FEWEST_TESTED
from nearwise._matching.records.resolution import DOUBT
from nearwise._utils.messages import counted
from nearwise._utils.types import Array

FIRST_GUESS = (
    "No pair is judged, so this is a first guess, and its probabilities are rough. To correct and "
    "test it, judge about 100 pairs from {}."
)
UNTESTED = f"There is no held-out score: that takes {FEWEST_TESTED} answers of each kind."
HARDEST = "Suggested pairs are the hardest, so they score lower than the whole table does."

_MOST_REASONS = 3
_WEAKEST_REASON = 0.25  # log odds


def held_out_scores(called: Array, same: Array) -> dict[str, float]:
    """Precision and recall, with the counts that they rest on. Nothing, if no pair was tested."""
    if not len(same):
        return {}
    found, n_called, n_same = (int(kind.sum()) for kind in (called & same, called, same))
    scores = {"precision": found / max(n_called, 1), "recall": found / n_same}
    return scores | {"n_tested": len(same), "n_called": n_called, "n_similar": n_same}


def describe_entities(labels: Array, source: Any) -> str:
    """How many entities there are or, of two tables, how many rows of each are linked."""
    sizes = np.bincount(labels)
    if source is None:
        return (
            f"{counted(len(labels), 'row')} hold {counted(len(sizes), 'entity', 'entities')}, of "
            f"which {(sizes > 1).sum():,} {'has' if (sizes > 1).sum() == 1 else 'have'} several "
            "rows." + f" The largest has {sizes.max():,}." * bool(sizes.max() > 1)
        )
    linked = pd.Series(sizes[labels] > 1).groupby(np.asarray(source), sort=False)
    each = (f"{own.sum():,} of the {counted(len(own), 'row')} of {name}" for name, own in linked)
    return f"Linked: {', and '.join(each)}."


def describe_scores(scores: dict[str, Any]) -> str:
    """Held-out precision and recall, each with its standard error."""
    if "precision" not in scores:
        return UNTESTED

    def share(name: str, count: int) -> str:
        smoothed = (scores[name] * count + 1) / (count + 2)  # so that 100% has an error too
        return f"{name} {scores[name]:.1%} ± {np.sqrt(smoothed * (1 - smoothed) / (count + 2)):.1%}"

    return (
        f"On {scores['n_tested']:,} judged pairs, each held out: "
        f"{share('precision', scores['n_called'])}, "
        f"{share('recall', scores['n_similar'])}. {HARDEST}"
    )


def in_doubt(scores: dict[str, Any]) -> str:
    """How many pairs the matcher is unsure of."""
    return (
        f"Of {counted(scores['n_compared'], 'pair')} compared, {scores['n_doubtful']:,} "
        f"{'has' if scores['n_doubtful'] == 1 else 'have'} a probability between {DOUBT[0]:.0%} "
        f"and {DOUBT[1]:.0%}."
    )


def reasons(evidence: Array, names: list[str]) -> dict[str, Array]:
    """For each pair, the names of the strongest columns "for" it and "against" it."""
    found = {}
    for side, signed in (("for", evidence), ("against", -evidence)):
        order = np.argsort(-signed, axis=1, kind="stable")[:, :_MOST_REASONS]
        order[np.take_along_axis(signed, order, axis=1) < _WEAKEST_REASON] = len(names)
        codes = pd.factorize(order @ (len(names) + 1) ** np.arange(order.shape[1]))[0]
        kinds = order[np.unique(codes, return_index=True)[1]]
        texts = [", ".join(names[at] for at in kind if at < len(names)) for kind in kinds]
        found[side] = np.array(texts, dtype=object)[codes]
    return found
