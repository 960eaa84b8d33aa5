"""Seeded dynamic networks, and tables of readings that are simulated from them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

_BURN_IN_STEPS = 20


@dataclass(frozen=True)
class DynamicNetwork:
    """`parents[child]` holds (variable, lag) pairs. A parent at lag 0 has a lower index than its child."""

    max_lag: int
    parents: list[list[tuple[int, int]]]
    tables: list[np.ndarray]  # [parent states..., child state]

    @classmethod
    def generate(cls, variable_count: int, max_lag: int, seed: int = 0) -> "DynamicNetwork":
        """Return a network of 2- and 3-state variables, with about 2.6 parents each."""
        random, parents = np.random.default_rng(seed), []
        cardinalities = random.integers(2, 4, variable_count)
        for child in range(variable_count):
            family = {(child, 1)} if random.random() < 0.7 else set()
            for _ in range(random.integers(1, 3)):
                family.add((int(random.integers(variable_count)), int(random.integers(1, max_lag + 1))))
            if child and random.random() < 0.4:
                family.add((int(random.integers(child)), 0))
            parents.append(sorted(family))
        tables = [
            random.dirichlet(np.full(cardinality, 0.5), [cardinalities[parent] for parent, _ in family])
            * 0.94
            + 0.06 / cardinality
            for cardinality, family in zip(cardinalities, parents, strict=True)
        ]
        return cls(max_lag, parents, tables)

    @property
    def names(self) -> list[str]:
        return [f"x{index:03}" for index in range(len(self.parents))]

    def list_arcs(self) -> set[tuple[str, str, int]]:
        """Return each arc as its source, its target and its lag."""
        families = zip(self.names, self.parents, strict=True)
        return {(self.names[parent], name, lag) for name, family in families for parent, lag in family}

    def simulate_table(self, entity_count: int, step_count: int, seed: int = 0) -> pa.Table:
        """Return the readings in random order, with the columns `machine` and `time`."""
        random = np.random.default_rng(seed)
        states = np.zeros((len(self.parents), _BURN_IN_STEPS + step_count, entity_count), np.int8)
        thresholds = [table.cumsum(axis=-1)[..., :-1] for table in self.tables]
        for step in range(self.max_lag, states.shape[1]):
            for child, family in enumerate(self.parents):
                rows = thresholds[child][tuple(states[parent, step - lag] for parent, lag in family)]
                states[child, step] = (random.random((entity_count, 1)) > rows).sum(axis=1)
        order = random.permutation(step_count * entity_count)
        times, machines = np.divmod(order, entity_count)
        columns = (column[_BURN_IN_STEPS:].ravel()[order] for column in states)
        return pa.table([machines, times, *columns], ["machine", "time", *self.names])
