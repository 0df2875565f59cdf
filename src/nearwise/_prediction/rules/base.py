"""What a rule is given, and what it gives."""

from typing import NamedTuple

from nearwise._cases.store import CaseStore
from nearwise._metrics.maps import Map
from nearwise._utils.types import Array, Matrix


class Queries(NamedTuple):
    """Rows to score. A rule asks for the form that it needs."""

    encoded: Matrix
    map: Map
    n_jobs: int | None

    def points(self) -> Array:
        return self.map.embed(self.encoded, self.n_jobs)

    def views(self) -> list[Array]:
        return self.map.views(self.encoded, self.n_jobs)


class Rule:
    """Turns the cases near a query into its score."""

    def scores(self, cases: CaseStore, queries: Queries) -> Array:
        """(n_queries, n_targets)."""
        raise NotImplementedError

    def weights(self, cases: CaseStore, queries: Queries) -> tuple[Matrix, Array]:
        """Sparse weights (n_queries, n_cases), and the baseline (n_queries, n_targets)."""
        raise NotImplementedError

    def extended(self, cases: CaseStore, added: Queries) -> "Rule":
        """The rule for a store whose last cases, ``added``, are new."""
        return self

    def reduced(self, cases: CaseStore, is_kept: Array, n_jobs: int | None) -> "Rule":
        """The rule for ``cases``: those of its own that ``is_kept`` marks.

        It must hold nothing of the others, so a rule that stores anything by case overrides this.
        """
        return self
