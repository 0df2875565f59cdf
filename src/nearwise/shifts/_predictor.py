"""The estimator: structures in, backbone shifts out."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from nearwise._utils.checks import check_count, draw_seeds, make_rng
from nearwise._utils.messages import listing, progress, warn
from nearwise._utils.schema import stored
from nearwise._utils.state import fresh_fit
from nearwise._utils.types import Array, Seed
from nearwise.shifts._chemistry import ATOMS, NUCLEI
from nearwise.shifts._conformers import Conformers
from nearwise.shifts._evaluation import Evaluation, compare, evaluation_of
from nearwise.shifts._measured import Shifts
from nearwise.shifts._nucleus import LEAST_CASES, GlycineSplitting, NucleusShifts, fit_cases
from nearwise.shifts._pairing import Structures, matched_proteins, report_unmatched, structure_paths
from nearwise.shifts._structure import Structure, residue_names
from nearwise.shifts._structure_files import read_models
from nearwise.shifts._terms import VERSION
from nearwise.shifts._text import Skipped
from nearwise.shifts._training import TrainingProteins

_PLACE = ["protein_id", "chain", "res_num", "res_name"]
_LACKING = {"H": "PRO", "CB": "GLY"}


@stored("ShiftPredictor")
class ShiftPredictor(BaseEstimator):
    """Predicts the shifts of H, HA, N, CA, CB and C from a structure, with a metric for each.

    ``structures`` is everywhere a PDB or mmCIF file (plain or gzipped), a folder of them, or a list
    of either. A file's ``protein_id`` is its name without the ending. A faulty file among several
    gets a warning, and the rest go on.

    Parameters
    ----------
    metric : learner, optional
        Cloned and fitted for each nucleus. By default ``AutoMetric``.
    random_state : int, optional
    n_jobs : int, optional

    Attributes
    ----------
    n_shifts_ : dict
        The number of training shifts of each nucleus that can be predicted.
    unmatched_ : DataFrame
        The measured shifts that were left out, each with its reason.
    skipped_ : dict
        The files that could not be used, each with its reason.

    Examples
    --------
    A made-up helix of alanines stands in for a folder of proteins:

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
    >>> predicted = model.predict("helix.pdb")
    >>> len(predicted), round(predicted["shift_ppm"].mean())
    (30, 55)
    """

    n_shifts_: Annotated[dict[str, int], "n_shifts"]
    skipped_: Annotated[dict[str, str], "skipped"]
    _nuclei: Annotated[dict[str, NucleusShifts], "nuclei"]
    _splitting: Annotated[GlycineSplitting, "splitting"]
    _version: Annotated[int, "version"]  # of the terms that describe a residue
    _residues: Annotated[dict[str, Array], "residues"]
    _unmatched: Annotated[dict[str, Array], "unmatched"]

    def __init__(
        self, metric: Any = None, *, random_state: Seed = None, n_jobs: int | None = None
    ) -> None:
        self.metric = metric
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fresh_fit
    def fit(self, structures: Structures, shifts: Shifts, *, conformer: int | None = None) -> Self:
        """Learn from structures and their measured shifts, which are matched by sequence.

        Parameters
        ----------
        structures : path or list of paths
        shifts : path or DataFrame
            A table, as for ``read_shifts``; an NMR-STAR file; or a folder of NMR-STAR files.
        conformer : int, optional
            The number of the one model to use of each file. By default up to five are averaged.

        Returns
        -------
        self
        """
        skipped = Skipped()
        training = TrainingProteins.read(structures, shifts, conformer, skipped)
        prepared = {}
        for nucleus in NUCLEI:
            cases = training.cases(nucleus)
            if len(cases.shift) >= LEAST_CASES and np.ptp(cases.shift):
                progress(f"Fitting the contributions to {len(cases.shift):,} shifts of {nucleus}")
                prepared[nucleus] = (
                    cases,
                    *fit_cases(training.ensemble, cases, nucleus, self.n_jobs),
                )
        if not prepared:
            raise ValueError(f"No nucleus has {LEAST_CASES} matched shifts. Give more proteins.")
        if absent := [nucleus for nucleus in NUCLEI if nucleus not in prepared]:
            warn(f"Under {LEAST_CASES} shifts of {listing(absent)}: they will not be predicted.")
        splitting = GlycineSplitting.fit(training.ensemble, training.cases("HA"), self.n_jobs)
        residues = _packed(training.ensemble.residues[[*_PLACE, "ins_code"]])
        unmatched = _packed(training.unmatched)
        del training  # the metrics need its memory, and not its measurements
        seeds, nuclei = draw_seeds(make_rng(self.random_state), len(NUCLEI)), {}
        for nucleus, seed in zip(NUCLEI, seeds, strict=True):
            if nucleus in prepared:
                progress(f"Learning the metric of {nucleus}")
                settings = {"metric": self.metric, "random_state": seed, "n_jobs": self.n_jobs}
                nuclei[nucleus] = NucleusShifts.fit(nucleus, *prepared.pop(nucleus), **settings)
        self._nuclei, self._splitting, self._version = nuclei, splitting, VERSION
        self._residues, self._unmatched = residues, unmatched
        self.n_shifts_ = {nucleus: len(fitted.shift) for nucleus, fitted in nuclei.items()}
        self.skipped_ = dict(skipped)
        return self

    @property
    def unmatched_(self) -> pd.DataFrame:
        """The measured shifts that ``fit`` left out: a row for each, with its reason."""
        return pd.DataFrame(self._unmatched)

    def predict(
        self, structures: Structures, *, chain: str | None = None, conformer: int | None = None
    ) -> pd.DataFrame:
        """Predict every protein chain or the one named, averaged over a file's models or in one.

        Parameters
        ----------
        structures : path or list of paths
        chain : str, optional
            By default every protein chain.
        conformer : int, optional
            The number of the one model to use of each file. By default they are averaged.

        Returns
        -------
        DataFrame of shape (n_shifts, 8)
            protein_id, chain, res_num, res_name, atom, shift_ppm, uncertainty_ppm and ins_code.
            About 68% of measured shifts lie within the uncertainty. ``attrs["skipped"]`` has the
            files that could not be used.
        """
        return self._each(self._predicted, structures, chain, conformer)

    def neighbors(
        self,
        structures: Structures,
        n_neighbors: int = 5,
        *,
        chain: str | None = None,
        conformer: int | None = None,
    ) -> pd.DataFrame:
        """For each shift, the training residues of its type that are nearest under its metric.

        Parameters
        ----------
        structures : path or list of paths
        n_neighbors : int, default=5
        chain : str, optional
            By default every protein chain.
        conformer : int, optional
            The number of the one model to use of each file. By default they are averaged.

        Returns
        -------
        DataFrame with up to n_shifts × n_neighbors rows
            protein_id, chain, res_num, res_name, atom, ins_code, rank and distance, then the
            neighbour's own protein_id, chain, res_num, ins_code and measured shift_ppm, each after
            ``neighbor_``. Glycine's two α hydrogens count as one HA, at their mean.
        """
        check_count("n_neighbors", n_neighbors)
        return self._each(lambda one: self._similar(one, n_neighbors), structures, chain, conformer)

    def evaluate(
        self,
        structures: Structures,
        shifts: Shifts,
        *,
        chain: str | None = None,
        conformer: int | None = None,
    ) -> Evaluation:
        """Compare predictions with measured shifts, which are given and matched as for ``fit``.

        Parameters
        ----------
        structures : path or list of paths
        shifts : path or DataFrame
        chain : str, optional
            By default every protein chain.
        conformer : int, optional
            The number of the one model to use of each file. By default they are averaged.

        Returns
        -------
        Evaluation
        """
        self._check()
        skipped, compared, unmatched = Skipped(), [], []
        for protein in matched_proteins(structures, shifts, chain, conformer, skipped):
            chains = list(protein.shifts["chain"].unique())
            predicted = self._predicted(_ensemble(protein.name, protein.models, chains))
            pairs, unpredicted = compare(protein.shifts.assign(protein_id=protein.name), predicted)
            compared.append(pairs)
            unmatched.append(pd.concat([protein.unmatched, unpredicted]))
        left_out, table = report_unmatched(unmatched), pd.concat(compared, ignore_index=True)
        if table.empty:
            raise ValueError(
                f"No measured shift is of a nucleus in the model: {listing(self._nuclei)}."
            )
        spreads = {nucleus: fitted.offset_spread for nucleus, fitted in self._nuclei.items()}
        return evaluation_of(table, spreads, left_out, dict(skipped))

    def _check(self) -> None:
        check_is_fitted(self)
        if self._version != VERSION:
            raise ValueError("This model has the features of another release. Fit it again.")

    def _each(
        self,
        answer: Callable[[Conformers], pd.DataFrame],
        structures: Structures,
        chain: str | None,
        conformer: int | None,
    ) -> pd.DataFrame:
        self._check()
        skipped, tables = Skipped(), []
        for name, path in structure_paths(structures).items():
            with skipped.on_error(path):
                models = list(read_models(path, conformer))
                ensemble = _ensemble(name, models, None if chain is None else [chain])
                self._name_unpredicted(ensemble, str(path))
                tables.append(answer(ensemble))
        skipped.require(tables)
        table = pd.concat(tables, ignore_index=True)
        table.attrs["skipped"] = dict(skipped)
        return table

    def _name_unpredicted(self, ensemble: Conformers, source: str) -> None:
        residues = ensemble.residues
        if next(self._predictable(ensemble), None) is None:
            raise ValueError(f"{source} has no residue that can be predicted.")
        for fault, rows in residues[residues["fault"] != ""].groupby("fault"):
            warn(f"{source}: not predicted, {fault}: {listing(residue_names(rows), 30)}.")
        for nucleus, fitted in self._nuclei.items():
            rows = residues[_has(residues, nucleus) & np.isnan(fitted.means[residues["kind"]])]
            if len(rows):
                warn(
                    f"{source}: {nucleus} not predicted, as no training residue of the type has "
                    f"one: {listing(residue_names(rows), 30)}."
                )

    def _predictable(self, ensemble: Conformers) -> Iterator[tuple[NucleusShifts, Array]]:
        residues = ensemble.residues
        for nucleus, fitted in self._nuclei.items():
            able = _has(residues, nucleus) & np.isfinite(fitted.means[residues["kind"]])
            if able.any():
                yield fitted, np.flatnonzero(able)

    def _predicted(self, ensemble: Conformers) -> pd.DataFrame:
        parts = [ensemble.residues[:0].assign(atom="", shift_ppm=0.0, uncertainty_ppm=0.0)]
        for fitted, residues in self._predictable(ensemble):
            shift, uncertainty = fitted.predict(ensemble, residues)
            rows = ensemble.residues.iloc[residues]
            rows = rows.assign(atom=fitted.nucleus, shift_ppm=shift, uncertainty_ppm=uncertainty)
            parts += self._with_glycines_split(ensemble, rows) if fitted.nucleus == "HA" else [rows]
        table = _in_order(pd.concat(parts))
        return table[[*_PLACE, "atom", "shift_ppm", "uncertainty_ppm", "ins_code"]]

    def _with_glycines_split(self, ensemble: Conformers, rows: pd.DataFrame) -> list[pd.DataFrame]:
        glycines = rows[rows["res_name"] == "GLY"]
        half = self._splitting.predict(ensemble, glycines.index.to_numpy()) / 2
        wider = np.hypot(glycines["uncertainty_ppm"], self._splitting.error / 2)
        pair = (
            glycines.assign(
                atom=atom, shift_ppm=glycines["shift_ppm"] + step, uncertainty_ppm=wider
            )
            for atom, step in (("HA2", half), ("HA3", -half))
        )
        return [rows.drop(glycines.index), *pair]

    def _similar(self, ensemble: Conformers, count: int) -> pd.DataFrame:
        parts = []
        for fitted, residues in self._predictable(ensemble):
            found = fitted.similar(ensemble, residues, count)
            cases = found["case"].to_numpy()
            theirs = {name: cells[fitted.residue[cases]] for name, cells in self._residues.items()}
            del theirs["res_name"]
            rows = ensemble.residues.iloc[found["residue"]].assign(atom=fitted.nucleus)
            parts.append(
                rows[[*_PLACE, "atom", "ins_code"]].assign(
                    rank=found["rank"].to_numpy(),
                    distance=found["distance"].to_numpy(),
                    **{f"neighbor_{name}": cells for name, cells in theirs.items()},
                    neighbor_shift_ppm=fitted.shift[cases],
                )
            )
        return _in_order(pd.concat(parts))


def _ensemble(name: str, models: list[Structure], chains: list[str] | None) -> Conformers:
    chains = chains or models[0].chains()
    models[0].warn_if_bare(np.concatenate([models[0].rows(chain) for chain in chains]))
    return Conformers.joined([Conformers.of_chain(name, models, chain) for chain in chains])


def _has(residues: pd.DataFrame, nucleus: str) -> pd.Series:
    return (residues["fault"] == "") & (residues["res_name"] != _LACKING.get(nucleus, ""))


def _in_order(table: pd.DataFrame) -> pd.DataFrame:
    """By residue, which is the index, then by atom."""
    order = np.lexsort([pd.Index(ATOMS).get_indexer(table["atom"]), table.index])
    return table.iloc[order].reset_index(drop=True)


def _packed(table: pd.DataFrame) -> dict[str, Array]:
    """A table as arrays, which a model file can hold."""
    numbers = table.select_dtypes("number")
    return {name: table[name].to_numpy(None if name in numbers else str) for name in table}
