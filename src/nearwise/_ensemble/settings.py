"""Every setting of a fit that depends on the size of its table."""

from dataclasses import dataclass

import numpy as np

N_FOLDS = 6
_MOST_ROWS, _MOST_CELLS = 150_000, 2**24


@dataclass(frozen=True)
class Settings:
    """A table is tiny, small, medium or large. Past small, a fit buys less for each row."""

    n_cases: int

    @property
    def is_tiny(self) -> bool:
        """Kriging alone does as well as with trees and a network."""
        return self.n_cases < 300

    @property
    def is_small(self) -> bool:
        return self.n_cases < 3000

    @property
    def is_large(self) -> bool:
        return self.n_cases >= 20_000

    @property
    def n_models(self) -> int:
        """How many models a member has, each of which leaves out its share of the folds."""
        return 3 if self.is_large else N_FOLDS

    @property
    def n_maps(self) -> int:
        """Fewer for a metric, whose kriging uses every case all the same."""
        return 3 if self.is_small else 2

    @property
    def n_trial_folds(self) -> int:
        """The folds on which every kind is tried."""
        return N_FOLDS if self.is_small else 2

    @property
    def n_trial_rows(self) -> int:
        """Those of a huge table are a sample, since a kind that loses would waste much."""
        return 20_000 if self.n_cases > 120_000 else self.n_cases

    @property
    def cell_size(self) -> int:
        """The cases that kriging solves together. A case costs the square of it."""
        return int(np.clip(1500 * (3000 / self.n_cases) ** 0.25, 400, 1500))

    def metric_width(self, n_outputs: int = 1) -> int:
        """The most outputs of a map. It takes many to tell many classes apart."""
        return int(np.clip(min(2**24 // self.n_cases, max(64, 8 * n_outputs)), 16, 192))

    @staticmethod
    def n_learned_rows(n_columns: int) -> int:
        """The most rows that members learn from. The rest are added as cases afterwards."""
        least = 1500 if n_columns > 4000 else 10_000
        return int(np.clip(_MOST_CELLS // n_columns, least, _MOST_ROWS))

    def n_refits(self, is_dated: bool) -> int:
        """Whole fits that give held-out scores. Spans of time differ far more than folds do."""
        return int(np.clip(1500 // self.n_cases, 3 if is_dated and not self.is_large else 1, 5))

    def n_steps(self, usual: int, growth: float) -> int:
        """More rows repay more steps, and a handful are learned in a few."""
        factor = min(1.0, self.n_cases / 200) ** 0.8 * max(1.0, self.n_cases / 3600) ** growth
        return max(5, round(usual * factor))

    @property
    def batch_size(self) -> int:
        return 256 if self.is_large else 128

    @property
    def weight_decay(self) -> float:
        """A network's. Few rows want it to forget quickly."""
        return float(np.clip(1.5 * (5000 / self.n_cases) ** 0.8, 0.3, 1.8))

    @property
    def most_steps(self) -> int:
        """Of a network: forty passes over the rows, within bounds."""
        return int(np.clip(40 * self.n_cases // self.batch_size, 900, 3000))

    @property
    def kriging_batch(self) -> int:
        """The rows on which a map's kriging is tried at each step. A small one is a regulariser."""
        return 160 if self.is_small else 256

    @property
    def trees(self) -> dict[str, float]:
        """LightGBM's. Few rows want small trees with random thresholds, whose sum is smooth."""
        few = self.is_small
        return {
            "learning_rate": 0.12 if few else 0.05,
            "num_leaves": int(np.clip(self.n_cases**0.5 / 4.5, 12, 64)),
            "extra_trees": few,
            "min_data_in_leaf": 2 if few else 15,
            "min_data_in_bin": 1 if few else 3,
            "lambda_l2": 2.0 if few else 8.0,
            "max_bin": 255 if few else 63,
            "bin_construct_sample_cnt": 10_000,
            "feature_fraction": 0.7 if few else 0.5,
        }
