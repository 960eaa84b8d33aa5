"""Bins for the variables of a conditional linear Gaussian network that was not learned from rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bnspark.core.bin_values import get_bin_values
from bnspark.core.cpds.continuous import LinearGaussianForm
from bnspark.core.cpds.gaussian import GaussianCPD
from bnspark.core.result import Result
from bnspark.core.variables import ColumnEncoding
from bnspark.errors import SettingsError
from bnspark.persistence.linear_gaussian import LinearEquation, derive_encodings
from bnspark.persistence.loading import create_result

_SAMPLE_ROWS = 20_000
_MAX_STANDARD_SCORE = 5  # Where the range of `derive_encodings` ends.


def create_gaussian_cpd(
    form: LinearGaussianForm, column: ColumnEncoding, parents: Sequence[ColumnEncoding]
) -> GaussianCPD:
    """Return the CPD of `form` over the bins of `column` and of its `parents`."""
    bins = [get_bin_values(parents[axis]) for axis in form.continuous_axes]
    return GaussianCPD.from_linear_form(
        [len(parent.states) for parent in parents],
        get_bin_values(column).boundaries.tolist(),
        form,
        [np.column_stack([values.means, values.variances]) for values in bins],
    )


def fit_bins(result: Result) -> Result:
    """Return `result` with bins that suit the marginals, unless it has counts or some CPD depends on bins.

    Raises SettingsError if a marginal is beyond the range of floats.
    """
    network, columns, forms = result.network, list(result.variables), {}
    for child, (parents, cpd) in enumerate(zip(network.parents, network.cpds, strict=True)):
        form = cpd.to_linear_form() if isinstance(cpd, GaussianCPD) else None
        state_axes = form.discrete_axes if form else range(len(parents))
        if any(columns[parents[axis]].edges for axis in state_axes) or (columns[child].edges and not form):
            return result
        if form:
            forms[child] = form
    if not forms or result.counts is not None:
        return result
    from bnspark.inference.value_sampling import ValueSampler

    unbounded = [
        replace(column, segment_weights=(), point_weights=(), source_type="double") for column in columns
    ]
    with np.errstate(all="ignore"):
        values = ValueSampler(network, unbounded).sample_rows(_SAMPLE_ROWS, np.random.default_rng(0)).values
        for child in forms:
            mean, line = float(values[child].mean()), values[child]
            deviation = max(line.std(), abs(line - mean).max() / _MAX_STANDARD_SCORE)
            try:
                (columns[child],) = derive_encodings(
                    [columns[child].name], [LinearEquation((), mean, (), deviation**2)]
                )
            except ValueError as error:
                raise SettingsError(str(error)) from None
    cpds = list(network.cpds)
    for child, form in forms.items():
        cpds[child] = create_gaussian_cpd(form, columns[child], [columns[v] for v in network.parents[child]])
    network = replace(network, states=tuple(column.states for column in columns), cpds=tuple(cpds))
    by_name = {column.name: column for column in columns}
    return replace(
        result,
        network=network,
        columns=tuple(by_name.get(column.name, column) for column in result.columns),
        approximations=create_result(network).approximations,
    )
