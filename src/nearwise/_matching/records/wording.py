"""A matching's scores and reasons, as the command and the report give them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from nearwise._matching.records.resolution import DOUBT
from nearwise._utils.messages import counted
from nearwise._utils.types import Array

_MOST_REASONS = 3


def describe_entities(labels: Array, source: Any) -> str:
    """How many entities there are and, of several tables, how many rows of each are linked."""
    _, own, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    entities, n_several = counted(len(sizes), "entity", "entities"), (sizes > 1).sum()
    text = f"{counted(len(labels), 'row')} hold {entities}, of which {n_several:,} "
    text += f"{'has' if n_several == 1 else 'have'} several rows."
    if n_several:
        text += f" The largest has {sizes.max():,}."
    if source is None:
        return text
    tables = pd.Series(np.asarray(source))
    linked = (tables.groupby(own).transform("nunique") > 1).groupby(tables, sort=False)
    each = (f"{own.sum():,} of the {counted(len(own), 'row')} of {name}" for name, own in linked)
    return f"{text} Linked: {', and '.join(each)}."


def describe_scores(scores: dict[str, Any]) -> str:
    """The table's precision if a random sample was judged, and else what little is known."""
    if "n_drawn" in scores:
        error = max(1, round(100 * scores["precision_error"])) * bool(scores["precision_error"])
        return (
            f"precision {scores['precision']:.0%} +/- {error}%, from {scores['n_drawn']:,} matched "
            f"pairs drawn at random. The model's own estimate of recall is {scores['recall']:.0%}."
        )
    text = "The table's precision is not known: that takes about 50 answers to suggested pairs."
    if "n_tested" in scores:
        return (
            f"{text} For the {scores['n_tested']:,} judged pairs alone, each held out: "
            f"precision {scores['precision']:.0%}, recall {scores['recall']:.0%}."
        )
    return text if scores["n_judged"] else f"This is a first guess, from no answers. {text}"


def describe_changes(scores: dict[str, Any]) -> str:
    """What became of the earlier entities."""
    merges, splits = counted(scores["n_merges"], "merge"), counted(scores["n_splits"], "split")
    new = counted(scores["n_new"], "new entity", "new entities")
    return f"Since the earlier run: {merges}, {splits} and {new}."


def in_doubt(scores: dict[str, Any]) -> str:
    """How many pairs the matcher is unsure of."""
    return (
        f"{counted(scores['n_doubtful'], 'pair')} {'is' if scores['n_doubtful'] == 1 else 'are'} "
        f"in doubt, with a probability between {DOUBT[0]:.0%} and {DOUBT[1]:.0%}."
    )


def reasons(evidence: Array, names: list[str], weakest: float) -> dict[str, Array]:
    """For each pair, the names of the strongest columns "for" it and "against" it."""
    found = {}
    for side, signed in (("for", evidence), ("against", -evidence)):
        order = np.argsort(-signed, axis=1, kind="stable")[:, :_MOST_REASONS]
        order[np.take_along_axis(signed, order, axis=1) < weakest] = len(names)
        codes = pd.factorize(order @ (len(names) + 1) ** np.arange(order.shape[1]))[0]
        kinds = order[np.unique(codes, return_index=True)[1]]
        texts = [", ".join(names[at] for at in kind if at < len(names)) for kind in kinds]
        found[side] = np.array(texts, dtype=object)[codes]
    return found


def waterfall(model: Any, X: pd.DataFrame, pairs: list[list[int]], names: Any) -> pd.DataFrame:
    """For each pair: the bits of each column, those of all else, and their total's probability."""
    evidence, chances = model.explain_pairs(X, pairs), model.predict_pairs_proba(X, pairs)
    totals, lines = logit(np.clip(chances, 1e-15, 1 - 1e-15)) / np.log(2), []
    for at, bits in evidence.iterrows():
        own = [(name, *X[name].iloc[pairs[at]], bits[name], None) for name in evidence]
        own += [("(prior, other rows and answers)", None, None, totals[at] - bits.sum(), None)]
        own += [("(total)", None, None, totals[at], chances[at])]
        lines += [(*names[at], *line) for line in own]
    columns = ["a", "b", "column", "value (a)", "value (b)", "bits", "probability"]
    return pd.DataFrame(lines, columns=columns)
