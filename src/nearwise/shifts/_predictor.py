"""The estimator: structures in, shifts out."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib.resources import as_file, files
from pathlib import Path
from typing import Annotated, Any, Self

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from nearwise._io.atomic import PathLike
from nearwise._io.model_file import load
from nearwise._prediction.regressor import MetricRegressor
from nearwise._utils.checks import check_count, draw_seeds, make_rng
from nearwise._utils.messages import either, listing, progress, warn
from nearwise._utils.schema import stored
from nearwise._utils.state import fresh_fit
from nearwise._utils.types import Array, Seed
from nearwise.shifts._answers import PLACE, ShiftModels
from nearwise.shifts._backbone import BackboneNucleus, fit_backbone
from nearwise.shifts._chemistry import NUCLEI
from nearwise.shifts._evaluation import Evaluation, compare, evaluation_of
from nearwise.shifts._homologues import Sequences
from nearwise.shifts._measured import Shifts
from nearwise.shifts._nucleus import GlycineSplitting, NucleusShifts
from nearwise.shifts._pairing import Structures, matched_proteins, report_unmatched, structure_paths
from nearwise.shifts._side_chains import SideChainShifts
from nearwise.shifts._structure import Structure
from nearwise.shifts._structure_files import read_models
from nearwise.shifts._text import Skipped
from nearwise.shifts._training import LEAST_CASES, TrainingProteins, are_enough
from nearwise.shifts._trajectory import read_frames


@stored("ShiftPredictor")
class ShiftPredictor(BaseEstimator):
    """Predicts a protein's NMR shifts from its structure: the backbone's, and the side chains'.

    ``ShiftPredictor.pretrained()`` is ready to predict. ``structures`` is everywhere a PDB, mmCIF,
    GRO or PQR file (plain or gzipped), a folder of them, or a list of either. A file's
    ``protein_id`` is its name without the ending. A faulty file among several gets a warning, and
    the rest go on.

    Parameters
    ----------
    metric : learner, optional
        If given, each backbone nucleus is predicted from its similar residues alone, under a clone
        of this. By default an ensemble predicts, and its metric weighs the shifts of homologues.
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
    _nuclei: Annotated[dict[str, BackboneNucleus | NucleusShifts], "nuclei"]
    _splitting: Annotated[GlycineSplitting, "splitting"]
    _residues: Annotated[dict[str, Array], "residues"]
    _unmatched: Annotated[dict[str, Array], "unmatched"]
    _sides: Annotated[dict[str, SideChainShifts], "sides"]  # by element
    _sequences: Annotated[Sequences | None, "sequences"]  # of the possible homologues

    def __init__(
        self, metric: Any = None, *, random_state: Seed = None, n_jobs: int | None = None
    ) -> None:
        self.metric = metric
        self.random_state = random_state
        self.n_jobs = n_jobs

    @classmethod
    def pretrained(cls) -> "ShiftPredictor":
        """The model that comes with nearwise, of the backbone and the side chains.

        It was fitted on the 197 proteins of SHIFTX2's training set. It holds weights only, so it
        lists no similar residues and uses no homologue's shifts.

        Returns
        -------
        ShiftPredictor

        Examples
        --------
        >>> from nearwise.shifts import ShiftPredictor
        >>> list(ShiftPredictor.pretrained().n_shifts_)
        ['H', 'HA', 'N', 'CA', 'CB', 'C', 'methyl H', 'side H', 'methyl C', 'side C']
        """
        with as_file(files("nearwise.shifts") / "pretrained.nw") as path:
            model: ShiftPredictor = load(path)
        return model

    @fresh_fit
    def fit(
        self,
        structures: Structures,
        shifts: Shifts,
        *,
        conformer: int | None = None,
        side_chains: bool = False,
        weights_only: bool = False,
    ) -> Self:
        """Learn from structures and their measured shifts, which are matched by sequence.

        Parameters
        ----------
        structures : path or list of paths
        shifts : path or DataFrame
            A table or a file, as for ``read_shifts``; or a folder of NMR-STAR, NEF or TALOS files.
        conformer : int, optional
            The number of the one model to use of each file. By default up to five are averaged.
        side_chains : bool, default=False
            Whether to learn their ¹H and ¹³C too.
        weights_only : bool, default=False
            Whether to keep no training residue or shift. The model can then be shared without
            them, but lists no similar residues and uses no homologue's shifts.

        Returns
        -------
        self
        """
        if weights_only and self.metric is not None:
            metric, flag = either("metric=", "--method"), either("weights_only=", "--weights-only")
            raise ValueError(
                f"With {metric} the training residues make the prediction, so they must be kept. "
                f"Leave out that, or {flag}."
            )
        skipped, rng = Skipped(), make_rng(self.random_state)
        proteins = matched_proteins(structures, shifts, None, conformer, skipped, side_chains)
        training = TrainingProteins(proteins, side_chains)
        ensemble, self._sides, self._nuclei = training.ensemble, {}, {}
        measured = {nucleus: training.cases(nucleus) for nucleus in NUCLEI}
        measured = {name: cases for name, cases in measured.items() if are_enough(cases.shift)}
        self._sequences = None if weights_only else training.sequences
        links = self._sequences.links(self._sequences) if self._sequences else None
        seeds = dict(zip((*NUCLEI, "side"), draw_seeds(rng, len(NUCLEI) + 1), strict=True))
        if self.metric is not None:
            for name, cases in measured.items():
                progress(f"Learning the metric of {name} from {len(cases.shift):,} shifts")
                own = MetricRegressor(self.metric, random_state=seeds[name], n_jobs=self.n_jobs)
                self._nuclei[name] = NucleusShifts.fit(ensemble, cases, name, own)
        elif measured:
            self._nuclei |= fit_backbone(ensemble, measured, links, rng, self.n_jobs)
        self.n_shifts_ = {nucleus: len(cases.shift) for nucleus, cases in measured.items()}
        absent = [nucleus for nucleus in NUCLEI if nucleus not in measured]
        for element in "HC" * side_chains:
            table = training.shifts[training.shifts["model"] == f"side {element}"]
            progress(f"Fitting {len(table):,} shifts of the side chains' {element}")
            if fitted := SideChainShifts.fit(ensemble, table, links, seeds["side"], self.n_jobs):
                self._sides[element] = fitted
                self.n_shifts_ |= table.groupby("nucleus").size().to_dict()
            else:
                absent.append(f"side-chain {element}")
        if not self.n_shifts_:
            raise ValueError(f"No nucleus has {LEAST_CASES} matched shifts. Give more proteins.")
        if absent:
            warn(f"Under {LEAST_CASES} shifts of {listing(absent)}: they will not be predicted.")
        self._splitting = GlycineSplitting.fit(ensemble, training.glycine_gaps(), self.n_jobs)
        kept = slice(0 if weights_only else None)
        self._residues = _packed(ensemble.residues[[*PLACE, "ins_code"]][kept])
        self._unmatched = _packed(training.unmatched[kept])
        self.skipped_ = dict(skipped)
        return self

    @property
    def unmatched_(self) -> pd.DataFrame:
        """The measured shifts that ``fit`` left out: a row for each, with its reason."""
        return pd.DataFrame(self._unmatched)

    def predict(
        self,
        structures: Structures,
        *,
        chain: str | None = None,
        conformer: int | None = None,
        side_chains: bool = False,
        homologues: bool = True,
        trajectory: PathLike | None = None,
        stride: int = 1,
    ) -> pd.DataFrame:
        """Predict every protein chain or the one named, averaged over a file's models or frames.

        Parameters
        ----------
        structures : path or list of paths
        chain : str, optional
            By default every protein chain.
        conformer : int, optional
            The number of the one model to use of each file. By default they are averaged.
        side_chains : bool, default=False
            Whether to predict their ¹H and ¹³C too. A methyl's protons are one row.
        homologues : bool, default=True
            Whether to use the measured shifts of the training proteins that are relatives.
        trajectory : path, optional
            An XTC, TRR, DCD or NetCDF file with the atoms of the one structure, whose frames take
            the place of its models. They are read a few at a time.
        stride : int, default=1
            Use every so many frames of the trajectory.

        Returns
        -------
        DataFrame of shape (n_shifts, 8)
            protein_id, chain, res_num, res_name, atom, shift_ppm, uncertainty_ppm and ins_code.
            About 68% of measured shifts lie within the uncertainty. ``attrs["skipped"]`` has the
            files that could not be used.
        """
        answers = self._answers(chain, side_chains, homologues)
        read = _reader(structures, conformer, trajectory, stride)
        return _each(lambda name, path: answers.average(name, read(path)), structures)

    def predict_frames(
        self,
        structure: PathLike,
        *,
        chain: str | None = None,
        side_chains: bool = False,
        homologues: bool = True,
        trajectory: PathLike | None = None,
        stride: int = 1,
    ) -> Iterator[pd.DataFrame]:
        """Predict each model of one structure, or each frame of its trajectory, as it is read.

        Parameters
        ----------
        structure : path
        chain : str, optional
        side_chains : bool, default=False
        homologues : bool, default=True
        trajectory : path, optional
        stride : int, default=1
            These five are as for ``predict``.

        Returns
        -------
        iterator of DataFrame
            For each, ``frame`` and then the columns of ``predict``. Frames count from 1.
        """
        answers = self._answers(chain, side_chains, homologues)
        (name, path), *others = structure_paths(structure).items()
        if others:
            raise ValueError(f"{structure} holds several structures. For each frame, give one.")
        return answers.frames(name, _reader(path, None, trajectory, stride)(path))

    def neighbors(
        self,
        structures: Structures,
        n_neighbors: int = 5,
        *,
        chain: str | None = None,
        conformer: int | None = None,
    ) -> pd.DataFrame:
        """For each backbone shift, the nearest training residues of its type under its metric.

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
        answers, read = self._answers(chain, False, False), _reader(structures, conformer, None, 1)
        if not len(self._residues["res_num"]):
            fit = either("ShiftPredictor().fit(structures, shifts)", "nearwise shifts fit")
            raise ValueError(
                "This model holds no training residues: like the ready one, it has weights only. "
                f"Similar residues need a model of your own, from {fit}."
            )
        return _each(lambda name, path: answers.similar(name, read(path), n_neighbors), structures)

    def evaluate(
        self,
        structures: Structures,
        shifts: Shifts,
        *,
        chain: str | None = None,
        conformer: int | None = None,
        side_chains: bool = False,
        homologues: bool = True,
        trajectory: PathLike | None = None,
        stride: int = 1,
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
        side_chains : bool, default=False
            Whether to compare their ¹H and ¹³C too.
        homologues : bool, default=True
            As for ``predict``, but a training protein is never lent its own shifts.
        trajectory : path, optional
            As for ``predict``.
        stride : int, default=1

        Returns
        -------
        Evaluation
        """
        answers = replace(self._answers(chain, side_chains, homologues), is_test=True)
        read = _reader(structures, conformer, trajectory, stride)
        skipped, compared, unmatched, lists = Skipped(), [], [], dict[str, str]()
        for protein in matched_proteins(structures, shifts, chain, conformer, skipped, side_chains):
            models = read(Path(protein.models[0].source)) if trajectory else protein.models
            predicted = replace(answers, chains=protein.chains).average(protein.name, iter(models))
            pairs, unpredicted = compare(protein.shifts, predicted)
            compared.append(pairs)
            unmatched.append(pd.concat([protein.unmatched, unpredicted]))
            lists |= dict.fromkeys(protein.lists, protein.name)
        left_out, table = report_unmatched(unmatched), pd.concat(compared, ignore_index=True)
        if table.empty:
            raise ValueError(
                f"No measured shift is of a nucleus in the model: {listing(self.n_shifts_, 10)}."
            )
        fitted = self._nuclei | {f"side {element}": own for element, own in self._sides.items()}
        spreads = {name: own.offset_spread for name, own in fitted.items()}
        return evaluation_of(table, spreads, left_out, dict(skipped), lists)

    def _answers(self, chain: str | None, side_chains: bool, homologues: bool) -> ShiftModels:
        check_is_fitted(self)
        sides, flag = self._sides, either("side_chains=True", "--side-chains")
        if side_chains and not sides:
            raise ValueError(
                f"This model has no side chains. Fit it with {flag}, or use the ready one."
            )
        if not side_chains and not self._nuclei:
            raise ValueError(f"This model has side chains only. Give {flag}.")
        sides, chains = sides if side_chains else {}, [] if chain is None else [chain]
        lends = homologues and (side_chains or self.metric is None)
        sequences = self._sequences if lends else None
        return ShiftModels(self._nuclei, self._splitting, sides, self._residues, sequences, chains)


def _reader(
    structures: Structures, conformer: int | None, trajectory: PathLike | None, stride: int
) -> Callable[[Path], Iterator[Structure]]:
    """What gives a structure file's models, or the frames that go with it."""
    check_count("stride", stride)
    flag = either("trajectory=", "--trajectory")
    if trajectory is None:
        if stride > 1:
            raise ValueError(f"A stride is for the frames of {flag}. Give one, or leave it out.")
        return lambda path: read_models(path, conformer)
    if conformer is not None or len(structure_paths(structures)) > 1:
        raise ValueError(f"With {flag}, give one structure and no conformer.")
    return lambda path: read_frames(path, trajectory, stride)


def _each(answer: Callable[[str, Path], pd.DataFrame], structures: Structures) -> pd.DataFrame:
    skipped, tables = Skipped(), []
    for name, path in structure_paths(structures).items():
        with skipped.on_error(path):
            tables.append(answer(name, path))
    skipped.require(tables)
    table = pd.concat(tables, ignore_index=True)
    table.attrs["skipped"] = dict(skipped)
    return table


def _packed(table: pd.DataFrame) -> dict[str, Array]:
    """A table as arrays, which a model file can hold."""
    numbers = table.select_dtypes("number")
    return {name: table[name].to_numpy(None if name in numbers else str) for name in table}
