"""The learners by the names that ``--method`` takes."""

from typing import Any

import nearwise

# name: (public class, its arguments). A new learner needs one line here.
METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "auto": ("AutoMetric", {}),
    "xing": ("Xing", {}),
    "xing-diagonal": ("Xing", {"diagonal": True}),
    "tsang-kwok": ("TsangKwok", {}),
    "nca": ("NCA", {}),
    "lmnn": ("LMNN", {}),
    "itml": ("ITML", {}),
    "lfda": ("LFDA", {}),
    "rca": ("RCA", {}),
    "lsml": ("LSML", {}),
    "sdml": ("SDML", {}),
    "scml": ("SCML", {}),
    "covariance": ("Covariance", {}),
    "random": ("RandomMetric", {}),
    "kernel": ("KernelMetric", {}),
}
WRAPPERS = ("random", "kernel")


def method_name(given: str) -> str:
    """The name as ``METHODS`` spells it, or such as "random:xing"."""
    *outer, inner = given.strip().lower().split(":")
    if inner not in METHODS or not set(outer) <= set(WRAPPERS) or (outer and inner == "auto"):
        raise ValueError(
            f"{given!r} is not one of {', '.join(METHODS)}, nor random:NAME or kernel:NAME."
        )
    return given.strip().lower()


def make_metric(method: str, **settings: Any) -> Any:
    """The unfitted learner of this name, with each setting that it takes and that is not None."""
    name, _, base = method_name(method).partition(":")
    cls, arguments = METHODS[name]
    metric = getattr(nearwise, cls)(**arguments, **({"base": make_metric(base)} if base else {}))
    taken = metric.get_params(deep=False)
    return metric.set_params(**{k: v for k, v in settings.items() if k in taken and v is not None})
