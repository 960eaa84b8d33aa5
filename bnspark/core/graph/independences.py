"""Columnar storage of `Independence` records. A wide table has one for nearly every pair of its variables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bnspark.core.graph.records import Independence

# The attributes that hold one number for each record.
VALUE_TYPES = {
    "information": np.float64,
    "statistic": np.float64,
    "degrees_of_freedom": np.int64,
    "p_value": np.float64,
}


@dataclass(frozen=True, eq=False)
class IndependenceColumns(Sequence[Independence]):
    """A sequence that creates each record on access. It equals any sequence of the same records."""

    x: np.ndarray
    y: np.ndarray
    set_offsets: np.ndarray  # Record i has the separating set set_members[set_offsets[i]:set_offsets[i + 1]].
    set_members: np.ndarray
    values: dict[str, np.ndarray]  # With the keys of VALUE_TYPES.

    @classmethod
    def from_records(cls, records: Sequence[Independence]) -> "IndependenceColumns":
        """Return `records` as columns, without a copy if they already are."""
        if isinstance(records, cls):
            return records
        return cls(
            np.array([record.x for record in records], np.int32),
            np.array([record.y for record in records], np.int32),
            np.cumsum([0, *(len(record.separating_set) for record in records)], dtype=np.int32),
            np.array([member for record in records for member in record.separating_set], np.int32),
            {
                name: np.array([getattr(record, name) for record in records], data_type)
                for name, data_type in VALUE_TYPES.items()
            },
        )

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return tuple(map(self.__getitem__, range(len(self))[index]))
        index = range(len(self))[index]
        members = self.set_members[self.set_offsets[index] : self.set_offsets[index + 1]]
        values = {name: column.item(index) for name, column in self.values.items()}
        return Independence(self.x.item(index), self.y.item(index), tuple(members.tolist()), **values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)
