"""The mechanisms of two tables under one graph: complete the missing cells, orient the graph, and refit."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bnspark.causal.attribution.equivalent_graphs import ChainComponent
from bnspark.causal.attribution.families import Family
from bnspark.causal.attribution.refitting import generalize_family, refit_family
from bnspark.core.bin_values import get_bin_values
from bnspark.core.missingness import AugmentedNetwork
from bnspark.core.parallel import map_parallel
from bnspark.inference.row_completion import ARENA_CELLS, IncompleteRows, RowCompleter
from bnspark.inference.row_inference import UNSEEN_PROBABILITY
from bnspark.inference.row_values import NO_VALUES, list_numeric_variables
from bnspark.inference.value_sampling import SampledRows

_EM_ROUNDS, _ADDITIVE_EM_ROUNDS = 6, 1
_MIN_EM_FRACTION = 0.01  # Of a variable's cells. With fewer missing ones, the first draw suffices.
_TIE_TOLERANCE = 1.0  # In nats.


class FittedTables(NamedTuple):
    """Each field has an entry for the earlier table and one for the later table."""

    rows: Sequence[SampledRows]  # Without unknown cells.
    families: Sequence[Sequence[Family]]  # [table][variable]
    has_changed: np.ndarray  # [variable]: whether BIC prefers a CPD for each table to a shared one


class _FamilyChange(NamedTuple):
    families: Sequence[Family]  # [table]
    gain: float  # The BIC, in nats, of these families against one for both tables.


def fit_tables(
    components: Sequence[ChainComponent], samples: Sequence[SampledRows], variance_factor: float
) -> FittedTables:
    """Return the families of each of the two `samples`, under the equivalent graph that changes the least.

    `variance_factor` rows of a sample are as informative as one independent row.
    """
    model_families = _sort_families(
        [family for component in components for family in component.get_families(0)]
    )
    maxima = np.max([sample.states.max(axis=1) for sample in samples], axis=0) + 1
    cardinalities = np.maximum([family.cpd.shape[-1] for family in model_families], maxima).tolist()
    general = [generalize_family(family, cardinalities) for family in model_families]
    generators = np.random.default_rng(0).spawn(len(samples))
    rows = list(map(_complete_rows, [general] * len(samples), samples, generators))
    pooled = _refit_families(general, _concatenate_rows(rows))
    fitted = [_refit_families(pooled, table_rows) for table_rows in rows]
    if max((sample.states < 0).mean(axis=1).max() for sample in samples) >= _MIN_EM_FRACTION:
        is_additive = any(family.cpd.kind == "additive" for family in general)
        for _ in range(_ADDITIVE_EM_ROUNDS if is_additive else _EM_ROUNDS):
            rows = list(map(_complete_rows, fitted, samples, generators))
            fitted = list(map(_refit_families, fitted, rows))
        pooled = _refit_families(pooled, _concatenate_rows(rows))
    compare = partial(_compare_families, rows, variance_factor)
    changes = list(map(compare, pooled, zip(*fitted, strict=True)))
    for component in components:
        if len(component.graphs) > 1:
            for change in _select_graph(component, cardinalities, rows, variance_factor):
                changes[change.families[0].child] = change
    families = list(zip(*(change.families for change in changes), strict=True))
    return FittedTables(rows, families, np.array([change.gain > 0 for change in changes]))


def _sort_families(families: Sequence[Family]) -> list[Family]:
    return sorted(families, key=lambda family: family.child)


def _refit_families(families: Sequence[Family], rows: SampledRows) -> list[Family]:
    return map_parallel(lambda family: refit_family(family, rows), families)


def _concatenate_rows(parts: Sequence[SampledRows]) -> SampledRows:
    values = {
        variable: np.concatenate([part.values[variable] for part in parts]) for variable in parts[0].values
    }
    return SampledRows(np.hstack([part.states for part in parts]), values)


def _complete_rows(
    families: Sequence[Family], rows: SampledRows, generator: np.random.Generator
) -> SampledRows:
    """Return `rows` with each unknown state drawn from the posterior, and its value within the bin."""
    states, columns = rows.states.copy(), [family.column for family in families]
    if len(indices := np.flatnonzero((states < 0).any(axis=0))):
        parents, cpds = zip(*((family.parents, family.cpd) for family in families), strict=True)
        completer = RowCompleter(
            AugmentedNetwork(parents, cpds), ARENA_CELLS, UNSEEN_PROBABILITY, None, columns
        )
        numbers = [rows.values[variable][indices] for variable in list_numeric_variables(columns)]
        incomplete = IncompleteRows(
            states.take(indices, axis=1).astype(np.int16),
            np.ones(len(indices), np.int64),
            np.full(len(indices), -1, np.int16),
            generator.integers(1 << 64, size=len(indices), dtype=np.uint64),
            np.array(numbers) if numbers else NO_VALUES,
        )
        drawn = completer.draw(incomplete)
        states[:, indices[drawn.rows]] = drawn.codes
        np.maximum(states, 0, out=states)  # A row whose density underflows has no draw.
    values = {}
    for variable, known in rows.values.items():
        bins, values[variable] = get_bin_values(columns[variable]), known.copy()
        cells = np.flatnonzero(np.isnan(known) & (states[variable] <= len(bins.edges)))
        values[variable][cells] = bins.compute_quantiles(
            states[variable, cells], generator.random(len(cells))
        )
    return SampledRows(states, values)


def _select_graph(
    component: ChainComponent,
    cardinalities: Sequence[int],
    tables: Sequence[SampledRows],
    variance_factor: float,
) -> list[_FamilyChange]:
    """Return the families of the graph whose changed mechanisms have the best BIC.

    A change of one mechanism appears as a change of several in a graph that directs its arcs wrongly.
    """
    pooled_rows, changes = _concatenate_rows(tables), []
    for family in component.families:
        pooled = refit_family(generalize_family(family, cardinalities), pooled_rows)
        refits = [refit_family(pooled, rows) for rows in tables]
        changes.append(_compare_families(tables, variance_factor, pooled, refits))
    scores = np.take([max(change.gain, 0) for change in changes], component.graphs).sum(axis=1)
    graph = component.graphs[(scores >= scores.max() - _TIE_TOLERANCE).argmax()]
    return [changes[index] for index in graph]


def _compare_families(
    tables: Sequence[SampledRows], variance_factor: float, pooled: Family, families: Sequence[Family]
) -> _FamilyChange:
    gain = sum(
        (family.compute_log_likelihoods(rows) - pooled.compute_log_likelihoods(rows)).sum()
        for family, rows in zip(families, tables, strict=True)
    )
    penalty = pooled.cpd.parameter_count * math.log(sum(rows.states.shape[1] for rows in tables)) / 2
    return _FamilyChange(families, float(gain / variance_factor - penalty))
