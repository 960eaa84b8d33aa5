"""The built-in scores. A family's score is its fit plus a penalty, in bits. Lower is better.

With N_jk rows in which the parents are in configuration j of q and the child in state k of r:

    mdl, bic, aic   fit = Σ_j N_j log N_j - Σ_jk N_jk log N_jk
    bdeu, k2        fit = Σ_j log Γ(N_j + r·a)/Γ(r·a) - Σ_jk log Γ(N_jk + a)/Γ(a)

where a is the equivalent sample size over q·r for bdeu, and 1 for k2.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bnspark.core.parallel import map_parallel
from bnspark.jit import compile_inlined, compile_nonallocating_kernel
from bnspark.learning.structure.scores.local_score import LocalScore, ScoreConfig

_CELLS_PER_TASK = 1 << 17
_SMALL_COUNTS = np.arange(4096.0)
N_LOG_N = _SMALL_COUNTS * np.log(np.maximum(_SMALL_COUNTS, 1))


@dataclass(frozen=True)
class CountScore:
    """The `LocalScore` of all built-in scores. With no penalty and no prior it is the negative
    log-likelihood.
    """

    penalty_per_parameter: float = 0.0
    penalty_per_arc: float = 0.0
    prior_per_table: float = 0.0
    prior_per_cell: float = 0.0

    @property
    def is_bayesian(self) -> bool:
        return self.prior_per_table + self.prior_per_cell > 0

    def compute_penalty(
        self, cell_counts: np.ndarray, child_cardinalities: np.ndarray, arc_counts: np.ndarray
    ) -> np.ndarray:
        return (
            self.penalty_per_parameter * (cell_counts - cell_counts / child_cardinalities)
            + self.penalty_per_arc * arc_counts
        )

    def compute_fits(self, shapes: np.ndarray, cells: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Return [table, axis]: the fit with that axis as the child."""
        return self._compute_dense_fits(shapes, cells, offsets, len(cells))

    def _compute_dense_fits(
        self, shapes: np.ndarray, cells: np.ndarray, offsets: np.ndarray, max_cells: int
    ) -> np.ndarray:
        """Return the fits of the tables with at most `max_cells` cells, and 0 for the others."""
        nats, priors = np.zeros(shapes.shape), (self.prior_per_table, self.prior_per_cell)

        def fill_range(bounds: tuple[int, int]) -> None:
            start, end = bounds
            _compute_table_fits(
                shapes[start:end],
                cells,
                offsets[start : end + 1],
                max_cells,
                *priors,
                N_LOG_N,
                nats[start:end],
            )

        starts = np.searchsorted(offsets[:-1], np.arange(offsets[0], offsets[-1], _CELLS_PER_TASK))
        map_parallel(fill_range, list(pairwise([*starts.tolist(), len(shapes)])))
        return nats / math.log(2)


@dataclass(frozen=True)
class MDLConfig:
    def create_score(self, row_count: int, variable_count: int) -> LocalScore:
        return CountScore(
            penalty_per_parameter=math.log2(max(row_count, 1)) / 2,
            penalty_per_arc=math.log2(max(variable_count, 1)),
        )


@dataclass(frozen=True)
class BICConfig:
    def create_score(self, row_count: int, variable_count: int) -> LocalScore:
        return CountScore(penalty_per_parameter=math.log2(max(row_count, 1)) / 2)


@dataclass(frozen=True)
class AICConfig:
    def create_score(self, row_count: int, variable_count: int) -> LocalScore:
        return CountScore(penalty_per_parameter=1 / math.log(2))


@dataclass(frozen=True)
class BDeuConfig:
    equivalent_sample_size: float = 1.0

    def create_score(self, row_count: int, variable_count: int) -> LocalScore:
        return CountScore(prior_per_table=float(self.equivalent_sample_size))


@dataclass(frozen=True)
class K2Config:
    def create_score(self, row_count: int, variable_count: int) -> LocalScore:
        return CountScore(prior_per_cell=1.0)


# Keyed by the value of the setting `score`.
SCORE_CONFIGS: dict[str, type[ScoreConfig]] = {
    "mdl": MDLConfig,
    "bic": BICConfig,
    "aic": AICConfig,
    "bdeu": BDeuConfig,
    "k2": K2Config,
}


@compile_inlined
def _sum_margin_terms(
    counts: np.ndarray, cardinality: int, stride: int, prior: float, n_log_n: np.ndarray
) -> float:
    """Return Σ ln Γ(n + prior)/Γ(prior), or Σ n ln n if `prior` is 0, over the sums n along one axis."""
    total, log_gamma_prior = 0.0, math.lgamma(prior) if prior > 0 else 0.0
    cell = offset = 0
    for _ in range(len(counts) // cardinality):
        count = 0
        for state in range(cardinality):
            count += counts[np.uint64(cell + state * stride)]
        if prior > 0:
            total += math.lgamma(count + prior) - log_gamma_prior if count else 0.0
        else:
            total += n_log_n[np.uint64(count)] if count < len(n_log_n) else count * math.log(count)
        is_block_end = offset + 1 == stride
        cell += 1 + is_block_end * stride * (cardinality - 1)
        offset = 0 if is_block_end else offset + 1
    return total


@compile_nonallocating_kernel
def _compute_table_fits(
    shapes: np.ndarray,
    cells: np.ndarray,
    offsets: np.ndarray,
    max_cells: int,
    prior_per_table: float,
    prior_per_cell: float,
    n_log_n: np.ndarray,
    nats: np.ndarray,
) -> None:
    for table in range(len(shapes)):
        counts = cells[offsets[table] : offsets[table + 1]]
        if len(counts) > max_cells:
            continue
        prior, stride = prior_per_cell + prior_per_table / len(counts), len(counts)
        joint = _sum_margin_terms(counts, 1, 1, prior, n_log_n)
        for axis in range(shapes.shape[1]):
            cardinality = shapes[table, axis]
            stride //= cardinality
            if cardinality == 2:  # The constant removes the inner loop.
                nats[table, axis] = _sum_margin_terms(counts, 2, stride, prior * 2, n_log_n) - joint
            elif cardinality > 2:
                margin = _sum_margin_terms(counts, cardinality, stride, prior * cardinality, n_log_n)
                nats[table, axis] = margin - joint
