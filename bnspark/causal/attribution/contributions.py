"""Each input's contribution to the difference between a row's prediction and the base value."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from bnspark.causal.attribution.decomposition import Decomposer, Prediction
from bnspark.causal.attribution.families import index_values, list_families, select_rows
from bnspark.causal.attribution.targets import Target
from bnspark.core.bin_values import get_bin_values
from bnspark.core.graph.dag import get_markov_blanket
from bnspark.core.result import Result
from bnspark.core.variables import MISSING
from bnspark.inference.row_inference import RowScorer, RowScores
from bnspark.inference.row_solver import EncodedRows, create_solver
from bnspark.inference.value_sampling import SampledRows, ValueSampler
from bnspark.preprocessing.target_classes import TargetClasses
from bnspark.settings.inference import ROW_MEGABYTES

_SAMPLE_CELLS, _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS = 1 << 22, 1 << 12, 1 << 16
_PROXY_ROWS = 1 << 12
_PROXY_PRIOR_ROWS = 10


class PredictionExplainer:
    """Picklable, and safe to share between threads. `inputs` are the variables that the table has.

    The Shapley values of the addends are summed for each input, and multiplied by the slope of the link. An
    unknown cell of the Markov blanket has none, and the known cells that predict it take its share. What
    remains of the difference is divided in proportion to the variance of the inputs' values.
    """

    def __init__(self, result: Result, target: Target, inputs: Sequence[int]) -> None:
        self.target, self.inputs, columns = target, list(inputs), result.variables
        self.classes = TargetClasses(columns[target.variable])
        solver, self.indicated = create_solver(result, ROW_MEGABYTES)
        self._scorer = RowScorer(solver, target.variable, self.classes.states, len(self.indicated))
        row_count = min(max(_SAMPLE_CELLS // len(columns), _MIN_SAMPLE_ROWS), _MAX_SAMPLE_ROWS)
        sample = ValueSampler(result.network, columns).sample_rows(row_count, np.random.default_rng(0))
        families = list_families(result.network, columns)
        decomposer = Decomposer(families, target.variable, self.classes.states, sample)
        self._blanket, self._blanket_indices = decomposer.blanket, np.full(len(columns), -1)
        self._blanket_indices[self._blanket] = range(len(self._blanket))
        self._explainers, self._link = decomposer.decompose_prediction(solver)
        self._neighbors = [
            sorted(get_markov_blanket(result.network.parents, variable)) for variable in range(len(columns))
        ]
        self._base = self._predict_base()
        if self._blanket:
            self._fit_proxies(select_rows(sample, slice(_PROXY_ROWS)), result.network.cardinalities)

    def explain_rows(self, rows: EncodedRows) -> tuple[np.ndarray, ...]:
        """Return the contributions [input, row], the base values, the predictions and the explained classes.

        `rows` include the indicators. The predictions are NaN in impossible rows.
        """
        scores = self._scorer.predict_target(rows)
        classes, class_values = self._select_classes(scores)
        prediction = self._to_prediction(scores, class_values)
        base = self._to_prediction(self._base, class_values)
        differences = np.where(scores.possible, prediction.values - base.values, 0.0)
        contributions, weights = np.zeros((2, len(self._neighbors), len(differences)))
        indexed = index_values(rows, self._scorer.solver.numeric_variables)
        if self._blanket:
            slopes = self._link.compute_slopes(class_values, prediction, base)
            contributions[self._blanket] = (self._sum_values(indexed) * slopes).sum(axis=2)
            weights[self._blanket] = self._variances[:, None] * (indexed.states[self._blanket] >= 0)
            self._add_proxies(indexed.states, slopes, differences, contributions, weights)
        contributions, weights = contributions[self.inputs], weights[self.inputs]
        weights += ~weights.any(axis=0) * (rows.codes[self.inputs] != MISSING)
        weights += ~weights.any(axis=0)
        contributions += (differences - contributions.sum(axis=0)) * weights / weights.sum(axis=0)
        predictions = np.where(scores.possible, prediction.values, np.nan)
        return contributions, np.broadcast_to(base.values, differences.shape), predictions, classes

    def _predict_base(self) -> RowScores:
        count, numeric_count = (
            len(self._scorer.solver.network.names),
            len(self._scorer.solver.numeric_variables),
        )
        codes, values = np.full((count, 1), MISSING, np.int32), np.full((numeric_count, 1), np.nan)
        return self._scorer.predict_target(EncodedRows(codes, values, np.zeros(count, bool)))

    def _select_classes(self, scores: RowScores) -> tuple[np.ndarray, np.ndarray]:
        """Return the explained class of each row, and the value [row, class] of each class."""
        classes, class_count = scores.select_best_states(), len(self.classes.states)
        if self.classes.column.is_continuous:
            means = get_bin_values(self.classes.column).means
            means = np.pad(means - np.median(means), (0, class_count - len(means)))
            return classes, np.broadcast_to(means, (len(classes), class_count))
        if self.target.state is not None:
            classes[:] = self.classes.states.index(self.target.state)
        return classes, (classes[:, None] == np.arange(class_count)).astype(float)

    def _to_prediction(self, scores: RowScores, class_values: np.ndarray) -> Prediction:
        posteriors = np.exp(scores.log_posteriors.T)
        is_mean = self.classes.column.is_continuous
        return Prediction(
            scores.estimates[0] if is_mean else (posteriors * class_values).sum(axis=1), posteriors
        )

    def _sum_values(self, rows: SampledRows) -> np.ndarray:
        """Return the Shapley values of the sum of the addends, as [index in the blanket, row, output]."""
        totals = None
        for explainer in self._explainers:
            values = explainer.compute_values(rows)
            totals = np.zeros((len(self._blanket), *values.shape[1:])) if totals is None else totals
            for variable, line in zip(explainer.variables, values, strict=True):
                totals[self._blanket_indices[variable]] += line
        return np.zeros((len(self._blanket), rows.states.shape[1], 1)) if totals is None else totals

    def _fit_proxies(self, sample: SampledRows, cardinalities: Sequence[int]) -> None:
        """Estimate the mean Shapley value of each blanket variable, given each state of each input."""
        values = self._sum_values(sample)
        values -= values.mean(axis=1, keepdims=True)
        contrasts = values - values.mean(axis=2, keepdims=True) if values.shape[2] > 1 else values
        self._variances = (contrasts**2).mean(axis=(1, 2))
        self._variances /= max(self._variances.sum(), 1e-300)
        self._proxies = {}  # By input: [state, index in the blanket, output]
        by_row = values.transpose(1, 0, 2).reshape(values.shape[1], -1)
        for variable in self.inputs:
            cells = sample.states[variable], np.arange(len(by_row))
            indicators = sparse.csr_array(
                (np.ones(len(by_row)), cells), (cardinalities[variable], len(by_row))
            )
            means = indicators @ by_row / (indicators.sum(axis=1)[:, None] + _PROXY_PRIOR_ROWS)
            self._proxies[variable] = means.reshape(len(means), len(values), -1)

    def _add_proxies(
        self,
        states: np.ndarray,
        slopes: np.ndarray,
        differences: np.ndarray,
        contributions: np.ndarray,
        weights: np.ndarray,
    ) -> None:
        """Update `contributions` and `weights` [variable, row] in the rows with an unknown blanket cell."""
        if not len(indices := np.flatnonzero((states[self._blanket] < 0).any(axis=0))):
            return
        states, slopes = states[: len(self._neighbors), indices], slopes[indices]
        is_proxy, proxies = self._find_proxies(states < 0), np.zeros(states.shape)
        for position, unknown in enumerate(self._blanket):
            if not (is_unknown := states[unknown] < 0).any():
                continue
            for variable, table in self._proxies.items():
                cells = np.flatnonzero(is_proxy[variable] & is_unknown)
                proxies[variable, cells] += (table[states[variable, cells], position] * slopes[cells]).sum(
                    axis=1
                )
        # Correlated proxies repeat each other's information, so they take no more than the remainder.
        remainders, totals = differences[indices] - contributions[:, indices].sum(axis=0), proxies.sum(axis=0)
        scales = np.divide(remainders, totals, out=np.ones(len(totals)), where=totals != 0).clip(0, 1)
        contributions[:, indices] += proxies * scales
        unknown_shares = (self._variances[:, None] * (states[self._blanket] < 0)).sum(axis=0)
        weights[:, indices] += unknown_shares * proxies**2 / np.maximum((proxies**2).sum(axis=0), 1e-300)

    def _find_proxies(self, is_unknown: np.ndarray) -> np.ndarray:
        """Return the mask of the known cells that unknown cells link to the target in the moral graph."""
        is_reached, is_source = np.zeros((2, *is_unknown.shape), bool)
        is_source[self._blanket] = is_unknown[self._blanket]
        is_expanded = is_source.copy()
        while is_source.any():
            for variable in np.flatnonzero(is_source.any(axis=1)):
                is_reached[self._neighbors[variable]] |= is_source[variable]
            is_source = is_reached & is_unknown & ~is_expanded
            is_source[self.target.variable] = False
            is_expanded |= is_source
        return is_reached & ~is_unknown
