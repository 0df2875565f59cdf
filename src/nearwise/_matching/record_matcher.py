"""Finding the rows that are the same person, product or place."""

from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearwise._matching.records.fields import Field, as_frame, read_like
from nearwise._matching.records.learning import learn
from nearwise._matching.records.model import RecordModel
from nearwise._matching.records.prepared import Prepared
from nearwise._matching.records.queries import Located, best_old
from nearwise._matching.records.resolution import Resolution, settled
from nearwise._matching.records.wording import FIRST_GUESS, held_out_scores, reasons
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
    """Finds duplicates within a table, or links between two (entity resolution, record linkage).

    Each row gets about ten candidates from a sparse search. Judged pairs teach how much each
    column's kinds of agreement count, and always hold. With none, the result is a first guess.

    Parameters
    ----------
    threshold : float, default=0.5
        The probability from which a pair is a match. Raise it where a false match costs more.
    one_to_one : bool, default=False
        With two sources, link each row to at most one row of the other.
    ignore : column names or positions, optional
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional

    Attributes
    ----------
    labels_ : array of shape (n_rows,)
        Each row's entity, numbered from 0 in the order of their first rows.
    n_entities_ : int
    scores_ : dict
        ``n_judged`` pairs. With five of each kind, the ``precision`` and ``recall`` of the
        ``n_tested`` when held out. ``n_compared`` pairs, of which ``n_doubtful`` have a probability
        from 0.2 to 0.8.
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
        ignore: Any = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.threshold = threshold
        self.one_to_one = one_to_one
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
    ) -> Self:
        """Learn from the pairs, and find the entities.

        Parameters
        ----------
        X : frame or array of shape (n_rows, n_columns)
            To link two tables, put one below the other.
        y : None
        pairs : Pairs, optional
            Judged pairs, such as those of ``suggest_pairs(..., task="match")``.
        source : array-like of shape (n_rows,), optional
            Which of two tables each row is from. Matches are then sought only across them.
        ids : array-like of shape (n_rows,), optional
            Each row's name in ``best_matches``. By default it is the row's position.

        Returns
        -------
        RecordMatcher
        """
        check_number("threshold", self.threshold, 0, 1, strict=True)
        check_choice("one_to_one", self.one_to_one, (False, True))
        if y is not None:
            raise ValueError("RecordMatcher learns from pairs, given by name: fit(X, pairs=pairs).")
        if self.one_to_one and source is None:
            needed = either("source=", "a second table, or --source")
            raise ValueError(f"One-to-one linking needs {needed}.")
        rng, n_rows = make_rng(self.random_state), len(as_frame(X))
        Supervision.read(n_rows, pairs=pairs)
        pairs = Pairs([], n_rows=n_rows) if pairs is None else pairs
        if ids is not None and np.shape(ids) != (n_rows,):
            raise ValueError(f"ids must hold {n_rows} values, but has shape {np.shape(ids)}.")
        with one_blas_thread():
            table = Prepared.of(X, source, self.ignore, self.n_jobs)
            scorer, held_out, same = learn(table, pairs, rng)
            self._model, scores = RecordModel.of(table, scorer, *table.judged(pairs))
            self._found, counts = Resolution.of(
                table, self._model, scores, pairs, self.threshold, self.one_to_one
            )
        self.labels_, self.n_entities_ = self._found.labels, int(self._found.labels.max()) + 1
        self.scores_ = {"n_judged": len(pairs.similar) + len(pairs.dissimilar), **counts}
        self.scores_ |= held_out_scores(expit(held_out) >= self.threshold, same)
        used = {field.name: "text" for field in self._model.fields}
        self.column_types_ = dict.fromkeys(table.names, "ignored") | used
        self.n_features_in_, self._sources = len(table.names), table.sources
        if hasattr(X, "columns"):
            self.feature_names_in_ = np.array(table.names, dtype=object)
        self._ids = None if ids is None else np.asarray(ids)
        if not self.scores_["n_judged"]:
            warn(
                FIRST_GUESS.format(
                    either('suggest_pairs(task="match")', "`nearwise suggest --task match`")
                )
            )
        if count := self._found.n_broken:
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
            A row is then matched only with the other table. By default it is with both.

        Returns
        -------
        array of shape (n_new,)
            The entity of each row's best match, or -1 if it has none.
        """
        rows = self._best_old(X, source)[0]
        return np.where(rows < 0, -1, self.labels_[rows])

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
        DataFrame of shape (n_rows, 5)
            ``entity``; the fitted row that is the ``match``; its ``probability``; and the columns
            ``for`` and ``against`` it, strongest first. The last four are empty with no match.
        """
        check_is_fitted(self, "labels_")
        if X is None:
            rows, log_odds, entity = self._found.partner, self._found.log_odds, self.labels_
            ends = self._found.record_of[np.column_stack([np.arange(len(rows)), rows])[rows >= 0]]
            evidence = self._model.evidence(ends, self.n_jobs)
        else:
            rows, log_odds, evidence = self._best_old(X, source)
            entity, evidence = np.where(rows < 0, -1, self.labels_[rows]), evidence[rows >= 0]
        found = np.flatnonzero(rows >= 0)
        names = (
            pd.array(rows[found]) if self._ids is None else self._ids[rows[found]].astype(object)
        )
        columns = {"match": names, "probability": expit(log_odds[found].astype(np.float64))}
        columns |= reasons(evidence, [field.name for field in self._model.fields])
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
        located = self._locate(X, pairs)
        matches = self._chances(located) >= self.threshold
        if self.one_to_one:
            known = (located.old >= 0).all(axis=1)
            matches[known] = np.equal(*self.labels_[located.old[known]].T)
        return matches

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
        return self._chances(self._locate(X, pairs))

    def explain_pairs(self, X: Table, pairs: Any) -> pd.DataFrame:
        """How strongly each column speaks for a match, or if negative against it.

        Parameters
        ----------
        X, pairs
            As for ``predict_pairs_proba``.

        Returns
        -------
        DataFrame of shape (n_pairs, n_compared_columns)
            In log odds, and 0 for a gap. They leave out the rivals, so their sum is not the whole.
        """
        evidence = self._locate(X, pairs).measured(
            self._model, self._found, "evidence", self.n_jobs
        )
        return pd.DataFrame(evidence, columns=[field.name for field in self._model.fields])

    def _read(self, X: Table) -> list[Field]:
        check_is_fitted(self, "labels_")
        frame, source = as_frame(X), self._model.source[self._found.record_of]
        by_name = hasattr(X, "columns") and hasattr(self, "feature_names_in_")
        source = source if len(source) == len(frame) else np.zeros(len(frame))
        return read_like(frame, self._model.fields, list(self.column_types_), by_name, source)

    def _locate(self, X: Table, pairs: Any) -> Located:
        fields = self._read(X)
        n_rows = len(fields[0].codes)
        pairs = pairs if isinstance(pairs, Pairs) else unchecked_pairs(pairs, None, n_rows)
        Supervision.read(n_rows, pairs=pairs)
        return Located.of(self._model, self._found, fields, answers(pairs)[0])

    def _chances(self, located: Located) -> Array:
        chances = expit(located.measured(self._model, self._found, "log_odds", self.n_jobs))
        known = np.flatnonzero((located.old >= 0).all(axis=1))
        verdict = settled(located.old[known], self._found.pairs, self._found.links)
        # Two copies stand for one fitted row, and no answer says that they are the same.
        verdict[np.equal(*located.old[known].T) & np.not_equal(*located.ends[known].T)] = 0
        chances[known] = np.where(verdict, verdict > 0, chances[known])
        return np.asarray(chances, dtype=np.float64)

    def _best_old(self, X: Table, source: Any) -> tuple[Array, Array, Array]:
        """Each row's match among the fitted rows or -1, its log odds, and each field's evidence."""
        fields = self._read(X)
        n_rows = len(fields[0].codes)
        sides = np.tile(np.arange(max(1, len(self._sources)), dtype=np.int8), (n_rows, 1))
        if source is not None:
            given = np.broadcast_to(np.asarray(source, dtype=object), n_rows)
            sides = (
                pd.Index(self._sources, dtype=object).get_indexer(given)[:, None].astype(np.int8)
            )
            if (sides < 0).any():
                raise ValueError(
                    f"source must be among those of fit: {listing(self._sources) or 'none'}."
                )
        with one_blas_thread():
            records, log_odds, evidence = best_old(self._model, fields, sides, self.n_jobs)
        rows = np.where(expit(log_odds) >= self.threshold, self._found.first_row[records], -1)
        return rows, log_odds, evidence

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
