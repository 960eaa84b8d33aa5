"""The flat form of a network, and the scratch arrays, that the kernels of row elimination work on."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.cpds.structured import StructuredCPD
from bnspark.core.graph.dag import sort_topologically
from bnspark.core.graph.records import Parents
from bnspark.core.variables import ColumnEncoding
from bnspark.inference.factors import compute_log
from bnspark.inference.packed_cpds import PackedCPDs, pack_cpds
from bnspark.inference.row_factors import (
    FactorScratch,
    allocate_scratch,
)
from bnspark.inference.row_values import (
    NO_VALUES,
    PackedValues,
    find_gaussian_cpds,
    pack_values,
)

_MAX_AXES = 32  # Of a message. Each axis has at least two states, so no arena holds a larger one.
MAX_EXPANDED_CELLS = 1 << 12  # A structured CPD whose table is no larger is faster as that table.

# Columns of `families` and of `members`. Family f owns the members from its FIRST up to that of f + 1.
# The OFFSET of a structured family is ~variable, and its strides are 0.
VARIABLE, CARDINALITY, OFFSET, FIRST = range(4)
STRIDE = 1
# Columns of `slots`, one for each unknown that is not barren. They start with VARIABLE and CARDINALITY.
# COST is the sum of BITS over the adjacent slots. Slot 0 is the target, which is not eliminated.
# FACTOR_STRIDE and USE_COUNT are scratch values, which are 0 between their uses.
BITS, COST, LAST_AXIS, FACTOR_STRIDE, USE_COUNT = range(2, 7)
# Columns of `factors`, which continue with OFFSET and FIRST (axis). A message records the slot that it
# eliminated, and a CPD has NONE or STRUCTURED there. CONSUMER is the message that absorbed the factor.
# The first LEVEL axes of that message include all of the factor's other slots.
ELIMINATED, CONSUMER, SIZE, CHILD, LEVEL = 0, 1, 4, 5, 6
# Columns of `axes`, whose second is STRIDE. The axes of one slot form a list, linked through PREVIOUS_AXIS.
SLOT, FACTOR, PREVIOUS_AXIS = 0, 2, 3
NONE, STRUCTURED = -1, -2


class PackedNetwork(NamedTuple):
    """A network in flat arrays. The families are ordered with children before their parents."""

    families: np.ndarray
    members: np.ndarray  # Each family's parents, then its child.
    log_tables: np.ndarray  # The tables in the order of the variables.
    tables: np.ndarray
    sizes: np.ndarray  # [variable, 0 for the cardinality or 1 for its scaled logarithm]
    cpds: PackedCPDs | None  # None if all are tables. numba then compiles no code for structured CPDs.
    values: PackedValues | None
    zero_probability: float  # Replaces each probability of zero.


class CostLimit(NamedTuple):
    """A row is eliminated if that costs at most `base_cost` more than `sweep_count` Gibbs sweeps."""

    base_cost: float = math.inf
    sweep_count: int = 0


NO_COST_LIMIT = CostLimit()


class Workspace(NamedTuple):
    """The scratch arrays of one thread."""

    states: np.ndarray  # The current row; negative where unknown.
    slot_indices: np.ndarray  # By variable, or NONE.
    slots: np.ndarray
    factors: np.ndarray
    axes: np.ndarray
    adjacency: np.ndarray
    cell_indices: np.ndarray
    arena: np.ndarray
    totals: np.ndarray  # [cell of a message]
    distribution: np.ndarray  # Of any one variable.
    scratch: FactorScratch | None
    cost_limit: CostLimit
    needs_likelihood: bool  # If not, cells that cannot affect the requested posteriors may be skipped.


def is_expanded(cpd: ConditionalDistribution) -> bool:
    """Return whether the row kernels read `cpd` as a table."""
    return not isinstance(cpd, StructuredCPD) or math.prod(cpd.shape) <= MAX_EXPANDED_CELLS


def pack_network(
    parents: Parents,
    cpds: Sequence[ConditionalDistribution],
    zero_probability: float = 0.0,
    columns: Sequence[ColumnEncoding] = (),
) -> PackedNetwork:
    """Return the flat form of a network that the row kernels read. With `columns`, they read numbers too."""
    gaussians = find_gaussian_cpds(cpds, columns)
    tables = [
        cpd.to_table() if is_expanded(cpd) and variable not in gaussians else np.empty(0)
        for variable, cpd in enumerate(cpds)
    ]
    packed = None if all(table.size for table in tables) else pack_cpds(parents, cpds)
    offsets = np.cumsum([0, *(table.size for table in tables)]).tolist()
    families = []
    members: list[tuple[int, int]] = []
    for variable in sort_topologically(parents)[::-1]:
        shape, is_table = cpds[variable].shape, tables[variable].size > 0
        families.append((variable, shape[-1], offsets[variable] if is_table else ~variable, len(members)))
        for axis, member in enumerate((*parents[variable], variable)):
            if shape[axis] > 1 or member == variable or not is_table:  # A constant parent selects no cell.
                members.append((member, math.prod(shape[axis + 1 :]) if is_table else 0))
    families.append((len(tables), 1, offsets[-1], len(members)))
    # The last entry of `sizes` describes the target of a query that has none.
    sizes = [(size, round(1024 * math.log2(size))) for size in (*(cpd.shape[-1] for cpd in cpds), 1)]
    cells = np.concatenate([table.ravel() for table in tables])
    cells[cells == 0] = zero_probability
    return PackedNetwork(
        np.array(families, np.int64),
        np.array(members, np.int64),
        compute_log(cells),
        cells,
        np.array(sizes),
        packed,
        None if packed is None else pack_values(parents, cpds, packed, columns),
        zero_probability,
    )


def allocate_workspace(
    network: PackedNetwork,
    arena_cells: int,
    cost_limit: CostLimit = NO_COST_LIMIT,
    needs_likelihood: bool = True,
    values: np.ndarray = NO_VALUES,
) -> Workspace:
    """Return scratch arrays in which one row's factors may take `arena_cells` cells."""
    count, scratch = len(network.families), None
    max_message_cells = arena_cells // 2 + 1  # Its product is at least as large.
    if network.cpds is not None and network.values is not None:
        scratch = allocate_scratch(network.cpds, network.values, values, network.zero_probability)
    return Workspace(
        states=np.zeros(count, np.int64),
        slot_indices=np.empty(count, np.int64),
        slots=np.zeros((count, 7), np.int64),
        factors=np.zeros((2 * count, 7), np.int64),
        axes=np.empty((len(network.members) + _MAX_AXES * count, 4), np.int64),
        adjacency=np.zeros((count, count), np.uint8),
        cell_indices=np.empty(max_message_cells, np.uint64),
        arena=np.empty(arena_cells),
        totals=np.empty(max_message_cells),
        distribution=np.empty(network.sizes[:, 0].max()),
        scratch=scratch,
        cost_limit=CostLimit(float(cost_limit.base_cost), cost_limit.sweep_count),
        needs_likelihood=needs_likelihood,
    )


def get_padded_length(row_count: int) -> int:
    """Return a length of an odd number of cache lines, so that a row's int16 codes share no cache set."""
    return row_count + (32 - row_count) % 64
