"""External validation: a fitted model's measures on another cohort, and on its subgroups."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from nearwise._columns.inputs import as_table
from nearwise._columns.names import find_class, find_column
from nearwise._columns.parsing.column import read_column
from nearwise._columns.parsing.text import meaning, spell, text_of
from nearwise._columns.repeated_ids import repeated_ids
from nearwise._evaluation.overlap import seen_rows, shifts
from nearwise._evaluation.scorer import (
    N_TIMES,
    RATIO,
    SLOPE,
    ScoredRows,
    ask,
    event_class,
    names_of,
)
from nearwise._evaluation.trial import LEAST_GROUPS, take_rows
from nearwise._math.forecasts import Forecast
from nearwise._math.measures import Measure, mean, undefined
from nearwise._math.survival_measures import concordance
from nearwise._metrics.table_estimator import roles_of
from nearwise._prediction.predictor import Predictor
from nearwise._supervision.judgements import check_weights
from nearwise._supervision.spells import check_spells
from nearwise._supervision.supervision import read_groups
from nearwise._supervision.targets import Durations, Target
from nearwise._utils.checks import check_number
from nearwise._utils.messages import counted, either, listing, quietly, warn
from nearwise._utils.types import Array, Table

ALL, MAX_SUBGROUPS = "all", 100
_FEW_VALUES = 12
_THRESHOLDS = np.array([0.001, 0.002, 0.005, 0.01, 0.02, 0.05, *np.arange(1, 10) / 10])
_FIRST = "auc", "concordance", "R2", "brier", SLOPE, RATIO


class Validation:
    """The rows of another cohort that count, and what the model said of them.

    The arguments are those of ``validate``, and ``asked`` holds its horizon, event and thresholds.
    ``rows`` has the positions in X of those that count, and ``subgroups`` has masks of them.
    """

    def __init__(
        self, model: Any, X: Table, y: Any, by: Any, groups: Any, sample_weight: Any, **asked: Any
    ) -> None:
        if not isinstance(model, Predictor) or not hasattr(model, "cases_"):
            raise ValueError(
                "validate takes a fitted MetricClassifier, MetricRegressor or MetricSurvival."
            )
        for threshold in asked["thresholds"]:
            check_number("A threshold", threshold, 0, 1, strict=True)
        X = as_table(X)[0]
        target, weight = model.cases_.outcomes.read_more(y, n_rows := X.shape[0]), np.ones(n_rows)
        if sample_weight is not None:
            weight = check_weights("sample_weight", sample_weight, n_rows)
        groups = _subjects(model, X) if groups is None else groups
        codes = np.arange(n_rows) if groups is None else np.asarray(read_groups(groups, n_rows))
        if isinstance(target, Durations):
            check_spells(target, groups)
        known = np.flatnonzero(target.is_labelled & (weight > 0))
        if (count := len(np.unique(codes[known]))) < LEAST_GROUPS:
            what = counted(count, "row" if groups is None else "group")
            raise ValueError(f"There is an outcome for {what}, which is too few to validate on.")
        with quietly():
            encoded, gaps = model.encoder_.read(X)
        seen, share = seen_rows(model, encoded[known], target.take(known), codes[known])
        if max(share, seen.mean()) > 0.5:
            raise ValueError(
                "Most rows equal a training case in every cell, so their scores would flatter. "
                f"Give other patients, or see {either('evaluate', '`nearwise fit`')} for a "
                "held-out score."
            )
        if seen.any():
            warn(f"Left out {counted(seen.sum(), 'row')} equal to a training case in every cell.")
        self.model, self.rows = model, (rows := known[~seen])
        self.n_unlabelled, self.n_seen = n_rows - len(known), int(seen.sum())
        target, codes = target.take(rows), codes[rows]
        names, at = _outputs(model.cases_.outcomes, target, y, asked["horizon"], asked["event"])
        self.subgroups = {
            name: own[rows] for name, own in _subgroups(model, X, by) if own[rows].any()
        }
        given = ask(model, take_rows(X, rows), target, names)
        self.scored = ScoredRows(target, weight[rows], codes, given, names, at)
        self.shifts = shifts(
            model, encoded[rows], {at: own[rows] for at, own in gaps.items()}, codes
        )
        self.shifted = list(self.shifts.column[self.shifts.shifted])
        self.event = _event(self.scored)
        self.scores = subgroup_scores(self.scored, self.subgroups, asked["thresholds"])


def subgroup_scores(
    whole: ScoredRows, subgroups: dict[str, Array], thresholds: Sequence[float]
) -> pd.DataFrame:
    """Every subgroup has the whole table's measures. Those that it cannot give are NaN."""
    risks = {of: _risks(own, thresholds) for of, own in whole.forecasts.items()}
    parts = {ALL: whole} | {name: whole.take(rows) for name, rows in subgroups.items()}
    lines, names = [], list[str]()
    for subgroup, part in parts.items():
        found = _measures(
            part, "the table" if part is whole else f"the subgroup {subgroup!r}", risks
        )
        names = names or [*dict.fromkeys([*(name for name in _FIRST if name in found), *found])]
        for name in names:
            measure = found.get(name, undefined(len(part.draws)))
            lines.append((subgroup, name, measure.value, *measure.interval(part.draws)))
    return pd.DataFrame(lines, columns=["subgroup", "measure", "score", "lower", "upper"])


def _event(scored: ScoredRows) -> str | None:
    """What the risks are of, where they are of one thing."""
    if isinstance(target := scored.target, Durations):
        cause = f"{spell(target.statuses.causes[0])!r}" if target.n_outputs > 1 else "the event"
        return f"{cause} by time {spell(scored.horizon)}"
    return repr(spell(scored.names[scored.event])) if "" in scored.forecasts else None


def _measures(scored: ScoredRows, who: str, risks: dict[str, Array]) -> dict[str, Measure]:
    found = scored.measures | scored.calibration()
    found = {name.replace("ROC AUC", "auc", 1): own for name, own in found.items()}
    if isinstance(scored.target, Durations) and not scored.forecasts:
        warn(
            f"Nobody in {who} was followed to {scored.horizon:g}, so it has no measure at "
            f"that time. Its follow-up ends at {scored.target.time.max():g}."
        )
        return {"concordance": found["concordance"]}
    for of, own in scored.forecasts.items():
        if not own.varies:
            amount, event = "All" if own.happened.any() else "None", _event(scored) or of[4:]
            warn(f"{amount} of {who} had {event}, so it has no AUC or calibration slope.")
        found |= dict(_details(of, own, risks[of]))
    for of, (truth, said) in scored.numbers.items():
        found[f"concordance{of}"] = concordance(
            truth, np.ones(len(truth), bool), -said, scored.weight
        )
        found[f"mean error{of}"] = mean(truth - said, scored.weight)
    return found


def _details(of: str, own: Forecast, risks: Array) -> Iterator[tuple[str, Measure]]:
    yield from ((f"auc{of}", own.auc()), (f"brier{of}", own.brier()), (SLOPE + of, own.slope()))
    yield RATIO + of, own.observed_over_expected()
    yield f"calibration intercept{of}", own.intercept()
    yield from ((f"observed{of}", own.observed()), (f"expected{of}", own.expected()))
    for risk, point in zip(risks, own.curve(risks), strict=True):
        yield f"observed{of} at {risk:g}", point
    for risk in risks:
        yield f"net benefit{of} at {risk:g}", own.net_benefit(risk)
        yield f"treat-all net benefit{of} at {risk:g}", own.net_benefit(risk, of_all=True)


def _risks(own: Forecast, asked: Sequence[float]) -> Array:
    """The thresholds that were asked for, or round ones among the risks that were given."""
    low, middle, high = np.quantile(own.risk, [0.05, 0.5, 0.95])
    inside = _THRESHOLDS[(low < _THRESHOLDS) & (high > _THRESHOLDS)]
    nearest = _THRESHOLDS[np.abs(_THRESHOLDS - middle).argmin()]
    return np.unique(asked if len(asked) else [*inside, nearest])


def _outputs(trained: Any, target: Target, y: Any, horizon: Any, event: Any) -> tuple[Any, int]:
    """The ``names`` and the ``event`` of ``ScoredRows``. ``trained`` is the cases' target."""
    classes = getattr(target, "classes", ())
    if event is not None and len(classes) != 2:
        raise ValueError(f"{either('event', '--event')} is for a model of two classes.")
    if not isinstance(target, Durations):
        if horizon is not None:
            raise ValueError(f"{either('horizon', '--horizon')} is for a model of censored times.")
        at = event_class(trained) if event is None else find_class(event, classes, "The event")
        return names_of(target, y), at
    if horizon is None:
        horizon = trained.horizon if trained.horizon <= target.time.max() else target.horizon
    check_number("The horizon", horizon, strict=True)
    for whose, own in (("row", target), ("training case", trained)):
        if horizon > own.time.max():
            raise ValueError(
                f"The horizon {horizon:g} is past follow-up: no {whose} was followed beyond "
                f"{own.time.max():g}. Choose an earlier one, in the unit of the times."
            )
    if horizon <= (start := target.entry.min()):
        raise ValueError(f"No row had entered by the horizon, {horizon:g}. Choose a later one.")
    return np.append(np.linspace(start, horizon, N_TIMES), horizon), 1


def _subjects(model: Any, X: Table) -> Array | None:
    """Where no groups are given: the column that was the model's, or a person's repeated ID."""
    known = roles_of(model)
    for name in (known.group, known.id):
        if isinstance(X, pd.DataFrame) and name in X:
            return text_of(X[name])
    found = [one for one in repeated_ids(X) if one.is_person]
    return text_of(X.iloc[:, found[0].position]) if found else None


def _subgroups(model: Any, X: Table, by: Any) -> Iterator[tuple[str, Array]]:
    """Each value of each column, or each quarter of a quantity."""
    if by is None:
        return
    names = [by] if isinstance(by, str) else by
    if isinstance(names, list | tuple) and len(names) != X.shape[0]:
        if not isinstance(X, pd.DataFrame) or not all(isinstance(name, str) for name in names):
            raise ValueError(f"by must name columns of X, or hold {X.shape[0]} values.")
        by = X.rename(columns=str)[[find_column(name, X.columns) for name in names]]
    if not isinstance(table := by, pd.DataFrame):
        table = pd.Series(by).to_frame(getattr(by, "name", "by"))
    if len(table) != X.shape[0]:
        raise ValueError(f"by must hold {X.shape[0]} rows, not {len(table)}.")
    for name, cells in table.items():
        codes, labels = _levels(cells, str(name), model.column_types_.get(name) == "number")
        prefix = f"{name}=" * (table.shape[1] > 1 or ALL in labels)
        for at, label in [*enumerate(labels), (-1, "(empty)")]:
            yield prefix + label, codes == at


def _levels(cells: pd.Series, name: str, is_quantity: bool) -> tuple[Array, list[str]]:
    with quietly():
        column, guessed = read_column(cells, name, "category"), read_column(cells, name)
    values, count = pd.Series(guessed.values), len(column.labels)
    is_quantity |= guessed.kind == "date" or count > MAX_SUBGROUPS
    is_measured = guessed.kind in ("number", "date") and count > _FEW_VALUES
    if is_measured and (is_quantity or (values % 1).any()):
        edges = values.quantile([0.25, 0.5, 0.75], interpolation="lower").unique()
        codes = np.where(values.isna(), -1, edges.searchsorted(values))
        ends = [f"{edge:.7g}" for edge in edges]
        if guessed.kind == "date":
            ends = [str(np.datetime64(int(edge), "D")) for edge in edges]
        inner = [f"over {low} to {high}" for low, high in pairwise(ends)]
        return codes, [f"up to {ends[0]}", *inner, f"over {ends[-1]}"]
    if count > MAX_SUBGROUPS:
        raise ValueError(
            f"{name!r} has {count:,} values, such as {listing(column.labels[:2])}, and the limit "
            f"is {MAX_SUBGROUPS} subgroups. Join them into fewer."
        )
    order = sorted(range(count), key=lambda at: _natural(column.labels[at]))
    codes = np.append(np.argsort(order), -1)[column.codes]
    return codes, [column.labels[at] for at in order]


def _natural(label: str) -> tuple[bool, float | str]:
    return isinstance(key := meaning(label), str), key
