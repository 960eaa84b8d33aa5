"""The structure-learning pipeline: search, arc strengths, bootstrap frequencies and trace."""

import math
import time
from collections.abc import Sequence

from bnspark.core.graph.records import Arc, LearnedStructure, Parents
from bnspark.learning.structure.bootstrap import BootstrapArcCounts, run_bootstrap
from bnspark.learning.structure.config import StructureConfig
from bnspark.learning.structure.constraints.prior_knowledge import Pair, StructureConstraints
from bnspark.learning.structure.families import remove_each_parent, to_families
from bnspark.learning.structure.learners import learn_graph
from bnspark.learning.structure.measurements import MeasurementModel
from bnspark.learning.structure.scorers import create_scorer
from bnspark.learning.structure.scores.family_scorer import FamilyScorer
from bnspark.learning.structure.search_context import SearchContext
from bnspark.learning.structure.trace import Stage, Trace
from bnspark.statistics.requests import StatisticsProvider, stack_padded
from bnspark.statistics.scheduler import Task, run_task


def run_structure_learning(
    statistics: StatisticsProvider,
    names: Sequence[str],
    config: StructureConfig,
    initial_graph: Parents | None = None,
    measurements: MeasurementModel | None = None,
) -> LearnedStructure:
    """Return the structure learned from `statistics`, whose variables are `names`.

    `initial_graph` is the result's graph if `config.fixed_structure` is set, and otherwise the start of the
    search. Raise SettingsError if the constraints cannot be satisfied.
    """
    fixed_graph = initial_graph if config.fixed_structure else None
    cardinalities = list(statistics.cardinalities)
    for variable in measurements.variables if measurements else ():
        cardinalities[variable] = 1
    constraints = build_constraints(names, config, fixed_graph).with_cardinalities(cardinalities)
    deadline = time.monotonic() + (config.time_limit or math.inf)
    score = config.score.create_score(statistics.row_count, len(names))
    context = SearchContext(
        score,
        constraints,
        statistics.row_count,
        statistics.intervened,
        initial_graph,
        deadline,
        config.min_strength,
        measurements,
    )
    scorer, trace, skeleton = create_scorer(context), Trace(statistics), None
    if fixed_graph is None:
        graph, skeleton = run_task(statistics, learn_graph(config.learner, scorer, trace))
    else:
        constraints.check_graph(fixed_graph)
        graph = tuple(tuple(sorted(parents)) for parents in fixed_graph)
    timed_out = context.has_timed_out() and config.learner.interruptible

    strengths = run_task(statistics, _compute_arc_strengths(scorer, graph))
    description_length = run_task(statistics, scorer.compute_description_length(graph))
    note = "The time limit ended the search." if timed_out else ""
    trace.record_stage(
        Stage.ARC_STRENGTHS if fixed_graph is None else Stage.FIXED_STRUCTURE,
        len(strengths),
        description_length,
        note,
    )
    arc_counts = BootstrapArcCounts()
    if config.replicate_count:
        arc_counts = run_bootstrap(statistics, context, config.learner, config.replicate_count)
        timed_out |= arc_counts.replicate_count < config.replicate_count
        trace.record_stage(
            Stage.BOOTSTRAP,
            len(strengths),
            description_length,
            f"{arc_counts.replicate_count} of {config.replicate_count} replicates.",
        )
    posterior = None
    if config.posterior_sample_count:
        from bnspark.learning.structure.posterior.pipeline import compute_arc_posterior

        task = compute_arc_posterior(scorer, graph, config.posterior_sample_count, config.seed)
        posterior = run_task(statistics, task)
        trace.record_stage(Stage.POSTERIOR, len(strengths), description_length, posterior.method)

    compelled = context.find_compelled_arcs(graph)
    arcs = [
        Arc(
            *arc,
            arc in compelled,
            strength,
            *(arc_counts.get_frequencies(*arc) if arc_counts.replicate_count else ()),
        )
        for arc, strength in sorted(strengths.items())
    ]
    return LearnedStructure(
        parents=graph,
        arcs=tuple(arcs),
        description_length=description_length,
        independences=skeleton.collect_independences() if skeleton else (),
        absent_links=arc_counts.list_absent_links(graph),
        trace=tuple(trace.stages),
        cut_short=timed_out,
        bootstrap_replicates=arc_counts.replicate_count,
        posterior=posterior,
    )


def build_constraints(
    names: Sequence[str], config: StructureConfig, initial_graph: Parents | None
) -> StructureConstraints:
    """Return the constraints of `config` over `names`. Needs no data.

    Raise SettingsError if they contradict each other, the learner or the fixed structure.
    """
    constraints = StructureConstraints.from_config(config.constraints, names)
    if not config.fixed_structure:
        config.learner.check_constraints(constraints)
    elif initial_graph is not None:
        constraints.check_graph(initial_graph)
    return constraints


def _compute_arc_strengths(scorer: FamilyScorer, graph: Parents) -> Task[dict[Pair, float]]:
    """Return the increase in description length, in bits, from deleting each arc."""
    families = to_families(graph)
    reduced, removed = remove_each_parent(families)
    scores = yield from scorer.score_families(stack_padded([families, reduced]), "the strength of each arc")
    increases = scores[len(families) :] - scores[reduced[:, 0]]
    return dict(
        zip(zip(removed.tolist(), reduced[:, 0].tolist(), strict=True), increases.tolist(), strict=True)
    )
