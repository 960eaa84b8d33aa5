"""The posterior probability that each variable's mechanism was disturbed in a row.

Each mechanism is disturbed independently, with prior odds ε. In one graph the posterior odds are ε B, where B
is the Bayes factor. An equivalent graph G has the posterior weight Π (1 + ε B), so the graph that explains
the row with the fewest disturbances prevails.
"""

import math
from collections.abc import Sequence

import numpy as np

from bnspark.causal.attribution.bayes_factors import compute_log_factors
from bnspark.causal.attribution.equivalent_graphs import (
    ChainComponent,
    list_components,
    list_reversible_links,
)
from bnspark.causal.attribution.families import Family, list_families
from bnspark.core.bin_values import get_bin_values
from bnspark.core.graph.records import Parents
from bnspark.core.result import Result
from bnspark.core.variables import MISSING
from bnspark.inference.factors import compute_log_sum_exp
from bnspark.inference.row_inference import UNSEEN_PROBABILITY
from bnspark.inference.row_solver import EncodedRows, RowSolver
from bnspark.settings.inference import ROW_MEGABYTES

_MAX_PRIOR_ODDS, _EXPECTED_DISTURBANCES = 0.01, 0.1  # The second is for a whole row.
_RANGE_MARGIN = 0.1  # A CPD is trusted this fraction of a parent's training range beyond it.
_CHILD_DISCOUNT = 2.0  # In nats.


class RootCauseScorer:
    """Picklable, and safe to share between threads. The lagged variables of a model are no candidates."""

    def __init__(self, result: Result) -> None:
        columns, self._graph = result.variables, result.network.parents
        self._solver = RowSolver(result.network, ROW_MEGABYTES, columns, UNSEEN_PROBABILITY)
        components = list_components(list_families(result.network, columns), list_reversible_links(result))
        self._components = [part for part in components if not part.families[0].column.lag]
        candidate_count = sum(not column.lag for column in columns)
        self._log_prior = math.log(min(_MAX_PRIOR_ODDS, _EXPECTED_DISTURBANCES / candidate_count))

    def compute_log_odds(self, rows: EncodedRows) -> np.ndarray:
        """Return the posterior log-odds [variable, row], which are -inf where the variable is missing."""
        family_odds = {
            family: self._log_prior
            + compute_log_factors(family, self._get_graph(component, index), rows, self._solver)
            for component in self._components
            for index, family in enumerate(component.families)
        }
        self._limit_extrapolation(family_odds, rows)
        log_odds = np.full(rows.codes.shape, -np.inf)
        for component in self._components:
            odds = np.array([family_odds[family] for family in component.families])
            log_odds[component.members] = (
                odds if len(component.graphs) == 1 else _average_graphs(component, odds)
            )
        return np.where(rows.codes == MISSING, -np.inf, log_odds)

    def _get_graph(self, component: ChainComponent, family_index: int) -> Parents:
        """Return the first equivalent graph that has a family."""
        graph = list(self._graph)
        for family in component.get_families(int((component.graphs == family_index).any(axis=1).argmax())):
            graph[family.child] = family.parents
        return tuple(graph)

    def _limit_extrapolation(self, family_odds: dict[Family, np.ndarray], rows: EncodedRows) -> None:
        """Lower the odds of each family in the rows in which a parent is far outside its training range.

        Only a linear CPD extrapolates. Its child still ranks below a disturbed parent, because a wrongly
        recorded value contradicts the children too.
        """
        for parent, values in zip(self._solver.numeric_variables, rows.values, strict=True):
            low, high = get_bin_values(self._solver.columns[parent]).stored_range
            margin = _RANGE_MARGIN * (high - low)
            if not len(indices := np.flatnonzero((values < low - margin) | (values > high + margin))):
                continue
            parent_family_odds = [
                odds[indices] for family, odds in family_odds.items() if family.child == parent
            ]
            parent_odds = np.min(parent_family_odds, axis=0) if parent_family_odds else np.zeros(len(indices))
            linear_limit = np.where(parent_odds > 0, parent_odds - _CHILD_DISCOUNT, np.inf)
            for family, odds in family_odds.items():
                if parent in family.parents:
                    is_linear = family.gaussian and family.gaussian.to_linear_form()
                    odds[indices] = np.minimum(odds[indices], linear_limit if is_linear else self._log_prior)


def _average_graphs(component: ChainComponent, log_odds: np.ndarray) -> np.ndarray:
    """Return the log-odds [member, row] over all graphs, from `log_odds` [family, row] within one graph."""
    log_totals = np.logaddexp(0, log_odds)
    log_weights = np.array([log_totals[graph].sum(axis=0) for graph in component.graphs])
    weights = np.exp(log_weights - log_weights.max(axis=0))
    averaged = []
    for families in component.graphs.T:
        distinct = np.unique(families)
        totals = np.array([weights[families == family].sum(axis=0) for family in distinct])
        undisturbed = np.log(np.maximum(totals, 1e-300)) - log_totals[distinct]
        disturbed = compute_log_sum_exp(undisturbed + log_odds[distinct])
        averaged.append(disturbed - compute_log_sum_exp(undisturbed))
    return np.array(averaged)


def rank_variables(log_odds: np.ndarray, max_count: int) -> Sequence[np.ndarray]:
    """Return the variables [row, rank] by descending `log_odds` [variable, row], and their log-odds."""
    by_row = np.ascontiguousarray(log_odds.T)
    variables = np.argsort(-by_row, axis=1, kind="stable")[:, :max_count]
    return variables, np.take_along_axis(by_row, variables, axis=1)
