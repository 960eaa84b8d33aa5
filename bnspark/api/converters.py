"""Conversion of a network to pgmpy and networkx objects. Both libraries are optional."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib import import_module
from types import ModuleType
from typing import Any

from bnspark.core.cpds.continuous import ContinuousDistribution
from bnspark.core.graph.records import Arc
from bnspark.core.network import Network, list_named_arcs
from bnspark.core.result import Result, TabularApproximation
from bnspark.errors import PACKAGE_PREFIX, AnswerWarning, BnsparkError
from bnspark.persistence.approximation import SampledApproximations, describe_approximations
from bnspark.persistence.linear_gaussian import LinearEquation, extract_equations


def to_pgmpy(network: Network, approximations: Mapping[int, TabularApproximation] | None = None) -> Any:
    """Return a `LinearGaussianBayesianNetwork` if `network` is one, and otherwise its tabular form.

    That is a `DiscreteBayesianNetwork`. Warns if it has `approximations`, or bins for continuous CPDs.
    """
    try:
        equations = extract_equations(network)
    except ValueError as error:
        cause = str(error)
    else:
        return _create_gaussian_model(network, equations)
    result = Result(network, (), (), approximations=SampledApproximations(network, approximations or {}))
    model, sentences = _create_discrete_model(result.tabular_network), []
    if any(isinstance(cpd, ContinuousDistribution) for cpd in network.cpds):
        sentences.append(
            f"The network is not linear Gaussian, since {cause}, so pgmpy gets tables over the bins of its "
            "continuous variables."
        )
    if result.approximations:
        sentences.append(describe_approximations([network.names[child] for child in result.approximations]))
    if sentences:
        warnings.warn(" ".join(sentences), AnswerWarning, skip_file_prefixes=(PACKAGE_PREFIX,))
    return model


def _create_gaussian_model(network: Network, equations: Sequence[LinearEquation]) -> Any:
    model = _create_graph("LinearGaussianBayesianNetwork", network)
    cpd_type = _import_optional("pgmpy.factors.continuous").LinearGaussianCPD
    for name, (parents, intercept, slopes, variance) in zip(network.names, equations, strict=True):
        evidence = [network.names[parent] for parent in parents]
        model.add_cpds(cpd_type(name, [intercept, *slopes], math.sqrt(variance), evidence))
    return model


def _create_discrete_model(network: Network) -> Any:
    model = _create_graph("DiscreteBayesianNetwork", network)
    cpd_type = _import_optional("pgmpy.factors.discrete").TabularCPD
    for variable, (parents, cpt) in enumerate(zip(network.parents, network.to_tables(), strict=True)):
        cpd = cpd_type(
            network.names[variable],
            cpt.shape[-1],
            cpt.reshape(-1, cpt.shape[-1]).T.copy(),
            evidence=[network.names[parent] for parent in parents],
            evidence_card=cpt.shape[:-1],
            state_names={
                network.names[member]: list(network.states[member]) for member in (variable, *parents)
            },
        )
        model.add_cpds(cpd)
    return model


def _create_graph(class_name: str, network: Network) -> Any:
    model = getattr(_import_optional("pgmpy.models"), class_name)()
    model.add_nodes_from(network.names)
    model.add_edges_from(list_named_arcs(network))
    return model


def to_networkx(network: Network, arcs: Sequence[Arc] = ()) -> Any:
    """Return a `DiGraph` whose nodes have `states`, and whose edges have the non-null fields of `arcs`."""
    graph = _import_optional("networkx").DiGraph()
    for name, states in zip(network.names, network.states, strict=True):
        graph.add_node(name, states=list(states))
    graph.add_edges_from(list_named_arcs(network))
    for arc in arcs:
        attributes = {key: value for key, value in asdict(arc).items() if value is not None}
        graph.add_edge(
            network.names[attributes.pop("source")], network.names[attributes.pop("target")], **attributes
        )
    return graph


def _import_optional(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise BnsparkError(f"This conversion needs {package} ({error}): pip install {package}") from None
