"""Convert a fitted state-space model to the families of a network, in the units of the columns."""

from dataclasses import dataclass, replace

import numpy as np

from bnspark.api.latent_variables import assign_state_numbers
from bnspark.core.bin_values import get_bin_values
from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.cpds.continuous import LinearGaussianForm
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.variables import ColumnEncoding, Treatment
from bnspark.learning.parameters.estimation import estimate_probabilities
from bnspark.persistence.gaussian_bins import create_gaussian_cpd
from bnspark.persistence.linear_gaussian import LinearEquation, derive_encodings
from bnspark.temporal.state_space.em import Fit
from bnspark.temporal.state_space.kernels import INITIAL, TRANSITION
from bnspark.temporal.state_space.models import HiddenMarkovModel
from bnspark.temporal.state_space.readings import ReadingEncoder


@dataclass(frozen=True)
class StateFamilies:
    column: ColumnEncoding  # Of the latent variable.
    marginal: np.ndarray  # Its distribution over all steps.
    initial: ConditionalDistribution
    transition: ConditionalDistribution
    emissions: dict[int, ConditionalDistribution]  # By observed variable.


def convert_fit(
    fit: Fit, latent: ColumnEncoding, encoder: ReadingEncoder, smoothing: float | None
) -> StateFamilies:
    """Return the CPDs of `fit`, whose state is `latent`."""
    if isinstance(fit.model, HiddenMarkovModel):
        return _convert_markov_model(fit.model, fit.statistics, latent, encoder, smoothing)
    return _convert_linear_model(fit, latent, encoder)


def _convert_markov_model(
    model: HiddenMarkovModel,
    statistics: np.ndarray,
    latent: ColumnEncoding,
    encoder: ReadingEncoder,
    smoothing: float | None,
) -> StateFamilies:
    """The states are numbered in descending order of frequency."""
    column, parameters = (
        assign_state_numbers(latent, model.state_count),
        model.maximize_likelihood(statistics),
    )
    occupancy = statistics[INITIAL] + model.get_transition(statistics).sum(axis=0)
    order = np.argsort(-occupancy, kind="stable")
    _, means, log_variances = model.get_normals(parameters)[..., order]
    emissions: dict[int, ConditionalDistribution] = {}
    for variable in sorted(model.children):
        if variable not in model.measurements:
            emissions[variable] = TabularCPD(
                estimate_probabilities(model.get_table(statistics, variable)[order], smoothing)
            )
            continue
        index, (center, scale) = model.measurements.index(variable), encoder.get_scale(variable)
        variances, slopes = scale**2 * np.exp(log_variances[index]), np.empty((len(order), 0))
        form = LinearGaussianForm((0,), (), center + scale * means[index], slopes, variances)
        emissions[variable] = create_gaussian_cpd(form, encoder.variables[variable], [column])
    initial = np.exp(parameters[INITIAL, order])
    transition = estimate_probabilities(model.get_transition(statistics)[np.ix_(order, order)], smoothing)
    marginal = occupancy[order] / occupancy.sum()
    return StateFamilies(
        column, marginal, TabularCPD(initial / initial.sum()), TabularCPD(transition), emissions
    )


def _convert_linear_model(fit: Fit, latent: ColumnEncoding, encoder: ReadingEncoder) -> StateFamilies:
    """The state becomes the noise-free value of the column that measures it most precisely."""
    intercepts, slopes, variances = fit.parameters.T
    rows: dict[int, int] = {}
    variances = np.exp(variances)
    for row, variable in enumerate(fit.model.measurements, TRANSITION + 1):
        center, scale = encoder.get_scale(variable)
        intercepts[row], slopes[row] = center + scale * intercepts[row], scale * slopes[row]
        variances[row] *= scale**2
        rows |= {variable: row} if variable in fit.model.children else {}
    reference = max(rows, key=lambda variable: slopes[rows[variable]] ** 2 / variances[rows[variable]])
    shift, scale = intercepts[rows[reference]], slopes[rows[reference]]  # New state = shift + scale × state.
    states = [INITIAL, TRANSITION]
    intercepts[states], slopes[states] = shift + scale * intercepts[states], scale * slopes[states]
    variances[states] *= scale**2
    slopes /= scale
    intercepts -= slopes * shift
    count, _, _, total, squares, _ = fit.statistics[states].sum(axis=0)
    marginal = LinearEquation(
        (), shift + scale * total / count, (), scale**2 * (squares / count - (total / count) ** 2)
    )
    reason = f"unobserved and continuous, in the unit of '{encoder.variables[reference].name}'"
    column = replace(
        derive_encodings([latent.name], [marginal])[0], treatment=Treatment.LATENT, reason=reason
    )

    def create_cpd(row: int, child: ColumnEncoding) -> ConditionalDistribution:
        axes = () if row == INITIAL else (0,)
        arrays = np.array(intercepts[row]), np.full(len(axes), slopes[row]), np.array(variances[row])
        return create_gaussian_cpd(LinearGaussianForm((), axes, *arrays), child, [column] * len(axes))

    weights = get_bin_values(column).bin_weights
    emissions = {variable: create_cpd(row, encoder.variables[variable]) for variable, row in rows.items()}
    return StateFamilies(
        column,
        weights / weights.sum(),
        create_cpd(INITIAL, column),
        create_cpd(TRANSITION, column),
        emissions,
    )
