"""Equal-tailed credible intervals for the answer to a query, from the posterior of the parameters."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from math import prod

import numpy as np
from scipy.special import betaincinv, ndtri

from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.network import Network
from bnspark.core.result import Result
from bnspark.core.variables import Treatment
from bnspark.errors import PACKAGE_PREFIX, AnswerWarning, SettingsError
from bnspark.inference.elimination_order import MemoryLimitError
from bnspark.inference.evidence import Evidence
from bnspark.inference.variable_elimination import VariableElimination
from bnspark.prediction.answers import Distribution, NumericDistribution
from bnspark.prediction.parameters.base import MIN_PROBABILITY, TrainingRows
from bnspark.prediction.parameters.distributions import DirichletParameters
from bnspark.prediction.parameters.linearization import (
    Linearization,
    Statistic,
    WeightedFamily,
    create_parameters,
    tabulate_mean,
)
from bnspark.settings.inference import PosteriorSettings

_DRAW_COUNT = 4_000
_MAX_DRAWN_CELLS = 4_000  # Over all tables, for each draw.
_MAX_DRAW_MEGABYTES = 256.0
_SAMPLE_ROWS = 1 << 15
_MAX_OUTPUTS = 512
_MIN_CONCENTRATION = 1.0  # Of the beta distribution. The linearization overstates a variance near its bound.


def add_credible_intervals(
    answer: Distribution,
    result: Result,
    network: Network,
    group: Sequence[int],
    evidence: Evidence,
    settings: PosteriorSettings,
) -> None:
    """Set the intervals of `answer`, the posterior of `group` in `network`, which may include indicators.

    Raises SettingsError if `result` has no counts, or if the answer has too many states.
    """
    level, megabytes = settings.credible_level, settings.memory_limit
    assert level is not None
    if result.counts is None:
        raise SettingsError(
            "`credible_level` needs the counts of a learned model, which a network file does not hold."
        )
    if len(answer) > _MAX_OUTPUTS:
        raise SettingsError(
            f"`credible_level` applies to at most {_MAX_OUTPUTS} states, not {len(answer):,}."
        )
    estimates, table = np.array(list(answer.values())), np.eye(len(answer))
    errors = list(answer.standard_error.values()) if answer.standard_error else [0.0] * len(answer)
    if is_mean := isinstance(answer, NumericDistribution):
        table = np.column_stack([table, tabulate_mean(result.variables[group[0]], estimates)])
        estimates = np.append(estimates, answer["mean"])
        errors.append(answer.standard_error["mean"] if answer.standard_error else 0.0)
    statistic = Statistic(
        group, table.reshape(*(len(network.states[target]) for target in group), -1), is_mean
    )
    linearization = Linearization(network, result.variables, [statistic], evidence, megabytes, _SAMPLE_ROWS)
    training = _describe_training_rows(result, linearization)
    levels = np.array([[1 - level], [1 + level]]) / 2
    if (draws := _draw_answers(linearization, training)) is not None:
        bounds = np.quantile(draws @ table, levels[:, 0], axis=0)
        bounds[:, len(answer) :] += estimates[len(answer) :]  # The table holds deviations from the mean.
    else:
        variances = np.square(errors) + sum(
            _estimate_variance(family, training[family.variable])
            for family in linearization.iterate_families()
            if family.variable in training
        )
        bounds = estimates + ndtri(levels) * np.sqrt(variances)
        bounds[:, : len(answer)] = _match_beta(estimates[: len(answer)], variances[: len(answer)], levels)
    pairs = list(
        zip(np.fmin(bounds[0], estimates).tolist(), np.fmax(bounds[1], estimates).tolist(), strict=True)
    )
    answer.credible_intervals = dict(zip(answer, pairs, strict=False))
    if isinstance(answer, NumericDistribution):
        answer.mean_interval = pairs[-1]


def _describe_training_rows(result: Result, linearization: Linearization) -> dict[int, TrainingRows]:
    """Return the rows behind each relevant CPD that was learned, and not declared in an influence diagram."""
    assert result.counts is not None
    columns, smoothing = result.variables, result.manifest.get("settings", {}).get("smoothing")
    decisions = result.decision_problem.decisions if result.decision_problem else {}
    fractions = {
        mechanism.variable: sum(mechanism.observed_counts)
        / (sum(mechanism.observed_counts) + mechanism.missing_count)
        for mechanism in result.missingness
    }
    training = {}
    for variable in linearization.variables:
        counts, family = result.counts[variable], linearization.get_family(variable)
        is_declared = columns[variable].treatment == Treatment.LATENT and not counts.any()
        if is_declared or variable in decisions:
            continue
        # Expected counts include the rows in which a member of the family is missing.
        fraction = fractions.get(variable, 1.0) * min(
            (fractions.get(parent, 1.0) for parent in family[:-1]), default=1
        )
        total = float(counts.sum())
        row_count = min(total, fraction * result.manifest.get("rows", total))
        scaled = None if variable in result.approximations else counts * (row_count / (total or 1))
        draw_sample = partial(linearization.sampler.draw_prior_family, family)
        # The default shrinkage treats its coarser estimates as known, so its intervals would be too narrow.
        training[variable] = TrainingRows(row_count, scaled, draw_sample, smoothing or 1.0)
    members = {member for variable in training for member in linearization.get_family(variable)}
    if any(columns[member].treatment == Treatment.LATENT for member in members):
        message = "The credible intervals are too narrow: they count a latent variable as observed."
        warnings.warn(message, AnswerWarning, skip_file_prefixes=(PACKAGE_PREFIX,))
    return training


def _draw_answers(linearization: Linearization, training: Mapping[int, TrainingRows]) -> np.ndarray | None:
    """Return [draw, joint state]: the answer under tables that are drawn from their Dirichlet posteriors.

    The index of the draw becomes a parent of each variable, so that one elimination answers all draws.
    Returns None if that is too large, or if a CPD has another posterior.
    """
    network, generator = linearization.network, np.random.default_rng(0)
    is_continuous = not linearization.graph.continuous_cpds.keys().isdisjoint(linearization.variables)
    if is_continuous or sum(prod(network.cpds[variable].shape) for variable in training) > _MAX_DRAWN_CELLS:
        return None
    index, parents, cpds = len(network.names), list(network.parents), list(network.cpds)
    for variable, rows in training.items():
        if not isinstance(parameters := create_parameters(cpds[variable]), DirichletParameters):
            return None
        concentrations = parameters.compute_concentrations(rows)
        draws = (
            generator.standard_gamma(concentrations, (_DRAW_COUNT, *concentrations.shape)) + MIN_PROBABILITY
        )
        draws /= draws.sum(axis=-1, keepdims=True)
        parents[variable] = (index, *parents[variable])
        cpds[variable] = TabularCPD(draws[:, parameters.find_table_leaves()])
    extended = Network(
        (*network.names, "draw"),
        (*network.states, ("",) * _DRAW_COUNT),
        (*parents, ()),
        (*cpds, TabularCPD(np.full(_DRAW_COUNT, 1 / _DRAW_COUNT))),
    )
    engine = VariableElimination(extended, min(linearization.megabytes, _MAX_DRAW_MEGABYTES))
    try:
        joint = engine.compute_posterior([index, *linearization.statistics[0].group], linearization.evidence)
    except MemoryLimitError:
        return None
    joint = joint.reshape(_DRAW_COUNT, -1)
    joint = joint[joint.any(axis=1)]  # The probability of the evidence may underflow.
    return joint / joint.sum(axis=1, keepdims=True)


def _estimate_variance(family: WeightedFamily, training: TrainingRows) -> np.ndarray:
    """Noise in a sampled gradient inflates the variance. Alternating signs leave only that noise."""
    _, parameters, rows, weights = family
    if not rows.is_sampled:
        return parameters.compute_variance(rows, weights, training)
    alternating = weights * (-1.0) ** np.arange(len(weights))[:, None]
    total, noise = np.split(parameters.compute_variance(rows, np.hstack([weights, alternating]), training), 2)
    return (total - noise).clip(0)


def _match_beta(means: np.ndarray, variances: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the quantiles of the beta distributions that have these moments (Van Allen et al., 2008)."""
    with np.errstate(all="ignore"):
        totals = np.maximum(means * (1 - means) / variances - 1, _MIN_CONCENTRATION)
        quantiles = betaincinv(totals * means, totals * (1 - means), levels)
    normal_bounds = (means + ndtri(levels) * np.sqrt(variances)).clip(0, 1)
    return np.where(np.isfinite(quantiles), quantiles, normal_bounds)
