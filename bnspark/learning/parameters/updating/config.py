"""The inputs of an update."""

from collections.abc import Sequence
from dataclasses import dataclass

from bnspark.learning.structure.scores.local_score import LocalScore


@dataclass(frozen=True, eq=False)
class UpdateConfig:
    children: Sequence[int]  # The variables whose CPDs are updated.
    forgetting_factor: float  # Multiplies the weight of the old rows. With 0, the update is a refit.
    old_row_count: float  # After forgetting.
    is_ordered: Sequence[bool]
    smoothing: float | None = None
    is_selecting: bool = False  # Whether a table may become a tree.
    score: LocalScore | None = None  # Prices the parameters of a regression. With None, they are free.
