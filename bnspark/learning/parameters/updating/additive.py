"""Additive CPDs, refitted with their present terms to the new rows and the stand-in for the old ones.

A row's state enters the loss linearly. Subtracting the sample's gradient at the old weights therefore removes
the noise of its drawn states exactly. That linear term is folded into the mean of the prior.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bnspark.core.cpds.structured import AdditiveCPD
from bnspark.core.network import Network
from bnspark.learning.cpds.additive_model import AdditiveModel, fit_weights
from bnspark.learning.cpds.complete_rows import get_driver_row_limit
from bnspark.learning.cpds.term_columns import TermColumns
from bnspark.learning.parameters.updating.old_rows import OldRows
from bnspark.statistics.block_statistics import BlockStatistics
from bnspark.statistics.grouping import GroupedColumns, group_states
from bnspark.statistics.pooling import pool_statistics
from bnspark.statistics.residuals import sum_residuals
from bnspark.statistics.row_sample import collect_sample

_MAX_PASSES = 30
_INTERCEPT_VARIANCE, _INITIAL_VARIANCE, _MIN_SQUARES = 100.0, 0.25, 1e-12
_VARIANCE_STEPS = 6


def update_additive_cpds(
    network: Network, children: Sequence[int], new: BlockStatistics, old: OldRows, forgetting_factor: float
) -> dict[int, AdditiveCPD]:
    """Return the CPD of each of `children`. No cell of `new` may be missing."""
    if new.row_count <= get_driver_row_limit(len(new.cardinalities)):
        new = collect_sample(new, new.row_count)  # All rows, so that no pass starts a Spark job.
    columns = GroupedColumns(network.cardinalities)
    terms = {
        child: [
            tuple(
                columns.add_column(network.parents[child][axis], groups)
                for axis, groups in term.tree.to_groups().items()
            )
            for term in _get_cpd(network, child).terms
        ]
        for child in children
    }
    term_columns, models = TermColumns(tuple(columns.columns), (), ()), []
    for child in children:
        weights = np.vstack([term.values for term in _get_cpd(network, child).terms])
        variances = np.full(len(terms[child]), _INITIAL_VARIANCE)
        variances[0] = _INTERCEPT_VARIANCE
        models.append(AdditiveModel(child, term_columns, weights, 0.0, terms[child], variances))
    with group_states(old.statistics or new, columns.columns) as statistics:
        answers = sum_residuals(statistics, [model.create_request() for model in models], "old residuals")
    for model, tables in zip(models, answers, strict=True):
        model.tables = tables
        _estimate_variances(model, _get_cpd(network, model.child))
        if old.statistics:
            model.prior_means = forgetting_factor * model.weights - tables.residuals / model.get_precisions()
    with group_states(pool_statistics(new, old.statistics), columns.columns) as statistics:
        fit_weights(statistics, models, _MAX_PASSES)
    return {model.child: _set_weights(_get_cpd(network, model.child), model.weights) for model in models}


def _get_cpd(network: Network, child: int) -> AdditiveCPD:
    cpd = network.cpds[child]
    assert isinstance(cpd, AdditiveCPD)
    return cpd


def _estimate_variances(model: AdditiveModel, cpd: AdditiveCPD) -> None:
    """Recover each term's prior variance from its weights. A term without any is new, and has the default."""
    for _ in range(_VARIANCE_STEPS):
        model.update_variances()
    is_new = np.array([(term.values**2).sum() < _MIN_SQUARES for term in cpd.terms])
    model.variances[1:][is_new[1:]] = _INITIAL_VARIANCE


def _set_weights(cpd: AdditiveCPD, weights: np.ndarray) -> AdditiveCPD:
    parts = np.split(weights, np.cumsum([len(term.values) for term in cpd.terms])[:-1])
    return replace(
        cpd, terms=tuple(term._replace(values=part) for term, part in zip(cpd.terms, parts, strict=True))
    )
