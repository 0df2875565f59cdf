"""The default metric: the best that we know for the supervision given."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Self

from scipy import sparse

from nearwise._columns.encoder import Encoded
from nearwise._ensemble import kinds
from nearwise._ensemble.bag import Bag
from nearwise._ensemble.ensemble import Member
from nearwise._ensemble.fitting import fit_ensemble
from nearwise._ensemble.losses import loss_of
from nearwise._math import linalg
from nearwise._math.standardisation import most_rows, standardise
from nearwise._metrics.auto.joining import join_members
from nearwise._metrics.auto.judged import learn_from_judgements
from nearwise._metrics.auto.linear import learn_linear
from nearwise._metrics.auto.search import learn_for_search
from nearwise._metrics.base import MatrixMixin, Metric, check_outputs, with_outputs
from nearwise._metrics.influence import by_input_column, column_effects, shuffled_sample
from nearwise._metrics.maps import MatrixMap
from nearwise._metrics.table_estimator import TableEstimator
from nearwise._supervision.comparisons import Comparisons
from nearwise._supervision.pairs import Pairs
from nearwise._supervision.supervision import Supervision
from nearwise._utils.blocks import dense
from nearwise._utils.checks import check_choice, check_count, make_rng
from nearwise._utils.parallel import one_blas_thread
from nearwise._utils.schema import stored
from nearwise._utils.state import fresh_fit
from nearwise._utils.types import Array, Matrix, Rng, Seed, Table


@stored("AutoMetric")
@dataclass(eq=False, repr=False, kw_only=True)
class AutoMetric(TableEstimator, MatrixMixin, Metric):
    """The default metric, with nothing to tune. It takes a raw table: text, dates and gaps.

    From classes or numbers it learns an ensemble of non-linear members, weighed by rows that they
    did not see. From pairs or comparisons it learns a linear ensemble, which
    joins the other if both are given. With no supervision it is
    standardised distance.

    Parameters
    ----------
    linear : bool
        Keep the metric one matrix on the encoded columns, which can be exported.
    task : "predict" or "search"
        "search" learns a linear map of embeddings that ranks every relevant row first.
    n_components : int, optional
        The number of outputs. A non-linear metric has at most 64 unless it is given.
    target : "auto", "classes" or "numbers"
    categorical, free_text, ignore : lists of column names or positions, optional
        Columns to read as categories, to read as free text, and to leave out.
    pretrained : str or path, optional
        A model of the hub, or a folder, that encodes the free text in place of n-grams.
    random_state : int, optional
    n_jobs : int, optional

    Attributes
    ----------
    components_ : array of shape (n_outputs, n_encoded_columns)
        A linear metric's map, on the columns that ``encoded_columns_`` names.
    retrieval_scores_ : dict or None
        For "search": recall and nDCG on held-out queries, beside those of raw cosine.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> import nearwise as nw
    >>> X, y = load_iris(return_X_y=True)
    >>> nw.AutoMetric(linear=True, n_components=2, random_state=0).fit_transform(X, y).shape
    (150, 2)
    """

    linear: bool = False
    task: str = "predict"
    n_components: int | None = None
    target: str = "auto"
    categorical: Any = None
    free_text: Any = None
    pretrained: Any = None
    ignore: Any = None
    random_state: Seed = None
    n_jobs: int | None = None

    retrieval_scores_: Annotated[dict[str, Any] | None, "retrieval_scores?"] = field(init=False)
    shuffled_: Annotated[Matrix, "shuffled: matrix[_, _]"] = field(
        init=False
    )  # a sample in which no row is real

    @fresh_fit
    def fit(
        self,
        X: Table,
        y: Any = None,
        *,
        pairs: Pairs | None = None,
        comparisons: Comparisons | None = None,
        sample_weight: Any = None,
        groups: Any = None,
        dates: Any = None,
    ) -> Self:
        """Learn the metric from whatever is given.

        Parameters
        ----------
        X : frame, array or sparse matrix of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,) or (n_rows, n_targets), optional
            Classes or numbers. A missing value marks an unlabelled row.
        pairs : Pairs, optional
        comparisons : Comparisons, optional
        sample_weight : array-like of shape (n_rows,), optional
        groups : array-like of shape (n_rows,), optional
            Rows that belong together, such as one patient's. No training pair lies within a group.
        dates : array-like of shape (n_rows,), optional
            When each row was recorded, as any values that sort. Columns that are learned from
            the target are then fitted without the row's span of time.

        Returns
        -------
        self
        """
        check_choice("linear", self.linear, (False, True))
        check_choice("task", self.task, ("predict", "search"))
        check_count("n_components", self.n_components, optional=True)
        encoded = self._fit_encoder(X, y)
        supervision = Supervision.read(
            encoded.shape[0],
            y,
            pairs=pairs,
            comparisons=comparisons,
            sample_weight=sample_weight,
            groups=groups,
            dates=dates,
            target=self.target,
        ).winsorized()
        rng, table = make_rng(self.random_state), Encoded(encoded, self.encoder_)
        if self.task == "predict" and supervision.has_target:
            supervision = supervision.with_copies(encoded, say=not isinstance(X, Encoded))
            table = self._supervise(X, encoded, supervision, rng).for_learning()
            encoded = table.rows
        settings = supervision, self.n_components, rng
        with one_blas_thread():
            if self.task == "search":
                matrix, self.retrieval_scores_ = learn_for_search(encoded, *settings, self.n_jobs)
                self.map_ = MatrixMap(matrix)
            elif supervision.has_target and not self.linear:
                cases = supervision.labelled()
                known = supervision.take(cases).target_only()
                bag = Bag.of(table.take(cases), known, loss_of(known, rng, for_metric=True), rng)
                members = fit_ensemble(bag, kinds.METRICS, rng, self.n_jobs).metrics
                self.map_ = join_members(members, bag, table, *settings)
            else:
                self.map_ = MatrixMap(self._learn_matrix(encoded, supervision, rng))
        self.shuffled_ = shuffled_sample(encoded, self.encoder_.source, rng)
        return self

    @property
    def components_(self) -> Matrix:
        """A linear metric's map, of shape (n_outputs, n_encoded_columns)."""
        if not isinstance(self.map_, MatrixMap):
            raise AttributeError("This metric is not linear, so it has no components_.")
        return self.map_.components

    @property
    def encoded_columns_(self) -> list[str]:
        """The names of the columns once categories have become flags and gaps are flagged."""
        return list(self.encoder_.names)

    @property
    def feature_importances_(self) -> Array:
        """Each input column's share of the learned distance: (n_columns,), summing to 1."""
        encoder = self.encoder_
        effects = column_effects(self._embed, self.shuffled_, encoder.source)
        return by_input_column(effects, encoder.columns, list(encoder.column_types))

    def _learn_matrix(self, encoded: Matrix, supervision: Supervision, rng: Rng) -> Matrix:
        check_outputs(self.n_components, encoded.shape[1])
        if supervision.kinds == ["y"]:
            components = learn_linear(encoded, supervision, rng, self.n_jobs)
        elif supervision.kinds:
            source = self.encoder_.source
            components = learn_from_judgements(encoded, source, supervision, self.n_components, rng)
        else:
            sample = encoded[supervision.sample_rows(most_rows(encoded), rng)]
            components = standardise(sample, None, rng)[1]
            if self.encoder_.encoders:
                spreads = linalg.column_moments(sample)[1]
                components = components @ sparse.diags_array(
                    self.encoder_.scales(spreads) * spreads
                )
        if self.n_components is None:
            return components
        sample = encoded[supervision.sample_rows(5000, rng)]
        return with_outputs(dense(components), sample, self.n_components)


def metric_of_members(
    metric: AutoMetric,
    members: list[Member],
    bag: Bag,
    table: Encoded,
    supervision: Supervision,
    rng: Rng,
) -> None:
    """Make a new metric the sum of members that a predictor has trained for its own use."""
    metric._fit_encoder(table)  # noqa: SLF001
    metric.map_ = join_members(members, bag, table, supervision, None, rng)
    metric.shuffled_ = shuffled_sample(table.training, table.encoder.source, rng)
