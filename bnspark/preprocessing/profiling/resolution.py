"""The resolution of a column: the step of which all its numbers are multiples, such as 1, 0.01 or 5."""

import numpy as np

MAX_GRID_STEPS = 1e13  # Beyond this, the spacing of floats is mistaken for a resolution.
_MAX_FRACTION_DIGITS = 9
_PROBE_SIZE = 64
_TOLERANCE = 1e-15  # Relative. It accepts 0.1 + 0.2 as 0.3.


def find_resolution(numbers: np.ndarray) -> float:
    """Return the largest short decimal of which all finite `numbers` are multiples, or 0 if there is none.

    The step of a few numbers is tested on the others, so unrounded numbers cost no pass over the array.
    """
    probe, remaining = numbers[:_PROBE_SIZE], numbers
    while True:
        probe = probe[np.isfinite(probe) & (probe != 0)]
        step = _compute_common_step(probe)
        if len(probe) and not step:
            return 0.0
        with np.errstate(invalid="ignore", over="ignore"):
            quotients = remaining / step if step else remaining
            errors = np.abs(quotients - np.rint(quotients)) if step else np.abs(quotients)
            remaining = remaining[errors > 2 * _TOLERANCE * np.abs(quotients)]
        if not len(remaining):
            return step
        probe = np.append(remaining[:_PROBE_SIZE], step)
        remaining = remaining[_PROBE_SIZE:]


def _compute_common_step(numbers: np.ndarray) -> float:
    scaled = numbers * 10.0 ** np.arange(_MAX_FRACTION_DIGITS + 1)[:, None]  # [fraction digits, number]
    magnitudes = np.abs(scaled)
    is_integer = (np.abs(scaled - np.rint(scaled)) <= _TOLERANCE * magnitudes) & (
        magnitudes <= MAX_GRID_STEPS
    )
    for fraction_digits in np.flatnonzero(is_integer.all(axis=1))[:1].tolist():
        return float(np.gcd.reduce(np.rint(scaled[fraction_digits]).astype(np.int64))) / 10.0**fraction_digits
    return 0.0
