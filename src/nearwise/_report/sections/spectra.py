"""What a spectroscopist looks at first: secondary shifts along the chain, and the HSQC."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from nearwise._report import words
from nearwise._report.blocks import Block, Chart, Curve, Figures, Section, Text
from nearwise._report.subject import Subject
from nearwise.shifts._random_coil import coil_shifts

_MOST_CHAINS = 3
_BOTH = ["predicted_ppm", "measured_ppm"]
_KEY = ["predicted", "measured"]


def secondary_shifts(subject: Subject) -> Section | None:
    """Each shift less its value in a random coil, by residue number."""
    text = (
        "Each shift less that of its amino acid in a random coil (Wishart and others, 1995, with "
        "no correction for neighbours). In a helix CA and C lie above zero, and CB and HA below. "
        "In a strand it is the reverse. The band is the prediction's uncertainty."
    )
    return _section(subject, "secondary", "Secondary shifts along the sequence", text, _along)


def hsqc(subject: Subject) -> Section | None:
    """The amides' peaks, as a spectrum shows them."""
    text = (
        "The backbone amides with both shifts measured. In the third chart a line joins each "
        "residue's predicted peak to its measured one. No offset is taken out."
    )
    return _section(subject, "hsqc", "The ¹H-¹⁵N HSQC", text, _peaks)


def _section(
    subject: Subject,
    anchor: str,
    title: str,
    text: str,
    charts_of: Callable[[pd.DataFrame], list[Chart]],
) -> Section | None:
    shifts, blocks = subject.model.shifts, list[Block]()
    chains = sorted(shifts.groupby(["protein_id", "chain"]), key=lambda own: -len(own[1]))
    for (protein, chain), rows in chains[:_MOST_CHAINS]:
        if charts := charts_of(rows):
            name = words.short(f"{protein}, chain {chain}" if chain else protein)
            blocks += [Text(name, "heading"), Figures(charts, _KEY)]
    if not blocks:
        return None
    if not subject.rows:
        return Section(anchor, title, [Text("Left out, as it would show single residues.")])
    if len(chains) > _MOST_CHAINS:
        text += f" Of {len(chains):,} chains, the {_MOST_CHAINS} with the most shifts are shown."
    return Section(anchor, title, [Text(text), *blocks])


def _along(rows: pd.DataFrame) -> list[Chart]:
    secondary = rows.assign(**rows[_BOTH].sub(coil_shifts(rows), axis=0)).dropna(subset=_BOTH)
    charts = []
    for atom in ("CA", "CB", "C", "HA"):
        if len(own := secondary[secondary["atom"] == atom].sort_values("res_num")):
            x, y, measured, error = own[["res_num", *_BOTH, "uncertainty_ppm"]].to_numpy(float).T
            curve = np.column_stack([x, y, y - error, y + error])
            charts.append(
                Chart(
                    atom,
                    ("residue", "secondary shift (ppm)"),
                    np.column_stack([x, measured]),
                    np.ones(len(x), int),
                    curves=[Curve(np.insert(curve, np.flatnonzero(np.diff(x) > 3) + 1, np.nan, 0))],
                    guide=np.array([[x[0], 0], [x[-1], 0]]),
                    size=3,
                )
            )
    return charts


def _peaks(rows: pd.DataFrame) -> list[Chart]:
    h, n = (rows[rows["atom"] == atom] for atom in ("H", "N"))
    amides = h.merge(n, on=["res_num", "ins_code"])
    if amides.empty:
        return []
    predicted, measured = (amides[[f"{name}_x", f"{name}_y"]].to_numpy() for name in _BOTH)
    both, kinds = np.vstack([predicted, measured]), np.repeat([0, 1], len(amides))
    view = np.array([both.max(axis=0) + np.array([0.2, 1]), both.min(axis=0) - np.array([0.2, 1])])
    axes, links = ("¹H (ppm)", "¹⁵N (ppm)"), np.stack([predicted, measured], axis=1)
    return [
        Chart("predicted", axes, predicted, kinds[kinds == 0], view=view, size=3),
        Chart("measured", axes, measured, kinds[kinds == 1], view=view, size=3),
        Chart("both", axes, both, kinds, links=links, view=view, size=3),
    ]
