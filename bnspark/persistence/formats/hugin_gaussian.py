"""Hugin's continuous nodes, with `normal(mean, variance)` for each joint state of the discrete parents."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from math import prod

import numpy as np

from bnspark.core.cpds.continuous import LinearGaussianForm
from bnspark.core.network import Network
from bnspark.core.variables import Treatment
from bnspark.errors import SettingsError
from bnspark.persistence.formats.base import NetworkFile
from bnspark.persistence.formats.blocks import Statement, shorten_text
from bnspark.persistence.formats.declarations import NetworkFormatError
from bnspark.persistence.formats.linear_expressions import parse_linear_expression

PLACEHOLDER_STATES = ("<0", ">=0")  # Until `fit_bins` derives bins from the marginal.
_NORMAL = re.compile(r"normal\s*+\(([^(),]*+),([^(),]*+)\)", re.IGNORECASE)


def attach_gaussian_cpds(
    file: NetworkFile, continuous_names: Collection[str], data: Mapping[str, Statement]
) -> NetworkFile:
    """Return `file` with the CPD in `data` for each of `continuous_names`, which has a placeholder table."""
    from bnspark.persistence.gaussian_bins import create_gaussian_cpd, fit_bins
    from bnspark.persistence.loading import create_result

    if file.decision_problem is not None:
        raise NetworkFormatError(
            f"'{min(continuous_names)}' is continuous, but an influence diagram is discrete."
        )
    network, cpds = file.network, list(file.network.cpds)
    columns = tuple(
        replace(column, treatment=Treatment.BINNED, edges=(0.0,), is_continuous=True)
        if column.name in continuous_names
        else column
        for column in file.columns
    )
    for child, (name, parents) in enumerate(zip(network.names, network.parents, strict=True)):
        if name in continuous_names:
            form = _parse_form(network, child, continuous_names, data.get(name, Statement("", None)))
            cpds[child] = create_gaussian_cpd(form, columns[child], [columns[parent] for parent in parents])
    try:
        result = fit_bins(create_result(replace(network, cpds=tuple(cpds)), columns))
    except SettingsError as error:
        raise NetworkFormatError(str(error)) from None
    return replace(file, network=result.network, columns=result.columns)


def _parse_form(
    network: Network, child: int, continuous_names: Collection[str], data: Statement
) -> LinearGaussianForm:
    name, parents = network.names[child], network.parents[child]
    axes = {network.names[parent]: axis for axis, parent in enumerate(parents)}
    slope_axes = {parent: axis for parent, axis in axes.items() if parent in continuous_names}
    discrete_axes = tuple(axis for parent, axis in axes.items() if parent not in slope_axes)
    shape = [len(network.states[parents[axis]]) for axis in discrete_axes]
    distributions = _NORMAL.findall(data.text)
    if len(distributions) != prod(shape) or _NORMAL.sub("", data.text).strip("() \t\r\n"):
        raise NetworkFormatError(
            f"the `data` of '{name}' must be {prod(shape):,} times 'normal(MEAN, VARIANCE)'.", data.line
        )
    rows = []
    for mean_text, variance_text in distributions:
        mean, variance = map(parse_linear_expression, (mean_text, variance_text))
        if mean is None or not mean[1].keys() <= slope_axes.keys():
            raise NetworkFormatError(
                f"the mean {shorten_text(mean_text)} of '{name}' is not linear in its continuous parents.",
                data.line,
            )
        if variance is None or variance[1] or variance[0] <= 0:
            raise NetworkFormatError(
                f"the variance of '{name}' is {shorten_text(variance_text)}, expected a positive number.",
                data.line,
            )
        rows.append([mean[0], variance[0], *(mean[1].get(parent, 0.0) for parent in slope_axes)])
    table = np.reshape(rows, (*shape, -1))
    intercepts, variances, slopes = table[..., 0].copy(), table[..., 1].copy(), table[..., 2:].copy()
    return LinearGaussianForm(discrete_axes, tuple(slope_axes.values()), intercepts, slopes, variances)
