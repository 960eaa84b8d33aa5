"""Gaussian CPDs, which the moments of their features determine. Their splines and maps do not change."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bnspark.core.cpds.gaussian import GaussianCPD
from bnspark.core.result import Result
from bnspark.core.sufficient_statistics import MOMENT_FIELDS
from bnspark.learning.continuous.conditional_regression import fit_conditional_regression
from bnspark.learning.continuous.regression import Penalty
from bnspark.learning.cpds.fitted_family import FittedFamily
from bnspark.learning.parameters.updating.config import UpdateConfig
from bnspark.statistics.encoded_rows import EncodedRowStatistics
from bnspark.statistics.moments import Feature, MomentRequest, Moments, MomentStatistics
from bnspark.statistics.requests import RowSelection


def has_moments(result: Result, child: int, config: UpdateConfig) -> bool:
    """Return whether the CPD of `child` is a regression by groups, for which no old moments are lacking."""
    cpd = result.network.cpds[child]
    if not isinstance(cpd, GaussianCPD) or len(cpd.state_terms) > 1:
        return False
    return not config.forgetting_factor or MOMENT_FIELDS[0] in result.statistics.get(child, {})


def update_gaussian_cpds(
    result: Result, children: Sequence[int], rows: EncodedRowStatistics, config: UpdateConfig
) -> dict[int, FittedFamily]:
    """Return the families, with their moments, of the `children` for which some row has a whole family."""
    candidates = {child: _create_request(result, child, rows) for child in children}
    requests = {child: request for child, request in candidates.items() if request}
    new_moments = MomentStatistics(rows, ()).compute_moments(list(requests.values()), "moments")
    row_count = round(config.old_row_count + rows.row_count)
    penalty = Penalty.from_score(config.score, row_count).per_parameter if config.score else None
    families = {}
    for child, moments in zip(requests, new_moments, strict=True):
        cpd = result.network.cpds[child]
        assert isinstance(cpd, GaussianCPD)
        if not moments.counts.any():
            continue
        if config.forgetting_factor:
            stored = (result.statistics[child][name] for name in MOMENT_FIELDS)
            old = Moments(*(np.reshape(flat, new.shape) for flat, new in zip(stored, moments, strict=True)))
            moments = old._replace(counts=old.counts * config.forgetting_factor).add_rows(moments)
        families[child] = FittedFamily(
            result.network.parents[child],
            _fit_cpd(cpd, moments, penalty),
            0.0,
            statistics=dict(zip(MOMENT_FIELDS, moments, strict=True)),
        )
    return families


def _create_request(result: Result, child: int, rows: EncodedRowStatistics) -> MomentRequest | None:
    cpd, parents = result.network.cpds[child], result.network.parents[child]
    assert isinstance(cpd, GaussianCPD)
    features = (
        Feature(child, cpd.transform),
        *(Feature(parents[effect.axis], effect.function) for effect in cpd.effects),
    )
    if not all(feature.variable in rows.extents for feature in features):
        return None
    conditions = tuple(
        (parents[axis], np.append(groups, -1)) for axis, groups in cpd.terms[0].tree.to_groups().items()
    )
    selection = RowSelection(rows.stored.intervened & {child})
    return MomentRequest(
        features, rows.extents, rows.total_weight, conditions, selection, row_count=rows.row_count
    )


def _fit_cpd(cpd: GaussianCPD, moments: Moments, bits_per_parameter: float | None) -> GaussianCPD:
    groups = cpd.terms[0].tree.to_groups()
    shape = [int(axis_groups.max()) + 1 for axis_groups in groups.values()]
    regression = fit_conditional_regression(moments, shape, bits_per_parameter)
    intercepts = regression.intercepts + moments.centers[0] - regression.slopes @ moments.centers[1:]
    noise = cpd.terms[0]._replace(values=np.column_stack([intercepts, regression.variances]))
    effects = tuple(
        effect._replace(slopes=np.array(slopes[0]), condition_axes=())
        if len(slopes) == 1
        else effect._replace(
            slopes=slopes.reshape(shape)[np.ix_(*groups.values())], condition_axes=tuple(groups)
        )
        for effect, slopes in zip(cpd.effects, regression.slopes.T, strict=True)
    )
    return replace(cpd, terms=(noise, *(effect.to_term() for effect in effects)), effects=effects)
