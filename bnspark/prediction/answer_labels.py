"""Turn the posteriors of an engine into answers with state labels, summaries and observed rates."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from bnspark.core.result import Result
from bnspark.core.variables import ColumnEncoding
from bnspark.inference.base import Posterior
from bnspark.inference.evidence import UNBOUNDED, Evidence
from bnspark.inference.summaries import SUMMARY_LENGTH, summarize_bins, summarize_point
from bnspark.prediction.answers import Distribution, NumericDistribution, ObservedRates


def label_joint(states: Sequence[Sequence[str]], posterior: Posterior) -> Distribution:
    """Return the joint distribution of variables that have `states`."""
    return _label_cells(list(product(*states)), posterior)


def label_marginal(
    column: ColumnEncoding, states: Sequence[str], variable: int, posterior: Posterior, evidence: Evidence
) -> Distribution:
    """Return the distribution of `variable`, with a summary if its `column` is continuous."""
    if not column.is_continuous:
        return _label_cells(states, posterior)
    from bnspark.core.bin_values import get_bin_values

    if variable in evidence.values:
        posterior = posterior._replace(summary=summarize_point(evidence.values[variable]))
    elif posterior.summary is None:
        posterior = summarize_bins(
            posterior, get_bin_values(column), evidence.ranges.get(variable, UNBOUNDED)
        )
    probabilities, errors, _, summary, summary_errors = posterior
    assert summary is not None
    answer = NumericDistribution.from_summary(
        zip(states, probabilities.tolist(), strict=True), summary.tolist()
    )
    if errors is not None:
        answer.standard_error = NumericDistribution.from_summary(
            zip(states, errors.tolist(), strict=True),
            [0.0] * SUMMARY_LENGTH if summary_errors is None else summary_errors.tolist(),
        )
    return answer


def count_observed_rates(result: Result, target: int, evidence: Evidence) -> ObservedRates | None:
    """Return the rates of the model's `target` in the training rows that match `evidence` on one variable.

    Returns None if the evidence is not a set of whole states of one variable, or if no row matches it.
    """
    variables = [*evidence.hard, *evidence.soft]
    if evidence.interventions or len(variables) != 1 or variables[0] not in result.target_counts:
        return None
    table = result.target_counts[variables[0]]
    likelihood = evidence.get_likelihood(variables[0], len(table)).round(9)
    counts = table[likelihood == 1].sum(axis=0)
    if not np.isin(likelihood, (0, 1)).all() or not counts.any():
        return None
    probabilities = dict(zip(result.network.states[target], (counts / counts.sum()).tolist(), strict=True))
    return {"rows": int(counts.sum()), "probabilities": probabilities}


def _label_cells(labels: Sequence[object], posterior: Posterior) -> Distribution:
    answer = Distribution(zip(labels, posterior.probabilities.ravel().tolist(), strict=True))
    if posterior.standard_error is not None:
        answer.standard_error = Distribution(
            zip(labels, posterior.standard_error.ravel().tolist(), strict=True)
        )
    return answer
