"""Structural Hamming distance and BIC of learned graphs, relative to the generating networks."""

import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from scripts.benchmark.datasets import (
    InputFactory,
    convert_to_csv,
    derive_input,
    sample_rows,
    shuffle_network,
)
from scripts.benchmark.metrics import Case, Metric, compute_shd
from scripts.benchmark.runner import BNSPARK_TOOL, BenchmarkRunner
from scripts.benchmark.tools import PEERS, create_learn_job, create_peer_learn_job

NETWORK_NAMES = ("child", "insurance", "alarm", "hailfinder", "hepar2")
_LARGE_ROW_COUNT = 1_000_000
_SMALL_ROW_COUNT = 5_000
_HILL_CLIMBING_PEERS = ("pybnesian", "bnlearn")
_BIC_ROW_COUNTS = {
    **dict.fromkeys(
        ("asia", "cancer", "sachs", *NETWORK_NAMES, "win95pts", "mildew", "andes"), _LARGE_ROW_COUNT
    ),
    **dict.fromkeys(("pigs", "munin1", "munin"), 100_000),
}


def _sample_input(name: str, row_count: int, tool: str = BNSPARK_TOOL) -> InputFactory:
    sample = sample_rows(shuffle_network(name), row_count)
    return convert_to_csv(sample) if tool == "bnlearn" else sample


def _compute_distances(runner: BenchmarkRunner, tool: str, row_count: int) -> list[int]:
    distances = []
    for name in NETWORK_NAMES:
        data = _sample_input(name, row_count, tool)(runner)
        job = (
            create_learn_job(runner, data)
            if tool == BNSPARK_TOOL
            else create_peer_learn_job(runner, tool, data)
        )
        distances.append(compute_shd(runner.get_outputs(job), shuffle_network(name)(runner)))
    return distances


def _sum_distances(
    tool: str, row_count: int, distances: Sequence[int], max_value: float | None = None, target_note: str = ""
) -> Metric:
    details = ", ".join(f"{name} {distance}" for name, distance in zip(NETWORK_NAMES, distances, strict=True))
    name = f"{PEERS.get(tool, tool)}, {row_count:,} rows: SHD summed over five networks"
    return Metric(name, sum(distances), max_value=max_value, note=f"{details}. {target_note}".strip())


def _measure_peers(
    peers: Sequence[str], row_count: int, runner: BenchmarkRunner, *_: Path
) -> Iterator[Metric]:
    for peer in peers:
        yield _sum_distances(peer, row_count, _compute_distances(runner, peer, row_count))


def _measure_small_sample(runner: BenchmarkRunner, *_: Path) -> Iterator[Metric]:
    best_peer_distance = min(
        sum(_compute_distances(runner, peer, _SMALL_ROW_COUNT)) for peer in (*_HILL_CLIMBING_PEERS, "andrey")
    )
    yield _sum_distances(
        BNSPARK_TOOL,
        _SMALL_ROW_COUNT,
        _compute_distances(runner, BNSPARK_TOOL, _SMALL_ROW_COUNT),
        best_peer_distance,
        "The target is the best peer's.",
    )


def _measure_large_sample(runner: BenchmarkRunner, *_: Path) -> Iterator[Metric]:
    distances = _compute_distances(runner, BNSPARK_TOOL, _LARGE_ROW_COUNT)
    for name in ("child", "alarm"):
        yield Metric(f"{name}, 1M rows: SHD", distances[NETWORK_NAMES.index(name)], max_value=0)
    max_distance = sum(_compute_distances(runner, "bnlearn", _LARGE_ROW_COUNT)) / 3
    yield _sum_distances(
        BNSPARK_TOOL, _LARGE_ROW_COUNT, distances, max_distance, "The target is a third of bnlearn tabu's."
    )


def _compare_with_ges(runner: BenchmarkRunner, *_: Path) -> Iterator[Metric]:
    ges = _compute_distances(runner, "andrey", _LARGE_ROW_COUNT)
    yield _sum_distances("andrey", _LARGE_ROW_COUNT, ges)
    yield _sum_distances(
        BNSPARK_TOOL,
        _LARGE_ROW_COUNT,
        _compute_distances(runner, BNSPARK_TOOL, _LARGE_ROW_COUNT),
        sum(ges) - 1,
        "It must be below GES's.",
    )


def _measure_bic(name: str, runner: BenchmarkRunner, true_network: Path, *samples: Path) -> Iterator[Metric]:
    gains, distances, pass_counts = [], [], []
    for data in samples:
        options = "--cpd", "table", "--score", "bic"
        learned_outputs = runner.get_outputs(create_learn_job(runner, data, *options))
        true_outputs = runner.get_outputs(
            create_learn_job(runner, data, *options, "--structure", true_network)
        )
        # Equivalent graphs can differ by floating-point error.
        gains.append(round(true_outputs["description_length"] - learned_outputs["description_length"], 2))
        distances.append(compute_shd(learned_outputs, true_network))
        pass_counts.append(learned_outputs["passes"])
    label = f"{name}, {_BIC_ROW_COUNTS[name]:,} rows, worst of {len(samples)} samples"
    yield Metric(f"{label}: BIC over the true graph's", min(gains), " bits", 0, note=f"SHD {distances}")
    max_pass_count = 25 if name in NETWORK_NAMES else 40
    yield Metric(f"{label}: passes", max(pass_counts), max_value=max_pass_count)


def _list_bic_inputs(name: str) -> list[InputFactory]:
    """Return the network `name`, and three independent samples of it."""
    network = shuffle_network(name)
    # A sample's seed derives from the file name of its network.
    copies = [
        derive_input(network, f"-copy{index}.bifxml", lambda _, source, output: shutil.copy(source, output))
        for index in (1, 2)
    ]
    return [network, *(sample_rows(source, _BIC_ROW_COUNTS[name]) for source in (network, *copies))]


def _list_inputs(row_count: int, tool: str) -> list[InputFactory]:
    return [_sample_input(name, row_count, tool) for name in NETWORK_NAMES]


CASES = [
    Case(
        "peers-5000",
        _list_inputs(_SMALL_ROW_COUNT, "bnlearn"),
        partial(_measure_peers, (*_HILL_CLIMBING_PEERS, "andrey"), _SMALL_ROW_COUNT),
    ),
    Case("shd-5000", _list_inputs(_SMALL_ROW_COUNT, "bnlearn"), _measure_small_sample),
    Case(
        "peers-1m",
        _list_inputs(_LARGE_ROW_COUNT, "bnlearn"),
        partial(_measure_peers, _HILL_CLIMBING_PEERS, _LARGE_ROW_COUNT),
    ),
    Case("shd-1m", _list_inputs(_LARGE_ROW_COUNT, "bnlearn"), _measure_large_sample),
    Case("shd-1m-ges", _list_inputs(_LARGE_ROW_COUNT, BNSPARK_TOOL), _compare_with_ges),
    *(Case(f"bic-{name}", _list_bic_inputs(name), partial(_measure_bic, name)) for name in _BIC_ROW_COUNTS),
]
