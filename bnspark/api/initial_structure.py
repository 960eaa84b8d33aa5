"""The graph of the `structure` or `start_from` setting, mapped to the columns of the current table."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from bnspark.api.context import ExecutionContext
from bnspark.core.cpds.continuous import ContinuousDistribution
from bnspark.core.cpds.noisy_max import NoisyMaxCPD
from bnspark.core.graph.dag import build_parents
from bnspark.core.graph.records import Parents
from bnspark.core.network import Network
from bnspark.core.redaction import redact_secrets
from bnspark.core.result import Result
from bnspark.core.variables import ColumnEncoding
from bnspark.errors import DataError
from bnspark.preprocessing.parse_options import InitialBins
from bnspark.settings import LearnSettings
from bnspark.settings.parsers import InMemoryGraph
from bnspark.storage.locations import translate_os_errors

_MAX_LISTED_NAMES = 10


@dataclass(frozen=True)
class InitialStructure:
    arcs: tuple[tuple[str, str], ...]
    variables: tuple[ColumnEncoding, ...]  # Without states if the file lists only arcs.
    bins: dict[str, InitialBins] = field(default_factory=dict)
    network: Network | None = None

    @property
    def noisy_max_names(self) -> tuple[str, ...]:
        """The variables that have a noisy-MAX CPD in the given network."""
        if self.network is None:
            return ()
        cpds = zip(self.network.names, self.network.cpds, strict=True)
        return tuple(name for name, cpd in cpds if isinstance(cpd, NoisyMaxCPD))

    def restrict_to(self, names: Sequence[str]) -> Parents:
        """Return the subgraph induced by `names`, with variables indexed by their position in `names`."""
        indices = {name: variable for variable, name in enumerate(names)}
        arcs = [
            (indices[source], indices[target])
            for source, target in self.arcs
            if source in indices and target in indices
        ]
        return build_parents(len(names), arcs)

    def describe_differences(self, variables: Sequence[ColumnEncoding]) -> list[str]:
        """Return sentences on how the start model's variables differ from `variables`.

        Raises DataError if they have no name in common.
        """
        previous, current = (
            {column.name: set(column.states) for column in columns}
            for columns in ((column for column in self.variables if not column.lag), variables)
        )
        if previous and not previous.keys() & current.keys():
            raise DataError("The start model has none of this table's columns. Omit `start_from`.")
        groups = {"Variables of the start model that are gone": previous.keys() - current.keys()}
        if self.network is not None:  # A list of arcs has no states, and omits the isolated variables.
            groups["Variables that the start model lacks"] = current.keys() - previous.keys()
            groups["Variables whose states differ from the start model's"] = {
                name for name in previous.keys() & current.keys() if previous[name] != current[name]
            }
        return [f"{heading}: {_join_names(sorted(names))}." for heading, names in groups.items() if names]


def read_initial_structure(settings: LearnSettings, context: ExecutionContext) -> InitialStructure | None:
    """Return the graph that `settings` name, or None. Raises DataError if it cannot be read."""
    path = settings.structure or settings.start_from
    if path is None:
        return None
    if isinstance(path, InMemoryGraph):
        if path.result is None:
            return _create_from_arcs([(source, target) for source, target in path.arcs])
        result = path.result
    elif (
        content := _read_if_arc_list(path, "structure" if settings.structure else "model", context)
    ) is not None:
        from bnspark.persistence.formats.arcs import read_arcs

        return _create_from_arcs(read_arcs(redact_secrets(path), content))
    else:
        result = context.load_result(path, settings.encoding)
    names = list(result.network.names)
    # The search over tables cannot start from a family whose table is too large.
    families = result.network.parents if settings.structure else result.table_parents
    arcs = tuple(
        (names[arc.source], names[arc.target]) for arc in result.arcs if arc.source in families[arc.target]
    )
    return InitialStructure(arcs, result.variables, _extract_bins(result), result.network)


def _create_from_arcs(arcs: Sequence[tuple[str, str]]) -> InitialStructure:
    names = sorted({name for arc in arcs for name in arc})
    return InitialStructure(tuple(arcs), tuple(map(ColumnEncoding, names)))


def _read_if_arc_list(path: str, subject: str, context: ExecutionContext) -> bytes | None:
    """Return the content of `path`, or None for a directory or a network file (by suffix or by content)."""
    from bnspark.persistence.formats import SUFFIXES, detect_format

    name = path.partition("?")[0].lower()
    if name.endswith(SUFFIXES) and not name.endswith(".json"):  # Lists of arcs have that suffix too.
        return None
    location = context.resolve_location(path, local_first=True)
    with translate_os_errors(DataError, f"read the {subject}", location):
        status = location.get_status()
        if status is None:
            raise DataError(f"The {subject} {location} does not exist.")
        if status.is_directory:
            return None
        content = location.read()
    return content if detect_format(content.decode("utf-8-sig", "replace")) is None else None


def _extract_bins(result: Result) -> dict[str, InitialBins]:
    """Return each binned variable's edges and the fraction of rows in its largest bin.

    A network file has no counts, so its probabilities are averaged over the parent configurations instead.
    Its continuous CPDs do not depend on their bins, which the table therefore determines.
    """
    bins = {}
    for child, (column, cpd) in enumerate(zip(result.variables, result.network.cpds, strict=True)):
        if not column.edges or (result.counts is None and isinstance(cpd, ContinuousDistribution)):
            continue
        if result.counts is not None:
            table = result.counts[child]
        else:
            table = result.approximations[child].table if child in result.approximations else cpd.to_table()
        weights = table.reshape(-1, len(column.states)).sum(axis=0)[: len(column.edges) + 1]
        bins[column.name] = InitialBins(column.edges, weights.max() / weights.sum() if weights.any() else 1.0)
    return bins


def _join_names(names: Sequence[str]) -> str:
    omitted_count = len(names) - _MAX_LISTED_NAMES
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(names[:_MAX_LISTED_NAMES]) + suffix
