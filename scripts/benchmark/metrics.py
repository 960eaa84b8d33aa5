"""Benchmark cases and the metrics that they report."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bnspark.core.network import list_named_arcs
from bnspark.evaluation.comparison import compute_named_shd
from bnspark.persistence.formats import read_network
from scripts.benchmark.datasets import InputFactory
from scripts.benchmark.runner import BenchmarkRunner, Measurement, Outputs


@dataclass(frozen=True)
class Timing:
    """The elapsed time of one tool or configuration within a metric."""

    label: str
    seconds: float
    text: str


@dataclass(frozen=True)
class Metric:
    name: str
    value: float
    unit: str = ""
    min_value: float | None = None
    max_value: float | None = None
    is_lower_bound: bool = False  # A peer timed out, so the true value is larger.
    timings: Sequence[Timing] = ()
    note: str = ""

    @property
    def status(self) -> str:
        if self.min_value is None and self.max_value is None:
            return ""
        meets_minimum = self.min_value is None or self.value >= self.min_value - 1e-9
        if meets_minimum and (self.max_value is None or self.value <= self.max_value):
            return "met"
        return "open" if self.is_lower_bound else "MISSED"

    def format_cells(self) -> list[str]:
        bounds = (("≥", self.min_value), ("≤", self.max_value))
        target = " ".join(
            f"{sign} {_format_number(bound)}{self.unit}" for sign, bound in bounds if bound is not None
        )
        value = f"{'> ' if self.is_lower_bound else ''}{_format_number(self.value)}{self.unit}"
        details = "; ".join(filter(None, [*(timing.text for timing in self.timings), self.note]))
        return [self.name, value, target, self.status, details]


@dataclass(frozen=True)
class Case:
    name: str
    inputs: Sequence[InputFactory]
    measure: Callable[..., Iterable[Metric]]  # Takes the runner and the inputs' paths.

    def prepare(self, runner: BenchmarkRunner) -> list[Path]:
        return [create_input(runner) for create_input in self.inputs]


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def read_true_arcs(true_network: Path) -> list[tuple[str, str]]:
    return list_named_arcs(read_network(true_network.name, true_network.read_bytes()))


def compute_shd(outputs: Outputs, true_network: Path) -> int:
    return compute_named_shd(read_true_arcs(true_network), outputs["arcs"])


def summarize_timing(measurement: Measurement, true_network: Path | None = None, label: str = "") -> Timing:
    label = label or measurement.tool
    if measurement.timed_out:
        parts = [f"stopped at {measurement.seconds:.1f} s"]
    else:
        runs = f"median of {len(measurement.runs)}" if len(measurement.runs) > 1 else "one run"
        first = (
            f", first run {measurement.cold_start_seconds:.2f} s" if measurement.cold_start_seconds else ""
        )
        parts = [
            f"{measurement.seconds:.2f} s ({runs}{first})",
            f"{measurement.get_median('megabytes'):,.0f} MB",
        ]
    if true_network and "arcs" in measurement.outputs:
        parts.append(f"SHD {compute_shd(measurement.outputs, true_network)}")
    return Timing(label, measurement.seconds, f"{label}: {', '.join(parts)}")


def compute_speedup(
    name: str, bnspark_run: Measurement, peer: Measurement, true_network: Path, min_value: float
) -> Metric:
    timings = [summarize_timing(bnspark_run, true_network), summarize_timing(peer, true_network)]
    ratio = peer.seconds / bnspark_run.seconds
    return Metric(f"{name}: speed against {peer.tool}", ratio, "x", min_value, None, peer.timed_out, timings)


def compute_cold_speedup(name: str, bnspark_run: Measurement, peer: Measurement, min_value: float) -> Metric:
    """Return the speedup of the run with an empty kernel cache, which has only the installed kernels."""
    assert bnspark_run.cold_start_seconds is not None
    ratio = peer.seconds / bnspark_run.cold_start_seconds
    return Metric(
        f"{name}, empty kernel cache: speed against {peer.tool}", ratio, "x", min_value, None, peer.timed_out
    )


def compute_slowdown(name: str, measurements: dict[str, Measurement], max_value: float | None) -> Metric:
    """Return the ratio of the first measurement's time to the second's."""
    timings = [summarize_timing(measurement, label=label) for label, measurement in measurements.items()]
    return Metric(name, timings[0].seconds / timings[1].seconds, "x", max_value=max_value, timings=timings)
