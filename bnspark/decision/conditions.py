"""The engine and the evidence for the `given` and `do` arguments of an analysis."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bnspark.core.cpds.continuous import ContinuousDistribution
from bnspark.core.result import Result
from bnspark.inference.automatic import AutomaticInference
from bnspark.inference.evidence import Evidence
from bnspark.prediction.missing_evidence import attach_indicators
from bnspark.preprocessing.query_encoding import QueryEncoder

type Assignments = Mapping[str, Any] | None


def prepare_inference(
    result: Result, given: Assignments, do: Assignments, megabytes: float, *, needs_values: bool = False
) -> tuple[AutomaticInference, Evidence]:
    """Return the engine and the evidence. Both include indicators if `given` has missing values.

    `needs_values` asks for the summaries of continuous variables, and not only for their bins.
    """
    evidence, missing = QueryEncoder(result).encode_evidence(given, do)
    network, indicator_states = attach_indicators(result, missing)
    has_value_parents = any(
        isinstance(cpd, ContinuousDistribution) and cpd.value_axes for cpd in network.cpds
    )
    # Otherwise the bins are sufficient, and their joint distributions are exact.
    needs_values |= bool(has_value_parents or evidence.values or evidence.ranges)
    engine = AutomaticInference(network, result.variables if needs_values else (), megabytes)
    return engine, replace(evidence, hard={**evidence.hard, **indicator_states})
