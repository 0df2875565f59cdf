"""Scoring a model by the answers that its fit gave for held-out rows, in place of further fits.

Those rows also chose the fit's few settings, such as its members' shares and when to stop. That
flatters a score where rows are few or there is little to learn. Elsewhere it is outweighed, since a
held-out row is answered by only a part of the ensemble. ``benchmarks/own_score.py`` measures both.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise._evaluation.scorer import ScoredRows, ask
from nearwise._evaluation.trial import ENOUGH_ROWS, CannotScore, Trial
from nearwise._math import measures
from nearwise._prediction.decisions import decide
from nearwise._prediction.survival.hazards import CauseHazard, incidence
from nearwise._supervision.targets.base import Predictions
from nearwise._utils.types import Array, Rng

LEAST_ROWS = 300
_LEAST_ROWS_AN_OUTPUT = 50
_LEAST_LEAD = 5.0  # over guessing, in standard errors


class _Hazards(NamedTuple):
    """Answers as ``MetricSurvival`` does, from rows' scores in place of their columns."""

    causes: list[CauseHazard]

    def predict(self, scores: Array) -> Array:
        return self.causes[0].log_hazard(scores)

    def predict_risk(self, scores: Array, times: Any) -> Array:
        return incidence(self.causes, scores, np.array(times), np.zeros(len(scores)))[:, 0]

    def predict_survival(self, scores: Array, times: Array) -> Array:
        return np.asarray(1 - incidence(self.causes, scores, times, np.zeros(len(scores))).sum(1))


def own_answers(whole: Trial, model: Any, rng: Rng) -> tuple[Trial, ScoredRows]:
    """Folds of the rows that the fit held out, for other methods, and its answers for them."""
    table = model.held_out_answers()
    # Spans of time differ far more than random folds do, so none that was answered is left out.
    trial = whole.split(rng, every_fold=whole.is_forward, among=table.index.to_numpy())
    if hasattr(model, "hazards_"):
        scores = pd.DataFrame(model.held_out_.scores, model.positions_[model.held_out_.cases])
        asked = scores.loc[trial.rows].to_numpy(), trial.target.take(trial.rows), trial.names
        return trial, trial.scored(ask(_Hazards(model.hazards_), *asked))
    if trial.target.kind == "numbers":
        return trial, trial.scored(Predictions(table.loc[trial.rows].to_numpy(float)))
    shown = getattr(trial.target, "shown", np.arange(trial.target.n_outputs))
    shares = table.loc[trial.rows].iloc[:, -len(shown) :].to_numpy(float)[:, shown.argsort()]
    decided = decide(model, shares)
    coded = decided if trial.classes is None else pd.Index(trial.classes).get_indexer(decided)
    return trial, trial.scored(Predictions(coded, shares))


def trusted_answers(whole: Trial, model: Any, rng: Rng) -> tuple[Trial, ScoredRows] | None:
    """As ``own_answers``, or None where they might flatter."""
    known, held_out = whole.supervision, model.held_out_
    if known.pairs is not None or known.comparisons is not None:  # they may name a held-out row
        return None
    if held_out is None or not len(held_out.cases):
        return None
    if not (_are_later if whole.is_forward else _are_many)(whole, model.positions_[held_out.cases]):
        return None
    try:
        trial, answers = own_answers(whole, model, rng)
    except CannotScore:
        return None
    if trial.is_forward:  # these come from fits on earlier rows, which chose nothing by them
        return trial, answers
    ours, guessed = answers.measures, trial.guess().measures
    leads = [
        measures.difference(ours[name], guessed[name]).score(trial.draws)
        for name in ours
        if name.startswith(("ROC AUC", "R2", "concordance"))
    ]
    is_clear = leads and all(lead > _LEAST_LEAD * error for lead, error in leads)
    return (trial, answers) if is_clear else None


def _are_later(whole: Trial, rows: Array) -> bool:
    """A fit whose trials on later rows all failed falls back on folds that hold the first rows."""
    dates = np.asarray(whole.supervision.dates)
    return bool(dates[rows].min() > dates[whole.supervision.labelled()].min())


def _are_many(whole: Trial, rows: Array) -> bool:
    """As many as further fits would test, and enough to dwarf the settings that they chose."""
    if len(rows) < min(ENOUGH_ROWS, len(whole.supervision.labelled())) or whole.has_few_events(
        rows
    ):
        return False
    least = max(LEAST_ROWS, _LEAST_ROWS_AN_OUTPUT * whole.target.n_outputs)
    return len(np.unique(whole.groups[rows])) >= least
