"""Read a table with a model's encoding, as the statistics that an update needs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from bnspark.api.evaluation import find_experiment_column, find_role_column
from bnspark.core.execution import Chunk, InputTable
from bnspark.core.result import Result
from bnspark.core.variables import MISSING, ColumnEncoding, Treatment
from bnspark.evaluation.experiments import ExperimentColumn
from bnspark.inference.row_values import list_numeric_variables
from bnspark.preprocessing.parsing.weights import get_weight_unit, parse_weights
from bnspark.preprocessing.row_encoding import encode_evidence, find_present_columns
from bnspark.preprocessing.sampling_weights import resolve_weight_column
from bnspark.settings.inference import EvaluateSettings
from bnspark.settings.updating import RefitSettings
from bnspark.statistics.counts.block import NO_INTERVENTION
from bnspark.statistics.encoded_rows import EncodedChunk, EncodedRowStatistics, open_encoded_rows


@dataclass(frozen=True)
class _ChunkEncoder:
    variables: Sequence[ColumnEncoding]
    settings: RefitSettings
    weight: str | None
    experiment: ExperimentColumn | None

    @property
    def oldest_copies(self) -> list[int]:
        """The variables at the largest lag of a dynamic network."""
        max_lag = max(column.lag for column in self.variables)
        return [variable for variable, column in enumerate(self.variables) if column.lag == max_lag > 0]

    def __call__(self, chunk: Chunk) -> EncodedChunk:
        batch, weights, experiment = chunk.batch, None, None
        if self.weight is not None:
            weights = parse_weights(self.weight, batch[self.weight], self.settings.decimal)
            batch, weights = batch.filter(weights > 0), weights[weights > 0]
        if self.experiment is not None:
            experiment = np.full(len(batch), NO_INTERVENTION, np.int16)
            masks = self.experiment.find_intervened_rows(batch, self.settings)
            for variable, column in enumerate(self.variables):
                if column.name in masks:
                    experiment[masks[column.name]] = variable
        rows = encode_evidence(self.variables, (), batch, self.settings)
        if self.oldest_copies:  # As in learning, a step without the steps before it is left out.
            indices = np.flatnonzero((rows.codes[self.oldest_copies] != MISSING).any(axis=0))
            rows = rows.select_rows(indices)
            weights, experiment = (None if line is None else line[indices] for line in (weights, experiment))
        values = dict(zip(list_numeric_variables(self.variables), rows.values, strict=True))
        return EncodedChunk(chunk.key, rows.codes.astype(np.int16), values, weights, experiment)


@contextmanager
def open_new_rows(
    result: Result, table: InputTable, settings: RefitSettings
) -> Iterator[EncodedRowStatistics]:
    """Yield the cached rows of `table`. Raises DataError if it has no rows or none of the model's columns."""
    names = table.schema.names
    weight = find_role_column(Treatment.WEIGHT, settings.weight, [result], names)
    weight = resolve_weight_column(table, weight, settings.decimal)
    experiment = find_experiment_column(
        EvaluateSettings(experiment=settings.experiment), weight, [result], names
    )
    columns = find_present_columns(result.network.names, table.schema)
    columns += [name for name in (weight, experiment.column.name if experiment else None) if name is not None]
    encoder = _ChunkEncoder(result.variables, settings, weight, experiment)
    chunks = table.cache_chunks(list(dict.fromkeys(columns)), encoder)
    with open_encoded_rows(chunks, result.network.cardinalities, get_weight_unit(weight)) as rows:
        yield rows
