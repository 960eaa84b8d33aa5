"""Scores of families on the row sample: the best of an additive regression, grouped ones and a table.

A cost is the description length of the sampled child minus that without parents, in bits. All forms estimate
the mutual information between the child and its parents, so they are on one scale. No form is exact, and a
correlated variable can make up for a part of the misfit. Each arc therefore costs a fixed amount per row.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from bnspark.learning.continuous.features import MAX_CLASS_RESPONSES, Transform
from bnspark.learning.continuous.grouped_scores import GroupedScores
from bnspark.learning.continuous.regression import RESPONSE_COUNT, RESPONSE_START, Penalty, run_regressions
from bnspark.learning.continuous.sample_model import NumericTable, SampleModel
from bnspark.learning.structure.families import count_members
from bnspark.learning.structure.scores.local_score import LocalScore
from bnspark.statistics.counts.bit_planes import allocate_codes, pack_weights, to_bit_planes
from bnspark.statistics.counts.block import compute_plane_offsets
from bnspark.statistics.counts.dispatch import count_block
from bnspark.statistics.requests import PAD
from bnspark.statistics.value_sample import RowSample

MISFIT_BITS_PER_ARC = 0.0015  # Per row.
# The share of the variance below which the error of a spline or a transformation would decide.
MIN_NONLINEAR_RESIDUAL = 1e-3
MAX_CONDITION_STATES = 4096  # The joint states of the discrete parents of a continuous CPD.
_MIN_COMPLETE_ROWS = 30
_MAX_CELLS_PER_BATCH = 1 << 22


class SampleScores:
    """The costs of families over the rows of `model` in `mask`, which exclude interventions on the child."""

    def __init__(
        self,
        model: SampleModel,
        score: LocalScore,
        has_additive_classes: bool,
        mask: np.ndarray,
        covariance: np.ndarray,
    ) -> None:
        self.model, self.score, self.mask, self.covariance = model, score, mask, covariance
        self.penalty = Penalty.from_score(score, model.table.row_count)
        self.row_count = model.sample.effective_count * mask.mean()
        self.misfit_cost = MISFIT_BITS_PER_ARC * self.row_count * (self.penalty.per_parameter > 0)
        table = model.table
        self._is_additive = table.is_measurement | (
            has_additive_classes & (table.cardinalities <= MAX_CLASS_RESPONSES + 1)
        )
        self._needs_table = ~table.is_measurement
        # [variable, response]: the nats per row and the parameters that a transformation costs.
        self._negentropies = np.full((len(table.columns), len(Transform)), np.inf)
        self._transforms = np.zeros(self._negentropies.shape)
        self._entropies = np.zeros(len(table.columns))  # Bits per row, of the coarse states.
        for variable, features in model.features.items():
            self._needs_table[variable] |= features.has_spike
            self._negentropies[variable, : len(features.transforms)] = features.negentropies
            self._transforms[variable, : len(features.transforms)] = features.transforms
            counts = np.bincount(model.states[variable][mask])
            shares = counts[counts > 0] / counts.sum()
            self._entropies[variable] = -shares @ np.log2(shares)

    @classmethod
    def from_model(cls, model: SampleModel, score: LocalScore, child: int) -> Self:
        """Return the scores over the rows that do not intervene on `child`."""
        return cls(model, score, True, model.select_rows(child), model.get_covariance(child))

    def compute_costs(self, families: np.ndarray, max_cells: int) -> np.ndarray:
        """Return the cost of each family, or infinity if no CPD within `max_cells` can represent it."""
        costs = self.compute_additive_costs(families).min(axis=(1, 2), initial=np.inf)
        costs = np.minimum(costs, self.compute_grouped_costs(families))
        costs = np.minimum(costs, self.compute_table_costs(families, costs))
        cardinalities = self.model.table.cardinalities[families].astype(float)
        condition_states = np.where(self.model.table.is_measurement[families], 1, cardinalities).prod(axis=1)
        is_continuous = ~self._needs_table[families[:, 0]] & (condition_states <= MAX_CONDITION_STATES)
        costs[~is_continuous & (cardinalities.prod(axis=1) > max_cells)] = np.inf
        return np.where(count_members(families) > 1, costs, 0)

    def compute_additive_costs(self, families: np.ndarray) -> np.ndarray:
        """Return [family, level, response], with infinity where the form does not apply."""
        child, layout, penalty = families[:, 0], self.model.layout, self.penalty
        fits = run_regressions(self.covariance[None], layout, families)
        explained = np.pad(fits.explained, [(0, 0), (0, 0), (0, len(Transform))])
        responses = np.minimum(
            layout[child, RESPONSE_START, None] + range(len(Transform)), len(self.covariance) - 1
        )
        totals = np.maximum(self.covariance.diagonal()[responses], 1e-12)[:, None]
        is_nonlinear = (fits.predictor_counts > fits.predictor_counts[:, :1])[..., None]
        is_nonlinear = is_nonlinear | (self._transforms[child, None] > 0)
        floors = np.where(is_nonlinear, MIN_NONLINEAR_RESIDUAL, 1e-12)
        shares = np.maximum(1 - explained[..., : len(Transform)] / totals, floors)
        bits = (np.log(shares) / 2 + self._negentropies[child, None]) / math.log(2)
        parameters = fits.predictor_counts[..., None] + self._transforms[child, None]

        # For a discrete child: the first two terms of -Σ log(1 - ρ²) / 2 over the canonical correlations.
        is_discrete = ~self.model.table.is_measurement[child]
        information = (explained.sum(axis=2) + fits.squared_norms / 2) / (2 * math.log(2))
        bits[is_discrete, :, 0] = -np.minimum(information, self._entropies[child, None])[is_discrete]
        parameters[is_discrete] *= layout[child[is_discrete], RESPONSE_COUNT, None, None]
        is_nonlinear[is_discrete] = True

        arc_costs = (count_members(families) - 1)[:, None, None] * (
            penalty.per_arc + self.misfit_cost * is_nonlinear
        )
        costs = self.row_count * bits + penalty.per_parameter * parameters + arc_costs
        costs[~self._is_additive[child] | (fits.predictor_counts > self.row_count / 2).all(axis=1)] = np.inf
        return costs

    def compute_grouped_costs(self, families: np.ndarray) -> np.ndarray:
        """Return the cost of a regression for each joint state of the discrete parents, or infinity."""
        arc_costs = (count_members(families) - 1) * (self.penalty.per_arc + self.misfit_cost)
        return self._grouped.compute_costs(families) + arc_costs

    def compute_table_costs(self, families: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """Return the cost of each table over coarse states, or infinity if it cannot be below `bounds`."""
        cardinalities, child = self.model.table.cardinalities, families[:, 0]
        cells, arcs = cardinalities[families].astype(float).prod(axis=1), count_members(families) - 1
        penalties = self.score.compute_penalty(cells, cardinalities[child], arcs) + self.misfit_cost * arcs
        penalties -= self.score.compute_penalty(cardinalities[child], cardinalities[child], 0 * arcs)
        is_viable = penalties - self.row_count * self._entropies[child] < np.minimum(bounds, 0)
        is_viable &= cells <= 4 * len(self.mask)
        # A table that is not worth counting gains nothing. Its penalty ranks it if it is required.
        costs = np.where(np.isinf(bounds), np.maximum(penalties, arcs), np.inf)
        viable = np.flatnonzero(is_viable)
        batches = np.cumsum(cells[viable]) // _MAX_CELLS_PER_BATCH
        for indices in np.split(viable, np.flatnonzero(np.diff(batches)) + 1):
            fits = self._compute_table_fits(families[indices]) - self._parentless_fits[child[indices]]
            costs[indices] = fits + penalties[indices]
        return costs

    @cached_property
    def _grouped(self) -> GroupedScores:
        return GroupedScores(self.model, self.mask, self.penalty)

    @cached_property
    def _planes(self) -> tuple[np.ndarray, np.ndarray]:
        """The bit planes of the coarse states, and each variable's offset in them."""
        cardinalities, planes = self.model.table.cardinalities[:-1].tolist(), []
        for variable, cardinality in enumerate(cardinalities):
            codes = allocate_codes(len(self.mask))
            codes[: len(self.mask)] = self.model.states.get(variable, 0)
            planes.append(to_bit_planes(codes, cardinality))
        return np.concatenate(planes), compute_plane_offsets(cardinalities)

    @cached_property
    def _parentless_fits(self) -> np.ndarray:
        return self._compute_table_fits(np.arange(len(self.model.table.columns))[:, None])

    def _compute_table_fits(self, families: np.ndarray) -> np.ndarray:
        if not len(families):
            return np.empty(0)
        cardinalities = self.model.table.cardinalities
        shapes = cardinalities[families]
        offsets = np.append(0, np.cumsum(shapes.prod(axis=1)))
        cells, weights = np.zeros(offsets[-1], np.int64), pack_weights(self.mask.view(np.uint8))
        order = np.lexsort(families.T[::-1])
        count_block(
            *self._planes, weights, cardinalities[:PAD].copy(), families[order], offsets[order], cells
        )
        return self.score.compute_fits(shapes, cells, offsets)[:, 0] * (
            self.row_count / max(self.mask.sum(), 1)
        )


def score_complete_rows(
    table: NumericTable, sample: RowSample, family: Sequence[int], score: LocalScore
) -> SampleScores | None:
    """Return the scores of the child `family[0]` on the rows that have all of `family`, or None if few do."""
    mask = ~np.isnan(sample.cells[list(family)]).any(axis=0) & (sample.experiment != family[0])
    if mask.sum() < _MIN_COMPLETE_ROWS:
        return None
    return SampleScores.from_model(SampleModel(table, sample.select_rows(mask), family), score, family[0])
