"""From the values of a table to the model that scores its families, and to the learned structure."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from bnspark.core.graph.records import LearnedStructure, Parents
from bnspark.learning.continuous.linear_scores import LinearScores
from bnspark.learning.continuous.linear_search import LinearHybridLearner
from bnspark.learning.continuous.sample_model import NumericTable, SampleModel, get_sample_size
from bnspark.learning.continuous.sample_tests import find_gaussian_variables
from bnspark.learning.continuous.scorer import MixedModel
from bnspark.learning.continuous.verification import VerifyingLearner
from bnspark.learning.structure.config import StructureConfig
from bnspark.learning.structure.learners import HybridLearner
from bnspark.learning.structure.pipeline import run_structure_learning
from bnspark.statistics.moments import Feature, Moments
from bnspark.statistics.requests import StatisticsProvider
from bnspark.statistics.value_sample import RowSample, SampleRequest
from bnspark.statistics.values import run_reducers


def summarize_values(table: NumericTable, needs_sample: bool = True) -> tuple[Moments, RowSample | None]:
    """Return the moments of the rows that have every measurement, and the sample, from one pass."""
    statistics = table.statistics
    moments = statistics.create_request([Feature(variable) for variable in sorted(table.measurements)])
    groups = [
        None if variable in table.measurements else groups
        for variable, groups in enumerate(statistics.state_groups)
    ]
    sample = SampleRequest(groups, get_sample_size(len(groups)))
    statistics.pass_count += 1
    sums, *rows = run_reducers(statistics.source, [moments, sample] if needs_sample else [moments], "moments")
    return moments.to_moments(sums), sample.to_sample(rows[0], statistics.source) if rows else None


def create_mixed_model(
    table: NumericTable,
    moments: Moments,
    sample: RowSample | None,
    is_forced: bool,
    has_additive_classes: bool,
) -> MixedModel:
    """Return the model of a table without missing cells. With `is_forced`, every measurement is linear."""
    sample_model, measurements = None, sorted(table.measurements)
    if sample is not None:
        sample_model = SampleModel(table, sample, range(len(table.columns)))
    variables = find_gaussian_variables(sample_model) if sample_model and not is_forced else measurements
    linear = None
    if variables:
        total = moments.select_features(np.searchsorted(measurements, variables))
        linear = LinearScores(table.statistics, variables, table.intervened, total)
    if len(variables) == len(table.columns):
        sample_model = None
    return MixedModel(table, linear, sample_model, is_forced, has_additive_classes)


def learn_mixed_structure(
    statistics: StatisticsProvider,
    names: Sequence[str],
    config: StructureConfig,
    initial_graph: Parents | None,
    model: MixedModel,
) -> LearnedStructure:
    """Return the structure as `run_structure_learning` does, with the families that `model` scores."""
    learner = config.learner
    if type(learner) is HybridLearner:
        learner = LinearHybridLearner(**asdict(learner))
    if learner.allows_arc_changes and not model.is_linear[list(model.variables)].all():
        learner = VerifyingLearner(learner, learner.supports_warm_start)
    config = replace(config, learner=learner)
    return run_structure_learning(statistics, names, config, initial_graph, model)
