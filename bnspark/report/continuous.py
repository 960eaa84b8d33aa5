"""What the page shows of continuous variables: their values within the bins, and their equations."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bnspark.core.bin_values import get_bin_values
from bnspark.core.cpds.gaussian import Effect, GaussianCPD
from bnspark.core.cpds.piecewise_linear import PiecewiseLinear
from bnspark.core.variables import ColumnEncoding


def build_value_arrays(columns: Sequence[ColumnEncoding]) -> dict[str, np.ndarray]:
    """Return "variable/pieces" for each continuous variable: [piece, (low, high, bin, P(piece | bin))]."""
    distributions = {
        variable: get_bin_values(column) for variable, column in enumerate(columns) if column.is_continuous
    }
    return {
        f"{variable}/pieces": np.column_stack(
            [values.lows, values.highs, values.interval_bins, values.probabilities]
        )
        for variable, values in distributions.items()
    }


def list_resolutions(columns: Sequence[ColumnEncoding]) -> list[float | None]:
    """Return the step between each continuous variable's values (0 if unrounded), and None for others."""
    return [float(get_bin_values(column).resolution) if column.is_continuous else None for column in columns]


def serialize_equation(cpd: GaussianCPD, parents: Sequence[int]) -> dict[str, Any]:
    """Return what the terms of `cpd` do not say. Knots in the unit of a column are omitted."""
    residual_map = {"knots": cpd.residual_map.knots.tolist(), "values": cpd.residual_map.values.tolist()}
    return {
        "transform": _serialize_line(cpd.transform),
        "residualMap": None if cpd.residual_map.is_linear else residual_map,
        "effects": [_serialize_effect(effect, parents) for effect in cpd.effects],
    }


def _serialize_effect(effect: Effect, parents: Sequence[int]) -> dict[str, Any]:
    return {
        "parent": int(parents[effect.axis]),
        "conditions": [int(parents[axis]) for axis in effect.condition_axes],
        "factors": effect.slopes.ravel().tolist(),
        "line": _serialize_line(effect.function),
        "stateMeans": effect.state_moments[:, 0].tolist(),
    }


def _serialize_line(function: PiecewiseLinear) -> dict[str, float] | None:
    """Return the slope and the intercept of `function`, or None if it is not linear."""
    return (
        {"slope": float(function.slopes[0]), "intercept": float(function(0.0))}
        if function.is_linear
        else None
    )
