"""The settings for running, reading and learning.

The flags, the keys of settings files, the Python keywords and docs/settings.md all derive from these fields.
"""

# ruff: noqa: RUF009
# `declare_option` returns a dataclass field.

from dataclasses import dataclass

from bnspark.settings.parsers import (
    create_choice_parser,
    create_integer_parser,
    create_latent_parser,
    create_number_parser,
    declare_option,
    parse_bin_edges,
    parse_boolean,
    parse_duration,
    parse_graph,
    parse_name_groups,
    parse_names,
    parse_pairs,
    parse_seed,
    parse_string,
)

# The built-in names, for the help text. The registries in `learning` validate `algorithm` and `score`.
ALGORITHMS = ("hybrid", "classic", "k2", "chow-liu", "naive-bayes", "tan")
SCORES = ("mdl", "bic", "aic", "bdeu", "k2")
FORMATS = ("parquet", "csv", "orc", "json", "excel", "arff", "delta", "table")

MAX_COLUMNS = 5_000
MAX_STATES = 10_000
MAX_TABLE_CELLS = 50_000_000
MAX_CELL_BYTES = 1 << 20

type Names = tuple[str, ...]
type Pairs = tuple[tuple[str, str], ...]

_parse_fraction = create_number_parser(0, 1, exclusive=True)


# fmt: off
@dataclass(frozen=True)
class RunSettings:
    """The settings of every command that reads or writes rows."""

    # Not a setting: `resolve_settings` records here the names that the caller set, even to the default value.
    # A value that only disables its feature, such as `bootstrap=0`, is not recorded.
    explicit_names = frozenset[str]()

    engine: str | None = declare_option(None, "running", create_choice_parser("spark", "local"),
        "The execution engine. Default: local (in-process) for local data that fits in memory, else Spark.",
        "spark|local")
    master: str | None = declare_option(None, "running", parse_string,
        "The Spark master, when bnspark starts the session. Default: local[*].", "URL")
    remote: str | None = declare_option(None, "running", parse_string,
        "A Spark Connect server, as sc://host:port.", "URL")
    overwrite: bool = declare_option(False, "running", parse_boolean, "Replace an existing output.")
    quiet: bool = declare_option(False, "running", parse_boolean, "Show no progress and no summary.")


@dataclass(frozen=True)
class ReadSettings(RunSettings):
    """The settings of every command that reads a table."""

    format: str | None = declare_option(None, "reading", create_choice_parser(*FORMATS),
        "parquet, csv, orc, json (JSON Lines), excel, arff, delta or table (in Spark's catalog). "
        "Default: by the file name.", "NAME")
    where: str | None = declare_option(None, "reading", parse_string,
        "Read only the rows that satisfy this Spark SQL condition.", "SQL")
    no_header: bool = declare_option(False, "reading", parse_boolean,
        "The CSV file or the sheet has no header: name the columns c1, c2, ...")
    separator: str | None = declare_option(None, "reading", parse_string,
        r"The CSV field separator; \t for a tab. Default: detected.", "CHAR")
    encoding: str | None = declare_option(None, "reading", parse_string,
        "The character encoding of the CSV or ARFF file. Default: UTF-8.", "NAME")
    skip_rows: int | None = declare_option(None, "reading", create_integer_parser(0),
        "The number of lines above the header of a CSV file or a sheet. Default: detected.", "N")
    sheet: str | None = declare_option(None, "reading", parse_string,
        "The name of the sheet to read from an Excel workbook. Default: the only sheet with cells.", "NAME")
    decimal: str | None = declare_option(None, "reading", create_choice_parser(".", ","),
        "The decimal separator of numbers stored as strings, . or , (the other separates thousands).", "MARK")
    null_values: Names = declare_option((), "reading", parse_names,
        "The strings that denote a missing value. Default: in CSV, sentinels such as NA and ?.", "TEXT,...")


@dataclass(frozen=True)
class LearnSettings(ReadSettings):
    """The settings of `learn` and `profile`."""

    columns: Names = declare_option((), "columns", parse_names, "Use only these columns.", "A,B,...")
    exclude: Names = declare_option((), "columns", parse_names, "Exclude these columns.", "A,B,...")
    target: str | None = declare_option(None, "columns", parse_string,
        "The column to explain or predict. It supervises the discretization of numeric columns.", "COLUMN")
    categorical: Names = declare_option((), "columns", parse_names,
        "Treat these columns as categorical, with each value as a state.", "A,B,...")
    bins: tuple[tuple[str, tuple[float, ...]], ...] = declare_option((), "columns", parse_bin_edges,
        "A column's bin edges, as in age=18,40,65.", "COLUMN=EDGES")
    max_bins: int | None = declare_option(None, "columns", create_integer_parser(2, 100),
        "The maximum number of bins for a numeric column. Default: grows with the row count.", "N")
    max_states: int = declare_option(100, "columns", create_integer_parser(2, MAX_STATES),
        "In a column with more distinct values than this, infrequent categories share one state.", "N")
    missing: str = declare_option("auto", "columns", create_choice_parser("auto", "state"),
        "With auto, missing values are unknown values, learned by EM. With state, they are a separate state.",
        "auto|state")
    missing_as_state: Names = declare_option((), "columns", parse_names,
        "Treat the missing values of these columns as a separate state.", "A,B,...")
    latent: tuple[tuple[str, int | str], ...] = declare_option((), "columns", create_latent_parser(100),
        "Add an unobserved variable with this many states. With auto, the score selects the number. With "
        "--time-column it is a hidden state, which may also be continuous.",
        "NAME=CARDINALITY")
    weight: str | None = declare_option(None, "columns", parse_string,
        "A column of weights. Integers are the number of observations that each row represents. If any is "
        "fractional, all are sampling weights, as of a survey.", "COLUMN")
    experiment: str | None = declare_option(None, "columns", parse_string,
        "A column that identifies the intervened variable of each row, by name or by 1-based position. "
        "A missing value or 0 means no intervention.", "COLUMN")
    holdout: float | None = declare_option(None, "columns", _parse_fraction,
        "Hold out this fraction of the rows from learning, and evaluate on it.", "FRACTION")
    holdout_by: str | None = declare_option(None, "columns", parse_string,
        "Hold out entire groups of rows, by the values of this column. Default: an ID column that repeats.",
        "COLUMN")

    time_column: str | None = declare_option(None, "time", parse_string,
        "The column that orders the rows in time. With it, the network has arcs across steps.", "COLUMN")
    entity_column: str | None = declare_option(None, "time", parse_string,
        "The column that identifies each series, such as a machine. Default: the table is one series.",
        "COLUMN")
    max_lag: int = declare_option(1, "time", create_integer_parser(1, 1_000),
        "The maximum number of steps that an arc spans.", "N")
    time_step: float | None = declare_option(None, "time", parse_duration,
        "The length of a step, as in 30s, 5min, 1h or 1d, or in the unit of a numeric time column. "
        "Default: inferred from the times.", "DURATION")
    event_column: str | None = declare_option(None, "time", parse_string,
        "The column of event types in a log with one row for each event. Learn which types trigger which.",
        "COLUMN")
    max_delay: float | None = declare_option(None, "time", parse_duration,
        "The longest delay between an event and its trigger, as in 90s or 2h, or in the unit of a numeric "
        "time column. Default: a tenth of the log's duration.", "DURATION")

    algorithm: str = declare_option("hybrid", "search", parse_string,
        f"The structure learning algorithm: {', '.join(ALGORITHMS)}.", "NAME")
    score: str = declare_option("mdl", "search", parse_string,
        f"The scoring function: {', '.join(SCORES)}.", "NAME")
    cpd: str = declare_option("auto", "search", create_choice_parser("auto", "table"),
        "With auto, each variable takes a table, a tree or an additive model, by description length.",
        "auto|table")
    numeric: str = declare_option("auto", "search", create_choice_parser("auto", "bins", "gaussian"),
        "With auto, each numeric variable takes a continuous distribution or bins, by description length. "
        "With gaussian, it is linear Gaussian.", "auto|bins|gaussian")
    noisy_or: Names = declare_option((), "search", parse_names,
        "Give these two-state variables a noisy-OR distribution.", "A,B,...")
    noisy_max: Names = declare_option((), "search", parse_names,
        "Give these variables with ordered states a noisy-MAX distribution.", "A,B,...")
    equivalent_sample_size: float = declare_option(1.0, "search", create_number_parser(1e-9, 10**9),
        "The weight of the prior in the bdeu score.", "ROWS")
    alpha: float = declare_option(0.001, "search", _parse_fraction,
        "The significance level of the G² independence test that prunes links.", "LEVEL")
    epsilon: float | None = declare_option(None, "search", create_number_parser(0),
        "Prune links at this mutual information threshold, instead of by the G² test.", "BITS")
    order: Names = declare_option((), "search", parse_names,
        "The variable ordering for the k2 algorithm. Default: derived from the data.", "A,B,...")
    effort: int | None = declare_option(None, "search", create_integer_parser(1, 10**9),
        "The number of steps of ordering-based search in each round. Default: by the number of variables.",
        "STEPS")
    time_limit: float | None = declare_option(None, "search", create_number_parser(0, exclusive=True),
        "Stop the search after this time, and return the best network found so far.", "SECONDS")
    min_strength: float = declare_option(0.0, "search", create_number_parser(0),
        "Keep only arcs that improve the score by this many bits per row.", "BITS")
    bootstrap: int = declare_option(0, "search", create_integer_parser(0, 10_000),
        "Estimate each arc's confidence from this many replicates.", "N")
    posterior_samples: int = declare_option(0, "search", create_integer_parser(0, 10**8),
        "Compute each arc's posterior probability from this many DAGs, or exactly for up to 12 variables.",
        "N")
    start_from: str | None = declare_option(None, "search", parse_graph,
        "Start the search from this model or list of arcs, keeping its bins and directions unless the data "
        "favours others. The model's counts are not kept: to add rows to them, use update.",
        "MODEL")
    structure: str | None = declare_option(None, "search", parse_graph,
        "Only estimate parameters, for the graph in this model, network file or list of arcs.", "FILE")
    smoothing: float | None = declare_option(None, "search", create_number_parser(0),
        "The weight of a uniform Dirichlet prior in each row of a probability table; 0 for maximum "
        "likelihood. Default: sparse rows shrink toward the estimate from fewer parents.", "ROWS")
    seed: int = declare_option(0, "search", parse_seed,
        "The random seed for the holdout split, the bootstrap replicates and the posterior samples.", "N")
    pass_megabytes: float = declare_option(64.0, "search", create_number_parser(0, 10**9, exclusive=True),
        "The maximum size of the contingency tables of one pass. It does not affect the result.", "MB")

    require_arc: Pairs = declare_option((), "prior knowledge", parse_pairs, "A required arc.", "A->B")
    forbid_arc: Pairs = declare_option((), "prior knowledge", parse_pairs, "A forbidden arc.", "A->B")
    require_link: Pairs = declare_option((), "prior knowledge", parse_pairs,
        "Two variables that must be adjacent, in either direction.", "A,B")
    forbid_link: Pairs = declare_option((), "prior knowledge", parse_pairs,
        "Two variables that must not be adjacent.", "A,B")
    tiers: tuple[Names, ...] = declare_option((), "prior knowledge", parse_name_groups,
        "One tier of columns, earliest first. No column has a parent in a later tier.", "A,B,...")
    max_parents: int | None = declare_option(None, "prior knowledge", create_integer_parser(0),
        "The maximum number of parents of a variable. Default: no limit.", "N")
    max_cells: int = declare_option(1_000_000, "prior knowledge", create_integer_parser(1, MAX_TABLE_CELLS),
        "The maximum number of cells in a variable's probability table.", "N")

    show_rare_values: bool = declare_option(False, "report", parse_boolean,
        "Include values that occur in fewer than 10 rows in report.html and network.bif.")
# fmt: on
