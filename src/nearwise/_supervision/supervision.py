"""All that a fit is given about its rows, checked once and held as row positions."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from nearwise._math.robust import capped_weights, effective_size, wild_columns
from nearwise._supervision.comparisons import Comparisons
from nearwise._supervision.copies import find_copies
from nearwise._supervision.judgements import Judgements, check_weights
from nearwise._supervision.pairs import Pairs, answers, linked_sets, unchecked_pairs
from nearwise._supervision.targets import Durations, Numbers, Target, read_target
from nearwise._utils.messages import row_name, warn
from nearwise._utils.types import Array, Matrix, Rng

_LEAST_EFFECTIVE_ROWS = 100


@dataclass(frozen=True)
class Supervision:
    """A target, pairs, comparisons or several of them, with the rows' weights and groups.

    ``derive`` turns it into the kind that a learner needs.
    """

    n_rows: int
    labels: Array | None = None  # (n_rows,) class numbers; -1 where unlabelled
    values: Array | None = None  # (n_rows, n_targets); NaN where unlabelled
    pairs: Pairs | None = None
    comparisons: Comparisons | None = None
    weight: Array | None = None  # (n_rows,) with mean 1 over the rows that count; None if all equal
    groups: Array | None = None  # (n_rows,) group numbers
    dates: Array | None = None  # (n_rows,) the rank of when each row was recorded
    copies: Array | None = None  # (n_rows,) sets of equal rows, once they have been looked for
    order: Array | None = None  # (n_classes,) the rank of each class, if they are ordered
    n_classes: int | None = None  # some of which may have no row here

    @classmethod
    def read(
        cls,
        n_rows: int,
        y: Any = None,
        *,
        pairs: Any = None,
        comparisons: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        dates: Any = None,
        target: str = "auto",
    ) -> Self:
        """Check the arguments of ``fit``. A row of weight 0 counts as unlabelled."""
        _check_judgements("pairs", pairs, Pairs, n_rows)
        _check_judgements("comparisons", comparisons, Comparisons, n_rows)
        known = cls(n_rows) if y is None else cls.of_target(read_target(y, n_rows, target), None)
        if (weight := read_weights(sample_weight, n_rows)) is not None:
            known = known.only(np.flatnonzero(weight))
            if known.labels is not None and len(np.unique(known.labels[known.labelled()])) < 2:
                raise ValueError("Only one class has a sample_weight above zero.")
        codes = read_groups(groups, n_rows)
        if pairs is not None and codes is not None:
            pairs = _across_groups(pairs, codes)
        known = replace(known, pairs=pairs, comparisons=comparisons, weight=weight, groups=codes)
        # A fold of a cross-validation may be left with no judgements of one kind.
        if comparisons is not None and not len(comparisons.rows) and len(known.kinds) > 1:
            known = replace(known, comparisons=None)
        if pairs is not None and not len(answers(pairs)[0]) and len(known.kinds) > 1:
            known = replace(known, pairs=None)
        return replace(known, dates=date_ranks(dates, n_rows))

    @classmethod
    def of_target(cls, target: Target, weight: Array | None) -> Self:
        """Of a target that has been read, and weights that have been checked."""
        classes = None if target.labels is None else target.n_outputs
        known = cls(len(target.known), target.labels, target.values, weight=weight)
        return replace(known, order=getattr(target, "order", None), n_classes=classes)

    @property
    def has_target(self) -> bool:
        return self.labels is not None or self.values is not None

    @property
    def kinds(self) -> list[str]:
        """The kinds of supervision held, by the names of ``fit``'s arguments."""
        held = (self.has_target, self.pairs is not None, self.comparisons is not None)
        return [name for name, has in zip(("y", "pairs", "comparisons"), held, strict=True) if has]

    def labelled(self) -> Array:
        """Positions of the rows that have a target."""
        if self.labels is not None:
            return np.flatnonzero(self.labels >= 0)
        if self.values is not None:
            return np.flatnonzero(~np.isnan(self.values[:, 0]))
        return np.empty(0, dtype=np.intp)

    @cached_property
    def units(self) -> Array | None:
        """Each row's set of those that no split may part: its group, joined with its copies."""
        if self.copies is None or self.groups is None:
            return self.copies if self.groups is None else self.groups
        shift = self.groups.max() + 1
        links = np.column_stack([self.groups, shift + self.copies])
        return linked_sets(links, shift + self.copies.max() + 1)[self.groups]

    def winsorized(self) -> Self:
        """With wild targets drawn in and overwhelming weights capped, each with a warning."""
        weight, values = self.weight, self.values
        if weight is not None:
            least = min(np.count_nonzero(weight) / 4, _LEAST_EFFECTIVE_ROWS)
            if (size := effective_size(weight)) < 0.99 * least:
                warn(
                    f"The weights are so uneven that they leave about {size:.0f} row(s)' worth of "
                    "evidence. For learning and scoring, the heaviest are capped to leave "
                    f"{least:.0f}."
                )
                weight = read_weights(capped_weights(weight, least), self.n_rows)
        rows = self.labelled()
        for at, (low, high) in ({} if values is None else wild_columns(values[rows])).items():
            given, values = np.asarray(self.values)[:, at], np.array(values)
            values[:, at] = given.clip(low, high)
            row = int(np.nanargmax(np.abs(given - values[:, at])))
            warn(
                f"The target is '{given[row]:g}' in {row_name(row)}, where the rest run from "
                f"'{low:g}' to '{high:g}'. In learning and scoring, "
                f"{int((given != values[:, at])[rows].sum())} such value(s) are taken as the "
                "nearest ordinary one. Correct them, or leave them empty."
            )
        return replace(self, weight=weight, values=values)

    def with_copies(self, encoded: Matrix, *, say: bool = True) -> Self:
        """Knowing which of these rows are copies. With ``say``, a warning counts them."""
        found = find_copies(encoded, self.values if self.labels is None else self.labels)
        if found is None:
            return self
        joined = replace(self, copies=found.sets)
        n_units = len(pd.unique(np.asarray(joined.units)))
        n_groups = self.n_rows if self.groups is None else len(pd.unique(self.groups))
        if self.groups is not None and n_units < min(10, n_groups):
            return self  # equal rows chain the groups into one: the groups are what the user knows
        if say and found.n_copies and n_units < n_groups:
            warn(
                f"{found.n_copies:,} of the {self.n_rows:,} rows are copies of another. Copies are "
                "kept on one side of every split, so scores and intervals are for new rows."
            )
        return joined

    def screened(self, target: Target, encoded: Matrix) -> tuple[Self, Target]:
        """This and its target as a fit takes them: see ``with_copies`` and ``winsorized``."""
        if isinstance(target, Durations):  # copies share a time and cause, and no residual is wild
            timed = replace(self, values=np.column_stack([target.time, target.cause]))
            weight = replace(self, values=None).winsorized().weight
            return replace(self, weight=weight, copies=timed.with_copies(encoded).copies), target
        known = self.with_copies(encoded).winsorized()
        if isinstance(target, Numbers):
            target = target.winsorized(np.asarray(known.values))
        return known, target

    def as_ranks(self) -> Self:
        """With ordered classes as numbers, so that a near miss counts for less than a far one."""
        if self.order is None or self.labels is None:
            return self
        ranks = np.where(self.labels < 0, np.nan, self.order[self.labels])
        return replace(self, labels=None, values=ranks[:, None], order=None)

    def target_only(self) -> Self:
        """Without any pairs or comparisons."""
        return replace(self, pairs=None, comparisons=None)

    def without_lone_dissimilar(self) -> Self:
        """Without the pairs if none is similar: alone, the rest teach a metric nothing."""
        useless = self.pairs is not None and not len(self.pairs.similar)
        return replace(self, pairs=None) if useless else self

    def take(self, rows: Array) -> Self:
        """The supervision of these rows, renumbered."""
        names = ("labels", "values", "pairs", "comparisons", "weight", "groups", "dates", "copies")
        held = {name: getattr(self, name) for name in names}
        parts = {name: part[rows] for name, part in held.items() if part is not None}
        return replace(self, n_rows=len(rows), **parts)

    def only(self, rows: Array) -> Self:
        """With a target for these rows alone."""
        is_kept = np.isin(np.arange(self.n_rows), rows)
        labels = None if self.labels is None else np.where(is_kept, self.labels, -1)
        values = None if self.values is None else np.where(is_kept[:, None], self.values, np.nan)
        return replace(self, labels=labels, values=values)

    def sample_rows(self, most: int, rng: Rng) -> Array:
        """At most ``most`` rows, sorted: whole judgements, then labelled rows, then others."""
        if self.n_rows <= most:
            return np.arange(self.n_rows)
        judged = []
        if self.pairs is not None:
            judged.append(answers(self.pairs)[0])
        if self.comparisons is not None:
            judged.append(self.comparisons.rows)
        share = most // max(1, len(self.kinds))
        queue = [pd.unique(rng.permutation(rows).ravel())[:share] for rows in judged]
        labelled = rng.permutation(self.labelled())
        if self.labels is not None:
            # A few rows of every class go first, so that a rare class is not sampled away.
            turn = pd.Series(labelled).groupby(self.labels[labelled]).cumcount().to_numpy()
            reserved = min(50, share // (4 * (self.labels.max() + 1)) + 1)
            queue.append(labelled[turn < reserved])
        queue += [labelled[:most], rng.choice(self.n_rows, most, replace=False)]
        return np.sort(pd.unique(np.concatenate(queue))[:most])

    def fit_arguments(self) -> dict[str, Any]:
        """Arguments for the ``fit`` of any learner, ours or a user's: only those that are held."""
        y: Array | None = self.labels
        if self.labels is not None and (self.labels < 0).any():
            y = np.where(self.labels < 0, np.nan, self.labels)
        if self.values is not None:
            y = self.values[:, 0] if self.values.shape[1] == 1 else self.values
        arguments = {
            "y": y,
            "pairs": self.pairs,
            "comparisons": self.comparisons,
            "sample_weight": self.weight,
            "groups": self.groups,
        }
        return {name: value for name, value in arguments.items() if value is not None}


def read_weights(sample_weight: Any, n_rows: int) -> Array | None:
    """Weights scaled to a mean of 1 over those above zero, or None if they are all equal."""
    if sample_weight is None:
        return None
    weight = check_weights("sample_weight", sample_weight, n_rows)
    if not weight.any():
        raise ValueError("Every sample_weight is zero. At least one must be above zero.")
    return weight / weight[weight > 0].mean() if np.ptp(weight) else None


def read_groups(groups: Any, n_rows: int) -> Array | None:
    """Group numbers from 0. A row whose group is missing is a group of its own."""
    if groups is None:
        return None
    array = np.asarray(groups)
    if array.shape != (n_rows,):
        raise ValueError(f"groups must hold {n_rows} values, but has shape {array.shape}.")
    codes, names = pd.factorize(array)
    codes[codes < 0] = len(names) + np.arange((codes < 0).sum())
    return np.asarray(codes)


def date_ranks(dates: Any, n_rows: int) -> Array | None:
    """The rank of each row's date, from 0. Rows with none count as the earliest."""
    if dates is None:
        return None
    if np.shape(dates) != (n_rows,):
        raise ValueError(f"dates must hold {n_rows} values, but has shape {np.shape(dates)}.")
    cells = pd.Series(dates if hasattr(dates, "dtype") else list(dates))
    try:
        ranks = pd.factorize(cells, sort=True)[0]
    except TypeError:
        raise ValueError(
            "dates must be of one kind that sorts, such as dates or numbers."
        ) from None
    if ranks.max() < 1:
        raise ValueError("dates must hold at least two different values.")
    if gaps := int((ranks < 0).sum()):
        warn(f"{gaps:,} row(s) have no date, and count as the earliest.")
    return np.asarray(np.maximum(ranks, 0))


def _check_judgements(name: str, judgements: Any, kind: type[Judgements], n_rows: int) -> None:
    if judgements is None:
        return
    if not isinstance(judgements, kind):
        raise ValueError(f"{name} must be nearwise.{kind.__name__}(..., n_rows=len(X)).")
    if judgements.n_rows != n_rows:
        raise ValueError(
            f"The {name} are about a table of {judgements.n_rows} rows, but X has {n_rows}. "
            f"Index them as you indexed X: {name}[rows]."
        )


def _across_groups(pairs: Pairs, groups: Array) -> Pairs:
    alike = np.not_equal(*groups[pairs.similar].T)
    unlike = np.not_equal(*groups[pairs.dissimilar].T)
    if inside := int((~alike).sum() + (~unlike).sum()):
        warn(f"{inside} pair(s) lie within one group and are left out of training.")
    weights = pairs.similar_weight * alike, pairs.dissimilar_weight * unlike
    return unchecked_pairs(pairs.similar, pairs.dissimilar, pairs.n_rows, *weights)
