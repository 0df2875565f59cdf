"""The non-linear default metric: the members' maps side by side, with plain distance."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from nearwise._columns.encoder import Encoded
from nearwise._ensemble.bag import Bag
from nearwise._ensemble.ensemble import Member
from nearwise._ensemble.features import Features
from nearwise._ensemble.kriging import main_axes
from nearwise._ensemble.settings import Settings
from nearwise._math import linalg
from nearwise._math.kriging import typical_distance
from nearwise._math.network import Network
from nearwise._metrics.auto.judged import count_judgements, learn_from_judgements
from nearwise._metrics.influence import column_effects
from nearwise._metrics.maps import Map
from nearwise._supervision.supervision import Supervision
from nearwise._utils.blocks import BLOCK_CELLS, row_blocks
from nearwise._utils.messages import quietly
from nearwise._utils.parallel import run_threads
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix, Rng

_BLOCK_ROWS = 2048
_PLAIN = 1.6  # plain distance, over the members'


@stored("joined-map")
@dataclass(eq=False)
class JoinedMap(Map):
    """Each member is a metric of its own. Their weighted sum is this one."""

    features: Annotated[list[Features], "features"]  # of each member
    networks: Annotated[list[Network], "networks"]
    # What pairs or comparisons taught: a linear map that follows the members.
    judged: Annotated[Array | None, "judged: float[_, _]"] = None
    # The factor of each of the first member's scaled columns, in a plain distance that comes last.
    plain: Annotated[Array | None, "plain: float[_]"] = None
    projection: Annotated[Array | None, "projection: float[_, _]"] = None

    def embed(self, encoded: Matrix, n_jobs: int | None = None) -> Array:
        def join(block: slice) -> Array:
            parts = np.hstack(self.parts(encoded[block]))
            return np.asarray(parts @ np.asarray(self.projection, parts.dtype))

        blocks = list(row_blocks(encoded, BLOCK_CELLS // _BLOCK_ROWS)) or [slice(0)]
        return np.concatenate(run_threads(join, blocks, n_jobs))

    def parts(self, rows: Matrix) -> list[Array]:
        """The rows under each map, before the projection: float32 if they are, else float64."""
        dtype = np.float32 if rows.dtype == np.float32 else np.float64
        scaled = {own: own.scaled(rows, dtype) for own in dict.fromkeys(self.features)}
        expanded = {own: own.piecewise.expand(columns) for own, columns in scaled.items()}
        pairs = zip(self.features, self.networks, strict=True)
        parts = [network.predict(expanded[own]) for own, network in pairs]
        parts += [] if self.judged is None else [rows @ self.judged]
        parts += [] if self.plain is None else [scaled[self.features[0]] * self.plain]
        return [part.astype(dtype, copy=False) for part in parts]


def join_members(
    members: list[Member],
    bag: Bag,
    table: Encoded,
    supervision: Supervision,
    n_components: int | None,
    rng: Rng,
) -> JoinedMap:
    """The members' maps, and one from any judgements, in the outputs that keep most distance."""
    encoded, source = table.training, table.encoder.source
    sample = bag.X[:2000]
    networks = [model.network for own in members for model in own.models]
    joined = JoinedMap([source for own in members for source in own.sources], networks)
    weights = [own.weight / len(own.models) for own in members for _ in own.models]
    scales = list(np.sqrt(weights) / [typical_distance(part) for part in joined.parts(sample)])
    judged = replace(supervision, labels=None, values=None)
    if count := count_judgements(judged):
        with quietly():  # beside a target, plain distance is never all that is kept
            most = min(100, encoded.shape[1])  # so the map is dense
            matrix = learn_from_judgements(encoded, source, judged, most, rng)
        joined.judged = (matrix / typical_distance(linalg.apply_map(sample, matrix))).T
        scales.append(np.sqrt(count / (count + 200)))  # its say levels off at the target's
    width = n_components or Settings(supervision.n_rows).metric_width()
    joined.projection = _projection(joined.parts(sample), scales, width)
    if n_components is not None:  # a user who asks for a narrow map gets only what was learned
        lacking = n_components - joined.projection.shape[1]
        return replace(joined, projection=np.pad(joined.projection, ((0, 0), (0, lacking))))
    doubt = 0.0 if count else round(1 - sum(weights), 6)
    if (plain := _plain_scales(joined, sample, source, doubt)) is not None:
        joined.plain = plain
        joined.projection = _projection(joined.parts(sample), [*scales, 1.0], width)
    return joined


def _projection(parts: list[Array], scales: list[float], most: int) -> Array:
    scaling = np.repeat(scales, [part.shape[1] for part in parts])
    points = np.hstack(parts) * scaling
    points -= points.mean(axis=0)
    if len(points) >= points.shape[1]:
        return np.asarray(scaling[:, None] * main_axes(points, most))
    span = np.linalg.qr(points.T)[0]  # the rows span less than the columns
    return np.asarray(scaling[:, None] * span @ main_axes(points @ span, most))


def _plain_scales(joined: JoinedMap, sample: Matrix, source: Array, doubt: float) -> Array | None:
    """The factor of each scaled column in a plain distance that is added to the members'.

    Members tell apart the cases that differ in outcome, and leave the order of the rest to the
    seed. Plain distance settles that order. It counts for more than they do, unless the two have
    little in common, as where most columns are noise. It also takes their place as far as there is
    ``doubt`` that they learned anything.
    """
    features = joined.features[0]
    if len(features.origin):
        return None
    effects = column_effects(lambda rows: joined.embed(rows, 1), sample[:128], source)
    scales = (effects[source[features.columns]] / (effects.max() or 1.0)) ** (0.125 * (1 - doubt))
    learned, plain = joined.embed(sample, 1), features.scaled(sample, np.float64) * scales
    gaps = [np.linalg.norm(own - np.roll(own, 1, axis=0), axis=1) for own in (learned, plain)]
    if not all(np.ptp(own) for own in gaps):
        return None
    share = np.clip(2.5 * np.corrcoef(gaps)[0, 1], 0, 1)
    size = np.hypot(_PLAIN * share * typical_distance(learned), _PLAIN * np.sqrt(doubt))
    return np.asarray(scales * size / typical_distance(plain))
