"""Select a state for each cell to impute: the mode of its marginal posterior, or a joint draw."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bnspark.core.missingness import AugmentedNetwork
from bnspark.core.variables import ColumnEncoding
from bnspark.inference.row_completion import BURN_IN_SWEEPS, IncompleteRows, RowCompleter
from bnspark.inference.row_random import hash_keys

_ARENA_CELLS = 1 << 18  # Larger than in learning, because sampled marginals take many sweeps.
_BATCH_CELLS = 1 << 21  # The posterior entries and indices that one batch of rows holds.
_ZERO_PROBABILITY = 1e-9  # Replaces each zero, for the rows that are otherwise impossible.
# Not zero, so that a Gibbs chain which starts with several excluded states can leave them.
_EXCLUDED_LIKELIHOOD = 1e-30


class SelectedStates(NamedTuple):
    states: np.ndarray  # int16 [variable, row]; defined in the requested cells
    probabilities: np.ndarray | None  # The marginal posterior of each of `states`.
    is_impossible: np.ndarray  # [row]


class StateSelector:
    """Picklable, and safe to share between threads.

    `state_weights` has an entry for each variable to impute. The mode maximizes posterior times weight, and a
    state of weight zero is never selected. `allowed_states` has the boolean mask of the states to which the
    posterior of a requested cell is conditioned. With `columns`, Gaussian CPDs read the rows' numbers.
    """

    def __init__(
        self,
        network: AugmentedNetwork,
        state_weights: Mapping[int, np.ndarray],
        allowed_states: Mapping[int, np.ndarray],
        columns: Sequence[ColumnEncoding] = (),
    ) -> None:
        self._state_weights, self._columns = state_weights, columns
        self._constrained = [variable for variable, mask in allowed_states.items() if not mask.all()]
        parents = (*network.parents, *((variable,) for variable in self._constrained))
        constraints = [_build_constraint_table(allowed_states[variable]) for variable in self._constrained]
        self._network = AugmentedNetwork(parents, (*network.distributions, *constraints))
        self._cardinalities = np.array(self._network.cardinalities)
        self._completer = RowCompleter(self._network, _ARENA_CELLS, 0.0, BURN_IN_SWEEPS, columns)

    @cached_property
    def _completer_without_zeros(self) -> RowCompleter:
        return RowCompleter(self._network, _ARENA_CELLS, _ZERO_PROBABILITY, BURN_IN_SWEEPS, self._columns)

    def select_states(
        self,
        codes: np.ndarray,
        values: np.ndarray,
        is_requested: np.ndarray,
        seeds: np.ndarray | None,
        with_probabilities: bool,
    ) -> SelectedStates:
        """Return a state for each cell of `is_requested` [variable, row], which must be unknown in `codes`.

        `codes` includes the indicators. With `seeds`, one for each row, the states are a joint draw.
        """
        states = np.zeros(is_requested.shape, np.int16)
        probabilities = np.zeros(is_requested.shape) if with_probabilities else None
        codes = np.vstack([codes, is_requested[self._constrained]], dtype=np.int16)
        pending, is_impossible = is_requested.any(axis=0), np.zeros(codes.shape[1], bool)
        for keeps_zeros in (True, False):
            for indices in self._split_into_batches(codes, np.flatnonzero(pending)):
                completer = self._completer if keeps_zeros else self._completer_without_zeros
                rows = _create_rows(codes.take(indices, axis=1), values.take(indices, axis=1))
                if seeds is not None:
                    drawn = completer.draw(replace(rows, seeds=seeds[indices]))
                    states[:, indices[drawn.rows]] = drawn.codes[: len(states)]
                    pending[indices[drawn.rows]] = False
                    if probabilities is None:
                        continue
                marginals = completer.compute_marginals(rows)
                for variable, weights in self._state_weights.items():
                    posteriors, cells = marginals[variable], indices[rows.codes[variable] < 0]
                    if seeds is None:
                        states[variable, cells] = np.where(weights, posteriors * weights, -1).argmax(axis=1)
                        pending[cells[posteriors.any(axis=1)]] = False
                    if probabilities is not None:
                        selected = states[variable, cells]
                        probabilities[variable, cells] = posteriors[np.arange(len(cells)), selected]
            is_impossible |= pending
        for variable, weights in self._state_weights.items():  # A draw can still be an excluded state.
            states[variable, weights[states[variable]] == 0] = weights.argmax()
        return SelectedStates(states, probabilities, is_impossible)

    def _split_into_batches(self, codes: np.ndarray, indices: np.ndarray) -> Iterator[np.ndarray]:
        """Yield consecutive parts of the row `indices`, whose marginals have about _BATCH_CELLS entries."""
        if len(indices):
            sizes = np.full(len(indices), len(codes))
            for variable_codes, cardinality in zip(codes, self._cardinalities, strict=True):
                sizes += cardinality * (variable_codes[indices] < 0)
            yield from np.split(indices, np.flatnonzero(np.diff(np.cumsum(sizes) // _BATCH_CELLS)) + 1)


def _build_constraint_table(is_allowed: np.ndarray) -> np.ndarray:
    """Return the CPT of an observed child. Its state 0 is uninformative, and 1 requires an allowed parent."""
    likelihoods = np.where(is_allowed, 0.5, _EXCLUDED_LIKELIHOOD)
    return np.column_stack([np.full(len(is_allowed), 0.5), likelihoods, 0.5 - likelihoods])


def _create_rows(codes: np.ndarray, values: np.ndarray) -> IncompleteRows:
    """Seed each row from its content, so that sampled marginals do not depend on the partitioning."""
    row_count = codes.shape[1]
    seeds = np.zeros(row_count, np.uint64)
    hash_keys(codes.astype(np.uint64), seeds)
    return IncompleteRows(
        codes, np.ones(row_count, np.int64), np.full(row_count, -1, np.int16), seeds, values
    )
