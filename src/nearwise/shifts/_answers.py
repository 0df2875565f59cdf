"""From a structure's models or frames, a few at a time, to tables of predicted shifts."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nearwise._utils.messages import listing, progress, warn
from nearwise._utils.types import Array
from nearwise.shifts._backbone import BackboneNucleus
from nearwise.shifts._chemistry import ATOMS
from nearwise.shifts._confidence import CONFIDENT, LOW, widened
from nearwise.shifts._conformers import Conformers
from nearwise.shifts._homologues import Counterparts, Sequences
from nearwise.shifts._nucleus import GlycineSplitting, NucleusShifts
from nearwise.shifts._side_atoms import nucleus_of, side_number
from nearwise.shifts._side_chains import SideChainShifts
from nearwise.shifts._structure import LABELS, Structure, residue_names

PLACE = ["protein_id", "chain", "res_num", "res_name"]
COLUMNS = [*PLACE, "atom", "shift_ppm", "uncertainty_ppm", "ins_code"]

_RESIDUES_AT_ONCE = 2048
_LACKING = {"H": "PRO", "CB": "GLY"}
_KEY = ["protein_id", *LABELS, "repeat", "atom"]
_AVERAGED = ["shift_ppm", "uncertainty_ppm", "gap", "plddt"]


def batches(
    name: str, models: Iterable[Structure], chains: list[str] | None, side_chains: bool = False
) -> Iterator[Conformers]:
    """The chains' residues, measured in as many models at a time as are cheap to hold."""
    held: list[Structure] = []
    for at, model in enumerate(models):
        if not at:
            chains = chains or model.chains()
            rows = np.concatenate([model.rows(chain) for chain in chains])
            model.warn_if_bare(rows)
            _warn_if_doubtful(model, model.residues.iloc[rows])
        held.append(model)
        if len(held) * len(rows) >= _RESIDUES_AT_ONCE:
            yield _measured(name, held, chains or [], side_chains)
            held = []
    if held:
        yield _measured(name, held, chains or [], side_chains)


@dataclass
class ShiftModels:
    """The parts of a fitted model that one question needs."""

    nuclei: Mapping[str, BackboneNucleus | NucleusShifts]
    splitting: GlycineSplitting
    sides: dict[str, SideChainShifts]
    residues: dict[str, Array]  # the training residues' labels
    sequences: Sequences | None
    lends_own: bool = True  # whether a training protein is a homologue of one with its protein_id

    def average(self, ensembles: Iterable[Conformers], source: str = "") -> pd.DataFrame:
        """The shifts, averaged over all the models. With a source, what is left out is named."""
        return _finished(_mean_of(self._tables(ensembles, source)), self.splitting.error)[COLUMNS]

    def frames(self, ensembles: Iterable[Conformers], source: str) -> Iterator[pd.DataFrame]:
        """The shifts of each model."""
        for table in self._tables(ensembles, source):
            table = _finished(table, self.splitting.error)[["frame", *COLUMNS]]
            for _, rows in table.groupby("frame", sort=False):
                yield rows.reset_index(drop=True)

    def similar(self, ensembles: list[Conformers], source: str, count: int) -> pd.DataFrame:
        ensemble, parts = Conformers.merged(ensembles), []
        self._name_unpredicted(ensemble, source)
        for fitted, residues in self._predictable(ensemble):
            found = fitted.similar(ensemble, residues, count).assign(atom=fitted.nucleus)
            position, shift = found.pop("position"), found.pop("shift_ppm")
            names = [name for name in self.residues if name != "res_name"]
            theirs = {f"neighbor_{name}": self.residues[name][position] for name in names}
            parts.append(found.assign(**theirs, neighbor_shift_ppm=shift.to_numpy()))
        table = _labelled(ensemble, pd.concat(parts))
        return table[[*PLACE, "atom", "ins_code", *parts[0].columns.drop("atom")]]

    def offset_spreads(self) -> dict[str, float]:
        """How far a well-referenced protein's offset strays, by nucleus."""
        return {name: own.offset_spread for name, own in self.nuclei.items()} | {
            f"{group} {element}": own.offset_spread
            for element, own in self.sides.items()
            for group in ("methyl", "side")
        }

    def _tables(self, ensembles: Iterable[Conformers], source: str) -> Iterator[pd.DataFrame]:
        for at, ensemble in enumerate(ensembles):
            if source and not at:
                self._name_unpredicted(ensemble, source)
            yield self._predicted(ensemble, first=not at)

    def _predicted(self, ensemble: Conformers, first: bool) -> pd.DataFrame:
        links = self._links(ensemble, first)
        ensemble = ensemble.apart()
        empty = {"atom": np.empty(0, str), "shift_ppm": 0.0, "uncertainty_ppm": 0.0, "gap": 0.0}
        parts = [
            pd.DataFrame(empty),
            *(own.predict(ensemble, links) for own in self.sides.values()),
        ]
        for fitted, residues in self._predictable(ensemble):
            shift, uncertainty = fitted.predict(ensemble, residues, links)
            gap = np.full(len(residues), np.nan)
            if fitted.nucleus == "HA":
                glycine = ensemble.residues["res_name"].to_numpy()[residues] == "GLY"
                gap[glycine] = self.splitting.predict(ensemble, residues[glycine])
            columns = {"shift_ppm": shift, "uncertainty_ppm": uncertainty, "gap": gap}
            parts.append(pd.DataFrame({"atom": fitted.nucleus} | columns, residues))
        return _labelled(ensemble, pd.concat(parts))

    def _links(self, ensemble: Conformers, announce: bool) -> Counterparts | None:
        """From each environment to its counterparts in the homologues."""
        if self.sequences is None:
            return None
        links = self.sequences.links(Sequences.of(ensemble.residues))
        if not self.lends_own:
            other = self.residues["protein_id"][links.theirs] != ensemble.residues["protein_id"][0]
            links = Counterparts(*(part[other] for part in links))
        if announce and len(links.ours):
            names = self.residues["protein_id"][links.theirs]
            identity = 1 - pd.Series(links.differences[:, 0]).groupby(names).min().sort_values()
            named = ", ".join(f"{name} ({share:.0%} identical)" for name, share in identity.items())
            progress("%s: using the shifts of %s.", ensemble.residues["protein_id"][0], named)
        rows = pd.DataFrame({"ours": ensemble.residue}).reset_index(names="row")
        pairs = rows.merge(pd.DataFrame({"ours": links.ours}).reset_index(names="link"))
        at = pairs["link"].to_numpy()
        return Counterparts(pairs["row"].to_numpy(), links.theirs[at], links.differences[at])

    def _predictable(
        self, ensemble: Conformers
    ) -> Iterator[tuple[BackboneNucleus | NucleusShifts, Array]]:
        residues = ensemble.residues
        for nucleus, fitted in self.nuclei.items():
            able = _has(residues, nucleus) & np.isfinite(fitted.means[residues["kind"]])
            if able.any():
                yield fitted, np.flatnonzero(able)

    def _name_unpredicted(self, ensemble: Conformers, source: str) -> None:
        residues = ensemble.residues
        sound = residues["fault"] == ""
        if not (sound.any() and self.sides) and next(self._predictable(ensemble), None) is None:
            raise ValueError(f"{source} has no residue that can be predicted.")
        for fault, rows in residues[~sound].groupby("fault"):
            warn(f"{source}: not predicted, {fault}: {listing(residue_names(rows), 30)}.")
        for nucleus, fitted in self.nuclei.items():
            rows = residues[_has(residues, nucleus) & np.isnan(fitted.means[residues["kind"]])]
            if len(rows):
                warn(
                    f"{source}: {nucleus} not predicted, as no training residue of the type has "
                    f"one: {listing(residue_names(rows), 30)}."
                )


def _has(residues: pd.DataFrame, nucleus: str) -> pd.Series:
    """Which residues are sound, and have this backbone atom."""
    return (residues["fault"] == "") & (residues["res_name"] != _LACKING.get(nucleus, ""))


def _labelled(ensemble: Conformers, shifts: pd.DataFrame) -> pd.DataFrame:
    """Shifts, whose index gives their residues, beside those residues' labels and in order."""
    rows = ensemble.residues.iloc[shifts.index]
    table = rows.assign(**{name: shifts[name].to_numpy() for name in shifts})
    side = side_number(table)
    atom = np.where(side < 0, pd.Index(ATOMS).get_indexer(table["atom"]), len(ATOMS) + side)
    return table.iloc[np.lexsort([atom, table.index])].reset_index(drop=True)


def _mean_of(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Each atom's mean over the frames in ``_labelled`` tables, of which one is held at a time."""
    total = None
    for table in tables:
        both = pd.concat([total, table[_KEY + _AVERAGED].assign(count=1)])
        total = both.groupby(_KEY, sort=False).sum(min_count=1).reset_index()
    assert total is not None
    total[_AVERAGED] = total[_AVERAGED].div(total["count"], axis=0)
    return total.iloc[np.argsort(pd.factorize(total["chain"])[0], kind="stable")]


def _finished(table: pd.DataFrame, gap_error: float) -> pd.DataFrame:
    """With glycine's HA as two rows, ``gap`` apart, and the doubt of a predicted structure."""
    table = table.reset_index(drop=True)
    doubted = widened(table["uncertainty_ppm"], table["plddt"], nucleus_of(table))
    table = table.assign(uncertainty_ppm=doubted)
    two = (table["res_name"] == "GLY") & (table["atom"] == "HA")
    table = table.loc[table.index.repeat(1 + two)]
    two, second = two[table.index].to_numpy(), table.index.duplicated()
    step = np.where(second, -0.5, 0.5) * table["gap"].clip(lower=0).fillna(0)
    return table.assign(
        atom=table["atom"].where(~two, np.where(second, "HA3", "HA2")),
        shift_ppm=table["shift_ppm"] + step,
        uncertainty_ppm=np.hypot(table["uncertainty_ppm"], two * gap_error / 2),
    ).reset_index(drop=True)


def _measured(name: str, models: list[Structure], chains: list[str], sides: bool) -> Conformers:
    present = [chain for chain in chains if any(chain in model.chains() for model in models)]
    return Conformers.joined([Conformers.of_chain(name, models, chain, sides) for chain in present])


def _warn_if_doubtful(structure: Structure, residues: pd.DataFrame) -> None:
    if len(unsure := residues[residues["plddt"] < CONFIDENT]):
        low = int((unsure["plddt"] < LOW).sum())
        warn(
            f"{structure.source} is a predicted structure with a pLDDT under {CONFIDENT:.0f} in "
            f"{len(unsure)} residue(s), and under {LOW:.0f} in {low}: "
            f"{listing(residue_names(unsure), 8)}. Their shifts have wider uncertainties."
        )
