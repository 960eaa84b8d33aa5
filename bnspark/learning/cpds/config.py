"""The inputs of the selection of CPDs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bnspark.core.graph.records import Parents
from bnspark.core.variables import ColumnEncoding
from bnspark.inference.value_sampling import SampledRows
from bnspark.learning.structure.constraints.prior_knowledge import StructureConstraints


@dataclass(frozen=True, eq=False)
class CPDConfig:
    variables: Sequence[ColumnEncoding]
    coarse_states: Sequence[np.ndarray]  # For each state of each variable, its state in the structure search.
    is_ordered: Sequence[bool]
    constraints: StructureConstraints  # With `fixed_graph`, they require its arcs and allow no other.
    fixed_graph: Parents | None  # It may hold families that were too large for the structure search.
    is_selecting: bool  # Whether CPDs other than tables are considered.
    noisy_variables: Sequence[int]  # Declared as noisy-OR or noisy-MAX.
    settled: frozenset[int]  # Linear Gaussian by a test or by the settings. Their families do not change.
    target: int | None
    smoothing: float | None
    min_strength: float
    deadline: float  # By time.monotonic.
    # Training rows in random order, from which the model check takes `constraints.conditioned`.
    conditioned_rows: SampledRows | None = None

    @property
    def cardinalities(self) -> tuple[int, ...]:
        return tuple(len(column.states) for column in self.variables)
