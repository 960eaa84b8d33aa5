"""Noisy-MAX CPDs, refitted with their order of severity and their off states."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from bnspark.core.cpds.noisy_max import NoisyMaxCPD
from bnspark.core.network import Network
from bnspark.learning.cpds.noisy_or import PRIOR_ROWS, NoisyOrProblem, fit_noisy_ors
from bnspark.learning.parameters.updating.old_rows import OldRows
from bnspark.statistics.block_statistics import BlockStatistics
from bnspark.statistics.hazard_sums import FamilyFeatures, HazardRequest, sum_hazard_derivatives
from bnspark.statistics.pooling import pool_statistics
from bnspark.statistics.requests import RequestBatch, RowSelection, count_tables

_MIN_LEAK, _MAX_HAZARD = 1e-6, 20.0  # A given network may have probabilities of 0 and 1.


def update_noisy_max_cpd(network: Network, child: int, new: BlockStatistics, old: OldRows) -> NoisyMaxCPD:
    """Return the CPD of `child`. No cell of `new` may be missing."""
    cpd, parents = network.cpds[child], network.parents[child]
    assert isinstance(cpd, NoisyMaxCPD)
    order, offsets = list(cpd.severity_order), np.cumsum([1, *cpd.shape[:-1]])
    log_cumulative = np.vstack([term.values for term in cpd.terms]).clip(-_MAX_HAZARD)
    hazards = np.diff(log_cumulative[:, order]).clip(0)  # [feature, level]
    hazards[0] = hazards[0].clip(_MIN_LEAK)
    off_states = np.array([hazards[start:end].sum(axis=1).argmin() for start, end in pairwise(offsets)], int)
    features = FamilyFeatures(child, parents, offsets, off_states)
    is_free = ~np.isin(np.arange(len(hazards)), offsets[:-1] + off_states) | hazards.any(axis=1)

    tables = [(child,), *((parent, child) for parent in parents)]
    batch = RequestBatch.from_variable_lists(tables, RowSelection(new.intervened & {child}))
    counts = np.vstack(count_tables(new, batch, "noisy-MAX pairs"))
    negative_counts = counts[:, order].cumsum(axis=1)[:, :-1].T.astype(float)
    requests = list(map(HazardRequest, order[1:], np.ascontiguousarray(hazards.T)))
    if old.statistics:  # The old negative rows are those for which the old hazards are stationary.
        for level, sums in enumerate(sum_hazard_derivatives(old.statistics, features, requests)):
            negative_counts[level] += (-sums.gradient - PRIOR_ROWS).clip(0)
    problems = [
        NoisyOrProblem(request.state, negatives, request.hazards, is_free)
        for request, negatives in zip(requests, negative_counts, strict=True)
    ]
    fits = fit_noisy_ors(pool_statistics(new, old.statistics), features, problems)

    hazards = np.column_stack([*(fit.hazards for fit in fits), np.zeros(len(hazards))])
    values = -np.cumsum(hazards[:, ::-1], axis=1)[:, ::-1][:, np.argsort(order)]
    parts = np.split(values, offsets[:-1])
    return replace(
        cpd, terms=tuple(term._replace(values=part) for term, part in zip(cpd.terms, parts, strict=True))
    )
