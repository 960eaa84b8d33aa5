"""Prior knowledge in a dynamic network, where a column has a variable at each lag."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from bnspark.core.dynamics import format_lagged_name, parse_lagged_name, strip_lag
from bnspark.core.variables import ColumnEncoding
from bnspark.errors import SettingsError
from bnspark.learning.structure.constraints.prior_knowledge import ConstraintConfig

type NamePairs = tuple[tuple[str, str], ...]


def expand_over_lags(
    config: ConstraintConfig, variables: Sequence[ColumnEncoding], allows_initial_arcs: bool
) -> ConstraintConfig:
    """Return `config` over the `variables` of a window, in which no arc points backward in time.

    A forbidden pair and a tier cover every lag of a column. A required pair is within one step, unless it
    joins a column to itself. With `allows_initial_arcs`, the lagged copies may have parents.
    Raises SettingsError for a lag that is not a variable, and for an arc into an earlier step.
    """
    window = _Window(variables)
    forbidden_links = (*config.forbid_link, *(pair[::-1] for pair in config.forbid_link))
    forbidden_arcs = (*config.forbid_arc, *(pair for pair in forbidden_links if not window.get_lag(pair[1])))
    required_arcs = window.resolve_required(config.require_arc)
    required_links = window.resolve_required(
        pair[::-1] if window.get_lag(pair[1]) else pair for pair in config.require_link
    )
    for _, target in required_arcs:
        if len(window.versions.get(target, ())) == 1:
            raise SettingsError(f"'{target}' is constant for each entity, so no arc into it can be required.")
    lags = np.array([column.lag for column in variables])
    is_static = np.array([len(window.versions.get(column.name, ())) == 1 for column in variables])
    allowed_arcs = ((lags[:, None] >= lags) | is_static[:, None]) & ~is_static
    if not allows_initial_arcs:
        allowed_arcs &= lags == 0
    return replace(
        config,
        require_arc=required_arcs,
        require_link=required_links,
        forbid_arc=window.expand_forbidden(forbidden_arcs),
        forbid_link=(),
        tiers=tuple(
            tuple(copy for name in tier for copy in window.expand_name(name)) for tier in config.tiers
        ),
        allowed_arcs=allowed_arcs,
        conditioned=frozenset(np.flatnonzero((lags > 0) | is_static).tolist()),
    )


class _Window:
    """Resolves the names in prior knowledge to variables."""

    def __init__(self, variables: Sequence[ColumnEncoding]) -> None:
        self.versions: dict[str, list[str]] = {}  # The variables of each column, by ascending lag.
        for column in sorted(variables, key=lambda column: column.lag):
            self.versions.setdefault(column.current_variable or column.name, []).append(column.name)

    def get_lag(self, name: str) -> int | None:
        """Return the lag that `name` states, or None."""
        parsed = None if name in self.versions else parse_lagged_name(name)
        return None if parsed is None else parsed[1]

    def expand_name(self, name: str) -> list[str]:
        """Return the variable at the lag that `name` states, or else those at all lags."""
        column, lag = strip_lag(name, self.versions), self.get_lag(name)
        versions = self.versions.get(column, [name])
        if lag is None or column not in self.versions:
            return versions
        if lag >= len(versions):
            cause = f"`max_lag` is {len(versions) - 1}" if versions[1:] else "it is constant for each entity"
            raise SettingsError(f"Prior knowledge names '{name}', but '{column}' has no such lag: {cause}.")
        return [versions[lag]]

    def resolve_target(self, name: str) -> str:
        if self.get_lag(name):
            raise SettingsError(
                f"Prior knowledge has an arc into '{name}'. Arcs end in the current step, so put the lag on "
                "the source, as in a[t-1]->b."
            )
        return self.expand_name(name)[0]

    def resolve_required(self, pairs: Iterable[tuple[str, str]]) -> NamePairs:
        return tuple(
            (
                self.expand_name(format_lagged_name(source, int(source == target)))[0],
                self.resolve_target(target),
            )
            for source, target in pairs
        )

    def expand_forbidden(self, pairs: Iterable[tuple[str, str]]) -> NamePairs:
        return tuple(
            (copy, self.resolve_target(target))
            for source, target in pairs
            for copy in self.expand_name(source)
            if copy != self.resolve_target(target)
        )
