"""Keep unrelated variables from becoming parents of a slowly drifting one.

The bin of a drifting variable says little about where in the bin it is, and any other drifting variable says
more, because both identify the period. Such an arc gains more bits the longer the series is. The values do
not have that defect: given its own earlier values, a variable is unpredictable from an unrelated one.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from bnspark.core.dynamics import find_current_variables
from bnspark.core.variables import ColumnEncoding
from bnspark.inference.value_sampling import SampledRows

_MIN_CORRELATION = 0.95  # Between consecutive values of a drifting variable.
_FAMILYWISE_ALPHA = 1e-4
_MAX_ROWS, _MIN_ROWS, _ROW_BUDGET = 1 << 15, 1 << 12, 1 << 24  # The budget is for all pairs of columns.
_GROUP_COUNT, _MAX_STATES = 4, 12  # The indicators of a numeric variable, and of any other.


def find_unrelated_arcs(variables: Sequence[ColumnEncoding], rows: SampledRows) -> np.ndarray:
    """Return bool [parent, child]: the child drifts, and no lag of the parent predicts its next value."""
    versions: dict[int, list[int]] = {}  # The variables of each column, by ascending lag.
    for index, current in enumerate(find_current_variables(variables)):
        versions.setdefault(current, []).append(index)
    drifting = [child for child, lags in versions.items() if _is_drifting(rows, lags)]
    is_unrelated = np.zeros((len(variables), len(variables)), bool)
    pair_count = len(drifting) * len(versions)
    row_count = int(np.clip(_ROW_BUDGET // max(pair_count, 1), _MIN_ROWS, _MAX_ROWS))
    for parent, lags in versions.items() if drifting else ():
        features = np.vstack([_create_features(variables[v], rows, v, row_count) for v in lags])
        for child in set(drifting) - {parent}:
            values = np.array([rows.values[variable][:row_count] for variable in versions[child]])
            p_value = _compute_p_value(values, features)
            is_unrelated[np.ix_(lags, versions[child])] = p_value > _FAMILYWISE_ALPHA / pair_count
    return is_unrelated


def _is_drifting(rows: SampledRows, lags: Sequence[int]) -> bool:
    if len(lags) < 2 or lags[0] not in rows.values:
        return False
    values = np.array([rows.values[variable] for variable in lags[:2]])
    values = values[:, np.isfinite(values).all(axis=0)]
    with np.errstate(all="ignore"):
        return values.shape[1] > 2 and bool(np.corrcoef(values)[0, 1] >= _MIN_CORRELATION)


def _create_features(column: ColumnEncoding, rows: SampledRows, variable: int, row_count: int) -> np.ndarray:
    """Return [feature, row]: indicators of the states or of groups of bins, and the value if there is one."""
    states = rows.states[variable][:row_count]
    if variable not in rows.values:
        frequent = np.argsort(-np.bincount(states), kind="stable")[1 : _MAX_STATES + 1]
        return (states == frequent[:, None]).astype(float)
    groups = states * _GROUP_COUNT // len(column.states)
    return np.vstack([groups == np.arange(1, _GROUP_COUNT)[:, None], rows.values[variable][:row_count]])


def _compute_p_value(values: np.ndarray, features: np.ndarray) -> float:
    """Return the p-value of adding `features` to the regression of `values[0]` on the other `values`."""
    matrix = np.vstack([values[:1] - values[1:2], values[1:], features])
    matrix = matrix[:, np.isfinite(matrix).all(axis=0)]
    if matrix.shape[1] <= 2 * len(matrix):
        return 0.0
    matrix -= matrix.mean(axis=1, keepdims=True)
    gram = matrix @ matrix.T
    scales = np.sqrt(gram.diagonal())
    gram /= np.outer(*[np.where(scales > 0, scales, 1)] * 2)
    residuals, ranks = [], []
    for end in len(values), len(matrix):
        slopes, _, rank, _ = np.linalg.lstsq(gram[1:end, 1:end], gram[1:end, 0], rcond=1e-12)
        residuals.append(max(1 - slopes @ gram[1:end, 0], 1e-12))
        ranks.append(rank)
    statistic = (matrix.shape[1] - len(matrix)) * np.log(residuals[0] / residuals[1])
    return float(chdtrc(max(ranks[1] - ranks[0], 1), max(statistic, 0)))
