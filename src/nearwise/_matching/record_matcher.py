"""Finding the rows that are the same person, product or place."""

from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearwise._matching.records.candidates import prepare, read_source
from nearwise._matching.records.fields import Field, as_frame, read_like
from nearwise._matching.records.learning import learn
from nearwise._matching.records.model import RecordModel
from nearwise._matching.records.resolution import Linker, Resolution, settled
from nearwise._matching.records.stewardship import merged_rows, renumbered
from nearwise._matching.records.wording import reasons
from nearwise._matching.suggestions import make_sheet, shown_columns
from nearwise._metrics.table_estimator import Roles
from nearwise._supervision.pairs import Pairs, answers, unchecked_pairs
from nearwise._supervision.supervision import Supervision
from nearwise._utils.checks import check_choice, check_number, make_rng
from nearwise._utils.messages import either, listing, warn
from nearwise._utils.parallel import one_blas_thread
from nearwise._utils.schema import stored
from nearwise._utils.state import fresh_fit
from nearwise._utils.types import Array, Seed, Table


@stored("RecordMatcher")
class RecordMatcher(BaseEstimator):
    """Finds duplicates within a table, or links among several (entity resolution, record linkage).

    It needs no answers: it learns each column's match weights from the table itself. Judged pairs
    correct those, always hold and, if ``suggest_pairs`` chose them, measure the precision.

    Parameters
    ----------
    threshold : float, default=0.5
        The probability from which a pair is a match. Raise it where a false match costs more.
    one_to_one : bool, default=False
        With sources, give an entity at most one row of each.
    within : bool, default=False
        With sources, also seek duplicates inside each.
    ignore : column names or positions, optional
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional

    Attributes
    ----------
    labels_ : array of shape (n_rows,)
        Each row's entity, numbered from 0 in the order of their first rows, or as ``previous``.
    n_entities_ : int
    scores_ : dict
        Counts of pairs: ``n_judged``, ``n_compared``, and ``n_doubtful`` with a probability from
        0.1 to 0.9. With ``n_drawn`` random pairs among the answers: the table's ``precision``, its
        standard ``precision_error``, and the model's estimate of ``recall``. With ``n_tested`` in
        its place, ``precision`` and ``recall`` are those of the judged pairs alone, each held out.
        With ``previous``: ``n_merges``, ``n_splits`` and ``n_new`` entities.
    column_types_ : dict
        Each column is compared as "text", or is "ignored". Numbers and dates are compared by
        their values too.

    Examples
    --------
    >>> import pandas as pd
    >>> import nearwise as nw
    >>> X = pd.DataFrame({
    ...     "name": ["Ann Lee", "Anne Lee", "Bo Chan", "Dev Rao", "RAO, DEV"],
    ...     "street": ["4 Elm St", "4 Elm Street", "90 Oak Rd", "17 Mill Ln", "17 Mill Lane"],
    ... })
    >>> pairs = nw.Pairs([(0, 1)], [(1, 2)], n_rows=5)
    >>> matcher = nw.RecordMatcher(random_state=0).fit(X, pairs=pairs)
    >>> matcher.labels_.tolist()
    [0, 0, 1, 2, 2]
    >>> matcher.predict(pd.DataFrame({"name": ["Bo Chann"], "street": ["90 Oak Road"]})).tolist()
    [1]
    """

    labels_: Annotated[Array, "labels: int[rows]"]
    n_entities_: Annotated[int, "n_entities"]
    scores_: Annotated[dict[str, float], "scores"]
    column_types_: Annotated[dict[str, str], "column_types"]
    n_features_in_: Annotated[int, "n_features_in"]
    feature_names_in_: Annotated[Array, "feature_names_in?: array[_]"]
    roles_: Annotated[Roles, "roles?"]
    _ids: Annotated[Array | None, "ids: array[rows]"]
    _sources: Annotated[list[Any], "sources"]
    _model: Annotated[RecordModel, "model"]
    _found: Annotated[Resolution, "found"]

    def __init__(
        self,
        *,
        threshold: float = 0.5,
        one_to_one: bool = False,
        within: bool = False,
        ignore: Any = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.threshold = threshold
        self.one_to_one = one_to_one
        self.within = within
        self.ignore = ignore
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fresh_fit
    def fit(
        self,
        X: Table,
        y: None = None,
        *,
        pairs: Pairs | None = None,
        source: Any = None,
        ids: Any = None,
        previous: Any = None,
    ) -> Self:
        """Learn from the pairs, and find the entities.

        Parameters
        ----------
        X : frame or array of shape (n_rows, n_columns)
            To link several tables, put one below the other.
        y : None
        pairs : Pairs, optional
            Judged pairs, such as those of ``suggest_pairs(..., task="match")``.
        source : array-like of shape (n_rows,), optional
            Which table each row is from. Without ``within``, matches are sought only across them.
        ids : array-like of shape (n_rows,), optional
            Each row's name in ``best_matches``. By default it is the row's position.
        previous : array-like or Series, optional
            The entities of an earlier run, which then keep their numbers. An array is of the first
            rows, with -1 for a new one. A Series is indexed by ID, or by source and ID.

        Returns
        -------
        RecordMatcher
        """
        check_number("threshold", self.threshold, 0, 1, strict=True)
        check_choice("one_to_one", self.one_to_one, (False, True))
        check_choice("within", self.within, (False, True))
        if y is not None:
            raise ValueError("RecordMatcher learns from pairs, given by name: fit(X, pairs=pairs).")
        if self.one_to_one and (source is None or self.within):
            needed = either("source=, and no within=", "two tables or --source, and no --within")
            raise ValueError(f"One-to-one linking needs {needed}.")
        rng, n_rows = make_rng(self.random_state), len(as_frame(X))
        Supervision.read(n_rows, pairs=pairs)
        pairs = Pairs([], n_rows=n_rows) if pairs is None else pairs
        if ids is not None and np.shape(ids) != (n_rows,):
            raise ValueError(f"ids must hold {n_rows} values, but has shape {np.shape(ids)}.")
        with one_blas_thread():
            table = learn(prepare(X, source, self.within, self.ignore, self.n_jobs), pairs, rng)
            linker = Linker(table, self.threshold, self.one_to_one)
            self._found, labels, self.scores_ = Resolution.of(linker, pairs)
        self._model, (ends, same, _) = table.model, answers(pairs)
        self._ids = None if ids is None else np.asarray(ids)
        self.labels_, self.n_entities_ = labels, int(labels.max()) + 1
        if previous is not None:
            self.labels_, changes = renumbered(labels, previous, self._ids, source)
            self.scores_ |= changes
        names, used = list(as_frame(X)), {field.name: "text" for field in self._model.fields}
        self.column_types_ = dict.fromkeys(names, "ignored") | used
        self.n_features_in_, self._sources = len(names), read_source(source, n_rows)[1]
        if hasattr(X, "columns"):
            self.feature_names_in_ = np.array(names, dtype=object)
        if count := (np.equal(*labels[ends].T) != same).sum():
            warn(f"{count:,} answer(s) are not respected, as they contradict others.")
        return self

    def fit_predict(self, X: Table, y: None = None, **arguments: Any) -> Array:
        """Fit, and return ``labels_``.

        Parameters
        ----------
        X, y, **arguments
            As for ``fit``.

        Returns
        -------
        array of shape (n_rows,)
        """
        return self.fit(X, y, **arguments).labels_

    def predict(self, X: Table, *, source: Any = None) -> Array:
        """Match new rows against the fitted ones, each as if it alone had been added to them.

        Parameters
        ----------
        X : frame or array of shape (n_new, n_columns)
        source : a source of ``fit``, or one for each row, optional
            Without ``within``, a row is then matched only with the other tables.

        Returns
        -------
        array of shape (n_new,)
            The entity of each row's best match, or -1 if it has none.
        """
        return self._best_old(X, source)[0]

    def best_matches(self, X: Table = None, *, source: Any = None) -> pd.DataFrame:
        """Each row's best match, and the columns that speak for and against it.

        Parameters
        ----------
        X : frame or array of shape (n_rows, n_columns), optional
            New rows. By default the fitted ones.
        source : optional
            As for ``predict``.

        Returns
        -------
        DataFrame of shape (n_rows, 5 or 6)
            ``entity``; the fitted row that is the ``match``; its ``probability``; and the columns
            ``for`` and ``against`` it, strongest first. The last four are empty with no match.
            With over two sources, or ``within``, ``match_source`` follows.
        """
        check_is_fitted(self, "labels_")
        if X is None:
            rows, log_odds, entity = self._found.partner, self._found.log_odds, self.labels_
            ends = np.column_stack([np.arange(len(rows)), rows])
            evidence = self._model.evidence(ends[rows >= 0])
        else:
            entity, rows, log_odds, evidence = self._best_old(X, source)
        found = np.flatnonzero(rows >= 0)
        names = self._names[rows[found]]
        names = pd.array(names) if self._ids is None else names.astype(object)
        columns = {"match": names, "probability": expit(log_odds[found].astype(np.float64))}
        compared = [field.name for field in self._model.fields]
        columns |= reasons(evidence, compared, self._model.weakest_reason)
        if len(self._sources) > 1 + self._model.across:  # then an ID may not say which table
            columns["match_source"] = self._tables[rows[found]]
        return pd.DataFrame({"entity": entity}).join(pd.DataFrame(columns, found))

    def predict_pairs(self, X: Table, pairs: Any) -> Array:
        """Whether each pair is a match. With ``one_to_one``, fitted rows are if they are linked.

        Parameters
        ----------
        X, pairs
            As for ``predict_pairs_proba``.

        Returns
        -------
        array of shape (n_pairs,), of True or False
        """
        chances, copied = self._chances(X, pairs)
        is_linked = np.equal(*self.labels_[copied].T)
        is_settled = self.one_to_one & (copied >= 0).all(axis=1)
        return np.where(is_settled, is_linked, chances >= self.threshold)

    def predict_pairs_proba(self, X: Table, pairs: Any) -> Array:
        """Each pair's probability of being a match. It is 0 or 1 where the answers settle it.

        Parameters
        ----------
        X : frame or array of shape (n_rows, n_columns)
            The fitted table, or any other. Its rows and the fitted ones are each pair's rivals.
        pairs : array-like of shape (n_pairs, 2), or Pairs
            Positions of X's rows. Of a ``Pairs``, the similar come first.

        Returns
        -------
        array of shape (n_pairs,)
        """
        return self._chances(X, pairs)[0]

    def explain_pairs(self, X: Table, pairs: Any) -> pd.DataFrame:
        """Each column's evidence for a match in bits, or if negative against it.

        Parameters
        ----------
        X, pairs
            As for ``predict_pairs_proba``.

        Returns
        -------
        DataFrame of shape (n_pairs, n_compared_columns)
            One bit doubles the odds, and a gap gives 0. The probability also rests on the table's
            size, and on the other rows of the two entities.
        """
        _, model, ends = self._locate(X, pairs)
        return pd.DataFrame(model.evidence(ends), columns=[field.name for field in model.fields])

    def merged(self, X: Table) -> pd.DataFrame:
        """One row for each entity: in each column its commonest value or, among equals, the first.

        Spellings of a value count together, and gaps and placeholders do not count.

        Parameters
        ----------
        X : frame or array of shape (n_rows, n_columns)
            The fitted table, with any further columns.

        Returns
        -------
        DataFrame of shape (n_entities, 2 + 2 * n_columns)
            ``entity``, ``n_rows``, and each column followed by the row that gave its value, as
            ``name (from)``. With sources, that is the source, a colon and the ID.
        """
        frame, names = self._fitted(X), self._names
        if self._sources:
            names = self._tables.astype(str).astype(object) + ":" + names.astype(str).astype(object)
        return merged_rows(frame, self._model.fields, self.labels_, names)

    def doubtful_pairs(self, X: Table) -> pd.DataFrame:
        """The pairs in doubt, as a sheet to fill in: first those that could change most matches.

        Parameters
        ----------
        X : frame or array of shape (n_rows, n_columns)
            The fitted table.

        Returns
        -------
        DataFrame
            At most 2,000 pairs, laid out as by ``suggest_pairs``. Its ``attrs`` hold each pair's
            ``rows`` and ``probability``.
        """
        frame, found = self._fitted(X), self._found
        ignored = [name for name in frame if self.column_types_.get(name) == "ignored"]
        shown, source = shown_columns(frame, None, ignored), self._tables if self._sources else None
        sheet = make_sheet(frame, found.doubtful, self._names, shown, source)
        sheet.attrs = {"rows": found.doubtful.tolist(), "probability": found.doubts.tolist()}
        return sheet

    @property
    def _names(self) -> Array:
        return np.arange(len(self.labels_)) if self._ids is None else self._ids

    @property
    def _tables(self) -> Array:
        return np.array(self._sources, object)[self._model.source]

    def _fitted(self, X: Table) -> pd.DataFrame:
        check_is_fitted(self, "labels_")
        if len(frame := as_frame(X)) != len(self.labels_):
            raise ValueError(f"X must be the fitted table, of {len(self.labels_):,} rows.")
        return frame

    def _read(self, X: Table) -> list[Field]:
        check_is_fitted(self, "labels_")
        frame, source = as_frame(X), self._model.source
        by_name = hasattr(X, "columns") and hasattr(self, "feature_names_in_")
        source = source if len(source) == len(frame) else np.zeros(len(frame), int)
        self._model.n_jobs = self.n_jobs
        return read_like(frame, self._model.fields, list(self.column_types_), by_name, source)

    def _locate(self, X: Table, pairs: Any) -> tuple[Array, RecordModel, Array]:
        fields = self._read(X)
        n_rows = len(fields[0].codes)
        pairs = pairs if isinstance(pairs, Pairs) else unchecked_pairs(pairs, None, n_rows)
        Supervision.read(n_rows, pairs=pairs)
        return self._model.locate(fields, answers(pairs)[0])

    def _chances(self, X: Table, pairs: Any) -> tuple[Array, Array]:
        """Each pair's probability, and the fitted rows of which its rows are copies, or -1."""
        copied, model, ends = self._locate(X, pairs)
        verdict = settled(copied, self._found.pairs, self._found.links) * (copied >= 0).all(axis=1)
        return np.where(verdict, verdict > 0, expit(model.log_odds(ends))).astype(float), copied

    def _best_old(self, X: Table, source: Any) -> tuple[Array, Array, Array, Array]:
        """Each row's entity and fitted match, or -1; its log odds; and the matches' evidence."""
        fields = self._read(X)
        n_rows = len(fields[0].codes)
        tries = [0, 1] if self._model.sided else [-1]
        sides = np.tile(np.array(tries, np.int32), (n_rows, 1))
        if source is not None:
            given = np.broadcast_to(np.asarray(source, dtype=object), n_rows)
            sides = pd.Index(self._sources, dtype=object).get_indexer(given)[:, None]
            if (sides < 0).any():
                known = listing(self._sources) or "none"
                raise ValueError(f"source must be among those of fit: {known}.")
        with one_blas_thread():
            rows, log_odds, evidence = self._model.best_old(fields, sides)
        rows[expit(log_odds) < self.threshold] = -1
        return np.where(rows < 0, -1, self.labels_[rows]), rows, log_odds, evidence[rows >= 0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
