"""What the rows say, for comparison with the network: the target's counts and the model check."""

from typing import Any

import numpy as np

from bnspark.core.result import Result
from bnspark.core.variables import MIN_VALUE_ROWS

MAX_DISCREPANCIES = 500  # The page includes the largest ones.


def build_target_arrays(result: Result) -> dict[str, np.ndarray]:
    """Return each variable's [state, target's state] counts as "variable/target_counts".

    The counts of a state with fewer than MIN_VALUE_ROWS rows are zero, since they describe individuals.
    """
    return {
        f"{variable}/target_counts": np.where(counts.sum(axis=1, keepdims=True) < MIN_VALUE_ROWS, 0.0, counts)
        for variable, counts in result.target_counts.items()
    }


def summarize_model_check(result: Result) -> dict[str, Any] | None:
    """Return the number of discrepancies and the largest ones, or None if the model was not checked."""
    if result.discrepancies is None:
        return None
    return {
        "count": len(result.discrepancies),
        "discrepancies": [
            {
                "x": int(discrepancy.x),
                "y": int(discrepancy.y),
                "distance": float(discrepancy.distance),
                "xState": int(discrepancy.x_state),
                "yState": int(discrepancy.y_state),
                "rowCount": int(discrepancy.row_count),
                "observed": float(discrepancy.observed),
                "implied": float(discrepancy.implied),
            }
            for discrepancy in result.discrepancies[:MAX_DISCREPANCIES]
        ],
    }
