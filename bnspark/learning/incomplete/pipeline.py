"""From the statistics of an incomplete table to a structure, its parameters and the missingness model."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bnspark.core.graph.records import LearnedStructure, Parents, TraceStage
from bnspark.core.missingness import AugmentedNetwork, MissingnessMechanism, extract_mechanism
from bnspark.learning.incomplete.initialization import initialize_network
from bnspark.learning.incomplete.latent import LatentVariable, sort_latent_states
from bnspark.learning.incomplete.structural_em import StructuralEM, plan_samples
from bnspark.learning.parameters.em import ParameterFit, fit_parameters
from bnspark.learning.parameters.estimation import estimate_probabilities
from bnspark.learning.structure.config import StructureConfig
from bnspark.logging import log_step
from bnspark.statistics.incomplete.provider import IncompleteStatistics


@dataclass(frozen=True)
class IncompleteDataFit:
    structure: LearnedStructure  # Its trace covers the EM rounds, the last search and the parameters.
    tables: tuple[np.ndarray, ...]
    counts: tuple[np.ndarray, ...]  # int64: the expected counts, rounded.
    mechanisms: tuple[MissingnessMechanism, ...]
    warnings: tuple[str, ...]  # What did not converge.


def learn_from_incomplete_data(
    statistics: IncompleteStatistics,
    names: Sequence[str],
    config: StructureConfig,
    smoothing: float | None,
    given: Parents | None = None,
    latents: Sequence[LatentVariable] = (),
    given_tables: Sequence[np.ndarray | None] | None = None,
) -> IncompleteDataFit:
    """Run structural EM, then fit the final graph's parameters to convergence.

    `given` is as in `run_structure_learning`. `given_tables` are starting values for its latent variables.
    """
    em = StructuralEM(names, config, given, time.monotonic() + (config.time_limit or math.inf))
    cost = statistics.usage
    em.stages.append(TraceStage("count observed values", 0, None, cost.tables, cost.passes, cost.seconds))
    plans, network = plan_samples(statistics), None
    for plan in plans:
        with statistics.sample_rows(plan.row_count, collect=network is None) as sample:
            network = network or initialize_network(em, sample, latents, given_tables)
            network = em.run_rounds(sample, network, plan.budget, is_last=plan is plans[-1])
            if plan is plans[-1]:
                fit, stage = _fit_final_parameters(sample, network, smoothing)
    assert em.structure is not None

    counts = sort_latent_states(fit.network.parents, fit.expected.tables, latents)
    network = fit.network.with_tables([estimate_probabilities(table, smoothing) for table in counts])
    stage = replace(stage, description_length=em.structure.description_length)
    return IncompleteDataFit(
        structure=replace(em.structure, trace=(*em.stages, *em.structure.trace, stage)),
        tables=network.tables[: len(names)],
        counts=tuple(np.rint(table).astype(np.int64) for table in counts[: len(names)]),
        mechanisms=tuple(
            extract_mechanism(network, variable, statistics.stored_counts[variable])
            for variable in statistics.partially_observed
        ),
        warnings=_describe_failures(em, fit),
    )


def _fit_final_parameters(
    statistics: IncompleteStatistics, network: AugmentedNetwork, smoothing: float | None
) -> tuple[ParameterFit, TraceStage]:
    log_step("fitting the probabilities by EM")
    with statistics.usage.measure() as cost:
        fit = fit_parameters(statistics, network, smoothing)
    note = (
        f"EM {'converged' if fit.is_converged else 'did not converge'} in {fit.iteration_count} iterations. "
        f"Log-likelihood: {fit.expected.log_likelihood / max(statistics.row_count, 1):.6f} nats per row."
    )
    if fit.expected.sampled_row_count:
        note += f" {fit.expected.sampled_row_count:,} rows exceeded the limit of exact inference."
    arc_count = sum(map(len, network.graph))
    return fit, TraceStage("fit probabilities", arc_count, None, cost.tables, cost.passes, cost.seconds, note)


def _describe_failures(em: StructuralEM, fit: ParameterFit) -> tuple[str, ...]:
    failures = {
        "Structural EM did not converge: the graph still changed in its last round.": not em.is_converged,
        f"EM did not converge in {fit.iteration_count} iterations: the observed cells determine some "
        "probabilities only weakly.": not fit.is_converged,
    }
    return tuple(message for message, has_failed in failures.items() if has_failed)
