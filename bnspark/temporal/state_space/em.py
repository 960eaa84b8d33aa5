"""EM for a state-space model: random restarts on a sample at the driver, then passes over all series."""

import math
import operator
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

import numpy as np

from bnspark.core.execution import CachedDataset, add_counters
from bnspark.temporal.state_space.kernels import FIXED_POINT_SCALE
from bnspark.temporal.state_space.models import HiddenMarkovModel, Link, StateSpaceModel
from bnspark.temporal.state_space.readings import Readings, ReadingSummary

_RESTART_COUNT, _FINALIST_COUNT = 12, 3
_SCREENING_CYCLES, _MAX_CYCLES = 5, 60  # A cycle is three E-steps.
_TOLERANCE, _TOLERANCE_PER_STEP = 0.01, 1e-7  # In nats for each cycle.
_MAX_AUTO_STATES = 20
_MAX_COLLECTED_CELLS = 1 << 21  # The driver passes over this many in less time than a Spark job takes.

type _ExpectationStep = Callable[[StateSpaceModel, np.ndarray], np.ndarray | None]


@dataclass(frozen=True)
class Fit:
    model: StateSpaceModel
    statistics: np.ndarray  # Of the last E-step.
    is_converged: bool = False

    @property
    def log_likelihood(self) -> float:
        """That of the standardized `children`. It is -inf for invalid parameters."""
        return float(self.statistics[0, 0]) if np.isfinite(self.statistics).all() else -math.inf

    @property
    def parameters(self) -> np.ndarray:
        return self.model.maximize_likelihood(self.statistics)


class StateSpaceEM:
    """`pass_count` counts the passes over `blocks`. No cycle starts after the monotonic time `deadline`."""

    def __init__(
        self, blocks: CachedDataset[Readings | None], summary: ReadingSummary, seed: int, deadline: float
    ) -> None:
        self.blocks, self.summary, self.seed, self.deadline = blocks, summary, seed, deadline
        self.pass_count = 0

    def fit_sample(self, model: StateSpaceModel) -> Fit:
        """Return the best of several runs from random parameters."""
        random, step_count = np.random.default_rng(self.seed), len(self.summary.sample.codes)
        run = partial(self._run_cycles, model, self._compute_sample_statistics, step_count)
        starts = (model.draw_parameters(self.summary, random) for _ in range(_RESTART_COUNT))
        screened = sorted((run(start, _SCREENING_CYCLES) for start in starts), key=_get_loss)
        return min((run(fit.parameters, _MAX_CYCLES) for fit in screened[:_FINALIST_COUNT]), key=_get_loss)

    def select_state_count(self, model: HiddenMarkovModel) -> Fit:
        """Return the fit to the sample with the best BIC. States are added until it gets worse."""
        best, best_score = None, math.inf
        for state_count in range(2, _MAX_AUTO_STATES + 1):
            fit = self.fit_sample(replace(model, state_count=state_count))
            score = count_parameters(fit) * math.log(len(self.summary.sample.codes)) / 2 - fit.log_likelihood
            if best and score >= best_score:
                break
            best, best_score = fit, score
        assert best is not None
        return best

    def fit_blocks(self, start: Fit) -> Fit:
        """Continue `start` on all series, and remove the children that gain less than their arcs cost."""
        run = partial(
            self._run_cycles, expect=self._compute_block_statistics, step_count=self.summary.step_count
        )
        fit = run(start.model, parameters=start.parameters, max_cycles=_MAX_CYCLES)
        gains = {
            child: self.compute_net_gain(link)
            for child, link in fit.model.compute_links(fit.statistics)[1].items()
        }
        children = frozenset(
            child for child, gain in gains.items() if gain > 0 or gain == max(gains.values())
        )
        if children == fit.model.children:
            return fit
        return run(replace(fit.model, children=children), parameters=fit.parameters, max_cycles=_MAX_CYCLES)

    def compute_net_gain(self, link: Link) -> float:
        """Return the nats that `link` saves under BIC."""
        return link.gain - link.parameter_count * math.log(self.summary.step_count) / 2

    def _run_cycles(
        self,
        model: StateSpaceModel,
        expect: _ExpectationStep,
        step_count: int,
        parameters: np.ndarray,
        max_cycles: int,
    ) -> Fit:
        """Run SQUAREM (Varadhan and Roland, 2008), which extrapolates from each two steps of EM."""

        def evaluate(point: np.ndarray) -> Fit:
            return Fit(model, np.asarray(expect(model, point)) / FIXED_POINT_SCALE)

        fit, max_length = evaluate(parameters), 4.0
        for _ in range(max_cycles):
            if time.monotonic() > self.deadline:
                break
            following = evaluate(fit.parameters)
            change = fit.parameters - parameters
            curvature = following.parameters - fit.parameters - change
            length = min(max(math.sqrt((change**2).sum() / ((curvature**2).sum() + 1e-300)), 1), max_length)
            extrapolated = evaluate(parameters + 2 * length * change + length**2 * curvature)
            is_better = extrapolated.log_likelihood >= following.log_likelihood
            max_length = max(max_length, 4 * length) if is_better else max(length / 4, 1.5)
            parameters, previous = (extrapolated if is_better else following).parameters, fit
            fit = evaluate(parameters)
            if (
                abs(fit.log_likelihood - previous.log_likelihood)
                < _TOLERANCE + _TOLERANCE_PER_STEP * step_count
            ):
                return replace(fit, is_converged=True)
        return fit

    def _compute_sample_statistics(self, model: StateSpaceModel, parameters: np.ndarray) -> np.ndarray | None:
        return _sum_statistics(model, parameters, iter([self.summary.sample]))

    def _compute_block_statistics(self, model: StateSpaceModel, parameters: np.ndarray) -> np.ndarray | None:
        self.pass_count += 1
        sum_blocks = partial(_sum_statistics, model, parameters)
        if self.summary.step_count * len(self.summary.state_counts) <= _MAX_COLLECTED_CELLS:
            return sum_blocks(iter(self._collected_blocks))
        return self.blocks.aggregate_items(sum_blocks, add_counters, "forward-backward")

    @cached_property
    def _collected_blocks(self) -> list[Readings | None]:
        return self.blocks.aggregate_items(list, operator.add, "collect the series")


def count_parameters(fit: Fit) -> int:
    """Return the number of parameters that the latent state adds to independent variables."""
    transition, links = fit.model.compute_links(fit.statistics)
    state_count = fit.model.state_count if isinstance(fit.model, HiddenMarkovModel) else 2
    return sum(link.parameter_count for link in (transition, *links.values())) + 2 * (state_count - 1)


def _get_loss(fit: Fit) -> float:
    return -fit.log_likelihood


@np.errstate(all="ignore")  # An extrapolation may overflow. It is then rejected.
def _sum_statistics(
    model: StateSpaceModel, parameters: np.ndarray, blocks: Iterator[Readings | None]
) -> np.ndarray | None:
    return reduce(
        add_counters, (model.compute_statistics(parameters, block) for block in blocks if block), None
    )
