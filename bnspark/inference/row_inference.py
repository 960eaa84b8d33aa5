"""The log-likelihood of encoded rows, and each row's posterior over the classes or the values of a target."""

from dataclasses import dataclass
from functools import cached_property
from math import log

import numpy as np

from bnspark.core.bin_values import get_bin_values
from bnspark.core.cpds.base import compute_log
from bnspark.core.network import Network
from bnspark.core.variables import MISSING, UNSEEN
from bnspark.inference.factors import compute_log_sum_exp
from bnspark.inference.row_integration import (
    COMMON_TERM,
    EXTRA_LINE_COUNT,
    LIKELIHOOD_ERROR,
    PROBABILITY_ERROR,
    TARGET_MEAN,
)
from bnspark.inference.row_solver import EncodedRows, RowSolver
from bnspark.settings.inference import INTERVAL_LEVEL

UNSEEN_PROBABILITY = 1e-9

_TIE_TOLERANCE = 1e-12
_MAX_RELATIVE_ERROR = 0.2  # Of a label's sampled probability. Beyond it, the row's likelihood is solved anew.


@dataclass(frozen=True)
class RowScores:
    log_posteriors: np.ndarray  # [class of the target, row], given the row's other cells.
    possible: np.ndarray  # Whether the other cells have nonzero probability. If not, the posteriors are -inf.
    log_likelihoods: np.ndarray  # Of the entire row, including its value of the target.
    # [3, row]: the standard errors of the probabilities, the log-likelihood and the mean. 0 unless sampled.
    standard_errors: np.ndarray
    estimates: np.ndarray  # [3, row]: the mean and the interval's bounds of a continuous target, or else 0.

    def select_best_states(self) -> np.ndarray:
        """Return the most probable class of each row. Among classes equal up to rounding, the first wins."""
        return (self.log_posteriors >= self.log_posteriors.max(axis=0) - _TIE_TOLERANCE).argmax(axis=0)


@dataclass(frozen=True)
class RowScorer:
    """Scores batches of rows. It is serialized to executors, whose threads share it.

    Posteriors are over the target's `class_states`, which default to all of its states. The network's last
    `indicator_count` variables are missingness indicators. They are evidence for the posteriors only: the
    likelihoods are those of the observed values, and so comparable between models with different indicators.
    """

    solver: RowSolver
    target: int | None
    class_states: list[int] | None = None
    indicator_count: int = 0
    interval_level: float = INTERVAL_LEVEL

    @cached_property
    def without_zeros(self) -> "RowScorer":
        """A scorer of likelihoods only, in whose CPDs every zero is replaced by UNSEEN_PROBABILITY."""
        solver = RowSolver(
            self.solver.network, self.solver.megabytes, self.solver.columns, UNSEEN_PROBABILITY
        )
        return RowScorer(solver, None, None, self.indicator_count)

    def with_network(self, network: Network) -> "RowScorer":
        """Return a scorer with the same settings for another network over the same variables."""
        solver = RowSolver(network, self.solver.megabytes, self.solver.columns)
        return RowScorer(solver, self.target, self.class_states, self.indicator_count, self.interval_level)

    def score(self, rows: EncodedRows) -> RowScores:
        """Return the scores of `rows`. The likelihood is a density in the numbers of continuous variables.

        Missing and unseen values are summed out, and each unseen value multiplies the likelihood by
        UNSEEN_PROBABILITY.
        """
        if self.target is None:
            results = self.solver.compute_results(self._clear_indicators(rows), None)
            log_likelihoods = results[0] + results[COMMON_TERM]
        else:
            indicator_terms = self._sum_indicator_terms(rows.codes)
            results = self._solve_target(rows, self.target, ~np.isnan(indicator_terms))
            log_likelihoods = self._derive_log_likelihoods(rows, self.target, results, indicator_terms)
        if not self.solver.gaussians:
            log_likelihoods = np.minimum(log_likelihoods, 0.0)
        log_likelihoods += np.count_nonzero(rows.codes == UNSEEN, axis=0) * log(UNSEEN_PROBABILITY)
        for variable in self.solver.numeric_variables:
            if variable not in self.solver.gaussians:
                log_likelihoods += self.compute_within_bin_densities(rows, variable)
        return self._to_scores(results, log_likelihoods)

    def predict_target(self, rows: EncodedRows) -> RowScores:
        """Like `score`, but the log-likelihoods are NaN. Cells that cannot affect the target cost nothing."""
        assert self.target is not None
        row_count = rows.codes.shape[1]
        results = self._solve_target(rows, self.target, np.zeros(row_count, bool))
        return self._to_scores(results, np.full(row_count, np.nan))

    def compute_within_bin_densities(self, rows: EncodedRows, variable: int) -> np.ndarray | float:
        """Return the log-density of each continuous value given its bin, and 0 for other cells."""
        numeric_variables = self.solver.numeric_variables
        if variable not in numeric_variables or not self.solver.columns[variable].is_continuous:
            return 0.0
        values = rows.values[numeric_variables.index(variable)]
        return np.nan_to_num(get_bin_values(self.solver.columns[variable]).compute_log_densities(values))

    def _to_scores(self, results: np.ndarray, log_likelihoods: np.ndarray) -> RowScores:
        class_joints = results[:COMMON_TERM]
        if self.class_states is not None and len(self.class_states) < len(class_joints):
            class_joints = class_joints[self.class_states]
        class_totals = compute_log_sum_exp(class_joints)
        possible = class_totals + results[COMMON_TERM] > -np.inf
        return RowScores(
            class_joints - np.where(possible, class_totals, np.inf),
            possible,
            log_likelihoods,
            results[PROBABILITY_ERROR:TARGET_MEAN],
            results[TARGET_MEAN:],
        )

    def _solve_target(self, rows: EncodedRows, target: int, needs_likelihood: np.ndarray) -> np.ndarray:
        """Return the target's results. Their common term is valid in the rows of the mask `needs_likelihood`.

        If the network has zeros, every row is solved entirely, since any cell can make it impossible.
        """
        solver, levels = self.solver, ((1 - self.interval_level) / 2, (1 + self.interval_level) / 2)
        hidden = solver.remove_column(rows, target)
        if solver.is_integrated(target) or needs_likelihood.all() or not solver.is_positive:
            return solver.compute_results(hidden, target, not solver.is_integrated(target), levels)
        results = np.empty((len(solver.network.states[target]) + EXTRA_LINE_COUNT, len(needs_likelihood)))
        for flag in (False, True):
            if len(indices := np.flatnonzero(needs_likelihood == flag)):
                results[:, indices] = solver.compute_results(
                    hidden.select_rows(indices), target, flag, levels
                )
        return results

    def _derive_log_likelihoods(
        self, rows: EncodedRows, target: int, results: np.ndarray, indicator_terms: np.ndarray
    ) -> np.ndarray:
        """Return the likelihoods, from the target's `results` where possible. Update their errors there."""
        labels, log_joints = rows.codes[target], results[:COMMON_TERM]
        if self.solver.is_integrated(target):
            log_likelihoods = np.full(len(labels), np.nan)
        else:
            label_joints = log_joints[np.maximum(labels, 0), np.arange(len(labels))]
            log_likelihoods = label_joints
            if labels.min(initial=0) < 0:
                log_likelihoods = np.where(labels >= 0, label_joints, compute_log_sum_exp(log_joints))
            log_likelihoods = log_likelihoods + results[COMMON_TERM] - indicator_terms
            # The lines of a sampled row are normalized.
            sampled = np.flatnonzero((results[PROBABILITY_ERROR] > 0) & (labels >= 0))
            errors = results[PROBABILITY_ERROR, sampled] / np.maximum(np.exp(label_joints[sampled]), 1e-9)
            results[LIKELIHOOD_ERROR, sampled] = np.hypot(results[LIKELIHOOD_ERROR, sampled], errors)
            log_likelihoods[sampled[errors > _MAX_RELATIVE_ERROR]] = np.nan
        if len(indices := np.flatnonzero(np.isnan(log_likelihoods))):
            solved = self.solver.compute_results(self._clear_indicators(rows.select_rows(indices)), None)
            log_likelihoods[indices] = solved[0] + solved[COMMON_TERM]
            results[LIKELIHOOD_ERROR, indices] = solved[LIKELIHOOD_ERROR]
        return log_likelihoods

    def _sum_indicator_terms(self, codes: np.ndarray) -> np.ndarray:
        """Return log P(observed indicators | parents), or NaN if that is -inf or a parent is unknown."""
        network, total = self.solver.network, np.zeros(codes.shape[1])
        for indicator in range(len(codes) - self.indicator_count, len(codes)):
            family = codes[[*network.parents[indicator], indicator]]
            terms = compute_log(network.cpds[indicator].to_table())[tuple(np.maximum(family, 0))]
            is_constant = (family.min(axis=0) >= 0) & (terms > -np.inf)
            total += np.where(codes[indicator] < 0, 0.0, np.where(is_constant, terms, np.nan))
        return total

    def _clear_indicators(self, rows: EncodedRows) -> EncodedRows:
        if not self.indicator_count:
            return rows
        codes = rows.codes.copy()
        codes[-self.indicator_count :] = MISSING
        return EncodedRows(codes, rows.values, rows.is_present)
