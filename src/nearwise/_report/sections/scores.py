"""Held-out scores: of predictions, of judged pairs and of search."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from nearwise._evaluation import retrieval
from nearwise._evaluation.baselines import LINEAR, Baseline
from nearwise._evaluation.held_out import JUDGEMENTS, CannotScore, HeldOutScores
from nearwise._evaluation.scorer import GUESS, LEARNED, ScoredRows
from nearwise._math import measures
from nearwise._math.measures import SHARE, Measure, Score, wilson
from nearwise._prediction.decisions import decide
from nearwise._report import words
from nearwise._report.blocks import Block, Cell, Grid, Range, Ranges, Section, Text
from nearwise._report.subject import Subject
from nearwise._utils.types import Array

_WEIGHTED = "weighted accuracy"
_RISING = ("accuracy", _WEIGHTED, "ROC AUC", "average precision", "concordance")
_RIVALS = {LINEAR: "a linear model", GUESS: "always guessing"}
_FURTHER = {
    "learned, on later": "with a later {} than those learned from",
    "learned, on new": "with another {} than those learned from",
    "learned, without": "whose {} is not yet known",
}
_MOST_MEASURES, _UNFOLDED = 100, 12
_MEANINGS = {
    "accuracy": "Accuracy is the share of rows predicted rightly.",
    _WEIGHTED: "Weighted accuracy counts each row by the weight of its class, as the model does "
    "when it decides. With balanced weights it is the mean recall.",
    "brier": "The Brier score is the squared error of the probabilities: 0 is perfect.",
    "integrated": "The integrated Brier score is that error, averaged over the follow-up.",
    "concordance": "Concordance is how often, of two rows, the one whose event comes first gets "
    "the higher risk: 50% is guessing. It takes it that leaving a study says nothing of the risk.",
    "ROC AUC": "ROC AUC is the chance that a row of a class gets a higher probability of it than "
    "another row does: 50% is guessing.",
    "average precision": "Average precision is the share of flagged rows that are of the class, "
    "averaged over all thresholds: guessing gets the class's share of the rows.",
    "recall": "Recall is the share of a class that is found.",
    "mean steps off": "Mean steps off is how many classes lie, on average, from a prediction to "
    "the truth.",
    "ranked probability": "The ranked probability score is the squared error of the chance of "
    "each class or a lower one: 0 is perfect.",
    "RMSE": "RMSE is the typical error in the target's own units, with large errors counted more.",
    "R2": "R2 is the share of the variation that is explained: 1 is perfect, 0 no better than the "
    "mean.",
}
_GUESSING = (
    "Most rows are of one class, so always guessing it has a high accuracy, and accuracy says "
    "little of a model."
)


def share_range(label: str, score: Score, count: float) -> Range:
    """``count`` is the number of rows to go by if the error is 0, as where every one agrees."""
    value, error = score
    effective = value * (1 - value) / error**2 if error > 1e-9 else count
    return Range(label, value, *wilson(value, effective or count), words.percent(value))


def span(one: Range) -> str:
    """The interval, in the units of the estimate's text."""
    if not np.isfinite(one.low + one.high):
        return "unknown"
    if one.text.endswith("%"):
        return f"{100 * one.low:.1f} to {100 * one.high:.1f}"
    return f"{words.number(one.low)} to {words.number(one.high)}"


def cell(one: Range) -> Cell:
    """The estimate above its interval."""
    return one.text, span(one)


def prediction_scores(subject: Subject) -> Section:
    """A predictor beside plain distance, a linear model and a constant guess."""
    held_out, title = subject.held_out, "How well it predicts"
    if held_out is None:
        return _unscored("scores", title, f"There is no held-out score: {subject.unscored}")
    methods, draws = _with_linear(subject, held_out), held_out.trial.draws
    found = {method: _measures(subject, scored) for method, scored in methods.items()}
    first = _WEIGHTED if _WEIGHTED in found[LEARNED] else held_out.leading
    names = sorted(found[LEARNED], key=first.__ne__)[:_MOST_MEASURES]
    ranges = {
        name: [_range(method, name, own[name], draws) for method, own in found.items()]
        for name in names
    }
    (ours, *others), label, verdicts = ranges[first], subject.measure(first), []
    for other in others:
        gap = measures.difference(found[LEARNED][first], found[other.label][first])
        low, high = gap.interval(draws)
        way = "better than" if (gap.value > 0) == first.startswith(_RISING) else "worse than"
        way = way if low > 0 or high < 0 else "within chance of"
        verdicts.append(f"{way} {_RIVALS.get(other.label, other.label)} ({other.text})")
    finding = (
        f"On {'later ' * held_out.trial.is_forward}rows that it had not seen, the model's "
        f"{label} is {ours.text} (95% interval {span(ours)}). That is {words.joined(verdicts)}."
    )
    further, cautions = [], []
    for method, (column, scored) in held_out.further.items():
        if (measure := _measures(subject, scored).get(first)) is not None:
            further.append(one := _range(method, first, measure, scored.draws))
            rows = next(text for start, text in _FURTHER.items() if method.startswith(start))
            cautions.append(
                f"On rows {rows.format(words.quoted(column))}, the {label} is {one.text} "
                f"({span(one)}). Go by that if new rows will be so."
            )
    lines = [[subject.measure(name), *map(cell, row)] for name, row in ranges.items()]
    meanings = [text for key, text in _MEANINGS.items() if any(n.startswith(key) for n in names)]
    better = "higher" if first.startswith(_RISING) else "lower"
    blocks: list[Block] = [
        _frozen(subject),
        Text(_method(subject, held_out)),
        Text(f"{label[0].upper()}{label[1:]} ({better} is better)", "heading"),
        Ranges(ranges[first] + further),
        *(Text(text, "caution") for text in cautions),
        Text(_GUESSING * (held_out.leading != next(iter(held_out.scores)))),
        Grid(["", *found], lines, folded="Show every measure" * (len(lines) > _UNFOLDED)),
        Text(
            "Lines and small figures are 95% intervals: how far a score could move with other test "
            f"rows. {' '.join(meanings)}",
            "aside",
        ),
    ]
    return Section("scores", title, blocks, " ".join([finding, *cautions]))


def _with_linear(subject: Subject, held_out: HeldOutScores) -> dict[str, ScoredRows]:
    """It decides by the model's class weights, or the two would answer different questions."""
    methods = list(held_out.methods.items())
    if not subject.is_survival:
        with suppress(CannotScore):
            own = held_out.trial.score(Baseline(LINEAR, subject.model, subject.seed), JUDGEMENTS)
            if subject.costs is not None and (shares := own.given.probabilities) is not None:
                decided = pd.Index(own.names).get_indexer(decide(subject.model, shares))
                own = replace(own, given=own.given._replace(predicted=decided))
            methods.insert(2, (LINEAR, own))
    return dict(methods)


def _measures(subject: Subject, scored: ScoredRows) -> dict[str, Measure]:
    if subject.costs is None:
        return scored.measures
    truth = scored.target.known
    weighted = measures.mean(scored.given.predicted == truth, scored.weight * subject.costs[truth])
    return scored.measures | {_WEIGHTED: weighted}


def _range(label: str, name: str, measure: Measure, draws: Array) -> Range:
    is_share = measure.bounds == SHARE and name.startswith((*_RISING, "recall"))
    text = (words.percent if is_share else words.number)(measure.value)
    return Range(label, measure.value, *measure.interval(draws), text)


def _method(subject: Subject, held_out: HeldOutScores) -> str:
    known, rows = held_out.trial.supervision, words.count(len(held_out.rows), "row")
    how = (
        f"The model was learned again without some of the rows, and tested on those: {rows} in "
        f"{words.count(held_out.n_folds, 'round')}. "
        if held_out.is_refitted
        else f"Each of {rows} was predicted by the parts of the model that learned without it. "
    )
    rivals = (
        f"a linear model; and always the {'mean' if held_out.own.numbers else 'commonest class'}"
    )
    return (
        how
        + "Rows of one group were never on both sides. " * (known.groups is not None)
        + "Copies of a row were never on both sides. " * (known.copies is not None)
        + "Each round tested later rows than it learned from. " * held_out.trial.is_forward
        + "The same rows test simpler ways to predict: neighbours by plain distance, where every "
        f"column counts the same; {'and one curve for all' if subject.is_survival else rivals}."
    )


def pair_scores(subject: Subject) -> Section | None:
    """Whether similar pairs that were held out lie nearer than dissimilar ones."""
    score, title = subject.pair_score, "How well it tells pairs apart"
    if subject.params.get("pairs") is None:
        return None
    if score is None or not score.scores:
        return _unscored(
            "pairs", title, str(score or f"The pairs were not scored: {subject.unscored}")
        )
    ours, plain = (share_range(*each, score.n_tested // 2) for each in score.scores.items())
    finding = (
        f"Among pairs that it had not seen, a similar pair is nearer than a dissimilar one "
        f"{ours.text} of the time (95% interval {span(ours)}). By plain distance that "
        f"is {plain.text} ({span(plain)}), and by guessing 50%. The learned metric is "
        f"{retrieval.verdict(score.gain)} plain distance."
    )
    blocks: list[Block] = [
        _frozen(subject),
        Text(
            f"{score.n_tested:,} of the {score.n_pairs:,} judged pairs were tested, each under a "
            "metric that was learned without either of its rows. The score (AUC) is how often a "
            "similar pair is nearer than a dissimilar one."
        ),
        Ranges([ours, plain, Range("guessing", 0.5, 0.5, 0.5, words.percent(0.5))]),
        Text("Lines are 95% intervals, which allow for pairs that share a row.", "aside"),
    ]
    return Section("pairs", title, blocks, finding)


def search_scores(subject: Subject) -> Section | None:
    """A metric that was fitted for search, beside raw cosine."""
    metric, title = getattr(subject.model, "metric_", subject.model), "How well it searches"
    if not hasattr(metric, "retrieval_scores_"):
        return None
    if (found := metric.retrieval_scores_) is None:
        return _unscored("search", title, retrieval.UNSCORED)
    scores, count, ranges, lines = retrieval.search_scores(found), found["n_queries"], {}, []
    for name, own in scores.items():
        *methods, (_, (gain, error)) = own.items()
        ranges[name] = [share_range(*each, count) for each in methods]
        points, low, high = (f"{100 * (gain + by * error):+z.1f}" for by in (0, -1.96, 1.96))
        lines.append([name, *map(cell, ranges[name]), (points, f"{low} to {high}")])
    ours, raw, *_ = top = ranges["top hit"]
    finding = (
        f"For {count:,} held-out queries, the first result is relevant {ours.text} of the time "
        f"(95% interval {span(ours)}), against {raw.text} ({span(raw)}) by raw cosine. "
        f"{retrieval.retrieval_verdict(scores)}"
    )
    blocks: list[Block] = [
        Text("How often the first result is relevant, for queries that the metric did not see:"),
        Ranges(top),
        Grid(["", *(one.label for one in top), "gain over cosine, in points"], lines),
        Text(
            "Lines and small figures are 95% intervals. Recall@10 is the share of the relevant "
            "results that are in the first ten, and nDCG@10 how near their order is to the best.",
            "aside",
        ),
    ]
    if (share := found.get("plain_share")) == 1:
        kept = "Learning did not clearly beat plain distance, so the metric is plain distance."
        blocks.insert(0, Text(kept, "caution"))
    elif share is not None:
        blocks.insert(
            0, Text(f"The metric is {share:.0%} plain distance and {1 - share:.0%} learned.")
        )
    return Section("search", title, blocks, finding)


def _unscored(anchor: str, title: str, reason: str) -> Section:
    return Section(anchor, title, [Text(reason, "caution")], reason)


def _frozen(subject: Subject) -> Text:
    text = (
        "The metric was frozen, so it was not learned again without the tested rows. If it was "
        "learned from these rows, the scores are too good."
    )
    return Text(
        text * isinstance(getattr(subject.model, "metric", None), FrozenEstimator), "caution"
    )
