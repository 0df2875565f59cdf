"""From a structure's models or frames, a few at a time, to tables of predicted shifts."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nearwise._search.exact import ExactSearch
from nearwise._utils.messages import listing, progress, warn
from nearwise._utils.types import Array
from nearwise.shifts._backbone import BackboneNucleus
from nearwise.shifts._chemistry import ATOMS, LACKING
from nearwise.shifts._confidence import warn_if_unreliable, widened
from nearwise.shifts._conformers import RESIDUE, Conformers
from nearwise.shifts._homologues import Sequences
from nearwise.shifts._nucleus import GlycineSplitting, NucleusShifts
from nearwise.shifts._side_atoms import nucleus_of, side_number
from nearwise.shifts._side_chains import SideChainShifts
from nearwise.shifts._structure import Structure, residue_names

PLACE = ["protein_id", "chain", "res_num", "res_name"]
COLUMNS = [*PLACE, "atom", "shift_ppm", "uncertainty_ppm", "ins_code"]

_RESIDUES_AT_ONCE = 2048
_AVERAGED = ["shift_ppm", "uncertainty_ppm", "gap", "plddt"]
_NO_SHIFTS = pd.DataFrame(
    {"atom": "", "shift_ppm": 0.0, "uncertainty_ppm": 0.0, "gap": 0.0}, range(0)
)


@dataclass
class ShiftModels:
    """The parts of a fitted model that one question needs. Each answer is of one protein."""

    nuclei: Mapping[str, BackboneNucleus | NucleusShifts]
    splitting: GlycineSplitting
    sides: dict[str, SideChainShifts]
    residues: dict[str, Array]  # the training residues' labels
    sequences: Sequences | None
    chains: list[str]  # all, if it is empty
    is_test: bool = False  # if so, no protein is its own homologue, and what is left out is unsaid

    def average(self, name: str, models: Iterator[Structure]) -> pd.DataFrame:
        """Each atom's mean over the models, of which one batch is held at a time."""
        total, keys = pd.DataFrame(), [*RESIDUE, "atom"]
        for table in self._tables(name, models):
            both = pd.concat([total, table[keys + _AVERAGED].assign(count=1)])
            total = both.groupby(keys, sort=False).sum(min_count=1).reset_index()
        total[_AVERAGED] = total[_AVERAGED].div(total["count"], axis=0)
        by_chain = np.argsort(pd.factorize(total["chain"])[0], kind="stable")
        return _finished(total.iloc[by_chain], self.splitting.error)[COLUMNS]

    def frames(self, name: str, models: Iterator[Structure]) -> Iterator[pd.DataFrame]:
        """The shifts of each model."""
        for table in self._tables(name, models):
            for _, rows in _finished(table, self.splitting.error).groupby("frame", sort=False):
                yield rows[["frame", *COLUMNS]].reset_index(drop=True)

    def similar(self, name: str, models: Iterator[Structure], count: int) -> pd.DataFrame:
        """For each backbone shift, the nearest training residues of its own type."""
        ensemble, parts = Conformers.joined(list(self._batches(name, models))), []
        labels = pd.DataFrame(self.residues).drop(columns="res_name")
        for fitted, residues in self._predictable(ensemble):
            queries, cases, points = fitted.search_space(ensemble, residues)
            for kind, ours in ensemble.residues.iloc[residues].groupby("kind").indices.items():
                theirs = np.flatnonzero(cases.kind == kind)
                search = ExactSearch(points[theirs])
                distance, nearest = search.nearest(queries[ours], min(count, len(theirs)))
                query, rank = np.indices(nearest.shape).reshape(2, -1)
                case, residue = theirs[nearest.ravel()], residues[ours][query]
                found = labels.iloc[cases.residue[case]].assign(shift_ppm=cases.shift[case])
                found = found.add_prefix("neighbor_").set_axis(residue).assign(atom=fitted.nucleus)
                parts.append(found.assign(rank=rank + 1, distance=distance.ravel()))
        last = ["rank", "distance", *parts[0].filter(like="neighbor_")]
        return _labelled(ensemble, pd.concat(parts))[[*PLACE, "atom", "ins_code", *last]]

    def _batches(self, name: str, models: Iterator[Structure]) -> Iterator[Conformers]:
        """The chains' residues, measured in as many models at a time as are cheap to hold."""
        first = next(models)
        chains, models = self.chains or first.chains(), itertools.chain([first], models)
        rows = np.concatenate([first.rows(chain) for chain in chains])
        warn_if_unreliable(first, rows)
        while held := list(itertools.islice(models, -(-_RESIDUES_AT_ONCE // len(rows)))):
            ensemble = Conformers.of(name, held, chains, bool(self.sides))
            if held[0] is first and not self.is_test:
                self._name_unpredicted(ensemble, first.source)
            yield ensemble

    def _tables(self, name: str, models: Iterator[Structure]) -> Iterator[pd.DataFrame]:
        """For each batch, the shifts in each of its models."""
        for at, together in enumerate(self._batches(name, models)):
            links = self._links(name, together, announce=not at)
            ensemble = replace(together, is_apart=True)
            parts = [_NO_SHIFTS, *(own.predict(ensemble, links) for own in self.sides.values())]
            for fitted, residues in self._predictable(ensemble):
                secondary, uncertainty = fitted.predict(ensemble, residues, links)
                shift = fitted.means[ensemble.residues["kind"][residues]] + secondary
                columns = {"shift_ppm": shift, "uncertainty_ppm": uncertainty}
                parts.append(pd.DataFrame({"atom": fitted.nucleus} | columns, residues))
                if fitted.nucleus == "HA":
                    parts[-1]["gap"] = self.splitting.predict(ensemble)
            yield _labelled(ensemble, pd.concat(parts))

    def _links(self, name: str, ensemble: Conformers, announce: bool) -> pd.DataFrame | None:
        """From each residue to its counterparts in the homologues."""
        if self.sequences is None:
            return None
        links = self.sequences.links(Sequences.of(ensemble.residues))
        links["relative"] = self.residues["protein_id"][links["theirs"]]
        if self.is_test:
            links = links[links["relative"] != name]
        if announce and len(links):
            identity = 1 - links.groupby("relative")["in_chain"].min().sort_values()
            named = ", ".join(f"{own} ({share:.0%} identical)" for own, share in identity.items())
            progress("%s: using the shifts of %s.", name, named)
        return links if len(links) else None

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
    return (residues["fault"] == "") & (residues["res_name"] != LACKING.get(nucleus, ""))


def _labelled(ensemble: Conformers, shifts: pd.DataFrame) -> pd.DataFrame:
    """Shifts, whose index gives their residues, beside those residues' labels and in order."""
    rows = ensemble.residues.iloc[shifts.index]
    table = rows.assign(**{name: shifts[name].to_numpy() for name in shifts})
    side = side_number(table)
    atom = np.where(side < 0, pd.Index(ATOMS).get_indexer(table["atom"]), len(ATOMS) + side)
    return table.iloc[np.lexsort([atom, table.index])].reset_index(drop=True)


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
