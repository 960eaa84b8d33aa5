"""The steps of an update: count the new rows, complete them if cells are unknown, and refit each CPD."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.cpds.gaussian import GaussianCPD
from bnspark.core.cpds.noisy_max import NoisyMaxCPD
from bnspark.core.cpds.structured import AdditiveCPD, TreeCPD
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.missingness import augment_network
from bnspark.core.network import Network
from bnspark.core.result import Result
from bnspark.core.sufficient_statistics import FRACTIONAL_COUNTS, GROUPED_COUNTS, STATE_GROUPS
from bnspark.learning.parameters.estimation import estimate_probabilities, round_counts
from bnspark.learning.parameters.updating import count_families
from bnspark.learning.parameters.updating.config import UpdateConfig
from bnspark.learning.parameters.updating.missingness import list_applicable_mechanisms, update_mechanisms
from bnspark.learning.parameters.updating.old_rows import OldRows
from bnspark.statistics.block_statistics import BlockStatistics
from bnspark.statistics.encoded_rows import EncodedRowStatistics

_FURTHER_DRAW_SHARES = (0.1, 0.5)  # New rows beyond each of these shares of the weight are drawn once more.


def update_parameters(
    result: Result, rows: EncodedRowStatistics, config: UpdateConfig, absent: Collection[int] = ()
) -> Result:
    """Return `result` with the CPDs, the counts and the statistics of its old rows and `rows` together.

    `absent` are the variables for which the new table has no column.
    """
    with ExitStack() as cleanup:
        updater = _Updater(
            result, config, OldRows(result, config.old_row_count, rows.stored.weight_unit, cleanup)
        )
        updater.update_continuous_cpds(rows)
        is_tabular = all(isinstance(cpd, TabularCPD | TreeCPD) for cpd in result.network.cpds)
        is_incomplete = any(rows.has_missing_code)
        if is_tabular and not result.approximations and (is_incomplete or result.missingness):
            updated = updater.add_expected_counts(rows, absent)
        elif is_incomplete:
            updated = updater.add_drawn_rows(rows, absent)
        else:
            updated = updater.add_complete_rows(rows.stored)
    return replace(updated, missingness=update_mechanisms(result, rows, absent, config))


@dataclass(eq=False)
class _Updater:
    result: Result  # The discrete CPDs and all counts are those of the old rows.
    config: UpdateConfig
    old: OldRows

    def update_continuous_cpds(self, rows: EncodedRowStatistics) -> None:
        """As in learning, these are fitted to the rows that have their whole family."""
        if not (children := self._list_children(GaussianCPD)):
            return
        from bnspark.learning.parameters.updating.gaussian import has_moments, update_gaussian_cpds
        from bnspark.learning.parameters.updating.regression import update_regression

        result, cpds = self.result, {}
        exact = [child for child in children if has_moments(result, child, self.config)]
        families = update_gaussian_cpds(result, exact, rows, self.config)
        for child in children:
            if child in families:
                cpds[child] = families[child].cpd
            elif child not in exact and (cpd := update_regression(result, child, rows, self.old)):
                cpds[child] = cpd
        statistics = {**result.statistics, **{child: family.statistics for child, family in families.items()}}
        self.result = replace(result, network=_replace_cpds(result.network, cpds), statistics=statistics)

    def add_complete_rows(self, statistics: BlockStatistics) -> Result:
        network, cpds = self.result.network, dict[int, ConditionalDistribution]()
        if children := self._list_children(AdditiveCPD):
            from bnspark.learning.parameters.updating.additive import update_additive_cpds

            cpds |= update_additive_cpds(
                network, children, statistics, self.old, self.config.forgetting_factor
            )
        for child in self._list_children(NoisyMaxCPD):
            from bnspark.learning.parameters.updating.noisy_max import update_noisy_max_cpd

            cpds[child] = update_noisy_max_cpd(network, child, statistics, self.old)
        result = self._add_counts(
            count_families.count_new_rows(statistics, self.result, self.config.children)
        )
        return replace(result, network=_replace_cpds(result.network, cpds))

    def add_drawn_rows(self, rows: EncodedRowStatistics, absent: Collection[int]) -> Result:
        """Stochastic EM: draw the unknown cells and update, again if the new rows are many."""
        from bnspark.learning.parameters.updating.expected_counts import open_rows, remove_zeros

        result, mechanisms = self.result, list_applicable_mechanisms(self.result, absent)
        share = rows.row_count / (rows.row_count + self.config.old_row_count)
        with open_rows(rows) as statistics:
            for index in range(1 + sum(share > limit for limit in _FURTHER_DRAW_SHARES)):
                network = remove_zeros(augment_network(result.network, mechanisms))
                with statistics.complete_rows(network, index) as completed:
                    result = self.add_complete_rows(completed.variables)
        return result

    def add_expected_counts(self, rows: EncodedRowStatistics, absent: Collection[int]) -> Result:
        from bnspark.learning.parameters.updating.expected_counts import estimate_added_counts

        mechanisms = list_applicable_mechanisms(self.result, absent)
        return self._add_counts(estimate_added_counts(self.result, rows, mechanisms, self.config))

    def _add_counts(self, new_counts: count_families.NewCounts) -> Result:
        """Return the result with the sums of the counts, and the tables and trees that these give."""
        result, factor, cpds = self.result, self.config.forgetting_factor, {}
        counts = [
            count_families.get_table_counts(result, child) for child in range(len(result.network.names))
        ]
        approximations, statistics = dict(result.approximations), dict(result.statistics)
        for child, (table, grouped) in new_counts.items():
            counts[child] = total = (factor * counts[child] if factor != 1 else counts[child]) + table
            arrays = {
                key: array for key, array in statistics.pop(child, {}).items() if key != FRACTIONAL_COUNTS
            }
            if (total != np.rint(total)).any():
                arrays[FRACTIONAL_COUNTS] = total
            if child in approximations:
                probabilities = estimate_probabilities(total, self.config.smoothing)
                approximations[child] = approximations[child]._replace(table=probabilities)
            if grouped is not None:
                grouped = factor * count_families.get_grouped_counts(result, child) + grouped
                marginal = total.reshape(-1, total.shape[-1]).sum(axis=0)
                cpds[child] = count_families.fit_count_family(result, child, grouped, marginal, self.config)
                arrays |= {GROUPED_COUNTS: grouped} if STATE_GROUPS in arrays else {}
            statistics |= {child: arrays} if arrays else {}
        return replace(
            result,
            network=_replace_cpds(result.network, cpds),
            counts=tuple(map(round_counts, counts)),
            approximations=approximations,
            statistics=statistics,
        )

    def _list_children(self, cpd_type: type) -> list[int]:
        return [
            child for child in self.config.children if isinstance(self.result.network.cpds[child], cpd_type)
        ]


def _replace_cpds(network: Network, cpds: Mapping[int, ConditionalDistribution]) -> Network:
    return replace(network, cpds=tuple(cpds.get(child, cpd) for child, cpd in enumerate(network.cpds)))
