"""Annealed importance sampling (Neal, 2001), for evidence that no single proposal fits.

Independent Metropolis-Hastings chains pass through the distributions proposal × weight^power, as the power
rises from 0 to 1. Each accumulates a weight that makes the estimates consistent even if it does not mix.
"""

from collections.abc import Sequence
from math import log

import numpy as np

from bnspark.inference.monte_carlo.importance import ImportanceSampler
from bnspark.inference.monte_carlo.nodes import Node, Rows

_CHAIN_COUNT = 512
_POOL_ROWS = 1 << 15
_MAX_STEPS = 100
_STEP_DEVIATION = 0.15  # Of the log-weights that one step adds.
_MAX_LOG_LOSS = 6.0
_MIN_COUPLING_LOSS = 3.0  # The mean fall of a child's log-factor from which it must move with its parent.


class AnnealedChains:
    """One chain in each column of `rows`. A move redraws a block of variables from the sampler's proposal."""

    def __init__(self, sampler: ImportanceSampler, generator: np.random.Generator) -> None:
        self.sampler, self.generator = sampler, generator
        for row_count in (_CHAIN_COUNT, _POOL_ROWS):  # The chains start from rows that the evidence allows.
            pool, log_weights = sampler.draw_rows(row_count, generator)
            possible = np.flatnonzero(log_weights > -np.inf)
            if len(possible) >= _CHAIN_COUNT:
                break
        self.rows = pool.select_rows(possible[:_CHAIN_COUNT])
        # The mean of their exponentials estimates P(evidence).
        self.log_weights = np.full(self.rows.row_count, log(max(len(possible), 1) / row_count))
        weighted = [node for variable, node in sampler.nodes.items() if variable in sampler.weighted]
        self._scores = {node.variable: np.array(node.score_rows(self.rows)) for node in weighted}
        self._blocks: list[list[Node]] = []
        if self.rows.row_count:
            latent = [node for node in weighted if node.is_latent]
            self._blocks = [[node] for node in latent] + self._find_coupled_blocks(latent)
            self._run_annealing()

    def run_sweep(self) -> Rows:
        """Move every block once, and return the rows with fresh draws of the variables below the evidence."""
        for block in self._blocks:
            self._move_block(block, 1.0)
        rows = self._copy_rows()
        self.sampler.complete_rows(rows, self.generator)
        return rows

    def _run_annealing(self) -> None:
        power = 0.0
        for remaining_steps in range(_MAX_STEPS, 0, -1):
            log_weights = sum((scores[1] for scores in self._scores.values()), np.zeros(self.rows.row_count))
            step = max(_STEP_DEVIATION / (float(log_weights.std()) + 1e-9), (1 - power) / remaining_steps**2)
            self.log_weights += min(step, 1 - power) * log_weights
            if (power := power + step) >= 1:
                return
            for block in self._blocks:
                self._move_block(block, power)

    def _move_block(self, block: Sequence[Node], power: float) -> None:
        proposed, log_ratios = self._copy_rows(), np.zeros(self.rows.row_count)
        for node in block:
            node.sample_variable(proposed, self.generator)
        members = {node.variable for node in block}
        children = (child for variable in members for child in self.sampler.list_weighted_children(variable))
        affected = sorted(members.union(child.variable for child in children))
        scores = {
            variable: np.array(self.sampler.nodes[variable].score_rows(proposed)) for variable in affected
        }
        with np.errstate(invalid="ignore"):  # An impossible row gives -inf or NaN, and is rejected.
            for variable in affected:
                factor_change, weight_change = scores[variable] - self._scores[variable]
                # A member's proposal cancels. A child contributes proposal × weight^power.
                log_ratios += power * weight_change + (
                    0 if variable in members else factor_change - weight_change
                )
        is_accepted = log_ratios > -self.generator.exponential(size=len(log_ratios))
        for variable in affected:
            np.copyto(self._scores[variable], scores[variable], where=is_accepted)
        for variable in members:
            np.copyto(self.rows.states[variable], proposed.states[variable], where=is_accepted)
            if variable in proposed.values:
                values = np.where(is_accepted, proposed.values[variable], self.rows.values[variable])
                self.rows.values[variable] = values

    def _find_coupled_blocks(self, latent: Sequence[Node]) -> list[list[Node]]:
        """Return blocks of a variable and the descendants that would reject almost any move of it alone."""
        members: dict[int, set[int]] = {}
        for node in reversed(latent):
            proposed, variable = self._copy_rows(), node.variable
            node.sample_variable(proposed, self.generator)
            is_moved, members[variable] = proposed.states[variable] != self.rows.states[variable], {variable}
            for child in self.sampler.list_weighted_children(variable):
                if child.is_latent and is_moved.any():
                    losses = self._scores[child.variable][0] - child.compute_log_factors(proposed)
                    if np.minimum(losses[is_moved], _MAX_LOG_LOSS).mean() > _MIN_COUPLING_LOSS:
                        members[variable] |= members[child.variable]
        blocks = (block for block in members.values() if len(block) > 1)
        return [[node for node in latent if node.variable in block] for block in blocks]

    def _copy_rows(self) -> Rows:
        return Rows(self.rows.states.copy(), dict(self.rows.values))
