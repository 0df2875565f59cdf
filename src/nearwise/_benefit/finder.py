"""A study's patients in the shared case store, searched arm by arm."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from nearwise._benefit.similar import ArmOutcomes, SimilarPatients
from nearwise._benefit.study import Study
from nearwise._cases.finder import CaseFinder
from nearwise._cases.records import Records
from nearwise._cases.similar import Found, find_cases
from nearwise._utils.checks import check_count
from nearwise._utils.types import Array, Matrix, Rng, Table


class ArmFinder(CaseFinder):
    """The base of ``BenefitEstimator``. Its cases' target is ``ArmOutcomes``."""

    search = "exact"

    @property
    def cohort_size_(self) -> int:
        """From 20 to 200, growing as the root of the smallest arm, if that has so many."""
        return min(max(int(1.5 * self._smallest_arm**0.5), 20), 200, self._smallest_arm - 1)

    def explain(
        self,
        X: Table,
        n_cases: int | None = 5,
        *,
        ids: Any = None,
        groups: Any = None,
        training: bool = False,
    ) -> SimilarPatients:
        """The nearest patients of each arm: the first of the cohort.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        n_cases : int or None, default=5
            None lists the whole cohort.
        ids, groups : array-like of shape (n_rows,), optional
            A row is never its own evidence: see ``similar_cases``.
        training : bool, default=False
            Whether X is the table given to ``fit``, whose rows are then known without IDs.

        Returns
        -------
        SimilarPatients
        """
        count = self.cohort_size_ if n_cases is None else n_cases
        return self._similar(X, count, training, ids=ids, groups=groups)

    def _keep_patients(
        self, encoded: Matrix, study: Study, groups: Any, records: Records, rng: Rng, **fields: Any
    ) -> None:
        """The study is in the table's order. A row that was left out is a blank in the store."""
        every, rows = np.arange(records.n_rows), study.rows
        if groups is not None or study.groups.max() + 1 < len(rows):  # copies are one patient
            names = study.groups if groups is None else np.asarray(groups)[rows]
            groups = pd.Series(names, rows, dtype=object).reindex(every)
        spread = sparse.eye_array(len(every), format="csr", dtype=encoded.dtype)[:, rows]
        store = self._new_store(spread @ encoded, rows, self._embed(encoded), groups, rng, **fields)
        self._keep(replace(store, records=records.without(np.delete(every, rows))), rng)

    def _similar(self, X: Table, count: int, training: bool, **chosen: Any) -> SimilarPatients:
        check_count("n_cases", count)
        points, store = self._locate(X), self.cases_
        if training and len(points) != store.records.n_rows:
            raise ValueError(
                f"training=True is for the table given to fit, which has {store.records.n_rows} "
                f"rows, but X has {len(points)}."
            )
        count, names = min(count, len(store)), np.arange(len(points))
        shape = len(points), count * len(self._arms)
        cases, distances = np.full(shape, -1), np.full(shape, np.inf)
        for arm, (finder, members) in enumerate(self._arms):
            if training:
                search = finder.cases_.search(points, store.row_groups, self.n_jobs)
                gaps, near = finder.cases_.nearest_people(search, len(points), count)
            else:
                _, names, near, gaps = find_cases(finder, X, points, count, **chosen)
            places = slice(arm * count, arm * count + near.shape[1])
            cases[:, places], distances[:, places] = np.append(members, -1)[near], gaps
        return SimilarPatients(Found(store, names, cases, distances))

    @cached_property
    def _arms(self) -> list[tuple[Self, Array]]:
        """For each arm, the model with that arm's cases alone, and their positions among all."""
        check_is_fitted(self, "cases_")
        store, target, arms = self.cases_, self.cases_.target, []
        assert isinstance(target, ArmOutcomes)
        for arm in range(len(target.arms)):
            finder, own = copy.copy(self), np.flatnonzero(target.arm == arm)
            parts: dict[str, Any] = {"index": store.index.take(own), "target": target.take(own)}
            finder.cases_ = replace(store, positions=store.positions[own], **parts)
            arms.append((finder, own))
        return arms

    @property
    def _smallest_arm(self) -> int:
        return min(finder.cases_.n_people for finder, _ in self._arms)

    def _withdraw(self, rows: Array) -> None:
        raise ValueError(
            "Every patient is part of a study's evidence and of its estimates. To withdraw some, "
            "fit again without them."
        )
