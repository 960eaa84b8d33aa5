"""From cached family scores to the probability of each arc, with a convergence diagnostic."""

import math

import numpy as np

from bnspark import logging
from bnspark.core.graph.records import ArcPosterior, ArcProbability, Parents
from bnspark.learning.structure.families import to_families
from bnspark.learning.structure.posterior import exact
from bnspark.learning.structure.posterior.chains import CHAIN_COUNT, Chains
from bnspark.learning.structure.posterior.family_space import FamilySpace
from bnspark.learning.structure.scores.family_scorer import FamilyScorer
from bnspark.statistics.scheduler import Task

_MAX_ROUNDS = 8
_PILOT_SWEEPS = 40
# Expansion ends once the last round's families hold less than this of each variable's samples.
_MAX_NEW_FREQUENCY = 0.03
_MAX_STANDARD_ERROR = 0.05
_MAX_LISTED_VARIABLES = 100  # With more, arcs that were never sampled are left out.


def compute_arc_posterior(
    scorer: FamilyScorer, graph: Parents, sample_count: int, seed: int
) -> Task[ArcPosterior]:
    """Return the posterior under the score and the constraints of `scorer`. Chains start from `graph`."""
    logging.log_step("computing the posterior probability of each arc")
    context, space = scorer.context, FamilySpace(scorer)
    count, start = context.variable_count, to_families(graph)
    free_links = np.argwhere(
        np.triu(context.required_edges & ~(context.required_arcs | context.required_arcs.T))
    )
    is_exact = count <= exact.MAX_VARIABLES and len(free_links) <= exact.MAX_FREE_LINKS
    all_families, warnings = space.list_all_families() if count <= exact.MAX_VARIABLES else None, []
    yield from space.add_seeds(start) if all_families is None else space.add_families(all_families)
    chains = Chains(space, start, seed)
    if all_families is None and not (yield from _expand_space(space, chains)):
        warnings.append(
            "The posterior of the arcs may omit probable parent sets: the chains still found new ones after "
            f"{_MAX_ROUNDS} rounds. Lower `max_parents`, or use a score with a higher penalty."
        )
    if is_exact:
        links = [(x, y) for x, y in free_links.tolist()]
        probabilities = exact.compute_arc_probabilities(space.families, space.log_weights, count, links)
        errors, method = np.zeros_like(probabilities), "Exact"
    else:
        probabilities, errors = _sample_arcs(chains, sample_count)
        method = f"{CHAIN_COUNT} chains, with a largest standard error of {errors.max():.3f},"
        warnings += _describe_disagreement(errors, context.constraints.names)
    is_listed = ~np.eye(count, dtype=bool) if count <= _MAX_LISTED_VARIABLES else probabilities > 0
    is_listed[:, list(context.constraints.conditioned)] = False
    probabilities = probabilities.round(12)
    arcs = [
        ArcProbability(source, target, float(probabilities[source, target]), float(errors[source, target]))
        for source, target in np.argwhere(is_listed).tolist()
    ]
    scope = "the" if all_families is None else "all"
    description = f"{method} over {scope} {len(space.families):,} scored parent sets."
    return ArcPosterior(tuple(sorted(arcs, key=lambda arc: -arc.probability)), description, tuple(warnings))


def _expand_space(space: FamilySpace, chains: Chains) -> Task[bool]:
    """Alternate short runs with scoring the neighbors of the visited families. Return whether it settled."""
    known_count = 0
    for _ in range(_MAX_ROUNDS):
        frequencies = chains.draw_samples(_PILOT_SWEEPS, _PILOT_SWEEPS, anneals=True).mean(axis=0)
        new_frequencies = np.bincount(space.families[known_count:, 0], frequencies[known_count:], 1)
        known_count = len(space.families)
        yield from space.add_neighbors(frequencies)
        if new_frequencies.max() < _MAX_NEW_FREQUENCY:
            return True
    return False


def _sample_arcs(chains: Chains, sample_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the arc frequencies [source, target], and their standard errors from the chains' variance."""
    chain_length = math.ceil(sample_count / CHAIN_COUNT)
    frequencies = chains.draw_samples(max(chain_length // 4, _PILOT_SWEEPS), chain_length, anneals=False)
    means = chains.sum_arcs(frequencies.mean(axis=0))
    squares = sum(((chains.sum_arcs(row) - means).power(2) for row in frequencies), 0 * means)
    return means.toarray().clip(0, 1), np.sqrt(squares.toarray() / (CHAIN_COUNT * (CHAIN_COUNT - 1)))


def _describe_disagreement(errors: np.ndarray, names: tuple[str, ...]) -> list[str]:
    if not (arc_count := np.count_nonzero(errors > _MAX_STANDARD_ERROR)):
        return []
    source, target = divmod(int(errors.argmax()), len(names))
    return [
        f"The chains for the posterior of the arcs have not converged: {arc_count:,} probabilities have a "
        f"standard error above {_MAX_STANDARD_ERROR}, up to {errors.max():.2f} for {names[source]} -> "
        f"{names[target]}. Raise `posterior_samples`."
    ]
