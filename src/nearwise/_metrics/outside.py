"""What stands for a user's own learner in a model file, which holds no code."""

import warnings
from typing import Annotated, Any, NoReturn, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from nearwise._math.linalg import apply_map
from nearwise._metrics.base import MatrixMixin, Metric
from nearwise._metrics.numeric_input import check_numeric
from nearwise._utils.blocks import dense
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Table


@stored("OutsideLearner")
class OutsideLearner(MatrixMixin, Metric):
    """The name of a user's own learner and, if it was fitted, its linear map."""

    components_: Annotated[Array, "components: float[outputs, columns]"]
    offset_: Annotated[Array, "offset: float[outputs]"]

    def __init__(self, name: str = "") -> None:
        self.name = name

    @classmethod
    def of_fitted(cls, learner: Any) -> Self | None:
        """The learner as arrays, or None unless its ``transform`` proves to be linear."""
        if not (hasattr(learner, "components_") and hasattr(learner, "transform")):
            return None
        components = dense(learner.components_)
        width = getattr(learner, "n_features_in_", components.shape[-1])
        if components.ndim != 2 or components.shape[1] != width:
            return None
        sizes = np.repeat([0, 1e-3, 1, 1e3, 1e6], 4)[:, None]
        probes = sizes * np.random.default_rng(0).standard_normal((len(sizes), width))
        try:
            with warnings.catch_warnings(action="ignore"):
                mapped = np.asarray(learner.transform(probes), dtype=np.float64)
        except ValueError:
            return None
        expected = probes @ components.T + mapped[0] if mapped.shape[1] == len(components) else None
        if expected is None or np.any(
            np.abs(mapped - expected) > 1e-5 * np.abs(expected).max(axis=1, keepdims=True)
        ):
            return None
        saved = cls(type(learner).__name__)
        saved.components_, saved.offset_, saved.n_features_in_ = components, mapped[0], width
        if hasattr(learner, "feature_names_in_"):
            saved.feature_names_in_ = learner.feature_names_in_
        return saved

    def fit(self, X: Table, y: Any = None, **supervision: Any) -> NoReturn:
        raise ValueError(
            f"The model file holds the arrays of {self.name}, not its code. To fit again, "
            f"put a {self.name} in its place with set_params."
        )

    def transform(self, X: Table) -> Array:
        check_is_fitted(self, "components_")
        return apply_map(check_numeric(self, X, reset=False), self.components_) + self.offset_


def stand_in(value: Any, where: str) -> OutsideLearner:
    """What is saved for a user's own learner. Any other code of theirs is refused."""
    if hasattr(value, "fit") and not isinstance(value, type):
        # As an argument a learner is only a recipe; its fitted copy is saved, or refused, too.
        is_recipe = where.endswith((".base", ".metric"))
        saved = OutsideLearner.of_fitted(value)
        if saved is not None:
            return saved
        if is_recipe and not any(name.endswith("_") for name in vars(value)):
            return OutsideLearner(type(value).__name__)
    name = getattr(value, "__name__", type(value).__name__)
    raise ValueError(
        f"Cannot save {name} (at {where}): a model file holds no code. Use a nearwise learner or "
        "kernel, or a linear learner with components_, or save this model with pickle."
    )
