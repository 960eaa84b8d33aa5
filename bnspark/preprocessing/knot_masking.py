"""Masking of continuous CPDs, whose knots and thresholds may be the values of single rows."""

from dataclasses import replace

import numpy as np

from bnspark.core.bin_values import get_bin_values
from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.cpds.gaussian import GaussianCPD
from bnspark.core.cpds.piecewise_linear import round_knots
from bnspark.core.variables import ColumnEncoding


def mask_continuous_cpd(
    cpd: ConditionalDistribution, column: ColumnEncoding, masked_column: ColumnEncoding
) -> ConditionalDistribution:
    """Return `cpd` with rounded knots, and with the thresholds of the edges that masking moved."""
    if not isinstance(cpd, GaussianCPD):
        return cpd
    thresholds = cpd.thresholds
    if masked_column.edges != column.edges:
        moved_thresholds = cpd.transform(get_bin_values(masked_column).boundaries)
        thresholds = np.where(np.equal(masked_column.edges, column.edges), thresholds, moved_thresholds)
    effects = tuple(effect._replace(function=round_knots(effect.function)) for effect in cpd.effects)
    return replace(cpd, thresholds=thresholds, effects=effects, transform=round_knots(cpd.transform))
