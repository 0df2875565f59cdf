"""Learn what "similar" means, then predict, find similar cases and cluster with it."""

from importlib import import_module as _import_module
from typing import Any as _Any

__version__ = "0.1.0"

# Each name loads when first used, so that importing the package costs nothing.
_HOMES = {
    "NearwiseWarning": "_utils.messages",
    "Pairs": "_supervision.pairs",
    "Comparisons": "_supervision.comparisons",
    "Xing": "_metrics.linear.xing",
    "TsangKwok": "_metrics.linear.tsang_kwok",
    "NCA": "_metrics.linear.nca",
    "LMNN": "_metrics.linear.lmnn",
    "ITML": "_metrics.linear.itml",
    "LFDA": "_metrics.linear.lfda",
    "RCA": "_metrics.linear.rca",
    "LSML": "_metrics.linear.lsml",
    "SDML": "_metrics.linear.sdml",
    "SCML": "_metrics.linear.scml",
    "Covariance": "_metrics.linear.covariance",
    "RandomMetric": "_metrics.random.estimator",
    "KernelMetric": "_metrics.kernel.estimator",
    "AutoMetric": "_metrics.auto.estimator",
    "MetricClassifier": "_prediction.classifier",
    "MetricRegressor": "_prediction.regressor",
    "MetricSurvival": "_prediction.survival.estimator",
    "MetricNeighbors": "_cases.neighbors",
    "MetricClustering": "_clustering.estimator",
    "PairClassifier": "_matching.pair_classifier",
    "RecordMatcher": "_matching.record_matcher",
    "suggest_pairs": "_matching.suggestions",
    "BenefitEstimator": "_benefit.estimator",
    "evaluate": "_evaluation.evaluate",
    "validate": "_report.validation",
    "find_mistakes": "_evaluation.mistakes",
    "compare": "_evaluation.compare",
    "summarize_history": "_history.summary",
    "report": "_report.writing",
    "read_table": "_io.tables",
    "read_pairs": "_io.judgements",
    "save": "_io.model_file",
    "load": "_io.model_file",
    "export": "_io.export",
}
_MODULES = ("datasets", "shifts")

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> _Any:
    if name in _MODULES:
        return _import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
