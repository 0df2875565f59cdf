"""What a metric that was fitted for search scored on its held-out queries."""

from typing import Any

from nearwise._evaluation.scorer import LEARNED, Scores
from nearwise._math.measures import Score

RAW, NARROWED, GAIN = "raw cosine", "plain, in as few outputs", "gain over raw cosine"
UNSCORED = "Too few queries are judged to hold some out, so search was not scored."
_MEASURES = {"recall@10": "recall@10", "ndcg@10": "nDCG@10", "top_hit": "top hit"}
_METHODS = {"learned": LEARNED, "cosine": RAW, "narrowed": NARROWED, "gain": GAIN}


def search_scores(found: dict[str, Any]) -> Scores:
    """A metric's ``retrieval_scores_``, under the names that ``evaluate`` gives them."""
    methods, errors = [key for key in _METHODS if key in found], found["standard_error"]
    return {
        name: {_METHODS[key]: Score(found[key][measure], errors[key][measure]) for key in methods}
        for measure, name in _MEASURES.items()
    }


def describe_retrieval(model: Any) -> list[str]:
    """Lines that set the learned metric beside raw cosine; none unless it is one for search."""
    metric = getattr(model, "metric_", model)
    if not hasattr(metric, "retrieval_scores_"):
        return []
    if (found := metric.retrieval_scores_) is None:
        return [UNSCORED]
    scores = search_scores(found)
    lines = [f"On {found['n_queries']:,} held-out queries, with one standard error:"]
    for name, own in scores.items():
        ours, raw, gain = own[LEARNED], own[RAW], own[GAIN]
        lines.append(
            f"  {name:<10} {ours.value:.3f} learned, {raw.value:.3f} raw cosine (+/- "
            f"{ours.error:.3f} and {raw.error:.3f}); gain {gain.value:+z.3f} +/- {gain.error:.3f}"
        )
    if NARROWED in scores["nDCG@10"]:
        value, error = scores["nDCG@10"][NARROWED]
        lines.append(f"Plain distance in as few outputs has nDCG@10 {value:.3f} +/- {error:.3f}.")
    return [*lines, retrieval_verdict(scores)]


def retrieval_verdict(scores: Scores) -> str:
    """Whether nDCG tells the metric from raw cosine."""
    way = verdict(scores["nDCG@10"][GAIN])
    return f"By nDCG@10 the metric {'ranks' if way.endswith('than') else 'is'} {way} raw cosine."


def verdict(gain: Score) -> str:
    """How one method stands to another, at two standard errors."""
    if abs(gain.value) <= max(2 * gain.error, 5e-4):
        return "within chance of"
    return "better than" if gain.value > 0 else "worse than"
