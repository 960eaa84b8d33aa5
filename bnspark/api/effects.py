"""The `effect` operation."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from bnspark import logging
from bnspark.api.context import ExecutionContext
from bnspark.api.evaluation import find_role_column
from bnspark.causal.effects.identification import EffectProblem
from bnspark.causal.effects.pipeline import EffectPipeline
from bnspark.causal.effects.readers import create_outcome_reader, create_treatment_reader
from bnspark.causal.effects.rows import CachedRows
from bnspark.core.execution import InputTable
from bnspark.core.result import Result
from bnspark.core.variables import Treatment
from bnspark.errors import PACKAGE_PREFIX, AnswerWarning, DataError, SettingsError
from bnspark.evaluation.experiments import ExperimentColumn, create_experiment_column
from bnspark.prediction.causal_knowledge import CausalKnowledge
from bnspark.preprocessing.cell_counts import format_names
from bnspark.preprocessing.dates.calendar_table import add_calendar_columns
from bnspark.preprocessing.parsing.weights import get_weight_unit, parse_weights
from bnspark.preprocessing.query_encoding import QueryEncoder
from bnspark.preprocessing.row_encoding import find_present_columns
from bnspark.preprocessing.sampling_weights import resolve_weight_column
from bnspark.preprocessing.series.tables import add_lag_columns
from bnspark.settings.effects import EffectSettings


@dataclass(frozen=True)
class EffectQuestion:
    """The arguments of `Model.effect` of the same names."""

    treatment: str
    control: object
    treated: object
    outcome: str | Mapping[str, object]
    by: str | None = None


@dataclass(frozen=True, eq=False)
class _RowWeights:
    """Gives weight 0 to a row in which an experiment set a variable other than the treatment."""

    weight: str | None
    experiment: ExperimentColumn | None
    treatment: str
    settings: EffectSettings

    @property
    def columns(self) -> list[str]:
        experiment = None if self.experiment is None else self.experiment.column.name
        return [name for name in (self.weight, experiment) if name is not None]

    @property
    def unit(self) -> float:
        return get_weight_unit(self.weight)

    def read_weights(self, batch: pa.RecordBatch) -> np.ndarray:
        weights = np.ones(batch.num_rows, np.int64)
        if self.weight is not None:
            weights = parse_weights(self.weight, batch[self.weight], self.settings.decimal)
        masks = self.experiment.find_intervened_rows(batch, self.settings) if self.experiment else {}
        for name in masks.keys() - {self.treatment}:
            weights = weights * ~masks[name]
        return weights


def estimate_effect(
    result: Result, data: Any, question: EffectQuestion, settings: EffectSettings, context: ExecutionContext
) -> dict[str, Any]:
    """Return the effect that `question` asks for in the rows of `data`. See `Model.effect`."""
    encoder = QueryEncoder(result)
    treatment = encoder.get_variable(question.treatment)
    outcome, state = encoder.split_outcome(question.outcome)
    by = None if question.by is None else encoder.get_variable(question.by)
    adjustment_set = encoder.get_variables(settings.adjust) if "adjust" in settings.explicit_names else None
    knowledge = _check_question(result, treatment, outcome, by, adjustment_set)
    treatment_reader = create_treatment_reader(
        encoder, treatment, question.control, question.treated, settings
    )
    outcome_reader, state = create_outcome_reader(encoder, outcome, state, settings)
    names, labels = result.network.names, (_format_value(question.control), _format_value(question.treated))
    with logging.show_progress(settings.quiet), context.open_table(data, settings) as source:
        table = add_lag_columns(
            add_calendar_columns(source, result.columns, settings.null_values), result, settings
        )
        present = set(find_present_columns(names, table.schema))
        unobserved = frozenset(
            index
            for index, column in enumerate(result.variables)
            if column.name not in present or column.treatment == Treatment.LATENT
        )
        problem = EffectProblem(result, knowledge, treatment, outcome, by, unobserved)
        if absent := unobserved.intersection([treatment, outcome, by, *(adjustment_set or ())]):
            raise DataError(
                f"The input has no column for {problem.format_variables(absent)}. It has "
                f"{format_names(source.schema.names)}."
            )
        weights = _find_weights(result, names[treatment], source, settings)
        cache_rows = partial(CachedRows, table, weights)
        pipeline = EffectPipeline(
            problem, treatment_reader, outcome_reader, state is not None, labels, settings, cache_rows
        )
        answer = pipeline.compute_answer(adjustment_set)
    for message in answer["warnings"]:
        warnings.warn(message, AnswerWarning, skip_file_prefixes=(PACKAGE_PREFIX,))
    return {
        "treatment": names[treatment],
        "control": labels[0],
        "treated": labels[1],
        "outcome": names[outcome],
        "outcome_state": None if state is None else _format_value(state),
        "by": None if by is None else names[by],
        "weight": weights.weight and str(weights.weight),
        "confidence_level": settings.confidence_level,
        **answer,
    }


def _check_question(
    result: Result, treatment: int, outcome: int, by: int | None, adjustment_set: Sequence[int] | None
) -> CausalKnowledge:
    """Return the prior knowledge, with `treatment` before `outcome`. Raises SettingsError."""
    names, knowledge = result.network.names, CausalKnowledge.from_result(result)
    if treatment == outcome:
        raise SettingsError(f"`treatment` and `outcome` must differ, but both are '{names[treatment]}'.")
    if knowledge.precedes[outcome, treatment]:
        raise SettingsError(
            f"By the model's prior knowledge, the outcome '{names[outcome]}' precedes the treatment "
            f"'{names[treatment]}', which therefore has no effect on it. Exchange `treatment` and `outcome`."
        )
    knowledge = knowledge.with_order(treatment, outcome)
    for keyword, variables in ("by", [] if by is None else [by]), ("adjust", adjustment_set or []):
        for variable in variables:
            if variable == treatment or knowledge.precedes[treatment, variable]:
                raise SettingsError(
                    f"`{keyword}` takes only variables that precede the treatment, and '{names[variable]}' "
                    "does not. A mediator or a collider would bias the effect."
                )
    if (
        result.dynamics
        and result.variables[treatment].lag >= result.dynamics.max_lag
        and adjustment_set is None
    ):
        raise SettingsError(
            f"The effect of '{names[treatment]}' is not identifiable, because its causes at earlier steps "
            f"are outside the model. Learn with `max_lag={result.dynamics.max_lag + 1}`."
        )
    return knowledge


def _find_weights(result: Result, treatment: str, table: InputTable, settings: EffectSettings) -> _RowWeights:
    weight = find_role_column(Treatment.WEIGHT, settings.weight, [result], table.schema.names)
    name = find_role_column(Treatment.EXPERIMENT, None, [result], table.schema.names)
    experiment = None if name is None else create_experiment_column(name, result.columns)
    return _RowWeights(
        resolve_weight_column(table, weight, settings.decimal), experiment, treatment, settings
    )


def _format_value(value: object) -> str:
    return (
        ",".join(sorted(map(str, value))) if isinstance(value, set | frozenset | list | tuple) else str(value)
    )
