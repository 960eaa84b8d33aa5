"""Split the change in a target's mean between two tables over the mechanisms that changed."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from bnspark.causal.attribution.equivalent_graphs import list_components, list_reversible_links
from bnspark.causal.attribution.families import list_families, select_rows
from bnspark.causal.attribution.mechanisms import FittedTables, fit_tables
from bnspark.causal.attribution.refitting import refit_family
from bnspark.causal.attribution.simulation import MixtureSimulator
from bnspark.causal.attribution.table_sample import Outcome, TableSample
from bnspark.causal.attribution.targets import Target
from bnspark.core.dynamics import find_current_variables
from bnspark.core.graph.dag import find_ancestors, get_children
from bnspark.core.parallel import map_parallel
from bnspark.core.result import Result
from bnspark.core.variables import ColumnEncoding, Treatment
from bnspark.errors import SettingsError
from bnspark.inference.value_sampling import SampledRows
from bnspark.preprocessing.cell_counts import format_names
from bnspark.preprocessing.parsing.numbers import parse_numbers, to_string_array

_FOLD_COUNT = 16
_SIGNIFICANCE = 0.05
_MAX_OVERLAP = 0.05  # Of the two distributions of a separating variable.
_MAX_REMAINDER = 0.5  # Of the changed mechanisms' contributions.
_SIMULATION_NANOSECONDS = 3 * 10**9
_MIN_PARTICLES, _MAX_PARTICLES, _PARTICLES_PER_ROW = 1 << 9, 1 << 15, 8  # In each fold.


class _Folds(NamedTuple):
    values: np.ndarray  # [fold, variable]: the Shapley values
    changes: np.ndarray  # [fold]: the observed change
    variance_factor: float


class _Estimates(NamedTuple):
    contributions: np.ndarray  # [variable]
    margins: np.ndarray  # Half the width of each confidence interval.
    is_changed: np.ndarray


class ChangeAttributor:
    """Works on the part of the model that can affect the target, whose encodings are `columns`."""

    def __init__(self, result: Result, target: Target) -> None:
        self._result, self._target = result, target
        links, families = list_reversible_links(result), list_families(result.network, result.variables)
        variables = _find_relevant_variables(result, target.variable, links)
        indices = {variable: index for index, variable in enumerate(variables)}
        self._families = [
            replace(
                family,
                child=indices[family.child],
                parents=tuple(indices[parent] for parent in family.parents),
            )
            for family in map(families.__getitem__, variables)
        ]
        self._links = {frozenset(indices[end] for end in link) for link in links if link <= indices.keys()}
        self.columns = [family.column for family in self._families]
        column = self.columns[indices[target.variable]]
        self.outcome = Outcome(indices[target.variable], _get_state_values(column, target.state))
        ancestors = find_ancestors([family.parents for family in self._families], [self.outcome.variable])
        self.required_columns = [
            column
            for index, column in enumerate(self.columns)
            if index in ancestors and column.treatment != Treatment.LATENT
        ]

    def attribute_change(self, samples: Sequence[TableSample], include_separating: bool) -> dict[str, Any]:
        """Return the JSON summary of the change from the first of two `samples` to the second."""
        before, after = samples
        separating = set() if include_separating else self._find_separating_variables(samples)
        components = list_components(self._families, {link for link in self._links if not link & separating})
        change, variance_factor = after.mean - before.mean, max(sample.variance_factor for sample in samples)
        fitted = fit_tables(components, [sample.rows for sample in samples], variance_factor)
        values, changes = self._simulate_folds(fitted, separating)
        has_changed = fitted.has_changed | [
            not separating.isdisjoint(family.parents) for family in fitted.families[0]
        ]
        estimates = _combine_folds(
            _Folds(values, changes, variance_factor), change, has_changed, self.outcome.variable
        )
        margin = float(ndtri(1 - _SIGNIFICANCE / 2)) * math.sqrt(before.variance + after.variance)
        column, state = self.columns[self.outcome.variable], self._target.state
        return {
            "target": column.name,
            "state": None if state is None else column.states[state],
            "before": before.mean,
            "after": after.mean,
            "change": change,
            "change_interval": [change - margin, change + margin],
            **self._label_estimates(estimates),
            "separating_variables": [
                self.columns[index].name for index in sorted(separating) if not self.columns[index].lag
            ],
            "rows": {"before": before.row_count, "after": after.row_count},
        }

    def _find_separating_variables(self, samples: Sequence[TableSample]) -> set[int]:
        """Return the variables whose states tell the tables apart. A measurement has merely shifted."""
        separating = set()
        for variable, column in enumerate(self.columns):
            known = [states[states >= 0] for states in (sample.rows.states[variable] for sample in samples)]
            if variable != self.outcome.variable and not column.is_continuous and all(map(len, known)):
                shares = [
                    np.bincount(states, minlength=len(column.states) + 1) / len(states) for states in known
                ]
                if np.minimum(*shares).sum() < _MAX_OVERLAP:
                    separating.add(variable)
        return separating

    def _simulate_folds(
        self, fitted: FittedTables, separating: Collection[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the Shapley values [fold, variable] and the change [fold] in disjoint folds of the rows."""
        dynamics, names = self._result.dynamics, [column.name for column in self.columns]
        static = {index for index, name in enumerate(names) if dynamics and name in dynamics.static_variables}
        simulator = MixtureSimulator(fitted.families[0], self.outcome, separating, static)
        row_counts = [rows.states.shape[1] for rows in fitted.rows]
        fold_count = min(_FOLD_COUNT, *row_counts)
        budget = min(_SIMULATION_NANOSECONDS // simulator.particle_cost, _PARTICLES_PER_ROW * sum(row_counts))
        particle_count = min(max(budget // fold_count, _MIN_PARTICLES), _MAX_PARTICLES)

        def simulate_fold(fold: int) -> np.ndarray:
            tables = [
                select_rows(rows, np.arange(fold, rows.states.shape[1], fold_count)) for rows in fitted.rows
            ]
            families = [
                {
                    variable: refit_family(table_families[variable], rows, 1)
                    for variable in simulator.variables
                }
                for table_families, rows in zip(fitted.families, tables, strict=True)
            ]
            before, after = map(self._compute_mean, tables)
            return np.append(simulator.compute_values(families, tables, particle_count, fold), after - before)

        results = np.array(map_parallel(simulate_fold, range(fold_count)))
        return results[:, :-1], results[:, -1]

    def _compute_mean(self, rows: SampledRows) -> float:
        target, state_values = self.outcome
        return float(
            np.mean(rows.values[target] if state_values is None else state_values[rows.states[target]])
        )

    def _label_estimates(self, estimates: _Estimates) -> dict[str, Any]:
        """List every variable of the current step, by descending size of its contribution."""
        pairs = {column.name: (0.0, 0.0) for column in self._result.variables if not column.lag}
        for column, value, margin in zip(
            self.columns, *(array.tolist() for array in estimates[:2]), strict=True
        ):
            if not column.lag:
                pairs[column.name] = value + 0.0, margin
        ordered = sorted(pairs.items(), key=lambda item: -abs(item[1][0]))
        changed = {self.columns[index].name for index in np.flatnonzero(estimates.is_changed)}
        return {
            "contributions": {name: value for name, (value, _) in ordered},
            "intervals": {name: [value - margin, value + margin] for name, (value, margin) in ordered},
            "changed_mechanisms": [name for name, _ in ordered if name in changed],
        }


def _combine_folds(folds: _Folds, change: float, has_changed: np.ndarray, target: int) -> _Estimates:
    """Return contributions that sum to `change`.

    A mechanism has also changed if its Shapley value is significant. If the changed mechanisms nearly explain
    `change`, they take all of it. Otherwise every value stays, and their variances divide the remainder.
    """
    values, changes, variance_factor = folds
    fold_count, means, variances = len(values), values.mean(axis=0), values.var(axis=0, ddof=1)
    error_scale = math.sqrt(variance_factor / fold_count)
    level = 1 - _SIGNIFICANCE / 2 / max(int(np.count_nonzero(variances)), 1)
    is_changed = abs(means) > stdtrit(fold_count - 1, level) * error_scale * np.sqrt(variances)
    is_changed |= has_changed & (means != 0)
    is_retained, shares = is_changed, abs(means) * is_changed
    if not abs(change - means[is_changed].sum()) < _MAX_REMAINDER * shares.sum():
        is_retained = np.ones(len(means), bool)
        shares = variances if variances.any() else np.arange(len(means)) == target
    shares, retained = shares / shares.sum(), values * is_retained
    contributions = retained.mean(axis=0) + shares * (change - retained.mean(axis=0).sum())
    adjusted = values + shares * (changes - retained.sum(axis=1))[:, None]
    margins = stdtrit(fold_count - 1, 1 - _SIGNIFICANCE / 2) * error_scale * adjusted.std(axis=0, ddof=1)
    return _Estimates(contributions, margins + abs(means) * ~is_retained, is_changed)


def _find_relevant_variables(result: Result, target: int, links: Collection[frozenset[int]]) -> list[int]:
    """Return the target's ancestors in any equivalent graph and at any lag, with latent ones' children."""
    columns, parents = result.variables, result.network.parents
    sources = [set(family) for family in parents]
    for x, y in (*links, *enumerate(find_current_variables(columns))):
        sources[x].add(y)
        sources[y].add(x)
    for column, variable_sources, children in zip(columns, sources, get_children(parents), strict=True):
        if column.treatment == Treatment.LATENT:
            variable_sources.update(children)
    return sorted(find_ancestors(sources, [target]))


def _get_state_values(column: ColumnEncoding, state: int | None) -> np.ndarray | None:
    """Return `Outcome.state_values`. Raises SettingsError if the target has no mean and `state` is None."""
    if state is None and column.edges:
        return None
    if state is None:
        values = np.append(parse_numbers(to_string_array(list(column.states))), [np.nan, np.nan])
        if np.isnan(values[:-2]).sum() > (column.missing_state is not None):
            raise SettingsError(
                f"`target` must name one state, as in '{column.name}=STATE'. "
                f"The states are {format_names(column.states)}."
            )
        return values
    values = np.append(np.arange(len(column.states)) == state, [np.nan if column.edges else 0.0, np.nan])
    values[[] if column.missing_state is None else column.missing_state] = np.nan
    return values
