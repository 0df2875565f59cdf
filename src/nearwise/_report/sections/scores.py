"""Held-out scores: of predictions, of judged pairs and of search."""

from contextlib import suppress

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from nearwise._evaluation.baselines import LINEAR, baseline
from nearwise._evaluation.held_out import FORWARD, GUESS, LEARNED, PLAIN, CannotScore
from nearwise._evaluation.retrieval import METHODS, NAMES, UNSCORED, retrieval_verdict, score_of
from nearwise._evaluation.trial import Trial
from nearwise._math import measures
from nearwise._math.measures import SHARE, Measure, Score, wilson
from nearwise._prediction.decisions import decide
from nearwise._report import words
from nearwise._report.blocks import Block, Cell, Grid, Range, Ranges, Section, Text
from nearwise._report.subject import Subject
from nearwise._supervision.targets.base import Predictions

_WEIGHTED = "weighted accuracy"
_RISING = ("accuracy", _WEIGHTED, "ROC AUC", "average precision", "concordance")
_RIVALS = {LINEAR: "a linear model", GUESS: "always guessing"}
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
_GUESSING = Text(
    "Most rows are of one class, so always guessing it has a high accuracy, and accuracy says "
    "little of a model."
)
_FROZEN = Text(
    "The metric was frozen, so it was not learned again without the tested rows. If it was learned "
    "from these rows, the scores are too good.",
    "caution",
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


def prediction_scores(subject: Subject) -> Section | None:
    """A predictor beside plain distance, a linear model and a constant guess."""
    held_out, title = subject.held_out, "How well it predicts"
    if held_out is None:
        reason = f"There is no held-out score: {subject.unscored}"
        return Section("scores", title, [Text(reason, "caution")], reason)
    trial, answers = held_out.trial, list(held_out.predictions.items())
    if not subject.is_survival:
        with suppress(CannotScore):
            answers.insert(2, (LINEAR, _linear(subject, trial)))
    estimates = {method: _estimates(subject, trial, given) for method, given in answers}
    first = _WEIGHTED if _WEIGHTED in estimates[LEARNED] else held_out.leading
    names = sorted(estimates[LEARNED], key=first.__ne__)[:_MOST_MEASURES]
    ranges = {
        name: [_range(method, name, own[name], trial) for method, own in estimates.items()]
        for name in names
    }
    (ours, *others), label, verdicts = ranges[first], subject.measure(first), []
    for other in others:
        gap = measures.difference(estimates[LEARNED][first], estimates[other.label][first])
        low, high = gap.interval(trial.draws)
        way = "better than" if (gap.value > 0) == first.startswith(_RISING) else "worse than"
        way = way if low > 0 or high < 0 else "within chance of"
        verdicts.append(f"{way} {_RIVALS.get(other.label, other.label)} ({other.text})")
    finding = (
        f"On {'later ' * trial.is_forward}rows that it had not seen, the model's {label} is "
        f"{ours.text} (95% interval {span(ours)}). That is {words.joined(verdicts)}."
    )
    further, cautions = [], []
    for method, (column, test, given) in held_out.further.items():
        if (estimate := _estimates(subject, test, given).get(first)) is not None:
            further.append(one := _range(method, first, estimate, test))
            rows = f"{'a later' if method == FORWARD else 'another'} {words.quoted(column)}"
            case = f"On rows with {rows} than those learned from"
            if method.startswith("learned, without"):
                case = f"On rows whose {words.quoted(column)} is not yet known"
            cautions.append(
                f"{case}, the {label} is {one.text} ({span(one)}). "
                "Go by that if new rows will be so."
            )
    lines: list[list[Cell]] = [
        [subject.measure(name), *((one.text, span(one)) for one in row)]
        for name, row in ranges.items()
    ]
    meanings = [text for key, text in _MEANINGS.items() if any(n.startswith(key) for n in names)]
    better = "higher" if first.startswith(_RISING) else "lower"
    blocks: list[Block] = [
        *[_FROZEN] * isinstance(subject.model.metric, FrozenEstimator),
        Text(_method(subject, trial, held_out.is_refitted)),
        Text(f"{label[0].upper()}{label[1:]} ({better} is better)", "heading"),
        Ranges(ranges[first] + further),
        *(Text(text, "caution") for text in cautions),
        *[_GUESSING] * (held_out.leading != next(iter(held_out.scores))),
        Grid(["", *estimates], lines, folded="Show every measure" * (len(lines) > _UNFOLDED)),
        Text(
            "Lines and small figures are 95% intervals: how far a score could move with other test "
            f"rows. {' '.join(meanings)}",
            "aside",
        ),
    ]
    return Section("scores", title, blocks, " ".join([finding, *cautions]))


def _linear(subject: Subject, trial: Trial) -> Predictions:
    """It decides by the model's class weights, or the two would answer different questions."""
    given = trial.answers(baseline(LINEAR, subject.model, subject.seed), judged=False)
    if subject.costs is None or given.probabilities is None:
        return given
    decided = pd.Index(trial.names).get_indexer(decide(subject.model, given.probabilities))
    return given._replace(predicted=decided)


def _estimates(subject: Subject, trial: Trial, given: Predictions) -> dict[str, Measure]:
    found = trial.estimates(given)
    if subject.costs is not None:
        truth = trial.known[trial.rows]
        weight = trial.weight[trial.rows] * subject.costs[truth]
        found[_WEIGHTED] = measures.mean(given.predicted == truth, weight)
    return found


def _range(label: str, name: str, estimate: Measure, trial: Trial) -> Range:
    is_share = estimate.bounds == SHARE and name.startswith((*_RISING, "recall"))
    text = (words.percent if is_share else words.number)(estimate.value)
    return Range(label, estimate.value, *estimate.interval(trial.draws), text)


def _method(subject: Subject, trial: Trial, is_refitted: bool) -> str:
    told, rows = trial.supervision, words.count(len(trial.rows), "row")
    how = (
        f"The model was learned again without some of the rows, and tested on those: {rows} in "
        f"{words.count(len(trial.tests), 'round')}. "
        if is_refitted
        else f"Each of {rows} was predicted by the parts of the model that learned without it. "
    )
    rivals = f"a linear model; and always the {'commonest class' if trial.classifies else 'mean'}"
    return (
        how
        + "Rows of one group were never on both sides. " * (told.groups is not None)
        + "Copies of a row were never on both sides. " * (told.copies is not None)
        + "Each round tested later rows than it learned from. " * trial.is_forward
        + "The same rows test simpler ways to predict: neighbours by plain distance, where every "
        f"column counts the same; {'and one curve for all' if subject.is_survival else rivals}."
    )


def pair_scores(subject: Subject) -> Section | None:
    """Whether similar pairs that were held out lie nearer than dissimilar ones."""
    score, title = subject.pair_score, "How well it tells pairs apart"
    if score is None:
        if subject.told.get("pairs") is None or not subject.unscored:
            return None
        reason = f"The pairs were not scored: {subject.unscored}"
        return Section("pairs", title, [Text(reason, "caution")], reason * (not subject.predicts))
    if score.auc is None or score.plain_auc is None:
        return Section("pairs", title, [Text(str(score), "caution")], str(score))
    count = max(1, score.n_tested // 2)
    ours = share_range(LEARNED, Score(score.auc, score.error), count)
    plain = share_range(PLAIN, Score(score.plain_auc, score.plain_error), count)
    gain = score.auc - score.plain_auc
    verdict = "better than" if gain > 0 else "worse than"
    verdict = verdict if abs(gain) > max(2 * score.gain_error, 5e-4) else "within chance of"
    finding = (
        f"Among pairs that it had not seen, a similar pair is nearer than a dissimilar one "
        f"{ours.text} of the time (95% interval {span(ours)}). By plain distance that "
        f"is {plain.text} ({span(plain)}), and by guessing 50%. The learned metric is "
        f"{verdict} plain distance."
    )
    blocks: list[Block] = [
        *[_FROZEN] * isinstance(getattr(subject.model, "metric", None), FrozenEstimator),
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
    if (scores := metric.retrieval_scores_) is None:
        return Section("search", title, [Text(UNSCORED, "caution")], UNSCORED)
    methods = {key: label for key, label in METHODS.items() if key in scores}
    ranges = {
        measure: [
            share_range(label, score_of(scores, key, measure), scores["n_queries"])
            for key, label in methods.items()
        ]
        for measure in NAMES
    }
    lines: list[list[Cell]] = []
    for measure, row in ranges.items():
        gain, error = (100 * part for part in score_of(scores, "gain", measure))
        ends = f"{gain - 1.96 * error:+z.1f} to {gain + 1.96 * error:+z.1f}"
        cells = ((one.text, span(one)) for one in row)
        lines.append([NAMES[measure], *cells, (f"{gain:+z.1f}", ends)])
    top = ranges["top_hit"]
    finding = (
        f"For {scores['n_queries']:,} held-out queries, the first result is relevant {top[0].text} "
        f"of the time (95% interval {span(top[0])}), against {top[1].text} "
        f"({span(top[1])}) by raw cosine. {retrieval_verdict(scores)}"
    )
    blocks: list[Block] = [
        Text("How often the first result is relevant, for queries that the metric did not see:"),
        Ranges(top),
        Grid(["", *methods.values(), "gain over cosine, in points"], lines),
        Text(
            "Lines and small figures are 95% intervals. Recall@10 is the share of the relevant "
            "results that are in the first ten, and nDCG@10 how near their order is to the best.",
            "aside",
        ),
    ]
    if (share := scores.get("plain_share")) is not None:
        kept = f"The metric is {share:.0%} plain distance and {1 - share:.0%} learned."
        if share == 1:
            kept = "Learning did not clearly beat plain distance, so the metric is plain distance."
        blocks.insert(0, Text(kept, "caution") if share == 1 else Text(kept))
    return Section("search", title, blocks, finding)
