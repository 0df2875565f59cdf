"""The kinds of member. ``benchmarks/ablation.py`` measures what each gains and costs."""

from functools import partial

from nearwise._ensemble import boosting, metric_training, networks
from nearwise._ensemble.additive import additive, trend
from nearwise._ensemble.kriging import learn_kriging
from nearwise._ensemble.narrow import narrow
from nearwise._ensemble.training_set import Kind


def _metric(name, learn_map, features="scaled", suits=lambda settings, loss: True, **kernel):
    return Kind(name, partial(learn_kriging, learn_map, **kernel), features, True, suits)


UNTESTED = _metric("additive", additive)  # for a table too small to hold any row out
METRICS = (
    _metric("predictive", metric_training.predictive),
    _metric("columnwise", metric_training.columnwise),
    _metric("matern", metric_training.matern_process, nu=1.5, length=0.7),
    _metric("soft", metric_training.soft_neighbors),
    _metric("narrow", narrow, "straight"),
    UNTESTED,
    _metric("trend", trend, nu=1.5, length=1.0),
)
TREES = Kind(
    "trees",
    boosting.boost,
    suits=lambda settings, loss: not settings.is_tiny and loss.n_outputs <= boosting.MOST_OUTPUTS,
)
NETWORK = Kind(
    "network",
    networks.train_network,
    suits=lambda settings, loss: not settings.is_tiny and loss.n_outputs <= networks.MOST_OUTPUTS,
)
ALL = (TREES, NETWORK, *METRICS)
