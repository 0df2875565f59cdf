"""Predicted against measured shifts: errors, referencing offsets and doubtful assignments."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from nearwise._utils.messages import import_extra
from nearwise.shifts._measured import Shifts, gather
from nearwise.shifts._side_atoms import ALL_NUCLEI, PAIR, nucleus_of, side_number
from nearwise.shifts._structure import LABELS
from nearwise.shifts._text import Skipped

_RESIDUE = ["protein_id", *LABELS]
_PPM = ["measured_ppm", "predicted_ppm", "uncertainty_ppm"]
_MEDIAN_ERROR = 1.2533  # a median's standard error over a mean's
_LEAST_FOR_OFFSET = 10  # shifts: of fewer, the median would swallow a real disagreement
_LIKE_SIDE_CHAINS = {"H": ["HA"], "C": ["CA", "CB"], "N": ["N"]}
_SIGNIFICANT = 3.0  # standard errors


@dataclass(frozen=True)
class Evaluation:
    """What ``ShiftPredictor.evaluate`` found. A glycine counts once under HA, by its mean.

    Side chains count as four nuclei: methyl H, methyl C, and side H and side C for the others. The
    two shifts of a pair, such as a CH2's hydrogens, are compared in order of size; one that is
    measured alone, with the mean of the two predictions.

    Each parameter is an attribute.

    Parameters
    ----------
    scores : DataFrame
        A row for each nucleus, pooled over the proteins: nucleus, n_shifts, rmse_ppm, offset_ppm
        (the median of measured minus predicted) and corrected_rmse_ppm (after each protein's
        offset is taken out).
    offsets : DataFrame
        A row for each protein and nucleus with ten shifts or more: protein_id, nucleus, n_shifts,
        rmse_ppm, offset_ppm, offset_error_ppm, and misreferenced: whether the offset is over three
        times its error. Subtract the offset from the measured shifts to correct them.
    shifts : DataFrame
        A row for each shift: its residue, atom, measured_ppm, predicted_ppm, uncertainty_ppm,
        error_ppm (measured minus predicted), z (the error less the offset, in uncertainties)
        and nucleus.
    unmatched : DataFrame
        The measured shifts that were left out, each with its reason.
    skipped : dict
        The files that could not be used, each with its reason.
    lists : dict, optional
        For each protein_id of the measured shifts, that of its structure.

    Examples
    --------
    A made-up helix of alanines, with one wrong assignment:

    >>> import numpy as np
    >>> import pandas as pd
    >>> from nearwise.shifts import ShiftPredictor
    >>> atoms = {"N": (1.57, -27, -0.9), "CA": (2.29, 0, 0), "C": (1.67, 27, 1.1)}
    >>> atoms |= {"O": (1.93, 21, 2.3), "CB": (3.33, 18, -0.8)}  # radius, angle and rise
    >>> with open("helix.pdb", "w") as file:
    ...     for n in range(1, 31):
    ...         for atom, (radius, angle, rise) in atoms.items():
    ...             at = radius * np.exp(1j * np.radians(angle + 100 * n))
    ...             xyz = f"{at.real:8.3f}{at.imag:8.3f}{rise + 1.5 * n:8.3f}"
    ...             print(f"ATOM      1  {atom:3} ALA A{n:4}    {xyz}  1.00  0.00", file=file)
    ...     print("END", file=file)
    >>> measured = pd.DataFrame({"res_num": range(1, 31), "res_name": "ALA", "atom": "CA"})
    >>> measured["shift_ppm"] = np.random.default_rng(0).normal(55, 0.2, 30)
    >>> model = ShiftPredictor(random_state=0).fit("helix.pdb", measured)
    >>> measured.loc[measured["res_num"] == 12, "shift_ppm"] = 50
    >>> evaluation = model.evaluate("helix.pdb", measured)
    >>> evaluation.worst_residues(1)["res_num"].tolist()
    [12]
    """

    scores: pd.DataFrame
    offsets: pd.DataFrame
    shifts: pd.DataFrame
    unmatched: pd.DataFrame
    skipped: dict[str, str]
    lists: dict[str, str] = field(default_factory=dict, kw_only=True)

    def rereferenced(self, shifts: Shifts) -> pd.DataFrame:
        """The measured shifts, without their referencing offsets.

        If a nucleus is ``misreferenced``, each nucleus of that element in the protein has its own
        offset taken out. Side chains take the mean offset of HA, of CA and CB, or of N, unless they
        were evaluated.

        Parameters
        ----------
        shifts : path or DataFrame
            Those that were evaluated.

        Returns
        -------
        DataFrame with a row for each shift
            Every shift as ``read_shifts(side_chains=True)`` gives it, in its own numbering, and the
            ``correction_ppm`` that was added.
        """
        table = gather(shifts, Skipped(), side_chains=True)[0]
        protein = table["protein_id"].map(self.lists).fillna(table["protein_id"])
        nucleus, element = nucleus_of(table), table["atom"].str[0]
        correction = pd.Series(0.0, table.index)
        for (name, symbol), rows in self.offsets.groupby(
            ["protein_id", self.offsets["nucleus"].map(lambda own: own.split()[-1][0])]
        ):
            if rows["misreferenced"].any():
                offsets = rows.set_index("nucleus")["offset_ppm"]
                other = np.nan_to_num(offsets.reindex(_LIKE_SIDE_CHAINS[symbol]).mean())
                own = (protein == name) & (element == symbol)
                correction[own] = -nucleus[own].map(offsets).fillna(other)
        return table.assign(shift_ppm=table["shift_ppm"] + correction, correction_ppm=correction)

    def worst_residues(self, n_residues: int = 10) -> pd.DataFrame:
        """The residues that disagree most: candidates for a wrong assignment.

        ``disagreement`` is the root of the summed squares of a residue's z. The columns after it
        describe the residue's worst shift.

        Parameters
        ----------
        n_residues : int, default=10

        Returns
        -------
        DataFrame with up to n_residues rows
            The worst first.
        """
        shifts = self.shifts.assign(square=self.shifts["z"] ** 2)
        shifts["disagreement"] = shifts.groupby(_RESIDUE)["square"].transform("sum") ** 0.5
        worst = shifts.sort_values(["disagreement", "square"], ascending=False)
        worst = worst.drop_duplicates(_RESIDUE).head(n_residues).reset_index(drop=True)
        return worst[[*_RESIDUE, "disagreement", "atom", *_PPM, "z"]]

    def plot(self) -> Any:
        """Predicted against measured shifts, a panel to a nucleus.

        Returns
        -------
        matplotlib.figure.Figure
        """
        n_columns = min(3, len(self.scores))
        n_rows = -(-len(self.scores) // n_columns)
        figure = import_extra("matplotlib.figure", "shifts").Figure(
            figsize=(3.6 * n_columns, 3.7 * n_rows), layout="constrained"
        )
        for at, score in enumerate(self.scores.itertuples(), 1):
            rows = self.shifts[self.shifts["nucleus"] == score.nucleus]
            axes = figure.add_subplot(n_rows, n_columns, at, box_aspect=1)
            ends = rows[_PPM[:2]].min(axis=None), rows[_PPM[:2]].max(axis=None)
            axes.plot(ends, ends, color="0.6", linewidth=0.8, zorder=0)
            axes.scatter(
                rows["measured_ppm"],
                rows["predicted_ppm"],
                s=10,
                c=np.where(rows["z"].abs() > 4, "#d55e00", "#0072b2"),
                linewidths=0,
                alpha=0.7,
                rasterized=len(rows) > 2000,
            )
            far = rows[rows["z"].abs() > 4]
            for row in far.loc[far["z"].abs().nlargest(3).index].itertuples():
                label = f"{row.res_name.title()} {row.res_num}{row.ins_code}"
                place = row.measured_ppm, row.predicted_ppm
                axes.annotate(
                    label, place, (3, 3), textcoords="offset points", fontsize=8, parse_math=False
                )
            axes.set(xlabel="measured (ppm)", ylabel="predicted (ppm)")
            title = (
                f"{score.nucleus}: RMSE {score.rmse_ppm:.2f}, offset {score.offset_ppm:+.2f} ppm"
            )
            axes.set_title(title, fontsize=10)
        return figure


def compare(measured: pd.DataFrame, predicted: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Measured beside predicted shifts, and the measured ones that have no prediction."""
    number, keys, values = side_number(predicted), [*_RESIDUE, "pair"], _PPM[1:]
    predicted = predicted.rename(columns={"shift_ppm": "predicted_ppm"})
    predicted["pair"] = np.where(number < 0, predicted["atom"], PAIR[number].astype(str))
    both = measured.merge(predicted, on=[*_RESIDUE, "atom"], how="left")
    known = both["predicted_ppm"].notna()
    found = both[known].rename(columns={"shift_ppm": "measured_ppm"})
    # The larger shift of a pair of atoms gets the larger prediction, and a lone one their mean.
    in_order = found.sort_values([*keys, "measured_ppm"]).index
    found.loc[in_order, values] = found.sort_values([*keys, "predicted_ppm"])[values].to_numpy()
    alone = found[keys].drop_duplicates(keep=False)
    found.update(alone.join(predicted.groupby(keys)[values].mean(), on=keys)[values])
    found["atom"] = found["atom"].replace({"HA2": "HA", "HA3": "HA"})
    found = found.groupby([*_RESIDUE, "atom"], sort=False)[_PPM].mean().reset_index()
    return found, both.loc[~known, measured.columns].assign(reason="not predicted")


def evaluation_of(
    shifts: pd.DataFrame,
    spreads: dict[str, float],
    unmatched: pd.DataFrame,
    skipped: dict[str, str],
    lists: dict[str, str],
) -> Evaluation:
    """``spreads`` is how far a well-referenced protein's offset strays, by the nucleus's model."""
    error = shifts["measured_ppm"] - shifts["predicted_ppm"]
    nucleus = pd.Series(pd.Categorical(nucleus_of(shifts), ALL_NUCLEI), name="nucleus")
    own = error.groupby([shifts["protein_id"], nucleus], observed=True)
    enough = own.transform("size") >= _LEAST_FOR_OFFSET
    corrected = error - own.transform("median").where(enough, 0)

    def summary(keys: list[pd.Series]) -> pd.DataFrame:
        errors = error.groupby(keys, observed=True)
        columns = {
            "n_shifts": errors.size(),
            "rmse_ppm": (error**2).groupby(keys, observed=True).mean() ** 0.5,
            "offset_ppm": errors.median(),
            "corrected_rmse_ppm": (corrected**2).groupby(keys, observed=True).mean() ** 0.5,
        }
        return pd.DataFrame(columns).reset_index().astype({"nucleus": str})

    offsets = summary([shifts["protein_id"], nucleus])
    sampling = _MEDIAN_ERROR * offsets.pop("corrected_rmse_ppm") / offsets["n_shifts"] ** 0.5
    models = offsets["nucleus"].str.replace("methyl", "side")
    offsets["offset_error_ppm"] = np.hypot(sampling, models.map(spreads))
    offsets["misreferenced"] = (
        offsets["offset_ppm"].abs() > _SIGNIFICANT * offsets["offset_error_ppm"]
    )
    return Evaluation(
        summary([nucleus]),
        offsets[offsets["n_shifts"] >= _LEAST_FOR_OFFSET].reset_index(drop=True),
        shifts.assign(
            error_ppm=error, z=corrected / shifts["uncertainty_ppm"], nucleus=nucleus.astype(str)
        ),
        unmatched,
        skipped,
        lists=lists,
    )
