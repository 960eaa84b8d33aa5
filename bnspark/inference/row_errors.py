"""Report the standard errors of sampled rows, from counts that merge by addition."""

from collections.abc import Mapping
from typing import Any

import numpy as np

# In the order of `RowScores.standard_errors`.
_ERROR_NAMES = {
    "standard_error": "a probability",
    "log_likelihood_standard_error": "a row's log-likelihood",
    "prediction_standard_error": "a predicted mean",
}
# Bucket 0 counts exact values, and bucket i the errors up to _BOUNDS[i].
_BOUNDS = np.array(
    [
        0,
        *(
            float(f"{step}e{power}")
            for power in range(-12, 16)
            for step in (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)
        ),
    ]
)
ERROR_COUNTER_COUNT = 1 + len(_ERROR_NAMES) * len(_BOUNDS)
LAZY_OUTPUT_NOTE = (
    "The answers for rows with unknown cells may be approximate: where exact inference is not feasible, a "
    "row is sampled, usually to a standard error of 0.01 for a probability. Set `output` to get the number "
    "of such rows and their errors."
)


def count_errors(standard_errors: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Return the total weight of the sampled rows, and then a histogram of each line of `standard_errors`."""
    is_sampled = standard_errors.any(axis=0)
    if weights is not None:
        is_sampled &= weights > 0
    buckets = np.searchsorted(_BOUNDS[:-1], standard_errors[:, is_sampled])
    row_count = np.count_nonzero(is_sampled) if weights is None else weights[is_sampled].sum()
    return np.concatenate([[row_count], *(np.bincount(line, minlength=len(_BOUNDS)) for line in buckets)])


def summarize_errors(counters: np.ndarray) -> dict[str, Any]:
    """Return the number of sampled rows and their largest errors, rounded up, or else nothing."""
    if not counters.any():
        return {}
    histograms = counters[1:].reshape(len(_ERROR_NAMES), -1)
    errors = {
        name: float(_BOUNDS[np.flatnonzero(line)[-1]])
        for name, line in zip(_ERROR_NAMES, histograms, strict=True)
    }
    if not errors["prediction_standard_error"]:
        del errors["prediction_standard_error"]
    return {"approximate_rows": int(counters[0]), **errors}


def describe_errors(summary: Mapping[str, Any]) -> str:
    """Return a note about a summary that has the keys of `summarize_errors`."""
    errors = [
        f"{summary[name]:g} for {subject}" for name, subject in _ERROR_NAMES.items() if summary.get(name)
    ]
    return (
        f"The answers for {summary['approximate_rows']:,} rows are approximate: exact inference was not "
        f"feasible, so they were sampled. The standard error is at most {', and '.join(errors)}."
    )
