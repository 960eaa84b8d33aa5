"""The cells of consecutive steps of several series, which are the evidence of an unrolled network."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bnspark.core.variables import MISSING


@dataclass(frozen=True, eq=False)
class Timeline:
    """Each position is a step of a series, or a probe.

    A probe is an alternative version of the step that follows it. It depends on the earlier steps, but no
    other position depends on it, so its cells are evidence only for its own posteriors.
    """

    codes: np.ndarray  # int32 [variable, position]; negative where unknown
    values: dict[int, np.ndarray]  # [position] by binned variable; NaN where the state is unknown or no bin
    ages: np.ndarray  # [position]: the number of earlier steps in the series.
    seeds: np.ndarray  # uint64 [position]: a hash of the entity and the step.
    is_probe: np.ndarray  # [position]

    def __len__(self) -> int:
        return len(self.ages)

    def find_earlier_positions(self, positions: np.ndarray, lag: int) -> np.ndarray:
        """Return the position of the step that is `lag` steps before each of `positions`."""
        return self._step_positions[self._earlier_step_counts[positions] - lag] if lag else positions

    def get_values(self, variable: int, positions: np.ndarray) -> np.ndarray:
        """Return the numbers of `variable` at `positions`, which are NaN if it has no bins."""
        return (
            self.values[variable][positions] if variable in self.values else np.full(positions.shape, np.nan)
        )

    def select_positions(self, positions: np.ndarray) -> Self:
        """Return a copy with only `positions`. Their `ages` are unchanged."""
        return replace(
            self,
            codes=self.codes.take(positions, axis=1),
            values={variable: line[positions] for variable, line in self.values.items()},
            ages=self.ages[positions],
            seeds=self.seeds[positions],
            is_probe=self.is_probe[positions],
        )

    def hide_cells(self, variable: int, mask: np.ndarray) -> None:
        """Make `variable` unknown at the positions in `mask`, in place."""
        self.codes[variable, mask] = MISSING
        if variable in self.values:
            self.values[variable][mask] = np.nan

    @cached_property
    def _step_positions(self) -> np.ndarray:
        return np.flatnonzero(~self.is_probe)

    @cached_property
    def _earlier_step_counts(self) -> np.ndarray:
        return np.cumsum(~self.is_probe) - ~self.is_probe
