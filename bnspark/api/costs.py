"""The setting `cost_matrix` as an array over the classes of a target."""

import numpy as np

from bnspark.api.context import ExecutionContext
from bnspark.core.redaction import redact_secrets
from bnspark.core.result import Result
from bnspark.errors import DataError, SettingsError
from bnspark.preprocessing.masking import mask_rare_values
from bnspark.preprocessing.query_encoding import QueryEncoder
from bnspark.preprocessing.target_classes import TargetClasses
from bnspark.settings.costs import CostMatrix, parse_cost_file
from bnspark.storage.files import read_bytes


def load_costs(
    result: Result, target: str | None, matrix: CostMatrix | str | None, context: ExecutionContext
) -> np.ndarray | None:
    """Return `matrix`, which may be a path, as [actual class, predicted class]. The diagonal defaults to 0.

    `target` defaults to the model's. Raises SettingsError if the matrix does not fit it.
    """
    if matrix is None:
        return None
    encoder = QueryEncoder(result)
    if (variable := encoder.get_target(target)) is None:
        raise SettingsError("`cost_matrix` needs `target`.")
    column = encoder.columns[variable]
    if column.is_continuous:
        raise SettingsError(f"`cost_matrix` needs a target with classes, but '{column.name}' is continuous.")
    if isinstance(matrix, str):
        try:
            content = read_bytes(context.resolve_location(matrix, local_first=True))
        except DataError as error:
            raise SettingsError(str(error)) from None
        matrix = parse_cost_file(redact_secrets(matrix), content)
    states = TargetClasses(column).states

    def find_class(label: str) -> int:
        if (state := encoder.get_state(variable, label)) not in states:
            raise SettingsError(f"`cost_matrix` names '{label}', which is not a class of '{column.name}'.")
        return states.index(state)

    costs = np.full((len(states), len(states)), np.nan)
    for actual, row in matrix.items():
        for predicted, cost in row.items():
            if not np.isnan(costs[cell := (find_class(actual), find_class(predicted))]):
                raise SettingsError(
                    f"`cost_matrix` has two costs for predicting '{predicted}' for '{actual}'."
                )
            costs[cell] = cost
    np.fill_diagonal(costs, np.nan_to_num(costs.diagonal()))
    for indices in np.argwhere(np.isnan(costs)):
        labels = mask_rare_values(result).network.states[variable]
        actual, predicted = (labels[states[index]] for index in indices)
        raise SettingsError(f"`cost_matrix` lacks the cost of predicting '{predicted}' for '{actual}'.")
    return costs
