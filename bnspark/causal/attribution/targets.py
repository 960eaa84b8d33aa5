"""The quantity that an attribution explains: the probability of a target's state, or its mean."""

from typing import NamedTuple

from bnspark.core.result import Result
from bnspark.errors import SettingsError
from bnspark.preprocessing.query_encoding import QueryEncoder
from bnspark.preprocessing.target_classes import TargetClasses


class Target(NamedTuple):
    variable: int
    state: int | None  # None for a numeric target, and for more than two classes of which none was named.


def parse_target(result: Result, text: str | None) -> Target | None:
    """Return the target that `COLUMN` or `COLUMN=STATE` names. None selects the model's target, if any.

    A categorical target with two classes defaults to the second. Raises SettingsError for an unknown name.
    """
    encoder = QueryEncoder(result)
    variable, label = (encoder.get_target(None), None) if text is None else encoder.split_outcome(text)
    if variable is None:
        return None
    column = result.variables[variable]
    if column.lag:
        raise SettingsError(f"`target` must be of the current step: use '{column.current_variable}'.")
    classes = TargetClasses(column).states
    if label is None:
        return Target(variable, classes[1] if len(classes) == 2 and not column.edges else None)
    if column.is_continuous:
        raise SettingsError(
            f"'{column.name}' is continuous, so its mean is explained. Name it alone in `target`."
        )
    if (state := encoder.get_state(variable, label)) not in classes:
        raise SettingsError(f"`target` must name a state of '{column.name}', not a missing value.")
    return Target(variable, state)
