"""The results of structure learning. Variables are indices into the network's names."""

from collections.abc import Sequence
from dataclasses import dataclass

type Parents = tuple[tuple[int, ...], ...]  # A DAG, as the parents of each variable.


@dataclass(frozen=True)
class Arc:
    source: int
    target: int
    compelled: bool  # False if the arc is reversible within the equivalence class.
    strength: float | None = None  # Increase in description length (bits) on deletion; None without data.
    link_frequency: float | None = None  # Fraction of bootstrap replicates with this edge.
    direction_frequency: float | None = None  # Fraction with the arc source → target.
    reverse_frequency: float | None = None  # Fraction with the reverse arc. Both sum to `link_frequency`.


@dataclass(frozen=True)
class AbsentLink:
    """An edge that occurs in some bootstrap replicates but not in the final graph."""

    source: int
    target: int
    link_frequency: float
    direction_frequency: float
    reverse_frequency: float


@dataclass(frozen=True)
class ArcProbability:
    source: int
    target: int
    probability: float  # The posterior probability of the arc in this direction.
    standard_error: float  # Of the sampling. It is 0 if the sum is exact.


@dataclass(frozen=True)
class ArcPosterior:
    arcs: tuple[ArcProbability, ...]  # The most probable first.
    method: str  # A sentence for the trace.
    warnings: tuple[str, ...]  # What did not converge.


@dataclass(frozen=True)
class Independence:
    """A conditional independence that removed an edge from the skeleton."""

    x: int
    y: int
    separating_set: tuple[int, ...]
    information: float  # I(x; y | separating set), in bits.
    statistic: float  # G².
    degrees_of_freedom: int
    p_value: float


@dataclass(frozen=True)
class Discrepancy:
    """A pair of variables whose table in the network differs from the counted one by more than chance."""

    x: int
    y: int
    distance: float  # The total variation distance between the two tables, less its sampling noise.
    x_state: int  # With `y_state`, the cell that differs most.
    y_state: int
    row_count: int  # The rows in which x is in `x_state` and y is observed.
    observed: float  # P(y_state | x_state) among these rows.
    implied: float  # The same probability in the network.


@dataclass(frozen=True)
class TraceStage:
    """One stage of a run. `tables`, `passes` and `seconds` are per stage, not cumulative."""

    stage: str
    arcs: int | None  # The edge count, if the graph is not yet oriented.
    description_length: float | None  # Bits; None while the graph is not yet a DAG.
    tables: int
    passes: int
    seconds: float
    note: str = ""


@dataclass(frozen=True)
class LearnedStructure:
    parents: Parents  # Each in ascending order.
    arcs: tuple[Arc, ...]
    description_length: float  # Bits under the selected score; lower is better.
    independences: Sequence[Independence] = ()
    absent_links: tuple[AbsentLink, ...] = ()
    trace: tuple[TraceStage, ...] = ()
    cut_short: bool = False  # The time limit ended the search.
    bootstrap_replicates: int = 0  # The number of replicates that finished before the time limit.
    posterior: ArcPosterior | None = None
