"""Network variables, and the stored encodings that map input columns to them."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto

# Codes of cells that have no state.
MISSING = -1  # A missing value, in a column that has no state for missing values.
UNSEEN = -2  # A value that did not occur in training.

ENCODING_VERSION = 2
MIN_VALUE_ROWS = 10  # A value that fewer rows hold can identify a person.
CALENDAR_PARTS = ("hour", "weekday", "month")
BIN_QUANTILE_LEVELS = (0.1, 0.3, 0.5, 0.7, 0.9)  # The midpoints of five parts of equal weight.


class Treatment(StrEnum):
    """How learning used an input column. Result files store these values."""

    CATEGORICAL = "categorical"
    BINNED = "binned"
    INFREQUENT_GROUPED = "pooled"  # Categorical, with one state for all infrequent categories.
    IGNORED = "set aside"  # Left out by type inference: an ID, free text or an unsupported type.
    EXCLUDED = "excluded"  # Left out by the settings.
    WEIGHT = "weight"
    EXPERIMENT = "experiment"
    TIME = "time"
    ENTITY = "entity"
    EVENT = "event"  # The types of an event log.
    CALENDAR = "calendar"  # Dates or timestamps, which the network sees through calendar variables.
    LATENT = "latent"  # A variable that has no column.


_VARIABLE_TREATMENTS = (
    Treatment.CATEGORICAL,
    Treatment.BINNED,
    Treatment.INFREQUENT_GROUPED,
    Treatment.LATENT,
)


class VariableType(Enum):
    """What the states of a variable represent."""

    CATEGORICAL = auto()
    DISCRETIZED = auto()  # The first states are consecutive intervals of a numeric column.
    CONTINUOUS = auto()  # The states are as for DISCRETIZED, and the model also describes the values.


class MissingValuePolicy(Enum):
    """How a variable represents a missing value."""

    STATE = auto()  # As a dedicated state, which learning puts last.
    MARGINALIZE = auto()  # As the code MISSING, which inference sums out.


@dataclass(frozen=True)
class Variable:
    """A column as the network sees it, without the rules for parsing its cells."""

    name: str
    states: tuple[str, ...]
    variable_type: VariableType
    missing_value_policy: MissingValuePolicy


@dataclass(frozen=True)
class ColumnEncoding:
    """The fitted encoding of an input column. It is stored with the model and applied to all later data.

    `ColumnEncoding(name, states)` describes a variable of a network file. `treatment` may be passed as its
    stored string; an unknown string raises ValueError.
    """

    name: str
    states: tuple[str, ...] = ()  # Empty for a column that is not in the network.
    treatment: Treatment = Treatment.CATEGORICAL
    reason: str = ""  # Never quotes the values of a column that is not in the network.
    edges: tuple[float, ...] = ()  # Bin i holds edges[i - 1] <= x < edges[i]. The bins are the first states.
    infrequent_values: tuple[str, ...] = ()  # The values that map to `infrequent_state`.
    infrequent_state: int | None = None
    missing_state: int | None = None
    null_values: tuple[str, ...] = ()  # The strings that denote a missing value.
    decimal: str | None = None  # The decimal mark, if the numbers were formatted strings such as $1,200.
    source_type: str = "string"  # The Arrow type in training.
    verbatim: bool = False  # Whether strings match only exactly, so that 1.1 and 1.10 differ.
    default_markers: bool = False  # Whether a default sentinel such as NA is missing even if it was unseen.
    # From version 2, an unseen value maps to `infrequent_state`, and bins accept 0930 as a number.
    encoding_version: int = 1
    # The values that stand for the bins in imputation, as [bin, quantile] flattened. Empty if unknown.
    bin_quantiles: tuple[float, ...] = ()
    is_continuous: bool = False  # Whether answers are about the numbers of a binned column, not its bins.
    # The distribution of a binned column's numbers; see core/bin_values.py. The weights are row counts.
    resolution: float = 0.0  # The numbers are multiples of it. It is 0 if they are not rounded.
    segment_knots: tuple[float, ...] = ()  # The density is uniform between consecutive knots.
    segment_weights: tuple[float, ...] = ()
    point_values: tuple[float, ...] = ()  # Ascending point masses, whose rows are in no segment.
    point_weights: tuple[float, ...] = ()
    infrequent_counts: tuple[float, ...] = ()  # The rows of each of `infrequent_values`. Empty if unknown.
    is_csv: bool = False  # Whether the input declared no types, so that its values determine the type.
    # For a calendar variable: the column of timestamps that it is derived from, and one of CALENDAR_PARTS.
    source_column: str | None = None
    calendar_part: str | None = None
    date_order: str | None = None  # "day" or "month": which is first in 03/04/2024. None if unknown.
    # For Treatment.CALENDAR: the value of each of CALENDAR_PARTS if it is constant, and otherwise -1.
    calendar_constants: tuple[float, ...] = ()
    # For a lagged copy in a dynamic network: the steps before the current one, and the variable at lag 0.
    lag: int = 0
    current_variable: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "treatment", Treatment(self.treatment))

    @property
    def is_used(self) -> bool:
        """Whether the column is a variable of the network."""
        return self.treatment in _VARIABLE_TREATMENTS

    @property
    def is_measurement(self) -> bool:
        """Whether the column is continuous and has no state but its bins, as a continuous CPD requires."""
        return self.is_continuous and len(self.states) == len(self.edges) + 1

    def to_variable(self) -> Variable:
        """Return the variable that this column encodes."""
        numeric_type = VariableType.CONTINUOUS if self.is_continuous else VariableType.DISCRETIZED
        return Variable(
            self.name,
            self.states,
            numeric_type if self.edges else VariableType.CATEGORICAL,
            MissingValuePolicy.MARGINALIZE if self.missing_state is None else MissingValuePolicy.STATE,
        )
