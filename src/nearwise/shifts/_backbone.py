"""The default model of the backbone: contributions, corrected by trees, blended with networks."""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise._math.trees import Forest
from nearwise._utils.checks import draw_seeds
from nearwise._utils.messages import progress
from nearwise._utils.parallel import one_blas_thread, run_threads
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng
from nearwise.shifts._boosting import correcting, sizing
from nearwise.shifts._conformers import Conformers
from nearwise.shifts._contributions import Contributions, Fit
from nearwise.shifts._homologues import KnownShifts, keys_of
from nearwise.shifts._networks import Networks
from nearwise.shifts._nucleus import fit_cases
from nearwise.shifts._terms import ShiftFeatures
from nearwise.shifts._training import MeasuredShifts

LEAST_FOR_NETWORKS = 3000, 6  # residues, and families
_AXES = 16  # of the metric, beside the contributions
_MOST_ERROR = 8.0  # typical errors: a larger one is a wrong assignment


@stored("shift-cases")
@dataclass(eq=False)
class ResidueCases:
    """The training residues that have a shift of one nucleus."""

    residue: Annotated[Array, "residue: int[n]"]  # positions in the predictor's residues
    kind: Annotated[Array, "kind: int[n]"]
    shift: Annotated[Array, "shift: float[n]"]
    axes: Annotated[Array, "axes: float[_, _]"]  # from a description of a residue to the metric
    known: Annotated[KnownShifts, "known"]


class _Rows(NamedTuple):
    """What the model works from, for some residues. All but ``inputs`` are in typical errors."""

    contributions: Array
    network: Array
    inputs: Array
    description: Array

    def for_trees(self) -> Array:
        return np.column_stack([self.contributions.sum(axis=1), self.contributions, self.inputs])

    def for_sizing(self) -> Array:
        return np.column_stack([abs(self.network - self.contributions.sum(1)), self.for_trees()])


@stored("backbone-nucleus")
@dataclass(eq=False)
class BackboneNucleus:
    nucleus: Annotated[str, "nucleus"]
    means: Annotated[Array, "means: float[20]"]  # by residue type; the rest predicts the difference
    scale: Annotated[float, "scale"]  # the typical error in ppm
    offset_spread: Annotated[float, "offset_spread"]  # of the training proteins' mean errors
    contributions: Annotated[Contributions, "contributions"]
    networks: Annotated[Networks | None, "networks"]  # which the nuclei share
    output: Annotated[int, "output"]  # of the networks
    share: Annotated[float, "share"]  # of the networks in the blend
    trees: Annotated[Forest, "trees"]
    errors: Annotated[Forest, "errors"]
    cases: Annotated[ResidueCases | None, "cases"]

    def predict(
        self, ensemble: Conformers, residues: Array, links: pd.DataFrame | None
    ) -> tuple[Array, Array]:
        """Each residue's secondary shift and its uncertainty."""
        rows = self._rows(ensemble, residues)
        shift, size = self.blend(rows), np.exp(self.errors.predict(rows.for_sizing())[:, 0])
        if self.cases and links is not None:
            key = keys_of(ensemble.shared[residues])
            error, factor = self.cases.known.lend(key, _points(rows, self.cases.axes), links)
            shift, size = shift + error, size * factor
        return self.scale * shift, self.scale * size

    def search_space(self, ensemble: Conformers, residues: Array) -> tuple[Array, Any, Array]:
        """The residues' points under the metric, the cases, and their points."""
        assert self.cases is not None
        queries = self.scale * _points(self._rows(ensemble, residues), self.cases.axes)
        return queries, self.cases, self.scale * self.cases.known.points.astype(np.float32)

    def blend(self, rows: _Rows) -> Array:
        corrected = rows.contributions.sum(axis=1) + self.trees.predict(rows.for_trees())[:, 0]
        return (1 - self.share) * corrected + self.share * rows.network

    def _rows(self, ensemble: Conformers, residues: Array) -> _Rows:
        features, mean = ensemble.features(residues, self.nucleus)
        contributions = mean(self.contributions.of(features.more_terms())) / self.scale
        return _rows(ensemble, residues, contributions, self.networks, self.output)


def _rows(
    ensemble: Conformers,
    residues: Array,
    contributions: Array,
    networks: Networks | None,
    output: int,
) -> _Rows:
    features, mean = ensemble.features(residues, "CA")
    rows = features.rows
    inputs = np.hstack([own[rows] for name, own in ensemble.inputs.items() if name != "packing"])
    if networks is None:
        description = mean(0.3 * features.description())
        return _Rows(contributions, contributions.sum(axis=1), mean(inputs), description)
    if "networks" not in ensemble.memo:
        ensemble.memo["networks"] = networks.predict(ensemble.inputs)
    outputs, hidden = ensemble.memo["networks"]
    effects = 3 * networks.effects(hidden[rows], output)
    network = mean(outputs[rows, output]) + _physical(contributions)
    return _Rows(contributions, network, mean(inputs), mean(effects))


def _physical(contributions: Array) -> Array:
    """Ring currents and electrostatics, which are linear. The networks learn the rest."""
    return contributions[:, 5:7].sum(axis=1)


def _points(rows: _Rows, axes: Array) -> Array:
    """The metric: what each kind of feature, and each unit of a network, does to the shift."""
    return np.hstack([rows.contributions, rows.description @ axes], dtype=np.float32)


@one_blas_thread()
def fit_backbone(
    ensemble: Conformers,
    measured: dict[str, MeasuredShifts],
    links: pd.DataFrame | None,
    rng: Rng,
    n_jobs: int | None,
) -> dict[str, BackboneNucleus]:
    """Without ``links`` among the training proteins, the model keeps none of their shifts."""
    fits: dict[str, Fit] = {}
    targets, scales = {}, {}
    for nucleus, cases in measured.items():
        progress(f"Fitting the contributions to {len(cases.shift):,} shifts of {nucleus}")
        fit = fits[nucleus] = fit_cases(ensemble, cases, nucleus, n_jobs, ShiftFeatures.more_terms)
        secondary = cases.secondary - fit.offsets[cases.chain]
        scales[nucleus] = float(np.std(secondary - fit.held_out.sum(axis=1))) + 1e-6
        targets[nucleus] = secondary / scales[nucleus]
    rest = {n: targets[n] - _physical(fits[n].held_out) / scales[n] for n in measured}
    networks, held_out = _fit_networks(ensemble, measured, rest, rng, n_jobs)
    if networks:
        ensemble.memo["networks"] = networks.predict(ensemble.inputs)
    seeds = draw_seeds(rng, len(measured))

    def finish(output: int) -> BackboneNucleus:
        nucleus = list(measured)[output]
        cases, fit, y, scale = measured[nucleus], fits[nucleus], targets[nucleus], scales[nucleus]
        seen = _rows(ensemble, cases.residue, fit.in_sample / scale, networks, output)
        # Predictions that had seen a case would earn more trust than they deserve on a new one.
        ridge = fit.held_out.sum(axis=1) / scale
        network = held_out[nucleus] + _physical(fit.held_out) / scale if networks else ridge
        blind = seen._replace(contributions=fit.held_out / scale, network=network)
        share = _share(network - ridge, (y - ridge).clip(-3, 3), cases.weight)
        errors = y + fit.offsets[cases.chain] / scale - ridge - share * (network - ridge)
        trees = correcting(blind.for_trees(), y - ridge, cases.weight, seeds[output])
        sizes = sizing(blind.for_sizing(), errors, cases.weight, seeds[output])
        linear = nucleus, cases.means, scale, fit.offset_spread, fit.contributions
        model = BackboneNucleus(*linear, networks, output, share, trees, sizes, None)
        if links is not None:
            axes = np.linalg.eigh(np.cov(seen.description.T))[1][:, -_AXES:].astype(np.float32)
            left = (y - model.blend(seen)).clip(-_MOST_ERROR, _MOST_ERROR)
            key, points = keys_of(cases.residue), _points(seen, axes)
            known = KnownShifts.fit(key, points, left, cases.weight, links)
            model.cases = ResidueCases(cases.residue, cases.kind, cases.shift, axes, known)
        return model

    progress("Growing the trees")
    return dict(zip(measured, run_threads(finish, range(len(measured)), n_jobs), strict=True))


def _fit_networks(
    ensemble: Conformers,
    measured: dict[str, MeasuredShifts],
    targets: dict[str, Array],
    rng: Rng,
    n_jobs: int | None,
) -> tuple[Networks | None, dict[str, Array]]:
    """The networks, if there is enough to train them on, and their held-out outputs."""
    residues = np.unique(np.concatenate([cases.residue for cases in measured.values()]))
    places = {name: np.searchsorted(residues, cases.residue) for name, cases in measured.items()}
    Y, weight = np.zeros((2, len(residues), len(measured)), np.float32)
    family = np.zeros(len(residues), int)
    for output, (name, at) in enumerate(places.items()):
        Y[at, output], weight[at, output] = targets[name], measured[name].weight
        family[at] = measured[name].family
    if np.less((len(residues), len(set(family))), LEAST_FOR_NETWORKS).any():
        return None, {}
    progress("Training the networks")
    features, mean = ensemble.features(residues, "H")
    inputs = {name: mean(group[features.rows]) for name, group in ensemble.inputs.items()}
    networks, outputs = Networks.fit(inputs, Y, weight, family, rng, n_jobs)
    return networks, {name: outputs[at, k] for k, (name, at) in enumerate(places.items())}


def _share(step: Array, errors: Array, weight: Array) -> float:
    """The least-squares weight of one network, raised because the mean of several is better."""
    return float(np.clip(1.2 * (weight @ (step * errors)) / (weight @ step**2 + 1e-9), 0, 0.5))
