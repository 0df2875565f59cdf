"""Which columns count, and which act together."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from nearwise._metrics.influence import Embed, swap_effects
from nearwise._report import words
from nearwise._report.blocks import Bar, Bars, Block, Cell, Grid, Section, Text
from nearwise._report.subject import Subject
from nearwise._utils.blocks import dense
from nearwise._utils.types import Array

_MOST_BARS, _MOST_PAIRED, _MOST_PAIRS = 15, 8, 6
_LEAST_SHARE, _LEAST_STRENGTH, _STEADY = 0.02, 0.15, 0.6
_MOST_CELLS = 2**19


class Coupling(NamedTuple):
    """How changing two columns at once differs from changing each alone."""

    first: int
    second: int
    size: float  # the mean absolute difference, in squared distance
    strength: float  # that over the two columns' own effects: 0 if they act apart
    direction: float  # 1 if rises in both add up, -1 if they cancel, 0 if that varies or is moot


def couplings(embed: Embed, rows: Array, source: Array, columns: list[int]) -> list[Coupling]:
    """Each pair of these input columns, largest first.

    Under a matrix M the difference is 2 M[i, j] Δi Δj, so that a diagonal metric has none.
    """
    pairs, donors = list(combinations(range(len(columns)), 2)), np.roll(rows, 1, axis=0)
    sets = [np.array([at]) for at in columns] + [np.take(columns, pair) for pair in pairs]
    moved = swap_effects(embed, rows, donors, source, sets)
    rises = np.sign(donors - rows)[:, [np.argmax(source == at) for at in columns]]
    found = []
    for (i, j), both in zip(pairs, moved[:, len(columns) :].T, strict=True):
        apart = moved[:, i] + moved[:, j]
        if size := float(np.abs(extra := both - apart).mean()):
            direction = float(np.mean(extra * rises[:, i] * rises[:, j]) / size)
            strength = min(1.0, size / (apart.mean() or size))
            found.append(Coupling(columns[i], columns[j], size, strength, direction))
    return sorted(found, key=lambda coupling: -coupling.size)


def shares(subject: Subject) -> tuple[Bars, str]:
    """The columns' importances as bars, and the leading ones in words."""
    ranked = list(subject.importances.items())
    bars = [Bar(words.cell(name), share, f"{share:.0%}") for name, share in ranked[:_MOST_BARS]]
    if rest := ranked[_MOST_BARS:]:
        share = sum(share for _, share in rest)
        bars.append(Bar(f"the other {len(rest):,}, together", 0.0, f"{share:.0%}"))
    leading = [f"{words.quoted(name)} ({share:.0%})" for name, share in ranked[:3] if share >= 0.01]
    return Bars(bars), words.joined(leading) if leading else ""


def influence(subject: Subject) -> Section | None:
    """Each column's importance, and the pairs whose effects do not simply add."""
    if len(subject.importances) < 2 or not any(subject.importances.values()):
        return None
    bars, leading = shares(subject)
    moved = "a prediction moves" if subject.predicts else "a row moves under the metric"
    blocks: list[Block] = [
        Text(f"Each column's share in how far {moved} when that column takes another row's value."),
        bars,
        Text("Columns that act together", "heading"),
        *_together(subject),
        Text(
            "This describes the model, not causes. Columns that say the same thing share their "
            "importance, or one of them takes it all.",
            "aside",
        ),
    ]
    finding = f"What counts most is {leading}." if leading else "No one column stands out."
    return Section("influence", "Which columns count", blocks, finding)


def _together(subject: Subject) -> list[Block]:
    encoder = subject.encoder
    names = [n for n in subject.strongest(_MOST_PAIRED) if subject.importances[n] >= _LEAST_SHARE]
    found = []
    if len(names) > 1:
        count = int(np.clip(_MOST_CELLS // len(encoder.names), 16, 200))
        rows = dense(subject.encoded(subject.sample(count)))
        columns = [encoder.columns.index(name) for name in names]
        found = couplings(subject.embed, rows, encoder.source, columns)
    lines: list[list[Cell]] = []
    for one in [one for one in found if one.strength >= _LEAST_STRENGTH][:_MOST_PAIRS]:
        both = [encoder.columns[at] for at in (one.first, one.second)]
        ordered = all(encoder.column_types[name] in ("number", "date") for name in both)
        how = "what one does depends on the other"
        if ordered and one.direction > _STEADY:
            how = "rises in the two add up"
        elif ordered and one.direction < -_STEADY:
            how = "a rise in one offsets a rise in the other"
        lines.append([words.joined(map(words.quoted, both)), how, f"{one.strength:.0%}"])
    if not lines:
        return [Text("No two of the leading columns clearly act together.")]
    return [
        Text(
            "Changing both of these columns moves a row more, or less, than changing each alone "
            "would suggest. The strength is by how much."
        ),
        Grid(["columns", "how", "strength"], lines, figures=False),
    ]
