"""Convert the names and values in a query to variable indices, state indices and evidence."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from bnspark.core.result import Result
from bnspark.core.variables import MISSING
from bnspark.errors import SettingsError, format_unknown_name
from bnspark.inference.evidence import Evidence, Interval
from bnspark.preprocessing.masking import mask_rare_values

_MISSING_LABELS = ("", "(missing)")
_PANDAS_NULL_TYPES = ("NAType", "NaTType")  # Matched by name, so that pandas is not imported.


class QueryEncoder:
    """Encodes query arguments for a model. Every method raises SettingsError for an invalid argument."""

    def __init__(self, result: Result) -> None:
        self.result = result
        self.columns = result.variables
        self._default_target = result.manifest.get("settings", {}).get("target")
        self._unused_columns = {column.name: column for column in result.columns if not column.is_used}
        self._indices = {column.name: index for index, column in enumerate(self.columns)}

    def get_variable(self, name: object) -> int:
        """Return the index of the variable `name`."""
        name = str(name)
        if name in self._indices:
            return self._indices[name]
        if column := self._unused_columns.get(name):
            reason = f"{column.treatment}: {column.reason}" if column.reason else column.treatment
            raise SettingsError(f"The column '{name}' is not in the network ({reason.rstrip('.')}).")
        raise SettingsError(format_unknown_name("variable", name, self._indices))

    def get_target(self, name: object) -> int | None:
        """Return the index of `name`. None selects the target that the model was learned with, if any."""
        name = self._default_target if name is None else name
        return None if name is None else self.get_variable(name)

    def get_variables(self, names: Any) -> list[int]:
        """Return the distinct indices for a single name or an iterable of names."""
        if is_scalar(names):
            return [self.get_variable(names)]
        return list(dict.fromkeys(map(self.get_variable, names)))

    def split_outcome(self, outcome: object) -> tuple[int, Any]:
        """Return the variable and the state in `"name=state"` or `{name: state}`. A name alone gives None.

        Names and states may contain `=`. In `"delay>15"`, the state is the range `">15"`.
        """
        if isinstance(outcome, Mapping) and len(outcome) == 1:
            ((name, state),) = outcome.items()
            return self.get_variable(name), state
        text = str(outcome)
        if text in self._indices or text in self._unused_columns:
            return self.get_variable(text), None
        splits = [
            (text[:index].strip(), text[index + (character == "=") :].strip())
            for index, character in enumerate(text)
            if character in "=<>"
        ]
        known = [(name, state) for name, state in splits if name in self._indices]
        name, state = known[-1] if known else splits[0] if splits else (text, None)
        return self.get_variable(name), state

    def get_state(self, variable: int, value: object) -> int:
        """Return the state index for a state label or a cell value of `variable`. See `encode_value`.

        A missing value gives MISSING, unless the variable has a state for missing values.
        """
        column = self.columns[variable]
        if isinstance(value, str) and value in column.states:
            return column.states.index(value)
        # Imported here, so that a query by state labels does not load Arrow's compute functions.
        from bnspark.preprocessing.encoders import encode_value, get_encoder

        encoder = get_encoder(column)
        state = encoder.encode_scalar(None if _is_null(value) else value)
        if state >= 0 or state == MISSING:
            return state
        if isinstance(value, str) and value in _MISSING_LABELS:
            return encoder.missing_code
        # The warning and the error quote states, so they use the masked column. Its labels are accepted too.
        return encode_value(mask_rare_values(self.result).variables[variable], value)

    def encode_evidence(
        self, given: Mapping[str, Any] | None, do: Mapping[str, Any] | None
    ) -> tuple[Evidence, list[int]]:
        """Return the evidence in `given` and `do`, and the variables that `given` declares missing."""
        hard_evidence, soft_evidence, interventions = {}, {}, {}
        ranges: dict[int, Any] = {}
        observations, actions = self._parse_assignments("given", given), self._parse_assignments("do", do)
        for variable, value in observations:
            if isinstance(value, str) and value in (labels := self.columns[variable].states):
                hard_evidence[variable] = labels.index(value)
            elif not is_scalar(value):
                soft_evidence[variable] = self._parse_collection(variable, value)
            elif encoded := self._parse_range(variable, value):
                interval, soft_evidence[variable] = encoded
                ranges |= {variable: interval} if interval else {}
            else:
                hard_evidence[variable] = self.get_state(variable, value)
        for variable, value in actions:
            name = self.columns[variable].name
            if variable in hard_evidence or variable in soft_evidence:
                raise SettingsError(f"'{name}' is both given and set. Use `given` or `do` for it, not both.")
            if not is_scalar(value) or self._parse_range(variable, value):
                raise SettingsError(f"An intervention sets '{name}' to one state or value, not to {value!r}.")
            interventions[variable] = self.get_state(variable, value)
            if interventions[variable] == MISSING:
                raise SettingsError(
                    f"`do` cannot set '{name}' to a missing value. Name one of its states, "
                    "or use `given` for evidence that it is missing."
                )
        missing = [variable for variable, state in hard_evidence.items() if state == MISSING]
        observed = {variable: state for variable, state in hard_evidence.items() if state != MISSING}
        states = observed | interventions
        values = {
            variable: number
            for variable, value in (*observations, *actions)
            if self.columns[variable].edges
            and variable in states
            and (number := self._parse_value(variable, value, states[variable], variable in interventions))
            is not None
        }
        return Evidence(observed, soft_evidence, interventions, values, ranges), missing

    def _parse_value(self, variable: int, value: object, state: int, is_required: bool) -> float | None:
        """Return the number that `value` gives a binned variable. If `is_required`, a bin gives its mean."""
        column = self.columns[variable]
        if state > len(column.edges):
            return None
        if isinstance(value, str) and value in column.states:
            from bnspark.core.bin_values import get_bin_values

            return float(get_bin_values(column).means[state]) if is_required else None
        from bnspark.preprocessing.parsing.numbers import parse_numbers, to_string_array
        from bnspark.preprocessing.query_ranges import parse_finite_number

        number = parse_finite_number(str(value))
        if isinstance(value, str) and (np.isnan(number) or bisect_right(column.edges, number) != state):
            number = float(parse_numbers(to_string_array([value]), column.decimal or ".")[0])
        if np.isfinite(number) and bisect_right(column.edges, number) == state:
            return number
        return self._parse_value(variable, column.states[state], state, is_required)

    def _parse_range(self, variable: int, value: object) -> tuple[Interval | None, np.ndarray] | None:
        """Return a range's interval if the variable has bins, and its likelihoods. None for other values."""
        column = self.columns[variable]
        if not isinstance(value, str) or value in column.states or value in column.infrequent_values:
            return None
        from bnspark.preprocessing import query_ranges

        if (conditions := query_ranges.parse_range(value)) is None:
            return None
        if column.edges:
            return query_ranges.encode_numeric_range(column, conditions)
        likelihood = query_ranges.encode_categorical_range(column, conditions)
        return None if likelihood is None else (None, likelihood)

    def _parse_collection(self, variable: int, values: Any) -> np.ndarray:
        """Return the likelihoods for soft evidence, or for a set or a list of the possible states."""
        column = self.columns[variable]
        if hasattr(values, "items"):
            return self._parse_likelihoods(variable, values)
        members = list(values)
        if not isinstance(values, Set) and not _is_label_list(members, column.states):
            return self._parse_likelihoods(variable, members)
        states = [self.get_state(variable, member) if is_scalar(member) else MISSING for member in members]
        if not states or MISSING in states:
            raise SettingsError(f"A set for '{column.name}' needs one or more of its states, not {values!r}.")
        return np.isin(range(len(column.states)), states).astype(float)

    def _parse_assignments(
        self, keyword: str, assignments: Mapping[str, Any] | None
    ) -> list[tuple[int, Any]]:
        if assignments is None:
            return []
        if not hasattr(assignments, "items"):
            raise SettingsError(f"`{keyword}` must map variables to their values, but is {assignments!r}.")
        if any(column.source_column in assignments for column in self.columns if column.source_column):
            from bnspark.preprocessing.dates.timestamp_evidence import expand_timestamps

            assignments = expand_timestamps(assignments, self.result.columns)
        return [(self.get_variable(name), value) for name, value in assignments.items()]

    def _parse_likelihoods(self, variable: int, likelihoods: Any) -> np.ndarray:
        """Convert {state: likelihood}, or a sequence in state order, to an array with a maximum of 1."""
        column = self.columns[variable]
        items = (
            [(self.get_state(variable, state), likelihood) for state, likelihood in likelihoods.items()]
            if hasattr(likelihoods, "items")
            else list(enumerate(likelihoods))
        )
        if sorted(state for state, _ in items) != list(range(len(column.states))):
            raise SettingsError(
                f"Soft evidence on '{column.name}' needs one likelihood for each of its states: "
                f"{', '.join(mask_rare_values(self.result).network.states[variable])}. "
                "To name the possible states instead, pass a set."
            )
        try:
            values = np.array([float(likelihood) for _, likelihood in sorted(items)])
        except (TypeError, ValueError):
            values = np.array([np.nan])
        if not (np.isfinite(values).all() and values.min() >= 0 and values.any()):
            raise SettingsError(
                f"The likelihoods for '{column.name}' must be finite numbers, none negative and not all zero."
            )
        return values / values.max()


def _is_label_list(members: Sequence[object], states: Sequence[str]) -> bool:
    """Return whether `members` names states. One number for each state, even as text, is soft evidence."""
    labels = [member for member in members if isinstance(member, str)]
    if len(labels) < len(members):
        return False
    return len(labels) != len(states) or any(label in states for label in labels)


def _is_null(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return bool(np.isnan(value))
    return value is None or type(value).__name__ in _PANDAS_NULL_TYPES


def is_scalar(value: object) -> bool:
    """Return whether `value` is a single name or value rather than a collection."""
    return isinstance(value, str | bytes) or not isinstance(value, Iterable)
