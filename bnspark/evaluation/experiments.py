"""Interventions in evaluation rows: the intervened variable of each row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from bnspark.core.variables import UNSEEN, ColumnEncoding
from bnspark.errors import DataError
from bnspark.preprocessing.encoders import encode_column
from bnspark.settings import ReadSettings


@dataclass(frozen=True)
class ExperimentColumn:
    """`column.states` are the valid values, and `intervened_names` has the column that each one names."""

    column: ColumnEncoding
    intervened_names: tuple[str | None, ...]

    def find_intervened_rows(self, rows: pa.RecordBatch, settings: ReadSettings) -> dict[str, np.ndarray]:
        """Return a row mask for each intervened column. Raises DataError for a value that names none."""
        codes = encode_column(self.column, rows.column(self.column.name), settings)
        if (codes == UNSEEN).any():
            raise DataError(
                f"The experiment column '{self.column.name}' must hold a column's name, its position from 1, "
                "or 0 or a missing value (see `null_values`) for no intervention, but it has other values."
            )
        masks: dict[str, np.ndarray] = {}
        for code in np.unique(codes[codes >= 0]).tolist():
            if (name := self.intervened_names[code]) is not None:
                masks[name] = (codes == code) | masks.get(name, False)
        return masks


def create_experiment_column(name: str, columns: Sequence[ColumnEncoding]) -> ExperimentColumn:
    """Return the decoder of column `name`. Positions start at 1 and skip weight and experiment columns."""
    names = [column.name for column in columns if column.treatment not in ("weight", "experiment")]
    intervened_names: dict[str, str | None] = {"0": None, "": None}
    intervened_names |= {str(position): name for position, name in enumerate(names, 1)}
    intervened_names |= {name: name for name in names}
    column = next(column for column in columns if column.name == name)
    return ExperimentColumn(replace(column, states=tuple(intervened_names)), tuple(intervened_names.values()))
