"""Accumulate the evaluation of a model over batches of rows, and summarize the merged accumulator."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import reduce
from math import fsum, log
from typing import Any

import numpy as np
import pyarrow as pa

from bnspark.core.network import remove_cpds
from bnspark.core.result import Result
from bnspark.core.variables import MISSING, UNSEEN
from bnspark.errors import DataError
from bnspark.evaluation.accumulator import (
    FIXED_POINT_SCALE,
    EvaluationAccumulator,
    PairCounts,
    merge_accumulators,
    sum_fixed_point,
)
from bnspark.evaluation.alignment import (
    compute_common_fingerprint,
    compute_log_adjustment,
    count_state_pairs,
    find_common_densities,
    merge_density_bins,
)
from bnspark.evaluation.classification import ClassificationMetrics
from bnspark.evaluation.experiments import ExperimentColumn
from bnspark.evaluation.regression import RegressionMetrics
from bnspark.inference.row_errors import count_errors, summarize_errors
from bnspark.inference.row_inference import UNSEEN_PROBABILITY, RowScorer, RowScores
from bnspark.inference.row_solver import EncodedRows, create_solver
from bnspark.preprocessing.cell_counts import count_cells, summarize_cells
from bnspark.preprocessing.query_encoding import QueryEncoder
from bnspark.preprocessing.row_encoding import encode_evidence, encode_rows
from bnspark.settings import ReadSettings
from bnspark.settings.inference import INTERVAL_LEVEL, ROW_MEGABYTES

_MAX_POSTERIOR_CELLS = 1 << 22  # Per batch, whatever the cardinality of the target.


class Evaluator:
    """Evaluates a model on batches of rows. It runs on the threads or executors that hold them.

    `align_with` is the model with which the metrics must be comparable (see alignment.py). `group_column`
    names a column whose values are unseen by design, and therefore carry no penalty. Predictions
    minimize `costs`, if there are any.
    """

    def __init__(
        self,
        result: Result,
        target: str | None,
        settings: ReadSettings,
        megabytes: float = ROW_MEGABYTES,
        *,
        align_with: Result | None = None,
        experiment: ExperimentColumn | None = None,
        group_column: str | None = None,
        interval_level: float = INTERVAL_LEVEL,
        costs: np.ndarray | None = None,
    ) -> None:
        self.variables = result.variables
        self.indices = {column.name: index for index, column in enumerate(self.variables)}
        self.other_variables = None if align_with is None else align_with.variables
        self.settings = settings
        self.experiment = experiment
        self.target = None if target is None else QueryEncoder(result).get_variable(target)
        solver, self.indicated = create_solver(result, megabytes)
        self.metrics = self.regression = None
        if self.target is not None:
            self.metrics = ClassificationMetrics(result, self.target, settings, solver, align_with, costs)
            if (column := self.variables[self.target]).is_continuous:
                self.regression = RegressionMetrics(column, self.metrics.base_rates, interval_level)
        class_states = None if self.metrics is None else self.metrics.classes.states
        self.scorer = RowScorer(solver, self.target, class_states, len(self.indicated), interval_level)
        self.density_names = find_common_densities(self.variables, self.other_variables or self.variables)
        self.unpenalized_variables = [
            index for name, index in self.indices.items() if align_with is not None or name == group_column
        ]

    def accumulate_batch(
        self, rows: pa.RecordBatch, weights: np.ndarray | None = None
    ) -> EvaluationAccumulator:
        """Return the sums over `rows`, whose integer `weights` default to 1."""
        weights = np.ones(rows.num_rows, np.int64) if weights is None else weights
        return reduce(merge_accumulators, self._iterate_accumulators(rows, weights), EvaluationAccumulator())

    def summarize_accumulator(self, accumulator: EvaluationAccumulator) -> dict[str, Any]:
        """Return the metrics as JSON values, all finite. Raises DataError if there are no rows to score."""
        if not accumulator.row_count:
            raise DataError("There are no rows to evaluate on.")
        adjustment = fsum(map(compute_log_adjustment, accumulator.state_pairs.values()))
        metrics = {} if self.metrics is None else self.metrics.summarize_accumulator(accumulator)
        if self.regression is not None:
            metrics = self.regression.extend_summary(metrics, accumulator.regression_sums)
        return {
            "rows": accumulator.row_count,
            "log_likelihood": accumulator.log_likelihood / (FIXED_POINT_SCALE * accumulator.row_count)
            + adjustment / accumulator.row_count,
            **metrics,
            **summarize_errors(np.asarray(accumulator.error_counters)),
            "impossible_rows": accumulator.impossible_row_count,
            **summarize_cells(
                self.variables, np.asarray(accumulator.cell_counts), accumulator.columns, self.target
            ),
            "unseen_probability": UNSEEN_PROBABILITY,
            "encoding": compute_common_fingerprint(self.variables, self.other_variables),
        }

    def _iterate_accumulators(
        self, rows: pa.RecordBatch, weights: np.ndarray
    ) -> Iterator[EvaluationAccumulator]:
        cardinality = 1 if self.target is None else len(self.variables[self.target].states)
        batch_size = max(1, _MAX_POSTERIOR_CELLS // cardinality)
        for intervened_name, subset, subset_weights in self._split_by_intervention(rows, weights):
            scorer = self.scorer
            if intervened_name in self.indices:
                scorer = scorer.with_network(
                    remove_cpds(scorer.solver.network, [self.indices[intervened_name]])
                )
            for start in range(0, subset.num_rows, batch_size):
                batch = slice(start, start + batch_size)
                yield self._score_batch(subset[batch], subset_weights[batch], scorer, intervened_name)

    def _split_by_intervention(
        self, rows: pa.RecordBatch, weights: np.ndarray
    ) -> Iterator[tuple[str | None, pa.RecordBatch, np.ndarray]]:
        """Yield the name of the intervened column, or None, with its rows and their weights."""
        masks = {} if self.experiment is None else self.experiment.find_intervened_rows(rows, self.settings)
        if not masks:
            yield None, rows, weights
            return
        for name, mask in [(None, ~reduce(np.logical_or, masks.values())), *masks.items()]:
            yield name, rows.filter(mask), weights[mask]

    def _score_batch(
        self, rows: pa.RecordBatch, weights: np.ndarray, scorer: RowScorer, intervened_name: str | None
    ) -> EvaluationAccumulator:
        encoded = encode_evidence(self.variables, self.indicated, rows, self.settings, self.target)
        codes = encoded.codes[: len(self.variables)]
        cell_counts = count_cells(codes)
        target_codes = None if self.target is None else codes[self.target].copy()
        intervened_variable = None if intervened_name is None else self.indices.get(intervened_name)
        for variable in {*self.unpenalized_variables, intervened_variable} - {None}:
            codes[variable, codes[variable] == UNSEEN] = MISSING

        scores = scorer.score(encoded)
        log_likelihoods = self._adjust_log_likelihoods(encoded, scores, scorer, intervened_variable)
        accumulator = EvaluationAccumulator(
            row_count=int(weights.sum()),
            impossible_row_count=int(weights[scores.log_likelihoods == -np.inf].sum()),
            log_likelihood=sum_fixed_point(log_likelihoods, weights),
            cell_counts=cell_counts,
            columns=frozenset(rows.schema.names),
            state_pairs=self._count_state_pairs(rows, codes, weights, intervened_name),
            error_counters=count_errors(scores.standard_errors, weights),
        )
        if self.metrics is None or target_codes is None or intervened_variable == self.target:
            return accumulator
        if self.regression is not None and self.target is not None:
            values = encoded.values[scorer.solver.numeric_variables.index(self.target)]
            accumulator.regression_sums = self.regression.accumulate_errors(values, scores, weights)
        return replace(
            accumulator, **self.metrics.accumulate_predictions(rows, target_codes, scores, weights)
        )

    def _adjust_log_likelihoods(
        self, rows: EncodedRows, scores: RowScores, scorer: RowScorer, intervened_variable: int | None
    ) -> np.ndarray:
        """Return finite log-likelihoods, without the intervened cell and the densities that do not align."""
        log_likelihoods = scores.log_likelihoods.copy()
        if len(impossible := np.flatnonzero(log_likelihoods == -np.inf)):  # One would make the mean -inf.
            log_likelihoods[impossible] = scorer.without_zeros.score(
                rows.select_rows(impossible)
            ).log_likelihoods
        if intervened_variable is not None:  # Cancels the uniform CPD of the mutilated network.
            state_count = len(self.variables[intervened_variable].states)
            log_likelihoods[rows.codes[intervened_variable] >= 0] += log(state_count)
        for variable in scorer.solver.numeric_variables:
            if variable == intervened_variable or self.variables[variable].name not in self.density_names:
                log_likelihoods -= scorer.compute_within_bin_densities(rows, variable)
        return log_likelihoods

    def _count_state_pairs(
        self, rows: pa.RecordBatch, codes: np.ndarray, weights: np.ndarray, intervened_name: str | None
    ) -> Mapping[str, PairCounts]:
        if self.other_variables is None:
            return {}
        other_codes = encode_rows(self.other_variables, rows, self.settings)
        codes_by_name = merge_density_bins(self.variables, codes, self.density_names)
        other_codes_by_name = merge_density_bins(self.other_variables, other_codes, self.density_names)
        absent = np.full(rows.num_rows, MISSING)
        return {
            name: count_state_pairs(
                codes_by_name.get(name, absent), other_codes_by_name.get(name, absent), weights
            )
            for name in (codes_by_name.keys() | other_codes_by_name.keys()) - {intervened_name}
        }
