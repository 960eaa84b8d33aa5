"""Seeded networks with numeric variables, and rows from them. Each network is a JSON file that has `arcs`."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from scripts.benchmark.datasets import InputFactory, derive_seed, get_or_create
from scripts.benchmark.runner import BenchmarkRunner

type _Network = dict[str, Any]

_ROWS_PER_FILE = 1_000_000
_CALIBRATION_ROWS = 20_000
_MAX_MIXED_PARENTS = 4
# Each has a variance of about 1 for a standard normal argument.
_EFFECTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "linear": lambda x: x,
    "tanh": lambda x: 1.3 * np.tanh(1.5 * x),
    "sine": lambda x: 1.4 * np.sin(1.5 * x),
    "square": lambda x: np.minimum(x * x, 9) / 1.4,
    "absolute": lambda x: 1.6 * np.abs(x),
    "hinge": lambda x: 1.6 * np.maximum(x, 0),
}


def read_arcs(network: Path) -> list[tuple[str, str]]:
    return [(source, target) for source, target in json.loads(network.read_text())["arcs"]]


def generate_gaussian_network(variable_count: int, arc_count: int) -> InputFactory:
    """Generate a linear Gaussian network with unit variances, hubs, and some families with many parents."""

    def create_network(random: np.random.Generator) -> _Network:
        weights = np.triu(np.outer(*(random.pareto(1.8, (2, variable_count)) + 0.15)), 1)
        weights = np.minimum(weights, np.quantile(weights, 0.995)).ravel()
        slopes, covariance = np.zeros((2, variable_count, variable_count))
        magnitudes = np.exp(random.uniform(np.log(0.08), 0, arc_count))
        arcs = random.choice(len(weights), arc_count, replace=False, p=weights / weights.sum())
        slopes.flat[arcs] = magnitudes * random.choice([-1, 1], arc_count)
        names, cpds = [f"v{index}" for index in random.permutation(variable_count)], {}
        for child, (name, column) in enumerate(zip(names, slopes.T, strict=True)):
            noise = random.uniform(0.1, 1)
            variance = noise + column @ covariance @ column
            covariance[child] = covariance[:, child] = covariance @ column / np.sqrt(variance)
            covariance[child, child] = 1
            coefficients = {
                names[parent]: [column[parent] / np.sqrt(variance)] for parent in np.flatnonzero(column)
            }
            cpds[name] = {
                "coefficients": {"(Intercept)": [random.normal()], **coefficients},
                "variance": [noise / variance],
                "parents": list(coefficients),
            }
        return cpds

    return _create_network_input(f"gaussian-{variable_count}x{arc_count}.json", create_network)


def generate_mixed_network(index: int, variable_count: int = 30, arc_count: int = 62) -> InputFactory:
    """Generate additive nonlinear effects. A third of the variables are categorical, and some log-normal."""

    def create_network(random: np.random.Generator) -> _Network:
        names = [f"v{number}" for number in random.permutation(variable_count)]
        parents: list[set[int]] = [set() for _ in names]
        while sum(map(len, parents)) < arc_count:
            source, target = sorted(random.choice(variable_count, 2, replace=False).tolist())
            if len(parents[target]) < _MAX_MIXED_PARENTS:
                parents[target].add(source)
        cpds: _Network = {}
        for name, family in zip(names, parents, strict=True):
            state_count = int(random.integers(2, 5)) if random.random() < 1 / 3 else 0
            parent_names = [names[parent] for parent in sorted(family)]
            cpds[name] = {
                "parents": parent_names,
                "state_count": state_count,
                "is_lognormal": bool(random.random() < 0.25),
                "deviation": random.uniform(0.5, 1),
                "effects": [
                    [_draw_effect(cpds[parent]["state_count"], random) for parent in parent_names]
                    for _ in range(state_count or 1)
                ],
            }
        _sample_mixed_columns(cpds, _CALIBRATION_ROWS, random)
        return cpds

    return _create_network_input(f"mixed-{variable_count}x{arc_count}-{index}.json", create_network)


def sample_numeric_rows(network: InputFactory, row_count: int) -> InputFactory:
    """Sample into a directory of Parquet files, whose columns are sorted by name."""

    def write(runner: BenchmarkRunner, output: Path) -> None:
        cpds, total = json.loads(network(runner).read_text())["cpds"], runner.scale_row_count(row_count)
        is_linear = all("coefficients" in cpd for cpd in cpds.values())
        random = np.random.default_rng(derive_seed(runner, output.name))
        output.mkdir()
        for start in range(0, total, _ROWS_PER_FILE):
            sample_columns = _sample_linear_columns if is_linear else _sample_mixed_columns
            columns = sample_columns(cpds, min(_ROWS_PER_FILE, total - start), random)
            pq.write_table(
                pa.table(dict(sorted(columns.items()))), output / f"part-{start // _ROWS_PER_FILE:05}.parquet"
            )

    return lambda runner: get_or_create(
        runner, f"{network(runner).stem}-{runner.scale_row_count(row_count)}.parquet", partial(write, runner)
    )


def _create_network_input(name: str, create_cpds: Callable[[np.random.Generator], _Network]) -> InputFactory:
    def write(runner: BenchmarkRunner, output: Path) -> None:
        cpds = create_cpds(np.random.default_rng(derive_seed(runner, name)))
        arcs = [[parent, child] for child, cpd in cpds.items() for parent in cpd["parents"]]
        output.write_text(json.dumps({"nodes": list(cpds), "arcs": arcs, "cpds": cpds}))

    return lambda runner: get_or_create(runner, name, partial(write, runner))


def _draw_effect(parent_state_count: int, random: np.random.Generator) -> tuple[float, str | list[float]]:
    """Return a weight, with a function's name or with a standardized value for each state."""
    weight = random.uniform(0.4, 1) * random.choice([-1, 1])
    if not parent_state_count:
        return weight, str(random.choice(list(_EFFECTS)))
    values = random.normal(size=parent_state_count)
    return weight, ((values - values.mean()) / values.std()).tolist()


def _sample_linear_columns(cpds: _Network, row_count: int, random: np.random.Generator) -> dict[str, Any]:
    columns: dict[str, np.ndarray] = {}
    while len(columns) < len(cpds):
        for name, cpd in cpds.items():
            if name not in columns and all(parent in columns for parent in cpd["parents"]):
                coefficients = cpd["coefficients"]
                noise = random.normal(coefficients["(Intercept)"][0], cpd["variance"][0] ** 0.5, row_count)
                columns[name] = sum(
                    (coefficients[parent][0] * columns[parent] for parent in cpd["parents"]), noise
                )
    return columns


def _sample_mixed_columns(cpds: _Network, row_count: int, random: np.random.Generator) -> dict[str, Any]:
    """The first call stores in `cpds` the constants that standardize each variable."""
    latent: dict[str, np.ndarray] = {}
    columns: dict[str, Any] = {}
    for name, cpd in cpds.items():
        sums = np.zeros((len(cpd["effects"]), row_count))
        for total, effects in zip(sums, cpd["effects"], strict=True):
            for parent, (weight, effect) in zip(cpd["parents"], effects, strict=True):
                is_function = isinstance(effect, str)
                total += weight * (
                    _EFFECTS[effect](latent[parent]) if is_function else np.take(effect, latent[parent])
                )
        sums -= np.array(cpd.setdefault("means", sums.mean(axis=1).tolist()))[:, None]
        if cpd["state_count"]:
            latent[name] = (sums + random.gumbel(size=sums.shape)).argmax(axis=0)
            columns[name] = pa.array(list("abcd")).take(latent[name])
        else:
            values = sums[0] + random.normal(0, cpd["deviation"], row_count)
            latent[name] = values / cpd.setdefault("scale", float(values.std()))
            columns[name] = np.exp(latent[name]) if cpd["is_lognormal"] else latent[name]
    return columns
