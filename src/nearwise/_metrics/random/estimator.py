"""The randomized ensemble: a sum of metrics, each learned on a random sample and subspace."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Annotated, Any

import numpy as np
from scipy import sparse

from nearwise._math import linalg
from nearwise._math.standardisation import most_rows, standardise, standardising
from nearwise._metrics import base_learners
from nearwise._metrics.base import MatrixMixin, NumericMetric, check_outputs
from nearwise._metrics.linear.xing import Xing
from nearwise._metrics.random import sampling
from nearwise._metrics.random.members import RandomMember, fit_member, linear_sum, strongest_outputs
from nearwise._metrics.random.space import Space
from nearwise._supervision.supervision import Supervision
from nearwise._utils.blocks import map_blocks
from nearwise._utils.checks import check_choice, draw_seeds
from nearwise._utils.messages import warn
from nearwise._utils.parallel import map_rows, run_light_tasks, run_tasks
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix, Rng

MAX_OUTPUTS = 256  # of joined non-linear members
_MOST_SAMPLES, _MOST_COLUMNS = 20_000, 512  # bounds on the default sizes
_SURVEY_ROWS = 2048  # rows from which the strongest outputs are found


@stored("RandomMetric")
@dataclass(eq=False, repr=False)
class RandomMetric(MatrixMixin, NumericMetric):
    """The identity plus many metrics, each learned by ``base`` on a random sample and subspace.

    Parameters
    ----------
    base : learner, default=Xing()
        The paper's λ: any nearwise learner, or an estimator of your own with ``fit(X, y)`` or
        ``fit(X, pairs=...)`` and ``transform``, ``components_`` or ``get_mahalanobis_matrix``.
    n_members : int, default=20
        The paper's c.
    max_samples : int or float, optional
        The paper's b: a count, or a share of X's rows. A base that learns from pairs gets that many
        of each kind, drawn with replacement: by default a tenth of the rows, from 100 to 20,000.
        Any other base gets that many distinct rows: by default four fifths, at most 20,000.
    max_features : int or float, optional
        The paper's m: a count, or a share of the columns. By default half, from 2 to 512.
    literal : bool, default=False
        Algorithm 1 as printed, which depends on the columns' units, with b = rows / 10 and
        m = columns / 2 by default. Otherwise columns are standardised, every member is scaled to
        a trace of m, and ``Xing`` gets a ridge of 0.1 unless it has one.
    n_components : int, optional
        Keep this many of the strongest outputs.
    pca_components : int, optional
        Draw the subspaces from this many principal components of the standardised columns.
    target : {"auto", "classes", "numbers"}, default="auto"
    n_jobs : int, optional
        Members fitted at once: on threads or, if it is given for a fit of seconds with a nearwise
        base, in worker processes. The model does not depend on it.
    random_state : int, Generator or RandomState, optional

    Attributes
    ----------
    components_ : array of shape (n_outputs, n_columns)
        For a linear base only. Beyond 1,024 columns it is a sparse matrix, a diagonal above a few
        more rows, and ``transform`` keeps sparse input sparse.
    n_members_ : int
        The members in the sum: one that could not learn from its sample is left out.
    n_iter_, converged_ : int, bool
        For an iterative base: the most steps that a member took, and whether all converged.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from sklearn.pipeline import make_pipeline
    >>> import nearwise as nw
    >>> X, y = load_wine(return_X_y=True)
    >>> model = make_pipeline(nw.RandomMetric(n_members=5, random_state=0), KNeighborsClassifier())
    >>> model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    base: Any = None
    n_members: int = 20
    max_samples: float | None = None
    max_features: float | None = None
    _: KW_ONLY
    literal: bool = False
    pca_components: int | None = None
    n_jobs: int | None = None

    n_members_: Annotated[int, "n_members"] = field(init=False)
    components_: Annotated[Matrix, "components?: matrix[_, _]"] = field(init=False)
    # Or, for a base that is not linear, each member's columns, map and factor, and:
    members_: Annotated[list[tuple[Array, Any, float]], "members?"] = field(init=False)
    mean_: Annotated[Array, "mean?: float[columns]"] = field(init=False)
    scale_: Annotated[Array, "scale?: float[columns]"] = field(init=False)
    basis_: Annotated[Array | None, "basis?: matrix[columns, _]"] = field(init=False)
    projection_: Annotated[Array | None, "projection?: float[_, _]"] = field(init=False)
    n_outputs_: Annotated[int, "n_outputs?"] = field(init=False)

    def _fit(self, X: Matrix, supervision: Supervision, rng: Rng, sources: Array | None) -> None:
        check_choice("literal", self.literal, (False, True))
        base = Xing() if self.base is None else self.base
        base_learners.check_base(base)
        base = base_learners.prepared(base, supervision, regularise=not self.literal)
        space = self._space(X, rng)
        members = self._sound(self._learn_members(base, space, sources, supervision, rng))
        survey = X[np.sort(rng.choice(X.shape[0], min(X.shape[0], _SURVEY_ROWS), replace=False))]
        if all(member.fitted.is_linear for member in members):
            check_outputs(self.n_components, X.shape[1])
            self._keep_linear(members, space, survey, rng)
        else:
            self._keep_joined(members, space, survey, rng)
        self.n_members_ = len(members)
        late = sum(not member.fitted.converged for member in members)
        steps = [member.fitted.n_iter for member in members if member.fitted.n_iter is not None]
        who = f"{late} of RandomMetric's {len(members)} {type(base).__name__} members"
        self._keep_stop(max(steps, default=None), not late, who)

    def _learn_members(
        self, base: Any, space: Space, sources: Array | None, supervision: Supervision, rng: Rng
    ) -> list[RandomMember | ValueError]:
        """Algorithm 1's loop. ``linear_sum`` holds its first and last lines: M ← I, M ← M + Mᶠ."""
        random_sample, b, supervision = self._sampler(base, supervision, rng)
        drawn, m = self._subspaces(space, sources)

        def task(seed: int) -> tuple[Any, ...]:
            rng = np.random.default_rng(seed)
            rows, sample = random_sample(supervision, b, rng)  # Sᵇ, Dᵇ ← Random-Sample(S, D, b)
            f = sampling.sample_columns(drawn, m, rng)  # f ← Random-Features(m)
            return base, space.take(rows, f), sample, f, seed, not self.literal

        # For i = 1 to c: Mᶠ ← λ(Sᵇₘ, Dᵇₘ)
        tasks = map(task, draw_seeds(rng, self.n_members))
        # A user's own code may not survive being sent to a process.
        if base_learners.is_ours(base):
            return run_light_tasks(fit_member, tasks, self.n_members, self.n_jobs)
        return run_tasks(fit_member, tasks, self.n_jobs)

    def _sampler(
        self, base: Any, supervision: Supervision, rng: Rng
    ) -> tuple[Callable[..., tuple[Array, Supervision]], int, Supervision]:
        """How a member's sample is drawn, its size, and what it is drawn from."""
        n_rows, by_pairs = supervision.n_rows, base_learners.learns_from_pairs(base, supervision)
        if self.max_samples is not None or self.literal:
            size = 0.1 if self.max_samples is None else self.max_samples
            b = sampling.read_size("max_samples", size, n_rows, may_exceed=by_pairs)
        else:
            b = min(max(n_rows // 10, 100) if by_pairs else n_rows - n_rows // 5, _MOST_SAMPLES)
        if not by_pairs:
            return sampling.sample_rows, b, base_learners.as_rows(base, supervision)
        count = max(b, min(b * self.n_members, 10 * _MOST_SAMPLES))
        judgements = base_learners.as_judgements(base, supervision, count, rng)
        return sampling.sample_judgements, b, judgements

    def _subspaces(self, space: Space, sources: Array | None) -> tuple[Array, int]:
        """Each column's source, or -1 if it is constant, and how many sources a member draws.

        The columns that encode one of the user's are drawn together.
        """
        if sources is None or space.basis is not None:
            sources = np.arange(len(space.scale))
        total = len(np.unique(sources))
        sources = np.where(space.scale > 0, sources, -1)
        if self.max_features is None and not self.literal:
            varying = len(np.unique(sources[sources >= 0]))
            return sources, int(np.clip((varying + 1) // 2, 2, _MOST_COLUMNS))
        size = 0.5 if self.max_features is None else self.max_features
        return sources, sampling.read_size("max_features", size, total)

    def _space(self, X: Matrix, rng: Rng) -> Space:
        mean, scale = standardising(X)
        if self.pca_components is not None:
            rows = np.sort(rng.permutation(X.shape[0])[: most_rows(X)])
            basis = standardise(X[rows], self.pca_components, rng)[1]
            return Space(X, basis @ mean, np.ones(len(basis)), basis)
        if self.literal:
            return Space(X, np.zeros_like(mean), np.ones_like(scale))
        # Centring would fill in a sparse table, and no distance depends on it.
        return Space(X, np.zeros_like(mean) if sparse.issparse(X) else mean, scale)

    def _sound(self, results: list[RandomMember | ValueError]) -> list[RandomMember]:
        members = [result for result in results if isinstance(result, RandomMember)]
        errors = [result for result in results if isinstance(result, ValueError)]
        if not members:
            raise ValueError(f"No member could learn from its sample: {errors[0]}") from errors[0]
        if len(errors) > len(members):
            warn(
                f"{len(errors)} of {len(results)} members could not learn from their samples. "
                f"Raise max_samples or max_features. The first said: {errors[0]}"
            )
        return members

    def _keep_linear(
        self, members: list[RandomMember], space: Space, survey: Matrix, rng: Rng
    ) -> None:
        components = linear_sum(members, len(space.scale)) @ space.matrix()
        if self.n_components is not None:
            mapped = _apply_linear(survey, components)
            components = strongest_outputs(mapped, self.n_components, rng) @ components
        self.components_ = components

    def _keep_joined(
        self, members: list[RandomMember], space: Space, survey: Matrix, rng: Rng
    ) -> None:
        self.members_ = [(m.columns, m.fitted.mapping, m.factor) for m in members]
        self.mean_, self.scale_, self.basis_ = space.mean, space.scale, space.basis
        joined = self._joined(survey)
        self.n_outputs_ = self.n_components or min(joined.shape[1], MAX_OUTPUTS)
        self.projection_ = None
        if self.n_components is not None or joined.shape[1] > MAX_OUTPUTS:
            self.projection_ = strongest_outputs(joined, self.n_outputs_, rng)

    def _joined(self, X: Matrix) -> Matrix:
        """The identity's and the members' maps side by side, which is how metrics add."""
        space = Space(X, self.mean_, self.scale_, self.basis_)
        Z = space.take(np.arange(X.shape[0]), np.arange(len(self.scale_)))
        parts = [
            factor * base_learners.apply(mapping, Z[:, f]) for f, mapping, factor in self.members_
        ]
        if sparse.issparse(Z):
            return sparse.hstack([Z, sparse.csr_array(np.hstack(parts))], format="csr")
        return np.hstack([Z, *parts])

    def _transform(self, X: Matrix) -> Matrix:
        if hasattr(self, "components_"):
            return _apply_linear(X, self.components_)
        width = self.n_outputs_ if self.projection_ is None else self.projection_.shape[1]
        mapped = partial(
            map_blocks, function=self._projected, n_outputs=self.n_outputs_, width=width
        )
        return map_rows(mapped, X, self.n_jobs)

    def _projected(self, X: Matrix) -> Matrix:
        joined = self._joined(X)
        return joined if self.projection_ is None else joined @ self.projection_.T


def _apply_linear(X: Matrix, components: Matrix) -> Matrix:
    """A very wide map has an output for each column, so it leaves a sparse table sparse."""
    if sparse.issparse(X) and sparse.issparse(components):
        return X @ components.T
    return linalg.apply_map(X, components)
