"""The model of the hydrogens, or of the carbons, of side chains.

Most lists do not say which of a pair of atoms, such as a CH2's hydrogens, has which shift. So the
contributions, fitted to the names as given, only say which atom has the larger. Trees then learn
the larger and the smaller shift.
"""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
import pandas as pd

from nearwise._math.trees import Forest
from nearwise._utils.blocks import slices
from nearwise._utils.parallel import one_blas_thread
from nearwise._utils.schema import stored
from nearwise._utils.types import Array
from nearwise.shifts._boosting import correcting, sizing
from nearwise.shifts._conformers import Conformers, averaged, averager
from nearwise.shifts._contributions import Contributions, fit_contributions
from nearwise.shifts._homologues import KnownShifts, keys_of
from nearwise.shifts._side_atoms import FLIPPING, PAIR, PAIRED, PARTNER, SIDE_ATOMS
from nearwise.shifts._side_sites import side_sites
from nearwise.shifts._surroundings import SHELLS
from nearwise.shifts._terms import ShiftFeatures, TermBlocks, times
from nearwise.shifts._training import are_enough

LEAST_OF_ATOM = 4  # training shifts, for an atom of a residue type to be predicted

_SITES_AT_ONCE = 4096
_HELD_OUT = 0.5  # of the trees' gain on their own rows, about this much holds on others
_WILD = 5.0  # robust standard deviations from the atom's median
_COLUMNS = "residue", "atom", "shift_ppm", "weight", "chain", "family"
_ATOMS = pd.DataFrame(SIDE_ATOMS)
_ELEMENT = _ATOMS["name"].str[0].to_numpy(str)
_SPLIT = PAIRED & ~FLIPPING
_TYPE = np.where(FLIPPING, PAIR, _ATOMS.index)
_IS_AROMATIC = (_ATOMS["bonded"].map(len) == 2) & (_ATOMS["shape"] == "H")
_GROUPS = np.column_stack(
    [_ATOMS["methyl"], _ATOMS["heavy"] == "CB", _ATOMS["heavy"].str[0] == "N", _IS_AROMATIC]
).astype(np.float32)


class _Sites:
    """Some atoms, given by ascending residue and then atom, in all the models that have them."""

    def __init__(self, ensemble: Conformers, residue: Array, atom: Array) -> None:
        rows, atoms = side_sites(ensemble.table["kind"].to_numpy())
        own = pd.Index(keys_of(residue, atom)).get_indexer(keys_of(ensemble.residue[rows], atoms))
        self._sites = np.flatnonzero(own >= 0)
        self._columns, self._atom = ensemble.columns, atoms[self._sites]
        self._others = self._sites + PARTNER[self._atom] - self._atom
        self._residue = ShiftFeatures(ensemble.columns, rows[self._sites], "CB").conformation()
        self.mean = averager(own[self._sites])

    def terms(self) -> TermBlocks:
        residue, groups, element = self._residue, _GROUPS[self._atom], _ELEMENT[self._atom[0]]
        kind = (_TYPE[self._atom, None] == np.unique(_TYPE[element == _ELEMENT])).astype("f")
        sums, buried = self._sums(self._sites), residue["mobility"][:, 1:2]
        rings, others = sums[:, :1], self._sums(self._others) * _SPLIT[self._atom, None]
        shells = self._columns["side.packing"][self._sites].reshape(len(sums), -1, SHELLS)
        rotamer = [residue["rotamer"], buried * residue["rotamer"][:, :4]]
        rotamer += [residue["finer"]] * (element == "C")
        terms = {
            "atom": [kind, times(kind, buried), times(groups, residue["bonded"])],
            "rotamer": [times(kind, block) for block in rotamer],
            "backbone": [times(kind, residue["backbone"])],
            "neighbours": [residue["beside"], groups[:, 1:2] * residue["beside"]],
            "ring currents": [rings, times(rings, np.hstack([groups, buried, abs(rings)]))],
            "fields": [sums[:, 1:], times(np.hstack([groups, buried]), sums[:, 1:])],
            "partner": [others[:, :1], others[:, 1:]],
            "packing": [part.reshape(len(part), -1) for part in np.split(shells, 3, 2)],
            "flexibility": [residue["mobility"], residue["fold"]],
        }
        return averaged(terms, self.mean)

    def inputs(self) -> Array:
        """What the trees see, beside the contributions."""
        parts = [*self._residue.values(), self._sums(self._sites), _GROUPS[self._atom]]
        return self.mean(np.hstack([*parts, _TYPE[self._atom, None]], dtype=np.float32))

    def _sums(self, sites: Array) -> Array:
        """The rings' current comes first."""
        columns = (own for name, own in self._columns.items() if name.startswith("side."))
        return np.column_stack([own[sites] for own in columns if own.ndim == 1])


@stored("side-chain-shifts")
@dataclass(eq=False)
class SideChainShifts:
    means: Annotated[Array, "means: float[atoms]"]  # by SIDE_ATOMS; NaN if it is not predicted
    gaps: Annotated[Array, "gaps: float[atoms]"]  # the usual one within a pair
    scale: Annotated[float, "scale"]  # the typical error in ppm
    offset_spread: Annotated[float, "offset_spread"]
    contributions: Annotated[Contributions, "contributions"]
    trees: Annotated[Forest, "trees"]
    errors: Annotated[Forest, "errors"]
    known: Annotated[KnownShifts | None, "known"]

    @classmethod
    @one_blas_thread()
    def fit(
        cls,
        ensemble: Conformers,
        table: pd.DataFrame,
        links: pd.DataFrame | None,
        seed: int,
        n_jobs: int | None,
    ) -> Self | None:
        """``table`` has one element's rows of ``TrainingProteins.shifts``. None if too few."""
        types = PAIR[table["atom"]]
        table = table[np.bincount(types, minlength=1)[types] >= LEAST_OF_ATOM]
        if not are_enough(table["shift_ppm"]):
            return None
        table = _with_partners(table[list(_COLUMNS)])
        residue, atom, shift, weight, chain, family = (table[name].to_numpy() for name in _COLUMNS)
        other, types = _partners(residue, atom), PAIR[atom]
        means, gaps = (
            pd.Series(values).groupby(types).median().reindex(PAIR).to_numpy()
            for values in (shift, np.where(table["alone"], np.nan, abs(shift - shift[other])))
        )
        gaps = np.nan_to_num(gaps) * _SPLIT
        y = shift - means[atom]
        if _ELEMENT[atom[0]] == "C":  # no ring moves one so far: its peak was folded or misread
            spread = 1.4826 * pd.Series(abs(y)).groupby(types).transform("median").to_numpy()
            weight = weight * np.where(abs(y) > np.maximum(_WILD * spread, 8), 0.01, 1)
        # The contributions have no constant, so their target must be centred.
        sums, totals = (np.bincount(types, own, len(PAIR)) for own in (weight * y, weight))
        means = means + (sums / totals.clip(1e-9))[PAIR]
        y = shift - means[atom]
        stretches = [_Sites(ensemble, residue[r], atom[r]) for r in slices(len(y), _SITES_AT_ONCE)]
        terms = (sites.terms() for sites in stretches)
        fit = fit_contributions(terms, y, weight, chain, family, n_jobs)
        inputs = np.concatenate([sites.inputs() for sites in stretches])
        scale = float(np.sqrt(np.average((y - fit.held_out.sum(1)) ** 2, weights=weight))) + 1e-6

        def ordered(contributions: Array) -> tuple[Array, Array, Array]:
            X, start, side = _stage(contributions / scale, inputs, other, gaps[atom] / scale)
            larger, smaller = np.maximum(y, y[other]), np.minimum(y, y[other])
            target = np.select([side > 0, side < 0], [larger, smaller], y) - fit.offsets[chain]
            return X, target / scale - start, side

        X, left, side = ordered(fit.held_out)
        sure = np.flatnonzero(~table["alone"] | table["alone"].all())  # one of a pair has no order
        trees = correcting(X[sure], left[sure], weight[sure], seed)
        left += fit.offsets[chain] / scale - _HELD_OUT * trees.predict(X)[:, 0]
        errors = sizing(X[sure], left[sure], weight[sure], seed)
        self = cls(means, gaps, scale, fit.offset_spread, fit.contributions, trees, errors, None)
        if links is not None:
            X, left, side = ordered(fit.in_sample)
            left = (left - trees.predict(X)[:, 0]).clip(-8, 8)
            key, points = _keys(residue, atom, side)[sure], fit.in_sample[sure] / scale
            self.known = KnownShifts.fit(key, points, left[sure], weight[sure], links)
        return self

    def predict(self, ensemble: Conformers, links: pd.DataFrame | None) -> pd.DataFrame:
        """By residue: atom, shift_ppm and uncertainty_ppm. The ensemble must be apart."""
        residue, atom = side_sites(ensemble.table["kind"].to_numpy())
        able = np.isfinite(self.means[atom]) & (ensemble.residue[residue] >= 0)
        residue, atom = residue[able], atom[able]
        if not able.any():
            return pd.DataFrame()
        sites, other = _Sites(ensemble, residue, atom), _partners(residue, atom)
        points = self.contributions.of(sites.terms()) / self.scale
        X, start, side = _stage(points, sites.inputs(), other, self.gaps[atom] / self.scale)
        shift, size = start + self.trees.predict(X)[:, 0], np.exp(self.errors.predict(X)[:, 0])
        if self.known and links is not None:
            key = _keys(ensemble.shared[residue], atom, side)
            error, factor = self.known.lend(key, points, links)
            shift, size = shift + error, size * factor
        shift, size = self.means[atom] + self.scale * shift, self.scale * size
        names = _ATOMS["name"].to_numpy(str)[atom]
        return pd.DataFrame({"atom": names, "shift_ppm": shift, "uncertainty_ppm": size}, residue)


def _with_partners(table: pd.DataFrame) -> pd.DataFrame:
    """With both atoms of every pair. Where one was measured, ``alone``, the two share its shift."""
    added = table.assign(atom=PARTNER[table["atom"]])
    both = pd.concat([table, added]).groupby(["residue", "atom"])
    table = both.first().reset_index()
    alone, flipping = both.size().to_numpy() == 1, FLIPPING[table["atom"]]
    return table.assign(
        shift_ppm=np.where(flipping, both["shift_ppm"].mean(), table["shift_ppm"]),
        weight=table["weight"] * np.where(alone | flipping, 0.5, 1),
        alone=alone & ~flipping,
    )


def _partners(residue: Array, atom: Array) -> Array:
    """The position of each row's partner, which is its own unless their shifts may differ."""
    wanted = keys_of(residue, np.where(_SPLIT[atom], PARTNER[atom], atom))
    return np.searchsorted(keys_of(residue, atom), wanted)


def _stage(
    contributions: Array, inputs: Array, other: Array, gap: Array
) -> tuple[Array, Array, Array]:
    """The trees' rows, the shift that they correct, and 1 or -1 for a pair's larger and smaller."""
    own = contributions.sum(axis=1)
    apart, middle = own - own[other], (own + own[other]) / 2
    side = np.where(apart == 0, np.sign(other - np.arange(len(own))), np.sign(apart))
    start = middle + side * np.hypot(apart, 0.8 * gap) / 2
    differences = contributions - contributions[other]
    columns = own, apart, middle, side, side * gap, start - own, contributions, differences, inputs
    return np.column_stack(columns).astype(np.float32), start, side


def _keys(residue: Array, atom: Array, side: Array) -> Array:
    """In a pair, the larger shift corresponds to a relative's larger."""
    first, second = PAIR[atom], PARTNER[PAIR[atom]]
    return keys_of(residue, np.select([side > 0, side < 0], [first, second], atom))
