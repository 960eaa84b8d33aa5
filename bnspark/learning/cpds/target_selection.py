"""Choose the variables that the additive model of a discrete target may take as parents."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnspark.core.network import Network, remove_cpds
from bnspark.inference.row_blanket import BlanketPosterior
from bnspark.inference.row_completion import IncompleteRows
from bnspark.learning.cpds.additive_model import AdditiveModel, fit_weights, measure_entropies
from bnspark.learning.cpds.fitted_family import FittedFamily
from bnspark.learning.cpds.model_check import ModelCheck
from bnspark.learning.cpds.reversals import (
    find_reversals,
    is_probable_sink,
    list_reversible_children,
    remove_arcs,
)
from bnspark.learning.cpds.term_search import PASSES_PER_FIT, TermSearch
from bnspark.statistics.block_statistics import BlockStatistics
from bnspark.statistics.row_sample import decode_rows

_ROUNDS, _PASSES_PER_FIT = 3, 8  # On the larger sample, after the usual rounds on the smaller one.
_MIN_GAIN_NATS = 10.0
_MIN_PREDICTION_GAIN = 0.002  # As a fraction of the target's log-loss.


class TargetSelection(NamedTuple):
    search: TermSearch  # It holds the target's model.
    has_new_parents: bool
    lost_children: list[int]  # Not empty if the target became a sink.


def select_target_model(
    search: TermSearch,
    samples: tuple[BlockStatistics, BlockStatistics],
    network: Network,
    check: ModelCheck,
    continuous: Collection[int],
    misfit: Collection[int],
) -> TargetSelection:
    """Give the target more parents only if it is then predicted clearly better.

    The candidates have its present parents, any non-descendants, or any variables. If `check` contradicts
    the target's outgoing arcs, a sink need only predict as well. `samples` are the smaller and the larger.
    """
    space, graph, target = search.space, search.graph, search.space.target
    assert target is not None
    reversals = find_reversals(graph, check, space.constraints, continuous, misfit)
    is_outcome = is_probable_sink(graph, target, reversals)
    children = list_reversible_children(graph, target, space.constraints)
    closed_space = space.without_arcs(np.setdiff1d(range(len(graph)), [*graph[target], *children]), target)
    searches = [TermSearch(closed_space, graph), TermSearch(space, graph)]
    searches += [TermSearch(space, remove_arcs(graph, {target: children}))] * bool(children)
    rows, weight_unit = decode_rows(samples[1]), samples[1].weight_unit
    # Each loss is corrected for optimism as by Akaike. The other CPDs were not chosen to predict the target.
    loss = _sum_losses(network, target, rows) / weight_unit + network.cpds[target].parameter_count
    best = searches[0]
    for candidate in searches:
        model = _grow_model(candidate, target, *samples)
        parameter_count, new_loss = float(model.count_effective_parameters().sum()), model.tables.loss
        if any(target in parents for parents in candidate.graph):
            changed = _replace_family(network, target, candidate.create_family(model))
            new_loss = _sum_losses(changed, target, rows) / weight_unit
        new_loss += parameter_count
        if candidate is searches[0]:
            loss = min(loss, new_loss)
        elif _is_clear_gain(loss, new_loss, parameter_count):
            best, loss, is_outcome = candidate, new_loss, True
        elif is_outcome and candidate is searches[-1] and not _is_clear_gain(new_loss, loss, parameter_count):
            best = candidate
    if best is searches[-1]:
        best.forbid_children(target)
    return TargetSelection(best, best is not searches[0], children if best is searches[-1] else [])


def _grow_model(
    search: TermSearch, target: int, small_sample: BlockStatistics, sample: BlockStatistics
) -> AdditiveModel:
    search.grow_models(small_sample, [target])
    model = search.models[target]
    model.sample_row_count = sample.row_count
    measure_entropies(sample, [model])
    fit_weights(sample, [model], PASSES_PER_FIT)
    search.run_rounds(sample, [model], _ROUNDS, _PASSES_PER_FIT)
    return model


def _sum_losses(network: Network, target: int, rows: IncompleteRows) -> float:
    """Return the target's weighted log-loss given all other cells of `rows`."""
    codes, states = rows.codes[: len(network.names)], rows.codes[target]
    log_posteriors = BlanketPosterior(network.parents, network.cpds, target).compute_log_posteriors(codes)
    losses = -log_posteriors[states, np.arange(len(states))] * rows.weights * (rows.interventions != target)
    return float(losses.sum())


def _replace_family(network: Network, child: int, family: FittedFamily) -> Network:
    """Return a network for predicting `child` from complete rows, which need no CPD of its parents."""
    network = remove_cpds(network, family.parents)  # Their arcs could close a cycle.
    parents, cpds = list(network.parents), list(network.cpds)
    parents[child], cpds[child] = family.parents, family.cpd
    return replace(network, parents=tuple(parents), cpds=tuple(cpds))


def _is_clear_gain(loss: float, new_loss: float, parameter_count: float) -> bool:
    """Return whether the gain justifies further arcs. Selecting terms adds optimism beyond Akaike's."""
    return loss - new_loss > max(_MIN_PREDICTION_GAIN * loss, _MIN_GAIN_NATS + parameter_count / 2)
