"""How far a structure can be trusted. A predicted one has its pLDDT where B factors would be."""

import re

import numpy as np
import pandas as pd

from nearwise._utils.messages import listing, warn
from nearwise._utils.types import Array
from nearwise.shifts._chemistry import GAMMA
from nearwise.shifts._structure import Structure, residue_names

LOW, CONFIDENT = 50.0, 70.0  # AlphaFold's own bounds
_MOST_BARE = 0.3

# How far shifts stray from the mean of their residue type in folded proteins, in ppm.
_SPREADS = {"H": 0.73, "HA": 0.51, "N": 4.3, "CA": 2.2, "CB": 2.0, "C": 1.85}
_SPREADS |= {"methyl H": 0.3, "side H": 0.3, "methyl C": 1.3, "side C": 1.3}

_PROGRAMS = r"alphafold|colabfold|esmfold|openfold|plddt"
_DECLARED = re.compile(
    rf"^(?:_ma_qa_metric|(?:HEADER|TITLE|REMARK|_struct\.title).*(?:{_PROGRAMS}))", re.I | re.M
)
_EXPERIMENT = re.compile(
    r"^(?:EXPDTA|_exptl\.method)\s.*(?:DIFFRACTION|NMR|MICROSCOPY|CRYSTALLOGRAPHY)", re.I | re.M
)


def origin_of(text: str) -> str:
    """What the file says of itself: "experiment", "prediction" or ""."""
    header = text[:2_000_000]
    if _EXPERIMENT.search(header):
        return "experiment"
    return "prediction" if _DECLARED.search(header) else ""


def plddt(b_factors: Array, owner: Array, origin: str, has_cell: bool) -> Array:
    """(n_residues,): from 0 to 100, or NaN if the B factors are not a prediction's confidence.

    Many programs write no header. Their files have no cell, and one high value for each residue.
    """
    values = pd.Series(b_factors).groupby(owner)
    mean, even = values.mean().to_numpy(), (values.max() == values.min()).all()
    if origin == "prediction" and 0 < mean.max() <= 1:
        return 100 * mean
    undeclared = not origin and not has_cell and even and np.ptp(mean) > 0 and np.median(mean) > 25
    if (origin == "prediction" or undeclared) and mean.min() >= 0 and 0 < mean.max() <= 100:
        return mean
    return np.full(len(mean), np.nan)


def widened(uncertainty: pd.Series, confidence: pd.Series, nucleus: pd.Series) -> pd.Series:
    """Where a structure says nothing, a shift is known no better than by its residue's type."""
    doubt = np.nan_to_num((CONFIDENT - confidence) / (CONFIDENT - LOW)).clip(0, 1)
    return np.hypot(uncertainty, doubt * nucleus.map(_SPREADS))


def warn_if_unreliable(structure: Structure, rows: Array) -> None:
    """Side chains cause much of a shift, so a model without them misleads. So does a low pLDDT."""
    long = rows[~np.isin(structure.parent[rows], ("GLY", "ALA"))]
    bare = int(np.isnan(structure.atom(*GAMMA)[long, 0]).sum())
    if bare > _MOST_BARE * len(long):
        warn(
            f"{structure.source}: {bare} residues have no side chain, so the errors will exceed "
            "the stated uncertainties. Build the side chains first."
        )
    residues = structure.residues.iloc[rows]
    if len(unsure := residues[residues["plddt"] < CONFIDENT]):
        warn(
            f"{structure.source} is a predicted structure with a pLDDT under {CONFIDENT:.0f} in "
            f"{len(unsure)} residue(s), and under {LOW:.0f} in {(unsure['plddt'] < LOW).sum()}: "
            f"{listing(residue_names(unsure), 8)}. Their shifts have wider uncertainties."
        )
