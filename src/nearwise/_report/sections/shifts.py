"""Predicted against measured chemical shifts."""

import numpy as np
import pandas as pd

from nearwise._math import measures
from nearwise._report import words
from nearwise._report.blocks import Cell, Chart, Figures, Grid, Section, Text
from nearwise._report.dots import POOLED, diagonal, pooled
from nearwise._report.subject import MOST_DOTS, Subject
from nearwise._utils.checks import make_rng

_ENOUGH_PROTEINS, _MOST_LISTED, _FAR = 10, 40, 4


def agreement(subject: Subject) -> Section:
    """Each nucleus's error beside that of the residue types' means, and the scatter."""
    result, lines, charts, errors = subject.model, list[list[Cell]](), [], []
    by_protein = result.shifts["protein_id"].nunique() >= _ENOUGH_PROTEINS
    for score in result.scores.itertuples():
        own = result.shifts[result.shifts["nucleus"] == score.nucleus]
        both = own[["predicted_ppm", "measured_ppm"]].to_numpy()
        draws = pd.factorize(own["protein_id"])[0] if by_protein else np.arange(len(own))
        value, error = measures.rmse(both[:, 1], both[:, 0], np.ones(len(own))).score(draws)
        span = f"{max(0, value - 1.96 * error):.2f} to {value + 1.96 * error:.2f}"
        lines.append(
            [
                (score.nucleus, f"{score.n_shifts:,} shifts"),
                (f"{value:.2f}", span),
                f"{score.corrected_rmse_ppm:.2f}",
                _type_error(own),
                f"{(own['z'].abs() <= 2).mean():.0%}",
            ]
        )
        errors.append(f"{value:.2f} for {score.nucleus}")
        shown = make_rng(subject.seed).permutation(len(own))[:MOST_DOTS]
        dots, far = both[shown], 1 * (own["z"].abs() > _FAR).to_numpy()[shown]
        if not subject.rows:
            dots, far = pooled(dots)
        axes = "predicted (ppm)", "measured (ppm)"
        charts.append(Chart(score.nucleus, axes, dots, far, guide=diagonal(dots)))
    blocks = (
        Text(
            "RMSE is the typical gap between prediction and measurement, in ppm. It is a fair test "
            "only for proteins that the model was not fitted on, and that are unlike those it was."
        ),
        Grid(["", "RMSE", "without offsets", "by residue type", "within 2σ"], lines),
        Text(
            f"Small figures are 95% intervals, with each {'protein' if by_protein else 'shift'} as "
            "one draw. “Without offsets” first takes out each protein's referencing offset. “By "
            "residue type” is a simple model: the mean of the other measured shifts of that amino "
            "acid. “Within 2σ” is the share of shifts within twice their stated uncertainty, after "
            "the offset; about 95% is right.",
            "aside",
        ),
        Figures(charts, ["as expected", f"over {_FAR} uncertainties off"] * subject.rows),
        None if subject.rows else Text(POOLED, "aside"),
    )
    finding = f"The typical error (RMSE) in ppm is {words.joined(errors)}."
    return Section("scores", "How well prediction and measurement agree", blocks, finding)


def _type_error(own: pd.DataFrame) -> str:
    """The RMSE of predicting each shift by the others of its residue type."""
    types = own.groupby(["res_name", "atom"])["measured_ppm"]
    count = types.transform("size")
    gaps = ((own["measured_ppm"] - types.transform("mean")) * count / (count - 1))[count > 1]
    return f"{np.sqrt(np.mean(gaps**2)):.2f}" if len(gaps) else ""


def offsets(subject: Subject) -> Section:
    """The nuclei that seem wrongly referenced."""
    every = subject.model.offsets
    doubtful = every[every["misreferenced"]]
    if not len(doubtful):
        text = "No nucleus has a clear referencing offset."
        text = text if len(every) else "There are too few shifts to check their referencing."
        return Section("offsets", "Referencing", [Text(text)], text)
    finding = (
        f"A referencing offset is likely in {words.count(len(doubtful), 'set')} of shifts, out of "
        f"{len(every):,}. A set is one nucleus of one protein."
    )
    clearest = (doubtful["offset_ppm"] / doubtful["offset_error_ppm"]).abs()
    lines = []
    for row in doubtful.loc[clearest.nlargest(_MOST_LISTED).index].itertuples():
        offset = f"{row.offset_ppm:+.2f} ± {row.offset_error_ppm:.2f}"
        lines.append([words.cell(row.protein_id), row.nucleus, offset, f"{row.n_shifts:,}"])
    grid = Grid(["protein", "nucleus", "offset (ppm)", "shifts"], lines) if subject.rows else None
    advice = Text(f"{finding} To correct one, subtract it from the measured shifts.")
    return Section("offsets", "Referencing", [advice, grid], finding)


def worst_residues(subject: Subject) -> Section | None:
    """Candidates for a wrong assignment."""
    if not subject.rows:
        return None
    lines: list[list[Cell]] = [
        [
            (
                words.cell(f"{row.chain} {row.res_name} {row.res_num}{row.ins_code}"),
                words.cell(row.protein_id),
            ),
            f"{row.disagreement:.1f}",
            row.atom,
            f"{row.measured_ppm:.2f}",
            (f"{row.predicted_ppm:.2f}", f"± {row.uncertainty_ppm:.2f}"),
        ]
        for row in subject.model.worst_residues().itertuples()
    ]
    text = (
        "These may be wrongly assigned, or differ between the structure and the solution. The "
        "gap is over all of a residue's shifts, in uncertainties, once any referencing offset "
        "is taken out. The residue's worst shift is shown."
    )
    grid = Grid(["residue", "gap", "atom", "measured", "predicted"], lines)
    return Section("examples", "The residues that disagree most", [Text(text), grid])


def left_out(subject: Subject) -> Section | None:
    """The shifts and the files that could not be used."""
    unmatched, skipped = subject.model.unmatched, subject.model.skipped
    if not len(unmatched) and not skipped:
        return None
    counts = {"measured shift": len(unmatched), "file": len(skipped)}
    finding = f"Left out: {words.joined(words.count(n, what) for what, n in counts.items() if n)}."
    reasons = unmatched["reason"].value_counts()[:_MOST_LISTED].items()
    lines = [[words.short(str(why), 200), f"{n:,}"] for why, n in reasons]
    grid = Grid(["reason", "shifts"], lines) if lines else None
    faults = list(skipped.values())[:_MOST_LISTED] if subject.rows else []
    cautions = [Text(words.short(fault, 400), "caution") for fault in faults]
    return Section("left-out", "What was left out", [Text(finding), grid, *cautions], finding)
