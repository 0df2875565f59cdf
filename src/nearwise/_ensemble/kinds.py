"""The kinds of member. ``benchmarks/ablation.py`` measures what each gains and costs."""

from functools import partial

from nearwise._ensemble import boosting, metric_training, networks
from nearwise._ensemble.additive import additive, trend
from nearwise._ensemble.kriging import learn_kriging
from nearwise._ensemble.training_set import Kind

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
_metric = partial(Kind, features="scaled", is_metric=True)
UNTESTED = _metric("additive", partial(learn_kriging, additive))  # it needs no row held out
METRICS = (
    _metric("columnwise", partial(learn_kriging, metric_training.columnwise, length=1.4)),
    _metric("matern", partial(learn_kriging, metric_training.matern_process, nu=1.5, length=0.7)),
    _metric(
        "soft neighbours",
        partial(learn_kriging, metric_training.soft_neighbors),
        suits=lambda settings, loss: not settings.is_tiny and loss.n_outputs > 2,
    ),
    UNTESTED,
    _metric(
        "trend",
        partial(learn_kriging, trend, nu=1.5, length=1.0),
        suits=lambda settings, loss: settings.is_small,
    ),
)
ALL = (TREES, NETWORK, *METRICS)  # the slowest first, so that threads finish together
