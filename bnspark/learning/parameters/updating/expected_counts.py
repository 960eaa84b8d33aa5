"""EM for an update of tables and trees.

If the old rows kept their expected counts, as in incremental EM (Neal and Hinton, 1998), their unknown cells
would count as evidence for the old parameters. So those counts are rescaled, cell by cell, as the expected
counts of an incomplete sample from the old network change with the parameters.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

import numpy as np

from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.cpds.structured import TreeCPD
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.missingness import AugmentedNetwork, MissingnessMechanism, augment_network, to_network
from bnspark.core.result import Result
from bnspark.core.variables import MISSING, Treatment
from bnspark.inference.forward_sampling import draw_samples
from bnspark.learning.parameters.em import MAX_ITERATIONS, fit_parameters
from bnspark.learning.parameters.updating.config import UpdateConfig
from bnspark.learning.parameters.updating.count_families import (
    NewCounts,
    get_grouped_counts,
    get_state_groups,
    get_table_counts,
    merge_states,
)
from bnspark.settings import LearnSettings
from bnspark.statistics.encoded_rows import EncodedRowStatistics, cache_on_driver, open_encoded_rows
from bnspark.statistics.incomplete.provider import IncompleteStatistics, open_incomplete_statistics

_MIN_PROBABILITY = 1e-9  # Keeps every new row possible while its cells are inferred.
_SAMPLE_ROWS = 1 << 15
_PRIOR_COUNT = 0.5  # Of the sample, in each cell of a ratio.
_MAX_ROUNDS, _ITERATIONS_PER_ROUND = 12, 6
_TOLERANCE = 1e-3  # The fraction of an old table's rows that may still move in the last round.


def estimate_added_counts(
    result: Result,
    rows: EncodedRowStatistics,
    mechanisms: Sequence[MissingnessMechanism],
    config: UpdateConfig,
) -> NewCounts:
    """Return the expected counts of `rows`, plus the change in the old rows' counts after forgetting."""
    factor, network = config.forgetting_factor, _to_tables(augment_network(result.network, mechanisms))
    old = counts = {child: factor * get_table_counts(result, child) for child in config.children}
    with open_rows(rows) as statistics, _open_old_sample(result, config) as sample:
        old_network = _to_tables(augment_network(result.network, result.missingness))
        before = after = sample.compute_expected_counts(old_network).tables if sample else []
        for _ in range(_MAX_ROUNDS):
            iteration_count = _ITERATIONS_PER_ROUND if sample else MAX_ITERATIONS
            fit = fit_parameters(statistics, network, config.smoothing, iteration_count, counts)
            if sample is None:
                break
            network, variable_count = fit.network, fit.network.variable_count
            tables = [*network.tables[:variable_count], *old_network.tables[variable_count:]]
            after = sample.compute_expected_counts(old_network.with_tables(tables)).tables
            previous, counts = counts, {v: _rescale_counts(old[v], before[v], after[v]) for v in old}
            if all(abs(counts[v] - previous[v]).sum() <= _TOLERANCE * old[v].sum() for v in old):
                break
    added = {}
    for child in config.children:
        groups, table = get_state_groups(result, child), fit.expected.tables[child]
        grouped = merge_states(table, groups)
        if before:
            old_grouped = factor * get_grouped_counts(result, child)
            ends = (merge_states(tables[child], groups) for tables in (before, after))
            grouped = grouped + _rescale_counts(old_grouped, *ends) - old_grouped
        added[child] = table + counts[child] - old[child], grouped
    return added


def open_rows(rows: EncodedRowStatistics) -> AbstractContextManager[IncompleteStatistics]:
    """Return the context of the E-step over `rows`."""
    return open_incomplete_statistics(rows.stored, rows.has_missing_code, 0, 0, LearnSettings.pass_megabytes)


def remove_zeros(network: AugmentedNetwork) -> AugmentedNetwork:
    """Return `network` with a tiny probability in place of each zero of its tables and trees."""

    def mix_with_uniform(probabilities: np.ndarray) -> np.ndarray:
        return (probabilities + _MIN_PROBABILITY) / (1 + _MIN_PROBABILITY * probabilities.shape[-1])

    def convert_cpd(cpd: ConditionalDistribution) -> ConditionalDistribution:
        if isinstance(cpd, TreeCPD):
            return replace(cpd, terms=(cpd.terms[0]._replace(values=mix_with_uniform(cpd.terms[0].values)),))
        return TabularCPD(mix_with_uniform(cpd.table)) if isinstance(cpd, TabularCPD) else cpd

    return replace(network, distributions=tuple(map(convert_cpd, network.cpds)))


def _to_tables(network: AugmentedNetwork) -> AugmentedNetwork:
    return network.with_tables([cpd.to_table() for cpd in remove_zeros(network).cpds])


def _rescale_counts(counts: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    scaled = counts * (after + _PRIOR_COUNT) / (before + _PRIOR_COUNT)
    return scaled * (counts.sum() / scaled.sum()) if counts.any() else counts


@contextmanager
def _open_old_sample(result: Result, config: UpdateConfig) -> Iterator[IncompleteStatistics | None]:
    """Yield a sample with the unknown cells of the old rows, or None if they had none or are forgotten."""
    latents = [index for index, column in enumerate(result.variables) if column.treatment == Treatment.LATENT]
    if not config.old_row_count or not (latents or result.missingness):
        yield None
        return
    augmented, generator = augment_network(result.network, result.missingness), np.random.default_rng(1)
    states = draw_samples(to_network(augmented, result.network), _SAMPLE_ROWS, seed=0).T.astype(np.int16)
    codes, indicators = np.split(states, [augmented.variable_count])
    masks = dict(zip(augmented.indicated, indicators == 1, strict=True))
    for mechanism in result.missingness:
        if mechanism.variable not in masks:
            masks[mechanism.variable] = generator.random(_SAMPLE_ROWS) < mechanism.probabilities
        codes[mechanism.variable, masks[mechanism.variable]] = MISSING
    codes[latents] = MISSING
    with open_encoded_rows(cache_on_driver(codes, {}), result.network.cardinalities) as rows:
        rows.stored.is_logged = False
        with open_rows(rows) as statistics:
            yield statistics
