"""Held-out scores: of predictions, of judged pairs and of search."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit
from sklearn.frozen import FrozenEstimator

from nearwise._evaluation.baselines import LINEAR, baseline
from nearwise._evaluation.held_out import (
    FORWARD,
    GUESS,
    LEARNED,
    PLAIN,
    SHARES,
    CannotScore,
    Forward,
)
from nearwise._evaluation.retrieval import METHODS, NAMES, UNSCORED, retrieval_verdict, score_of
from nearwise._evaluation.trial import Trial
from nearwise._math import measures
from nearwise._math.measures import Measure, Score
from nearwise._report import words
from nearwise._report.blocks import Block, Cell, Grid, Range, Ranges, Section, Text
from nearwise._report.subject import Subject

_MOST_MEASURES, _UNFOLDED = 100, 12
_MEANINGS = {
    "accuracy": "Accuracy is the share of rows predicted rightly.",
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
FROZEN = Text(
    "The metric was frozen, so it was not learned again without the tested rows. If it was learned "
    "from these rows, the scores are too good.",
    "caution",
)


def wilson(share: float, count: float, reach: float = 1.96) -> tuple[float, float]:
    """Wilson's interval for a share of ``count`` rows, which is not empty at 0 or 1."""
    middle = share + reach**2 / (2 * count)
    half = reach * np.sqrt(max(share * (1 - share), 0) / count + (reach / (2 * count)) ** 2)
    scale = 1 + reach**2 / count
    return max(0.0, (middle - half) / scale), min(1.0, (middle + half) / scale)


def share_range(label: str, score: Score, count: float, reach: float = 1.96) -> Range:
    """``count`` is the number of rows to go by if the error is 0, as where every one agrees."""
    value, error = score
    effective = value * (1 - value) / error**2 if error > 1e-9 else count
    return Range(label, value, *wilson(value, effective or count, reach), words.percent(value))


@dataclass(frozen=True)
class _Judge:
    """Turns estimates into 95% intervals, with each group, or span of time, as one draw."""

    trial: Trial

    @property
    def reach(self) -> float:
        return float(stdtrit(max(1, len(np.unique(self.trial.draws)) - 1), 0.975))

    def range(self, label: str, measure: str, estimate: Measure) -> Range:
        value, error = score = estimate.score(self.trial.draws)
        if measure.startswith(SHARES):
            count = len(np.unique(self.trial.draws[self.trial.behind(measure)]))
            return share_range(label, score, count, self.reach)
        low, high = value - self.reach * error, value + self.reach * error
        low, high = (low, min(high, 1.0)) if measure.startswith("R2") else (max(low, 0.0), high)
        return Range(label, value, low, high, words.number(value))

    def verdict(self, measure: str, ours: Measure, theirs: Measure) -> str:
        gap, error = measures.difference(ours, theirs).score(self.trial.draws)
        if abs(gap) <= self.reach * error:
            return "within chance of"
        return "better than" if (gap > 0) == measure.startswith(SHARES) else "worse than"


def prediction_scores(subject: Subject) -> Section | None:
    """A predictor beside plain distance, a linear model and a constant guess."""
    held_out, trial, title = subject.held_out, subject.trial, "How well it predicts"
    if not subject.predicts or trial is None:
        return None
    if held_out is None:
        reason = f"There is no held-out score: {subject.unscored}"
        return Section("scores", title, [Text(reason, "caution")], reason)
    answers = {method: held_out.predictions[method] for method in (LEARNED, PLAIN)}
    with suppress(CannotScore):
        answers[LINEAR] = trial.answers(baseline(LINEAR, subject.model, subject.seed), judged=False)
    answers[GUESS] = held_out.predictions[GUESS]
    estimates = {method: trial.estimates(given) for method, given in answers.items()}
    judge, names = _Judge(trial), sorted(estimates[LEARNED], key=held_out.leading.__ne__)
    ranges = {
        name: [judge.range(method, name, by_name[name]) for method, by_name in estimates.items()]
        for name in names[:_MOST_MEASURES]
    }
    first, (ours, *others) = names[0], ranges[names[0]]
    verdicts = [
        f"{judge.verdict(first, estimates[LEARNED][first], estimates[other.label][first])} "
        f"{'a ' * (other.label == LINEAR)}{other.label.replace(' the same guess', ' guessing')} "
        f"({other.text})"
        for other in others
    ]
    finding = (
        f"On {'later ' * trial.is_forward}rows that it had not seen, the model's "
        f"{words.short(first)} is {ours.text} (95% interval {_span(first, ours)}). That is "
        f"{words.joined(verdicts)}."
    )
    later, warning = _later(held_out.forward, first) if held_out.forward else ([], "")
    lines: list[list[Cell]] = [
        [words.short(name), *((one.text, _span(name, one)) for one in row)]
        for name, row in ranges.items()
    ]
    meanings = [text for key, text in _MEANINGS.items() if any(n.startswith(key) for n in names)]
    better = "higher" if trial.classifies else "lower"
    blocks: list[Block] = [
        *[FROZEN] * isinstance(subject.model.metric, FrozenEstimator),
        Text(_method(subject, trial, held_out.is_refitted)),
        Text(f"{words.short(first[0].upper() + first[1:])} ({better} is better)", "heading"),
        Ranges(ranges[first] + later),
        *[Text(warning, "caution")] * bool(warning),
        *[_GUESSING] * (first != next(iter(estimates[LEARNED]))),
        Grid(["", *answers], lines, folded="Show every measure" * (len(lines) > _UNFOLDED)),
        Text(
            "Lines and small figures are 95% intervals: how far a score could move with other test "
            f"rows. {' '.join(meanings)}",
            "aside",
        ),
    ]
    return Section("scores", title, blocks, f"{finding} {warning}".strip())


def _later(forward: Forward, measure: str) -> tuple[list[Range], str]:
    """The score on later rows, of a model whose prediction a date carries, and what it means."""
    if (estimate := forward.trial.estimates(forward.predictions).get(measure)) is None:
        return [], ""
    one = _Judge(forward.trial).range(FORWARD, measure, estimate)
    return [one], (
        f"The dates in {words.quoted(forward.column)} carry much of the prediction. On rows later "
        f"than those learned from, the {words.short(measure)} is {one.text} "
        f"({_span(measure, one)}). Go by that if new rows will be later."
    )


def _span(measure: str, one: Range) -> str:
    if measure.startswith(SHARES):
        return f"{100 * one.low:.1f} to {100 * one.high:.1f}"
    return f"{words.number(one.low)} to {words.number(one.high)}"


def _method(subject: Subject, trial: Trial, is_refitted: bool) -> str:
    told, rows = trial.supervision, words.count(len(trial.rows), "row")
    how = (
        f"The model was learned again without some of the rows, and tested on those: {rows} in "
        f"{words.count(len(trial.tests), 'round')}. "
        if is_refitted
        else f"Each of {rows} was predicted by the parts of the model that learned without it. "
    )
    return (
        how
        + "Rows of one group were never on both sides. " * (told.groups is not None)
        + "Copies of a row were never on both sides. " * (told.copies is not None)
        + "Each round tested later rows than it learned from. " * trial.is_forward
        + "The same rows test three simpler ways to predict: neighbours by plain distance, where "
        "every column counts the same; a linear model; and always the "
        f"{'commonest class' if trial.classifies else 'mean'}."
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
        f"{ours.text} of the time (95% interval {_span('ROC AUC', ours)}). By plain distance that "
        f"is {plain.text} ({_span('ROC AUC', plain)}), and by guessing 50%. The learned metric is "
        f"{verdict} plain distance."
    )
    blocks: list[Block] = [
        *[FROZEN] * isinstance(getattr(subject.model, "metric", None), FrozenEstimator),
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
        span = f"{gain - 1.96 * error:+z.1f} to {gain + 1.96 * error:+z.1f}"
        cells = ((one.text, _span("recall", one)) for one in row)
        lines.append([NAMES[measure], *cells, (f"{gain:+z.1f}", span)])
    top = ranges["top_hit"]
    finding = (
        f"For {scores['n_queries']:,} held-out queries, the first result is relevant {top[0].text} "
        f"of the time (95% interval {_span('recall', top[0])}), against {top[1].text} "
        f"({_span('recall', top[1])}) by raw cosine. {retrieval_verdict(scores)}"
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
