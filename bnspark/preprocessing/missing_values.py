"""Decide whether a column's missing values are unknown values or a state."""

from dataclasses import replace

from bnspark.core.variables import ColumnEncoding, MissingValuePolicy
from bnspark.preprocessing.config import EncodingConfig

_NO_VALUE_LABEL = "(no value)"


def select_policy(column: ColumnEncoding, config: EncodingConfig) -> MissingValuePolicy:
    """Return the policy for `column`, whose last state stands for its missing values.

    A column with a single value, such as a flag that is either Y or empty, carries all its information in
    whether it is missing. As an unknown value it would be a constant.
    """
    is_declared = not {column.name, column.source_column}.isdisjoint(config.missing_as_state)
    if config.missing == "state" or is_declared or len(column.states) <= 2:
        return MissingValuePolicy.STATE
    return MissingValuePolicy.MARGINALIZE


def apply_missing_value_policy(
    column: ColumnEncoding, missing_count: int, config: EncodingConfig
) -> ColumnEncoding:
    """Return the final encoding of `column`, which was fitted with any missing values as its last state."""
    if column.missing_state is None:
        return column
    if len(column.states) == 1:  # A variable needs one state, even if no value was observed.
        return column if config.missing == "state" else replace(column, states=(_NO_VALUE_LABEL,))
    reason = f"{column.reason}; missing values ({missing_count:,}) are "
    if select_policy(column, config) is MissingValuePolicy.STATE:
        return replace(column, reason=reason + "a separate state")
    return replace(column, states=column.states[:-1], missing_state=None, reason=reason + "unknown values")
