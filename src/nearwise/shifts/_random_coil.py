"""Secondary shifts: how far a residue's shifts lie from those of a chain with no structure."""

import pandas as pd

# Wishart, Bigam, Holm, Hodges and Sykes, J. Biomol. NMR 5, 67 (1995), in ppm.
_ATOMS = ("HA", "CA", "CB", "C")
_COIL = {
    "ALA": (4.32, 52.5, 19.1, 177.8),
    "ARG": (4.34, 56.0, 30.9, 176.3),
    "ASN": (4.74, 53.1, 38.9, 175.2),
    "ASP": (4.64, 54.2, 41.1, 176.3),
    "CYS": (4.55, 58.2, 28.0, 174.6),
    "cystine": (4.71, 55.4, 41.1, 174.6),
    "GLN": (4.34, 55.7, 29.4, 176.0),
    "GLU": (4.35, 56.6, 29.9, 176.6),
    "GLY": (3.96, 45.1, None, 174.9),
    "HIS": (4.73, 55.0, 29.0, 174.1),
    "ILE": (4.17, 61.1, 38.8, 176.4),
    "LEU": (4.34, 55.1, 42.4, 177.6),
    "LYS": (4.32, 56.2, 33.1, 176.6),
    "MET": (4.48, 55.4, 32.9, 176.3),
    "PHE": (4.62, 57.7, 39.6, 175.8),
    "PRO": (4.42, 63.3, 32.1, 177.3),
    "SER": (4.47, 58.3, 63.8, 174.6),
    "THR": (4.35, 61.8, 69.8, 174.7),
    "TRP": (4.66, 57.5, 29.6, 176.1),
    "TYR": (4.55, 57.9, 38.8, 175.9),
    "VAL": (4.12, 62.2, 32.9, 176.3),
}
_OXIDISED = 35.0  # ppm: above this, a cysteine's CB is in a disulphide


def coil_shifts(shifts: pd.DataFrame) -> pd.Series:
    """For each row of ``Evaluation.shifts`` its shift in a random coil, or NaN."""
    residue = [shifts[name] for name in ("protein_id", "chain", "res_num", "ins_code")]
    beta = shifts["measured_ppm"].where(shifts["atom"] == "CB").groupby(residue).transform("max")
    names = shifts["res_name"].mask((shifts["res_name"] == "CYS") & (beta > _OXIDISED), "cystine")
    table = pd.DataFrame(_COIL, _ATOMS, dtype=float).unstack()
    wanted = pd.MultiIndex.from_arrays([names, shifts["atom"]])
    return pd.Series(table.reindex(wanted).to_numpy(), shifts.index)
