"""What a metric that was fitted for search scored on its held-out queries."""

from typing import Any

import pandas as pd
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from nearwise._evaluation.held_out import COLUMNS, LEARNED
from nearwise._math.measures import Score
from nearwise._utils.messages import quietly
from nearwise._utils.types import Table

NAMES = {"recall@10": "recall@10", "ndcg@10": "nDCG@10", "top_hit": "top hit"}
METHODS = {"learned": LEARNED, "cosine": "raw cosine", "narrowed": "plain, in as few outputs"}
UNSCORED = "Too few queries are judged to hold some out, so search was not scored."


def score_of(scores: dict[str, Any], method: str, measure: str) -> Score:
    """One of ``retrieval_scores_`` with its standard error."""
    return Score(scores[method][measure], scores["standard_error"][method][measure])


def score_search(model: Any, X: Table, y: Any = None, **told: Any) -> pd.DataFrame | None:
    """Fit a copy of the model, and give its held-out scores as ``evaluate`` does.

    None unless the metric is one for search, and not frozen.
    ``told`` holds the other arguments of ``fit``.
    """
    metric = getattr(model, "metric", model)
    if getattr(metric, "task", None) != "search" or isinstance(metric, FrozenEstimator):
        return None
    with quietly():
        fitted = clone(model).fit(X, y, **told)
    if (scores := getattr(fitted, "metric_", fitted).retrieval_scores_) is None:
        raise ValueError(UNSCORED)
    methods = METHODS | {"gain": "gain over raw cosine"}
    lines = [
        (name, label, *score_of(scores, key, measure))
        for measure, name in NAMES.items()
        for key, label in methods.items()
        if key in scores
    ]
    return pd.DataFrame(lines, columns=COLUMNS)


def describe_retrieval(model: Any) -> list[str]:
    """Lines that set the learned metric beside raw cosine; none unless it is one for search."""
    metric = getattr(model, "metric_", model)
    if not hasattr(metric, "retrieval_scores_"):
        return []
    if (scores := metric.retrieval_scores_) is None:
        return [UNSCORED]
    lines = [f"On {scores['n_queries']:,} held-out queries, with one standard error:"]
    for key, name in NAMES.items():
        ours, raw, gain = (score_of(scores, own, key) for own in ("learned", "cosine", "gain"))
        lines.append(
            f"  {name:<10} {ours.value:.3f} learned, {raw.value:.3f} raw cosine (+/- "
            f"{ours.error:.3f} and {raw.error:.3f}); gain {gain.value:+z.3f} +/- {gain.error:.3f}"
        )
    if "narrowed" in scores:
        value, error = score_of(scores, "narrowed", "ndcg@10")
        lines.append(f"Plain distance in as few outputs has nDCG@10 {value:.3f} +/- {error:.3f}.")
    return [*lines, retrieval_verdict(scores)]


def retrieval_verdict(scores: dict[str, Any]) -> str:
    """Whether nDCG tells the metric from raw cosine, at two standard errors."""
    gain, error = score_of(scores, "gain", "ndcg@10")
    if abs(gain) <= max(2 * error, 5e-4):
        return "By nDCG@10 the metric is within chance of raw cosine."
    return f"By nDCG@10 the metric ranks {'better' if gain > 0 else 'worse'} than raw cosine."
